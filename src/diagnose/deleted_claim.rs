//! Claims that are Terminating, and whose volumes still hold their data.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;

use super::reconnect::{self, volume_to_return_to};
use crate::k8s::claim::Claim;
use crate::k8s::cluster_state::ClusterState;
use crate::k8s::kind::Kind;
use crate::k8s::meta::is_stateful_set;
use crate::k8s::pod::Pod;
use crate::k8s::set::{RETENTION, Set};
use crate::k8s::storage::Volume;
use crate::k8s::target::Target;
use crate::text::note::{Command, Note, listing};
use serde_json::json;

/// Returns the pod's Terminating claims. They disappear when the pod does, so no advice may delete that pod.
pub(crate) fn of_pod<'a>(cluster: &'a ClusterState, pod: &'a Pod) -> impl Iterator<Item = &'a Claim> {
    let claims = pod.claims.iter().filter_map(|used| cluster.claims.get(&used.claim));
    claims.filter(|claim| claim.meta.terminating)
}

/// Whether the user must stop the claim's pod: nothing would re-create the pod, other pods share the claim,
/// or the pod has another Terminating claim, which a different operation must put back.
pub(crate) fn needs_manual_stop(cluster: &ClusterState, claim: &Claim, pod: &Pod) -> bool {
    let is_recreated =
        pod.meta.controller().is_some_and(|owner| ["StatefulSet", "ReplicaSet"].contains(&&*owner.kind));
    let is_apart = |other: &Claim| cluster.workload_of(other) != cluster.workload_of(claim);
    let is_shared = cluster.live_users(claim.name()).count() > 1;
    claim.meta.terminating && (!is_recreated || is_shared || of_pod(cluster, pod).any(is_apart))
}

/// Returns a warning if scaling the pod's workload down would lose a claim.
pub(crate) fn scale_down_danger(cluster: &ClusterState, pod: &Pod) -> Option<Note> {
    let mut replicas = cluster.pods.values().filter(|other| other.meta.controller() == pod.meta.controller());
    if let Some(claim) = replicas.find_map(|pod| of_pod(cluster, pod).next()).map(Claim::target) {
        let note =
            Note::new(format!("Do not scale down yet, because {claim} is Terminating, and would disappear"));
        return Some(note.suggest("To keep its data first", Command::plugin("recover").arg(claim)));
    }
    let mut sets = cluster.claims_of(pod).into_iter().filter_map(|claim| cluster.set_of(claim));
    let set = sets.find(|set| set.deletes_claims_when_scaled())?.target();
    let note =
        format!("Do not scale down yet, because {set} would delete the claims of the replicas that stop");
    Some(Note::new(note).suggest("To keep those claims first", keep_claims_command(&set)))
}

/// Returns the command after which a scale-down of the StatefulSet deletes no claim.
pub(crate) fn keep_claims_command(set: &Target) -> Command {
    Command::merge_patch(set, json!({"spec": {RETENTION: {"whenScaled": "Retain"}}}))
}

/// Returns a clause that says what the next pod finds once the claim has disappeared.
pub(crate) fn outlook(cluster: &ClusterState, claim: &Claim) -> &'static str {
    match cluster.set_of(claim) {
        Some(_) => "the next pod would get an empty volume",
        None => "the next pod would find no claim",
    }
}

/// Returns the command that keeps a volume's disk where `recover` cannot run.
pub(crate) fn retain_command(volume: &str) -> Command {
    Command::kubectl("patch")
        .arg(Target::new(Kind::PersistentVolume, volume))
        .args(["-p", r#"{"spec":{"persistentVolumeReclaimPolicy":"Retain"}}"#])
}

/// Describes a Terminating claim that no running pod uses, if a replica still needs the claim or its deletion
/// cannot finish. Only the user knows whether the claim was deleted on purpose.
pub(crate) fn lingering(cluster: &ClusterState, claim: &Claim, volume: Option<&Volume>) -> Option<Note> {
    let (name, is_retained) = (claim.name(), volume.is_some_and(Volume::is_retained));
    if !claim.meta.terminating || volume_to_return_to(cluster, claim).is_some() {
        return None;
    }
    let volume = claim.volume.as_ref()?;
    let pods: Vec<&Pod> = cluster.users(name).filter(|pod| pod.node.is_some()).collect();
    let needs_claim = |set: &Set| !set.meta.terminating && set.has_replica_for(name);
    let is_stuck = pods.iter().any(|pod| !pod.meta.terminating);
    let holder = match claim.foreign_finalizer_name() {
        Some(finalizer) => format!("its finalizer {finalizer} is removed"),
        None if is_stuck || (!pods.is_empty() && cluster.sets.values().any(needs_claim)) => {
            let names = listing(pods.iter().map(|pod| pod.target()));
            format!("{names} {} gone", if pods.len() == 1 { "is" } else { "are" })
        }
        None => return None,
    };
    let fate = if is_retained { "is kept, because" } else { "is then erased, unless" };
    let note = Note::new(format!(
        "pvc/{name} is Terminating, and disappears once {holder}. Its data on pv/{volume} {fate} that volume \
         has the policy Retain"
    ));
    let back = reconnect::command(name, volume);
    Some(match claim.why_not_recreatable() {
        Some(_) if is_retained => note.suggest("If you need the claim again, once it is gone", back),
        Some(_) => note.suggest("If you still need the data", retain_command(volume)),
        None => note.suggest("If you still need the data", back),
    })
}

/// Whether the claim is being deleted, or will be once its pod or its StatefulSet has gone.
pub(crate) fn is_going(cluster: &ClusterState, claim: &Claim) -> bool {
    // Under `whenScaled: Delete`, the controller hands the claim to the pod that it is about to remove.
    let is_scaled_away = cluster.set_of(claim).is_some_and(|set| {
        let Some((_, ordinal)) = set.slot_of(claim.name()) else { return false };
        set.deletes_claims_when_scaled()
            && !set.ordinals.contains(&ordinal)
            && cluster.pods.contains_key(&set.pod_name(ordinal))
    });
    let is_owner_going = |owner: &OwnerReference| {
        let set = cluster.sets.get(&owner.name).filter(|set| set.meta.uid == owner.uid);
        let pod = cluster.pods.get(&owner.name).filter(|pod| pod.meta.uid == owner.uid);
        (is_stateful_set(owner) && set.is_none_or(|set| set.meta.terminating))
            || (owner.kind == "Pod" && pod.is_none_or(|pod| pod.meta.terminating))
    };
    let owners = &claim.meta.owners;
    claim.meta.terminating || is_scaled_away || (!owners.is_empty() && owners.iter().all(is_owner_going))
}
