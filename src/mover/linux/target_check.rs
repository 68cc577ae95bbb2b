//! Decides whether a target may be written to: it must hold nothing else, be apart from the source, and fit.

use std::collections::BTreeSet;
use std::sync::Mutex;

use rustix::process::{getegid, geteuid, getgroups};

use super::attributes;
use super::blocks;
use super::error::{Context, Result};
use super::meter::locked;
use super::node::Node;
use super::path::{Name, TreePath};
use super::source::{Source, Top, boot_id};
use super::stat::Kind;
use super::survey::Survey;
use super::volume::{Volume, names_in, walk};
use crate::mover::report::{Failure, Owner};

/// Partition tables and the superblocks of all common formats lie in this first part of a device.
const DEVICE_START: u64 = 1 << 20;
const TOP: &TreePath = &TreePath::TOP;

pub(super) struct Target {
    pub volume: Volume,
    /// The name of a file in the top directory, which says that the other files are from this copy.
    pub mark: Name,
    /// The caller knows that whatever the target holds is from this copy.
    pub may_overwrite: bool,
}

impl Target {
    /// Checks what can be checked without the source, and leaves the target as it was.
    pub(super) fn check_alone(&self) -> Result<()> {
        self.check_unoccupied()?;
        if !self.volume.is_device() && self.put_mark(&self.volume.top, TOP)? {
            attributes::remove(&self.volume.top, &self.mark).writing(TOP)?;
        }
        Ok(())
    }

    /// Marks the target as this copy's, or fails and leaves it as it was. Returns a survey of the source.
    pub(super) fn accept(&self, source: &dyn Source, top: &Top) -> Result<Survey> {
        if self.volume.is_device() == (top.stat.kind == Kind::Directory) {
            return Err(Failure::Internal("only one of the two volumes is a block device".into()));
        }
        if self.volume.is_device() {
            self.check_other_device(top)?;
            self.check_unoccupied()?;
            return Ok(Survey { bytes: top.stat.size, room: top.stat.size, ..Survey::default() });
        }
        self.check_unoccupied()?;
        // If the target is the source or inside it, the survey finds the mark. If the source is inside the
        // target, the source's top directory is one of those that have its inode number.
        let mut marked = Vec::new();
        let marking = self.directories_numbered(top.stat.id.inode).and_then(|suspects| {
            for path in [TreePath::TOP].into_iter().chain(suspects) {
                let node = self.volume.node(&path).writing(&path)?;
                if self.put_mark(&node, &path)? {
                    marked.push((path, node));
                }
            }
            Ok(())
        });
        let verdict = source.survey(&self.mark).and_then(|survey| judge(survey, marking));
        for (path, node) in marked.iter().filter(|(path, _)| verdict.is_err() || !path.is_top()) {
            attributes::remove(node, &self.mark).writing(path)?;
        }
        verdict
    }

    /// What an earlier mover has copied counts as room, because it is kept or replaced.
    pub(super) fn check_room(&self, source: &Survey) -> Result<()> {
        let room = if self.volume.is_device() {
            self.volume.top.stat.size
        } else {
            let (space, own) = (self.volume.space().writing(TOP)?, Survey::of(&self.volume, &self.mark)?);
            let (needed, room) = (source.files as u64, space.f_ffree.saturating_add(own.files as u64));
            // A filesystem without a limit reports no inodes.
            if space.f_files > 0 && needed > room {
                return Err(Failure::TooManyFiles { needed, room });
            }
            let free = if geteuid().is_root() { space.f_bfree } else { space.f_bavail };
            free.saturating_mul(space.f_frsize).saturating_add(own.room)
        };
        if source.room > room {
            return Err(Failure::TooSmall { needed: source.room, room });
        }
        Ok(())
    }

    fn check_unoccupied(&self) -> Result<()> {
        let top = &self.volume.top;
        if self.may_overwrite {
            return Ok(());
        }
        if self.volume.is_device() {
            let start = 0..DEVICE_START.min(top.stat.size);
            let zeros = blocks::hash(&vec![0; start.end as usize]);
            if blocks::on_disk(top, &[start]).writing(TOP)?.iter().any(|block| block.hash != zeros) {
                return Err(Failure::Occupied { path: "the start of the device".into() });
            }
            return Ok(());
        }
        let names = names_in(top, TOP).writing(TOP)?;
        match names.first() {
            Some(name) if !names.contains(&self.mark) => {
                Err(Failure::Occupied { path: TOP.join(name).to_string() })
            }
            _ => Ok(()),
        }
    }

    fn check_other_device(&self, source: &Top) -> Result<()> {
        let own = &self.volume.top.stat;
        let is_same = match own.kind {
            Kind::BlockDevice(_) => own.kind == source.stat.kind,
            _ => own.id == source.stat.id,
        };
        if is_same && source.boot_id == boot_id() { Err(Failure::Overlap) } else { Ok(()) }
    }

    /// Returns false if the directory has the mark already.
    fn put_mark(&self, directory: &Node, path: &TreePath) -> Result<bool> {
        if directory.stat_of(&self.mark).if_present().writing(path)?.is_some() {
            return Ok(false);
        }
        let mut created = directory.create(&self.mark, &Kind::File, 0);
        // An earlier mover's copy may be read-only or immutable.
        if created.is_err() && (self.may_overwrite || !path.is_top()) {
            created =
                attributes::unlock(directory).and_then(|()| directory.create(&self.mark, &Kind::File, 0));
        }
        created.writing(path)?;
        Ok(true)
    }

    /// Returns the directories below the top that have this inode number.
    fn directories_numbered(&self, inode: u64) -> Result<Vec<TreePath>> {
        let found = Mutex::new(Vec::new());
        walk(TreePath::TOP, |path| {
            let directory = self.volume.node(&path).writing(&path)?;
            let mut below = Vec::new();
            for name in names_in(&directory, &path).writing(&path)? {
                let stat = directory.stat_of(&name).writing(&path.join(&name))?;
                if stat.kind == Kind::Directory {
                    if stat.id.inode == inode {
                        locked(&found).push(path.join(&name));
                    }
                    below.push(path.join(&name));
                }
            }
            Ok(below)
        })?;
        Ok(locked(&found).clone())
    }
}

/// The wrong user is reported first, because it can be the cause of the other failures.
fn judge(survey: Survey, marking: Result<()>) -> Result<Survey> {
    if survey.has_mark {
        return Err(Failure::Overlap);
    }
    if let Some(owner) = other_owner(&survey) {
        return Err(Failure::OtherOwner(owner));
    }
    marking?;
    survey.failure.clone().map_or(Ok(survey), Err)
}

/// Without root, a mover can give a file only its own user, and one of its own groups.
fn other_owner(survey: &Survey) -> Option<Owner> {
    /// A report has room for no more.
    const MOST_GROUPS: usize = 100;
    let &[&user] = &Vec::from_iter(&survey.users)[..] else { return None };
    let own_groups = getgroups().unwrap_or_default().into_iter().chain([getegid()]);
    let own_groups = BTreeSet::from_iter(own_groups.map(|group| group.as_raw()));
    let is_own = user == geteuid().as_raw() && survey.groups.is_subset(&own_groups);
    if is_own || user == 0 || geteuid().is_root() {
        return None;
    }
    Some(Owner { user, groups: survey.groups.iter().copied().take(MOST_GROUPS).collect() })
}
