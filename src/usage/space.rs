//! How full a volume is, according to its kubelet.

use std::collections::BTreeMap;

use k8s_openapi::jiff::{SignedDuration, Timestamp};
use serde::Serialize;
use serde_json::Value;

use super::space_history::{History, LAG, ResizeTime};
use crate::k8s::claim::Claim;
use crate::k8s::json::Json;
use crate::k8s::size::Size;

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
    /// It is read only for a claim that is full enough to grow.
    #[serde(skip)]
    pub history: Option<History>,
}

/// By namespace and claim name.
pub(crate) type Usages = BTreeMap<(String, String), Space>;

impl Space {
    /// Returns the usage of each volume in a kubelet's `stats/summary`, by namespace and claim.
    pub(crate) fn in_summary(summary: &Value) -> impl Iterator<Item = ((String, String), Self)> {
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
            history: None,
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

    /// Whether the filesystem has the claim's size, less what ext4 or XFS usually keeps for itself.
    pub(crate) fn fits(&self, claim: &Claim) -> bool {
        self.capacity_bytes >= (claim.capacity.bytes() / 100 * 96).saturating_sub(Size::MI.bytes() * 64)
    }

    /// Whether a kubelet may have measured before the last resize, although the figures' time is later.
    pub(crate) fn is_soon_after_resize(&self, claim: &Claim) -> bool {
        self.measured_at
            .zip(ResizeTime::of(claim))
            .is_some_and(|(measured, resize)| measured.duration_since(resize.ended) < LAG)
    }

    /// Returns the time of the last resize, if only earlier samples can show that the figures are newer.
    pub(crate) fn resize_to_check(&self, claim: &Claim) -> Option<ResizeTime> {
        ResizeTime::of(claim).filter(|_| self.is_scraped)
    }

    /// Whether the figures are those of an earlier claim of the same name.
    pub(crate) fn is_of_earlier_claim(&self, claim: &Claim) -> bool {
        let lag = if self.is_scraped && self.is_far_smaller_than(claim) { LAG } else { SignedDuration::ZERO };
        let is_early = |(measured, created): (Timestamp, _)| measured.duration_since(created) < lag;
        self.measured_at.zip(claim.prebound_at).is_some_and(is_early)
    }

    /// Whether the figures may describe the volume as it was before its last growth, in place or by a copy.
    pub(crate) fn is_older_than_growth(&self, claim: &Claim) -> bool {
        if self.is_of_earlier_claim(claim) {
            return true;
        }
        let Some((measured, grown)) = self.measured_at.zip(claim.grown_at) else { return false };
        // A kubelet gives the time of its measurement, so only a clear gap shows that its clock is ahead.
        let is_too_small = match self.is_scraped {
            true => !self.fits(claim),
            false => self.capacity_bytes < claim.capacity.bytes() / 100 * 88,
        };
        // Kubernetes stores whole seconds.
        measured.as_second() <= grown.as_second() || (self.is_soon_after_resize(claim) && is_too_small)
    }
}
