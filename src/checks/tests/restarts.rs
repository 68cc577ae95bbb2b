use serde_json::{Value, json};

use super::{Case, VOLUME, assert_clear, assert_says};
use crate::checks::lookups::Lookup;
use crate::fixtures::World;
use crate::jobs::recover::planner::tests::{planned, rejected};
use crate::k8s::kind::Kind;
use crate::plan::job::Intent;
use crate::plan::reason::Reason;

fn node(name: &str, spec: Value) -> Value {
    let status = json!({"conditions": [{"type": "Ready", "status": "True"}], "allocatable": {"pods": "110"}});
    json!({"metadata": {"labels": {"host": name, "zone": "z1"}}, "spec": spec, "status": status})
}

/// The pods run on node-a, which has `spec`. Only nodes with the label `pin` can reach the volumes.
fn case(world: World, pin: [&str; 2], spec: Value) -> Case {
    let term = json!({"matchExpressions": [{"key": pin[0], "operator": "In", "values": [pin[1]]}]});
    let mut case = Case::of(world.clone()).with("Node", "node-a", node("node-a", spec)).with(
        "Node",
        "node-b",
        node("node-b", json!({})),
    );
    for (kind, label) in [(VOLUME, "PersistentVolume"), (Kind::Pod, "Pod")] {
        for mut object in world.all(kind) {
            object["spec"]["nodeAffinity"] = json!({"required": {"nodeSelectorTerms": [term]}});
            case = case.with(label, object["metadata"]["name"].clone().as_str().unwrap(), object);
        }
    }
    case.consents.allow_restart = true;
    case
}

const LOCAL: [&str; 2] = ["host", "node-a"];
const ZONAL: [&str; 2] = ["zone", "z1"];

fn cordoned() -> Value {
    json!({"unschedulable": true})
}

#[test]
fn a_pod_is_not_stopped_if_no_node_would_take_it_back() {
    assert_clear(&case(World::db(1), LOCAL, json!({})).resize("20Gi"));
    assert_clear(&case(World::db(1), ZONAL, cordoned()).resize("20Gi"));
    let stuck = case(World::db(1), LOCAL, cordoned());
    let advice = ["node-a is cordoned", "kubectl uncordon node-a", "resize statefulset/db data=20Gi -n"];
    assert_says(&stuck.resize("20Gi"), &[Reason::CannotStopPod], &advice);
    assert_says(&stuck.resume("20Gi", Intent::Finish), &[Reason::CannotStopPod], &[]);

    let tainted = json!({"taints": [{"key": "retired", "effect": "NoSchedule"}]});
    assert_says(
        &case(World::db(1), LOCAL, tainted).resize("20Gi"),
        &[Reason::CannotStopPod],
        &["the taint retired"],
    );
    let rebind = case(rejected(), LOCAL, cordoned()).checked(&[planned(&rejected(), "current")]);
    assert_says(&rebind[0], &[Reason::CannotStopPod], &["pod/db-0 would stay Pending"]);
}

#[test]
fn the_pods_own_constraints_decide_which_nodes_would_take_it() {
    let with = |spec: Value| World::db(2).edit(Kind::Pod, "db-0", json!({"spec": spec}));
    let on_b = json!({"spec": {"nodeName": "node-b"}});
    let term = json!({"topologyKey": "host", "labelSelector": {"matchLabels": {"app": "db"}}});
    let apart =
        json!({"affinity": {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}}});
    let plan = case(with(apart).edit(Kind::Pod, "db-1", on_b.clone()), ZONAL, cordoned()).resize("20Gi");
    assert_says(&plan, &[Reason::CannotStopPod], &["node-b is ruled out by anti-affinity with pod/db-1"]);

    let tolerant = with(json!({"tolerations": [{"operator": "Exists"}]})).edit(Kind::Pod, "db-1", on_b);
    assert_clear(&case(tolerant, LOCAL, cordoned()).resize("20Gi"));
}

#[test]
fn a_pod_is_not_stopped_if_its_topology_spread_would_keep_it_from_its_volume() {
    let selector = json!({"matchLabels": {"app": "db"}});
    let rule = json!({"topologyKey": "host", "maxSkew": 1, "whenUnsatisfiable": "DoNotSchedule", "labelSelector": selector});
    let spread = World::db(2).edit(Kind::Pod, "db-0", json!({"spec": {"topologySpreadConstraints": [rule]}}));
    assert_clear(&case(spread.clone(), ZONAL, json!({})).resize("20Gi"));
    let plan = case(spread, LOCAL, json!({})).resize("20Gi");
    assert_says(&plan, &[Reason::CannotStopPod], &["node-a would exceed the maxSkew"]);
}

#[test]
fn nodes_that_may_not_be_read_are_listed_as_not_checked() {
    let blind =
        case(World::db(1), LOCAL, cordoned()).forbidding(|it| matches!(it, Lookup::Named(Kind::Node, _)));
    assert_says(&blind.resize("20Gi"), &[], &["Not checked: whether a stopped pod would get a node"]);
}

#[test]
fn a_budget_that_allows_nothing_blocks_unless_the_growth_gives_it_room() {
    let spares_db_1 = |it: &Lookup| matches!(it, Lookup::Eviction { pod, .. } if pod == "db-1");
    let plan = |world| case(world, LOCAL, json!({})).forbidding(spares_db_1).resize("20Gi");
    assert_says(&plan(World::db(2)), &[Reason::CannotStopPod], &["pod/db-1 may not be stopped now"]);
    assert_clear(&plan(World::db(2).edit(Kind::Pod, "db-0", json!({"status": {"conditions": []}}))));
}

#[test]
fn a_rollout_that_a_restart_would_advance_blocks_before_the_first_write() {
    let rolling = World::db(1).edit_set(json!({"status": {"updateRevision": "db-r2"}}));
    assert_says(
        &case(rolling, LOCAL, json!({})).resize("20Gi"),
        &[Reason::CannotStopPod],
        &["another revision"],
    );
}
