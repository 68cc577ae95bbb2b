//! Takes back the request for an attributes class that a claim cannot get.

use k8s_openapi::jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::planner::case::RecoverRequest;
use crate::diagnose::modification::{self, Modification};
use crate::journal::Journal;
use crate::journal::goal::{Goal, JobName};
use crate::journal::job_fields::JobField;
use crate::k8s::cluster_state::ClusterState;
use crate::plan::next::Next;
use crate::plan::{Plan, Work};
use crate::text::note::counted;

/// The names of the claims.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct StuckClasses(pub Vec<String>);

impl JobField for StuckClasses {
    const KEY: &'static str = "stuckClasses";
}

/// Adds the work to a plan that has none. A person has asked, so an error that may pass counts too.
pub(crate) fn plan(plan: &mut Plan, cluster: &ClusterState, request: &RecoverRequest) {
    let stuck: Vec<_> = request
        .claims(cluster)
        .into_iter()
        .filter_map(|claim| Some((claim.meta.name.clone(), modification::advice(claim, Timestamp::MAX)?)))
        .collect();
    if stuck.is_empty() {
        return;
    }
    plan.title = format!("take back the attributes class of {}", counted(stuck.len(), "claim"));
    plan.findings.extend(stuck.iter().map(|(_, note)| format!("{}.", note.message)));
    plan.facts.push("No pod restarts.".into());
    let mut goal = Goal { size_request: request.size_request.clone(), ..Goal::new(JobName::Recover) };
    goal.job_fields.set(StuckClasses(stuck.into_iter().map(|(name, _)| name).collect()));
    plan.work = Work::Start(Box::new(goal));
}

pub(crate) fn next_step(cluster: &ClusterState, journal: &Journal) -> Option<Next> {
    let StuckClasses(names) = journal.goal.job_fields.get();
    let stuck = names
        .iter()
        .filter_map(|name| cluster.claims.get(name))
        .filter(|claim| Modification::of(claim) != Modification::Complete);
    Next::all(stuck.map(crate::ops::attributes_class::take_back))
}
