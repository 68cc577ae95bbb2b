//! What each inode of the target holds. It keeps no names, so a file costs less than 100 bytes.

use std::collections::BTreeMap;

use super::blocks::SMALLEST_BLOCK;
use super::content::Hashes;
use super::stat::{FileId, Stamp, Stat};

#[derive(Default)]
pub(super) struct Ledger {
    /// By the number of the target's inode. Directories have no record.
    records: BTreeMap<u64, Record>,
    pass: u32,
}

struct Record {
    original: FileId,
    /// The original's stamp, if the copy is complete and any later write would have changed that stamp.
    stamp: Option<Stamp>,
    hashes: Option<Box<Hashes>>,
    /// The last pass that claimed the inode.
    pass: u32,
}

pub(super) enum Claim {
    UpToDate,
    Outdated(Hashes),
    /// The inode is the copy of another file, so the name needs a new one.
    Taken,
}

impl Ledger {
    pub(super) fn begin_pass(&mut self) {
        self.pass += 1;
    }

    /// Drops the records of the files that a complete pass did not meet.
    pub(super) fn forget_unclaimed(&mut self) {
        self.records.retain(|_, record| record.pass == self.pass);
    }

    /// Reserves the inode of `copy` for `original`. A pass can claim an inode only once, so two threads never
    /// write to the same file, and two files never share one copy.
    pub(super) fn claim(&mut self, copy: &Stat, original: &Stat) -> Claim {
        let Some(record) = self.records.get_mut(&copy.id.inode) else {
            // An earlier mover has made this file.
            self.claim_new(copy, original);
            return Claim::Outdated(Hashes::new());
        };
        if record.original != original.id || record.pass == self.pass {
            return Claim::Taken;
        }
        record.pass = self.pass;
        if record.stamp == Some(original.stamp()) {
            if copy.looks_like(original) {
                return Claim::UpToDate;
            }
            // Something else has changed the copy.
            record.hashes = None;
        }
        record.stamp = None;
        Claim::Outdated(*record.hashes.take().unwrap_or_default())
    }

    pub(super) fn claim_new(&mut self, copy: &Stat, original: &Stat) {
        let record = Record { original: original.id, stamp: None, hashes: None, pass: self.pass };
        self.records.insert(copy.id.inode, record);
    }

    pub(super) fn note(&mut self, copy: &Stat, original: &Stat, stamp: Option<Stamp>, hashes: Hashes) {
        if let Some(record) = self.records.get_mut(&copy.id.inode) {
            record.stamp = stamp;
            // Reading a small copy again costs little, and its hash would take more memory than all the rest.
            record.hashes = (original.size > SMALLEST_BLOCK).then(|| Box::new(hashes));
        }
    }
}
