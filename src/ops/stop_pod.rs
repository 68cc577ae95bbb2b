//! Keeps one pod stopped while its claims are rebound or grown offline.
//!
//! ```text
//! Retain ► hold ► evict ► ended ► delete claims, or grow them ► ... ► release ► wait for the pod
//! ```

use super::growth::ClaimGrowth;
use super::hold::{self, live};
use super::{displace, grow_detached, rebind, reconnect, rescue};
use crate::diagnose::restart::{StopMethod, StoppedPod};
use crate::journal::Journal;
use crate::journal::pod_stop::PodStop;
use crate::k8s::cluster_state::ClusterState;
use crate::k8s::marks;
use crate::plan::job::Job;
use crate::plan::next::{Direction, Next};
use crate::plan::step::Step;

pub(crate) fn next_step(
    job: &dyn Job,
    cluster: &ClusterState,
    journal: &Journal,
    direction: Direction,
) -> Option<Next> {
    let pod_stop = journal.progress.pod_stop.as_ref()?;
    let each = |stage: rebind::Stage| {
        pod_stop.rebinds.iter().find_map(|rebind| stage(cluster, journal, pod_stop, rebind))
    };
    let next =
        (if direction == Direction::Forward { advance(job, cluster, journal, pod_stop) } else { None })
            .or_else(|| {
                pod_stop
                    .rebinds
                    .iter()
                    .find_map(|rebind| reconnect::prepare(cluster, journal, pod_stop, rebind, direction))
            })
            .or_else(|| each(rescue::guard))
            .or_else(|| each(rebind::recreate))
            .or_else(|| each(rebind::restore))
            .or_else(|| each(displace::leave_parked))
            .or_else(|| hold::release(cluster, pod_stop));
    // The hold on the pod is gone by then, so this wait adds no downtime.
    Some(next.unwrap_or_else(|| {
        displace::await_released(cluster, journal, close(cluster, journal, pod_stop, direction))
    }))
}

/// Returns the next step that can still be undone, or `None` when those steps are done or no longer wanted.
fn advance(job: &dyn Job, cluster: &ClusterState, journal: &Journal, pod_stop: &PodStop) -> Option<Next> {
    let due: Vec<_> =
        pod_stop.rebinds.iter().filter_map(|r| Some((r, rebind::old_claim(cluster, r)?))).collect();
    let wanted = pod_stop.grows.iter().filter_map(|name| journal.goal.claim(name));
    let tasks: Vec<ClaimGrowth> =
        wanted.filter_map(|wanted| ClaimGrowth::of(cluster, journal, wanted)).collect();
    if due.iter().any(|(rebind, claim)| rebind::is_outdated(cluster, journal, rebind, claim)) {
        return None;
    }
    let has_work = !due.is_empty() || tasks.iter().any(|task| !task.is_done());
    // An earlier process may have made the dry runs days ago, or never.
    if has_work && !journal.progress.unstored.is_pod_stop_checked {
        return Some(Next::step(Step::BeginPodStop(Box::new(pod_stop.clone()))));
    }
    if let Some(next) =
        due.iter().find_map(|(rebind, claim)| rebind::retain_and_mark(cluster, journal, rebind, claim))
    {
        return Some(next);
    }
    if let Some(stopped) = pod_stop.pod.as_ref().filter(|pod| pod.method == StopMethod::Hold && has_work) {
        // If the pod is terminating without the hold, its replacement may be running already.
        let pod = live(cluster, stopped)
            .filter(|pod| pod.meta.has_finalizer(marks::HOLD) || !pod.meta.terminating)?;
        if let Some(next) = hold::stop(cluster, journal, stopped, pod) {
            return Some(next);
        }
    }
    if let Some((rebind, claim)) = due.first() {
        return Some(rebind::delete(cluster, journal, pod_stop, rebind, claim));
    }
    grow_detached::next_step(job, cluster, journal, pod_stop, &tasks)
}

fn close(cluster: &ClusterState, journal: &Journal, pod_stop: &PodStop, direction: Direction) -> Next {
    Next::record(journal, |progress| {
        progress.pod_stop = None;
        progress.unstored.is_pod_stop_checked = false;
        for rebind in pod_stop.rebinds.iter().filter(|rebind| rebind.saved.is_some()) {
            if let Some(new) = cluster.claims.get(&rebind.claim).filter(|claim| claim.meta.uid != rebind.uid)
            {
                progress.rebound.insert(rebind.claim.clone(), new.meta.uid.clone());
            }
        }
        let has_stopped = |pod: &&StoppedPod| live(cluster, pod).is_none_or(|pod| pod.meta.terminating);
        progress.returning = pod_stop.pod.as_ref().filter(has_stopped).cloned();
        if let Some(pod) =
            pod_stop.pod.as_ref().filter(|pod| pod.is_evicted && direction == Direction::Forward)
        {
            progress.restarted.extend(pod_stop.grows.iter().map(|claim| format!("{}/{claim}", pod.name)));
        }
    })
}
