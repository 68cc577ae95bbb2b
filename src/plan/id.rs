//! The ID with which a reviewed plan is approved later.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::json;
use sha2::{Digest, Sha256};

use super::job::Jobs;
use super::{Plan, Work};
use crate::journal::goal::Goal;
use crate::k8s::parked::Disposal;

/// The ID covers the objects' UIDs, which also tell one cluster from another, the effects and the consents. It
/// leaves out every text, resource version and state, and the order in which claims go.
pub(crate) fn of(jobs: Jobs, plans: &[Plan]) -> String {
    let of_goal = |goal: &Goal| {
        let effects =
            BTreeSet::from_iter(jobs(goal.job).effects(goal).iter().map(|effect| json!(effect).to_string()));
        let claims =
            BTreeMap::from_iter(goal.claims.iter().map(|claim| (&claim.name, (&claim.uid, claim.change))));
        let snapshot_class = goal.snapshots.as_ref().map(|snapshots| &snapshots.class);
        let mut parts = json!([
            goal.job,
            goal.set_uid,
            claims,
            effects,
            goal.set_edit,
            goal.copy,
            goal.origins,
            snapshot_class,
            goal.allow_restart,
            goal.allow_large,
            goal.ignored_managers
        ]);
        if !goal.pauses.is_empty() {
            parts = json!([parts, goal.pauses]);
        }
        parts
    };
    let of_plan = |plan: &Plan| {
        let work = match &plan.work {
            Work::Nothing => return None,
            Work::Start(goal) => json!(["start", of_goal(goal)]),
            Work::Resume(journal) => json!(["resume", journal.id, of_goal(&journal.goal)]),
            Work::Abort(journal) => json!(["abort", journal.id, of_goal(&journal.goal)]),
            Work::Prune { volume, disposal, .. } => {
                json!(["prune", volume.uid, *disposal == Disposal::Erase])
            }
        };
        Some(json!([plan.workload, work]).to_string())
    };
    let text = Vec::from_iter(BTreeSet::from_iter(plans.iter().filter_map(of_plan))).join("\n");
    Sha256::digest(text).iter().take(8).map(|byte| format!("{byte:02x}")).collect()
}
