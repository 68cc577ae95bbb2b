//! Reads and sets everything about a file other than its content.

use std::collections::BTreeMap;
use std::io;

use rustix::fs::{self, AtFlags, CWD, Gid, IFlags, Mode, Timestamps, Uid, XattrFlags};
use rustix::io::Errno;
use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;

use super::error::{Context, Result};
use super::node::Node;
use super::path::{Name, TreePath};
use super::stat::{Kind, Stat};
use crate::mover::report::Property;

/// These flags forbid changes, so they are set at the end of a pass.
const LOCKS: IFlags = IFlags::IMMUTABLE.union(IFlags::APPEND);
const CASEFOLD: IFlags = IFlags::from_bits_retain(0x4000_0000);
/// These flags change what programs see, so the target must hold them.
const REQUIRED: IFlags = LOCKS
    .union(CASEFOLD)
    .union(IFlags::NODUMP)
    .union(IFlags::NOATIME)
    .union(IFlags::SYNC)
    .union(IFlags::DIRSYNC);
/// These flags only tune one kind of filesystem, so they are kept where the target has them.
const TUNING: IFlags = IFlags::all().difference(REQUIRED).difference(IFlags::PROJECT_INHERIT);

/// The node sets the first two. The filesystem derives the others from ACLs and flags, which are copied.
const DERIVED_XATTRS: [&[u8]; 5] = [
    b"security.selinux",
    b"security.evm",
    b"trusted.SGI_ACL_FILE",
    b"trusted.SGI_ACL_DEFAULT",
    b"btrfs.compression",
];

type Xattrs = BTreeMap<ByteBuf, ByteBuf>;

/// What `statx` does not tell. ACLs are xattrs.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Attributes {
    flags: u32,
    xattrs: Xattrs,
}

impl Attributes {
    pub(super) fn of(node: &Node) -> io::Result<Self> {
        Ok(Self { flags: flags_of(node)?.bits(), xattrs: xattrs_of(node)? })
    }

    pub(super) fn locks(&self) -> IFlags {
        IFlags::from_bits_retain(self.flags) & LOCKS
    }

    /// Lets the mover change the file, and sets the flags that a filesystem accepts only before any content.
    pub(super) fn prepare(&self, node: &Node, path: &TreePath) -> Result<()> {
        let wanted = IFlags::from_bits_retain(self.flags) - LOCKS;
        let differing = flags_of(node).writing(path)? ^ wanted;
        if differing.intersects(REQUIRED) {
            set_flags(node, REQUIRED, wanted).keeping(Property::Flags, path)?;
        }
        if differing.intersects(TUNING) {
            let _ = set_flags(node, TUNING, wanted);
        }
        allow_owner(node).writing(path)
    }

    /// Sets all the rest but the locks, and checks that the target has kept it.
    ///
    /// The order matters: a new owner clears setuid and file capabilities, and an ACL changes the mode.
    pub(super) fn finish(&self, node: &Node, path: &TreePath, wanted: &Stat) -> Result<()> {
        let has_mode = !matches!(wanted.kind, Kind::Symlink(_));
        set_owner(node, wanted).keeping(Property::Owner, path)?;
        self.set_xattrs(node, path)?;
        let found = node.stat_again().writing(path)?;
        if has_mode && found.mode != wanted.mode {
            fs::chmod(node.proc_path(), Mode::from_raw_mode(wanted.mode)).keeping(Property::Mode, path)?;
        }
        if found.modified != wanted.modified {
            let times =
                Timestamps { last_access: wanted.accessed.into(), last_modification: wanted.modified.into() };
            set_times(node, &times).keeping(Property::Time, path)?;
        }
        let found = node.stat_again().writing(path)?;
        kept((found.user, found.group) == (wanted.user, wanted.group)).keeping(Property::Owner, path)?;
        kept(!has_mode || found.mode == wanted.mode).keeping(Property::Mode, path)?;
        kept(found.modified == wanted.modified).keeping(Property::Time, path)
    }

    fn set_xattrs(&self, node: &Node, path: &TreePath) -> Result<()> {
        let property = |name: &[u8]| Property::Xattr(String::from_utf8_lossy(name).into_owned());
        let found = xattrs_of(node).writing(path)?;
        if found == self.xattrs {
            return Ok(());
        }
        for name in found.keys().filter(|name| !self.xattrs.contains_key(*name)) {
            fs::removexattr(node.proc_path(), name.as_slice()).keeping(property(name), path)?;
        }
        // In reverse, `user.*` comes before the ACL, which may take away the right to set it.
        for (name, value) in self.xattrs.iter().rev().filter(|(name, value)| found.get(*name) != Some(value))
        {
            fs::setxattr(node.proc_path(), name.as_slice(), value, XattrFlags::empty())
                .keeping(property(name), path)?;
        }
        let found = xattrs_of(node).writing(path)?;
        for name in found.keys().chain(self.xattrs.keys()) {
            kept(found.get(name) == self.xattrs.get(name)).keeping(property(name), path)?;
        }
        Ok(())
    }
}

/// Some filesystems report success for a change that they ignore.
fn kept(is_kept: bool) -> io::Result<()> {
    if is_kept { Ok(()) } else { Err(io::Error::other("the filesystem stored another value")) }
}

fn set_times(node: &Node, times: &Timestamps) -> io::Result<()> {
    if node.has_content() {
        return Ok(fs::futimens(node.content()?, times)?);
    }
    Ok(fs::utimensat(CWD, node.proc_path(), times, AtFlags::empty())?)
}

pub(super) fn set_owner(node: &Node, wanted: &Stat) -> io::Result<()> {
    if (node.stat.user, node.stat.group) == (wanted.user, wanted.group) {
        return Ok(());
    }
    let (user, group) = (Uid::from_raw_unchecked(wanted.user), Gid::from_raw_unchecked(wanted.group));
    Ok(fs::chown(node.proc_path(), Some(user), Some(group))?)
}

/// Makes a file immutable or append-only, or with no flags neither.
pub(super) fn set_locks(node: &Node, locks: IFlags) -> io::Result<()> {
    set_flags(node, LOCKS, locks)
}

/// Lets the mover change or remove a file that an earlier pass has finished.
pub(super) fn unlock(node: &Node) -> io::Result<()> {
    set_locks(node, IFlags::empty())?;
    allow_owner(node)
}

/// Removes a file, or a directory with all that is in it.
pub(super) fn remove(directory: &Node, name: &Name) -> io::Result<()> {
    let node = directory.child(name)?;
    if node.stat.kind == Kind::Directory {
        unlock(&node)?;
        for inner in node.names()? {
            remove(&node, &inner)?;
        }
    } else {
        // The mode must stay, because the file may have another name.
        set_locks(&node, IFlags::empty())?;
    }
    directory.unlink(name, &node.stat.kind)
}

/// A mover that is not root needs this for a read-only file or directory.
fn allow_owner(node: &Node) -> io::Result<()> {
    let needed = match node.stat.kind {
        Kind::File => 0o600,
        Kind::Directory => 0o700,
        _ => 0,
    };
    if node.stat.mode & needed != needed {
        fs::chmod(node.proc_path(), Mode::from_raw_mode(node.stat.mode | needed))?;
    }
    Ok(())
}

fn flags_of(node: &Node) -> io::Result<IFlags> {
    if !node.has_content() {
        return Ok(IFlags::empty());
    }
    match fs::ioctl_getflags(node.content()?) {
        Err(Errno::NOTTY | Errno::NOTSUP | Errno::NOSYS | Errno::INVAL) => Ok(IFlags::empty()),
        flags => Ok(flags?),
    }
}

/// Gives the flags in `mask` the values that they have in `wanted`.
fn set_flags(node: &Node, mask: IFlags, wanted: IFlags) -> io::Result<()> {
    let found = flags_of(node)?;
    if found & mask == wanted & mask {
        return Ok(());
    }
    kept(node.has_content())?;
    fs::ioctl_setflags(node.content()?, (found - mask) | (wanted & mask))?;
    kept(flags_of(node)? & mask == wanted & mask)
}

fn xattrs_of(node: &Node) -> io::Result<Xattrs> {
    /// Linux allows no longer list of names, and no longer value.
    const LIMIT: usize = 64 << 10;
    let (path, mut xattrs) = (node.proc_path(), Xattrs::new());
    let length =
        if node.has_content() { fs::flistxattr_query(node.content()?) } else { fs::listxattr_query(&path) };
    if matches!(length, Ok(0) | Err(Errno::NOTSUP)) {
        return Ok(xattrs);
    }
    let mut names = Vec::with_capacity(LIMIT);
    fs::listxattr(&path, rustix::buffer::spare_capacity(&mut names))?;
    for name in
        names.split(|byte| *byte == 0).filter(|name| !name.is_empty() && !DERIVED_XATTRS.contains(name))
    {
        let mut value = Vec::with_capacity(LIMIT);
        match fs::getxattr(&path, name, rustix::buffer::spare_capacity(&mut value)) {
            // The workload has just removed it.
            Err(Errno::NODATA) => continue,
            result => result?,
        };
        if name != b"system.nfs4_acl" || !only_repeats_mode(&value) {
            xattrs.insert(name.to_vec().into(), value.as_slice().to_vec().into());
        }
    }
    Ok(xattrs)
}

/// An NFSv4 server shows an ACL for every file. One that names no user or group is made from the mode.
///
/// After the number of entries, each has a type, flags, a mask and a padded name (RFC 7530, section 6.2.1).
pub(super) fn only_repeats_mode(nfs4_acl: &[u8]) -> bool {
    const NAMES: [&[u8]; 3] =
        [b"\0\0\0\x06OWNER@\0\0", b"\0\0\0\x06GROUP@\0\0", b"\0\0\0\x09EVERYONE@\0\0\0"];
    let mut entries = nfs4_acl.get(4..).unwrap_or_default();
    while let Some(name) = entries.get(12..) {
        let Some(rest) = NAMES.iter().find_map(|known| name.strip_prefix(*known)) else { return false };
        entries = rest;
    }
    true
}
