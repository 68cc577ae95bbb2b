//! Changes what is behind claims' names. Every job that deletes a claim does so here.
//!
//! The phases are in `phase`, and what differs between jobs is a [`view::Source`]. `keep_data` has every write that
//! could destroy a volume, which are the deletion of a claim and the return of a reclaim policy.

mod binding;
mod copy;
mod create_claim;
pub(crate) mod empty;
pub(crate) mod existing;
pub(crate) mod keep_data;
mod new_volume;
mod phase;
pub(crate) mod renaming;
mod rescue;
mod rival;
mod source_claim;
mod view;

use self::phase::Phase;
use self::view::Replacement;
use super::{grow_detached, hold};
use crate::copy_pods::VolumeCopy;
use crate::journal::Journal;
use crate::k8s::cluster_state::ClusterState;
use crate::k8s::kind::Kind;
use crate::plan::job::Job;
use crate::plan::next::{Direction, Next};

/// Returns `None` unless a replacement is open, or once a paused one has its pods running.
pub(crate) fn next_step(
    job: &dyn Job,
    cluster: &ClusterState,
    journal: &Journal,
    direction: Direction,
) -> Option<Next> {
    Phase::current(Replacement::of(cluster, journal)?, job, direction).map(|(_, next)| next)
}

/// Returns whether the claim gets its next volume even if the operation is aborted.
pub(crate) fn is_committed(cluster: &ClusterState, journal: &Journal, claim: &str) -> bool {
    Replacement::of(cluster, journal)
        .is_some_and(|it| it.stop.claims().any(|own| own == claim) && phase::is_committed(it))
}

/// Returns whether a claim may be absent.
pub(crate) fn has_absent_claim(cluster: &ClusterState, journal: &Journal) -> bool {
    let is_rebinding = Replacement::of(cluster, journal).is_some_and(|it| {
        it.stop.rebinds.iter().any(|rebind| rebind.saved.is_some() && it.rebound_claim(rebind).is_none())
    });
    is_rebinding || journal.progress.releasing.iter().any(|release| release.saved.is_some())
}

/// Returns the copies that are under way.
pub(crate) fn copies(cluster: &ClusterState, journal: &Journal) -> Vec<VolumeCopy> {
    let Some(it) = Replacement::of(cluster, journal) else { return Vec::new() };
    it.stop.rebinds.iter().filter_map(|rebind| copy::mover_of(it, rebind)).collect()
}

/// Returns the volumes, nodes and attachments that replacements go by. An empty name means all of a kind.
pub(crate) fn objects_to_watch(cluster: &ClusterState, journal: &Journal) -> Vec<(Kind, String)> {
    let Journal { goal, progress, .. } = journal;
    let mut claims = Vec::from_iter(progress.pod_stop.iter().flat_map(|stop| stop.grows.clone()));
    let mut volumes = Vec::from_iter(progress.marked_volumes().chain(progress.parked.keys()).cloned());
    for wanted in goal.claims.iter().filter(|wanted| goal.plans_rebind(&wanted.name)) {
        claims.push(wanted.name.clone());
        claims.extend(journal.donor_of(&wanted.name));
        volumes.extend(wanted.volume.clone());
    }
    volumes.extend(claims.iter().filter_map(|name| cluster.claims.get(name)?.volume.clone()));
    volumes.retain(|name| !name.is_empty());
    if progress.unstored.needs_all_volumes {
        volumes.push(String::new());
    }
    let mut objects = Vec::from_iter(volumes.into_iter().map(|name| (Kind::PersistentVolume, name)));
    if let Some(it) = Replacement::of(cluster, journal) {
        let nodes = it.stop.claims().filter_map(|claim| goal.destination_of(claim)?.node.clone());
        objects.extend(nodes.map(|node| (Kind::Node, node)));
        objects.extend(
            grow_detached::attachments(cluster, it.stop).map(|(_, name)| (Kind::VolumeAttachment, name)),
        );
    }
    objects
}

/// Returns the pods that are down because of the open replacement, or that are not back since the last one.
pub(crate) fn pods_down(cluster: &ClusterState, journal: &Journal) -> Vec<String> {
    let mut down = Vec::new();
    for stopped in journal.progress.stopped_pods() {
        let has_stopped = hold::live(cluster, stopped).is_none_or(|pod| pod.meta.terminating);
        if has_stopped && hold::awaited(cluster, stopped).is_some() {
            down.push(stopped.name.clone());
        }
    }
    down
}
