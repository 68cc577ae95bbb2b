//! Removes a claim that has the wanted name, but is on another volume.
//!
//! ```text
//! park the other PV ► stop the pod ► delete the other claim
//! ```
//! A pod may have written to the other volume, so that volume is kept too.

use super::keep_data;
use super::view::Replacement;
use crate::diagnose::restart::{pod_to_stop, stop_of, workload_pods};
use crate::journal::goal::JobName;
use crate::journal::pod_stop::Rebind;
use crate::k8s::claim::Claim;
use crate::k8s::parked::Parked;
use crate::k8s::patches;
use crate::ops::hold::{self};
use crate::ops::snapshot;
use crate::plan::next::Next;
use crate::plan::step::Edit;
use crate::text::note::Note;

/// Returns the next step towards deleting `rival`.
pub(super) fn remove(it: Replacement, rival: &Claim) -> Next {
    let (name, journal) = (rival.name(), it.journal);
    let Some(volume) = it.cluster.volume_of(rival).filter(|volume| volume.is_bound_to(rival)) else {
        let why = format!(
            "Your data is safe on the original volume, which is retained. Something else has created a new \
             pvc/{name} for another volume, and that claim is not Bound. If the new claim is not needed, \
             delete it"
        );
        return hold::fail_if_lasting(why, format!("the new pvc/{name} to be Bound"));
    };
    if let Some(why) = rival.foreign_finalizer() {
        return Next::fail(why);
    }
    if let Some(next) = snapshot::await_deletable([rival]).or_else(|| adopt_user(it, name)) {
        return next;
    }
    let other = &volume.meta.name;
    let is_planned =
        journal.goal.claim(name).is_some_and(|wanted| wanted.uid.as_ref() == Some(&rival.meta.uid));
    if !journal.progress.parked.contains_key(other) {
        return Next::record(journal, |progress| {
            progress.parked.insert(other.clone(), name.to_owned());
            if !is_planned {
                progress.remarks.push(format!(
                    "Something else created pvc/{name} on pv/{other} meanwhile. That volume is parked, with \
                     whatever was written to it"
                ));
            }
        });
    }
    if !volume.meta.is_marked(&journal.id) || !volume.is_retained() {
        let sign = match journal.goal.job {
            _ if !is_planned => "its claim was created while the claim's own volume was being bound again",
            JobName::Restore => "the volume holds the data as it was before its claim was restored",
            JobName::Recover => "its claim was bound to another volume with recover --volume",
            _ => "its claim was given the volume of another claim",
        };
        let mut patch = patches::retain(volume, &journal.id);
        keep_data::parking_mark(it, volume, name, sign).add_to(&mut patch);
        return Next::edit(Edit::Retain, &volume.meta, patch);
    }
    stop_user(it, rival).unwrap_or_else(|| keep_data::delete_or_fail(it.cluster, rival))
}

/// Stops the replica that runs on the claim, and returns `None` once no replica does. A Deployment's pod is
/// evicted only after the claim is deleted.
pub(super) fn stop_user(it: Replacement, claim: &Claim) -> Option<Next> {
    adopt_user(it, claim.name()).or_else(|| hold::stop(it.cluster, it.journal, it.stop))
}

/// Adds a pod that has begun to use the claim to the pods that are stopped.
pub(super) fn adopt_user(it: Replacement, claim: &str) -> Option<Next> {
    let Replacement { cluster, journal, stop, .. } = it;
    let user = workload_pods(cluster, claim).find(|pod| pod.node.is_some() && !stop.stops(pod))?;
    if user.meta.terminating {
        return Some(Next::Wait(format!("pod/{} to stop", user.name())));
    }
    let mut repaired = journal.goal.reconnected_claims();
    repaired.extend(stop.pods.iter().map(|pod| pod.name.as_str()));
    let stopped = if journal.goal.stops_pods_together() {
        stop_of(cluster, user, claim, &repaired).map(Some)
    } else {
        pod_to_stop(cluster, claim, &repaired)
    };
    let situation =
        format!("pod/{} must stop before pvc/{claim} can get its volume, which is retained", user.name());
    Some(match stopped {
        Err(why) => hold::fail_if_lasting(
            why.prefixed(format!("{situation}. ")),
            format!("a safe moment to delete pvc/{claim}"),
        ),
        Ok(_) if !journal.goal.allow_restart => {
            let consent = journal.resume_command().arg("--allow-restart");
            Next::fail(Note::new(situation).suggest("To stop the pod and go on", consent))
        }
        Ok(pod) => Next::record(journal, |progress| {
            progress.amend_pod_stop(|stop| {
                stop.pods.retain(|earlier| earlier.claim != claim || hold::live(cluster, earlier).is_some());
                stop.pods.extend(pod);
            })
        }),
    })
}

/// Removes the operation's mark from each volume that the claim has left. The volume stays parked.
pub(super) fn leave_parked(it: Replacement, rebind: &Rebind) -> Option<Next> {
    let left = it.journal.progress.parked.iter().filter(|(_, claim)| **claim == rebind.claim);
    let mut volumes = left.filter_map(|(name, _)| it.cluster.volumes.get(name));
    let volume =
        volumes.find(|volume| volume.meta.is_marked(&it.journal.id) && Parked::on(volume).is_some())?;
    Some(Next::edit(Edit::LeaveParked, &volume.meta, patches::leave_parked()))
}
