//! Implements `kubectl volume snapshot`. The engine takes the snapshots, as it does for `--snapshot`.

use std::collections::BTreeMap;

use crate::client::error::ApiError;
use crate::client::inventory;
use crate::command::args::{SelectorArgs, WriteArgs};
use crate::command::exit::{Exit, Failure};
use crate::command::proposal::Proposal;
use crate::command::select::Selection;
use crate::command::session::Session;
use crate::command::words;
use crate::engine::prepare::{Planning, Request};
use crate::engine::resume::ResumeRequest;
use crate::engine::unfinished;
use crate::journal::Journal;
use crate::journal::goal::{Action, ClaimGoal, Goal, JobName, SnapshotGoal};
use crate::journal::record::Unreadable;
use crate::journal::size_request::{Scope, SizeRequest};
use crate::k8s::cluster_state::ClusterState;
use crate::k8s::target::Workload;
use crate::ops::drift::replaced_claim;
use crate::plan::consents::Consents;
use crate::plan::effect::Effect;
use crate::plan::inventory::Inventory;
use crate::plan::job::{Job, Jobs};
use crate::plan::next::Next;
use crate::plan::outcome::Outcome;
use crate::plan::{Plan, Row, UsageError, Work};
use crate::text::note::{Command, Note, counted};

const CONSISTENCY: &str = "Each snapshot is crash-consistent on its own: it holds what its disk would after a power \
                           cut, and the snapshots are not of one instant.";

/// Take a VolumeSnapshot of each claim of a workload
///
/// The pods keep running. Each snapshot is crash-consistent on its own. The result prints the
/// command that restores them.
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  # Before a risky upgrade
  kubectl volume snapshot sts/db")]
pub(crate) struct SnapshotArgs {
    /// sts/NAME, deploy/NAME, pvc/NAME, pod/NAME, or a StatefulSet's name
    #[arg(value_name = "TARGET")]
    words: Vec<String>,
    /// The VolumeSnapshotClass [default: the driver's default class]
    #[arg(long, value_name = "NAME")]
    class: Option<String>,
    #[command(flatten)]
    selector_args: SelectorArgs,
    #[command(flatten)]
    pub write_args: WriteArgs,
}

impl SnapshotArgs {
    pub(crate) fn request(&self) -> Result<(Selection, Option<String>), UsageError> {
        if self.words.is_empty() && self.selector_args.selector.is_none() {
            return Err(UsageError("say what to snapshot, as in: kubectl volume snapshot sts/db".into()));
        }
        Ok((Selection::new(words::targets(&self.words)?, &self.selector_args)?, self.class.clone()))
    }
}

pub(crate) async fn propose(
    session: &Session,
    (selection, class): (Selection, Option<String>),
) -> Result<Proposal, Failure> {
    let mut requests = Vec::new();
    for found in session.find(&selection, &[]).await? {
        let request = SnapshotWorkloads {
            workloads: found.workloads,
            class: class.clone(),
            by_name: selection.is_by_name(),
        };
        requests.push((found.inventory, request));
    }
    if requests.is_empty() {
        return Err(Failure::new(Exit::Failed, "no StatefulSet or claim matches"));
    }
    session.prepare(&mut requests, &Consents::default()).await
}

struct SnapshotWorkloads {
    workloads: BTreeMap<Workload, Scope>,
    class: Option<String>,
    by_name: bool,
}

impl Request for SnapshotWorkloads {
    fn allow_restart(&mut self) {}

    async fn gather(&mut self, planning: &Planning<'_>, inventory: &mut Inventory) -> Result<(), ApiError> {
        let claims = self
            .workloads
            .iter()
            .flat_map(|(workload, scope)| inventory.claims_in(workload, scope))
            .collect();
        inventory::add_volumes(planning.api, inventory, &claims).await
    }

    fn plan(&self, jobs: Jobs, inventory: &Inventory) -> Result<Vec<Plan>, UsageError> {
        Ok(self
            .workloads
            .iter()
            .map(|(workload, scope)| self.plan_one(jobs, inventory, workload, scope))
            .collect())
    }
}

impl SnapshotWorkloads {
    fn plan_one(&self, jobs: Jobs, inventory: &Inventory, workload: &Workload, scope: &Scope) -> Plan {
        let is_same = |goal: &Goal| goal.job == JobName::Snapshot && goal.size_request.scope == *scope;
        if let Some(plan) =
            unfinished::first(jobs, inventory, workload, is_same, ResumeRequest::finish(self.by_name))
        {
            return plan;
        }
        let (cluster, names) = (&inventory.cluster, inventory.claims_in(workload, scope));
        if names.is_empty() {
            return Plan::new(workload, "nothing to do, because it has no claims");
        }
        let mut plan = Plan::new(workload, format!("take {}", counted(names.len(), "snapshot")));
        let mut goal = Goal {
            size_request: SizeRequest { scope: scope.clone(), ..SizeRequest::default() },
            snapshots: Some(SnapshotGoal {
                class: self.class.clone(),
                claims: names.clone(),
                first_operation: None,
            }),
            ..Goal::new(JobName::Snapshot)
        };
        for claim in names.iter().filter_map(|name| cluster.claims.get(name)) {
            plan.rows.push(Row::of(cluster, claim.name(), None, "to be snapshotted"));
            goal.claims.push(ClaimGoal::of(claim, claim.request, Action::Keep));
        }
        plan.facts.push(format!("No pod is stopped. {CONSISTENCY}"));
        plan.work = Work::Start(Box::new(goal));
        plan
    }
}

pub(crate) struct Snapshot;

impl Job for Snapshot {
    fn command(&self, goal: &Goal, workload: &Workload) -> Command {
        let class = goal.snapshots.as_ref().and_then(|snapshots| snapshots.class.as_ref());
        Command::plugin("snapshot")
            .args(goal.size_request.scope.targets(workload))
            .args(class.map(|it| format!("--class={it}")))
    }

    fn effects(&self, goal: &Goal) -> Vec<Effect> {
        Effect::of_snapshots(goal)
    }

    fn check_journal(&self, journal: &Journal) -> Result<(), Unreadable> {
        let goal = &journal.goal;
        (goal.active_claims().next().is_none() && goal.route.is_none())
            .then_some(())
            .ok_or(Unreadable::Misplaced)
    }

    fn changed_since_plan(&self, cluster: &ClusterState, journal: &Journal) -> Option<Note> {
        journal.goal.claims.iter().find_map(|wanted| replaced_claim(self, cluster, journal, wanted))
    }

    fn next_step(&self, _: &ClusterState, _: &Journal) -> Option<Next> {
        None
    }

    fn report(&self, outcome: &mut Outcome, _: &ClusterState, journal: &Journal) {
        if !journal.progress.snapshots.is_empty() {
            outcome.facts.push(CONSISTENCY.into());
        }
    }
}
