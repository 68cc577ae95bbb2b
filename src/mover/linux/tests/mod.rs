//! These tests need two directories, and neither root nor a cluster.

mod cases;
mod peers;
mod random;
mod targets;

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::time::Duration;

use tempfile::TempDir;

use super::copy::Copy;
use super::error::Result;
use super::meter::Meter;
use super::path::{Name, TreePath};
use super::source::{Content, Details, LocalSource, Source, Top, Wanted};
use super::stat::{FileId, Stat, Time};
use super::survey::Survey;
use super::target_check::Target;
use super::volume::Volume;
use crate::mover::report::Failure;

static NEVER: AtomicBool = AtomicBool::new(false);
const MEBIBYTE: u64 = 1 << 20;

/// A folder with the directories `source` and `target`.
struct Rig {
    folder: TempDir,
    meter: Meter,
}

impl Rig {
    /// Runs the script in the source.
    fn new(script: &str) -> Self {
        let rig = Self { folder: tempfile::tempdir().unwrap(), meter: Meter::default() };
        for name in ["source", "target"] {
            fs::create_dir(rig.path(name)).unwrap();
        }
        rig.sh(script);
        rig
    }

    fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    #[track_caller]
    fn sh(&self, script: &str) -> String {
        let mut bash = Command::new("bash");
        bash.env("PATH", lab::Package::FileTools.path()).current_dir(self.path("source"));
        let output = bash.args(["-ec", script]).output().unwrap();
        assert!(output.status.success(), "{script}: {}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8_lossy(&output.stdout).into_owned()
    }

    fn source(&self) -> Spy<'static> {
        Spy::on(&self.path("source"), || {})
    }

    fn target(&self) -> Target {
        target_at(&self.path("target"), false)
    }

    fn start<'a>(&'a self, source: &'a dyn Source, target: &'a Target) -> Result<Copy<'a>> {
        Copy::start(source, target, &self.meter, || Ok(()))
    }

    /// Copies with a last pass only.
    fn copy(&self, source: &dyn Source, target: &Target) -> Result<()> {
        self.start(source, target)?.last_pass()
    }

    /// Returns what rsync would change. It overlooks hard links that only the target has, and conda-forge's build
    /// knows no ACLs, so those two are listed and compared.
    fn differences(&self) -> String {
        self.sh(r#"
            rsync -naHXXc --delete --itemize-changes --modify-window=-1 ./ ../target/
            list() {
                find . ! -type d -printf '%p %n\n' | sort
                getfattr -RPh -d -e hex -m '^system.posix_acl' . | sed -z 's/\nsystem/ system/g' | sort
            }
            diff -a <(list) <(cd ../target && list) || true"#)
    }
}

impl Drop for Rig {
    fn drop(&mut self) {
        let mut remove = Command::new("sh");
        let _ = remove.args(["-c", r#"chmod -R u+rwx "$0"; rm -rf "$0""#]).arg(self.folder.path()).output();
    }
}

fn name(text: &str) -> Name {
    Name::new(text.as_bytes()).unwrap()
}

fn target_at(path: &Path, may_overwrite: bool) -> Target {
    Target { volume: Volume::open(path).unwrap(), mark: name(".mark"), may_overwrite }
}

/// A source that counts its bytes, and lets a test act before each question.
struct Spy<'a> {
    inner: LocalSource,
    before: Box<dyn Fn() + Sync + 'a>,
    /// Changes each list of names.
    lie: fn(&mut Vec<Name>),
    read: AtomicU64,
    sent: AtomicU64,
}

impl<'a> Spy<'a> {
    /// Longer than the tick of the clock that stamps files.
    const SETTLING: Duration = Duration::from_millis(20);

    fn on(path: &Path, before: impl Fn() + Sync + 'a) -> Self {
        let mut inner = LocalSource::open(path).unwrap();
        inner.settling_time = Self::SETTLING;
        Self { inner, before: Box::new(before), lie: |_| {}, read: 0.into(), sent: 0.into() }
    }

    /// Returns how many bytes were read and sent since the last call.
    fn take_counts(&self) -> [u64; 2] {
        [&self.read, &self.sent].map(|count| count.swap(0, Ordering::Relaxed))
    }
}

impl Source for Spy<'_> {
    fn top(&self) -> Result<Top> {
        self.inner.top()
    }

    fn settle(&self) -> Result<Option<Time>> {
        std::thread::sleep(2 * Self::SETTLING);
        self.inner.settle()
    }

    fn survey(&self, mark: &Name) -> Result<Survey> {
        (self.before)();
        self.inner.survey(mark)
    }

    fn stats(&self, directory: &TreePath, names: &[Name]) -> Result<Vec<Option<Stat>>> {
        (self.before)();
        self.inner.stats(directory, names)
    }

    fn details(&self, path: &TreePath, id: FileId) -> Result<Option<Details>> {
        (self.before)();
        let mut details = self.inner.details(path, id)?;
        if let Some(details) = &mut details {
            (self.lie)(&mut details.names);
        }
        Ok(details)
    }

    fn read(&self, path: &TreePath, id: FileId, blocks: &[Wanted]) -> Result<Option<Vec<Content>>> {
        (self.before)();
        let contents = self.inner.read(path, id, blocks)?;
        for (block, content) in blocks.iter().zip(contents.iter().flatten()) {
            self.read.fetch_add(block.extent.end - block.extent.start, Ordering::Relaxed);
            self.sent
                .fetch_add(content.bytes.as_ref().map_or(0, |bytes| bytes.len() as u64), Ordering::Relaxed);
        }
        Ok(contents)
    }
}
