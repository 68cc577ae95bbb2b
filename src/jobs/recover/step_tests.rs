use serde_json::{Value, json};

use super::planner::tests::{failed_on_node, planned, rejected};
use crate::fixtures::{World, decide, forward, journal_of, reference};
use crate::jobs;
use crate::jobs::resize::step_tests::marked;
use crate::journal::Journal;
use crate::journal::pod_stop::Rebind;
use crate::k8s::kind::Kind;
use crate::k8s::marks;
use crate::ops::next_step::next_step;
use crate::plan::next::{Direction, Next};
use crate::plan::step::Step;

const CLAIM: &str = "data-db-0";
const PVC: Kind = Kind::PersistentVolumeClaim;

fn volume(world: World, patch: Value) -> World {
    world.edit(Kind::PersistentVolume, "pv-data-db-0", patch)
}

fn step(world: &World, journal: &Journal) -> Step {
    match next_step(jobs::of(journal.goal.job), &world.cluster(), journal, Direction::Forward) {
        Next::Do(mut steps) => steps.remove(0),
        other => panic!("{other:?}"),
    }
}

/// Returns a state in which the volume is retained, the pod has ended under its hold, and the claim is saved.
fn armed(world: World) -> (World, Journal) {
    let mut journal = journal_of(&planned(&world, "current"));
    let Step::BeginPodStop(mut pod_stop) = step(&world, &journal) else { panic!("no pod stop began") };
    let retained = json!({"metadata": {"annotations": {marks::POLICY: "Delete"}}, "spec": {"persistentVolumeReclaimPolicy": "Retain"}});
    let held = json!({"metadata": {"finalizers": [marks::HOLD], "deletionTimestamp": "2026-01-01T00:00:00Z"}, "status": {"phase": "Failed"}});
    let world =
        volume(volume(world, marked()), retained).edit(PVC, CLAIM, marked()).edit(Kind::Pod, "db-0", held);
    pod_stop.rebinds[0].saved = Some(Rebind::capture(&world.cluster().claims[CLAIM]));
    pod_stop.pods[0].is_evicted = true;
    journal.progress.pod_stop = Some(*pod_stop);
    journal.progress.unstored.is_pod_stop_checked = true;
    (world, journal)
}

fn released(world: World) -> World {
    volume(world.without(PVC, CLAIM), json!({"status": {"phase": "Released"}}))
}

#[test]
fn the_claim_is_deleted_only_under_retain_and_with_every_user_ended() {
    let (world, journal) = armed(rejected());
    assert_eq!(forward(&world, &journal), "pvc/data-db-0: deleted; its volume is kept");
    for (unsafe_world, wanted) in [
        (
            volume(world.clone(), json!({"spec": {"persistentVolumeReclaimPolicy": "Delete"}})),
            "fail: Something set the reclaim policy",
        ),
        (
            world.clone().edit(Kind::Pod, "db-0", json!({"status": {"phase": "Running"}})),
            "wait for pod/db-0 to stop",
        ),
        (world.clone().pod("backup", &[CLAIM.into()]), "fail: pod/backup has started to use"),
        (world.clone().without(Kind::Pod, "db-0"), "pvc/data-db-0: removed the mark of this operation"),
        (
            volume(world.clone(), json!({"spec": {"capacity": {"storage": "1000Gi"}}})),
            "pvc/data-db-0: removed the mark of this operation",
        ),
    ] {
        let decision = forward(&unsafe_world, &journal);
        assert!(decision.starts_with(wanted), "{decision}");
    }
}

#[test]
fn going_back_fences_a_late_delete_before_the_policy_returns() {
    let (world, journal) = armed(rejected());
    assert_eq!(
        decide(&world, &journal, Direction::ToSafePoint),
        "pvc/data-db-0: removed the mark of this operation"
    );
    let world = world.edit(PVC, CLAIM, json!({"metadata": {"annotations": null}}));
    assert_eq!(
        decide(&world, &journal, Direction::ToSafePoint),
        "pv/pv-data-db-0: reclaim policy set back to what it was"
    );
}

#[test]
fn after_the_delete_neither_policy_nor_pod_is_released_until_the_claim_is_bound() {
    let (world, journal) = armed(rejected());
    let gap = released(world);
    let reserved =
        volume(gap.clone(), json!({"spec": {"claimRef": {"uid": null}}, "status": {"phase": "Available"}}));
    let new = |spec: Value, phase: &str| {
        reserved.clone().with(
            PVC,
            CLAIM,
            json!({"metadata": {"uid": "new"}, "spec": spec, "status": {"phase": phase}}),
        )
    };
    for (world, wanted) in [
        (gap, "pv/pv-data-db-0: reserved for its claim"),
        (reserved.clone(), "pvc/data-db-0: created again"),
        (new(json!({"volumeName": "pv-data-db-0"}), "Pending"), "after 200ms pvc/data-db-0: annotated"),
        (new(json!({"resources": {"requests": {"storage": "1000Gi"}}}), "Pending"), "pvc/data-db-0: deleted"),
        (
            new(json!({"volumeName": "empty"}), "Bound"),
            "after 10s fail: Your data is safe on the original volume",
        ),
    ] {
        let decision = decide(&world, &journal, Direction::ToSafePoint);
        assert!(decision.starts_with(wanted), "{decision}");
    }
}

#[test]
fn the_new_claim_never_shows_space_that_is_not_there() {
    let reservation = |world| {
        let (world, journal) = armed(world);
        let Step::Edit { patch, .. } = step(&released(world), &journal) else { panic!("no reservation") };
        let annotation = &patch["metadata"]["annotations"]["volume.alpha.kubernetes.io/pre-resize-capacity"];
        json!([patch["spec"]["capacity"]["storage"], annotation])
    };
    assert_eq!(reservation(rejected()), json!([null, null]));
    assert_eq!(reservation(failed_on_node("no space", "lvm.test/node")), json!([null, "10Gi"]));
    let (world, journal) = armed(failed_on_node("no space", "lvm.test/node"));
    let reserved = volume(released(world), json!({"spec": {"claimRef": {"uid": null}}}));
    let Step::Edit { patch, .. } = step(&reserved, &journal) else { panic!("the size was not restored") };
    assert_eq!(patch["spec"]["capacity"]["storage"], "10Gi");
    assert_eq!(
        reservation(volume(rejected(), json!({"spec": {"capacity": {"storage": "12Gi"}}}))),
        json!([null, "10Gi"])
    );
}

#[test]
fn the_new_claim_never_names_a_set_that_has_been_replaced() {
    let (world, journal) = armed(rejected().edit(
        PVC,
        CLAIM,
        json!({"metadata": {"ownerReferences": [reference("db", "uid-db")]}}),
    ));
    let reserved = volume(
        released(world),
        json!({"spec": {"claimRef": {"uid": null}}, "status": {"phase": "Available"}}),
    );
    let owners = |world: &World| {
        let Step::Recreate { body, .. } = step(world, &journal) else { panic!("nothing was created") };
        body["metadata"]["ownerReferences"].as_array().unwrap().len()
    };
    assert_eq!((owners(&reserved), owners(&reserved.edit_set(json!({"metadata": {"uid": "new"}})))), (1, 0));
}

#[test]
fn a_lowered_request_that_is_ignored_is_reported() {
    let journal = journal_of(&planned(&rejected(), "20Gi"));
    let decision = forward(&rejected().requested(CLAIM, "20Gi"), &journal);
    assert!(
        decision.starts_with(
            "after 15s fail: The lowered request of pvc/data-db-0 was accepted, but the resizer ignores it"
        ),
        "{decision}"
    );
}

#[test]
fn a_backend_that_finishes_meanwhile_is_followed_instead() {
    for to in ["20Gi", "current"] {
        let journal = journal_of(&planned(&rejected(), to));
        assert_eq!(forward(&World::db(2).grown(CLAIM, "1000Gi"), &journal), "done");
    }
}

#[test]
fn no_pod_is_stopped_while_one_of_its_filesystems_is_growing() {
    let world = World::default().set("db", 1, &[("data", "10Gi"), ("wal", "1Gi")]).rejected(CLAIM, "1000Gi");
    let journal = journal_of(&planned(&world, "current"));
    assert_eq!(forward(&world, &journal), "pvc/data-db-0: checked that it can be changed");
    let growing = world.expanding("wal-db-0", "2Gi", "NodeResizeInProgress");
    assert_eq!(forward(&growing, &journal), "wait for the kubelet to grow the filesystem of pvc/wal-db-0");
}
