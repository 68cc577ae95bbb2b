//! Finds the pod that uses a claim, or that would use it once its workload is scaled up.

use serde_json::{Value, json};

use super::facts::PlacementFacts;
use crate::k8s::cluster_state::ClusterState;
use crate::k8s::json::{self, Json};
use crate::k8s::node::Node;
use crate::k8s::pod::deployment_using;

impl PlacementFacts {
    /// Returns null if no workload uses the claim. The claim need not exist.
    pub(crate) fn pod_of(&self, cluster: &ClusterState, deployments: &[Value], claim: &str) -> Value {
        let live = cluster.users(claim).find(|pod| !pod.ended && pod.mover.is_none());
        if let Some(raw) =
            live.and_then(|pod| self.pods.iter().find(|raw| *raw.object_uid() == *pod.meta.uid))
        {
            return raw.clone();
        }
        let Some((mut pod, name)) =
            replica_of(cluster, claim).or_else(|| pod_of_deployment(deployments, claim))
        else {
            return Value::Null;
        };
        for (key, value) in [("name", &name), ("uid", &name), ("namespace", &cluster.namespace)] {
            json::put(&mut pod, &["metadata", key], json!(value));
        }
        pod
    }

    /// Whether the class's driver runs on some nodes, but not on this one.
    pub(crate) fn lacks_driver(&self, class: &Value, node: &Node) -> bool {
        let Some(provisioner) = class.text("/provisioner") else { return false };
        self.drivers.values().any(|drivers| drivers.contains(&provisioner))
            && self.drivers.get(node.name()).is_none_or(|drivers| !drivers.contains(&provisioner))
    }
}

fn replica_of(cluster: &ClusterState, claim: &str) -> Option<(Value, String)> {
    let set = cluster.set_of_name(claim)?;
    let (mut pod, (_, ordinal)) = (set.pod_template().clone(), set.slot_of(claim)?);
    let mut volumes = pod.items("/spec/volumes").to_vec();
    for template in &set.templates {
        let claim = json!({"claimName": set.claim_name(&template.name, ordinal)});
        volumes.push(json!({"name": template.name, "persistentVolumeClaim": claim}));
    }
    json::put(&mut pod, &["spec", "volumes"], volumes.into());
    for (key, value) in [
        ("statefulset.kubernetes.io/pod-name", json!(set.pod_name(ordinal))),
        ("apps.kubernetes.io/pod-index", json!(ordinal.to_string())),
        ("controller-revision-hash", json!(set.update_revision().unwrap_or_default())),
    ] {
        json::put(&mut pod, &["metadata", "labels", key], value);
    }
    Some((pod, set.pod_name(ordinal)))
}

fn pod_of_deployment(deployments: &[Value], claim: &str) -> Option<(Value, String)> {
    let deployment = deployment_using(deployments, claim)?;
    let (mut pod, name) = (deployment.at("/spec/template").clone(), deployment.object_name()?);
    // `matchLabelKeys` can name this label. The real hash is unknown, but no running pod has it either.
    json::put(&mut pod, &["metadata", "labels", "pod-template-hash"], json!(name));
    Some((pod, name))
}
