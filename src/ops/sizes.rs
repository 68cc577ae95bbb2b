//! Brings a goal's claims and templates to their sizes, for both a resize and a recovery.

use super::drift::drift;
use super::replace::existing;
use super::wake::remove_wake_annotations;
use super::{grow, recreate_set};
use crate::journal::Journal;
use crate::k8s::cluster_state::ClusterState;
use crate::plan::job::Job;
use crate::plan::next::Next;

/// The claims go first, so that a size which the backend rejects never reaches the template. If a
/// template is renamed, the replacement of its claims changes the set.
pub(crate) fn next_step(job: &dyn Job, cluster: &ClusterState, journal: &Journal) -> Option<Next> {
    if let Some(change) = drift(job, cluster, journal) {
        return Some(Next::fail(change));
    }
    let mut next =
        grow::next_step(job, cluster, journal).or_else(|| remove_wake_annotations(cluster, journal));
    if next.is_none() && !journal.goal.origins.is_empty() {
        next = existing::replace_together(cluster, journal);
    }
    next.or_else(|| recreate_set::approach(job, cluster, journal))
}
