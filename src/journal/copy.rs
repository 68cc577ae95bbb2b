//! What the journal keeps about claims that are copied to new volumes.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::copy_pods::{VolumeCopy, is_mover};
use crate::k8s::body::Body;
use crate::k8s::claim_body::ClaimBody;
use crate::k8s::cluster_state::ClusterState;
use crate::k8s::json::{self, Json};
use crate::k8s::pod::Pod;
use crate::k8s::set::Set;
use crate::k8s::size::Size;
use crate::k8s::storage::MIGRATED_TO;
use crate::text::name::digest;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct CopyGoal {
    /// The mover's image. A journal of an earlier release has none, so its user must name one.
    #[serde(default)]
    pub image: Option<String>,
    /// The image that an earlier release ran rsync in.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub rsync_image: Option<String>,
    /// The image was given with `--image`, so printed commands repeat it.
    #[serde(default)]
    pub is_image_typed: bool,
    /// No pod is stopped for a last pass that is expected to take longer than this.
    #[serde(default)]
    pub max_downtime: Option<Duration>,
    /// By claim name. The size is in the claim's own goal.
    pub destinations: BTreeMap<String, Destination>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Destination {
    pub class: String,
    pub access_modes: Vec<String>,
    /// `None` means beside the old volume.
    pub node: Option<String>,
    /// The class provisions nothing, so the new volume is one that exists already.
    #[serde(default)]
    pub is_static: bool,
    /// The Available volume that the plan has chosen.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub volume: Option<String>,
    /// The claim's VolumeAttributesClass belongs to its old driver.
    #[serde(default)]
    pub drops_attributes_class: bool,
}

/// The copy of one pod's claims. The pod stop that goes with it holds the way back to each old volume.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Copying {
    /// The pod spec that the movers take their identity from, or null if no workload uses the claims.
    pub workload: Value,
    /// The new volume of each claim, once every copy is complete. From then on the only way is forward.
    pub switched: BTreeMap<String, String>,
    /// An earlier release began this copy. Unless it is complete, it is discarded and made again.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_by_rsync: bool,
}

impl Destination {
    /// Gives a claim the class, the access modes and the size of this destination.
    pub(crate) fn write_to(&self, claim: &mut Value, size: Size) {
        claim.remove_annotations(&[MIGRATED_TO]);
        if self.drops_attributes_class {
            claim.remove_attributes_class();
        }
        claim.set_storage_class(&self.class);
        claim.set_spec("accessModes", &self.access_modes);
        claim.set_spec("resources", json!({"requests": {"storage": size}}));
    }
}

/// Returns the name of the claim that holds a new volume. The name is derived and never stored, so that an edited
/// journal cannot have another claim deleted.
pub(crate) fn temporary_name(operation: &str, claim: &str) -> String {
    derived_name(operation, claim, "copy")
}

/// Returns the name of the claim through which a mover reads the old volume, once its own claim is gone.
pub(crate) fn source_name(operation: &str, claim: &str) -> String {
    derived_name(operation, claim, "source")
}

fn derived_name(operation: &str, claim: &str, purpose: &str) -> String {
    let start = String::from_iter(claim.chars().take(40));
    format!("{}-{purpose}-{}", start.trim_end_matches(['-', '.']), digest(&format!("{operation}/{claim}")))
}

impl CopyGoal {
    pub(crate) fn volume_copy(
        &self,
        operation: &str,
        cluster: &ClusterState,
        claim: &str,
        workload: &Value,
    ) -> VolumeCopy {
        let mut users = cluster.users(claim).filter(|pod| !is_mover(pod) && !pod.ended);
        let is_in_set = |pod: &Pod| pod.meta.controller().is_some_and(|owner| owner.kind == "StatefulSet");
        let has_replica = |set: &Set| set.has_replica_for(claim);
        VolumeCopy {
            is_deleted_first: !cluster.users(claim).any(is_in_set) && !cluster.sets.values().any(has_replica),
            operation: operation.to_owned(),
            source: claim.to_owned(),
            mounted_source: claim.to_owned(),
            target: temporary_name(operation, claim),
            image: self.image.clone().unwrap_or_default(),
            workload: workload.clone(),
            source_node: users.find_map(|pod| pod.node.clone()),
            target_node: self.destinations.get(claim).and_then(|destination| destination.node.clone()),
        }
    }
}

/// Returns the pod spec that a mover goes by: the live pod's, or else that of the claim's StatefulSet.
pub(crate) fn workload_spec(cluster: &ClusterState, claim: &str, pod: Option<&Value>) -> Value {
    let of_set = || {
        let (set, (template, _)) = cluster.sets.values().find_map(|set| Some((set, set.slot_of(claim)?)))?;
        let mut spec = set.pod_spec().clone();
        let volume = json!({"name": template.name, "persistentVolumeClaim": {"claimName": claim}});
        let volumes = spec.items("/volumes").iter().cloned().chain([volume]).collect();
        json::put(&mut spec, &["volumes"], volumes);
        Some(spec)
    };
    without_passwords(pod.map(|pod| pod.spec().clone()).or_else(of_set).unwrap_or_default())
}

/// Leaves out the parts of a pod spec that can hold passwords, because the journal stores the spec.
pub(crate) fn without_passwords(mut spec: Value) -> Value {
    for list in ["containers", "initContainers", "ephemeralContainers"] {
        for container in spec.get_mut(list).and_then(Value::as_array_mut).into_iter().flatten() {
            json::remove(
                container,
                "",
                &["env", "command", "args", "lifecycle", "livenessProbe", "readinessProbe", "startupProbe"],
            );
        }
    }
    spec
}
