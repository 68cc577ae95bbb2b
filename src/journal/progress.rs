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
use crate::k8s::parked::{Evidence, Parked};

/// The original values that an operation has changed, and the progress that the cluster does not show.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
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
    /// The goal's GitOps resources may be paused.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub has_paused: bool,
    /// The pods that were stopped last, until they are back.
    pub returning: Vec<StoppedPod>,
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
            has_paused,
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
        swap.is_none() && pod_stop.is_none() && releasing.is_empty() && copying.is_none() && !has_paused
    }

    /// Whether no step has been recorded.
    pub(crate) fn is_empty(&self) -> bool {
        *self
            == Self {
                job_fields: self.job_fields.clone(),
                unstored: self.unstored.clone(),
                ..Self::default()
            }
    }

    pub(crate) fn marked_volumes(&self) -> impl Iterator<Item = &String> {
        let rebinds =
            self.pod_stop.iter().flat_map(|pod_stop| &pod_stop.rebinds).map(|rebind| &rebind.volume);
        rebinds
            .chain(self.releasing.iter().map(|release| &release.volume))
            .chain(self.copying.iter().flat_map(|copying| copying.switched.values()))
            .filter(|volume| !volume.is_empty())
    }

    /// Returns the objects that would be created from the journal's own text.
    pub(crate) fn saved_objects(&self) -> impl Iterator<Item = &Value> {
        let set = self.swap.iter().filter_map(|swap| Some(&swap.saved_set.as_ref()?.set));
        let rebinds = self.pod_stop.iter().flat_map(|pod_stop| &pod_stop.rebinds).map(|rebind| &rebind.saved);
        set.chain(rebinds.chain(self.releasing.iter().map(|release| &release.saved)).flatten())
    }

    /// Returns the pods that are stopped, are about to be, or are not back yet.
    pub(crate) fn stopped_pods(&self) -> impl Iterator<Item = &StoppedPod> {
        self.pod_stop.iter().flat_map(|pod_stop| &pod_stop.pods).chain(&self.returning)
    }

    pub(crate) fn amend_pod_stop(&mut self, change: impl FnOnce(&mut PodStop)) {
        if let Some(pod_stop) = &mut self.pod_stop {
            change(pod_stop);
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
    /// A random secret of this process, from which any movers that it starts derive their keys.
    pub secret: String,
    pub last_pass: LastPass,
    /// The run is stopping for now, so the work that a later run can use is kept.
    pub is_paused: bool,
    /// A new volume must be compared with every other volume.
    pub needs_all_volumes: bool,
    /// This process has unpaused the goal's GitOps resources.
    pub has_unpaused: bool,
    /// Removing the wake annotation was refused or undone.
    pub cannot_unwake: bool,
    /// A change to the resizer's annotation was refused or undone.
    pub cannot_wake_resizer: bool,
    /// By claim, the tries that had failed when its volume was known to be detached.
    pub tries_before_detach: BTreeMap<String, FailedTries>,
}

/// How far this process has seen that no other pod used the claims during the last pass of their copy.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum LastPass {
    /// Any last pass that was made so far does not count.
    #[default]
    Unwatched,
    Watched,
    /// No pod used the claims until the pass had ended.
    Undisturbed,
    /// No pod used the claims until they were deleted, and no pod can use them now.
    Final,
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
