//! Runs the steps of every command that writes: plan, show, ask, execute, report.

use std::collections::BTreeMap;

use futures::{StreamExt, TryStreamExt, stream};
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use super::args::{DryRun, Format, Stdin, WriteArgs};

use super::exit::{Exit, Failure};
use super::proposal::Proposal;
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
use crate::plan::outcome::Outcome;
use crate::plan::reason::Reason;
use crate::plan::{Plan, UsageError, id};
use crate::render;
use crate::render::page::{KubeContext, Page, Stream, Tone};
use crate::render::progress::ProgressDisplay;
use crate::text::note::counted;
use crate::text::yaml;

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
        let exit = ending.as_ref().map_or_else(|failure| failure.print(&report.place), |exit| *exit);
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
            for (_, request) in requests.iter_mut() {
                request.allow_restart();
            }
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
        let dead_leases = self.unless_interrupted(self.check_leases(&mut proposal.plans)).await?;
        let planning = self.planning(&proposal.consents);
        self.unless_interrupted(async { Ok(planning.check_resumed(&mut proposal.plans).await?) }).await?;
        proposal.repeat_consents();

        let runnable = self.review(&proposal.plans, place, plan_id)?;
        let has_left_out = proposal.plans.iter().any(|plan| !plan.blockers.is_empty());
        if !runnable.is_empty() && self.write_args.dry_run == DryRun::None {
            let execution = Execution::new(&self.api, &runnable);
            self.require_approval(proposal, place).await?;
            *outcomes = self.execute(&runnable, &execution, dead_leases, &proposal.consents).await;
            for outcome in outcomes.iter_mut() {
                proposal.complete(outcome);
            }
            self.show_outcomes(&proposal.plans, outcomes, place);
        }
        if let Some(last_word) = proposal.last_word.take()
            && (runnable.is_empty() || self.write_args.dry_run == DryRun::None)
        {
            let note = last_word.await?;
            print_apart(Stream::Stderr, |page| {
                page.note(Tone::Plain, "Notice", &note, place, self.namespace())
            });
        }
        Ok(if has_left_out { Exit::Failed } else { Exit::after(outcomes) })
    }

    /// Shows the plans, and returns those that may run.
    fn review(
        &self,
        plans: &[Plan],
        place: &KubeContext,
        plan_id: &mut String,
    ) -> Result<Vec<Plan>, Failure> {
        let args = &self.write_args;
        let left_out = plans.iter().filter(|plan| !plan.blockers.is_empty()).count();
        let runnable =
            Vec::from_iter(plans.iter().filter(|plan| plan.has_work() && plan.blockers.is_empty()).cloned());
        let is_blocked = left_out > 0 && (!args.keep_going || runnable.is_empty());
        *plan_id = id::of(self.jobs, if is_blocked { plans } else { &runnable });
        let other_id = args.approve.as_ref().filter(|approved| *approved != plan_id);
        if args.output.is_none() {
            show(Stream::Stdout, plans, place);
            if !is_blocked && !runnable.is_empty() && (args.dry_run != DryRun::None || other_id.is_some()) {
                Stream::Stdout.print(&format!("\nPlan ID: {plan_id}\n"));
            }
        }
        if is_blocked {
            let mut failure = refusal("the plan is blocked");
            if !runnable.is_empty() && other_id.is_none() {
                let workloads = counted(left_out, "blocked workload");
                failure.note.message +=
                    &format!(". To leave out {workloads} and go on with the rest, add --keep-going");
            }
            return Err(failure);
        }
        // A pipeline that is retried finds the approved plan done.
        if let Some(approved) = other_id
            && !runnable.is_empty()
        {
            let mut failure = refusal(&format!("the plan has the ID {plan_id}, not the approved {approved}"));
            failure.note.message += ". Review it, and approve the new ID";
            return Err(failure);
        }
        Ok(runnable)
    }

    async fn require_approval(&self, proposal: &Proposal, place: &KubeContext) -> Result<(), Failure> {
        if self.write_args.yes || self.write_args.approve.is_some() {
            return Ok(());
        }
        if !self.will_ask {
            return Err(refusal("there is no terminal on which to ask you, so add --yes to run this plan"));
        }
        // The user must see the plan before the prompt, even if stdout went to a file.
        if self.write_args.output.is_some() || !Stream::Stdout.is_terminal() {
            show(Stream::Stderr, &proposal.plans, place);
        }
        if !ask::proceed(&self.interrupt, proposal.asks_for_restart).await {
            return Err(refusal("you did not approve the plan"));
        }
        Ok(())
    }

    fn show_outcomes(&self, plans: &[Plan], outcomes: &[Outcome], place: &KubeContext) {
        let is_text = self.write_args.output.is_none();
        for outcome in outcomes {
            if is_text {
                print_apart(Stream::Stdout, |page| render::outcome::write_result(page, outcome));
            }
            print_apart(Stream::Stderr, |page| render::outcome::write_trouble(page, outcome, place));
        }
        if self.write_args.keep_going && is_text {
            print_apart(Stream::Stdout, |page| render::outcome::write_summary(page, plans, outcomes));
        }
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
                plan.block(Reason::Running, format!("{holder} is working on {} right now", plan.workload));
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
        self.interrupt.run_until_cancelled(work).await.unwrap_or_else(|| Err(refusal("interrupted")))
    }
}

fn refusal(why: &str) -> Failure {
    Failure::new(Exit::Refused, format!("{why}; nothing was changed"))
}

/// Prints what `write` adds to a page, after an empty line.
fn print_apart(stream: Stream, write: impl FnOnce(&mut Page)) {
    let mut page = Page::on(stream);
    write(&mut page);
    if !page.text().is_empty() {
        stream.print(&format!("\n{}", page.text()));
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
