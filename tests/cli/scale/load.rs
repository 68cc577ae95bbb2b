//! How hard a run presses on the API server.

use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::{Duration, Instant};

use lab::{Lab, Request, StatefulSet, Verdict, eventually};
use serde_json::json;

use super::{is_about_lease, lines};
use crate::support::*;

#[test]
fn many_workloads_share_their_watches_and_a_limit_on_requests_in_flight() {
    const SETS: usize = 12;
    let ns = Lab::shared().namespace("crowd");
    let sets: Vec<_> = (0..SETS).map(|index| format!("db-{index}")).collect();
    for name in &sets {
        StatefulSet::new(name).replicas(0).template("data", "1Gi", "standard").start(&ns);
    }
    let line = format!("resize {} 2Gi --yes", sets.join(" "));
    let (in_flight, most) = (AtomicUsize::new(0), Arc::new(AtomicUsize::new(0)));
    let peak = most.clone();

    // Each swap begins with seven requests at once, and a slow server lets those pile up.
    let (output, requests) = disturbed(&ns, &line, move |request, _| {
        if !request.is_write() && !request.is_watch() && !is_about_lease(request) {
            peak.fetch_max(in_flight.fetch_add(1, SeqCst) + 1, SeqCst);
            thread::sleep(Duration::from_millis(300));
            in_flight.fetch_sub(1, SeqCst);
        }
        Verdict::Forward
    });

    output.exits(0);
    for name in &sets {
        assert_eq!(template(&ns, name), "2Gi");
    }
    assert!((2..=32).contains(&most.load(SeqCst)), "{most:?} were in flight");
    // One for each of five kinds. On a starved machine, a watch that lags is replaced.
    let watches: Vec<_> = requests.iter().filter(|request| request.is_watch()).collect();
    assert!((5..SETS).contains(&watches.len()), "{}", lines(watches));
}

#[test]
fn one_429_holds_back_the_other_requests_for_as_long_as_it_asks() {
    let ns = running("busy", db(1, "standard"));
    let (first, times) = (FirstTime::default(), Arc::new(Mutex::new(Vec::new())));
    let log = times.clone();

    // The event is not sent again, so only a pause of the whole client can delay the patch after it.
    let (output, _) = disturbed(&ns, "resize db 2Gi --claims-only --yes", move |request, _| {
        let is_refused = request.is("POST", "/events") && first.is_now();
        log.lock().unwrap().extend((is_refused || patches_claim(request)).then(Instant::now));
        if is_refused {
            Verdict::Answer(429, json!({"kind": "Status", "details": {"retryAfterSeconds": 2}}))
        } else {
            Verdict::Forward
        }
    });

    output.exits(0);
    let times = times.lock().unwrap();
    assert!(times[1] - times[0] >= Duration::from_secs(2), "{times:?}");
    assert_eq!(capacity(&ns, "data-db-0"), "2Gi");
}

#[test]
fn waiting_costs_only_lease_renewals_and_a_claim_three_writes() {
    const CLAIMS: usize = 3;
    let ns = running("patient", db(CLAIMS as u32, "standard"));
    let stall = ns.disk("data-db-0").stall();
    let proxy = ns.proxy(|_| Verdict::Forward);
    let mut resize = command(&ns, "resize db 2Gi --claims-only --yes");
    let child = resize.env("KUBECONFIG", proxy.kubeconfig()).spawn().unwrap();

    let since_patch =
        || Vec::from_iter(proxy.requests().into_iter().skip_while(|r| !patches_claim(r)).skip(1));
    eventually("the lease is renewed twice", || {
        since_patch().into_iter().filter(is_about_lease).count() >= 2
    });
    assert!(since_patch().iter().all(is_about_lease), "{}", lines(&since_patch()));
    drop(stall);

    Output::from(child.wait_with_output().unwrap()).exits(0);
    let writes = |resource: &str| {
        let is_made = |write: &&Request| write.path.contains(resource) && write.status == Some(200);
        proxy.writes().iter().filter(is_made).count()
    };
    assert_eq!(writes("/persistentvolumeclaims/"), CLAIMS);
    // A pod is woken and tidied, unless its kubelet happened to look by itself.
    assert!(writes("/pods/") <= 2 * CLAIMS, "{}", lines(&proxy.writes()));
}
