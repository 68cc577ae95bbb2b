//! Deleting parked volumes, and leaving those that were taken back.

use lab::{Namespace, Verdict};
use serde_json::{Value, json};

use crate::support::*;

/// A namespace with one parked volume, and the command that its rollback gave for getting it back.
fn parked(hint: &str) -> (Namespace, Value, lab::Disk, Vec<String>) {
    let (ns, original) = stuck_db(hint, lopsided_db());
    let disk = ns.disk("data-db-0");
    let output = volume(&ns, "rollback -y").exits(0);
    let line = output.stderr.lines().find_map(|line| line.strip_prefix("    kubectl patch")).unwrap();
    let take_back = shlex::split(&format!("patch {line}")).unwrap();
    (ns, original, disk, take_back)
}

fn take_back(ns: &Namespace, original: &Value, command: &[String]) {
    ns.kubectl(&command.iter().map(String::as_str).collect::<Vec<_>>());
    let mut again = claim("data-db-0-parked", "standard");
    again["spec"]["volumeName"] = name(original).into();
    ns.create(again);
    ns.wait_for("pvc", "data-db-0-parked", "is Bound", |claim| claim["status"]["phase"] == "Bound");
}

#[test]
fn it_lists_this_namespaces_volumes_asks_and_has_the_provisioner_delete_them() {
    let (ns, original, disk, _) = parked("prune");
    let elsewhere = ns.lab().namespace("elsewhere");
    volume(&elsewhere, "prune -y").exits(0).says("Nothing to do");
    volume(&elsewhere, "prune -A --dry-run=client").exits(0).says(name(&original));
    volume(&ns, "prune").exits(3).says("1Gi, parked").says("ago from pvc/data-db-0").says("(unused)");
    volume(&ns, &format!("prune {} -y", name(&volume_of(&ns, "data-db-0"))))
        .exits(3)
        .says("Only parked volumes are pruned");
    assert!(disk.exists());

    with_answers_lost(&ns, "prune -y").exits(0);

    assert!(!disk.exists() && ns.try_get("pv", name(&original)).is_none());
}

#[test]
fn a_volume_that_is_taken_back_is_kept_even_if_that_happens_after_the_plan() {
    let (ns, original, disk, command) = parked("taken-back");
    let (lab, volume_before, first) = (ns.clone(), original.clone(), FirstTime::default());

    let (output, _) = disturbed(&ns, "prune -y", move |request, _| {
        if request.is_write() && first.is_now() {
            take_back(&lab, &volume_before, &command);
        }
        Verdict::Forward
    });

    output.exits(3).says("given to a claim again after the plan was made");
    volume(&ns, "prune -y").exits(0).says("has been given to a claim again");
    volume(&ns, &format!("prune {} -y", name(&original))).exits(3);
    // Released again, but by another claim, which may have written to it.
    ns.delete("pvc", "data-db-0-parked");
    ns.wait_for("pv", name(&original), "is Released", |volume| volume["status"]["phase"] == "Released");
    volume(&ns, "prune -y").exits(0).says("has been given to a claim again");
    assert!(disk.exists());
}

#[test]
fn a_volume_that_was_retained_before_is_pruned_only_by_name() {
    let (ns, original) = stuck_db("retained", lopsided_db());
    ns.patch("pv", name(&original), json!({"spec": {"persistentVolumeReclaimPolicy": "Retain"}}));

    volume(&ns, "rollback --delete-unused -y").exits(0);
    volume(&ns, "prune -y").exits(0).says("its own policy was Retain");

    assert_parked(&ns, &original);
}

#[test]
fn an_age_counts_as_naming_the_volumes_that_have_it() {
    let ns = running("older-than", db(1, "standard"));
    let (old, disk) = (volume_of(&ns, "data-db-0"), ns.disk("data-db-0"));
    volume(&ns, &crate::migrate::migrating(&ns, "db 512Mi")).exits(0);
    volume(&ns, "prune -y").exits(0).says("only if you name it");
    volume(&ns, "prune --older-than 1h -y").exits(0);
    assert_parked(&ns, &old);

    lab::eventually("the volume is old enough", || {
        volume(&ns, "prune --older-than 1s -y").exits(0);
        !disk.exists()
    });
}

#[test]
fn a_volume_that_no_provisioner_can_erase_is_not_said_to_be_erased() {
    let (ns, original, disk, _) = parked("static");
    ns.patch(
        "pv",
        name(&original),
        json!({"metadata": {"annotations": {"pv.kubernetes.io/provisioned-by": null}}}),
    );

    let output = volume(&ns, &format!("prune {} -y", name(&original))).exits(0);

    assert!(disk.exists() && ns.try_get("pv", name(&original)).is_none());
    assert!(!output.to_string().contains("provisioner has deleted"), "{output}");
    output.says("No disk was erased");
}

#[test]
fn a_volume_whose_object_someone_else_removes_is_not_said_to_be_erased() {
    let (ns, original, disk, _) = parked("removed");
    let (place, first) = (ns.clone(), FirstTime::default());

    let (output, _) = disturbed(&ns, "prune -y", move |request, _| {
        if request.is_write() && first.is_now() {
            place.delete("pv", name(&original));
            place.wait_gone("pv", name(&original));
        }
        Verdict::Forward
    });

    output.exits(1).says("its disk was not erased");
    assert!(disk.exists());
}
