use serde_json::json;

use super::*;
use crate::model::kind::Kind;
use crate::plan::fixtures::World;

const CLAIM: &str = "data-db-0";

fn state(world: &World) -> State {
    let snapshot = world.snapshot();
    diagnose(&snapshot, &snapshot.claims[CLAIM]).state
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
        assert_eq!(state(&at(stage)), State::Rejected);
    }
    for stage in ["NodeResizeInfeasible", "NodeResizeFailed"] {
        assert_eq!(state(&at(stage)), State::NodeFailed);
    }
    for (stage, wanted) in [
        ("ControllerExpansionInProgress", State::GrowingVolume),
        ("ControllerExpansionFailed", State::Rejected),
        ("NodeExpansionPending", State::GrowingFilesystem),
        ("NodeExpansionInProgress", State::GrowingFilesystem),
        ("NodeExpansionFailed", State::NodeFailed),
    ] {
        assert_eq!(
            state(&edit(World::db(1).requested(CLAIM, "20Gi"), json!({"status": {"resizeStatus": stage}}))),
            wanted
        );
    }
}

#[test]
fn the_drivers_words_tell_errors_with_one_code_apart() {
    for (code, words, wanted) in [
        (
            "Internal",
            "VolumeLimitExceeded: you have exceeded your maximum gp3 storage limit",
            State::Rejected,
        ),
        ("Internal", "VolumeModificationRateExceeded: wait at least 6 hours", State::Cooldown),
        (
            "Internal",
            "OperationNotAllowed: cannot resize disk while it is attached to running VM",
            State::NeedsOffline,
        ),
        ("FailedPrecondition", "the volume is in use", State::NeedsOffline),
        ("FailedPrecondition", "volume with existing snapshots [a1] cannot be expanded", State::Rejected),
    ] {
        assert_eq!(state(&refused(code, words)), wanted, "{words}");
    }
    let unused =
        refused("FailedPrecondition", "offline expansion is not supported").without(Kind::Pod, "db-0");
    assert_eq!(state(&unused), State::NeedsOnline);
}

#[test]
fn a_timeout_is_a_slow_backend_until_it_has_gone_on_for_long() {
    let slow = with_event(at("ControllerResizeInProgress"), "DeadlineExceeded");
    assert_eq!(state(&slow), State::GrowingVolume);
    let series = json!({"firstTimestamp": "2026-01-01T00:00:00Z", "lastTimestamp": "2026-01-01T00:20:00Z"});
    let name = slow.snapshot().events.into_keys().next().unwrap();
    assert_eq!(state(&slow.edit(Kind::Event, &name, series)), State::Retrying);
    assert_eq!(state(&with_event(at("ControllerResizeInProgress"), "ResourceExhausted")), State::Retrying);
}

#[test]
fn errors_of_an_earlier_attempt_do_not_count() {
    let moved_on =
        at("NodeResizePending").failing(CLAIM, "ControllerResizeError", "FailedPrecondition", "in use");
    assert_eq!(state(&moved_on), State::GrowingFilesystem);

    let request = json!({"f:spec": {"f:resources": {"f:requests": {"f:storage": {}}}}});
    let requested =
        json!({"metadata": {"managedFields": [{"time": "2026-01-01T01:00:00Z", "fieldsV1": request}]}});
    let world = edit(with_event(legacy("Resizing"), "OutOfRange"), requested.clone());
    let name = world.snapshot().events.into_keys().next().unwrap();
    let last_seen = |time: &str| {
        world.clone().edit(
            Kind::Event,
            &name,
            json!({"firstTimestamp": "2026-01-01T00:00:00Z", "lastTimestamp": time}),
        )
    };
    assert_eq!(state(&last_seen("2026-01-01T01:00:00Z")), State::GrowingVolume);
    assert_eq!(state(&last_seen("2026-01-01T01:00:01Z")), State::Rejected);
    assert_eq!(state(&edit(legacy("FileSystemResizePending"), requested)), State::Unanswered);
}

#[test]
fn a_node_failure_is_known_by_its_condition_or_by_the_pods_events() {
    assert_eq!(
        state(&at("NodeResizePending").failing(CLAIM, "NodeResizeError", "OutOfRange", "no room")),
        State::NodeFailed
    );
    let message = |volume: &str| {
        format!("MountVolume.Setup failed while expanding volume for volume \"{volume}\" : no room")
    };
    assert_eq!(
        state(&legacy("FileSystemResizePending").warning("db-0", "FailedMount", &message("pv-data-db-0"))),
        State::NodeFailed
    );
    assert_eq!(
        state(&legacy("FileSystemResizePending").warning("db-0", "FailedMount", &message("other"))),
        State::GrowingFilesystem
    );
}

#[test]
fn what_needs_only_patience_is_told_apart() {
    assert_eq!(state(&World::db(1).requested(CLAIM, "20Gi")), State::Unanswered);
    assert_eq!(state(&legacy("Resizing")), State::GrowingVolume);
    let unmounted = at("NodeResizePending").without(Kind::Pod, "db-0");
    assert_eq!(state(&unmounted), State::AwaitingMount);
    assert_eq!(state(&unmounted.requested(CLAIM, "30Gi")), State::Queued);
}

#[test]
fn a_kubelets_write_conflict_is_no_failure_on_the_node() {
    let with = |cause: &str| {
        let message = format!("NodeExpandVolume failed for volume \"pv-{CLAIM}\": {cause}");
        state(&at("NodeResizeInProgress").warning("db-0", "VolumeResizeFailed", &message))
    };
    assert_eq!(with("Operation cannot be fulfilled: the object has been modified"), State::GrowingFilesystem);
    assert_eq!(with("rpc error: code = Internal desc = xfs_growfs failed"), State::NodeFailed);
}
