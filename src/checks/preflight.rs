//! Runs every check on the plans of one command.

use std::collections::BTreeSet;

use super::input::CheckInput;
use super::lookups::{Lookup, LookupResults, Lookups};
use super::{
    capacity, deleted_claims, drivers, growth, limits, managers, new_classes, permissions, quota, reconnect,
    restarts, snapshots, storage, together,
};
use crate::journal::goal::Goal;
use crate::k8s::cluster_state::ClusterState;
use crate::ops::snapshot_goal;
use crate::plan::consents::Consents;
use crate::plan::inventory::Inventory;
use crate::plan::job::Jobs;
use crate::plan::reason::Reason;
use crate::plan::{Plan, Work};
use crate::text::note::Note;

/// Writes into a new plan's goal what the user has allowed, or asked for, whatever the job is.
pub(crate) fn add_consents(jobs: Jobs, plan: &mut Plan, inventory: &Inventory, consents: &Consents) {
    if let Work::Start(goal) = &mut plan.work {
        goal.ignored_managers.clone_from(&consents.ignored_managers);
        goal.allow_large = consents.allow_large;
    }
    snapshot_goal::add(jobs, plan, inventory, consents.snapshot_class.as_ref());
}

/// Warns of dangers that no plan causes. This comes last, because it depends on whether the plans can run.
pub(crate) fn warn_of_surroundings(plans: &mut [Plan], clusters: &[&ClusterState]) {
    for cluster in clusters {
        deleted_claims::warn(plans, cluster);
    }
}

/// Returns the plans with their findings, or the lookups that must be read first. All plans of a command
/// are checked together, because the plans share quotas and nodes.
pub(crate) fn check(
    jobs: Jobs,
    plans: &[Plan],
    clusters: &[&ClusterState],
    results: &LookupResults,
    consents: &Consents,
) -> Result<Vec<Plan>, BTreeSet<Lookup>> {
    let lookups = Lookups::of(results);
    let mut checked = plans.to_vec();
    let (mut starting, mut midway) = (Vec::new(), Vec::new());
    for (index, (plan, findings)) in plans.iter().zip(&mut checked).enumerate() {
        let Some(input) = CheckInput::of(jobs, plan, clusters, &lookups, consents) else { continue };
        permissions::check(findings, &input);
        managers::check(findings, &input);
        snapshots::check_resumed(findings, &input);
        let earlier = findings.blockers.len();
        storage::check(findings, &input);
        growth::check(findings, &input);
        limits::check(findings, &input);
        drivers::check(findings, &input);
        restarts::check(findings, &input);
        reconnect::check(findings, &input);
        together::check(findings, &input);
        new_classes::check(findings, &input);
        snapshots::check(findings, &input);
        starting.push((findings, input));
        if matches!(&plan.work, Work::Resume(journal) if !journal.is_at_safe_point()) {
            midway.push((index, earlier));
        }
    }
    quota::check(&mut starting);
    capacity::check(&mut starting);
    let new = starting.iter_mut().filter(|(_, input)| !input.is_resumed);
    for (findings, input) in new {
        reconnect::warn_if_blocked(findings, input);
    }
    // Midway through an operation, a pod or a claim may be down. The run restores that pod or claim before
    // it reaches any of these blockers, so the blockers become warnings.
    for (index, earlier) in midway {
        let Plan { blockers, warnings, .. } = &mut checked[index];
        let passing = blockers.extract_if(earlier.., |blocker| blocker.reason != Reason::LargeGrowth);
        warnings.extend(passing.map(|blocker| blocker.note));
    }
    checked.iter_mut().for_each(drop_duplicate_refusals);
    let open = lookups.missing();
    if open.is_empty() { Ok(checked) } else { Err(open) }
}

/// Returns why no node would take this pod's replacement. A run calls this just before it stops the pod.
pub(crate) fn check_node(
    cluster: &ClusterState,
    goal: &Goal,
    pod: &str,
    results: &LookupResults,
) -> Result<Option<Note>, BTreeSet<Lookup>> {
    let lookups = Lookups::of(results);
    let note =
        cluster.pods.get(pod).and_then(|pod| restarts::lack_of_node(&lookups, cluster, goal, pod).ok()?);
    let open = lookups.missing();
    if open.is_empty() { Ok(note) } else { Err(open) }
}

/// Parts of the API server's refusal messages, for the causes that a check explains more plainly.
const DUPLICATE_REFUSALS: [(Reason, &str); 5] = [
    (Reason::NotExpandable, "only dynamically provisioned pvc can be resized"),
    (Reason::NoResizer, "only dynamically provisioned pvc can be resized"),
    (Reason::Quota, "requests.storage="),
    (Reason::LimitRange, "storage usage per PersistentVolumeClaim"),
    (Reason::Permission, "\" in API group \""),
];

fn drop_duplicate_refusals(plan: &mut Plan) {
    for (reason, words) in DUPLICATE_REFUSALS {
        if plan.is_blocked_for(reason) {
            plan.blockers.retain(|b| b.reason != Reason::RefusedByServer || !b.note.message.contains(words));
        }
    }
}
