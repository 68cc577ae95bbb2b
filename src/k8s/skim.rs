//! Reads only a part of an object's JSON. Building the whole value is most of the time that a large list takes.

use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::{Map, Value};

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
