//! Plans a restore.

use std::collections::{BTreeMap, BTreeSet};

use super::choice::{Choice, Chosen};
use super::destination::Placer;
use super::request::RestoreWorkloads;
use crate::client::error::ApiError;
use crate::client::inventory::if_allowed;
use crate::client::placement;
use crate::diagnose::reconnect::is_reconnected;
use crate::diagnose::restart::workload_pods;
use crate::engine::prepare::{Planning, Request};
use crate::engine::resume::ResumeRequest;
use crate::engine::unfinished;
use crate::journal::goal::{ClaimGoal, Goal, JobName, Origin};
use crate::journal::size_request::{Scope, SizeRequest};
use crate::k8s::body::Body;
use crate::k8s::claim::Claim;
use crate::k8s::cluster_state::ClusterState;
use crate::k8s::json::Json;
use crate::k8s::kind::Kind;
use crate::k8s::snapshot::Snapshot;
use crate::k8s::target::{Target, Workload};
use crate::ops::replace::existing::model_of;
use crate::plan::inventory::Inventory;
use crate::plan::job::Jobs;
use crate::plan::reason::Reason;
use crate::plan::{Plan, Row, UsageError, Work};
use crate::text::note::{Command, age, counted, utc};

impl Request for RestoreWorkloads {
    fn allow_restart(&mut self) {
        self.allow_restart = true;
    }

    async fn gather(&mut self, planning: &Planning<'_>, inventory: &mut Inventory) -> Result<(), ApiError> {
        self.placement = placement::read(planning.api, &mut inventory.cluster).await?;
        if !inventory.cluster.snapshots.is_empty() {
            let classes = planning
                .api
                .read_custom(Kind::VolumeSnapshot.resource().0, "volumesnapshotclasses", None)
                .await;
            for class in if_allowed(classes)?.unwrap_or_default() {
                self.snapshot_drivers.extend(class.object_name().zip(class.text("/driver")));
            }
        }
        Ok(())
    }

    fn plan(&self, jobs: Jobs, inventory: &Inventory) -> Result<Vec<Plan>, UsageError> {
        let mut plans = Vec::from_iter(
            self.workloads.iter().map(|(workload, scope)| self.plan_one(jobs, inventory, workload, scope)),
        );
        let cluster = &inventory.cluster;
        let used = BTreeSet::from_iter(plans.iter().filter_map(Plan::goal).flat_map(sources));
        for name in self.choice.names().iter().filter(|name| !used.contains(name.as_str())) {
            let is_there = cluster.snapshots.contains_key(name) || cluster.volumes.contains_key(name);
            if !is_there {
                return Err(UsageError(format!(
                    "--from names {name}, which does not exist in namespace {}",
                    cluster.namespace
                )));
            }
            if matches!(self.choice, Choice::Snapshots(_))
                && plans.iter().all(|plan| plan.blockers.is_empty())
            {
                return Err(UsageError(format!("volumesnapshot/{name} is not of any claim of the target")));
            }
        }
        refuse_split_pods(&mut plans, cluster);
        Ok(plans)
    }
}

/// Returns the names of the snapshots and volumes that the claims go back to.
pub(super) fn sources(goal: &Goal) -> Vec<&str> {
    let mut names = Vec::from_iter(goal.reconnects().map(|(_, volume)| volume));
    for origin in goal.origins.values() {
        if let Origin::Snapshot { name, .. } = origin {
            names.push(name);
        }
    }
    names
}

impl RestoreWorkloads {
    fn plan_one(&self, jobs: Jobs, inventory: &Inventory, workload: &Workload, scope: &Scope) -> Plan {
        let is_same = |goal: &Goal| {
            let named = self.choice.names();
            goal.job == JobName::Restore
                && goal.size_request.scope == *scope
                && (named.is_empty()
                    || sources(goal).iter().all(|source| named.iter().any(|name| name == source)))
        };
        let resume = ResumeRequest { allow_restart: self.allow_restart, ..ResumeRequest::finish(true) };
        if let Some(plan) = unfinished::first(jobs, inventory, workload, is_same, resume) {
            return plan;
        }
        let (cluster, claims) = (&inventory.cluster, claims_of(inventory, workload, scope));
        let mut plan = Plan::new(workload, format!("restore {}", counted(claims.len(), "claim")));
        if claims.is_empty() {
            plan.block(
                Reason::NoSnapshot,
                format!("There is no claim of {workload}, and no snapshot of one"),
            );
            return plan;
        }
        let mut goal = Goal {
            size_request: SizeRequest { scope: scope.clone(), ..SizeRequest::default() },
            allow_restart: self.allow_restart,
            set_uid: cluster.set_for(workload).map(|set| set.meta.uid.clone()),
            ..Goal::new(JobName::Restore)
        };
        let (mut placer, mut snapshots) = (Placer::new(self, cluster, &claims), Vec::new());
        for name in &claims {
            match self.choice.of(cluster, name, claims.len() == 1 && self.workloads.len() == 1) {
                Err(why) => plan.block(Reason::NoSnapshot, why),
                Ok(Chosen::Volume(volume)) if is_reconnected(cluster, name, &volume.meta.name) => {}
                Ok(Chosen::Volume(volume)) => {
                    plan.rows.push(Row::of(
                        cluster,
                        name,
                        Some(volume.size),
                        format!("back on pv/{}", volume.meta.name),
                    ));
                    goal.claims.push(ClaimGoal::reconnect(
                        cluster,
                        name,
                        volume.size,
                        Some(&volume.meta.name),
                    ));
                }
                Ok(Chosen::Snapshot(snapshot)) => {
                    add_snapshot(&mut plan, &mut goal, &mut placer, cluster, name, snapshot);
                    snapshots.push(snapshot);
                }
            }
        }
        if plan.is_blocked_for(Reason::NoSnapshot) {
            offer_the_rest(&mut plan, &goal);
            return plan;
        }
        if goal.claims.is_empty() {
            return Plan::new(workload, "nothing to do");
        }
        describe(&mut plan, &snapshots);
        plan.work = Work::Start(Box::new(goal));
        plan
    }
}

/// Returns the claims of a target, including those that it should have and lacks.
fn claims_of(inventory: &Inventory, workload: &Workload, scope: &Scope) -> Vec<String> {
    let (cluster, mut names) = (&inventory.cluster, inventory.claims_in(workload, scope));
    if *scope != Scope::WholeSet {
        return names.into_iter().collect();
    }
    let set = cluster.set_for(workload);
    if let Some(set) = set {
        for template in &set.templates {
            names.extend(set.ordinals.clone().map(|ordinal| set.claim_name(&template.name, ordinal)));
        }
    }
    if names.is_empty() {
        let known = cluster.snapshots.values().filter_map(|snapshot| snapshot.claim.clone());
        let is_own =
            |claim: &String| cluster.set_of_name(claim).map(|it| it.name()) == set.map(|it| it.name());
        names.extend(known.filter(|claim| workload.can_have_claim(claim) && is_own(claim)));
    }
    names.into_iter().collect()
}

fn add_snapshot(
    plan: &mut Plan,
    goal: &mut Goal,
    placer: &mut Placer,
    cluster: &ClusterState,
    name: &str,
    snapshot: &Snapshot,
) {
    let (model, live) = (Claim::of(model_of(cluster, name)), cluster.claims.get(name));
    // A request that has failed to grow the volume is no size that the storage can give.
    let present = live.filter(|claim| claim.bound).map_or(model.request, |claim| claim.capacity);
    let size = present.max(snapshot.size.unwrap_or_default());
    let whose = match &snapshot.claim {
        Some(other) if other != name => format!(", of pvc/{other}"),
        Some(_) if live.is_none_or(|claim| claim.meta.created > snapshot.meta.created) => {
            ", of an earlier claim of this name".into()
        }
        _ => String::new(),
    };
    let note = format!("from volumesnapshot/{}, {}{whose}", snapshot.meta.name, utc(snapshot.time()));
    plan.rows.push(Row::of(cluster, name, Some(size), note));
    goal.claims.push(ClaimGoal::reconnect(cluster, name, size, None));
    let destination = placer.destination(&model, snapshot).unwrap_or_else(|why| {
        plan.block(Reason::NoNodeFits, why);
        Default::default()
    });
    if model.class.as_ref().is_some_and(|own| !destination.class.is_empty() && *own != destination.class) {
        let why = format!(
            "pvc/{name} gets the class {}, because its own class cannot restore this snapshot",
            destination.class
        );
        plan.warn(why);
    }
    goal.origins.insert(name.to_owned(), Origin::Snapshot { name: snapshot.meta.name.clone(), destination });
}

fn offer_the_rest(plan: &mut Plan, goal: &Goal) {
    let (Some(last), false) = (plan.blockers.last_mut(), goal.origins.is_empty()) else { return };
    let command = Command::plugin("restore").args(goal.origins.keys().map(Target::claim));
    let command =
        command.args(sources(goal).iter().map(|name| format!("--from={name}"))).arg("--allow-restart");
    last.note = last
        .note
        .clone()
        .suggest("To restore only the other claims, if the application can run on such a mixture", command);
}

fn describe(plan: &mut Plan, snapshots: &[&Snapshot]) {
    let times = BTreeSet::from_iter(snapshots.iter().map(|snapshot| snapshot.time().as_second()));
    if let (Some(first), Some(last)) = (times.first(), times.last()) {
        if snapshots.len() > 1 {
            plan.findings
                .push(format!("The snapshots were taken at most {} apart.", age((last - first).max(1))));
        }
        plan.facts.push("The new volumes are made first, while the pods run.".into());
    }
    plan.facts.push(
        "The present volumes are kept, with everything that was written since, until you prune them.".into(),
    );
}

/// Claims outside a StatefulSet are each an operation of their own, so a running pod could start between two.
fn refuse_split_pods(plans: &mut [Plan], cluster: &ClusterState) {
    let mut seen = BTreeMap::new();
    for plan in plans.iter_mut().filter(|plan| matches!(plan.work, Work::Start(_))) {
        let claims = Vec::from_iter(plan.rows.iter().map(|row| row.claim.clone()));
        for claim in claims {
            for pod in workload_pods(cluster, &claim).filter(|pod| pod.node.is_some()) {
                let (workload, other) =
                    seen.entry(pod.meta.name.clone()).or_insert((plan.workload.clone(), claim.clone()));
                if *workload != plan.workload {
                    let why = format!(
                        "pod/{} uses pvc/{other} and pvc/{claim}, which are restored one after the other, so it could \
                         start with only one of them restored. Scale its workload to 0 first",
                        pod.name()
                    );
                    plan.block(Reason::CannotStopPod, why);
                }
            }
        }
    }
}
