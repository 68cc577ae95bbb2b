//! Creates a claim on its volume, once the old claim has been deleted.
//!
//! ```text
//! free the name ► reserve the PV by name ► create ► Bound
//! ```

use serde_json::{Value, json};

use super::binding::{await_binding, reservation, restore_size};
use super::view::Replacement;
use super::{keep_data, rival};
use crate::journal::pod_stop::Rebind;
use crate::k8s::binding::Phase;
use crate::k8s::claim::Claim;
use crate::k8s::kind::Kind;
use crate::k8s::storage::Volume;
use crate::k8s::{marks, patches};
use crate::ops::hold::{self, is_replaced_by_set};
use crate::plan::next::Next;
use crate::plan::step::{Edit, Step};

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
    let is_ours = match volume.meta.annotation(marks::OPERATION) {
        None => volume.is_reserved_for(&it.cluster.namespace, claim),
        Some(operation) => {
            operation == it.journal.id && (it.journal.may_hold(claim, volume) || volume.is_unclaimed())
        }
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
    hold::evict_unheld(it.cluster, it.stop).unwrap_or_else(|| keep_data::await_gone(it, old))
}
