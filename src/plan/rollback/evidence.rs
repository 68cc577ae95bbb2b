//! The signs that a volume was never written. Pending does not mean empty.

use k8s_openapi::jiff::SignedDuration;

use crate::model::claim::Claim;
use crate::model::event::Event;
use crate::model::json::Json;
use crate::model::parked::{Evidence, Usage};
use crate::model::pod::Pod;
use crate::model::snapshot::Snapshot;
use crate::model::storage::Volume;
use crate::model::terrain::Terrain;

/// A new volume is Bound within seconds. One that became so much later has been bound before.
const FIRST_BINDING: SignedDuration = SignedDuration::from_mins(10);

/// A sign in favour, or the doubt that takes its place.
type Sign = Result<String, String>;

pub fn weigh(snapshot: &Snapshot, terrain: &Terrain, pod: &Pod, claim: &Claim) -> Evidence {
    let signs = match snapshot.volume_of(claim) {
        Some(volume) => vec![
            origin(claim, volume),
            snapshot.other_user(claim, pod).map_or(Ok("no other pod names it".into()), Err),
            history(snapshot, terrain, pod, claim, volume),
            age(snapshot, pod, claim, volume),
        ],
        None if claim.bound => vec![Err("its volume cannot be read".into())],
        None => vec![Ok("this rollback provisioned it, and no pod started on it".into())],
    };
    let doubts: Vec<String> = signs.iter().filter_map(|sign| sign.clone().err()).collect();
    if !doubts.is_empty() {
        return Evidence { usage: Usage::MayHoldData, signs: doubts };
    }
    let mut signs: Vec<String> = signs.into_iter().flatten().collect();
    let is_own = claim.meta.owner(&pod.meta.uid).is_some() || slot(snapshot, pod, claim).is_some();
    if !is_own {
        signs.push("but its claim is hand-made, so another pod may have filled it and left no trace".into());
    }
    Evidence { usage: if is_own { Usage::Unused } else { Usage::ProbablyUnused }, signs }
}

/// The set's name and the ordinal, if the claim is one of this very replica's templates.
fn slot<'a>(snapshot: &'a Snapshot, pod: &Pod, claim: &Claim) -> Option<(&'a str, u64)> {
    let set = snapshot.set_of(claim).filter(|set| pod.meta.owner(&set.meta.uid).is_some())?;
    let (_, ordinal) =
        set.slot_of(claim.name()).filter(|(_, ordinal)| set.pod_name(*ordinal) == pod.name())?;
    Some((set.name(), ordinal))
}

fn origin(claim: &Claim, volume: &Volume) -> Sign {
    if ["/spec/dataSource", "/spec/dataSourceRef"].iter().any(|source| !claim.raw.at(source).is_null()) {
        Err("it was filled from a snapshot or another source".into())
    } else if !volume.is_dynamic() {
        Err("it was provisioned statically, and may have come with data".into())
    } else if !volume.meta.name.ends_with(&claim.meta.uid) || !volume.is_bound_to(claim) {
        Err("it was provisioned for an earlier claim".into())
    } else {
        Ok("it was provisioned empty, for this claim".into())
    }
}

fn history(snapshot: &Snapshot, terrain: &Terrain, pod: &Pod, claim: &Claim, volume: &Volume) -> Sign {
    if let Some(doubt) = snapshot.attachment_of(volume) {
        return Err(doubt);
    }
    let (Some(events), true) = (&terrain.events, terrain.has_attachments) else {
        return Err("events or VolumeAttachments cannot be read".into());
    };
    for raw in events.iter().filter(|raw| raw.at("/involvedObject/kind") == "Pod") {
        let event = Event::of(raw);
        let name = raw.text("/involvedObject/name").unwrap_or_default();
        let was_placed = name == pod.name() && event.about != pod.meta.uid && event.reason == "Scheduled";
        let names_volume = event.reason != "FailedScheduling" && event.message.contains(&volume.meta.name);
        if (was_placed && event.last >= volume.meta.created) || names_volume {
            return Err(format!("an event shows that an earlier pod/{name} may have mounted it"));
        }
    }
    let bound_after = volume.raw.time("/status/lastPhaseTransitionTime").zip(volume.meta.created);
    if bound_after.is_some_and(|(bound, created)| bound.duration_since(created) > FIRST_BINDING) {
        Err("it was bound long after it was made".into())
    } else if claim.allocated.is_some() {
        Err("it has been resized".into())
    } else {
        Ok("nothing shows an attachment or an earlier mount".into())
    }
}

/// People delete a stuck pod first, which makes it younger than the volume. A sibling claim that
/// has never been bound then shows that no earlier pod of this name can have started either.
fn age(snapshot: &Snapshot, pod: &Pod, claim: &Claim, volume: &Volume) -> Sign {
    let is_as_old = |created| volume.meta.created.zip(created).is_some_and(|(volume, other)| other <= volume);
    if is_as_old(pod.meta.created) {
        return Ok("the pod is at least as old, and has never had a node".into());
    }
    let own = slot(snapshot, pod, claim);
    let sibling = snapshot.claims_of(pod).into_iter().find(|other| {
        own.is_some()
            && slot(snapshot, pod, other) == own
            && other.was_never_bound()
            && is_as_old(other.meta.created)
    });
    match sibling {
        Some(sibling) => {
            Ok(format!("pvc/{} of the same replica is at least as old, and was never bound", sibling.name()))
        }
        None => Err("it is older than the pod, so an earlier pod may have written to it".into()),
    }
}
