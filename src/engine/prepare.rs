//! Turns a request into checked plans, for both the command line and watch mode.

use std::collections::{BTreeMap, BTreeSet};

use futures::{StreamExt, TryStreamExt, stream};

use super::dry_run_findings;
use crate::checks::preflight;
use crate::client::api::Api;
use crate::client::error::ApiError;
use crate::client::lookups::with_lookups;
use crate::client::{CONCURRENCY, dry_run, inventory};
use crate::journal::goal::Goal;
use crate::k8s::cluster_state::ClusterState;
use crate::plan::consents::Consents;
use crate::plan::dry_run_results::DryRunResults;
use crate::plan::inventory::Inventory;
use crate::plan::job::Jobs;
use crate::plan::reason::Reason;
use crate::plan::{Plan, UsageError, Work};

/// A request says what a job is asked to do in one namespace.
pub(crate) trait Request {
    /// Reads what the planner needs besides the inventory.
    async fn gather(&mut self, planning: &Planning<'_>, inventory: &mut Inventory) -> Result<(), ApiError>;

    /// Notes the plans that the same command has made for other namespaces.
    fn follow(&mut self, _earlier: &[Plan]) {}

    /// Makes the plans, without any I/O.
    fn plan(&self, jobs: Jobs, inventory: &Inventory) -> Result<Vec<Plan>, UsageError>;

    /// Makes the request what it would be with `--allow-restart`.
    fn allow_restart(&mut self);
}

#[derive(Debug, thiserror::Error)]
pub(crate) enum PrepareError {
    #[error(transparent)]
    Api(#[from] ApiError),
    #[error(transparent)]
    Usage(#[from] UsageError),
}

/// The settings with which the plans of one command are made.
pub(crate) struct Planning<'a> {
    /// This client is not bound to a namespace.
    pub api: &'a Api,
    pub jobs: Jobs,
    pub consents: &'a Consents,
    /// A dry run needs write permission, and an access review is a POST, so a read-only caller sends neither.
    pub may_dry_run: bool,
    /// A plan that the caller would never run gets no dry run and no checks.
    pub would_run: fn(&Plan) -> bool,
}

impl Planning<'_> {
    /// Gathers, plans and sends the dry runs. New plans are checked together, because
    /// they share quotas and nodes.
    pub(crate) async fn prepare(
        &self,
        requests: &mut [(Inventory, impl Request)],
    ) -> Result<Vec<Plan>, PrepareError> {
        let mut plans = Vec::new();
        for (inventory, request) in requests.iter_mut() {
            request.gather(self, inventory).await?;
            request.follow(&plans);
            inventory::add_journal_evidence(self.api, inventory).await?;
            let drafts = stream::iter(request.plan(self.jobs, inventory)?);
            let tried = drafts.map(|plan| self.dry_run(&inventory.cluster, plan)).buffered(CONCURRENCY / 4);
            for mut plan in tried.try_collect::<Vec<_>>().await? {
                preflight::add_consents(self.jobs, &mut plan, inventory, self.consents);
                plans.push(plan);
            }
        }
        let new =
            plans.iter_mut().filter(|plan| matches!(plan.work, Work::Start(_)) && (self.would_run)(plan));
        let clusters: Vec<_> = requests.iter().map(|(inventory, _)| &inventory.cluster).collect();
        self.check(&clusters, new.collect()).await?;
        preflight::warn_of_surroundings(&mut plans, &clusters);
        Ok(plans)
    }

    /// Checks the plans that resume a journal. The cluster is read again, because waiting for the dead
    /// process's Lease takes long enough for a GitOps tool to be unpaused.
    pub(crate) async fn check_resumed(&self, plans: &mut [Plan]) -> Result<(), ApiError> {
        let resumed: Vec<_> = plans.iter_mut().filter(|plan| matches!(plan.work, Work::Resume(_))).collect();
        let mut claims = BTreeMap::<&str, BTreeSet<String>>::new();
        for plan in &resumed {
            let names = plan.goal().into_iter().flat_map(Goal::active_claims).map(|claim| claim.name.clone());
            claims.entry(&plan.workload.namespace).or_default().extend(names);
        }
        let mut clusters = Vec::new();
        for (namespace, claims) in claims {
            let mut inventory = inventory::read(&self.api.within(namespace)).await?;
            inventory::add_volumes(self.api, &mut inventory, &claims).await?;
            clusters.push(inventory.cluster);
        }
        self.check(&Vec::from_iter(&clusters), resumed).await
    }

    async fn dry_run(&self, cluster: &ClusterState, mut plan: Plan) -> Result<Plan, ApiError> {
        // A shrink needs no dry run: the server would refuse it too, with a less clear message.
        if plan.is_blocked_for(Reason::Shrink) || !(self.would_run)(&plan) {
            return Ok(plan);
        }
        let api = self.api.within(&cluster.namespace);
        let results = match &plan.work {
            _ if !self.may_dry_run => None,
            Work::Start(goal) => {
                let effects = (self.jobs)(goal.job).effects(goal);
                Some(dry_run::effects(&api, cluster, cluster.set_for(&plan.workload), goal, &effects).await?)
            }
            Work::Resume(journal) => match journal.set_to_change(cluster) {
                Some(set) => {
                    let template = dry_run::template(&api, cluster, set, &journal.goal.set_change()).await?;
                    Some(DryRunResults { template: Some(template), ..DryRunResults::default() })
                }
                None => None,
            },
            Work::Nothing | Work::Abort(_) | Work::Prune { .. } => None,
        };
        dry_run_findings::apply(self.jobs, &mut plan, cluster, results.as_ref());
        Ok(plan)
    }

    async fn check(&self, clusters: &[&ClusterState], plans: Vec<&mut Plan>) -> Result<(), ApiError> {
        let drafts: Vec<Plan> = plans.iter().map(|plan| Plan::clone(plan)).collect();
        let check = |known: &_| preflight::check(self.jobs, &drafts, clusters, known, self.consents);
        let checked = with_lookups(self.api, self.may_dry_run, check).await?;
        for (plan, checked) in plans.into_iter().zip(checked) {
            *plan = checked;
        }
        Ok(())
    }
}
