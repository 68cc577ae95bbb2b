//! Faults at each write of a run.

use std::collections::HashSet;
use std::sync::Mutex;

use lab::{Namespace, Request, Verdict};
use serde_json::Value;

use super::{Output, Process, disturbed};

/// Renewals of the lease come at any time, so they cannot be counted on.
pub fn is_step(request: &Request) -> bool {
    request.is_write() && !request.is_renewal()
}

/// Runs it with the answer to the first attempt at each write lost on the way back.
pub fn with_answers_lost(ns: &Namespace, line: &str) -> Output {
    let tried = Mutex::new(HashSet::new());
    let rule = move |request: &Request, _: &Process| {
        let mut body = request.body.clone();
        if let Some(meta) = body.get_mut("metadata").and_then(Value::as_object_mut) {
            meta.remove("resourceVersion");
        }
        // A lease's body differs every time.
        let key =
            if request.path.contains("/leases") { request.to_string() } else { format!("{request} {body}") };
        if is_step(request) && tried.lock().unwrap().insert(key) {
            Verdict::LoseAnswer
        } else {
            Verdict::Forward
        }
    };
    disturbed(ns, line, rule).0
}
