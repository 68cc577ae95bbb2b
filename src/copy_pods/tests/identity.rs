use super::*;

/// A scene in a namespace that admits the rights with this index, and no more.
fn admitting(index: usize, context: Value) -> Scene {
    let mut scene = Scene::new(None);
    scene.copy.workload = with_each_rights(&workload(context))[index].clone();
    scene
}

fn ids(scene: &Scene) -> Value {
    let context = scene.objects()[0].at("/spec/securityContext").clone();
    ["runAsUser", "runAsGroup", "fsGroup", "supplementalGroups"].map(|key| context[key].clone()).into()
}

fn capabilities(scene: &Scene) -> Vec<String> {
    scene.objects()[0].texts("/spec/containers/0/securityContext/capabilities/add")
}

/// Lets a mover fail, and returns the next step.
fn fails(scene: &mut Scene, failure: Failure) -> String {
    while scene.step(Pass::Live) != "create copier" {}
    scene.report("", failed(failure));
    scene.step(Pass::Live)
}

#[test]
fn a_mover_has_the_most_rights_that_the_namespace_admits() {
    let scenes = [0, 1, 2].map(|index| admitting(index, json!({"runAsUser": 999, "fsGroup": 2000})));
    let root = json!([0, 0, null, null]);
    assert_eq!(scenes.each_ref().map(ids), [root.clone(), root, json!([999, null, 2000, null])]);
    let has = |name: &str| scenes.each_ref().map(|scene| capabilities(scene).contains(&name.into()));
    assert_eq!(has("LINUX_IMMUTABLE"), [true, false, false]);
    assert_eq!(has("CHOWN"), [true, true, false]);
    assert_eq!(has("SYS_ADMIN"), [false; 3]);
}

#[test]
fn only_the_live_workload_gives_a_mover_sys_admin() {
    let privileged = json!({"containers": [{"securityContext": {"privileged": true}}]});
    for (kind, name, patch) in [
        (Kind::StatefulSet, "db", json!({"spec": {"template": {"spec": privileged}}})),
        (Kind::Pod, "db-0", json!({"spec": privileged})),
    ] {
        let mut scene = Scene::new(None);
        scene.copy.workload = with_each_rights(&privileged)[0].clone();
        assert!(!capabilities(&scene).contains(&"SYS_ADMIN".into()));
        scene.change(|world| world.edit(kind, name, patch));
        assert!(capabilities(&scene).contains(&"SYS_ADMIN".into()));
    }
}

#[test]
fn without_root_a_mover_names_no_user_or_group_that_nobody_has_given_it() {
    for context in [Value::Null, json!({"runAsNonRoot": true}), json!({"runAsUser": 0})] {
        assert_eq!(ids(&admitting(2, context)), json!([null, null, null, null]));
    }
}

#[test]
fn a_mover_takes_the_groups_of_the_files_and_an_fs_group_only_if_it_needs_one() {
    let mut scene = admitting(2, json!({"runAsUser": 999}));
    let owner = Failure::OtherOwner(Owner { user: 999, groups: vec![70, 998] });
    assert_eq!(fails(&mut scene, owner), "change the identity");
    assert_eq!(ids(&scene), json!([999, 70, null, [998]]));
    assert_eq!(fails(&mut scene, Failure::Unwritable(fault(true))), "change the identity");
    assert_eq!(ids(&scene), json!([999, 70, 70, [998]]));
    assert!(fails(&mut scene, Failure::Unwritable(fault(true))).contains("cannot write to the new volume"));
}

#[test]
fn a_root_mover_that_the_storage_refuses_is_replaced_by_the_workloads_user() {
    let mut scene = admitting(0, json!({"runAsUser": 999, "fsGroup": 2000}));
    assert_eq!(fails(&mut scene, Failure::Unreadable(fault(true))), "change the identity");
    assert_eq!(ids(&scene), json!([999, null, 2000, null]));
    let root = Failure::OtherOwner(Owner { user: 0, groups: vec![0] });
    assert!(fails(&mut scene, root).contains("cannot run as that user"));

    assert!(fails(&mut admitting(0, Value::Null), Failure::Unreadable(fault(false))).contains("cannot read"));
}

#[test]
fn a_mover_has_the_selinux_level_of_the_workload_or_else_of_the_files() {
    let level = |scene: &Scene| scene.objects()[0].at("/spec/securityContext/seLinuxOptions/level").clone();
    assert_eq!(level(&admitting(0, json!({"seLinuxOptions": {"level": "s0:c1,c2"}}))), "s0:c1,c2");
    let mut scene = admitting(0, Value::Null);
    assert_eq!(fails(&mut scene, Failure::OtherLevel("s0:c3,c4".into())), "change the identity");
    assert_eq!(level(&scene), "s0:c3,c4");
}
