use serde_json::{Value, json};

use crate::diagnose::unbound;
use crate::fixtures::{World, db, reasons, shown};
use crate::jobs;
use crate::journal::pod_stop::Rebind;
use crate::k8s::json::Json;
use crate::k8s::kind::Kind;
use crate::k8s::parked::Disposal;

use crate::jobs::rollback::planner::*;
use crate::k8s::storage::Class;

const PVC: Kind = Kind::PersistentVolumeClaim;
const PV: Kind = Kind::PersistentVolume;
/// Provisioners name a volume after its claim's UID.
pub(crate) const VOLUME: &str = "pvc-uid-data-db-0";
const EARLIER: &str = "2026-01-01T00:00:00Z";
const LATER: &str = "2026-01-01T00:01:00Z";

fn created(time: &str) -> Value {
    json!({"metadata": {"creationTimestamp": time}})
}

pub(crate) fn bound_on(world: World, claim: &str, node: &str) -> World {
    let name = format!("pvc-uid-{claim}");
    let pin = json!({"key": "host", "operator": "In", "values": [node]});
    let volume = json!({
        "metadata": {"creationTimestamp": LATER, "annotations": {"pv.kubernetes.io/provisioned-by": "disk.test"}},
        "spec": {
            "capacity": {"storage": "10Gi"},
            "csi": {"driver": "disk.test", "volumeHandle": name},
            "claimRef": {"uid": format!("uid-{claim}")},
            "nodeAffinity": {"required": {"nodeSelectorTerms": [{"matchExpressions": [pin]}]}},
        },
        "status": {"phase": "Bound"},
    });
    let selected = json!({"annotations": {"volume.kubernetes.io/selected-node": node}});
    world.with(PV, &name, volume).edit(
        PVC,
        claim,
        json!({"metadata": selected, "spec": {"volumeName": name}, "status": {"phase": "Bound"}}),
    )
}

/// Returns a cluster of three nodes. `data-db-0` is bound on node-a, which has no room for `wal-db-0`.
pub(crate) fn stuck() -> World {
    let mut world = World::default().set("db", 1, &[("data", "10Gi"), ("wal", "10Gi")]);
    for node in ["node-a", "node-b", "node-c"] {
        let status = json!({"conditions": [{"type": "Ready", "status": "True"}], "allocatable": {"cpu": "2", "pods": "10"}});
        world =
            world.with(Kind::Node, node, json!({"metadata": {"labels": {"host": node}}, "status": status}));
    }
    let pending = json!({"phase": "Pending", "conditions": [{"type": "PodScheduled", "status": "False", "message": "no"}]});
    bound_on(world, "data-db-0", "node-a")
        .with(
            Kind::StorageClass,
            "standard",
            json!({"provisioner": "disk.test", "volumeBindingMode": "WaitForFirstConsumer"}),
        )
        .edit(Kind::Pod, "db-0", json!({"spec": {"nodeName": null}, "status": pending}))
        .edit(Kind::Pod, "db-0", created(EARLIER))
        .edit(
            PVC,
            "wal-db-0",
            json!({"spec": {"volumeName": null}, "status": {"phase": "Pending", "capacity": null}}),
        )
        .edit(PVC, "wal-db-0", created(EARLIER))
        .warning("wal-db-0", "ProvisioningFailed", "rpc error: code = ResourceExhausted desc = no room")
}

fn planned_with(world: &World, options: RollbackOptions) -> Plan {
    let placement = PlacementFacts {
        classes: world
            .all(Kind::StorageClass)
            .into_iter()
            .map(|class| (class.text("/metadata/name").unwrap(), Class::of(&class)))
            .collect(),
        pods: world.all(Kind::Pod),
        is_partial: false,
        capacities: Some(world.all(Kind::CSIStorageCapacity)),
        events: Some(world.all(Kind::Event)),
        has_attachments: true,
        drivers: world
            .all(Kind::CSINode)
            .iter()
            .map(|node| (node.text("/metadata/name").unwrap(), node.texts("/drivers").into_iter().collect()))
            .collect(),
    };
    let request =
        RollbackRequest { workload: db(), pods: BTreeSet::from(["db-0".into()]), options, by_name: true };
    Planner::new(&world.inventory(), placement).plan(jobs::of, &request)
}

pub(crate) fn planned(world: &World) -> Plan {
    planned_with(world, RollbackOptions::default())
}

fn candidates(plan: &Plan) -> String {
    let pods = RollbackGoal::of(plan.goal().unwrap_or_else(|| panic!("{}", shown(plan)))).pods;
    pods[0].candidates.iter().map(|c| format!("{}{:?}", c.node, c.releases)).collect::<Vec<_>>().join(" ")
}

fn pod_spec(spec: Value) -> World {
    stuck().edit(Kind::Pod, "db-0", json!({"spec": spec}))
}

fn room(world: World, node: &str, capacity: &str) -> World {
    let room = json!({"storageClassName": "standard", "capacity": capacity, "nodeTopology": {"matchLabels": {"host": node}}});
    world.with(Kind::CSIStorageCapacity, node, room)
}

#[test]
fn the_plan_shows_the_cause_the_evidence_and_the_candidates() {
    let old = stuck().edit(PVC, "data-db-0", json!({"spec": {"dataSource": {"name": "backup"}}}));
    insta::assert_snapshot!([stuck(), old].map(|world| shown(&planned(&world))).join("\n=====\n\n"));
}

#[test]
fn any_doubt_means_that_a_volume_may_hold_data() {
    let young_pod = stuck().edit(Kind::Pod, "db-0", created("2026-01-01T00:05:00Z"));
    assert!(
        shown(&planned(&young_pod)).contains("is unused")
            && shown(&planned(&young_pod)).contains("was never bound")
    );
    let earlier_pod = json!({"involvedObject": {"kind": "Pod", "name": "db-0", "uid": "old"}, "reason": "Scheduled", "lastTimestamp": LATER});
    let once_bound = json!({"metadata": {"annotations": {"pv.kubernetes.io/bind-completed": "yes"}}});
    let in_use = json!({"status": {"volumesInUse": [format!("kubernetes.io/csi/disk.test^{VOLUME}")]}});
    for (world, doubt) in [
        (young_pod.clone().edit(PVC, "wal-db-0", created("2026-01-01T00:05:00Z")), "older than the pod"),
        (young_pod.edit(PVC, "wal-db-0", once_bound), "older than the pod"),
        (
            stuck().edit(PVC, "data-db-0", json!({"spec": {"dataSourceRef": {"name": "x"}}})),
            "snapshot or another source",
        ),
        (stuck().edit(PV, VOLUME, json!({"metadata": {"annotations": null}})), "statically"),
        (stuck().edit(PVC, "data-db-0", json!({"metadata": {"uid": "newer"}})), "for an earlier claim"),
        (
            stuck().edit(PV, VOLUME, json!({"status": {"lastPhaseTransitionTime": "2026-01-02T00:00:00Z"}})),
            "bound long after",
        ),
        (
            stuck().with(
                Kind::VolumeAttachment,
                "a",
                json!({"spec": {"source": {"persistentVolumeName": VOLUME}}}),
            ),
            "VolumeAttachment",
        ),
        (stuck().edit(Kind::Node, "node-a", in_use), "in use on node-a"),
        (stuck().with(Kind::Event, "earlier", earlier_pod), "an earlier pod/db-0"),
    ] {
        let plan = planned(&world);
        assert!(reasons(&plan) == [Reason::MayHoldData] && shown(&plan).contains(doubt), "{}", shown(&plan));
        assert!(
            planned_with(
                &world,
                RollbackOptions { abandon: vec!["data-db-0".into()], ..RollbackOptions::default() }
            )
            .has_work()
        );
    }
}

#[test]
fn a_sibling_of_another_ordinal_proves_nothing() {
    let sibling = json!({"metadata": {"creationTimestamp": EARLIER, "labels": {"app": "db"}}, "status": {"phase": "Pending"}});
    let young = || created("2026-01-01T00:05:00Z");
    let world = stuck()
        .edit(Kind::Pod, "db-0", young())
        .edit(PVC, "wal-db-0", young())
        .with(PVC, "wal-db-1", sibling);
    assert_eq!(reasons(&planned(&world)), [Reason::MayHoldData]);
}

#[test]
fn a_claim_that_another_pod_names_is_not_even_abandoned() {
    let options = RollbackOptions { abandon: vec!["data-db-0".into()], ..RollbackOptions::default() };
    assert_eq!(
        reasons(&planned_with(&stuck().pod("backup", &["data-db-0".into()]), options)),
        [Reason::CannotRebind]
    );
}

#[test]
fn a_node_must_pass_the_pods_own_constraints() {
    let node_b = |patch| stuck().edit(Kind::Node, "node-b", patch);
    let tainted =
        || node_b(json!({"spec": {"taints": [{"key": "gpu", "value": "yes", "effect": "NoSchedule"}]}}));
    let not_b = json!({"nodeSelectorTerms": [{"matchFields": [{"key": "metadata.name", "operator": "NotIn", "values": ["node-b"]}]}]});
    let apart = json!({"affinity": {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution":
        [{"topologyKey": "host", "labelSelector": {"matchLabels": {"app": "db"}}}]}}});
    let on_b = |world: World, meta: Value, spec: Value| {
        world.with(Kind::Pod, "other", json!({"metadata": meta, "spec": spec})).edit(
            Kind::Pod,
            "other",
            json!({"spec": {"nodeName": "node-b"}}),
        )
    };
    let cpu = |amount: &str| json!({"containers": [{"resources": {"requests": {"cpu": amount}}}]});
    let only_c = r#"node-c["data-db-0"]"#;
    for world in [
        tainted(),
        node_b(json!({"spec": {"unschedulable": true}})),
        node_b(json!({"status": {"conditions": []}})),
        pod_spec(json!({"affinity": {"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": not_b}}})),
        on_b(pod_spec(apart.clone()), json!({"labels": {"app": "db"}}), json!({})),
        on_b(stuck(), json!({}), apart),
        on_b(pod_spec(cpu("600m")), json!({}), cpu("1.5")),
        stuck().edit(Kind::StorageClass, "standard", json!({"allowedTopologies": [{"matchLabelExpressions": [{"key": "host", "values": ["node-c"]}]}]})),
        room(room(stuck(), "node-b", "15Gi"), "node-c", "20Gi"),
    ] {
        assert_eq!(candidates(&planned(&world)), only_c);
    }
    let both = format!(r#"node-b["data-db-0"] {only_c}"#);
    let tolerant = tainted().edit(
        Kind::Pod,
        "db-0",
        json!({"spec": {"tolerations": [{"key": "gpu", "operator": "Exists"}]}}),
    );
    assert_eq!(candidates(&planned(&tolerant)), both);
    assert_eq!(candidates(&planned(&on_b(pod_spec(cpu("500m")), json!({}), cpu("1.5")))), both);
}

#[test]
fn when_no_node_fits_each_is_given_its_reason() {
    let plan = planned(&pod_spec(json!({"nodeSelector": {"host": "node-a"}})));
    assert_eq!(reasons(&plan), [Reason::NoNodeFits]);
    let reasons =
        "each of node-b and node-c does not match the pod's nodeSelector; node-a is where provisioning fails";
    assert!(shown(&plan).contains(reasons), "{}", shown(&plan));
}

#[test]
fn another_hard_constraint_asks_for_a_node() {
    let world = pod_spec(json!({"topologySpreadConstraints": [{"whenUnsatisfiable": "DoNotSchedule"}]}));
    assert_eq!(reasons(&planned(&world)), [Reason::NeedsNode]);
    assert!(shown(&planned(&world)).contains("rollback pod/db-0 --to-node=node-c"));
    let chosen = planned_with(
        &world,
        RollbackOptions { to_node: Some("node-c".into()), ..RollbackOptions::default() },
    );
    assert_eq!(candidates(&chosen), r#"node-c["data-db-0"]"#);
}

#[test]
fn a_split_moves_as_few_volumes_as_possible_and_says_that_it_releases_first() {
    let plan = planned(&bound_on(stuck(), "wal-db-0", "node-b"));
    assert_eq!(
        candidates(&plan),
        r#"node-b["data-db-0"] node-a["wal-db-0"] node-c["data-db-0", "wal-db-0"]"#
    );
    assert!(shown(&plan).contains("volume is set aside first"));
}

#[test]
fn a_class_that_binds_at_once_is_named_as_the_cause() {
    let world = bound_on(stuck(), "wal-db-0", "node-b").edit(
        Kind::StorageClass,
        "standard",
        json!({"volumeBindingMode": "Immediate"}),
    );
    assert!(shown(&planned(&world)).contains("Blocked: The class of pvc/data-db-0 binds at once"));
}

#[test]
fn a_pod_that_is_pending_for_another_reason_is_left_alone() {
    let event = stuck().cluster().events.into_keys().next().unwrap();
    let selected = json!({"metadata": {"annotations": {"volume.kubernetes.io/selected-node": "node-a"}}});
    let slow = stuck()
        .edit(Kind::Event, &event, json!({"message": "rpc error: code = DeadlineExceeded"}))
        .edit(PVC, "wal-db-0", selected);
    for (world, cause) in [
        (slow, "is being provisioned"),
        (pod_spec(json!({"schedulingGates": [{"name": "x"}]})), "scheduling gate"),
        (
            pod_spec(json!({"containers": [{"resources": {"requests": {"cpu": "3"}}}]})),
            "node-a has too little free cpu",
        ),
        (stuck().without(PVC, "wal-db-0"), "missing or being deleted"),
    ] {
        let plan = planned(&world);
        assert!(
            !plan.has_work() && plan.blockers.is_empty() && shown(&plan).contains(cause),
            "{}",
            shown(&plan)
        );
    }
}

#[test]
fn a_controllers_write_conflict_is_no_refusal_to_provision() {
    let conflict = "Error saving claim: Operation cannot be fulfilled: the object has been modified";
    let cluster = stuck().warning("wal-db-0", "ProvisioningFailed", conflict).cluster();
    let claim = &cluster.claims["wal-db-0"];
    assert_eq!(cluster.provisioning_failures(claim), 1);
    assert_eq!(unbound::provisioning_error(&cluster, claim).as_deref(), Some("ResourceExhausted: no room"));
}

#[test]
fn a_zone_without_nodes_is_not_a_node_that_is_gone() {
    for key in ["topology.kubernetes.io/zone", "csi.hetzner.cloud/location", "disk-type.gke.io/pd-ssd"] {
        let terms = json!([{"matchExpressions": [{"key": key, "operator": "In", "values": ["elsewhere"]}]}]);
        let world = stuck().edit(
            PV,
            "pvc-uid-data-db-0",
            json!({"spec": {"nodeAffinity": {"required": {"nodeSelectorTerms": terms}}}}),
        );
        let (plan, cluster) = (planned(&world), world.cluster());
        let page = shown(&plan);
        assert_eq!(reasons(&plan), [Reason::NodeNotReady], "{page}");
        assert!(page.contains("a zone that has no node") && !page.contains("--abandon"), "{page}");
        assert_eq!(
            Disposal::of(&cluster, &cluster.volumes["pvc-uid-data-db-0"]),
            Disposal::Erase,
            "the disk is billed"
        );
        let chosen = planned_with(
            &world,
            RollbackOptions { to_node: Some("node-c".into()), ..RollbackOptions::default() },
        );
        assert_eq!(candidates(&chosen), r#"node-c["data-db-0"]"#);
    }
}

#[test]
fn candidates_take_turns_by_zone_and_need_the_driver() {
    let node = stuck().all(Kind::Node).remove(0);
    let zone = |zone: &str| json!({"metadata": {"labels": {"topology.kubernetes.io/zone": zone}}});
    let world = stuck()
        .with(Kind::Node, "node-d", json!({"status": node["status"]}))
        .edit(Kind::Node, "node-b", zone("1"))
        .edit(Kind::Node, "node-c", zone("1"))
        .edit(Kind::Node, "node-d", zone("2"));
    let nodes = |world: &World| candidates(&planned(world)).replace(r#"["data-db-0"]"#, "");
    assert_eq!(nodes(&world), "node-b node-d node-c");
    assert_eq!(nodes(&world.with(Kind::CSINode, "node-c", json!({"drivers": ["disk.test"]}))), "node-c");
}

#[test]
fn a_toleration_can_compare_numbers() {
    let taint = json!({"spec": {"taints": [{"key": "sla", "value": "950", "effect": "NoSchedule"}]}});
    for (operator, value, fits) in
        [("Gt", "900", true), ("Gt", "950", false), ("Lt", "999", true), ("Lt", "x", false)]
    {
        let world = pod_spec(json!({"tolerations": [{"key": "sla", "operator": operator, "value": value}]}));
        assert_eq!(
            candidates(&planned(&world.edit(Kind::Node, "node-b", taint.clone()))).contains("node-b"),
            fits,
            "{operator} {value}"
        );
    }
}

#[test]
fn a_pod_of_openkruise_does_not_count_as_a_statefulset() {
    let owner = json!({"apiVersion": "apps.kruise.io/v1beta1", "kind": "StatefulSet", "name": "db", "uid": "kruise", "controller": true});
    let cluster =
        stuck().edit(Kind::Pod, "db-0", json!({"metadata": {"ownerReferences": [owner]}})).cluster();
    assert_eq!(cluster.pods["db-0"].counts_as(), Target::new(Kind::Pod, "db-0"));
    let claim = json!({"metadata": {"ownerReferences": [owner]}});
    assert_eq!(
        Rebind::successor(&claim, &cluster)["metadata"],
        claim["metadata"],
        "its claim keeps that owner"
    );
}
