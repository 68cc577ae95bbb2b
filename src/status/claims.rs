//! Builds the row of each claim, and the findings about the claim's size.

use std::collections::BTreeSet;

use k8s_openapi::jiff::Timestamp;

use super::claim_findings::{binding_finding, class_finding, expansion_finding, modification_finding};
use super::index::Index;
use super::input::NamespaceInput;
use super::report::{ClaimHealth, Finding, Rows, StatusRow};
use crate::diagnose::expansion::diagnose;
use crate::diagnose::expansion::state::{Expansion, ExpansionState};
use crate::k8s::claim::Claim;
use crate::k8s::cluster_state::ClusterState;
use crate::k8s::size::Size;

pub(crate) fn examine(part: &NamespaceInput, index: &Index, now: Timestamp) -> (Rows, Vec<Finding>) {
    let (mut rows, mut findings) = (Rows::new(), Vec::new());
    let cluster = &part.inventory.cluster;
    for claim in part.chosen_claims() {
        let near = index.around_claim(claim);
        let expansion = diagnose(&near, claim);
        let (mut row, about) = (row(cluster, claim, &expansion), claim.target());
        if row.state == ClaimHealth::Ok && is_unused(cluster, claim) && !index.is_busy(&about) {
            row.state = ClaimHealth::Unused;
        }
        // An operation deletes and re-creates claims on purpose.
        let is_intended =
            matches!(row.state, ClaimHealth::Deleting | ClaimHealth::Lost) && index.is_midway(claim.name());
        let unbound = if is_intended { None } else { binding_finding(cluster, &near, claim, &row) };
        let mut found = Vec::from_iter(unbound.or_else(|| expansion_finding(&near, claim, &row, &expansion)));
        found.extend(modification_finding(claim, now));
        if let Some(set) = cluster.set_of(claim)
            && !index.is_busy(&about)
        {
            found.extend(class_finding(claim, set));
        }
        findings.extend(found.into_iter().map(|(concern, note)| Finding::about_claim(concern, &row, note)));
        rows.insert(row.name.clone(), row);
    }
    (rows, findings)
}

/// A replica's claim is in use even while its pod is being replaced.
fn is_unused(cluster: &ClusterState, claim: &Claim) -> bool {
    let is_of_replica = cluster.set_of(claim).is_some_and(|set| set.has_replica_for(claim.name()));
    !is_of_replica && !cluster.is_used(claim.name())
}

fn row(cluster: &ClusterState, claim: &Claim, expansion: &Expansion) -> StatusRow {
    let set = cluster.set_of(claim);
    let slot = set.and_then(|set| set.slot_of(claim.name()));
    let template_size = slot.map(|(template, _)| template.size);
    let pods = || cluster.live_users(claim.name());
    StatusRow {
        namespace: cluster.namespace.clone(),
        name: claim.meta.name.clone(),
        stateful_set: set.map(|set| set.meta.name.clone()),
        template: slot.map(|(template, _)| template.name.clone()),
        template_size,
        ordinal: slot.map(|(_, ordinal)| ordinal),
        request: claim.request,
        capacity: claim.bound.then_some(claim.capacity),
        class: claim.class.clone(),
        volume: claim.volume.clone(),
        pods: pods().map(|pod| pod.meta.name.clone()).collect(),
        nodes: pods().filter_map(|pod| pod.node.clone()).collect::<BTreeSet<_>>().into_iter().collect(),
        state: health(claim, expansion, template_size),
        expansion: expansion.state,
        usage: None,
        snapshot: None,
    }
}

fn health(claim: &Claim, expansion: &Expansion, template: Option<Size>) -> ClaimHealth {
    match expansion.state {
        _ if claim.meta.terminating => ClaimHealth::Deleting,
        _ if claim.is_lost() => ClaimHealth::Lost,
        ExpansionState::Unbound => ClaimHealth::Unbound,
        ExpansionState::GrowingVolume | ExpansionState::GrowingFilesystem => ClaimHealth::Growing,
        // A driver may round a volume up, so a capacity above the template's size is not a mismatch.
        ExpansionState::Complete if template.is_some_and(|size| claim.capacity < size) => {
            ClaimHealth::Undersized
        }
        ExpansionState::Complete if template.is_some_and(|size| claim.request > size) => {
            ClaimHealth::Oversized
        }
        ExpansionState::Complete => ClaimHealth::Ok,
        _ if expansion.is_failure() => ClaimHealth::Failed,
        _ => ClaimHealth::Waiting,
    }
}
