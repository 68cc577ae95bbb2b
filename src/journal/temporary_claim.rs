//! Builds the claims that hold a volume only while an operation lasts.

use serde_json::{Value, json};

use super::copy::{source_name, temporary_name};
use super::goal::{Goal, Origin};
use super::pod_stop::{BINDING_ANNOTATIONS, Rebind};
use crate::k8s::claim::SELECTED_NODE;
use crate::k8s::json::{self, Json};
use crate::k8s::marks;
use crate::k8s::meta::Meta;
use crate::k8s::snapshot::data_source;

/// These annotations would make a deployer, or this tool, take the temporary claim for the real one.
const NOT_INHERITED: [&str; 4] =
    ["kubectl-volume.io/", "argocd.argoproj.io/", "meta.helm.sh/", "kubectl.kubernetes.io/"];

/// Returns a claim that is like `model` and has no volume. It has the model's labels and annotations, because
/// drivers choose secrets, paths and tags by them. It has none of the model's owners.
fn claim_like(model: &Value, name: &str, operation: &str) -> Value {
    let Meta { labels, mut annotations, .. } = Meta::of(model);
    annotations.retain(|key, _| {
        !BINDING_ANNOTATIONS.contains(&key.as_str())
            && !NOT_INHERITED.iter().any(|prefix| key.starts_with(prefix))
    });
    annotations.insert(marks::OPERATION.into(), operation.into());
    let meta = json!({"name": name, "labels": labels, "annotations": annotations});
    let mut claim = json!({"metadata": meta, "spec": model.at("/spec")});
    json::remove(&mut claim, "/spec", &["volumeName", "selector", "dataSource", "dataSourceRef"]);
    claim
}

/// Returns the claim for the old volume of a claim that has been saved and deleted.
pub(crate) fn source_claim(operation: &str, rebind: &Rebind) -> Option<Value> {
    let mut claim = claim_like(rebind.saved.as_ref()?, &source_name(operation, &rebind.claim), operation);
    rebind.name_volume_in(&mut claim);
    Some(claim)
}

/// Returns the claim for a new volume. `model` is the real claim, or its template.
pub(crate) fn temporary_claim(operation: &str, goal: &Goal, model: &Value) -> Option<Value> {
    let name = Meta::of(model).name;
    let destination = goal.destination_of(&name)?;
    let mut claim = claim_like(model, &temporary_name(operation, &name), operation);
    // The scheduler binds no existing volume to a claim that has a selected node.
    if let Some(node) = &destination.node
        && !destination.is_static
    {
        json::put(&mut claim, &["metadata", "annotations", SELECTED_NODE], json!(node));
    }
    if let Some(volume) = &destination.volume {
        json::put(&mut claim, &["spec", "volumeName"], json!(volume));
    }
    if let Some(Origin::Snapshot { name, .. }) = goal.origins.get(&name) {
        json::put(&mut claim, &["spec", "dataSource"], data_source(name));
    }
    destination.write_to(&mut claim, goal.claim(&name)?.change.to);
    Some(claim)
}
