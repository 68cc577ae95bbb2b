//! `apply`, and the deploys that must pass afterwards.

pub mod deploys;
pub mod renamed;
mod targets;
mod templates;

use lab::Namespace;
use serde_json::Value;

use crate::support::*;

/// Saves the manifest, and returns the command line that applies it.
pub fn applying(ns: &Namespace, manifest: &Value) -> String {
    let file = ns.home().join("db.json");
    std::fs::write(&file, manifest.to_string()).unwrap();
    format!("apply -f {} -y", file.display())
}

/// The manifest with a change to its first template.
pub fn with_template(mut manifest: Value, change: Value) -> Value {
    json_patch::merge(&mut manifest["spec"]["volumeClaimTemplates"][0], &change);
    manifest
}

/// The server takes the manifest, and a second `apply` has nothing to do.
#[track_caller]
pub fn assert_deploys(ns: &Namespace, manifest: &Value) {
    let (again, writes) = recorded(ns, &applying(ns, manifest));
    again.exits(0).says("nothing to do");
    assert!(writes.is_empty(), "{writes:?}");
    piped(ns, "apply", &manifest.to_string()).exits(0);
    assert_tidy(ns);
}
