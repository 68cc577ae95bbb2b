//! `snapshot` and `restore`. `scenarios/restore.rs` looks at the files.

use lab::{Driver, Lab, Namespace, StatefulSet};
use serde_json::{Value, json};

use crate::support::*;

fn snapshotted(hint: &str, set: StatefulSet) -> (Namespace, Output) {
    Lab::shared().install_snapshots();
    let ns = running(hint, set);
    let output = volume(&ns, "snapshot db -y").exits(0).says("crash-consistent");
    (ns, output)
}

#[track_caller]
fn assert_restored(ns: &Namespace, claim: &str, from: &Value) {
    assert_eq!(ns.disk(claim).restored_from().as_deref(), Some(name(from)));
    assert_on_volume(ns, claim, &volume_of(ns, claim));
    assert_eq!(volume_of(ns, claim)["spec"]["persistentVolumeReclaimPolicy"], "Delete");
}

#[test]
fn all_replicas_stop_before_any_starts_and_the_printed_command_undoes_the_restore() {
    let ordered = |set: &mut Value| set["spec"]["podManagementPolicy"] = json!("OrderedReady");
    let (ns, taken) = snapshotted("restore", fragile_db(2, "cloud").tweak(ordered));
    let claims = ["data-db-0", "data-db-1"].map(|claim| (claim, volume_of(&ns, claim)));
    let (old_pods, pods, sets) =
        (["db-0", "db-1"].map(|it| ns.pod(it).uid()), ns.history("pods"), ns.history("statefulsets"));
    volume(&ns, "restore db -y").exits(3).says("--allow-restart").says("apart");

    let output = volume(&ns, &format!("{} -y", taken.suggestion("restore"))).exits(0);

    let versions = pods.versions();
    let is_old = |pod: &Value| old_pods.iter().any(|old| old == uid(pod));
    let is_running = |pod: &Value| pod["status"]["phase"] == "Running";
    let last_old = versions.iter().rposition(|pod| is_old(pod) && is_running(pod)).unwrap();
    assert!(last_old < versions.iter().position(|pod| !is_old(pod) && is_running(pod)).unwrap());
    assert!(sets.versions().iter().all(|set| set["spec"]["replicas"] == 2));
    for (claim, old) in &claims {
        assert_restored(&ns, claim, old);
        assert_parked(&ns, old);
    }
    assert_tidy(&ns);
    volume(&ns, "prune -y").exits(0).says("may hold snapshots");

    volume(&ns, &format!("{} -y", output.suggestion("restore"))).exits(0);

    for (claim, old) in &claims {
        assert_on_volume(&ns, claim, old);
    }
    assert_tidy(&ns);
}

#[test]
fn a_claim_without_a_snapshot_is_named_and_nothing_changes() {
    let (ns, _) = snapshotted("restore-partly", db(1, "cloud"));
    scale(&ns, "db", 2);
    let (first, other) = (volume_of(&ns, "data-db-0"), ns.pod("db-1").uid());

    let (output, writes) = recorded(&ns, "restore db --allow-restart -y");

    assert!(writes.is_empty(), "{writes:?}");
    let rest =
        output.exits(3).says("pvc/data-db-1 has no VolumeSnapshot").suggestion("restore pvc/data-db-0");
    let plan = volume(&ns, &format!("{rest} --dry-run -o json")).exits(0).json();
    volume(&ns, &format!("{rest} --approve {}", text(&plan, "/planId"))).exits(0);
    assert_restored(&ns, "data-db-0", &first);
    assert_eq!(ns.pod("db-1").uid(), other);
}

#[test]
fn it_works_when_the_set_its_pods_and_its_claims_are_gone() {
    let (ns, _) = snapshotted("restore-gone", fragile_db(1, "cloud"));
    let (old, class) = (volume_of(&ns, "data-db-0"), "cloud");

    ns.delete("statefulset", "db");
    ns.wait_gone("pv", name(&old));
    // Other tests make classes of the same driver, so only a claim or a template can show which one is meant.
    fragile_db(0, class).create(&ns);

    volume(&ns, "restore db -y").exits(0).says("earlier claim of this name");

    scale(&ns, "db", 1);
    assert_restored(&ns, "data-db-0", &old);
    assert_tidy(&ns);
}

#[test]
fn pods_that_are_not_ready_are_restored_too() {
    let (ns, _) = snapshotted("restore-unready", db(2, "cloud").switchable_readiness());
    let old = volume_of(&ns, "data-db-1");
    for pod in ["db-0", "db-1"] {
        ns.pod(pod).set_ready(false);
    }
    volume(&ns, "restore db --allow-restart -y").exits(0);
    assert_restored(&ns, "data-db-1", &old);
}

#[test]
fn a_budget_that_forbids_stopping_together_is_lifted_by_the_printed_commands() {
    let (ns, _) = snapshotted("restore-budget", db(2, "cloud"));
    let old = volume_of(&ns, "data-db-0");
    budget(&ns, 1);

    paste_all(&ns, &volume(&ns, "restore db --allow-restart -y").exits(3).says("must stop together"));

    assert_restored(&ns, "data-db-0", &old);
    assert_eq!(ns.get("poddisruptionbudget", "db")["spec"]["maxUnavailable"], 1);
}

#[test]
fn a_volume_that_cannot_be_provisioned_stops_no_pod() {
    let ns = Lab::shared().namespace("restore-no-room");
    Lab::shared().install_snapshots();
    db(1, &ns.class(Driver::Cloud, &[("room.zone-1", "1Gi"), ("provisionCode", "INTERNAL")])).start(&ns);
    volume(&ns, "snapshot db -y").exits(0);
    let before = identities(&ns);

    volume(&ns, "restore db --allow-restart -y").exits(1).says("not enough space").says("No pod was stopped");

    assert_eq!(identities(&ns), before);
    assert_tidy(&ns);
}

#[test]
fn a_deployment_is_restored_without_being_scaled() {
    Lab::shared().install_snapshots();
    let ns = Lab::shared().namespace("restore-web");
    ns.create(claim("files", "cloud"));
    ns.create(deployment(mounting(&["files"])));
    ns.kubectl(&["rollout", "status", "deployment/web"]);
    let old = volume_of(&ns, "files");

    let restore = volume(&ns, "snapshot deploy/web -y").exits(0).suggestion("restore");
    volume(&ns, &format!("{restore} -y")).exits(0);

    ns.kubectl(&["rollout", "status", "deployment/web"]);
    assert_restored(&ns, "files", &old);
    assert_eq!(ns.get("deployment", "web")["metadata"]["generation"], 1);
}
