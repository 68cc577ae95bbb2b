//! Re-creating a claim on its volume.

use lab::{Admission, Grant, Lab, Namespace, Verdict};
use serde_json::{Value, json};

use crate::support::*;

const REBIND: &str = "recover db --to current --allow-restart -y";

fn failed(hint: &str, replicas: u32) -> Namespace {
    let ns = running(hint, fragile_db(replicas, "standard"));
    fail_expansion(&ns, "data-db-0", "1000Gi");
    ns
}

#[track_caller]
fn assert_in_service(ns: &Namespace, original: &Value) {
    ns.pod("db-0").await_ready();
    assert_on_volume(ns, "data-db-0", original);
    assert_tidy(ns);
}

#[test]
fn the_claim_keeps_its_metadata_and_its_volume_although_a_rival_wants_it() {
    let ns = failed("rival", 2);
    let own = json!({"labels": {"tier": "gold"}, "annotations": {"backup.test/schedule": "daily"}});
    let old = ns.patch("pvc", "data-db-0", json!({"metadata": own}));
    let (original, neighbour) = (volume_of(&ns, "data-db-0"), ns.pod("db-1").uid());
    let mut rival = claim("rival", "standard");
    rival["spec"]["volumeName"] = name(&original).into();
    ns.create(rival);
    let history = ns.history("pvc");
    let (lab, volume_name) = (ns.clone(), name(&original).to_owned());

    let (output, _) = disturbed(&ns, REBIND, move |request, _| {
        if deletes_claim(request) {
            assert_eq!(lab.get("pv", &volume_name)["spec"]["persistentVolumeReclaimPolicy"], "Retain");
        } else if request.is_write() && request.is("POST", "/persistentvolumeclaims") {
            // Makes the PV controller look at the rival while the volume is Available.
            lab.patch("pvc", "rival", json!({"metadata": {"labels": {"again": "now"}}}));
        }
        Verdict::Forward
    });

    output.exits(0);
    assert_in_service(&ns, &original);
    let new = ns.get("pvc", "data-db-0");
    assert_ne!(uid(&new), uid(&old));
    assert_eq!(
        (&new["metadata"]["labels"], owner_uids(&new)),
        (&old["metadata"]["labels"], owner_uids(&old))
    );
    assert_eq!(new["metadata"]["annotations"]["backup.test/schedule"], "daily");
    assert_eq!((request(&ns, "data-db-0").as_str(), ns.pod("db-1").uid()), ("1Gi", neighbour));
    assert_eq!(ns.get("pvc", "rival")["status"]["phase"], "Pending");
    let versions = history.versions();
    assert!(
        versions
            .iter()
            .filter(|claim| name(claim) == "data-db-0")
            .all(|claim| claim["spec"]["volumeName"] == name(&original))
    );
}

#[test]
fn it_needs_consent_and_the_right_to_edit_the_volume() {
    let ns = failed("consent", 1);
    let (output, writes) = recorded(&ns, "recover db --to current -y");
    output.exits(3).says("recover statefulset/db --to=current --allow-restart");
    assert!(writes.is_empty(), "{writes:?}");
    volume_via(&ns, ns.user(&[Grant::ClusterRole("edit")]).kubeconfig(), REBIND)
        .exits(3)
        .says("which you may not read");
}

#[test]
fn a_budget_that_says_no_is_honoured_before_the_run_and_during_it() {
    let ns = failed("budget", 1);
    let (original, pod, lab) = (volume_of(&ns, "data-db-0"), ns.pod("db-0").uid(), ns.clone());
    let first = FirstTime::default();

    let (output, _) = disturbed(&ns, REBIND, move |request, _| {
        if evicts(request) && first.is_now() {
            budget(&lab, 0);
        }
        Verdict::Forward
    });

    output.exits(1).says("disruption budget");
    assert_in_service(&ns, &original);
    volume(&ns, REBIND).exits(3).says("may not be stopped now");
    assert_eq!(ns.pod("db-0").uid(), pod);
}

#[test]
fn a_claim_that_would_not_be_admitted_again_is_never_deleted() {
    let ns = failed("admission", 1);
    let _webhook = ns.validating_webhook("pvc", |review| match review.operation.as_str() {
        "CREATE" => Admission::Deny("claims are frozen".into()),
        _ => Admission::Allow,
    });
    volume(&ns, REBIND).exits(3).says("claims are frozen");
}

#[test]
fn a_quota_that_the_failed_size_fills_does_not_stand_in_the_way() {
    let ns = failed("full-quota", 1);
    let hard = json!({"requests.storage": "1000Gi", "persistentvolumeclaims": "1"});
    ns.create(json!({"apiVersion": "v1", "kind": "ResourceQuota", "metadata": {"name": "disk"}, "spec": {"hard": hard}}));
    ns.wait_for("resourcequota", "disk", "is full", |quota| quota["status"]["used"] == hard);
    volume(&ns, REBIND).exits(0).says("resourcequota/disk counts 1Gi of requests.storage");
}

#[test]
fn two_claims_of_one_pod_cost_one_restart_and_replicas_stop_one_at_a_time() {
    let ordered = |set: &mut Value| set["spec"]["podManagementPolicy"] = "OrderedReady".into();
    let ns = running("several", db(2, "standard").template("wal", "1Gi", "standard").tweak(ordered));
    budget(&ns, 1);
    let claims = ["data-db-0", "wal-db-0", "data-db-1"];
    for claim in &claims {
        fail_expansion(&ns, claim, "1000Gi");
    }

    let (output, writes) = recorded(&ns, REBIND);

    output.exits(0);
    assert_eq!(writes.iter().filter(|write| evicts(write)).count(), 2);
    assert_eq!(claims.map(|claim| request(&ns, claim)), ["1Gi"; 3]);
    assert_eq!(ns.await_ready("db")["status"]["readyReplicas"], 2);
}

#[test]
fn an_unmounted_claim_needs_no_consent() {
    let ns = running("unmounted", db(1, "standard"));
    scale(&ns, "db", 0);
    fail_expansion(&ns, "data-db-0", "1000Gi");
    let original = volume_of(&ns, "data-db-0");

    volume(&ns, "recover db --to current -y").exits(0).says("No pod restarts");

    assert_on_volume(&ns, "data-db-0", &original);
}

#[test]
fn a_deployments_claim_is_deleted_before_its_pod_is_evicted() {
    let ns = Lab::shared().namespace("deployment");
    ns.create(claim("files", "standard"));
    ns.create(deployment(mounting(&["files"])));
    ns.wait_for("deployment", "web", "is ready", |web| web["status"]["readyReplicas"] == 1);
    fail_expansion(&ns, "files", "1000Gi");
    let original = volume_of(&ns, "files");

    let (output, writes) = recorded(&ns, "recover pvc/files --to current --allow-restart -y");

    output.exits(0);
    assert!(writes.iter().position(deletes_claim).unwrap() < writes.iter().position(evicts).unwrap());
    assert_on_volume(&ns, "files", &original);
    assert_eq!(ns.list("pods").iter().filter(|pod| pod["status"]["phase"] == "Running").count(), 1);
    assert_tidy(&ns);
}

#[test]
fn a_bare_pod_or_a_shared_claim_is_refused_with_what_to_do_first() {
    let ns = Lab::shared().namespace("bare");
    ns.create(claim("files", "standard"));
    ns.create(bare_pod("one", mounting(&["files"])));
    ns.pod("one").await_ready();
    fail_expansion(&ns, "files", "1000Gi");
    let line = "recover pvc/files --to current --allow-restart -y";
    volume(&ns, line).exits(3).says("Stop it yourself");
    ns.create(bare_pod("two", mounting(&["files"])));
    volume(&ns, line).exits(3).says("Stop all but one of them first");
}

#[test]
fn a_kill_before_or_after_the_delete_is_finished_by_resume_and_made_safe_by_abort() {
    for (is_last, then, size) in [
        (evicts as fn(&lab::Request) -> bool, "resume db -y", "1Gi"),
        (evicts, "resume db --abort -y", "1000Gi"),
        (deletes_claim, "resume db --abort -y", "1Gi"),
    ] {
        let ns = failed("kill", 1);
        let original = volume_of(&ns, "data-db-0");
        killed_after(&ns, REBIND, is_last);

        volume(&ns, then).exits(0);

        assert_in_service(&ns, &original);
        assert_eq!(request(&ns, "data-db-0"), size);
    }
}

#[test]
fn lost_answers_are_settled_by_reading() {
    let ns = failed("lost", 1);
    let original = volume_of(&ns, "data-db-0");
    with_answers_lost(&ns, REBIND).exits(0);
    assert_in_service(&ns, &original);
}

#[test]
fn a_journal_that_the_volume_does_not_vouch_for_creates_no_claim() {
    let ns = failed("unvouched", 1);
    let original = volume_of(&ns, "data-db-0");
    killed_after(&ns, REBIND, deletes_claim);
    let mark = |value: &Value| json!({"metadata": {"annotations": {"kubectl-volume.io/operation": value}}});
    let id = ns.get("pv", name(&original))["metadata"]["annotations"]["kubectl-volume.io/operation"].take();

    volume(&ns, "resume -y").exits(3).says("you must name the workload");
    ns.patch("pv", name(&original), mark(&json!("another")));
    volume(&ns, "resume db -y").exits(3).says("does not carry this operation's ID");

    ns.patch("pv", name(&original), mark(&id));
    volume(&ns, "resume pvc/data-db-0 -y").exits(0);
    assert_in_service(&ns, &original);
}
