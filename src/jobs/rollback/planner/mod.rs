//! Plans the rollback of late-bound provisioning that left pods stuck.

mod pod;
mod room;

use std::collections::{BTreeMap, BTreeSet};

use self::pod::StuckPod;
use self::room::Promised;
use super::stored::{PlannedClaim, Relocation, RollbackGoal, RollbackOptions};
use crate::diagnose::expansion;
use crate::diagnose::pending::{self, PendingCause, PendingDiagnosis};
use crate::engine::resume::{self, ResumeRequest};
use crate::engine::unfinished::{self, UnfinishedState};
use crate::journal::goal::{Action, ClaimGoal, Goal, JobName};
use crate::journal::size_request::SizeRequest;
use crate::k8s::body::Body;
use crate::k8s::cluster_state::ClusterState;
use crate::k8s::parked::{Evidence, Usage};
use crate::k8s::pod::Pod;
use crate::k8s::pod_body::PodBody;
use crate::k8s::target::{Target, Workload};
use crate::placement::facts::OTHER_NAMESPACES;
use crate::placement::facts::PlacementFacts;
use crate::plan::inventory::Inventory;
use crate::plan::job::Jobs;
use crate::plan::reason::Reason;
use crate::plan::{Plan, Row, Work, waits};
use crate::text::note::{Command, Note, counted, listing};

#[derive(Clone, Debug)]
pub(crate) struct RollbackRequest {
    pub workload: Workload,
    pub pods: BTreeSet<String>,
    pub options: RollbackOptions,
    pub by_name: bool,
}

/// The planner takes workloads in turn, and sees the nodes as the earlier workloads' plans will leave them.
pub(crate) struct Planner<'a> {
    inventory: &'a Inventory,
    placement: PlacementFacts,
    promised: Promised,
}

impl<'a> Planner<'a> {
    pub(crate) fn new(inventory: &'a Inventory, placement: PlacementFacts) -> Self {
        Self { inventory, placement, promised: Promised::new() }
    }

    pub(crate) fn plan(&mut self, jobs: Jobs, request: &RollbackRequest) -> Plan {
        let (cluster, workload) = (&self.inventory.cluster, &request.workload);
        let resume = ResumeRequest {
            delete_unused: request.options.delete_unused,
            ..ResumeRequest::finish(request.by_name)
        };
        let earlier = match unfinished::state_of(
            jobs,
            self.inventory,
            workload,
            JobName::Rollback,
            &SizeRequest::default(),
            resume,
        ) {
            UnfinishedState::Clear => None,
            // A half-done rollback is resumed, because a new plan could wrongly move the pod back.
            UnfinishedState::Replaceable(earlier)
                if earlier.journal.goal.job == JobName::Rollback
                    && RollbackGoal::of(&earlier.journal.goal).options == request.options =>
            {
                return resume::plan(jobs, self.inventory, workload, earlier.record, resume);
            }
            UnfinishedState::Replaceable(earlier) => {
                Some(unfinished::ReplaceableJournal { is_same: false, ..earlier })
            }
            UnfinishedState::Decided(plan) => return *plan,
        };
        let mut plan = Plan::new(workload, "nothing to roll back");
        let mut pods = Vec::new();
        for pod in request.pods.iter().filter_map(|name| cluster.pods.get(name)) {
            let stuck = pending::diagnose(cluster, pod);
            let blockers_before = plan.blockers.len();
            match stuck.and_then(|stuck| self.plan_pod(&mut plan, pod, &stuck, &request.options)) {
                Some(relocation) => pods.push(relocation),
                None if plan.blockers.len() > blockers_before => {}
                None => plan.warnings.extend(other_cure(cluster, pod)),
            }
        }
        if !plan.blockers.is_empty() {
            plan.title = "cannot roll back".into();
        }
        if pods.is_empty() {
            return plan;
        }
        let moves = pods.iter().map(|pod| match pod.candidates.first() {
            Some(first) => format!("pod/{} to {}", pod.pod, first.node),
            None => format!("pod/{} to any node that the scheduler chooses", pod.pod),
        });
        plan.title = format!("move {}", listing(moves));
        self.consequences(&mut plan, &pods, &request.options);
        plan.work = Work::Start(Box::new(goal(
            self.inventory,
            RollbackGoal { options: request.options.clone(), pods },
        )));
        if let Some(earlier) = earlier {
            earlier.announce(&mut plan);
        }
        plan
    }

    fn plan_pod(
        &mut self,
        plan: &mut Plan,
        pod: &Pod,
        stuck: &PendingDiagnosis,
        options: &RollbackOptions,
    ) -> Option<Relocation> {
        let cluster = &self.inventory.cluster;
        if stuck.cause == PendingCause::CannotBind {
            plan.findings.push(format!("No node would do better for pod/{}.", pod.name()));
            return None;
        }
        plan.findings.push(format!("pod/{} {}.", pod.name(), stuck.words.trim_end_matches('.')));
        let index = self.placement.pods.iter().position(|raw| *raw.object_uid() == *pod.meta.uid)?;
        let (placement, promised) = (&self.placement, &self.promised);
        let situation =
            StuckPod { cluster, placement, options, promised, pod, raw: &placement.pods[index], stuck };
        let leaves_zone = options.to_node.is_some() || !options.abandon.is_empty();
        if stuck.cause == PendingCause::NoNodeInZone && !leaves_zone {
            let situation = "An autoscaler or an upgrade can leave a zone without nodes for a while, so nothing is \
                 moved without --to-node";
            plan.block(Reason::NodeNotReady, pending::add_a_node(cluster, stuck, situation));
            return None;
        }
        if stuck.cause == PendingCause::NodeDown {
            plan.block(Reason::NodeNotReady, node_down(pod, stuck));
            return None;
        }
        // A chosen node overrides the diagnosis, but not the evidence.
        let is_overridden = options.to_node.is_some()
            && stuck.cause == PendingCause::Other
            && pod.unschedulable.is_some()
            && !pod.is_gated;
        let is_complete = cluster.claims_of(pod).len() == pod.claims.len();
        if options.to_node.is_none()
            && stuck.cause != PendingCause::SelectedNodeGone
            && let Some(objections) = situation.pinned_objections()
        {
            plan.findings.push(format!("No node that reaches its volumes can run it: {objections}."));
            return None;
        } else if !(stuck.cause.needs_rollback()
            || stuck.cause == PendingCause::NoNodeInZone
            || is_overridden && is_complete)
        {
            return None;
        }
        if let Some(other_operation) = other_operation(self.inventory, &plan.workload, pod) {
            plan.block(Reason::Unfinished, other_operation);
            return None;
        }
        let relocation = situation.relocate();
        describe(plan, cluster, pod, &situation.planned(), relocation.as_ref().ok());
        let relocation = relocation.map_err(|blocker| plan.blockers.push(blocker)).ok()?;
        if let Some(first) = relocation.candidates.first() {
            self.placement.pods[index].set_node(&first.node);
            for claim in cluster
                .claims_of(pod)
                .into_iter()
                .filter(|c| !c.bound || first.releases.contains(&c.meta.name))
            {
                let promised = self
                    .promised
                    .entry((first.node.clone(), claim.class.clone().unwrap_or_default()))
                    .or_default();
                *promised = *promised + claim.request;
            }
        }
        Some(relocation)
    }

    fn consequences(&self, plan: &mut Plan, pods: &[Relocation], options: &RollbackOptions) {
        for Relocation { pod, claims, candidates, .. } in pods {
            let Some((first, others)) = candidates.split_first() else { continue };
            let can_make_first = claims.values().any(|planned| !planned.was_bound && planned.is_dynamic);
            match first.releases.len() {
                0 => {}
                count if can_make_first => plan.facts.push(format!(
                    "The missing volumes are provisioned first. Only then does pod/{pod} give up {}.",
                    counted(count, "volume")
                )),
                _ => plan.facts.push(format!(
                    "pod/{pod} has no claim that can be provisioned beforehand. So its volume is set aside \
                     first, then the claim is created again, and then the pod is scheduled."
                )),
            }
            let then = others.iter().map(|other| match other.releases.as_slice() {
                releases if releases == first.releases => other.node.clone(),
                [] => format!("{} (releasing nothing)", other.node),
                releases => format!("{} (releasing {})", other.node, listing(releases)),
            });
            if !others.is_empty() {
                plan.facts.push(format!(
                    "If {} has no room, the rollback tries {}.",
                    first.node,
                    listing(then)
                ));
            }
        }
        let candidates = || pods.iter().flat_map(|pod| &pod.candidates);
        let fate = if candidates().next().is_none() {
            "Nothing is deleted."
        } else if options.delete_unused {
            "A volume that its claim gives up is parked, which means kept. Once the pod has a node, the parked \
             volumes that were never used are deleted."
        } else {
            "No volume is deleted. A volume that its claim gives up is parked: it is kept, with the policy \
             Retain, until you prune it."
        };
        plan.facts.push(fate.into());
        if candidates().next().is_some() && self.placement.is_partial {
            plan.not_checked.push(OTHER_NAMESPACES.into());
        }
        if candidates().next().is_some() && self.placement.capacities.is_none() {
            plan.not_checked.push("room on each node (you may not list csistoragecapacities)".into());
        }
    }
}

/// Adds a row for each claim, and the evidence for each volume that is or would be released.
fn describe(
    plan: &mut Plan,
    cluster: &ClusterState,
    pod: &Pod,
    planned: &BTreeMap<String, PlannedClaim>,
    relocation: Option<&Relocation>,
) {
    let candidates = relocation.map(|relocation| relocation.candidates.as_slice());
    let first = candidates.and_then(<[_]>::first);
    let mut by_evidence = BTreeMap::<&Evidence, Vec<Target>>::new();
    for claim in cluster.claims_of(pod) {
        let (name, evidence) = (&claim.meta.name, &planned[claim.name()].evidence);
        let is_released = first.is_some_and(|first| first.releases.contains(name));
        let note = match first {
            Some(first) if is_released => {
                format!("{}; gets an empty volume on {}", evidence.usage.in_words(), first.node)
            }
            Some(first) if !claim.bound && planned[name].is_dynamic => {
                format!("provisioned on {}", first.node)
            }
            Some(first) if !claim.bound => format!("bound to an available volume on {}", first.node),
            None if !claim.bound && relocation.is_some() => "its selected node is reset".into(),
            None if !claim.bound => "not bound".into(),
            None if relocation.is_none() => evidence.usage.in_words().into(),
            _ => "stays".into(),
        };
        if claim.bound
            && candidates.is_none_or(|all| all.iter().any(|candidate| candidate.releases.contains(name)))
        {
            by_evidence.entry(evidence).or_default().push(Target::claim(name));
        }
        plan.rows.push(Row {
            claim: name.clone(),
            pod: Some(pod.meta.name.clone()),
            capacity: claim.bound.then_some(claim.capacity),
            new_size: (relocation.is_some() && (is_released || !claim.bound)).then_some(claim.request),
            note,
        });
    }
    for (evidence, claims) in by_evidence {
        let verb = if evidence.usage == Usage::MayHoldData { "" } else { "is " };
        plan.findings.push(format!(
            "The volume of {} {verb}{}: {}.",
            listing(claims),
            evidence.usage.in_words(),
            evidence.signs.join("; ")
        ));
    }
}

fn goal(inventory: &Inventory, rollback: RollbackGoal) -> Goal {
    let cluster = &inventory.cluster;
    let names = rollback.pods.iter().flat_map(|pod| pod.claims.keys());
    let claims = names.filter_map(|name| cluster.claims.get(name));
    let claims = claims.map(|claim| ClaimGoal::of(claim, claim.request, Action::Keep));
    let mut goal = Goal {
        claims: claims.collect(),
        pods_version: inventory.pods_version.clone(),
        ..Goal::new(JobName::Rollback)
    };
    goal.job_fields.set(rollback);
    goal
}

/// Finds another operation on a claim of the pod. A claim outside a set is locked under its own name, and its
/// pod is locked under a different name.
fn other_operation(inventory: &Inventory, workload: &Workload, pod: &Pod) -> Option<Note> {
    let journals = inventory.journals();
    let other = journals
        .filter(|j| j.workload != *workload)
        .find(|j| j.goal.claims.iter().any(|claim| pod.names(&claim.name)))?;
    let note = Note::new(format!("The {} concerns a claim of pod/{}", other.describe(), pod.name()));
    Some(note.suggest("To finish that operation first", other.resume_command()))
}

fn node_down(pod: &Pod, stuck: &PendingDiagnosis) -> Note {
    let nodes = stuck.culprits.iter().map(|node| format!("node/{node}"));
    Note::new("A node that is NotReady may come back, with the data and with whatever was running on it")
        .suggest("Only if you know that the machine will not return", Command::kubectl("delete").args(nodes))
        .suggest("Then, to see what the pod would give up", Command::plugin("rollback").arg(pod.target()))
}

/// Returns what `status` says about a pod that no rollback helps, unless that is to run this command.
fn other_cure(cluster: &ClusterState, pod: &Pod) -> Option<Note> {
    match pending::diagnose(cluster, pod) {
        Some(stuck) if stuck.cause.needs_rollback() => None,
        Some(_) => waits::of_pod(cluster, pod, None),
        None => needs_recovery(cluster, pod).or_else(|| waits::of_pod(cluster, pod, None)),
    }
}

/// A pod that has a node, and cannot mount because of a failed expansion, looks stuck too.
fn needs_recovery(cluster: &ClusterState, pod: &Pod) -> Option<Note> {
    let claim =
        cluster.claims_of(pod).into_iter().find(|claim| expansion::diagnose(cluster, claim).is_failure())?;
    let note = Note::new(format!(
        "pod/{} needs no rollback, but the expansion of pvc/{} has failed",
        pod.name(),
        claim.name()
    ));
    Some(note.suggest("To recover", Command::plugin("recover").arg(claim.target())))
}

#[cfg(test)]
pub(crate) mod tests;
