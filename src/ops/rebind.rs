//! Re-creates a claim on the volume that the claim already has.
//!
//! ```text
//! Retain the PV ► mark the claim ► save ► delete                     (can be taken back)
//!     ► reserve the PV by name ► create ► Bound ► restore the policy
//! ```
//! Without a held pod, a controller can create the claim at any moment after the delete. The PV is then
//! reserved before the delete, so that such a claim gets this volume and not an empty one.

use std::time::Duration;

use serde_json::{Value, json};

use super::displace;
use super::hold::{self, is_replaced_by_set, live};
use crate::diagnose::restart::StopMethod;
use crate::journal::Journal;
use crate::journal::pod_stop::{PodStop, Rebind};
use crate::k8s::binding::Phase;
use crate::k8s::claim::{Claim, PROTECTION};
use crate::k8s::cluster_state::ClusterState;
use crate::k8s::json::Json;
use crate::k8s::kind::Kind;
use crate::k8s::storage::{ReclaimPolicy, Volume};
use crate::k8s::{marks, patches};
use crate::plan::next::Next;
use crate::plan::step::{Edit, Step};
use crate::text::note::listing;

pub(crate) type Stage = fn(&ClusterState, &Journal, &PodStop, &Rebind) -> Option<Next>;

/// This PV annotation holds the capacity that a claim gets when it binds, until the filesystem has grown.
const PRE_RESIZE: &str = "volume.alpha.kubernetes.io/pre-resize-capacity";

/// The PV controller binds within milliseconds. After a conflict, the controller tries again only when the
/// claim changes, or at its resync 15 s later.
const BINDING: Duration = Duration::from_millis(200);

/// Returns the old claim, unless it is terminating or gone.
pub(crate) fn old_claim<'a>(cluster: &'a ClusterState, rebind: &Rebind) -> Option<&'a Claim> {
    cluster.claims.get(&rebind.claim).filter(|claim| claim.meta.uid == rebind.uid && !claim.meta.terminating)
}

/// Returns the new claim, once that claim and the volume are bound to each other.
pub(crate) fn rebound<'a>(cluster: &'a ClusterState, rebind: &Rebind) -> Option<&'a Claim> {
    let claim = cluster.claims.get(&rebind.claim).filter(|claim| claim.meta.uid != rebind.uid)?;
    cluster
        .volumes
        .get(&rebind.volume)
        .filter(|volume| volume.is_bound_to(claim) && !claim.meta.terminating)
        .map(|_| claim)
}

/// Returns whether the backend has grown the disk after all, or someone has changed the request.
pub(crate) fn is_outdated(cluster: &ClusterState, journal: &Journal, rebind: &Rebind, claim: &Claim) -> bool {
    let is_resized =
        cluster.volumes.get(&rebind.volume).is_some_and(|volume| volume.size != rebind.volume_size);
    let planned = journal.goal.claim(&rebind.claim).map(|wanted| wanted.change.from);
    // The rebind of a copied claim is only its way back.
    journal.goal.copies(&rebind.claim)
        || is_resized
        || (claim.bound && claim.capacity != rebind.capacity)
        || planned != Some(claim.request)
}

/// Returns `None` once the volume has been read back as `Retain` and the claim is marked.
pub(crate) fn retain_and_mark(
    cluster: &ClusterState,
    journal: &Journal,
    rebind: &Rebind,
    claim: &Claim,
) -> Option<Next> {
    let is_its_own =
        |volume: &Volume| volume.is_bound_to(claim) || is_reserved_ahead(cluster, journal, volume, claim);
    let Some(volume) =
        cluster.volumes.get(&rebind.volume).filter(|pv| is_its_own(pv) && !pv.meta.terminating)
    else {
        return Some(Next::fail(format!(
            "pv/{} is no longer bound to pvc/{}, or is being deleted",
            rebind.volume, rebind.claim
        )));
    };
    if !volume.meta.is_marked(&journal.id) {
        return Some(Next::edit(Edit::Retain, &volume.meta, patches::retain(volume, &journal.id)));
    }
    if volume.policy != ReclaimPolicy::Retain {
        return Some(Next::fail(format!(
            "Something set the reclaim policy of pv/{} back from Retain",
            rebind.volume
        )));
    }
    let mark = patches::annotation(marks::OPERATION, Some(&journal.id));
    (!claim.meta.is_marked(&journal.id)).then(|| Next::edit(Edit::MarkClaim, &claim.meta, mark))
}

/// Returns whether the volume is reserved for the next claim of the same name while the old claim still names
/// the volume. The old claim then shows as Lost.
fn is_reserved_ahead(cluster: &ClusterState, journal: &Journal, volume: &Volume, old: &Claim) -> bool {
    volume.meta.is_marked(&journal.id)
        && old.volume.as_ref() == Some(&volume.meta.name)
        && volume.is_reserved_for(&cluster.namespace, old.name())
        && volume.claim_uid().is_none()
}

pub(crate) fn delete(
    cluster: &ClusterState,
    journal: &Journal,
    pod_stop: &PodStop,
    rebind: &Rebind,
    claim: &Claim,
) -> Next {
    let is_planned = |uid: &str| pod_stop.pod.as_ref().is_some_and(|pod| pod.uid == uid);
    if let Some(other) = cluster.users(claim.name()).find(|pod| !pod.ended && !is_planned(&pod.meta.uid)) {
        return Next::fail(format!("pod/{} has started to use pvc/{}", other.name(), claim.name()));
    }
    if let Some(why) = claim.why_not_replaceable() {
        return Next::fail(why);
    }
    if let Some(wait) = hold::await_snapshots(cluster, pod_stop) {
        return wait;
    }
    if rebind.saved != Some(Rebind::capture(claim)) {
        return save(journal, rebind, claim);
    }
    match cluster
        .volumes
        .get(&rebind.volume)
        .filter(|volume| !pod_stop.has_hold() && volume.claim_uid().is_some())
    {
        Some(volume) => Next::edit(Edit::ReserveAhead, &volume.meta, reservation(cluster, rebind, volume)),
        None => Next::step(Step::DeleteClaim { claim: claim.meta.object_version() }),
    }
}

pub(crate) fn save(journal: &Journal, rebind: &Rebind, claim: &Claim) -> Next {
    Next::record(journal, |progress| {
        let rebinds = progress.pod_stop.iter_mut().flat_map(|pod_stop| &mut pod_stop.rebinds);
        rebinds
            .filter(|other| other.uid == rebind.uid)
            .for_each(|other| other.saved = Some(Rebind::capture(claim)));
    })
}

/// Returns the next step between the delete and the new claim being Bound. These steps
/// run in either direction.
pub(crate) fn recreate(
    cluster: &ClusterState,
    journal: &Journal,
    pod_stop: &PodStop,
    rebind: &Rebind,
) -> Option<Next> {
    if old_claim(cluster, rebind).is_some() || rebound(cluster, rebind).is_some() {
        return None;
    }
    let (name, volume) = (&rebind.claim, cluster.volumes.get(&rebind.volume));
    let claim = cluster.claims.get(name);
    let is_marked = volume.is_some_and(|volume| volume.meta.is_marked(&journal.id));
    let Some(saved) = &rebind.saved else {
        // Someone else has deleted the claim of a replica that this run has stopped.
        let is_needed = pod_stop.pod.as_ref().is_some_and(|pod| is_replaced_by_set(cluster, &pod.name));
        let old = claim.filter(|old| old.meta.uid == rebind.uid && is_marked && is_needed)?;
        return Some(save(journal, rebind, old));
    };
    // A rollback has parked the volume permanently.
    if !is_marked && journal.progress.parked.contains_key(&rebind.volume) {
        return None;
    }
    let Some(volume) = volume else {
        return Some(Next::fail(format!(
            "pv/{} is gone or cannot be read, so pvc/{name} is not re-created",
            rebind.volume
        )));
    };
    let is_free = volume.raw.at("/spec/claimRef").is_null();
    let is_ours = volume.is_reserved_for(&cluster.namespace, name) || (is_free && is_marked);
    if !is_ours || (!is_marked && volume.meta.annotation(marks::OPERATION).is_some()) {
        return Some(Next::fail(format!(
            "Another claim or another operation has taken pv/{}, which holds the data of pvc/{name}",
            rebind.volume
        )));
    }
    // The volume was marked when this process resumed the journal, or this process marked the volume.
    if !is_marked || volume.policy != ReclaimPolicy::Retain {
        return Some(Next::edit(Edit::RetainAgain, &volume.meta, patches::retain(volume, &journal.id)));
    }
    // Any other UID belongs to a new claim, which the cluster state may not show yet.
    let is_present = |uid: &str| claim.is_some_and(|claim| claim.meta.uid == uid);
    let has_old_uid = volume
        .claim_uid()
        .is_some_and(|uid| !is_present(uid) && (uid == rebind.uid || volume.phase() == Phase::Released));
    // A Lost claim binds again only if the volume has its very UID.
    let is_lost = |claim: &&Claim| {
        claim.is_lost() && !claim.meta.terminating && claim.volume.as_ref() == Some(&rebind.volume)
    };
    if let Some(lost) = claim.filter(is_lost).filter(|lost| volume.claim_uid() != Some(&lost.meta.uid)) {
        let patch = json!({"spec": {"claimRef": {"uid": lost.meta.uid, "resourceVersion": null}}});
        return Some(Next::edit(Edit::Unreserve, &volume.meta, patch));
    }
    let reserve = (is_free || has_old_uid)
        .then(|| Next::edit(Edit::Reserve, &volume.meta, reservation(cluster, rebind, volume)));
    if let Some(old) = claim.filter(|old| old.meta.uid == rebind.uid) {
        return Some(free_the_name(cluster, journal, pod_stop, old));
    }
    let next = reserve.or_else(|| restore_size(rebind, volume)).unwrap_or_else(|| match claim {
        Some(rival) if rival.meta.terminating => free_the_name(cluster, journal, pod_stop, rival),
        // The volume that this claim names is not bound to it, so deleting the claim releases nothing.
        Some(rival) if rival.is_lost() && rival.volume.as_ref() != Some(&rebind.volume) => {
            displace::stop_user(cluster, journal, pod_stop, rival)
                .unwrap_or_else(|| Next::step(Step::DeleteClaim { claim: rival.meta.object_version() }))
        }
        Some(rival) if rival.volume.as_ref().is_some_and(|other| *other != rebind.volume) => {
            displace::remove(cluster, journal, pod_stop, rival)
        }
        // The claim cannot bind to this volume, and would get an empty volume. The claim holds no data yet.
        Some(rival) if rival.volume.is_none() && rival.request > volume.size => {
            Next::step(Step::DeleteClaim { claim: rival.meta.object_version() })
        }
        Some(new) => await_binding(new, volume),
        // If the claim were created earlier, the PV controller's first attempt to
        // bind it would meet a conflict.
        None if volume.phase() == Phase::Available => {
            let body = rebind.replacement(saved, cluster, &journal.id);
            Next::step(Step::Recreate { kind: Kind::PersistentVolumeClaim, name: name.clone(), body })
        }
        None => Next::Wait(format!("pv/{} to become Available", rebind.volume)),
    });
    Some(next)
}

fn await_binding(claim: &Claim, volume: &Volume) -> Next {
    let (version, name) = (&claim.meta.version, claim.name());
    let waiting_for = format!("pvc/{name} to be bound to pv/{} again", volume.meta.name);
    let nudge = Next::edit(Edit::Nudge, &claim.meta, patches::annotation(marks::WAKE, Some(version)));
    nudge.after(BINDING, format!("unbound {} {version}", claim.meta.uid), waiting_for)
}

/// Helps the terminating claim to disappear, so that its name can be used again.
fn free_the_name(cluster: &ClusterState, journal: &Journal, pod_stop: &PodStop, old: &Claim) -> Next {
    // A replica that was scheduled just as its claim was deleted would keep the claim for ever.
    let has_replica =
        cluster.users(old.name()).any(|pod| !pod.ended && is_replaced_by_set(cluster, pod.name()));
    if has_replica
        && journal.goal.plans_rebind(old.name())
        && let Some(next) = displace::stop_user(cluster, journal, pod_stop, old)
    {
        return next;
    }
    let to_evict = pod_stop
        .pod
        .as_ref()
        .filter(|pod| pod.method == StopMethod::Replace)
        .and_then(|pod| live(cluster, pod));
    if let Some(pod) = to_evict.filter(|pod| !pod.meta.terminating) {
        return Next::step(Step::Evict { pod: pod.meta.object_version(), must_finish: true });
    }
    let (ended, running): (Vec<_>, Vec<_>) = cluster.users(old.name()).partition(|pod| pod.ended);
    // A pod that has ended would keep the PVC protection finalizer on the claim for ever.
    let is_retained = old.volume.is_none()
        || old.is_lost()
        || cluster.volume_of(old).is_some_and(|pv| pv.policy == ReclaimPolicy::Retain);
    let is_unused = running.iter().all(|pod| pod.node.is_none());
    if is_unused && is_retained && !ended.is_empty() && old.meta.has_finalizer(PROTECTION) {
        return Next::edit(Edit::Unprotect, &old.meta, patches::without_finalizer(&old.meta, PROTECTION));
    }
    Next::Wait(match running.as_slice() {
        [] => format!("pvc/{} to be deleted", old.name()),
        pods => format!(
            "pvc/{} to be deleted; {} still names it",
            old.name(),
            listing(pods.iter().map(|pod| pod.name()))
        ),
    })
}

/// A `claimRef` without a UID reserves the volume for one claim name. Without a `claimRef`, any claim
/// could bind to the volume.
pub(crate) fn reservation(cluster: &ClusterState, rebind: &Rebind, volume: &Volume) -> Value {
    let claim =
        json!({"namespace": cluster.namespace, "name": rebind.claim, "uid": null, "resourceVersion": null});
    let mut patch = json!({"spec": {"claimRef": claim}});
    if volume.size > rebind.capacity {
        // The new claim must not show space that its filesystem may not have.
        patch["metadata"] = json!({"annotations": {PRE_RESIZE: rebind.capacity}});
    }
    patch
}

/// Restores the PV's size. At the failed size, the kubelet would try to grow the volume at every mount, and
/// fail the mount. The old claim must be gone first, or the resizer would enlarge the PV again.
fn restore_size(rebind: &Rebind, volume: &Volume) -> Option<Next> {
    let is_due = rebind.restores_size && volume.size == rebind.volume_size && volume.size > rebind.capacity;
    let patch = json!({"metadata": {"annotations": {PRE_RESIZE: null}}, "spec": {"capacity": {"storage": rebind.capacity}}});
    is_due.then(|| Next::edit(Edit::RestoreSize, &volume.meta, patch))
}

/// Removes the operation's marks, once the old claim is known to stay or the new claim is Bound.
pub(crate) fn restore(
    cluster: &ClusterState,
    journal: &Journal,
    _: &PodStop,
    rebind: &Rebind,
) -> Option<Next> {
    let (old, new) = (old_claim(cluster, rebind), rebound(cluster, rebind));
    let volume = cluster.volumes.get(&rebind.volume).filter(|volume| volume.meta.is_marked(&journal.id));
    if let Some((old, volume)) = old.zip(volume) {
        if is_reserved_ahead(cluster, journal, volume, old) {
            return Some(Next::edit(
                Edit::Unreserve,
                &volume.meta,
                json!({"spec": {"claimRef": {"uid": old.meta.uid}}}),
            ));
        } else if volume.claim_uid() == Some(&old.meta.uid) && !volume.is_bound_to(old) {
            return Some(await_binding(old, volume));
        }
    }
    // Unmarking changes the claim's version, so a delete that is still in flight can no longer succeed.
    let has_marks =
        |claim: &&Claim| claim.meta.is_marked(&journal.id) || claim.meta.annotation(marks::WAKE).is_some();
    if let Some(old) = old.filter(has_marks) {
        return Some(Next::edit(Edit::UnmarkClaim, &old.meta, patches::unmark_only()));
    }
    if let Some(volume) = volume {
        let for_new = new
            .and_then(|new| restore_size(rebind, volume).or_else(|| restore_metadata(journal, rebind, new)));
        return for_new.or_else(|| Some(Next::step(unretain(volume, old.or(new)))));
    }
    let new = new.filter(has_marks)?;
    let owners =
        rebind.saved.as_ref().map(|saved| saved.items("/metadata/managedFields")).unwrap_or_default();
    Some(Next::edit(Edit::UnmarkClaim, &new.meta, patches::unmark(owners)))
}

/// A claim that a controller created from a template lacks what people added to the old claim.
fn restore_metadata(journal: &Journal, rebind: &Rebind, new: &Claim) -> Option<Next> {
    let saved = rebind.saved.as_ref().filter(|_| !new.meta.is_marked(&journal.id))?;
    let mut patch = json!({"metadata": {"labels": saved.text_map("/metadata/labels"), "annotations": saved.text_map("/metadata/annotations")}});
    patch["metadata"]["annotations"][marks::OPERATION] = json!(journal.id);
    Some(Next::edit(Edit::RestoreMetadata, &new.meta, patch))
}

/// Unmarks the volume. The old reclaim policy is restored only if the volume is Bound to a claim that stays.
pub(crate) fn unretain(volume: &Volume, claim: Option<&Claim>) -> Step {
    let is_bound = claim.is_some_and(|claim| volume.is_bound_to(claim) && !claim.meta.terminating);
    let (edit, policy) =
        if is_bound { (Edit::RestorePolicy, volume.original_policy()) } else { (Edit::LeaveRetained, None) };
    Step::Edit { edit, object: volume.meta.object_version(), patch: patches::unretain(policy) }
}
