//! Full disks, as the kubelets' figures and crashing pods show them.

use super::*;
use crate::k8s::storage::Class;
use crate::render::page::Page;
use crate::usage::crash_log::{CrashLog, crash_key};
use crate::usage::space::Usages;

const GI: u64 = 1 << 30;

/// The report once a kubelet has given these figures for the 10Gi of `data-db-0`.
fn measured(world: &World, mut volume: Value) -> StatusReport {
    volume["pvcRef"] = json!({"namespace": "shop", "name": "data-db-0"});
    volume["capacityBytes"] = json!(volume["capacityBytes"].as_u64().unwrap_or(10 * GI));
    let usage = Space::in_summary(&json!({"pods": [{"volume": [volume]}]})).collect();
    report(&StatusInput { usage, ..input(world) }, at(59))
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
fn a_full_volume_that_cannot_expand_leads_straight_to_a_copy() {
    let full = Space { percent: 100, is_full: true, capacity_bytes: 10 * GI, ..Space::default() };
    let classes = [
        json!({"metadata": {"name": "standard"}, "allowVolumeExpansion": true}),
        json!({"metadata": {"name": "fixed"}}),
        json!({"metadata": {"name": "static"}, "provisioner": "kubernetes.io/no-provisioner"}),
    ];
    let of = |claim, class: Option<&str>| {
        World::db(2).edit(Claim, claim, json!({"spec": {"storageClassName": class}}))
    };
    let local = json!({"spec": {"csi": null, "local": {"path": "/mnt"}}});
    let on_local = |class| of("data-db-0", class).edit(Kind::PersistentVolume, "pv-data-db-0", local.clone());
    let copy = "migrate statefulset/db data=15Gi";
    for (world, command, needs_class, why) in [
        (World::db(2), "resize statefulset/db data=15Gi", false, "is full"),
        (of("data-db-1", Some("fixed")), "resize pvc/data-db-0 15Gi", false, "is full"),
        (of("data-db-0", Some("fixed")), copy, false, "fixed does not allow expansion"),
        (of("data-db-0", Some("gone")), copy, true, "gone does not exist"),
        (of("data-db-0", None), copy, true, "without a StorageClass"),
        (on_local(Some("standard")), copy, false, "a static local volume"),
        (on_local(Some("static")), copy, true, "a static local volume"),
        (on_local(Some("fixed")).pod("backup", &["data-db-0".into()]), copy, false, "Stop all but one"),
    ] {
        let input = StatusInput {
            usage: Usages::from_iter([(("shop".into(), "data-db-0".into()), full)]),
            classes_for_growth: Some(Class::by_name(&classes)),
            ..input(&world)
        };
        let report = report(&input, at(59));
        let (message, printed) = (&report.findings[0].note.message, &cures(&report)[0].1);
        assert!(message.contains(why) && printed.contains(command), "{message}: {printed}");
        assert_eq!(printed.ends_with("--class=CLASS"), needs_class, "{printed}");
    }
}

#[test]
fn figures_from_before_a_claim_moved_to_a_copy_count_for_nothing() {
    let world = World::db(1).edit(Claim, "data-db-0", json!({"metadata": {"creationTimestamp": at(30)}}));
    let problems = |second| {
        let old =
            json!({"time": at(second), "capacityBytes": 5 * GI, "usedBytes": 5 * GI, "availableBytes": 0});
        measured(&world, old).has_problems()
    };
    assert_eq!([29, 31].map(problems), [false, true]);
}

#[test]
fn claims_that_differ_from_their_template_are_copied_if_they_cannot_expand() {
    let classes = Some(Class::by_name([&json!({"metadata": {"name": "standard"}})]));
    let sized = |size| World::db(2).requested("data-db-1", size).grown("data-db-1", size);
    for (size, command) in
        [("5Gi", "migrate pvc/data-db-1 10Gi"), ("12Gi", "migrate statefulset/db data=12Gi")]
    {
        let report =
            report(&StatusInput { classes_for_growth: classes.clone(), ..input(&sized(size)) }, at(59));
        assert!(cures(&report)[0].1.contains(command), "{:?}", cures(&report));
        assert!(report.findings[0].note.message.contains("does not allow expansion"));
    }
    assert!(status(&sized("5Gi")).not_checked[0].contains("whether the volumes can expand"));
}

#[test]
fn the_copy_of_a_full_volume_shrinks_no_other_replica() {
    let local = json!({"spec": {"csi": null, "local": {"path": "/mnt"}}});
    let world = World::db(2).requested("data-db-1", "30Gi").grown("data-db-1", "30Gi");
    let world = world.edit(Kind::PersistentVolume, "pv-data-db-0", local);
    let report = measured(&world, json!({"usedBytes": 10 * GI, "availableBytes": 0}));
    assert!(cures(&report)[0].1.contains("migrate statefulset/db data=30Gi"), "{:?}", cures(&report));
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
fn the_size_of_a_static_share_is_not_compared_with_its_filesystem() {
    let share = json!({"spec": {"csi": null, "nfs": {"path": "/"}}});
    let world = World::db(1).edit(Kind::PersistentVolume, "pv-data-db-0", share);
    let report =
        measured(&world, json!({"capacityBytes": 3 * GI, "usedBytes": GI, "availableBytes": 2 * GI}));
    assert_eq!(cures(&report), []);
}

/// Returns the first finding, once the container has ended like this and its log has been read.
fn after_crash(state: &str, ended: Value, log: Option<&str>) -> Option<(Concern, String)> {
    let world = World::db(2).crashed("db-1", state, ended);
    let mut input = input(&world);
    input.usage.logs.insert(crash_key(&world.cluster().pods["db-1"]), CrashLog::of(log));
    report(&input, at(59)).findings.first().map(|finding| (finding.concern, finding.note.message.clone()))
}

#[test]
fn a_crashing_pod_is_judged_by_its_last_words() {
    for (message, log, concern, words) in [
        ("write: No space left on device", None, Concern::DiskFull, "seems to be full"),
        ("", Some("PANIC: No space left on device\nbye"), Concern::DiskFull, "PANIC"),
        ("", None, Concern::DiskFull, "likely cause"),
        ("", Some("unable to retrieve container logs for containerd://1"), Concern::DiskFull, "likely cause"),
        ("", Some("wrong password"), Concern::PodCrashing, "Nothing shows"),
    ] {
        let found = after_crash("waiting", json!({"exitCode": 1, "message": message}), log).unwrap();
        assert!(found.0 == concern && found.1.contains(words), "{found:?}");
    }
    assert_eq!(after_crash("waiting", json!({"exitCode": 137, "reason": "OOMKilled"}), None), None);
}

#[test]
fn a_full_disk_is_found_in_every_phase_of_a_crash_loop() {
    for state in ["terminated", "waiting", "running"] {
        for code in [0, 1] {
            let found = after_crash(state, json!({"exitCode": code}), Some("No space left on device"));
            assert_eq!(found.unwrap().0, Concern::DiskFull, "{state}, exit code {code}");
        }
    }
    for log in [Some("wrong password"), None] {
        assert_eq!(after_crash("running", json!({"exitCode": 1}), log), None);
    }
    // The log of a crash long ago is not read.
    let ended = json!({"exitCode": 1, "message": "No space left on device"});
    assert_eq!(cures(&status(&World::db(1).crashed("db-0", "running", ended))), []);
}

#[test]
fn a_resize_is_only_one_of_two_ways_if_the_class_may_not_be_read() {
    let report = measured(&World::db(1), json!({"usedBytes": 10 * GI, "availableBytes": 0}));
    let [resize, copy] = &report.findings[0].note.suggestions[..] else { panic!("{report:?}") };
    assert!(resize.purpose.starts_with("If its class") && copy.command.words[1] == "migrate", "{report:?}");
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
fn a_claim_far_larger_than_its_data_is_pointed_out_unless_the_figure_is_a_shares() {
    let wasted = |used: u64, total: u64| {
        let figures = json!({"capacityBytes": total * GI, "usedBytes": used * GI, "availableBytes": (total - used) * GI});
        measured(&World::db(1), figures).waste.first().map(|waste| waste.size)
    };
    assert_eq!([wasted(1, 10), wasted(3, 10), wasted(1, 1000)], [Some(Size::gi(9)), None, None]);
}
