//! Runs one checked plan, for as long as the annotations still ask for it.

use std::time::Duration;

use futures::future;
use tokio::time::Instant;
use tracing::info;

use super::agenda::{self, Task};
use super::memory::TaskResult;
use super::problem::{Problem, WatchReason, as_one_line};
use super::report::{self, Log};
use super::state::{SharedState, WorkloadState};
use super::status::{Status, WatchState};
use super::workload_view::WorkloadView;
use crate::client::error::ApiError;
use crate::client::journals::Slot;
use crate::client::options::Patch;
use crate::engine::context::RunContext;
use crate::engine::execution::execute;
use crate::engine::limits::{Limits, Permit};
use crate::jobs;
use crate::journal::goal::Goal;
use crate::k8s::meta::ObjectVersion;
use crate::plan::outcome::Ending;
use crate::plan::{Plan, Work};
use crate::text::clean::clean;
use crate::text::note::Note;

/// The timeout of a run, the same as on the command line. A run that times out is resumed later.
const TIMEOUT: Duration = Duration::from_secs(10 * 60);

pub(crate) struct Attempt {
    pub view: WorkloadView,
    /// The values that the agenda wants kept in the status annotation.
    pub status: Status,
    pub plan: Plan,
    pub goal: Goal,
    pub dead_lease: Option<ObjectVersion>,
}

impl Attempt {
    pub(crate) fn is_disruptive(&self) -> bool {
        Limits::is_disruptive(jobs::of, &self.plan)
    }
}

pub(crate) async fn run(
    shared: &SharedState<'_>,
    workload_state: &WorkloadState,
    task: &Task,
    attempt: Attempt,
    run_permit: RunPermit<'_>,
) -> Result<TaskResult, ApiError> {
    let Attempt { view, status, plan, goal, dead_lease } = attempt;
    let (process, workload, namespace) = (shared.process, &view.workload, &view.workload.namespace);
    if let (Work::Start(_), Some(meta)) = (&plan.work, view.meta()) {
        // The attempt is counted before the run, so that a run that crashes the process counts too.
        let mut status = Status { state: WatchState::Working, message: clean(&plan.title), ..status };
        *status.attempts.entry(task.key()).or_default() += 1;
        let patch = Patch::if_same(&meta.object_version(), Status::patch(Some(&status)));
        report::annotate(process, workload, meta, &patch).await?;
    }
    info!(namespace, %workload, "Starting to {}", clean(&plan.title));
    let original = view.original.as_ref().map(|original| original.record.observed.clone());
    let (started, log) = (Instant::now(), Log::default());
    let context = RunContext {
        api: process.api.clone(),
        jobs: jobs::of,
        observer: &log,
        interrupt: process.stop.child_token(),
        deadline: started + TIMEOUT,
        actor: process.actor.clone(),
        lease_duration: process.settings.lease_duration,
        dead_leases: dead_lease.map(|observed| (workload.clone(), observed)).into_iter().collect(),
        home: Some(Slot::new(process.api.within(&process.settings.home()), original)),
    };
    let withdrawal = async {
        let is_wanted =
            || agenda::still_wants(&shared.cache.borrow().view(workload), &process.settings, &goal);
        if matches!(run_permit, RunPermit::UntilSafe) {
            // Wait for the run to begin, because a run that is interrupted earlier does nothing at all.
            log.has_begun.notified().await;
        } else {
            while *task == Task::Abandon || is_wanted() {
                workload_state.changed.notified().await;
            }
        }
        context.interrupt.cancel();
        future::pending().await
    };
    let outcomes = tokio::select! {
        outcomes = execute(std::slice::from_ref(&plan), &context) => outcomes,
        never = withdrawal => never,
    };

    let mut task_result = TaskResult::LATER;
    for outcome in outcomes {
        let (result, note) = (outcome.ending.word(), outcome.ending.note());
        process.metrics.ended(goal.job, result, started.elapsed());
        let remarks = (!outcome.remarks.is_empty()).then(|| clean(&outcome.remarks.join(". ")));
        let words = note.map_or_else(|| clean(&plan.title), |note| as_one_line(note, namespace));
        info!(namespace, %workload, result, remarks, "Ended: {words}");
        // A refused run wrote nothing. A refusal only means that the cluster changed after planning.
        let is_trouble = !context.interrupt.is_cancelled() && !matches!(outcome.ending, Ending::Refused(_));
        let problem = |note: &Note| Problem::new(WatchReason::AttemptFailed, goal.job.noun(), note.clone());
        if is_trouble {
            task_result.problems.extend(note.map(problem));
        }
    }
    Ok(task_result)
}

/// The terms on which a run may start.
pub(crate) enum RunPermit<'a> {
    Permitted {
        _permit: Permit<'a>,
    },
    /// No permit is free, but a StatefulSet, claim or pod may be deleted. The run only goes to a safe point.
    UntilSafe,
    /// Aborting an operation takes nothing down, so it needs no permit.
    NotNeeded,
}
