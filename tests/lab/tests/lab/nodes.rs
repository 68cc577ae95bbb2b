//! What nodes do beyond the traces. These run on real nodes too, which keeps the stand-in honest.

use std::panic::{AssertUnwindSafe, catch_unwind};

use lab::{GI, MI};

use crate::*;

#[test]
fn a_touched_pod_has_its_filesystem_grown() {
    let ns = one_replica("touched", "standard");
    let disk = ns.disk(CLAIM);
    expand_in_controller(&ns, "2Gi");
    ns.pod("db-0").touch();
    await_capacity(&ns, "2Gi");
    assert_eq!(ns.pod("db-0").df("/data").size.div_ceil(GI), 2);
    assert!(await_event(&ns, "FileSystemResizeSuccessful").contains(disk.id()));
}

#[test]
fn a_pod_held_by_a_finalizer_ends_and_unmounts_but_keeps_its_name() {
    let ns = one_replica("held", "standard");
    let (disk, uid) = (ns.disk(CLAIM), ns.pod("db-0").uid());
    ns.patch("pod", "db-0", json!({"metadata": {"finalizers": ["lab.test/hold"]}}));
    ns.delete("pod", "db-0");
    let pod =
        ns.wait_for("pod", "db-0", "is let go", |pod| pod["metadata"]["deletionGracePeriodSeconds"] == 0);
    assert_eq!(pod["metadata"]["uid"], uid);
    assert_eq!(pod["status"]["phase"], "Failed");
    eventually("the disk is unmounted", || !disk.is_mounted());

    ns.patch("pod", "db-0", json!({"metadata": {"finalizers": null}}));
    assert_ne!(ns.pod("db-0").await_ready()["metadata"]["uid"], uid);
    assert!(disk.is_mounted());
}

#[test]
fn readiness_follows_the_probe() {
    let ns = Lab::shared().namespace("readiness");
    StatefulSet::new("never").never_ready().create(&ns);
    StatefulSet::new("db").switchable_readiness().start(&ns);
    ns.pod("db-0").set_ready(false);
    ns.wait_for("sts", "db", "has no Ready pod", |set| set["status"]["readyReplicas"].is_null());
    ns.pod("db-0").set_ready(true);
    ns.await_ready("db");
    let never = ns.pod("never-0").await_running();
    assert_eq!(condition(&never, "Ready").unwrap()["reason"], "ContainersNotReady");
}

#[test]
fn an_unmounted_volume_is_grown_at_its_next_mount() {
    let ns = one_replica("unmounted", "standard");
    let disk = ns.disk(CLAIM);
    ns.patch("sts", "db", json!({"spec": {"replicas": 0}}));
    eventually("the disk is unmounted", || !disk.is_mounted());
    expand_in_controller(&ns, "2Gi");
    assert_eq!((disk.size(), disk.filesystem_size()), (2 * GI, Some(GI)));

    ns.patch("sts", "db", json!({"spec": {"replicas": 1}}));
    assert_eq!(ns.pod("db-0").df("/data").size.div_ceil(GI), 2);
    await_capacity(&ns, "2Gi");
}

#[test]
fn a_read_only_volume_is_never_grown() {
    let ns = one_replica("read-only", "standard");
    ns.patch("sts", "db", json!({"spec": {"replicas": 0}}));
    ns.wait_gone("pod", "db-0");
    expand_in_controller(&ns, "2Gi");
    let reader = StatefulSet::new("reader").tweak(|set| {
        let pod = &mut set["spec"]["template"]["spec"];
        pod["volumes"] =
            json!([{"name": "data", "persistentVolumeClaim": {"claimName": CLAIM, "readOnly": true}}]);
        pod["containers"][0]["volumeMounts"] = json!([{"name": "data", "mountPath": "/data"}]);
    });
    reader.start(&ns);
    let message = await_event(&ns, "FileSystemResizeFailed");
    let volume = ns.disk(CLAIM).id().to_owned();
    assert_eq!(
        message,
        format!("MountVolume.NodeExpandVolume failed for volume {volume:?} requested read-only file system")
    );
    ns.pod("reader-0").touch();
    linger();
    assert_eq!(ns.get("pvc", CLAIM)["status"]["capacity"]["storage"], "1Gi");
    assert!(ns.pod("reader-0").df("/data").size <= GI);
}

#[test]
fn a_vague_node_error_is_retried_and_never_marked_infeasible() {
    let ns = one_replica("node-error", "standard");
    let disk = ns.disk(CLAIM);
    disk.set_parameter("nodeCode", "INTERNAL");
    expand_in_controller(&ns, "2Gi");
    ns.pod("db-0").touch();
    let cause = "Expander.NodeExpand failed to expand the volume : \
                 rpc error: code = Internal desc = the filesystem could not be grown";
    assert!(await_event(&ns, "VolumeResizeFailed").ends_with(cause));
    let claim = ns.get("pvc", CLAIM);
    if ns.lab().version().has_recovery() {
        assert_eq!(claim["status"]["allocatedResourceStatuses"]["storage"], "NodeResizeInProgress");
        assert!(text(&condition(&claim, "NodeResizeError").unwrap()["message"]).ends_with(cause));
    } else {
        assert_eq!(condition(&claim, "NodeResizeError"), None);
    }
    disk.set_parameter("nodeCode", "OK");
    await_capacity(&ns, "2Gi");
}

#[test]
fn a_filesystem_that_cannot_grow_in_use_waits_for_the_next_mount() {
    let ns = one_replica("node-in-use", "standard");
    let disk = ns.disk(CLAIM);
    disk.set_parameter("nodeCode", "FAILED_PRECONDITION");
    expand_in_controller(&ns, "2Gi");
    ns.pod("db-0").touch();
    // Without recovery, the refusal shows nowhere.
    if ns.lab().version().has_recovery() {
        ns.wait_for("pvc", CLAIM, "shows the refusal", |claim| condition(claim, "NodeResizeError").is_some());
        disk.set_parameter("nodeCode", "OK");
        ns.pod("db-0").touch();
    }
    linger();
    assert_eq!(disk.filesystem_size(), Some(GI));
    assert!(ns.list("events").iter().all(|event| event["reason"] != "VolumeResizeFailed"));
    disk.set_parameter("nodeCode", "OK");
    ns.delete("pod", "db-0");
    await_capacity(&ns, "2Gi");
}

#[test]
fn a_rounded_size_is_reported_as_allocated_only_with_recovery() {
    let ns = one_replica("rounded", "rounding");
    let recovery = ns.lab().version().has_recovery();
    expand_in_controller(&ns, "5Gi");
    ns.pod("db-0").touch();
    await_capacity(&ns, if recovery { "5Gi" } else { "8Gi" });
    assert_eq!(ns.pod("db-0").df("/data").size.div_ceil(GI), 8);
}

#[test]
fn a_pod_that_never_mounted_ends_as_failed() {
    let ns = one_replica("never-started", "standard");
    ns.disk(CLAIM).set_parameter("nodeCode", "INTERNAL");
    let scale = |replicas| ns.patch("sts", "db", json!({"spec": {"replicas": replicas}}));
    scale(0);
    ns.wait_gone("pod", "db-0");
    expand_in_controller(&ns, "2Gi");
    scale(1);
    assert!(await_event(&ns, "FailedMount").starts_with("MountVolume.Setup failed while expanding volume"));
    ns.patch("pod", "db-0", json!({"metadata": {"finalizers": ["lab.test/hold"]}}));
    scale(0);
    let pod = ns.wait_for("pod", "db-0", "has ended", |pod| pod["status"]["phase"] == "Failed");
    assert_eq!(pod["status"]["containerStatuses"][0]["state"]["terminated"]["exitCode"], 137);
    assert_eq!(condition(&pod, "Ready").unwrap()["reason"], "ContainersNotReady");
    eventually("the disk is unmounted", || !ns.disk(CLAIM).is_mounted());
}

#[test]
fn a_full_volume_takes_writes_again_once_it_has_grown() {
    let ns = Lab::shared().namespace("full");
    StatefulSet::new("db").template("data", "1Gi", "standard").writing_data().start(&ns);
    let pod = ns.pod("db-0");
    let data = pod.data("/data");
    pod.fill("/data");
    assert!(pod.df("/data").available < MI);
    expand_in_controller(&ns, "2Gi");
    pod.touch();
    await_capacity(&ns, "2Gi");
    assert!(pod.df("/data").available > GI / 2);
    pod.assert_data_kept(&data);
}

#[test]
fn the_data_check_notices_loss() {
    let ns = Lab::shared().namespace("loss");
    StatefulSet::new("db").template("data", "1Gi", "standard").writing_data().start(&ns);
    let pod = ns.pod("db-0");
    let data = pod.data("/data");
    let complaint = || {
        let panic = catch_unwind(AssertUnwindSafe(|| pod.assert_data_kept(&data))).unwrap_err();
        *panic.downcast::<String>().unwrap()
    };
    if ns.lab().has_real_nodes() {
        pod.exec("for file in /data/files/*; do echo >>$file; done", &[]);
        assert!(complaint().contains("is damaged"));
        pod.exec("rm /data/files/*", &[]);
        assert!(complaint().contains("has lost"));
    }
    ns.patch("sts", "db", json!({"spec": {"replicas": 0}}));
    ns.delete("pvc", CLAIM);
    ns.wait_gone("pvc", CLAIM);
    ns.patch("sts", "db", json!({"spec": {"replicas": 1}}));
    assert!(complaint().contains("has another disk"));
}

#[test]
fn a_pod_that_is_not_restarted_ends_with_its_command() {
    let ns = Lab::shared().namespace("commands");
    for (command, phase, reason) in [("true", "Succeeded", "PodCompleted"), ("false", "Failed", "PodFailed")]
    {
        let container = json!({"name": "app", "image": lab::IMAGE, "command": [command]});
        let spec = json!({"restartPolicy": "Never", "dnsPolicy": "Default", "containers": [container]});
        ns.create(json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": command}, "spec": spec}));
        let pod = ns.wait_for("pod", command, phase, |pod| pod["status"]["phase"] == phase);
        assert_eq!(condition(&pod, "Ready").unwrap()["reason"], reason);
    }
}
