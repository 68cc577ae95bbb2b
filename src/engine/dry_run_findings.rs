//! Completes a plan with the API server's answers to the dry runs of the plan's writes.

use std::collections::BTreeMap;

use crate::journal::Journal;
use crate::journal::goal::TemplateRoute;
use crate::k8s::cluster_state::ClusterState;
use crate::k8s::kind::Kind;
use crate::k8s::target::Target;
use crate::ops::pod_stop_blockers;
use crate::ops::recreate_set::planning;
use crate::plan::dry_run_results::{DryRunResults, TemplateDryRun};
use crate::plan::job::Jobs;
use crate::plan::reason::Reason;
use crate::plan::{Plan, Work};
use crate::text::note::listing;

/// `dry_run` is `None` if the server was not asked, as under `--dry-run=client`.
pub(crate) fn apply(jobs: Jobs, plan: &mut Plan, cluster: &ClusterState, dry_run: Option<&DryRunResults>) {
    let goal = match &mut plan.work {
        Work::Start(goal) => goal,
        Work::Resume(journal) => {
            let journal = journal.clone();
            return resumed(jobs, plan, cluster, &journal, dry_run);
        }
        Work::Nothing | Work::Abort(_) | Work::Prune { .. } => return,
    };
    let swap = match dry_run.and_then(|dry_run| dry_run.template.as_ref()) {
        Some(TemplateDryRun::Swap(swap)) => Some(&**swap),
        Some(TemplateDryRun::InPlace) => {
            goal.route = Some(TemplateRoute::InPlace);
            None
        }
        None => None,
    };
    let goal = goal.clone();
    if goal.route.is_some()
        && let Some(set) = cluster.set_for(&plan.workload)
    {
        planning::finish(jobs(goal.job), plan, cluster, set, &goal, swap);
    }
    let Some(dry_run) = dry_run else {
        plan.not_checked.push("the API server's verdict on these writes (it was not asked)".into());
        return;
    };
    for blocker in dry_run.pod_stops.iter().flat_map(pod_stop_blockers::blockers) {
        plan.block_once(blocker.reason, blocker.note);
    }
    if let Some((kind, message)) = dry_run.refused_creations.first() {
        let need = if *kind == Kind::PersistentVolumeClaim {
            "a second claim beside the old one".into()
        } else {
            format!("a {}", kind.name())
        };
        plan.block(
            Reason::RefusedByServer,
            format!("The {} needs {need}, and the server refuses: {message}", goal.job.noun()),
        );
    }
    if let Some((claim, Err(message))) = dry_run.edits.iter().find(|(_, answer)| answer.is_err()) {
        plan.block(
            Reason::RefusedByServer,
            format!("The server refuses the change to pvc/{claim}: {message}"),
        );
    }
    // One reason usually applies to every claim, so the claims are grouped by reason.
    let mut refused: BTreeMap<String, Vec<Target>> = BTreeMap::new();
    for (claim, answer) in &dry_run.requests {
        if let Err(message) = answer {
            let prefix = format!("persistentvolumeclaims {claim:?} is forbidden: ");
            refused.entry(message.replace(&prefix, "")).or_default().push(Target::claim(claim));
        }
    }
    for (message, claims) in refused {
        let message = format!("The server refuses the new size of {}: {message}", listing(claims));
        plan.block(Reason::RefusedByServer, message);
    }
}

/// Completes a resumed plan with warnings only. The run repeats the dry runs, and on a refusal returns the
/// set to service and closes the journal. A blocker would prevent that cleanup.
fn resumed(
    jobs: Jobs,
    plan: &mut Plan,
    cluster: &ClusterState,
    journal: &Journal,
    dry_run: Option<&DryRunResults>,
) {
    let Some(set) = journal.set_to_change(cluster) else { return };
    let swap = match dry_run.and_then(|dry_run| dry_run.template.as_ref()) {
        Some(TemplateDryRun::Swap(swap)) => Some(&**swap),
        Some(TemplateDryRun::InPlace) | None => None,
    };
    let blockers = plan.blockers.len();
    planning::finish(jobs(journal.goal.job), plan, cluster, set, &journal.goal, swap);
    plan.warnings.extend(plan.blockers.drain(blockers..).map(|blocker| blocker.note));
}
