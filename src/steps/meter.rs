//! Reads the progress of copies from their movers' logs. A copy that makes progress does not count as waiting.

use std::collections::HashMap;
use std::time::Duration;

use futures::future;
use tokio::time::Instant;

use super::send::StepSender;
use crate::copy_pods::{CopyProgress, VolumeCopy};
use crate::journal::Journal;
use crate::ops::replace;

pub(crate) const INTERVAL: Duration = Duration::from_secs(1);

#[derive(Default)]
pub(crate) struct Meter {
    /// By claim, the work at the last change, and when that was.
    seen: HashMap<String, (u64, Instant)>,
    last_read: Option<Instant>,
    /// The time in which some copy made progress, which is added to the run's deadline.
    pub credit: Duration,
}

impl Meter {
    /// A mover reports every few seconds, so a copy counts as moving for this long after its last change.
    const STILL_MOVING: Duration = Duration::from_secs(10);

    /// Waits for the next reading, and passes it to the observer. Without a copy, that never comes. Dropping the
    /// future loses nothing.
    pub(crate) async fn follow(&mut self, sender: StepSender<'_>, journal: &Journal) {
        let movers = replace::copies(&sender.mirror.subscribe().borrow().cluster, journal);
        if movers.is_empty() {
            return future::pending().await;
        }
        let last_read = *self.last_read.get_or_insert_with(Instant::now);
        tokio::time::sleep_until(last_read + INTERVAL).await;
        let read = async |mover: &VolumeCopy| {
            let log = sender.api.log_tail(&mover.progress_pod(), None, false).await?;
            Some((mover.source.clone(), CopyProgress::in_log(&log)?))
        };
        let readings = Vec::from_iter(future::join_all(movers.iter().map(read)).await.into_iter().flatten());
        self.note(&readings, Instant::now());
        for (claim, progress) in &readings {
            sender.observer.copied(&journal.workload, claim, progress);
        }
    }

    fn note(&mut self, readings: &[(String, CopyProgress)], now: Instant) {
        for (claim, progress) in readings {
            if self.seen.get(claim).is_none_or(|(work, _)| *work != progress.work) {
                self.seen.insert(claim.clone(), (progress.work, now));
            }
        }
        let since = self.last_read.replace(now).map_or(Duration::ZERO, |last| now - last);
        if self.seen.values().any(|(_, changed)| now - *changed < Self::STILL_MOVING) {
            self.credit += since.min(Self::STILL_MOVING);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_copy_that_moves_earns_time() {
        let (mut meter, start) = (Meter::default(), Instant::now());
        for second in 0..100 {
            let progress = CopyProgress { work: second.min(30), ..CopyProgress::default() };
            meter.note(&[("data".into(), progress)], start + Duration::from_secs(second));
        }
        assert_eq!(meter.credit, Duration::from_secs(39));
    }
}
