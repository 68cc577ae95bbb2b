//! Describes a tree without rsync, busybox or the mover's code.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use sha2::{Digest, Sha256};

use super::rig::on_path;

/// Returns the directory and all that is below it, sorted.
pub(super) fn walk(root: &Path) -> Vec<PathBuf> {
    let mut paths = vec![root.to_owned()];
    if root.symlink_metadata().unwrap().is_dir() {
        paths.extend(fs::read_dir(root).unwrap().flat_map(|entry| walk(&entry.unwrap().path())));
    }
    paths.sort();
    paths
}

/// Returns a line for each fact that a copy must keep.
pub(super) fn describe(root: &Path) -> BTreeSet<String> {
    let mut first_names = BTreeMap::new();
    let files = walk(root).into_iter().map(|path| {
        let (meta, name) = (path.symlink_metadata().unwrap(), path.strip_prefix(root).unwrap());
        let content = meta.is_file().then(|| format!("{:x}", Sha256::digest(fs::read(&path).unwrap())));
        let has_holes = meta.is_file() && meta.blocks() * 512 + (1 << 19) < meta.len();
        format!(
            "{name:?} mode {:o}, owner {}:{}, time {}.{}, content {content:?}, holes {has_holes}, link \
             {:?}, same as {:?}",
            meta.mode(),
            meta.uid(),
            meta.gid(),
            meta.mtime(),
            meta.mtime_nsec(),
            fs::read_link(&path).ok(),
            first_names.entry(meta.ino()).or_insert_with(|| name.to_owned()),
        )
    });
    // ACLs are among the xattrs.
    let mut getfattr = Command::new(on_path("getfattr"));
    let dump = getfattr.args(["-RPhd", "-ehex", "-m^(user|system)", "."]).current_dir(root).output().unwrap();
    assert!(dump.status.success(), "{dump:?}");
    let dump = String::from_utf8_lossy(&dump.stdout);
    let xattrs = dump.split("\n\n").map(|file| format!("{:?}", BTreeSet::from_iter(file.lines())));
    files.chain(xattrs).collect()
}

/// Any change to a file changes its ctime.
pub(super) fn change_times(root: &Path) -> Vec<(i64, i64)> {
    let times = walk(root).into_iter().map(|path| path.symlink_metadata().unwrap());
    times.map(|meta| (meta.ctime(), meta.ctime_nsec())).collect()
}

#[track_caller]
pub(super) fn assert_same(source: &Path, target: &Path, case: &str) {
    let (source, target) = (describe(source), describe(target));
    let (lost, extra) =
        (Vec::from_iter(source.difference(&target)), Vec::from_iter(target.difference(&source)));
    assert!(source == target, "{case}\nonly in the source: {lost:#?}\nonly in the copy: {extra:#?}");
}
