//! `rename`.

use lab::{Lab, Namespace, Retention, StatefulSet, eventually};
use serde_json::Value;

use crate::support::*;

fn old_set(replicas: u32) -> StatefulSet {
    StatefulSet::new("old").replicas(replicas).template("data", "1Gi", "standard").parallel()
}

#[test]
fn a_renamed_release_gets_its_volumes_and_the_empty_ones_are_parked() {
    let ns = running("rename", old_set(2));
    fragile_db(2, "standard").start(&ns);
    let volumes = |set: &str| [0, 1].map(|ordinal| volume_of(&ns, &format!("data-{set}-{ordinal}")));
    let (full, empty) = (volumes("old"), volumes("db"));
    ns.delete("statefulset", "old");
    eventually("the old pods are gone", || ns.list("pods").len() == 2);
    let advice = volume(&ns, &format!("recover pvc/data-db-0 --volume {} -y", name(&full[0]))).exits(3);
    volume(&ns, &format!("{} --dry-run", advice.suggestion("rename"))).exits(0);
    let consenting = volume(&ns, "rename old db -y").exits(3).suggestion("rename");
    let plan = volume(&ns, &format!("{consenting} --dry-run -o json")).exits(0).json();

    volume(&ns, &format!("{consenting} --approve {}", text(&plan, "/planId"))).exits(0);

    ns.await_ready("db");
    for ordinal in [0, 1] {
        assert_on_volume(&ns, &format!("data-db-{ordinal}"), &full[ordinal]);
        assert_parked(&ns, &empty[ordinal]);
    }
    assert_eq!(ns.list("pvc").len(), 2);
    assert_tidy(&ns);
    volume(&ns, &format!("{consenting} -y")).exits(0).says("nothing to do");
}

#[test]
fn a_set_that_still_runs_is_stopped_safely_by_the_printed_commands_before_its_successor_exists() {
    let ns = running("rename-early", old_set(1).retention(Retention::Retain, Retention::Delete));
    let own = volume_of(&ns, "data-old-0");
    let (refusal, writes) = recorded(&ns, "rename old db -y");
    assert!(writes.is_empty(), "{writes:?}");

    follow_refusal(&ns, &refusal.exits(3).says("would create that claim again"));

    assert_starts_on(&ns, &own);
}

#[test]
fn a_deployments_claim_becomes_a_replicas() {
    let ns = Lab::shared().namespace("rename-web");
    ns.create(claim("files", "standard"));
    ns.create(deployment(mounting(&["files"])));
    ns.kubectl(&["rollout", "status", "deployment/web"]);
    let own = volume_of(&ns, "files");

    follow_refusal(
        &ns,
        &volume(&ns, "rename pvc/files pvc/data-db-0 -y").exits(3).says("deployment/web uses"),
    );

    assert_starts_on(&ns, &own);
}

#[track_caller]
fn follow_refusal(ns: &Namespace, refusal: &Output) {
    for line in refusal.stdout.lines().filter(|line| line.starts_with("    kubectl ")) {
        if line.contains("volume rename") {
            eventually("the pods are gone", || ns.list("pods").is_empty());
        }
        paste(ns, line.trim_start());
    }
}

#[track_caller]
fn assert_starts_on(ns: &Namespace, own: &Value) {
    db(1, "standard").start(ns);
    assert_on_volume(ns, "data-db-0", own);
    assert_eq!(ns.list("pvc").len(), 1);
    assert_tidy(ns);
}
