//! Holds every write of a replacement that could destroy a volume, with the conditions that make it safe.
//!
//! - A bound claim is deleted only in [`delete`], once its volume has been read back as `Retain`.
//! - The old policy returns only in [`unretain`], while the volume is Bound to a claim that stays.
//! - A volume that its claim leaves is parked.

use std::time::Duration;

use serde_json::json;

use super::binding;
use super::view::{Replacement, Source};
use crate::diagnose::deleted_claim::is_going;
use crate::diagnose::restart::workload_pods;
use crate::journal::Journal;
use crate::journal::goal::JobName;
use crate::journal::pod_stop::Rebind;
use crate::k8s::body::Body;
use crate::k8s::claim::{Claim, PROTECTION};
use crate::k8s::cluster_state::ClusterState;
use crate::k8s::parked::{self, Evidence, Parked, ParkedBy, Usage};
use crate::k8s::storage::Volume;
use crate::k8s::{marks, patches};
use crate::ops::hold;
use crate::plan::next::{Halt, Next};
use crate::plan::step::{Edit, Step};
use crate::text::note::{Note, listing};

/// The PV controller looks at every volume each 15 s, even if it has missed the deletion of a claim.
const RELEASE_LAG: Duration = Duration::from_secs(20);

/// Deletes the claim, unless that could erase its volume.
pub(super) fn delete(cluster: &ClusterState, claim: &Claim) -> Result<Step, String> {
    let volume = cluster.volume_of(claim);
    let is_another_claims = volume.and_then(Volume::claim_uid).is_some_and(|uid| uid != claim.meta.uid);
    let has_no_volume = claim.volume.is_none() || claim.is_lost() || (!claim.bound && is_another_claims);
    if !has_no_volume && !volume.is_some_and(Volume::is_retained) {
        return Err(format!(
            "pvc/{} is not deleted, because its volume does not have the policy Retain",
            claim.name()
        ));
    }
    Ok(Step::DeleteClaim { claim: claim.meta.object_version() })
}

pub(super) fn delete_or_fail(cluster: &ClusterState, claim: &Claim) -> Next {
    delete(cluster, claim).map_or_else(Next::fail, Next::step)
}

/// Unmarks the volume. The old policy returns only if the volume is Bound to a claim that is not being deleted.
pub(super) fn unretain(volume: &Volume, claim: Option<&Claim>) -> Step {
    let object = volume.meta.object_version();
    if claim.is_some_and(|claim| volume.is_bound_to(claim) && !claim.meta.terminating) {
        let policy = volume.original_policy().or(Parked::on(volume).map(|mark| mark.policy));
        return Step::Edit { edit: Edit::RestorePolicy, object, patch: patches::unretain(policy) };
    }
    Step::Edit { edit: Edit::LeaveRetained, object, patch: patches::unretain(None) }
}

/// Returns `None` once the claim's volume has been read back as `Retain`, and the claim is marked.
pub(super) fn retain(it: Replacement, rebind: &Rebind) -> Option<Next> {
    let (claim, id) = (it.intact_claim(rebind)?, &it.journal.id);
    let Rebind { claim: name, volume: volume_name, .. } = rebind;
    let is_its_own = |volume: &&Volume| volume.is_bound_to(claim) || is_reserved_ahead(it, volume, claim);
    let Some(volume) = it.volume(rebind).filter(is_its_own).filter(|volume| !volume.meta.terminating) else {
        return Some(Next::fail(format!(
            "pv/{volume_name} is no longer bound to pvc/{name}, or is being deleted"
        )));
    };
    if !volume.meta.is_marked(id) {
        return Some(Next::edit(Edit::Retain, &volume.meta, patches::retain(volume, id)));
    }
    if !volume.is_retained() {
        return Some(Next::fail(format!(
            "Something set the reclaim policy of pv/{volume_name} back from Retain"
        )));
    }
    let mark = patches::annotation(marks::OPERATION, Some(id));
    (!claim.meta.is_marked(id)).then(|| Next::edit(Edit::MarkClaim, &claim.meta, mark))
}

/// Whether the volume is reserved for the next claim of the same name while the old claim still names the
/// volume. The old claim then shows as Lost.
fn is_reserved_ahead(it: Replacement, volume: &Volume, old: &Claim) -> bool {
    volume.meta.is_marked(&it.journal.id)
        && old.volume.as_ref() == Some(&volume.meta.name)
        && volume.is_reserved_for(&it.cluster.namespace, old.name())
        && volume.claim_uid().is_none()
}

/// Saves the old claim in the journal, and deletes it. Returns `None` once the claim is terminating or gone.
pub(super) fn delete_claim(it: Replacement, rebind: &Rebind) -> Option<Next> {
    let claim = it.intact_claim(rebind)?;
    if let Some(other) = workload_pods(it.cluster, claim.name()).find(|pod| !it.stop.stops(pod)) {
        let why = format!("pod/{} has started to use pvc/{}", other.name(), claim.name());
        return Some(Next::Stop(Halt::keeping_work(it.journal, Note::new(why))));
    }
    if let Some(why) = claim.why_not_replaceable() {
        return Some(Next::fail(why));
    }
    if let Some(wait) = hold::await_snapshots(it.cluster, it.stop) {
        return Some(wait);
    }
    if rebind.saved != Some(Rebind::capture(claim)) {
        return Some(save(it, rebind, claim));
    }
    // Without a held pod, a controller can create the claim at any moment after the delete. The volume is then
    // reserved first, so that such a claim gets this volume and not an empty one. A copy's movers keep the old
    // claim from going until its next volume is chosen.
    let volume = it.volume(rebind)?;
    if it.source == Source::SameVolume && !it.stop.has_hold() && volume.claim_uid().is_some() {
        let patch = binding::reservation(it.cluster, rebind, volume);
        return Some(Next::edit(Edit::ReserveAhead, &volume.meta, patch));
    }
    Some(delete_or_fail(it.cluster, claim))
}

pub(super) fn save(it: Replacement, rebind: &Rebind, claim: &Claim) -> Next {
    it.amend(rebind, |rebind| rebind.saved = Some(Rebind::capture(claim)))
}

/// Deletes the claim that holds the next volume. Returns `None` once that claim is gone.
pub(super) fn delete_donor(it: Replacement, rebind: &Rebind) -> Option<Next> {
    rebind.saved.as_ref()?;
    let donor = it.donor(rebind).filter(|donor| donor.volume.as_ref() == Some(&rebind.volume))?;
    delete_holder(it, rebind, donor)
}

/// Deletes a claim of another name that has the volume, and waits until that claim is gone.
pub(super) fn delete_holder(it: Replacement, rebind: &Rebind, holder: &Claim) -> Option<Next> {
    // Only the mark on the volume proves that this operation has taken the volume.
    let volume = it.marked_volume(rebind)?;
    if !volume.is_retained() {
        return Some(Next::edit(Edit::RetainAgain, &volume.meta, patches::retain(volume, &it.journal.id)));
    }
    if holder.meta.terminating {
        return Some(await_gone(it, holder));
    }
    Some(delete_or_fail(it.cluster, holder))
}

/// Waits for a terminating claim to disappear.
pub(super) fn await_gone(it: Replacement, claim: &Claim) -> Next {
    let (ended, running): (Vec<_>, Vec<_>) = it.cluster.users(claim.name()).partition(|pod| pod.ended);
    // A pod that has ended would keep the PVC protection finalizer on the claim for ever.
    let is_kept_by_ended_pods = !ended.is_empty() && running.iter().all(|pod| pod.node.is_none());
    let is_retained = delete(it.cluster, claim).is_ok();
    if is_kept_by_ended_pods && is_retained && claim.meta.has_finalizer(PROTECTION) {
        return Next::edit(Edit::Unprotect, &claim.meta, patches::without_finalizer(&claim.meta, PROTECTION));
    }
    if running.is_empty() {
        return Next::Wait(format!("pvc/{} to be deleted", claim.name()));
    }
    let pods = listing(running.iter().map(|pod| pod.name()));
    Next::Wait(format!("pvc/{} to be deleted; {pods} still names it", claim.name()))
}

/// Removes the operation's marks, once the old claim is known to stay or the new claim is Bound.
pub(super) fn restore_policy(it: Replacement, rebind: &Rebind) -> Option<Next> {
    let (old, new, volume) = (it.intact_claim(rebind), it.rebound_claim(rebind), it.marked_volume(rebind));
    if let (Some(old), Some(volume)) = (old, volume) {
        if is_reserved_ahead(it, volume, old) {
            let patch = json!({"spec": {"claimRef": {"uid": old.meta.uid}}});
            return Some(Next::edit(Edit::Unreserve, &volume.meta, patch));
        }
        if volume.claim_uid() == Some(&old.meta.uid) && !volume.is_bound_to(old) {
            return Some(binding::await_binding(old, volume));
        }
    }
    // Unmarking changes the claim's version, so a delete that is still in flight can no longer succeed.
    let has_marks =
        |claim: &&Claim| claim.meta.is_marked(&it.journal.id) || claim.meta.annotation(marks::WAKE).is_some();
    if let Some(old) = old.filter(has_marks) {
        return Some(Next::edit(Edit::UnmarkClaim, &old.meta, patches::unmark_only()));
    }
    let Some(volume) = volume else {
        let owners = rebind.saved.as_ref().map(|saved| saved.managed_fields()).unwrap_or_default();
        return new
            .filter(has_marks)
            .map(|new| Next::edit(Edit::UnmarkClaim, &new.meta, patches::unmark(owners)));
    };
    if let Some(next) = new.and_then(|new| binding::complete(it, rebind, volume, new)) {
        return Some(next);
    }
    match old.or(new) {
        Some(claim) if !is_going(it.cluster, claim) => Some(Next::step(unretain(volume, Some(claim)))),
        _ if volume.claim_uid().is_none() => Some(Next::step(unretain(volume, None))),
        _ => Some(park_abandoned(it, rebind, volume)),
    }
}

/// Parks a volume whose claim something else is deleting, as a scale-down under `whenScaled: Delete` does.
fn park_abandoned(it: Replacement, rebind: &Rebind, volume: &Volume) -> Next {
    let (name, claim) = (&volume.meta.name, &rebind.claim);
    if !it.journal.progress.parked.contains_key(name) {
        return Next::record(it.journal, |progress| _ = progress.parked.insert(name.clone(), claim.clone()));
    }
    let mark = parking_mark(it, volume, claim, "something else deleted its claim during the operation");
    Next::edit(Edit::Park, &volume.meta, patches::park_and_unmark(&mark))
}

/// Delays `then` until the parked volumes are Released, because `prune` and `status` go by that phase.
pub(super) fn await_parked(it: Replacement, then: Next) -> Next {
    for name in it.journal.progress.parked.keys() {
        let Some(volume) = it.cluster.volumes.get(name) else { continue };
        let mark = Parked::on(volume).filter(|mark| mark.operation == it.journal.id);
        let claim = it.cluster.claims.values().find(|claim| volume.is_bound_to(claim));
        // A claim that seemed to be going has stayed, as when the set is scaled up again at once.
        if let Some(claim) = claim.filter(|claim| !is_going(it.cluster, claim))
            && it.stop.rebinds.iter().any(|rebind| rebind.volume == *name && rebind.claim == claim.name())
        {
            return match mark {
                Some(_) => Next::step(unretain(volume, Some(claim))),
                None => Next::record(it.journal, |progress| _ = progress.parked.remove(name)),
            };
        }
        if mark.is_some_and(|mark| mark.is_still_bound(volume)) {
            return then.after(RELEASE_LAG, format!("bound {name}"), format!("pv/{name} to be Released"));
        }
    }
    then
}

/// Returns the mark for a volume that may hold data. `sign` says why the volume is parked.
pub(super) fn parking_mark(it: Replacement, volume: &Volume, claim: &str, sign: &str) -> Parked {
    let pod = it.stop.pods.iter().find(|pod| pod.claim == claim).or(it.stop.pods.first());
    let evidence = Evidence { usage: Usage::MayHoldData, signs: vec![sign.into()] };
    let claim_uid = volume.claim_uid().unwrap_or_default();
    mark(it.journal, (claim, claim_uid), volume, pod.map_or("", |pod| &pod.name), evidence)
}

pub(crate) fn mark(
    journal: &Journal,
    (claim, claim_uid): (&str, &str),
    volume: &Volume,
    pod: &str,
    evidence: Evidence,
) -> Parked {
    Parked {
        format_version: parked::FORMAT_VERSION,
        operation: journal.id.clone(),
        namespace: journal.workload.namespace.clone(),
        claim: claim.to_owned(),
        claim_uid: claim_uid.to_owned(),
        pod: pod.to_owned(),
        parked_at: journal.started_at,
        evidence,
        policy: volume.original_policy().unwrap_or(volume.policy),
        delete_unused: false,
        may_share_storage: false,
        parked_by: match journal.goal.job {
            JobName::Rollback => ParkedBy::Rollback,
            JobName::Migrate => ParkedBy::Migration,
            JobName::Restore => ParkedBy::Restore,
            JobName::Rename | JobName::Apply => ParkedBy::Rename,
            JobName::Resize | JobName::Recover | JobName::Snapshot => ParkedBy::Recovery,
        },
    }
}
