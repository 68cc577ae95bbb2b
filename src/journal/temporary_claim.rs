//! Builds the claims that hold a volume only while an operation lasts.

use serde_json::Value;

use super::copy::{source_name, temporary_name};
use super::goal::{Goal, Origin};
use super::pod_stop::Rebind;
use crate::k8s::body::Body;
use crate::k8s::claim::SELECTED_NODE;
use crate::k8s::claim_body::ClaimBody;
use crate::k8s::meta::Meta;
use crate::k8s::snapshot::data_source;

/// Returns the claim for the old volume of a claim that has been saved and deleted.
pub(crate) fn source_claim(operation: &str, rebind: &Rebind) -> Option<Value> {
    let mut claim = rebind.saved.as_ref()?.temporary_twin(&source_name(operation, &rebind.claim), operation);
    rebind.name_volume_in(&mut claim);
    Some(claim)
}

/// Returns the claim for a new volume. `model` is the real claim, or its template.
pub(crate) fn temporary_claim(operation: &str, goal: &Goal, model: &Value) -> Option<Value> {
    let name = Meta::of(model).name;
    let destination = goal.destination_of(&name)?;
    let mut claim = model.temporary_twin(&temporary_name(operation, &name), operation);
    // The scheduler binds no existing volume to a claim that has a selected node.
    if let Some(node) = &destination.node
        && !destination.is_static
    {
        claim.annotate(SELECTED_NODE, node);
    }
    if let Some(volume) = &destination.volume {
        claim.set_spec("volumeName", volume);
    }
    if let Some(Origin::Snapshot { name, .. }) = goal.origins.get(&name) {
        claim.set_spec("dataSource", data_source(name));
    }
    destination.write_to(&mut claim, goal.claim(&name)?.change.to);
    Some(claim)
}
