//! Watch mode on stand-in nodes, always with just the rights that its manifests give it.

pub mod admission;
mod certificate;
mod helm;
mod install;
mod journals;
mod limits;
#[cfg(target_os = "linux")]
mod memory;
mod repeats;
mod reports;
mod tasks;
pub mod watcher;

use lab::{Namespace, eventually};
use serde_json::{Value, json};
pub use watcher::{Installation, Watcher};

use crate::support::*;

pub const SIZE: &str = "kubectl-volume.io/size";
pub const ALLOW: &str = "kubectl-volume.io/allow";
pub const AUTOGROW: &str = "kubectl-volume.io/autogrow";
pub const WISH: &str = "kubectl-volume.io/wish";
pub const STATUS: &str = "kubectl-volume.io/status";

pub fn annotate(ns: &Namespace, key: &str, value: impl Into<Value>) {
    eventually("the set is there to annotate", || {
        ns.try_get("statefulset", "db").is_some_and(|set| set["metadata"]["deletionTimestamp"].is_null())
    });
    ns.patch("statefulset", "db", json!({"metadata": {"annotations": {key: value.into()}}}));
}

pub fn status_of(object: &Value) -> Value {
    serde_json::from_str(object["metadata"]["annotations"][STATUS].as_str().unwrap_or("null")).unwrap()
}

/// Waits until the status of `db` has this state, and these words in its message or its size.
#[track_caller]
pub fn await_status(ns: &Namespace, state: &str, words: &str) -> Value {
    status_of(&ns.wait_for("statefulset", "db", &format!("is {state}, with {words:?}"), |set| {
        let status = status_of(set);
        status["state"] == state
            && [text(&status, "/message"), text(&status, "/size")].concat().contains(words)
    }))
}

/// The messages of the tool's events with this reason.
pub fn events(ns: &Namespace, reason: &str) -> Vec<String> {
    let all = ns.list("events");
    let own = all
        .iter()
        .filter(|event| event["source"]["component"] == "kubectl-volume" && event["reason"] == reason);
    own.map(|event| text(event, "/message").to_owned()).collect()
}

#[track_caller]
pub fn await_event(ns: &Namespace, reason: &str) -> String {
    eventually(&format!("there is an event {reason}"), || !events(ns, reason).is_empty());
    events(ns, reason).remove(0)
}

/// The capacity of each replica's claim.
pub fn capacities(ns: &Namespace) -> Vec<String> {
    let claims = ns.list("pvc").into_iter().filter(|claim| name(claim).starts_with("data-db-"));
    claims.map(|claim| text(&claim, "/status/capacity/storage").to_owned()).collect()
}

/// No journal, lock or mark of an operation is left, here or at home.
#[track_caller]
pub fn assert_no_operation(ns: &Namespace, installation: &Installation) {
    let marks = ["/journal", "/operation", "/wake", "/hold", "kubectl-volume-statefulset"];
    let mut left = [leftovers(ns), leftovers(&installation.home)].concat();
    left.retain(|metadata| marks.iter().any(|mark| metadata.contains(mark)));
    assert_eq!(left, [""; 0]);
}

/// With these labels of Flux's on `db` and its claim, a wished size is reported and not requested.
#[track_caller]
fn assert_force_blocks_growth(ns: &Namespace, labels: &Value) {
    for (kind, name) in [("statefulset", "db"), ("pvc", "data-db-0")] {
        ns.patch(kind, name, json!({"metadata": {"labels": labels}}));
    }
    annotate(ns, SIZE, "2Gi");

    let _watcher = Installation::new(ns, "").start();

    await_status(ns, "blocked", "with force");
    assert_eq!(request(ns, "data-db-0"), "1Gi");
}
