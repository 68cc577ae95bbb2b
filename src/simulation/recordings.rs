//! Clusters as a released version left them, after each write of each job. `tests/cli/stored.rs` records them.

use std::collections::BTreeMap;
use std::path::Path;

use serde_json::{Value, json};

use super::Simulation;
use super::store::Store;
use crate::k8s::json::Json;
use crate::k8s::kind::Kind;

pub(crate) const JOBS: [&str; 5] = ["resize", "offline-resize", "lower", "rebind", "rollback"];
/// The jobs that format 2 has added.
pub(crate) const LATER_JOBS: [&str; 5] =
    ["undelete", "reconnect", "apply", "migrate", "resize-with-snapshot"];
pub(crate) const JOURNAL: &str = "kubectl-volume-statefulset-db";
pub(crate) const CLAIM: &str = "data-db-0";

pub(crate) fn lines(file: &str) -> Vec<Value> {
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures/journals").join(file);
    std::fs::read_to_string(path).unwrap().lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

/// Each state of the job that has a journal, with the write that led to it.
pub(crate) fn steps(job: &str) -> Vec<(String, Store)> {
    steps_in(1, job)
}

/// The same for the release that introduced this format.
pub(crate) fn steps_in(format: u8, job: &str) -> Vec<(String, Store)> {
    let (mut objects, mut states) = (BTreeMap::new(), Vec::new());
    for step in lines(&format!("{format}/steps/{job}.jsonl")) {
        for object in step.items("/changed") {
            objects.insert(json!([object["kind"], object["metadata"]["name"]]).to_string(), object.clone());
        }
        step.items("/removed").iter().for_each(|key| drop(objects.remove(&key.to_string())));
        states.push((step["after"].to_string(), store_of(objects.values().cloned())));
    }
    states.retain(|(_, store)| store.get(Kind::ConfigMap, JOURNAL).is_some());
    states
}

/// The job's journal has just been written, and nothing else.
pub(crate) fn started(job: &str) -> Simulation {
    Simulation::new(steps(job).remove(0).1)
}

/// Adds the lab's nodes and classes, which the recordings leave out.
pub(crate) fn store_of(objects: impl IntoIterator<Item = Value>) -> Store {
    let mut store = Store::default();
    for object in objects {
        store.namespace = object.text("/metadata/namespace").unwrap_or(store.namespace);
        store.put(serde_json::from_value(object["kind"].clone()).unwrap(), object);
    }
    for name in ["node-a", "node-b"] {
        let labels = json!({"disk.lab.test/node": name, "local.lab.test/node": name, "topology.kubernetes.io/zone": "zone-1"});
        let status =
            json!({"conditions": [{"type": "Ready", "status": "True"}], "allocatable": {"pods": "110"}});
        store.put(Kind::Node, json!({"metadata": {"name": name, "labels": labels}, "status": status}));
    }
    let used = Vec::from_iter(
        store.all(Kind::PersistentVolumeClaim).filter_map(|it| it.text("/spec/storageClassName")),
    );
    for name in ["standard", "offline", "scarce"].map(String::from).into_iter().chain(used) {
        store.put(Kind::StorageClass, json!({"metadata": {"name": name}, "allowVolumeExpansion": true}));
    }
    store
}

impl Store {
    pub(crate) fn journal(&self) -> Value {
        serde_json::from_str(&self.get(Kind::ConfigMap, JOURNAL).unwrap().text("/data/journal.json").unwrap())
            .unwrap()
    }

    pub(crate) fn set_journal(&mut self, journal: &Value) {
        self.edit(Kind::ConfigMap, JOURNAL, json!({"data": {"journal.json": journal.to_string()}}));
    }

    /// The volume that the first replica had before the job.
    pub(crate) fn first_volume(&self) -> String {
        let volumes = self.changes.iter().map(|(_, change)| &change["object"]);
        let own = volumes.filter(|volume| volume.at("/spec/claimRef/name") == CLAIM);
        // Timestamps have whole seconds, and a rollback moves away from node-a.
        let first =
            own.min_by_key(|it| (it.time("/metadata/creationTimestamp"), !it.to_string().contains("node-a")));
        first.unwrap().text("/metadata/name").unwrap()
    }
}
