//! Watch mode as a pod, from the printed manifests, under its own service account.

mod held_swap;
mod pods;

use lab::{GI, Lab, Namespace, eventually};
use serde_json::json;

use self::held_swap::HeldSwap;
use self::pods::Pods;
use crate::support::*;

fn annotate(ns: &Namespace, key: &str, value: &str) {
    ns.kubectl(&["annotate", "statefulset/db", &format!("kubectl-volume.io/{key}={value}")]);
}

#[track_caller]
fn await_resized(ns: &Namespace, size: &str) {
    ns.wait_for("statefulset", "db", "has the new size", |set| {
        text(set, "/spec/volumeClaimTemplates/0/spec/resources/requests/storage") == size
    });
    await_closed(ns);
    for claim in ns.list("pvc") {
        assert_eq!([request(ns, name(&claim)), capacity(ns, name(&claim))], [size, size]);
    }
}

#[track_caller]
fn await_closed(ns: &Namespace) {
    eventually("the journal and the lock are gone", || !has_journal(ns) && ns.list("leases").is_empty());
}

#[test]
#[ignore = "needs real nodes: cargo real-nodes scenarios::watch"]
fn the_other_replica_finishes_a_resize_whose_leader_is_killed_during_the_swap() {
    let ns = Lab::shared().namespace("pod-failover");
    let watch = Pods::install(&ns, "--lease-seconds=10");
    fragile_db(1, "standard").writing_data().start(&ns);
    let (pod, before) = (ns.pod("db-0"), identities(&ns));
    let data = pod.data("/data");
    let replicas = watch.await_ready();
    let swap = HeldSwap::new(&ns, &watch);

    annotate(&ns, "size", "2Gi");

    swap.await_gap();
    let leader = watch.leader();
    let standby = replicas.iter().map(name).find(|replica| *replica != leader).unwrap();
    watch.home.pod(&leader).kill();
    // Otherwise its container would start again, and could be the one to take over.
    watch.home.delete("pod", &leader);
    swap.refuse();

    await_resized(&ns, "2Gi");
    assert_eq!(watch.leader(), standby);
    assert_eq!(identities(&ns), before);
    let policy = &ns.get("statefulset", "db")["spec"]["persistentVolumeClaimRetentionPolicy"];
    assert_eq!(*policy, json!({"whenDeleted": "Delete", "whenScaled": "Delete"}));
    assert!(pod.df("/data").size > GI);
    pod.assert_data_kept(&data);
    watch.assert_untroubled();
}

#[test]
#[ignore = "needs real nodes: cargo real-nodes scenarios::watch"]
fn kubectl_apply_raises_a_size_through_the_service() {
    let ns = Lab::shared().namespace("pod-admission");
    ns.kubectl(&["label", "namespace", ns.name(), "kubectl-volume.io/admission=enabled"]);
    let watch = Pods::install(&ns, "--admission --settle=1s");
    let manifest = |size| {
        lab::StatefulSet::new("db").template("data", size, "standard").writing_data().manifest().to_string()
    };
    piped(&ns, "apply", &manifest("1Gi")).exits(0);
    ns.await_ready("db");
    let (pod, before) = (ns.pod("db-0"), identities(&ns));
    let data = pod.data("/data");
    watch.await_ready();
    let certificate = || {
        let hooks = watch.home.get("mutatingwebhookconfiguration", &watch.name);
        [watch.home.get("secret", &watch.name)["data"].clone(), hooks["webhooks"][0]["clientConfig"].clone()]
    };
    let first = certificate();
    watch.pipe_to("apply");
    assert_eq!(certificate(), first);
    eventually("the Service has a pod", || {
        piped(&ns, "apply --dry-run=server", &manifest("2Gi")).code == Some(0)
    });

    piped(&ns, "apply", &manifest("2Gi")).exits(0).says("Warning: ");

    await_resized(&ns, "2Gi");
    assert_eq!(identities(&ns), before);
    assert!(pod.df("/data").size > GI);
    pod.assert_data_kept(&data);
    assert_eq!(piped(&ns, "apply", &manifest("2Gi")).exits(0).stderr, "");
    watch.assert_untroubled();
}

#[test]
#[ignore = "needs real nodes: cargo real-nodes scenarios::watch"]
fn it_lowers_a_failed_request_where_the_server_can() {
    let ns = running("pod-recover", db(1, "standard").writing_data());
    let (pod, before) = (ns.pod("db-0"), identities(&ns));
    let data = pod.data("/data");
    fail_expansion(&ns, "data-db-0", "1000Gi");
    annotate(&ns, "allow", "recover");

    let watch = Pods::install(&ns, "--allow=recover");

    if ns.lab().version().has_recovery() {
        eventually("the claim has recovered", || capacity(&ns, "data-db-0") == "2Gi");
        await_closed(&ns);
        assert_eq!(request(&ns, "data-db-0"), "2Gi");
        assert!(pod.df("/data").size > GI);
    } else {
        eventually("an event leaves it to a person", || {
            ns.list("events").iter().any(|event| {
                event["source"]["component"] == "kubectl-volume"
                    && text(event, "/message").contains("kubectl volume recover")
            })
        });
        assert_eq!(request(&ns, "data-db-0"), "1000Gi");
    }
    assert_eq!(identities(&ns), before);
    pod.assert_data_kept(&data);
    watch.assert_untroubled();
}

#[test]
#[ignore = "needs real nodes: cargo real-nodes scenarios::watch"]
fn it_rolls_back_a_half_provisioned_pod() {
    let (ns, original) = stuck_db("pod-rollback", lopsided_db().writing_data());
    annotate(&ns, "allow", "rollback");

    let watch = Pods::install(&ns, "--allow=rollback --grace=2s");

    let pod = ns.pod("db-0");
    assert_eq!(pod.await_ready()["spec"]["nodeName"], "node-b");
    await_closed(&ns);
    for path in ["/data", "/wal"] {
        pod.assert_data_kept(&pod.data(path));
    }
    assert_parked(&ns, &original);
    watch.assert_untroubled();
}

#[test]
#[ignore = "needs real nodes: cargo real-nodes scenarios::watch"]
fn removing_it_during_a_swap_keeps_the_journal_for_resume() {
    let ns = Lab::shared().namespace("pod-removal");
    let watch = Pods::install(&ns, "--admission --lease-seconds=10");
    fragile_db(1, "standard").writing_data().start(&ns);
    let (data, before) = (ns.pod("db-0").data("/data"), identities(&ns));
    let swap = HeldSwap::new(&ns, &watch);
    annotate(&ns, "size", "2Gi");
    swap.await_gap();

    watch.pipe_to("delete --wait=false");
    watch.await_powerless(&ns);
    swap.refuse();

    // The leader goes on trying for the whole of its termination grace, and the namespace waits for it.
    let left = piped(&watch.home, "get --ignore-not-found -o name", &watch.yaml).exits(0).stdout;
    assert_eq!(left, format!("namespace/{}\n", watch.home.name()));
    assert_eq!(watch.home.get("namespace", watch.home.name())["status"]["phase"], "Terminating");
    assert!(has_journal(&ns) && ns.try_get("statefulset", "db").is_none());
    volume(&ns, "resume sts/db -y").exits(0);
    await_resized(&ns, "2Gi");
    assert_eq!(identities(&ns), before);
    ns.pod("db-0").assert_data_kept(&data);
}
