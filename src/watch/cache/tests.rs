use serde_json::json;

use crate::fixtures::{NAMESPACE, World, db};
use crate::k8s::marks;
use crate::watch::desired_sizes::DesiredSizes;

use crate::watch::cache::*;

fn cached(world: &World) -> Cache {
    let mut cache = Cache::default();
    for kind in [Kind::StatefulSet, Kind::PersistentVolumeClaim, Kind::Pod] {
        world.all(kind).into_iter().for_each(|object| cache.apply(WatchedKind::Of(kind), object, false));
    }
    cache
}

fn names(workloads: impl IntoIterator<Item = Workload>) -> Vec<String> {
    workloads.into_iter().map(|workload| workload.to_string()).collect()
}

#[test]
fn claims_and_pods_count_as_their_set_or_else_as_themselves() {
    let world = World::db(2).claim("files", "1Gi").pod("web", &["files".into()]).pod("stateless", &[]);
    let cache = cached(&world);
    assert_eq!(names(cache.workloads()), ["statefulset/db", "pvc/files", "pod/web"]);
    let event = json!({"metadata": {"namespace": NAMESPACE}, "involvedObject": {"kind": "PersistentVolumeClaim", "name": "files"}});
    assert_eq!(names(cache.concerned(WatchedKind::Of(Kind::Event), &event)), ["pod/web", "pvc/files"]);

    let cluster = cache.view(&db()).inventory.cluster;
    assert_eq!([cluster.sets.len(), cluster.claims.len(), cluster.pods.len()], [1, 2, 2]);
}

#[test]
fn a_fresh_list_drops_what_was_deleted_while_the_watch_was_broken() {
    let mut cache = cached(&World::db(2));
    cache.keep_only(
        WatchedKind::Of(Kind::PersistentVolumeClaim),
        &[[NAMESPACE.into(), "data-db-1".into()]].into(),
    );
    assert_eq!(Vec::from_iter(cache.view(&db()).inventory.cluster.claims.into_keys()), ["data-db-1"]);
}

#[test]
fn what_is_kept_of_a_set_still_tells_what_deploys_it() {
    let applied = json!({"annotations": {marks::LAST_APPLIED: "{\"spec\": {}}"}});
    let server_side =
        json!({"managedFields": [{"manager": "kubectl", "operation": "Apply", "fieldsV1": {}}]});
    for mark in [applied, server_side, json!({"annotations": {"meta.helm.sh/release-name": "db"}}), json!({})]
    {
        let world = World::db(1).edit_set(json!({"metadata": {"annotations": {marks::SIZE: "20Gi"}}}));
        let world = world.edit_set(json!({"metadata": mark}));
        let (whole, kept) = (world.cluster(), cached(&world).view(&db()).inventory.cluster);
        let [whole, kept] = [whole, kept]
            .map(|cluster| DesiredSizes::of(NAMESPACE, &cluster.sets["db"], &Default::default()));
        assert_eq!((kept.manager, kept.templates), (whole.manager, whole.templates), "{mark}");
    }
}

#[test]
fn the_last_figures_are_kept_while_their_source_is_down() {
    let annotation = json!({"metadata": {"annotations": {marks::AUTOGROW: "max=50Gi"}}});
    let mut cache = cached(&World::db(1).edit_set(annotation));
    let usages = [((NAMESPACE.into(), "data-db-0".into()), Space { percent: 99, ..Space::default() })]
        .into_iter()
        .collect();
    cache.note_usages(&UsageReading { usages, not_read: None });
    let mut figures_after = |not_read| {
        cache.note_usages(&UsageReading { not_read, ..UsageReading::default() });
        cache.view(&db()).usages.of(NAMESPACE, "data-db-0").map(|space| space.is_left_over)
    };
    assert_eq!([figures_after(Some("used space".into())), figures_after(None)], [Some(true), None]);
}

#[test]
fn only_what_grows_by_itself_is_measured() {
    let on = |node: &str| json!({"spec": {"nodeName": node}});
    let world = World::db(1).claim("files", "1Gi").pod("web", &["files".into()]);
    let world = world.edit(Kind::Pod, "db-0", on("node-a")).edit(Kind::Pod, "web", on("node-b"));
    let measured = |world: &World| {
        let mounts = cached(world).usage_query().mounts.into_iter();
        Vec::from_iter(mounts.flat_map(|((_, claim), mounted)| mounted.nodes.into_iter().chain([claim])))
    };
    let rule = json!({"metadata": {"annotations": {marks::AUTOGROW: "max=50Gi"}}});
    assert!(measured(&world).is_empty());
    assert_eq!(measured(&world.clone().edit_set(rule.clone())), ["node-a", "data-db-0"]);
    assert_eq!(measured(&world.edit(Kind::PersistentVolumeClaim, "files", rule)), ["node-b", "files"]);
}
