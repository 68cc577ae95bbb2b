use std::time::Duration;

use serde_json::{Value, json};

use super::*;
use crate::fixtures::{OPERATION, World};
use crate::k8s::json::Json;
use crate::k8s::kind::Kind;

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

impl Scene {
    fn new(target_node: Option<&str>) -> Self {
        let copy = VolumeCopy {
            operation: OPERATION.into(),
            source: SOURCE.into(),
            target: TARGET.into(),
            image: "rsync:1".into(),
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
                "change the user".into()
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

#[test]
fn one_pod_makes_both_passes_on_one_node() {
    let mut scene = Scene::new(Some("node-a"));
    assert_eq!(scene.step(Pass::Live), "create copier");
    assert_eq!(scene.step(Pass::Live), "wait for pod/copy to start");
    scene.report("", running(false));
    assert_eq!(scene.step(Pass::Live), "wait for the copy of pvc/data-db-0");
    scene.report("", running(true));
    assert_eq!(scene.step(Pass::Live), "done");
    assert_eq!(scene.step(Pass::Last), "wait for pod/db-0 to stop using pvc/data-db-0");
    scene.stop_workload();
    assert_eq!(scene.step(Pass::Last), "patch copy");
    assert_eq!(scene.step(Pass::Last), "wait for the last pass over pvc/data-db-0");
    scene.report("", ended(0, "Completed", "copied\n"));
    assert_eq!(scene.step(Pass::Last), "done");

    let cluster = scene.world.cluster();
    assert_eq!(scene.copy.pods(&cluster).len(), 1);
    assert_eq!(cluster.pods.values().filter(|pod| is_mover(pod)).count(), 1);
}

#[test]
fn only_a_pass_that_was_asked_for_and_reported_is_done() {
    for (is_asked, status) in [
        (false, ended(0, "Completed", "copied")),
        (true, ended(0, "Completed", "")),
        (true, ended(143, "Error", "copied")),
    ] {
        let mut scene = Scene::ready(None);
        scene.stop_workload();
        if is_asked {
            scene.step(Pass::Last);
        }
        scene.report("", status);
        assert!(scene.step(Pass::Last).starts_with("pod/copy ended before the copy was complete"));
    }
}

#[test]
fn a_last_pass_is_void_once_the_workload_is_back() {
    for pass in [Pass::Live, Pass::Last] {
        let mut scene = Scene::ready(None);
        scene.stop_workload();
        scene.step(Pass::Last);
        scene.report("", ended(0, "Completed", "copied"));
        scene.change(|world| world.pod("debug", &[SOURCE.into()]));
        assert_eq!(scene.step(pass), "delete copy");
    }
}

#[test]
fn a_mover_that_is_being_deleted_or_is_on_the_wrong_node_does_not_count() {
    let mut scene = Scene::ready(None);
    scene.edit("", json!({"spec": {"nodeName": "node-b"}}));
    assert_eq!(scene.step(Pass::Live), "delete copy");

    let mut scene = Scene::ready(None);
    scene.edit("", json!({"metadata": {"deletionTimestamp": "2026-01-01T00:00:00Z"}}));
    assert_eq!(scene.step(Pass::Live), "wait for pod/copy to be deleted");
}

#[test]
fn a_receiver_has_its_senders_address_and_goes_when_that_sender_does() {
    let mut scene = Scene::ready(Some("node-b"));
    let receiver = scene.world.all(Kind::Pod).pop().unwrap();
    assert!(
        receiver
            .items("/spec/containers/0/env")
            .contains(&json!({"name": "SENDER", "value": "[fd00::7]:8730"}))
    );

    scene.edit("-sender", json!({"metadata": {"uid": "another"}}));
    assert_eq!([scene.step(Pass::Live), scene.step(Pass::Live)], ["delete copy", "create receiver"]);
    scene.report("", running(true));
    scene.report("-sender", ended(137, "OOMKilled", ""));
    assert!(scene.step(Pass::Live).starts_with("pod/copy-sender needed more than its 1Gi of memory"));
}

#[test]
fn the_target_owns_every_object_and_the_policy_admits_only_the_receiver() {
    let mut scene = Scene::new(Some("node-b"));
    let [secret, policy, sender, receiver] = &scene.objects()[..] else { panic!() };
    for object in [secret, policy, sender, receiver] {
        assert_eq!(object.at("/metadata/ownerReferences/0/uid"), "uid-new");
    }
    let selected = |pointer| {
        let selects =
            |pod: &Value| crate::k8s::meta::selects(policy.at(pointer), &pod.text_map("/metadata/labels"));
        [sender, receiver].map(selects)
    };
    assert_eq!(selected("/spec/podSelector"), [true, true]);
    assert_eq!(selected("/spec/ingress/0/from/0/podSelector"), [false, true]);
    assert_eq!(selected("/spec/egress/0/to/0/podSelector"), [true, false]);
    assert!(sender["spec"]["affinity"].to_string().contains("node-a"));
    assert!(receiver["spec"]["affinity"].to_string().contains("node-b"));
    assert!(scene.facts().contains("not encrypted"));

    scene.change(|world| world.without(Kind::PersistentVolumeClaim, TARGET));
    assert_eq!(scene.objects().len(), 4);
    assert_eq!(scene.step(Pass::Live), "wait for pvc/new to be created");
}

#[test]
fn a_mover_is_like_the_workload_but_cannot_change_the_source() {
    let mut scene = Scene::new(None);
    let spec = &scene.objects()[0]["spec"];
    for key in ["serviceAccountName", "imagePullSecrets", "tolerations"] {
        assert_eq!(spec[key], scene.copy.workload[key]);
    }
    assert_eq!(spec["automountServiceAccountToken"], false);
    assert_eq!(spec.at("/securityContext/fsGroup"), 2000);
    assert_eq!(spec.at("/securityContext/fsGroupChangePolicy"), "OnRootMismatch");
    let claims = spec.items("/volumes").iter().filter_map(|volume| volume.get("persistentVolumeClaim"));
    assert_eq!(
        Value::from_iter(claims.cloned()),
        json!([{"claimName": SOURCE, "readOnly": true}, {"claimName": TARGET}])
    );

    scene.copy.source_node = None;
    assert_eq!(scene.objects()[0].at("/spec/nodeSelector/pool"), "storage");
}

#[test]
fn a_mover_is_root_only_if_what_mounts_the_claim_may_be() {
    let mut with_root_init = workload(json!({"runAsUser": 999, "fsGroup": 2000}));
    with_root_init["initContainers"] =
        json!([{"securityContext": {"runAsUser": 0}, "volumeMounts": [{"name": "data"}]}]);
    for (workload, user, fact) in [
        (workload(json!({"runAsUser": 999})), 999, "as user 999"),
        (workload(json!({"runAsNonRoot": true})), 65532, "as the user who owns the files"),
        (workload(json!({"fsGroup": 2000})), 0, "might belong to root"),
        (with_root_init, 0, "might belong to root"),
        (Value::Null, 0, "If the namespace forbids root"),
    ] {
        let mut scene = Scene::new(None);
        scene.copy.workload = workload;
        let spec = &scene.objects()[0]["spec"];
        assert_eq!(spec.at("/securityContext/runAsUser"), user);
        assert_eq!(spec.items("/containers/0/securityContext/capabilities/add").is_empty(), user != 0);
        assert!(spec.at("/securityContext/fsGroup").is_null());
        assert!(scene.facts().contains(fact), "{}", scene.facts());
    }
}

#[test]
fn movers_with_a_guessed_user_are_replaced_by_movers_of_the_files_owner() {
    let of_image = workload(json!({"runAsNonRoot": true, "fsGroup": 2000}));
    for (workload, fs_group) in [(non_root_workload(), 998), (of_image, 2000)] {
        let mut scene = Scene::new(Some("node-b"));
        scene.copy.workload = workload;
        scene.step(Pass::Live);
        scene.report("-sender", running(true));
        scene.step(Pass::Live);
        scene.report("", ended(1, "Error", "user 999 998\n"));

        let steps = [(); 4].map(|()| scene.step(Pass::Live));

        assert_eq!(
            steps,
            ["change the user", "delete copy", "delete copy-sender", "create secret networkpolicy sender"]
        );
        let sender = scene.world.all(Kind::Pod).pop().unwrap();
        let ids = ["runAsUser", "runAsGroup", "fsGroup"].map(|key| &sender["spec"]["securityContext"][key]);
        assert_eq!(ids, [999, 998, fs_group]);
    }
}

#[test]
fn a_report_never_makes_a_mover_root_or_overrides_the_workloads_user() {
    for (context, report) in
        [(json!({"runAsNonRoot": true}), "user 0 0"), (json!({"runAsUser": 999}), "user 5 5")]
    {
        let mut scene = Scene::new(None);
        scene.copy.workload = workload(context);
        scene.step(Pass::Live);
        scene.report("", ended(1, "Error", report));
        assert!(scene.step(Pass::Live).contains("the mover cannot run as that user"));
    }
}

#[test]
fn a_volume_that_allows_one_mount_is_copied_only_in_the_last_pass() {
    for (kind, name, patch) in [
        (Kind::PersistentVolumeClaim, SOURCE, json!({"spec": {"accessModes": ["ReadWriteOncePod"]}})),
        (Kind::PersistentVolume, "pv-data-db-0", json!({"spec": {"csi": {"driver": "zfs.csi.openebs.io"}}})),
    ] {
        let mut scene = Scene::new(None);
        scene.change(|world| world.edit(kind, name, patch));
        assert!(scene.facts().contains("down for the whole copy"));
        assert_eq!(scene.step(Pass::Live), "create checker");
        assert!(!scene.world.cluster().pods[&scene.name("-checker")].names(SOURCE));
        scene.report("-checker", ended(0, "Completed", "checked"));
        assert_eq!(scene.step(Pass::Live), "done");
        scene.stop_workload();
        assert_eq!(scene.step(Pass::Last), "create copier");
        scene.report("", ended(0, "Completed", "copied"));
        assert_eq!(scene.step(Pass::Last), "done");
    }
}

#[test]
fn a_refused_second_mount_ends_the_live_pass() {
    let mut scene = Scene::new(None);
    scene.step(Pass::Live);
    let name = scene.name("");
    scene.change(|world| world.warning(&name, "FailedMount", "timed out"));
    assert_eq!(scene.step(Pass::Live), "wait for pod/copy to start (timed out)");
    scene
        .change(|world| world.warning(&name, "FailedMount", "verifyMount: device already mounted at [/var]"));
    let steps = [(); 3].map(|()| scene.step(Pass::Live));
    assert_eq!(steps, ["create checker", "delete copy", "wait for pod/copy-checker to start"]);
}

#[test]
fn each_failure_says_what_happened_and_what_to_do() {
    let failed = |report| ended(1, "Error", report);
    for (status, what, advice) in [
        (state(json!({"waiting": {"reason": "ImagePullBackOff"}})), "rsync:1 cannot be pulled", "--image"),
        (ended(128, "StartError", "no such file"), "cannot run /bin/sh: no such file.", "--image"),
        (json!({"phase": "Failed", "message": "The node was low on memory."}), "low on memory.", "Try again"),
        (failed("missing rsync\n"), "rsync:1 has no rsync.", "--image"),
        (failed("old 3.1.3\n"), "has rsync 3.1.3", "--image"),
        (
            failed("bytes 2147483648 966787072\n"),
            "take 2Gi, but the new volume has room for only 0.9Gi",
            "larger",
        ),
        (failed("inodes 70000 65525\n"), "70000 files", "larger"),
        (failed("unreadable\none\ntwo\n"), "cannot read all of pvc/data-db-0: one; two.", "user 999"),
        (failed("owners\n/file\n"), "owner or group: /file.", "user 999"),
        (failed("bytes many\n"), "ended before the copy was complete: bytes many.", "Try again"),
    ] {
        let mut scene = Scene::ready(None);
        scene.report("", status);
        let message = scene.step(Pass::Live);
        assert!(message.contains(what) && message.contains(advice), "{message}");
    }
}

#[test]
fn every_failure_of_the_scripts_is_explained() {
    let script = role::Role::Copier.command().concat();
    let calls = script
        .lines()
        .filter(|line| !line.trim().starts_with('#'))
        .flat_map(|line| line.split("fail ").skip(1));
    let words = Vec::from_iter(calls.filter_map(|call| call.trim_start_matches('"').split(' ').next()));
    assert!(words.contains(&"unsynced"), "{words:?}");
    for word in words.into_iter().filter(|word| word.starts_with(char::is_alphabetic)) {
        assert!(Scene::new(None).copy.explain(&format!("{word} 2 1")).is_some(), "{word}");
    }
}

#[test]
fn progress_is_the_last_whole_line() {
    let progress =
        CopyProgress::in_log("progress 1 1 9 1\nprogress 900 200 800 4\nother\nprogress 950 250 800 5");
    let left = Some(Duration::from_secs(12));
    assert_eq!(
        progress,
        Some(CopyProgress { bytes: 900, percent: Some(25), bytes_per_second: 50, left, last_pass: None })
    );
    let empty = CopyProgress { bytes: 0, percent: None, bytes_per_second: 0, left: None, last_pass: None };
    assert_eq!(CopyProgress::in_log("progress 0 0 0 0\n"), Some(empty));
    assert_eq!(CopyProgress::in_log("progress 1 2\nprogress -1 2 3 4\n"), None);
}

#[test]
fn the_pod_that_is_asked_for_the_last_pass_never_has_a_claim_that_is_deleted_first() {
    let mut scene = Scene::ready(None);
    scene.stop_workload();
    scene.copy.is_deleted_first = true;
    assert!(scene.step(Pass::Live).starts_with("delete"));

    let mut scene = Scene::new(None);
    scene.stop_workload();
    scene.copy.is_deleted_first = true;
    assert_eq!(scene.step(Pass::Live), "create secret networkpolicy sender");
    scene.edit("-sender", json!({"spec": {"nodeName": "node-b"}}));
    scene.report("-sender", running(true));
    let CopyStep::Create(objects) = scene.copy.next(&scene.world.cluster(), Pass::Live, "secret") else {
        panic!("no receiver is created")
    };
    let receiver = objects[0].1["spec"].to_string();
    assert!(receiver.contains("node-b") && !receiver.contains(SOURCE), "{receiver}");
}
