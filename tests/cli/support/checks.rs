//! What the cluster shows, judged without any of the product's code.

use std::collections::BTreeMap;

use lab::{Namespace, bytes};
use serde_json::{Value, json};

pub fn text<'a>(object: &'a Value, pointer: &str) -> &'a str {
    object.pointer(pointer).and_then(Value::as_str).unwrap_or_default()
}

pub fn name(object: &Value) -> &str {
    text(object, "/metadata/name")
}

pub fn uid(object: &Value) -> &str {
    text(object, "/metadata/uid")
}

pub fn request(ns: &Namespace, claim: &str) -> String {
    text(&ns.get("pvc", claim), "/spec/resources/requests/storage").to_owned()
}

pub fn capacity(ns: &Namespace, claim: &str) -> String {
    text(&ns.get("pvc", claim), "/status/capacity/storage").to_owned()
}

pub fn set_request(ns: &Namespace, claim: &str, size: &str) {
    ns.patch("pvc", claim, json!({"spec": {"resources": {"requests": {"storage": size}}}}));
}

/// The size of the set's first template.
pub fn template(ns: &Namespace, set: &str) -> String {
    text(&ns.get("statefulset", set), "/spec/volumeClaimTemplates/0/spec/resources/requests/storage")
        .to_owned()
}

pub fn scale(ns: &Namespace, set: &str, replicas: u32) {
    ns.patch("statefulset", set, json!({"spec": {"replicas": replicas}}));
    ns.await_ready(set);
}

pub fn owner_uids(object: &Value) -> Vec<&str> {
    object["metadata"]["ownerReferences"]
        .as_array()
        .into_iter()
        .flatten()
        .map(|owner| text(owner, "/uid"))
        .collect()
}

/// The UID of every pod and claim. One that is terminating is as good as lost, and is left out.
pub fn identities(ns: &Namespace) -> BTreeMap<String, String> {
    let objects = ["pods", "pvc"].into_iter().flat_map(|kind| ns.list(kind));
    let alive = objects.filter(|object| object["metadata"]["deletionTimestamp"].is_null());
    alive.map(|object| (name(&object).to_owned(), uid(&object).to_owned())).collect()
}

/// The first template and the claim of each replica have this size, and the tool has tidied up.
#[track_caller]
pub fn assert_resized(ns: &Namespace, set: &str, size: &str) {
    let live = ns.get("statefulset", set);
    assert_eq!(template(ns, set), size);
    for ordinal in 0..live["spec"]["replicas"].as_u64().unwrap() {
        let claim = format!("{}-{set}-{ordinal}", name(&live["spec"]["volumeClaimTemplates"][0]));
        assert_eq!([request(ns, &claim), capacity(ns, &claim)], [size, size], "{claim}");
        assert_eq!(ns.disk(&claim).filesystem_size(), Some(bytes(size)), "{claim}");
    }
    assert_tidy(ns);
}

/// Every journal, lock, annotation and finalizer of the tool's in the namespace.
pub fn leftovers(ns: &Namespace) -> Vec<String> {
    let objects =
        ["configmaps", "leases", "statefulsets", "pods", "pvc"].into_iter().flat_map(|kind| ns.list(kind));
    let metadata = objects.map(|mut object| {
        object["metadata"]["managedFields"].take();
        object["metadata"].to_string()
    });
    metadata.filter(|metadata| metadata.contains("kubectl-volume")).collect()
}

#[track_caller]
pub fn assert_tidy(ns: &Namespace) {
    assert_eq!(leftovers(ns), [""; 0]);
}

pub fn has_journal(ns: &Namespace) -> bool {
    ns.list("configmaps").iter().any(|config_map| name(config_map).starts_with("kubectl-volume-"))
}

/// The file in the repository has what the binary generates.
#[track_caller]
pub fn assert_generated(file: &str, content: &str) {
    let path = std::path::Path::new(env!("CARGO_MANIFEST_DIR")).join(file);
    if std::env::var_os("REGENERATE").is_some() {
        std::fs::write(&path, content).unwrap();
    }
    let is_current = std::fs::read_to_string(path).is_ok_and(|stored| stored == content);
    assert!(is_current, "{file} is stale; run: REGENERATE=1 cargo test --test cli generated_files");
}
