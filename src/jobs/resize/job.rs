//! Implements `Job` for a resize.

use std::collections::BTreeMap;

use crate::diagnose::restart::back_off_advice;
use crate::journal::Journal;
use crate::journal::goal::{Action, ClaimGoal, Goal};
use crate::journal::record::Unreadable;
use crate::k8s::cluster_state::ClusterState;
use crate::k8s::target::{Target, Workload};
use crate::ops::drift::drift;
use crate::ops::sizes;
use crate::plan::effect::Effect;
use crate::plan::job::Job;
use crate::plan::next::Next;
use crate::plan::outcome::{Ending, Outcome};
use crate::sizing::planner::resize_command;
use crate::text::note::{Command, Note};

pub(crate) struct Resize;

impl Job for Resize {
    fn command(&self, goal: &Goal, workload: &Workload) -> Command {
        resize_command(goal, workload)
    }

    fn effects(&self, goal: &Goal) -> Vec<Effect> {
        Effect::of_sizes(goal)
    }

    fn check_journal(&self, journal: &Journal) -> Result<(), Unreadable> {
        let grows = |claim: &ClaimGoal| matches!(claim.action, Action::Grow | Action::GrowFirst);
        journal.goal.active_claims().all(grows).then_some(()).ok_or(Unreadable::Misplaced)
    }

    fn changed_since_plan(&self, cluster: &ClusterState, journal: &Journal) -> Option<Note> {
        drift(self, cluster, journal)
    }

    fn next_step(&self, cluster: &ClusterState, journal: &Journal) -> Option<Next> {
        sizes::next_step(self, cluster, journal)
    }

    fn event_objects(&self, _: &ClusterState, journal: &Journal) -> Vec<Target> {
        if journal.workload.set_name().is_some() {
            return Vec::new();
        }
        journal.goal.active_claims().map(|claim| Target::claim(&claim.name)).collect()
    }

    /// A pod that crashed for a full disk waits out its back-off although the disk has grown.
    fn report(&self, outcome: &mut Outcome, cluster: &ClusterState, journal: &Journal) {
        if outcome.ending != Ending::Done {
            return;
        }
        let users = journal.goal.active_claims().flat_map(|claim| cluster.users(&claim.name));
        let crashing: BTreeMap<_, _> =
            users.filter(|pod| pod.is_crashing()).map(|pod| (pod.name(), pod)).collect();
        outcome.advice.extend(crashing.into_values().map(|pod| back_off_advice(cluster, pod)));
    }
}
