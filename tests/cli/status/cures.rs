//! Each finding that has a cure is cured by the commands that `status` prints for it.

use lab::{Grant, Lab, Namespace};
use serde_json::json;

use crate::support::*;

#[test]
fn a_claim_that_was_deleted_under_its_pod() {
    let ns = running("deleted", fragile_db(1, "standard").writing_data());
    let (own, data) = (volume_of(&ns, "data-db-0"), ns.pod("db-0").data("/data"));
    ns.delete("pvc", "data-db-0");
    cure(&ns, "", "claimDeleting");
    ns.await_ready("db");
    assert_on_volume(&ns, "data-db-0", &own);
    ns.pod("db-0").assert_data_kept(&data);
    assert_tidy(&ns);
}

#[test]
fn a_lost_claim() {
    let ns = running("lost", db(1, "standard"));
    let (pod, own) = (ns.pod("db-0").uid(), make_lost(&ns));
    volume(&ns, "resize db 2Gi -y").exits(3).says("lost its volume").says("kubectl volume recover");
    cure(&ns, "", "claimLost");
    assert_on_volume(&ns, "data-db-0", &own);
    assert_eq!(ns.pod("db-0").uid(), pod);
}

#[test]
fn a_replica_that_restarted_on_an_empty_volume() {
    let ns = running("emptied", db(1, "standard").writing_data());
    let data = ns.pod("db-0").data("/data");
    let (own, empty) = (lose_volume(&ns), volume_of(&ns, "data-db-0"));
    cure(&ns, "", "releasedVolume");
    ns.await_ready("db");
    assert_on_volume(&ns, "data-db-0", &own);
    ns.pod("db-0").assert_data_kept(&data);
    assert_parked(&ns, &empty);
}

#[test]
fn a_deleted_volume() {
    let ns = running("pv-deleted", db(1, "standard"));
    ns.delete("pv", name(&volume_of(&ns, "data-db-0")));
    cure(&ns, "", "volumeDeleting");
}

#[test]
fn a_set_that_was_created_again_with_a_second_template() {
    let ns = running("wedged", db(2, "standard"));
    ns.kubectl(&["delete", "statefulset", "db", "--cascade=orphan"]);
    db(2, "standard").template("wal", "1Gi", "standard").create(&ns);
    assert!(cure(&ns, "", "setStuck").contains("FailedUpdate"));
    ns.await_ready("db");
    assert_eq!(capacity(&ns, "wal-db-1"), "1Gi");
}

/// A running replica on a static NFS volume, whose class allows expansion.
fn on_nfs() -> Namespace {
    let ns = Lab::shared().namespace("nfs");
    let meta = json!({"name": ns.name()});
    ns.create(json!({"apiVersion": "storage.k8s.io/v1", "kind": "StorageClass", "metadata": meta, "provisioner": "nfs.lab.test", "allowVolumeExpansion": true}));
    let spec = json!({"storageClassName": ns.name(), "capacity": {"storage": "1Gi"}, "accessModes": ["ReadWriteOnce"], "nfs": {"server": "nfs.lab.test", "path": "/"}});
    ns.create(json!({"apiVersion": "v1", "kind": "PersistentVolume", "metadata": meta, "spec": spec}));
    ns.create(claim("share", ns.name()));
    ns.wait_for("pvc", "share", "is Bound", |claim| claim["status"]["phase"] == "Bound");
    ns
}

#[test]
fn an_nfs_claim_whose_request_was_raised() {
    let ns = on_nfs();
    set_request(&ns, "share", "5Gi");
    assert!(cure(&ns, "", "expansionFailed").contains("nfs volume"));
    assert_eq!(request(&ns, "share"), "1Gi");
}

fn leave_stage(ns: &Namespace) {
    // The resizer ignores a new request only if the claim also has the size that was allocated to it.
    let status = json!({"status": {
        "allocatedResources": {"storage": capacity(ns, "data-db-0")},
        "allocatedResourceStatuses": {"storage": "NodeResizePending"},
    }});
    ns.kubectl(&[
        "patch",
        "pvc/data-db-0",
        "--subresource=status",
        "--type=merge",
        "-p",
        &status.to_string(),
    ]);
}

#[test]
fn watch_mode_clears_a_leftover_stage_by_itself() {
    let ns = running("leftover-watched", db(1, "standard"));
    leave_stage(&ns);
    set_request(&ns, "data-db-0", "2Gi");
    crate::watch::annotate(&ns, crate::watch::SIZE, "2Gi");

    let _watcher = crate::watch::Installation::new(&ns, "").start();

    lab::eventually("the claim has grown", || capacity(&ns, "data-db-0") == "2Gi");
}

#[test]
fn an_expansion_that_a_leftover_stage_holds_up() {
    let ns = running("leftover", db(1, "standard"));
    leave_stage(&ns);
    volume(&ns, "status --problems").exits(0).says("NodeResizePending");
    set_request(&ns, "data-db-0", "2Gi");
    assert!(cure(&ns, "", "expansionWaiting").contains("NodeResizePending"));
    assert_eq!(capacity(&ns, "data-db-0"), "2Gi");
}

#[test]
fn claims_that_differ_from_their_template() {
    let ns = running("drifted", db(2, "standard"));
    volume(&ns, "resize pvc/data-db-1 2Gi -y").exits(0);
    cure(&ns, "", "largerThanTemplate");
    assert_resized(&ns, "db", "2Gi");

    ns.kubectl(&["delete", "statefulset", "db", "--cascade=orphan"]);
    lab::StatefulSet::new("db").replicas(2).template("data", "3Gi", "standard").parallel().start(&ns);
    cure(&ns, "", "smallerThanTemplate");
    assert_resized(&ns, "db", "3Gi");
}

#[test]
fn an_attributes_class_that_the_driver_refuses() {
    let ns = running("modified", db(1, "cloud"));
    ns.patch("pvc", "data-db-0", json!({"spec": {"volumeAttributesClassName": "impossible"}}));
    cure(&ns, "", "modificationFailed");
}

#[test]
fn a_pod_that_is_half_provisioned() {
    let (ns, _) = stuck_db("half", lopsided_db());
    cure(&ns, "", "podStuck");
    ns.await_ready("db");
}

#[test]
fn an_operation_that_was_killed() {
    let ns = running("killed", db(1, "standard"));
    killed_after(&ns, "resize db 2Gi -y", deletes_set);
    cure(&ns, "", "unfinishedOperation");
    assert_resized(&ns, "db", "2Gi");
}

#[test]
fn a_claim_that_can_never_be_bound_is_explained_by_status_and_by_rollback() {
    let ns = Lab::shared().namespace("classless");
    db(1, "stnadard").create(&ns);
    lab::eventually("status names the class", || {
        volume(&ns, "status --problems").stdout.contains("stnadard")
    });
    let output = volume(&ns, "rollback db -y").says("stnadard");
    assert!(!output.stdout.contains("kubectl volume rollback"), "{output}");
}

#[test]
fn a_namespace_that_does_not_exist_is_an_error() {
    let output =
        volume(&Lab::shared().namespace("typo"), "status --problems -n no-such-place").says("no-such-place");
    assert!(output.code != Some(0) && !output.stdout.contains("No problems"), "{output}");
}

#[test]
fn a_fleet_is_filtered_by_class_and_node_and_totalled() {
    let ns = running("fleet", db(1, "standard").template("wal", "2Gi", "cloud"));
    let node = ns.get("pod", "db-0")["spec"]["nodeName"].take();
    volume(&ns, "status").exits(0).says("Total: 3Gi in 2 claims");
    assert_eq!(
        volume(&ns, "status --class cloud -o name").exits(0).stdout,
        "persistentvolumeclaim/wal-db-0\n"
    );
    assert_eq!(volume(&ns, &format!("status --node {node} -o name")).exits(0).stdout.lines().count(), 2);
    volume(&ns, "status --node elsewhere").exits(0).says("No claims found");
}

#[test]
fn two_claims_that_were_deleted_under_one_pod() {
    let ns = running("deleted-twice", db(1, "standard").template("wal", "1Gi", "standard"));
    let own = ["data-db-0", "wal-db-0"].map(|claim| (claim, volume_of(&ns, claim)));
    for (claim, _) in &own {
        ns.delete("pvc", claim);
    }
    cure(&ns, "", "claimDeleting");
    for (claim, volume) in &own {
        assert_on_volume(&ns, claim, volume);
    }
    assert_tidy(&ns);
}

#[test]
fn a_pod_that_skips_the_scheduler_and_so_gets_no_volume() {
    let ns = Lab::shared().namespace("node-name");
    ns.create(claim("data", "standard"));
    let mut pod = bare_pod("app", mounting(&["data"]));
    pod["spec"]["nodeName"] = json!("node-b");
    ns.create(pod);
    volume(&ns, "rollback pod/app -y").exits(0).says("spec.nodeName").says("kubectl annotate");
    assert!(cure(&ns, "", "podStuck").contains("spec.nodeName"));
    ns.pod("app").await_running();
}

#[test]
fn a_class_that_forbids_expansion_is_found_without_the_right_to_list_classes() {
    let ns = running("get-only", db(1, "cloud-fixed"));
    ns.kubectl(&["delete", "statefulset", "db", "--cascade=orphan"]);
    lab::StatefulSet::new("db").template("data", "2Gi", "cloud-fixed").start(&ns);
    let viewer = ns.user(&[Grant::ClusterRole("view")]);
    volume_via(&ns, viewer.kubeconfig(), "status")
        .says("If its class and its driver allow")
        .says("volume migrate");

    ns.kubectl(&[
        "create",
        "clusterrole",
        ns.name(),
        "--verb=get",
        "--resource=storageclasses,persistentvolumes",
    ]);
    let getter = ns.user(&[Grant::ClusterRole("view"), Grant::ClusterWide(ns.name())]);
    let output = volume_via(&ns, getter.kubeconfig(), "status").says("does not allow expansion");
    assert!(!output.stdout.contains("kubectl volume resize"), "{output}");
}
