//! The state that the journal keeps while a pod is stopped, or a claim is re-created on its volume.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::goal::{Action, Goal};
use crate::diagnose::expandability::enlarged_size;
use crate::diagnose::restart::{StopMethod, StoppedPod};
use crate::k8s::body::Body;
use crate::k8s::claim::Claim;
use crate::k8s::claim_body::ClaimBody;
use crate::k8s::cluster_state::ClusterState;
use crate::k8s::marks;
use crate::k8s::meta::is_stateful_set;
use crate::k8s::pod::Pod;
use crate::k8s::size::Size;
use crate::k8s::storage::Volume;

/// Everything that is done while pods are stopped once.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct PodStop {
    /// The pods to stop. Only a restore or a rename has more than one.
    pub pods: Vec<StoppedPod>,
    pub rebinds: Vec<Rebind>,
    /// Claims that grow while they are detached.
    pub grows: Vec<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Rebind {
    pub claim: String,
    /// The UID of the claim that is being replaced.
    pub uid: String,
    /// The name is empty while the volume is still to be made from a snapshot.
    pub volume: String,
    /// The volume's size when the rebind began, and the claim's capacity.
    pub volume_size: Size,
    pub capacity: Size,
    /// The disk did not grow, so the PV's size is set back to the claim's capacity.
    pub restores_size: bool,
    /// The last state of the claim, which is saved before the delete is sent.
    pub saved: Option<Value>,
}

impl PodStop {
    pub(crate) fn claims(&self) -> impl Iterator<Item = &str> {
        self.rebinds.iter().map(|rebind| &rebind.claim).chain(&self.grows).map(String::as_str)
    }

    /// Whether a held pod keeps the StatefulSet controller from creating the claims.
    pub(crate) fn has_hold(&self) -> bool {
        self.pods.iter().any(|pod| pod.method == StopMethod::Hold)
    }

    pub(crate) fn stops(&self, pod: &Pod) -> bool {
        self.pods.iter().any(|stopped| stopped.uid == pod.meta.uid)
    }

    pub(crate) fn of(pod: Option<StoppedPod>, rebinds: Vec<Rebind>) -> Self {
        Self { pods: Vec::from_iter(pod), rebinds, grows: Vec::new() }
    }

    /// Returns a pod stop that rebinds `claim`, and every other claim of the pod for which `is_due` is true.
    pub(crate) fn to_rebind(
        cluster: &ClusterState,
        goal: &Goal,
        claim: &Claim,
        pod: Option<StoppedPod>,
        is_due: impl Fn(&Claim) -> bool,
    ) -> Self {
        let live = pod.as_ref().and_then(|pod| cluster.pods.get(&pod.name));
        let together =
            goal.claims.iter().filter(|c| c.name == claim.name() || live.is_some_and(|p| p.names(&c.name)));
        let rebinds = together.filter_map(|wanted| {
            let Action::Rebind { restores_size } = wanted.action else { return None };
            let claim = cluster.claims.get(&wanted.name).filter(|claim| is_due(claim))?;
            let volume = cluster.volume_of(claim)?;
            let capacity = enlarged_size(claim, Some(volume)).unwrap_or(claim.capacity);
            Some(Rebind { capacity, ..Rebind::new(claim, volume, restores_size) })
        });
        let rebinds = rebinds.collect();
        Self::of(pod, rebinds)
    }
}

impl Rebind {
    pub(crate) fn new(claim: &Claim, volume: &Volume, restores_size: bool) -> Self {
        Self {
            claim: claim.meta.name.clone(),
            uid: claim.meta.uid.clone(),
            volume: volume.meta.name.clone(),
            volume_size: volume.size,
            capacity: claim.capacity,
            restores_size,
            saved: None,
        }
    }

    /// Returns the parts of a claim that its replacement inherits. No status update changes these parts.
    pub(crate) fn capture(claim: &Claim) -> Value {
        let mut saved = claim.raw.without_binding();
        let entries = claim.raw.managed_fields().iter();
        let owners = entries.filter(|entry| !marks::is_own_entry(entry) && entry["subresource"] != "status");
        saved.set_metadata("managedFields", Vec::from_iter(owners));
        saved
    }

    /// Returns the new claim, which requests the existing capacity. Any growth comes afterwards.
    pub(crate) fn replacement(&self, saved: &Value, cluster: &ClusterState, operation: &str) -> Value {
        let mut body = Self::successor(saved, cluster);
        body.annotate(marks::OPERATION, operation);
        self.name_volume_in(&mut body);
        body
    }

    pub(super) fn name_volume_in(&self, claim: &mut Value) {
        claim.set_spec("volumeName", &self.volume);
        claim.set_request(self.capacity);
    }

    /// Turns a saved claim into the body for a create.
    pub(crate) fn successor(saved: &Value, cluster: &ClusterState) -> Value {
        let mut body = saved.without_binding();
        // An owner reference to a replaced StatefulSet would make the garbage collector delete the claim.
        let is_live = |owner: &Value| cluster.sets.values().any(|set| owner["uid"] == set.meta.uid);
        body.retain_owners(|owner| {
            !OwnerReference::deserialize(owner).is_ok_and(|owner| is_stateful_set(&owner)) || is_live(owner)
        });
        body
    }
}
