//! Detects that something the plan relied on has changed.

use crate::journal::Journal;
use crate::journal::goal::{ClaimGoal, Goal};
use crate::journal::size_request::Scope;
use crate::k8s::cluster_state::ClusterState;
use crate::k8s::set::Set;
use crate::plan::job::Job;
use crate::text::note::Note;

pub(crate) fn drift(job: &dyn Job, cluster: &ClusterState, journal: &Journal) -> Option<Note> {
    let set = cluster.set_for(&journal.workload);
    let again = job.command(&journal.goal, &journal.workload);
    // A journal whose create was delayed can appear after another process has done all of its work.
    let is_reached = |wanted: &ClaimGoal| {
        let to = wanted.change.to;
        cluster
            .claims
            .get(&wanted.name)
            .is_some_and(|claim| claim.request == to && claim.capacity >= to && !claim.meta.terminating)
    };
    let has_templates =
        journal.goal.route.is_none() || set.is_some_and(|set| journal.goal.set_change().is_reached(set));
    if journal.progress.is_empty()
        && has_templates
        && set.and_then(|set| unplanned(cluster, set, &journal.goal)).is_none()
        && journal.goal.active_claims().all(is_reached)
    {
        return None;
    }
    if let Some(set) = set
        && journal.progress.swapped_to.is_some()
        && !journal.goal.set_change().is_reached(set)
    {
        let message = format!(
            "Something else re-created {} without the new size, probably a GitOps tool or an operator. The \
             claims keep their size. Change the size in that tool's source, or pause the tool",
            journal.workload
        );
        return Some(Note::new(message).suggest("Then", again));
    }
    let in_claims = || {
        journal
            .goal
            .active_claims()
            .find_map(|wanted| in_claim(cluster, set, wanted, journal.progress.rebound.get(&wanted.name)))
    };
    let change = in_set(cluster, set, journal).or_else(in_claims)?;
    Some(Note::new(format!("{change} after the plan was approved")).suggest("To plan again", again))
}

fn in_set(cluster: &ClusterState, set: Option<&Set>, journal: &Journal) -> Option<String> {
    let Journal { workload, goal, progress, .. } = journal;
    if goal.size_request.scope != Scope::WholeSet {
        return None;
    }
    let Some(set) = set.filter(|set| !set.meta.terminating) else {
        return Some(format!("{workload} was deleted"));
    };
    if Some(&set.meta.uid) != progress.swapped_to.as_ref().or(goal.set_uid.as_ref()) {
        return Some(format!("{workload} was replaced"));
    }
    for (name, change) in &goal.templates {
        if set.template(name).is_none_or(|template| ![change.from, change.to].contains(&template.size)) {
            return Some(format!("Template {name:?} of {workload} changed"));
        }
    }
    unplanned(cluster, set, goal)
}

fn unplanned(cluster: &ClusterState, set: &Set, goal: &Goal) -> Option<String> {
    let unplanned = cluster.members(set).into_iter().find(|member| {
        let wanted = goal.templates.get(&member.template.name);
        let size = member.claim.request.max(member.claim.capacity);
        wanted.is_some_and(|change| size < change.to) && goal.claim(member.claim.name()).is_none()
    })?;
    Some(format!("pvc/{} appeared, at {},", unplanned.claim.name(), unplanned.claim.request))
}

fn in_claim(
    cluster: &ClusterState,
    set: Option<&Set>,
    wanted: &ClaimGoal,
    rebound: Option<&String>,
) -> Option<String> {
    let ClaimGoal { name, uid, change, .. } = wanted;
    let Some(claim) = cluster.claims.get(name).filter(|claim| !claim.meta.terminating) else {
        // A scale-down may delete the claims of the replicas that it removes.
        let is_scaled_down =
            set.is_some_and(|set| set.slot_of(name).is_some_and(|(_, at)| !set.ordinals.contains(&at)));
        return (uid.is_some() && !is_scaled_down).then(|| format!("pvc/{name} was deleted"));
    };
    if rebound.or(uid.as_ref()).is_some_and(|uid| *uid != claim.meta.uid) {
        return Some(format!("pvc/{name} was replaced"));
    }
    let is_expected =
        [change.from, change.to].contains(&claim.request) || (rebound.is_some() && claim.request < change.to);
    (!is_expected).then(|| format!("The request of pvc/{name} was changed to {}", claim.request))
}

/// Reports a claim that was deleted or replaced since the plan, for a job that replaces claims itself.
pub(crate) fn replaced_claim(
    job: &dyn Job,
    cluster: &ClusterState,
    journal: &Journal,
    wanted: &ClaimGoal,
) -> Option<Note> {
    let planned = journal.progress.rebound.get(&wanted.name).or(wanted.uid.as_ref())?;
    if cluster
        .claims
        .get(&wanted.name)
        .is_some_and(|claim| claim.meta.uid == *planned && !claim.meta.terminating)
    {
        return None;
    }
    let note = Note::new(format!("pvc/{} was deleted or replaced after the plan was approved", wanted.name));
    Some(note.suggest("To plan again", job.command(&journal.goal, &journal.workload)))
}
