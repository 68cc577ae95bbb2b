//! Waits that need a node to be down or cordoned. `tests/cli/status/waits.rs` pastes the commands of the others.

use serde_json::{Value, json};

use super::*;
use crate::fixtures::World;
use crate::k8s::kind::Kind::{Node, PersistentVolume, PersistentVolumeClaim as Claim, Pod};

const TAINT: &str = "taint node/node-a node.kubernetes.io/out-of-service=nodeshutdown:NoExecute";
const CREATED: &str = "2026-01-02T03:00:00Z";

/// Returns the message and the commands, an hour after the pods were created.
fn walk(world: &World, pod: &str) -> Option<(String, Vec<String>)> {
    let cluster = world.cluster();
    let note = of_pod(&cluster, &cluster.pods[pod], "2026-01-02T04:00:00Z".parse().ok())?;
    Some((note.message, note.suggestions.iter().map(|it| it.command.words.join(" ")).collect()))
}

fn with_nodes(world: World, is_a_ready: bool) -> World {
    let node = |name: &str, is_ready: bool| {
        let conditions = json!([{"type": "Ready", "status": if is_ready { "True" } else { "Unknown" }}]);
        json!({"metadata": {"labels": {"host": name}}, "status": {"conditions": conditions}})
    };
    world.with(Node, "node-a", node("node-a", is_a_ready)).with(Node, "node-b", node("node-b", true))
}

fn owned_by(kind: &str, name: &str) -> Value {
    let owner = json!({"apiVersion": "apps/v1", "kind": kind, "name": name, "uid": name, "controller": true});
    let labels = json!({"pod-template-hash": name.rsplit('-').next()});
    json!({"metadata": {"ownerReferences": [owner], "labels": labels}})
}

/// `old` has `files` on node-a, and `new` of the Deployment `web` waits for it on node-b. No event is left.
fn rollout() -> World {
    let world =
        World::default().claim("files", "1Gi").pod("old", &["files".into()]).pod("new", &["files".into()]);
    let waiting =
        json!({"metadata": {"creationTimestamp": CREATED}, "spec": {"nodeName": "node-b"}, "status": null});
    let world = world.edit(Claim, "files", json!({"spec": {"accessModes": ["ReadWriteOnce"]}}));
    world.edit(Pod, "new", waiting).edit(Pod, "new", owned_by("ReplicaSet", "web-2"))
}

fn deleted() -> Value {
    json!({"metadata": {"deletionTimestamp": CREATED}})
}

#[test]
fn the_cure_for_a_pod_that_has_the_volume_is_a_change_to_its_workload() {
    for (holder, wanted) in [
        (owned_by("ReplicaSet", "web-1"), "patch deployment/web"),
        (owned_by("ReplicaSet", "web-2"), "scale deployment/web --replicas=1"),
        (owned_by("ReplicaSet", "api-1"), "scale deployment/api --replicas=0"),
        (owned_by("Job", "backup"), "as long as job/backup runs"),
        (json!({}), "delete pod/old"),
    ] {
        let found = format!("{:?}", walk(&with_nodes(rollout().edit(Pod, "old", holder), true), "new"));
        assert!(found.contains(wanted), "{found}");
    }
}

#[test]
fn a_pod_that_can_share_the_volume_or_has_mounted_it_does_not_wait() {
    let sandbox =
        json!({"status": {"conditions": [{"type": "PodReadyToStartContainers", "status": "True"}]}});
    for world in [
        rollout().edit(Claim, "files", json!({"spec": {"accessModes": ["ReadWriteMany"]}})),
        rollout().edit(Pod, "new", json!({"spec": {"nodeName": "node-a"}})),
        rollout().edit(Pod, "new", json!({"metadata": {"creationTimestamp": "2026-01-02T03:59:50Z"}})),
        rollout().edit(Pod, "new", sandbox),
    ] {
        assert_eq!(walk(&world, "new"), None);
    }
}

#[test]
fn every_way_to_a_node_that_is_down_ends_at_its_taint() {
    let attached = json!({"status": {"volumesAttached": [{"name": "kubernetes.io/csi/disk.test^vol-1"}]}});
    let detaching = with_nodes(rollout().without(Pod, "old"), false).edit(Node, "node-a", attached);
    let unscheduled = json!({"spec": {"nodeName": null}});
    let behind_claim = rollout().edit(Pod, "old", deleted()).edit(Claim, "files", deleted());
    for (world, pod) in [
        (with_nodes(rollout().edit(Pod, "old", deleted()), false), "new"),
        (with_nodes(rollout(), false), "new"),
        (
            detaching.edit(PersistentVolume, "pv-files", json!({"spec": {"csi": {"volumeHandle": "vol-1"}}})),
            "new",
        ),
        (with_nodes(behind_claim.edit(Pod, "new", unscheduled), false), "new"),
        (with_nodes(World::db(1).edit(Pod, "db-0", deleted()), false), "db-0"),
    ] {
        let (message, commands) = walk(&world, pod).unwrap();
        assert!(message.contains("node/node-a is not Ready") && commands == [TAINT], "{message}");
    }
    assert_eq!(walk(&with_nodes(World::db(1).edit(Pod, "db-0", deleted()), true), "db-0"), None);
}

#[test]
fn a_finalizer_leads_to_its_controller() {
    let kept = json!({"metadata": {"finalizers": ["backup.example/wait"]}, "status": {"phase": "Failed"}});
    let world = World::db(1).edit(Pod, "db-0", deleted()).edit(Pod, "db-0", kept);
    assert!(walk(&world, "db-0").unwrap().0.contains("the controller of backup.example"));
}

#[test]
fn no_cure_stops_a_pod_that_holds_a_terminating_claim() {
    let world = rollout().without(Pod, "old").claim("logs", "1Gi").edit(Claim, "logs", deleted());
    let (message, commands) = walk(&world.pod("old", &["files".into(), "logs".into()]), "new").unwrap();
    assert!(message.contains("Do not stop that pod yet") && commands.is_empty(), "{message}");
}

fn unscheduled_db() -> World {
    let conditions =
        json!([{"type": "PodScheduled", "status": "False", "message": "0/2 nodes are available"}]);
    let pending =
        json!({"spec": {"nodeName": null}, "status": {"phase": "Pending", "conditions": conditions}});
    World::db(1).edit(Pod, "db-0", pending)
}

#[test]
fn a_cordon_is_named_if_the_volume_is_on_that_node() {
    let terms = json!([{"matchExpressions": [{"key": "host", "operator": "In", "values": ["node-a"]}]}]);
    let pinned = json!({"spec": {"nodeAffinity": {"required": {"nodeSelectorTerms": terms}}}});
    let world =
        with_nodes(unscheduled_db(), true).edit(Node, "node-a", json!({"spec": {"unschedulable": true}}));
    assert_eq!(walk(&world, "db-0").unwrap().1, ["describe pod/db-0"]);
    assert_eq!(
        walk(&world.edit(PersistentVolume, "pv-data-db-0", pinned), "db-0").unwrap().1,
        ["uncordon node-a"]
    );
}

#[test]
fn a_lost_claim_gets_its_earlier_volume_rather_than_an_empty_one() {
    let released =
        json!({"spec": {"persistentVolumeReclaimPolicy": "Retain"}, "status": {"phase": "Released"}});
    let world = unscheduled_db().without(Claim, "data-db-0").edit(PersistentVolume, "pv-data-db-0", released);
    assert_eq!(walk(&world, "db-0").unwrap().1, ["volume recover pvc/data-db-0 --volume=pv-data-db-0"]);
    let (_, commands) = walk(&world.without(PersistentVolume, "pv-data-db-0"), "db-0").unwrap();
    assert_eq!(commands, ["delete pod --field-selector=metadata.name=db-0,status.phase=Pending"]);
}
