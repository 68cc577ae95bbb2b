//! What nodes do beyond the traces. These run on real nodes too, which keeps the stand-in honest.

use lab::{GI, Lab, StatefulSet};

use crate::*;

#[test]
fn a_touched_pod_has_its_filesystem_grown() {
    let ns = one_replica("touched", "standard");
    let disk = ns.disk(CLAIM);
    expand_in_controller(&ns, "2Gi");
    assert_eq!((disk.size(), disk.filesystem_size()), (2 * GI, Some(GI)));
    ns.pod("db-0").touch();
    await_capacity(&ns, "2Gi");
    assert_eq!(disk.filesystem_size(), Some(2 * GI));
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
    lab::eventually("the disk is unmounted", || !disk.is_mounted());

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
