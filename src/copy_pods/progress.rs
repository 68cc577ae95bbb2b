//! The progress of a copy, from the lines that `scripts/meter.sh` writes to the log.

use std::time::Duration;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct CopyProgress {
    /// The bytes that the pod has copied plus those that it has compared. Any change is progress.
    pub bytes: u64,
    /// This and the rest are about the current round, so they start again for what changed meanwhile.
    pub percent: Option<u8>,
    pub bytes_per_second: u64,
    pub left: Option<Duration>,
    /// How long the mover expects its last pass to take. It is known once the live passes are done.
    pub last_pass: Option<Duration>,
}

impl CopyProgress {
    /// Reads the newest complete line of progress.
    pub(crate) fn in_log(tail: &str) -> Option<Self> {
        tail.split_inclusive('\n').rev().find_map(|line| Self::in_line(line.strip_suffix('\n')?))
    }

    fn in_line(line: &str) -> Option<Self> {
        let numbers = line.strip_prefix("progress ")?.split(' ').map(|number| number.parse().ok());
        let [bytes, done, total, seconds] = numbers.collect::<Option<Vec<u64>>>()?[..] else { return None };
        let done = done.min(total);
        let bytes_per_second = done / seconds.max(1);
        let percent = (u128::from(done) * 100).checked_div(total.into());
        Some(Self {
            bytes,
            percent: percent.and_then(|percent| percent.try_into().ok()),
            bytes_per_second,
            left: (total - done).checked_div(bytes_per_second).map(Duration::from_secs),
            last_pass: None,
        })
    }
}
