//! Compares a claim's figure with the samples that Prometheus took around the claim's last resize.
//!
//! A sample has the time of its scrape, and not the time at which the kubelet measured.

use k8s_openapi::jiff::{SignedDuration, Timestamp};

use super::claim::Claim;

/// A kubelet measures every one to two minutes.
pub(crate) const LAG: SignedDuration = SignedDuration::from_mins(3);

/// When a claim got its present size.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct ResizeTime {
    pub began: Timestamp,
    pub ended: Timestamp,
}

impl ResizeTime {
    /// A claim that never grew got its size when it was created, perhaps in place of a smaller claim.
    pub(crate) fn of(claim: &Claim) -> Option<Self> {
        let ended = claim.grown_at.or(claim.meta.created)?;
        // A replacement inherits the old claim's time of request, and its manager's later writes move that time.
        let began = claim.requested_at.max(claim.meta.created).unwrap_or(ended).min(ended);
        Some(Self { began, ended })
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct History {
    pub resize: ResizeTime,
    pub size: FilesystemSize,
    /// The used bytes have changed so late that the kubelet must have measured after the resize.
    pub is_remeasured: bool,
}

/// How the size of the filesystem compares with its sizes before the resize.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum FilesystemSize {
    New,
    /// It first appeared in the second in which the resize began. Kubernetes stores whole seconds, so the
    /// order is not known.
    FromSameSecond,
    Same,
    /// There is no sample from before the resize.
    Unknown,
}

/// A time in seconds, and a number of bytes.
pub(crate) type Sample = (i64, u64);

/// The samples of every series of one claim.
pub(crate) struct Samples {
    /// These end with the second in which the resize began.
    pub capacity_bytes: Vec<Sample>,
    /// These end `LAG` after the resize, because the last measurement before a resize may be scraped later.
    pub used_bytes: Vec<Sample>,
}

impl Samples {
    /// Compares the samples with the present figure.
    pub(crate) fn compare(&self, resize: ResizeTime, capacity_bytes: u64, used_bytes: u64) -> History {
        let began = resize.began.as_second();
        let before = || self.capacity_bytes.iter().filter(|(at, _)| *at <= began);
        let first_of_size = before().filter(|(_, bytes)| *bytes == capacity_bytes).map(|(at, _)| *at).min();
        let size = match (before().map(|(at, _)| *at).min(), first_of_size) {
            (None, _) => FilesystemSize::Unknown,
            (_, None) => FilesystemSize::New,
            (Some(first), Some(appeared)) if first < began && appeared == began => {
                FilesystemSize::FromSameSecond
            }
            _ => FilesystemSize::Same,
        };
        let is_remeasured =
            !self.used_bytes.is_empty() && self.used_bytes.iter().all(|(_, bytes)| *bytes != used_bytes);
        History { resize, size, is_remeasured }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::FilesystemSize::*;
    use super::*;

    fn at(second: i64) -> ResizeTime {
        let time = Timestamp::from_second(second).unwrap();
        ResizeTime { began: time, ended: time }
    }

    #[test]
    fn a_resize_lasts_from_the_request_until_the_capacity_and_within_the_claims_life() {
        let time = |second| Timestamp::from_second(second).unwrap();
        let resize = |requested, grown: Option<i64>| {
            let created = Claim::of(json!({"metadata": {"creationTimestamp": time(10)}}));
            let claim = Claim { requested_at: Some(time(requested)), grown_at: grown.map(time), ..created };
            ResizeTime::of(&claim).map(|it| [it.began, it.ended].map(Timestamp::as_second)).unwrap()
        };
        assert_eq!([resize(20, Some(30)), resize(40, Some(30))], [[20, 30], [30, 30]]);
        assert_eq!([resize(5, None), resize(20, None)], [[10, 10]; 2]);
    }

    #[test]
    fn a_size_is_new_unless_it_was_sampled_before_the_resize() {
        let samples = Samples { capacity_bytes: vec![(30, 10), (60, 11), (62, 12)], used_bytes: vec![] };
        for (began, capacity, size) in [
            (61, 12, New),
            (61, 11, Same),
            (61, 10, Same),
            (60, 11, FromSameSecond),
            (30, 10, Same),
            (29, 10, Unknown),
        ] {
            assert_eq!(samples.compare(at(began), capacity, 0).size, size, "{capacity}, resized at {began}");
        }
    }

    #[test]
    fn only_used_bytes_that_differ_from_every_sample_show_a_new_measurement() {
        let is_remeasured = |samples: &[Sample], used| {
            Samples { capacity_bytes: vec![], used_bytes: samples.into() }
                .compare(at(60), 10, used)
                .is_remeasured
        };
        assert_eq!([7, 8, 9].map(|used| is_remeasured(&[(30, 7), (90, 8)], used)), [false, false, true]);
        assert!(!is_remeasured(&[], 9));
    }
}
