//! Checks which other tools manage a workload, and how those tools would react to the change.

mod deployer;
mod field;
mod gitops;
pub(crate) mod manager;
mod operator;
pub(crate) mod operators;

use self::deployer::Deployer;
use super::input::{CheckInput, grouped, names};
use crate::plan::Plan;
use crate::plan::effect::Effect;
use crate::text::note::{Command, Note, listing};

pub(crate) fn check(plan: &mut Plan, input: &CheckInput) {
    // Once the StatefulSet is deleted, the operation can only go forward, so no manager may block it.
    if input.is_resumed && !input.will_swap() {
        return;
    }
    let blockers = plan.blockers.len();
    // Operators copy their resource's labels to the objects they create, so the labels then prove no
    // deployer.
    if !operator::check(plan, input) {
        check_set(plan, input);
        check_claims(plan, input);
    }
    for blocker in plan.blockers.iter_mut().skip(blockers).filter(|_| input.is_resumed) {
        let abort = Command::plugin("resume").arg(input.workload).arg("--abort");
        blocker.note = blocker.note.clone().suggest("To give up the unfinished operation instead", abort);
    }
}

fn check_set(plan: &mut Plan, input: &CheckInput) {
    let changed = input.goal.templates.iter().filter(|(_, change)| change.to != change.from);
    let sizes = match input.goal.set_edit {
        Some(_) => "the new volumeClaimTemplates".to_owned(),
        None => listing(changed.map(|(name, change)| format!("{} for {name:?}", change.to))),
    };
    let Some(set) = input.set.filter(|_| !sizes.is_empty()) else { return };
    let message = match Deployer::of(input.namespace(), &set.raw) {
        Some(Deployer::GitOps(tool)) => return gitops::check_set(plan, input, &tool, &sizes),
        _ if input.goal.route.is_none() => return,
        None => return,
        Some(helm @ Deployer::Helm(_)) => format!(
            "{helm} deploys this set. Set {sizes} in the chart's values, or the next upgrade fails. `helm \
             rollback` to a revision with the old size fails too"
        ),
        Some(other @ Deployer::Other { .. }) => format!(
            "{other} deploys this set. Set {sizes} in its source, or the next deployment fails or replaces \
             the set"
        ),
        Some(Deployer::Apply) => format!(
            "This set is deployed with kubectl apply. Set {sizes} in its manifest, or the next apply fails"
        ),
    };
    plan.remind(Note::new(message));
}

/// Checks the claims that a tool deploys directly, and that are not made from a template.
fn check_claims(plan: &mut Plan, input: &CheckInput) {
    let deployer = |raw| Deployer::of(input.namespace(), raw);
    for ((deployer, size), claims) in
        grouped(input.resized().chain(input.copied()), |r| Some((deployer(&r.claim.raw)?, r.to)))
    {
        let what = names(&claims);
        if let Deployer::GitOps(tool) = &deployer
            && claims.iter().any(|r| gitops::refuse_force(plan, input, tool, &r.claim.meta, &what))
        {
            continue;
        }
        let is_rebound = claims.iter().any(|r| {
            input.goal.copies(r.claim.name())
                || input.effects.contains(&Effect::ReplaceClaim { claim: r.claim.meta.name.clone() })
        });
        if let Deployer::GitOps(tool) = &deployer
            && is_rebound
        {
            gitops::refuse_unpaused(plan, input, tool, &what);
        }
        if claims.iter().all(|r| input.goal.copies(r.claim.name()) && r.claim.request == size) {
            continue;
        }
        plan.remind(Note::new(format!(
            "{deployer} deploys {what}. Set {size} in its source, or the next deployment tries to put the \
             old size back"
        )));
    }
}
