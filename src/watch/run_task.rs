//! Handles a task that is due according to the cache: reads the cluster again, plans, and
//! decides whether to run the plan.

use std::pin::pin;
use std::time::Duration;

use futures::future::{self, OptionFuture};
use tokio::time::Instant;

use super::agenda::{Task, agenda};
use super::attempt::{self, Attempt};
use super::memory::TaskResult;
use super::problem::{Problem, WatchReason};
use super::process::Process;
use super::state::{SharedState, WorkloadState};
use super::status::MOST_ATTEMPTS;
use super::workload_view::{Unfinished, WorkloadView};
use super::{explain, planning, queue};
use crate::client::error::ApiError;
use crate::client::options::Propagation;
use crate::client::{inventory, journals, lease};
use crate::jobs;
use crate::journal::Journal;
use crate::journal::record::record_name;
use crate::k8s::kind::Kind;
use crate::k8s::meta::ObjectVersion;
use crate::plan::Work;
use crate::text::note::Note;

/// A task that takes longer than this gives up its turn, so that a slow workload does not delay the others.
const TURN: Duration = Duration::from_secs(3);

enum Prepared {
    Settled(TaskResult),
    Ready(Box<Attempt>),
}

pub(crate) async fn run_task(
    shared: &SharedState<'_>,
    workload_state: &WorkloadState,
    cached: &WorkloadView,
    task: &Task,
) -> Result<TaskResult, ApiError> {
    // A run that must re-create a deleted StatefulSet or claim does not wait behind a burst of new work.
    let turn = if is_midway(cached) { None } else { Some(shared.turns.acquire().await) };
    let mut work = pin!(prepare_and_run(shared, workload_state, cached, task));
    match tokio::time::timeout(TURN, &mut work).await {
        Ok(task_result) => task_result,
        Err(_) => {
            drop(turn);
            work.await
        }
    }
}

fn is_midway(view: &WorkloadView) -> bool {
    let Some(Unfinished::Own(original)) = view.unfinished() else { return false };
    original.record.journal.as_ref().is_ok_and(|journal| !journal.is_at_safe_point())
}

async fn prepare_and_run(
    shared: &SharedState<'_>,
    workload_state: &WorkloadState,
    cached: &WorkloadView,
    task: &Task,
) -> Result<TaskResult, ApiError> {
    let process = shared.process;
    let prepared = async || {
        let prepared = process.stop.run_until_cancelled(prepare(process, cached, task)).await;
        prepared.unwrap_or(Ok(Prepared::Settled(TaskResult::LATER)))
    };
    let mut ready = match prepared().await? {
        Prepared::Settled(task_result) => return Ok(task_result),
        Prepared::Ready(ready) => ready,
    };
    let run_permit = match queue::at_once(&shared.limits, &ready) {
        Some(run_permit) => run_permit,
        None => {
            let waited_as = ready.is_disruptive();
            let Some(run_permit) = queue::wait(shared, workload_state, task, ready).await? else {
                return Ok(TaskResult::LATER);
            };
            ready = match prepared().await? {
                Prepared::Settled(task_result) => return Ok(task_result),
                Prepared::Ready(fresh) if fresh.is_disruptive() == waited_as => fresh,
                // The plan's `is_disruptive` changed during the wait, so the permit is of the wrong kind.
                Prepared::Ready(_) => return Ok(TaskResult::LATER),
            };
            run_permit
        }
    };
    let is_new = matches!(ready.plan.work, Work::Start(_));
    let task_result = attempt::run(shared, workload_state, task, *ready, run_permit).await;
    if is_new {
        workload_state.memory.borrow_mut().repeats.note(&task.key(), Instant::now());
    }
    task_result
}

async fn prepare(process: &Process, cached: &WorkloadView, task: &Task) -> Result<Prepared, ApiError> {
    let (workload, settings) = (&cached.workload, &process.settings);
    let (api, home) = (process.api.within(&workload.namespace), process.api.within(&settings.home()));
    let for_good = |problems| Ok(Prepared::Settled(TaskResult { problems, is_retryable: false }));
    if let Task::Explain { pod } = task {
        return for_good(explain::stuck_pod(&process.api, cached, pod).await?);
    }
    let lease = inventory::if_allowed(lease::find(&api, &record_name(&workload.target)).await)?.flatten();
    if let Some(lease) = &lease
        && lease.is_alive(&api).await?
    {
        return Ok(Prepared::Settled(TaskResult::LATER));
    }
    let unlock = OptionFuture::from(lease.as_ref().map(|dead| dead.sweep(&api)));
    if *task == Task::Inspect {
        return for_good(explain::journal(cached));
    } else if *task == Task::Unlock {
        unlock.await;
        return for_good(Vec::new());
    }

    let original = async {
        if settings.is_report_only { Ok(None) } else { journals::read_original(&home, workload).await }
    };
    let (inventory, original) = future::try_join(inventory::read(&api), original).await?;
    let view =
        WorkloadView { workload: workload.clone(), inventory, original, usages: cached.usages.clone() };
    if let Some(original) = leftover(&view) {
        home.delete(Kind::ConfigMap, original, Propagation::Background).await?;
        unlock.await;
        return for_good(Vec::new());
    }
    decide(process, view, task, lease.as_ref().map(|dead| dead.observed.clone())).await
}

/// Returns the original journal if its copy is gone and it is at a safe point, with nothing to undo.
fn leftover(view: &WorkloadView) -> Option<&ObjectVersion> {
    let record = &view.original.as_ref()?.record;
    let is_closed = view.inventory.record_of(&view.workload).is_none();
    (is_closed && record.journal.as_ref().is_ok_and(Journal::is_at_safe_point)).then_some(&record.observed)
}

async fn decide(
    process: &Process,
    mut view: WorkloadView,
    task: &Task,
    dead_lease: Option<ObjectVersion>,
) -> Result<Prepared, ApiError> {
    let agenda = agenda(&view, &process.settings);
    if !agenda.items.iter().any(|item| item.task == *task) {
        return Ok(Prepared::Settled(TaskResult::LATER));
    }
    let plan = planning::plan(process, &mut view, task).await?;
    let problems = planning::objections(&plan, task);
    let (Some(goal), []) = (plan.goal().cloned(), &problems[..]) else {
        return Ok(Prepared::Settled(TaskResult { is_retryable: !problems.is_empty(), problems }));
    };
    let (reason, why) = if process.settings.is_report_only {
        (WatchReason::DryRun, format!("Without --dry-run, watch mode would {}", plan.title))
    } else if agenda.status.has_no_attempts_left(&task.key()) {
        (
            WatchReason::GaveUp,
            format!("After {MOST_ATTEMPTS} attempts to {}, there will be no more", plan.title),
        )
    } else {
        return Ok(Prepared::Ready(Box::new(Attempt {
            view,
            status: agenda.status,
            plan,
            goal,
            dead_lease,
        })));
    };
    let note =
        Note::new(why).suggest("To do that yourself", jobs::of(goal.job).command(&goal, &view.workload));
    Ok(Prepared::Settled(TaskResult {
        problems: vec![Problem::new(reason, task.key(), note)],
        is_retryable: false,
    }))
}
