//! Implements `Job` for a rename.

use serde::{Deserialize, Serialize};

use crate::diagnose::reconnect::is_reconnected;
use crate::journal::Journal;
use crate::journal::goal::{Action, ClaimGoal, Goal, Origin};
use crate::journal::job_fields::JobField;
use crate::journal::record::Unreadable;
use crate::k8s::cluster_state::ClusterState;
use crate::k8s::target::{Target, Workload};
use crate::ops::drift::replaced_claim;
use crate::ops::replace::existing;
use crate::plan::effect::Effect;
use crate::plan::job::Job;
use crate::plan::next::Next;
use crate::plan::outcome::Outcome;
use crate::text::name::is_valid_name;
use crate::text::note::{Command, Note};

/// The old and the new name, as they were typed.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Renamed(pub Vec<Target>);

impl JobField for Renamed {
    const KEY: &'static str = "rename";
}

pub(crate) struct Rename;

impl Job for Rename {
    fn command(&self, goal: &Goal, _: &Workload) -> Command {
        Command::plugin("rename")
            .args(goal.job_fields.get::<Renamed>().0)
            .args(goal.allow_restart.then_some("--allow-restart"))
    }

    fn effects(&self, goal: &Goal) -> Vec<Effect> {
        Effect::of_sizes(goal)
    }

    fn check_journal(&self, journal: &Journal) -> Result<(), Unreadable> {
        let goal = &journal.goal;
        goal.job_fields.try_get::<Renamed>()?;
        let is_renamed = |claim: &ClaimGoal| {
            claim.action == Action::Reconnect
                && claim.volume.as_deref().is_some_and(is_valid_name)
                && !matches!(goal.origins.get(&claim.name), Some(Origin::Snapshot { .. }))
        };
        (goal.claims.iter().all(is_renamed) && goal.route.is_none())
            .then_some(())
            .ok_or(Unreadable::Misplaced)
    }

    fn changed_since_plan(&self, cluster: &ClusterState, journal: &Journal) -> Option<Note> {
        journal.goal.claims.iter().find_map(|wanted| replaced_claim(self, cluster, journal, wanted))
    }

    fn next_step(&self, cluster: &ClusterState, journal: &Journal) -> Option<Next> {
        existing::replace_together(cluster, journal)
    }

    fn report(&self, outcome: &mut Outcome, cluster: &ClusterState, journal: &Journal) {
        let bound =
            journal.goal.reconnects().filter(|(claim, volume)| is_reconnected(cluster, claim, volume));
        outcome.facts.extend(bound.map(|(claim, volume)| format!("pvc/{claim} is bound to pv/{volume}.")));
    }
}
