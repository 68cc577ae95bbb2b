//! A small cluster as data, for the pure tests of planners and of the engine.

use serde_json::{Value, json};

use crate::jobs;
use crate::journal::Journal;
use crate::journal::goal::Goal;
use crate::journal::progress::Progress;
use crate::journal::record::Record;
use crate::k8s::cluster_state::ClusterState;
use crate::k8s::json::{self, Json};
use crate::k8s::kind::Kind;
use crate::k8s::target::{Target, Workload};
use crate::ops::next_step::next_step;
use crate::plan::Plan;
use crate::plan::inventory::Inventory;
use crate::plan::next::{Direction, Halt, Next};
use crate::plan::reason::Reason;
use crate::plan::step::Step;
use crate::render::page::{KubeContext, Page};

pub(crate) const NAMESPACE: &str = "shop";
pub(crate) const OPERATION: &str = "op-1";

#[derive(Clone, Default)]
pub(crate) struct World {
    objects: Vec<(Kind, Value)>,
}

pub(crate) fn db() -> Workload {
    Workload::new(NAMESPACE, Target::set("db"))
}

pub(crate) fn reference(set: &str, uid: &str) -> Value {
    json!({"apiVersion": "apps/v1", "kind": "StatefulSet", "name": set, "uid": uid, "controller": true})
}

fn storage(size: &str) -> Value {
    json!({"storageClassName": "standard", "resources": {"requests": {"storage": size}}})
}

impl World {
    /// The settled set `db`, with a template `data` of 10Gi.
    pub(crate) fn db(replicas: u64) -> Self {
        Self::default().set("db", replicas, &[("data", "10Gi")])
    }

    /// Adds an object. Its UID is `uid-NAME`.
    pub(crate) fn with(mut self, kind: Kind, name: &str, body: Value) -> Self {
        let mut object =
            json!({"metadata": {"name": name, "namespace": NAMESPACE, "uid": format!("uid-{name}")}});
        merge(&mut object, body);
        self.objects.push((kind, object));
        self
    }

    pub(crate) fn set(mut self, name: &str, replicas: u64, templates: &[(&str, &str)]) -> Self {
        let (revision, owners) = (format!("{name}-r1"), json!([reference(name, &format!("uid-{name}"))]));
        let pod_template = json!({"spec": {"containers": [{"name": "app", "image": "app:1"}]}});
        for ordinal in 0..replicas {
            let pod = format!("{name}-{ordinal}");
            let claims: Vec<_> = templates.iter().map(|(template, _)| format!("{template}-{pod}")).collect();
            for (claim, (_, size)) in claims.iter().zip(templates) {
                self = self.claim(claim, size).edit(
                    Kind::PersistentVolumeClaim,
                    claim,
                    json!({"metadata": {"labels": {"app": name}}}),
                );
            }
            let meta = json!({"labels": {"app": name, "controller-revision-hash": revision}, "ownerReferences": owners});
            self = self.pod(&pod, &claims).edit(Kind::Pod, &pod, json!({"metadata": meta}));
        }
        let templates =
            templates.iter().map(|(name, size)| json!({"metadata": {"name": name}, "spec": storage(size)}));
        let history = json!({"metadata": {"labels": {"app": name}, "ownerReferences": owners}, "data": {"spec": {"template": pod_template}}});
        let set = json!({
            "metadata": {"generation": 1},
            "spec": {
                "replicas": replicas,
                "selector": {"matchLabels": {"app": name}},
                "template": pod_template,
                "updateStrategy": {"type": "RollingUpdate"},
                "volumeClaimTemplates": templates.collect::<Value>(),
            },
            "status": {"observedGeneration": 1, "currentRevision": revision, "updateRevision": revision},
        });
        self.with(Kind::ControllerRevision, &revision, history).with(Kind::StatefulSet, name, set)
    }

    /// A bound claim, and its volume `pv-NAME`.
    pub(crate) fn claim(self, name: &str, size: &str) -> Self {
        let volume = format!("pv-{name}");
        let mut claim =
            json!({"spec": storage(size), "status": {"phase": "Bound", "capacity": {"storage": size}}});
        claim["spec"]["volumeName"] = json!(volume);
        let spec = json!({
            "capacity": {"storage": size},
            "csi": {"driver": "disk.test"},
            "persistentVolumeReclaimPolicy": "Delete",
            "claimRef": {"namespace": NAMESPACE, "name": name, "uid": format!("uid-{name}")},
        });
        let bound = json!({"spec": spec, "status": {"phase": "Bound"}});
        self.with(Kind::PersistentVolumeClaim, name, claim).with(Kind::PersistentVolume, &volume, bound)
    }

    /// A ready pod that mounts these claims.
    pub(crate) fn pod(self, name: &str, claims: &[String]) -> Self {
        let volumes =
            claims.iter().map(|claim| json!({"name": claim, "persistentVolumeClaim": {"claimName": claim}}));
        let mounts: Value =
            claims.iter().map(|claim| json!({"name": claim, "mountPath": format!("/{claim}")})).collect();
        let spec = json!({"nodeName": "node-a", "volumes": volumes.collect::<Value>(), "containers": [{"name": "app", "volumeMounts": mounts}]});
        let status = json!({"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]});
        self.with(Kind::Pod, name, json!({"spec": spec, "status": status}))
    }

    /// Applies a merge patch.
    pub(crate) fn edit(mut self, kind: Kind, name: &str, patch: Value) -> Self {
        let found =
            self.objects.iter_mut().find(|(k, object)| *k == kind && object.at("/metadata/name") == name);
        merge(&mut found.unwrap_or_else(|| panic!("no {kind}/{name}")).1, patch);
        self
    }

    pub(crate) fn edit_set(self, patch: Value) -> Self {
        self.edit(Kind::StatefulSet, "db", patch)
    }

    pub(crate) fn without(mut self, kind: Kind, name: &str) -> Self {
        self.objects.retain(|(k, object)| *k != kind || object.at("/metadata/name") != name);
        self
    }

    pub(crate) fn requested(self, claim: &str, size: &str) -> Self {
        self.edit(Kind::PersistentVolumeClaim, claim, json!({"spec": storage(size)}))
    }

    /// The claim requests `size`, and the resizer has got to `stage` with it.
    pub(crate) fn expanding(self, claim: &str, size: &str, stage: &str) -> Self {
        let status =
            json!({"allocatedResources": {"storage": size}, "allocatedResourceStatuses": {"storage": stage}});
        self.requested(claim, size).edit(Kind::PersistentVolumeClaim, claim, json!({"status": status}))
    }

    /// `code` is the driver's gRPC code, recorded in the condition with this name.
    pub(crate) fn failing(self, claim: &str, condition: &str, code: &str, words: &str) -> Self {
        let message = format!("failed to expand pvc with rpc error: code = {code} desc = {words}");
        let conditions = json!([{"type": condition, "status": "True", "message": message}]);
        self.edit(Kind::PersistentVolumeClaim, claim, json!({"status": {"conditions": conditions}}))
    }

    pub(crate) fn rejected(self, claim: &str, size: &str) -> Self {
        let world = self.expanding(claim, size, "ControllerResizeInfeasible");
        world.failing(claim, "ControllerResizeError", "OutOfRange", "too large")
    }

    pub(crate) fn grown(self, claim: &str, size: &str) -> Self {
        let status =
            json!({"capacity": {"storage": size}, "allocatedResourceStatuses": null, "conditions": null});
        self.requested(claim, size).edit(Kind::PersistentVolumeClaim, claim, json!({"status": status}))
    }

    /// The pod's container has ended as `ended` says, and is now `terminated`, `waiting` or `running`.
    pub(crate) fn crashed(self, pod: &str, state: &str, ended: Value) -> Self {
        let container = match state {
            "terminated" => json!({"name": "app", "state": {"terminated": ended}}),
            _ => json!({"name": "app", "state": {state: {}}, "lastState": {"terminated": ended}}),
        };
        self.edit(Kind::Pod, pod, json!({"status": {"containerStatuses": [container]}}))
    }

    pub(crate) fn warning(self, about: &str, reason: &str, message: &str) -> Self {
        let name = format!("event-{}", self.objects.len());
        self.with(
            Kind::Event,
            &name,
            json!({"involvedObject": {"uid": format!("uid-{about}")}, "reason": reason, "message": message}),
        )
    }

    pub(crate) fn journal(self, journal: &Journal) -> Self {
        let config_map = Record::config_map(journal);
        self.with(Kind::ConfigMap, "journal", config_map)
    }

    pub(crate) fn all(&self, kind: Kind) -> Vec<Value> {
        self.objects.iter().filter(|(k, _)| *k == kind).map(|(_, object)| object.clone()).collect()
    }

    pub(crate) fn inventory(&self) -> Inventory {
        let mut inventory = Inventory { cluster: ClusterState::new(NAMESPACE), ..Inventory::default() };
        for (kind, object) in &self.objects {
            match kind {
                Kind::ConfigMap => inventory.records.push(Record::of(object)),
                _ => inventory.cluster.insert(*kind, object.clone()),
            }
        }
        inventory
    }

    pub(crate) fn cluster(&self) -> ClusterState {
        self.inventory().cluster
    }
}

fn merge(object: &mut Value, patch: Value) {
    let Value::Object(fields) = patch else { return *object = patch };
    for (key, value) in fields {
        if value.is_null() {
            json::remove(object, "", &[&key]);
        } else {
            let mut merged = object.get(&key).cloned().unwrap_or_else(|| json!({}));
            merge(&mut merged, value);
            json::put(object, &[&key], merged);
        }
    }
}

/// The journal that a run of this plan starts with.
pub(crate) fn journal_of(plan: &Plan) -> Journal {
    let goal: Goal = plan.goal().unwrap().clone();
    Journal {
        format_version: crate::journal::FORMAT_VERSION,
        id: OPERATION.into(),
        workload: plan.workload.clone(),
        started_by: "root@laptop".into(),
        started_at: "2026-01-02T03:04:05Z".parse().unwrap(),
        writer: "root@laptop (1)".into(),
        goal,
        progress: Progress::default(),
    }
}

pub(crate) fn shown(plan: &Plan) -> String {
    let mut page = Page::default();
    crate::render::plan::write(&mut page, plan, &KubeContext::default());
    page.text().to_owned()
}

pub(crate) fn reasons(plan: &Plan) -> Vec<Reason> {
    plan.blockers.iter().map(|blocker| blocker.reason).collect()
}

/// The decision in a few words, with each period of quiet that it waits out first.
pub(crate) fn decide(world: &World, journal: &Journal, direction: Direction) -> String {
    fn words(next: Next) -> String {
        match next {
            Next::Do(steps) => steps.iter().map(Step::to_string).collect::<Vec<_>>().join("; "),
            Next::Record(_) => "record".into(),
            Next::Wait(what) => format!("wait for {what}"),
            Next::Follow(what) => format!("follow {what}"),
            Next::Once { period, then, .. } => format!("after {period:?} {}", words(*then)),
            Next::Stop(Halt::Failed(note)) => format!("fail: {}", note.message),
            Next::Stop(Halt::Paused(note)) => format!("pause: {}", note.message),
            Next::Done => "done".into(),
        }
    }
    words(next_step(jobs::of(journal.goal.job), &world.cluster(), journal, direction))
}

pub(crate) fn forward(world: &World, journal: &Journal) -> String {
    decide(world, journal, Direction::Forward)
}
