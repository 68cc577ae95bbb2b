use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::input::{LeaseState, NamespaceInput};
use super::render;
use super::report::{ClaimHealth, Concern};
use crate::fixtures::{World, db};
use crate::journal::goal::{Action, Change, ClaimGoal, Goal, JobName};
use crate::journal::progress::Progress;
use crate::journal::size_request::{Scope, SizeRequest, Sizes};
use crate::journal::{FORMAT_VERSION, Journal};
use crate::k8s::kind::Kind::{self, PersistentVolumeClaim as Claim, Pod};
use crate::k8s::marks;
use crate::k8s::size::Size;
use crate::k8s::space::Space;
use crate::k8s::target::Target;
use crate::render::page::Page;

use crate::status::*;

fn at(second: u32) -> Timestamp {
    format!("2026-01-02T03:04:{second:02}Z").parse().unwrap()
}

fn input(world: &World) -> StatusInput {
    let namespaces = vec![NamespaceInput { inventory: world.inventory(), chosen: None }];
    StatusInput { namespaces, cluster_wide: world.cluster(), ..StatusInput::default() }
}

fn status(world: &World) -> StatusReport {
    report(&input(world), at(59))
}

fn states(report: &StatusReport) -> Vec<ClaimHealth> {
    report.rows.iter().map(|row| row.state).collect()
}

/// Returns each finding's concern and its first suggested command.
fn cures(report: &StatusReport) -> Vec<(Concern, String)> {
    report.findings.iter().map(|f| (f.concern, f.note.suggestions[0].command.words.join(" "))).collect()
}

fn resizing(world: World) -> World {
    let change = Change { from: Size::gi(10), to: Size::gi(20) };
    let goal = Goal {
        ignored_managers: Default::default(),
        job: JobName::Resize,
        size_request: SizeRequest { scope: Scope::WholeSet, sizes: Sizes::Template, claims_only: false },
        allow_restart: false,
        allow_large: false,
        set_uid: None,
        templates: BTreeMap::new(),
        route: None,
        claims: vec![ClaimGoal {
            name: "data-db-0".into(),
            uid: None,
            change,
            action: Action::Grow,
            volume: None,
        }],
        ..Goal::new(JobName::Resize)
    };
    world.journal(&Journal {
        format_version: FORMAT_VERSION,
        id: "op-1".into(),
        workload: db(),
        started_by: "root@laptop".into(),
        writer: String::new(),
        started_at: at(0),
        goal,
        progress: Progress::default(),
    })
}

fn pending(world: World, scheduler: &str) -> World {
    let conditions = json!([{"type": "PodScheduled", "status": "False", "message": scheduler}]);
    world.edit(Pod, "db-0", json!({"spec": {"nodeName": null}, "status": {"conditions": conditions}}))
}

#[test]
fn rounded_and_growing_claims_need_nothing() {
    let world = World::db(3).grown("data-db-0", "12Gi").requested("data-db-0", "10Gi");
    let report = status(&world.expanding("data-db-1", "20Gi", "ControllerResizeInProgress"));
    assert_eq!(states(&report), [ClaimHealth::Ok, ClaimHealth::Growing, ClaimHealth::Ok]);
    assert_eq!(cures(&report), []);
}

#[test]
fn each_trouble_has_its_command_and_the_worst_comes_first() {
    let world = World::db(6).grown("data-db-0", "30Gi").grown("data-db-1", "5Gi").grown("data-db-2", "6Gi");
    let world = world.requested("data-db-3", "20Gi").rejected("data-db-4", "900Gi");
    let world = world.expanding("data-db-5", "20Gi", "ControllerResizeInProgress");
    let report = status(&world.failing("data-db-5", "ControllerResizeError", "FailedPrecondition", "in use"));
    let expected = [
        (Concern::ExpansionFailed, "volume recover pvc/data-db-4 --to=11Gi"),
        (Concern::ExpansionWaiting, "volume resize pvc/data-db-3 20Gi"),
        (Concern::ExpansionWaiting, "volume resize pvc/data-db-5 20Gi --allow-restart"),
        (Concern::SmallerThanTemplate, "volume resize statefulset/db data=10Gi"),
        (Concern::LargerThanTemplate, "volume resize statefulset/db data=30Gi"),
    ];
    assert_eq!(cures(&report), expected.map(|(concern, cure)| (concern, cure.into())));
    assert_eq!(report.findings[3].claims, ["data-db-1", "data-db-2"]);
}

#[test]
fn a_larger_claim_is_only_a_notice() {
    let mut report = status(&World::db(1).grown("data-db-0", "30Gi"));
    assert_eq!((report.findings.len(), report.has_problems()), (1, false));
    report.keep_claims_with_findings();
    assert!(report.rows.is_empty());
}

#[test]
fn lost_and_deleted_claims_are_problems() {
    let world = World::db(2).edit(Claim, "data-db-0", json!({"status": {"phase": "Lost"}}));
    let report = status(&world.edit(Claim, "data-db-1", json!({"metadata": {"deletionTimestamp": at(1)}})));
    assert_eq!(states(&report), [ClaimHealth::Lost, ClaimHealth::Deleting]);
    assert!(report.has_problems() && cures(&report)[1].1.starts_with("volume recover pvc/data-db-1"));
}

#[test]
fn a_pod_is_stuck_by_its_volumes_or_by_the_schedulers_word() {
    let world = pending(World::db(1), "volume node affinity conflict");
    let report = status(&world);
    assert_eq!(cures(&report), [(Concern::PodStuck, "describe pod/db-0".into())]);
    assert_eq!(
        report.findings[0].note.message,
        "pod/db-0 cannot be scheduled: volume node affinity conflict"
    );

    let terms = json!([{"matchExpressions": [{"key": "host", "operator": "In", "values": ["gone"]}]}]);
    let pinned = json!({"spec": {"nodeAffinity": {"required": {"nodeSelectorTerms": terms}}}});
    let world = world.edit(Kind::PersistentVolume, "pv-data-db-0", pinned);
    let report = status(&world.with(Kind::Node, "node-a", json!({})));
    assert_eq!(cures(&report), [(Concern::PodStuck, "volume rollback pod/db-0".into())]);
    assert_eq!(states(&report), [ClaimHealth::PodStuck]);
}

#[test]
fn an_error_of_the_scheduler_is_told_apart_from_a_pod_that_does_not_fit() {
    for (reason, words) in [("SchedulerError", "will try again"), ("Unschedulable", "rollback cannot fix")] {
        let conditions =
            json!([{"type": "PodScheduled", "status": "False", "reason": reason, "message": "no"}]);
        let world =
            pending(World::db(1), "").edit(Pod, "db-0", json!({"status": {"conditions": conditions}}));
        let report = status(&world.with(Kind::Node, "node-a", json!({})));
        let message = &report.findings[0].note.message;
        assert!(message.contains(words) && message.ends_with(": no"), "{message}");
    }
}

#[test]
fn an_operation_is_running_while_its_lock_is_fresh_and_explains_uneven_claims() {
    let taken = |second| Some(LeaseState::Taken { holder: "h".into(), renewed: at(second), seconds: 15 });
    for (lock, ending) in [
        (taken(57), "seems to be running: h renewed its lock 2s ago"),
        (taken(9), "seems to have stopped: h renewed its lock 50s ago"),
        (Some(LeaseState::Free), "nothing is working on it"),
        (None, "is unfinished"),
    ] {
        let mut input = input(&resizing(World::db(2).grown("data-db-0", "20Gi")));
        input.locks.extend(lock.map(|lock| (db(), lock)));
        let report = report(&input, at(59));
        assert_eq!(cures(&report), [(Concern::UnfinishedOperation, "volume resume statefulset/db".into())]);
        assert!(report.findings[0].note.message.ends_with(ending), "{report:?}");
    }
}

#[test]
fn a_damaged_journal_is_a_problem_even_without_its_set() {
    let report = status(&World::default().with(Kind::ConfigMap, "kubectl-volume-statefulset-db", json!({})));
    assert_eq!((report.findings[0].concern, report.has_problems()), (Concern::UnreadableJournal, true));
}

#[test]
fn a_held_pod_is_released_by_hand_only_when_no_journal_knows_it() {
    let finalizers = json!({"metadata": {"finalizers": ["other.example/x", marks::HOLD]}});
    let world = World::db(1).edit(Pod, "db-0", finalizers);
    let patch: Value =
        status(&world).findings[0].note.suggestions[0].command.words.last().unwrap().parse().unwrap();
    assert_eq!(patch[0], json!({"op": "test", "path": "/metadata/finalizers/1", "value": marks::HOLD}));
    assert_eq!(cures(&status(&resizing(world)))[1], (Concern::PodHeld, "volume resume pvc/data-db-0".into()));
}

#[test]
fn a_parked_volume_is_a_notice_until_it_is_taken_back() {
    let mark = json!({
        "formatVersion": 1, "operation": "op-1", "namespace": "shop", "claim": "data-db-0", "claimUid": "old",
        "pod": "db-0", "parkedAt": at(0), "evidence": {"usage": "unused", "signs": []}, "policy": "Delete",
    });
    let cures_when = |phase: &str| {
        let volume = json!({
            "metadata": {"annotations": {marks::PARKED: mark.to_string()}},
            "spec": {"claimRef": {"uid": "old"}},
            "status": {"phase": phase},
        });
        cures(&status(&World::db(1).with(Kind::PersistentVolume, "left", volume)))
    };
    assert_eq!(cures_when("Released"), [(Concern::ParkedVolume, "volume prune left".into())]);
    assert_eq!(cures_when("Bound"), []);
}

#[test]
fn only_the_chosen_workloads_are_reported() {
    let world = World::db(1).set("cache", 1, &[("data", "1Gi")]).rejected("data-db-0", "900Gi");
    let mut input = input(&resizing(pending(world, "no room")));
    input.namespaces[0].chosen = Some([Target::set("cache")].into());
    let report = report(&input, at(59));
    assert_eq!((states(&report), cures(&report)), (vec![ClaimHealth::Ok], vec![]));
}

#[test]
fn a_claim_whose_name_fits_two_sets_goes_to_the_one_that_uses_it() {
    let report = status(&World::default().set("b-c", 1, &[("a", "1Gi")]).set("c", 0, &[("a-b", "5Gi")]));
    assert_eq!(
        (report.rows[0].stateful_set.as_deref(), report.rows[0].state),
        (Some("b-c"), ClaimHealth::Ok)
    );
}

#[test]
fn sorting_keeps_sets_together_and_unknown_usage_last() {
    let names = |report: &StatusReport| report.rows.iter().map(|row| row.name.clone()).collect::<Vec<_>>();
    let mut report = status(&World::db(11).claim("archive", "50Gi").grown("data-db-3", "60Gi"));
    assert_eq!(names(&report)[9..], ["data-db-9", "data-db-10", "archive"]);
    report.rows[11].usage = Some(Space::default());
    report.sort(SortKey::Size);
    assert_eq!(names(&report)[..2], ["data-db-3", "data-db-0"]);
    report.sort(SortKey::Used);
    assert_eq!(names(&report)[0], "archive");
}

#[test]
fn what_a_kubelet_leaves_out_is_unknown() {
    for (capacity, used, available, percent) in [
        (1000, 451, 549, Some(46)),
        (1000, 950, 0, Some(100)),
        (1000, 100, 0, Some(10)),
        (1000, 0, 1000, Some(0)),
        (1000, 0, 0, None),
        (0, 0, 0, None),
    ] {
        let mut volume = json!({"capacityBytes": capacity, "usedBytes": used, "availableBytes": available});
        let scratch = volume.clone();
        volume["pvcRef"] = json!({"namespace": "shop", "name": "data-db-0"});
        let summary = json!({"pods": [{}, {"volume": [scratch, volume]}]});
        let found: Vec<_> = Space::in_summary(&summary).map(|(_, space)| space.percent).collect();
        assert_eq!(found, Vec::from_iter(percent), "{summary}");
    }
}

#[test]
fn the_table_with_usage_fits_80_columns() {
    let report =
        measured(&World::db(2).grown("data-db-1", "5Gi"), json!({"usedBytes": 9 * GI, "availableBytes": GI}));
    let mut page = Page::default();
    render::table(&mut page, &report, render::Columns { usage: true, wide: false });
    assert!(page.text().contains("10Gi      [##### ]  90%  low space"), "{}", page.text());

    let claim = "data-orders-postgresql-0";
    let world = World::default().set("orders-postgresql", 1, &[("data", "100Gi")]).grown(claim, "50Gi");
    let report =
        status(&world.edit(Claim, claim, json!({"spec": {"storageClassName": "managed-csi-premium"}})));
    for usage in [false, true] {
        render::table(&mut page, &report, render::Columns { usage, wide: false });
    }
    assert!(page.text().lines().all(|line| line.len() <= 80), "{}", page.text());
}

const GI: u64 = 1 << 30;

/// The report once a kubelet has given these figures for the 10Gi of `data-db-0`.
fn measured(world: &World, mut volume: Value) -> StatusReport {
    volume["pvcRef"] = json!({"namespace": "shop", "name": "data-db-0"});
    volume["capacityBytes"] = json!(volume["capacityBytes"].as_u64().unwrap_or(10 * GI));
    let usage = Space::in_summary(&json!({"pods": [{"volume": [volume]}]})).collect();
    report(&StatusInput { usage, ..input(world) }, at(59))
}

#[test]
fn a_kubelets_figures_tell_a_notice_from_a_problem() {
    let grow = |size: &str| format!("volume resize statefulset/db data={size}");
    for (figures, concern, is_problem, cure) in [
        (
            json!({"usedBytes": 98 * GI / 10, "availableBytes": GI / 5}),
            Concern::LowSpace,
            false,
            grow("15Gi"),
        ),
        (json!({"usedBytes": 10 * GI, "availableBytes": 0}), Concern::DiskFull, true, grow("15Gi")),
        (
            json!({"usedBytes": 4 * GI, "availableBytes": 6 * GI, "inodes": 999, "inodesUsed": 999}),
            Concern::OutOfInodes,
            true,
            grow("15Gi"),
        ),
        (
            json!({"capacityBytes": 3 * GI, "usedBytes": GI, "availableBytes": 2 * GI}),
            Concern::FilesystemTooSmall,
            true,
            grow("11Gi"),
        ),
    ] {
        let report = measured(&World::db(1), figures);
        assert_eq!((cures(&report), report.has_problems()), (vec![(concern, cure)], is_problem));
    }
}

#[test]
fn a_crashing_pod_is_judged_by_its_last_words() {
    let crashing = |message: &str, reason: &str, log: Option<&str>| {
        let ended = json!({"terminated": {"exitCode": 1, "reason": reason, "message": message}});
        let container =
            json!({"name": "db", "state": {"waiting": {"reason": "CrashLoopBackOff"}}, "lastState": ended});
        let world = World::db(2).edit(Pod, "db-1", json!({"status": {"containerStatuses": [container]}}));
        let logs = [("uid-db-1".to_owned(), log.map(str::to_owned))].into();
        let report = report(&StatusInput { logs, ..input(&world) }, at(59));
        report.findings.first().map(|finding| (finding.concern, finding.note.message.clone()))
    };
    let is = |found: Option<(Concern, String)>, concern, words: &str| {
        found.is_some_and(|it| it.0 == concern && it.1.contains(words))
    };
    assert!(is(
        crashing("write: No space left on device", "Error", None),
        Concern::DiskFull,
        "seems to be full"
    ));
    assert!(is(
        crashing("", "Error", Some("PANIC: No space left on device\nbye")),
        Concern::DiskFull,
        "PANIC"
    ));
    assert!(is(crashing("", "Error", None), Concern::DiskFull, "likely cause"));
    assert!(is(crashing("", "Error", Some("wrong password")), Concern::PodCrashing, "Nothing shows"));
    assert_eq!(crashing("", "OOMKilled", None), None);
}

#[test]
fn a_scaled_down_replica_that_grows_at_its_next_mount_is_a_notice() {
    let world = World::db(2).without(Pod, "db-1").edit_set(json!({"spec": {"replicas": 1}}));
    let report = status(&world.expanding("data-db-1", "20Gi", "NodeResizePending"));
    assert_eq!((report.findings[0].concern, report.has_problems()), (Concern::AwaitingMount, false));
}

#[test]
fn a_stage_that_a_finished_expansion_left_is_a_notice_until_it_holds_up_a_request() {
    let finished = World::db(1).expanding("data-db-0", "10Gi", "NodeResizePending");
    let report = status(&finished);
    assert_eq!((report.findings[0].concern, report.has_problems()), (Concern::LeftoverResizeStatus, false));
    let report = status(&finished.requested("data-db-0", "20Gi"));
    assert_eq!(cures(&report), [(Concern::ExpansionWaiting, "volume resize pvc/data-db-0 20Gi".into())]);
}

#[test]
fn a_typo_that_the_backend_accepted_is_not_spread_to_the_other_replicas() {
    let report = status(&World::db(2).requested("data-db-1", "100Gi").grown("data-db-1", "100Gi"));
    let note = &report.findings[0].note;
    assert!(note.message.contains("cannot be taken back in place"), "{note:?}");
    assert!(note.suggestions.iter().all(|suggestion| suggestion.command.words[1] != "resize"), "{note:?}");
}

#[test]
fn a_smaller_size_is_offered_only_where_size_is_the_cause() {
    let advice = |code, words| {
        let world = World::db(1).expanding("data-db-0", "20Gi", "ControllerResizeInfeasible");
        format!(
            "{:?}",
            status(&world.failing("data-db-0", "ControllerResizeError", code, words)).findings[0].note
        )
    };
    assert!(advice("OutOfRange", "size is above the maximum").contains("--to=11Gi"));
    for words in ["secrets \"csi\" not found", "cannot expand a volume that has a snapshot"] {
        assert!(
            !advice("InvalidArgument", words).contains("--to=11Gi"),
            "{}",
            advice("InvalidArgument", words)
        );
    }
}

#[test]
fn a_volume_that_does_not_attach_is_named_with_its_cure() {
    let message =
        "Multi-Attach error for volume \"pv-data-db-0\" Volume is already exclusively attached to one node";
    let world = World::db(1).edit(Pod, "db-0", json!({"status": {"phase": "Pending", "conditions": []}}));
    let report = status(&world.warning("db-0", "FailedAttachVolume", message));
    assert_eq!(report.findings[0].concern, Concern::VolumeNotMounted);
    assert!(report.findings[0].note.message.contains("out-of-service"));
}

fn deleted(world: World, claim: &str) -> World {
    world.edit(Claim, claim, json!({"metadata": {"deletionTimestamp": at(1)}}))
}

/// Returns every suggested command.
fn commands(report: &StatusReport) -> Vec<String> {
    let suggestions = report.findings.iter().flat_map(|finding| &finding.note.suggestions);
    suggestions.map(|suggestion| suggestion.command.words.join(" ")).collect()
}

fn crashing(world: World, message: &str) -> StatusReport {
    let ended = json!({"terminated": {"exitCode": 1, "message": message, "finishedAt": at(0)}});
    let state =
        json!({"name": "db", "state": {"waiting": {"reason": "CrashLoopBackOff"}}, "lastState": ended});
    let mounts = [("data-db-0", "/data"), ("wal-db-0", "/data/wal")];
    let mounts = mounts.map(|(name, path)| json!({"name": name, "mountPath": path}));
    let pod = json!({"spec": {"containers": [{"name": "db", "volumeMounts": mounts}]}, "status": {"containerStatuses": [state]}});
    status(&world.edit(Pod, "db-0", pod))
}

fn with_wal() -> World {
    World::default().set("db", 1, &[("data", "10Gi"), ("wal", "1Gi")])
}

#[test]
fn a_crash_is_blamed_on_the_volume_whose_path_it_names() {
    for (path, full) in [
        ("/data/wal/1", vec!["wal-db-0"]),
        ("/data/x", vec!["data-db-0"]),
        ("x", vec!["data-db-0", "wal-db-0"]),
    ] {
        let report = crashing(with_wal(), &format!("cannot write {path}: No space left on device"));
        assert_eq!(Vec::from_iter(report.findings.iter().map(|finding| &finding.about.name)), full);
    }
}

#[test]
fn no_advice_deletes_a_pod_that_holds_a_terminating_claim() {
    let deletes_pod = |report: &StatusReport| commands(report).contains(&"delete pod/db-0".to_owned());
    let wedged = with_wal().without(Pod, "db-0").pod("db-0", &["data-db-0".into()]);
    let wedged = wedged.edit(Pod, "db-0", json!({"metadata": {"labels": {"app": "db"}}}));
    assert!(deletes_pod(&status(&wedged)));
    assert!(!deletes_pod(&status(&deleted(wedged, "data-db-0"))));

    let advice = |world: World| {
        let cluster = world.cluster();
        cluster.pods["db-0"].back_off_advice(&cluster).suggestions.len()
    };
    assert_eq!([advice(with_wal()), advice(deleted(with_wal(), "wal-db-0"))], [1, 0]);
}

#[test]
fn a_terminating_claim_always_gets_a_command_that_keeps_its_data() {
    const RETAIN: &str = r#"patch pv/pv-data-db-0 -p {"spec":{"persistentVolumeReclaimPolicy":"Retain"}}"#;
    const OWN_VOLUME: &str = "volume recover pvc/data-db-0 --volume=pv-data-db-0";
    let world = deleted(World::db(1), "data-db-0");
    let with_pod = |patch| world.clone().edit(Pod, "db-0", patch);
    let finalizer = json!({"metadata": {"finalizers": ["backup.example/x"]}});
    let with_finalizer = world.clone().edit(Claim, "data-db-0", finalizer);
    let stopping = with_pod(json!({"metadata": {"deletionTimestamp": at(2)}}));
    for (world, expected) in [
        (with_pod(json!({"metadata": {"ownerReferences": null}})), vec!["volume recover pvc/data-db-0"]),
        (with_finalizer.clone(), vec![RETAIN]),
        (with_finalizer.without(Pod, "db-0"), vec![RETAIN]),
        (with_pod(json!({"status": {"phase": "Succeeded"}})), vec![OWN_VOLUME]),
        (stopping.clone(), vec![OWN_VOLUME]),
        // A scale-down deletes the claim on purpose.
        (stopping.edit_set(json!({"spec": {"replicas": 0}})), vec![]),
    ] {
        assert_eq!(commands(&status(&world)), expected);
    }
}

#[test]
fn an_operation_at_a_safe_point_does_not_hide_a_terminating_claim() {
    let report = status(&resizing(deleted(World::db(1), "data-db-0")));
    assert_eq!(report.findings[1].concern, Concern::ClaimDeleting);
}

#[test]
fn a_lost_claim_can_return_to_its_own_volume_that_names_no_claim() {
    let world = World::db(1).edit(Claim, "data-db-0", json!({"status": {"phase": "Lost"}}));
    let free = json!({"spec": {"claimRef": null}, "status": {"phase": "Available"}});
    let report = status(&world.edit(Kind::PersistentVolume, "pv-data-db-0", free));
    assert_eq!(commands(&report), ["volume recover pvc/data-db-0"]);
}

#[test]
fn a_volume_that_recover_has_retained_is_named_after_its_claim_and_pod_have_gone() {
    for phase in ["Released", "Failed"] {
        let world = World::default().claim("uploads", "1Gi").without(Claim, "uploads");
        let retained = json!({
            "metadata": {"annotations": {marks::POLICY: "Delete"}},
            "spec": {"persistentVolumeReclaimPolicy": "Retain"},
            "status": {"phase": phase},
        });
        let report = status(&world.edit(Kind::PersistentVolume, "pv-uploads", retained));
        assert_eq!(commands(&report), ["volume recover pvc/uploads --volume=pv-uploads"]);
    }
}

#[test]
fn a_filter_keeps_the_problem_of_a_set_that_has_no_claim_yet() {
    let message =
        "create Pod db-0 in StatefulSet db failed error: failed to create PVC data-db-0: exceeded quota";
    let world = World::db(1).without(Pod, "db-0").without(Claim, "data-db-0");
    let mut report = status(&world.warning("db", "FailedCreate", message));
    report.keep_only(|_| false);
    assert_eq!(commands(&report), ["describe resourcequotas"]);
}

#[test]
fn a_pod_whose_ephemeral_claim_is_refused_gets_the_refusal() {
    let world = pending(World::db(1), "waiting for ephemeral volume controller").without(Claim, "data-db-0");
    let report = status(&world.warning("db-0", "FailedBinding", "ephemeral volume data: exceeded quota"));
    let message = &report.findings[0].note.message;
    assert!(message.contains("exceeded quota") && !message.contains("recover"), "{message}");
}

#[test]
fn the_size_of_a_static_share_is_not_compared_with_its_filesystem() {
    let share = json!({"spec": {"csi": null, "nfs": {"path": "/"}}});
    let world = World::db(1).edit(Kind::PersistentVolume, "pv-data-db-0", share);
    let report =
        measured(&world, json!({"capacityBytes": 3 * GI, "usedBytes": GI, "availableBytes": 2 * GI}));
    assert_eq!(cures(&report), []);
}
