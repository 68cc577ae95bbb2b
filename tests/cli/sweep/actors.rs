//! People, servers and credentials that change under a run.

use std::fs;
use std::sync::atomic::{AtomicBool, Ordering};

use lab::{Lab, Namespace, Request, Verdict};
use serde_json::{Value, json};

use super::checker::Expectation;
use super::operation::Operation;
use crate::support::*;

/// Runs a resize, and `act` just before the first write that `at` picks.
fn resize_with(
    ns: &Namespace,
    at: fn(&Request) -> bool,
    act: impl Fn(&Namespace) + Send + Sync + 'static,
) -> Output {
    let (lab, first) = (ns.clone(), FirstTime::default());
    let rule = move |request: &Request, _: &Process| {
        if at(request) && first.is_now() {
            act(&lab);
        }
        Verdict::Forward
    };
    disturbed(ns, "resize db 2Gi -y", rule).0
}

fn takes_lease(request: &Request) -> bool {
    request.is_write() && request.is("POST", "/leases")
}

#[test]
fn of_two_runs_that_start_together_one_does_the_work() {
    let (ns, before) = Operation::Resize.prepare();
    let both = std::sync::Arc::new(std::sync::Barrier::new(2));
    let run = || {
        let both = both.clone();
        resize_with(&ns, takes_lease, move |_| _ = both.wait())
    };

    let mut codes =
        std::thread::scope(|scope| [scope.spawn(run), scope.spawn(run)].map(|run| run.join().unwrap().code));

    codes.sort();
    assert_eq!(codes, [Some(0), Some(3)]);
    assert_eq!(before.violations(&ns, Expectation::Finished), [""; 0]);
}

#[test]
fn scaling_or_deleting_the_set_refuses_before_the_first_write_and_scaling_stops_it_later() {
    for (at, code) in [(takes_lease as fn(&Request) -> bool, 3), (patches_claim, 1)] {
        let ns = running("scaled", db(1, "standard"));
        resize_with(&ns, at, |ns| scale(ns, "db", 2)).exits(code).says("pvc/data-db-1 appeared");
        assert_eq!(template(&ns, "db"), "1Gi");
        assert_tidy(&ns);

        resize_with(&ns, takes_lease, |ns| ns.delete("statefulset", "db")).exits(3).says("was deleted");
        assert_tidy(&ns);
    }
}

#[test]
fn a_set_that_is_deleted_during_the_run_is_not_brought_back() {
    for at in [patches_claim as fn(&Request) -> bool, patches_set, deletes_set] {
        let ns = running("deleted", db(1, "standard"));
        let gone = |ns: &Namespace| {
            ns.delete("statefulset", "db");
            ns.wait_gone("pod", "db-0");
        };
        resize_with(&ns, at, gone).exits(1).says("was deleted");
        assert!(ns.try_get("statefulset", "db").is_none() && ns.disk("data-db-0").exists());
    }
}

#[test]
fn an_edit_during_the_run_survives_the_swap() {
    for at in [patches_claim as fn(&Request) -> bool, deletes_set] {
        let ns = running("edited", fragile_db(1, "standard"));
        let edit = json!({"metadata": {"labels": {"team": "data"}}, "spec": {"minReadySeconds": 1}});

        resize_with(&ns, at, move |ns| drop(ns.patch("statefulset", "db", edit.clone()))).exits(0);

        let set = ns.get("statefulset", "db");
        assert_eq!(
            (&set["metadata"]["labels"]["team"], &set["spec"]["minReadySeconds"]),
            (&json!("data"), &json!(1))
        );
    }
}

#[test]
fn the_api_server_restarts_while_the_set_is_absent() {
    let ns = Lab::start(Lab::shared().version()).unwrap().namespace("restart");
    fragile_db(1, "standard").start(&ns);
    let before = identities(&ns);
    let mut terminal = Terminal::open(&ns, "resize db 2Gi");
    terminal.expect("Proceed?");
    // Holds the run in the gap, without a proxy that would hide the broken connections.
    let closed = ns.validating_webhook("statefulsets", |review| {
        if review.operation == "CREATE" && !review.dry_run {
            lab::Admission::Deny("not yet".into())
        } else {
            lab::Admission::Allow
        }
    });
    terminal.type_line("y");
    terminal.expect("another try");

    ns.lab().restart_api_server();

    drop(closed);
    terminal.exits(0);
    assert_resized(&ns, "db", "2Gi");
    assert_eq!(identities(&ns), before);
}

#[test]
fn every_watch_expires_once() {
    let (ns, before) = Operation::Rebind.prepare();
    let expired = std::sync::Mutex::new(std::collections::HashSet::new());

    let (output, requests) = disturbed(&ns, Operation::Rebind.line(), move |request, _| {
        let gone = json!({"type": "ERROR", "object": {"kind": "Status", "code": 410, "message": "too old resource version"}});
        if request.is_watch() && expired.lock().unwrap().insert(request.path.clone()) {
            Verdict::Answer(200, gone)
        } else {
            Verdict::Forward
        }
    });

    output.exits(0);
    assert!(
        requests.iter().filter(|request| request.is_watch() && request.path.ends_with("/pods")).count() > 1
    );
    assert_eq!(before.violations(&ns, Expectation::Finished), [""; 0]);
}

#[test]
fn credentials_expire_while_the_set_is_absent() {
    let (ns, before) = Operation::Resize.prepare();
    let (has_expired, logins) = (AtomicBool::new(false), ns.home().join("logins"));
    let proxy = ns.proxy(move |request| {
        let is_first_token = fs::read_to_string(&logins).unwrap().lines().count() == 1;
        let is_refused = is_first_token && has_expired.fetch_or(deletes_set(request), Ordering::SeqCst);
        if is_refused { Verdict::refuse(401, "expired") } else { Verdict::Forward }
    });
    let read = |path: &std::path::Path| serde_json::from_slice::<Value>(&fs::read(path).unwrap()).unwrap();
    let token = |_| {
        read(ns.user(&[lab::Grant::ClusterRole("edit")]).kubeconfig())["users"][0]["user"]["token"].take()
    };
    let [first, second] = [1, 2].map(token);
    let login = r#"[ -e "$HOME/logins" ] && shift; echo >>"$HOME/logins"
        printf '{"apiVersion": "client.authentication.k8s.io/v1", "kind": "ExecCredential", "status": {"token": "%s"}}' "$1""#;
    let mut config = read(proxy.kubeconfig());
    config["users"][0]["user"] = json!({"exec": {
        "apiVersion": "client.authentication.k8s.io/v1", "command": "sh", "args": ["-c", login, "login", first, second], "interactiveMode": "Never",
    }});
    fs::write(proxy.kubeconfig(), config.to_string()).unwrap();

    volume_via(&ns, proxy.kubeconfig(), Operation::Resize.line()).exits(0);

    assert!(proxy.requests().iter().any(|request| request.status == Some(401)));
    assert_eq!(before.violations(&ns, Expectation::Finished), [""; 0]);
}

/// No server has a field that this release does not know, so the proxy adds one to what is read.
#[test]
fn fields_of_a_newer_server_survive_a_swap_and_a_rebind() {
    for (operation, kind) in
        [(Operation::Resize, "/statefulsets"), (Operation::Rebind, "/persistentvolumeclaims")]
    {
        let (ns, _) = operation.prepare();
        let lab = ns.clone();

        let (output, requests) = disturbed(&ns, operation.line(), move |request, _| {
            if !request.path.ends_with(kind) || request.is_write() {
                Verdict::Forward
            } else if request.is_watch() {
                Verdict::refuse(500, "list instead")
            } else if request.is_dry_run() {
                Verdict::Answer(201, request.body.clone())
            } else {
                let mut list = lab.request("GET", &request.path, None).unwrap();
                list["items"]
                    .as_array_mut()
                    .unwrap()
                    .iter_mut()
                    .for_each(|item| item["spec"]["future"] = json!({"field": 1}));
                Verdict::Answer(200, list)
            }
        });

        output.exits(0);
        let created = requests.iter().find(|request| request.is_write() && request.is("POST", kind)).unwrap();
        assert_eq!(created.body["spec"]["future"], json!({"field": 1}));
    }
}
