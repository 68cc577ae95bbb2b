//! Gets a new volume through a temporary claim, and gives that volume up again if it is not used.
//!
//! A new PersistentVolume is no proof of new storage. The claim can bind a volume that exists already, and a
//! provisioner can hand out a directory that another volume has. So the volume is retained at once, and is
//! deleted only if it is known to share nothing.

use std::time::Duration;

use super::view::Replacement;
use super::{existing, keep_data};
use crate::diagnose::unbound::provisioning_error;
use crate::journal::pod_stop::Rebind;
use crate::journal::temporary_claim::temporary_claim;
use crate::k8s::binding::Phase;
use crate::k8s::claim::Claim;
use crate::k8s::kind::Kind;
use crate::k8s::parked::Parked;
use crate::k8s::storage::{ReclaimPolicy, Volume};
use crate::k8s::{marks, patches};
use crate::plan::next::Next;
use crate::plan::step::{Edit, Step};

/// A provisioner tries several times in this period.
const PROVISIONING: Duration = Duration::from_secs(30);
/// The PV controller, the scheduler and a provisioner of directories each act well within this time.
const BINDING: Duration = Duration::from_secs(5);
/// A mover on a node that is down never goes, and keeps its claim. This is shorter than the time that a run
/// allows for stopping.
const CLEANUP: Duration = Duration::from_secs(15);

/// Creates the temporary claim, and checks and retains its volume as soon as it has one.
pub(super) fn provision(it: Replacement, rebind: &Rebind) -> Option<Next> {
    let name = &rebind.claim;
    let Some(temporary) = it.donor(rebind) else {
        let body = temporary_claim(&it.journal.id, &it.journal.goal, &existing::model_of(it.cluster, name))?;
        return Some(Next::step(Step::Create(vec![(Kind::PersistentVolumeClaim, body)])));
    };
    if temporary.meta.terminating {
        return Some(Next::fail(format!(
            "pvc/{}, which holds the new volume of pvc/{name}, was deleted",
            temporary.name()
        )));
    }
    let volume = it.cluster.volume_of(temporary)?;
    if volume.claim_uid().is_some_and(|uid| uid != temporary.meta.uid) {
        return Some(Next::fail(format!(
            "Another claim has taken pv/{}, which was planned for pvc/{name}",
            volume.meta.name
        )));
    }
    if !volume.is_retained() && volume.claim_uid().is_some() {
        return Some(Next::edit(Edit::Retain, &volume.meta, patches::retain_unmarked(volume)));
    }
    if volume.is_directory() && !it.journal.progress.unstored.needs_all_volumes {
        return Some(watch_all_volumes(it));
    }
    why_unfit(it, rebind, volume).map(Next::fail)
}

fn why_unfit(it: Replacement, rebind: &Rebind, volume: &Volume) -> Option<String> {
    let (claim, name) = (&rebind.claim, &volume.meta.name);
    if let Some(other) = sharer_of(it, volume) {
        return Some(format!(
            "The new volume pv/{name} shares its storage with pv/{}, so pvc/{claim} cannot move there. Use a \
             StorageClass that gives each volume a directory of its own",
            other.meta.name
        ));
    }
    let node = it.cluster.nodes.get(it.journal.goal.destination_of(claim)?.node.as_ref()?)?;
    (!node.reaches(volume)).then(|| {
        format!(
            "The new volume pv/{name} cannot be used on {}, so pvc/{claim} cannot move there. Use a \
             StorageClass with the volumeBindingMode WaitForFirstConsumer",
            node.name()
        )
    })
}

fn sharer_of<'a>(it: Replacement<'a>, volume: &Volume) -> Option<&'a Volume> {
    it.cluster.volumes.values().find(|other| volume.shares_storage_with(other))
}

fn watch_all_volumes(it: Replacement) -> Next {
    Next::record(it.journal, |progress| progress.unstored.needs_all_volumes = true)
}

/// Waits, and fails if the provisioner keeps refusing the temporary claim meanwhile.
pub(super) fn wait(it: Replacement, rebind: &Rebind, what: String) -> Next {
    let unbound = it.donor(rebind).filter(|temporary| !temporary.bound);
    let Some((temporary, error)) =
        unbound.and_then(|claim| Some((claim, provisioning_error(it.cluster, claim)?)))
    else {
        return Next::Wait(what);
    };
    let advice = if it.journal.goal.copies(&rebind.claim) {
        "Once that is fixed, or with another --class or --to-node, run migrate again. It skips the claims that have moved"
    } else {
        "No pod was stopped. Once that is fixed, run the command again"
    };
    let why = format!("The new volume for pvc/{} cannot be provisioned: {error}. {advice}", rebind.claim);
    Next::fail(why).after(PROVISIONING, temporary.meta.uid.clone(), what)
}

/// Makes the volumes from their snapshots, all at once. Returns `None` once the journal names them all.
pub(super) fn restore(it: Replacement) -> Option<Next> {
    it.each(provision).or_else(|| {
        it.each(|it, rebind| {
            let temporary = it.donor(rebind)?;
            let Some(volume) = it.cluster.volume_of(temporary).filter(|volume| volume.is_bound_to(temporary)) else {
                return Some(wait(it, rebind, format!("the snapshot of pvc/{} to be restored to a new volume", rebind.claim)));
            };
            // The PV controller ignores the dataSource when it binds an Available volume.
            if !volume.is_made_for(temporary) {
                return Some(Next::fail(format!(
                    "Kubernetes has bound the Available pv/{} in place of restoring the snapshot of pvc/{}. That \
                     volume is parked now, so run the command again",
                    volume.meta.name, rebind.claim
                )));
            }
            let restored = existing::rebind_to(it.cluster, &rebind.claim, volume);
            (*rebind != restored).then(|| it.amend(rebind, |rebind| *rebind = restored.clone()))
        })
    })
}

/// Deletes the temporary claims. Their volumes go with them, or are parked.
pub(super) fn discard(it: Replacement) -> Option<Next> {
    // A volume names its claim before the claim names the volume, so only a list of all volumes shows the link.
    if !it.journal.progress.unstored.needs_all_volumes {
        return Some(watch_all_volumes(it));
    }
    it.each(discard_one).or_else(|| release_bystander(it))
}

fn discard_one(it: Replacement, rebind: &Rebind) -> Option<Next> {
    let name = it.journal.donor_of(&rebind.claim)?;
    let temporary = it.donor(rebind);
    let volumes =
        it.cluster.volumes.values().filter(|volume| volume.is_reserved_for(&it.cluster.namespace, &name));
    let mut is_bound = false;
    for volume in volumes {
        let own = temporary.filter(|claim| volume.claim_uid() == Some(&claim.meta.uid));
        is_bound |= own.is_some();
        if let Some(next) = dispose(it, rebind, volume, own) {
            return Some(next);
        }
    }
    let temporary = temporary.filter(|claim| !claim.meta.terminating)?;
    // The movers' Secret and NetworkPolicy go with the temporary claim, which owns them.
    let object = temporary.meta.object_version();
    let remove = Next::step(Step::Remove { kind: Kind::PersistentVolumeClaim, object, at_once: false });
    if is_bound {
        return Some(remove);
    }
    // The claim can bind any of these volumes up to the moment at which it is gone.
    let at_risk = it.cluster.volumes.values().filter(|volume| {
        volume.phase() == Phase::Available
            && volume.is_unclaimed()
            && !volume.is_retained()
            && volume.class() == temporary.class
    });
    let retain =
        |volume: &Volume| Step::edit(Edit::Retain, &volume.meta, patches::retain(volume, &it.journal.id));
    let is_being_provisioned =
        temporary.provisioner().is_some() && provisioning_error(it.cluster, temporary).is_none();
    let period = if is_being_provisioned { BINDING } else { Duration::ZERO };
    let waiting_for = format!("pvc/{name} to show which volume it gets");
    Next::all(at_risk.map(retain)).or(Some(remove.after(
        period,
        format!("binding {}", temporary.meta.uid),
        waiting_for,
    )))
}

/// Returns the write that prepares a volume for the deletion of the temporary claim, if one is left.
fn dispose(it: Replacement, rebind: &Rebind, volume: &Volume, temporary: Option<&Claim>) -> Option<Next> {
    let is_ours = volume.meta.is_marked(&it.journal.id) || volume.original_policy().is_some();
    if Parked::on(volume).is_some() || (temporary.is_none_or(|claim| claim.meta.terminating) && !is_ours) {
        return None;
    }
    let policy = volume.original_policy().unwrap_or(volume.policy);
    let sign = match temporary {
        Some(claim) if !volume.is_made_for(claim) => {
            "the volume existed before the operation that was given up"
        }
        Some(claim) if !is_known_apart(it, volume, claim) => {
            "the volume may share its storage with another one"
        }
        Some(claim) if policy != ReclaimPolicy::Retain && !claim.meta.terminating => {
            let patch = patches::unretain(Some(policy));
            return is_ours.then(|| Next::edit(Edit::RestorePolicy, &volume.meta, patch));
        }
        // The mark lets `prune` delete the volume.
        _ => "the volume was meant for an operation that was given up",
    };
    Some(park(it, volume, keep_data::parking_mark(it, volume, &it.journal.donor_of(&rebind.claim)?, sign)))
}

fn is_known_apart(it: Replacement, volume: &Volume, temporary: &Claim) -> bool {
    let was_found_empty = temporary.meta.annotation(marks::ACCEPTED).is_some();
    sharer_of(it, volume).is_none() && (was_found_empty || !volume.has_reusable_path())
}

pub(super) fn park(it: Replacement, volume: &Volume, mark: Parked) -> Next {
    let remark = format!("pv/{} is parked, because {}", volume.meta.name, mark.evidence.signs.join("; "));
    if !it.journal.progress.remarks.contains(&remark) {
        return Next::record(it.journal, |progress| progress.remarks.push(remark));
    }
    Next::edit(Edit::Park, &volume.meta, patches::park_and_unmark(&mark))
}

/// Gives an Available volume its policy back, once no temporary claim can bind it any more.
fn release_bystander(it: Replacement) -> Option<Next> {
    let is_own = |name: &String| it.journal.progress.marked_volumes().any(|own| own == name);
    let mut volumes = it.cluster.volumes.values();
    let volume =
        volumes.find(|volume| volume.meta.is_marked(&it.journal.id) && !is_own(&volume.meta.name))?;
    if let Some(temporary) =
        it.stop.rebinds.iter().find_map(|rebind| it.donor(rebind)).filter(|claim| !claim.bound)
    {
        return Some(Next::Wait(format!("pvc/{} to be deleted", temporary.name())));
    }
    // A volume that another claim has bound and left meanwhile stays retained.
    let policy = if matches!(volume.phase(), Phase::Available | Phase::Bound) {
        volume.original_policy()
    } else {
        None
    };
    let restore = Next::edit(Edit::RestorePolicy, &volume.meta, patches::unretain(policy));
    Some(restore.after(
        BINDING,
        format!("discarded {}", it.journal.id),
        "a late binding of the temporary claim",
    ))
}

/// Delays `then` for a while if a temporary claim is still there.
pub(super) fn await_discarded(it: Replacement, then: Next) -> Next {
    match it.stop.rebinds.iter().find_map(|rebind| it.donor(rebind)).filter(|claim| claim.meta.terminating) {
        Some(claim) => then.after(
            CLEANUP,
            format!("discarded {}", claim.meta.uid),
            format!("pvc/{} to be deleted", claim.name()),
        ),
        None => then,
    }
}
