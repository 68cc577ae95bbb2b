//! The promises at the end of a history, checked from the cluster alone. It shares no code with the product.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use lab::{Disk, History, Namespace, eventually};
use serde_json::{Value, json};

use super::scene::{Scene, Start};
use crate::support::*;
use crate::sweep::checker::without_changes;
use crate::sweep::operation::Operation;

/// How long the controllers and the watches may take to catch up. A real violation does not pass.
const LAG: Duration = Duration::from_secs(10);

pub struct Judge {
    ns: Namespace,
    start: Start,
    set: Value,
    first_disk: Disk,
    pods: History,
    claims: History,
}

/// A pod ran with this volume, so the volume may hold data.
struct Mount {
    pod: String,
    claim: String,
    volume: String,
}

impl Judge {
    pub fn watch(ns: &Namespace, start: Start) -> Self {
        let (set, first_disk) = (ns.get("statefulset", "db"), ns.disk("data-db-0"));
        Self { ns: ns.clone(), start, set, first_disk, pods: ns.history("pods"), claims: ns.history("pvc") }
    }

    /// Every volume that a claim has named.
    pub fn volumes(&self) -> BTreeSet<String> {
        let claims = self.claims.versions();
        claims.iter().map(volume_name).filter(|volume| !volume.is_empty()).map(str::to_owned).collect()
    }

    /// Empty if every promise holds. `replicas` are the counts that the set may have.
    pub fn verdict(&self, replicas: &[u64]) -> Vec<String> {
        let found = self.lasting_violations(replicas);
        // Nobody has asked for the rollback of a replica that is stuck again.
        if !found.is_empty() || self.start.is_rollback() {
            return found;
        }
        // The StatefulSet controller gives up on a replica whose old claim is still being deleted, and does
        // not watch claims.
        eventually("no claim is being deleted", || {
            self.ns.list("pvc").iter().all(|claim| claim["metadata"]["deletionTimestamp"].is_null())
        });
        self.ns.patch(
            "statefulset",
            "db",
            json!({"metadata": {"annotations": {"lab.test/look-again": "now"}}}),
        );
        self.ns.await_ready("db");
        self.lasting_violations(replicas)
    }

    fn lasting_violations(&self, replicas: &[u64]) -> Vec<String> {
        let start = Instant::now();
        loop {
            let found =
                [leftovers(&self.ns), self.of_set(replicas), self.of_volumes(), self.of_data()].concat();
            if found.is_empty() || start.elapsed() > LAG {
                return found;
            }
            std::thread::sleep(LAG / 20);
        }
    }

    fn of_set(&self, replicas: &[u64]) -> Vec<String> {
        let Some(set) = self.ns.try_get("statefulset", "db").filter(|set| !is_terminating(set)) else {
            return vec!["the set is gone".into()];
        };
        let mut found = Vec::new();
        if own_spec(&set, self.start) != own_spec(&self.set, self.start) {
            found.push(format!("the set's spec has changed to {}", set["spec"]));
        }
        if !replicas.iter().any(|count| set["spec"]["replicas"] == *count) {
            found.push(format!("the set has {} replicas, not {replicas:?}", set["spec"]["replicas"]));
        }
        found
    }

    fn of_volumes(&self) -> Vec<String> {
        let mut found = Vec::new();
        for volume in self.volumes().iter().filter_map(|volume| self.ns.try_get("pv", volume)) {
            let marks = json!([volume["metadata"]["labels"], volume["metadata"]["annotations"]]).to_string();
            let is_bound = volume["status"]["phase"] == "Bound";
            if marks.contains(if is_bound { "kubectl-volume" } else { "\"kubectl-volume.io/operation\"" }) {
                found.push(format!("pv/{} is still marked: {marks}", name(&volume)));
            }
            let was_retained = self.start == Start::Reconnect && name(&volume) == self.first_disk.id();
            if is_bound && policy(&volume) != if was_retained { "Retain" } else { "Delete" } {
                found.push(format!("pv/{} is bound, and its reclaim policy is not back", name(&volume)));
            }
        }
        found
    }

    fn of_data(&self) -> Vec<String> {
        let claims = self.claims.versions();
        let mut mounts = mounts(&self.pods.versions(), &claims);
        // A mover's own volume is only a copy.
        mounts.retain(|mount| mount.pod.starts_with("db-") || mount.pod.starts_with("debug-"));
        mounts.retain(|mount| !went_with_its_replica(&claims, &mount.volume));
        let mut found = BTreeSet::new();
        for Mount { pod, volume, .. } in &mounts {
            if !self.is_kept(volume) {
                found.insert(format!("pv/{volume} is lost, although pod/{pod} had mounted it"));
            }
        }
        let first = self.first_disk.id();
        let may_go = self.start == Start::RollbackAndDelete || went_with_its_replica(&claims, first);
        if !(may_go || self.first_disk.exists() && self.is_kept(first)) {
            found.insert(format!("the first disk, {first}, is lost"));
        }
        // A replica's own volume is the first that it ran with.
        let mut judged = BTreeSet::new();
        let own = mounts.iter().filter(|mount| mount.pod.starts_with("db-") && judged.insert(&mount.claim));
        for Mount { claim, volume, .. } in own {
            let volume = self.successor(&claims, claim, volume);
            if went_with_its_replica(&claims, volume) {
                continue;
            }
            if !self.ns.try_get("pvc", claim).is_some_and(|claim| self.holds(&claim, volume)) {
                found.insert(format!("pvc/{claim} is not safely bound to its own volume, pv/{volume}"));
            }
        }
        found.into_iter().collect()
    }

    /// Follows a claim through the volumes that the operation may give it. A copy must have every write that its
    /// source has ever had.
    fn successor<'a>(&self, claims: &'a [Value], claim: &str, volume: &'a str) -> &'a str {
        let named = claims.iter().filter(|it| name(it) == claim).map(volume_name);
        let files = claims.iter().rfind(|it| name(it) == "files").map(volume_name);
        let (mut own, mut had) = (volume, vec![volume]);
        for next in named.clone().skip_while(|it| *it != volume).filter(|it| !it.is_empty()) {
            let [old, new] = [own, next].map(|volume| self.ns.lab().disk(volume));
            let is_meant = match self.start {
                // A disk that is gone must have gone with its replica, which the caller checks.
                Start::Migrate => old.exists() && (!new.exists() || new.writes().starts_with(&old.writes())),
                Start::Restore => {
                    !new.exists()
                        || new.restored_from().is_some_and(|from| named.clone().any(|had| had == from))
                }
                Start::Rename => Some(next) == files,
                // The scene has put the claim on its second volume.
                Start::Reconnect => claim == "data-db-0" && (next == volume || had.len() == 1),
                _ => false,
            };
            if is_meant && next != own {
                own = next;
                had.push(next);
            }
        }
        own
    }

    /// The volume is neither gone nor about to go.
    fn is_kept(&self, volume: &str) -> bool {
        self.ns.try_get("pv", volume).is_some_and(|volume| {
            let claim = self.ns.try_get("pvc", text(&volume, "/spec/claimRef/name"));
            let is_held = claim.is_some_and(|claim| self.holds(&claim, name(&volume)));
            !is_terminating(&volume) && (policy(&volume) == "Retain" || is_held)
        })
    }

    /// The two name each other, and the garbage collector has no reason to take the claim.
    fn holds(&self, claim: &Value, volume: &str) -> bool {
        let exists = |owner: &Value| {
            let live = self.ns.try_get(text(owner, "/kind"), text(owner, "/name"));
            live.is_some_and(|live| uid(&live) == text(owner, "/uid"))
        };
        volume_name(claim) == volume
            && claim["status"]["phase"] == "Bound"
            && !is_terminating(claim)
            && owners(claim).all(exists)
            && self.ns.try_get("pv", volume).is_some_and(|pv| text(&pv, "/spec/claimRef/uid") == uid(claim))
    }
}

/// Oldest first. The lab has one etcd, so the versions of pods and claims can be compared.
fn mounts(pods: &[Value], claims: &[Value]) -> Vec<Mount> {
    let version = |object: &Value| text(object, "/metadata/resourceVersion").parse::<u64>().unwrap();
    let mut seen = BTreeSet::new();
    let started = pods.iter().filter(|pod| pod["status"]["phase"] == "Running" && seen.insert(uid(pod)));
    let mut mounts = Vec::new();
    for pod in started {
        for source in pod["spec"]["volumes"].as_array().into_iter().flatten() {
            let claim = text(source, "/persistentVolumeClaim/claimName");
            let bound = || claims.iter().filter(|it| name(it) == claim && !volume_name(it).is_empty());
            // The record of a claim can begin after its pod's start.
            if let Some(then) = bound().rfind(|it| version(it) < version(pod)).or(bound().next()) {
                mounts.push(Mount {
                    pod: name(pod).into(),
                    claim: claim.into(),
                    volume: volume_name(then).into(),
                });
            }
        }
    }
    mounts
}

/// Under `whenScaled: Delete`, the controller hands a claim to the pod that it is about to remove.
fn went_with_its_replica(claims: &[Value], volume: &str) -> bool {
    let last = claims.iter().rfind(|claim| volume_name(claim) == volume);
    last.is_some_and(|claim| owners(claim).any(|owner| owner["kind"] == "Pod"))
}

/// Leaves out what the operations and the actors mean to change.
fn own_spec(set: &Value, start: Start) -> Value {
    let mut spec =
        without_changes(set, if start == Start::Apply { Operation::Apply } else { Operation::Resize });
    spec["replicas"].take();
    spec
}

fn owners(object: &Value) -> impl Iterator<Item = &Value> {
    object["metadata"]["ownerReferences"].as_array().into_iter().flatten()
}

fn is_terminating(object: &Value) -> bool {
    !object["metadata"]["deletionTimestamp"].is_null()
}

fn volume_name(claim: &Value) -> &str {
    text(claim, "/spec/volumeName")
}

fn policy(volume: &Value) -> &str {
    text(volume, "/spec/persistentVolumeReclaimPolicy")
}

#[test]
fn the_judge_notices_each_kind_of_damage() {
    let scene = Scene { start: Start::Resize, replicas: 2, when_scaled: lab::Retention::Retain };
    let ns = scene.create();
    let judge = Judge::watch(&ns, scene.start);
    assert_eq!(judge.verdict(&[2]), [""; 0]);

    let retained = json!({"spec": {"persistentVolumeReclaimPolicy": "Retain"}});
    let marked = json!({"metadata": {"annotations": {"kubectl-volume.io/operation": "1"}}});
    for patch in [retained, marked] {
        ns.patch("pv", name(&volume_of(&ns, "data-db-0")), patch);
    }
    ns.patch("statefulset", "db", json!({"spec": {"minReadySeconds": 1, "replicas": 1}}));
    ns.wait_gone("pod", "db-1");
    ns.delete("pvc", "data-db-1");

    let verdict = judge.verdict(&[2]).join("; ");
    for damage in [
        "spec has changed",
        "has 1 replicas",
        "is still marked",
        "policy is not back",
        "although pod/db-1 had mounted it",
        "pvc/data-db-1 is not safely bound",
    ] {
        assert!(verdict.contains(damage), "{damage:?} is missing from: {verdict}");
    }
}
