//! A handle on one file of any kind. Nothing that is done through it follows a symlink or crosses a mount.

use std::fs::File;
use std::io::{self, Seek, SeekFrom};
use std::os::fd::{AsFd, AsRawFd, OwnedFd};
use std::path::Path;

use rustix::fs::{self, AtFlags, CWD, Dir, FileType, Mode, OFlags};
use rustix::io::Errno;

use super::path::Name;
use super::stat::{Kind, Stat};

/// It stays with its inode whatever happens to the name. Opening it has no effect on a pipe or a device.
pub(super) struct Node {
    fd: OwnedFd,
    /// As of the moment when the node was opened.
    pub stat: Stat,
}

impl Node {
    /// Opens the top directory of a volume, or its block device.
    pub(super) fn top(path: &Path) -> io::Result<Self> {
        let fd = fs::open(path, OFlags::PATH | OFlags::CLOEXEC, Mode::empty())?;
        let mut node = Self { stat: Stat::at(fd.as_fd(), b"", None)?, fd };
        if let Kind::BlockDevice(_) = node.stat.kind {
            node.stat.size = node.open(OFlags::RDONLY)?.seek(SeekFrom::End(0))?;
        }
        Ok(node)
    }

    /// Returns another handle on the same file, with a new `stat`.
    pub(super) fn again(&self) -> io::Result<Self> {
        Self::top(self.proc_path().as_ref())
    }

    pub(super) fn child(&self, name: &Name) -> io::Result<Self> {
        let flags = OFlags::PATH | OFlags::NOFOLLOW | OFlags::CLOEXEC;
        let fd = fs::openat(&self.fd, name.bytes(), flags, Mode::empty())?;
        Ok(Self { stat: Stat::at(fd.as_fd(), b"", Some(self.stat.id.device))?, fd })
    }

    pub(super) fn stat_of(&self, name: &Name) -> io::Result<Stat> {
        Stat::at(self.fd.as_fd(), name.bytes(), Some(self.stat.id.device))
    }

    pub(super) fn stat_again(&self) -> io::Result<Stat> {
        Stat::at(self.fd.as_fd(), b"", None)
    }

    /// Returns a path that leads to this very inode, even if the inode is a symlink.
    pub(super) fn proc_path(&self) -> String {
        format!("/proc/self/fd/{}", self.fd.as_raw_fd())
    }

    /// Opens the content. Reading it leaves the atime alone, if this user may ask for that.
    pub(super) fn open(&self, flags: OFlags) -> io::Result<File> {
        let open = |flags| fs::open(self.proc_path(), flags | OFlags::CLOEXEC, Mode::empty());
        match open(flags | OFlags::NOATIME) {
            Err(Errno::PERM) => Ok(open(flags)?.into()),
            fd => Ok(fd?.into()),
        }
    }

    /// Returns the names in this directory, sorted.
    pub(super) fn names(&self) -> io::Result<Vec<Name>> {
        let mut names = Vec::new();
        for entry in Dir::new(self.open(OFlags::RDONLY | OFlags::DIRECTORY)?)? {
            names.extend(Name::new(entry?.file_name().to_bytes()));
        }
        names.sort_unstable();
        names.dedup();
        Ok(names)
    }

    /// Makes an empty file of that kind in this directory, which only its owner can use.
    pub(super) fn create(&self, name: &Name, kind: &Kind) -> io::Result<Self> {
        let (fd, bytes, mode) = (&self.fd, name.bytes(), Mode::RUSR | Mode::WUSR);
        match kind {
            Kind::File => drop(fs::openat(fd, bytes, OFlags::CREATE | OFlags::EXCL | OFlags::CLOEXEC, mode)?),
            Kind::Directory => fs::mkdirat(fd, bytes, Mode::RWXU)?,
            Kind::Symlink(text) => fs::symlinkat(text.as_slice(), fd, bytes)?,
            Kind::BlockDevice(number) => fs::mknodat(fd, bytes, FileType::BlockDevice, mode, *number)?,
            Kind::CharacterDevice(number) => {
                fs::mknodat(fd, bytes, FileType::CharacterDevice, mode, *number)?
            }
            Kind::Pipe => fs::mknodat(fd, bytes, FileType::Fifo, mode, 0)?,
            Kind::Socket => fs::mknodat(fd, bytes, FileType::Socket, mode, 0)?,
        }
        self.child(name)
    }

    /// Gives `file` another name in this directory.
    pub(super) fn link(&self, name: &Name, file: &Self) -> io::Result<()> {
        Ok(fs::linkat(CWD, file.proc_path(), &self.fd, name.bytes(), AtFlags::SYMLINK_FOLLOW)?)
    }

    pub(super) fn unlink(&self, name: &Name, kind: &Kind) -> io::Result<()> {
        let flags = if *kind == Kind::Directory { AtFlags::REMOVEDIR } else { AtFlags::empty() };
        Ok(fs::unlinkat(&self.fd, name.bytes(), flags)?)
    }
}
