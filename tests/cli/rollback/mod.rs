//! `rollback` and `prune`, with the real scheduler preferring the node that has no room.

mod evidence;
mod interrupted;
mod prune;
mod situations;

use lab::Namespace;
use serde_json::Value;

use crate::support::*;

/// A pod template that prefers node-a and mounts these claims.
pub fn preferring_a(claims: &[&str]) -> Value {
    let mut template = mounting(claims);
    template["spec"]["affinity"] = lopsided_db().manifest()["spec"]["template"]["spec"]["affinity"].take();
    template
}

#[track_caller]
fn assert_runs_on_b(ns: &Namespace) {
    let pod = name(&ns.list("pods")[0]).to_owned();
    assert_eq!(ns.pod(&pod).await_ready()["spec"]["nodeName"], "node-b");
    assert_tidy(ns);
}
