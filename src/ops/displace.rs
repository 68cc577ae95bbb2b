//! Puts a replica back on its own volume after something else has created its claim on another volume.
//!
//! ```text
//! park the other PV ► stop the pod ► delete the other claim ► the rest of the rebind
//! ```
//! The replica may have written to the other volume, so that volume is kept too.

use std::time::Duration;

use super::hold::{READINESS_LAG, live, stop};
use super::{park, snapshot};
use crate::diagnose::restart::pod_to_stop;
use crate::journal::Journal;
use crate::journal::pod_stop::{PodStop, Rebind};
use crate::k8s::claim::Claim;
use crate::k8s::cluster_state::ClusterState;
use crate::k8s::parked::{Evidence, Parked, ParkedBy, Usage};
use crate::k8s::patches;
use crate::k8s::pod::Pod;
use crate::k8s::storage::{ReclaimPolicy, Volume};
use crate::plan::next::{Halt, Next};
use crate::plan::step::{Edit, Step};
use crate::text::note::Note;

/// The PV controller looks at every volume each 15 s, even if it has missed the deletion of a claim.
const RELEASE_LAG: Duration = Duration::from_secs(20);

/// Returns the next step towards deleting `rival`, which has taken the name of a claim being re-created.
pub(crate) fn remove(cluster: &ClusterState, journal: &Journal, pod_stop: &PodStop, rival: &Claim) -> Next {
    let name = rival.name();
    let Some(volume) = cluster.volume_of(rival).filter(|volume| volume.is_bound_to(rival)) else {
        let why = format!(
            "Your data is safe on the original volume, which is retained. Something else has created a new \
             pvc/{name} for another volume, and that claim is not Bound. If the new claim is not needed, \
             delete it"
        );
        return Next::fail(&why).after(READINESS_LAG, why, format!("the new pvc/{name} to be Bound"));
    };
    if let Some(next) =
        rival.foreign_finalizer().map(Next::fail).or_else(|| snapshot::await_deletable([rival]))
    {
        return next;
    }
    if let Some(next) = adopt_user(cluster, journal, pod_stop, rival) {
        return next;
    }
    let other = &volume.meta.name;
    let is_planned =
        journal.goal.claim(name).is_some_and(|wanted| wanted.uid.as_ref() == Some(&rival.meta.uid));
    if !journal.progress.parked.contains_key(other) {
        return Next::record(journal, |progress| {
            progress.parked.insert(other.clone(), name.to_owned());
            progress.remarks.extend((!is_planned).then(|| {
                format!(
                    "Something else created pvc/{name} on pv/{other} meanwhile. That volume is parked, with \
                     whatever was written to it"
                )
            }));
        });
    }
    if !volume.meta.is_marked(&journal.id) || volume.policy != ReclaimPolicy::Retain {
        let signs = vec![match is_planned {
            true => "its claim was bound to another volume with recover --volume".into(),
            false => "its claim was created while the claim's own volume was being bound again".into(),
        }];
        let pod = cluster.users(name).next().map(Pod::name).unwrap_or_default();
        let mark = park::mark(
            journal,
            (&rival.meta.name, &rival.meta.uid),
            volume,
            pod,
            Evidence { usage: Usage::MayHoldData, signs },
            ParkedBy::Recovery,
        );
        let mut patch = patches::retain(volume, &journal.id);
        mark.add_to(&mut patch);
        return Next::edit(Edit::Retain, &volume.meta, patch);
    }
    stop_user(cluster, journal, pod_stop, rival)
        .unwrap_or_else(|| Next::step(Step::DeleteClaim { claim: rival.meta.object_version() }))
}

/// Stops the replica that runs on the claim, and returns `None` once no replica does. A Deployment's pod is
/// evicted only after the claim is deleted.
pub(crate) fn stop_user(
    cluster: &ClusterState,
    journal: &Journal,
    pod_stop: &PodStop,
    claim: &Claim,
) -> Option<Next> {
    adopt_user(cluster, journal, pod_stop, claim).or_else(|| {
        let stopped = pod_stop.pod.as_ref().filter(|_| pod_stop.has_hold())?;
        stop(
            cluster,
            journal,
            stopped,
            live(cluster, stopped).filter(|pod| !pod.meta.terminating || pod.release_command().is_some())?,
        )
    })
}

/// Records a pod that has begun to use the claim as the pod of this pod stop.
fn adopt_user(cluster: &ClusterState, journal: &Journal, pod_stop: &PodStop, claim: &Claim) -> Option<Next> {
    let name = claim.name();
    let is_known = |uid: &str| pod_stop.pod.as_ref().is_some_and(|pod| pod.uid == uid);
    let user = cluster
        .users(name)
        .find(|pod| pod.node.is_some() && !pod.ended && pod.mover.is_none() && !is_known(&pod.meta.uid))?;
    let situation = format!(
        "pod/{} must stop before pvc/{name} can return to its own volume, which is retained",
        user.name()
    );
    Some(match pod_to_stop(cluster, name, &journal.goal.reconnected_claims()) {
        _ if user.meta.terminating => Next::Wait(format!("pod/{} to stop", user.name())),
        Err(why) => Next::fail(format!("{situation}. {why}")).after(
            READINESS_LAG,
            why,
            format!("a safe moment to delete pvc/{name}"),
        ),
        Ok(_) if !journal.goal.allow_restart => {
            let consent = journal.resume_command().arg("--allow-restart");
            Next::Stop(Halt::Failed(Note::new(situation).suggest("To stop the pod and go on", consent)))
        }
        Ok(pod) => {
            Next::record(journal, |progress| progress.pod_stop = Some(PodStop { pod, ..pod_stop.clone() }))
        }
    })
}

/// Removes the operation's mark from each volume that the claim has left. The volume stays parked.
pub(crate) fn leave_parked(
    cluster: &ClusterState,
    journal: &Journal,
    _: &PodStop,
    rebind: &Rebind,
) -> Option<Next> {
    let left = journal.progress.parked.iter().filter(|(_, claim)| **claim == rebind.claim);
    let mut volumes = left.filter_map(|(name, _)| cluster.volumes.get(name));
    let volume = volumes.find(|volume| volume.meta.is_marked(&journal.id) && Parked::on(volume).is_some())?;
    Some(Next::edit(Edit::LeaveParked, &volume.meta, patches::leave_parked()))
}

/// Delays `then` until the parked volumes are Released, because `prune` and `status` go by that phase.
pub(crate) fn await_released(cluster: &ClusterState, journal: &Journal, then: Next) -> Next {
    let mut volumes = journal.progress.parked.keys().filter_map(|name| cluster.volumes.get(name));
    let is_due = |volume: &&Volume| {
        Parked::on(volume).is_some_and(|mark| {
            mark.is_still_bound(volume) && cluster.claims.values().all(|it| it.meta.uid != mark.claim_uid)
        })
    };
    match volumes.find(is_due).map(|volume| &volume.meta.name) {
        Some(name) => then.after(RELEASE_LAG, format!("bound {name}"), format!("pv/{name} to be Released")),
        None => then,
    }
}
