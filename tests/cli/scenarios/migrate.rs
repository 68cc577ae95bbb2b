//! Copies of volumes that a pod writes to throughout.

mod data;
mod program;

use lab::{Lab, Namespace, Version, eventually};
use serde_json::{Value, json};

use crate::migrate::migrating;
use crate::support::*;

/// Runs it, and checks that `db-0` has every write on a new volume, and that the old one is parked.
#[track_caller]
fn moves(ns: &Namespace, words: &str) -> (Output, Value) {
    let (old, data) = (volume_of(ns, "data-db-0"), ns.pod("db-0").data("/data"));

    let output = volume(ns, &migrating(ns, words)).exits(0);

    ns.await_ready("db");
    let new = volume_of(ns, "data-db-0");
    assert_ne!(uid(&new), uid(&old));
    assert_eq!(new["spec"]["persistentVolumeReclaimPolicy"], "Delete");
    ns.pod("db-0").assert_data_copied(&data);
    ns.wait_for("pv", name(&old), "is Released", |volume| volume["status"]["phase"] == "Released");
    assert_parked(ns, &old);
    assert_tidy(ns);
    (output, old)
}

#[test]
fn a_set_shrinks_and_the_printed_commands_go_back_and_free_the_volume() {
    let ns = running("shrink", fragile_db(2, "standard").writing_data());
    let (output, old) = moves(&ns, "sts/db 512Mi");
    assert_eq!([capacity(&ns, "data-db-0"), capacity(&ns, "data-db-1"), template(&ns, "db")], ["512Mi"; 3]);
    assert_eq!(owner_uids(&ns.get("pvc", "data-db-0")), [uid(&ns.get("statefulset", "db"))]);
    volume(&ns, &format!("{} --dry-run", output.suggestion("prune"))).says("may hold data");

    let back = output.suggestion("recover");
    volume(&ns, &format!("{back} -y")).exits(0);
    let is_back = |claim| back.contains(name(&volume_of(&ns, claim)));
    assert!(is_back("data-db-0") != is_back("data-db-1"), "{back}, {old}");
}

#[test]
fn a_set_changes_class() {
    let ns = running("reclass", db(1, "standard").writing_data());
    moves(&ns, "sts/db --class cloud");
    assert_eq!(ns.get("pvc", "data-db-0")["spec"]["storageClassName"], "cloud");
    assert_eq!(
        ns.get("statefulset", "db")["spec"]["volumeClaimTemplates"][0]["spec"]["storageClassName"],
        "cloud"
    );
}

#[test]
fn a_replica_goes_to_another_node_and_every_volume_there_leaves_it_again() {
    // `-A` would take the other tests' volumes along.
    let lab = Lab::start(Version::from_env().unwrap()).unwrap();
    let (ns, neighbour) = (lab.namespace("renode"), lab.namespace("neighbour"));
    db(1, "standard").prefer_node("node-a").writing_data().start(&ns);
    let node = |ns: &Namespace| text(&ns.get("pod", "db-0"), "/spec/nodeName").to_owned();
    assert_eq!(node(&ns), "node-a");
    db(1, "standard").prefer_node("node-b").writing_data().create(&neighbour);
    moves(&ns, "pvc/data-db-0 --to-node node-b").0.says("over TLS");
    neighbour.await_ready("db");
    assert_eq!([node(&ns), node(&neighbour)], ["node-b"; 2]);
    let data = neighbour.pod("db-0").data("/data");

    ns.kubectl(&["cordon", "node-b"]);
    moves(&ns, "-A --from-node node-b");

    neighbour.pod("db-0").assert_data_copied(&data);
    assert_tidy(&neighbour);
    assert_eq!([node(&ns), node(&neighbour)], ["node-a"; 2]);
    eventually("the movers' objects are collected", || ns.list("secrets").is_empty());
}

#[test]
fn an_unused_claim_is_copied_as_its_owner_where_root_is_forbidden() {
    let ns = Lab::shared().namespace("restricted-copy");
    ns.kubectl(&["label", "namespace", ns.name(), "pod-security.kubernetes.io/enforce=restricted"]);
    ns.create(claim("uploads", "standard"));
    let mut template = mounting(&["uploads"]);
    template["spec"]["securityContext"] = json!({
        "runAsNonRoot": true, "runAsUser": 999, "runAsGroup": 998, "fsGroup": 998,
        "fsGroupChangePolicy": "OnRootMismatch", "seccompProfile": {"type": "RuntimeDefault"},
    });
    template["spec"]["containers"][0]["securityContext"] =
        json!({"allowPrivilegeEscalation": false, "capabilities": {"drop": ["ALL"]}});
    let in_pod = |name: &str, script: &str| {
        ns.create(bare_pod(name, template.clone()));
        ns.pod(name).await_running();
        let printed = ns.lab().has_real_nodes().then(|| ns.pod(name).exec(script, &[]));
        ns.delete("pod", name);
        eventually("the pod is gone", || ns.try_get("pod", name).is_none());
        printed
    };
    in_pod("writer", "umask 077; mkdir /uploads/private; echo kept >/uploads/private/file");

    volume(&ns, &migrating(&ns, "pvc/uploads 512Mi")).exits(0);

    assert_eq!(capacity(&ns, "uploads"), "512Mi");
    assert_tidy(&ns);
    if let Some(printed) = in_pod("reader", "cd /uploads/private; stat -c '%u:%g %a' file; cat file") {
        assert_eq!(printed.trim(), "999:998 600\nkept");
    }
}

#[test]
fn a_deployment_whose_claim_allows_only_one_pod_is_copied_without_scaling() {
    let ns = Lab::shared().namespace("one-pod-claim");
    let mut uploads = claim("uploads", "standard");
    uploads["spec"]["accessModes"] = json!(["ReadWriteOncePod"]);
    ns.create(uploads);
    ns.create(deployment(mounting(&["uploads"])));
    let running_pod = || {
        let is_up = |pod: &Value| {
            pod["status"]["phase"] == "Running" && pod["metadata"]["deletionTimestamp"].is_null()
        };
        eventually("the pod runs", || ns.list("pods").iter().any(is_up));
        ns.pod(name(&ns.list("pods").into_iter().find(is_up).unwrap()))
    };
    let (pod, has_files) = (running_pod(), ns.lab().has_real_nodes());
    if has_files {
        pod.exec("echo kept >/uploads/file", &[]);
    }
    let (old, line) = (volume_of(&ns, "uploads"), migrating(&ns, "deploy/web 512Mi"));
    let generation = ns.get("deployment", "web")["metadata"]["generation"].take();

    killed_after(&ns, &line, |request| {
        request.is_write() && request.body.to_string().contains("\"readOnly\":true")
    });
    volume(&ns, "resume pvc/uploads --abort -y").exits(0);
    running_pod();
    assert_on_volume(&ns, "uploads", &old);
    assert_tidy(&ns);

    let old = volume_of(&ns, "uploads");
    let output = volume(&ns, &line).exits(0).says("down for the whole copy");

    assert_eq!(capacity(&ns, "uploads"), "512Mi");
    assert_eq!(ns.get("deployment", "web")["metadata"]["generation"], generation);
    assert_parked(&ns, &old);
    assert_tidy(&ns);
    if has_files {
        assert_eq!(running_pod().exec("cat /uploads/file", &[]).trim(), "kept");
    }
    volume(&ns, &format!("{} --dry-run", output.suggestion("recover"))).exits(0);
}

#[test]
fn the_claims_of_a_deployment_and_of_a_scaled_down_replica_move_too() {
    let ns = Lab::shared().namespace("web-moves");
    db(1, "standard")
        .tweak(|set| set["spec"]["template"]["metadata"]["labels"]["tier"] = json!("db"))
        .start(&ns);
    scale(&ns, "db", 0);
    ns.create(claim("uploads", "standard"));
    ns.create(deployment(mounting(&["uploads"])));
    let is_running = || {
        ns.list("pods")
            .iter()
            .any(|pod| pod["status"]["phase"] == "Running" && pod["metadata"]["deletionTimestamp"].is_null())
    };
    eventually("the pod runs", is_running);

    volume(&ns, &migrating(&ns, "deploy/web sts/db 512Mi")).exits(0);

    assert!(is_running());
    assert_eq!([capacity(&ns, "uploads"), capacity(&ns, "data-db-0")], ["512Mi"; 2]);
    assert_tidy(&ns);
}
