//! A mounted filesystem or a block device, and the parallel walk over its directories.

use std::fs::File;
use std::io::{self, ErrorKind};
use std::path::Path;

use rayon::prelude::*;
use rustix::fs::{self, OFlags};

use super::error::Result;
use super::node::Node;
use super::path::{Name, TreePath};
use super::stat::Kind;

/// The entries of a directory are looked at in batches of this many, so a large directory is shared out too.
pub(super) const BATCH: usize = 512;

pub(super) struct Volume {
    pub top: Node,
    /// It stays open, because a sync reports only the errors since the file was opened.
    handle: File,
    /// The filesystem is ext4, XFS or Btrfs. There `syncfs` flushes every file, and every later write changes
    /// the file's ctime, even a write through `mmap`.
    pub is_well_known: bool,
}

impl Volume {
    pub(super) fn open(path: &Path) -> io::Result<Self> {
        let top = Node::top(path)?;
        let handle = top.open(OFlags::RDONLY)?;
        let is_well_known = matches!(fs::fstatfs(&handle)?.f_type, 0xef53 | 0x5846_5342 | 0x9123_683e);
        Ok(Self { top, handle, is_well_known })
    }

    pub(super) fn is_device(&self) -> bool {
        self.top.stat.kind != Kind::Directory
    }

    pub(super) fn node(&self, path: &TreePath) -> io::Result<Node> {
        let Some((first, rest)) = path.names().split_first() else { return self.top.again() };
        let mut node = self.top.child(first)?;
        for name in rest {
            node = node.child(name)?;
        }
        Ok(node)
    }

    /// Writes everything in the page cache to the disk.
    pub(super) fn flush(&self) -> io::Result<()> {
        if self.is_device() { self.handle.sync_all() } else { Ok(fs::syncfs(&self.handle)?) }
    }

    /// Flushes, and also reports a failure of the journal, which `syncfs` hides before Linux 5.17.
    pub(super) fn commit(&self) -> io::Result<()> {
        self.flush()?;
        if self.is_well_known { self.handle.sync_all() } else { Ok(()) }
    }

    pub(super) fn space(&self) -> io::Result<fs::StatVfs> {
        Ok(fs::fstatvfs(&self.handle)?)
    }
}

/// Returns the sorted names in a directory, without the filesystem's own `lost+found` unless that holds files.
pub(super) fn names_in(directory: &Node, path: &TreePath) -> io::Result<Vec<Name>> {
    let holds_nothing = |name: &Name| {
        let Ok(node) = directory.child(name) else { return false };
        match node.names() {
            Ok(names) => names.is_empty(),
            Err(error) => error.kind() == ErrorKind::PermissionDenied && node.stat.user == 0,
        }
    };
    let mut names = directory.names()?;
    if path.is_top() {
        names.retain(|name| name.bytes() != b"lost+found" || !holds_nothing(name));
    }
    Ok(names)
}

/// Visits a tree level by level, each level in parallel. A visit returns the directories to visit next.
pub(super) fn walk<T: Send>(top: T, visit: impl Fn(T) -> Result<Vec<T>> + Sync) -> Result<()> {
    let mut level = vec![top];
    while !level.is_empty() {
        let below: Vec<Vec<T>> = level.into_par_iter().with_max_len(1).map(&visit).collect::<Result<_>>()?;
        level = below.into_iter().flatten().collect();
    }
    Ok(())
}
