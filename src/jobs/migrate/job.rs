//! Implements `Job` for a migration.

use std::collections::BTreeSet;

use super::request::MigrateOptions;
use crate::diagnose::deleted_claim::is_going;
use crate::journal::Journal;
use crate::journal::goal::{Action, ClaimGoal, Goal};
use crate::journal::pod_stop::{PodStop, Rebind};
use crate::journal::record::Unreadable;
use crate::k8s::claim::Claim;
use crate::k8s::cluster_state::{ClusterState, Member};
use crate::k8s::parked::{Parked, ParkedBy};
use crate::k8s::target::Workload;
use crate::ops::drift::replaced_claim;
use crate::ops::{hold, recreate_set};
use crate::plan::Plan;
use crate::plan::effect::Effect;
use crate::plan::job::{Intent, Job};
use crate::plan::next::Next;
use crate::plan::outcome::{Ending, Outcome};
use crate::plan::step::Step;
use crate::text::note::{Command, Note, full_listing, listing};

pub(crate) struct Migrate;

impl Job for Migrate {
    fn command(&self, goal: &Goal, workload: &Workload) -> Command {
        let copy = goal.copy.clone().unwrap_or_default();
        let typed_image = if copy.is_image_typed { copy.image } else { None };
        goal.job_fields
            .get::<MigrateOptions>()
            .command(workload, &goal.size_request)
            .args(typed_image.map(|image| format!("--image={image}")))
            .args(copy.max_downtime.map(|most| format!("--max-downtime={}s", most.as_secs())))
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
        let mut places = BTreeSet::new();
        for destination in journal.goal.copy.iter().flat_map(|copy| copy.destinations.values()) {
            let node = destination.node.as_ref().map(|node| format!(" on {node}")).unwrap_or_default();
            places.insert(format!("class {}{node}", destination.class));
        }
        if intent == Intent::Finish && !places.is_empty() {
            plan.facts.push(format!("The new volumes have {}.", full_listing(places)));
        }
        let Some(copying) = journal.progress.copying.as_ref().filter(|copying| copying.switched.is_empty())
        else {
            return;
        };
        if intent == Intent::Abort {
            plan.facts
                .push("The unfinished copy is deleted, and the claims stay on their old volumes.".into());
        } else if copying.is_by_rsync {
            plan.facts.push(
                "An earlier release began this copy with rsync, so the copy is made again from the start."
                    .into(),
            );
        }
    }

    fn changed_since_plan(&self, cluster: &ClusterState, journal: &Journal) -> Option<Note> {
        journal.goal.claims.iter().find_map(|wanted| replaced_claim(self, cluster, journal, wanted))
    }

    /// The template goes last, so that a copy which fails leaves everything as it was.
    fn next_step(&self, cluster: &ClusterState, journal: &Journal) -> Option<Next> {
        if let Some(next) = hold::await_return(cluster, journal).or_else(|| begin_copy(cluster, journal)) {
            return Some(next);
        }
        let Journal { goal, workload, .. } = journal;
        if let (Some(set), Some(_)) = (cluster.set_for(workload), goal.route)
            && !goal.set_change().is_reached(set)
            && Some(&set.meta.uid) != goal.set_uid.as_ref()
        {
            let why = format!(
                "Something else re-created {workload} with its old template. The claims are on their new volumes"
            );
            return Some(Next::fail(
                Note::new(why).suggest("To change the template", self.command(goal, workload)),
            ));
        }
        recreate_set::approach(self, cluster, journal)
    }

    fn report(&self, outcome: &mut Outcome, cluster: &ClusterState, journal: &Journal) {
        for wanted in &journal.goal.claims {
            let name = &wanted.name;
            let Some(claim) = cluster
                .claims
                .get(name)
                .filter(|claim| !is_going(cluster, claim) || journal.progress.pod_stop.is_some())
            else {
                if journal.progress.pod_stop.is_none() {
                    outcome
                        .facts
                        .push(format!("pvc/{name} was deleted by something else, or is about to be."));
                }
                continue;
            };
            let Some(volume) = &claim.volume else { continue };
            outcome.facts.push(if !is_moved(cluster, journal, wanted) {
                format!("pvc/{name} is still on its old volume.")
            } else if journal.progress.parked.contains_key(volume) || !claim.bound {
                format!("pvc/{name} is being switched to its new volume.")
            } else {
                format!("pvc/{name} is on the new volume pv/{volume}, with {}.", claim.capacity)
            });
        }
        if matches!(outcome.ending, Ending::Unfinished(_)) && journal.progress.copying.is_some() {
            outcome.facts.push("The copy is kept, and resume goes on with it.".into());
        }
        if outcome.ending == Ending::Done {
            outcome.advice.extend(latecomers(cluster, journal));
        }
    }
}

/// Opens the copy of the next pod's claims, or returns `None` if every claim has moved.
fn begin_copy(cluster: &ClusterState, journal: &Journal) -> Option<Next> {
    let left =
        Vec::from_iter(journal.goal.claims.iter().filter(|wanted| !is_moved(cluster, journal, wanted)));
    if let Some(note) = replaced_claim(&Migrate, cluster, journal, left.first()?) {
        return Some(Next::fail(note));
    }
    let intact = left.iter().filter(|wanted| replaced_claim(&Migrate, cluster, journal, wanted).is_none());
    let claims = Vec::from_iter(intact.filter_map(|wanted| cluster.claims.get(&wanted.name)));
    let mut rebinds = Vec::new();
    for claim in claims.iter().filter(|claim| are_of_one_pod(cluster, claims[0], claim)) {
        let Some(volume) = cluster.volume_of(claim) else {
            return Some(Next::fail(format!(
                "The volume of pvc/{} is missing, or you may not read it",
                claim.name()
            )));
        };
        rebinds.push(Rebind::new(claim, volume, false));
    }
    if rebinds.is_empty() {
        return Some(Next::fail(format!("pvc/{} does not exist", left[0].name)));
    }
    Some(Next::step(Step::BeginCopy(Box::new(PodStop::of(None, rebinds)))))
}

/// Names the claims that a scale-up made from the old template during the migration.
fn latecomers(cluster: &ClusterState, journal: &Journal) -> Option<Note> {
    journal.goal.set_edit.as_ref()?;
    let is_late = |member: &&Member| {
        let is_other_class = member.template.class.is_some() && member.template.class != member.claim.class;
        member.claim.meta.created >= Some(journal.started_at)
            && journal.goal.claim(member.claim.name()).is_none()
            && (member.claim.request != member.template.size || is_other_class)
    };
    let members = cluster.members(cluster.set_for(&journal.workload)?);
    let late = Vec::from_iter(members.iter().filter(is_late).map(|member| member.claim.target()));
    let note =
        Note::new(format!("A scale-up during the migration made {} from the old template", listing(&late)));
    (!late.is_empty())
        .then(|| note.suggest("To move what is left", Migrate.command(&journal.goal, &journal.workload)))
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
