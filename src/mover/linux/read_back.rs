//! Proves that the disk has what was written. A thin pool that is full accepts a write, and loses it later.

use std::mem;
use std::sync::Mutex;

use rayon::prelude::*;

use super::blocks::{self, Block};
use super::error::{Context, Result};
use super::meter::{Meter, locked};
use super::path::TreePath;
use super::volume::Volume;
use crate::mover::report::Failure;

/// Writes are checked in batches, because a sync is slow. These limits keep the page cache and the list small.
const MOST_BYTES: u64 = 128 << 20;
const MOST_SPANS: usize = 16_384;

pub(super) struct ReadBack<'a> {
    target: &'a Volume,
    meter: &'a Meter,
    batch: Mutex<Batch>,
}

#[derive(Default)]
struct Batch {
    spans: Vec<(TreePath, Vec<Block>)>,
    bytes: u64,
}

impl<'a> ReadBack<'a> {
    pub(super) fn new(target: &'a Volume, meter: &'a Meter) -> Self {
        Self { target, meter, batch: Mutex::default() }
    }

    /// Takes the blocks that were written to one span. The path must not change until they are checked.
    pub(super) fn add(&self, path: &TreePath, blocks: Vec<Block>) -> Result<()> {
        let mut batch = locked(&self.batch);
        batch.bytes += blocks.iter().map(|block| blocks::length(&block.extent)).sum::<u64>();
        batch.spans.push((path.clone(), blocks));
        if batch.bytes < MOST_BYTES && batch.spans.len() < MOST_SPANS {
            return Ok(());
        }
        let full = mem::take(&mut *batch);
        drop(batch);
        self.check(&full)
    }

    /// Flushes the target, and checks whatever is left.
    pub(super) fn finish(&self) -> Result<()> {
        let rest = mem::take(&mut *locked(&self.batch));
        self.check(&rest)
    }

    fn check(&self, batch: &Batch) -> Result<()> {
        self.target.commit().writing(&TreePath::TOP)?;
        batch.spans.par_iter().try_for_each(|(path, written)| {
            let extents = Vec::from_iter(written.iter().map(|block| block.extent.clone()));
            let found = self.target.node(path).and_then(|node| blocks::on_disk(&node, &extents));
            if found.writing(path)? != *written {
                return Err(Failure::Corrupt { path: path.to_string() });
            }
            self.meter.worked();
            Ok(())
        })
    }
}
