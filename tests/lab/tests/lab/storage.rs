//! The faults that no trace shows.

use lab::{Driver, GI};

use crate::*;

fn with_class(hint: &str, driver: Driver, parameters: &[(&str, &str)]) -> Namespace {
    let ns = Lab::shared().namespace(hint);
    StatefulSet::new("db")
        .template("data", "1Gi", &ns.class(driver, parameters))
        .prefer_node("node-a")
        .create(&ns);
    ns
}

#[test]
fn nothing_answers_for_a_driver_without_a_resizer() {
    let ns = one_replica("no-resizer", "no-resizer");
    let before = ns.patch("pvc", CLAIM, request("2Gi"));
    await_event(&ns, "ExternalExpanding");
    linger();
    assert_eq!(ns.get("pvc", CLAIM)["status"], before["status"]);
    assert_eq!(ns.disk(CLAIM).size(), GI);
}

#[test]
fn a_driver_without_a_node_step_finishes_in_the_controller() {
    let ns = with_class("no-node-step", Driver::Disk, &[("nodeStep", "false"), ("expandSeconds", "0.2")]);
    ns.await_ready("db");
    ns.patch("pvc", CLAIM, request("2Gi"));
    let claim = await_capacity(&ns, "2Gi");
    await_event(&ns, "VolumeResizeSuccessful");
    let marked =
        claim["metadata"]["annotations"]["volume.kubernetes.io/node-expansion-not-required"] == "true";
    assert_eq!(marked, ns.lab().version().has_recovery());
}

#[test]
fn a_stalled_expansion_times_out_and_then_grows_the_disk_anyway() {
    let ns = one_replica("stalled", "standard");
    let disk = ns.disk(CLAIM);
    let stall = disk.stall();
    ns.patch("pvc", CLAIM, request("2Gi"));
    assert!(await_event(&ns, "VolumeResizeFailed").contains("code = DeadlineExceeded"));
    assert_eq!(disk.size(), GI);
    drop(stall);
    eventually("the disk has grown", || disk.size() == 2 * GI);
}

#[test]
fn a_pool_refuses_to_grow_a_disk_beyond_its_room() {
    let ns = with_class("pool", Driver::Disk, &[("room.node-a", "3Gi"), ("fullCode", "INTERNAL")]);
    ns.await_ready("db");
    ns.patch("pvc", CLAIM, request("4Gi"));
    let message = await_event(&ns, "VolumeResizeFailed");
    assert!(
        message.ends_with("Internal desc = not enough space on node-a: 2147483648 bytes free"),
        "{message}"
    );
    ns.disk(CLAIM).set_parameter("room.node-a", "4Gi");
    eventually("the disk has grown", || ns.disk(CLAIM).size() == 4 * GI);
}

#[test]
fn a_final_provisioning_error_keeps_the_selected_node() {
    let ns =
        with_class("unprovisioned", Driver::Local, &[("room.node-a", "0"), ("provisionCode", "INTERNAL")]);
    assert!(
        await_event(&ns, "ProvisioningFailed").starts_with("failed to provision volume with StorageClass")
    );
    let history = ns.history("pvc");
    linger();
    assert!(
        history.versions().iter().all(|claim| claim["metadata"]["annotations"][SELECTED_NODE] == "node-a")
    );
}

#[test]
fn a_released_disk_is_destroyed_only_under_the_delete_policy() {
    let ns = one_replica("reclaim", "standard");
    let disk = ns.disk(CLAIM);
    let reclaim =
        |policy| ns.patch("pv", disk.id(), json!({"spec": {"persistentVolumeReclaimPolicy": policy}}));
    reclaim("Retain");
    ns.delete("sts", "db");
    ns.wait_gone("pod", "db-0");
    ns.delete("pvc", CLAIM);
    ns.wait_for("pv", disk.id(), "is Released", |volume| volume["status"]["phase"] == "Released");
    linger();
    assert!(disk.exists());
    reclaim("Delete");
    ns.wait_gone("pv", disk.id());
    eventually("the disk is destroyed", || !disk.exists());
}

#[test]
#[should_panic(expected = "invalid parameter maxsize=1Gi")]
fn a_misspelled_fault_is_refused() {
    with_class("misspelled", Driver::Disk, &[("maxsize", "1Gi")]);
}
