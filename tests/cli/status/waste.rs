//! What a namespace pays for and does not use.

use lab::Lab;
use serde_json::json;

use crate::support::*;

#[test]
fn unused_claims_and_parked_and_released_volumes_are_one_table_and_count_in_the_total() {
    let ns = running("waste", db(2, "standard"));
    volume(&ns, &crate::migrate::migrating(&ns, "db --class cloud")).exits(0);
    scale(&ns, "db", 1);
    ns.wait_gone("pod", "db-1");

    let output = volume(&ns, "status").exits(0).says("parked, of data-db-1").says("scaled down");
    let output = output.says("Total: 4Gi in 2 claims and 2 parked or Released volumes\nUnused: 3Gi");
    assert_eq!(output.stdout.matches("kubectl ").count(), 1, "{output}");
    volume(&ns, "status pvc/data-db-0").says("recover pvc/data-db-0 --volume=");
    assert_eq!(volume(&ns, "status -o json").json()["notices"].as_array().unwrap().len(), 2);
}

#[test]
fn a_released_volume_is_listed_after_its_whole_workload_has_gone_and_no_command_deletes_it() {
    let ns = Lab::shared().namespace("left");
    let reference = json!({"namespace": ns.name(), "name": "uploads", "uid": "gone"});
    let spec = json!({"capacity": {"storage": "7Gi"}, "accessModes": ["ReadWriteOnce"], "hostPath": {"path": "/none"}, "claimRef": reference});
    ns.create(json!({"apiVersion": "v1", "kind": "PersistentVolume", "metadata": {"name": ns.name()}, "spec": spec}));
    ns.wait_for("pv", ns.name(), "is Released", |volume| volume["status"]["phase"] == "Released");

    let output = volume(&ns, "status").exits(0).says("Released, of uploads").says("Unused: 7Gi");
    assert!(!output.stdout.contains("kubectl "), "{output}");
    let unused = volume(&ns, "status -o json").json()["unused"][0].take();
    assert_eq!([&unused["reason"], &unused["size"]], ["released", "7Gi"]);
    assert!(unused["since"].is_string());
}

#[test]
fn a_set_that_was_renamed_is_pointed_to_its_data() {
    let ns = Lab::shared().namespace("renamed");
    lab::StatefulSet::new("old").template("data", "1Gi", "standard").start(&ns);
    let original = volume_of(&ns, "data-old-0");
    ns.delete("statefulset", "old");
    ns.wait_gone("pod", "old-0");
    db(1, "standard").start(&ns);

    assert!(cure(&ns, "", "mayBeRenamed").contains("may have been renamed from old"));

    assert_eq!(name(&volume_of(&ns, "data-db-0")), name(&original));
}
