//! Tests of the lab itself, in one binary so that they share a cluster.

mod access;
mod attributes;
mod cleanup;
mod cloud;
mod nodes;
mod replay;
mod snapshots;
mod storage;

use lab::{Lab, Namespace, StatefulSet, eventually};
use serde_json::{Value, json};

/// The claim of the one replica that [`one_replica`] starts.
const CLAIM: &str = "data-db-0";
const SELECTED_NODE: &str = "volume.kubernetes.io/selected-node";

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

fn one_replica(hint: &str, class: &str) -> Namespace {
    let ns = Lab::shared().namespace(hint);
    StatefulSet::new("db").template("data", "1Gi", class).start(&ns);
    ns
}

/// Gives something that must not happen the time to. A slow machine can only make this too lenient.
fn linger() {
    std::thread::sleep(std::time::Duration::from_secs(1));
}

fn scale(ns: &Namespace, replicas: u32) {
    ns.patch("sts", "db", json!({"spec": {"replicas": replicas}}));
}

fn request(size: &str) -> Value {
    json!({"spec": {"resources": {"requests": {"storage": size}}}})
}

fn condition<'a>(object: &'a Value, kind: &str) -> Option<&'a Value> {
    object["status"]["conditions"].as_array()?.iter().find(|condition| condition["type"] == kind)
}

/// Raises the request, and waits until the resizer has done its part.
fn expand_in_controller(ns: &Namespace, size: &str) {
    let before = ns.get("pvc", CLAIM)["status"]["capacity"].take();
    ns.patch("pvc", CLAIM, request(size));
    // A kubelet syncs a new pod once more by itself, and can then finish between two reads.
    ns.wait_for("pvc", CLAIM, "is past the resizer", |claim| {
        condition(claim, "FileSystemResizePending").is_some() || claim["status"]["capacity"] != before
    });
}

fn await_capacity(ns: &Namespace, size: &str) -> Value {
    ns.wait_for("pvc", CLAIM, &format!("has {size}"), |claim| claim["status"]["capacity"]["storage"] == size)
}

/// Waits for an event with that reason, and returns its message.
fn await_event(ns: &Namespace, reason: &str) -> String {
    // The controller manager reports its write conflicts under the same reasons.
    let is_it = |event: &serde_json::Value| {
        event["reason"] == reason && !text(&event["message"]).contains("the object has been modified")
    };
    let find = || ns.list("events").into_iter().find(is_it);
    eventually(&format!("there is a {reason} event"), || find().is_some());
    text(&find().unwrap_or_default()["message"]).to_owned()
}
