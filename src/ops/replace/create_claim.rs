//! Creates a claim on its volume, once the old claim has been deleted.
//!
//! ```text
//! free the name ► reserve the PV by name ► create ► Bound
//! ```

use std::time::Duration;

use serde_json::{Value, json};

use super::{Replacement, keep_data, rival};
use crate::journal::pod_stop::Rebind;
use crate::k8s::binding::Phase;
use crate::k8s::claim::{Claim, PROTECTION};
use crate::k8s::cluster_state::ClusterState;
use crate::k8s::json::Json;
use crate::k8s::kind::Kind;
use crate::k8s::storage::Volume;
use crate::k8s::{marks, patches};
use crate::ops::hold::{self, is_replaced_by_set};
use crate::plan::next::Next;
use crate::plan::step::{Edit, Step};
use crate::text::note::listing;

/// This PV annotation holds the capacity that a claim gets when it binds, until the filesystem has grown.
const PRE_RESIZE: &str = "volume.alpha.kubernetes.io/pre-resize-capacity";

/// The PV controller binds within milliseconds. After a conflict, the controller tries again only when the
/// claim changes, or at its resync 15 s later.
const BINDING: Duration = Duration::from_millis(200);

/// Returns the next step between the delete and the new claim being Bound.
pub(super) fn next_step(it: Replacement, rebind: &Rebind) -> Option<Next> {
    if it.intact_claim(rebind).is_some() || it.rebound_claim(rebind).is_some() {
        return None;
    }
    let is_marked = it.marked_volume(rebind).is_some();
    let Some(saved) = &rebind.saved else {
        // Someone else has deleted the claim of a replica that this run has stopped.
        let is_needed = it.stop.pods.iter().any(|pod| is_replaced_by_set(it.cluster, &pod.name));
        let old = it.old_claim(rebind)?;
        return (is_marked && is_needed).then(|| keep_data::save(it, rebind, old));
    };
    // The volume has been parked for good.
    if !is_marked && it.journal.progress.parked.contains_key(&rebind.volume) {
        return None;
    }
    let volume = match own_volume(it, rebind) {
        Ok(volume) => volume,
        Err(why) => return Some(Next::fail(why)),
    };
    // The volume was marked when this process resumed the journal, or this process marked the volume.
    if !is_marked || !volume.is_retained() {
        return Some(Next::edit(Edit::RetainAgain, &volume.meta, patches::retain(volume, &it.journal.id)));
    }
    Some(bind(it, rebind, volume, saved))
}

/// Returns the volume, unless something else has taken it.
fn own_volume<'a>(it: Replacement<'a>, rebind: &Rebind) -> Result<&'a Volume, String> {
    let Rebind { claim, volume: name, .. } = rebind;
    let volume = it
        .volume(rebind)
        .ok_or_else(|| format!("pv/{name} is gone or cannot be read, so pvc/{claim} is not re-created"))?;
    let is_reserved_for = |claim: &str| volume.is_reserved_for(&it.cluster.namespace, claim);
    let is_ours = match volume.meta.annotation(marks::OPERATION) {
        None => is_reserved_for(claim),
        Some(operation) if operation == it.journal.id => {
            let is_donated = it.journal.donor_of(claim).is_some_and(|donor| is_reserved_for(&donor));
            is_reserved_for(claim) || is_donated || volume.is_unclaimed()
        }
        Some(_) => false,
    };
    if !is_ours {
        return Err(format!(
            "Another claim or another operation has taken pv/{name}, which holds the data of pvc/{claim}"
        ));
    }
    Ok(volume)
}

fn bind(it: Replacement, rebind: &Rebind, volume: &Volume, saved: &Value) -> Next {
    let claim = it.cluster.claims.get(&rebind.claim);
    // A Lost claim binds again only if the volume has its very UID.
    if let Some(lost) = claim
        && lost.is_lost()
        && !lost.meta.terminating
        && lost.volume.as_ref() == Some(&rebind.volume)
        && volume.claim_uid() != Some(&lost.meta.uid)
    {
        let patch = json!({"spec": {"claimRef": {"uid": lost.meta.uid, "resourceVersion": null}}});
        return Next::edit(Edit::Unreserve, &volume.meta, patch);
    }
    if let Some(old) = it.old_claim(rebind) {
        return free_the_name(it, old);
    }
    // Any other UID belongs to a new claim, which the cluster state may not show yet.
    let has_old_uid = volume.claim_uid().is_some_and(|uid| {
        claim.is_none_or(|claim| claim.meta.uid != uid)
            && (uid == rebind.uid || volume.phase() == Phase::Released)
    });
    if volume.is_unclaimed() || has_old_uid {
        return Next::edit(Edit::Reserve, &volume.meta, reservation(it.cluster, rebind, volume));
    }
    if let Some(next) = restore_size(rebind, volume) {
        return next;
    }
    match claim {
        Some(rival) if rival.meta.terminating => free_the_name(it, rival),
        // The volume that this claim names is not bound to it, so deleting the claim releases nothing.
        Some(rival) if rival.is_lost() && rival.volume.as_ref() != Some(&rebind.volume) => {
            rival::stop_user(it, rival).unwrap_or_else(|| keep_data::delete_or_fail(it.cluster, rival))
        }
        Some(rival) if rival.volume.as_ref().is_some_and(|other| *other != rebind.volume) => {
            rival::remove(it, rival)
        }
        // The claim cannot bind to this volume, and would get an empty volume. The claim holds no data yet.
        Some(rival) if rival.volume.is_none() && rival.request > volume.size => {
            keep_data::delete_or_fail(it.cluster, rival)
        }
        Some(new) => await_binding(new, volume),
        // If the claim were created earlier, the PV controller's first attempt to bind it would meet a conflict.
        None if volume.phase() == Phase::Available => {
            let body = rebind.replacement(saved, it.cluster, &it.journal.id);
            Next::step(Step::Recreate { kind: Kind::PersistentVolumeClaim, name: rebind.claim.clone(), body })
        }
        None => Next::Wait(format!("pv/{} to become Available", rebind.volume)),
    }
}

pub(super) fn await_binding(claim: &Claim, volume: &Volume) -> Next {
    let (version, name) = (&claim.meta.version, claim.name());
    let waiting_for = format!("pvc/{name} to be bound to pv/{} again", volume.meta.name);
    let nudge = Next::edit(Edit::Nudge, &claim.meta, patches::annotation(marks::WAKE, Some(version)));
    nudge.after(BINDING, format!("unbound {} {version}", claim.meta.uid), waiting_for)
}

/// Stops the pods that keep the terminating claim, so that its name can be used again.
fn free_the_name(it: Replacement, old: &Claim) -> Next {
    // A replica that was scheduled just as its claim was deleted would keep the claim for ever.
    let has_replica =
        it.cluster.users(old.name()).any(|pod| !pod.ended && is_replaced_by_set(it.cluster, pod.name()));
    if has_replica
        && it.journal.goal.plans_rebind(old.name())
        && let Some(next) = rival::stop_user(it, old)
    {
        return next;
    }
    hold::evict_unheld(it.cluster, it.stop).unwrap_or_else(|| await_gone(it, old))
}

/// Waits for a terminating claim to disappear.
pub(super) fn await_gone(it: Replacement, claim: &Claim) -> Next {
    let (ended, running): (Vec<_>, Vec<_>) = it.cluster.users(claim.name()).partition(|pod| pod.ended);
    // A pod that has ended would keep the PVC protection finalizer on the claim for ever.
    let is_kept_by_ended_pods = !ended.is_empty() && running.iter().all(|pod| pod.node.is_none());
    let is_retained = keep_data::delete(it.cluster, claim).is_ok();
    if is_kept_by_ended_pods && is_retained && claim.meta.has_finalizer(PROTECTION) {
        return Next::edit(Edit::Unprotect, &claim.meta, patches::without_finalizer(&claim.meta, PROTECTION));
    }
    if running.is_empty() {
        return Next::Wait(format!("pvc/{} to be deleted", claim.name()));
    }
    let pods = listing(running.iter().map(|pod| pod.name()));
    Next::Wait(format!("pvc/{} to be deleted; {pods} still names it", claim.name()))
}

/// A `claimRef` without a UID reserves the volume for one claim name. Without a `claimRef`, any claim
/// could bind to the volume.
pub(super) fn reservation(cluster: &ClusterState, rebind: &Rebind, volume: &Volume) -> Value {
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

/// Returns what is left to do for a claim that is Bound, if a controller has created that claim first.
pub(super) fn complete(it: Replacement, rebind: &Rebind, volume: &Volume, new: &Claim) -> Option<Next> {
    if let Some(next) = restore_size(rebind, volume) {
        return Some(next);
    }
    if new.meta.is_marked(&it.journal.id) {
        return None;
    }
    // A claim that was made from a template lacks what people added to the old claim.
    let saved = rebind.saved.as_ref()?;
    let mut patch = json!({"metadata": {"labels": saved.text_map("/metadata/labels"), "annotations": saved.text_map("/metadata/annotations")}});
    patch["metadata"]["annotations"][marks::OPERATION] = json!(it.journal.id);
    Some(Next::edit(Edit::RestoreMetadata, &new.meta, patch))
}
