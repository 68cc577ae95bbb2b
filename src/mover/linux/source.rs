//! The questions that a copy asks about its source, and their answers from a volume that is mounted here.

use std::io::{self, ErrorKind};
use std::path::Path;
use std::time::Duration;

use rustix::fs::OFlags;
use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;

use super::attributes::Attributes;
use super::blocks::{self, Extent, Hash};
use super::error::{Context, Result};
use super::node::Node;
use super::path::{Name, TreePath};
use super::stat::{FileId, Kind, Stat, Time};
use super::survey::{Survey, stats_in};
use super::volume::{Volume, names_in};
use crate::mover::report::Failure;

/// The workload may change the source at any time. An answer is `None` if the file is no longer as asked for.
pub(super) trait Source: Sync {
    fn top(&self) -> Result<Top>;
    /// Flushes the source. If a file's ctime is before the returned time, any later write changes that ctime.
    fn settle(&self) -> Result<Option<Time>>;
    fn survey(&self, mark: &Name) -> Result<Survey>;
    fn stats(&self, directory: &TreePath, names: &[Name]) -> Result<Vec<Option<Stat>>>;
    fn details(&self, path: &TreePath, id: FileId) -> Result<Option<Details>>;
    /// Reads blocks of one span, and returns the bytes of each that lacks the hash that the target has.
    fn read(&self, path: &TreePath, id: FileId, blocks: &[Wanted]) -> Result<Option<Vec<Content>>>;
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Top {
    pub stat: Stat,
    /// The numbers of devices can be compared only under the same kernel.
    pub boot_id: String,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Details {
    pub attributes: Attributes,
    /// Sorted. Only a directory has any.
    pub names: Vec<Name>,
    /// The parts that are not holes. Only a regular file has any.
    pub extents: Vec<Extent>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Wanted {
    pub extent: Extent,
    pub known: Option<Hash>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Content {
    pub hash: Hash,
    pub bytes: Option<ByteBuf>,
}

pub(super) struct LocalSource {
    volume: Volume,
    /// A younger ctime proves nothing, because a second write could get the same one.
    pub settling_time: Duration,
}

impl LocalSource {
    pub(super) fn open(path: &Path) -> Result<Self> {
        let volume = Volume::open(path);
        if volume.as_ref().is_err_and(|error| error.kind() == ErrorKind::PermissionDenied)
            && let Some(level) = other_selinux_level(path)
        {
            return Err(Failure::OtherLevel(level));
        }
        // ext4 with small inodes stores whole seconds, and a write sets the time before it copies its data.
        Ok(Self { volume: volume.reading(&TreePath::TOP)?, settling_time: Duration::from_secs(2) })
    }

    /// Fails with `NotFound` if another file has taken the name.
    fn node(&self, path: &TreePath, id: FileId) -> io::Result<Node> {
        let node = self.volume.node(path)?;
        if node.stat.id == id { Ok(node) } else { Err(ErrorKind::NotFound.into()) }
    }
}

impl Source for LocalSource {
    fn top(&self) -> Result<Top> {
        Ok(Top { stat: self.volume.top.again().reading(&TreePath::TOP)?.stat, boot_id: boot_id() })
    }

    fn settle(&self) -> Result<Option<Time>> {
        if self.volume.is_device() || !self.volume.is_well_known {
            return Ok(None);
        }
        // A write to a mapped page changes the ctime only if the page is clean.
        let settled_before = Time::ago(self.settling_time);
        self.volume.flush().reading(&TreePath::TOP)?;
        Ok(Some(settled_before))
    }

    fn survey(&self, mark: &Name) -> Result<Survey> {
        Survey::of(&self.volume, mark)
    }

    fn stats(&self, directory: &TreePath, names: &[Name]) -> Result<Vec<Option<Stat>>> {
        match self.volume.node(directory).if_present().reading(directory)? {
            Some(node) => stats_in(&node, directory, names),
            None => Ok(vec![None; names.len()]),
        }
    }

    fn details(&self, path: &TreePath, id: FileId) -> Result<Option<Details>> {
        let details = self.node(path, id).and_then(|node| {
            let mut details = Details { attributes: Attributes::of(&node)?, ..Details::default() };
            match node.stat.kind {
                Kind::Directory => details.names = names_in(&node, path)?,
                Kind::File => details.extents = blocks::data_extents(node.content()?, node.stat.size)?,
                _ => {}
            }
            Ok(details)
        });
        details.if_present().reading(path)
    }

    fn read(&self, path: &TreePath, id: FileId, blocks: &[Wanted]) -> Result<Option<Vec<Content>>> {
        let extents = Vec::from_iter(blocks.iter().map(|block| block.extent.clone()));
        let mut contents = Vec::new();
        let read = self.node(path, id).and_then(|node| {
            let file = match node.stat.kind {
                Kind::File => node.open(OFlags::RDONLY)?,
                // The workload's writes to a device may go around this node's cache.
                Kind::BlockDevice(_) if path.is_top() => node.open(OFlags::RDONLY | OFlags::DIRECT)?,
                _ => return Err(ErrorKind::NotFound.into()),
            };
            blocks::read(&file, &extents, |_, bytes| {
                let hash = blocks::hash(bytes);
                let differs = blocks[contents.len()].known != Some(hash);
                contents.push(Content { hash, bytes: differs.then(|| bytes.to_vec().into()) });
            })
        });
        match read {
            Err(error) if error.kind() == ErrorKind::UnexpectedEof => Ok(None),
            read => Ok(read.if_present().reading(path)?.map(|()| contents)),
        }
    }
}

pub(super) fn boot_id() -> String {
    std::fs::read_to_string("/proc/sys/kernel/random/boot_id").unwrap_or_default()
}

/// A runtime gives a pod a random level unless the pod asks for one, and labels the pod's volumes with it.
fn other_selinux_level(path: &Path) -> Option<String> {
    let level = |label: &[u8]| {
        let label = str::from_utf8(label).ok()?.trim_end_matches(['\0', '\n']);
        label.splitn(4, ':').nth(3).map(str::to_owned)
    };
    let mut label = [0; 256];
    let length = rustix::fs::getxattr(path, "security.selinux", &mut label).ok()?;
    let (needed, own) = (level(&label[..length])?, level(&std::fs::read("/proc/self/attr/current").ok()?)?);
    // A level without categories keeps nobody out.
    (needed != own && needed.contains(':')).then_some(needed)
}
