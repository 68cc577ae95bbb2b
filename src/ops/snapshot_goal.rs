//! Decides which snapshots a new plan takes, whatever its job is.

use crate::journal::goal::{JobName, SnapshotGoal};
use crate::plan::effect::Effect;
use crate::plan::inventory::Inventory;
use crate::plan::job::Jobs;
use crate::plan::{Plan, Work};
use crate::text::note::{Command, Note};

/// `class` is the value of `--snapshot`, which is empty for the default class.
pub(crate) fn add(jobs: Jobs, plan: &mut Plan, inventory: &Inventory, class: Option<&String>) {
    let goal = match &mut plan.work {
        Work::Start(goal) if goal.job == JobName::Snapshot => return,
        Work::Start(goal) => goal,
        Work::Nothing if class.is_some() && plan.blockers.is_empty() => return warn_of_none(plan, class),
        _ => return,
    };
    goal.snapshots = class.map(|class| SnapshotGoal {
        class: Some(class.clone()).filter(|class| !class.is_empty()),
        claims: Effect::changed_volumes(&jobs(goal.job).effects(goal), &inventory.cluster, &plan.workload),
        first_operation: None,
    });
    let earlier = inventory.journal_of(&plan.workload);
    if let Some((journal, first)) = earlier.and_then(|it| Some((it, it.goal.snapshots.as_ref()?))) {
        let is_same = journal.goal.job == goal.job
            && journal.goal.size_request == goal.size_request
            && journal.goal.job_fields == goal.job_fields;
        match goal.snapshots.as_mut().filter(|own| is_same && own.class == first.class) {
            // New snapshots would come after the first changes, and slow ones would never be ready in time.
            Some(own) => {
                own.claims.extend(first.claims.iter().cloned());
                own.first_operation = Some(first.operation(&journal.id).to_owned());
            }
            None => {
                let note = Note::new(
                    "The unfinished operation was started with --snapshot, and this plan does not use its snapshots",
                );
                plan.warnings
                    .push(note.suggest("To go on with those snapshots instead", journal.resume_command()));
            }
        }
    }
    if goal.snapshots.take_if(|snapshots| snapshots.claims.is_empty()).is_some() {
        warn_of_none(plan, class);
    }
}

fn warn_of_none(plan: &mut Plan, class: Option<&String>) {
    let class = class.filter(|class| !class.is_empty()).map(|class| format!("--class={class}"));
    let note = Note::new("No snapshot is taken, because --snapshot covers only the volumes that change");
    plan.warn(
        note.suggest("To take snapshots anyway", Command::plugin("snapshot").arg(&plan.workload).args(class)),
    );
}
