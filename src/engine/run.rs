//! The run loop drives one journal: it reads the cluster state, decides, takes one step, and repeats.

mod ending;
mod pauses;

use std::collections::HashMap;
use std::time::Duration;

use futures::{StreamExt, future, stream};
use serde_json::{Value, json};
use tokio::time::Instant;

use super::context::{FOREVER, RunContext};
use super::downtime::Downtime;
use super::repeats::Repeats;
use super::turns::{Refusal, Turns};
use crate::client::CONCURRENCY;
use crate::client::error::{ApiError, Backoff, ErrorKind};
use crate::client::journals::JournalStore;
use crate::client::lease::Lock;
use crate::journal::Journal;
use crate::journal::progress::Progress;
use crate::ops::next_step::{next_step, objects_to_watch};
use crate::ops::wake::possible_wakes;
use crate::plan::job::Job;
use crate::plan::next::{Direction, Halt, Next};
use crate::plan::outcome::{ClaimReport, Ending};
use crate::plan::step::Step;
use crate::steps::meter::Meter;
use crate::steps::result::StepResult;
use crate::steps::send::StepSender;
use crate::text::note::{Command, Note};

/// The time allowed for reaching a safe point while no object is absent, in case a controller is down.
pub(crate) const GRACE: Duration = Duration::from_secs(30);
/// Every change in a namespace wakes all runs there, and many runs cause hundreds of changes a second.
const BETWEEN_DECISIONS: Duration = Duration::from_millis(25);

/// The reason why a run is heading for a safe point.
pub(crate) enum StopReason {
    Abort,
    Halt(Halt),
}

pub(crate) struct Run<'a> {
    pub journal: Journal,
    job: &'a dyn Job,
    context: &'a RunContext<'a>,
    sender: StepSender<'a>,
    lock: &'a Lock,
    store: JournalStore,
    /// The journal may differ from `stored`, which is what this process last wrote.
    is_dirty: bool,
    stored: Value,
    /// The journal has been stored at least once, so there may be something to unwind.
    is_open: bool,
    /// This process has removed the journal, so its ending is valid even if the process has lost its Lease.
    is_closed: bool,
    /// The journal's last writer may have a write in flight that this run would not send itself.
    has_late_write: bool,
    stopping: Option<(StopReason, Instant)>,
    first_seen: HashMap<String, Instant>,
    repeats: Repeats,
    backoff: Backoff,
    meter: Meter,
    turns: &'a Turns,
    /// The time in which the run has waited for its turn or has followed progress, which its deadline leaves out.
    pub credit: Duration,
    pub downtime: Downtime,
}

/// An `Err` ends the loop at once, whatever state the journal is in.
pub(crate) type LoopControl = Result<(), Ending>;

impl<'a> Run<'a> {
    pub(crate) fn new(
        mut journal: Journal,
        context: &'a RunContext<'a>,
        sender: StepSender<'a>,
        lock: &'a Lock,
        store: JournalStore,
        turns: &'a Turns,
    ) -> Self {
        journal.progress.unstored.secret =
            [(); 2].map(|()| uuid::Uuid::new_v4().simple().to_string()).concat();
        turns.resume(&sender.mirror.subscribe().borrow().cluster, &journal);
        let has_late_write = context.dead_leases.contains_key(&journal.workload);
        Self {
            job: sender.job(&journal),
            journal: Journal { writer: lock.holder().to_owned(), ..journal },
            context,
            sender,
            lock,
            store,
            is_dirty: true,
            stored: Value::Null,
            is_open: false,
            is_closed: false,
            has_late_write,
            stopping: None,
            first_seen: HashMap::new(),
            repeats: Repeats::default(),
            backoff: Backoff::default(),
            meter: Meter::default(),
            turns,
            credit: Duration::ZERO,
            downtime: Downtime::default(),
        }
    }

    /// Sends the run to a safe point. If the run is already stopping, the first reason is kept.
    pub(crate) fn stop_for(&mut self, why: StopReason) {
        self.has_late_write |= matches!(why, StopReason::Abort);
        let (first, _) = self.stopping.get_or_insert((why, Instant::now() + GRACE));
        self.journal.progress.unstored.is_paused = matches!(first, StopReason::Halt(Halt::Paused(_)));
    }

    /// Stores a new journal. A resumed journal is stored before the next write, which fences its last writer.
    pub(crate) async fn open(&mut self, is_new: bool) -> LoopControl {
        while is_new && let Err(error) = self.save().await {
            self.retry_or_fail(error, false).await?;
        }
        self.is_open = true;
        Ok(())
    }

    pub(crate) async fn run_to_end(&mut self) -> Ending {
        let ending = loop {
            if let Err(ending) = Box::pin(self.take_turn()).await {
                break ending;
            }
            // A turn that only decides has no await, and must not starve the other runs.
            tokio::task::yield_now().await;
        };
        // What looks like success or failure here may be the work of a process that has taken over.
        if !self.is_closed
            && let Err(loss @ ApiError { kind: ErrorKind::TakenOver, .. }) = self.lock.fence().check().await
        {
            return taken_over(&loss, self.journal.resume_command());
        }
        ending
    }

    /// Changes each object to which the previous process may have sent a write that this run would not repeat.
    /// If the network has delayed that write, its precondition then fails.
    async fn fence_late_write(&mut self) -> LoopControl {
        let is_aborted = matches!(self.stopping, Some((StopReason::Abort, _)));
        let mut journal = self.journal.clone();
        (journal.progress.unstored.is_swap_checked, journal.progress.unstored.is_pod_stop_checked) =
            (true, true);
        let mut decision = next_step(
            self.job,
            &self.sender.mirror.subscribe().borrow().cluster,
            &journal,
            Direction::Forward,
        );
        while let Next::Once { then, .. } = decision {
            decision = *then;
        }
        let mut steps = match decision {
            Next::Do(steps) if is_aborted => steps,
            _ => Vec::new(),
        };
        steps.extend(possible_wakes(&self.sender.mirror.subscribe().borrow().cluster, &self.journal));
        steps.retain(|step| !step.must_finish());
        // The journal is fenced first. If it were closed late, nothing would clean up after a kill between
        // two of these writes.
        if !steps.is_empty()
            && let Err(error) = self.save().await
            && error.ends_the_run()
        {
            return Err(self.end_without_writing(&error).await);
        }
        for step in &steps {
            match self.sender.bump_version(step, &journal.id).await {
                Err(error) if error.ends_the_run() => return Err(self.end_without_writing(&error).await),
                // Returning the workload to service matters more than fencing, so other errors are ignored.
                Ok(()) | Err(_) => {}
            }
        }
        Ok(())
    }

    async fn take_turn(&mut self) -> LoopControl {
        if self.context.interrupt.is_cancelled() {
            self.pause("Interrupted");
        }
        if self.has_absent_object()
            && let Some((_, grace)) = &mut self.stopping
        {
            *grace = Instant::now() + GRACE;
        }
        // The timeout limits only waiting, so steps continue after the deadline. This
        // check limits the steps too.
        if Instant::now() >= self.deadline() + GRACE {
            self.time_out("Timed out")?;
        }
        let mirror = self.sender.mirror;
        // One watched object can reveal another object to watch, as a volume reveals its VolumeAttachment.
        let needs = objects_to_watch(self.job, &mirror.subscribe().borrow().cluster, &self.journal);
        match mirror.include(needs).await {
            Ok(true) => return Ok(()),
            Ok(false) => {}
            Err(error) => return self.retry_or_fail(error, false).await,
        }
        if std::mem::take(&mut self.has_late_write) {
            self.fence_late_write().await?;
        }
        let direction = if self.stopping.is_some() { Direction::ToSafePoint } else { Direction::Forward };
        let (mut view, mut turns) = (self.sender.mirror.subscribe(), self.turns.subscribe());
        let began = Instant::now();
        let mut decision = {
            let cluster = &view.borrow_and_update().cluster;
            self.context
                .observer
                .claims(&self.journal.workload, &ClaimReport::all(cluster, &self.journal.goal));
            self.downtime.note_cluster(cluster, &self.journal.progress);
            next_step(self.job, cluster, &self.journal, direction)
        };
        let (waiting_for, until, counts) = loop {
            match decision {
                Next::Once { sign, period, waiting_for, then } => {
                    let due = *self.first_seen.entry(sign).or_insert_with(Instant::now) + period.min(FOREVER);
                    if Instant::now() < due {
                        break (waiting_for, Some(due), true);
                    }
                    decision = *then;
                }
                Next::Wait(waiting_for) => break (waiting_for, None, true),
                Next::Follow(waiting_for) => break (waiting_for, None, self.stopping.is_some()),
                Next::Do(steps) => {
                    if let Some(due) = self.repeats.due(&steps)
                        && (Instant::now() < due || Instant::now() >= self.deadline())
                    {
                        let step = steps.first().map(Step::to_string).unwrap_or_default();
                        break (format!("this step to take effect: {step}"), Some(due), true);
                    }
                    decision = match self.ask_for_turn(&steps) {
                        Some(instead) => instead,
                        None => return self.take(&steps).await,
                    };
                }
                Next::Record(progress) => {
                    self.record(*progress);
                    return Ok(());
                }
                Next::Stop(halt) => return self.halt(halt),
                Next::Done => return self.finish().await,
            }
        };
        // A failure to write the journal must not keep a StatefulSet or claim absent.
        if let Err(error) = self.save().await
            && (error.ends_the_run() || !self.has_absent_object())
        {
            return self.retry_or_fail(error, false).await;
        }
        self.context.observer.waiting(&self.journal.workload, &waiting_for);
        let deadline = if counts { self.deadline() } else { began + FOREVER };
        let control = tokio::select! {
            biased;
            loss = self.lock.lost() => Err(self.end_without_writing(&loss).await),
            () = self.context.interrupt.cancelled(), if self.stopping.is_none() => Ok(()),
            () = self.meter.follow(self.sender, &self.journal) => Ok(()),
            () = tokio::time::sleep_until(deadline) => self.time_out(&format!("Timed out waiting for {waiting_for}")),
            () = tokio::time::sleep_until(until.unwrap_or(deadline)) => Ok(()),
            _ = turns.changed(), if !counts => Ok(()),
            _ = future::join(view.changed(), tokio::time::sleep_until(began + BETWEEN_DECISIONS)) => Ok(()),
        };
        if !counts {
            self.credit += began.elapsed();
        }
        control
    }

    /// Returns what to do instead, if another workload of the command has the turn that the steps need.
    fn ask_for_turn(&self, steps: &[Step]) -> Option<Next> {
        // Whatever returns a workload to service does not wait.
        if self.stopping.is_some() || self.has_absent_object() {
            return None;
        }
        let refusal =
            self.turns.take(&self.sender.mirror.subscribe().borrow().cluster, &self.journal, steps).err()?;
        Some(match refusal {
            Refusal::NotYet(waiting_for) => Next::Follow(waiting_for),
            Refusal::Never(other) => {
                let why = format!("No further pod is stopped, because the work on {other} has not succeeded");
                Next::Stop(Halt::paused(&self.journal, Note::new(why)))
            }
        })
    }

    fn record(&mut self, progress: Progress) {
        let (before, workload) = (&self.journal.progress, &self.journal.workload);
        // A run that is stopping keeps its turn, so that its ending decides whether others go on.
        if before.stopped_pods().next().is_some()
            && progress.stopped_pods().next().is_none()
            && self.stopping.is_none()
        {
            self.turns.end_pod_stop(workload);
        }
        self.turns.end_finished(workload, &progress);
        (self.journal.progress, self.is_dirty) = (progress, true);
    }

    async fn take(&mut self, steps: &[Step]) -> LoopControl {
        if !self.pause_syncs(steps).await? {
            return Ok(());
        }
        let must_finish = steps.iter().any(Step::must_finish);
        if let Err(error) = self.save().await
            && (error.ends_the_run() || !must_finish)
        {
            return self.retry_or_fail(error, false).await;
        }
        let (sender, journal) = (self.sender, &self.journal);
        let attempts: Vec<_> = steps.iter().map(|step| sender.send(step, journal)).collect();
        let results: Vec<_> = stream::iter(attempts).buffered(CONCURRENCY).collect().await;

        let (before, mut failure) = (self.journal.progress.clone(), None::<ApiError>);
        for (step, result) in steps.iter().zip(results) {
            match result {
                Ok(StepResult::Blocked(halt)) => return self.halt(halt),
                Ok(result) => {
                    if self.repeats.note(step) && !step.is_quiet() && !result.is_failed_wake() {
                        self.context.observer.did(&self.journal.workload, step);
                    }
                    self.downtime.note_step(step);
                    result.record_in(&mut self.journal.progress);
                }
                Err(error) if error.ends_the_run() => return Err(self.end_without_writing(&error).await),
                Err(error) => {
                    let (kind, name) = step.object();
                    // If the refresh fails too, the next attempt's preconditions catch a stale cluster state.
                    let _ = sender.refresh_after_write(kind, name).await;
                    failure = Some(failure.filter(|earlier| !earlier.is_retryable()).unwrap_or(error));
                }
            }
        }
        self.is_dirty |= self.journal.progress != before;
        match failure {
            Some(error) => self.retry_or_fail(error, must_finish).await,
            None => self.note_success(steps),
        }
    }

    async fn save(&mut self) -> Result<(), ApiError> {
        if self.is_dirty {
            let content = json!(self.journal);
            if content != self.stored {
                // A write that reports a failure may still have been applied.
                self.stored = Value::Null;
                self.store.save(&self.journal).await?;
            }
            (self.stored, self.is_dirty) = (content, false);
        }
        Ok(())
    }

    fn note_success(&mut self, steps: &[Step]) -> LoopControl {
        self.backoff = Backoff::default();
        for step in steps.iter().filter(|step| !step.must_finish()) {
            if !self.repeats.keeps_being_undone(step) {
                continue;
            }
            let why = format!("keeps undoing this step, perhaps a webhook or an operator: {step}");
            let Some(result) = StepResult::of_failed_wake(step, format!("something {why}")) else {
                return self.halt(Halt::keeping_work(&self.journal, Note::new(format!("Something {why}"))));
            };
            result.record_in(&mut self.journal.progress);
            self.is_dirty = true;
        }
        Ok(())
    }
}

pub(crate) fn taken_over(error: &ApiError, resume: Command) -> Ending {
    let note =
        Note::new(format!("This process has lost its lock, and writes nothing more: {}", error.message));
    Ending::Unfinished(note.suggest("To see whether anything is left to do", resume))
}
