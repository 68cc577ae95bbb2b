//! `--snapshot`, and the snapshots of others.

use lab::{Driver, Lab, Namespace, Request, Verdict, eventually};
use serde_json::{Value, json};

use crate::apply::{applying, with_template};
use crate::migrate::migrating;
use crate::rollback::preferring_a;
use crate::support::*;

fn with_snapshots(hint: &str, replicas: u32) -> Namespace {
    Lab::shared().install_snapshots();
    running(hint, db(replicas, "cloud"))
}

/// Starts someone else's snapshot, which keeps the claim from being deleted for some seconds.
fn start_nightly_snapshot(ns: &Namespace, claim: &str) {
    let spec =
        json!({"volumeSnapshotClassName": "cloud-slow", "source": {"persistentVolumeClaimName": claim}});
    ns.create(json!({"apiVersion": "snapshot.storage.k8s.io/v1", "kind": "VolumeSnapshot", "metadata": {"name": "nightly"}, "spec": spec}));
    ns.wait_for("pvc", claim, "is protected", |claim| {
        claim["metadata"]["finalizers"].to_string().contains("as-source")
    });
}

fn is_nightly_ready(ns: &Namespace) -> bool {
    ns.get("volumesnapshot", "nightly")["status"]["readyToUse"] == true
}

/// Runs the command, and refuses to delete a claim while the nightly snapshot is in progress.
fn after_nightly(ns: &Namespace, line: &str) -> Output {
    let place = ns.clone();
    let judge = move |request: &Request, _: &Process| {
        if deletes_claim(request) && !is_nightly_ready(&place) {
            Verdict::refuse(403, "too early")
        } else {
            Verdict::Forward
        }
    };
    disturbed(ns, line, judge).0
}

/// Returns a namespace whose pod `app` has the claim `data` in a zone that has no room for `wal`.
fn with_stuck_pod(hint: &str) -> (Namespace, Value) {
    Lab::two_zones().install_snapshots();
    let ns = Lab::two_zones().namespace(hint);
    ns.create(claim("data", "cloud"));
    ns.create(claim("wal", "cloud-scarce"));
    ns.create(bare_pod("app", preferring_a(&["data", "wal"])));
    let original = await_stuck(&ns, "data", "wal");
    (ns, original)
}

#[test]
fn every_snapshot_is_ready_before_a_claim_is_touched_and_is_kept() {
    let ns = with_snapshots("snapshot-first", 2);
    let place = ns.clone();

    let (output, _) = disturbed(&ns, "resize db 2Gi --snapshot -y", move |request, _| {
        let ready =
            || place.list("volumesnapshots").iter().filter(|it| it["status"]["readyToUse"] == true).count();
        if patches_claim(request) && ready() != 2 {
            Verdict::refuse(403, "too early")
        } else {
            Verdict::Forward
        }
    });

    let output = output
        .exits(0)
        .says("volumesnapshot/data-db-1-before-")
        .says("kubectl volume restore statefulset/db --from=")
        .says("To delete the snapshots");
    assert_resized(&ns, "db", "2Gi");
    let delete = output.stderr.lines().find(|line| line.starts_with("    kubectl delete")).unwrap();
    paste(&ns, delete.trim_start());
    assert!(ns.list("volumesnapshots").is_empty());
}

#[test]
fn apply_recover_and_migrate_take_their_snapshots_first_too() {
    let check = |hint: &str, line: fn(&Namespace) -> String| {
        let ns = with_snapshots(hint, 1);
        let (line, original, place) = (line(&ns), volume_of(&ns, "data-db-0"), ns.clone());
        let (output, _) = disturbed(&ns, &format!("{line} --snapshot"), move |request, _| {
            let is_ready =
                || place.list("volumesnapshots").iter().any(|it| it["status"]["readyToUse"] == true);
            if (patches_claim(request) || deletes_claim(request) || evicts(request)) && !is_ready() {
                Verdict::refuse(403, "too early")
            } else {
                Verdict::Forward
            }
        });
        output.exits(0).says("No pod is stopped before that").says("volumesnapshot/data-db-0-before-");
        let [snapshot] = &ns.list("volumesnapshots")[..] else { panic!("there is not exactly one snapshot") };
        assert!(snapshot["metadata"]["labels"]["kubectl-volume.io/snapshot"].is_string());
        let content =
            ns.get("volumesnapshotcontent", text(snapshot, "/status/boundVolumeSnapshotContentName"));
        assert_eq!(content["spec"]["source"]["volumeHandle"], original["spec"]["csi"]["volumeHandle"]);
    };
    std::thread::scope(|scope| {
        scope.spawn(|| check("snapshot-migrate", |ns| migrating(ns, "db --class standard")));
        scope.spawn(|| {
            check("snapshot-apply", |ns| {
                let gold = json!({"spec": {"volumeAttributesClassName": "gold"}});
                applying(ns, &with_template(db(1, "cloud").manifest(), gold))
            })
        });
        check("snapshot-recover", |ns| {
            fail_expansion(ns, "data-db-0", "1000Gi");
            "recover db --to current --allow-restart -y".into()
        });
    });
}

#[test]
fn a_snapshot_that_cannot_be_taken_leaves_the_claim_unchanged() {
    let ns = with_snapshots("snapshot-fails", 1);
    volume(&ns, "resize db 2Gi --snapshot=nope -y").exits(3).says("no VolumeSnapshotClass nope");
    volume(&ns, "resize db 2Gi --snapshot daily -y").exits(1).says("write --snapshot=daily");
    let slow = ns.snapshot_class(Driver::Cloud, &[("failedCalls", "1000")]);
    let line = format!("resize db 2Gi --snapshot={slow} --timeout 5s -y");
    let slow = volume(&ns, &line).exits(4);
    assert!(!slow.says("Not ready, so not usable yet").stdout.contains("Taken"));
    volume(&ns, "resize db 2Gi --dry-run").exits(0).says("was started with --snapshot");
    volume(&ns, &line).exits(4);
    assert_eq!(ns.list("volumesnapshots").len(), 1, "the same command waits for the same snapshot");
    let failing = ns.snapshot_class(Driver::Cloud, &[("failures", "always")]);
    volume(&ns, &format!("resize db 2Gi --snapshot={failing} -y")).exits(1).says("no claim was changed");
    assert_eq!(request(&ns, "data-db-0"), "1Gi");
    assert_tidy(&ns);

    volume(&running("no-class", db(1, "standard")), "resize db 2Gi --snapshot -y")
        .exits(3)
        .says("no VolumeSnapshotClass");
}

#[test]
fn a_snapshot_whose_first_call_fails_and_whose_upload_outlasts_the_timeout_is_waited_for() {
    let ns = with_snapshots("snapshot-patient", 1);
    let class = ns.snapshot_class(Driver::Cloud, &[("failedCalls", "1"), ("readySeconds", "25")]);
    let history = ns.history("volumesnapshots");

    volume(&ns, &format!("resize db 2Gi --snapshot={class} --timeout 20s -y")).exits(0);

    let keeps_its_error =
        |it: &Value| it["status"]["creationTime"].is_string() && it["status"]["error"].is_object();
    assert!(history.versions().iter().any(keeps_its_error));
    assert_resized(&ns, "db", "2Gi");
    volume(&ns, "resize db 2Gi --snapshot -y").exits(0).says("kubectl volume snapshot");
}

#[test]
fn another_snapshot_in_progress_is_waited_for_before_the_pod_stops() {
    let ns = with_snapshots("snapshot-busy", 1);
    fail_expansion(&ns, "data-db-0", "1000Gi");
    start_nightly_snapshot(&ns, "data-db-0");
    let place = ns.clone();

    let (output, _) = disturbed(&ns, "recover db --to current --allow-restart -y", move |request, _| {
        if evicts(request) && !is_nightly_ready(&place) {
            Verdict::refuse(403, "too early")
        } else {
            Verdict::Forward
        }
    });

    output.exits(0);
}

#[test]
fn another_snapshot_in_progress_is_waited_for_before_a_claim_leaves_its_volume() {
    let ns = with_snapshots("snapshot-reconnect", 1);
    let lost = lose_volume(&ns);
    scale(&ns, "db", 0);
    eventually("the pod is gone", || ns.try_get("pod", "db-0").is_none());
    let (stuck, original) = with_stuck_pod("snapshot-rollback-busy");
    start_nightly_snapshot(&ns, "data-db-0");
    start_nightly_snapshot(&stuck, "data");

    std::thread::scope(|scope| {
        scope.spawn(|| after_nightly(&stuck, "rollback pod/app -y").exits(0));
        after_nightly(&ns, &format!("recover pvc/data-db-0 --volume {} -y", name(&lost))).exits(0);
    });

    assert_eq!(name(&volume_of(&ns, "data-db-0")), name(&lost));
    assert_parked(&stuck, &original);
}

#[test]
fn a_rollback_takes_a_snapshot_of_the_volume_that_it_gives_up_even_if_it_is_killed() {
    let (ns, original) = with_stuck_pod("snapshot-rollback");
    let line = "rollback pod/app --snapshot -y";

    killed_after(&ns, line, |request| request.method == "POST" && request.path.contains("/volumesnapshots"));
    assert_eq!(uid(&volume_of(&ns, "data")), uid(&original));
    volume(&ns, line).exits(0).says("volumesnapshot/data-before-");

    let [snapshot] = &ns.list("volumesnapshots")[..] else { panic!("there is not exactly one snapshot") };
    let content = ns.get("volumesnapshotcontent", text(snapshot, "/status/boundVolumeSnapshotContentName"));
    assert_eq!(content["spec"]["source"]["volumeHandle"], original["spec"]["csi"]["volumeHandle"]);
    assert_parked(&ns, &original);
    ns.pod("app").await_ready();
}

#[test]
fn an_operation_that_began_without_snapshots_does_not_go_on_as_if_it_had_them() {
    let ns = with_snapshots("snapshot-late", 1);
    killed_after(&ns, "resize db 2Gi -y", deletes_set);

    let refusal = volume(&ns, "resize db 2Gi --snapshot -y").exits(3).says("started without --snapshot");

    volume(&ns, &format!("{} -y", refusal.suggestion("resume"))).exits(0);
    assert_resized(&ns, "db", "2Gi");
}
