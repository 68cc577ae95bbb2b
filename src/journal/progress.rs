//! The progress of an operation.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::copy::Copying;
use super::job_fields::JobFields;
use super::pod_stop::PodStop;
use super::swap::Swap;
use crate::diagnose::expansion::state::FailedTries;
use crate::diagnose::restart::StoppedPod;
use crate::k8s::json;
use crate::k8s::parked::{Evidence, Parked};

/// The original values that an operation has changed, and the progress that the cluster does not show.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(remote = "Self", rename_all = "camelCase", default)]
pub(crate) struct Progress {
    pub swap: Option<Swap>,
    /// The UID of the StatefulSet that existed when the swap ended. An operation never swaps twice.
    pub swapped_to: Option<String>,
    #[serde(rename = "outage")]
    pub pod_stop: Option<PodStop>,
    /// The claims whose volumes are parked, and that are not yet re-created.
    pub releasing: Vec<Release>,
    /// The new UID of each claim that was released and created again.
    pub recreated: BTreeMap<String, String>,
    /// The volumes that this operation has parked, with their claims' names.
    pub parked: BTreeMap<String, String>,
    /// For each claim UID, how often the current node was selected for the claim.
    pub selections: BTreeMap<String, NodeSelection>,
    /// The copy that is under way, within `pod_stop`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub copying: Option<Copying>,
    /// The name of each claim's snapshot, once the snapshot is ready.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub snapshots: BTreeMap<String, String>,
    /// The last pod that was stopped, until it is back.
    pub returning: Option<StoppedPod>,
    /// `POD/CLAIM` for each offline expansion that has had its one restart.
    pub restarted: BTreeSet<String>,
    /// The new UID of each claim that was re-created.
    pub rebound: BTreeMap<String, String>,
    /// The StorageClasses whose driver was found to expand volumes only offline.
    pub offline_classes: BTreeSet<String>,

    /// Annotating pods was refused, so the run waits for the kubelet's periodic sync.
    pub cannot_wake: bool,
    /// Messages to show the user at the end, whichever process finishes the operation.
    pub remarks: Vec<String>,
    /// The job's own state.
    /// Nothing in it may need undoing, because the journal can be closed whatever it holds.
    #[serde(flatten)]
    pub job_fields: JobFields,
    #[serde(skip)]
    pub unstored: UnstoredProgress,
}

impl Progress {
    pub(crate) fn is_at_safe_point(&self) -> bool {
        // The pattern names every field, so that a new field does not compile until it is classified here.
        let Self {
            swap,
            pod_stop,
            releasing,
            copying,
            snapshots: _,
            swapped_to: _,
            recreated: _,
            parked: _,
            selections: _,
            returning: _,
            restarted: _,
            rebound: _,
            offline_classes: _,
            cannot_wake: _,
            remarks: _,
            job_fields: _,
            unstored: _,
        } = self;
        swap.is_none() && pod_stop.is_none() && releasing.is_empty() && copying.is_none()
    }

    /// Whether no step has been recorded.
    pub(crate) fn is_empty(&self) -> bool {
        *self == Self { job_fields: self.job_fields.clone(), ..Self::default() }
    }

    pub(crate) fn marked_volumes(&self) -> impl Iterator<Item = &String> {
        let rebinds =
            self.pod_stop.iter().flat_map(|pod_stop| &pod_stop.rebinds).map(|rebind| &rebind.volume);
        rebinds
            .chain(self.releasing.iter().map(|release| &release.volume))
            .chain(self.copying.iter().flat_map(|copying| copying.switched.values()))
    }

    /// Returns the objects that would be created from the journal's own text.
    pub(crate) fn saved_objects(&self) -> impl Iterator<Item = &Value> {
        let set = self.swap.iter().filter_map(|swap| Some(&swap.saved_set.as_ref()?.set));
        let rebinds = self.pod_stop.iter().flat_map(|pod_stop| &pod_stop.rebinds).map(|rebind| &rebind.saved);
        set.chain(rebinds.chain(self.releasing.iter().map(|release| &release.saved)).flatten())
    }

    pub(crate) fn note_eviction(&mut self) {
        if let Some(pod) = self.pod_stop.as_mut().and_then(|pod_stop| pod_stop.pod.as_mut()) {
            pod.is_evicted = true;
        }
    }

    pub(crate) fn amend_swap(&mut self, change: impl FnOnce(&mut Swap)) {
        if let Some(swap) = &mut self.swap {
            change(swap);
        }
    }
}

/// The facts that this process has found out itself.
/// They are never stored, so editing a journal cannot forge them.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct UnstoredProgress {
    /// The dry runs for the swap, and for the pod stop, have passed in this process.
    pub is_swap_checked: bool,
    pub is_pod_stop_checked: bool,
    /// `--delete-unused` was typed for this process.
    pub may_erase: bool,
    /// The evidence for each volume whose claim is being released.
    pub readings: BTreeMap<String, EvidenceReading>,
    /// The password of a copy between nodes, in case this process is the one that starts the copy.
    pub copy_secret: String,
    /// A copy is being given up before its claim is bound, so any volume may be about to become that claim's.
    pub needs_all_volumes: bool,
    /// Removing the wake annotation was refused or undone.
    pub cannot_unwake: bool,
    /// A change to the resizer's annotation was refused or undone.
    pub cannot_wake_resizer: bool,
    /// By claim, the tries that had failed when its volume was known to be detached.
    pub tries_before_detach: BTreeMap<String, FailedTries>,
}

/// The evidence about one volume, as it was read after the approval.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct EvidenceReading {
    /// The claim was gone when the reading began, so no pod can have used the volume since.
    pub is_final: bool,
    /// The evidence against counting the volume as unused, or `None` if there is no such evidence.
    pub doubt: Option<Evidence>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct NodeSelection {
    pub tries: u32,
    /// The number of provisioning failures before the first try.
    pub failures: u64,
}

/// A claim that is being released from its volume. The volume is parked.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Release {
    pub volume: String,
    pub mark: Parked,
    /// The last state of the claim, which is saved before the delete is sent.
    pub saved: Option<Value>,
}

/// Format 1 keeps these fields inside the rollback's own state.
const NESTED_FIELDS: [&str; 4] = ["releasing", "recreated", "parked", "selections"];
const NESTED_IN: &str = "relocating";

impl Serialize for Progress {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut stored =
            Self::serialize(self, serde_json::value::Serializer).map_err(serde::ser::Error::custom)?;
        for field in NESTED_FIELDS {
            let value = stored[field].take();
            json::remove(&mut stored, "", &[field]);
            json::put(&mut stored, &[NESTED_IN, field], value);
        }
        stored.serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Progress {
    fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let mut stored = serde_json::Map::deserialize(deserializer)?;
        if let Some(nested) = stored.remove(NESTED_IN) {
            let mut nested = serde_json::Map::deserialize(nested).map_err(serde::de::Error::custom)?;
            stored.extend(NESTED_FIELDS.into_iter().filter_map(|field| nested.remove_entry(field)));
            stored.extend((!nested.is_empty()).then(|| (NESTED_IN.to_owned(), nested.into())));
        }
        Self::deserialize(stored).map_err(serde::de::Error::custom)
    }
}
