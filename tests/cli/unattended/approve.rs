//! `--approve` runs the plan that was reviewed, or nothing.

use lab::{Grant, Namespace};
use serde_json::json;

use crate::apply::{applying, with_template};
use crate::migrate::migrating;
use crate::support::*;

#[test]
fn the_id_follows_identities_effects_and_consents_and_nothing_else() {
    let ns = running("approve", db(2, "standard"));
    let id = |words: &str| {
        text(&volume(&ns, &format!("resize db {words} --dry-run -o json")).exits(0).json(), "/planId")
            .to_owned()
    };
    let reviewed = id("2Gi");
    volume(&ns, "resize db 2Gi --dry-run").exits(0).says(&format!("Plan ID: {reviewed}"));
    let viewer = ns.user(&[Grant::ClusterRole("view")]);
    assert_eq!(
        volume_via(&ns, viewer.kubeconfig(), "resize sts/db +1Gi --dry-run=client -o json").json()["planId"],
        reviewed
    );
    assert!(
        [id("3Gi"), id("2Gi --allow-restart"), id("2Gi --claims-only")]
            .iter()
            .all(|other| *other != reviewed)
    );
    assert_ne!(
        volume(&running("approve-twin", db(2, "standard")), "resize db 2Gi --dry-run -o json").json()["planId"],
        reviewed
    );

    ns.patch("pvc", "data-db-0", json!({"metadata": {"annotations": {"note": "unrelated"}}}));
    ns.kubectl(&["delete", "pod", "db-0"]);
    assert_eq!(id("2Gi"), reviewed);

    scale(&ns, "db", 3);
    let (other, writes) = recorded(&ns, &format!("resize db 2Gi --approve {reviewed} -y"));
    other.exits(3).says("data-db-2").says(&id("2Gi"));
    assert!(writes.is_empty(), "{writes:?}");

    volume(&ns, &format!("resize db 2Gi --approve {}", id("2Gi"))).exits(0);
    assert_resized(&ns, "db", "2Gi");
}

/// Runs the command with the ID of its dry run, after another ID has changed nothing.
#[track_caller]
fn run_as_reviewed(ns: &Namespace, line: &str) {
    let line = line.trim_end_matches(" -y");
    let reviewed = volume(ns, &format!("{line} --dry-run -o json")).exits(0).json();
    let (refusal, writes) = recorded(ns, &format!("{line} --approve 0123456789abcdef"));
    refusal.exits(3).says(text(&reviewed, "/planId"));
    assert!(writes.is_empty(), "{line}: {writes:?}");
    volume(ns, &format!("{line} --approve {}", text(&reviewed, "/planId"))).exits(0);
}

#[test]
fn apply_recover_and_resume_run_as_reviewed() {
    let ns = running("approve-jobs", db(1, "standard"));
    let larger = json!({"spec": {"resources": {"requests": {"storage": "2Gi"}}}});
    run_as_reviewed(&ns, &applying(&ns, &with_template(db(1, "standard").manifest(), larger)));
    assert_resized(&ns, "db", "2Gi");

    killed_after(&ns, "resize db 3Gi -y", creates_set);
    run_as_reviewed(&ns, "resume db");
    assert_resized(&ns, "db", "3Gi");

    fail_expansion(&ns, "data-db-0", "1000Gi");
    run_as_reviewed(&ns, "recover db --to 4Gi");
    assert_eq!(capacity(&ns, "data-db-0"), "4Gi");
}

#[test]
fn rollback_migrate_and_prune_run_as_reviewed() {
    let (ns, abandoned) = stuck_db("approve-moves", lopsided_db());
    run_as_reviewed(&ns, "rollback db");
    ns.await_ready("db");

    run_as_reviewed(&ns, &format!("prune {}", name(&abandoned)));
    assert!(ns.try_get("pv", name(&abandoned)).is_none());

    run_as_reviewed(&ns, &migrating(&ns, "db --template data --class cloud"));
    assert_eq!(ns.get("pvc", "data-db-0")["spec"]["storageClassName"], "cloud");
}

#[test]
fn a_pipeline_that_is_retried_after_its_plan_was_carried_out_succeeds() {
    let ns = running("approve-again", db(1, "standard"));
    let plan = volume(&ns, "resize db 2Gi --dry-run -o json").exits(0).json();
    let line = format!("resize db 2Gi --approve {}", text(&plan, "/planId"));
    volume(&ns, &line).exits(0);

    let (again, writes) = recorded(&ns, &line);

    again.exits(0);
    assert!(writes.is_empty(), "{writes:?}");
}
