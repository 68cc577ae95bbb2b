//! What is reported, to whom, and in which forms.

use insta::assert_snapshot;
use lab::{Grant, Lab, Request, Verdict, eventually};
use serde_json::{Value, json};

use crate::support::*;

#[test]
fn a_viewer_sees_a_failure_and_the_command_that_cures_it() {
    let ns = running("status", db(2, "standard"));
    volume(&ns, "status --problems").exits(0).says("No problems found");
    ns.create(claim("spare", "standard"));
    fail_expansion(&ns, "data-db-1", "200Gi");
    ns.wait_for("pvc", "data-db-1", "is infeasible", |claim| {
        claim["status"].to_string().contains("Infeasible")
    });
    let viewer = ns.user(&[Grant::ClusterRole("view")]);
    let view = |line| volume_via(&ns, viewer.kubeconfig(), line);

    let table = view("status").exits(0);
    assert_snapshot!("table", table.snapshot(&ns));
    assert!(!view("status --problems").exits(3).stdout.contains("CAPACITY"));
    assert_eq!(view("status --problems -o name").exits(3).stdout, "persistentvolumeclaim/data-db-1\n");
    view("status pod/db-0 --problems").exits(0).says("No problems found for pod/db-0 in namespace");
    assert_eq!(view("status -l app=db --sort-by=size -o name").exits(0).stdout.lines().count(), 2);
    view("status -o wide --usage").exits(0).says("db-1  node-").says("you may not get nodes/proxy");

    let mut document = view("status db --problems -o json").exits(3).json();
    let yaml = view("status db --problems -o yaml").exits(3).stdout;
    assert_eq!(kubectl_volume::yaml::from_slice::<Value>(yaml.as_bytes()).unwrap(), document);
    assert_eq!(document["claims"][0]["volume"].take(), ns.disk("data-db-1").id());
    assert_eq!(document["claims"][0]["nodes"].take(), json!([ns.get("pod", "db-1")["spec"]["nodeName"]]));
    assert_snapshot!("document", format!("{document:#}").replace(ns.name(), "shop"));

    volume(&ns, &format!("{} --to=2Gi -y", table.suggestion("recover"))).exits(0);
    view("status --problems").exits(0).says("Notice: pvc/data-db-1 (2Gi) is larger than");
}

#[test]
fn an_interrupted_resize_is_found_while_its_set_is_gone() {
    let ns = running("status-unfinished", db(1, "standard"));
    killed_after(&ns, "resize db 2Gi -y", deletes_set);
    ns.wait_gone("statefulset", "db");

    let viewer = ns.user(&[Grant::ClusterRole("view")]);
    volume_via(&ns, viewer.kubeconfig(), "status db --problems").exits(3).says("you may not get leases");
    let found = volume(&ns, "status --problems").exits(3).says("resize to 2Gi").says("renewed its lock");

    volume(&ns, &format!("{} -y", found.suggestion("resume"))).exits(0);
    volume(&ns, "status --problems").exits(0);
}

#[test]
fn a_half_provisioned_pod_is_pointed_to_rollback_and_its_parked_volume_to_prune() {
    let ns = Lab::shared().namespace("status-stuck");
    db(1, "standard").template("wal", "1Gi", "scarce").prefer_node("node-a").create(&ns);
    ns.wait_for("pvc", "data-db-0", "is Bound", |claim| claim["status"]["phase"] == "Bound");
    let viewer = ns.user(&[Grant::ClusterRole("view")]);
    for kubeconfig in [ns.kubeconfig(), viewer.kubeconfig()] {
        eventually("the pod is reported", || {
            let output = volume_via(&ns, kubeconfig, "status --problems");
            output.code == Some(3) && output.stdout.contains("kubectl volume rollback pod/db-0")
        });
    }

    volume(&ns, "rollback pod/db-0 -y").exits(0);
    ns.await_ready("db");
    let parked = volume(&ns, "status --problems").exits(0).says("Notice: pv/").suggestion("prune");
    volume(&ns, &format!("{parked} -y")).exits(0);
    assert!(!volume(&ns, "status").exits(0).stdout.contains("Notice"));
}

#[test]
fn all_namespaces_take_one_list_of_each_kind_and_no_write() {
    let [ns, other] = ["status-here", "status-there"].map(|hint| Lab::shared().namespace(hint));
    ns.create(claim("one", "standard"));
    other.create(claim("two", "standard"));

    let (output, requests) = disturbed(&ns, "status -A", |_, _| Verdict::Forward);

    output.exits(0).says(&format!("in {}\n  one", ns.name())).says(&format!("in {}\n  two", other.name()));
    assert!(requests.iter().all(|request| request.method == "GET"));
    let is_list =
        |request: &&Request| request.query.contains("limit=") && !request.query.contains("continue=");
    let lists: Vec<_> = requests.iter().filter(is_list).map(|request| request.path.as_str()).collect();
    for path in &lists {
        // The volumes are listed again if many claims have a finding.
        let most = if path.ends_with("/persistentvolumes") { 2 } else { 1 };
        assert!(lists.iter().filter(|other| *other == path).count() <= most, "{lists:?}");
    }
    assert!(!lists.is_empty() && !lists.iter().any(|path| path.contains("/namespaces/")), "{lists:?}");
}

#[test]
fn the_wide_table_and_the_document_have_each_claims_newest_snapshot() {
    Lab::shared().install_snapshots();
    let ns = running("status-snapshot", db(2, "cloud"));
    volume(&ns, "snapshot pvc/data-db-0 -y").exits(0);
    let snapshot = ns.list("volumesnapshots").remove(0);

    volume(&ns, "status -o wide").exits(0).says("SNAPSHOT").says(name(&snapshot));

    let claims = volume(&ns, "status -o json").json()["claims"].take();
    assert_eq!(
        claims[0]["snapshot"],
        json!({"name": name(&snapshot), "time": snapshot["status"]["creationTime"]})
    );
    assert_eq!(claims[1]["snapshot"], Value::Null);
}
