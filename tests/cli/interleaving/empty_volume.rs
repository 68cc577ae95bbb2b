//! A replica must start on its own volume, whatever happens while its claim is absent.

use lab::{Namespace, Verdict};
use serde_json::{Value, json};

use crate::support::*;

const REBIND: &str = "recover pvc/data-db-0 --to current -y";
const JOURNAL: &str = "kubectl-volume-statefulset-db";

/// A scaled-down replica whose claim of 1Gi has failed to grow, and its volume.
fn scaled_down(hint: &str, template: &str) -> (Namespace, Value) {
    let ns = running(hint, db(1, "standard"));
    scale(&ns, "db", 0);
    if template != "1Gi" {
        ns.delete("statefulset", "db");
        ns.wait_gone("statefulset", "db");
        lab::StatefulSet::new("db").replicas(0).template("data", template, "standard").start(&ns);
    }
    fail_expansion(&ns, "data-db-0", "1000Gi");
    let original = volume_of(&ns, "data-db-0");
    (ns, original)
}

fn scale_up_in_the_gap(ns: &Namespace) {
    killed_after(ns, REBIND, deletes_claim);
    ns.wait_gone("pvc", "data-db-0");
    scale(ns, "db", 1);
}

#[test]
fn a_replica_that_is_scaled_up_in_the_gap_starts_on_its_own_volume() {
    let (ns, original) = scaled_down("scaled-up", "1Gi");

    scale_up_in_the_gap(&ns);

    assert_eq!(name(&volume_of(&ns, "data-db-0")), name(&original));
    volume(&ns, "resume db -y").exits(0);
    assert_on_volume(&ns, "data-db-0", &original);
    assert_tidy(&ns);
}

#[test]
fn under_a_larger_template_resume_puts_the_replica_back_and_parks_the_other_volume() {
    let (ns, original) = scaled_down("displaced", "2Gi");
    scale_up_in_the_gap(&ns);
    let empty = volume_of(&ns, "data-db-0");

    let consenting = volume(&ns, "resume db -y").exits(3).says("needs --allow-restart").suggestion("resume");
    volume(&ns, &format!("{consenting} -y")).exits(0).says("may hold data");

    ns.pod("db-0").await_ready();
    assert_on_volume(&ns, "data-db-0", &original);
    assert_parked(&ns, &empty);
    assert_tidy(&ns);
}

#[test]
fn an_abort_between_the_reservation_and_the_delete_binds_the_old_claim_again() {
    let (ns, original) = scaled_down("reserved", "1Gi");
    let old = ns.get("pvc", "data-db-0");
    let (output, _) = disturbed(&ns, &format!("{REBIND} --lease-seconds=1"), |request, process| {
        if !deletes_claim(request) {
            return Verdict::Forward;
        }
        process.signal("KILL");
        Verdict::Drop
    });
    assert_eq!(output.code, None, "{output}");
    ns.wait_for("pv", name(&original), "is Available", |volume| volume["status"]["phase"] == "Available");
    ns.patch("pvc", "data-db-0", json!({"metadata": {"labels": {"look": "again"}}}));
    ns.wait_for("pvc", "data-db-0", "is Lost", |claim| claim["status"]["phase"] == "Lost");

    volume(&ns, "resume db --abort -y").exits(0);

    assert_eq!((uid(&ns.get("pvc", "data-db-0")), capacity(&ns, "data-db-0").as_str()), (uid(&old), "1Gi"));
    assert_on_volume(&ns, "data-db-0", &original);
    assert_tidy(&ns);
}

#[test]
fn a_volume_that_loses_its_mark_still_gets_its_replica_back() {
    let ns = running("unmarked", fragile_db(1, "standard"));
    fail_expansion(&ns, "data-db-0", "1000Gi");
    let (original, lab) = (volume_of(&ns, "data-db-0"), ns.clone());
    let volume_name = name(&original).to_owned();

    let (output, _) = disturbed(&ns, &format!("{REBIND} --allow-restart"), move |request, _| {
        if deletes_claim(request) {
            lab.patch(
                "pv",
                &volume_name,
                json!({"metadata": {"annotations": {"kubectl-volume.io/operation": null}}}),
            );
        }
        Verdict::Forward
    });

    output.exits(0);
    assert_on_volume(&ns, "data-db-0", &original);
}

#[test]
fn a_journal_that_is_pointed_at_another_claim_gives_no_volume_its_policy_back() {
    let ns = running("repointed", db(2, "standard"));
    ns.patch("statefulset", "db", json!({"spec": {"replicas": 0}}));
    for pod in ["db-0", "db-1"] {
        ns.wait_gone("pod", pod);
    }
    fail_expansion(&ns, "data-db-0", "1000Gi");
    let (original, disk, old) =
        (volume_of(&ns, "data-db-0"), ns.disk("data-db-0"), ns.get("pvc", "data-db-0"));
    killed_after(&ns, REBIND, deletes_claim);
    let genuine = text(&ns.get("configmap", JOURNAL), "/data/journal.json").to_owned();
    let repointed = genuine
        .replace("data-db-0", "data-db-1")
        .replace(&format!("\"{}\"", uid(&old)), &ns.get("pvc", "data-db-1")["metadata"]["uid"].to_string());
    let mut forged: Value = serde_json::from_str(&repointed).unwrap();
    forged["progress"]["outage"]["rebinds"][0]["saved"] = Value::Null;
    ns.patch("configmap", JOURNAL, json!({"data": {"journal.json": forged.to_string()}}));

    volume(&ns, "resume db --abort -y").exits(3).says("is not the volume of pvc/data-db-1");

    assert!(
        disk.exists() && ns.get("pv", name(&original))["spec"]["persistentVolumeReclaimPolicy"] == "Retain"
    );
}
