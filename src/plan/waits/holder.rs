//! What makes a pod let go of a volume.

use serde_json::json;

use super::claim::waits_for_finalizer;
use super::link::{Link, Obstacle, Waiter};
use super::node;
use crate::diagnose::deleted_claim;
use crate::k8s::claim::Claim;
use crate::k8s::cluster_state::ClusterState;
use crate::k8s::kind::Kind;
use crate::k8s::marks;
use crate::k8s::pod::Pod;
use crate::k8s::target::Target;
use crate::text::note::{Command, Note};

/// Returns another pod that has the claim's volume where the waiting pod cannot share it.
pub(super) fn of<'a>(waiter: &Waiter<'a>, claim: &'a Claim) -> Option<&'a Pod> {
    let is_in_the_way = |other: &&Pod| {
        let is_elsewhere = waiter.pod.node.is_some() && other.node != waiter.pod.node;
        let has_volume =
            other.node.is_some() && !other.ended && (other.has_sandbox || other.meta.terminating);
        other.meta.uid != waiter.pod.meta.uid
            && has_volume
            && (claim.is_for_one_pod() || (claim.is_for_one_node() && is_elsewhere))
    };
    waiter.cluster.users(claim.name()).find(is_in_the_way)
}

pub(super) fn link<'a>(waiter: &Waiter<'a>, holder: &'a Pod, claim: &'a Claim) -> Link<'a> {
    let (name, node) = (holder.name(), holder.node.as_deref().unwrap_or_default());
    let limit = if claim.is_for_one_pod() { "one pod" } else { "one node" };
    let fact = format!("Only {limit} at a time can use that claim, and pod/{name} has it on {node}");
    if holder.meta.terminating {
        return Link::To(fact, Obstacle::StoppingPod(holder));
    } else if node::is_silent(waiter.cluster, node) {
        return Link::To(fact, Obstacle::SilentNode(node));
    } else if let Some(deleted) = deleted_claim::of_pod(waiter.cluster, holder).next() {
        return Link::End(Note::new(format!(
            "{fact}. Do not stop that pod yet, because pvc/{} is Terminating, and would disappear with it",
            deleted.name()
        )));
    }
    let cure = how_to_stop(waiter.pod, holder);
    Link::End(cure.prefixed(format!("{fact}. ")))
}

/// A pod that is deleted is replaced, so the cure is a change to whatever controls the pod.
fn how_to_stop(waiting: &Pod, holder: &Pod) -> Note {
    const SHARE: &str = "If both must run, give each its own claim, or one with ReadWriteMany";
    let Some(owner) = holder.meta.controller() else {
        let delete = Command::kubectl("delete").arg(holder.target());
        return Note::new(SHARE).suggest("If that pod is no longer needed", delete);
    };
    let Some(name) = holder.deployment_name() else {
        let workload = format!("{}/{}", owner.kind.to_lowercase(), owner.name);
        return Note::new(format!("The wait lasts as long as {workload} runs that pod. {SHARE}"));
    };
    let deployment = Target::new(Kind::Deployment, name);
    let scale = Command::kubectl("scale").arg(&deployment);
    if waiting.deployment_name() != Some(name) {
        let note = Note::new(format!("That pod belongs to {deployment}, which would replace it. {SHARE}"));
        return note.suggest("If that Deployment is no longer needed", scale.arg("--replicas=0"));
    } else if waiting.meta.controller() == Some(owner) {
        let note = Note::new(format!("Both are replicas of {deployment}. {SHARE}"));
        return note.suggest("If one replica is enough", scale.arg("--replicas=1"));
    }
    let note = Note::new(format!(
        "The rolling update of {deployment} stops that pod only once the new one is Ready, so it never ends. \
         Set the strategy Recreate, in the manifest too"
    ));
    let patch = json!({"spec": {"strategy": {"type": "Recreate", "rollingUpdate": null}}});
    let patch = Command::merge_patch(deployment, patch);
    note.suggest("To stop the old pod first, with a short downtime at each rollout", patch)
}

pub(super) fn stopping<'a>(cluster: &'a ClusterState, pod: &'a Pod) -> Link<'a> {
    let name = pod.name();
    let node = pod.node.as_deref().unwrap_or_default();
    if !pod.ended && node::is_silent(cluster, node) {
        let sentence = format!(
            "pod/{name} is Terminating, and only the kubelet of {node} can confirm that it has stopped"
        );
        return Link::To(sentence, Obstacle::SilentNode(node));
    } else if let Some(finalizer) = lasting_finalizer(pod) {
        return Link::End(Note::new(format!(
            "pod/{name} is Terminating, and {}",
            waits_for_finalizer(finalizer)
        )));
    }
    let note = Note::new(format!("pod/{name} is Terminating, which takes long only if its node is down"));
    Link::End(note.suggest(
        "To see whether the node is Ready",
        Command::kubectl("get").arg(Target::new(Kind::Node, node)),
    ))
}

/// A StatefulSet creates no replacement while the old pod exists, so no other pod shows this wait.
pub(super) fn why_not_replaced<'a>(cluster: &'a ClusterState, pod: &'a Pod) -> Option<Link<'a>> {
    let set = cluster.sets.get(pod.set_name()?)?;
    let is_wanted = !set.meta.terminating && set.ordinals.contains(&set.ordinal_of(pod.name())?);
    let is_node_silent = !pod.ended && node::is_silent(cluster, pod.node.as_deref()?);
    if !is_wanted || !(is_node_silent || lasting_finalizer(pod).is_some()) {
        return None;
    }
    let sentence = format!("{} cannot replace pod/{} while that pod exists", set.target(), pod.name());
    Some(Link::To(sentence, Obstacle::StoppingPod(pod)))
}

/// Returns someone else's finalizer, once that is all that keeps the pod.
fn lasting_finalizer(pod: &Pod) -> Option<&String> {
    if !pod.ended {
        return None;
    }
    pod.meta.finalizers.iter().find(|finalizer| *finalizer != marks::HOLD)
}
