//! Claims that have lost their volume, or are about to, and whether a volume can be given to a claim.

use crate::k8s::binding::Phase;
use crate::k8s::claim::Claim;
use crate::k8s::cluster_state::ClusterState;
use crate::k8s::storage::Volume;
use crate::k8s::target::Target;
use crate::text::note::Command;

/// Returns the volume to put the claim back on, if the claim is Lost or was deleted under a running pod.
pub(crate) fn volume_to_return_to<'a>(cluster: &ClusterState, claim: &'a Claim) -> Option<&'a String> {
    // A claim that goes with its pod, as in a scale-down, is deleted on purpose.
    let is_needed =
        cluster.users(claim.name()).any(|pod| pod.node.is_some() && !pod.ended && !pod.meta.terminating);
    let is_accident = if claim.meta.terminating { is_needed } else { claim.is_lost() };
    if is_accident { claim.volume.as_ref() } else { None }
}

/// Returns the command that binds a claim, present or not, to a volume.
pub(crate) fn command(claim: &str, volume: &str) -> Command {
    Command::plugin("recover").arg(Target::claim(claim)).arg(format!("--volume={volume}"))
}

pub(crate) fn is_reconnected(cluster: &ClusterState, claim: &str, volume: &str) -> bool {
    let claim = cluster.claims.get(claim).filter(|claim| !claim.meta.terminating);
    claim.zip(cluster.volumes.get(volume)).is_some_and(|(claim, volume)| volume.is_bound_to(claim))
}

/// Returns why the volume may not be given to the claim of this name. A run asks again before each write.
pub(crate) fn obstacle(cluster: &ClusterState, claim: &str, volume: &Volume) -> Option<String> {
    let name = &volume.meta.name;
    let has_its_volume = |other: &&Claim| other.volume.as_ref() == Some(name);
    let is_its_own = cluster.claims.get(claim).is_some_and(|claim| has_its_volume(&claim));
    let namespace = volume.claim_namespace();
    if volume.meta.terminating {
        Some(format!("pv/{name} is being deleted"))
    } else if let Some(other) = namespace.as_ref().filter(|namespace| **namespace != cluster.namespace) {
        Some(format!(
            "pv/{name} belonged to namespace {other}, and its data is not given to another namespace"
        ))
    } else if namespace.is_none() && !is_its_own {
        Some(format!(
            "pv/{name} names no claim, so nothing shows which namespace its data came from. Any claim can \
             bind it with spec.volumeName"
        ))
    } else if let Some(other) =
        cluster.claims.values().filter(has_its_volume).find(|other| other.name() != claim && !other.is_lost())
    {
        Some(format!("pv/{name} is in use by pvc/{}", other.name()))
    } else if volume.phase() == Phase::Bound && !is_its_own && volume.claim_name().as_deref() != Some(claim) {
        Some(format!("pv/{name} is still Bound"))
    } else if matches!(volume.phase(), Phase::Released | Phase::Failed)
        && !volume.is_retained()
        && volume.is_dynamic()
        && !is_its_own
    {
        Some(format!(
            "pv/{name} is Released under the policy Delete, so its provisioner is deleting the disk"
        ))
    } else {
        None
    }
}
