//! What is refused before anything is written, and where the refusals of other commands lead.

use lab::{Lab, Namespace, StatefulSet, eventually};
use serde_json::{Value, json};

use super::migrating;
use crate::support::*;

#[track_caller]
pub(super) fn refused(ns: &Namespace, line: &str, why: &str) -> Output {
    let (output, writes) = recorded(ns, line);
    assert!(writes.is_empty(), "{writes:?}");
    output.exits(3).says(why)
}

#[test]
fn what_is_missing_is_named_with_a_command_that_works() {
    let ns = running("migrate-plan", db(1, "standard"));
    refused(&ns, &migrating(&ns, "db 2Gi"), "can grow in place")
        .says("kubectl volume resize statefulset/db 2Gi");
    refused(&ns, &migrating(&ns, "db --class nope"), "nope does not exist");
    refused(&ns, "migrate db 512Mi --image x -y", "needs --allow-restart");
    volume(&ns, &migrating(&ns, "db --to-node nowhere")).exits(2).says("there is no node nowhere");
    let from_resize = refused(&ns, "resize db 512Mi -y", "cannot shrink").suggestion("migrate");
    volume(&ns, &format!("{from_resize} --dry-run")).exits(0);

    let without_image =
        command(&ns, "migrate db 512Mi --allow-restart -y").env_remove("KUBECTL_VOLUME_IMAGE").output();
    Output::from(without_image.unwrap()).exits(3).says("set KUBECTL_VOLUME_IMAGE");

    let complete = refused(&ns, "migrate db 512Mi -y", "needs --allow-restart").suggestion("migrate");
    assert!(!complete.contains("--image"), "{complete}");
    volume(&ns, &format!("{complete} -y")).exits(0);
    assert_eq!([capacity(&ns, "data-db-0"), template(&ns, "db")], ["512Mi"; 2]);
    volume(&ns, &format!("{complete} -y")).exits(0).says("nothing to do");
}

#[test]
fn a_class_that_cannot_expand_leads_to_a_copy() {
    let ns = running("fixed", db(1, "cloud-fixed"));
    let copy = refused(&ns, "resize db 2Gi -y", "does not allow expansion").suggestion("migrate");
    volume(&ns, &format!("{copy} -y")).exits(0);
    assert_eq!([capacity(&ns, "data-db-0"), template(&ns, "db")], ["2Gi"; 2]);
}

#[test]
fn an_ordered_set_whose_replicas_are_all_unready_is_copied_from_its_first_replica_on() {
    let ordered = |set: &mut Value| set["spec"]["podManagementPolicy"] = json!("OrderedReady");
    let ns = running("all-full", db(2, "cloud-fixed").switchable_readiness().tweak(ordered));
    for pod in ["db-0", "db-1"] {
        ns.pod(pod).set_ready(false);
    }
    volume(&ns, &migrating(&ns, "db 2Gi")).exits(0);
    assert_resized(&ns, "db", "2Gi");
}

#[test]
fn a_driver_without_a_resizer_leads_to_a_copy() {
    let ns = running("no-resizer", db(1, "no-resizer"));
    set_request(&ns, "data-db-0", "2Gi");
    let copy = volume(&ns, "status").says("missing or down").suggestion("migrate");
    volume(&ns, &format!("{copy} -y")).exits(0);
    assert_eq!(capacity(&ns, "data-db-0"), "2Gi");
}

#[test]
fn a_template_that_apply_changed_is_caught_up_with() {
    let ns = running("catch-up", db(1, "standard"));
    volume(&ns, &crate::apply::applying(&ns, &db(1, "cloud").manifest())).exits(0);
    cure(&ns, "", "differsFromTemplate");
    assert_eq!(ns.get("pvc", "data-db-0")["spec"]["storageClassName"], "cloud");
}

#[test]
fn a_smaller_block_volume_a_small_quota_and_a_node_that_does_not_fit_are_refused() {
    let ns = Lab::shared().namespace("unfit");
    let set = db(1, "standard").block_template("raw", "1Gi", "cloud");
    set.tweak(|set| {
        set["spec"]["template"]["spec"]["nodeSelector"] = json!({"kubernetes.io/hostname": "node-a"})
    })
    .start(&ns);
    refused(&ns, &migrating(&ns, "db raw=512Mi"), "raw block volume");
    refused(&ns, &migrating(&ns, "pvc/data-db-0 --to-node node-b"), "no node to go to: node-b");

    ns.create(json!({"apiVersion": "v1", "kind": "ResourceQuota", "metadata": {"name": "disks"}, "spec": {"hard": {"requests.storage": "2100Mi"}}}));
    ns.wait_for("resourcequota", "disks", "is counted", |quota| {
        quota["status"]["used"]["requests.storage"] == "2Gi"
    });
    refused(&ns, &migrating(&ns, "db data=512Mi"), "a second claim beside the old one");
}

#[test]
fn a_claim_with_an_unfinished_migration_is_not_left_behind_on_a_node() {
    let ns = Lab::shared().namespace("left-behind");
    ns.create(claim("a", "standard"));
    ns.create(deployment(mounting(&["a"])));
    eventually("the pod runs", || ns.list("pods").iter().any(|pod| pod["status"]["phase"] == "Running"));
    let node = text(&ns.list("pods")[0], "/spec/nodeName").to_owned();
    let line = migrating(&ns, &format!("--from-node {node}"));
    killed_after(&ns, &line, |request| request.method == "POST" && request.path.ends_with("/pods"));

    paste_all(&ns, &volume(&ns, &line).exits(3).says("pvc/a"));

    eventually("the pod runs on the other node", || {
        ns.list("pods")
            .iter()
            .any(|pod| pod["status"]["phase"] == "Running" && pod["spec"]["nodeName"] != node)
    });
}

#[test]
fn a_deployment_with_two_claims_leaves_its_node_by_the_commands_of_the_refusal() {
    let ns = Lab::shared().namespace("two-claims");
    ns.create(claim("a", "standard"));
    ns.create(claim("b", "standard"));
    ns.create(deployment(mounting(&["a", "b"])));
    let running_node = || {
        let pods = ns.list("pods");
        let pod = pods.iter().find(|pod| pod["status"]["phase"] == "Running")?;
        Some(text(pod, "/spec/nodeName").to_owned())
    };
    eventually("the pod runs", || running_node().is_some());
    let node = running_node().unwrap();

    let refusal = refused(&ns, &migrating(&ns, &format!("--from-node {node}")), "--replicas=0");

    scale_deployment(&ns, 0);
    eventually("the pod is gone", || ns.list("pods").is_empty());
    volume(&ns, &format!("{} -y", refusal.suggestion("migrate"))).exits(0);
    eventually("the movers are gone", || ns.list("pods").is_empty());
    scale_deployment(&ns, 1);
    eventually("the pod runs on the other node", || running_node().is_some_and(|now| now != node));
}

fn scale_deployment(ns: &Namespace, replicas: u32) {
    ns.kubectl(&["scale", "deployment", "--all", &format!("--replicas={replicas}")]);
}

#[test]
fn a_volume_moves_to_a_static_volume_on_another_node() {
    let ns = running("static-node", db(1, "standard").prefer_node("node-a"));
    ns.create(json!({
        "apiVersion": "storage.k8s.io/v1", "kind": "StorageClass", "metadata": {"name": ns.name()},
        "provisioner": "kubernetes.io/no-provisioner", "volumeBindingMode": "WaitForFirstConsumer",
    }));
    let node = if ns.get("pod", "db-0")["spec"]["nodeName"] == "node-a" { "node-b" } else { "node-a" };
    let line = migrating(&ns, &format!("pvc/data-db-0 --class {} --to-node {node}", ns.name()));
    refused(&ns, &line, "has no available volume");
    StatefulSet::new("twin").template("data", "1Gi", "standard").prefer_node("node-a").start(&ns);

    // The lab makes disks only for claims, so the static volume borrows the empty disk of another claim.
    let mut spare = claim("spare", "standard");
    spare["metadata"]["annotations"] = json!({"volume.kubernetes.io/selected-node": node});
    ns.create(spare);
    ns.wait_for("pvc", "spare", "is Bound", |claim| claim["status"]["phase"] == "Bound");
    let spare = ns.patch(
        "pv",
        name(&volume_of(&ns, "spare")),
        json!({"spec": {"persistentVolumeReclaimPolicy": "Retain"}}),
    );
    ns.delete("pvc", "spare");
    ns.delete("pv", name(&spare));
    ns.wait_gone("pv", name(&spare));
    let disk = &spare["spec"];
    let spec = json!({
        "storageClassName": ns.name(), "capacity": {"storage": "1Gi"}, "accessModes": ["ReadWriteOnce"],
        "csi": disk["csi"], "nodeAffinity": disk["nodeAffinity"],
    });
    ns.create(json!({"apiVersion": "v1", "kind": "PersistentVolume", "metadata": {"name": ns.name()}, "spec": spec}));
    ns.wait_for("pv", ns.name(), "is Available", |volume| volume["status"]["phase"] == "Available");

    refused(&ns, &format!("{line} pvc/data-twin-0"), "has no available volume");
    volume(&ns, &format!("{line} --timeout 60s")).exits(0);

    assert_eq!(name(&volume_of(&ns, "data-db-0")), ns.name());
    assert_eq!(ns.get("pod", "db-0")["spec"]["nodeName"], node);
}
