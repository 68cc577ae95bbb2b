//! Implements `Job` for a rollback.

use super::erase::erase_unused;
use super::evidence;
use super::relocate::relocate;
use super::stored::{PlannedClaim, Relocation, RollbackGoal, RollbackState};
use super::view::RelocationView;
use crate::journal::Journal;
use crate::journal::goal::Goal;
use crate::journal::progress::Release;
use crate::journal::record::Unreadable;
use crate::k8s::cluster_state::ClusterState;
use crate::k8s::kind::Kind;
use crate::k8s::parked::{Evidence, Usage};
use crate::k8s::target::{Target, Workload};
use crate::placement::facts::UsageTraces;
use crate::plan::effect::Effect;
use crate::plan::job::{Intent, Job};
use crate::plan::next::{Direction, Next};
use crate::plan::outcome::Outcome;
use crate::plan::{Plan, waits};
use crate::text::note::{Command, Note, listing};

pub(crate) struct Rollback;

impl Job for Rollback {
    fn command(&self, goal: &Goal, workload: &Workload) -> Command {
        RollbackGoal::of(goal).options.command(workload)
    }

    fn effects(&self, goal: &Goal) -> Vec<Effect> {
        let (rollback, mut effects) = (RollbackGoal::of(goal), Effect::of_snapshots(goal));
        for pod in &rollback.pods {
            effects.push(Effect::MovePod {
                pod: pod.pod.clone(),
                node: rollback.options.to_node.clone(),
                claims: pod.claims.keys().cloned().collect(),
            });
            if pod.candidates.is_empty() {
                continue;
            }
            for (claim, PlannedClaim { was_bound, evidence, .. }) in &pod.claims {
                if !was_bound || pod.releases().any(|name| name == claim) {
                    effects.push(Effect::ParkVolume {
                        claim: claim.clone(),
                        usage: evidence.usage,
                        was_bound: *was_bound,
                    });
                }
            }
        }
        effects.extend(rollback.options.delete_unused.then_some(Effect::EraseUnusedVolumes));
        effects
    }

    fn check_journal(&self, journal: &Journal) -> Result<(), Unreadable> {
        let Journal { goal, progress, workload, .. } = journal;
        let (rollback, state) =
            (goal.job_fields.try_get::<RollbackGoal>()?, progress.job_fields.try_get::<RollbackState>()?);
        let is_plausible = |pod: &Relocation| {
            let may_release = |name: &String| {
                let usage = pod.claims.get(name).map(|planned| planned.evidence.usage);
                usage.is_some_and(|usage| {
                    usage != Usage::MayHoldData || rollback.options.abandon.contains(name)
                })
            };
            workload.can_have_pod(&pod.pod) && pod.releases().all(may_release)
        };
        let is_sound = Effect::of_sizes(goal) == Effect::of_snapshots(goal)
            && !goal.allow_restart
            && !rollback.pods.is_empty()
            && rollback.pods.iter().all(is_plausible)
            && (state.pod < rollback.pods.len() || progress.releasing.is_empty());
        is_sound.then_some(()).ok_or(Unreadable::Misplaced)
    }

    fn describe_journal(&self, plan: &mut Plan, journal: &Journal, intent: Intent) {
        plan.rows.clear();
        if intent == Intent::Abort {
            return;
        }
        let rollback = RollbackGoal::of(&journal.goal);
        for relocation in rollback.pods.iter().skip(RollbackState::of(journal).pod) {
            for candidate in &relocation.candidates {
                let usage = |name: &String| {
                    relocation.claims.get(name).map_or("unknown", |planned| planned.evidence.usage.in_words())
                };
                let releases =
                    listing(candidate.releases.iter().map(|name| format!("pvc/{name} ({})", usage(name))));
                let parks = if releases.is_empty() {
                    releases
                } else {
                    format!(", which parks the volume of {releases}")
                };
                plan.findings
                    .push(format!("pod/{} may be moved to {}{parks}.", relocation.pod, candidate.node));
            }
        }
        if rollback.options.delete_unused {
            plan.facts.push("The released volumes that count as unused are deleted.".into());
        }
    }

    /// No separate check is needed: every step, including the first, checks the pod and its claims.
    fn changed_since_plan(&self, _: &ClusterState, _: &Journal) -> Option<Note> {
        None
    }

    fn watched_kinds(&self) -> &'static [Kind] {
        &[Kind::Node, Kind::PersistentVolume, Kind::VolumeAttachment]
    }

    fn next_step(&self, cluster: &ClusterState, journal: &Journal) -> Option<Next> {
        let rollback = RollbackGoal::of(&journal.goal);
        match RelocationView::of(cluster, journal, &rollback) {
            Some(view) => Some(view.continue_release(Direction::Forward).unwrap_or_else(|| relocate(&view))),
            None if rollback.options.delete_unused => erase_unused(cluster, journal),
            None => None,
        }
    }

    /// A selected node may stay as it is, but no claim is left half released.
    fn step_to_safe_point(&self, cluster: &ClusterState, journal: &Journal) -> Option<Next> {
        RelocationView::of(cluster, journal, &RollbackGoal::of(&journal.goal))?
            .continue_release(Direction::ToSafePoint)
    }

    fn doubt(
        &self,
        cluster: &ClusterState,
        traces: &UsageTraces,
        journal: &Journal,
        release: &Release,
    ) -> Option<Evidence> {
        match RollbackGoal::of(&journal.goal).pods.get(RollbackState::of(journal).pod) {
            Some(relocation) => evidence::doubt(cluster, traces, relocation, release),
            None => Some(Evidence::unknown()),
        }
    }

    fn event_objects(&self, _: &ClusterState, journal: &Journal) -> Vec<Target> {
        RollbackGoal::of(&journal.goal).pods.iter().map(|moved| Target::new(Kind::Pod, &moved.pod)).collect()
    }

    fn report(&self, outcome: &mut Outcome, cluster: &ClusterState, journal: &Journal) {
        let planned = RollbackGoal::of(&journal.goal).pods.into_iter().filter_map(|moved| {
            Some(format!("pod/{} is on {}.", moved.pod, cluster.pods.get(&moved.pod)?.node.as_ref()?))
        });
        outcome.facts.splice(..0, planned);
        for moved in RollbackGoal::of(&journal.goal).pods {
            outcome
                .advice
                .extend(cluster.pods.get(&moved.pod).and_then(|pod| waits::of_pod(cluster, pod, None)));
        }
    }
}
