//! What one `statx` tells about a file.

use std::io;
use std::num::NonZeroU64;
use std::os::fd::BorrowedFd;
use std::time::{Duration, SystemTime};

use rustix::fs::{self, AtFlags, FileType, StatxAttributes, StatxFlags, StatxTimestamp};
use rustix::io::Errno;
use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Stat {
    pub kind: Kind,
    pub id: FileId,
    pub links: u32,
    pub user: u32,
    pub group: u32,
    /// The permission bits, with setuid, setgid and sticky.
    pub mode: u32,
    pub size: u64,
    pub allocated: u64,
    pub accessed: Time,
    pub modified: Time,
    pub changed: Time,
}

/// What cannot be changed about a file, short of replacing it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) enum Kind {
    File,
    Directory,
    Symlink(ByteBuf),
    BlockDevice(u64),
    CharacterDevice(u64),
    Pipe,
    Socket,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(super) struct FileId {
    pub device: u64,
    pub inode: u64,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(super) struct Time {
    pub seconds: i64,
    pub nanoseconds: u32,
}

/// A hash of a file's inode number, ctime and more, which changes whenever the file does.
pub(super) type Stamp = NonZeroU64;

impl Stat {
    /// Looks at `name` in a directory, or with an empty name at `fd` itself. It follows no symlink.
    ///
    /// Given the device of the parent directory, it fails with `EXDEV` for a mount point.
    pub(super) fn at(fd: BorrowedFd, name: &[u8], parent_device: Option<u64>) -> io::Result<Self> {
        let flags = AtFlags::EMPTY_PATH | AtFlags::SYMLINK_NOFOLLOW | AtFlags::STATX_FORCE_SYNC;
        let raw = fs::statx(fd, name, flags, StatxFlags::BASIC_STATS)?;
        let device = fs::makedev(raw.stx_dev_major, raw.stx_dev_minor);
        // Before Linux 5.8, only another device shows a mount.
        let is_mount = if raw.stx_attributes_mask.contains(StatxAttributes::MOUNT_ROOT) {
            raw.stx_attributes.contains(StatxAttributes::MOUNT_ROOT)
        } else {
            parent_device != Some(device)
        };
        if is_mount && parent_device.is_some() {
            return Err(Errno::XDEV.into());
        }
        let number = fs::makedev(raw.stx_rdev_major, raw.stx_rdev_minor);
        let kind = match FileType::from_raw_mode(raw.stx_mode.into()) {
            FileType::RegularFile => Kind::File,
            FileType::Directory => Kind::Directory,
            FileType::Symlink => Kind::Symlink(read_link(fd, name)?),
            FileType::BlockDevice => Kind::BlockDevice(number),
            FileType::CharacterDevice => Kind::CharacterDevice(number),
            FileType::Fifo => Kind::Pipe,
            FileType::Socket => Kind::Socket,
            FileType::Unknown => return Err(io::Error::other("the type of the file is unknown")),
        };
        Ok(Self {
            kind,
            id: FileId { device, inode: raw.stx_ino },
            links: raw.stx_nlink,
            user: raw.stx_uid,
            group: raw.stx_gid,
            mode: u32::from(raw.stx_mode) & 0o7777,
            size: raw.stx_size,
            allocated: raw.stx_blocks.saturating_mul(512),
            accessed: raw.stx_atime.into(),
            modified: raw.stx_mtime.into(),
            changed: raw.stx_ctime.into(),
        })
    }

    pub(super) fn stamp(&self) -> Stamp {
        let [changed, modified] = [self.changed, self.modified];
        let fields = [
            self.id.inode,
            self.size,
            changed.seconds.cast_unsigned(),
            changed.nanoseconds.into(),
            modified.seconds.cast_unsigned(),
            modified.nanoseconds.into(),
            self.mode.into(),
            self.links.into(),
        ];
        let hash = blake3::hash(fields.map(u64::to_le_bytes).as_flattened());
        let number = u64::from_le_bytes(std::array::from_fn(|index| hash.as_bytes()[index]));
        Stamp::new(number).unwrap_or(Stamp::MIN)
    }

    /// Whether a file that is not a directory shows what a copy of `original` would show.
    pub(super) fn looks_like(&self, original: &Self) -> bool {
        let visible = |stat: &Self| (stat.user, stat.group, stat.mode, stat.size, stat.modified);
        visible(self) == visible(original)
    }
}

fn read_link(fd: BorrowedFd, name: &[u8]) -> io::Result<ByteBuf> {
    match fs::readlinkat(fd, name, Vec::new()) {
        // Another kind of file has just taken the symlink's place.
        Err(Errno::INVAL) => Err(Errno::NOENT.into()),
        text => Ok(text?.into_bytes().into()),
    }
}

impl Time {
    pub(super) fn ago(duration: Duration) -> Self {
        let since_epoch = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().saturating_sub(duration);
        Self { seconds: since_epoch.as_secs().cast_signed(), nanoseconds: since_epoch.subsec_nanos() }
    }
}

impl From<StatxTimestamp> for Time {
    fn from(time: StatxTimestamp) -> Self {
        Self { seconds: time.tv_sec, nanoseconds: time.tv_nsec }
    }
}

impl From<Time> for fs::Timespec {
    fn from(time: Time) -> Self {
        Self { tv_sec: time.seconds, tv_nsec: time.nanoseconds.into() }
    }
}
