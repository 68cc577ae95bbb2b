//! What a claim that is missing, Terminating or unbound waits for.

use super::link::{Link, Obstacle, Waiter};
use crate::diagnose::reconnect;
use crate::diagnose::unbound::{delete_if_pending, why_unbound};
use crate::k8s::binding::Phase;
use crate::k8s::claim::Claim;
use crate::k8s::cluster_state::ClusterState;
use crate::k8s::pod::Pod;
use crate::k8s::storage::Volume;
use crate::text::note::{Command, Note};

pub(super) fn link<'a>(waiter: &Waiter<'a>, name: &str) -> Link<'a> {
    let cluster = waiter.cluster;
    let Some(claim) = cluster.claims.get(name) else { return Link::End(missing(cluster, waiter.pod, name)) };
    if claim.meta.terminating {
        return terminating(cluster, claim);
    }
    let why = why_unbound(cluster, claim).unwrap_or_else(|| Note::new("is not bound"));
    Link::End(why.prefixed("That claim "))
}

fn missing(cluster: &ClusterState, pod: &Pod, name: &str) -> Note {
    let was_its_volume = |volume: &&Volume| {
        volume.phase() == Phase::Released
            && volume.is_reserved_for(&cluster.namespace, name)
            && reconnect::obstacle(cluster, name, volume).is_none()
    };
    let volumes = cluster.volumes.values().filter(was_its_volume);
    if let Some(volume) = volumes.max_by_key(|volume| volume.meta.created) {
        let volume = &volume.meta.name;
        return Note::new(format!("That claim does not exist, but its earlier volume pv/{volume} does"))
            .suggest("To create the claim again on that volume", reconnect::command(name, volume));
    }
    let set = pod.set_name().and_then(|set| cluster.sets.get(set));
    let Some(set) = set.filter(|set| set.slot_of(name).is_some()) else {
        return Note::new("That claim does not exist. Create it, as by deploying the workload again");
    };
    let note = Note::new(format!(
        "That claim does not exist, and {} makes sure of its claims when it creates a pod",
        set.target()
    ));
    note.suggest("To get a new pod, with a new and empty claim", delete_if_pending(pod))
}

fn terminating<'a>(cluster: &'a ClusterState, claim: &'a Claim) -> Link<'a> {
    if let Some(finalizer) = claim.foreign_finalizer_name() {
        return Link::End(Note::new(format!(
            "That claim is Terminating, and {}",
            waits_for_finalizer(finalizer)
        )));
    }
    let mut users = cluster.users(claim.name()).filter(|pod| pod.node.is_some());
    if let Some(pod) = users.find(|pod| pod.meta.terminating) {
        let sentence = format!("That claim is Terminating, and stays until pod/{} is gone", pod.name());
        return Link::To(sentence, Obstacle::StoppingPod(pod));
    }
    let status = Command::plugin("status").arg(claim.target());
    Link::End(
        Note::new("That claim is Terminating, so no new pod can use it")
            .suggest("To see how to keep its data", status),
    )
}

/// Returns the rest of a sentence about an object that someone else's finalizer keeps.
pub(super) fn waits_for_finalizer(finalizer: &str) -> String {
    let owner = finalizer.split_once('/').map_or(finalizer, |(domain, _)| domain);
    format!(
        "stays until the controller of {owner} removes its finalizer {finalizer}. Check that this controller is \
         running, and read its log"
    )
}
