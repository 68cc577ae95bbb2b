//! One pass over a filesystem: it makes each directory of the target equal to the source's.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex};

use rayon::prelude::*;
use rustix::fs::IFlags;

use super::attributes::{self, Attributes};
use super::content::{Hashes, Transfer};
use super::error::{Context, Result};
use super::ledger::{Claim, Ledger};
use super::meter::locked;
use super::node::Node;
use super::path::{Name, TreePath};
use super::source::Details;
use super::stat::{FileId, Kind, Stat, Time};
use super::volume::{BATCH, names_in, walk};
use crate::mover::report::{Failure, Property};

pub(super) struct TreePass<'a> {
    transfer: &'a Transfer<'a>,
    ledger: &'a Mutex<Ledger>,
    mark: &'a Name,
    /// See [`super::source::Source::settle`].
    settled_before: Option<Time>,
    /// For each file with hard links, the first of its names that this pass has met.
    first_names: Mutex<BTreeMap<FileId, FirstName>>,
    to_lock: Mutex<Vec<(TreePath, IFlags)>>,
    /// As in a survey, but of what this pass has seen.
    digest: AtomicU64,
    /// A file that the pass could not finish.
    missed: Mutex<Option<TreePath>>,
}

struct FirstName {
    directory: Arc<TreePath>,
    name: Name,
    copy: FileId,
}

/// A directory of the target, while it is being visited.
struct Directory {
    path: Arc<TreePath>,
    node: Node,
}

/// A copy that needs to be brought up to date.
struct Outdated {
    node: Node,
    hashes: Hashes,
}

impl<'a> TreePass<'a> {
    pub(super) fn new(
        transfer: &'a Transfer<'a>,
        ledger: &'a Mutex<Ledger>,
        mark: &'a Name,
        settled_before: Option<Time>,
    ) -> Self {
        let (first_names, to_lock, digest, missed) = Default::default();
        Self { transfer, ledger, mark, settled_before, first_names, to_lock, digest, missed }
    }

    /// Copies every file, and reads back what was written.
    pub(super) fn copy(&self, top: &Stat) -> Result<()> {
        locked(self.ledger).begin_pass();
        self.digest.store(top.stamp().get(), Ordering::Relaxed);
        walk((TreePath::TOP, top.clone()), |(path, stat)| self.visit(path, &stat))?;
        if !self.transfer.is_interrupted() {
            locked(self.ledger).forget_unclaimed();
        }
        self.transfer.read_back.finish()
    }

    /// Fails unless the source is still exactly what this pass has copied.
    pub(super) fn check_unchanged(&self) -> Result<()> {
        if let Some(path) = locked(&self.missed).take() {
            return Err(Failure::Changed { path: path.to_string() });
        }
        let survey = self.transfer.source.survey(self.mark)?;
        if let Some(failure) = survey.failure {
            return Err(failure);
        }
        if survey.digest != self.digest.load(Ordering::Relaxed) {
            return Err(Failure::Changed { path: survey.newest.1 });
        }
        Ok(())
    }

    pub(super) fn remove_mark(&self, top: &Stat) -> Result<()> {
        let path = &TreePath::TOP;
        let details = self.transfer.source.details(path, top.id)?;
        let details = details.ok_or_else(|| Failure::Changed { path: path.to_string() })?;
        let node = self.transfer.target.node(path).writing(path)?;
        attributes::unlock(&node).and_then(|()| attributes::remove(&node, self.mark)).writing(path)?;
        self.finish_directory(&node, path, top, &details.attributes)
    }

    /// Makes files immutable or append-only. That comes last, because such a file cannot get another link.
    pub(super) fn lock_files(&self) -> Result<()> {
        for (path, locks) in locked(&self.to_lock).iter() {
            let node = self.transfer.target.node(path).writing(path)?;
            attributes::set_locks(&node, *locks).keeping(Property::Flags, path)?;
        }
        self.transfer.target.commit().writing(&TreePath::TOP)
    }

    /// Only removes what the source no longer has. Returns whether there was any.
    pub(super) fn make_room(&self, top: &Stat) -> Result<bool> {
        let removed = AtomicU64::new(0);
        walk((TreePath::TOP, top.id), |(path, id)| {
            let node = self.transfer.target.node(&path).if_present().writing(&path)?;
            let (Some(node), Some(details)) = (node, self.details(&path, id)?) else { return Ok(Vec::new()) };
            if node.stat.kind != Kind::Directory {
                return Ok(Vec::new());
            }
            attributes::unlock(&node).writing(&path)?;
            removed.fetch_add(self.remove_others(&node, &path, &details.names)?, Ordering::Relaxed);
            let mut below = Vec::new();
            for names in details.names.chunks(BATCH) {
                let entries = self.entries(&path, names)?.into_iter();
                let directories = entries.filter(|(_, stat)| stat.kind == Kind::Directory);
                below.extend(directories.map(|(name, stat)| (path.join(name), stat.id)));
            }
            Ok(below)
        })?;
        Ok(removed.into_inner() > 0)
    }

    /// Returns the subdirectories, which exist in the target afterwards.
    fn visit(&self, path: TreePath, stat: &Stat) -> Result<Vec<(TreePath, Stat)>> {
        let Some(details) = self.details(&path, stat.id)? else { return Ok(Vec::new()) };
        let node = self.transfer.target.node(&path).writing(&path)?;
        let directory = Directory { path: Arc::new(path), node };
        let Directory { path, node } = &directory;
        forgive_top(path, details.attributes.prepare(node, path))?;
        self.remove_others(node, path, &details.names)?;
        let batches = details.names.par_chunks(BATCH).map(|names| self.visit_batch(&directory, names));
        let below = batches.collect::<Result<Vec<_>>>()?.concat();
        self.finish_directory(node, path, stat, &details.attributes)?;
        Ok(below)
    }

    fn visit_batch(&self, directory: &Directory, names: &[Name]) -> Result<Vec<(TreePath, Stat)>> {
        if self.transfer.is_interrupted() {
            return Ok(Vec::new());
        }
        let entries = self.entries(&directory.path, names)?;
        let digest = entries.iter().fold(0, |sum: u64, (_, stat)| sum.wrapping_add(stat.stamp().get()));
        self.digest.fetch_add(digest, Ordering::Relaxed);
        let (directories, files): (Vec<_>, Vec<_>) =
            entries.into_iter().partition(|(_, stat)| stat.kind == Kind::Directory);
        files.par_iter().try_for_each(|(name, stat)| self.copy_file(directory, name, stat))?;
        let mut below = Vec::new();
        for (name, stat) in directories {
            let found = directory.stat_of(name)?;
            if found.as_ref().is_none_or(|found| found.kind != Kind::Directory) {
                directory.replace(name, found.as_ref(), &stat)?;
            }
            below.push((directory.path.join(name), stat));
        }
        self.transfer.meter.worked();
        Ok(below)
    }

    fn finish_directory(
        &self,
        node: &Node,
        path: &TreePath,
        stat: &Stat,
        attributes: &Attributes,
    ) -> Result<()> {
        self.lock_later(path, attributes);
        forgive_top(path, attributes.finish(node, path, stat))
    }

    fn remove_others(&self, node: &Node, path: &TreePath, wanted: &[Name]) -> Result<u64> {
        let mut removed = 0;
        for name in names_in(node, path).writing(path)? {
            if wanted.binary_search(&name).is_err() && !(path.is_top() && name == *self.mark) {
                attributes::remove(node, &name).writing(&path.join(&name))?;
                removed += 1;
            }
        }
        Ok(removed)
    }

    /// Copies anything but a directory.
    fn copy_file(&self, directory: &Directory, name: &Name, stat: &Stat) -> Result<()> {
        if self.transfer.is_interrupted() {
            return Ok(());
        }
        let outdated = if stat.links > 1 {
            self.claim_or_link(directory, name, stat)?
        } else {
            self.claim(directory, name, stat)?.1
        };
        let Some(Outdated { node, mut hashes }) = outdated else { return Ok(()) };
        let path = directory.path.join(name);
        let mut stamp = None;
        if let Some(Details { attributes, extents, .. }) = self.details(&path, stat.id)? {
            attributes.prepare(&node, &path)?;
            if stat.kind != Kind::File
                || self.transfer.copy_content(&path, stat, &extents, &node, &mut hashes)?
            {
                attributes.finish(&node, &path, stat)?;
                self.lock_later(&path, &attributes);
                // A locked file never counts as up to date, so each pass unlocks it before it is linked.
                if Some(stat.changed) < self.settled_before && attributes.locks().is_empty() {
                    stamp = Some(stat.stamp());
                }
            } else {
                *locked(&self.missed) = Some(path);
            }
        }
        locked(self.ledger).note(&node.stat, stat, stamp, hashes);
        Ok(())
    }

    /// Gives the name an inode that is reserved for this file, and returns that inode.
    fn claim(&self, directory: &Directory, name: &Name, stat: &Stat) -> Result<(FileId, Option<Outdated>)> {
        let found = directory.stat_of(name)?;
        let claim = match &found {
            Some(found) if found.kind == stat.kind => locked(self.ledger).claim(found, stat),
            _ => Claim::Taken,
        };
        let outdated = match (claim, found) {
            (Claim::UpToDate, Some(found)) => return Ok((found.id, None)),
            (Claim::Outdated(hashes), _) => {
                let path = directory.path.join(name);
                let node = directory.node.child(name).writing(&path)?;
                attributes::set_locks(&node, IFlags::empty()).keeping(Property::Flags, &path)?;
                Outdated { node, hashes }
            }
            (_, found) => {
                let node = directory.replace(name, found.as_ref(), stat)?;
                locked(self.ledger).claim_new(&node.stat, stat);
                Outdated { node, hashes: Hashes::new() }
            }
        };
        Ok((outdated.node.stat.id, Some(outdated)))
    }

    /// The first name of a file with hard links is copied, and the others are linked to it.
    fn claim_or_link(&self, directory: &Directory, name: &Name, stat: &Stat) -> Result<Option<Outdated>> {
        let mut first_names = locked(&self.first_names);
        let Some(first) = first_names.get(&stat.id) else {
            let (copy, outdated) = self.claim(directory, name, stat)?;
            first_names
                .insert(stat.id, FirstName { directory: directory.path.clone(), name: name.clone(), copy });
            return Ok(outdated);
        };
        let found = directory.stat_of(name)?;
        if found.as_ref().is_none_or(|found| found.id != first.copy) {
            let path = directory.path.join(name);
            if found.is_some() {
                attributes::remove(&directory.node, name).writing(&path)?;
            }
            let file = self.transfer.target.node(&first.directory.join(&first.name)).writing(&path)?;
            directory.node.link(name, &file).keeping(Property::HardLink, &path)?;
        }
        Ok(None)
    }

    fn lock_later(&self, path: &TreePath, attributes: &Attributes) {
        if !attributes.locks().is_empty() {
            locked(&self.to_lock).push((path.clone(), attributes.locks()));
        }
    }

    /// Returns `None`, and notes the file as missed, if it is gone or the pass was interrupted.
    fn details(&self, path: &TreePath, id: FileId) -> Result<Option<Details>> {
        let details =
            if self.transfer.is_interrupted() { None } else { self.transfer.source.details(path, id)? };
        match &details {
            None => *locked(&self.missed) = Some(path.clone()),
            // With a name twice, two threads would work on it.
            Some(details) if !details.names.is_sorted_by(|left, right| left < right) => {
                return Err(Failure::Internal(format!("the sender's list of {path} is not sorted")));
            }
            Some(_) => {}
        }
        Ok(details)
    }

    /// Returns the names that still exist in the source.
    fn entries<'n>(&self, directory: &TreePath, names: &'n [Name]) -> Result<Vec<(&'n Name, Stat)>> {
        let mut entries = Vec::with_capacity(names.len());
        for (name, stat) in names.iter().zip(self.transfer.source.stats(directory, names)?) {
            match stat {
                Some(stat) => entries.push((name, stat)),
                None => *locked(&self.missed) = Some(directory.join(name)),
            }
        }
        Ok(entries)
    }
}

impl Directory {
    fn stat_of(&self, name: &Name) -> Result<Option<Stat>> {
        self.node.stat_of(name).if_present().or_else(|error| Err(error).writing(&self.path.join(name)))
    }

    /// Puts an empty file like `original` in the place of whatever was found.
    fn replace(&self, name: &Name, found: Option<&Stat>, original: &Stat) -> Result<Node> {
        let path = self.path.join(name);
        if found.is_some() {
            attributes::remove(&self.node, name).writing(&path)?;
        }
        let created = self.node.create(name, &original.kind, original.mode);
        let mut node = match original.kind {
            Kind::File | Kind::Directory => created.writing(&path)?,
            _ => created.keeping(Property::Type, &path)?,
        };
        if let Err(error) = attributes::set_owner(&node, original) {
            // A mover with another user may come next, and could not use this file.
            let _ = self.node.unlink(name, &original.kind);
            return Err(error).keeping(Property::Owner, &path);
        }
        (node.stat.user, node.stat.group) = (original.user, original.group);
        Ok(node)
    }
}

/// The driver makes the top directory, and a mover that is not root can seldom change it.
fn forgive_top(path: &TreePath, result: Result<()>) -> Result<()> {
    match result {
        Err(Failure::NotKept(..)) if path.is_top() && !rustix::process::geteuid().is_root() => Ok(()),
        result => result,
    }
}
