use serde_json::{Value, json};

use super::*;
use crate::fixtures::{OPERATION, World};
use crate::k8s::json::Json;
use crate::k8s::kind::Kind;
use crate::k8s::marks;
use crate::mover::report::{Failure, Fault, Outcome, Owner, Property, Report};

mod identity;
mod steps;

const SOURCE: &str = "data-db-0";
const TARGET: &str = "new";

/// A copy, and a cluster in which its steps are carried out.
struct Scene {
    copy: VolumeCopy,
    world: World,
}

fn workload(context: Value) -> Value {
    json!({
        "securityContext": context,
        "serviceAccountName": "db",
        "imagePullSecrets": [{"name": "registry"}],
        "tolerations": [{"key": "storage", "operator": "Exists"}],
        "nodeSelector": {"pool": "storage"},
        "volumes": [{"name": "data", "persistentVolumeClaim": {"claimName": SOURCE}}],
        "containers": [
            {"name": "metrics", "securityContext": {"runAsUser": 0}},
            {"name": "db", "volumeMounts": [{"name": "data"}]},
        ],
    })
}

fn state(state: Value) -> Value {
    json!({"containerStatuses": [{"name": "mover", "state": state}]})
}

fn running(ready: bool) -> Value {
    let mut status = state(json!({"running": {}}));
    status["phase"] = "Running".into();
    status["podIP"] = "fd00::7".into();
    status["conditions"] = json!([{"type": "Ready", "status": if ready { "True" } else { "False" }}]);
    status
}

fn ended(code: u8, reason: &str, message: &str) -> Value {
    state(json!({"terminated": {"exitCode": code, "reason": reason, "message": message}}))
}

fn reported(is_target_accepted: bool, outcome: Outcome) -> Value {
    let code = u8::from(matches!(outcome, Outcome::Failed(_)));
    ended(code, "", &json!(Report { is_target_accepted, outcome: Some(outcome) }).to_string())
}

fn copied() -> Value {
    reported(true, Outcome::Copied)
}

fn failed(failure: Failure) -> Value {
    reported(false, Outcome::Failed(failure))
}

fn fault(is_denied: bool) -> Fault {
    Fault { path: "/file".into(), cause: "the cause".into(), is_denied }
}

impl Scene {
    fn new(target_node: Option<&str>) -> Self {
        let copy = VolumeCopy {
            operation: OPERATION.into(),
            source: SOURCE.into(),
            mounted_source: SOURCE.into(),
            target: TARGET.into(),
            image: "mover:1".into(),
            workload: workload(json!({"runAsUser": 999, "fsGroup": 2000})),
            source_node: Some("node-a".into()),
            target_node: target_node.map(Into::into),
            is_deleted_first: false,
        };
        Self { copy, world: World::db(1).claim(TARGET, "5Gi") }
    }

    /// The live pass is done.
    fn ready(target_node: Option<&str>) -> Self {
        let mut scene = Self::new(target_node);
        if target_node.is_some() {
            assert_eq!(scene.step(Pass::Live), "create secret networkpolicy sender");
            scene.report("-sender", running(true));
        }
        scene.step(Pass::Live);
        scene.report("", running(true));
        assert_eq!(scene.step(Pass::Live), "done");
        scene
    }

    fn change(&mut self, change: impl FnOnce(World) -> World) {
        self.world = change(self.world.clone());
    }

    fn name(&self, suffix: &str) -> String {
        self.copy.progress_pod() + suffix
    }

    fn edit(&mut self, suffix: &str, patch: Value) {
        let name = self.name(suffix);
        self.change(|world| world.edit(Kind::Pod, &name, patch));
    }

    fn report(&mut self, suffix: &str, status: Value) {
        self.edit(suffix, json!({"status": null}));
        self.edit(suffix, json!({"status": status}));
    }

    fn stop_workload(&mut self) {
        self.change(|world| world.edit(Kind::Pod, "db-0", json!({"status": {"phase": "Succeeded"}})));
        self.copy.source_node = None;
    }

    /// Carries out the next step, and returns it in words.
    fn step(&mut self, pass: Pass) -> String {
        let words = match self.copy.next(&self.world.cluster(), pass, "secret") {
            CopyStep::Create(objects) => {
                objects.into_iter().fold("create".into(), |words, (kind, object)| {
                    let role = object.text("/metadata/labels/kubectl-volume.io~1mover");
                    self.change(|world| world.with(kind, &object.text("/metadata/name").unwrap(), object));
                    format!("{words} {}", role.unwrap_or_else(|| kind.to_string()))
                })
            }
            CopyStep::Patch { pod, patch } => {
                self.change(|world| world.edit(Kind::Pod, &pod.name, patch));
                format!("patch {}", pod.name)
            }
            CopyStep::Delete(pod) => {
                self.change(|world| world.without(Kind::Pod, &pod.name));
                format!("delete {}", pod.name)
            }
            CopyStep::GoBy(workload) => {
                self.copy.workload = workload;
                "change the identity".into()
            }
            CopyStep::Wait(what) => format!("wait for {what}"),
            CopyStep::Failed(note) => note.message,
            CopyStep::Done => "done".into(),
        };
        words.replace(&self.name(""), "copy")
    }

    fn objects(&self) -> Vec<Value> {
        self.copy.objects(&self.world.cluster()).into_iter().map(|(_, object)| object).collect()
    }

    fn facts(&self) -> String {
        self.copy.facts(&self.world.cluster()).join(" ")
    }
}
