//! Stops pods, keeps their StatefulSet from replacing them, and later releases that hold.

use std::time::Duration;

use serde_json::json;

use super::snapshot;
use crate::diagnose::expansion::diagnose;
use crate::diagnose::expansion::state::ExpansionState;
use crate::diagnose::restart::{
    Readiness, StopMethod, StoppedPod, lost_claim, pod_to_stop, stop_of, workload_pods,
};
use crate::journal::Journal;
use crate::journal::pod_stop::PodStop;
use crate::k8s::cluster_state::ClusterState;
use crate::k8s::pod::Pod;
use crate::k8s::{marks, patches};
use crate::plan::next::{Halt, Next};
use crate::plan::step::{Edit, Step};
use crate::text::note::{Command, Note};

/// A pod that has just come back can take this long to count as ready when the next pod is checked.
const READINESS_LAG: Duration = Duration::from_secs(10);

/// Fails once the same obstacle has lasted for longer than a pod needs to count as ready.
pub(crate) fn fail_if_lasting(why: impl Into<Note>, waiting_for: impl Into<String>) -> Next {
    let why = why.into();
    let sign = why.message.clone();
    Next::fail(why).after(READINESS_LAG, sign, waiting_for)
}

/// Begins the pod stop that `build` makes for the pod that uses `claim`, if that pod may be stopped.
pub(crate) fn begin(
    cluster: &ClusterState,
    journal: &Journal,
    claim: &str,
    build: impl FnOnce(Option<StoppedPod>) -> PodStop,
) -> Next {
    match pod_to_stop(cluster, claim, &journal.goal.reconnected_claims()) {
        Ok(pod) => open(cluster, journal, build(pod)),
        Err(why) => fail_if_lasting(why, format!("a safe moment to stop the pod of pvc/{claim}")),
    }
}

/// Opens a pod stop, as soon as its pods could be stopped and its claims could be deleted.
pub(crate) fn open(cluster: &ClusterState, journal: &Journal, pod_stop: PodStop) -> Next {
    for stopped in &pod_stop.pods {
        if !journal.goal.allow_restart {
            let StoppedPod { name, claim, .. } = stopped;
            return Next::fail(format!("pod/{name} has started to use pvc/{claim} since the plan was made"));
        }
        if let Some(wait) = live(cluster, stopped).and_then(|pod| wait_for_filesystem(cluster, pod)) {
            return wait;
        }
    }
    await_snapshots(cluster, &pod_stop).unwrap_or_else(|| Next::step(Step::BeginPodStop(Box::new(pod_stop))))
}

/// Waits while a snapshot would keep a claim from being deleted, so that the pod is not down meanwhile.
pub(crate) fn await_snapshots(cluster: &ClusterState, pod_stop: &PodStop) -> Option<Next> {
    snapshot::await_deletable(pod_stop.rebinds.iter().filter_map(|rebind| cluster.claims.get(&rebind.claim)))
}

/// Waits while a filesystem of the pod is growing, so that it is never unmounted during the expansion.
pub(crate) fn wait_for_filesystem(cluster: &ClusterState, pod: &Pod) -> Option<Next> {
    let mut claims = pod.claims.iter().filter_map(|used| cluster.claims.get(&used.claim));
    let growing = claims.find(|claim| diagnose(cluster, claim).state == ExpansionState::GrowingFilesystem)?;
    Some(Next::Wait(format!("the kubelet to grow the filesystem of pvc/{}", growing.name())))
}

pub(crate) fn live<'a>(cluster: &'a ClusterState, stopped: &StoppedPod) -> Option<&'a Pod> {
    cluster.pods.get(&stopped.name).filter(|pod| pod.meta.uid == stopped.uid)
}

/// Returns the pod while it is held, or still can be. Otherwise its replacement may be running already.
pub(crate) fn holdable<'a>(cluster: &'a ClusterState, stopped: &StoppedPod) -> Option<&'a Pod> {
    live(cluster, stopped).filter(|pod| pod.meta.has_finalizer(marks::HOLD) || !pod.meta.terminating)
}

/// Whether a pod that was to be held has gone without the hold.
pub(crate) fn has_lost_pod(cluster: &ClusterState, pod_stop: &PodStop) -> bool {
    pod_stop.pods.iter().any(|pod| pod.method == StopMethod::Hold && holdable(cluster, pod).is_none())
}

/// Holds the StatefulSet's pods, and then evicts them. Returns `None` once they have ended under the hold.
pub(crate) fn stop(cluster: &ClusterState, journal: &Journal, pod_stop: &PodStop) -> Option<Next> {
    let of_set = pod_stop.pods.iter().filter(|stopped| stopped.method == StopMethod::Hold);
    let pods = Vec::from_iter(of_set.filter_map(|stopped| Some((stopped, holdable(cluster, stopped)?))));
    let (mut holds, mut evictions) = (Vec::new(), Vec::new());
    for (stopped, pod) in pods.iter().filter(|(_, pod)| !pod.meta.terminating) {
        if let Err(why) = check(cluster, journal, pod_stop, stopped, pod) {
            return Some(Next::Stop(Halt::keeping_work(journal, why)));
        }
        let object = pod.meta.object_version();
        if !pod.meta.has_finalizer(marks::HOLD) {
            let finalizers =
                Vec::from_iter(pod.meta.finalizers.iter().map(String::as_str).chain([marks::HOLD]));
            holds.push(Step::Edit {
                edit: Edit::Hold,
                object,
                patch: json!({"metadata": {"finalizers": finalizers}}),
            });
        } else if let Some(wait) = wait_for_filesystem(cluster, pod) {
            return Some(wait);
        } else {
            evictions.push(Step::Evict { pod: object, must_finish: false });
        }
    }
    if let Some(next) = Next::all(holds).or(Next::all(evictions)) {
        return Some(next);
    }
    if pods.iter().any(|(stopped, _)| !stopped.is_evicted) {
        return Some(Next::record(journal, |progress| {
            progress.amend_pod_stop(|stop| stop.pods.iter_mut().for_each(|pod| pod.is_evicted = true))
        }));
    }
    // A terminating pod is never scheduled.
    let (_, running) = pods.iter().find(|(_, pod)| !pod.ended && pod.node.is_some())?;
    Some(Next::Wait(format!("pod/{} to stop", running.name())))
}

/// Checks once more that the pod would come back, and that no other pod has begun to use its claim.
fn check(
    cluster: &ClusterState,
    journal: &Journal,
    pod_stop: &PodStop,
    stopped: &StoppedPod,
    pod: &Pod,
) -> Result<(), Note> {
    let mut repaired = journal.goal.reconnected_claims();
    repaired.extend(pod_stop.pods.iter().map(|pod| pod.name.as_str()));
    if workload_pods(cluster, &stopped.claim).any(|user| !pod_stop.stops(user)) {
        pod_to_stop(cluster, &stopped.claim, &repaired)?;
    }
    stop_of(cluster, pod, &stopped.claim, &repaired).map(drop)
}

/// Evicts the Deployment's pods. Their claims must be deleted first, which keeps the replacements from starting.
pub(crate) fn evict_unheld(cluster: &ClusterState, pod_stop: &PodStop) -> Option<Next> {
    let unheld = pod_stop.pods.iter().filter(|stopped| stopped.method == StopMethod::Replace);
    let running = unheld.filter_map(|stopped| live(cluster, stopped)).filter(|pod| !pod.meta.terminating);
    Next::all(running.map(|pod| Step::Evict { pod: pod.meta.object_version(), must_finish: true }))
}

/// Returns whether a StatefulSet would replace the pod, and so create any missing claim of the pod.
pub(crate) fn is_replaced_by_set(cluster: &ClusterState, pod: &str) -> bool {
    let mut sets = cluster.sets.values().filter(|set| !set.meta.terminating);
    sets.any(|set| set.wants_pod(pod))
}

/// Returns the pods that are held. The cluster shows which they are, whatever the journal says.
pub(crate) fn held<'a>(cluster: &'a ClusterState, pod_stop: &'a PodStop) -> impl Iterator<Item = &'a Pod> {
    let is_concerned = |pod: &Pod| pod_stop.stops(pod) || pod_stop.claims().any(|claim| pod.names(claim));
    cluster.pods.values().filter(move |pod| pod.meta.has_finalizer(marks::HOLD) && is_concerned(pod))
}

/// Removes the holds, unless a replacement would start on an empty volume.
pub(crate) fn release(cluster: &ClusterState, journal: &Journal, pod_stop: &PodStop) -> Option<Next> {
    let donors = Vec::from_iter(pod_stop.claims().filter_map(|claim| journal.donor_of(claim)));
    let mut releases = Vec::new();
    for pod in held(cluster, pod_stop) {
        let is_replaced = pod.meta.terminating && is_replaced_by_set(cluster, pod.name());
        // A pod that never had a node has written nothing that an empty volume would hide.
        let is_needed =
            |claim: &str| is_replaced && pod.node.is_some() && donors.iter().all(|donor| donor != claim);
        if let Some(why) = lost_claim(cluster, pod, is_needed) {
            let note = Note::new(format!(
                "{why}, so pod/{} stays stopped: its replacement would start on an empty volume. To keep the \
                 data, do not remove the pod's finalizer",
                pod.name()
            ));
            let note = note.suggest(
                "To see the old volume, and how to put the claim back on it",
                Command::plugin("status"),
            );
            let note = note.suggest("To start the pod on an empty volume instead", pod.release_command()?);
            return Some(Next::fail(note));
        }
        let patch = patches::without_finalizer(&pod.meta, marks::HOLD);
        releases.push(Step::edit(Edit::Release, &pod.meta, patch));
    }
    Next::all(releases)
}

/// Waits until the pods that were stopped last are ready enough. No other pod is stopped until then.
pub(crate) fn await_return(cluster: &ClusterState, journal: &Journal) -> Option<Next> {
    let returning = &journal.progress.returning;
    if let Some(back) = returning.iter().find(|stopped| awaited(cluster, stopped).is_none()) {
        return Some(Next::record(journal, |progress| progress.returning.retain(|other| other != back)));
    }
    awaited(cluster, returning.first()?).map(Next::Wait)
}

/// Returns what the replacement of a stopped pod still lacks. A replica that was scaled away is not awaited.
pub(crate) fn awaited(cluster: &ClusterState, stopped: &StoppedPod) -> Option<String> {
    if stopped.method == StopMethod::Hold && !is_replaced_by_set(cluster, &stopped.name) {
        return None;
    }
    lack_of_replacement(cluster, stopped)
}

pub(crate) fn is_back(cluster: &ClusterState, stopped: &StoppedPod) -> bool {
    lack_of_replacement(cluster, stopped).is_none()
}

/// The text completes "waiting for".
fn lack_of_replacement(cluster: &ClusterState, stopped: &StoppedPod) -> Option<String> {
    let is_replica = stopped.method == StopMethod::Hold;
    let replacements = workload_pods(cluster, &stopped.claim).filter(|pod| {
        pod.meta.uid != stopped.uid && !pod.meta.terminating && (!is_replica || pod.name() == stopped.name)
    });
    match replacements.map(|pod| (Readiness::of(pod), pod.name())).max() {
        Some((readiness, _)) if readiness >= stopped.was => None,
        Some((Readiness::Unscheduled, name)) => Some(format!("pod/{name} to be scheduled")),
        Some((_, name)) => Some(format!("pod/{name} to become Ready")),
        None => Some(format!("pod/{} to come back", stopped.name)),
    }
}
