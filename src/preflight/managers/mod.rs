//! Whoever else manages a workload, and what they would make of the change.

mod deployer;
mod field;
mod gitops;
mod operator;
mod operators;

use deployer::Deployer;

use super::subject::{Subject, grouped, names};
use crate::model::claim::Claim;
use crate::model::note::{Command, Note, listing};
use crate::model::set::Set;
use crate::plan::Plan;

/// What else writes a StatefulSet, going by its own metadata.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Manager {
    /// With its name for `--ignore-manager`, unless it is in the table, which knows what it would do.
    Operator(Option<String>),
    /// With that name, if it is a GitOps tool.
    Deployer(Option<&'static str>),
}

impl Manager {
    pub fn of(namespace: &str, set: &Set) -> Option<Self> {
        let deployer = Deployer::of(namespace, &set.raw);
        operator::of(&set.meta, deployer.is_some()).or(deployer.map(|deployer| match deployer {
            Deployer::GitOps(tool) => Self::Deployer(Some(tool.name())),
            Deployer::Helm(_) | Deployer::Apply => Self::Deployer(None),
        }))
    }

    /// The name to pass it by, once the workload has asked for the change. A GitOps tool that also
    /// deploys one of the claims is never passed, since it may replace that claim by force.
    pub fn ignorable(&self, claims: &[&Claim]) -> Option<&str> {
        let is_deployed = |claim: &&Claim| matches!(Deployer::of("", &claim.raw), Some(Deployer::GitOps(_)));
        match self {
            Self::Operator(name) => name.as_deref(),
            Self::Deployer(name) => name.filter(|_| !claims.iter().any(is_deployed)),
        }
    }
}

pub fn check(plan: &mut Plan, subject: &Subject) {
    // Past the delete, the only way is forward.
    if subject.is_resumed && !subject.will_swap() {
        return;
    }
    let blockers = plan.blockers.len();
    // Operators copy their resource's labels onto what they make, so those then say nothing.
    if !operator::check(plan, subject) {
        check_set(plan, subject);
        check_claims(plan, subject);
    }
    for blocker in plan.blockers.iter_mut().skip(blockers).filter(|_| subject.is_resumed) {
        let abort = Command::plugin("resume").arg(subject.workload).arg("--abort");
        blocker.note = blocker.note.clone().suggest("To give up the unfinished operation instead", abort);
    }
}

fn check_set(plan: &mut Plan, subject: &Subject) {
    let changed = subject.goal.templates.iter().filter(|(_, change)| change.to != change.from);
    let sizes = listing(changed.map(|(name, change)| format!("{} for {name:?}", change.to)));
    let Some(set) = subject.set.filter(|_| !sizes.is_empty()) else { return };
    let message = match Deployer::of(subject.namespace(), &set.raw) {
        Some(Deployer::GitOps(tool)) => return gitops::check_set(plan, subject, &tool, &sizes),
        _ if subject.goal.route.is_none() => return,
        None => return,
        Some(helm @ Deployer::Helm(_)) => format!(
            "{helm} deploys this set. Its values must now give {sizes}, or the next upgrade fails. \
             So will `helm rollback` to a revision with the old size"
        ),
        Some(Deployer::Apply) => format!(
            "This set is deployed with kubectl apply. Its manifest must now give {sizes}, or the next apply fails"
        ),
    };
    plan.warnings.push(Note::new(message));
}

/// Claims that are deployed in their own right, and not made from a template.
fn check_claims(plan: &mut Plan, subject: &Subject) {
    let deployer = |raw| Deployer::of(subject.namespace(), raw);
    for ((deployer, size), claims) in grouped(subject.resized(), |r| Some((deployer(&r.claim.raw)?, r.to))) {
        let what = names(&claims);
        if let Deployer::GitOps(tool) = &deployer
            && claims.iter().any(|r| gitops::refuse_force(plan, subject, tool, &r.claim.meta, &what))
        {
            continue;
        }
        let is_rebound =
            claims.iter().any(|r| subject.goal.rebinds().any(|wanted| wanted.name == r.claim.name()));
        if let Deployer::GitOps(tool) = &deployer
            && is_rebound
        {
            gitops::refuse_unpaused(plan, subject, tool, &what);
        }
        plan.warnings.push(Note::new(format!(
            "{deployer} deploys {what}. Its source must now give {size}, or the next deployment tries \
             to put the old size back"
        )));
    }
}
