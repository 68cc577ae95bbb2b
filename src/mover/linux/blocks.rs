//! Finds the data in a file, cuts it into blocks, and reads and hashes those.

use std::cell::RefCell;
use std::fs::File;
use std::io::{self, ErrorKind};
use std::num::NonZeroU64;
use std::ops::Range;
use std::os::fd::BorrowedFd;
use std::os::unix::fs::FileExt;

use rustix::fs::{self, Advice, OFlags, SeekFrom};
use rustix::io::Errno;

use super::node::Node;

/// A thread handles this much of a file at a time. No block lies in two spans.
pub(super) const SPAN: u64 = 4 << 20;
pub(super) const SMALLEST_BLOCK: u64 = 64 << 10;
/// `O_DIRECT` needs offsets, lengths and addresses that are multiples of the disk's sector.
const ALIGNMENT: usize = 4096;

/// A range of bytes in a file.
pub(super) type Extent = Range<u64>;
/// The first half of a BLAKE3 hash.
pub(super) type Hash = [u8; 16];

#[derive(Clone, Debug, PartialEq)]
pub(super) struct Block {
    pub extent: Extent,
    pub hash: Hash,
}

pub(super) fn hash(bytes: &[u8]) -> Hash {
    let hash = blake3::hash(bytes);
    std::array::from_fn(|index| hash.as_bytes()[index])
}

pub(super) fn length(extent: &Extent) -> u64 {
    extent.end.saturating_sub(extent.start)
}

/// Larger volumes get larger blocks, so that the hashes take at most about 128 MiB.
pub(super) fn block_size(volume_bytes: u64) -> u64 {
    (volume_bytes >> 22).clamp(SMALLEST_BLOCK, SPAN).next_power_of_two()
}

/// Returns the parts of the first `size` bytes that are not holes.
pub(super) fn data_extents(file: BorrowedFd, size: u64) -> io::Result<Vec<Extent>> {
    let (mut extents, mut offset) = (Vec::new(), 0);
    while offset < size {
        let next = fs::seek(file, SeekFrom::Data(offset))
            .and_then(|start| Ok(start..fs::seek(file, SeekFrom::Hole(start))?));
        let extent = match next {
            Err(Errno::NXIO) => break,
            // Block devices and some filesystems know no holes.
            Err(Errno::INVAL | Errno::NOTSUP) => offset..size,
            extent => extent?,
        };
        offset = extent.end.max(offset + 1);
        if extent.start < size {
            extents.push(extent.start..offset.min(size));
        }
    }
    Ok(extents)
}

/// Returns the numbers of the spans that the extent touches.
pub(super) fn spans_of(extent: &Extent) -> Range<u64> {
    extent.start / SPAN..extent.end.div_ceil(SPAN)
}

/// Returns the parts of sorted extents that lie in one span, cut at each multiple of `block_size`.
pub(super) fn cut(extents: &[Extent], span: u64, block_size: u64) -> Vec<Extent> {
    let (from, to) = (span * SPAN, (span * SPAN).saturating_add(SPAN));
    let first = extents.partition_point(|extent| extent.end <= from);
    let mut blocks = Vec::new();
    for extent in extents[first..].iter().take_while(|extent| extent.start < to) {
        let (mut start, end) = (extent.start.max(from), extent.end.min(to));
        while start < end {
            let next = (start - start % block_size).saturating_add(block_size).min(end);
            blocks.push(start..next);
            start = next;
        }
    }
    blocks
}

/// Returns the parts of `extents` that `others` do not cover. Both are sorted.
pub(super) fn subtract(extents: &[Extent], others: &[Extent]) -> Vec<Extent> {
    let mut rest = Vec::new();
    for extent in extents {
        let mut start = extent.start;
        let first = others.partition_point(|other| other.end <= start);
        for other in others[first..].iter().take_while(|other| other.start < extent.end) {
            rest.push(start..other.start);
            start = other.end;
        }
        rest.push(start..extent.end);
    }
    rest.retain(|extent| !extent.is_empty());
    rest
}

/// Opens a file so that reads of these blocks come from the disk, and not from the page cache.
pub(super) fn open_uncached(node: &Node, blocks: &[Extent]) -> io::Result<File> {
    let file = match node.open(OFlags::RDONLY | OFlags::DIRECT) {
        Err(error) if error.kind() == ErrorKind::InvalidInput => node.open(OFlags::RDONLY)?,
        file => file?,
    };
    // Some filesystems accept `O_DIRECT`, and then use the cache all the same.
    if let Some(first) = blocks.first() {
        fs::fadvise(&file, first.start - first.start % SPAN, NonZeroU64::new(SPAN), Advice::DontNeed)?;
    }
    Ok(file)
}

/// Reads blocks of one span, and passes each to `visit`. It fails with `UnexpectedEof` if the file is too short.
pub(super) fn read(file: &File, blocks: &[Extent], mut visit: impl FnMut(&Extent, &[u8])) -> io::Result<()> {
    thread_local! {
        static BUFFER: RefCell<Vec<u8>> = RefCell::new(vec![0; SPAN as usize + ALIGNMENT]);
    }
    BUFFER.with_borrow_mut(|buffer| {
        let aligned = buffer.as_ptr().align_offset(ALIGNMENT);
        for run in blocks.chunk_by(|left, right| left.end == right.start) {
            let (start, end) = (run[0].start - run[0].start % ALIGNMENT as u64, run[run.len() - 1].end);
            if run.iter().any(Range::is_empty) || end - start > SPAN {
                return Err(io::Error::other("the blocks are not those of one span"));
            }
            let needed = (end - start) as usize;
            let buffer = &mut buffer[aligned..][..needed.next_multiple_of(ALIGNMENT)];
            read_at_least(file, buffer, start, needed)?;
            for block in run {
                visit(block, &buffer[(block.start - start) as usize..(block.end - start) as usize]);
            }
        }
        Ok(())
    })
}

fn read_at_least(file: &File, buffer: &mut [u8], offset: u64, needed: usize) -> io::Result<()> {
    let mut filled = 0;
    while filled < needed {
        match file.read_at(&mut buffer[filled..], offset + filled as u64) {
            Ok(0) => return Err(ErrorKind::UnexpectedEof.into()),
            Ok(count) => filled += count,
            Err(error) if error.kind() == ErrorKind::Interrupted => {}
            Err(error) => return Err(error),
        }
    }
    Ok(())
}

/// Hashes blocks of one span as the disk has them.
pub(super) fn on_disk(node: &Node, extents: &[Extent]) -> io::Result<Vec<Block>> {
    let mut blocks = Vec::new();
    if !extents.is_empty() {
        let file = open_uncached(node, extents)?;
        read(&file, extents, |extent, bytes| {
            blocks.push(Block { extent: extent.clone(), hash: hash(bytes) })
        })?;
    }
    Ok(blocks)
}
