//! Decides whether a pod may be stopped. A pod may be stopped only if it will come back as it was.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::deleted_claim;
use crate::k8s::cluster_state::ClusterState;
use crate::k8s::kind::Kind;
use crate::k8s::pod::Pod;
use crate::k8s::set::Set;
use crate::text::note::{Command, Note, listing};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct StoppedPod {
    pub name: String,
    pub uid: String,
    pub method: StopMethod,
    /// The readiness that the replacement pod must reach before the run continues.
    pub was: Readiness,
    /// A claim that identifies the replacement pod, whose name may differ.
    pub claim: String,
    pub is_evicted: bool,
}

impl StoppedPod {
    pub(crate) fn of(pod: &Pod, method: StopMethod, claim: &str) -> Self {
        let (name, uid) = (pod.meta.name.clone(), pod.meta.uid.clone());
        Self { name, uid, method, was: Readiness::of(pod), claim: claim.to_owned(), is_evicted: false }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) enum StopMethod {
    /// A finalizer keeps the ended pod's name taken, so its StatefulSet makes no replacement.
    Hold,
    /// A ReplicaSet replaces the pod at once. Only a deleted claim keeps the replacement from starting.
    Replace,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) enum Readiness {
    Unscheduled,
    Unready,
    Ready,
}

impl Readiness {
    pub(crate) fn of(pod: &Pod) -> Self {
        if pod.ready {
            Self::Ready
        } else if pod.node.is_some() {
            Self::Unready
        } else {
            Self::Unscheduled
        }
    }
}

/// Returns the pod to stop so that nothing uses `claim`, or the reason why that is not safe.
/// `repaired` names the pods and the claims that the same plan repairs.
pub(crate) fn pod_to_stop(
    cluster: &ClusterState,
    claim: &str,
    repaired: &[&str],
) -> Result<Option<StoppedPod>, Note> {
    if let Some(why) = why_shared(cluster, claim) {
        return Err(why);
    }
    let Some(pod) = workload_pods(cluster, claim).next() else {
        return unused(cluster, claim).map(|()| None);
    };
    stop_of(cluster, pod, claim, repaired).map(Some)
}

/// Returns every pod that must stop for the claims to be replaced at one time, or the reason why that is not safe.
/// Each claim comes with the name under which its pod will find it afterwards.
pub(crate) fn pods_to_stop_together(
    cluster: &ClusterState,
    claims: &[(&str, &str)],
) -> Result<Vec<StoppedPod>, Note> {
    let mut pods = BTreeMap::new();
    let mut repaired = Vec::new();
    for (claim, later_name) in claims {
        repaired.push(*claim);
        // A replica that has no node yet is held too, so that it cannot start before the others.
        let is_in_the_way = |pod: &&Pod| pod.node.is_some() || pod.counts_as().kind == Kind::StatefulSet;
        for pod in workload_pods(cluster, claim).filter(is_in_the_way) {
            pods.entry(pod.name()).or_insert((pod, *later_name));
        }
    }
    repaired.extend(pods.keys());
    pods.values().map(|(pod, claim)| stop_of(cluster, pod, claim, &repaired)).collect()
}

/// Returns how to stop one pod of the claim, whatever other pods use the claim.
pub(crate) fn stop_of(
    cluster: &ClusterState,
    pod: &Pod,
    claim: &str,
    repaired: &[&str],
) -> Result<StoppedPod, Note> {
    let name = pod.name();
    let owner = pod.meta.controller();
    let set = owner.and_then(|owner| cluster.sets.get(&owner.name).filter(|set| set.meta.uid == owner.uid));
    let method = match (set, owner) {
        _ if pod.meta.terminating => {
            return Err(Note::new(format!("pod/{name} is terminating. Wait until it is replaced")));
        }
        (Some(set), _) => comes_back(cluster, set, pod, repaired).map(|()| StopMethod::Hold)?,
        (None, Some(owner)) if owner.kind == "ReplicaSet" => StopMethod::Replace,
        _ => {
            return Err(Note::new(format!(
                "No StatefulSet or Deployment would re-create pod/{name}. Stop it yourself, and start it \
                 again afterwards"
            )));
        }
    };
    if let Some(why) = lost_claim(cluster, pod, |other| other != claim && !repaired.contains(&other)) {
        return Err(Note::new(format!("{why}, so pod/{name} would not come back on that volume")));
    }
    Ok(StoppedPod::of(pod, method, claim))
}

/// Returns the pods that use the claim or are about to, without this tool's movers.
pub(crate) fn workload_pods<'a>(cluster: &'a ClusterState, claim: &'a str) -> impl Iterator<Item = &'a Pod> {
    cluster.users(claim).filter(|pod| !pod.ended && pod.mover.is_none())
}

/// Says what the user must do about a claim that several pods use, because a run stops only one pod.
pub(crate) fn why_shared(cluster: &ClusterState, claim: &str) -> Option<Note> {
    let pods: Vec<&Pod> = workload_pods(cluster, claim).collect();
    if pods.len() < 2 {
        return None;
    }
    let danger = pods.iter().find_map(|pod| deleted_claim::scale_down_danger(cluster, pod));
    let how = danger.unwrap_or("For a StatefulSet or Deployment, scale it down, and back afterwards".into());
    let names = listing(pods.iter().map(|pod| pod.name()));
    Some(how.prefixed(format!("pvc/{claim} is shared by the pods {names}. Stop all but one of them first. ")))
}

/// Returns a clause about a claim that a replacement pod could not mount.
/// `counts` selects the claims to check.
pub(crate) fn lost_claim(cluster: &ClusterState, pod: &Pod, counts: impl Fn(&str) -> bool) -> Option<String> {
    pod.claims.iter().map(|used| &used.claim).filter(|name| counts(name)).find_map(|name| {
        let state = match cluster.claims.get(name) {
            None => "no longer exists",
            Some(claim) if claim.meta.terminating => "is being deleted",
            Some(claim) if claim.is_lost() => "has lost its volume",
            Some(_) => return None,
        };
        Some(format!("pvc/{name} {state}"))
    })
}

/// Fails if the claim's pod can be created at any moment: a StatefulSet that finds a replica's claim missing
/// creates an empty claim.
fn unused(cluster: &ClusterState, claim: &str) -> Result<(), Note> {
    let expected = cluster.sets.values().find_map(|set| {
        let (_, ordinal) = set.slot_of(claim).filter(|(_, ordinal)| set.ordinals.contains(ordinal))?;
        Some(set.pod_name(ordinal))
    });
    expected.map_or(Ok(()), |pod| {
        Err(Note::new(format!(
            "pod/{pod} can be created at any moment, and would get an empty volume. Wait until it exists"
        )))
    })
}

fn comes_back(cluster: &ClusterState, set: &Set, pod: &Pod, repaired: &[&str]) -> Result<(), Note> {
    let name = pod.name();
    let ordinal =
        set.ordinal_of(name).filter(|ordinal| set.ordinals.contains(ordinal) && !set.meta.terminating);
    let Some(ordinal) = ordinal else {
        return Err(Note::new(format!("pod/{name} is about to be removed. Wait until it is")));
    };
    let is_ready = |name: &str| cluster.pods.get(name).is_some_and(|pod| pod.ready && !pod.meta.terminating);
    let mut lower = (set.ordinals.start..ordinal).map(|lower| set.pod_name(lower));
    if set.is_ordered()
        && let Some(unready) = lower.find(|lower| !is_ready(lower) && !repaired.contains(&lower.as_str()))
    {
        return Err(Note::new(format!(
            "pod/{name} would not be re-created while pod/{unready} is not Ready. Repair that one first"
        )));
    }
    // A pod whose claim template was renamed is meant to come back with the claim of the new name.
    let mut claims = set.templates.iter().map(|template| set.claim_name(&template.name, ordinal));
    if claims.any(|claim| !pod.names(&claim) && repaired.contains(&claim.as_str())) {
        return Ok(());
    }
    let is_held_back = !set.updates_on_delete() && set.is_below_partition(ordinal);
    let revision = if is_held_back { set.current_revision() } else { set.update_revision() };
    if !set.is_observed() || pod.revision() != revision {
        return Err(Note::new(format!(
            "pod/{name} would come back on another revision. Finish or undo the rollout first"
        )));
    }
    Ok(())
}

/// Returns what to tell the user once the disk of a crashing pod has grown.
pub(crate) fn back_off_advice(cluster: &ClusterState, pod: &Pod) -> Note {
    let target = pod.target();
    let note =
        Note::new(format!("{target} is still in back-off, so its next start can be up to 5 minutes away"));
    if pod.meta.controller().is_none() || deleted_claim::of_pod(cluster, pod).next().is_some() {
        return note;
    }
    note.suggest("To restart the pod now", Command::kubectl("delete").arg(target))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::fixtures::World;

    fn answer(world: &World, claim: &str) -> String {
        pod_to_stop(&world.cluster(), claim, &[])
            .map_or_else(|why| why.message, |pod| format!("{:?}", pod.map(|pod| pod.method)))
    }

    #[test]
    fn only_a_pod_that_comes_back_as_it_was_is_stopped() {
        let unready = World::db(2).edit(Kind::Pod, "db-0", json!({"status": {"conditions": []}}));
        let rolling = World::db(2).edit_set(json!({"status": {"updateRevision": "db-r2"}}));
        let strategy = |strategy| rolling.clone().edit_set(json!({"spec": {"updateStrategy": strategy}}));
        for (world, wanted) in [
            (World::db(2), "Some(Hold)"),
            (unready.clone(), "while pod/db-0 is not Ready"),
            (unready.edit_set(json!({"spec": {"podManagementPolicy": "Parallel"}})), "Some(Hold)"),
            (rolling.clone(), "on another revision"),
            (strategy(json!({"type": "OnDelete"})), "on another revision"),
            (strategy(json!({"rollingUpdate": {"partition": 2}})), "Some(Hold)"),
            (World::db(2).edit_set(json!({"spec": {"replicas": 1}})), "about to be removed"),
            (World::db(2).without(Kind::Pod, "db-1"), "can be created at any moment"),
            (World::db(1).claim("data-db-1", "10Gi"), "None"),
            (World::db(2).pod("backup", &["data-db-1".into()]), "shared by the pods backup and db-1"),
            (
                World::db(2).pod("backup", &["data-db-1".into()]).edit_set(
                    json!({"spec": {"persistentVolumeClaimRetentionPolicy": {"whenScaled": "Delete"}}}),
                ),
                "Do not scale down yet",
            ),
            (World::db(1).pod("bare", &["data-db-1".into()]), "would re-create pod/bare"),
        ] {
            let answer = answer(&world, "data-db-1");
            assert!(answer.contains(wanted), "{answer}");
        }
    }
}
