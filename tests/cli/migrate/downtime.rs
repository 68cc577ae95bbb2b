//! How many pods a migration stops, and for how long.

use std::collections::BTreeSet;

use lab::{Driver, Lab, StatefulSet, Verdict};
use serde_json::Value;

use super::{asks_for_last_pass, migrating, temporary_volume};
use crate::support::*;

/// The most pods of the workloads that were down at one time.
fn most_down(versions: &[Value]) -> usize {
    let (mut down, mut most) = (BTreeSet::new(), 0);
    for pod in versions.iter().filter(|pod| pod["metadata"]["ownerReferences"][0]["kind"] == "StatefulSet") {
        if pod["status"]["phase"] == "Running" && pod["metadata"]["deletionTimestamp"].is_null() {
            down.remove(name(pod));
        } else {
            down.insert(name(pod));
        }
        most = most.max(down.len());
    }
    most
}

#[test]
fn one_command_stops_one_pod_at_a_time_across_its_workloads_unless_it_is_told_otherwise() {
    let ns = Lab::shared().namespace("one-at-a-time");
    let class = ns.class(Driver::Disk, &[("stopSeconds", "2")]);
    for (name, node) in [("a", "node-a"), ("b", "node-b"), ("c", "node-b")] {
        StatefulSet::new(name).template("data", "1Gi", &class).prefer_node(node).start(&ns);
    }
    for (words, expected) in [("900Mi", 1), ("800Mi --parallel 2", 2)] {
        let history = ns.history("pods");
        let output = volume(&ns, &migrating(&ns, &format!("a b c {words} -o json"))).exits(0);
        assert_eq!(most_down(&history.versions()), expected, "{output}");
        assert!(output.json()["workloads"][0]["outcome"]["downtimeSeconds"]["a-0"].as_f64().unwrap() >= 1.0);
    }
}

#[test]
fn an_abort_returns_the_replica_before_it_waits_for_a_slow_mover() {
    let ns = running("slow-mover", db(1, "standard"));
    let (own, slow) = (volume_of(&ns, "data-db-0"), ns.class(Driver::Disk, &[("stopSeconds", "600")]));
    killed_after(&ns, &migrating(&ns, &format!("db --class {slow}")), evicts);

    volume(&ns, "resume db --abort -y").exits(0);

    ns.await_ready("db");
    assert_on_volume(&ns, "data-db-0", &own);
}

#[test]
fn a_downtime_that_may_be_too_long_leaves_the_pod_running_and_keeps_the_copy() {
    let ns = running("max-downtime", db(1, "standard"));
    let pod = ns.pod("db-0").uid();

    let output =
        volume(&ns, &migrating(&ns, "db 512Mi --max-downtime 1s")).exits(4).says("--max-downtime is 1s");

    let copy = temporary_volume(&ns);
    assert_eq!(ns.pod("db-0").uid(), pod);
    volume(&ns, &format!("{} -y", output.suggestion("resume statefulset/db --max-downtime=0")))
        .exits(0)
        .says("was down for");
    assert_eq!(uid(&volume_of(&ns, "data-db-0")), uid(&copy));
}

#[test]
fn a_copy_waits_for_a_lower_replica_that_is_unready_as_its_live_pass_ends() {
    let ordered = |set: &mut Value| set["spec"]["podManagementPolicy"] = "OrderedReady".into();
    let ns = running("neighbour-unready", db(2, "standard").switchable_readiness().tweak(ordered));
    let (place, first, history) = (ns.clone(), FirstTime::default(), ns.history("pvc"));

    let (output, _) = disturbed(&ns, &migrating(&ns, "pvc/data-db-1 512Mi"), move |request, _| {
        if request.is_write() && request.is("POST", "/pods") && first.is_now() {
            let pod = place.pod("db-0");
            pod.set_ready(false);
            std::thread::spawn(move || {
                std::thread::sleep(std::time::Duration::from_secs(15));
                pod.set_ready(true);
            });
        }
        if asks_for_last_pass(request) && place.get("statefulset", "db")["status"]["readyReplicas"] != 1 {
            return Verdict::refuse(403, "too early");
        }
        Verdict::Forward
    });

    output.exits(0);
    let versions = history.versions();
    let temporary = versions.iter().filter(|claim| !["data-db-0", "data-db-1"].contains(&name(claim)));
    assert_eq!(BTreeSet::from_iter(temporary.map(uid)).len(), 1);
}

#[test]
fn a_slow_clean_up_does_not_hide_why_the_copy_has_failed() {
    let ns = running("slow-clean-up", db(1, "standard"));
    let (disk, place) = (ns.disk("data-db-0"), ns.clone());

    let (output, _) = disturbed(&ns, &migrating(&ns, "db 512Mi"), move |request, _| {
        if evicts(request) {
            disk.set_unreadable(true);
            let claim = super::temporary_claim(&place);
            let finalizers = ["kubernetes.io/pvc-protection", "lab.test/slow"];
            place.patch("pvc", name(&claim), serde_json::json!({"metadata": {"finalizers": finalizers}}));
        }
        Verdict::Forward
    });

    let output = output.exits(1).says("Input/output error");
    assert!(!output.stderr.contains("Timed out"), "{output}");
    ns.await_ready("db");
}

#[test]
fn a_user_who_may_not_read_logs_is_told_so_in_the_plan() {
    let ns = running("no-logs", db(1, "standard"));
    let rules = serde_json::json!([
        {"apiGroups": [""], "resources": ["pods", "pods/eviction", "persistentvolumeclaims", "persistentvolumes", "configmaps", "nodes"], "verbs": ["*"]},
        {"apiGroups": ["apps", "storage.k8s.io", "coordination.k8s.io"], "resources": ["*"], "verbs": ["*"]},
    ]);
    ns.create(serde_json::json!({"apiVersion": "rbac.authorization.k8s.io/v1", "kind": "ClusterRole", "metadata": {"name": ns.name()}, "rules": rules}));
    let user = ns.user(&[lab::Grant::ClusterWide(ns.name())]);

    volume_via(&ns, user.kubeconfig(), &migrating(&ns, "db 512Mi --dry-run")).exits(0).says("pods/log");
}
