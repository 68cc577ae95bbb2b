//! More workloads than it changes at a time.

use std::sync::{Arc, OnceLock};

use lab::{Lab, StatefulSet};

use super::journals::signalled;
use super::*;

const TURN: &str = "Waiting for its turn";

fn ask(ns: &Namespace, set: &str, size: impl Into<Value>) {
    ns.patch("statefulset", set, json!({"metadata": {"annotations": {SIZE: size.into(), ALLOW: "restart"}}}));
}

fn start_offline(ns: &Namespace, count: usize) -> Vec<String> {
    let sets = Vec::from_iter((0..count).map(|at| format!("set{at}")));
    for set in &sets {
        StatefulSet::new(set).replicas(1).template("data", "1Gi", "offline").create(ns);
    }
    for set in &sets {
        ns.await_ready(set);
    }
    sets
}

/// Takes every place for runs that stop pods, until the result is dropped.
fn occupy(ns: &Namespace, sets: &[String]) -> impl Sized + use<> {
    let started = events(ns, "ResizeStarted").len();
    let stalls = Vec::from_iter(sets.iter().map(|set| ns.disk(&format!("data-{set}-0")).stall()));
    for set in sets {
        ask(ns, set, "2Gi");
    }
    eventually("eight runs have begun", || events(ns, "ResizeStarted").len() == started + 8);
    stalls
}

/// Its status, once it either waits or works.
fn await_decision(ns: &Namespace, set: &str) -> Value {
    status_of(&ns.wait_for("statefulset", set, "waits or works", |set| {
        status_of(set)["state"] == "working" || text(&status_of(set), "/message").contains(TURN)
    }))
}

#[test]
fn only_eight_sets_lose_a_pod_at_once_and_the_rest_are_planned_when_their_turn_comes() {
    let ns = running("limit", db(1, "standard"));
    let sets = start_offline(&ns, 11);
    let [patient, withdrawn, blocked] = [8, 9, 10].map(|at| sets[at].as_str());
    let watcher = Installation::new(&ns, "--allow=restart").start();
    let places = occupy(&ns, &sets[..8]);

    for set in [patient, withdrawn, blocked] {
        ask(&ns, set, "2Gi");
        let status = await_decision(&ns, set);
        assert_eq!((&status["state"], &status["attempts"]), (&json!("waiting"), &Value::Null));
    }
    // Growing online stops no pod, and has places of its own.
    annotate(&ns, SIZE, "2Gi");
    await_status(&ns, "ok", "data=2Gi");
    ask(&ns, withdrawn, Value::Null);
    ns.wait_for("statefulset", withdrawn, "has left the queue", |set| status_of(set).is_null());
    // Only a new plan sees this, since the set still asks for the same.
    let labels =
        json!({"kustomize.toolkit.fluxcd.io/name": "apps", "kustomize.toolkit.fluxcd.io/force": "enabled"});
    ns.patch("pvc", &format!("data-{blocked}-0"), json!({"metadata": {"labels": labels}}));
    drop(places);

    eventually("the patient one has grown", || capacity(&ns, &format!("data-{patient}-0")) == "2Gi");
    ns.wait_for("statefulset", blocked, "is blocked", |set| status_of(set)["state"] == "blocked");
    assert_eq!([withdrawn, blocked].map(|set| request(&ns, &format!("data-{set}-0"))), ["1Gi"; 2]);
    assert!(!watcher.has_logged("Cannot look"));
}

#[test]
fn a_set_that_waits_for_its_turn_is_not_started_by_a_shutdown() {
    let ns = Lab::shared().namespace("limit-stop");
    let sets = start_offline(&ns, 9);
    let mut watcher = Installation::new(&ns, "--allow=restart").start();
    let _places = occupy(&ns, &sets[..8]);
    ask(&ns, &sets[8], "2Gi");
    await_decision(&ns, &sets[8]);

    watcher.process().signal("TERM");

    assert_eq!(watcher.exit_code(), Some(0));
    let status = status_of(&ns.get("statefulset", &sets[8]));
    assert_eq!((&status["state"], &status["attempts"]), (&json!("waiting"), &Value::Null));
}

#[test]
fn a_pod_that_a_crash_left_down_comes_back_without_a_turn_and_no_other_is_stopped() {
    let ns = running("limit-crash", db(2, "offline"));
    let (sets, pods) = (start_offline(&ns, 8), ["db-0", "db-1"].map(|pod| ns.pod(pod).uid()));
    let installation = Installation::new(&ns, "--allow=restart");
    let (mut first, _proxy) = signalled(&ns, &installation, "KILL", evicts);
    ask(&ns, "db", "2Gi");
    assert_eq!(first.exit_code(), None);
    // The next leader cannot read the dead run's Lease until every place is taken.
    let is_full = Arc::new(OnceLock::new());
    let seen = is_full.clone();
    let proxy = ns.proxy(move |request| {
        if request.is("GET", "/leases/kubectl-volume-statefulset-db") && seen.get().is_none() {
            lab::Verdict::refuse(503, "not now")
        } else {
            lab::Verdict::Forward
        }
    });
    let second = installation.start_via(proxy.kubeconfig());
    let _places = occupy(&ns, &sets);

    is_full.get_or_init(|| ());

    await_status(&ns, "waiting", TURN);
    ns.await_ready("db");
    assert!(second.has_logged("finish the resize"));
    let kept = ["db-0", "db-1"].into_iter().filter(|pod| pods.contains(&ns.pod(pod).uid()));
    assert_eq!(kept.count(), 1);
}
