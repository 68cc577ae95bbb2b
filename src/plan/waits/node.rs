//! What a person can do about a node that holds a pod up.

use crate::diagnose::pending::pinned_nodes;
use crate::k8s::claim::Claim;
use crate::k8s::cluster_state::ClusterState;
use crate::k8s::kind::Kind;
use crate::k8s::node::Node;
use crate::k8s::pod::Pod;
use crate::k8s::size::Size;
use crate::k8s::target::Target;
use crate::plan::migration;
use crate::text::note::{Command, Note, listing};

const OUT_OF_SERVICE: &str = "node.kubernetes.io/out-of-service";

pub(super) fn is_silent(cluster: &ClusterState, name: &str) -> bool {
    cluster.nodes.get(name).is_some_and(|node| !node.ready)
}

pub(super) fn silent(cluster: &ClusterState, name: &str) -> Note {
    let node = Target::new(Kind::Node, name);
    let mut taints = cluster.nodes.get(name).into_iter().flat_map(|node| &node.taints);
    if taints.any(|taint| taint["key"] == OUT_OF_SERVICE) {
        return Note::new(format!("{node} is marked as out of service, so Kubernetes frees the volume soon"));
    }
    let note = Note::new(format!(
        "{node} is not Ready. If its machine is still running, it may still write to the volume, so first make \
         sure that it is off. Remove the taint once the machine is repaired"
    ));
    let taint = Command::kubectl("taint").arg(node).arg(format!("{OUT_OF_SERVICE}=nodeshutdown:NoExecute"));
    note.suggest("Only once you know that the machine is off, to free its volumes", taint)
}

/// Returns a note if each node that reaches the pod's volumes is cordoned, and other nodes do not reach them.
pub(super) fn cordoned(cluster: &ClusterState, pod: &Pod) -> Option<Note> {
    let nodes: Vec<&Node> = pinned_nodes(cluster, pod).collect();
    let first = nodes.first()?.name();
    if nodes.len() == cluster.nodes.len() || nodes.iter().any(|node| !node.cordoned) {
        return None;
    }
    let note = Note::new(format!(
        "pod/{} can run only where its volumes are, and {} {} cordoned",
        pod.name(),
        listing(nodes.iter().map(|node| node.name())),
        if nodes.len() == 1 { "is" } else { "are" }
    ));
    Some(note.suggest("If the node can take pods again", Command::kubectl("uncordon").arg(first)))
}

/// Adds the copy that brings a pod's volumes to one node, with the least data to move.
pub(super) fn suggest_one_node(cluster: &ClusterState, pod: &Pod, note: Note) -> Note {
    let out_of_reach = |node: &Node| {
        let mut claims = cluster.claims_of(pod);
        claims.retain(|claim| cluster.volume_of(claim).is_some_and(|volume| !node.reaches(volume)));
        claims
    };
    let size = |claims: &[&Claim]| claims.iter().map(|claim| claim.capacity).sum::<Size>();
    let open = cluster.nodes.values().filter(|node| node.ready && !node.cordoned);
    let Some(node) = open.min_by_key(|node| size(&out_of_reach(node))) else { return note };
    let claims = Vec::from_iter(out_of_reach(node).iter().map(|claim| claim.target()));
    let purpose = format!("To copy {} to {}, with the data", listing(&claims), node.name());
    note.suggest(purpose, migration::command_to_node(&claims, node.name()))
}
