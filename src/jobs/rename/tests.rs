use serde_json::json;

use super::planner::RenameRequest;
use crate::engine::prepare::Request;
use crate::fixtures::{World, reasons, shown};
use crate::jobs;
use crate::k8s::kind::Kind;
use crate::k8s::target::Target;
use crate::plan::Plan;
use crate::plan::reason::Reason;

fn planned(world: &World) -> Plan {
    let request = RenameRequest {
        old: Target::set("old"),
        new: Target::set("db"),
        allow_restart: true,
        deployments: Vec::new(),
    };
    request.plan(jobs::of, &world.inventory()).unwrap().remove(0)
}

fn pairs(world: &World) -> Vec<String> {
    let plan = planned(world);
    let goal = plan.goal().unwrap_or_else(|| panic!("{}", shown(&plan)));
    goal.reconnects().map(|(claim, volume)| format!("{claim}={volume}")).collect()
}

#[test]
fn claims_are_paired_by_template_and_ordinal() {
    let world =
        World::db(1).claim("data-old-0", "10Gi").claim("data-old-1", "10Gi").claim("data-older-0", "10Gi");
    assert_eq!(pairs(&world), ["data-db-0=pv-data-old-0", "data-db-1=pv-data-old-1"]);
    assert_eq!(pairs(&World::db(1).claim("store-old-0", "10Gi")), ["data-db-0=pv-store-old-0"]);
}

#[test]
fn the_claims_of_a_set_whose_name_only_ends_alike_are_left_alone() {
    let world = World::db(1).claim("data-old-0", "10Gi").set("very-old", 1, &[("data", "1Gi")]);
    assert_eq!(pairs(&world), ["data-db-0=pv-data-old-0"]);
}

#[test]
fn the_retained_volume_of_a_deleted_claim_is_found() {
    let released =
        json!({"spec": {"persistentVolumeReclaimPolicy": "Retain"}, "status": {"phase": "Released"}});
    let world = World::db(1)
        .claim("data-old-0", "10Gi")
        .without(Kind::PersistentVolumeClaim, "data-old-0")
        .edit(Kind::PersistentVolume, "pv-data-old-0", released);
    assert_eq!(pairs(&world), ["data-db-0=pv-data-old-0"]);
}

#[test]
fn templates_that_cannot_be_paired_are_named() {
    let plan = planned(&World::db(1).claim("store-old-0", "10Gi").claim("wal-old-0", "1Gi"));
    assert_eq!(reasons(&plan), [Reason::Unpaired]);
    assert!(
        shown(&plan).contains(r#"has "store" and "wal", and statefulset/db has "data""#),
        "{}",
        shown(&plan)
    );
}

#[test]
fn a_claim_that_a_pod_uses_is_refused() {
    let world = World::db(1).claim("data-old-0", "10Gi").pod("backup", &["data-old-0".into()]);
    assert_eq!(reasons(&planned(&world)), [Reason::InUse]);
}
