//! Reads only a part of an object's JSON. Building the whole value is most of the time that a large list takes.

use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::{Map, Value, json};

use super::body::Body;
use super::json::{self, Json};
use super::marks;
use super::set_edit::TEMPLATES;

/// Whether the PersistentVolume is Bound, and has not been deleted.
pub(crate) fn is_bound_volume(text: &str) -> bool {
    #[derive(Deserialize)]
    struct Volume<'a> {
        metadata: Metadata,
        #[serde(borrow)]
        status: Status<'a>,
    }
    #[derive(Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct Metadata {
        deletion_timestamp: Option<IgnoredAny>,
    }
    #[derive(Deserialize)]
    struct Status<'a> {
        phase: &'a str,
    }
    let Ok(Volume { metadata, status }) = serde_json::from_str(text) else { return false };
    status.phase == "Bound" && metadata.deletion_timestamp.is_none()
}

/// Returns the object without its `managedFields`, which are half of a pod.
pub(crate) fn without_managed_fields(text: &str) -> serde_json::Result<Value> {
    #[derive(Deserialize)]
    struct Object {
        metadata: Metadata,
        #[serde(default)]
        spec: Value,
        #[serde(default)]
        status: Value,
    }
    #[derive(Deserialize)]
    struct Metadata {
        #[serde(rename = "managedFields")]
        _skipped: Option<IgnoredAny>,
        #[serde(flatten)]
        kept: Map<String, Value>,
    }
    let Object { metadata, spec, status } = serde_json::from_str(text)?;
    Ok(Value::from_iter([("metadata", metadata.kept.into()), ("spec", spec), ("status", status)]))
}

/// Trims a StatefulSet for watch mode's cache.
/// If it has a desired size, the fields that show its deployer and rollout are kept too.
pub(crate) fn trimmed_set(raw: &Value, has_size: bool) -> Value {
    let mut kept = json!({"spec": {"selector": raw.at("/spec/selector")}});
    if let Some(allow) = raw.at("/spec/template/metadata/annotations").get(marks::ALLOW) {
        json::put(&mut kept, &["spec", "template", "metadata", "annotations", marks::ALLOW], allow.clone());
    }
    if raw.at("/metadata/annotations").get(marks::REQUESTED_TEMPLATES).is_some() {
        kept["spec"][TEMPLATES] = raw.at("/spec/volumeClaimTemplates").clone();
    }
    if has_size {
        kept["spec"]["updateStrategy"] = raw.at("/spec/updateStrategy").clone();
        (kept["metadata"], kept["status"]) = (raw.at("/metadata").clone(), raw.at("/status").clone());
        let writers = raw.managed_fields().iter();
        let writers =
            writers.map(|entry| {
            let templates = entry.at("/fieldsV1/f:spec/f:volumeClaimTemplates");
            json!({"manager": entry["manager"], "operation": entry["operation"], "fieldsV1": {"f:spec": {"f:volumeClaimTemplates": templates}}})
        });
        json::put(&mut kept, &["metadata", "managedFields"], writers.collect());
        if !raw.at("/metadata/annotations")[marks::LAST_APPLIED].is_null() {
            json::put(&mut kept, &["metadata", "annotations", marks::LAST_APPLIED], json!("{}"));
        }
    }
    kept
}
