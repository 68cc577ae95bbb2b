//! Describes what is left to do of a half-done swap, release or pod stop.

use crate::diagnose::expansion::diagnose;
use crate::diagnose::reconnect::is_reconnected;
use crate::journal::Journal;
use crate::journal::goal::{Action, ClaimGoal, Origin};
use crate::journal::pod_stop::{PodStop, Rebind};
use crate::journal::progress::Release;
use crate::journal::swap::Swap;
use crate::k8s::claim_body::ClaimBody;
use crate::k8s::cluster_state::ClusterState;
use crate::k8s::set::Set;
use crate::ops::recreate_set::planning;
use crate::ops::{hold, replace};
use crate::plan::job::Intent;
use crate::plan::reason::Reason;
use crate::plan::{Plan, Row};
use crate::text::note::{Note, counted, full_listing};

pub(crate) fn row(cluster: &ClusterState, journal: &Journal, wanted: &ClaimGoal, intent: Intent) -> Row {
    let claim = cluster.claims.get(&wanted.name);
    let volume = wanted.volume.as_deref().unwrap_or_default();
    let is_requested = match wanted.action {
        Action::Reconnect => {
            is_reconnected(cluster, &wanted.name, volume)
                || journal.progress.rebound.contains_key(&wanted.name)
        }
        Action::Copy => journal.progress.parked.values().any(|claim| *claim == wanted.name),
        _ => claim.is_some_and(|claim| claim.request == wanted.change.to),
    };
    let is_given_up = !is_requested && intent == Intent::Abort;
    let note = match (wanted.action, journal.goal.origins.get(&wanted.name), claim) {
        (Action::Reconnect, ..) if is_given_up && !replace::is_committed(cluster, journal, &wanted.name) => {
            "left alone"
        }
        (Action::Reconnect, Some(Origin::Snapshot { name, .. }), _) => {
            &format!("restored from volumesnapshot/{name}")
        }
        (Action::Reconnect, Some(Origin::Claim { name, .. }), _) => {
            &format!("gets pv/{volume} from pvc/{name}")
        }
        (Action::Reconnect, ..) => &format!("bound to pv/{volume}"),
        (Action::Copy, ..) if is_requested => "has been copied to its new volume",
        (Action::Copy, ..) if is_given_up => "stays on its old volume",
        (Action::Copy, ..) => "to be copied",
        (Action::Keep, ..) => "left alone",
        (.., Some(claim)) if is_requested => diagnose(cluster, claim).state.in_words(),
        (Action::Rebind { .. }, _, Some(_)) => "re-created on the same volume",
        (.., Some(_)) => "not started",
        (.., None) => "does not exist",
    };
    let changes = wanted.action != Action::Keep && (is_requested || intent == Intent::Finish);
    Row::of(cluster, &wanted.name, changes.then_some(wanted.change.to), note)
}

pub(crate) fn swap(plan: &mut Plan, cluster: &ClusterState, journal: &Journal, swap: &Swap, intent: Intent) {
    let workload = &journal.workload;
    let current = cluster.set_for(workload).filter(|set| !set.meta.terminating);
    let is_replacement = |set: &&Set| set.meta.uid != swap.uid && set.meta.is_marked(&journal.id);
    let saved_set =
        if current.is_none_or(|set| is_replacement(&set)) { swap.saved_set.as_ref() } else { None };
    let policy = |when: &str| swap.retention[when].as_str().unwrap_or("Retain").to_owned();
    let retention = format!(
        "the retention policy whenDeleted={}, whenScaled={}",
        policy("whenDeleted"),
        policy("whenScaled")
    );
    let Some(saved_set) = saved_set else {
        if current.is_some_and(|set| set.meta.is_marked(&journal.id)) || intent == Intent::Abort {
            plan.facts.push(format!("{workload} gets its own settings back, with {retention}."));
        }
        return restore_owner(plan, swap);
    };
    let saved = Set::of(saved_set.set.clone());
    planning::describe(plan, &saved, &journal.goal);
    if let Some(diff) = &mut plan.diff {
        diff.heading = match current {
            Some(_) => format!("{workload} has been re-created, and gets its own settings back"),
            None => format!(
                "{workload} has been deleted. Its pods were not, and the set is created again for them"
            ),
        };
    }
    let images = saved.images();
    plan.facts.push(format!(
        "The set gets {} of {}, the update strategy {}, and {retention}.",
        counted(saved.ordinals.size_hint().0, "replica"),
        full_listing(images),
        saved.update_strategy(),
    ));
    restore_owner(plan, swap);
}

fn in_rebind(plan: &mut Plan, cluster: &ClusterState, journal: &Journal, rebind: &Rebind, intent: Intent) {
    let name = &rebind.claim;
    let copied = journal.progress.copying.as_ref().and_then(|copying| copying.switched.get(name));
    let volume = copied.unwrap_or(&rebind.volume);
    let claim = cluster.claims.get(name);
    let rival = claim.filter(|claim| claim.meta.uid != rebind.uid && journal.goal.plans_rebind(name));
    let Some(other) = rival.and_then(|rival| rival.volume.as_ref()).filter(|other| *other != volume) else {
        if claim.is_none_or(|claim| claim.meta.terminating || (!claim.bound && claim.meta.uid != rebind.uid))
        {
            plan.facts.push(format!("pvc/{name} has been deleted, and is created again on pv/{volume}."));
        }
        return;
    };
    let planned = journal.goal.claim(name).and_then(|wanted| wanted.uid.as_ref());
    if claim.is_some_and(|claim| planned == Some(&claim.meta.uid)) {
        plan.facts.push(format!("pvc/{name} moves to pv/{volume}, and pv/{other} is parked with its data."));
    } else {
        plan.findings.push(format!(
            "Something else has created pvc/{name} on pv/{other}, but its data is on pv/{volume}. \
             The claim is put back on pv/{volume}, and pv/{other} is parked with whatever was written to it."
        ));
    }
    let Some(pod) = cluster.users(name).find(|pod| pod.node.is_some() && !pod.ended) else { return };
    plan.facts.push(format!("pod/{} is stopped until its claim is bound again.", pod.name()));
    if !journal.goal.allow_restart {
        let command = journal.resume_command().args((intent == Intent::Abort).then_some("--abort"));
        let note = Note::new(format!("That stops pod/{}, which needs --allow-restart", pod.name()));
        plan.block(Reason::NeedsRestart, note.suggest("To allow that", command.arg("--allow-restart")));
    }
}

pub(crate) fn pod_stop(
    plan: &mut Plan,
    cluster: &ClusterState,
    journal: &Journal,
    pod_stop: &PodStop,
    intent: Intent,
) {
    for rebind in pod_stop.rebinds.iter().filter(|rebind| rebind.saved.is_some()) {
        in_rebind(plan, cluster, journal, rebind, intent);
    }
    if intent == Intent::Abort
        && pod_stop.claims().any(|claim| replace::is_committed(cluster, journal, claim))
    {
        plan.facts.push(
            "The switch to the other volumes has begun and cannot be taken back, so it is finished.".into(),
        );
    }
    for held in hold::held(cluster, pod_stop) {
        plan.facts.push(format!(
            "pod/{} is stopped, and a finalizer keeps it from being replaced. The finalizer is removed \
             afterwards.",
            held.name()
        ));
    }
}

fn restore_owner(plan: &mut Plan, swap: &Swap) {
    if !swap.dependents.is_empty() {
        plan.facts.push(format!("The set becomes the owner of {}.", full_listing(&swap.dependents)));
    }
}

pub(crate) fn release(plan: &mut Plan, cluster: &ClusterState, release: &Release) {
    let name = &release.mark.claim;
    if let Some(saved) = &release.saved
        && cluster.claims.get(name).is_none_or(|claim| claim.meta.terminating)
    {
        plan.facts.push(format!(
            "pvc/{name} has been deleted, and is created again without pv/{}, requesting {}.",
            release.volume,
            saved.requested_size().unwrap_or_default()
        ));
    }
}
