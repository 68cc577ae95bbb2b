//! Converts the journals of earlier releases to the present format. No other file knows the earlier formats.

use serde_json::{Value, json};

use super::FORMAT_VERSION;
use crate::k8s::json::{self, Json};
use crate::k8s::kind::Kind;

pub(crate) fn to_present_format(journal: &mut Value) {
    if journal.count("/formatVersion").is_none_or(|version| version >= FORMAT_VERSION) {
        return;
    }
    journal["formatVersion"] = json!(FORMAT_VERSION);
    // These fields were inside the rollback's own state.
    for field in ["releasing", "recreated", "parked", "selections"] {
        if let Some(value) = take(journal, "/progress/relocating", field) {
            json::put(journal, &["progress", field], value);
        }
    }
    if *journal.at("/progress/relocating") == json!({}) {
        take(journal, "/progress", "relocating");
    }
    // Only one pod at a time could be stopped.
    if let Some(pod) = take(journal, "/progress/outage", "pod") {
        json::put(journal, &["progress", "outage", "pods"], as_list(pod));
    }
    if let Some(pod) = take(journal, "/progress", "returning") {
        json::put(journal, &["progress", "returning"], as_list(pod));
    }
    // A dependent was one of a few known kinds.
    let dependents = journal.pointer_mut("/progress/swap/dependents").and_then(Value::as_array_mut);
    for dependent in dependents.into_iter().flatten() {
        if let Ok(kind) = serde_json::from_value::<Kind>(dependent["kind"].clone()) {
            let (version, plural) = kind.resource();
            json::put(dependent, &["apiVersion"], json!(version));
            json::put(dependent, &["plural"], json!(plural));
        }
    }
    // The image had rsync, and no mark on the new volume shows that its files are this operation's.
    if let Some(image) = take(journal, "/goal/copy", "image") {
        json::put(journal, &["goal", "copy", "rsyncImage"], image);
    }
    if journal.at("/progress/copying").is_object() {
        json::put(journal, &["progress", "copying", "isByRsync"], json!(true));
    }
}

fn take(journal: &mut Value, pointer: &str, field: &str) -> Option<Value> {
    journal.pointer_mut(pointer)?.as_object_mut()?.remove(field)
}

fn as_list(value: Value) -> Value {
    if value.is_null() { json!([]) } else { json!([value]) }
}
