//! How full a volume is, according to its kubelet.

use std::collections::BTreeMap;

use k8s_openapi::jiff::{SignedDuration, Timestamp};
use serde::Serialize;
use serde_json::Value;

use super::crash_log::CrashLogs;
use crate::k8s::claim::Claim;
use crate::k8s::json::Json;
use crate::k8s::size::Size;

/// A kubelet measures every one to two minutes, and serves that figure until it measures again.
const LAG: SignedDuration = SignedDuration::from_mins(3);

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Space {
    pub used_bytes: u64,
    /// The capacity of the filesystem, which is a little smaller than its volume.
    pub capacity_bytes: u64,
    pub percent: u64,
    /// It is `None` for a filesystem that reports no inodes.
    pub inodes_percent: Option<u64>,
    /// Less than a thousandth of the bytes, or of the inodes, is free. A filesystem refuses writes a little
    /// before zero.
    #[serde(skip)]
    pub is_full: bool,
    #[serde(skip)]
    pub is_out_of_inodes: bool,
    #[serde(skip)]
    pub measured_at: Option<Timestamp>,
    /// The time is that of a scrape, and the kubelet may have measured minutes before.
    #[serde(skip)]
    pub is_scraped: bool,
    /// The series has shown this very figure since the claim last grew, so its kubelet may have stopped
    /// measuring.
    #[serde(skip)]
    pub is_unchanged: bool,
    /// The figure is from an earlier reading, because the latest one failed.
    #[serde(skip)]
    pub is_left_over: bool,
}

/// A namespace and a claim's name.
pub(crate) type ClaimKey = (String, String);

/// What is known about how full the volumes are.
#[derive(Clone, Debug, Default)]
pub(crate) struct Usages {
    pub spaces: BTreeMap<ClaimKey, Space>,
    pub logs: CrashLogs,
}

impl Usages {
    pub(crate) fn new() -> Self {
        Self::default()
    }

    pub(crate) fn of(&self, namespace: &str, claim: &str) -> Option<Space> {
        self.spaces.get(&(namespace.to_owned(), claim.to_owned())).copied()
    }
}

impl FromIterator<(ClaimKey, Space)> for Usages {
    fn from_iter<I: IntoIterator<Item = (ClaimKey, Space)>>(spaces: I) -> Self {
        Self { spaces: spaces.into_iter().collect(), ..Self::new() }
    }
}

/// Whether a figure describes the volume as it is now, from the least trusted to the most.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Trust {
    /// It may be from before the last resize, and a newer one should follow soon.
    MayBeOld,
    /// A newer figure is overdue, or the filesystem has not grown with the claim.
    LacksGrowth,
    Current,
}

impl Space {
    /// Returns the usage of each volume in a kubelet's `stats/summary`, by namespace and claim.
    pub(crate) fn in_summary(summary: &Value) -> impl Iterator<Item = (ClaimKey, Self)> {
        summary.items("/pods").iter().flat_map(|pod| pod.items("/volume")).filter_map(|volume| {
            Some(((volume.text("/pvcRef/namespace")?, volume.text("/pvcRef/name")?), Self::of(volume)?))
        })
    }

    /// Returns `None` if the driver reported no usage, as for every block volume. The kubelet then reports 0.
    pub(crate) fn of(volume: &Value) -> Option<Self> {
        let [capacity, used, available] =
            ["/capacityBytes", "/usedBytes", "/availableBytes"].map(|at| volume.count(at).unwrap_or(0));
        if capacity == 0 || (used == 0 && available < capacity) {
            return None;
        }
        // As in `df`, the blocks that ext4 reserves count as neither used nor free, so a full disk shows
        // 100%. A gap far above the usual 5% reserve means that the driver did not report `available`.
        let usable = Some(used.saturating_add(available)).filter(|usable| *usable >= capacity - capacity / 8);
        let percent = used.saturating_mul(100).div_ceil(usable.unwrap_or(capacity)).min(100);
        let inodes = volume
            .count("/inodes")
            .filter(|total| *total > 0)
            .zip(volume.count("/inodesUsed").filter(|used| *used > 0));
        let is_used_up = |total: u64, used: u64| total.saturating_sub(used) <= total / 1000;
        Some(Self {
            used_bytes: used,
            capacity_bytes: capacity,
            percent,
            inodes_percent: inodes.map(|(total, used)| used.saturating_mul(100).div_ceil(total).min(100)),
            is_full: is_used_up(usable.unwrap_or(capacity), used),
            is_out_of_inodes: inodes.is_some_and(|(total, used)| is_used_up(total, used)),
            measured_at: volume.time("/time"),
            is_scraped: false,
            is_unchanged: false,
            is_left_over: false,
        })
    }

    /// Returns the bytes or the inodes in use, whichever is more.
    pub(crate) fn fullest_percent(&self) -> u64 {
        self.percent.max(self.inodes_percent.unwrap_or(0))
    }

    /// A filesystem keeps some of its disk for itself, and a small one keeps a large part. This gap is larger.
    pub(crate) fn is_far_smaller_than(&self, claim: &Claim) -> bool {
        self.capacity_bytes < (claim.capacity.bytes() / 100 * 85).saturating_sub(Size::MI.bytes() * 128)
    }

    /// A figure counts only if it was measured after the claim got its size, and shows that size.
    pub(crate) fn trust(&self, claim: &Claim) -> Trust {
        // A claim that named its volume from the start may have replaced a smaller one.
        let resized = claim.grown_at.or(claim.prebound_at);
        let is_measured_by = |moment: Option<Timestamp>, lag: SignedDuration| {
            let both = self.measured_at.zip(moment);
            // Kubernetes stores whole seconds.
            both.is_some_and(|(measured, moment)| measured.as_second() - moment.as_second() <= lag.as_secs())
        };
        if is_measured_by(resized.or(claim.meta.created), SignedDuration::ZERO) {
            return Trust::MayBeOld;
        }
        let has_size = self.has_size_of(claim);
        // A kubelet gives the time of its measurement, so only a wrong size shows that its clock is ahead.
        if is_measured_by(resized, LAG) && (self.is_scraped || !has_size) {
            return Trust::MayBeOld;
        }
        if has_size && !self.is_unchanged { Trust::Current } else { Trust::LacksGrowth }
    }

    fn has_size_of(&self, claim: &Claim) -> bool {
        let has_grown = claim.grown_at.is_some() || claim.allocated.is_some();
        if self.is_scraped && (has_grown || claim.prebound_at.is_some()) {
            // Only the size can show that a kubelet still serves an old figure, so the margin is no more than
            // what ext4 or XFS keeps for itself.
            let least = (claim.capacity.bytes() / 100 * 96).saturating_sub(Size::MI.bytes() * 64);
            return self.capacity_bytes >= least;
        }
        let is_surely_its_own = !self.is_scraped && !has_grown;
        is_surely_its_own || !self.is_far_smaller_than(claim)
    }
}
