//! The order of a replacement. The present phase is the first one that the cluster shows to have work left.

use super::view::{Replacement, Source};
use super::{copy, create_claim, existing, keep_data, new_volume, renaming, rescue, rival, source_claim};
use crate::journal::copy::Copying;
use crate::journal::pod_stop::{PodStop, Rebind};
use crate::journal::progress::{LastPass, Progress};
use crate::k8s::claim::Claim;
use crate::ops::growth::ClaimGrowth;
use crate::ops::{grow_detached, hold};
use crate::plan::job::Job;
use crate::plan::next::{Direction, Next};
use crate::plan::step::Step;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Phase {
    /// The claims' volumes are set to `Retain`.
    Retain,
    /// The next volumes are made and filled, while the pods run.
    Prepare,
    StopPods,
    /// The work that needs the pods stopped is done: the last pass of a copy, or an offline expansion.
    Finish,
    DeleteClaims,
    /// The next volumes are marked. From here on, the claims get those volumes whatever happens.
    Commit,
    /// The movers and the claims that hold the next volumes are deleted.
    FreeVolumes,
    /// Each claim is created on its volume. A claim of the same name is removed first, and its volume is parked.
    CreateClaims,
    RestorePolicies,
    StartPods,
    /// The volumes that were made in vain are discarded, and the parked volumes are awaited.
    CleanUp,
    Close,
}

/// What becomes of the phases that can be given up.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Course {
    Forward,
    /// The pods return to service, and the next volumes are kept for another try.
    Postpone,
    GiveUp,
}

impl Phase {
    /// These phases change nothing that the later ones cannot put back, so a run that stops skips them.
    const REVERSIBLE: [Self; 6] =
        [Self::Retain, Self::Prepare, Self::StopPods, Self::Finish, Self::DeleteClaims, Self::Commit];
    /// These phases end with each claim bound and each pod released, so they run in either direction.
    const CONCLUDING: [Self; 6] = [
        Self::FreeVolumes,
        Self::CreateClaims,
        Self::RestorePolicies,
        Self::StartPods,
        Self::CleanUp,
        Self::Close,
    ];

    /// Returns the present phase and its next step, or `None` while the replacement rests postponed.
    pub(super) fn current(it: Replacement, job: &dyn Job, direction: Direction) -> Option<(Self, Next)> {
        let course = Course::of(it, direction);
        if course == Course::Postpone && has_stopped_nothing(it) {
            return None;
        }
        let reversible: &[Self] = match course {
            _ if is_committed(it) => &[Self::Commit],
            Course::Forward if it.source == Source::SameVolume && !has_work(it) => &[],
            Course::Forward => &Self::REVERSIBLE,
            Course::Postpone | Course::GiveUp => &[],
        };
        let mut phases = reversible.iter().chain(&Self::CONCLUDING);
        phases.find_map(|phase| Some((*phase, phase.step(it, job, course)?)))
    }

    fn step(self, it: Replacement, job: &dyn Job, course: Course) -> Option<Next> {
        use Source::{Copy, Existing, SameVolume, Snapshot};
        let is_unused = !is_committed(it) && matches!(it.source, Copy | Snapshot);
        match (self, it.source) {
            (Self::Retain, SameVolume) => recheck(it).or_else(|| it.each(keep_data::retain)),
            (Self::Retain, Copy) => it.each(copy::require_source).or_else(|| it.each(keep_data::retain)),
            (Self::Prepare, Copy) => it.each(new_volume::provision).or_else(|| copy::live_pass(it)),
            (Self::Prepare, Snapshot) => new_volume::restore(it).or_else(|| existing::begin_stop(it)),
            (Self::Prepare, Existing) => existing::require_volumes(it)
                .or_else(|| renaming::change_set(it, job))
                .or_else(|| existing::begin_stop(it)),
            (Self::StopPods, SameVolume | Copy) => hold::stop(it.cluster, it.journal, it.stop),
            (Self::StopPods, Existing | Snapshot) => existing::stop_users(it),
            (Self::Finish, SameVolume) if it.stop.rebinds.is_empty() => {
                grow_detached::next_step(job, it.cluster, it.journal, it.stop, &growths(it))
            }
            (Self::Finish, Copy) if it.stop.has_hold() => copy::last_pass(it, LastPass::Undisturbed),
            // A claim that gets an existing volume is removed like any other claim that has the name.
            (Self::DeleteClaims, SameVolume | Copy) => it.each(keep_data::delete_claim),
            (Self::Commit, Copy) => copy::commit(it),
            (Self::Commit, Existing | Snapshot) => existing::commit(it),
            (Self::FreeVolumes, Copy) => copy::remove_movers(it).or_else(|| it.each(source_claim::close)),
            (Self::FreeVolumes, _) => it.each(keep_data::delete_donor),
            (Self::CreateClaims, _) => it.each(rescue::guard).or_else(|| it.each(create_claim::next_step)),
            (Self::RestorePolicies, _) => {
                it.each(keep_data::restore_policy).or_else(|| it.each(rival::leave_parked))
            }
            (Self::StartPods, _) => hold::release(it.cluster, it.journal, it.stop),
            (Self::CleanUp, _) if is_unused && (course == Course::GiveUp || copy::is_by_rsync(it)) => {
                new_volume::discard(it)
            }
            (Self::CleanUp, Existing) if !is_committed(it) => it.each(renaming::take_back),
            (Self::Close, _) if is_unused && course == Course::Postpone => {
                Some(new_volume::await_discarded(it, Next::Record(Box::new(reopened(it)))))
            }
            // The holds are gone by now, so these waits add no downtime.
            (Self::Close, _) => {
                let close = Next::Record(Box::new(closed(it, course)));
                Some(new_volume::await_discarded(it, keep_data::await_parked(it, close)))
            }
            _ => None,
        }
    }
}

impl Course {
    fn of(it: Replacement, direction: Direction) -> Self {
        let has_lost_claim = it.stop.rebinds.iter().any(|rebind| copy::require_source(it, rebind).is_some());
        match (direction, it.source) {
            (Direction::Forward, Source::Copy)
                if !has_lost_claim && !is_committed(it) && copy::must_start_again(it) =>
            {
                Self::Postpone
            }
            (Direction::Forward, _) => Self::Forward,
            (_, Source::Existing) if renaming::has_changed_set(it) => Self::Forward,
            (_, Source::Copy) if has_lost_claim => Self::GiveUp,
            (_, Source::Copy | Source::Snapshot)
                if it.journal.progress.unstored.is_paused && !is_committed(it) =>
            {
                Self::Postpone
            }
            _ => Self::GiveUp,
        }
    }
}

pub(super) fn is_committed(it: Replacement) -> bool {
    match it.source {
        Source::SameVolume => false,
        Source::Copy => copy::is_committed(it),
        Source::Existing | Source::Snapshot => existing::is_committed(it),
    }
}

fn has_stopped_nothing(it: Replacement) -> bool {
    let is_asked_for_last_pass = it.journal.progress.unstored.last_pass != LastPass::Unwatched;
    it.stop.pods.is_empty()
        && it.stop.rebinds.iter().all(|rebind| rebind.saved.is_none())
        && !is_asked_for_last_pass
        && !copy::is_by_rsync(it)
}

fn growths(it: Replacement) -> Vec<ClaimGrowth> {
    let wanted = it.stop.grows.iter().filter_map(|name| it.journal.goal.claim(name));
    wanted.filter_map(|wanted| ClaimGrowth::of(it.cluster, it.journal, wanted)).collect()
}

/// Whether claims on their own volumes still need the pod stop.
fn has_work(it: Replacement) -> bool {
    let mut has_work = growths(it).iter().any(|growth| !growth.is_done());
    for rebind in &it.stop.rebinds {
        match it.intact_claim(rebind) {
            Some(claim) if is_outdated(it, rebind, claim) => return false,
            Some(_) => has_work = true,
            None => {}
        }
    }
    has_work && !hold::has_lost_pod(it.cluster, it.stop)
}

/// Whether the backend has grown the disk after all, or someone has changed the request.
fn is_outdated(it: Replacement, rebind: &Rebind, claim: &Claim) -> bool {
    let goal = &it.journal.goal;
    // The rebind of a copied claim is only its way back.
    goal.copies(&rebind.claim)
        || it.volume(rebind).is_some_and(|volume| volume.size != rebind.volume_size)
        || (claim.bound && claim.capacity > rebind.capacity)
        || goal.claim(&rebind.claim).is_none_or(|wanted| wanted.change.from != claim.request)
}

/// Repeats the dry runs, which an earlier process may have made days ago, or never.
fn recheck(it: Replacement) -> Option<Next> {
    let is_checked = it.journal.progress.unstored.is_pod_stop_checked;
    (!is_checked).then(|| Next::step(Step::BeginPodStop(Box::new(it.stop.clone()))))
}

/// Returns the progress without the pod stop, and with the pods that are still to come back.
fn closed(it: Replacement, course: Course) -> Progress {
    let mut progress = it.journal.progress.clone();
    (progress.pod_stop, progress.copying) = (None, None);
    progress.unstored.is_pod_stop_checked = false;
    progress.unstored.last_pass = LastPass::Unwatched;
    for rebind in it.stop.rebinds.iter().filter(|rebind| rebind.saved.is_some()) {
        if let Some(new) = it.cluster.claims.get(&rebind.claim).filter(|new| new.meta.uid != rebind.uid) {
            progress.rebound.insert(rebind.claim.clone(), new.meta.uid.clone());
        }
    }
    for pod in &it.stop.pods {
        if hold::live(it.cluster, pod).is_none_or(|pod| pod.meta.terminating) {
            progress.returning.push(pod.clone());
        }
        if pod.is_evicted && course == Course::Forward {
            progress.restarted.extend(it.stop.grows.iter().map(|claim| format!("{}/{claim}", pod.name)));
        }
    }
    progress
}

/// Returns the progress with a pod stop that has stopped nothing yet. The next volumes stay as they are.
fn reopened(it: Replacement) -> Progress {
    let mut rebinds = it.stop.rebinds.clone();
    for rebind in &mut rebinds {
        rebind.saved = None;
        if let Some(claim) = it.rebound_claim(rebind) {
            rebind.uid.clone_from(&claim.meta.uid);
        }
    }
    let copying =
        it.journal.progress.copying.clone().map(|copying| Copying { is_by_rsync: false, ..copying });
    Progress { pod_stop: Some(PodStop::of(None, rebinds)), copying, ..closed(it, Course::Postpone) }
}
