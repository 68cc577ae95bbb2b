//! Used space, as the kubelets report it.

use lab::{Lab, eventually};
use serde_json::{Value, json};

use crate::support::*;
use crate::watch::{AUTOGROW, Installation, annotate};

#[test]
fn a_full_disk_comes_first_and_a_silent_kubelet_is_unknown() {
    let ns = running("usage", db(2, "standard"));
    ns.pod("db-1").fill("/data");
    let claims = || volume(&ns, "status --usage --sort-by=used -o json").exits(0).json()["claims"].take();

    if !ns.lab().has_real_nodes() {
        let output =
            volume(&ns, "status --usage").exits(0).says("unknown").says("Not checked: used space on");
        assert!(!output.stdout.contains('%'), "{output}");
        assert_eq!(claims()[0].get("usage"), Some(&Value::Null));
        return;
    }
    eventually("the kubelets have measured both volumes", || {
        let [full, empty] = [0, 1].map({
            let claims = claims();
            move |index| claims[index]["usage"]["percent"].as_u64()
        });
        full >= Some(99) && empty.is_some_and(|percent| percent < 20)
    });
    let fullest = &claims()[0];
    assert_eq!(fullest["name"], "data-db-1");
    assert_eq!(fullest["usage"]["capacityBytes"], ns.pod("db-1").df("/data").size);
    volume(&ns, "status --usage").exits(0).says("100%").says("is full");
    volume(&ns, "resize db --if-used 90% +1Gi --dry-run").exits(0).says("pvc/data-db-1 is 100% full");
    cure(&ns, "--usage", "diskFull");
    // The kubelet may still report the full filesystem.
    volume(&ns, "resize db --if-used 90% +1Gi -y").exits(0).says("nothing to do");
}

#[test]
#[ignore = "needs real nodes: cargo real-nodes scenarios::status"]
fn watch_mode_grows_a_full_disk_once_by_its_kubelets_figures() {
    let ns = running("usage-autogrow", db(1, "standard"));
    ns.pod("db-0").fill("/data");
    annotate(&ns, AUTOGROW, "by=100%,max=8Gi");

    let _watcher = Installation::new(&ns, "--allow=autogrow --usage-interval=1s").start();

    eventually("the kubelet has measured the larger filesystem", || {
        let document = volume(&ns, "status --usage -o json").json();
        document["claims"][0]["usage"]["capacityBytes"].as_u64() > Some(lab::GI) && !has_journal(&ns)
    });
    assert_eq!(request(&ns, "data-db-0"), "2Gi");
}

#[test]
#[ignore = "needs real nodes: cargo real-nodes scenarios::status"]
fn a_disk_that_has_crashed_its_pod_is_found_at_any_moment_and_grows() {
    // It needs 1100Mi to start, and says why it cannot.
    let script = "fallocate -l 1100M /data/table || exit 1; exec sleep 100000";
    let command = |set: &mut Value| {
        set["spec"]["template"]["spec"]["containers"][0]["command"] = json!(["sh", "-c", script])
    };
    let ns = Lab::shared().namespace("usage-crash");
    db(1, "standard").tweak(command).create(&ns);
    let await_restarts = |count| {
        ns.wait_for("pod", "db-0", "has crashed", |pod| {
            pod["status"]["containerStatuses"][0]["restartCount"].as_u64() >= Some(count)
        })
    };

    for count in [1, 2] {
        await_restarts(count);
        volume(&ns, "status --problems").exits(3).says("data=2Gi");
    }
    eventually("it has grown", || {
        volume(&ns, "resize db --if-used 80% +1Gi --max 9Gi -y");
        capacity(&ns, "data-db-0") != "1Gi"
    });
    ns.await_ready("db");
    volume(&ns, "resize db --if-used 80% +1Gi --max 9Gi -y");
    assert_resized(&ns, "db", "2Gi");
}
