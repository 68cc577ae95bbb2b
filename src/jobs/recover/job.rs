//! Implements `Job` for a recovery.

use super::classes::{self, StuckClasses};
use super::quota::{self, QuotaChecked};
use crate::diagnose::reconnect::is_reconnected;
use crate::journal::Journal;
use crate::journal::goal::{Action, ClaimGoal, Goal};
use crate::journal::record::Unreadable;
use crate::journal::size_request::Sizes;
use crate::k8s::cluster_state::ClusterState;
use crate::k8s::kind::Kind;
use crate::k8s::target::{Target, Workload};
use crate::ops::drift::drift;
use crate::ops::{reconnect, sizes};
use crate::plan::effect::Effect;
use crate::plan::job::Job;
use crate::plan::next::Next;
use crate::plan::outcome::{Ending, Outcome};
use crate::text::name::is_valid_name;
use crate::text::note::{Command, Note};

pub(crate) struct Recover;

impl Job for Recover {
    fn command(&self, goal: &Goal, workload: &Workload) -> Command {
        let is_current = goal.size_request.sizes == Sizes::Current;
        let to = match &goal.size_request.sizes {
            Sizes::OfVolume(volume) => Some(format!("--volume={volume}")),
            _ if is_current => Some("--to=current".into()),
            _ if is_reconnection(goal) => None,
            _ => goal.first_size().map(|size| format!("--to={size}")),
        };
        Command::plugin("recover")
            .args(goal.size_request.scope.targets(workload))
            .args(to)
            .args(goal.allow_restart.then_some("--allow-restart"))
    }

    fn effects(&self, goal: &Goal) -> Vec<Effect> {
        let StuckClasses(claims) = goal.job_fields.get();
        Effect::of_sizes(goal)
            .into_iter()
            .chain(claims.into_iter().map(|claim| Effect::RestoreAttributesClass { claim }))
            .collect()
    }

    fn check_journal(&self, journal: &Journal) -> Result<(), Unreadable> {
        journal.progress.job_fields.try_get::<QuotaChecked>()?;
        if !journal
            .goal
            .job_fields
            .try_get::<StuckClasses>()?
            .0
            .iter()
            .all(|claim| journal.workload.can_have_claim(claim))
        {
            return Err(Unreadable::Misplaced);
        }
        let recovers = |claim: &ClaimGoal| match claim.action {
            Action::Reconnect => {
                claim.volume.as_deref().is_some_and(is_valid_name) && journal.goal.route.is_none()
            }
            Action::Lower | Action::Rebind { .. } => !is_reconnection(&journal.goal),
            _ => false,
        };
        journal.goal.active_claims().all(recovers).then_some(()).ok_or(Unreadable::Misplaced)
    }

    fn changed_since_plan(&self, cluster: &ClusterState, journal: &Journal) -> Option<Note> {
        // Every step of a reconnection checks the claim and the volume as they are.
        if is_reconnection(&journal.goal) || journal.goal.claims.is_empty() {
            None
        } else {
            drift(self, cluster, journal)
        }
    }

    fn watched_kinds(&self) -> &'static [Kind] {
        &[Kind::ResourceQuota]
    }

    fn next_step(&self, cluster: &ClusterState, journal: &Journal) -> Option<Next> {
        if is_reconnection(&journal.goal) {
            return reconnect::next_step(self, cluster, journal);
        }
        if journal.goal.claims.is_empty() && journal.goal.route.is_none() {
            return classes::next_step(cluster, journal);
        }
        sizes::next_step(self, cluster, journal).or_else(|| quota::confirm(cluster, journal))
    }

    fn event_objects(&self, cluster: &ClusterState, journal: &Journal) -> Vec<Target> {
        let claims = || journal.goal.active_claims().filter_map(|wanted| cluster.claims.get(&wanted.name));
        let volumes =
            claims().filter_map(|claim| Some(Target::new(Kind::PersistentVolume, claim.volume.as_ref()?)));
        claims().map(|claim| claim.target()).chain(volumes).collect()
    }

    fn report(&self, outcome: &mut Outcome, cluster: &ClusterState, journal: &Journal) {
        let bound =
            journal.goal.reconnects().filter(|(claim, volume)| is_reconnected(cluster, claim, volume));
        outcome.facts.extend(bound.map(|(claim, volume)| format!("pvc/{claim} is bound to pv/{volume}.")));
        if outcome.ending != Ending::Done || is_reconnection(&journal.goal) || journal.goal.claims.is_empty()
        {
            return;
        }
        outcome.facts = quota::facts(cluster, &journal.goal);
        outcome.remarks.extend(journal.goal.active_claims().filter_map(|wanted| {
            let claim = cluster.claims.get(&wanted.name)?;
            let size = claim.capacity.max(claim.charge());
            (size > wanted.change.to)
                .then(|| format!("The backend gave pvc/{} {size}, not {}", wanted.name, wanted.change.to))
        }));
    }
}

/// A recovery either reconnects claims or ends failed expansions, and never does both.
fn is_reconnection(goal: &Goal) -> bool {
    goal.reconnects().next().is_some()
}
