//! The progress of a copy, from the lines that its mover writes to the log.

use std::time::Duration;

use crate::mover::report::Progress;

/// The rate is taken over at most this many seconds, and is not trusted for fewer than the next.
const LONGEST_WINDOW: u64 = 40;
const SHORTEST_WINDOW: u64 = 10;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct CopyProgress {
    /// The bytes of the source that the target has. Each counts once, however often it is copied.
    pub bytes: u64,
    pub total: u64,
    /// Any change of this number is progress, also after all bytes have been copied once.
    pub work: u64,
    /// It is known only while the first pass has a steady rate.
    pub bytes_per_second: Option<u64>,
    /// How long the mover expects its last pass to take. It is known once the live passes are done.
    pub last_pass: Option<Duration>,
}

impl CopyProgress {
    /// Reads the newest lines of progress.
    pub(crate) fn in_log(tail: &str) -> Option<Self> {
        let mut lines: Vec<Progress> =
            tail.lines().filter_map(|line| serde_json::from_str(line).ok()).collect();
        let Progress { seconds, copied, total, work, last_pass } = *lines.last()?;
        // The time before the first byte is no part of the rate.
        lines.retain(|line| line.copied > 0 && seconds.saturating_sub(line.seconds) <= LONGEST_WINDOW);
        let bytes_per_second = if copied < total { steady_rate(&lines) } else { None };
        Some(Self { bytes: copied, total: total.max(copied), work, bytes_per_second, last_pass })
    }

    pub(crate) fn left(&self) -> Option<Duration> {
        self.total.saturating_sub(self.bytes).checked_div(self.bytes_per_second?).map(Duration::from_secs)
    }
}

/// A rate is steady if neither half of the window was more than 1.5 times as fast as the other.
fn steady_rate(lines: &[Progress]) -> Option<u64> {
    let rate = |from: &Progress, to: &Progress| {
        to.copied.checked_sub(from.copied)?.checked_div(to.seconds.checked_sub(from.seconds)?)
    };
    let (first, middle, last) = (lines.first()?, lines.get(lines.len() / 2)?, lines.last()?);
    let (earlier, later) = (rate(first, middle)?, rate(middle, last)?);
    let (slower, faster) = (earlier.min(later), earlier.max(later));
    if last.seconds - first.seconds < SHORTEST_WINDOW || slower == 0 || faster - slower > slower / 2 {
        return None;
    }
    rate(first, last)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The progress after the mover has copied that many bytes in each second.
    fn after(seconds: &[&[u64]]) -> CopyProgress {
        let (mut line, mut log) =
            (Progress { total: 10_000, ..Progress::default() }, String::from("other\n"));
        for bytes in seconds.concat() {
            line = Progress { seconds: line.seconds + 1, copied: line.copied + bytes, ..line };
            log += &format!("{}\n", serde_json::json!(line));
        }
        CopyProgress::in_log(&(log + r#"{"seconds":99,"cop"#)).unwrap()
    }

    #[test]
    fn there_is_no_estimate_before_a_steady_rate() {
        assert_eq!(after(&[&[100; 5]]).left(), None);
        assert_eq!(after(&[&[1; 10], &[100; 5]]).left(), None);
        assert_eq!(after(&[&[100; 10], &[0; 10]]).left(), None);
        assert_eq!(after(&[&[0; 30], &[100; 20]]).left(), Some(Duration::from_secs(80)));
        assert_eq!(after(&[&[1; 10], &[100; 45]]).bytes_per_second, Some(100));
        assert_eq!(after(&[&[500; 20]]).left(), None);
        assert_eq!(CopyProgress::in_log("other\n"), None);
    }
}
