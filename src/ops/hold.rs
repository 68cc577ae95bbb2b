//! Stops one pod, keeps its controller from replacing the pod, and later releases the hold.

use std::time::Duration;

use serde_json::json;

use super::snapshot;
use crate::diagnose::expansion::diagnose;
use crate::diagnose::expansion::state::ExpansionState;
use crate::diagnose::restart::{Readiness, StopMethod, StoppedPod, lost_claim, pod_to_stop};
use crate::journal::Journal;
use crate::journal::pod_stop::PodStop;
use crate::k8s::cluster_state::ClusterState;
use crate::k8s::pod::Pod;
use crate::k8s::{marks, patches};
use crate::plan::next::{Halt, Next};
use crate::plan::step::{Edit, Step};
use crate::text::note::Note;

/// A pod that has just come back can take this long to count as ready when the next pod is checked.
pub(crate) const READINESS_LAG: Duration = Duration::from_secs(10);

/// Begins the pod stop that `build` makes for the pod that uses `claim`, if that pod may be stopped.
pub(crate) fn begin(
    cluster: &ClusterState,
    journal: &Journal,
    claim: &str,
    build: impl FnOnce(Option<StoppedPod>) -> PodStop,
) -> Next {
    let pod = match pod_to_stop(cluster, claim, &journal.goal.reconnected_claims()) {
        Ok(pod) => pod,
        Err(why) => {
            return Next::fail(&why).after(
                READINESS_LAG,
                why,
                format!("a safe moment to stop the pod of pvc/{claim}"),
            );
        }
    };
    if let Some(pod) = &pod {
        if !journal.goal.allow_restart {
            return Next::fail(format!(
                "pod/{} has started to use pvc/{claim} since the plan was made",
                pod.name
            ));
        }
        if let Some(wait) = cluster.pods.get(&pod.name).and_then(|pod| wait_for_filesystem(cluster, pod)) {
            return wait;
        }
    }
    open(cluster, build(pod))
}

/// Opens a pod stop, as soon as its claims could be deleted.
pub(crate) fn open(cluster: &ClusterState, pod_stop: PodStop) -> Next {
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

/// Holds the pod and evicts it. Returns `None` once the pod has ended under the hold.
pub(crate) fn stop(
    cluster: &ClusterState,
    journal: &Journal,
    stopped: &StoppedPod,
    pod: &Pod,
) -> Option<Next> {
    if !pod.meta.has_finalizer(marks::HOLD) {
        let finalizers: Vec<&str> =
            pod.meta.finalizers.iter().map(String::as_str).chain([marks::HOLD]).collect();
        return Some(Next::edit(Edit::Hold, &pod.meta, json!({"metadata": {"finalizers": finalizers}})));
    }
    if !pod.meta.terminating {
        return Some(match pod_to_stop(cluster, &stopped.claim, &journal.goal.reconnected_claims()) {
            Err(why) => Next::fail(why),
            Ok(_) => wait_for_filesystem(cluster, pod).unwrap_or_else(|| {
                Next::step(Step::Evict { pod: pod.meta.object_version(), must_finish: false })
            }),
        });
    }
    if !stopped.is_evicted {
        return Some(Next::record(journal, |progress| progress.note_eviction()));
    }
    (!pod.ended).then(|| Next::Wait(format!("pod/{} to stop", pod.name())))
}

pub(crate) fn live<'a>(cluster: &'a ClusterState, stopped: &StoppedPod) -> Option<&'a Pod> {
    cluster.pods.get(&stopped.name).filter(|pod| pod.meta.uid == stopped.uid)
}

/// Returns whether a StatefulSet would replace the pod, and so create any missing claim of the pod.
pub(crate) fn is_replaced_by_set(cluster: &ClusterState, pod: &str) -> bool {
    let mut sets = cluster.sets.values().filter(|set| !set.meta.terminating);
    sets.any(|set| set.ordinal_of(pod).is_some_and(|ordinal| set.ordinals.contains(&ordinal)))
}

/// Removes the hold. The cluster, not the journal, shows which pods are held and whether removal is safe.
pub(crate) fn release(cluster: &ClusterState, pod_stop: &PodStop) -> Option<Next> {
    let mut users = pod_stop.claims().flat_map(|claim| cluster.users(claim));
    let (pod, by_hand) = users.find_map(|pod| Some((pod, pod.release_command()?)))?;
    let is_replaced = pod.meta.terminating && is_replaced_by_set(cluster, pod.name());
    let Some(why) = lost_claim(cluster, pod, |_| is_replaced) else {
        return Some(Next::edit(
            Edit::Release,
            &pod.meta,
            patches::without_finalizer(&pod.meta, marks::HOLD),
        ));
    };
    let note = Note::new(format!(
        "{why}, so pod/{} stays stopped: its replacement would start on an empty volume. To keep the data, \
         do not remove the pod's finalizer. Run kubectl volume status, which names the old volume and how \
         to put the claim back on it",
        pod.name()
    ));
    Some(Next::Stop(Halt::Failed(note.suggest("To start the pod on an empty volume instead", by_hand))))
}

/// Waits until the last stopped pod is ready enough. No other pod is stopped until then.
pub(crate) fn await_return(cluster: &ClusterState, journal: &Journal) -> Option<Next> {
    let stopped = journal.progress.returning.as_ref()?;
    let replacements = cluster
        .users(&stopped.claim)
        .filter(|pod| pod.meta.uid != stopped.uid && !pod.meta.terminating && !pod.ended);
    let best = replacements.map(|pod| (Readiness::of(pod), pod.name())).max();
    let is_scaled_away = stopped.method == StopMethod::Hold && !is_replaced_by_set(cluster, &stopped.name);
    Some(match best {
        _ if is_scaled_away || best.is_some_and(|(readiness, _)| readiness >= stopped.was) => {
            Next::record(journal, |progress| progress.returning = None)
        }
        Some((Readiness::Unscheduled, name)) => Next::Wait(format!("pod/{name} to be scheduled")),
        Some((_, name)) => Next::Wait(format!("pod/{name} to become Ready")),
        None => Next::Wait(format!("pod/{} to come back", stopped.name)),
    })
}
