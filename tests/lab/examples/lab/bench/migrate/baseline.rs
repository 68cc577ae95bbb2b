//! The copy by hand: stop the pod, run rsync, and start the pod.
//!
//! It has every advantage. The new volume is mounted before the pod stops, the copy is neither compared
//! nor synced, and the new pod uses the new claim under its own name.

use std::{fs, time::Duration};

use anyhow::Result;
use serde_json::{Value, json};

use super::shrink::{CLAIM, POD, downtime};
use crate::bench::rig::Rig;

const NEW_CLAIM: &str = "copy";

/// Returns the work, which returns its downtime.
pub fn prepare(rig: &Rig) -> Result<impl FnOnce() -> Result<Duration>> {
    let ns = &rig.ns;
    let mut set = ns.get("statefulset", "db");
    let claim = set["spec"]["volumeClaimTemplates"][0]["spec"].take();
    ns.create(object("PersistentVolumeClaim", NEW_CLAIM, claim));
    let copier = json!({
        "terminationGracePeriodSeconds": 0,
        "dnsPolicy": "Default",
        "containers": [{
            "name": "idle",
            "image": lab::IMAGE,
            "volumeMounts": [{"name": "old", "mountPath": "/old"}, {"name": "new", "mountPath": "/new"}],
        }],
        "volumes": [volume("old", CLAIM), volume("new", NEW_CLAIM)],
    });
    ns.create(object("Pod", "copier", copier));
    ns.pod("copier").await_ready();

    // Without the set's labels, the set leaves this pod alone.
    let mut pod = set["spec"]["template"]["spec"].take();
    let others = pod["volumes"].as_array().into_iter().flatten().cloned();
    pod["volumes"] = others.chain([volume("data", NEW_CLAIM)]).collect();
    let manifest = ns.home().join("pod.json");
    fs::write(&manifest, object("Pod", POD, pod).to_string())?;

    let copier = ns.pod("copier").uid();
    let [old, new] = [CLAIM, NEW_CLAIM].map(|claim| format!("{copier}/volumes/.*/{}/", ns.disk(claim).id()));
    Ok(move || {
        downtime(rig, || rig.runbook(include_str!("runbook.sh"), &[&manifest.to_string_lossy(), &old, &new]))
    })
}

fn object(kind: &str, name: &str, spec: Value) -> Value {
    json!({"apiVersion": "v1", "kind": kind, "metadata": {"name": name}, "spec": spec})
}

fn volume(name: &str, claim: &str) -> Value {
    json!({"name": name, "persistentVolumeClaim": {"claimName": claim}})
}
