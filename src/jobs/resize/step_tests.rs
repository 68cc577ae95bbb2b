use serde_json::{Value, json};

use crate::diagnose::expansion::state::FailedTries;
use crate::diagnose::restart::{StoppedPod, pod_to_stop};
use crate::fixtures::{OPERATION, World, decide, forward, journal_of, reference};
use crate::jobs;
use crate::journal::Journal;
use crate::journal::goal::TemplateRoute;
use crate::journal::pod_stop::PodStop;
use crate::journal::swap::{SavedStatefulSet, Swap};
use crate::k8s::kind::Kind;
use crate::k8s::marks;
use crate::ops::next_step::{has_absent_object, next_step, objects_to_watch};
use crate::plan::next::{Direction, Next};
use crate::plan::step::Edit;
use crate::sizing::tests::planned;

fn to_20(world: &World) -> Journal {
    journal_of(&planned(world, "20Gi"))
}

pub(crate) fn marked() -> Value {
    json!({"metadata": {"annotations": {marks::OPERATION: OPERATION}}})
}

/// Returns one replica whose claim has grown, with the set marked and the saved StatefulSet in the journal.
fn armed() -> (World, Journal) {
    let mut journal = to_20(&World::db(1));
    let world = World::db(1).grown("data-db-0", "20Gi").edit_set(marked());
    let cluster = world.cluster();
    let saved_set = SavedStatefulSet::capture(&cluster, &cluster.sets["db"], Vec::new());
    journal.progress.swap =
        Some(Swap { saved_set: Some(saved_set), ..Swap::begin(&cluster, &cluster.sets["db"]) });
    journal.progress.unstored.is_swap_checked = true;
    (world, journal)
}

fn orphaned(world: World) -> World {
    let ownerless = json!({"metadata": {"ownerReferences": null}});
    world.without(Kind::StatefulSet, "db").edit(Kind::ControllerRevision, "db-r1", ownerless)
}

#[test]
fn the_rest_follow_only_once_the_first_claims_capacity_has_grown() {
    let (world, journal) = (World::db(3), to_20(&World::db(3)));
    assert_eq!(forward(&world, &journal), "pvc/data-db-0: requested 20Gi");
    let world = world.expanding("data-db-0", "20Gi", "NodeResizePending");
    assert_eq!(forward(&world, &journal), "pod/db-0: annotated, so that Kubernetes acts now; no restart");
    let world =
        world.edit(Kind::Pod, "db-0", json!({"metadata": {"annotations": {marks::WAKE: "data-db-0=20Gi"}}}));
    assert_eq!(forward(&world, &journal), "wait for pvc/data-db-0 (growing the filesystem)");
    assert_eq!(
        decide(&world, &journal, Direction::ToSafePoint),
        "pod/db-0: removed the temporary annotation"
    );
    assert_eq!(
        forward(&world.grown("data-db-0", "20Gi"), &journal),
        "pvc/data-db-1: requested 20Gi; pvc/data-db-2: requested 20Gi"
    );
}

#[test]
fn a_stage_that_a_finished_expansion_left_is_cleared_before_anything_else() {
    let cleared = "pvc/data-db-0: cleared the status that a finished expansion had left behind";
    let finished = World::db(1).expanding("data-db-0", "10Gi", "NodeResizePending");
    let journal = to_20(&finished);
    assert_eq!(forward(&finished, &journal), cleared);
    assert_eq!(forward(&finished.clone().requested("data-db-0", "20Gi"), &journal), cleared);
    assert_eq!(forward(&finished.grown("data-db-0", "10Gi"), &journal), "pvc/data-db-0: requested 20Gi");
}

#[test]
fn if_the_first_claims_pod_goes_away_a_mounted_claim_takes_its_place() {
    let world = World::db(3).expanding("data-db-0", "20Gi", "NodeResizePending").without(Kind::Pod, "db-0");
    assert_eq!(forward(&world, &to_20(&World::db(3))), "pvc/data-db-1: requested 20Gi");
}

#[test]
fn a_failure_ends_the_run_at_once_with_the_drivers_words() {
    let decision = forward(&World::db(2).rejected("data-db-0", "20Gi"), &to_20(&World::db(2)));
    assert_eq!(
        decision,
        "fail: pvc/data-db-0 has not grown to 20Gi: rejected by the backend: OutOfRange: too large"
    );
}

#[test]
fn what_the_plan_relied_on_must_not_have_changed() {
    let journal = to_20(&World::db(1));
    let new_uid = || json!({"metadata": {"uid": "another"}});
    for (world, change) in [
        (World::db(1).without(Kind::StatefulSet, "db"), "statefulset/db was deleted"),
        (World::db(1).edit_set(new_uid()), "statefulset/db was replaced"),
        (
            World::db(1).edit(Kind::PersistentVolumeClaim, "data-db-0", new_uid()),
            "pvc/data-db-0 was replaced",
        ),
        (World::db(1).without(Kind::PersistentVolumeClaim, "data-db-0"), "pvc/data-db-0 was deleted"),
        (World::db(1).requested("data-db-0", "15Gi"), "The request of pvc/data-db-0 was changed to 15Gi"),
        (World::db(2), "pvc/data-db-1 appeared, at 10Gi,"),
    ] {
        assert_eq!(forward(&world, &journal), format!("fail: {change} after the plan was approved"));
    }
    let unready = World::db(1).edit(Kind::Pod, "db-0", json!({"status": {"conditions": []}}));
    assert_eq!(forward(&unready, &journal), "pvc/data-db-0: requested 20Gi");
}

#[test]
fn the_set_is_deleted_only_when_settled_and_exactly_as_saved() {
    let (world, journal) = armed();
    assert_eq!(
        forward(&world, &journal),
        "after 250ms statefulset/db: removed for a moment, to be re-created; the pods keep running"
    );
    assert_eq!(
        forward(&world.clone().edit_set(json!({"metadata": {"labels": {"a": "b"}}})), &journal),
        "after 250ms record"
    );
    let ownerless = json!({"metadata": {"ownerReferences": null}});
    for unsettled in [
        world.clone().edit_set(json!({"metadata": {"generation": 2}})),
        world.clone().edit(Kind::Pod, "db-0", ownerless.clone()),
        world.clone().edit(Kind::ControllerRevision, "db-r1", ownerless),
    ] {
        assert!(forward(&unsettled, &journal).starts_with("wait for the StatefulSet controller"));
    }
    let owned = json!({"metadata": {"ownerReferences": [reference("db", "uid-db")]}});
    assert_eq!(forward(&world.edit(Kind::PersistentVolumeClaim, "data-db-0", owned), &journal), "record");
}

#[test]
fn a_moving_rollout_or_scaling_is_waited_for_but_a_paused_one_is_not() {
    let (world, journal) = (World::db(1).grown("data-db-0", "20Gi"), to_20(&World::db(1)));
    let outdated = world.clone().edit(
        Kind::Pod,
        "db-0",
        json!({"metadata": {"labels": {"controller-revision-hash": "db-r0"}}}),
    );
    let strategy = |strategy: Value| outdated.clone().edit_set(json!({"spec": {"updateStrategy": strategy}}));
    let begin = "statefulset/db: checked that it can be changed";
    assert_eq!(forward(&outdated, &journal), format!("after 15s {begin}"));
    assert_eq!(
        forward(&world.edit_set(json!({"spec": {"replicas": 0}})), &journal),
        format!("after 15s {begin}")
    );
    assert_eq!(forward(&strategy(json!({"type": "OnDelete"})), &journal), begin);
    assert_eq!(forward(&strategy(json!({"rollingUpdate": {"partition": 1}})), &journal), begin);
}

#[test]
fn unwinding_goes_back_before_the_delete_and_forward_after_it() {
    let (world, journal) = armed();
    assert_eq!(
        decide(&world, &journal, Direction::ToSafePoint),
        "statefulset/db: restored its field managers"
    );
    let gap = orphaned(world);
    assert_eq!(
        decide(&gap, &journal, Direction::ToSafePoint),
        "statefulset/db: created with the new template"
    );
    assert!(has_absent_object(&gap.cluster(), &journal));
}

#[test]
fn a_set_that_someone_deleted_for_good_is_not_brought_back() {
    let (world, journal) = armed();
    assert!(forward(&world.without(Kind::StatefulSet, "db"), &journal).contains("fail: The journal"));
}

#[test]
fn a_change_made_while_the_set_was_terminating_is_kept() {
    let (world, journal) = armed();
    let mut cluster = orphaned(world.clone()).cluster();
    cluster.departed = world.edit_set(json!({"spec": {"replicas": 7}})).cluster().sets;
    let Next::Record(progress) =
        next_step(jobs::of(journal.goal.job), &cluster, &journal, Direction::Forward)
    else {
        panic!("the change was dropped")
    };
    assert_eq!(progress.swap.unwrap().saved_set.unwrap().set["spec"]["replicas"], 7);
}

#[test]
fn an_update_in_place_deletes_nothing_and_gives_the_fields_back() {
    let mut journal = to_20(&World::db(1));
    let entry = |manager: &str, spec: Value| json!({"manager": manager, "operation": "Apply", "fieldsV1": {"f:spec": spec}});
    let helms = entry("helm", json!({"f:replicas": {}, "f:volumeClaimTemplates": {}}));
    let world =
        World::db(1).grown("data-db-0", "20Gi").edit_set(json!({"metadata": {"managedFields": [helms]}}));
    journal.goal.route = Some(TemplateRoute::InPlace);
    journal.progress.unstored.is_swap_checked = true;
    journal.progress.swap = Some(Swap::begin(&world.cluster(), &world.cluster().sets["db"]));
    assert_eq!(forward(&world, &journal), "statefulset/db: updated in place");
    assert!(forward(&world.edit_set(marked()), &journal).contains("kept the old"));

    let taken =
        [entry("helm", json!({"f:replicas": {}})), entry(marks::NAME, json!({"f:volumeClaimTemplates": {}}))];
    let updated = World::default().set("db", 1, &[("data", "20Gi")]).edit_set(marked());
    let cluster = updated.edit_set(json!({"metadata": {"managedFields": taken}})).cluster();
    let unmark = Next::edit(Edit::UnmarkSet, &cluster.sets["db"].meta, crate::k8s::patches::unmark(&[helms]));
    assert_eq!(next_step(jobs::of(journal.goal.job), &cluster, &journal, Direction::Forward), unmark);
}

#[test]
fn an_error_that_may_pass_is_waited_out_and_the_time_is_said() {
    let journal = to_20(&World::db(2));
    let failing = |words| {
        World::db(2).expanding("data-db-0", "20Gi", "ControllerResizeInProgress").failing(
            "data-db-0",
            "ControllerResizeError",
            "Internal",
            words,
        )
    };
    let wait = |world: World| match next_step(
        jobs::of(journal.goal.job),
        &world.cluster(),
        &journal,
        Direction::Forward,
    ) {
        Next::Once { sign, period, waiting_for, .. } => (sign, period.as_secs(), waiting_for),
        other => panic!("{other:?}"),
    };
    let (sign, seconds, words) = wait(failing("request 1 failed"));
    assert_eq!(
        (seconds, words.as_str()),
        (
            180,
            "pvc/data-db-0 (an error that may be temporary: Internal: request 1 failed). The run ends if \
             that lasts 3 min"
        )
    );
    assert_eq!(wait(failing("request 2 failed")).0, sign, "new words do not start the time again");
    assert_eq!(wait(failing("in OPTIMIZING state")).1, 180);
}

fn with_restarts(world: &World) -> Journal {
    let mut journal = to_20(world);
    journal.goal.allow_restart = true;
    journal
}

const ATTACHED: &str = "rpc error: code = Internal desc = volume online resize is not available";

#[test]
fn the_first_replica_is_stopped_before_its_patch_if_the_driver_is_known() {
    let earlier = |words| World::db(2).claim("other", "1Gi").warning("other", "VolumeResizeFailed", words);
    let linode = World::db(2).edit(
        Kind::PersistentVolume,
        "pv-data-db-0",
        json!({"spec": {"csi": {"driver": "linodebs.csi.linode.com"}}}),
    );
    for world in [earlier(ATTACHED), linode] {
        assert_eq!(forward(&world, &with_restarts(&world)), "pvc/data-db-0: checked that it can be changed");
    }
    let other_class = earlier(ATTACHED).edit(
        Kind::PersistentVolumeClaim,
        "other",
        json!({"spec": {"storageClassName": "fast"}}),
    );
    for world in [earlier("rpc error: code = FailedPrecondition desc = busy"), other_class] {
        assert_eq!(forward(&world, &with_restarts(&world)), "pvc/data-db-0: requested 20Gi");
    }
}

/// `db-0` has ended under the hold, and its claim is to grow.
fn stopped() -> (World, Journal) {
    let mut journal = with_restarts(&World::db(1));
    let pod = pod_to_stop(&World::db(1).cluster(), "data-db-0", &[])
        .unwrap()
        .map(|pod| StoppedPod { is_evicted: true, ..pod });
    journal.progress.pod_stop =
        Some(PodStop { grows: vec!["data-db-0".into()], ..PodStop::of(pod, Vec::new()) });
    journal.progress.unstored.is_pod_stop_checked = true;
    let held = json!({"metadata": {"finalizers": [marks::HOLD], "deletionTimestamp": "2026-01-01T00:00:00Z"}, "status": {"phase": "Succeeded"}});
    (World::db(1).edit(Kind::Pod, "db-0", held), journal)
}

fn with_resizer(world: &World, name: &str) -> World {
    let annotations = json!({"volume.kubernetes.io/storage-resizer": name});
    world.clone().edit(
        Kind::PersistentVolumeClaim,
        "data-db-0",
        json!({"metadata": {"annotations": annotations}}),
    )
}

#[test]
fn the_resizers_annotation_is_left_alone_where_it_has_a_meaning() {
    let (world, mut journal) = stopped();
    let world = world.expanding("data-db-0", "20Gi", "ControllerResizeInProgress").warning(
        "data-db-0",
        "VolumeResizeFailed",
        ATTACHED,
    );
    let in_tree = world.clone().edit(Kind::PersistentVolume, "pv-data-db-0", json!({"spec": {"csi": null}}));
    let named = with_resizer(&world, "cinder.csi.openstack.org");
    assert_eq!([forward(&in_tree, &journal), forward(&named, &journal)], ["after 5s record"; 2]);
    journal
        .progress
        .unstored
        .tries_before_detach
        .insert("data-db-0".into(), FailedTries { count: 1, recorded_at: None });
    assert!(forward(&named, &journal).starts_with("wait for"));
}

#[test]
fn the_first_error_after_the_detach_ends_the_run() {
    let (world, mut journal) = stopped();
    let world = world.expanding("data-db-0", "20Gi", "ControllerResizeInProgress").warning(
        "data-db-0",
        "VolumeResizeFailed",
        ATTACHED,
    );
    assert_eq!(forward(&world, &journal), "pvc/data-db-0: annotated, so that the resizer tries again now");
    let woken = with_resizer(&world, marks::NAME);
    assert_eq!(forward(&woken, &journal), "after 5s record");
    journal
        .progress
        .unstored
        .tries_before_detach
        .insert("data-db-0".into(), FailedTries { count: 1, recorded_at: None });
    assert_eq!(forward(&woken, &journal), "pvc/data-db-0: removed the temporary annotation");
    assert!(forward(&world, &journal).ends_with("The resizer pauses between its tries, now for up to 1 s"));
    let again = forward(&world.warning("data-db-0", "VolumeResizeFailed", ATTACHED), &journal);
    assert!(
        again.starts_with("fail: pvc/data-db-0 has not grown to 20Gi although its volume was detached"),
        "{again}"
    );
}

#[test]
fn a_migrated_volume_is_waited_for_to_detach_too() {
    let (world, journal) = stopped();
    let world = world.edit(
        Kind::PersistentVolume,
        "pv-data-db-0",
        json!({"spec": {"csi": null, "cinder": {"volumeID": "id"}}}),
    );
    assert_eq!(forward(&world, &journal), "pvc/data-db-0: requested 20Gi");
    let attached = world.with(
        Kind::VolumeAttachment,
        "csi-1",
        json!({"spec": {"source": {"persistentVolumeName": "pv-data-db-0"}}}),
    );
    assert!(forward(&attached, &journal).starts_with("wait for the volume of pvc/data-db-0 to detach"));
    let watched = objects_to_watch(jobs::of(journal.goal.job), &attached.cluster(), &journal);
    assert!(watched.contains(&(Kind::VolumeAttachment, String::new())));
}

#[test]
fn the_kubelets_backoff_is_announced() {
    let failure = r#"NodeExpandVolume failed for volume "pv-data-db-0": no room"#;
    let world = World::db(1).expanding("data-db-0", "20Gi", "NodeResizePending").warning(
        "db-0",
        "VolumeResizeFailed",
        failure,
    );
    let woken =
        world.edit(Kind::Pod, "db-0", json!({"metadata": {"annotations": {marks::WAKE: "data-db-0=20Gi"}}}));
    assert!(forward(&woken, &to_20(&World::db(1))).ends_with("so this can take 3 min"));
}
