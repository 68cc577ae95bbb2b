//! Compares a claim's figure with the samples that Prometheus took around the claim's last resize.
//!
//! A sample has the time of its scrape, and not the time at which the kubelet measured.

use k8s_openapi::jiff::{SignedDuration, Timestamp};

use crate::k8s::claim::Claim;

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
    pub used: UsedBytes,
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

/// When the present number of used bytes was first sampled.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum UsedBytes {
    BeforeResize,
    /// It is too early to show anything, or there is no sample to compare with.
    Unclear,
    /// It is so late that the kubelet must have measured after the resize.
    Remeasured,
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
        let size = match first_sample_of(&self.capacity_bytes, capacity_bytes) {
            Some(second) if second < began => FilesystemSize::Same,
            Some(second) if second == began => FilesystemSize::FromSameSecond,
            _ if self.capacity_bytes.iter().any(|(second, _)| *second <= began) => FilesystemSize::New,
            _ => FilesystemSize::Unknown,
        };
        let used = match first_sample_of(&self.used_bytes, used_bytes) {
            Some(second) if second < began => UsedBytes::BeforeResize,
            None if !self.used_bytes.is_empty() => UsedBytes::Remeasured,
            _ => UsedBytes::Unclear,
        };
        History { resize, size, used }
    }
}

fn first_sample_of(samples: &[Sample], bytes: u64) -> Option<i64> {
    samples.iter().filter(|(_, value)| *value == bytes).map(|(second, _)| *second).min()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::FilesystemSize::*;
    use super::UsedBytes::*;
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
        for (began, capacity, size) in
            [(61, 12, New), (61, 11, Same), (61, 10, Same), (60, 11, FromSameSecond), (29, 10, Unknown)]
        {
            assert_eq!(samples.compare(at(began), capacity, 0).size, size, "{capacity}, resized at {began}");
        }
    }

    #[test]
    fn only_used_bytes_that_differ_from_every_sample_show_a_new_measurement() {
        let compare = |samples: &[Sample], used| {
            Samples { capacity_bytes: vec![], used_bytes: samples.into() }.compare(at(60), 10, used).used
        };
        let samples = [(30, 7), (90, 7), (90, 8)];
        assert_eq!([7, 8, 9].map(|used| compare(&samples, used)), [BeforeResize, Unclear, Remeasured]);
        assert_eq!(compare(&[], 9), Unclear);
    }
}
