//! Makes the content of one file or device equal to the source's, by writing only the blocks that differ.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;
use std::io;
use std::os::fd::AsFd;
use std::os::unix::fs::FileExt;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering};

use rayon::prelude::*;
use rustix::fs::{FallocateFlags, fallocate};
use rustix::io::Errno;

use super::blocks::{self, Block, Extent, SPAN};
use super::error::{Context, Result};
use super::meter::{Meter, locked};
use super::node::Node;
use super::path::TreePath;
use super::read_back::ReadBack;
use super::source::{Source, Wanted};
use super::stat::Stat;
use super::volume::Volume;
use crate::mover::report::Failure;

/// What the target is known to hold, by span. For a span that is missing here, the target is read.
pub(super) type Hashes = BTreeMap<u64, Box<[Block]>>;

/// What all the files of one pass share.
pub(super) struct Transfer<'a> {
    pub source: &'a dyn Source,
    pub target: &'a Volume,
    pub meter: &'a Meter,
    pub read_back: ReadBack<'a>,
    pub block_size: u64,
    /// Once this is set, the pass leaves the rest of its work to the next one.
    pub interrupt: &'a AtomicBool,
}

struct FileTransfer<'a> {
    transfer: &'a Transfer<'a>,
    path: &'a TreePath,
    stat: &'a Stat,
    node: &'a Node,
    file: File,
    /// The data in the source, the data in the target, and the target's data where the source has holes.
    wanted: &'a [Extent],
    present: Vec<Extent>,
    surplus: Vec<Extent>,
    hashes: Mutex<&'a mut Hashes>,
}

impl Transfer<'_> {
    pub(super) fn is_interrupted(&self) -> bool {
        self.interrupt.load(Ordering::Relaxed)
    }

    /// Returns whether the copy is complete. It is not if the source has changed, or the pass was interrupted.
    pub(super) fn copy_content(
        &self,
        path: &TreePath,
        stat: &Stat,
        extents: &[Extent],
        node: &Node,
        hashes: &mut Hashes,
    ) -> Result<bool> {
        let file = node.open_to_write().writing(path)?;
        let present = blocks::data_extents(file.as_fd(), node.stat.size.min(stat.size)).writing(path)?;
        // Writing a small new file gives it its size.
        let grows_by_itself =
            node.stat.size == 0 && stat.size <= SPAN && extents.last().is_some_and(|it| it.end == stat.size);
        if !self.target.is_device() && node.stat.size != stat.size && !grows_by_itself {
            file.set_len(stat.size).writing(path)?;
            if stat.size < node.stat.size {
                hashes.split_off(&(stat.size / SPAN));
            }
        }
        // The source may have grown since its size was read.
        let wanted = blocks::subtract(extents, std::slice::from_ref(&(stat.size..u64::MAX)));
        let spans = BTreeSet::from_iter(wanted.iter().chain(&present).flat_map(blocks::spans_of));
        let surplus = blocks::subtract(&present, &wanted);
        let hashes = Mutex::new(hashes);
        let copy = FileTransfer {
            transfer: self,
            path,
            stat,
            node,
            file,
            wanted: &wanted,
            present,
            surplus,
            hashes,
        };
        let spans = Vec::from_iter(spans).into_par_iter().with_max_len(4);
        let is_complete = spans.map(|span| copy.span(span)).try_reduce(|| true, |all, one| Ok(all && one))?;
        if !self.target.is_well_known {
            copy.file.sync_all().writing(path)?;
        }
        Ok(is_complete)
    }
}

impl FileTransfer<'_> {
    fn span(&self, span: u64) -> Result<bool> {
        let Self { transfer, path, .. } = *self;
        if transfer.is_interrupted() {
            return Ok(false);
        }
        let extents = blocks::cut(self.wanted, span, transfer.block_size);
        let known = self.known(span, &extents).writing(path)?;
        let hash_at =
            |extent: &Extent| known.iter().find(|block| block.extent == *extent).map(|block| block.hash);
        let wanted =
            Vec::from_iter(extents.into_iter().map(|extent| Wanted { known: hash_at(&extent), extent }));
        let Some(contents) = transfer.source.read(path, self.stat.id, &wanted)? else { return Ok(false) };
        if contents.len() != wanted.len() {
            return Err(self.wrong_answer());
        }

        let (mut held, mut written) = (Vec::with_capacity(wanted.len()), Vec::new());
        transfer.meter.copied(wanted.iter().map(|block| blocks::length(&block.extent)).sum());
        for (Wanted { extent, known }, content) in wanted.into_iter().zip(contents) {
            let length = blocks::length(&extent);
            let block = Block { extent, hash: content.hash };
            match content.bytes {
                Some(bytes) if bytes.len() as u64 == length => {
                    self.file.write_all_at(&bytes, block.extent.start).writing(path)?;
                    written.push(block.clone());
                }
                None if known == Some(block.hash) => {}
                _ => return Err(self.wrong_answer()),
            }
            held.push(block);
        }
        for extent in blocks::cut(&self.surplus, span, transfer.block_size) {
            let zeros = vec![0; blocks::length(&extent) as usize];
            let block = Block { extent, hash: blocks::hash(&zeros) };
            if !self.punch_hole(&block.extent).writing(path)? {
                held.push(block.clone());
                if known.contains(&block) {
                    continue;
                }
                self.file.write_all_at(&zeros, block.extent.start).writing(path)?;
            }
            written.push(block);
        }
        locked(&self.hashes).insert(span, held.into());
        if !written.is_empty() {
            transfer.read_back.add(path, written)?;
        }
        Ok(true)
    }

    /// Returns what the target holds in a span. Only a mover's first pass needs the disk for a large file.
    fn known(&self, span: u64, wanted: &[Extent]) -> io::Result<Box<[Block]>> {
        if let Some(blocks) = locked(&self.hashes).get(&span) {
            return Ok(blocks.clone());
        }
        let is_present =
            |extent: &&Extent| blocks::subtract(std::slice::from_ref(extent), &self.present).is_empty();
        Ok(blocks::on_disk(self.node, &Vec::from_iter(wanted.iter().filter(is_present).cloned()))?.into())
    }

    /// Returns false if the filesystem has no holes.
    fn punch_hole(&self, extent: &Extent) -> io::Result<bool> {
        let flags = FallocateFlags::PUNCH_HOLE | FallocateFlags::KEEP_SIZE;
        match fallocate(&self.file, flags, extent.start, blocks::length(extent)) {
            Ok(()) => Ok(true),
            Err(Errno::NOTSUP | Errno::NOSYS) => Ok(false),
            Err(error) => Err(error.into()),
        }
    }

    fn wrong_answer(&self) -> Failure {
        Failure::Internal(format!("the sender's answer about {} does not fit the question", self.path))
    }
}
