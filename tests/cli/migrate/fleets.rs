//! Migrations that are chosen by class or by zone, or that change an access mode.

use lab::{Driver, Lab, StatefulSet};
use serde_json::json;

use super::migrating;
use crate::support::*;

#[test]
fn a_class_is_retired_with_its_templates_and_the_result_says_what_still_names_it() {
    let ns = Lab::shared().namespace("retire");
    let old = ns.class(Driver::Disk, &[]);
    db(1, &old).template("wal", "1Gi", "standard").start(&ns);
    StatefulSet::new("other").template("data", "1Gi", "standard").start(&ns);
    ns.create(claim("files", &old));
    ns.create(deployment(mounting(&["files"])));
    ns.kubectl(&["rollout", "status", "deployment/web"]);
    let untouched = ["wal-db-0", "data-other-0"].map(|claim| (claim, volume_of(&ns, claim)));
    let line = migrating(&ns, &format!("--from-class {old} --class cloud"));

    let output = volume(&ns, &line).exits(0).says("still name the class").says("the parked pv/");

    for claim in ["data-db-0", "files"] {
        assert_eq!(ns.get("pvc", claim)["spec"]["storageClassName"], "cloud");
    }
    assert_eq!(
        ns.get("statefulset", "db")["spec"]["volumeClaimTemplates"][0]["spec"]["storageClassName"],
        "cloud"
    );
    for (claim, own) in &untouched {
        assert_on_volume(&ns, claim, own);
    }
    let prune = output
        .to_string()
        .lines()
        .rfind(|line| line.starts_with("    kubectl volume prune"))
        .unwrap()
        .to_owned();
    paste(&ns, prune.trim_start());
    volume(&ns, &line).exits(0).says("Nothing in namespace");
}

#[test]
fn a_volume_goes_to_a_zone_and_leaves_it_again() {
    let ns = Lab::two_zones().namespace("zones");
    db(1, "cloud").prefer_node("node-a").writing_data().start(&ns);
    for (flag, node) in [("--to-zone", "node-b"), ("--from-zone", "node-a")] {
        let data = ns.pod("db-0").data("/data");
        let output = volume(&ns, &migrating(&ns, &format!("db {flag} zone-2"))).exits(0);
        assert!(output.stdout.contains("zone-1") && output.stdout.contains("zone-2"), "{output}");
        assert_eq!(ns.pod("db-0").await_ready()["spec"]["nodeName"], node);
        ns.pod("db-0").assert_data_copied(&data);
    }
    volume(&ns, &migrating(&ns, "db --to-zone zone-9")).exits(2).says("zone-9");
}

#[test]
fn a_claim_gets_another_access_mode_and_its_manifest_is_mentioned() {
    let ns = Lab::shared().namespace("access-mode");
    let file = ns.home().join("files.json");
    let mut manifest = claim("files", "standard");
    std::fs::write(&file, manifest.to_string()).unwrap();
    ns.kubectl(&["apply", "-f", file.to_str().unwrap()]);
    ns.create(deployment(mounting(&["files"])));
    ns.kubectl(&["rollout", "status", "deployment/web"]);

    volume(&ns, &migrating(&ns, "pvc/files --access-mode ReadWriteMany"))
        .exits(0)
        .says("ReadWriteMany in its source");

    manifest["spec"]["accessModes"] = json!(["ReadWriteMany"]);
    std::fs::write(&file, manifest.to_string()).unwrap();
    ns.kubectl(&["apply", "-f", file.to_str().unwrap()]);
    assert_eq!(volume_of(&ns, "files")["spec"]["accessModes"], json!(["ReadWriteMany"]));
}

#[test]
fn an_unfinished_operation_on_another_nodes_workload_does_not_block_a_node_from_being_emptied() {
    let pinned = |node: &'static str| {
        move |set: &mut serde_json::Value| {
            set["spec"]["template"]["spec"]["nodeSelector"] = json!({"kubernetes.io/hostname": node});
        }
    };
    let ns = running("unrelated", db(1, "standard").tweak(pinned("node-b")));
    let mut files = claim("files", "standard");
    files["metadata"]["annotations"] = json!({"volume.kubernetes.io/selected-node": "node-a"});
    ns.create(files);
    let old = ns.disk("files");
    killed_after(&ns, "resize db 2Gi -y", patches_set);

    volume(&ns, &migrating(&ns, "--from-node node-a")).exits(0);

    assert_ne!(ns.disk("files").id(), old.id());
    assert!(has_journal(&ns));
}

#[test]
fn a_replica_that_is_added_during_a_migration_is_named_with_the_command_that_moves_it() {
    let ns = running("latecomer", db(1, "standard"));
    let (place, first) = (ns.clone(), FirstTime::default());

    let (output, _) = disturbed(&ns, &migrating(&ns, "db 512Mi"), move |request, _| {
        if request.is_write() && request.is("POST", "/pods") && first.is_now() {
            scale(&place, "db", 2);
        }
        lab::Verdict::Forward
    });

    let rest = output.exits(0).says("made pvc/data-db-1 from the old template").suggestion("migrate");
    volume(&ns, &format!("{rest} -y")).exits(0);
    assert_eq!(capacity(&ns, "data-db-1"), "512Mi");
}
