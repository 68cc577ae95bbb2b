use serde_json::json;

use crate::fixtures::{World, db, reasons, shown};
use crate::jobs;
use crate::journal::size_request::{SizeRequest, Sizes};
use crate::k8s::size::typed::SizeSpec;

use crate::jobs::recover::planner::*;

const CLAIM: &str = "data-db-0";

fn request(to: &str) -> RecoverRequest {
    let sizes = match to {
        "" => Sizes::Template,
        "current" => Sizes::Current,
        size => Sizes::One(size.parse::<SizeSpec>().unwrap()),
    };
    let size_request = SizeRequest { sizes, ..SizeRequest::default() };
    RecoverRequest {
        workload: db(),
        size_request,
        chosen: None,
        by_name: true,
        allow_restart: true,
        lowerable: None,
    }
}

pub(crate) fn planned(world: &World, to: &str) -> Plan {
    plan(jobs::of, &world.inventory(), &request(to))
}

fn action(plan: &Plan) -> Action {
    assert!(plan.blockers.is_empty(), "{}", shown(plan));
    plan.goal().unwrap().claims[0].action
}

pub(crate) fn rejected() -> World {
    World::db(2).rejected(CLAIM, "1000Gi")
}

fn retried(code: &str) -> World {
    let message = format!("rpc error: code = {code} desc = no");
    World::db(1).expanding(CLAIM, "1000Gi", "ControllerResizeInProgress").warning(
        CLAIM,
        "VolumeResizeFailed",
        &message,
    )
}

pub(crate) fn failed_on_node(words: &str, topology: &str) -> World {
    let affinity = json!({"required": {"nodeSelectorTerms": [{"matchExpressions": [{"key": topology}]}]}});
    let world = World::db(1).expanding(CLAIM, "1000Gi", "NodeResizePending").failing(
        CLAIM,
        "NodeResizeError",
        "Internal",
        words,
    );
    world.edit(
        Kind::PersistentVolume,
        "pv-data-db-0",
        json!({"spec": {"capacity": {"storage": "1000Gi"}, "nodeAffinity": affinity}}),
    )
}

const REBIND: Action = Action::Rebind { restores_size: false };

#[test]
fn the_plans_say_what_the_driver_said_and_what_the_route_costs() {
    let refusal = plan(
        jobs::of,
        &rejected().inventory(),
        &RecoverRequest { allow_restart: false, ..request("current") },
    );
    let plans =
        [planned(&rejected(), "20Gi"), planned(&rejected(), "current"), refusal, planned(&rejected(), "")];
    insta::assert_snapshot!(plans.map(|plan| shown(&plan)).join("\n=====\n\n"));
}

#[test]
fn lowering_is_chosen_only_where_it_will_take_effect() {
    assert_eq!(action(&planned(&rejected(), "20Gi")), Action::Lower);
    assert_eq!(action(&planned(&rejected(), "10Gi")), REBIND);
    assert_eq!(action(&planned(&retried("ResourceExhausted"), "20Gi")), REBIND);
    assert_eq!(
        action(&planned(&rejected().requested(CLAIM, "20Gi"), "")),
        REBIND,
        "it was lowered, and is ignored"
    );
    let refusing = RecoverRequest { lowerable: Some(BTreeSet::new()), ..request("20Gi") };
    assert_eq!(action(&plan(jobs::of, &rejected().inventory(), &refusing)), REBIND);
}

#[test]
fn a_pv_is_made_smaller_only_when_no_disk_can_have_grown() {
    let local = failed_on_node("not enough free space", "lvm.test/node");
    assert_eq!(action(&planned(&local, "20Gi")), Action::Lower);
    assert_eq!(action(&planned(&local, "current")), Action::Rebind { restores_size: true });
    let secret = json!({"spec": {"csi": {"controllerExpandSecretRef": {"name": "s"}}}});
    for grown in [
        failed_on_node("resize2fs: no space left on device", "lvm.test/node"),
        failed_on_node("permission denied", "lvm.test/node"),
        failed_on_node("not enough free space", "topology.kubernetes.io/zone"),
        local.edit(Kind::PersistentVolume, "pv-data-db-0", secret),
    ] {
        for to in ["20Gi", "current", ""] {
            assert_eq!(reasons(&planned(&grown, to)), [Reason::CannotRebind]);
        }
    }
}

#[test]
fn without_a_size_only_a_template_between_capacity_and_failure_is_taken() {
    let world = |template| {
        World::default().set("db", 1, &[("data", template)]).grown(CLAIM, "10Gi").rejected(CLAIM, "1000Gi")
    };
    assert_eq!(planned(&world("100Gi"), "").goal().unwrap().claims[0].change.to, Size::gi(100));
    assert_eq!(reasons(&planned(&world("10Gi"), "")), [Reason::NeedsSize]);
    assert_eq!(reasons(&planned(&world("1000Gi"), "")), [Reason::NeedsSize]);
}

#[test]
fn replicas_that_grew_stay_and_a_template_with_the_failed_size_is_corrected() {
    let world =
        World::default().set("db", 2, &[("data", "50Gi")]).grown(CLAIM, "10Gi").rejected(CLAIM, "50Gi");
    let plan = planned(&world, "20Gi");
    let goal = plan.goal().unwrap();
    assert_eq!(
        goal.claims.iter().map(|claim| claim.action).collect::<Vec<_>>(),
        [Action::Lower, Action::Keep]
    );
    assert_eq!(goal.templates["data"], Change { from: Size::gi(50), to: Size::gi(20) });
    assert!(planned(&rejected(), "20Gi").goal().unwrap().route.is_none());
}

#[test]
fn sizes_outside_the_range_and_claims_that_would_not_come_back_are_refused() {
    assert_eq!(reasons(&planned(&rejected(), "5Gi")), [Reason::Shrink]);
    assert_eq!(reasons(&planned(&rejected(), "1000Gi")), [Reason::ExpansionFailed]);
    let edited = |meta| rejected().edit(Kind::PersistentVolumeClaim, CLAIM, json!({"metadata": meta}));
    for world in [
        edited(json!({"finalizers": ["example.com/keep"]})),
        edited(json!({"ownerReferences": [{"apiVersion": "v1", "kind": "Pod", "name": "db-0", "uid": "u"}]})),
        rejected().without(Kind::PersistentVolume, "pv-data-db-0"),
    ] {
        assert_eq!(reasons(&planned(&world, "current")), [Reason::CannotRebind]);
    }
    assert_eq!(
        reasons(&planned(&rejected().pod("backup", &[CLAIM.into()]), "current")),
        [Reason::CannotStopPod]
    );
}

#[test]
fn after_timeouts_it_warns_that_the_disk_may_have_grown() {
    let world = retried("DeadlineExceeded");
    let name = world.cluster().events.into_keys().next().unwrap();
    let series = json!({"firstTimestamp": "2026-01-01T00:00:00Z", "lastTimestamp": "2026-01-01T01:00:00Z"});
    assert!(
        shown(&planned(&world.edit(Kind::Event, &name, series), "current"))
            .contains("may have grown its disk anyway")
    );
}

#[test]
fn what_needs_patience_or_another_command_is_explained_and_left_alone() {
    let in_progress = || World::db(1).expanding(CLAIM, "20Gi", "ControllerResizeInProgress");
    for (world, advice) in [
        (in_progress(), "running normally"),
        (
            in_progress().failing(CLAIM, "ControllerResizeError", "FailedPrecondition", "in use"),
            "--allow-restart",
        ),
        (
            in_progress().failing(
                CLAIM,
                "ControllerResizeError",
                "Internal",
                "VolumeModificationRateExceeded",
            ),
            "cooldown",
        ),
        (
            World::db(1).expanding(CLAIM, "20Gi", "NodeResizePending").without(Kind::Pod, "db-0"),
            "Start a pod",
        ),
        (World::db(1).requested(CLAIM, "20Gi"), "resizer is missing or down"),
    ] {
        let plan = planned(&world, "15Gi");
        assert!(
            !plan.has_work() && plan.blockers.is_empty() && shown(&plan).contains(advice),
            "{}",
            shown(&plan)
        );
    }
}

fn deleted(world: World, claim: &str) -> World {
    world.edit(
        Kind::PersistentVolumeClaim,
        claim,
        json!({"metadata": {"deletionTimestamp": "2026-01-02T03:04:05Z"}}),
    )
}

fn planned_for_claim(world: &World, sizes: Sizes) -> Plan {
    let size_request = SizeRequest { scope: Scope::Claims([CLAIM.into()].into()), sizes, claims_only: false };
    plan(jobs::of, &world.inventory(), &RecoverRequest { size_request, ..request("") })
}

#[test]
fn all_terminating_claims_of_a_pod_are_put_back_together() {
    let world = World::default().set("db", 1, &[("data", "10Gi"), ("wal", "1Gi")]);
    let world = deleted(deleted(world, CLAIM), "wal-db-0");
    for sizes in [Sizes::Template, Sizes::OfVolume("pv-data-db-0".into())] {
        let plan = planned_for_claim(&world, sizes);
        assert_eq!(reasons(&plan), []);
        assert_eq!(plan.goal().unwrap().reconnected_claims(), [CLAIM, "wal-db-0"]);
    }
}

#[test]
fn a_terminating_claim_that_no_running_pod_holds_is_not_called_healthy() {
    let world = deleted(World::db(1), CLAIM).edit(Kind::Pod, "db-0", json!({"status": {"phase": "Failed"}}));
    let shown = shown(&planned(&world, ""));
    assert!(shown.contains("--volume=pv-data-db-0") && !shown.contains("healthy"), "{shown}");
}

#[test]
fn the_plan_says_what_a_claim_loses_on_another_volume() {
    let released =
        json!({"spec": {"persistentVolumeReclaimPolicy": "Retain"}, "status": {"phase": "Released"}});
    let world = World::db(1).claim("old", "10Gi").without(Kind::PersistentVolumeClaim, "old");
    let world = world.edit(Kind::PersistentVolume, "pv-old", released);
    let on_old = |world: &World| shown(&planned_for_claim(world, Sizes::OfVolume("pv-old".into())));

    let gone = json!({"metadata": {"deletionTimestamp": "2026-01-02T03:04:05Z"}});
    assert!(
        on_old(&world.clone().edit(Kind::PersistentVolume, "pv-data-db-0", gone))
            .contains("cannot be parked")
    );
    let waiting = json!({"spec": {"volumeName": "pv-old"}, "status": {"phase": "Pending"}});
    let larger = world.edit(Kind::PersistentVolumeClaim, CLAIM, waiting).requested(CLAIM, "30Gi");
    assert!(on_old(&larger).contains("requests 30Gi, and pv/pv-old has only 10Gi"));

    let owner = json!({"apiVersion": "v1", "kind": "ConfigMap", "name": "app", "uid": "uid-app"});
    let owned = World::db(1).edit(
        Kind::PersistentVolumeClaim,
        CLAIM,
        json!({"metadata": {"ownerReferences": [owner]}}),
    );
    assert!(shown(&planned(&deleted(owned, CLAIM), "")).contains("without its owner configmap/app"));
}
