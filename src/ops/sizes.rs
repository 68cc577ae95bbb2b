//! Brings a goal's claims and templates to their sizes, for both a resize and a recovery.

use super::drift::drift;
use super::replace::existing;
use super::wake::remove_wake_annotations;
use super::{grow, recreate_set};
use crate::journal::Journal;
use crate::k8s::cluster_state::ClusterState;
use crate::plan::job::Job;
use crate::plan::next::{Halt, Next};

/// The claims go first, so that a size which the backend rejects never reaches the template. If a
/// template is renamed, the replacement of its claims changes the set.
pub(crate) fn next_step(job: &dyn Job, cluster: &ClusterState, journal: &Journal) -> Option<Next> {
    drift(job, cluster, journal)
        .map(|change| Next::Stop(Halt::Failed(change)))
        .or_else(|| grow::next_step(job, cluster, journal))
        .or_else(|| remove_wake_annotations(cluster, journal))
        .or_else(|| {
            if journal.goal.origins.is_empty() { None } else { existing::replace_together(cluster, journal) }
        })
        .or_else(|| recreate_set::approach(job, cluster, journal))
}
