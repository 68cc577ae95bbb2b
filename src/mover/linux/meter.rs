//! The counters that the threads of a copy share.

use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use crate::mover::report::Progress;

/// A thread that panics ends the mover, so nothing is gained by failing here too.
pub(super) fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

#[derive(Default)]
pub(super) struct Meter(Mutex<Counters>);

#[derive(Default)]
struct Counters {
    progress: Progress,
    is_first_pass_done: bool,
}

impl Meter {
    pub(super) fn read(&self) -> Progress {
        locked(&self.0).progress
    }

    pub(super) fn expect(&self, bytes: u64) {
        locked(&self.0).progress.total = bytes;
    }

    /// Counts bytes of the source that the target now has.
    pub(super) fn copied(&self, bytes: u64) {
        let mut counters = locked(&self.0);
        counters.progress.work += 1;
        if !counters.is_first_pass_done {
            counters.progress.copied += bytes;
        }
    }

    /// Counts work that copies no bytes.
    pub(super) fn worked(&self) {
        locked(&self.0).progress.work += 1;
    }

    pub(super) fn pass_ended(&self) {
        let mut counters = locked(&self.0);
        counters.is_first_pass_done = true;
        counters.progress.total = counters.progress.copied;
    }

    pub(super) fn expect_last_pass(&self, duration: Duration) {
        locked(&self.0).progress.last_pass = Some(duration);
    }
}
