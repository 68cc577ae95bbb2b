//! Faults at each write of a run.

use std::collections::HashSet;
use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering};

use lab::{Namespace, Request, Verdict};
use serde_json::Value;

use super::{Output, Process, disturbed};

/// Renewals of the lease come at any time, so they cannot be counted on.
fn is_step(request: &Request) -> bool {
    request.is_write() && !(request.method == "PATCH" && request.path.contains("/leases/"))
}

/// Kills it after its `count`th write. Returns false if it finished with fewer.
#[track_caller]
pub fn killed_at(ns: &Namespace, line: &str, count: usize) -> bool {
    let seen = AtomicUsize::new(0);
    let (output, _) = disturbed(ns, &format!("{line} --lease-seconds=1"), move |request, process| {
        let process = process.clone();
        match is_step(request) && seen.fetch_add(1, Ordering::SeqCst) + 1 == count {
            true => Verdict::forward_then(move || process.signal("KILL")),
            false => Verdict::Forward,
        }
    });
    assert!(matches!(output.code, None | Some(0)), "{output}");
    output.code.is_none()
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
