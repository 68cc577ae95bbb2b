//! Decides the next step from the cluster state and a journal. The decision is pure, and is the same for a
//! first run and a resumed run.

use crate::journal::Journal;
use crate::k8s::cluster_state::ClusterState;
use crate::k8s::kind::Kind;
use crate::ops::recreate_set::{self, shield};
use crate::ops::wake::remove_wake_annotations;
use crate::ops::{replace, snapshot};
use crate::plan::job::Job;
use crate::plan::next::{Direction, Next};
use crate::plan::outcome::Outcome;
use crate::plan::waits;

/// An open swap or pod stop comes before anything that the job wants.
pub(crate) fn next_step(
    job: &dyn Job,
    cluster: &ClusterState,
    journal: &Journal,
    direction: Direction,
) -> Next {
    recreate_set::conclude(cluster, journal, direction)
        .or_else(|| replace::next_step(job, cluster, journal, direction))
        .or_else(|| snapshot::next_step(cluster, journal, direction))
        .or_else(|| match direction {
            Direction::Forward => job.next_step(cluster, journal),
            Direction::ToSafePoint => job.step_to_safe_point(cluster, journal),
        })
        .or_else(|| remove_wake_annotations(cluster, journal))
        .or_else(|| shield::take_off(cluster, &journal.workload))
        .unwrap_or(Next::Done)
}

/// Returns whether the StatefulSet or a claim may be absent. No timeout, abort or signal ends the run then.
pub(crate) fn has_absent_object(cluster: &ClusterState, journal: &Journal) -> bool {
    let is_replaced = |uid: &str| cluster.set_for(&journal.workload).is_some_and(|set| set.meta.uid != uid);
    journal.progress.swap.as_ref().is_some_and(|swap| swap.saved_set.is_some() && !is_replaced(&swap.uid))
        || replace::has_absent_claim(cluster, journal)
}

/// Returns what [`next_step`] must see besides the usual kinds. An empty name means every object of the kind.
pub(crate) fn objects_to_watch(
    job: &dyn Job,
    cluster: &ClusterState,
    journal: &Journal,
) -> Vec<(Kind, String)> {
    let kinds = job.watched_kinds();
    let mut objects = replace::objects_to_watch(cluster, journal);
    objects.retain(|(kind, _)| !kinds.contains(kind));
    objects.extend(journal.goal.snapshots.iter().map(|_| (Kind::VolumeSnapshot, String::new())));
    objects.extend(kinds.iter().map(|kind| (*kind, String::new())));
    objects
}

/// Adds what the job and the shared state machines have to say at the end of a run.
pub(crate) fn report(job: &dyn Job, outcome: &mut Outcome, cluster: &ClusterState, journal: &Journal) {
    outcome.pods_down = replace::pods_down(cluster, journal);
    for pod in outcome.pods_down.iter().filter_map(|name| cluster.pods.get(name)) {
        outcome.advice.extend(waits::of_pod(cluster, pod, None));
    }
    job.report(outcome, cluster, journal);
    snapshot::report(outcome, cluster, journal);
}
