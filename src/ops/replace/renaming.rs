//! Gives one claim's volume to a claim of another name, for `rename` and `apply`.
//!
//! If a claim template is renamed, the set changes first, while its pods run. The new claims exist by then. They
//! name the old volumes and stay Pending, so no pod can start on an empty volume.

use serde_json::Value;

use super::existing::{self, model_of};
use super::keep_data;
use super::view::Replacement;
use crate::diagnose::restart::pods_to_stop_together;
use crate::journal::goal::{ClaimGoal, Goal, Origin};
use crate::journal::pod_stop::Rebind;
use crate::k8s::body::Body;
use crate::k8s::claim_body::ClaimBody;
use crate::k8s::cluster_state::ClusterState;
use crate::k8s::kind::Kind;
use crate::k8s::marks;
use crate::k8s::set::Set;
use crate::k8s::storage::Volume;
use crate::ops::drift::drift;
use crate::ops::hold;
use crate::ops::recreate_set;
use crate::plan::job::Job;
use crate::plan::next::Next;
use crate::plan::reason::Reason;
use crate::plan::step::Step;
use crate::plan::{Plan, Row};

/// `volume` is bound to the claim `from`, or was left by that claim.
pub(crate) fn add(
    plan: &mut Plan,
    goal: &mut Goal,
    cluster: &ClusterState,
    (from, to): (&str, &str),
    volume: &Volume,
) {
    let name = &volume.meta.name;
    if volume.meta.terminating || volume.meta.annotation(marks::OPERATION).is_some() {
        let why = format!("pv/{name} is being deleted, or an unfinished operation is changing it");
        plan.block(Reason::CannotRebind, why);
    }
    let model = model_of(cluster, to);
    if model.spec().is_object() && volume.is_block() != model.is_block() {
        plan.block(
            Reason::CannotRebind,
            format!("pv/{name} does not have the volume mode that pvc/{to} asks for"),
        );
    }
    let mut note = format!("gets pv/{name} from pvc/{from}");
    if let Some(own) = cluster.claims.get(to).and_then(|claim| claim.volume.as_ref()) {
        note += &format!("; pv/{own} is parked");
    }
    let mut row = Row::of(cluster, to, Some(volume.size), note);
    row.pod = row.pod.or_else(|| cluster.users(from).next().map(|pod| pod.meta.name.clone()));
    plan.rows.push(row);
    goal.claims.push(ClaimGoal::reconnect(cluster, to, volume.size, Some(name)));
    if let Some(donor) = cluster.claims.get(from) {
        goal.origins
            .insert(to.to_owned(), Origin::Claim { name: from.to_owned(), uid: donor.meta.uid.clone() });
    }
}

/// Once the set has the new names, a pod that restarts stays Pending until its claims have their volumes.
pub(super) fn has_changed_set(it: Replacement) -> bool {
    let goal = &it.journal.goal;
    let is_changed = |set| goal.set_change().changes_volumes() && goal.set_change().is_reached(set);
    it.cluster.set_for(&it.journal.workload).is_some_and(is_changed)
}

/// Creates the new claims, and then gives the set its new templates. Returns `None` once the set has them.
pub(super) fn change_set(it: Replacement, job: &dyn Job) -> Option<Next> {
    let Replacement { cluster, journal, .. } = it;
    if !journal.goal.set_change().changes_volumes() || has_changed_set(it) {
        return None;
    }
    if let Some(change) = drift(job, cluster, journal) {
        return Some(Next::fail(change));
    }
    if journal.progress.swap.is_none()
        && let Err(why) = pods_to_stop_together(cluster, &journal.goal.replaced_claims())
    {
        return Some(hold::fail_if_lasting(why, "a safe moment to stop the pods"));
    }
    let set = cluster.set_for(&journal.workload)?;
    let mut creations = Vec::new();
    for rebind in it.stop.rebinds.iter().filter(|rebind| !cluster.claims.contains_key(&rebind.claim)) {
        let body = early_claim(cluster, set, &journal.goal, &rebind.claim, &journal.id)?;
        creations.push(Step::Create(vec![(Kind::PersistentVolumeClaim, body)]));
    }
    Next::all(creations).or_else(|| recreate_set::approach(job, cluster, journal))
}

/// Returns the claim of a template that the set is about to get, if the goal gives that claim a volume.
pub(crate) fn early_claim(
    cluster: &ClusterState,
    set: &Set,
    goal: &Goal,
    name: &str,
    operation: &str,
) -> Option<Value> {
    let volume = cluster.volumes.get(goal.claim(name)?.volume.as_ref()?)?;
    let mut claim = existing::from_template(&goal.set_edit.as_ref()?.applied_to(set), name);
    volume.fit(&mut claim);
    Some(existing::rebind_to(cluster, name, volume).replacement(&claim, cluster, operation))
}

/// Deletes a claim that was created for a template which the set has not got after all.
pub(super) fn take_back(it: Replacement, rebind: &Rebind) -> Option<Next> {
    let claim = it.cluster.claims.get(&rebind.claim)?;
    if claim.bound || !claim.meta.is_marked(&it.journal.id) {
        return None;
    }
    if claim.meta.terminating {
        return Some(keep_data::await_gone(it, claim));
    }
    Some(keep_data::delete_or_fail(it.cluster, claim))
}
