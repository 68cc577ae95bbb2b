//! Decides the class and the node of each restored volume.

use std::collections::BTreeMap;

use serde_json::Value;

use super::request::RestoreWorkloads;
use crate::journal::copy::Destination;
use crate::k8s::body::Body;
use crate::k8s::claim::Claim;
use crate::k8s::cluster_state::ClusterState;
use crate::k8s::node::Node;
use crate::k8s::pod::Pod;
use crate::k8s::pod_body::PodBody;
use crate::k8s::snapshot::Snapshot;
use crate::k8s::storage::Class;
use crate::placement::{fit, neighbours};
use crate::text::note::listing;

/// Places the volumes of one workload. The claims of one pod go to one node, and each pod sees the earlier ones.
pub(super) struct Placer<'a> {
    request: &'a RestoreWorkloads,
    cluster: &'a ClusterState,
    /// The claims that get new volumes. A pod's other claims tie it to their nodes.
    restored: &'a [String],
    pods: Vec<Value>,
    nodes: BTreeMap<String, String>,
}

impl<'a> Placer<'a> {
    pub(super) fn new(
        request: &'a RestoreWorkloads,
        cluster: &'a ClusterState,
        restored: &'a [String],
    ) -> Self {
        Self { request, cluster, restored, pods: request.placement.pods.clone(), nodes: BTreeMap::new() }
    }

    /// `model` is the claim, or what its StatefulSet would create.
    pub(super) fn destination(&mut self, model: &Claim, snapshot: &Snapshot) -> Result<Destination, String> {
        let class = self.class(model, snapshot)?;
        let mut access_modes = model.access_modes_in_order();
        if access_modes.is_empty() {
            access_modes.push("ReadWriteOnce".into());
        }
        let node = self.node(model.name(), &class)?;
        Ok(Destination { class, access_modes, node: Some(node), ..Destination::default() })
    }

    /// Only a class of the snapshot's driver can restore the snapshot.
    fn class(&self, model: &Claim, snapshot: &Snapshot) -> Result<String, String> {
        let driver = snapshot.class.as_ref().and_then(|class| self.request.snapshot_drivers.get(class));
        let can_restore = |Class { provisioner, .. }: &Class| {
            // Kubernetes hands the built-in cloud types to their CSI drivers.
            driver.is_none_or(|driver| driver == provisioner || provisioner.starts_with("kubernetes.io/"))
        };
        let classes = &self.request.placement.classes;
        if let Some(own) = model.class.as_ref().filter(|own| classes.get(*own).is_some_and(can_restore)) {
            return Ok(own.clone());
        }
        let mut fitting = Vec::from_iter(classes.iter().filter(|(_, class)| can_restore(class)));
        let all = listing(fitting.iter().map(|(name, _)| name));
        if fitting.len() > 1 {
            fitting.retain(|(_, class)| class.is_default);
        }
        let (claim, name) = (model.name(), &snapshot.meta.name);
        match fitting[..] {
            [(class, _)] => Ok(class.clone()),
            _ if all.is_empty() => {
                Err(format!("No StorageClass has the driver of volumesnapshot/{name}. Create one"))
            }
            _ => Err(format!(
                "Nothing shows which StorageClass pvc/{claim} should get for volumesnapshot/{name}. First create \
                 the claim, empty, with one of these classes: {all}"
            )),
        }
    }

    /// Prefers the node that the data is on now, because a node-local driver keeps its snapshots there.
    fn node(&mut self, claim: &str, class_name: &str) -> Result<String, String> {
        let (cluster, facts) = (self.cluster, &self.request.placement);
        let mut pod = facts.pod_of(cluster, &self.request.deployments, claim);
        let (view, class) = (Pod::of(&pod), facts.classes.get(class_name));
        if let Some(node) = self.nodes.get(&view.meta.uid) {
            return Ok(node.clone());
        }
        self.pods.retain(|other| other.object_uid() != pod.object_uid());
        let staying =
            cluster.claims_of(&view).into_iter().filter(|other| !self.restored.contains(&other.meta.name));
        let staying = Vec::from_iter(staying.filter_map(|other| cluster.volume_of(other)));
        let objection = |node: &Node| {
            if class.is_some_and(|class| facts.lacks_driver(class, node) || !node.is_allowed_by(class)) {
                return Some(format!("cannot have a volume of class {class_name}"));
            }
            if let Some(far) = staying.iter().find(|volume| !node.reaches(volume)) {
                return Some(format!("cannot reach pv/{}, which the pod needs too", far.meta.name));
            }
            fit::refusal(&cluster.nodes, &self.pods, &pod, node)
                .or_else(|| neighbours::refusal(&cluster.nodes, &self.pods, &pod, node))
        };
        let present = cluster.claims.get(claim).and_then(|claim| cluster.volume_of(claim));
        let mut candidates = Vec::from_iter(cluster.nodes.values());
        candidates.sort_by_key(|node| {
            (view.node.as_deref() != Some(node.name()), !present.is_some_and(|it| node.reaches(it)))
        });
        let Some(node) =
            candidates.iter().find(|node| objection(node).is_none()).map(|node| node.name().to_owned())
        else {
            let reasons =
                candidates.iter().filter_map(|node| Some(format!("{} {}", node.name(), objection(node)?)));
            return Err(format!("The pod of pvc/{claim} has no node to run on: {}", listing(reasons)));
        };
        if !pod.is_null() {
            pod.set_node(&node);
            self.pods.push(pod);
            self.nodes.insert(view.meta.uid, node.clone());
        }
        Ok(node)
    }
}
