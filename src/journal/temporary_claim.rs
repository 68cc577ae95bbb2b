//! Builds the claim that holds a new volume, until the real claim takes that volume over.

use serde_json::{Value, json};

use super::copy::temporary_name;
use super::goal::{Goal, Origin};
use super::pod_stop::BINDING_ANNOTATIONS;
use crate::k8s::claim::SELECTED_NODE;
use crate::k8s::json::{self, Json};
use crate::k8s::marks;
use crate::k8s::meta::Meta;
use crate::k8s::snapshot::data_source;

/// These annotations would make a deployer, or this tool, take the temporary claim for the real one.
const NOT_INHERITED: [&str; 4] =
    ["kubectl-volume.io/", "argocd.argoproj.io/", "meta.helm.sh/", "kubectl.kubernetes.io/"];

/// `model` is the real claim, or its template. The temporary claim has the model's labels and annotations,
/// because drivers choose secrets, paths and tags by them. It has none of the model's owners.
pub(crate) fn temporary_claim(operation: &str, goal: &Goal, model: &Value) -> Option<Value> {
    let Meta { name, labels, mut annotations, .. } = Meta::of(model);
    let destination = goal.destination_of(&name)?;
    annotations.retain(|key, _| {
        !BINDING_ANNOTATIONS.contains(&key.as_str())
            && !NOT_INHERITED.iter().any(|prefix| key.starts_with(prefix))
    });
    annotations.insert(marks::OPERATION.into(), operation.into());
    // The scheduler binds no existing volume to a claim that has a selected node.
    if let Some(node) = &destination.node
        && !destination.is_static
    {
        annotations.insert(SELECTED_NODE.into(), node.clone());
    }
    let meta =
        json!({"name": temporary_name(operation, &name), "labels": labels, "annotations": annotations});
    let mut claim = json!({"metadata": meta, "spec": model.at("/spec")});
    json::remove(&mut claim, "/spec", &["volumeName", "selector", "dataSource", "dataSourceRef"]);
    if let Some(volume) = &destination.volume {
        json::put(&mut claim, &["spec", "volumeName"], json!(volume));
    }
    if let Some(Origin::Snapshot { name, .. }) = goal.origins.get(&name) {
        json::put(&mut claim, &["spec", "dataSource"], data_source(name));
    }
    destination.write_to(&mut claim, goal.claim(&name)?.change.to);
    Some(claim)
}
