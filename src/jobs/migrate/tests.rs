use serde_json::{Value, json};

use super::mover_args::MoverArgs;
use super::request::{MigrateOptions, MigrateWorkloads};
use crate::diagnose::restart::pod_to_stop;
use crate::engine::prepare::Request;
use crate::fixtures::{World, db, journal_of, reasons, shown};
use crate::jobs;
use crate::journal::size_request::{Scope, Sizes};
use crate::k8s::kind::Kind;
use crate::k8s::storage::Class;
use crate::k8s::target::{Target, Workload};
use crate::placement::facts::PlacementFacts;
use crate::plan::reason::Reason;
use crate::plan::{Plan, UsageError, Work};
use crate::usage::space::Space;

const HOST: &str = "kubernetes.io/hostname";

/// A command, and the cluster that it meets. Every volume is pinned to `node-a`.
#[derive(Clone)]
struct Case {
    world: World,
    deployments: Vec<Value>,
    claims: Vec<&'static str>,
    options: MigrateOptions,
    sizes: Sizes,
    image: &'static str,
    /// The share of each 10Gi filesystem that is used, in percent.
    used: Option<u64>,
}

fn pinned(world: World, claim: &str, node: &str) -> World {
    let terms = json!([{"matchExpressions": [{"key": HOST, "operator": "In", "values": [node]}]}]);
    let affinity = json!({"spec": {"nodeAffinity": {"required": {"nodeSelectorTerms": terms}}}});
    world.edit(Kind::PersistentVolume, &format!("pv-{claim}"), affinity)
}

fn class(name: &str, provisioner: &str, mode: &str) -> Value {
    json!({"metadata": {"name": name}, "provisioner": provisioner, "volumeBindingMode": mode, "allowVolumeExpansion": true})
}

impl Case {
    fn of(mut world: World) -> Self {
        for claim in world.cluster().claims.keys() {
            world = pinned(world, claim, "node-a");
        }
        for name in ["node-a", "node-b"] {
            let ready =
                json!({"conditions": [{"type": "Ready", "status": "True"}], "allocatable": {"pods": "9"}});
            world =
                world.with(Kind::Node, name, json!({"metadata": {"labels": {HOST: name}}, "status": ready}));
        }
        Self {
            world,
            deployments: vec![],
            claims: vec![],
            options: MigrateOptions::default(),
            sizes: Sizes::Template,
            image: "mover:1",
            used: None,
        }
    }

    fn edit(self, change: impl FnOnce(World) -> World) -> Self {
        Self { world: change(self.world), ..self }
    }

    fn moving_to(mut self, node: &str) -> Self {
        self.options.to_node = Some(node.into());
        self
    }

    fn with_class(mut self, class: &str) -> Self {
        self.options.class = Some(class.into());
        self
    }

    fn sized(self, size: &str) -> Self {
        Self { sizes: Sizes::One(size.parse().unwrap()), ..self }
    }

    fn naming(self, claims: &[&'static str]) -> Self {
        Self { claims: claims.into(), ..self }
    }

    fn try_plans(&self) -> Result<Vec<Plan>, UsageError> {
        let mut far = class("far", "disk.test", "WaitForFirstConsumer");
        far["allowedTopologies"] = json!([{"matchLabelExpressions": [{"key": HOST, "values": ["node-b"]}]}]);
        let classes = [
            class("standard", "disk.test", "WaitForFirstConsumer"),
            class("eager", "other.test", "Immediate"),
            class("static", "kubernetes.io/no-provisioner", "WaitForFirstConsumer"),
            far,
        ];
        let mut inventory = self.world.inventory();
        inventory.cluster.classes = Some(Class::by_name(&classes));
        let scope = |name: &&str| {
            (inventory.workload_of(&Target::claim(*name)).unwrap(), Scope::Claims([(*name).into()].into()))
        };
        let workloads: Vec<(Workload, Scope)> = if self.claims.is_empty() {
            vec![(db(), Scope::WholeSet)]
        } else {
            self.claims.iter().map(scope).collect()
        };
        let classes = Class::by_name(&classes);
        let mut request = MigrateWorkloads {
            workloads: workloads.into_iter().collect(),
            sizes: self.sizes.clone(),
            options: self.options.clone(),
            mover: MoverArgs { image: Some(self.image.into()), max_downtime: None },
            by_name: true,
            allow_restart: true,
            placement: PlacementFacts {
                classes,
                pods: self.world.all(Kind::Pod),
                ..PlacementFacts::default()
            },
            deployments: self.deployments.clone(),
            ..MigrateWorkloads::default()
        };
        if let Some(percent) = self.used {
            let (all, used) = (10_u64 << 30, (10 << 30) / 100 * percent);
            let space =
                Space::of(&json!({"capacityBytes": all, "usedBytes": used, "availableBytes": all - used}));
            request.usage.usages.spaces.insert((db().namespace, "data-db-0".into()), space.unwrap());
        }
        request.plan(jobs::of, &inventory)
    }

    fn plan(&self) -> Plan {
        self.try_plans().unwrap().remove(0)
    }

    #[track_caller]
    fn says(&self, words: &str) {
        let shown = shown(&self.plan());
        assert!(shown.contains(words), "{shown}");
    }

    #[track_caller]
    fn passes(&self) {
        self.try_plans().unwrap().iter().for_each(|plan| assert_eq!(reasons(plan), [], "{}", shown(plan)));
    }
}

fn with_wal() -> Case {
    Case::of(World::default().set("db", 1, &[("data", "10Gi"), ("wal", "1Gi")]))
}

fn scaled_down(world: World) -> World {
    world.without(Kind::Pod, "db-0").without(Kind::Pod, "db-1").edit_set(json!({"spec": {"replicas": 0}}))
}

/// The claims `a` and `b` of the Deployment `web`.
fn web(replicas: u64, mut spec: Value) -> Case {
    let volume = |claim| json!({"name": claim, "persistentVolumeClaim": {"claimName": claim}});
    spec["volumes"] = json!([volume("a"), volume("b")]);
    let deployment =
        json!({"metadata": {"name": "web"}, "spec": {"replicas": replicas, "template": {"spec": spec}}});
    let mut world = World::default().claim("a", "1Gi").claim("b", "1Gi");
    if replicas > 0 {
        let owner = json!({"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": "web-1", "uid": "rs", "controller": true});
        world = world.pod("web-1-x", &["a".into(), "b".into()]).edit(
            Kind::Pod,
            "web-1-x",
            json!({"metadata": {"ownerReferences": [owner]}}),
        );
    }
    Case { deployments: vec![deployment], ..Case::of(world).naming(&["a", "b"]) }
}

#[test]
fn a_scaled_down_replica_keeps_its_volumes_on_one_node() {
    let case = with_wal().edit(scaled_down).moving_to("node-b");
    case.passes();
    case.naming(&["data-db-0"]).says("migrate pvc/data-db-0 pvc/wal-db-0 --to-node=node-b");
}

#[test]
fn anti_affinity_counts_for_scaled_down_replicas_and_for_those_that_move_first() {
    let rule = json!([{"topologyKey": HOST, "labelSelector": {"matchLabels": {"app": "db"}}}]);
    let affinity = json!({"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": rule}});
    let template = json!({"metadata": {"labels": {"app": "db"}}, "spec": {"affinity": affinity}});
    let world = scaled_down(World::db(2)).edit_set(json!({"spec": {"template": template}}));
    let case = Case::of(world).moving_to("node-b");
    case.says("anti-affinity with pod/db-0");
    case.edit(|world| pinned(world, "data-db-1", "node-b")).says("anti-affinity with pod/db-1");
}

#[test]
fn a_scaled_down_deployment_gives_its_node_selector() {
    web(0, json!({"nodeSelector": {HOST: "node-a"}}))
        .moving_to("node-b")
        .says("does not match the pod's nodeSelector");
}

#[test]
fn the_claims_of_a_deployment_leave_a_node_together_once_it_is_scaled_down() {
    let running = web(1, json!({})).moving_to("node-b");
    running.says("scale deployment/web --replicas=0");
    running.says("migrate pvc/a pvc/b --to-node=node-b");
    let stopped = web(0, json!({})).moving_to("node-b");
    stopped.passes();
    stopped.naming(&["a"]).says("cannot reach the volume of pvc/b");
}

#[test]
fn a_volume_can_leave_a_cordoned_node_but_not_one_where_no_mover_may_start() {
    let on_node = |spec: Value| {
        Case::of(scaled_down(World::db(1)))
            .edit(|world| world.edit(Kind::Node, "node-a", json!({"spec": spec})))
    };
    on_node(json!({"unschedulable": true})).moving_to("node-b").passes();
    on_node(json!({"unschedulable": true})).sized("5Gi").says("uncordon node-a");
    on_node(json!({"taints": [{"key": "retired", "effect": "NoSchedule"}]}))
        .moving_to("node-b")
        .says("node-a has the taint retired");
}

#[test]
fn a_new_class_is_checked_against_the_pods_node_and_the_attributes_class() {
    let gold = json!({"spec": {"volumeAttributesClassName": "gold"}});
    let case = Case::of(World::db(1).edit(Kind::PersistentVolumeClaim, "data-db-0", gold));
    case.clone().with_class("far").says("outside the allowed topologies");
    let destination =
        |case: Case| case.plan().goal().unwrap().copy.clone().unwrap().destinations["data-db-0"].clone();
    let eager = destination(case.clone().with_class("eager"));
    assert_eq!((eager.node.as_deref(), eager.drops_attributes_class), (Some("node-a"), true));
    let smaller = destination(case.sized("5Gi"));
    assert_eq!((smaller.node, smaller.drops_attributes_class), (None, false));
}

#[test]
fn resize_is_offered_in_words_that_it_accepts_and_only_while_a_resizer_answers() {
    let mut case = with_wal().sized("20Gi");
    case.options.templates = vec!["data".into()];
    assert_eq!(reasons(&case.plan()), [Reason::CanGrowInPlace]);
    case.says("resize statefulset/db data=20Gi");
    assert!(case.clone().naming(&["wal-db-0"]).try_plans().is_err());
    case.edit(|world| world.requested("data-db-0", "20Gi")).passes();
}

#[test]
fn an_unready_replica_holds_up_the_next_only_if_it_is_not_migrated_first() {
    let unready = World::db(2).edit(Kind::Pod, "db-0", json!({"status": {"conditions": []}}));
    let case = Case::of(unready).sized("5Gi");
    case.passes();
    case.says("Not Ready now: pod/db-0.");
    case.naming(&["data-db-1"]).says("Repair that one first");
}

#[test]
fn another_image_resumes_the_unfinished_migration_so_that_its_copy_is_kept() {
    let first = Case::of(World::db(1)).sized("5Gi");
    let journal = journal_of(&first.plan());
    let again = first.edit(|world| world.journal(&journal));
    assert!(matches!(again.plan().work, Work::Resume(_)));
    again.says("to be copied");
    let mut plans = [Case { image: "mover:2", ..again }.plan()];
    MoverArgs { image: Some("mover:2".into()), max_downtime: None }.apply_to_resumed(&mut plans);
    let Work::Resume(resumed) = &plans[0].work else { panic!("{}", shown(&plans[0])) };
    assert_eq!(resumed.goal.copy.as_ref().unwrap().image.as_deref(), Some("mover:2"));
}

#[test]
fn no_other_command_stops_a_replica_while_the_last_one_is_still_down() {
    let first = Case::of(World::db(2)).sized("5Gi");
    let mut journal = journal_of(&first.plan());
    journal.progress.returning =
        Vec::from_iter(pod_to_stop(&first.world.cluster(), "data-db-0", &[]).unwrap());
    let again = first.sized("6Gi").edit(|world| world.journal(&journal));
    assert_eq!(reasons(&again.plan()), [Reason::Unfinished]);
}

#[test]
fn a_scaled_down_replica_gets_one_node_for_the_volumes_of_a_new_class() {
    let free = json!({"spec": {"nodeAffinity": null}});
    let case = with_wal().edit(scaled_down).with_class("far").edit(|world| {
        ["pv-data-db-0", "pv-wal-db-0"]
            .iter()
            .fold(world, |world, name| world.edit(Kind::PersistentVolume, name, free.clone()))
    });
    let destinations = case.plan().goal().unwrap().copy.clone().unwrap().destinations;
    assert_eq!(Vec::from_iter(destinations.values().map(|it| it.node.as_deref())), [Some("node-b"); 2]);
    let only_on_a = json!({"spec": {"template": {"spec": {"nodeSelector": {HOST: "node-a"}}}}});
    let nowhere = case.edit(|world| world.edit_set(only_on_a));
    nowhere.passes();
    nowhere.says("may be unable to run");
}

#[test]
fn a_constraint_that_only_the_scheduler_can_judge_needs_a_chosen_node() {
    let custom = json!({"spec": {"schedulerName": "stork"}});
    let mut case = Case::of(World::db(1).edit(Kind::Pod, "db-0", custom));
    case.options.from_node = Some("node-a".into());
    assert_eq!(reasons(&case.plan()), [Reason::NeedsNode]);
    let chosen = case.moving_to("node-b");
    chosen.passes();
    chosen.says("If that rules out node-b");
}

#[test]
fn a_topology_spread_counts_the_replicas_that_move_first() {
    let selector = json!({"matchLabels": {"app": "db"}});
    let rule = json!({"topologyKey": HOST, "maxSkew": 1, "whenUnsatisfiable": "DoNotSchedule", "labelSelector": selector});
    let spread = json!({"spec": {"topologySpreadConstraints": [rule]}});
    let world = World::db(2).edit(Kind::Pod, "db-0", spread.clone()).edit(Kind::Pod, "db-1", spread);
    let mut case = Case::of(world);
    case.options.from_node = Some("node-a".into());
    case.clone().naming(&["data-db-0"]).passes();
    case.says("pvc/data-db-1 has no node to go to: node-b would exceed the maxSkew");
}

#[test]
fn a_workload_counts_the_pods_that_the_same_command_moves_for_other_workloads() {
    let port = json!({"spec": {"containers": [{"ports": [{"hostPort": 5432}]}]}});
    let mut world = World::db(1).set("cache", 1, &[("data", "1Gi")]);
    for (pod, node) in [("db-0", "node-a"), ("cache-0", "node-c")] {
        world = world.edit(Kind::Pod, pod, port.clone()).edit(
            Kind::Pod,
            pod,
            json!({"spec": {"nodeName": node}}),
        );
    }
    let case = Case::of(world).moving_to("node-b");
    case.passes();
    let plans = case.naming(&["data-cache-0", "data-db-0"]).try_plans().unwrap();
    assert_eq!(Vec::from_iter(plans.iter().map(reasons)), [vec![], vec![Reason::NoNodeFits]]);
    assert!(shown(&plans[1]).contains("other workloads have moved"), "{}", shown(&plans[1]));
}

#[test]
fn a_scaled_down_deployment_spreads_only_among_its_own_revision_if_it_asks_for_that() {
    let other = json!({"metadata": {"labels": {"tier": "x"}}, "spec": {"nodeName": "node-b"}});
    let with_keys = |keys: &[&str]| {
        let selector = json!({"matchLabels": {"tier": "x"}});
        let rule = json!({"topologyKey": HOST, "maxSkew": 1, "whenUnsatisfiable": "DoNotSchedule", "labelSelector": selector, "matchLabelKeys": keys});
        let mut case = web(0, json!({"topologySpreadConstraints": [rule]})).moving_to("node-b");
        case.deployments[0]["spec"]["template"]["metadata"] = other["metadata"].clone();
        case.edit(|world| world.pod("other", &[]).edit(Kind::Pod, "other", other.clone()))
    };
    with_keys(&[]).says("would exceed the maxSkew");
    with_keys(&["pod-template-hash"]).passes();
}

#[test]
fn a_static_class_needs_an_available_volume_for_each_claim() {
    let spec = json!({"storageClassName": "static", "capacity": {"storage": "10Gi"}, "accessModes": ["ReadWriteOnce"]});
    let free = json!({"spec": spec, "status": {"phase": "Available"}});
    let case = Case::of(World::db(2)).with_class("static");
    case.says("left for pvc/data-db-0");
    let with_one = case.edit(|world| world.with(Kind::PersistentVolume, "one", free.clone()));
    with_one.says("left for pvc/data-db-1");
    let with_two = with_one.edit(|world| world.with(Kind::PersistentVolume, "two", free));
    with_two.passes();
    let reserved = json!({"spec": {"claimRef": {"namespace": "other", "name": "theirs"}}});
    with_two.edit(|world| world.edit(Kind::PersistentVolume, "two", reserved)).says("left for pvc/data-db-1");
}

#[test]
fn a_topology_spread_counts_the_moves_of_later_workloads_too() {
    let selector = json!({"matchLabels": {"tier": "x"}});
    let rule = json!({"topologyKey": HOST, "maxSkew": 1, "whenUnsatisfiable": "DoNotSchedule", "labelSelector": selector});
    let tier = json!({"metadata": {"labels": {"tier": "x"}}});
    let world = World::db(1).set("cache", 1, &[("data", "1Gi")]).edit(Kind::Pod, "db-0", tier.clone()).edit(
        Kind::Pod,
        "cache-0",
        tier,
    );
    let case =
        Case::of(world.edit(Kind::Pod, "cache-0", json!({"spec": {"topologySpreadConstraints": [rule]}})))
            .moving_to("node-b");
    case.clone().naming(&["data-cache-0"]).passes();
    case.naming(&["data-cache-0", "data-db-0"]).says("other workloads have moved");
}

#[test]
fn a_claim_that_shrinks_unexpectedly_is_pointed_out() {
    let case = Case::of(World::db(2).requested("data-db-1", "30Gi").grown("data-db-1", "30Gi"));
    case.says("pvc/data-db-1 shrinks from 30Gi to 10Gi");
    case.clone().sized("20Gi").says("pvc/data-db-1 shrinks from 30Gi to 20Gi");
    assert_eq!(case.sized("5Gi").plan().warnings, []);
}

#[test]
fn a_spare_claim_without_a_volume_does_not_block_its_set() {
    let pending = json!({"spec": {"volumeName": null}, "status": {"phase": "Pending", "capacity": null}});
    let world =
        World::db(1).claim("data-db-1", "10Gi").edit(Kind::PersistentVolumeClaim, "data-db-1", pending);
    let case = Case::of(world).sized("5Gi");
    case.passes();
    case.says("pvc/data-db-1 has no volume and no pod");
}

#[test]
fn replicas_that_must_run_together_change_their_node_only_while_scaled_down() {
    let rule = json!([{"topologyKey": HOST, "labelSelector": {"matchLabels": {"app": "db"}}}]);
    let spec = json!({"affinity": {"podAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": rule}}});
    let template = json!({"metadata": {"labels": {"app": "db"}}, "spec": spec});
    let world =
        World::db(2).edit_set(json!({"spec": {"template": template}})).edit(Kind::Pod, "db-0", template);
    let case = Case::of(world).moving_to("node-b");
    case.says("only while their workload is scaled to 0");
    let stopped = case.edit(scaled_down);
    stopped.passes();
    stopped.says("Not checked: whether the pods will be scheduled");
}

#[test]
fn a_set_is_told_to_scale_down_only_if_that_keeps_its_claims() {
    let volumes = ["data-db-0", "shared"]
        .map(|claim| json!({"name": claim, "persistentVolumeClaim": {"claimName": claim}}));
    let world =
        World::db(2).claim("shared", "1Gi").edit(Kind::Pod, "db-0", json!({"spec": {"volumes": volumes}}));
    let case = Case::of(world).moving_to("node-b");
    case.says("scale statefulset/db --replicas=0");
    let deleted = json!({"metadata": {"deletionTimestamp": "2026-01-02T03:04:05Z"}});
    let with_deleted_claim =
        case.clone().edit(|world| world.edit(Kind::PersistentVolumeClaim, "data-db-1", deleted));
    with_deleted_claim.says("Do not scale down yet, because pvc/data-db-1 is Terminating");
    let deletes = json!({"spec": {"persistentVolumeClaimRetentionPolicy": {"whenScaled": "Delete"}}});
    case.edit(|world| world.edit_set(deletes)).says(r#"{"whenScaled":"Retain"}"#);
}

#[test]
fn replicas_that_share_a_pinned_claim_leave_its_node_together() {
    let volumes = json!([{"name": "shared", "persistentVolumeClaim": {"claimName": "shared"}}]);
    let world = World::db(2)
        .claim("shared", "1Gi")
        .edit_set(json!({"spec": {"template": {"spec": {"volumes": volumes}}}}));
    let case = Case::of(scaled_down(world)).moving_to("node-b");
    for claim in ["data-db-0", "shared"] {
        case.clone().naming(&[claim]).says("migrate pvc/data-db-0 pvc/data-db-1 pvc/shared --to-node=node-b");
    }
}

#[test]
fn the_plan_says_how_full_the_new_volume_will_be_and_refuses_one_that_cannot_hold_the_data() {
    let case = |size| Case { used: Some(40), ..Case::of(World::db(1)).sized(size) };
    case("8Gi").says("about 50% of the new volume");
    case("4300Mi").says("low on space");
    case("4300Mi").passes();
    assert_eq!(reasons(&case("2Gi").plan()), [Reason::TooSmall]);
    case("2Gi").says("migrate statefulset/db 6Gi");
    Case::of(World::db(1)).sized("2Gi").says("whether the data of pvc/data-db-0 fits");
}

#[test]
fn a_windows_workload_is_refused() {
    let windows = json!({"spec": {"os": {"name": "windows"}}});
    let case = Case::of(World::db(1).edit(Kind::Pod, "db-0", windows)).sized("5Gi");
    case.says("Windows");
    assert!(!case.plan().blockers.is_empty());
}
