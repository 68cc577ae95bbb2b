//! Decides the next step from the cluster state and a journal. The decision is pure, and is the same for a
//! first run and a resumed run.

use crate::journal::Journal;
use crate::journal::progress::Progress;
use crate::k8s::cluster_state::ClusterState;
use crate::k8s::kind::Kind;
use crate::ops::recreate_set::{self, shield};
use crate::ops::wake::remove_wake_annotations;
use crate::ops::{copy, grow_detached, rebind, snapshot, stop_pod};
use crate::plan::job::Job;
use crate::plan::next::{Direction, Next};

/// An open swap or pod stop comes before anything that the job wants.
pub(crate) fn next_step(
    job: &dyn Job,
    cluster: &ClusterState,
    journal: &Journal,
    direction: Direction,
) -> Next {
    recreate_set::conclude(cluster, journal, direction)
        .or_else(|| copy::next_step(cluster, journal, direction))
        .or_else(|| stop_pod::next_step(job, cluster, journal, direction))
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
    let Progress { swap, pod_stop, releasing, .. } = &journal.progress;
    let is_replaced = |uid: &str| cluster.set_for(&journal.workload).is_some_and(|set| set.meta.uid != uid);
    let mut rebinds = pod_stop.iter().flat_map(|pod_stop| &pod_stop.rebinds);
    swap.as_ref().is_some_and(|swap| swap.saved_set.is_some() && !is_replaced(&swap.uid))
        || releasing.iter().any(|release| release.saved.is_some())
        || rebinds.any(|rebind| rebind.saved.is_some() && rebind::rebound(cluster, rebind).is_none())
}

/// Returns what [`next_step`] must see besides the usual kinds. An empty name means every object of the kind.
pub(crate) fn objects_to_watch(
    job: &dyn Job,
    cluster: &ClusterState,
    journal: &Journal,
) -> Vec<(Kind, String)> {
    let (pod_stop, kinds) = (journal.progress.pod_stop.as_ref(), job.watched_kinds());
    let claims = journal
        .goal
        .rebinds()
        .map(|wanted| &wanted.name)
        .chain(pod_stop.into_iter().flat_map(|stop| &stop.grows));
    let volumes = claims.filter_map(|name| cluster.claims.get(name)?.volume.clone());
    let volumes =
        volumes.chain(journal.progress.marked_volumes().chain(journal.progress.parked.keys()).cloned());
    let reconnected = journal.goal.reconnects().flat_map(|(claim, volume)| {
        cluster
            .claims
            .get(claim)
            .and_then(|claim| claim.volume.clone())
            .into_iter()
            .chain([volume.to_owned()])
    });
    let copied = journal
        .goal
        .copy
        .iter()
        .flat_map(|copy| copy.destinations.keys())
        .filter_map(|name| cluster.claims.get(name)?.volume.clone());
    let volumes = volumes.chain(reconnected).chain(copied).chain(copy::new_volumes(cluster, journal));
    let attachments = pod_stop.into_iter().flat_map(|pod_stop| grow_detached::attachments(cluster, pod_stop));
    (volumes.filter(|name| !name.is_empty()).map(|name| (Kind::PersistentVolume, name)))
        .chain(attachments.map(|(_, name)| (Kind::VolumeAttachment, name)))
        .filter(|(kind, _)| !kinds.contains(kind))
        .chain(journal.progress.unstored.needs_all_volumes.then(|| (Kind::PersistentVolume, String::new())))
        .chain(journal.goal.snapshots.iter().map(|_| (Kind::VolumeSnapshot, String::new())))
        .chain(kinds.iter().map(|kind| (*kind, String::new())))
        .collect()
}
