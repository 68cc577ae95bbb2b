//! Each kind of change to a template.

use lab::{Driver, Lab, StatefulSet};
use serde_json::json;

use super::*;

fn attributes(class: &str) -> Value {
    json!({"spec": {"volumeAttributesClassName": class}})
}

#[test]
fn labels_and_annotations_reach_the_claims_and_no_pod_restarts() {
    let old = with_template(
        fragile_db(2, "standard").manifest(),
        json!({"metadata": {"labels": {"chart": "db-1", "old": "x"}}}),
    );
    let ns = Lab::shared().namespace("labels");
    ns.create(old.clone());
    ns.await_ready("db");
    ns.patch("pvc", "data-db-0", json!({"metadata": {"labels": {"own": "kept"}}}));
    let before = identities(&ns);
    let change = json!({"metadata": {"labels": {"chart": "db-2", "old": null}, "annotations": {"note": "größer"}}, "spec": {"resources": {"requests": {"storage": "2048Mi"}}}});
    let new = with_template(old, change);

    let line = applying(&ns, &new);
    let offered = volume(&ns, &line.replace("apply", "resize")).exits(3).suggestion("apply");
    volume(&ns, &format!("{offered} -y")).exits(0).says("+        chart: db-2").says("No pod restarts");

    let meta = ns.get("pvc", "data-db-0")["metadata"].take();
    assert_eq!(meta["labels"], json!({"app": "db", "chart": "db-2", "own": "kept"}));
    assert_eq!(meta["annotations"]["note"], "größer");
    assert_resized(&ns, "db", "2Gi");
    assert_deploys(&ns, &new);
    assert_eq!(identities(&ns), before);
}

#[test]
fn an_attributes_class_reaches_one_claim_first_and_a_rejected_one_is_taken_back() {
    let ns = running("attributes", db(2, "cloud"));
    let wanted = |class| with_template(db(2, "cloud").manifest(), attributes(class));
    let asked = |claim| ns.get("pvc", claim)["spec"]["volumeAttributesClassName"].take();

    volume(&ns, &applying(&ns, &wanted("gold"))).exits(0);
    assert_eq!(ns.get("pvc", "data-db-1")["status"]["currentVolumeAttributesClassName"], "gold");
    assert_deploys(&ns, &wanted("gold"));

    volume(&ns, &applying(&ns, &wanted("glod"))).exits(3).says("glod does not exist");
    let (rejected, writes) = recorded(&ns, &applying(&ns, &wanted("impossible")));
    rejected.exits(1).says("the driver refuses it").says("taken back");
    assert!(
        !writes.iter().any(|write| write.path.ends_with("data-db-1") || deletes_set(write)),
        "{writes:?}"
    );
    assert_eq!(asked("data-db-0"), "gold");
    assert_tidy(&ns);

    ns.patch("pvc", "data-db-1", attributes("impossible"));
    ns.wait_for("pvc", "data-db-1", "is refused", |claim| {
        claim["status"]["modifyVolumeStatus"]["status"] == "Infeasible"
    });
    volume(&ns, "recover -y").exits(0).says("the driver refuses it");
    assert_eq!(asked("data-db-1"), "gold");
}

#[test]
fn a_driver_that_ignores_the_attributes_class_is_noticed() {
    let ns = running("ignoring", db(1, "standard"));
    let class = ns.attributes_class(Driver::Disk, &[("iops", "1")]);
    let manifest = with_template(db(1, "standard").manifest(), attributes(&class));
    volume(&ns, &applying(&ns, &manifest)).exits(1).says("cannot modify volumes");
    assert!(ns.get("pvc", "data-db-0")["spec"]["volumeAttributesClassName"].is_null());
}

#[test]
fn a_class_and_a_smaller_size_change_the_template_only() {
    let ns = running("template-only", db(1, "standard"));
    let before = ns.get("pvc", "data-db-0");
    let manifest =
        StatefulSet::new("db").replicas(1).template("data", "500Mi", "cloud").parallel().manifest();

    volume(&ns, &applying(&ns, &manifest)).exits(0).says("stay as they are").says("kubectl volume migrate");

    assert_eq!(ns.get("pvc", "data-db-0"), before);
    assert_deploys(&ns, &manifest);
    volume(&ns, "status --problems").exits(0).says("has the class cloud");
}

#[test]
fn a_removed_template_leaves_its_claims_without_an_owner() {
    let ns = running("removed", fragile_db(2, "standard").template("wal", "1Gi", "standard"));
    let manifest = fragile_db(2, "standard").manifest();
    let mut still_mounted = manifest.clone();
    still_mounted["spec"]["template"] = ns.get("statefulset", "db")["spec"]["template"].take();
    let (refused, writes) = recorded(&ns, &format!("{} --allow-restart", applying(&ns, &still_mounted)));
    refused.exits(3).says("still mounts");
    assert!(writes.is_empty(), "{writes:?}");

    volume(&ns, &format!("{} --allow-restart", applying(&ns, &manifest)))
        .exits(0)
        .says("pvc/wal-db-0 and pvc/wal-db-1");

    assert_eq!(owner_uids(&ns.get("pvc", "wal-db-1")), [""; 0]);
    assert!(!ns.get("pod", "db-0")["spec"].to_string().contains("wal-db-0"));
    assert_deploys(&ns, &manifest);
}

#[test]
fn other_immutable_fields_change_around_running_pods_and_the_selector_does_not() {
    let ns = running("fields", db(2, "standard"));
    let (before, mut manifest) = (identities(&ns), db(2, "standard").manifest());
    json_patch::merge(
        &mut manifest["spec"],
        &json!({"serviceName": "db-headless", "podManagementPolicy": null}),
    );

    volume(&ns, &applying(&ns, &manifest)).exits(0).says("keeps its DNS name");
    assert_deploys(&ns, &manifest);
    assert_eq!(identities(&ns), before);

    manifest["spec"]["selector"]["matchLabels"]["tier"] = json!("data");
    volume(&ns, &applying(&ns, &manifest)).exits(3).says("would not adopt the running pods");
}

#[test]
fn another_manifest_does_not_pass_for_the_one_that_was_interrupted() {
    let ns = running("interrupted-apply", db(1, "standard"));
    let labelled = |chart| {
        with_template(db(1, "standard").manifest(), json!({"metadata": {"labels": {"chart": chart}}}))
    };
    killed_after(&ns, &applying(&ns, &labelled("2")), deletes_set);
    ns.wait_gone("statefulset", "db");

    volume(&ns, &applying(&ns, &labelled("3"))).exits(3).says("kubectl volume resume");
    volume(&ns, &applying(&ns, &labelled("2"))).exits(0).says("chart");
    assert_deploys(&ns, &labelled("2"));
}

#[test]
fn a_label_that_yaml_reads_as_a_number_is_named() {
    let ns = running("number", db(1, "standard"));
    let manifest =
        with_template(db(1, "standard").manifest(), json!({"metadata": {"labels": {"version": 1.5}}}));
    volume(&ns, &applying(&ns, &manifest)).exits(2).says("put it in quotes");
}

#[test]
fn a_template_that_replaces_an_empty_dir_lists_its_claims_and_says_that_the_files_go() {
    let with_scratch = db(2, "standard").template("wal", "2Gi", "standard").tweak(|set| {
        set["spec"]["volumeClaimTemplates"].as_array_mut().unwrap().pop();
        set["spec"]["template"]["spec"]["volumes"] = json!([{"name": "wal", "emptyDir": {}}]);
    });
    let ns = running("empty-dir", with_scratch);
    let line = applying(&ns, &db(2, "standard").template("wal", "2Gi", "standard").manifest());

    let plan = volume(&ns, &format!("{line} --allow-restart --dry-run")).exits(0).says("Its files are lost");

    let is_new =
        |line: &&str| line.starts_with("wal-db-") && line.ends_with("new claim") && line.contains("2Gi");
    assert_eq!(plan.stdout.lines().filter(is_new).count(), 2, "{plan}");
}
