//! Identifies the operator or deployment tool that also writes a StatefulSet.

use super::deployer::Deployer;
use super::operator::{api_group, named_by_label, unlisted_operator};
use super::operators::{OPERATORS, Operator};
use crate::k8s::claim::Claim;
use crate::k8s::meta::Meta;
use crate::k8s::set::Set;

/// Another writer of a StatefulSet, according to the StatefulSet's own metadata.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Manager {
    /// An operator, with its name for `--ignore-manager`. An operator in `OPERATORS` has no name here,
    /// because that table says what the operator would do.
    Operator(Option<String>),
    /// A deployment tool, with its name for `--ignore-manager` if it is a GitOps tool.
    Deployer(Option<&'static str>),
}

impl Manager {
    pub(crate) fn of(namespace: &str, set: &Set) -> Option<Self> {
        let deployer = Deployer::of(namespace, &set.raw)
            .filter(|it| !matches!(it, Deployer::Other { deploys_again: false, .. }));
        operator_of(&set.meta, deployer.as_ref().is_some_and(|it| !matches!(it, Deployer::Other { .. }))).or(
            deployer.map(|deployer| match deployer {
                Deployer::GitOps(tool) => Self::Deployer(Some(tool.name())),
                Deployer::Helm(_) | Deployer::Apply | Deployer::Other { .. } => Self::Deployer(None),
            }),
        )
    }

    /// Returns the name for ignoring this manager once the workload has asked for the change. A GitOps tool
    /// that also deploys one of the claims is never ignored, because it may replace that claim by force.
    pub(crate) fn ignorable(&self, claims: &[&Claim]) -> Option<&str> {
        let is_deployed = |claim: &&Claim| matches!(Deployer::of("", &claim.raw), Some(Deployer::GitOps(_)));
        match self {
            Self::Operator(name) => name.as_deref(),
            Self::Deployer(_) if claims.iter().any(is_deployed) => None,
            Self::Deployer(name) => *name,
        }
    }
}

/// Returns a StatefulSet's operator, as far as the metadata shows without reading the custom resource.
fn operator_of(set: &Meta, has_deployer: bool) -> Option<Manager> {
    let owns = |operator: &Operator| {
        set.owners
            .iter()
            .any(|owner| owner.kind == operator.resource.kind && api_group(owner) == operator.resource.group)
    };
    // Helm charts use the same labels, so a label counts only if the set has no deployer.
    let is_named = |operator: &Operator| !has_deployer && named_by_label(operator, set).is_some();
    if OPERATORS.iter().any(|operator| owns(operator) || is_named(operator)) {
        Some(Manager::Operator(None))
    } else {
        unlisted_operator(&[set]).map(|(name, _)| Manager::Operator(Some(name)))
    }
}
