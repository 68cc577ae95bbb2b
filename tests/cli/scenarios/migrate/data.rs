//! What the mover's pods can copy on real nodes, and what they survive.

use lab::{Lab, Namespace, StatefulSet, eventually};
use serde_json::{Value, json};

use crate::migrate::migrating;
use crate::support::*;

const LISTING: &str =
    "cd /data; find . -mindepth 1 | sort | xargs stat -c '%n %u:%g %a %y'; find . -type f | sort | xargs cat";

/// The workload is user 999, with no group of its own choice and no fsGroup.
fn as_user(set: StatefulSet) -> StatefulSet {
    set.tweak(|set| {
        let spec = &mut set["spec"]["template"]["spec"];
        spec["securityContext"] =
            json!({"runAsNonRoot": true, "runAsUser": 999, "seccompProfile": {"type": "RuntimeDefault"}});
        spec["containers"][0]["securityContext"] =
            json!({"allowPrivilegeEscalation": false, "capabilities": {"drop": ["ALL"]}});
    })
}

/// Runs a script on the volume of `db-0`, as root on its node.
#[track_caller]
fn on_node(ns: &Namespace, script: &str) -> String {
    let find = format!("cd $(findmnt -rn -o TARGET | grep '/{}/volumes/.*csi')", ns.pod("db-0").uid());
    let script = format!("{find}; {}", script.replace("cd /data;", ""));
    Output::from(ns.command("sh").args(["-ec", &script]).output().unwrap()).exits(0).stdout
}

fn enforce(ns: &Namespace, level: &str) {
    ns.kubectl(&[
        "label",
        "--overwrite",
        "namespace",
        ns.name(),
        &format!("pod-security.kubernetes.io/enforce={level}"),
    ]);
}

#[test]
#[ignore = "needs real nodes: run it with `cargo real-nodes`"]
fn a_second_users_files_and_an_immutable_one_are_copied_where_the_namespace_admits_that() {
    let ns = running("two-users", as_user(db(1, "standard")));
    on_node(
        &ns,
        "umask 077; mkdir own other; echo a >own/a; echo b >other/b; chown -R 999:70 . ; chown -R 5:5 other; chattr +i own/a",
    );
    let listing = format!("{LISTING}; stat -c '%u:%g %a %y' .; lsattr own");
    let (before, pod) = (on_node(&ns, &listing), ns.pod("db-0").uid());

    enforce(&ns, "restricted");
    volume(&ns, &migrating(&ns, "db 512Mi")).exits(1).says("/other").says("admit root");
    enforce(&ns, "baseline");
    volume(&ns, &migrating(&ns, "db 512Mi")).exits(1).says("/own/a").says("LINUX_IMMUTABLE");
    assert_eq!(ns.pod("db-0").uid(), pod);

    enforce(&ns, "privileged");
    volume(&ns, &migrating(&ns, "db 512Mi")).exits(0);
    assert_eq!([capacity(&ns, "data-db-0"), on_node(&ns, &listing)], ["512Mi".into(), before]);
}

#[test]
#[ignore = "needs real nodes: run it with `cargo real-nodes`"]
fn a_workload_with_only_a_user_is_copied_where_root_is_forbidden() {
    let ns = running("only-user", as_user(db(1, "standard")));
    on_node(
        &ns,
        "umask 077; mkdir own; echo a >own/a; echo b >own/b; chown -R 999:70 own; chgrp 71 own/b; chmod 500 own",
    );
    let before = on_node(&ns, LISTING);
    enforce(&ns, "restricted");

    volume(&ns, &migrating(&ns, "db 512Mi")).exits(0);

    assert_eq!([capacity(&ns, "data-db-0"), on_node(&ns, LISTING)], ["512Mi".into(), before]);
}

#[test]
#[ignore = "needs real nodes: run it with `cargo real-nodes`"]
fn a_raw_block_volume_goes_to_another_node() {
    let set = StatefulSet::new("db").block_template("data", "16Mi", "standard").prefer_node("node-a");
    let ns = running("raw-block", set);
    let device = text(&ns.get("pod", "db-0"), "/spec/containers/0/volumeDevices/0/devicePath").to_owned();
    let checksum = || ns.pod("db-0").exec(r#"md5sum <"$1""#, &[&device]);
    ns.pod("db-0").exec(r#"dd if=/dev/urandom of="$1" bs=1M count=9"#, &[&device]);
    let (before, old) = (checksum(), ns.disk("data-db-0"));

    volume(&ns, &migrating(&ns, "pvc/data-db-0 --to-node node-b")).exits(0);

    assert_ne!(ns.disk("data-db-0").id(), old.id());
    assert_eq!(checksum(), before);
}

#[test]
#[ignore = "needs real nodes: run it with `cargo real-nodes`"]
fn a_wrong_image_stops_no_pod_and_movers_that_are_killed_are_replaced() {
    let ns = Lab::shared().namespace("killed-movers");
    db(1, "standard").prefer_node("node-a").writing_data().start(&ns);
    let (pod, data) = (ns.pod("db-0").uid(), ns.pod("db-0").data("/data"));
    volume(&ns, &format!("migrate db 512Mi --image {} --allow-restart -y", lab::IMAGE))
        .exits(1)
        .says("does not run this version's mover");
    assert_eq!(ns.pod("db-0").uid(), pod);

    let is_receiver = |pod: &Value| pod["metadata"]["labels"]["kubectl-volume.io/mover"] == "receiver";
    killed_after(&ns, &migrating(&ns, "pvc/data-db-0 --to-node node-b"), move |request| {
        request.is_write() && is_receiver(&request.body)
    });
    let receiver = name(&ns.list("pods").into_iter().find(is_receiver).unwrap()).to_owned();
    ns.pod(&receiver).await_ready();
    for mover in [format!("{receiver}-sender"), receiver] {
        ns.pod(&mover).kill();
        ns.wait_for("pod", &mover, "has failed", |pod| pod["status"]["phase"] == "Failed");
    }

    volume(&ns, "resume db -y").exits(0);

    assert_eq!(text(&ns.get("pod", "db-0"), "/spec/nodeName"), "node-b");
    ns.pod("db-0").assert_data_copied(&data);
    eventually("the keys are gone", || ns.list("secrets").is_empty());
}

#[test]
#[ignore = "needs real nodes: run it with `cargo real-nodes`"]
fn a_volume_whose_driver_refuses_a_second_mount_is_copied_once_its_pod_has_stopped() {
    let ns = running("single-mount", db(1, "standard").writing_data());
    ns.disk("data-db-0").refuse_second_mount();

    super::moves(&ns, "db 512Mi").0.says("-checker");
}

#[test]
#[ignore = "needs real nodes: run it with `cargo real-nodes`"]
fn a_deployment_whose_driver_refuses_a_second_mount_is_copied_without_scaling() {
    let ns = Lab::shared().namespace("single-mount-web");
    ns.create(claim("uploads", "standard"));
    ns.create(deployment(mounting(&["uploads"])));
    let in_pod = |script| {
        ns.kubectl(&["rollout", "status", "deployment/web"]);
        ns.kubectl(&["exec", "deployment/web", "--", "sh", "-c", script])
    };
    in_pod("echo kept >/uploads/file");
    ns.disk("uploads").refuse_second_mount();

    volume(&ns, &migrating(&ns, "deploy/web 512Mi")).exits(0).says("pvc/uploads-source-");

    assert_eq!(capacity(&ns, "uploads"), "512Mi");
    assert_eq!(in_pod("cat /uploads/file").trim(), "kept");
    assert_tidy(&ns);
}
