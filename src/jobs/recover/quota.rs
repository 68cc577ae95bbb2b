//! Confirms that a recovery has given the quota back.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::journal::Journal;
use crate::journal::goal::Goal;
use crate::journal::job_fields::JobField;
use crate::k8s::cluster_state::ClusterState;
use crate::k8s::quota::counts_bytes_of;
use crate::k8s::size::Size;
use crate::plan::next::Next;

/// If the quota controller reacts to the change at all, the controller reacts at once.
const PROMPT: Duration = Duration::from_secs(5);

/// A quota was slow to count the recovery, and the user has been told.
#[derive(Default, Serialize, Deserialize)]
pub(crate) struct QuotaChecked(bool);

impl JobField for QuotaChecked {
    const KEY: &'static str = "quotaChecked";
}

pub(crate) fn confirm(cluster: &ClusterState, journal: &Journal) -> Option<Next> {
    if journal.progress.job_fields.get::<QuotaChecked>().0 {
        return None;
    }
    let claims = journal.goal.active_claims().filter_map(|wanted| cluster.claims.get(&wanted.name));
    let mut figures = claims.flat_map(|claim| {
        cluster
            .quotas
            .iter()
            .flat_map(move |(name, quota)| quota.storage_for(claim).map(move |(key, used)| (name, key, used)))
    });
    let due = |key: &str| {
        cluster.claims.values().filter(|claim| counts_bytes_of(key, claim)).map(|c| c.charge()).sum::<Size>()
    };
    let (name, key, used) = figures.find(|(_, key, used)| *used > due(key))?;
    let remark = format!(
        "resourcequota/{name} still counts {used} of {key}, although the claims now add up to {}. \
         Kubernetes recounts within 5 minutes",
        due(key)
    );
    let give_up = Next::record(journal, |progress| {
        progress.job_fields.set(QuotaChecked(true));
        progress.remarks.push(remark);
    });
    Some(give_up.after(PROMPT, "quota".into(), format!("resourcequota/{name} to count the smaller size")))
}

/// Returns sentences that say what the quotas count now.
pub(crate) fn facts(cluster: &ClusterState, goal: &Goal) -> Vec<String> {
    let claims = || goal.active_claims().filter_map(|wanted| cluster.claims.get(&wanted.name));
    let mut figures = BTreeMap::new();
    for (name, quota) in &cluster.quotas {
        figures.extend(
            claims().flat_map(|claim| quota.storage_for(claim)).map(|(key, used)| ((name, key), used)),
        );
    }
    let charge = format!("Quota charged now: {}.", claims().map(|claim| claim.charge()).sum::<Size>());
    let figures = figures
        .into_iter()
        .map(|((name, key), used)| format!("resourcequota/{name} counts {used} of {key}."));
    [charge].into_iter().chain(figures).collect()
}
