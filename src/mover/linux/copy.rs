//! A whole copy: the checks, the live passes and the last pass.

use std::sync::Mutex;
use std::sync::atomic::AtomicBool;
use std::time::{Duration, Instant};

use super::blocks;
use super::content::{Hashes, Transfer};
use super::error::{Context, Result};
use super::ledger::Ledger;
use super::meter::{Meter, locked};
use super::path::TreePath;
use super::read_back::ReadBack;
use super::source::Source;
use super::stat::{Stat, Time};
use super::target_check::Target;
use super::tree::TreePass;
use crate::mover::report::Failure;

pub(super) struct Copy<'a> {
    source: &'a dyn Source,
    target: &'a Target,
    meter: &'a Meter,
    block_size: u64,
    /// The last pass ends with a survey, which a live pass does not.
    survey_time: Duration,
    ledger: Mutex<Ledger>,
    device_hashes: Hashes,
}

#[derive(Clone, Copy, PartialEq)]
enum Pass {
    Live { settled_before: Option<Time> },
    Last,
}

impl<'a> Copy<'a> {
    /// Checks the target, and calls `accepted` as soon as it is known to be this copy's own.
    pub(super) fn start(
        source: &'a dyn Source,
        target: &'a Target,
        meter: &'a Meter,
        accepted: impl FnOnce() -> Result<()>,
    ) -> Result<Self> {
        let top = source.top()?;
        let start = Instant::now();
        let survey = target.accept(source, &top)?;
        let survey_time = start.elapsed();
        accepted()?;
        // The mark must be on the disk before any file, and so must an earlier mover's files before they count.
        target.volume.commit().writing(&TreePath::TOP)?;
        target.check_room(&survey)?;
        meter.expect(survey.bytes);
        let (ledger, device_hashes) = Default::default();
        let block_size = blocks::block_size(survey.bytes);
        Ok(Self { source, target, meter, block_size, survey_time, ledger, device_hashes })
    }

    /// Copies while the workload may be writing. Returns how long a last pass with as many changes would take.
    pub(super) fn live_pass(&mut self, interrupt: &AtomicBool) -> Result<Duration> {
        let settled_before = self.source.settle()?;
        let start = Instant::now();
        self.pass(Pass::Live { settled_before }, interrupt)?;
        // The first survey may have had a cold cache, and no survey takes longer than a pass.
        Ok(start.elapsed() + self.survey_time.min(start.elapsed()))
    }

    /// Afterwards the target equals the source, and has no mark.
    pub(super) fn last_pass(mut self) -> Result<()> {
        self.pass(Pass::Last, &AtomicBool::new(false))
    }

    fn pass(&mut self, pass: Pass, interrupt: &AtomicBool) -> Result<()> {
        let top = self.source.top()?.stat;
        if self.target.volume.is_device() {
            self.copy_device(&top, pass, interrupt)?;
        } else if let Err(failure) = self.copy_tree(&top, pass, interrupt) {
            // A file that has moved to another directory may be in the target twice.
            let transfer = self.transfer(interrupt);
            let cleaning = TreePass::new(&transfer, &self.ledger, &self.target.mark, None);
            if !matches!(failure, Failure::Full(_)) || cleaning.make_room(&top) != Ok(true) {
                return Err(failure);
            }
            // The failed pass did not read its writes back.
            *locked(&self.ledger) = Ledger::default();
            self.target.volume.commit().writing(&TreePath::TOP)?;
            self.copy_tree(&top, pass, interrupt)?;
        }
        self.meter.pass_ended();
        Ok(())
    }

    fn copy_tree(&self, top: &Stat, pass: Pass, interrupt: &AtomicBool) -> Result<()> {
        let settled_before = match pass {
            Pass::Live { settled_before } => settled_before,
            Pass::Last => None,
        };
        let transfer = self.transfer(interrupt);
        let tree = TreePass::new(&transfer, &self.ledger, &self.target.mark, settled_before);
        tree.copy(top)?;
        if pass == Pass::Last {
            tree.check_unchanged()?;
            tree.remove_mark(top)?;
        }
        tree.lock_files()
    }

    fn copy_device(&mut self, top: &Stat, pass: Pass, interrupt: &AtomicBool) -> Result<()> {
        let (path, device, whole) = (&TreePath::TOP, &self.target.volume.top, 0..top.size);
        if top.size > device.stat.size {
            return Err(Failure::TooSmall { needed: top.size, room: device.stat.size });
        }
        let transfer = self.transfer(interrupt);
        let is_complete = transfer.copy_content(path, top, &[whole], device, &mut self.device_hashes)?;
        if pass == Pass::Last && !is_complete {
            return Err(Failure::Changed { path: "the size of the device".into() });
        }
        transfer.read_back.finish()
    }

    fn transfer<'t>(&self, interrupt: &'t AtomicBool) -> Transfer<'t>
    where
        'a: 't,
    {
        let Self { source, meter, block_size, .. } = *self;
        let target = &self.target.volume;
        Transfer { source, target, meter, read_back: ReadBack::new(target, meter), block_size, interrupt }
    }
}
