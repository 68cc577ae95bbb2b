use serde_json::{Value, json};

use super::choice::Choice;
use super::planner::sources;
use super::request::RestoreWorkloads;
use crate::engine::prepare::Request;
use crate::fixtures::{World, db, reasons, shown};
use crate::jobs;
use crate::journal::size_request::Scope;
use crate::k8s::kind::Kind;
use crate::k8s::storage::Class;
use crate::placement::facts::PlacementFacts;
use crate::plan::reason::Reason;
use crate::plan::{Plan, UsageError};

/// Adds a ready snapshot that was taken at this hour.
fn taken(world: World, name: &str, claim: &str, hour: u8) -> World {
    let time = format!("2026-01-02T{hour:02}:00:00Z");
    let status = json!({"readyToUse": true, "creationTime": time, "restoreSize": "5Gi"});
    let spec = json!({"source": {"persistentVolumeClaimName": claim}, "volumeSnapshotClassName": "daily"});
    world.with(
        Kind::VolumeSnapshot,
        name,
        json!({"metadata": {"creationTimestamp": time}, "spec": spec, "status": status}),
    )
}

fn world() -> World {
    let ready = json!({"conditions": [{"type": "Ready", "status": "True"}], "allocatable": {"pods": "9"}});
    let mut world = World::db(2).with(Kind::Node, "node-a", json!({"status": ready}));
    for (name, claim, hour) in
        [("a1", "data-db-0", 1), ("a2", "data-db-0", 5), ("b1", "data-db-1", 2), ("b2", "data-db-1", 7)]
    {
        world = taken(world, name, claim, hour);
    }
    world
}

fn try_plan(world: &World, choice: Choice, driver: &str) -> Result<Plan, UsageError> {
    let class =
        |name: &str, driver| (name.to_owned(), json!({"metadata": {"name": name}, "provisioner": driver}));
    let classes: [(String, Value); 2] = [class("standard", "disk.test"), class("other", "other.test")];
    let request = RestoreWorkloads {
        workloads: [(db(), Scope::WholeSet)].into(),
        choice,
        allow_restart: true,
        placement: PlacementFacts {
            classes: classes.map(|(name, raw)| (name, Class::of(&raw))).into(),
            pods: world.all(Kind::Pod),
            ..PlacementFacts::default()
        },
        snapshot_drivers: [("daily".into(), driver.into())].into(),
        ..RestoreWorkloads::default()
    };
    Ok(request.plan(jobs::of, &world.inventory())?.remove(0))
}

fn planned(world: &World, choice: Choice) -> Plan {
    try_plan(world, choice, "disk.test").unwrap()
}

fn before(hour: u8) -> Choice {
    Choice::Newest { before: format!("2026-01-02T{hour:02}:00:00Z").parse().ok() }
}

fn named(names: &[&str]) -> Choice {
    Choice::Snapshots(names.iter().map(|name| name.to_string()).collect())
}

#[test]
fn each_claim_gets_its_newest_ready_snapshot_unless_the_flags_choose_another() {
    let unready = world().edit(Kind::VolumeSnapshot, "b2", json!({"status": {"readyToUse": false}}));
    for (world, choice, expected) in [
        (world(), Choice::default(), ["a2", "b2"]),
        (unready, Choice::default(), ["a2", "b1"]),
        (world(), before(5), ["a1", "b1"]),
        (world(), named(&["b2", "a1"]), ["a1", "b2"]),
    ] {
        assert_eq!(sources(planned(&world, choice).goal().unwrap()), expected);
    }
}

#[test]
fn the_plan_shows_the_times_and_keeps_the_present_size() {
    let plan = planned(&world(), Choice::default());
    let text = shown(&plan);
    assert!(text.contains("2026-01-02 05:00") && text.contains("2h apart"), "{text}");
    assert!(plan.goal().unwrap().claims.iter().all(|claim| claim.change.to.to_string() == "10Gi"));
}

#[test]
fn a_claim_that_the_choice_leaves_without_one_snapshot_blocks_the_whole_restore() {
    for (choice, why) in [
        (before(2), "pvc/data-db-1 has no snapshot from before"),
        (named(&["a1"]), "names no snapshot of pvc/data-db-1"),
        (named(&["a1", "a2", "b1"]), "names several snapshots of pvc/data-db-0"),
    ] {
        let plan = planned(&world(), choice);
        assert_eq!(reasons(&plan), [Reason::NoSnapshot]);
        assert!(!plan.has_work() && shown(&plan).contains(why), "{}", shown(&plan));
    }
    assert!(try_plan(&world(), named(&["a1", "typo"]), "disk.test").unwrap_err().0.contains("typo"));
}

#[test]
fn the_claims_of_a_deleted_set_are_found_by_their_snapshots_and_get_a_class_of_that_driver() {
    let mut gone = world().without(Kind::StatefulSet, "db");
    for pod in ["db-0", "db-1"] {
        gone = gone.without(Kind::Pod, pod).without(Kind::PersistentVolumeClaim, &format!("data-{pod}"));
    }
    let plan = try_plan(&gone, Choice::default(), "other.test").unwrap();
    assert!(shown(&plan).contains("of an earlier claim"), "{}", shown(&plan));
    assert_eq!(plan.goal().unwrap().destination_of("data-db-1").unwrap().class, "other");
    assert!(
        shown(&try_plan(&gone, Choice::default(), "gone.test").unwrap())
            .contains("No StorageClass has the driver")
    );
}
