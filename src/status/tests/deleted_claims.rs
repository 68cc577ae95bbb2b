//! Claims that are Terminating, Lost or gone.

use super::*;
use crate::diagnose::restart::back_off_advice;

fn deleted(world: World, claim: &str) -> World {
    world.edit(Claim, claim, json!({"metadata": {"deletionTimestamp": at(1)}}))
}

#[test]
fn lost_and_deleted_claims_are_problems() {
    let world = World::db(2).edit(Claim, "data-db-0", json!({"status": {"phase": "Lost"}}));
    let report = status(&world.edit(Claim, "data-db-1", json!({"metadata": {"deletionTimestamp": at(1)}})));
    assert_eq!(states(&report), [ClaimHealth::Lost, ClaimHealth::Deleting]);
    assert!(report.has_problems() && cures(&report)[1].1.starts_with("volume recover pvc/data-db-1"));
}

#[test]
fn no_advice_deletes_a_pod_that_holds_a_terminating_claim() {
    let deletes_pod = |report: &StatusReport| commands(report).contains(&"delete pod/db-0".to_owned());
    let wedged = with_wal().without(Pod, "db-0").pod("db-0", &["data-db-0".into()]);
    let wedged = wedged.edit(Pod, "db-0", json!({"metadata": {"labels": {"app": "db"}}}));
    assert!(deletes_pod(&status(&wedged)));
    assert!(!deletes_pod(&status(&deleted(wedged, "data-db-0"))));

    let advice = |world: World| {
        let cluster = world.cluster();
        back_off_advice(&cluster, &cluster.pods["db-0"]).suggestions.len()
    };
    assert_eq!([advice(with_wal()), advice(deleted(with_wal(), "wal-db-0"))], [1, 0]);
}

#[test]
fn a_terminating_claim_always_gets_a_command_that_keeps_its_data() {
    const RETAIN: &str = r#"patch pv/pv-data-db-0 -p {"spec":{"persistentVolumeReclaimPolicy":"Retain"}}"#;
    const OWN_VOLUME: &str = "volume recover pvc/data-db-0 --volume=pv-data-db-0";
    let world = deleted(World::db(1), "data-db-0");
    let with_pod = |patch| world.clone().edit(Pod, "db-0", patch);
    let finalizer = json!({"metadata": {"finalizers": ["backup.example/x"]}});
    let with_finalizer = world.clone().edit(Claim, "data-db-0", finalizer);
    let stopping = with_pod(json!({"metadata": {"deletionTimestamp": at(2)}}));
    for (world, expected) in [
        (with_pod(json!({"metadata": {"ownerReferences": null}})), vec!["volume recover pvc/data-db-0"]),
        (with_finalizer.clone(), vec![RETAIN]),
        (with_finalizer.without(Pod, "db-0"), vec![RETAIN]),
        (with_pod(json!({"status": {"phase": "Succeeded"}})), vec![OWN_VOLUME]),
        (stopping.clone(), vec![OWN_VOLUME]),
        // A scale-down deletes the claim on purpose.
        (stopping.edit_set(json!({"spec": {"replicas": 0}})), vec![]),
    ] {
        assert_eq!(commands(&status(&world)), expected);
    }
}

#[test]
fn an_operation_at_a_safe_point_does_not_hide_a_terminating_claim() {
    let report = status(&resizing(deleted(World::db(1), "data-db-0")));
    assert_eq!(report.findings[1].concern, Concern::ClaimDeleting);
}

#[test]
fn a_lost_claim_can_return_to_its_own_volume_that_names_no_claim() {
    let world = World::db(1).edit(Claim, "data-db-0", json!({"status": {"phase": "Lost"}}));
    let free = json!({"spec": {"claimRef": null}, "status": {"phase": "Available"}});
    let report = status(&world.edit(Kind::PersistentVolume, "pv-data-db-0", free));
    assert_eq!(commands(&report), ["volume recover pvc/data-db-0"]);
}

#[test]
fn a_volume_that_recover_has_retained_is_named_after_its_claim_and_pod_have_gone() {
    for phase in ["Released", "Failed"] {
        let world = World::default().claim("uploads", "1Gi").without(Claim, "uploads");
        let retained = json!({
            "metadata": {"annotations": {marks::POLICY: "Delete"}},
            "spec": {"persistentVolumeReclaimPolicy": "Retain"},
            "status": {"phase": phase},
        });
        let report = status(&world.edit(Kind::PersistentVolume, "pv-uploads", retained));
        assert_eq!(commands(&report), ["volume recover pvc/uploads --volume=pv-uploads"]);
    }
}

#[test]
fn a_cure_that_stops_a_pod_waits_for_the_pods_terminating_claim() {
    let world = with_wal().expanding("data-db-0", "20Gi", "ControllerResizeInProgress");
    let world = world.failing("data-db-0", "ControllerResizeError", "FailedPrecondition", "in use");
    let report = status(&deleted(world, "wal-db-0"));
    assert_eq!(report.findings[1].concern, Concern::ExpansionWaiting);
    assert!(report.findings[1].note.message.contains("Do not stop pod/db-0 yet"));
}

#[test]
fn a_retained_volume_is_not_to_be_retained_again() {
    let finalizer = json!({"metadata": {"finalizers": ["backup.example/x"]}});
    let world = deleted(World::db(1), "data-db-0").without(Pod, "db-0").edit(Claim, "data-db-0", finalizer);
    let retained = json!({"spec": {"persistentVolumeReclaimPolicy": "Retain"}});
    let report = status(&world.edit(Kind::PersistentVolume, "pv-data-db-0", retained));
    assert_eq!(commands(&report), ["volume recover pvc/data-db-0 --volume=pv-data-db-0"]);
}
