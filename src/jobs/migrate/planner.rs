//! Plans a migration.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use serde_json::json;

use super::destination::{Move, in_reach, is_other_driver, provisioner_of};
use super::nodes::{relocations, taken_volumes};
use super::request::{MigrateOptions, MigrateWorkloads, Relocations};
use crate::client::error::ApiError;
use crate::client::usage::UsageQuery;
use crate::client::{movers, placement};
use crate::engine::prepare::{Planning, Request};
use crate::engine::resume::{self, ResumeRequest};
use crate::engine::unfinished::{self, ReplaceableJournal, UnfinishedState};
use crate::journal::Journal;
use crate::journal::copy::{CopyGoal, temporary_name, workload_spec};
use crate::journal::goal::{Action, ClaimGoal, Goal, JobName, TemplateRoute};
use crate::journal::size_request::{Scope, SizeRequest, Sizes};
use crate::k8s::body::Body;
use crate::k8s::claim::Claim;
use crate::k8s::claim_body::ClaimBody;
use crate::k8s::cluster_state::ClusterState;
use crate::k8s::set::{Set, Template};
use crate::k8s::set_edit::{SetEdit, comparable, comparable_templates};
use crate::k8s::target::{Target, Workload};
use crate::ops::hold;
use crate::ops::recreate_set::planning;
use crate::plan::inventory::Inventory;
use crate::plan::job::Jobs;
use crate::plan::{Plan, Row, UsageError, Work};
use crate::text::note::{Note, listing};

impl Request for MigrateWorkloads {
    fn allow_restart(&mut self) {
        self.allow_restart = true;
    }

    async fn gather(&mut self, planning: &Planning<'_>, inventory: &mut Inventory) -> Result<(), ApiError> {
        self.placement = placement::read(planning.api, &mut inventory.cluster).await?;
        self.deployments = movers::deployments(&planning.api.within(&inventory.cluster.namespace)).await?;
        if let Some(source) = &self.usage_source {
            let moves =
                self.workloads.iter().flat_map(|(workload, scope)| self.moves_of(inventory, workload, scope));
            let query = UsageQuery::of(moves.map(|moved| (&inventory.cluster, moved.claim)));
            // The node that a volume must leave is often down, and the plan can do without its figures.
            let reading = tokio::time::timeout(Duration::from_secs(5), source.figures(&query.mounts)).await;
            self.usage = reading.unwrap_or_default();
        }
        Ok(())
    }

    fn follow(&mut self, earlier: &[Plan]) {
        self.relocations = earlier.iter().flat_map(relocations).collect();
        self.taken_volumes = earlier.iter().flat_map(taken_volumes).collect();
    }

    fn plan(&self, jobs: Jobs, inventory: &Inventory) -> Result<Vec<Plan>, UsageError> {
        let (options, nodes) = (&self.options, &inventory.cluster.nodes);
        if let Some(node) =
            options.to_node.iter().chain(&options.from_node).find(|node| !nodes.contains_key(*node))
        {
            return Err(UsageError(format!("there is no node {node}")));
        }
        let zones = BTreeSet::from_iter(nodes.values().filter_map(|node| node.zone()));
        if let Some(zone) =
            options.to_zone.iter().chain(&options.from_zone).find(|zone| !zones.contains(zone.as_str()))
        {
            let known = if zones.is_empty() { "none".into() } else { listing(zones) };
            return Err(UsageError(format!("no node is in zone {zone}. The nodes' zones are: {known}")));
        }
        let (mut plans, mut relocated) = (BTreeMap::<&Workload, Plan>::new(), self.relocations.clone());
        // A topology spread counts pods that have no such rule themselves. So in a second round, each workload
        // also sees the moves of those after it.
        for _ in 0..if self.options.moves_node() && self.workloads.len() > 1 { 2 } else { 1 } {
            for (workload, scope) in &self.workloads {
                for pod in plans.get(workload).map(relocations).unwrap_or_default().keys() {
                    relocated.remove(pod);
                }
                plans.remove(workload);
                let taken =
                    plans.values().flat_map(taken_volumes).chain(self.taken_volumes.clone()).collect();
                let plan = self.plan_one(jobs, inventory, workload, scope, &relocated, taken)?;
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
    /// Returns the claims that need a new volume, lowest ordinal first.
    fn moves_of<'a>(&self, inventory: &'a Inventory, workload: &Workload, scope: &Scope) -> Vec<Move<'a>> {
        let (cluster, names) = (&inventory.cluster, inventory.claims_in(workload, scope));
        let mut claims = Vec::from_iter(names.iter().filter_map(|name| cluster.claims.get(name)));
        claims.retain(|claim| !is_temporary(inventory, claim));
        claims.sort_by_key(|claim| {
            cluster.set_for(workload)?.slot_of(claim.name()).map(|(_, ordinal)| ordinal)
        });
        claims.into_iter().filter_map(|claim| self.move_of(cluster, claim)).collect()
    }

    fn plan_one(
        &self,
        jobs: Jobs,
        inventory: &Inventory,
        workload: &Workload,
        scope: &Scope,
        relocated: &Relocations,
        taken: Vec<String>,
    ) -> Result<Plan, UsageError> {
        let cluster = &inventory.cluster;
        let size_request =
            SizeRequest { scope: scope.clone(), sizes: self.sizes.clone(), claims_only: false };
        let stored = inventory.journal_of(workload);
        let (set, mut moves) = (cluster.set_for(workload), self.moves_of(inventory, workload, scope));
        let changes_template = *scope == Scope::WholeSet && !self.options.names_source();
        let set_edit =
            if changes_template { set.and_then(|set| self.template_edit(cluster, set)) } else { None };
        // With other flags it is another command, although its sizes may be the same.
        let has_other_flags = stored
            .is_some_and(|Journal { goal, .. }| goal.job_fields.get::<MigrateOptions>() != self.options);
        // A search leaves another operation alone where it has nothing to move itself.
        if has_other_flags && !self.by_name && moves.is_empty() && set_edit.is_none() {
            return Ok(Plan::new(workload, "nothing to do"));
        }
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
        if let Some(set) = set
            && self.by_name
        {
            self.check_templates(set, scope)?;
        }
        let is_spare = |moved: &mut Move| {
            *scope == Scope::WholeSet
                && set.is_some()
                && moved.claim.was_never_bound()
                && cluster.users(moved.claim.name()).next().is_none()
        };
        let spares = Vec::from_iter(moves.extract_if(.., is_spare).map(|moved| moved.claim.target()));

        let mut plan = Plan::new(workload, "nothing to do");
        plan.warnings.extend(spares.iter().map(|claim| {
            Note::new(format!(
                "{claim} has no volume and no pod, so it stays as it is. If you delete it, its replica gets a new \
                 claim from the template"
            ))
        }));
        let has_migration = stored.is_some_and(|journal| journal.goal.job == JobName::Migrate);
        if let Some(ReplaceableJournal { journal, .. }) = &earlier
            && (has_migration || !moves.is_empty())
            && let Some(what) = journal.progress.returning.iter().find_map(|pod| hold::awaited(cluster, pod))
        {
            return Ok(unfinished::blocked_by(
                journal,
                &format!("still waits for {what}, so no other pod is stopped"),
            ));
        }
        if moves.is_empty() && set_edit.is_none() {
            if let Some(ReplaceableJournal { journal, .. }) = earlier
                && (self.by_name || has_migration)
            {
                let note = Note::new(format!("The {} is unfinished", journal.describe()));
                plan.warn(note.suggest("To finish that operation", journal.resume_command()));
            }
            return Ok(plan);
        }
        self.choose_nodes(&mut plan, cluster, &mut moves, relocated, taken);
        let claim_goal = |moved: &Move| ClaimGoal::of(moved.claim, moved.size, Action::Copy);
        let destinations =
            moves.iter().map(|moved| (moved.claim.meta.name.clone(), moved.destination.clone()));
        let mut copy = CopyGoal { destinations: destinations.collect(), ..CopyGoal::default() };
        self.mover.write_to(&mut copy);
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
        goal.job_fields.set(self.options.clone());
        self.describe(&mut plan, cluster, &goal, &moves);
        self.judge_room(&mut plan, cluster, &goal, &moves);
        self.refuse(&mut plan, cluster, &goal, &moves);
        plan.set_spec = set.map(|set| set.spec().clone());
        plan.work = Work::Start(Box::new(goal));
        if let Some(earlier) = earlier {
            earlier.announce(&mut plan);
        }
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
            && !claims.iter().any(|claim| self.covers(set.template_of(claim)))
        {
            let claims = listing(claims.iter().map(Target::claim));
            return Err(UsageError(format!("the command names other templates than that of {claims}")));
        }
        let is_ambiguous = matches!(self.sizes, Sizes::One(_))
            && *scope == Scope::WholeSet
            && set.templates.len() > 1
            && self.options.templates.is_empty();
        if is_ambiguous {
            let problem = format!(
                "statefulset/{} has the templates {names}, so give the size as TEMPLATE=SIZE",
                set.name()
            );
            return Err(UsageError(problem));
        }
        Ok(())
    }

    /// Whether `--from-class` includes the template. A template without a class gets the default, as its claims show.
    fn is_retired(&self, cluster: &ClusterState, set: &Set, template: &Template) -> bool {
        let old = &self.options.from_class;
        let has_old_claim =
            || cluster.members(set).iter().any(|it| it.template == template && it.claim.class == *old);
        old.is_none() || template.class == *old || (template.class.is_none() && has_old_claim())
    }

    /// Returns `None` if the templates have the size and the class already.
    fn template_edit(&self, cluster: &ClusterState, set: &Set) -> Option<SetEdit> {
        let old = comparable_templates(set.spec());
        let mut templates = old.clone();
        for (template, raw) in
            set.templates.iter().zip(&mut templates).filter(|(template, _)| {
                self.covers(Some(template)) && self.is_retired(cluster, set, template)
            })
        {
            if let Some(size) = self.typed_size(Some(template)) {
                raw.set_request(size);
            }
            if let Some(mode) = &self.options.access_mode {
                raw.set_spec("accessModes", json!([mode]));
            }
            if let Some(class) = &self.options.class {
                raw.set_storage_class(class);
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
                    raw.remove_attributes_class();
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
            let mut note = "to be copied".to_owned();
            if Some(&destination.class) != claim.class.as_ref() {
                note += &format!(" to class {}", destination.class);
            }
            if let Some(node) = destination.node.as_ref().and_then(|node| cluster.nodes.get(node)) {
                note += &format!(" to {}", node.name());
                let old_zones =
                    BTreeSet::from_iter(in_reach(cluster, claim).into_iter().filter_map(|node| node.zone()));
                if let Some(zone) =
                    node.zone().filter(|zone| !old_zones.is_empty() && !old_zones.contains(zone))
                {
                    note += &format!(", from zone {} to zone {zone}", listing(old_zones));
                }
            }
            if let Some(volume) = &destination.volume {
                note += &format!(", on pv/{volume}");
            }
            if destination.access_modes != claim.access_modes_in_order() {
                note += &format!(", as {}", listing(&destination.access_modes));
            }
            plan.rows.push(Row::of(cluster, claim.name(), Some(*size), note));
            if destination.drops_attributes_class {
                plan.warn(format!(
                    "pvc/{} loses its VolumeAttributesClass, which belongs to the old driver",
                    claim.name()
                ));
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
            plan.warn(format!("pvc/{} shrinks from {} to {size}", claim.name(), claim.capacity));
        }
        let users = moves.iter().flat_map(|moved| cluster.users(moved.claim.name()));
        let unready = users.filter(|pod| !pod.ended && !pod.ready).map(|pod| pod.target());
        if let unready @ [_, ..] = &Vec::from_iter(BTreeSet::from_iter(unready))[..] {
            plan.warn(format!(
                "Not Ready now: {}. If a pod is still not Ready on its new volume, the run times out there, and \
                 prints how to give up. After you give up, the same migrate command skips the claims that \
                 have moved",
                listing(unready)
            ));
        }
        plan.facts.extend(
            (!moves.is_empty())
                .then(|| "The old volumes are kept, with their data, until you prune them.".into()),
        );
        if let (Some(set), Some(_)) = (cluster.set_for(&plan.workload), &goal.set_edit) {
            planning::describe(plan, set, goal);
        }
    }
}

/// Whether the claim holds the copy of an unfinished migration.
fn is_temporary(inventory: &Inventory, claim: &Claim) -> bool {
    let mut journals = inventory.journals();
    journals.any(|it| it.goal.claims.iter().any(|old| temporary_name(&it.id, &old.name) == claim.name()))
}
