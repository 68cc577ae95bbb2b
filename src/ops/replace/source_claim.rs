//! Lets a mover read a volume whose claim is gone, through a second temporary claim.
//!
//! Only a deleted claim keeps a Deployment's next pod from starting, and no mover can mount a deleted claim. If
//! the volume allows no second mount, no mover could mount the claim beforehand either.

use super::view::Replacement;
use super::{binding, keep_data};
use crate::journal::copy::source_name;
use crate::journal::pod_stop::Rebind;
use crate::journal::temporary_claim::source_claim;
use crate::k8s::binding::Phase;
use crate::k8s::claim::Claim;
use crate::k8s::kind::Kind;
use crate::k8s::patches;
use crate::plan::next::Next;
use crate::plan::step::{Edit, Step};

pub(super) fn find<'a>(it: Replacement<'a>, rebind: &Rebind) -> Option<&'a Claim> {
    let claim = it.cluster.claims.get(&source_name(&it.journal.id, &rebind.claim))?;
    claim.meta.is_marked(&it.journal.id).then_some(claim)
}

pub(super) fn is_needed(it: Replacement, rebind: &Rebind) -> bool {
    if it.stop.has_hold() || it.rebound_claim(rebind).is_some() {
        return false;
    }
    match find(it, rebind) {
        Some(claim) => !claim.meta.terminating,
        None => it.volume_copy(rebind).is_some_and(|mover| mover.has_skipped_live_pass(it.cluster)),
    }
}

/// Returns `None` once the old volume is bound to the second claim, or needs none.
pub(super) fn open(it: Replacement, rebind: &Rebind) -> Option<Next> {
    if !is_needed(it, rebind) {
        return None;
    }
    if let Some(old) = it.old_claim(rebind) {
        return Some(keep_data::await_gone(it, old));
    }
    let name = source_name(&it.journal.id, &rebind.claim);
    let Some(volume) = it.marked_volume(rebind).filter(|volume| it.journal.may_hold(&rebind.claim, volume))
    else {
        return Some(Next::fail(format!(
            "Something else has taken pv/{}, which holds the data of pvc/{}",
            rebind.volume, rebind.claim
        )));
    };
    if let Some(claim) = find(it, rebind) {
        return (!volume.is_bound_to(claim)).then(|| binding::await_binding(claim, volume));
    }
    if !volume.is_reserved_for(&it.cluster.namespace, &name) || volume.phase() == Phase::Released {
        let patch = patches::claim_reference(&it.cluster.namespace, &name, None);
        return Some(Next::edit(Edit::Reserve, &volume.meta, patch));
    }
    if volume.phase() != Phase::Available {
        return Some(Next::Wait(format!("pv/{} to become Available", rebind.volume)));
    }
    let body = source_claim(&it.journal.id, rebind)?;
    Some(Next::step(Step::Create(vec![(Kind::PersistentVolumeClaim, body)])))
}

/// Deletes the second claim, and leaves the volume as its own claim had left it. The movers must go first.
pub(super) fn close(it: Replacement, rebind: &Rebind) -> Option<Next> {
    if let Some(claim) = find(it, rebind) {
        return keep_data::delete_holder(it, rebind, claim);
    }
    let (volume, namespace) = (it.marked_volume(rebind)?, &it.cluster.namespace);
    if !volume.is_reserved_for(namespace, &source_name(&it.journal.id, &rebind.claim)) {
        return None;
    }
    let patch = patches::claim_reference(namespace, &rebind.claim, Some(&rebind.uid));
    Some(Next::edit(Edit::Unreserve, &volume.meta, patch))
}
