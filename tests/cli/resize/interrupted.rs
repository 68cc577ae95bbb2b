//! Signals, kills, lost answers, and another process in the way.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};

use lab::{Namespace, Verdict};
use serde_json::json;

use crate::support::*;

#[track_caller]
fn assert_whole(ns: &Namespace) {
    let spec = ns.get("statefulset", "db")["spec"].take();
    assert_eq!(
        spec["persistentVolumeClaimRetentionPolicy"],
        json!({"whenDeleted": "Delete", "whenScaled": "Delete"})
    );
    assert_eq!(spec["updateStrategy"]["type"], "RollingUpdate");
    assert_tidy(ns);
}

#[test]
fn a_lost_answer_to_every_write_is_settled_by_reading() {
    let ns = running("lost", fragile_db(2, "standard"));
    let before = identities(&ns);

    with_answers_lost(&ns, "resize db +1Gi -y").exits(0);

    assert_resized(&ns, "db", "2Gi");
    assert_whole(&ns);
    assert_eq!(identities(&ns), before);
}

#[test]
fn resuming_does_not_add_twice() {
    let ns = running("relative", db(1, "standard"));
    killed_after(&ns, "resize pvc/data-db-0 +1Gi -y", patches_claim);
    volume(&ns, "resize pvc/data-db-0 +1Gi -y").exits(0).says("This continues the resize to 2Gi");
    assert_eq!(capacity(&ns, "data-db-0"), "2Gi");

    killed_after(&ns, "resize db +2Gi -y", creates_set);
    volume(&ns, "resize db +2Gi -y").exits(0);
    assert_resized(&ns, "db", "3Gi");
}

#[test]
fn ctrl_c_while_waiting_stops_and_prints_how_to_resume() {
    let ns = running("ctrl-c", db(2, "standard"));
    let stall = ns.disk("data-db-0").stall();

    let (output, _) = disturbed(&ns, "resize db 2Gi -y", |request, process| {
        if patches_claim(request) {
            process.signal("INT");
        }
        Verdict::Forward
    });

    let resume = output.exits(4).says("Interrupted").suggestion("resume");
    assert_eq!(resume, format!("resume statefulset/db -n {} --context=lab", ns.name()));
    assert!(ns.list("leases").is_empty() && has_journal(&ns));
    drop(stall);
    volume(&ns, &format!("{resume} -y")).exits(0);
    assert_resized(&ns, "db", "2Gi");
}

#[test]
fn a_new_size_replaces_one_that_stopped_at_a_safe_point() {
    let ns = running("typo", db(1, "standard"));
    killed_after(&ns, "resize db 9Gi -y", |request| request.is("POST", "/configmaps"));
    volume(&ns, "resize db 2Gi -y").exits(0).says("replaces the unfinished resize to 9Gi");
    assert_resized(&ns, "db", "2Gi");
}

#[test]
fn a_signal_just_before_the_delete_puts_everything_back() {
    let ns = running("term-early", fragile_db(1, "standard"));
    let (old, first) = (ns.get("statefulset", "db"), FirstTime::default());

    let (output, _) = disturbed(&ns, "resize db 2Gi -y", move |request, process| {
        if deletes_set(request) && first.is_now() {
            process.signal("TERM");
        }
        if deletes_set(request) { Verdict::refuse(500, "not now") } else { Verdict::Forward }
    });

    output.exits(4);
    let set = ns.get("statefulset", "db");
    assert_eq!((uid(&set), &set["spec"]), (uid(&old), &old["spec"]));
    assert_eq!(owner_uids(&ns.get("pvc", "data-db-0")), [uid(&set)]);
}

#[test]
fn no_signal_or_timeout_stops_it_while_the_set_is_absent() {
    for signal in ["INT", "TERM", "HUP"] {
        let ns = running("gap", fragile_db(1, "standard"));
        killed_after(&ns, "resize db 2Gi -y", deletes_set);
        let attempts = AtomicUsize::new(0);

        let (output, _) = disturbed(&ns, "resume db -y --timeout=1ms", move |request, process| {
            match creates_set(request).then(|| attempts.fetch_add(1, Ordering::SeqCst)) {
                Some(0) => process.signal(signal),
                Some(1..4) => {}
                _ => return Verdict::Forward,
            }
            Verdict::refuse(503, "the server is restarting")
        });

        output.exits(0).says("Stopping at the next safe point");
        assert_resized(&ns, "db", "2Gi");
        assert_whole(&ns);
    }
}

#[test]
fn a_second_process_is_refused_whether_it_names_the_set_or_a_claim() {
    let ns = running("locked", db(1, "standard"));
    let (lab, first, rivals) = (ns.clone(), FirstTime::default(), Arc::new(Mutex::new(Vec::new())));
    let results = Arc::clone(&rivals);

    let (output, _) = disturbed(&ns, "resize db 2Gi -y", move |request, _| {
        if patches_claim(request) && first.is_now() {
            let lines = ["resize db 3Gi -y", "resize pvc/data-db-0 3Gi -y", "resume db --abort -y"];
            results.lock().unwrap().extend(lines.map(|line| volume(&lab, line)));
        }
        Verdict::Forward
    });

    output.exits(0);
    let rivals = std::mem::take(&mut *rivals.lock().unwrap());
    assert_eq!(rivals.len(), 3);
    for rival in rivals {
        rival.exits(3).says("is working on statefulset/db");
    }
    assert_resized(&ns, "db", "2Gi");
}

#[test]
fn a_change_between_plan_and_first_write_stops_it_but_a_status_update_does_not() {
    let ns = running("stale-plan", db(1, "standard").switchable_readiness());
    let run_after = |change: fn(&Namespace)| {
        let lab = ns.clone();
        disturbed(&ns, "resize db 2Gi -y", move |request, _| {
            if request.is_write() && request.is("POST", "/leases") {
                change(&lab);
            }
            Verdict::Forward
        })
        .0
    };

    run_after(|ns| drop(ns.patch("statefulset", "db", json!({"spec": {"minReadySeconds": 1}}))))
        .exits(3)
        .says("spec.minReadySeconds of statefulset/db changed");
    assert_eq!(request(&ns, "data-db-0"), "1Gi");
    assert_tidy(&ns);
    run_after(|ns| ns.pod("db-0").set_ready(false)).exits(0);
}

#[test]
fn a_wake_up_that_arrives_after_the_run_has_ended_leaves_no_annotation() {
    let ns = running("late", db(1, "standard"));
    let_kubelets_settle();
    let (pod, first) = (ns.pod("db-0"), FirstTime::default());

    let (output, requests) = disturbed(&ns, "resize pvc/data-db-0 2Gi -y", move |request, _| {
        if !request.is("PATCH", "/pods/db-0") || !first.is_now() {
            return Verdict::Forward;
        }
        // The kubelet's own sync does the work, without a change to the pod.
        pod.skip_ahead(std::time::Duration::from_secs(90));
        Verdict::Drop
    });

    output.exits(0);
    let late = requests.into_iter().find(|request| request.is("PATCH", "/pods/db-0")).unwrap();
    assert!(ns.try_patch("pod", "db-0", late.body).unwrap_err().is_conflict());
}

#[test]
fn one_refusal_to_remove_a_pods_annotation_leaves_nothing_behind() {
    let ns = running("unwake-refused", db(1, "standard"));
    let_kubelets_settle();
    let first = FirstTime::default();
    let (output, writes) = disturbed(&ns, "resize db 2Gi -y", move |request, _| {
        let is_removal = request.body.to_string().contains(r#""kubectl-volume.io/wake":null"#);
        if is_removal && request.path.contains("/pods/") && first.is_now() {
            return Verdict::refuse(403, "injected");
        }
        Verdict::Forward
    });

    output.exits(0);
    assert!(writes.iter().any(|write| write.status == Some(403)), "no removal was refused");
    assert_resized(&ns, "db", "2Gi");
}
