//! Confirming that a recovery has given the quota back.

use std::time::Duration;

use super::Next;
use crate::model::journal::{Job, Journal};
use crate::model::quota::counts_bytes_of;
use crate::model::size::Size;
use crate::model::snapshot::Snapshot;

/// Where the quota controller reacts to the change at all, it does so at once.
const PROMPT: Duration = Duration::from_secs(5);

pub fn confirm(snapshot: &Snapshot, journal: &Journal) -> Option<Next> {
    if journal.goal.job != Job::Recover || journal.progress.quota_checked {
        return None;
    }
    let claims = journal.goal.active_claims().filter_map(|wanted| snapshot.claims.get(&wanted.name));
    let mut figures = claims.flat_map(|claim| {
        snapshot
            .quotas
            .iter()
            .flat_map(move |(name, quota)| quota.storage_for(claim).map(move |(key, used)| (name, key, used)))
    });
    let due = |key: &str| {
        snapshot.claims.values().filter(|claim| counts_bytes_of(key, claim)).map(|c| c.charge()).sum::<Size>()
    };
    let (name, key, used) = figures.find(|(_, key, used)| *used > due(key))?;
    let remark = format!(
        "resourcequota/{name} still counts {used} of {key}, although the claims now add up to {}. \
         Kubernetes recounts within 5 minutes",
        due(key)
    );
    let give_up = Next::record(journal, |progress| {
        progress.quota_checked = true;
        progress.remarks.push(remark);
    });
    Some(give_up.after(PROMPT, "quota".into(), format!("resourcequota/{name} to count the smaller size")))
}
