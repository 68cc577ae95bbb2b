//! A handle on one file of any kind. Nothing that is done through it follows a symlink or crosses a mount.

use std::fs::File;
use std::io::{self, Seek, SeekFrom};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};
use std::path::Path;
use std::sync::OnceLock;

use rustix::fs::{self, AtFlags, CWD, Dir, FileType, Mode, OFlags};
use rustix::io::Errno;

use super::path::Name;
use super::stat::{Kind, Stat};

/// It stays with its inode whatever happens to the name. Opening it has no effect on a pipe or a device.
pub(super) struct Node {
    fd: OwnedFd,
    /// The content, once it has been opened for reading.
    content: OnceLock<File>,
    /// This node has created the file, so `fd` itself can be read and written.
    is_new_file: bool,
    /// As of the moment when the node was opened.
    pub stat: Stat,
}

impl Node {
    fn of(fd: OwnedFd, parent_device: Option<u64>) -> io::Result<Self> {
        let stat = Stat::at(fd.as_fd(), b"", parent_device)?;
        Ok(Self { fd, content: OnceLock::new(), is_new_file: false, stat })
    }

    /// Opens the top directory of a volume, or its block device.
    pub(super) fn top(path: &Path) -> io::Result<Self> {
        let fd = fs::open(path, OFlags::PATH | OFlags::CLOEXEC, Mode::empty())?;
        let mut node = Self::of(fd, None)?;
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
        Self::of(fd, Some(self.stat.id.device))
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

    /// Returns the content, open for reading. A call on that is much faster than one through [`Self::proc_path`].
    pub(super) fn content(&self) -> io::Result<BorrowedFd<'_>> {
        if self.is_new_file {
            return Ok(self.fd.as_fd());
        }
        if let Some(file) = self.content.get() {
            return Ok(file.as_fd());
        }
        let file = self.open(OFlags::RDONLY)?;
        Ok(self.content.get_or_init(|| file).as_fd())
    }

    /// Whether opening the file has no effect, as it would on a pipe or a device.
    pub(super) fn has_content(&self) -> bool {
        matches!(self.stat.kind, Kind::File | Kind::Directory)
    }

    pub(super) fn open_to_write(&self) -> io::Result<File> {
        if self.is_new_file { Ok(self.fd.try_clone()?.into()) } else { self.open(OFlags::WRONLY) }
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

    /// Makes an empty file of that kind in this directory. Its owner can write to it, whatever `mode` is.
    pub(super) fn create(&self, name: &Name, kind: &Kind, mode: u32) -> io::Result<Self> {
        let (fd, bytes, mode) = (&self.fd, name.bytes(), Mode::from_raw_mode(mode & 0o777 | 0o600));
        match kind {
            Kind::File => {
                let flags = OFlags::CREATE | OFlags::EXCL | OFlags::RDWR | OFlags::CLOEXEC;
                return Ok(Self {
                    is_new_file: true,
                    ..Self::of(fs::openat(fd, bytes, flags, mode)?, None)?
                });
            }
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
