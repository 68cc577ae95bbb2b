//! Implements `Job` for `apply`.

use super::stored::{ApplyGoal, Rejection};
use super::{claims, describe, pods};
use crate::diagnose::claim_edit::is_binding_annotation;
use crate::journal::Journal;
use crate::journal::goal::{Action, ClaimGoal, Goal, Origin};
use crate::journal::record::Unreadable;
use crate::journal::size_request::{SizeRequest, Sizes};
use crate::k8s::cluster_state::ClusterState;
use crate::k8s::set::Set;
use crate::k8s::size::typed::SizeSpec;
use crate::k8s::target::{Target, Workload};
use crate::ops::drift::drift;
use crate::ops::recreate_set::planning;
use crate::ops::sizes;
use crate::plan::Plan;
use crate::plan::effect::Effect;
use crate::plan::job::{Intent, Job};
use crate::plan::next::Next;
use crate::plan::outcome::Outcome;
use crate::sizing::planner::resize_command;
use crate::text::note::{Command, Note};

pub(crate) struct Apply;

impl Job for Apply {
    /// A check can suggest growing only the claims, or to a smaller size. No manifest says that, so it is a
    /// resize.
    fn command(&self, goal: &Goal, workload: &Workload) -> Command {
        let sizes = Sizes::ByTemplate(
            goal.templates
                .iter()
                .map(|(name, change)| (name.clone(), SizeSpec::Exactly(change.to)))
                .collect(),
        );
        if goal.size_request != (SizeRequest { sizes, ..SizeRequest::default() }) {
            let size_request = SizeRequest { claims_only: true, ..goal.size_request.clone() };
            return resize_command(&Goal { size_request, ..goal.clone() }, workload);
        }
        Command::plugin("apply")
            .args(goal.job_fields.get::<ApplyGoal>().input)
            .args(goal.allow_restart.then_some("--allow-restart"))
    }

    fn effects(&self, goal: &Goal) -> Vec<Effect> {
        let ApplyGoal { claim_edits, replaces_pods, .. } = goal.job_fields.get();
        let edits = claim_edits.into_iter().map(|(template, edit)| Effect::EditClaims { template, edit });
        Effect::of_sizes(goal)
            .into_iter()
            .chain(edits)
            .chain(replaces_pods.then_some(Effect::ReplacePods))
            .collect()
    }

    fn check_journal(&self, journal: &Journal) -> Result<(), Unreadable> {
        let (goal, own) = (&journal.goal, journal.goal.job_fields.try_get::<ApplyGoal>()?);
        journal.progress.job_fields.try_get::<Rejection>()?;
        let is_planned = |claim: &ClaimGoal| match goal.origins.get(&claim.name) {
            Some(Origin::Claim { name, .. }) => {
                claim.action == Action::Reconnect
                    && claim.volume.is_some()
                    && journal.workload.can_have_claim(name)
            }
            Some(Origin::Snapshot { .. }) => false,
            None => matches!(claim.action, Action::Grow | Action::GrowFirst),
        };
        let keeps_bindings = own
            .claim_edits
            .values()
            .flat_map(|edit| edit.annotations.keys())
            .all(|key| !is_binding_annotation(key));
        (goal.active_claims().all(is_planned) && keeps_bindings && (goal.allow_restart || !own.replaces_pods))
            .then_some(())
            .ok_or(Unreadable::Misplaced)
    }

    fn describe_journal(&self, plan: &mut Plan, journal: &Journal, intent: Intent) {
        // While the set is absent, even an abort creates it with the edit.
        let saved = journal.progress.swap.as_ref().and_then(|swap| swap.saved_set.as_ref());
        if plan.diff.is_none()
            && let Some(saved) = saved
        {
            planning::describe(plan, &Set::of(saved.set.clone()), &journal.goal);
        }
        if intent == Intent::Finish {
            plan.facts.extend(describe::claim_edits(&journal.goal.job_fields.get()));
        }
    }

    fn changed_since_plan(&self, cluster: &ClusterState, journal: &Journal) -> Option<Note> {
        drift(self, cluster, journal)
    }

    /// The claims go first, so that nothing which a driver rejects reaches the template.
    fn next_step(&self, cluster: &ClusterState, journal: &Journal) -> Option<Next> {
        if let Some(change) = drift(self, cluster, journal) {
            return Some(Next::fail(change));
        }
        let next = claims::next_step(cluster, journal).or_else(|| sizes::next_step(self, cluster, journal));
        if next.is_some() || !journal.goal.job_fields.get::<ApplyGoal>().replaces_pods {
            return next;
        }
        pods::next_step(cluster, cluster.set_for(&journal.workload)?)
    }

    fn step_to_safe_point(&self, cluster: &ClusterState, journal: &Journal) -> Option<Next> {
        claims::take_back(cluster, journal)
    }

    fn event_objects(&self, _: &ClusterState, _: &Journal) -> Vec<Target> {
        Vec::new()
    }

    fn report(&self, outcome: &mut Outcome, cluster: &ClusterState, journal: &Journal) {
        if cluster.set_for(&journal.workload).is_some_and(|set| pods::has_pods_without_volumes(cluster, set))
        {
            let note = Note::new(format!(
                "{} neither rolls out nor scales until its old pods have the new volume",
                journal.workload
            ));
            outcome.advice.push(
                note.suggest("To see which pods are left", Command::plugin("status").arg(&journal.workload)),
            );
        }
    }
}
