//! Carries out approved plans, each under its workload's Lease.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use futures::future;
use k8s_openapi::jiff::Timestamp;
use tokio::sync::OnceCell;
use tokio::time::Instant;

use super::context::RunContext;
use super::limits::Limits;
use super::prune;
use super::run::{GRACE, Run, StopReason, taken_over};
use super::turns::{Pace, Turns};
use crate::client::api::Api;
use crate::client::error::{ApiError, ErrorKind};
use crate::client::events::{self, Notice};
use crate::client::inventory::if_allowed;
use crate::client::journals::{self, JournalStore, Slot};
use crate::client::lease::{Lock, LockError};
use crate::client::mirror::Mirror;
use crate::client::pod_history::PodHistory;
use crate::journal::progress::{Progress, UnstoredProgress};
use crate::journal::record::record_name;
use crate::journal::{FORMAT_VERSION, Journal};
use crate::k8s::cluster_state::ClusterState;
use crate::k8s::json::{self};
use crate::k8s::kind::Kind;
use crate::k8s::meta::Meta;
use crate::k8s::target::{Target, Workload};
use crate::ops::next_step::report;
use crate::plan::job::Job;
use crate::plan::outcome::{Ending, Outcome};
use crate::plan::{Plan, Work};
use crate::steps::send::StepSender;
use crate::text::name::short_id;
use crate::text::note::{Command, Note, listing};

/// Plans that may be carried out, with the evidence that is gathered while they wait for approval.
pub(crate) struct Execution<'a> {
    plans: &'a [Plan],
    histories: BTreeMap<&'a Workload, PodHistory>,
}

impl<'a> Execution<'a> {
    pub(crate) fn new(api: &Api, plans: &'a [Plan]) -> Self {
        let history = |plan: &'a Plan| {
            let since = plan.goal()?.pods_version.as_deref()?;
            Some((&plan.workload, PodHistory::start(&api.within(&plan.workload.namespace), since)))
        };
        Self { plans, histories: plans.iter().filter_map(history).collect() }
    }

    /// Runs the plans, and returns one outcome for each plan that has work, in order.
    pub(crate) async fn run(&self, context: &RunContext<'_>, pace: Pace) -> Vec<Outcome> {
        let mirrors: BTreeMap<&str, OnceCell<Mirror>> =
            self.plans.iter().map(|plan| (plan.workload.namespace.as_str(), OnceCell::new())).collect();
        let (limits, turns, start) = (Limits::for_at_least(pace.parallel), Turns::new(pace), Instant::now());
        let has_paused = AtomicBool::new(false);
        let runs = self.plans.iter().filter(|plan| plan.has_work()).map(async |plan| {
            let workload = &plan.workload;
            let _permit = limits.admit(Limits::is_disruptive(context.jobs, plan)).await;
            // Queueing behind runs that make progress does not count towards the timeout.
            let credit = if has_paused.load(Ordering::Relaxed) { Duration::ZERO } else { start.elapsed() };
            let shared = Shared {
                mirror: &mirrors[workload.namespace.as_str()],
                history: self.histories.get(workload),
                turns: &turns,
                credit,
            };
            let outcome = Box::pin(run_under_lease(plan, context, shared)).await;
            let outcome = outcome.unwrap_or_else(|ending| Outcome::untouched(workload, ending));
            has_paused.fetch_or(matches!(outcome.ending, Ending::Unfinished(_)), Ordering::Relaxed);
            let has_failed = matches!(outcome.ending, Ending::Failed(_) | Ending::Unfinished(_));
            turns.end_run(workload, has_failed && turns.has_pod_turn(workload));
            context.observer.ended(workload);
            outcome
        });
        future::join_all(runs).await
    }
}

/// What one run gets from the execution of all the plans.
#[derive(Clone, Copy)]
struct Shared<'a> {
    mirror: &'a OnceCell<Mirror>,
    history: Option<&'a PodHistory>,
    turns: &'a Turns,
    credit: Duration,
}

pub(crate) async fn execute(plans: &[Plan], context: &RunContext<'_>) -> Vec<Outcome> {
    Execution::new(&context.api, plans).run(context, Pace::default()).await
}

async fn run_under_lease(
    plan: &Plan,
    context: &RunContext<'_>,
    shared: Shared<'_>,
) -> Result<Outcome, Ending> {
    let workload = &plan.workload;
    if context.interrupt.is_cancelled() {
        return Err(Ending::Unfinished(Note::new(
            "Interrupted before the work on this workload began. Run the same command again",
        )));
    }
    if matches!(plan.work, Work::Start(_)) && Instant::now() >= context.deadline + shared.credit + GRACE {
        return Err(Ending::Unfinished(Note::new(
            "Timed out before the work on this workload began. Run the same command again",
        )));
    }
    if let Work::Prune { volume, mark, disposal, is_under_way } = &plan.work {
        return Ok(prune::prune(context, workload, volume, mark, *disposal, *is_under_way).await);
    }
    let api = context.api.within(&workload.namespace);
    let holder = format!("{} ({})", context.actor, short_id());
    let dead = context.dead_leases.get(workload).cloned();
    let lock = Lock::take(&api, &record_name(&workload.target), &holder, context.lease_duration, dead)
        .await
        .map_err(|error| match error {
            LockError::Held(_) => Ending::Refused(Note::new(error.to_string())),
            LockError::Api(error) => not_started(&error),
        })?;
    let outcome = async {
        let mirror = shared
            .mirror
            .get_or_try_init(|| Mirror::start(&api))
            .await
            .map_err(|error| not_started(&error))?;
        let sender = StepSender {
            api: &api.fenced(lock.fence()),
            everywhere: &context.api,
            jobs: context.jobs,
            mirror,
            history: shared.history,
            watched_pods: &Default::default(),
            observer: context.observer,
        };
        run_plan(plan, context, sender, &lock, shared).await
    };
    let mut outcome = outcome.await;
    // The plan may be stale only because this process slept while another did the work.
    if matches!(outcome, Err(Ending::Refused(_)))
        && let Err(loss @ ApiError { kind: ErrorKind::TakenOver, .. }) = lock.fence().check().await
    {
        outcome = Err(taken_over(&loss, Command::plugin("resume").arg(workload)));
    }
    if let (Err(error), Ok(outcome)) = (lock.release().await, &mut outcome) {
        outcome.remarks.push(format!("The Lease could not be deleted, and expires by itself: {error}"));
    }
    outcome
}

async fn run_plan(
    plan: &Plan,
    context: &RunContext<'_>,
    sender: StepSender<'_>,
    lock: &Lock,
    shared: Shared<'_>,
) -> Result<Outcome, Ending> {
    let (api, workload) = (sender.api, &plan.workload);
    let journal = match &plan.work {
        Work::Resume(journal) | Work::Abort(journal) => Journal::clone(journal),
        Work::Nothing | Work::Prune { .. } => return Err(Ending::Done),
        Work::Start(goal) => Journal {
            format_version: FORMAT_VERSION,
            id: short_id(),
            workload: workload.clone(),
            started_by: context.actor.clone(),
            started_at: Timestamp::from_second(Timestamp::now().as_second()).unwrap_or_default(),
            writer: String::new(),
            goal: goal.as_ref().clone(),
            progress: Progress {
                unstored: UnstoredProgress { may_erase: true, ..UnstoredProgress::default() },
                ..Progress::default()
            },
        },
    };
    let stored = journals::read(api, workload)
        .await
        .map_err(|error| not_started(&error))?
        .map(|record| record.observed);
    if stored != plan.record {
        let message = "Another operation started or ended after the plan was made. Run the command again";
        return Err(Ending::Refused(Note::new(message)));
    }
    let (job, view) = ((context.jobs)(journal.goal.job), sender.mirror.subscribe());
    if let Some(change) = staleness(job, plan, &journal, &view.borrow().cluster) {
        return Err(Ending::Refused(change));
    }

    let (event_prefix, id) = (journal.goal.job.event_prefix(), journal.id.clone());
    let notice = |reason: &str, message: String, is_warning| Notice {
        reason: format!("{event_prefix}{reason}"),
        message,
        is_warning,
        occasion: id.clone(),
    };
    let started = notice("Started", format!("{}: {}", context.actor, plan.title), false);
    let is_new = matches!(plan.work, Work::Start(_));
    let mut run = Run::new(
        journal,
        context,
        sender,
        lock,
        JournalStore::new(
            Slot::new(api.clone(), stored),
            context.home.as_ref().map(|home| home.fenced(lock.fence())),
        ),
        shared.turns,
    );
    run.credit = shared.credit;
    run.open(is_new).await?;
    let first = if is_new { record_event(sender, &run.journal, &started).await } else { Ok(()) };
    if matches!(plan.work, Work::Abort(_)) {
        run.stop_for(StopReason::Abort);
    }
    let ending = run.run_to_end().await;
    let mut outcome = Outcome::of(&view.borrow().cluster, &run.journal, ending);
    run.report_syncs(&mut outcome).await;
    let journal = run.journal;
    outcome.downtime = run.downtime.totals;
    if matches!(plan.work, Work::Abort(_)) && outcome.ending == Ending::Done {
        outcome.facts.push("The operation had gone too far to be given up, so it was finished.".into());
    }
    report(job, &mut outcome, &view.borrow().cluster, &journal);
    let ended = match &outcome.ending {
        Ending::Done => notice("Finished", plan.title.clone(), false),
        Ending::Aborted => notice("Aborted", plan.title.clone(), false),
        Ending::Unfinished(note) => notice("Paused", note.message.clone(), false),
        Ending::Failed(note) | Ending::Refused(note) => notice("Failed", note.message.clone(), true),
    };
    if let Err(error) = record_event(sender, &journal, &ended).await.and(first)
        && !error.ends_the_run()
    {
        outcome.remarks.push(format!("An event was not recorded: {error}"));
    }
    Ok(outcome)
}

/// Returns what has changed between making a new plan and the plan's first write.
fn staleness(job: &dyn Job, plan: &Plan, journal: &Journal, cluster: &ClusterState) -> Option<Note> {
    let Work::Start(goal) = &plan.work else { return None };
    let workload = &plan.workload;
    job.changed_since_plan(cluster, journal).or_else(|| {
        let (before, now) = plan.set_spec.as_ref().zip(cluster.set_for(workload))?;
        let fields = json::differences("spec", before, now.spec());
        if fields.is_empty() {
            return None;
        }
        let message = format!("{} of {workload} changed after the plan was made", listing(fields));
        Some(Note::new(message).suggest("To plan again", job.command(goal, workload)))
    })
}

fn not_started(error: &ApiError) -> Ending {
    let note = Note::new(error.sentence());
    if error.kind == ErrorKind::Forbidden { Ending::Refused(note) } else { Ending::Failed(note) }
}

/// Records an event on the StatefulSet, and on the objects that the job names.
async fn record_event(sender: StepSender<'_>, journal: &Journal, notice: &Notice) -> Result<(), ApiError> {
    let view = sender.mirror.subscribe();
    let set = journal.workload.set_name().map(Target::set);
    let others = sender.job(journal).event_objects(&view.borrow().cluster, journal);
    for Target { kind, name } in set.into_iter().chain(others) {
        let object = match kind {
            Kind::StatefulSet => view.borrow().cluster.sets.get(&name).map(|set| set.meta.object_version()),
            Kind::Pod => view.borrow().cluster.pods.get(&name).map(|pod| pod.meta.object_version()),
            Kind::PersistentVolumeClaim => {
                view.borrow().cluster.claims.get(&name).map(|claim| claim.meta.object_version())
            }
            _ => if_allowed(sender.api.get(kind, &name).await)?
                .flatten()
                .map(|object| Meta::of(&object).object_version()),
        };
        if let Some(object) = object {
            events::record(sender.api, kind, &object, notice).await?;
        }
    }
    Ok(())
}
