//! Implements `Job` for a restore.

use super::planner::sources;
use crate::journal::Journal;
use crate::journal::goal::{Action, ClaimGoal, Goal, Origin};
use crate::journal::record::Unreadable;
use crate::journal::size_request::Scope;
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

pub(crate) struct Restore;

impl Job for Restore {
    fn command(&self, goal: &Goal, workload: &Workload) -> Command {
        let kind = if goal.origins.is_empty() { "pv/" } else { "" };
        Command::plugin("restore")
            .args(goal.size_request.scope.targets(workload))
            .args(sources(goal).iter().map(|name| format!("--from={kind}{name}")))
            .args(goal.allow_restart.then_some("--allow-restart"))
    }

    fn effects(&self, goal: &Goal) -> Vec<Effect> {
        Effect::of_sizes(goal)
    }

    fn check_journal(&self, journal: &Journal) -> Result<(), Unreadable> {
        let goal = &journal.goal;
        let is_restored =
            |claim: &ClaimGoal| match (claim.action, goal.origins.get(&claim.name), &claim.volume) {
                (Action::Reconnect, Some(Origin::Snapshot { destination, .. }), None) => {
                    destination.volume.is_none()
                }
                (Action::Reconnect, None, Some(volume)) => goal.origins.is_empty() && is_valid_name(volume),
                _ => false,
            };
        (goal.claims.iter().all(is_restored) && goal.route.is_none())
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
        for name in journal.progress.rebound.keys() {
            let Some(volume) = cluster.claims.get(name).and_then(|claim| claim.volume.as_ref()) else {
                continue;
            };
            outcome.facts.push(match journal.goal.origins.get(name) {
                Some(Origin::Snapshot { name: snapshot, .. }) => {
                    format!("pvc/{name} is on pv/{volume}, restored from volumesnapshot/{snapshot}.")
                }
                _ => format!("pvc/{name} is back on pv/{volume}."),
            });
        }
        if outcome.parked.is_empty() {
            return;
        }
        let is_whole = journal.goal.size_request.scope == Scope::WholeSet
            && outcome.parked.len() == journal.goal.claims.len();
        let targets = if is_whole {
            vec![journal.workload.target.clone()]
        } else {
            outcome.parked.iter().map(|parked| Target::claim(&parked.claim)).collect()
        };
        let volumes = outcome.parked.iter().map(|parked| format!("--from=pv/{}", parked.volume));
        let undo = Command::plugin("restore").args(targets).args(volumes).arg("--allow-restart");
        let note = Note::new("The parked volumes have the data as it was just before this restore");
        outcome.advice.push(note.suggest("To undo the restore", undo));
    }
}
