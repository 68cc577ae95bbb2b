use serde_json::json;

use crate::diagnose::drivers::FACTS;
use crate::fixtures::World;
use crate::k8s::kind::Kind;

use crate::diagnose::expansion::*;

const CLAIM: &str = "data-db-0";

fn state(world: &World) -> ExpansionState {
    let cluster = world.cluster();
    diagnose(&cluster, &cluster.claims[CLAIM]).state
}

fn edit(world: World, patch: serde_json::Value) -> World {
    world.edit(Kind::PersistentVolumeClaim, CLAIM, patch)
}

fn at(stage: &str) -> World {
    World::db(1).expanding(CLAIM, "20Gi", stage)
}

fn refused(code: &str, words: &str) -> World {
    at("ControllerResizeInProgress").failing(CLAIM, "ControllerResizeError", code, words)
}

fn with_event(world: World, code: &str) -> World {
    world.warning(
        CLAIM,
        "VolumeResizeFailed",
        &format!("resize volume failed: rpc error: code = {code} desc = no"),
    )
}

fn legacy(condition: &str) -> World {
    edit(
        World::db(1).requested(CLAIM, "20Gi"),
        json!({"status": {"conditions": [{"type": condition, "status": "True"}]}}),
    )
}

#[test]
fn all_three_generations_of_names_are_read() {
    for stage in ["ControllerResizeInfeasible", "ControllerResizeFailed"] {
        assert_eq!(state(&at(stage)), ExpansionState::Rejected);
    }
    for stage in ["NodeResizeInfeasible", "NodeResizeFailed"] {
        assert_eq!(state(&at(stage)), ExpansionState::NodeFailed);
    }
    for (stage, wanted) in [
        ("ControllerExpansionInProgress", ExpansionState::GrowingVolume),
        ("ControllerExpansionFailed", ExpansionState::Rejected),
        ("NodeExpansionPending", ExpansionState::GrowingFilesystem),
        ("NodeExpansionInProgress", ExpansionState::GrowingFilesystem),
        ("NodeExpansionFailed", ExpansionState::NodeFailed),
    ] {
        assert_eq!(
            state(&edit(World::db(1).requested(CLAIM, "20Gi"), json!({"status": {"resizeStatus": stage}}))),
            wanted
        );
    }
}

#[test]
fn a_timeout_is_a_slow_backend_until_it_has_gone_on_for_long() {
    let slow = with_event(at("ControllerResizeInProgress"), "DeadlineExceeded");
    assert_eq!(state(&slow), ExpansionState::GrowingVolume);
    let series = json!({"firstTimestamp": "2026-01-01T00:00:00Z", "lastTimestamp": "2026-01-01T00:20:00Z"});
    let name = slow.cluster().events.into_keys().next().unwrap();
    assert_eq!(state(&slow.edit(Kind::Event, &name, series)), ExpansionState::Retrying);
    assert_eq!(
        state(&with_event(at("ControllerResizeInProgress"), "ResourceExhausted")),
        ExpansionState::Retrying
    );
}

#[test]
fn errors_of_an_earlier_attempt_do_not_count() {
    let moved_on =
        at("NodeResizePending").failing(CLAIM, "ControllerResizeError", "FailedPrecondition", "in use");
    assert_eq!(state(&moved_on), ExpansionState::GrowingFilesystem);

    let request = json!({"f:spec": {"f:resources": {"f:requests": {"f:storage": {}}}}});
    let requested =
        json!({"metadata": {"managedFields": [{"time": "2026-01-01T01:00:00Z", "fieldsV1": request}]}});
    let world = edit(with_event(legacy("Resizing"), "OutOfRange"), requested.clone());
    let name = world.cluster().events.into_keys().next().unwrap();
    let last_seen = |time: &str| {
        world.clone().edit(
            Kind::Event,
            &name,
            json!({"firstTimestamp": "2026-01-01T00:00:00Z", "lastTimestamp": time}),
        )
    };
    assert_eq!(state(&last_seen("2026-01-01T01:00:00Z")), ExpansionState::GrowingVolume);
    assert_eq!(state(&last_seen("2026-01-01T01:00:01Z")), ExpansionState::Rejected);
    assert_eq!(state(&edit(legacy("FileSystemResizePending"), requested)), ExpansionState::Unanswered);
}

#[test]
fn a_request_that_is_lowered_in_the_second_of_its_rejection_does_not_inherit_the_error() {
    let second = "2026-01-01T01:00:00Z";
    let request = json!({"f:spec": {"f:resources": {"f:requests": {"f:storage": {}}}}});
    let requested = json!({"metadata": {"managedFields": [{"time": second, "fieldsV1": request}]}});
    let message = "expanding \"pv-data-db-0\" failed: rpc error: code = OutOfRange desc = too large";
    for (stage, about, while_tried, once_failed) in [
        ("ControllerResizeInProgress", CLAIM, ExpansionState::GrowingVolume, ExpansionState::Rejected),
        ("NodeResizeInProgress", "db-0", ExpansionState::GrowingFilesystem, ExpansionState::NodeFailed),
    ] {
        let world = edit(at(stage), requested.clone()).warning(about, "VolumeResizeFailed", message);
        let name = world.cluster().events.into_keys().next().unwrap();
        let last_seen = |time: &str| {
            world.clone().edit(Kind::Event, &name, json!({"firstTimestamp": second, "lastTimestamp": time}))
        };
        assert_eq!(state(&last_seen(second)), while_tried);
        assert_eq!(state(&last_seen("2026-01-01T01:00:01Z")), once_failed);
    }
}

#[test]
fn a_node_failure_is_known_by_its_condition_or_by_the_pods_events() {
    assert_eq!(
        state(&at("NodeResizePending").failing(CLAIM, "NodeResizeError", "OutOfRange", "no room")),
        ExpansionState::NodeFailed
    );
    let message = |volume: &str| {
        format!("MountVolume.Setup failed while expanding volume for volume \"{volume}\" : no room")
    };
    assert_eq!(
        state(&legacy("FileSystemResizePending").warning("db-0", "FailedMount", &message("pv-data-db-0"))),
        ExpansionState::NodeFailed
    );
    assert_eq!(
        state(&legacy("FileSystemResizePending").warning("db-0", "FailedMount", &message("other"))),
        ExpansionState::GrowingFilesystem
    );
}

#[test]
fn what_needs_only_patience_is_told_apart() {
    assert_eq!(state(&World::db(1).requested(CLAIM, "20Gi")), ExpansionState::Unanswered);
    assert_eq!(state(&legacy("Resizing")), ExpansionState::GrowingVolume);
    let unmounted = at("NodeResizePending").without(Kind::Pod, "db-0");
    assert_eq!(state(&unmounted), ExpansionState::AwaitingMount);
    assert_eq!(state(&unmounted.requested(CLAIM, "30Gi")), ExpansionState::Queued);
}

#[test]
fn a_kubelets_write_conflict_is_no_failure_on_the_node() {
    let with = |cause: &str| {
        let message = format!("NodeExpandVolume failed for volume \"pv-{CLAIM}\": {cause}");
        state(&at("NodeResizeInProgress").warning("db-0", "VolumeResizeFailed", &message))
    };
    assert_eq!(
        with("Operation cannot be fulfilled: the object has been modified"),
        ExpansionState::GrowingFilesystem
    );
    assert_eq!(with("rpc error: code = Internal desc = xfs_growfs failed"), ExpansionState::NodeFailed);
}

fn diagnosis(world: &World) -> Expansion {
    let cluster = world.cluster();
    diagnose(&cluster, &cluster.claims[CLAIM])
}

/// The code and the words as each driver sends them, and the state that they stand for.
#[rustfmt::skip]
const ANSWERS: &[(&str, &str, ExpansionState)] = {
    use ExpansionState::*;
    &[
        ("Internal", r#"Could not resize volume "vol-1": rpc error: code = Internal desc = Could not modify volume "vol-1": volume "vol-1" is still being expanded to 20 size"#, GrowingVolume),
        ("Internal", r#"Could not resize volume "vol-1": rpc error: code = Internal desc = Could not modify volume "vol-1": volume "vol-1" in OPTIMIZING state, cannot currently modify"#, Cooldown),
        ("Internal", "api error VolumeModificationRateExceeded: You've reached the maximum modification rate per \
             volume limit", Cooldown),
        ("Internal", r#"Could not resize volume "vol-1": rpc error: code = ResourceExhausted desc = Could not modify volume (resource exhausted) "vol-1": limit exceeded: VolumeModificationSizeLimitExceeded"#, Rejected),
        ("ResourceExhausted", "ControllerExpandVolume failed to resize disk: failed to resize zonal volume k: googleapi: \
             Error 429", Rejected),
        ("FailedPrecondition", "ControllerExpandVolume failed to resize disk: failed to resize zonal volume k: googleapi: \
             Error 409: the resource is in use", Rejected),
        ("FailedPrecondition", "ControllerExpandVolume failed to resize disk: failed to resize zonal volume k: googleapi: \
             Error 412", Rejected),
        ("ResourceExhausted", "operation op-1 failed (RATE_LIMIT_EXCEEDED): slow down", Rejected),
        ("ResourceExhausted", "operation op-1 failed (RESOURCE_OPERATION_RATE_EXCEEDED): slow down", Rejected),
        ("ResourceExhausted", "operation op-1 failed (QUOTA_EXCEEDED): too much", Rejected),
        ("Internal", "failed to resize disk(d) with error(azureDisk - disk resize is only supported on Unattached \
             disk, current disk state: Attached, already attached to vm)", NeedsOffline),
        ("Internal", "failed to resize disk(d) with error(Change in disk property of VM of size 'Standard_D4_v3' is \
             not supported.)", NeedsOffline),
        ("Internal", "Cannot resize disk d while it is attached to running VM vm.", NeedsOffline),
        ("Internal", "Disk of size 1024 GB (<=4096 GB) cannot be resized to 10240 GB (>4096 GB) while it is attached \
             to a running VM.", NeedsOffline),
        ("Internal", "Disks cannot be resized beyond 4095 GiB when attached to a VM.", NeedsOffline),
        ("Internal", "Only Disk CachingType 'None' is supported for disk with size greater than 4095 GB.", NeedsOffline),
        ("Internal", r#"Could not resize volume "id" to size 20: volume online resize is not available with ignore-volume-microversion, requires microversion 3.42 or newer"#, NeedsOffline),
        ("Internal", r#"Could not resize volume "id" to size 20: volume cannot be resized, when status is extending"#, GrowingVolume),
        ("FailedPrecondition", "volume: v with existing snapshots [a1] cannot be expanded. Please delete snapshots before \
             expanding the volume", Rejected),
        ("FailedPrecondition", r#"failed to expand volume: "v". Volume is attached to node. Online volume expansion is not supported"#, NeedsOffline),
        ("Unimplemented", r#"cannot expand migrated vSphere volume. :"[store] kubevols/disk.vmdk""#, Rejected),
        ("FailedPrecondition", "volume pvc-1 invalid state attaching for controller volume expansion", Rejected),
        ("Internal", "cannot schedule 1073741824 more bytes to disk d", Rejected),
        ("Internal", "failed to handle NodeExpandVolume Request for pvc-1, {exit status 5}", Rejected),
        ("Internal", "ControllerExpandVolume: unable to resize volume pvc-1 with 1 active snapshots", Rejected),
        ("Unknown", "error getting secret s in namespace n: not found", Rejected),
    ]
};

#[test]
fn every_row_of_the_table_has_a_source_and_every_wording_has_a_real_answer() {
    for row in FACTS {
        assert_ne!(row.source, "");
        let Fact::Error(fragment, meaning) = row.fact else { continue };
        let (code, words, wanted) =
            ANSWERS.iter().find(|(_, words, _)| words.contains(fragment)).expect(fragment);
        let found = diagnosis(&refused(code, words));
        assert_eq!((found.meaning, found.state), (Some(meaning), *wanted), "{words}");
    }
}

#[test]
fn failed_precondition_alone_does_not_mean_detach() {
    assert_eq!(
        state(&refused("FailedPrecondition", "the pool is being rebalanced")),
        ExpansionState::Rejected
    );
    assert_eq!(state(&refused("FailedPrecondition", "the volume is in use")), ExpansionState::NeedsOffline);
    assert_eq!(state(&refused("Internal", "the API key is in use")), ExpansionState::Rejected);
}

#[test]
fn only_an_infeasible_request_or_an_error_that_has_lasted_is_a_failure() {
    let failing = |code: &str, last: &str| {
        let world = with_event(legacy("Resizing"), code);
        let name = world.cluster().events.into_keys().next().unwrap();
        let series = json!({"firstTimestamp": "2026-01-01T00:00:00Z", "lastTimestamp": format!("2026-01-01T00:{last}Z")});
        diagnosis(&world.edit(Kind::Event, &name, series)).is_failure()
    };
    for code in ["Internal", "ResourceExhausted", "FailedPrecondition", "PermissionDenied"] {
        assert!(!failing(code, "02:59") && failing(code, "03:00"), "{code}");
    }
    assert!(failing("OutOfRange", "00:00"), "a server without the recovery feature stores no stage");
    assert!(
        diagnosis(&at("ControllerResizeInfeasible").failing(
            CLAIM,
            "ControllerResizeError",
            "Internal",
            "no"
        ))
        .is_failure()
    );
    assert!(
        !diagnosis(&at("NodeResizeInProgress").failing(CLAIM, "NodeResizeError", "Internal", "no"))
            .is_failure()
    );
}

#[test]
fn a_rate_limit_is_no_reason_to_recover_and_an_unknown_error_may_be() {
    assert!(!diagnosis(&refused("ResourceExhausted", "googleapi: Error 429")).can_be_recovered());
    assert!(diagnosis(&refused("Internal", "no")).can_be_recovered());
}
