//! Plans a rename.

use serde_json::Value;

use super::job::{Rename, Renamed};
use super::pairs;
use crate::client::error::ApiError;
use crate::client::movers;
use crate::client::options::Filter;
use crate::diagnose::deleted_claim::keep_claims_command;
use crate::diagnose::reconnect;
use crate::diagnose::restart::workload_pods;
use crate::engine::prepare::{Planning, Request};
use crate::engine::resume::ResumeRequest;
use crate::engine::unfinished;
use crate::journal::goal::{Goal, JobName};
use crate::k8s::body::Body;
use crate::k8s::cluster_state::ClusterState;
use crate::k8s::kind::Kind;
use crate::k8s::pod::deployment_using;
use crate::k8s::target::{Target, Workload};
use crate::ops::replace::renaming;
use crate::plan::inventory::Inventory;
use crate::plan::job::{Job, Jobs};
use crate::plan::reason::Reason;
use crate::plan::{Plan, UsageError, Work};
use crate::text::note::{Command, Note, counted};

pub(crate) struct RenameRequest {
    pub old: Target,
    pub new: Target,
    pub allow_restart: bool,
    pub deployments: Vec<Value>,
}

impl Request for RenameRequest {
    fn allow_restart(&mut self) {
        self.allow_restart = true;
    }

    async fn gather(&mut self, planning: &Planning<'_>, inventory: &mut Inventory) -> Result<(), ApiError> {
        let cluster = &mut inventory.cluster;
        self.deployments = movers::deployments(&planning.api.within(&cluster.namespace)).await?;
        let keep = |volume| cluster.insert(Kind::PersistentVolume, volume);
        planning.api.visit(Kind::PersistentVolume, &Filter::default(), keep).await.map(drop)
    }

    fn plan(&self, jobs: Jobs, inventory: &Inventory) -> Result<Vec<Plan>, UsageError> {
        let (cluster, Self { old, new, .. }) = (&inventory.cluster, self);
        let [old_workload, workload] = [old, new].map(|target| match target.kind {
            Kind::StatefulSet => Workload::new(&cluster.namespace, target.clone()),
            _ => inventory.workload_of_name(&target.name),
        });
        let renamed = Renamed(vec![old.clone(), new.clone()]);
        let is_same =
            |goal: &Goal| goal.job == JobName::Rename && goal.job_fields.get::<Renamed>() == renamed;
        let resume = ResumeRequest { allow_restart: self.allow_restart, ..ResumeRequest::finish(true) };
        let earlier = [&workload, &old_workload]
            .into_iter()
            .find_map(|it| unfinished::first(jobs, inventory, it, is_same, resume));
        if let Some(plan) = earlier {
            return Ok(vec![plan]);
        }
        let mut plan = Plan::new(&workload, format!("take over the volumes of {old}"));
        let mut goal = Goal {
            allow_restart: self.allow_restart,
            set_uid: cluster.set_for(&workload).map(|set| set.meta.uid.clone()),
            ..Goal::new(JobName::Rename)
        };
        goal.job_fields.set(renamed.clone());
        let pairs = match old.kind {
            Kind::StatefulSet => pairs::of_sets(cluster, old, new),
            _ => Ok(vec![(old.name.clone(), new.name.clone())]),
        };
        match pairs {
            Ok(pairs) => {
                for (from, to) in &pairs {
                    self.add(&mut plan, &mut goal, cluster, from, to);
                }
            }
            Err(why) => plan.block(Reason::Unpaired, why),
        }
        if goal.claims.is_empty() && plan.blockers.is_empty() {
            return self.nothing_to_rename(plan, cluster).map(|plan| vec![plan]);
        }
        plan.facts.push(format!(
            "No data is copied or deleted. {} deleted, and a volume that is in the way is kept until you prune it.",
            match goal.origins.len() {
                1 => "The old claim is".into(),
                count => format!("{} are", counted(count, "old claim")),
            }
        ));
        if plan.blockers.is_empty() {
            plan.work = Work::Start(Box::new(goal));
        }
        Ok(vec![plan])
    }
}

impl RenameRequest {
    fn add(&self, plan: &mut Plan, goal: &mut Goal, cluster: &ClusterState, from: &str, to: &str) {
        let again = Rename.command_with_restart(goal, &plan.workload);
        if let Some(note) = self.why_still_needed(cluster, from) {
            if plan.blockers.iter().all(|blocker| blocker.reason != Reason::InUse) {
                plan.block(Reason::InUse, note.suggest("Then, once its pods are gone", again));
            }
            return;
        }
        let left = pairs::left_volumes(cluster).remove(from).unwrap_or_default();
        let volume = match (cluster.claims.get(from), &left[..]) {
            (Some(claim), _) => cluster.volume_of(claim).filter(|volume| volume.is_bound_to(claim)),
            (None, [volume]) => Some(*volume),
            (None, []) => return,
            (None, _) => {
                let mut note = Note::new(format!("pvc/{from} is gone, and has left several volumes"));
                for volume in left {
                    let command = reconnect::command(to, &volume.meta.name);
                    note = note.suggest(format!("To give pvc/{to} {}", volume.target()), command);
                }
                return plan.block(Reason::Unpaired, note);
            }
        };
        match volume {
            Some(volume) => renaming::add(plan, goal, cluster, (from, to), volume),
            None => plan.warn(format!("pvc/{from} has no volume, so it is left as it is")),
        }
    }

    /// A workload that still asks for the old claim would get an empty one, or could not start.
    fn why_still_needed(&self, cluster: &ClusterState, claim: &str) -> Option<Note> {
        let scale_down = |target: &Target| Command::kubectl("scale").arg(target).arg("--replicas=0");
        if let Some(set) = cluster.set_of_name(claim)
            && set.has_replica_for(claim)
        {
            let target = set.target();
            let mut note = Note::new(format!(
                "{target} has a replica for pvc/{claim}, and would create that claim again, empty"
            ));
            if set.deletes_claims_when_scaled() {
                note = note
                    .suggest("First, so that scaling it down keeps its claims", keep_claims_command(&target));
            }
            return Some(note.suggest("To stop it", scale_down(&target)));
        }
        let deployment = deployment_using(&self.deployments, claim).filter(|it| it.replicas() > 0);
        if let Some(name) = deployment.and_then(|deployment| deployment.object_name()) {
            let target = Target::new(Kind::Deployment, name);
            let note = Note::new(format!(
                "{target} uses pvc/{claim}, and its pods could not start without that claim"
            ));
            return Some(note.suggest("To stop it", scale_down(&target)));
        }
        let pod = workload_pods(cluster, claim).next()?;
        let target = pod.target();
        let note = Note::new(format!("{target} still uses pvc/{claim}"));
        if pod.meta.terminating {
            return Some(
                note.suggest("To wait for it", Command::kubectl("wait").arg("--for=delete").arg(target)),
            );
        }
        Some(note.suggest("To stop it", Command::kubectl("delete").arg(target)))
    }

    /// A command that is repeated after it has finished finds only the new claims.
    fn nothing_to_rename(&self, mut plan: Plan, cluster: &ClusterState) -> Result<Plan, UsageError> {
        let Self { old, new, .. } = self;
        let is_new = |name: &String| {
            *new == Target::claim(name)
                || (new.kind == Kind::StatefulSet && plan.workload.can_have_claim(name))
        };
        if !cluster.claims.keys().any(is_new) && plan.warnings.is_empty() {
            return Err(UsageError(format!(
                "there is no claim or volume of {old} in namespace {}",
                cluster.namespace
            )));
        }
        plan.title = "nothing to do".into();
        plan.warn(format!(
            "{old} has no volume. Either it has been renamed already, or its name is misspelled"
        ));
        Ok(plan)
    }
}
