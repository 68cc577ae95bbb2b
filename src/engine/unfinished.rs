//! Decides what an unfinished operation means for a new command.

use super::resume::{self, ResumeRequest};
use crate::checks::stored::trust;
use crate::journal::Journal;
use crate::journal::goal::{Goal, JobName};
use crate::journal::record::Record;
use crate::journal::size_request::SizeRequest;
use crate::k8s::target::Workload;
use crate::plan::Plan;
use crate::plan::inventory::Inventory;
use crate::plan::job::Jobs;
use crate::plan::reason::Reason;
use crate::text::note::Note;

pub(crate) enum UnfinishedState<'a> {
    Clear,
    /// The operation stopped at a safe point, so a new plan may replace it.
    Replaceable(ReplaceableJournal<'a>),
    /// There is nothing new to plan: the operation is resumed, or it blocks the command.
    Decided(Box<Plan>),
}

pub(crate) struct ReplaceableJournal<'a> {
    pub journal: &'a Journal,
    /// The same command started the unfinished operation.
    pub is_same: bool,
    pub record: &'a Record,
}

pub(crate) fn state_of<'a>(
    jobs: Jobs,
    inventory: &'a Inventory,
    workload: &Workload,
    job: JobName,
    size_request: &SizeRequest,
    resume: ResumeRequest,
) -> UnfinishedState<'a> {
    let Some(record) = inventory.record_of(workload) else { return UnfinishedState::Clear };
    let decided = |plan| UnfinishedState::Decided(Box::new(plan));
    let Ok(journal) = trust::usable(jobs, record) else {
        return decided(resume::plan(jobs, inventory, workload, record, resume));
    };
    let is_same = journal.goal.job == job && journal.goal.size_request == *size_request;
    if journal.is_at_safe_point() {
        return UnfinishedState::Replaceable(ReplaceableJournal { journal, is_same, record });
    }
    if is_same {
        return decided(resume::plan(jobs, inventory, workload, record, resume));
    }
    decided(blocked_by(journal, "stopped midway, and must be finished or aborted first"))
}

/// Returns the plan of a command that never replaces an unfinished operation, if there is such an operation.
/// The same command finishes that operation, and any other must wait.
pub(crate) fn first(
    jobs: Jobs,
    inventory: &Inventory,
    workload: &Workload,
    is_same: impl Fn(&Goal) -> bool,
    resume: ResumeRequest,
) -> Option<Plan> {
    let record = inventory.record_of(workload)?;
    Some(match trust::usable(jobs, record) {
        Ok(journal) if !is_same(&journal.goal) => blocked_by(journal, "must be finished or aborted first"),
        _ => resume::plan(jobs, inventory, workload, record, resume),
    })
}

/// Returns the plan of a command that must wait for the operation. `why` follows the operation's description.
pub(crate) fn blocked_by(journal: &Journal, why: &str) -> Plan {
    let mut plan = Plan::new(&journal.workload, "another operation is unfinished");
    let note = Note::new(format!("The {} {why}", journal.describe()))
        .suggest("To finish the operation", journal.resume_command())
        .suggest(
            "To give up instead, and only get the pods running",
            journal.resume_command().arg("--abort"),
        );
    plan.block(Reason::Unfinished, note);
    plan
}

impl ReplaceableJournal<'_> {
    pub(crate) fn announce(&self, plan: &mut Plan) {
        plan.record = Some(self.record.observed.clone());
        let earlier = self.journal.describe();
        if self.is_same {
            plan.facts.insert(0, format!("This continues the {earlier}."));
        } else {
            let warning =
                format!("This replaces the unfinished {earlier}. Requests that it made stay as they are");
            plan.warn(warning);
        }
    }
}
