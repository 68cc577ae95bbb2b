//! Checks a plan that stops all of a workload's pods at once.

use super::input::CheckInput;
use super::lookups::Lookup;
use crate::diagnose::restart::{StoppedPod, pods_to_stop_together};
use crate::journal::goal::Goal;
use crate::k8s::budget::Budget;
use crate::k8s::kind::Kind;
use crate::k8s::target::Target;
use crate::plan::Plan;
use crate::plan::reason::Reason;
use crate::text::note::{Command, Note, counted, listing};

pub(crate) fn check(plan: &mut Plan, input: &CheckInput) {
    let CheckInput { goal, cluster, .. } = *input;
    if !goal.stops_pods_together() || input.is_resumed {
        return;
    }
    let claims = goal.replaced_claims();
    for claim in claims.iter().filter_map(|(name, _)| cluster.claims.get(*name)) {
        if claim.meta.terminating && claim.volume.is_some() {
            let note = Note::new(format!(
                "pvc/{} is Terminating, and its volume could be erased when its pod stops",
                claim.name()
            ));
            let recover = Command::plugin("recover").arg(claim.target()).arg("--allow-restart");
            plan.block(Reason::Terminating, note.suggest("To save that volume first", recover));
        } else if let Some(why) = claim.why_not_recreatable() {
            plan.block(Reason::CannotRebind, why);
        }
    }
    let pods = match pods_to_stop_together(cluster, &claims) {
        Ok(pods) if pods.is_empty() => {
            return plan.facts.push("No pod uses these claims, so none is stopped.".into());
        }
        Ok(pods) => pods,
        Err(why) => return plan.block(Reason::CannotStopPod, why),
    };
    let names = listing(pods.iter().map(|pod| Target::new(Kind::Pod, &pod.name)));
    plan.facts.push(match pods.len() {
        1 => format!("This stops {names} until its claims have their volumes."),
        _ => format!(
            "This stops {names} together, so that none meets another with data of a different time. They start \
             again in their workload's own order."
        ),
    });
    check_budgets(plan, input, &pods);
    if !goal.allow_restart {
        let consenting = input.command_for(&Goal { allow_restart: true, ..goal.clone() });
        let note = Note::new(format!("This stops {names}, which needs --allow-restart"));
        plan.block(Reason::NeedsRestart, note.suggest("To allow that", consenting));
    }
}

/// A dry run tries each eviction alone, so it does not show that a budget would refuse the second one.
fn check_budgets(plan: &mut Plan, input: &CheckInput, pods: &[StoppedPod]) {
    if pods.len() < 2 {
        return;
    }
    let Some(budgets) = input.ask(Lookup::Within(Kind::PodDisruptionBudget, input.namespace().into())) else {
        return plan.not_checked.push(
            "whether a PodDisruptionBudget lets the pods stop together (you may not list them)".into(),
        );
    };
    let ready = Vec::from_iter(
        pods.iter().filter_map(|pod| input.cluster.pods.get(&pod.name)).filter(|pod| pod.ready),
    );
    for budget in budgets.iter().map(Budget::of) {
        let covered = ready.iter().filter(|pod| budget.covers(pod)).count();
        if covered as u64 <= budget.allowed {
            continue;
        }
        let target = Target::new(Kind::PodDisruptionBudget, &budget.name);
        let note = Note::new(format!(
            "{target} lets {} stop now, and {covered} must stop together",
            counted(budget.allowed as usize, "pod")
        ));
        let patch = |patch| Command::merge_patch(&target, patch);
        let note = note
            .suggest("To lift the budget", patch(budget.lifting_patch()))
            .suggest("Then", input.command_for(&Goal { allow_restart: true, ..input.goal.clone() }))
            .suggest("Afterwards, to put the budget back", patch(budget.restoring_patch()));
        plan.block(Reason::CannotStopPod, note);
    }
}
