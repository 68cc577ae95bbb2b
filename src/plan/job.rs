//! The interface between the engine and a job.
//! A method has a default only where doing nothing is safe.

use super::Plan;
use super::effect::Effect;
use super::next::Next;
use super::outcome::Outcome;
use crate::journal::Journal;
use crate::journal::goal::{Goal, JobName};
use crate::journal::progress::Release;
use crate::journal::record::Unreadable;
use crate::k8s::cluster_state::ClusterState;
use crate::k8s::kind::Kind;
use crate::k8s::parked::Evidence;
use crate::k8s::target::{Target, Workload};
use crate::placement::facts::UsageTraces;
use crate::text::note::{Command, Note};

/// Finds a job by its stored name.
pub(crate) type Jobs = fn(JobName) -> &'static dyn Job;

/// The user's choice for an unfinished operation.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Intent {
    Finish,
    /// Return the workload to service, and do no more.
    Abort,
}

/// The job-specific part of an operation. Every method is pure.
pub(crate) trait Job: Sync {
    /// Returns the command that requests this goal. Its sizes are absolute, so running it twice is safe.
    fn command(&self, goal: &Goal, workload: &Workload) -> Command;

    fn command_with_restart(&self, goal: &Goal, workload: &Workload) -> Command {
        self.command(&Goal { allow_restart: true, ..goal.clone() }, workload)
    }

    /// Returns everything that a run may do to the cluster for this goal.
    fn effects(&self, goal: &Goal) -> Vec<Effect>;

    /// Refuses a stored goal that this job's planner could not have made, and job fields that cannot be read.
    fn check_journal(&self, journal: &Journal) -> Result<(), Unreadable>;

    /// Adds this job's own details to the plan of `resume`.
    fn describe_journal(&self, _plan: &mut Plan, _journal: &Journal, _intent: Intent) {}

    /// Reports a fact that the plan relied on and that has changed.
    /// The engine asks just before the first write.
    fn changed_since_plan(&self, cluster: &ClusterState, journal: &Journal) -> Option<Note>;

    /// Returns the kinds that a run must watch in full, besides StatefulSets, revisions,
    /// claims, pods and events.
    fn watched_kinds(&self) -> &'static [Kind] {
        &[]
    }

    /// Returns the next step towards the goal, or `None` once the cluster shows the goal.
    /// The engine has already taken any step that an open swap or pod stop needs.
    fn next_step(&self, cluster: &ClusterState, journal: &Journal) -> Option<Next>;

    /// Returns the next step after a failure, a timeout or an abort, or `None` once the
    /// journal can be closed. The engine itself concludes a swap and a pod stop.
    fn step_to_safe_point(&self, _cluster: &ClusterState, _journal: &Journal) -> Option<Next> {
        None
    }

    /// Returns any evidence, read after the approval, against counting a released volume as unused.
    fn doubt(&self, _: &ClusterState, _: &UsageTraces, _: &Journal, _: &Release) -> Option<Evidence> {
        Some(Evidence::unknown())
    }

    /// Returns the objects that get the run's events, besides the StatefulSet.
    fn event_objects(&self, _cluster: &ClusterState, journal: &Journal) -> Vec<Target> {
        journal.goal.claims.iter().map(|claim| Target::claim(&claim.name)).collect()
    }

    /// Adds this job's own details to the outcome.
    fn report(&self, outcome: &mut Outcome, cluster: &ClusterState, journal: &Journal);
}
