//! Re-creating a claim on the volume that it has.
//!
//! ```text
//! Retain the PV ► mark the claim ► save ► delete                     (can be taken back)
//!     ► reserve the PV by name ► create ► Bound ► restore the policy
//! ```

use serde_json::{Value, json};

use super::Next;
use super::outage::live;
use crate::execute::step::{Edit, Step};
use crate::model::binding::Phase;
use crate::model::claim::{Claim, PROTECTION};
use crate::model::journal::Journal;
use crate::model::journal::outage::{Outage, Rebind};
use crate::model::json::Json;
use crate::model::kind::Kind;
use crate::model::note::listing;
use crate::model::restart::Method;
use crate::model::snapshot::Snapshot;
use crate::model::storage::{ReclaimPolicy, Volume};
use crate::model::{marks, writes};

pub type Stage = fn(&Snapshot, &Journal, &Outage, &Rebind) -> Option<Next>;

/// On a PV, the capacity that a claim gets when it binds, until the filesystem has grown.
const PRE_RESIZE: &str = "volume.alpha.kubernetes.io/pre-resize-capacity";

/// The old claim, while nobody has deleted it.
pub fn standing<'a>(snapshot: &'a Snapshot, rebind: &Rebind) -> Option<&'a Claim> {
    snapshot.claims.get(&rebind.claim).filter(|claim| claim.meta.uid == rebind.uid && !claim.meta.terminating)
}

/// The new claim, once it and the volume name each other.
pub fn rebound<'a>(snapshot: &'a Snapshot, rebind: &Rebind) -> Option<&'a Claim> {
    let claim = snapshot.claims.get(&rebind.claim).filter(|claim| claim.meta.uid != rebind.uid)?;
    snapshot
        .volumes
        .get(&rebind.volume)
        .filter(|volume| volume.is_bound_to(claim) && !claim.meta.terminating)
        .map(|_| claim)
}

/// The backend has grown the disk after all, or someone has changed the request.
pub fn is_outdated(snapshot: &Snapshot, journal: &Journal, rebind: &Rebind, claim: &Claim) -> bool {
    let is_resized =
        snapshot.volumes.get(&rebind.volume).is_some_and(|volume| volume.size != rebind.volume_size);
    let planned = journal.goal.claim(&rebind.claim).map(|wanted| wanted.change.from);
    is_resized || claim.capacity != rebind.capacity || planned != Some(claim.request)
}

/// `None` once the volume has been read back as `Retain`, and the claim is marked.
pub fn secure(snapshot: &Snapshot, journal: &Journal, rebind: &Rebind, claim: &Claim) -> Option<Next> {
    let Some(volume) =
        snapshot.volumes.get(&rebind.volume).filter(|pv| pv.is_bound_to(claim) && !pv.meta.terminating)
    else {
        return Some(Next::fail(format!(
            "pv/{} is no longer bound to pvc/{}, or is being deleted",
            rebind.volume, rebind.claim
        )));
    };
    if !volume.meta.is_marked(&journal.id) {
        return Some(Next::edit(Edit::Retain, &volume.meta, writes::retain(volume, &journal.id)));
    }
    if volume.policy != ReclaimPolicy::Retain {
        return Some(Next::fail(format!(
            "Something set the reclaim policy of pv/{} back from Retain",
            rebind.volume
        )));
    }
    let mark = writes::annotation(marks::OPERATION, Some(&journal.id));
    (!claim.meta.is_marked(&journal.id)).then(|| Next::edit(Edit::MarkClaim, &claim.meta, mark))
}

pub fn delete(
    snapshot: &Snapshot,
    journal: &Journal,
    outage: &Outage,
    rebind: &Rebind,
    claim: &Claim,
) -> Next {
    let is_planned = |uid: &str| outage.pod.as_ref().is_some_and(|pod| pod.uid == uid);
    if let Some(other) = snapshot.users(claim.name()).find(|pod| !pod.ended && !is_planned(&pod.meta.uid)) {
        return Next::fail(format!("pod/{} has started to use pvc/{}", other.name(), claim.name()));
    }
    if let Some(why) = claim.why_not_replaceable() {
        return Next::fail(why);
    }
    let saved = Some(Rebind::capture(claim));
    if rebind.saved == saved {
        return Next::step(Step::DeleteClaim { claim: claim.meta.seen() });
    }
    Next::record(journal, |progress| {
        let rebinds = progress.outage.iter_mut().flat_map(|outage| &mut outage.rebinds);
        rebinds.filter(|other| other.uid == rebind.uid).for_each(|other| other.saved.clone_from(&saved));
    })
}

/// The steps from the delete until the new claim is Bound, which no change of course may skip.
pub fn recreate(snapshot: &Snapshot, journal: &Journal, outage: &Outage, rebind: &Rebind) -> Option<Next> {
    if standing(snapshot, rebind).is_some() || rebound(snapshot, rebind).is_some() {
        return None;
    }
    let (name, saved) = (&rebind.claim, rebind.saved.as_ref()?);
    let Some(volume) = snapshot.volumes.get(&rebind.volume) else {
        return Some(Next::fail(format!(
            "pv/{} is gone or cannot be read, so pvc/{name} is not re-created",
            rebind.volume
        )));
    };
    // Only an administrator can mark a volume, so the mark vouches for the journal.
    if !volume.meta.is_marked(&journal.id) {
        return None;
    }
    if volume.policy != ReclaimPolicy::Retain {
        return Some(Next::edit(Edit::Retain, &volume.meta, writes::retain(volume, &journal.id)));
    }
    let is_reserved = volume.is_reserved_for(&snapshot.namespace, name);
    let is_free = volume.raw.at("/spec/claimRef").is_null();
    let stop = |why: String| {
        Next::fail(format!("{why}. The data is safe on pv/{}, which is set to Retain", rebind.volume))
    };
    Some(match snapshot.claims.get(name) {
        Some(old) if old.meta.uid == rebind.uid => vacate(snapshot, outage, old),
        _ if !is_reserved && !is_free => stop(format!("Another claim has taken the volume of pvc/{name}")),
        Some(rival)
            if rival.volume.as_ref().is_some_and(|other| *other != rebind.volume)
                && !rival.meta.terminating =>
        {
            stop(format!(
                "Something else created pvc/{name} on another volume. If nothing on that one is needed, delete the claim and resume"
            ))
        }
        // It cannot bind to this volume, and would get an empty one. It holds nothing yet.
        Some(rival) if rival.volume.is_none() && rival.request > volume.size && !rival.meta.terminating => {
            Next::step(Step::DeleteClaim { claim: rival.meta.seen() })
        }
        // Released shows that the PV controller has seen the deletion, and will not bind the old claim again.
        _ if is_free || (volume.phase() == Phase::Released && volume.claim_uid().is_some()) => {
            Next::edit(Edit::Reserve, &volume.meta, reservation(snapshot, rebind, volume))
        }
        // Any earlier, and the binding can wait for the PV controller's 15 s resync.
        None if volume.phase() == Phase::Available => {
            let body = rebind.replacement(saved, snapshot, &journal.id);
            Next::step(Step::Create { kind: Kind::PersistentVolumeClaim, name: name.clone(), body })
        }
        _ => Next::Wait(format!("pvc/{name} to be bound to pv/{} again", rebind.volume)),
    })
}

/// Gets the terminating claim out of the way.
fn vacate(snapshot: &Snapshot, outage: &Outage, old: &Claim) -> Next {
    let to_evict =
        outage.pod.as_ref().filter(|pod| pod.method == Method::Replace).and_then(|pod| live(snapshot, pod));
    if let Some(pod) = to_evict.filter(|pod| !pod.meta.terminating) {
        return Next::step(Step::Evict { pod: pod.meta.seen(), is_vital: true });
    }
    let (ended, running): (Vec<_>, Vec<_>) = snapshot.users(old.name()).partition(|pod| pod.ended);
    // A pod that has ended would keep this finalizer on the claim for ever.
    if running.is_empty() && !ended.is_empty() && old.meta.has_finalizer(PROTECTION) {
        return Next::edit(Edit::Unprotect, &old.meta, writes::without_finalizer(&old.meta, PROTECTION));
    }
    Next::Wait(match running.as_slice() {
        [] => format!("pvc/{} to go", old.name()),
        pods => format!(
            "pvc/{} to go, which {} still names",
            old.name(),
            listing(pods.iter().map(|pod| pod.name()))
        ),
    })
}

/// A `claimRef` without a UID keeps the volume for this name alone. With none, any claim could take it.
pub fn reservation(snapshot: &Snapshot, rebind: &Rebind, volume: &Volume) -> Value {
    let claim =
        json!({"namespace": snapshot.namespace, "name": rebind.claim, "uid": null, "resourceVersion": null});
    let mut patch = json!({"spec": {"claimRef": claim}});
    if rebind.restores_size && volume.size == rebind.volume_size {
        // Left at the failed size, the kubelet would try to grow it at every mount, and fail the mount.
        patch["spec"]["capacity"] = json!({"storage": rebind.capacity});
        patch["metadata"] = json!({"annotations": {PRE_RESIZE: null}});
    } else if volume.size > rebind.capacity {
        // The new claim must not show space that its filesystem may not have.
        patch["metadata"] = json!({"annotations": {PRE_RESIZE: rebind.capacity}});
    }
    patch
}

/// Gives back the reclaim policy, only while a claim that cannot be about to go holds the volume.
pub fn restore(snapshot: &Snapshot, journal: &Journal, _: &Outage, rebind: &Rebind) -> Option<Next> {
    let (old, new) = (standing(snapshot, rebind), rebound(snapshot, rebind));
    // Unmarking changes the claim's version, so a delete that is still in flight can no longer succeed.
    if let Some(old) = old.filter(|old| old.meta.is_marked(&journal.id)) {
        return Some(Next::edit(Edit::UnmarkClaim, &old.meta, writes::annotation(marks::OPERATION, None)));
    }
    if let Some(volume) =
        snapshot.volumes.get(&rebind.volume).filter(|volume| volume.meta.is_marked(&journal.id))
    {
        // If someone else deleted the claim, the volume stays retained.
        let policy = old.or(new).and_then(|_| volume.original_policy());
        return Some(Next::edit(Edit::RestorePolicy, &volume.meta, writes::unretain(policy)));
    }
    let new = new.filter(|new| new.meta.is_marked(&journal.id))?;
    let owners =
        rebind.saved.as_ref().map(|saved| saved.items("/metadata/managedFields")).unwrap_or_default();
    Some(Next::edit(Edit::UnmarkClaim, &new.meta, writes::unmark(owners)))
}
