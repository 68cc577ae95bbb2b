//! Implements `Job` for a migration.

use std::collections::BTreeSet;

use super::request::MigrateOptions;
use crate::journal::Journal;
use crate::journal::goal::{Action, ClaimGoal, Goal};
use crate::journal::pod_stop::{PodStop, Rebind};
use crate::journal::progress::Release;
use crate::journal::record::Unreadable;
use crate::k8s::claim::Claim;
use crate::k8s::cluster_state::ClusterState;
use crate::k8s::kind::Kind;
use crate::k8s::parked::{Evidence, Parked, ParkedBy};
use crate::k8s::target::{Target, Workload};
use crate::ops::{hold, recreate_set};
use crate::placement::facts::UsageTraces;
use crate::plan::Plan;
use crate::plan::effect::Effect;
use crate::plan::job::{Intent, Job};
use crate::plan::next::{Halt, Next};
use crate::plan::outcome::Outcome;
use crate::plan::step::Step;
use crate::text::note::{Command, Note, full_listing};

pub(crate) struct Migrate;

impl Job for Migrate {
    fn command(&self, goal: &Goal, workload: &Workload) -> Command {
        let image = goal.copy.iter().map(|copy| format!("--image={}", copy.image));
        goal.job_fields
            .get::<MigrateOptions>()
            .command(workload, &goal.size_request)
            .args(image)
            .args(goal.allow_restart.then_some("--allow-restart"))
    }

    fn effects(&self, goal: &Goal) -> Vec<Effect> {
        Effect::of_sizes(goal)
    }

    fn check_journal(&self, journal: &Journal) -> Result<(), Unreadable> {
        let goal = &journal.goal;
        goal.job_fields.try_get::<MigrateOptions>()?;
        let copy = goal.copy.as_ref().ok_or(Unreadable::Misplaced)?;
        let is_copied =
            |claim: &ClaimGoal| claim.action == Action::Copy && copy.destinations.contains_key(&claim.name);
        let keeps_pods =
            goal.set_edit.iter().all(|edit| edit.volume_names.is_empty() && edit.fields.is_empty());
        (goal.claims.iter().all(is_copied) && keeps_pods).then_some(()).ok_or(Unreadable::Misplaced)
    }

    fn describe_journal(&self, plan: &mut Plan, journal: &Journal, intent: Intent) {
        let Some(copy) = journal.goal.copy.as_ref().filter(|copy| !copy.destinations.is_empty()) else {
            return;
        };
        let is_switched = journal.progress.copying.as_ref().map(|copying| !copying.switched.is_empty());
        match intent {
            Intent::Finish => {
                plan.facts.push(format!(
                    "The copy runs in pods with the image {}, which read the claims.",
                    copy.image
                ));
                let places = copy.destinations.values().map(|it| {
                    format!(
                        "class {}{}",
                        it.class,
                        it.node.iter().map(|node| format!(" on {node}")).collect::<String>()
                    )
                });
                plan.facts
                    .push(format!("The new volumes have {}.", full_listing(BTreeSet::from_iter(places))));
            }
            Intent::Abort if is_switched == Some(false) => plan
                .facts
                .push("The unfinished copy is deleted, and the claims stay on their old volumes.".into()),
            Intent::Abort => {}
        }
    }

    fn changed_since_plan(&self, cluster: &ClusterState, journal: &Journal) -> Option<Note> {
        let is_replaced = |wanted: &&ClaimGoal| {
            cluster
                .claims
                .get(&wanted.name)
                .is_none_or(|claim| Some(&claim.meta.uid) != wanted.uid.as_ref() || claim.meta.terminating)
        };
        let replaced = journal
            .goal
            .claims
            .iter()
            .filter(|wanted| !is_moved(cluster, journal, wanted))
            .find(is_replaced)?;
        let note =
            Note::new(format!("pvc/{} was deleted or replaced after the plan was approved", replaced.name));
        Some(note.suggest("To plan again", self.command(&journal.goal, &journal.workload)))
    }

    fn watched_kinds(&self) -> &'static [Kind] {
        &[]
    }

    /// The template goes last, so that a copy which fails leaves everything as it was.
    fn next_step(&self, cluster: &ClusterState, journal: &Journal) -> Option<Next> {
        let is_left = |wanted: &&ClaimGoal| !is_moved(cluster, journal, wanted);
        // A claim that went back to its old volume has a new UID, and is still to be copied.
        let current = |wanted: &ClaimGoal| {
            let uid = journal.progress.rebound.get(&wanted.name).or(wanted.uid.as_ref());
            cluster
                .claims
                .get(&wanted.name)
                .filter(|claim| Some(&claim.meta.uid) == uid && !claim.meta.terminating)
        };
        hold::await_return(cluster, journal)
            .or_else(|| {
                let first = journal.goal.claims.iter().find(is_left)?;
                let Some(first) = current(first) else {
                    let note = Note::new(format!(
                        "pvc/{} was deleted or replaced after the plan was approved",
                        first.name
                    ));
                    return Some(Next::Stop(Halt::Failed(
                        note.suggest("To plan again", self.command(&journal.goal, &journal.workload)),
                    )));
                };
                let together = journal
                    .goal
                    .claims
                    .iter()
                    .filter(is_left)
                    .filter_map(current)
                    .filter(|claim| are_of_one_pod(cluster, first, claim));
                let rebinds: Option<Vec<_>> = together
                    .map(|claim| Some(Rebind::new(claim, cluster.volume_of(claim)?, false)))
                    .collect();
                Some(match rebinds {
                    Some(rebinds) => Next::step(Step::BeginCopy(Box::new(PodStop {
                        pod: None,
                        rebinds,
                        grows: Vec::new(),
                    }))),
                    None => Next::fail(format!(
                        "The volume of pvc/{} is missing, or you may not read it",
                        first.name()
                    )),
                })
            })
            .or_else(|| {
                let set = cluster.set_for(&journal.workload).filter(|set| {
                    journal.goal.route.is_some() && !journal.goal.set_change().is_reached(set)
                })?;
                let message = format!(
                    "Something else re-created {} with its old template. The claims are on their new volumes",
                    journal.workload
                );
                let note = Note::new(message)
                    .suggest("To change the template", self.command(&journal.goal, &journal.workload));
                (Some(&set.meta.uid) != journal.goal.set_uid.as_ref())
                    .then_some(Next::Stop(Halt::Failed(note)))
            })
            .or_else(|| recreate_set::approach(self, cluster, journal))
    }

    /// A copy is part of a pod stop, which the engine concludes.
    fn step_to_safe_point(&self, _: &ClusterState, _: &Journal) -> Option<Next> {
        None
    }

    fn doubt(&self, _: &ClusterState, _: &UsageTraces, _: &Journal, _: &Release) -> Option<Evidence> {
        Some(Evidence::unknown())
    }

    fn event_objects(&self, _: &ClusterState, journal: &Journal) -> Vec<Target> {
        journal.goal.claims.iter().map(|claim| Target::claim(&claim.name)).collect()
    }

    fn report(&self, outcome: &mut Outcome, cluster: &ClusterState, journal: &Journal) {
        for wanted in &journal.goal.claims {
            let Some((claim, volume)) =
                cluster.claims.get(&wanted.name).and_then(|claim| Some((claim, claim.volume.as_ref()?)))
            else {
                continue;
            };
            outcome.facts.push(match is_moved(cluster, journal, wanted) {
                true if journal.progress.parked.contains_key(volume) || !claim.bound => {
                    format!("pvc/{} is being switched to its new volume.", wanted.name)
                }
                true => {
                    format!("pvc/{} is on the new volume pv/{volume}, with {}.", wanted.name, claim.capacity)
                }
                false => format!("pvc/{} is still on its old volume.", wanted.name),
            });
        }
    }
}

/// Whether the claim has left a volume that this operation parked.
fn is_moved(cluster: &ClusterState, journal: &Journal, wanted: &ClaimGoal) -> bool {
    let is_left = |volume: &String| {
        cluster
            .volumes
            .get(volume)
            .and_then(Parked::on)
            .is_none_or(|mark| mark.parked_by == ParkedBy::Migration)
    };
    journal.progress.parked.iter().any(|(volume, claim)| *claim == wanted.name && is_left(volume))
}

pub(crate) fn are_of_one_pod(cluster: &ClusterState, one: &Claim, other: &Claim) -> bool {
    let replica = |claim: &Claim| {
        cluster.set_of(claim).and_then(|set| Some((set.name(), set.slot_of(claim.name())?.1)))
    };
    one.name() == other.name() || (replica(one).is_some() && replica(one) == replica(other))
}
