//! A restore, as seen from inside the pod.

use lab::{Lab, bytes};

use crate::support::*;

#[test]
fn the_pod_has_the_files_of_the_snapshot_on_a_filesystem_that_fills_its_present_size() {
    Lab::shared().install_snapshots();
    let ns = running("restore", db(1, "cloud"));
    let (pod, old, is_real) = (ns.pod("db-0"), ns.disk("data-db-0"), ns.lab().has_real_nodes());
    if is_real {
        pod.exec("echo before > /data/state && sync", &[]);
    }
    volume(&ns, "snapshot db -y").exits(0);
    if is_real {
        pod.exec("echo after > /data/state", &[]);
    }
    volume(&ns, "resize db 2Gi -y").exits(0);

    volume(&ns, "restore db --allow-restart -y").exits(0);

    pod.await_ready();
    assert_eq!(ns.disk("data-db-0").restored_from().as_deref(), Some(old.id()));
    assert_eq!(capacity(&ns, "data-db-0"), "2Gi");
    assert!(pod.df("/data").size > bytes("1800Mi"));
    if is_real {
        assert_eq!(pod.exec("cat /data/state", &[]).trim(), "before");
    }
    assert!(old.exists());
    assert_tidy(&ns);
}
