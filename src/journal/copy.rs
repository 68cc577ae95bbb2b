//! What the journal keeps about claims that are copied to new volumes.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::copy_pods::{VolumeCopy, is_mover};
use crate::k8s::claim::{Claim, SELECTED_NODE};
use crate::k8s::cluster_state::ClusterState;
use crate::k8s::json::{self, Json};
use crate::k8s::marks;
use crate::k8s::pod::Pod;
use crate::k8s::set::Set;
use crate::k8s::size::Size;
use crate::k8s::storage::MIGRATED_TO;
use crate::text::name::digest;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct CopyGoal {
    pub image: String,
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
}

impl Destination {
    /// Changes a claim or a template so that it asks for a new, empty volume of this kind.
    pub(crate) fn write_to(&self, claim: &mut Value, size: Size) {
        json::remove(claim, "/spec", &["volumeName", "selector", "dataSource", "dataSourceRef"]);
        json::remove(
            claim,
            "/metadata/annotations",
            &["volume.beta.kubernetes.io/storage-class", MIGRATED_TO],
        );
        if self.drops_attributes_class {
            json::remove(claim, "/spec", &["volumeAttributesClassName"]);
        }
        json::put(claim, &["spec", "storageClassName"], json!(self.class));
        json::put(claim, &["spec", "accessModes"], json!(self.access_modes));
        json::put(claim, &["spec", "resources"], json!({"requests": {"storage": size}}));
    }
}

/// The name is derived and never stored, so that an edited journal cannot have another claim deleted.
pub(crate) fn temporary_name(operation: &str, claim: &str) -> String {
    format!(
        "{}-copy-{}",
        claim.chars().take(40).collect::<String>().trim_end_matches(['-', '.']),
        digest(&format!("{operation}/{claim}"))
    )
}

/// Returns the claim that holds the new volume during the copy. It has none of the old claim's labels or
/// owners, so that no controller takes it for its own.
pub(crate) fn temporary_claim(operation: &str, old: &Claim, destination: &Destination, size: Size) -> Value {
    let mut annotations = json!({marks::OPERATION: operation});
    // The scheduler binds no existing volume to a claim that has a selected node.
    destination
        .node
        .iter()
        .filter(|_| !destination.is_static)
        .for_each(|node| annotations[SELECTED_NODE] = json!(node));
    let mut claim = json!({"metadata": {"name": temporary_name(operation, old.name()), "annotations": annotations}, "spec": old.raw.at("/spec")});
    destination.write_to(&mut claim, size);
    claim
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
        let has_replica =
            |set: &Set| set.slot_of(claim).is_some_and(|(_, ordinal)| set.ordinals.contains(&ordinal));
        VolumeCopy {
            is_deleted_first: !cluster.users(claim).any(is_in_set) && !cluster.sets.values().any(has_replica),
            operation: operation.to_owned(),
            source: claim.to_owned(),
            target: temporary_name(operation, claim),
            image: self.image.clone(),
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
        let mut spec = set.raw.at("/spec/template/spec").clone();
        let volume = json!({"name": template.name, "persistentVolumeClaim": {"claimName": claim}});
        let volumes = spec.items("/volumes").iter().cloned().chain([volume]).collect();
        json::put(&mut spec, &["volumes"], volumes);
        Some(spec)
    };
    without_passwords(pod.map(|pod| pod.at("/spec").clone()).or_else(of_set).unwrap_or_default())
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
