//! The controllers, which here act at once. Each does only what decides whether a volume survives.

use serde_json::{Value, json};

use super::store::Store;
use crate::k8s::claim::{Claim, PROTECTION, SELECTED_NODE};
use crate::k8s::cluster_state::ClusterState;
use crate::k8s::json::Json;
use crate::k8s::kind::Kind::{self, PersistentVolume, PersistentVolumeClaim, StatefulSet};
use crate::k8s::meta::Meta;
use crate::k8s::patches;
use crate::k8s::set::Set;
use crate::k8s::size::Size;
use crate::k8s::storage::{ReclaimPolicy, Volume};

/// A journal can be edited to ask for any number of replicas.
const MOST_REPLICAS: usize = 4;

pub(crate) fn settle(store: &mut Store) {
    let controllers: [fn(&mut Store, &ClusterState); 8] =
        [collect_garbage, sync_volumes, sync_claims, resize, sync_sets, run_pods, run_movers, take_snapshots];
    let mut cluster = store.cluster();
    for _ in 0..50 {
        let start = store.version();
        for controller in controllers {
            let before = store.version();
            controller(store, &cluster);
            if store.version() != before {
                cluster = store.cluster();
            }
        }
        if store.version() == start {
            return;
        }
    }
    panic!("the controllers do not settle: {:#}", store.changes[store.changes.len() - 1].1);
}

fn collect_garbage(store: &mut Store, now: &ClusterState) {
    for set in now.sets.values().filter(|set| set.meta.has_finalizer("orphan")) {
        let _ = store.delete(StatefulSet, set.name(), &json!({"propagationPolicy": "Orphan"}));
        store.edit(StatefulSet, set.name(), patches::without_finalizer(&set.meta, "orphan"));
    }
    let is_orphan = |object: &Value| {
        let owners = object.items("/metadata/ownerReferences");
        let is_missing = |owner: &Value| {
            let Ok(kind) = serde_json::from_value(owner["kind"].clone()) else { return false };
            store
                .get(kind, owner["name"].as_str().unwrap_or_default())
                .is_none_or(|it| *it.at("/metadata/uid") != owner["uid"])
        };
        !owners.is_empty() && owners.iter().all(is_missing)
    };
    let orphans: Vec<_> = store
        .kinds_and_objects()
        .filter(|(_, it)| is_orphan(it))
        .map(|(kind, it)| (kind, Meta::of(it).name))
        .collect();
    for (kind, name) in orphans {
        store.remove(kind, &name);
    }
}

fn sync_volumes(store: &mut Store, now: &ClusterState) {
    for (name, volume) in &now.volumes {
        if store.lagging.as_ref() == Some(name) {
            continue;
        }
        let phase = match volume.claim_uid() {
            None => "Available",
            Some(uid) if now.claims.values().any(|claim| claim.meta.uid == uid) => "Bound",
            Some(_) => "Released",
        };
        store.edit(PersistentVolume, name, json!({"status": {"phase": phase}}));
        if phase == "Released" && volume.policy == ReclaimPolicy::Delete {
            store.edit(PersistentVolume, name, json!({"metadata": {"finalizers": null}}));
            store.remove(PersistentVolume, name);
            store.erased.push(name.clone());
        }
    }
}

fn sync_claims(store: &mut Store, now: &ClusterState) {
    for (name, claim) in &now.claims {
        if claim.meta.terminating && now.users(name).all(|pod| pod.node.is_none()) {
            store.edit(PersistentVolumeClaim, name, patches::without_finalizer(&claim.meta, PROTECTION));
        } else if claim.meta.annotation("pv.kubernetes.io/bind-completed").is_some() {
            match now.volume_of(claim).filter(|volume| volume.claim_uid() == Some(&claim.meta.uid)) {
                Some(volume) if !claim.bound => bind(store, claim, volume),
                Some(_) => {}
                None => store.edit(
                    PersistentVolumeClaim,
                    name,
                    json!({"status": {"phase": "Lost", "capacity": null}}),
                ),
            }
        } else if let Some(volume) = now.volumes.values().find(|volume| is_waiting_for(now, volume, claim)) {
            bind(store, claim, volume);
        } else if let Some(node) = claim.selected_node().filter(|_| claim.volume.is_none())
            && (claim.class.as_deref(), node) != (Some("scarce"), "node-a")
        {
            let term = json!({"matchExpressions": [{"key": "disk.lab.test/node", "operator": "In", "values": [node]}]});
            let volume = json!({
                "metadata": {"name": format!("pvc-{}", claim.meta.uid), "annotations": {"pv.kubernetes.io/provisioned-by": "lab"}},
                "spec": {
                    "capacity": {"storage": claim.request},
                    "persistentVolumeReclaimPolicy": "Delete",
                    "nodeAffinity": {"required": {"nodeSelectorTerms": [term]}},
                },
            });
            store
                .create(PersistentVolume, volume)
                .into_iter()
                .for_each(|volume| bind(store, claim, &Volume::of(volume)));
        }
    }
}

fn is_waiting_for(now: &ClusterState, volume: &Volume, claim: &Claim) -> bool {
    volume.is_reserved_for(&now.namespace, claim.name())
        && volume.claim_uid().is_none_or(|uid| uid == claim.meta.uid)
        && volume.size >= claim.request
        && claim.volume.as_ref().is_none_or(|name| *name == volume.meta.name)
}

fn bind(store: &mut Store, claim: &Claim, volume: &Volume) {
    let reference = json!({"namespace": store.namespace, "name": claim.name(), "uid": claim.meta.uid});
    store.edit(
        PersistentVolume,
        &volume.meta.name,
        json!({"spec": {"claimRef": reference}, "status": {"phase": "Bound"}}),
    );
    let bound = json!({
        "metadata": {"annotations": {"pv.kubernetes.io/bind-completed": "yes"}},
        "spec": {"volumeName": volume.meta.name},
        "status": {"phase": "Bound", "capacity": {"storage": volume.size}},
    });
    store.edit(PersistentVolumeClaim, claim.name(), bound);
}

/// The classes behave as the lab's classes of the same names do.
fn resize(store: &mut Store, now: &ClusterState) {
    for claim in now.claims.values().filter(|claim| claim.bound && claim.request > claim.capacity) {
        let (size, is_used) = (claim.request, now.users(claim.name()).any(|pod| pod.running));
        let refusal = match claim.class.as_deref() {
            _ if size > Size::gi(100) => Some(("ControllerResizeInfeasible", "OutOfRange desc = no")),
            Some("broken") => Some(("ControllerResizeInProgress", "Internal desc = no")),
            Some("offline") if is_used => {
                Some(("ControllerResizeInProgress", "FailedPrecondition desc = the volume is in use"))
            }
            _ => None,
        };
        let mut status = match refusal {
            Some((stage, error)) => {
                let error = json!({"type": "ControllerResizeError", "status": "True", "message": format!("rpc error: code = {error}")});
                json!({"allocatedResourceStatuses": {"storage": stage}, "conditions": [error]})
            }
            None => {
                store.edit(
                    PersistentVolume,
                    claim.volume.as_ref().unwrap(),
                    json!({"spec": {"capacity": {"storage": size}}}),
                );
                json!({"allocatedResourceStatuses": null, "conditions": null, "capacity": {"storage": size}})
            }
        };
        status["allocatedResources"] = json!({"storage": size});
        store.edit(PersistentVolumeClaim, claim.name(), json!({"status": status}));
    }
}

fn sync_sets(store: &mut Store, now: &ClusterState) {
    for set in now.sets.values().filter(|set| !set.meta.terminating) {
        let owner = json!({"apiVersion": "apps/v1", "kind": "StatefulSet", "name": set.name(), "uid": set.meta.uid, "controller": true});
        let owned = json!({"metadata": {"ownerReferences": [owner]}});
        let Some(revision) = now.revisions_of(set).next().map(|revision| &revision.meta.name) else {
            continue;
        };
        store.edit(Kind::ControllerRevision, revision, owned.clone());
        let status = json!({"observedGeneration": set.meta.generation, "currentRevision": revision, "updateRevision": revision});
        store.edit(StatefulSet, set.name(), json!({"status": status}));
        for (ordinal, pod) in now.pods_of(set).filter(|(_, pod)| !pod.meta.terminating) {
            store.edit(Kind::Pod, pod.name(), owned.clone());
            if !set.ordinals.contains(&ordinal) {
                store.remove(Kind::Pod, pod.name());
                // The real controller reads the policy again when the pod has gone, by when a swap has
                // restored it.
                pod.claims.iter().for_each(|used| store.remove(PersistentVolumeClaim, &used.claim));
            }
        }
        for ordinal in
            set.ordinals.clone().take(MOST_REPLICAS).filter(|at| !now.pods.contains_key(&set.pod_name(*at)))
        {
            create_replica(store, set, ordinal, revision, &owned);
        }
    }
}

fn create_replica(store: &mut Store, set: &Set, ordinal: u64, revision: &str, owned: &Value) {
    let mut volumes = Vec::new();
    for (template, raw) in set.templates.iter().zip(set.raw.items("/spec/volumeClaimTemplates")) {
        let name = set.claim_name(&template.name, ordinal);
        if store.get(PersistentVolumeClaim, &name).is_some_and(|claim| Meta::of(claim).terminating) {
            return;
        }
        let _ = store.create(PersistentVolumeClaim, json!({"metadata": {"name": name}, "spec": raw["spec"]}));
        volumes.push(json!({"name": template.name, "persistentVolumeClaim": {"claimName": name}}));
    }
    let mut pod = set.raw.at("/spec/template").clone();
    let meta = json!({"name": set.pod_name(ordinal), "labels": {"controller-revision-hash": revision}});
    json_patch::merge(&mut pod, &json!({"metadata": meta, "spec": {"volumes": volumes}}));
    json_patch::merge(&mut pod, owned);
    let _ = store.create(Kind::Pod, pod);
}

/// The scheduler and the kubelets.
fn run_pods(store: &mut Store, now: &ClusterState) {
    for (name, pod) in now.pods.iter().filter(|(_, pod)| !pod.ended) {
        let claims = now.claims_of(pod);
        let reaches = |node: &&_| {
            claims
                .iter()
                .filter_map(|claim| now.volume_of(claim))
                .all(|volume| crate::k8s::node::Node::reaches(node, volume))
        };
        let node = now.nodes.values().find(reaches).filter(|_| claims.len() == pod.claims.len());
        if pod.meta.terminating {
            store.edit(Kind::Pod, name, json!({"status": {"phase": "Failed", "conditions": null}}));
        } else if let Some(node) = node.filter(|_| !pod.ready && claims.iter().all(|claim| claim.bound)) {
            let status = json!({"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]});
            store.edit(
                Kind::Pod,
                name,
                json!({"spec": {"nodeName": pod.node.as_deref().unwrap_or(node.name())}, "status": status}),
            );
        } else if let Some(node) = node {
            for claim in
                claims.iter().filter(|claim| claim.volume.is_none() && claim.selected_node().is_none())
            {
                store.edit(
                    PersistentVolumeClaim,
                    claim.name(),
                    patches::annotation(SELECTED_NODE, Some(node.name())),
                );
            }
        }
    }
}

/// A mover makes its live pass at once, and its last pass when it is asked.
fn run_movers(store: &mut Store, now: &ClusterState) {
    for (name, pod) in now.pods.iter().filter(|(_, pod)| pod.running && !pod.meta.terminating) {
        let Some(role) = pod.meta.label("kubectl-volume.io/mover") else { continue };
        let outcome = match role {
            "checker" => Some("Checked"),
            "sender" => None,
            _ => pod.meta.annotation("kubectl-volume.io/last-pass").map(|_| "Copied"),
        };
        let mut status = json!({"podIP": "10.0.0.1", "containerStatuses": [{"name": "mover", "started": true, "state": {"running": {}}}]});
        if let Some(outcome) = outcome {
            let message = json!({"isTargetAccepted": role != "checker", "outcome": outcome}).to_string();
            status["containerStatuses"][0]["state"] =
                json!({"terminated": {"exitCode": 0, "message": message}});
            (status["phase"], status["conditions"]) = (json!("Succeeded"), Value::Null);
        }
        store.edit(Kind::Pod, name, json!({"status": status}));
    }
}

fn take_snapshots(store: &mut Store, now: &ClusterState) {
    for (name, snapshot) in &now.snapshots {
        store.edit(Kind::VolumeSnapshot, name, json!({"status": {"readyToUse": true}}));
        if let Some(claim) = snapshot.claim.as_ref().and_then(|claim| now.claims.get(claim)) {
            let patch = patches::without_finalizer(
                &claim.meta,
                "snapshot.storage.kubernetes.io/pvc-as-source-protection",
            );
            store.edit(PersistentVolumeClaim, claim.name(), patch);
        }
    }
}
