//! Plans to finish or abort the operation in a journal. The journal is checked like any untrusted input.

mod describe;

use super::prepare::{Planning, Request};
use crate::checks::stored::{scope, trust, verify};
use crate::client::error::ApiError;
use crate::journal::record::{Record, unusable};
use crate::k8s::target::Workload;
use crate::ops::pause;
use crate::ops::recreate_set::planning;
use crate::plan::inventory::Inventory;
use crate::plan::job::{Intent, Jobs};
use crate::plan::reason::Reason;
use crate::plan::{Plan, UsageError, Work};
use crate::text::note::Note;

/// The options that the user typed. Unlike the consents in a journal, these options need no check.
#[derive(Clone, Copy, Debug)]
pub(crate) struct ResumeRequest {
    pub intent: Intent,
    pub by_name: bool,
    pub allow_restart: bool,
    pub delete_unused: bool,
}

impl ResumeRequest {
    pub(crate) fn finish(by_name: bool) -> Self {
        Self { intent: Intent::Finish, by_name, allow_restart: false, delete_unused: false }
    }
}

pub(crate) fn plan(
    jobs: Jobs,
    inventory: &Inventory,
    workload: &Workload,
    record: &Record,
    request: ResumeRequest,
) -> Plan {
    let (cluster, ResumeRequest { intent, by_name, .. }) = (&inventory.cluster, request);
    let mut plan = Plan::new(workload, "an operation is unfinished");
    let mut journal = match trust::usable(jobs, record) {
        Ok(journal) => journal.clone(),
        Err(why) => {
            plan.block(Reason::UnusableJournal, unusable(workload, &why.to_string()));
            return plan;
        }
    };
    let verb = if intent == Intent::Finish { "finish" } else { "abort" };
    plan.title = format!("{verb} the {}", journal.describe());
    plan.record = Some(record.observed.clone());
    plan.rows =
        journal.goal.claims.iter().map(|claim| describe::row(cluster, &journal, claim, intent)).collect();

    journal.goal.allow_restart |= request.allow_restart && journal.goal.active_claims().next().is_some();
    let job = jobs(journal.goal.job);
    let effects = job.effects(&journal.goal);
    journal.progress.unstored.may_erase = request.delete_unused;
    verify::against_cluster(&mut plan, inventory, &mut journal);
    if let Some(swap) = &journal.progress.swap {
        describe::swap(&mut plan, cluster, &journal, swap, intent);
    }
    if intent == Intent::Finish
        && let Some(set) = journal.set_to_change(cluster)
    {
        planning::describe(&mut plan, set, &journal.goal);
    }
    for release in &journal.progress.releasing {
        describe::release(&mut plan, cluster, release);
    }
    job.describe_journal(&mut plan, &journal, intent);
    if let Some(pod_stop) = &journal.progress.pod_stop {
        describe::pod_stop(&mut plan, cluster, &journal, pod_stop, intent);
    }
    if intent == Intent::Finish && journal.goal.allow_restart {
        let pace = if journal.goal.stops_pods_together() { "all at once" } else { "one at a time" };
        plan.facts.push(format!("The operation may stop pods, {pace}."));
    }
    pause::describe(&mut plan, &journal, intent);
    scope::describe(&mut plan, cluster, &journal, &effects);
    if !by_name && trust::needs_named_target(&journal, &effects, intent) {
        let command = journal.resume_command().args((intent == Intent::Abort).then_some("--abort"));
        let note = Note::new(
            "This operation can create objects, edit volumes, stop pods or grow a claim more than tenfold. \
             It is read from a ConfigMap, so check that your team started it. To continue, you must name \
             the workload",
        );
        plan.block(Reason::NeedsName, note.suggest("To see the plan, and then decide", command));
    }
    plan.work = match intent {
        Intent::Finish => Work::Resume(Box::new(journal)),
        Intent::Abort => {
            plan.facts.push("What was already requested stays, and Kubernetes goes on with it.".into());
            Work::Abort(Box::new(journal))
        }
    };
    plan
}

/// A request to finish or abort the unfinished operations of the listed workloads.
pub(crate) struct ResumeWorkloads {
    pub workloads: Vec<Workload>,
    pub request: ResumeRequest,
}

impl Request for ResumeWorkloads {
    fn allow_restart(&mut self) {
        self.request.allow_restart = true;
    }

    /// Reads nothing: a resume needs only the evidence about journals, which is read for every request.
    async fn gather(&mut self, _: &Planning<'_>, _: &mut Inventory) -> Result<(), ApiError> {
        Ok(())
    }

    fn plan(&self, jobs: Jobs, inventory: &Inventory) -> Result<Vec<Plan>, UsageError> {
        let draft = |workload| match inventory.record_of(workload) {
            Some(record) => Some(plan(jobs, inventory, workload, record, self.request)),
            None => self.request.by_name.then(|| Plan::new(workload, "nothing is unfinished")),
        };
        Ok(self.workloads.iter().filter_map(draft).collect())
    }
}
