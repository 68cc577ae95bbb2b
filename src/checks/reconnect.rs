//! Checks a plan that binds claims to volumes: whether their pods could still run, and what a refusal leaves at risk.

use super::input::CheckInput;
use super::restarts::{NotChecked, refusals};
use crate::diagnose::deleted_claim::{retain_command, scale_down_danger};
use crate::journal::goal::Goal;
use crate::plan::effect::Effect;
use crate::plan::reason::Reason;
use crate::plan::{Blocker, Plan};
use crate::text::note::{Note, listing};

pub(crate) fn check(plan: &mut Plan, input: &CheckInput) {
    let cluster = input.cluster;
    for effect in &input.effects {
        let Effect::ReconnectClaim { claim, volume } = effect else { continue };
        // A volume that the claim names already is no new constraint.
        let is_new = cluster.claims.get(claim).is_none_or(|claim| claim.volume.as_ref() != Some(volume));
        // A pod that keeps its volume under a new name can run where it does now.
        let is_in_use = input.cluster.volumes.get(volume).is_some_and(|volume| {
            cluster
                .claims
                .values()
                .any(|it| volume.is_bound_to(it) && cluster.users(it.name()).next().is_some())
        });
        if !is_new || (is_in_use && input.goal.set_edit.is_some()) {
            continue;
        }
        let Some(pod) = cluster.live_users(claim).next() else {
            plan.not_checked.push(format!(
                "whether a later pod could run beside pv/{volume} (no pod uses pvc/{claim} now)"
            ));
            continue;
        };
        match refusals(input.lookups, cluster, input.goal, pod) {
            Ok(None) => {}
            Ok(Some(why)) => {
                let advice: Note = if pod.claims.len() <= 1 {
                    "Remove that cause first".into()
                } else if let Some(danger) = scale_down_danger(cluster, pod) {
                    danger.prefixed("Several claims go back only while no pod runs. ")
                } else {
                    "If the pod's other claims must go back too, scale its workload to 0, put each claim back, and \
                     scale up again".into()
                };
                let note = advice.prefixed(format!("pv/{volume} does not fit pod/{}: {why}. ", pod.name()));
                plan.block(Reason::NoNodeFits, note)
            }
            Err(NotChecked) => plan.not_checked.push(format!(
                "whether pod/{} could run beside pv/{volume} (you may not read nodes)",
                pod.name()
            )),
        }
    }
}

/// A blocked plan does not retain the volume of a Terminating claim, and other blockers can invite the user to
/// stop its pod. So this warning comes before all of them.
pub(crate) fn warn_if_blocked(plan: &mut Plan, input: &CheckInput) {
    let (cluster, reason) = (input.cluster, Reason::CannotStopPod);
    let is_at_risk = |(claim, volume): &(&str, &str)| {
        cluster
            .claims
            .get(*claim)
            .is_some_and(|it| it.meta.terminating && it.volume.as_deref() == Some(volume))
            && cluster.volumes.get(*volume).is_some_and(|volume| !volume.is_retained())
    };
    let volumes: Vec<_> = input.goal.reconnects().filter(is_at_risk).map(|(_, volume)| volume).collect();
    if volumes.is_empty() || plan.blockers.is_empty() {
        return;
    }
    let note = Note::new(format!(
        "Do not stop any pod yet. The data on {} is erased when its claim disappears, because the reclaim \
         policy is not Retain",
        listing(volumes.iter().map(|volume| format!("pv/{volume}")))
    ));
    let is_only_the_stop = input.goal.allow_restart && plan.blockers.iter().all(|it| it.reason == reason);
    let commands = if is_only_the_stop {
        vec![input.command_for(&Goal { allow_restart: false, ..input.goal.clone() })]
    } else {
        volumes.into_iter().map(retain_command).collect()
    };
    let note = commands
        .into_iter()
        .fold(note, |note, it| note.suggest("To keep the data safe now, with no restart", it));
    plan.blockers.insert(0, Blocker { reason, note });
}
