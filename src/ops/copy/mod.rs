//! Moves the claims of one pod to new volumes, by a verified copy.
//!
//! ```text
//! Retain the old PV ► temporary claim ► live pass ► hold, evict ► last pass ► delete the claim   (can go back)
//!     ► switch: park the old PV, free the new PV ► the second half of a rebind
//! ```
//! The choice between the two volumes is made only once the claim is being deleted, because no pod can start
//! on such a claim. Without a held pod, nothing else keeps pods away, so the claim is deleted before the last
//! pass.

pub(crate) mod claim;

use self::claim::{ClaimCopy, claims};
use super::hold;
use crate::copy_pods::Pass;
use crate::diagnose::restart::pod_to_stop;
use crate::journal::Journal;
use crate::journal::pod_stop::PodStop;
use crate::k8s::cluster_state::ClusterState;
use crate::k8s::marks;
use crate::plan::next::{Direction, Next};
use crate::plan::step::Step;

mod ending;

/// Returns the volumes that the temporary claims have.
pub(crate) fn new_volumes(cluster: &ClusterState, journal: &Journal) -> Vec<String> {
    claims(cluster, journal).iter().filter_map(|claim| claim.temporary?.volume.clone()).collect()
}

/// Returns `None` unless a copy is open. It comes before every other step of its pod stop.
pub(crate) fn next_step(cluster: &ClusterState, journal: &Journal, direction: Direction) -> Option<Next> {
    let (copying, pod_stop) = journal.progress.copying.as_ref().zip(journal.progress.pod_stop.as_ref())?;
    let claims = claims(cluster, journal);
    Some(match direction {
        _ if !copying.switched.is_empty() => ending::switch(cluster, journal, copying, &claims),
        Direction::Forward => advance(cluster, journal, pod_stop, &claims),
        Direction::ToSafePoint => ending::go_back(cluster, journal, &claims),
    })
}

fn advance(cluster: &ClusterState, journal: &Journal, pod_stop: &PodStop, claims: &[ClaimCopy]) -> Next {
    let each = |stage: &dyn Fn(&ClaimCopy) -> Option<Next>| claims.iter().find_map(stage);
    let passes = |pass| movers(cluster, journal, claims, pass);
    let delete = || each(&|claim| claim.delete_old(cluster, journal, pod_stop));
    let is_deleted = claims
        .iter()
        .any(|claim| claim.rebind.saved.is_some() && claim.old.is_none_or(|old| old.meta.terminating));
    let stopped = pod_stop.pod.as_ref();
    let pod = stopped.and_then(|stopped| hold::live(cluster, stopped));

    let prepared = || each(&|claim| claim.prepare(cluster, journal));
    let live_pass = || passes(Pass::Live).or_else(|| begin_stop(cluster, journal, pod_stop));
    let next = prepared().or_else(|| (stopped.is_none() && !is_deleted).then(live_pass).flatten());
    let next = next.or_else(|| match stopped.filter(|_| pod_stop.has_hold()) {
        Some(stopped) => {
            let Some(pod) = pod.filter(|pod| pod.meta.has_finalizer(marks::HOLD) || !pod.meta.terminating)
            else {
                // Its replacement may have written to the old volume since the last pass.
                return Some(Next::fail(format!(
                    "pod/{} was replaced during the copy, so its claims stay on their old volumes",
                    stopped.name
                )));
            };
            hold::stop(cluster, journal, stopped, pod).or_else(|| passes(Pass::Last)).or_else(delete)
        }
        None => {
            let evict = || {
                pod.filter(|pod| !pod.meta.terminating)
                    .map(|pod| Next::step(Step::Evict { pod: pod.meta.object_version(), must_finish: true }))
            };
            delete().or_else(evict).or_else(|| passes(Pass::Last))
        }
    });
    next.or_else(|| each(&|claim| claim.retain_new(cluster, journal))).unwrap_or_else(|| {
        Next::record(journal, |progress| {
            let volumes = claims
                .iter()
                .filter_map(|claim| Some((claim.rebind.claim.clone(), claim.temporary?.volume.clone()?)));
            progress.copying.iter_mut().for_each(|copying| copying.switched = volumes.clone().collect());
            progress
                .parked
                .extend(claims.iter().map(|claim| (claim.rebind.volume.clone(), claim.rebind.claim.clone())));
        })
    })
}

/// Returns `None` if no pod uses the claims, and none is about to.
fn begin_stop(cluster: &ClusterState, journal: &Journal, pod_stop: &PodStop) -> Option<Next> {
    let is_used = |claim: &&str| pod_to_stop(cluster, claim, &[]) != Ok(None);
    Some(hold::begin(cluster, journal, pod_stop.claims().find(is_used)?, |pod| PodStop {
        pod,
        ..pod_stop.clone()
    }))
}

/// Returns `None` once every mover has finished the pass. All of them run at the same time.
fn movers(cluster: &ClusterState, journal: &Journal, claims: &[ClaimCopy], pass: Pass) -> Option<Next> {
    let steps = claims.iter().filter_map(|claim| claim.mover_step(cluster, journal, pass));
    steps.min_by_key(|next| match next {
        Next::Stop(_) => 0,
        Next::Do(_) => 1,
        Next::Once { .. } => 2,
        _ => 3,
    })
}
