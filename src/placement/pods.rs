//! Finds the pod that uses a claim, or that would use it once its workload is scaled up.

use serde_json::{Value, json};

use super::facts::PlacementFacts;
use crate::k8s::body::Body;
use crate::k8s::capacity::Capacity;
use crate::k8s::cluster_state::ClusterState;
use crate::k8s::node::Node;
use crate::k8s::pod::deployment_using;
use crate::k8s::pod_body::PodBody;
use crate::k8s::storage::Class;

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
            pod.set_metadata(key, value);
        }
        pod
    }

    /// Whether the class's driver runs on some nodes, but not on this one.
    pub(crate) fn lacks_driver(&self, class: &Class, node: &Node) -> bool {
        self.drivers.values().any(|drivers| drivers.contains(&class.provisioner))
            && self.drivers.get(node.name()).is_none_or(|drivers| !drivers.contains(&class.provisioner))
    }

    /// Returns the free space that is published for the class, on any node.
    pub(crate) fn capacities_of(&self, class: &str) -> Vec<Capacity<'_>> {
        Capacity::of_class(self.capacities.as_deref().unwrap_or_default(), class)
    }
}

fn replica_of(cluster: &ClusterState, claim: &str) -> Option<(Value, String)> {
    let set = cluster.set_of_name(claim)?;
    let (mut pod, (_, ordinal)) = (set.pod_template().clone(), set.slot_of(claim)?);
    let mut volumes = pod.volumes().to_vec();
    for template in &set.templates {
        let claim = json!({"claimName": set.claim_name(&template.name, ordinal)});
        volumes.push(json!({"name": template.name, "persistentVolumeClaim": claim}));
    }
    pod.set_spec("volumes", &volumes);
    for (key, value) in [
        ("statefulset.kubernetes.io/pod-name", json!(set.pod_name(ordinal))),
        ("apps.kubernetes.io/pod-index", json!(ordinal.to_string())),
        ("controller-revision-hash", json!(set.update_revision().unwrap_or_default())),
    ] {
        pod.set_label(key, value);
    }
    Some((pod, set.pod_name(ordinal)))
}

fn pod_of_deployment(deployments: &[Value], claim: &str) -> Option<(Value, String)> {
    let deployment = deployment_using(deployments, claim)?;
    let (mut pod, name) = (deployment.pod_template().clone(), deployment.object_name()?);
    // `matchLabelKeys` can name this label. The real hash is unknown, but no running pod has it either.
    pod.set_label("pod-template-hash", &name);
    Some((pod, name))
}
