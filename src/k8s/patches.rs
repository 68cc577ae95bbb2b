//! Merge patches, shared by the dry runs and the real writes so that the two cannot differ.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use serde_json::{Value, json};

use super::meta::{Labels, Meta};
use super::parked::Parked;
use super::set::{RETENTION, Set, retain_all};
use super::set_edit::SetChange;
use super::size::Size;
use super::storage::{ReclaimPolicy, Volume};
use super::{json, marks};

pub(crate) fn request(size: Size) -> Value {
    json!({"spec": {"resources": {"requests": {"storage": size}}}})
}

/// Sets an annotation, or removes it if `value` is `None`.
pub(crate) fn annotation(key: &str, value: Option<&str>) -> Value {
    json!({"metadata": {"annotations": {key: value}}})
}

/// Marks a StatefulSet with an operation, and stops its retention policy from deleting claims.
pub(crate) fn mark(set: &Set, operation: &str) -> Value {
    let mut patch = annotation(marks::OPERATION, Some(operation));
    if set.deletes_claims() {
        patch["spec"] = json!({RETENTION: retain_all()});
    }
    patch
}

pub(crate) fn templates(set: &Set, change: &SetChange, operation: &str) -> Value {
    let mut patch = annotation(marks::OPERATION, Some(operation));
    patch["spec"] = change.spec_of(set);
    patch
}

/// Removes an operation's annotations from an object.
pub(crate) fn unmark_only() -> Value {
    json!({"metadata": {"annotations": {marks::OPERATION: null, marks::WAKE: null}}})
}

/// Removes an operation's annotations from an object, and gives the object's fields back to these managers.
pub(crate) fn unmark(managed_fields: &[Value]) -> Value {
    let mut patch = unmark_only();
    // An empty list would leave `managedFields` unchanged; a list with one empty entry clears it.
    patch["metadata"]["managedFields"] =
        if managed_fields.is_empty() { json!([{}]) } else { json!(managed_fields) };
    patch
}

pub(crate) fn owners(references: &[OwnerReference]) -> Value {
    json!({"metadata": {"ownerReferences": Some(references).filter(|references| !references.is_empty())}})
}

pub(crate) fn without_finalizer(meta: &Meta, finalizer: &str) -> Value {
    json!({"metadata": {"finalizers": meta.finalizers.iter().filter(|held| *held != finalizer).collect::<Vec<_>>()}})
}

/// Sets `Retain` and records the original policy.
/// A `Retain` left by an earlier operation is not the original.
pub(crate) fn retain(volume: &Volume, operation: &str) -> Value {
    let original =
        volume.original_policy().or(Parked::on(volume).map(|mark| mark.policy)).unwrap_or(volume.policy);
    json!({
        "metadata": {"annotations": {marks::OPERATION: operation, marks::POLICY: original}},
        "spec": {"persistentVolumeReclaimPolicy": ReclaimPolicy::Retain},
    })
}

/// Sets `Retain` and records the original policy, without tying the volume to an operation.
pub(crate) fn retain_unmarked(volume: &Volume) -> Value {
    let mut patch = retain(volume, "");
    json::remove(&mut patch, "/metadata/annotations", &[marks::OPERATION]);
    patch
}

/// Removes an operation's annotations from a volume. The volume keeps `Retain` and the parking mark.
pub(crate) fn leave_parked() -> Value {
    json!({"metadata": {"annotations": {marks::OPERATION: null, marks::POLICY: null, marks::WAKE: null}}})
}

/// Sets `Retain` and the parking mark. An operation's mark stays.
pub(crate) fn park(mark: &Parked) -> Value {
    let mut patch = json!({"spec": {"persistentVolumeReclaimPolicy": ReclaimPolicy::Retain}});
    mark.add_to(&mut patch);
    patch
}

pub(crate) fn park_and_unmark(mark: &Parked) -> Value {
    let mut patch = leave_parked();
    mark.add_to(&mut patch);
    patch["spec"] = json!({"persistentVolumeReclaimPolicy": ReclaimPolicy::Retain});
    patch
}

/// Returns a JSON patch that gives the fields of a spec these values, if the object still has this version.
pub(crate) fn replace_spec(fields: &[(&str, Value)], version: &str) -> Vec<Value> {
    let replace =
        |(field, value): &(_, Value)| json!({"op": "add", "path": format!("/spec/{field}"), "value": value});
    fields.iter().map(replace).chain([require_version(version)]).collect()
}

/// Returns the operation that makes a JSON patch fail with a conflict if the object has changed.
pub(crate) fn require_version(version: &str) -> Value {
    json!({"op": "replace", "path": "/metadata/resourceVersion", "value": version})
}

/// Returns a JSON patch that gives a StatefulSet these templates, and exactly these annotations.
pub(crate) fn replace_templates(templates: &[Value], annotations: &Labels) -> Value {
    json!([
        {"op": "replace", "path": "/spec/volumeClaimTemplates", "value": templates},
        {"op": "add", "path": "/metadata/annotations", "value": annotations},
    ])
}

/// Makes the provisioner delete a Released volume.
pub(crate) fn erase() -> Value {
    json!({"spec": {"persistentVolumeReclaimPolicy": ReclaimPolicy::Delete}})
}

/// Removes every mark, including the parking mark. If `policy` is `None`, the volume keeps `Retain`.
pub(crate) fn unretain(policy: Option<ReclaimPolicy>) -> Value {
    json!({
        "metadata": {
            "labels": {marks::PARKED_FROM: null},
            "annotations": {marks::OPERATION: null, marks::POLICY: null, marks::PARKED: null, marks::WAKE: null},
        },
        "spec": {"persistentVolumeReclaimPolicy": policy.unwrap_or(ReclaimPolicy::Retain)},
    })
}

/// Without a UID, the reference reserves a volume for the next claim of that name.
pub(crate) fn claim_reference(namespace: &str, claim: &str, uid: Option<&str>) -> Value {
    json!({"spec": {"claimRef": {"namespace": namespace, "name": claim, "uid": uid, "resourceVersion": null}}})
}
