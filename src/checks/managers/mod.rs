//! Checks which other tools manage a workload, and how those tools would react to the change.

mod deployer;
mod field;
mod gitops;
pub(crate) mod manager;
mod operator;
pub(crate) mod operators;
mod sync_state;

use std::collections::BTreeMap;

use self::deployer::Deployer;
use self::gitops::Deployed;
use super::input::CheckInput;
use crate::journal::goal::{Action, ClaimGoal, Origin};
use crate::k8s::claim::Claim;
use crate::k8s::{argo, flux};
use crate::plan::Plan;
use crate::plan::effect::Effect;
use crate::text::note::{Command, Note, listing};

pub(crate) fn check(plan: &mut Plan, input: &CheckInput) {
    gitops::drop_unproved_pauses(plan, input);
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
        check_released_claims(plan, input);
        check_renamed_claims(plan, input);
    }
    if !input.is_resumed {
        return;
    }
    for blocker in plan.blockers.iter_mut().skip(blockers) {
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
    let Some(set) = input.set else { return };
    if sizes.is_empty() {
        return;
    }
    let message = match Deployer::of(input.namespace(), &set.raw) {
        Some(Deployer::GitOps(tool)) => {
            let deployed =
                Deployed { input, tool: &tool, object: &set.meta, what: "this set", commit: Some(&sizes) };
            return deployed.check_set(plan);
        }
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
    // One finding covers all the claims that it is true of.
    let mut groups = BTreeMap::<_, Vec<&Claim>>::new();
    for wanted in input.goal.active_claims() {
        let Some(claim) = input.cluster.claims.get(&wanted.name) else { continue };
        let Some(deployer) = Deployer::of(input.namespace(), &claim.raw) else { continue };
        let commit = source_change(input, claim, wanted);
        let is_recreated = !matches!(wanted.action, Action::Grow | Action::GrowFirst | Action::Lower);
        if is_recreated || commit.is_some() {
            let is_forced = argo::is_forced(&claim.meta) || flux::is_forced(&claim.meta);
            groups.entry((deployer, commit, is_recreated, is_forced)).or_default().push(claim);
        }
    }
    for ((deployer, commit, is_recreated, _), claims) in groups {
        let what = listing(claims.iter().map(|claim| claim.target()));
        if let Deployer::GitOps(tool) = &deployer {
            let (object, commit) = (&claims[0].meta, commit.as_deref());
            if !(Deployed { input, tool, object, what: &what, commit }).check_claim(plan, is_recreated) {
                continue;
            }
        }
        if let Some(commit) = commit {
            plan.remind(Note::new(format!(
                "{deployer} deploys {what}. Set {commit} in its source, unless you have done so, or the next deployment tries to undo \
                 the change"
            )));
        }
    }
}

/// A rollback creates a claim again without a volume, which is all that a sync would do too.
fn check_released_claims(plan: &mut Plan, input: &CheckInput) {
    for effect in &input.effects {
        if let Effect::ParkVolume { claim, .. } = effect
            && let Some(claim) = input.cluster.claims.get(claim)
            && let Some(Deployer::GitOps(tool)) = Deployer::of(input.namespace(), &claim.raw)
        {
            Deployed { input, tool: &tool, object: &claim.meta, what: "", commit: None }
                .pause_if_possible(plan);
        }
    }
}

fn check_renamed_claims(plan: &mut Plan, input: &CheckInput) {
    for (new_name, origin) in &input.goal.origins {
        let Origin::Claim { name, .. } = origin else { continue };
        let Some(claim) = input.cluster.claims.get(name) else { continue };
        let (what, commit) = (format!("pvc/{name}"), format!("pvc/{new_name} in place of pvc/{name}"));
        match Deployer::of(input.namespace(), &claim.raw) {
            Some(Deployer::GitOps(tool)) => {
                let deployed = Deployed { input, tool: &tool, object: &claim.meta, what: &what, commit: Some(&commit) };
                deployed.check_renamed_claim(plan);
            }
            Some(deployer) => plan.remind(Note::new(format!(
                "{deployer} deploys {what}. Put {commit} in its source, or the next deployment creates it again, empty"
            ))),
            None => {}
        }
    }
}

/// Returns in words what the claim's source must have afterwards, or `None` if the source stays right.
fn source_change(input: &CheckInput, claim: &Claim, wanted: &ClaimGoal) -> Option<String> {
    let mut changes = Vec::new();
    if wanted.change.to != claim.request {
        changes.push(wanted.change.to.to_string());
    }
    if let Some(destination) = input.goal.copy.as_ref().and_then(|copy| copy.destinations.get(&wanted.name)) {
        if claim.class.as_ref() != Some(&destination.class) {
            changes.push(format!("the class {:?}", destination.class));
        }
        if claim.access_modes_in_order() != destination.access_modes {
            changes.push(format!("the access mode {}", listing(&destination.access_modes)));
        }
    }
    (!changes.is_empty()).then(|| listing(changes))
}
