//! Plans a migration.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::json;

use super::destination::{Move, is_other_driver, provisioner_of};
use super::nodes::relocations;
use super::request::{MigrateOptions, MigrateWorkloads, Relocations};
use crate::client::error::ApiError;
use crate::client::{movers, placement};
use crate::copy_pods::PUBLIC_IMAGE;
use crate::engine::prepare::{Planning, Request};
use crate::engine::resume::{self, ResumeRequest};
use crate::engine::unfinished::{self, ReplaceableJournal, UnfinishedState};
use crate::journal::Journal;
use crate::journal::copy::{CopyGoal, temporary_name, workload_spec};
use crate::journal::goal::{Action, Change, ClaimGoal, Goal, JobName, TemplateRoute};
use crate::journal::size_request::{Scope, SizeRequest, Sizes};
use crate::k8s::claim::Claim;
use crate::k8s::cluster_state::ClusterState;
use crate::k8s::json::{self, Json};
use crate::k8s::set::Set;
use crate::k8s::set_edit::{SetEdit, comparable, comparable_templates};
use crate::k8s::target::{Target, Workload};
use crate::ops::hold;
use crate::ops::recreate_set::planning;
use crate::plan::inventory::Inventory;
use crate::plan::job::Jobs;
use crate::plan::next::Next;
use crate::plan::{Plan, Row, UsageError, Work};
use crate::text::note::{Note, listing};

impl Request for MigrateWorkloads {
    fn allow_restart(&mut self) {
        self.allow_restart = true;
    }

    async fn gather(&mut self, planning: &Planning<'_>, inventory: &mut Inventory) -> Result<(), ApiError> {
        self.placement = placement::read(planning.api, &mut inventory.cluster).await?;
        self.deployments = movers::deployments(&planning.api.within(&inventory.cluster.namespace)).await?;
        Ok(())
    }

    fn follow(&mut self, earlier: &[Plan]) {
        self.relocations = earlier.iter().flat_map(relocations).collect();
    }

    fn plan(&self, jobs: Jobs, inventory: &Inventory) -> Result<Vec<Plan>, UsageError> {
        if let Some(node) = self
            .options
            .to_node
            .iter()
            .chain(&self.options.from_node)
            .find(|node| !inventory.cluster.nodes.contains_key(*node))
        {
            return Err(UsageError(format!("there is no node {node}")));
        }
        let (mut plans, mut relocated) = (BTreeMap::<&Workload, Plan>::new(), self.relocations.clone());
        // A topology spread counts pods that have no such rule themselves. So in a second round, each workload
        // also sees the moves of those after it.
        for _ in 0..if self.options.moves_node() && self.workloads.len() > 1 { 2 } else { 1 } {
            for (workload, scope) in &self.workloads {
                for pod in plans.get(workload).map(relocations).unwrap_or_default().keys() {
                    relocated.remove(pod);
                }
                let plan = self.plan_one(jobs, inventory, workload, scope, &relocated)?;
                relocated.extend(relocations(&plan));
                plans.insert(workload, plan);
            }
        }
        let mut plans = Vec::from_iter(plans.into_values());
        plans.retain(|plan| self.by_name || !plan.has_nothing_to_say());
        Ok(plans)
    }
}

impl MigrateWorkloads {
    fn plan_one(
        &self,
        jobs: Jobs,
        inventory: &Inventory,
        workload: &Workload,
        scope: &Scope,
        relocated: &Relocations,
    ) -> Result<Plan, UsageError> {
        let cluster = &inventory.cluster;
        let size_request =
            SizeRequest { scope: scope.clone(), sizes: self.sizes.clone(), claims_only: false };
        let stored = inventory.record_of(workload).and_then(|record| record.journal.as_ref().ok());
        // With other flags it is another command, although its sizes may be the same.
        let has_other_flags = stored.is_some_and(|Journal { goal, .. }| {
            let is_other_image =
                goal.copy.as_ref().zip(self.image.as_ref()).is_some_and(|(it, image)| it.image != *image);
            is_other_image || goal.job_fields.get::<MigrateOptions>() != self.options
        });
        let compared = SizeRequest { claims_only: has_other_flags, ..size_request.clone() };
        let resume =
            ResumeRequest { allow_restart: self.allow_restart, ..ResumeRequest::finish(self.by_name) };
        let earlier =
            match unfinished::state_of(jobs, inventory, workload, JobName::Migrate, &compared, resume) {
                UnfinishedState::Clear => None,
                // Only the journal knows that a replica has yet to become Ready before the next is touched.
                UnfinishedState::Replaceable(earlier) if earlier.is_same => {
                    return Ok(resume::plan(jobs, inventory, workload, earlier.record, resume));
                }
                UnfinishedState::Replaceable(earlier) => Some(earlier),
                UnfinishedState::Decided(plan) => return Ok(*plan),
            };
        let set = cluster.set_for(workload);
        set.iter().filter(|_| self.by_name).try_for_each(|set| self.check_templates(set, scope))?;
        let mut claims: Vec<&Claim> =
            inventory.claims_in(workload, scope).iter().filter_map(|name| cluster.claims.get(name)).collect();
        claims.retain(|claim| !is_temporary(inventory, claim));
        claims.sort_by_key(|claim| set.and_then(|set| set.slot_of(claim.name())).map(|(_, ordinal)| ordinal));
        let mut moves: Vec<Move> =
            claims.into_iter().filter_map(|claim| self.move_of(cluster, claim)).collect();
        let is_spare = |moved: &mut Move| {
            *scope == Scope::WholeSet
                && set.is_some()
                && moved.claim.was_never_bound()
                && cluster.users(moved.claim.name()).next().is_none()
        };
        let spares =
            Vec::from_iter(moves.extract_if(.., is_spare).map(|moved| Target::claim(moved.claim.name())));
        let set_edit = set
            .filter(|_| *scope == Scope::WholeSet && self.options.from_node.is_none())
            .and_then(|set| self.template_edit(cluster, set));

        let mut plan = Plan::new(workload, "nothing to do");
        plan.warnings.extend(spares.iter().map(|claim| {
            Note::new(format!(
                "{claim} has no volume and no pod, so it stays as it is. If you delete it, its replica gets a new \
                 claim from the template"
            ))
        }));
        let has_migration = stored.is_some_and(|journal| journal.goal.job == JobName::Migrate);
        if let Some(earlier) =
            earlier.as_ref().map(|earlier| earlier.journal).filter(|_| has_migration || !moves.is_empty())
            && let Some(Next::Wait(what)) = hold::await_return(cluster, earlier)
        {
            return Ok(unfinished::blocked_by(
                earlier,
                &format!("still waits for {what}, so no other pod is stopped"),
            ));
        }
        if moves.is_empty() && set_edit.is_none() {
            plan.warnings.extend(earlier.filter(|_| self.by_name || has_migration).map(
                |ReplaceableJournal { journal, .. }| {
                    Note::new(format!("The {} is unfinished", journal.describe()))
                        .suggest("To finish that operation", journal.resume_command())
                },
            ));
            return Ok(plan);
        }
        self.choose_nodes(&mut plan, cluster, &mut moves, relocated);
        let claim_goal = |Move { claim, size, .. }: &Move| ClaimGoal {
            name: claim.meta.name.clone(),
            uid: Some(claim.meta.uid.clone()),
            change: Change { from: claim.request, to: *size },
            action: Action::Copy,
            volume: None,
        };
        let copy = CopyGoal {
            image: self.image.clone().unwrap_or_else(|| PUBLIC_IMAGE.into()),
            destinations: moves
                .iter()
                .map(|moved| (moved.claim.meta.name.clone(), moved.destination.clone()))
                .collect(),
        };
        let mut goal = Goal {
            size_request,
            allow_restart: self.allow_restart,
            set_uid: set.map(|set| set.meta.uid.clone()),
            route: set_edit.as_ref().map(|_| TemplateRoute::Swap),
            set_edit,
            claims: moves.iter().map(claim_goal).collect(),
            copy: Some(copy),
            ..Goal::new(JobName::Migrate)
        };
        goal.job_fields.update(|options| *options = self.options.clone());
        self.describe(&mut plan, cluster, &goal, &moves);
        self.refuse(&mut plan, cluster, &goal, &moves);
        plan.set_spec = set.map(|set| set.raw.at("/spec").clone());
        plan.work = Work::Start(Box::new(goal));
        earlier.into_iter().for_each(|earlier| earlier.announce(&mut plan));
        Ok(plan)
    }

    fn check_templates(&self, set: &Set, scope: &Scope) -> Result<(), UsageError> {
        let sized = if let Sizes::ByTemplate(sizes) = &self.sizes {
            Vec::from_iter(sizes.keys())
        } else {
            Vec::new()
        };
        let names = listing(set.templates.iter().map(|template| format!("{:?}", template.name)));
        if let Some(unknown) =
            sized.into_iter().chain(&self.options.templates).find(|name| set.template(name).is_none())
        {
            return Err(UsageError(format!(
                "statefulset/{} has no template {unknown:?}. It has: {names}",
                set.name()
            )));
        }
        if let Scope::Claims(claims) = scope
            && !claims.iter().any(|claim| self.covers(set.slot_of(claim).map(|(template, _)| template)))
        {
            let claims = listing(claims.iter().map(Target::claim));
            return Err(UsageError(format!("the command names other templates than that of {claims}")));
        }
        let is_ambiguous = matches!(self.sizes, Sizes::One(_))
            && *scope == Scope::WholeSet
            && set.templates.len() > 1
            && self.options.templates.is_empty();
        match is_ambiguous {
            true => Err(UsageError(format!(
                "statefulset/{} has the templates {names}, so give the size as TEMPLATE=SIZE",
                set.name()
            ))),
            false => Ok(()),
        }
    }

    /// Returns `None` if the templates have the size and the class already.
    fn template_edit(&self, cluster: &ClusterState, set: &Set) -> Option<SetEdit> {
        let old = comparable_templates(set.raw.at("/spec"));
        let mut templates = old.clone();
        for (template, raw) in
            set.templates.iter().zip(&mut templates).filter(|(template, _)| self.covers(Some(template)))
        {
            self.typed_size(Some(template))
                .into_iter()
                .for_each(|size| json::put(raw, &["spec", "resources", "requests", "storage"], json!(size)));
            if let Some(class) = &self.options.class {
                json::remove(raw, "/metadata/annotations", &["volume.beta.kubernetes.io/storage-class"]);
                json::put(raw, &["spec", "storageClassName"], json!(class));
                let driver = || {
                    cluster
                        .members(set)
                        .into_iter()
                        .filter(|it| it.template == template)
                        .find_map(|it| cluster.driver_of(it.claim))
                };
                if is_other_driver(
                    cluster,
                    provisioner_of(cluster, template.class.as_ref()).or_else(driver),
                    Some(class),
                ) {
                    json::remove(raw, "/spec", &["volumeAttributesClassName"]);
                }
            }
            *raw = comparable(raw);
        }
        (templates != old).then(|| SetEdit { templates, ..SetEdit::default() })
    }

    fn describe(&self, plan: &mut Plan, cluster: &ClusterState, goal: &Goal, moves: &[Move]) {
        plan.title = match moves.len() {
            0 => "change its template to match its volumes".into(),
            1 => "copy 1 claim to a new volume".into(),
            count => format!("copy {count} claims to new volumes"),
        };
        for Move { claim, size, destination } in moves {
            let pod = cluster.users(claim.name()).find(|pod| !pod.ended);
            let class = (Some(&destination.class) != claim.class.as_ref())
                .then(|| format!(" to class {}", destination.class));
            let node = destination.node.as_ref().map(|node| format!(" to {node}"));
            let note = ["to be copied".to_owned()].into_iter().chain(class).chain(node).collect();
            plan.rows.push(Row {
                claim: claim.meta.name.clone(),
                pod: pod.map(|pod| pod.meta.name.clone()),
                capacity: claim.bound.then_some(claim.capacity),
                new_size: Some(*size),
                note,
            });
            if destination.drops_attributes_class {
                plan.warnings.push(Note::new(format!(
                    "pvc/{} loses its VolumeAttributesClass, which belongs to the old driver",
                    claim.name()
                )));
            }
            let workload = workload_spec(cluster, claim.name(), Some(&self.pod_of(cluster, claim)));
            for fact in goal
                .copy
                .iter()
                .flat_map(|copy| copy.volume_copy("", cluster, claim.name(), &workload).facts(cluster))
            {
                plan.facts.extend(Some(fact).filter(|fact| !plan.facts.contains(fact)));
            }
        }
        if plan.rows.iter().any(|row| row.pod.is_some()) {
            plan.facts.insert(
                0,
                "Each pod in turn is stopped while its last changes are copied, and must become Ready \
                 before the next."
                    .into(),
            );
        }
        // Whoever types a smaller size for all the claims expects them to shrink.
        let is_unexpected =
            self.sizes == Sizes::Template || moves.iter().any(|it| it.size > it.claim.capacity);
        for Move { claim, size, .. } in
            moves.iter().filter(|it| is_unexpected && it.size < it.claim.request.min(it.claim.capacity))
        {
            plan.warnings.push(Note::new(format!(
                "pvc/{} shrinks from {} to {size}",
                claim.name(),
                claim.capacity
            )));
        }
        let users = moves.iter().flat_map(|moved| cluster.users(moved.claim.name()));
        let unready = users.filter(|pod| !pod.ended && !pod.ready).map(|pod| format!("pod/{}", pod.name()));
        if let unready @ [_, ..] = &Vec::from_iter(BTreeSet::from_iter(unready))[..] {
            plan.warnings.push(Note::new(format!(
                "Not Ready now: {}. If a pod is still not Ready on its new volume, the run times out there, and \
                 prints how to give up. After you give up, the same migrate command skips the claims that \
                 have moved",
                listing(unready)
            )));
        }
        plan.facts.extend(
            (!moves.is_empty())
                .then(|| "The old volumes are kept, with their data, until you prune them.".into()),
        );
        if let Some(set) = cluster.set_for(&plan.workload).filter(|_| goal.set_edit.is_some()) {
            planning::describe(plan, set, goal);
        }
    }
}

/// Whether the claim holds the copy of an unfinished migration.
fn is_temporary(inventory: &Inventory, claim: &Claim) -> bool {
    let mut journals = inventory.records.iter().filter_map(|record| record.journal.as_ref().ok());
    journals.any(|it| it.goal.claims.iter().any(|old| temporary_name(&it.id, &old.name) == claim.name()))
}
