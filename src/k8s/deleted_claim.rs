//! Claims that are Terminating, and whose volumes still hold their data.

use super::claim::Claim;
use super::cluster_state::ClusterState;
use super::kind::Kind;
use super::pod::Pod;
use super::reconnect::{self, volume_to_return_to};
use super::set::Set;
use super::target::Target;
use crate::text::note::{Command, Note, listing};

/// Returns the pod's Terminating claims. They disappear when the pod does, so no advice may delete that pod.
pub(crate) fn of_pod<'a>(cluster: &'a ClusterState, pod: &'a Pod) -> impl Iterator<Item = &'a Claim> {
    let claims = pod.claims.iter().filter_map(|used| cluster.claims.get(&used.claim));
    claims.filter(|claim| claim.meta.terminating)
}

/// Whether the user must stop the claim's pod: nothing would re-create the pod, or it has another Terminating
/// claim, which a different operation must put back.
pub(crate) fn needs_manual_stop(cluster: &ClusterState, claim: &Claim, pod: &Pod) -> bool {
    let is_recreated =
        pod.meta.controller().is_some_and(|owner| ["StatefulSet", "ReplicaSet"].contains(&&*owner.kind));
    let is_apart = |other: &Claim| cluster.workload_of(other) != cluster.workload_of(claim);
    claim.meta.terminating && (!is_recreated || of_pod(cluster, pod).any(is_apart))
}

pub(crate) fn why_not_recreatable(claim: &Claim) -> Option<String> {
    let pod = claim.meta.owners.iter().find(|owner| owner.kind == "Pod");
    let ephemeral = pod
        .map(|pod| format!("pvc/{} belongs to pod/{}, and is deleted with that pod", claim.name(), pod.name));
    claim.foreign_finalizer().or(ephemeral)
}

/// Returns the command that keeps a volume's disk where `recover` cannot run.
pub(crate) fn retain_command(volume: &str) -> Command {
    Command::kubectl("patch")
        .arg(Target::new(Kind::PersistentVolume, volume))
        .args(["-p", r#"{"spec":{"persistentVolumeReclaimPolicy":"Retain"}}"#])
}

/// Describes a Terminating claim that no running pod uses, if a replica still needs the claim or its deletion
/// cannot finish. Only the user knows whether the claim was deleted on purpose.
pub(crate) fn lingering(cluster: &ClusterState, claim: &Claim) -> Option<Note> {
    let name = claim.name();
    let is_lingering = claim.meta.terminating && volume_to_return_to(cluster, claim).is_none();
    let volume = claim.volume.as_ref().filter(|_| is_lingering)?;
    let pods: Vec<&Pod> = cluster.users(name).filter(|pod| pod.node.is_some()).collect();
    let needs_claim = |set: &Set| {
        !set.meta.terminating && set.slot_of(name).is_some_and(|(_, ordinal)| set.ordinals.contains(&ordinal))
    };
    let is_stuck = pods.iter().any(|pod| !pod.meta.terminating);
    let holder = match claim.foreign_finalizer_name() {
        Some(finalizer) => format!("its finalizer {finalizer} is removed"),
        None if is_stuck || (!pods.is_empty() && cluster.sets.values().any(needs_claim)) => {
            let names = listing(pods.iter().map(|pod| Target::new(Kind::Pod, pod.name())));
            format!("{names} {} gone", if pods.len() == 1 { "is" } else { "are" })
        }
        None => return None,
    };
    let note = Note::new(format!(
        "pvc/{name} is Terminating, and disappears once {holder}. Its data is still on pv/{volume}, and is \
         then erased unless that volume has the policy Retain"
    ));
    let keep = match why_not_recreatable(claim) {
        Some(_) => retain_command(volume),
        None => reconnect::command(name, volume),
    };
    Some(note.suggest("If you still need the data", keep))
}
