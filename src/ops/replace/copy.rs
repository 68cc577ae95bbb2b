//! Fills the claims' next volumes with a verified copy.
//!
//! ```text
//! live pass ► stop the pod ► last pass ► delete the claims ► check that no pod came ► commit
//! ```
//! The choice between the two volumes is made only once a claim is being deleted, because no pod can start on
//! such a claim. Without a held pod, nothing else keeps pods away, so the claim is deleted before the last pass.

use super::view::{Replacement, Source};
use super::{keep_data, new_volume, source_claim};
use crate::copy_pods::{CopyStep, Pass, TargetVerdict, VolumeCopy, may_write};
use crate::diagnose::deleted_claim::is_going;
use crate::diagnose::restart::{Readiness, pod_to_stop};
use crate::journal::pod_stop::{PodStop, Rebind};
use crate::journal::progress::LastPass;
use crate::k8s::kind::Kind;
use crate::k8s::parked::Parked;
use crate::k8s::pod::Pod;
use crate::k8s::storage::Volume;
use crate::k8s::{marks, patches};
use crate::ops::hold;
use crate::plan::next::Next;
use crate::plan::step::{Edit, Step};

pub(super) fn mover_of(it: Replacement, rebind: &Rebind) -> Option<VolumeCopy> {
    let mover = it.volume_copy(rebind)?;
    Some(match source_claim::find(it, rebind) {
        Some(claim) => mover.through(claim.name()),
        None => mover,
    })
}

pub(super) fn is_committed(it: Replacement) -> bool {
    it.journal.progress.copying.as_ref().is_some_and(|copying| !copying.switched.is_empty())
}

pub(super) fn is_by_rsync(it: Replacement) -> bool {
    it.journal.progress.copying.as_ref().is_some_and(|copying| copying.is_by_rsync)
}

/// Fails if something else is deleting the claim, as a scale-down under `whenScaled: Delete` does.
pub(super) fn require_source(it: Replacement, rebind: &Rebind) -> Option<Next> {
    let is_there = match it.intact_claim(rebind).or(it.rebound_claim(rebind)) {
        Some(claim) => !is_going(it.cluster, claim),
        None => rebind.saved.is_some() && !it.journal.progress.parked.contains_key(&rebind.volume),
    };
    let Rebind { claim, volume, .. } = rebind;
    (it.source == Source::Copy && !is_there && !is_committed(it)).then(|| {
        Next::fail(format!(
            "pvc/{claim} was deleted during the copy, or goes with a replica that was scaled down. Its data is \
             kept on pv/{volume}"
        ))
    })
}

/// Whether the pod must run on its old volumes once more before the copy can be finished.
pub(super) fn must_start_again(it: Replacement) -> bool {
    // No mover can start on a claim that is being deleted.
    let is_out_of_reach = |rebind: &Rebind| {
        let readers = mover_of(it, rebind).map(|mover| mover.pods(it.cluster)).unwrap_or_default();
        let is_mounted = readers.iter().any(|pod| pod.names(&rebind.claim) && !pod.meta.terminating);
        let is_readable =
            (it.old_claim(rebind).is_some() && is_mounted) || source_claim::is_needed(it, rebind);
        it.intact_claim(rebind).is_none() && !is_readable
    };
    is_by_rsync(it) || hold::has_lost_pod(it.cluster, it.stop) || it.stop.rebinds.iter().any(is_out_of_reach)
}

/// Copies while the pod runs, and then begins the pod stop. Returns `None` once that has begun.
pub(super) fn live_pass(it: Replacement) -> Option<Next> {
    let Replacement { cluster, journal, stop, .. } = it;
    if !stop.pods.is_empty() || stop.rebinds.iter().any(|rebind| it.intact_claim(rebind).is_none()) {
        return None;
    }
    if let Some(next) = passes(it, Pass::Live).or_else(|| hold::await_return(cluster, journal)) {
        return Some(next);
    }
    for claim in stop.claims() {
        match pod_to_stop(cluster, claim, &[]) {
            Ok(None) => {}
            Ok(pod) => return Some(hold::open(cluster, journal, PodStop::of(pod, stop.rebinds.clone()))),
            // The copy may have taken hours, so it waits for as long as the run may.
            Err(why) => {
                return Some(Next::Wait(format!(
                    "a safe moment to stop the pod of pvc/{claim} ({})",
                    why.message
                )));
            }
        }
    }
    None
}

/// Makes the last pass, and returns `None` once this process knows as much as `wanted` about it.
///
/// A pod can write to a claim and be gone again within seconds. So a last pass counts only if this process has
/// watched the pods since before the pass, without a break.
pub(super) fn last_pass(it: Replacement, wanted: LastPass) -> Option<Next> {
    let known = it.journal.progress.unstored.last_pass;
    let movers = Vec::from_iter(it.stop.rebinds.iter().filter_map(|rebind| mover_of(it, rebind)));
    let asked = movers.iter().find_map(|mover| mover.last_pass_pod(it.cluster));
    if known == LastPass::Unwatched {
        return Some(match asked {
            None => Next::step(Step::WatchPods { claim: it.stop.claims().next()?.to_owned() }),
            Some(pod) if pod.meta.terminating => Next::Wait(format!("pod/{} to be deleted", pod.name())),
            Some(pod) => Next::step(remove(pod)),
        });
    }
    if let Some(next) = passes(it, Pass::Last) {
        return Some(next);
    }
    let mover = asked?.meta.object_version();
    (known < wanted).then(|| Next::step(Step::CheckLastPass { mover, proves: wanted }))
}

/// Returns `None` once every mover has finished the pass. All of them run at the same time.
fn passes(it: Replacement, pass: Pass) -> Option<Next> {
    let steps = it.stop.rebinds.iter().filter_map(|rebind| mover_step(it, rebind, pass));
    steps.min_by_key(|next| match next {
        Next::Stop(_) => 0,
        Next::Do(_) | Next::Record(_) => 1,
        Next::Once { .. } => 2,
        _ => 3,
    })
}

fn mover_step(it: Replacement, rebind: &Rebind, pass: Pass) -> Option<Next> {
    let (mover, journal) = (mover_of(it, rebind)?, it.journal);
    if let Some(temporary) = it.donor(rebind)
        && temporary.meta.annotation(marks::ACCEPTED).is_none()
        && mover.target_verdict(it.cluster) == TargetVerdict::Accepted
    {
        let patch = patches::annotation(marks::ACCEPTED, Some(&journal.id));
        return Some(Next::edit(Edit::MarkClaim, &temporary.meta, patch));
    }
    Some(match mover.next(it.cluster, pass, &journal.progress.unstored.secret) {
        CopyStep::Done => return None,
        CopyStep::GoBy(workload) => Next::record(journal, |progress| {
            progress.copying.iter_mut().for_each(|copying| copying.workload = workload.clone())
        }),
        CopyStep::Failed(note) => Next::fail(note),
        CopyStep::Create(objects) => Next::step(Step::Create(objects)),
        CopyStep::Patch { pod, patch } => Next::step(Step::Edit { edit: Edit::LastPass, object: pod, patch }),
        CopyStep::Delete(pod) => Next::step(Step::Remove { kind: Kind::Pod, object: pod, at_once: false }),
        CopyStep::Wait(what) => new_volume::wait(it, rebind, what),
    })
}

/// Finishes the copy, and turns each claim's way back into the way to its new volume.
pub(super) fn commit(it: Replacement) -> Option<Next> {
    if is_committed(it) {
        return Some(switch(it));
    }
    let stopping = hold::evict_unheld(it.cluster, it.stop).or_else(|| it.each(source_claim::open));
    if let Some(next) = stopping.or_else(|| last_pass(it, LastPass::Final)) {
        return Some(next);
    }
    let mut switched = Vec::new();
    for rebind in &it.stop.rebinds {
        let temporary = it.donor(rebind)?;
        let Some(volume) = it.cluster.volume_of(temporary).filter(|volume| volume.is_bound_to(temporary))
        else {
            return Some(Next::Wait(format!("the volume of pvc/{}", temporary.name())));
        };
        if !volume.meta.is_marked(&it.journal.id) || !volume.is_retained() {
            return Some(Next::edit(Edit::RetainCopy, &volume.meta, patches::retain(volume, &it.journal.id)));
        }
        switched.push((rebind, volume.meta.name.clone()));
    }
    Some(Next::record(it.journal, |progress| {
        for (rebind, new) in switched {
            progress.parked.insert(rebind.volume.clone(), rebind.claim.clone());
            progress.copying.get_or_insert_default().switched.insert(rebind.claim.clone(), new);
        }
    }))
}

/// Returns the claim's new volume, if the cluster shows that the switch was begun. An edited journal cannot
/// show that.
fn switched_volume<'a>(it: Replacement<'a>, rebind: &Rebind) -> Option<&'a Volume> {
    let name = it.journal.progress.copying.as_ref()?.switched.get(&rebind.claim)?;
    let (volume, temporary) = (it.cluster.volumes.get(name)?, it.journal.donor_of(&rebind.claim)?);
    let is_reserved =
        [&rebind.claim, &temporary].iter().any(|claim| volume.is_reserved_for(&it.cluster.namespace, claim));
    let is_begun = rebind.saved.is_some() && it.intact_claim(rebind).is_none() && *name != rebind.volume;
    (is_begun && is_reserved && volume.meta.is_marked(&it.journal.id)).then_some(volume)
}

fn switch(it: Replacement) -> Next {
    let mut stop = it.stop.clone();
    for rebind in &mut stop.rebinds {
        let goal = &it.journal.goal;
        let (Some(volume), Some(destination), Some(wanted)) =
            (switched_volume(it, rebind), goal.destination_of(&rebind.claim), goal.claim(&rebind.claim))
        else {
            return Next::record(it.journal, |progress| {
                if let Some(copying) = &mut progress.copying {
                    copying.switched.clear();
                }
                progress.parked.retain(|_, parked| it.stop.claims().all(|claim| claim != parked));
            });
        };
        if let Some(saved) = &mut rebind.saved {
            destination.write_to(saved, wanted.change.to);
        }
        // The old claim then counts as any other claim that has the name, and is waited for.
        rebind.uid = volume.claim_uid().unwrap_or_default().to_owned();
        (rebind.volume, rebind.volume_size) = (volume.meta.name.clone(), volume.size);
        rebind.capacity = wanted.change.to.min(volume.size);
    }
    if let Some(close) = it.each(source_claim::close) {
        return remove_movers(it).unwrap_or(close);
    }
    if let Some(next) = it.each(park_old_volume).or_else(|| remove_movers(it)) {
        return next;
    }
    // Only a Ready pod shows that the workload can run on its copy.
    for pod in &mut stop.pods {
        pod.was = Readiness::Ready;
    }
    Next::record(it.journal, |progress| (progress.pod_stop, progress.copying) = (Some(stop), None))
}

fn park_old_volume(it: Replacement, rebind: &Rebind) -> Option<Next> {
    let volume = it.marked_volume(rebind).filter(|volume| Parked::on(volume).is_none())?;
    let sign = "the volume holds the data as it was when the claim moved to a copy";
    let mark = keep_data::parking_mark(it, volume, &rebind.claim, sign);
    Some(Next::edit(Edit::Park, &volume.meta, patches::park(&mark)))
}

/// Deletes the movers, and does not wait for them to go, because the workload may be down.
pub(super) fn remove_movers(it: Replacement) -> Option<Next> {
    let mut removals = Vec::new();
    for rebind in &it.stop.rebinds {
        let mover = mover_of(it, rebind)?;
        // Only the mover knows that it has refused the new volume, so that volume is parked first.
        if mover.target_verdict(it.cluster) == TargetVerdict::Refused
            && let Some(volume) = it.donor(rebind).and_then(|temporary| it.cluster.volume_of(temporary))
            && Parked::on(volume).is_none()
        {
            let mark =
                keep_data::parking_mark(it, volume, &mover.target, "the volume had files before the copy");
            return Some(new_volume::park(it, volume, Parked { may_share_storage: true, ..mark }));
        }
        removals.extend(mover.pods(it.cluster).into_iter().filter(|pod| !pod.meta.terminating).map(remove));
    }
    Next::all(removals)
}

fn remove(mover: &Pod) -> Step {
    Step::Remove { kind: Kind::Pod, object: mover.meta.object_version(), at_once: !may_write(mover) }
}
