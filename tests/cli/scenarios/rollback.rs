//! A rollback, as seen from inside the pod.

use crate::support::*;

#[test]
fn a_half_provisioned_pod_runs_on_the_other_node_and_writes_to_its_volumes() {
    let (ns, original) = stuck_db("rollback", lopsided_db().writing_data());
    let disk = ns.disk("data-db-0");

    volume(&ns, "rollback -y").exits(0);

    let pod = ns.pod("db-0");
    assert_eq!(pod.await_ready()["spec"]["nodeName"], "node-b");
    for path in ["/data", "/wal"] {
        pod.assert_data_kept(&pod.data(path));
    }
    assert_parked(&ns, &original);
    volume(&ns, "prune -y").exits(0);
    assert!(!disk.exists());
    assert_tidy(&ns);
}
