//! A VolumeSnapshot.

use k8s_openapi::jiff::Timestamp;
use serde_json::{Value, json};

use super::json::Json;
use super::kind::Kind;
use super::meta::Meta;
use super::size::Size;

#[derive(Clone, Debug)]
pub(crate) struct Snapshot {
    pub meta: Meta,
    /// The name of the claim that the snapshot was taken of. An imported snapshot has none.
    pub claim: Option<String>,
    pub class: Option<String>,
    /// The time whose data the snapshot holds. It is set before the upload, which can take hours.
    pub taken_at: Option<Timestamp>,
    pub is_ready: bool,
    /// The smallest volume that the snapshot can be restored to.
    pub size: Option<Size>,
    /// The snapshot controller keeps the last error until the snapshot is ready, even while a retry succeeds.
    pub error: Option<String>,
    error_at: Option<Timestamp>,
}

impl Snapshot {
    pub(crate) fn of(raw: &Value) -> Self {
        Self {
            meta: Meta::of(raw),
            claim: raw.text("/spec/source/persistentVolumeClaimName"),
            class: raw.text("/spec/volumeSnapshotClassName"),
            taken_at: raw.time("/status/creationTime"),
            is_ready: raw.flag("/status/readyToUse"),
            size: raw.size("/status/restoreSize"),
            error: raw.text("/status/error/message"),
            error_at: raw.time("/status/error/time"),
        }
    }

    /// Whether the storage has cut the snapshot, and has reported no error since.
    pub(crate) fn is_uploading(&self) -> bool {
        !self.is_ready && self.taken_at.is_some() && self.error_at <= self.taken_at
    }

    pub(crate) fn is_usable(&self) -> bool {
        self.is_ready && !self.meta.terminating
    }

    /// Returns the time of the snapshot's data, or else that of the object.
    pub(crate) fn time(&self) -> Timestamp {
        self.taken_at.or(self.meta.created).unwrap_or_default()
    }
}

/// Returns the `dataSource` of a claim whose volume is made from the snapshot.
pub(crate) fn data_source(name: &str) -> Value {
    json!({"apiGroup": Kind::VolumeSnapshot.group(), "kind": Kind::VolumeSnapshot, "name": name})
}
