//! Merge patches that are both rehearsed and sent, so that the two cannot differ.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::journal::swap::retain_all;
use super::marks;
use super::set::{RETENTION, Set};
use super::size::Size;

pub fn request(size: Size) -> Value {
    json!({"spec": {"resources": {"requests": {"storage": size}}}})
}

/// `None` removes the annotation.
pub fn annotation(key: &str, value: Option<&str>) -> Value {
    json!({"metadata": {"annotations": {key: value}}})
}

/// Ties a set to an operation, and stops its retention policy from deleting claims.
pub fn mark(set: &Set, operation: &str) -> Value {
    let mut patch = annotation(marks::OPERATION, Some(operation));
    if set.deletes_claims() {
        patch["spec"] = json!({RETENTION: retain_all()});
    }
    patch
}

pub fn templates(set: &Set, sizes: &BTreeMap<String, Size>, operation: &str) -> Value {
    let mut patch = annotation(marks::OPERATION, Some(operation));
    patch["spec"] = json!({"volumeClaimTemplates": set.templates_with(sizes)});
    patch
}
