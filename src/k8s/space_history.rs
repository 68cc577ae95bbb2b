//! Tells from a claim's earlier samples in Prometheus whether its figure is newer than its last resize.
//!
//! A sample has the time of its scrape, and not the time at which the kubelet measured.

use k8s_openapi::jiff::{SignedDuration, Timestamp};

/// A kubelet measures every one to two minutes.
pub(crate) const LAG: SignedDuration = SignedDuration::from_mins(3);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct History {
    pub resized_at: Timestamp,
    pub change: Change,
}

/// What has changed in a claim's figure since the resize.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Change {
    /// The filesystem has a size that it did not have before.
    Size,
    /// The size first appeared in the second of the resize. Kubernetes stores whole seconds, so the order is
    /// not known.
    SizeInSameSecond,
    UsedBytes,
    Nothing,
    /// There is no sample from before the resize.
    Unknown,
}

/// A time and a number of bytes.
pub(crate) type Sample = (Timestamp, u64);

/// The samples of every series of one claim, until `LAG` after its resize.
#[derive(Default)]
pub(crate) struct Samples {
    pub capacity_bytes: Vec<Sample>,
    pub used_bytes: Vec<Sample>,
}

impl Samples {
    /// Compares the samples with the present figure.
    pub(crate) fn compare(&self, resized_at: Timestamp, capacity_bytes: u64, used_bytes: u64) -> History {
        let second = |(at, _): &Sample| at.as_second();
        let first_sample = self.capacity_bytes.iter().map(second).min();
        let first_of_size =
            self.capacity_bytes.iter().filter(|(_, bytes)| *bytes == capacity_bytes).map(second).min();
        let resized = resized_at.as_second();
        let change = match () {
            () if first_sample.is_none_or(|first| first > resized) => Change::Unknown,
            () if first_of_size.is_none_or(|first| first > resized) => Change::Size,
            // The last measurement before the resize may be scraped only afterwards, so later samples count too.
            () if self.used_bytes.iter().all(|(_, bytes)| *bytes != used_bytes) => Change::UsedBytes,
            () if first_of_size == Some(resized) && first_sample != first_of_size => Change::SizeInSameSecond,
            () => Change::Nothing,
        };
        History { resized_at, change }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_figure_is_compared_with_the_samples_around_the_resize() {
        let at = |millisecond| Timestamp::from_millisecond(millisecond).unwrap();
        let samples = Samples {
            capacity_bytes: vec![(at(30_000), 10), (at(60_900), 11), (at(90_000), 11), (at(120_000), 12)],
            used_bytes: vec![(at(30_000), 7), (at(60_900), 8), (at(90_000), 9), (at(120_000), 9)],
        };
        for (resized, capacity, used, change) in [
            (61, 12, 9, Change::Size),
            (61, 13, 9, Change::Size),
            (61, 11, 8, Change::Nothing),
            (61, 11, 9, Change::Nothing),
            (61, 10, 7, Change::Nothing),
            (61, 11, 10, Change::UsedBytes),
            (60, 11, 8, Change::SizeInSameSecond),
            (30, 10, 7, Change::Nothing),
            (29, 11, 9, Change::Unknown),
        ] {
            let history = samples.compare(at(resized * 1000), capacity, used);
            assert_eq!(history.change, change, "{used} of {capacity}, resized at {resized}");
        }
    }
}
