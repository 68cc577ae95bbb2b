//! Collects the signs that a volume was never written. A Pending pod does not prove that its volume is empty.

use k8s_openapi::jiff::SignedDuration;
use serde_json::Value;

use super::stored::Relocation;
use crate::journal::progress::Release;
use crate::k8s::claim::Claim;
use crate::k8s::cluster_state::ClusterState;
use crate::k8s::event::PodEvent;
use crate::k8s::parked::{Evidence, MAY_HOLD_DATA, Usage};
use crate::k8s::pod::Pod;
use crate::k8s::storage::Volume;
use crate::placement::facts::{PlacementFacts, UsageTraces};

/// A new volume is Bound within seconds. A volume that became Bound much later has been bound before.
const FIRST_BINDING: SignedDuration = SignedDuration::from_mins(10);

/// `Ok` holds a sign that the volume is unused, and `Err` holds a reason to doubt that.
type Sign = Result<String, String>;

const HAND_MADE: &str = "the claim does not come from a template, so another pod may have written to the volume and left no \
     trace";
const UNREADABLE: &str = "events or VolumeAttachments cannot be read";

/// With `will_erase` the test is stricter: no pod with unknown claims may have run on a node
/// that reaches the volume.
pub(crate) fn usage_evidence(
    cluster: &ClusterState,
    placement: &PlacementFacts,
    pod: &Pod,
    claim: &Claim,
    will_erase: bool,
) -> Evidence {
    let signs = match cluster.volume_of(claim) {
        Some(volume) => vec![
            origin(claim, volume),
            cluster.other_user(claim, pod).map_or(Ok("no other pod names the claim".into()), Err),
            history(cluster, placement, pod, claim, volume),
            age(cluster, pod, claim, volume, Claim::was_never_bound),
        ],
        None if claim.bound => vec![Err("the PersistentVolume cannot be read".into())],
        None => vec![Ok("this rollback provisioned the volume, and no pod started on it".into())],
    };
    let doubts: Vec<String> = signs.iter().filter_map(|sign| sign.clone().err()).collect();
    if !doubts.is_empty() {
        return Evidence { usage: Usage::MayHoldData, signs: doubts };
    }
    let mut signs: Vec<String> = signs.into_iter().flatten().collect();
    let reservation = match (&placement.events, cluster.volume_of(claim)) {
        _ if !is_own(cluster, pod, claim) => Some(HAND_MADE.into()),
        (Some(events), Some(volume)) if will_erase => unknown_pod(cluster, events, volume),
        _ => None,
    };
    signs.extend(reservation.iter().map(|reservation| format!("but {reservation}")));
    Evidence { usage: if reservation.is_none() { Usage::Unused } else { Usage::ProbablyUnused }, signs }
}

/// Returns the current evidence against counting a volume as unused. The plan's own evidence is not reused.
pub(crate) fn doubt(
    cluster: &ClusterState,
    traces: &UsageTraces,
    relocation: &Relocation,
    release: &Release,
) -> Option<Evidence> {
    let (name, volume) = (&release.mark.claim, cluster.volumes.get(&release.volume)?);
    let claim = cluster.claims.get(name).filter(|claim| volume.is_bound_to(claim) && !claim.meta.terminating);
    let pod = cluster.pods.get(&relocation.pod).filter(|pod| pod.meta.uid == relocation.uid);
    // Once the claim is gone, a pod that never had a node can no longer mount the volume.
    let could_mount = |other: &&Pod| {
        other.meta.uid != relocation.uid && other.names(name) && (claim.is_some() || other.node.is_some())
    };
    let user = traces.pods.by_uid.values().chain(cluster.users(name)).find(could_mount);
    let mut signs = Vec::from_iter(
        user.map(|user| format!("pod/{} has named the claim since the plan was made", user.name())),
    );
    signs.extend(cluster.attachment_of(volume));
    signs.extend(
        traces
            .events
            .as_ref()
            .and_then(|events| earlier_mount(events, &relocation.pod, &relocation.uid, volume)),
    );
    if let Some((pod, claim)) = pod.zip(claim) {
        // The rollback has provisioned the siblings that were never bound when the plan was made.
        let is_bound_since = |sibling: &Claim| {
            let own = cluster.volume_of(sibling).filter(|volume| volume.is_named_after(sibling));
            sibling.was_never_bound() || own.is_some_and(|volume| volume.meta.created >= pod.meta.created)
        };
        let was_bound = relocation.claims.get(name).is_some_and(|planned| planned.was_bound);
        if was_bound {
            signs.extend(origin(claim, volume).err());
        }
        signs.extend(earlier_binding(claim, volume));
        signs.extend(age(cluster, pod, claim, volume, is_bound_since).err());
    }
    if !signs.is_empty() {
        return Some(Evidence { usage: Usage::MayHoldData, signs });
    }
    let gaps = [
        (pod.zip(claim).is_some_and(|(pod, claim)| !is_own(cluster, pod, claim)), HAND_MADE),
        (traces.events.is_none() || !traces.has_attachments, UNREADABLE),
        (
            !traces.pods.is_complete,
            "the API server no longer knows every pod that has run since the plan was made",
        ),
    ];
    let signs: Vec<String> =
        gaps.into_iter().filter(|(holds, _)| *holds).map(|(_, sign)| sign.into()).collect();
    (!signs.is_empty()).then_some(Evidence { usage: Usage::ProbablyUnused, signs })
}

fn is_own(cluster: &ClusterState, pod: &Pod, claim: &Claim) -> bool {
    claim.meta.owner(&pod.meta.uid).is_some() || slot(cluster, pod, claim).is_some()
}

/// Returns the set's name and the ordinal, if the claim comes from a template and belongs to this replica.
fn slot<'a>(cluster: &'a ClusterState, pod: &Pod, claim: &Claim) -> Option<(&'a str, u64)> {
    let set = cluster.set_of(claim).filter(|set| pod.meta.owner(&set.meta.uid).is_some())?;
    let (_, ordinal) =
        set.slot_of(claim.name()).filter(|(_, ordinal)| set.pod_name(*ordinal) == pod.name())?;
    Some((set.name(), ordinal))
}

fn origin(claim: &Claim, volume: &Volume) -> Sign {
    if claim.has_data_source() {
        Err("the volume was filled from a snapshot or another source".into())
    } else if !volume.is_dynamic() {
        Err("the volume was provisioned statically, and may have come with data".into())
    } else if !volume.is_named_after(claim) || !volume.is_bound_to(claim) {
        Err("the volume was provisioned for an earlier claim".into())
    } else {
        Ok("the volume was provisioned empty, for this claim".into())
    }
}

fn history(
    cluster: &ClusterState,
    placement: &PlacementFacts,
    pod: &Pod,
    claim: &Claim,
    volume: &Volume,
) -> Sign {
    if let Some(doubt) = cluster.attachment_of(volume) {
        return Err(doubt);
    }
    let (Some(events), true) = (&placement.events, placement.has_attachments) else {
        return Err(UNREADABLE.into());
    };
    let doubt =
        earlier_mount(events, pod.name(), &pod.meta.uid, volume).or_else(|| earlier_binding(claim, volume));
    doubt.map_or(Ok("nothing shows an attachment or an earlier mount".into()), Err)
}

/// `stuck` and `uid` are the name and UID of the pod that is rolled back.
fn earlier_mount(events: &[Value], stuck: &str, uid: &str, volume: &Volume) -> Option<String> {
    for PodEvent { pod, is_from_this_tool, event, .. } in events.iter().filter_map(PodEvent::of) {
        let names_volume = event.reason != "FailedScheduling" && event.message.contains(&volume.meta.name);
        let was_placed = pod == stuck && event.about != uid && event.reason == "Scheduled";
        if is_from_this_tool {
            if names_volume && event.message.contains(MAY_HOLD_DATA) {
                return Some("an earlier rollback found that another pod may have used the volume".into());
            }
        } else if names_volume || (was_placed && event.last >= volume.meta.created) {
            return Some(format!("an event shows that an earlier pod/{pod} may have mounted the volume"));
        }
    }
    None
}

fn earlier_binding(claim: &Claim, volume: &Volume) -> Option<String> {
    let bound_after = volume.phase_changed_at().zip(volume.meta.created);
    if bound_after.is_some_and(|(bound, created)| bound.duration_since(created) > FIRST_BINDING) {
        Some("the volume was bound long after it was made".into())
    } else {
        claim.allocated.map(|_| "the volume has been resized".into())
    }
}

/// No event names the claims of a pod that is gone. StatefulSet replicas are known to
/// use only their own claims.
fn unknown_pod(cluster: &ClusterState, events: &[Value], volume: &Volume) -> Option<String> {
    for PodEvent { pod, node, event, .. } in events.iter().filter_map(PodEvent::of) {
        let Some(node) = node.and_then(|name| cluster.nodes.get(&name)) else { continue };
        let is_known = cluster.pods.get(&pod).is_some_and(|live| live.meta.uid == event.about)
            || cluster.sets.values().any(|set| set.ordinal_of(&pod).is_some());
        if !is_known && node.reaches(volume) && event.last >= volume.meta.created {
            let node = node.name();
            return Some(format!(
                "pod/{pod} ran on {node} and is gone, so nothing shows which claims it used"
            ));
        }
    }
    None
}

/// People often delete a stuck pod first, so the new pod is younger than the volume. A sibling claim that has
/// never been bound then shows that no earlier pod of this name can have started either.
fn age(
    cluster: &ClusterState,
    pod: &Pod,
    claim: &Claim,
    volume: &Volume,
    was_unbound: impl Fn(&Claim) -> bool,
) -> Sign {
    let is_as_old = |created| volume.meta.created.zip(created).is_some_and(|(volume, other)| other <= volume);
    if is_as_old(pod.meta.created) {
        return Ok("the pod existed before the volume was made, and has never run".into());
    }
    let own = slot(cluster, pod, claim);
    let sibling = cluster.claims_of(pod).into_iter().find(|other| {
        own.is_some()
            && slot(cluster, pod, other) == own
            && was_unbound(other)
            && is_as_old(other.meta.created)
    });
    match sibling {
        Some(sibling) => Ok(format!(
            "pvc/{} of the same replica existed before the volume was made and was never bound, so no \
             earlier pod can have run",
            sibling.name()
        )),
        None => Err("the volume is older than the pod, so an earlier pod may have written to it".into()),
    }
}
