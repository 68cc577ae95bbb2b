//! Runs the steps of every command that writes: plan, show, ask, execute, report.

use std::collections::BTreeMap;

use futures::future::BoxFuture;
use futures::{StreamExt, TryStreamExt, stream};
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use super::args::{DryRun, Format, Stdin, WriteArgs};

use super::exit::{Exit, Failure};
use super::select::{SelectedWorkloads, Selection};
use super::{ask, signals};
use crate::client::api::Api;
use crate::client::error::ApiError;
use crate::client::prometheus::Prometheus;
use crate::client::usage::UsageSource;
use crate::client::{CONCURRENCY, inventory, lease};
use crate::connect::{self, ConnectFlags, Connection};
use crate::engine::context::{FOREVER, RunContext, actor};
use crate::engine::execution::Execution;
use crate::engine::prepare::{Planning, Request};
use crate::engine::turns::Pace;
use crate::journal::record::record_name;
use crate::k8s::kind::Kind;
use crate::k8s::meta::ObjectVersion;
use crate::k8s::target::Workload;
use crate::plan::consents::Consents;
use crate::plan::inventory::Inventory;
use crate::plan::job::Jobs;
use crate::plan::outcome::{Ending, Outcome};
use crate::plan::reason::Reason;
use crate::plan::{Plan, UsageError, id};
use crate::render;
use crate::render::page::{KubeContext, Page, Stream, Tone};
use crate::render::progress::ProgressDisplay;
use crate::text::note::{Note, counted};
use crate::text::yaml;

/// The plans that a command returns for the user's approval.
#[derive(Default)]
pub(crate) struct Proposal {
    pub plans: Vec<Plan>,
    pub consents: Consents,
    /// The work that remains for each workload whose plan does less than was asked.
    pub left_for_later: BTreeMap<Workload, Note>,
    /// The plans stop pods although `--allow-restart` was not given, so the prompt must ask for that too.
    pub asks_for_restart: bool,
    /// Reads what the user is told last, once the plans have run.
    pub last_word: Option<BoxFuture<'static, Result<Note, ApiError>>>,
}

pub(crate) struct Session {
    jobs: Jobs,
    pub api: Api,
    pub write_args: WriteArgs,
    /// This is true if the namespace came from `-n`, and not from the kubeconfig context.
    pub is_namespace_given: bool,
    /// This is true if a user at a terminal will be asked to confirm a plan that has work.
    pub will_ask: bool,
    connection: Connection,
    interrupt: CancellationToken,
}

/// The content of the final `-o json` or `-o yaml` document.
#[derive(Default)]
struct CommandResult {
    place: KubeContext,
    /// It is empty until there is a plan.
    plan_id: String,
    proposal: Proposal,
    outcomes: Vec<Outcome>,
}

/// What every command that writes is started with.
pub(crate) struct Invocation<'a> {
    pub jobs: Jobs,
    pub flags: &'a ConnectFlags,
}

impl Invocation<'_> {
    pub(crate) async fn run<R>(
        self,
        write_args: &WriteArgs,
        stdin: Stdin,
        request: Result<R, UsageError>,
        planner: impl AsyncFnOnce(&Session, R) -> Result<Proposal, Failure>,
    ) -> Exit {
        let Self { jobs, flags } = self;
        let mut report = CommandResult::default();
        let work = async {
            let request = request?;
            let connection = connect::connect(flags).await?;
            report.place =
                KubeContext { context: connection.context.clone(), flags: connection.repeat_flags.clone() };
            let (api, interrupt) = (Api::of(&connection), signals::listen()?);
            let is_namespace_given = flags.namespace.as_ref().is_some_and(|name| !name.is_empty());
            let (will_ask, write_args) = (ask::will_ask(write_args, stdin), write_args.clone());
            let session =
                Session { jobs, api, write_args, is_namespace_given, will_ask, connection, interrupt };
            report.proposal = session.unless_interrupted(planner(&session, request)).await?;
            match session.carry_out(&mut report).await? {
                Exit::Done if session.connection.warnings_are_fatal() => Err(Failure::warned()),
                exit => Ok(exit),
            }
        };
        let ending = work.await;
        let exit = ending.as_ref().map_or_else(Failure::print, |exit| *exit);
        if let Some(format) = write_args.output {
            let error = ending.as_ref().err().map(|failure| &failure.note);
            let document = render::document::document(
                &report.place,
                exit.code(),
                error,
                &report.plan_id,
                &report.proposal.plans,
                &report.outcomes,
            );
            Stream::Stdout.print(&match format {
                Format::Json => format!("{document:#}\n"),
                Format::Yaml => yaml::to_string(&document).unwrap_or_default(),
            });
        }
        exit
    }
}

impl Session {
    pub(crate) async fn find(
        &self,
        selection: &Selection,
        sweep: &[Kind],
    ) -> Result<Vec<SelectedWorkloads>, Failure> {
        selection.find(&self.api, self.namespace(), sweep).await
    }

    /// If the plans lack only `--allow-restart`, a user at a terminal gets the plans that have it, and is
    /// asked.
    pub(crate) async fn prepare(
        &self,
        requests: &mut [(Inventory, impl Request)],
        consents: &Consents,
    ) -> Result<Proposal, Failure> {
        let mut consents = consents.clone();
        let mut plans = self.planning(&consents).prepare(requests).await?;
        let reasons =
            Vec::from_iter(plans.iter().flat_map(|plan| &plan.blockers).map(|blocker| blocker.reason));
        let asks_for_restart = self.will_ask
            && !reasons.is_empty()
            && reasons.iter().all(|reason| *reason == Reason::NeedsRestart);
        if asks_for_restart {
            consents.allow_restart = true;
            requests.iter_mut().for_each(|(_, request)| request.allow_restart());
            plans = self.planning(&consents).prepare(requests).await?;
        }
        Ok(Proposal { plans, consents, asks_for_restart, ..Proposal::default() })
    }

    fn planning<'a>(&'a self, consents: &'a Consents) -> Planning<'a> {
        let may_dry_run = self.write_args.dry_run != DryRun::Client;
        Planning { api: &self.api, jobs: self.jobs, consents, may_dry_run, would_run: |_| true }
    }

    pub(crate) fn usage_source(&self, prometheus: Option<Prometheus>) -> UsageSource {
        UsageSource::new(&self.connection, prometheus)
    }

    pub(crate) fn namespace(&self) -> &str {
        &self.connection.namespace
    }

    async fn carry_out(&self, report: &mut CommandResult) -> Result<Exit, Failure> {
        let CommandResult { place, plan_id, proposal, outcomes } = report;
        let Proposal { plans, consents, left_for_later, asks_for_restart, last_word } = proposal;
        let dead_leases = self.unless_interrupted(self.check_leases(plans)).await?;
        self.unless_interrupted(async { Ok(self.planning(consents).check_resumed(plans).await?) }).await?;
        // A user who resumes has not typed the consent that the journal holds, so the consent is copied here.
        consents.allow_restart |=
            matches!(&plans[..], [plan] if plan.goal().is_some_and(|goal| goal.allow_restart));
        for plan in plans.iter_mut() {
            // The workaround for a pod that cannot be stopped is to leave `--allow-restart` out.
            let blockers = plan.blockers.iter_mut().map(|blocker| (blocker.reason, &mut blocker.note));
            let (stops, others): (Vec<_>, Vec<_>) =
                blockers.partition(|(reason, _)| *reason == Reason::CannotStopPod);
            let without_restart = Consents { allow_restart: false, ..consents.clone() };
            stops.into_iter().for_each(|(_, note)| without_restart.repeat_in(note));
            let blockers = others.into_iter().map(|(_, note)| note);
            blockers.chain(&mut plan.warnings).for_each(|note| consents.repeat_in(note));
        }
        let left_out = plans.iter().filter(|plan| !plan.blockers.is_empty()).count();
        let runnable =
            Vec::from_iter(plans.iter().filter(|plan| plan.has_work() && plan.blockers.is_empty()).cloned());
        let is_blocked = left_out > 0 && (!self.write_args.keep_going || runnable.is_empty());
        let would_write = !is_blocked && self.write_args.dry_run == DryRun::None && !runnable.is_empty();
        *plan_id = id::of(self.jobs, if is_blocked { plans } else { &runnable });
        let must_ask = would_write && !self.write_args.yes && self.write_args.approve.is_none();

        let is_text = self.write_args.output.is_none();
        if is_text {
            show(Stream::Stdout, plans, place);
        }
        let other_id = self.write_args.approve.as_ref().filter(|approved| *approved != plan_id);
        if is_text
            && !is_blocked
            && plans.iter().any(Plan::has_work)
            && (self.write_args.dry_run != DryRun::None || other_id.is_some())
        {
            Stream::Stdout.print(&format!("\nPlan ID: {plan_id}\n"));
        }
        // A pipeline that is retried finds the approved plan done.
        if let Some(approved) = other_id
            && (is_blocked || !runnable.is_empty())
        {
            let message = if is_blocked {
                "the plan is blocked; nothing was changed".into()
            } else {
                format!(
                    "the plan has the ID {plan_id}, not the approved {approved}; nothing was changed. Review it, and approve the new ID"
                )
            };
            return Err(Failure::new(Exit::Refused, message));
        }
        // The user must see the plan before the prompt, even if stdout went to a file.
        if must_ask && self.will_ask && !(is_text && Stream::Stdout.is_terminal()) {
            show(Stream::Stderr, plans, place);
        }
        let refuse = |why: &str| Err(Failure::new(Exit::Refused, format!("{why}; nothing was changed")));
        if is_blocked && !runnable.is_empty() {
            let message = format!(
                "the plan is blocked; nothing was changed. To leave out {} and go on with the rest, add --keep-going",
                counted(left_out, "blocked workload")
            );
            return Err(Failure::new(Exit::Refused, message));
        } else if is_blocked {
            return refuse("the plan is blocked");
        } else if !would_write {
            if runnable.is_empty() {
                self.say_last_word(last_word.take(), place).await?;
            }
            return Ok(if left_out > 0 { Exit::Failed } else { Exit::Done });
        } else if must_ask && !self.will_ask {
            return refuse("there is no terminal on which to ask you, so add --yes to run this plan");
        }
        let execution = Execution::new(&self.api, &runnable);
        if must_ask && !ask::proceed(&self.interrupt, *asks_for_restart).await {
            return refuse("you did not approve the plan");
        }

        *outcomes = self.execute(&runnable, &execution, dead_leases, consents).await;
        for outcome in outcomes.iter_mut() {
            let done = plans
                .iter()
                .filter(|plan| plan.workload == outcome.workload && outcome.ending == Ending::Done);
            outcome.advice.extend(done.flat_map(|plan| plan.reminders.clone()).collect::<Vec<_>>());
            if let (Ending::Done, Some(rest)) = (&outcome.ending, left_for_later.remove(&outcome.workload)) {
                outcome.ending = Ending::Unfinished(rest);
            }
            if let Ending::Refused(note) | Ending::Unfinished(note) | Ending::Failed(note) =
                &mut outcome.ending
            {
                consents.repeat_in(note);
            }
            let (mut result, mut trouble) = (Page::on(Stream::Stdout), Page::on(Stream::Stderr));
            render::outcome::write_result(&mut result, outcome);
            render::outcome::write_trouble(&mut trouble, outcome, place);
            for (stream, page) in [(Stream::Stdout, result), (Stream::Stderr, trouble)] {
                if !page.text().is_empty() && (is_text || stream == Stream::Stderr) {
                    stream.print(&format!("\n{}", page.text()));
                }
            }
        }
        if self.write_args.keep_going && is_text {
            let mut page = Page::on(Stream::Stdout);
            render::outcome::write_summary(&mut page, plans, outcomes);
            Stream::Stdout.print(&format!("\n{}", page.text()));
        }
        self.say_last_word(last_word.take(), place).await?;
        Ok(if left_out > 0 { Exit::Failed } else { Exit::after(outcomes) })
    }

    async fn say_last_word(
        &self,
        note: Option<BoxFuture<'_, Result<Note, ApiError>>>,
        place: &KubeContext,
    ) -> Result<(), Failure> {
        if let Some(note) = note {
            let mut page = Page::on(Stream::Stderr);
            page.note(Tone::Plain, "Notice", &note.await?, place, self.namespace());
            Stream::Stderr.print(&format!("\n{}", page.text()));
        }
        Ok(())
    }

    /// Blocks the plans of workloads that a live process holds, and returns the leases that are dead.
    async fn check_leases(&self, plans: &mut [Plan]) -> Result<BTreeMap<Workload, ObjectVersion>, Failure> {
        let check = async |plan: &mut Plan| -> Result<_, ApiError> {
            let api = self.api.within(&plan.workload.namespace);
            let name = record_name(&plan.workload.target);
            let Some(mut found) = inventory::if_allowed(lease::find(&api, &name).await)?.flatten() else {
                return Ok(None);
            };
            let mut page = Page::on(Stream::Stderr);
            let (holder, seconds) = (found.holder.clone(), found.duration.as_secs());
            let words = format!(
                "{holder} has locked {}; waiting up to {seconds}s to see whether that process is still \
                 running",
                plan.workload
            );
            page.paragraph(Tone::Plain, &words);
            Stream::Stderr.print(page.text());
            if found.has_living_holder(&api).await? {
                plan.block(
                    Reason::Running,
                    Note::new(format!("{holder} is working on {} right now", plan.workload)),
                );
                return Ok(None);
            }
            // A process that died between closing its journal and unlocking left only this Lease.
            if !plan.has_work() && plan.blockers.is_empty() && self.write_args.dry_run == DryRun::None {
                found.sweep(&api).await;
            }
            Ok(Some((plan.workload.clone(), found.observed)))
        };
        let dead: Vec<_> = stream::iter(plans).map(check).buffer_unordered(CONCURRENCY).try_collect().await?;
        Ok(dead.into_iter().flatten().collect())
    }

    async fn execute(
        &self,
        plans: &[Plan],
        execution: &Execution<'_>,
        dead_leases: BTreeMap<Workload, ObjectVersion>,
        consents: &Consents,
    ) -> Vec<Outcome> {
        let pace = Pace {
            parallel: consents.parallel.map_or(1, usize::from),
            keep_going: self.write_args.keep_going,
        };
        Stream::Stderr.print("\n");
        let progress = ProgressDisplay::new(plans);
        let timeout = Some(self.write_args.timeout).filter(|timeout| !timeout.is_zero());
        let context = RunContext {
            api: self.api.clone(),
            jobs: self.jobs,
            observer: &progress,
            interrupt: self.interrupt.clone(),
            deadline: Instant::now() + timeout.unwrap_or(FOREVER).min(FOREVER),
            actor: actor(&whoami::username()),
            lease_duration: self.write_args.leasing.duration(),
            dead_leases,
            home: None,
        };
        let acknowledge = async {
            self.interrupt.cancelled().await;
            progress.say("Stopping at the next safe point. Interrupt again to exit at once.");
            std::future::pending().await
        };
        let outcomes = tokio::select! {
            biased;
            never = acknowledge => never,
            outcomes = execution.run(&context, pace) => outcomes,
            never = progress.tick() => match never {},
        };
        progress.clear();
        outcomes
    }

    async fn unless_interrupted<T>(
        &self,
        work: impl Future<Output = Result<T, Failure>>,
    ) -> Result<T, Failure> {
        let interrupted = || Err(Failure::new(Exit::Refused, "interrupted; nothing was changed"));
        self.interrupt.run_until_cancelled(work).await.unwrap_or_else(interrupted)
    }
}

fn show(stream: Stream, plans: &[Plan], place: &KubeContext) {
    let mut page = Page::on(stream);
    if plans.is_empty() {
        page.line(Tone::Plain, "Nothing to do.");
    }
    for plan in plans {
        render::plan::write(&mut page, plan, place);
    }
    stream.print(page.text());
}
