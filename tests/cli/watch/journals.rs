//! Crashes, signals, a second replica, the command line and forgeries.

use std::sync::{Arc, OnceLock};

use lab::{Lab, Proxy, Request, Verdict};

use super::*;

/// A watcher that gets `signal` once the server has carried out the first write that `is_it` picks.
pub fn signalled(
    ns: &Namespace,
    installation: &Installation,
    signal: &'static str,
    is_it: impl Fn(&Request) -> bool + Send + Sync + 'static,
) -> (Watcher, Proxy) {
    let (process, first) = (Arc::new(OnceLock::<Process>::new()), FirstTime::default());
    let target = Arc::clone(&process);
    let proxy = ns.proxy(move |request| {
        if request.is_write() && is_it(request) && first.is_now() {
            let target = Arc::clone(&target);
            Verdict::forward_then(move || target.wait().signal(signal))
        } else {
            Verdict::Forward
        }
    });
    let watcher = installation.start_via(proxy.kubeconfig());
    process.get_or_init(|| watcher.process());
    (watcher, proxy)
}

#[test]
fn the_other_replica_finishes_a_swap_whose_leader_was_killed() {
    let ns = running("failover", fragile_db(2, "standard"));
    let (before, installation) = (identities(&ns), Installation::new(&ns, ""));
    let (mut leader, _proxy) = signalled(&ns, &installation, "KILL", deletes_set);
    let other = installation.start();
    assert!(other.has_logged("Standing by"));
    other.await_metric("kubectl_volume_leader 0");

    annotate(&ns, SIZE, "2Gi");

    assert_eq!(leader.exit_code(), None);
    await_status(&ns, "ok", "data=2Gi");
    assert!(other.has_logged("finish the resize"));
    assert_eq!((template(&ns, "db"), identities(&ns)), ("2Gi".into(), before));
    assert_eq!(
        ns.get("statefulset", "db")["spec"]["persistentVolumeClaimRetentionPolicy"]["whenDeleted"],
        "Delete"
    );
    assert_no_operation(&ns, &installation);
}

#[test]
fn a_crash_between_the_original_and_its_copy_is_survived() {
    let writes = [("POST", true), ("POST", false), ("PATCH", true), ("DELETE", false), ("DELETE", true)];
    std::thread::scope(|scope| {
        for (method, is_at_home) in writes {
            scope.spawn(move || {
                let ns = running("between", fragile_db(1, "standard"));
                let (before, installation) = (identities(&ns), Installation::new(&ns, ""));
                let place =
                    format!("/{}/configmaps", if is_at_home { &installation.home } else { &ns }.name());
                let is_it =
                    move |request: &Request| request.method == method && request.path.contains(&place);
                let (mut first, _proxy) = signalled(&ns, &installation, "KILL", is_it);
                annotate(&ns, SIZE, "2Gi");
                assert_eq!(first.exit_code(), None);

                let _second = installation.start();

                await_status(&ns, "ok", "data=2Gi");
                assert_eq!((template(&ns, "db"), identities(&ns)), ("2Gi".into(), before));
                assert_no_operation(&ns, &installation);
            });
        }
    });
}

#[test]
fn sigterm_in_a_swap_stops_it_only_once_the_set_is_back() {
    let ns = running("term", fragile_db(1, "standard"));
    let (before, installation) = (identities(&ns), Installation::new(&ns, ""));
    let (mut watcher, _proxy) = signalled(&ns, &installation, "TERM", deletes_set);

    annotate(&ns, SIZE, "2Gi");

    assert_eq!(watcher.exit_code(), Some(0));
    assert_eq!((template(&ns, "db"), identities(&ns)), ("2Gi".into(), before));
    assert_no_operation(&ns, &installation);
    assert_eq!(installation.home.list("leases"), [Value::Null; 0]);
}

#[test]
fn the_command_line_is_locked_out_while_it_works_and_can_finish_what_it_left() {
    let ns = running("shared", db(1, "standard"));
    let (stall, installation) = (ns.disk("data-db-0").stall(), Installation::new(&ns, ""));
    let watcher = installation.start();
    annotate(&ns, SIZE, "2Gi");
    eventually("it has begun", || request(&ns, "data-db-0") == "2Gi");

    volume(&ns, "resize db 3Gi -y").exits(3).says("watch@");

    drop((watcher, stall));
    volume(&ns, "resume db -y").exits(0).says("that watch@");
    let _watcher = installation.start();
    await_status(&ns, "ok", "data=2Gi");
    assert_no_operation(&ns, &installation);
}

#[test]
fn it_stops_when_the_annotation_is_taken_away() {
    let ns = running("withdrawn", db(2, "standard"));
    let (stall, installation) = (ns.disk("data-db-0").stall(), Installation::new(&ns, ""));
    let _watcher = installation.start();
    annotate(&ns, SIZE, "2Gi");
    eventually("it has begun", || request(&ns, "data-db-0") == "2Gi");

    annotate(&ns, SIZE, Value::Null);

    await_event(&ns, "ResizeAborted");
    drop(stall);
    eventually("nothing is left", || leftovers(&ns).is_empty());
    assert_eq!([request(&ns, "data-db-1"), template(&ns, "db")], ["1Gi"; 2]);
}

/// The most convincing forgery is a real journal, which the cluster vouches for in every way.
#[test]
fn a_journal_in_a_tenants_namespace_is_only_reported() {
    let ns = running("forged", db(1, "standard"));
    annotate(&ns, SIZE, "2Gi");
    killed_after(&ns, "resize db 2Gi -y", deletes_set);
    ns.wait_gone("statefulset", "db");
    let mut forged = ns.get("configmap", "kubectl-volume-statefulset-db");
    forged["data"]["copy"] = forged["metadata"]["name"].clone();
    let original = format!("{}.kubectl-volume-statefulset-db", ns.name());
    forged["metadata"] = json!({"name": original, "labels": {"kubectl-volume.io/journal-of": ns.name()}});
    ns.create(forged);
    let proxy = ns.proxy(|_| Verdict::Forward);
    let watcher =
        Installation::new(&ns, "--allow=recover,rollback,restart --grace=0").start_via(proxy.kubeconfig());

    eventually("it has been reported", || watcher.has_logged("`kubectl volume resume statefulset/db -n "));

    assert!(ns.try_get("statefulset", "db").is_none());
    assert!(proxy.writes().iter().all(|write| !write.path.contains(&format!("/namespaces/{}/", ns.name()))));
}

#[test]
fn a_copy_that_a_tenant_has_changed_is_not_followed() {
    let ns = running("tampered", db(1, "standard"));
    let installation = Installation::new(&ns, "--grace=0");
    let (mut first, _proxy) = signalled(&ns, &installation, "KILL", deletes_set);
    annotate(&ns, SIZE, "2Gi");
    assert_eq!(first.exit_code(), None);
    let copy = ns.get("configmap", "kubectl-volume-statefulset-db");
    let changed = text(&copy, "/data/journal.json").replace("\"replicas\": 1", "\"replicas\": 9");
    assert_ne!(changed, text(&copy, "/data/journal.json"));
    ns.patch("configmap", name(&copy), json!({"data": {"journal.json": changed}}));

    let watcher = installation.start();
    eventually("it has been reported", || watcher.has_logged("is unfinished"));
    assert!(ns.try_get("statefulset", "db").is_none());

    // With the copy gone, the original is all there is, and the set comes back as it really was.
    ns.delete("configmap", name(&copy));
    await_status(&ns, "ok", "data=2Gi");
    assert_eq!(ns.get("statefulset", "db")["spec"]["replicas"], 1);
    assert_no_operation(&ns, &installation);
}

#[test]
fn a_lease_that_outlived_its_journal_is_removed() {
    let ns = running("unlock", db(1, "standard"));
    ns.patch("statefulset", "db", json!({"metadata": {"annotations": {"meta.helm.sh/release-name": "db"}}}));
    let installation = Installation::new(&ns, "");
    let home = format!("/{}/configmaps", installation.home.name());
    let (mut first, _proxy) =
        signalled(&ns, &installation, "KILL", move |it| it.method == "DELETE" && it.path.contains(&home));
    annotate(&ns, SIZE, "2Gi");
    assert_eq!((first.exit_code(), ns.list("leases").len()), (None, 1));

    let _second = installation.start();

    await_status(&ns, "ok", "data=2Gi");
    assert_no_operation(&ns, &installation);
}

#[test]
fn a_leader_that_has_lost_its_lease_stops() {
    let ns = Lab::shared().namespace("deposed");
    let installation = Installation::new(&ns, "");
    let mut watcher = installation.start();

    installation.home.patch("lease", &installation.name, json!({"spec": {"holderIdentity": "another"}}));

    assert_eq!(watcher.exit_code(), Some(1));
    assert_eq!(installation.home.get("lease", &installation.name)["spec"]["holderIdentity"], "another");
}

#[test]
fn an_original_from_a_newer_release_is_kept_and_reported() {
    let ns = running("newer", db(1, "standard"));
    let installation = Installation::new(&ns, "");
    let original = format!("{}.kubectl-volume-statefulset-db", ns.name());
    installation.home.create(json!({
        "apiVersion": "v1",
        "kind": "ConfigMap",
        "metadata": {"name": original, "labels": {"kubectl-volume.io/journal-of": ns.name()}},
        "data": {"copy": "kubectl-volume-statefulset-db", "journal.json": r#"{"formatVersion": 99}"#},
    }));
    annotate(&ns, SIZE, "2Gi");
    let _watcher = installation.start();

    let message = await_event(&ns, "UnusableJournal");

    assert!(message.contains(&format!("configmap/{original} -n {}", installation.home.name())), "{message}");
    assert!(
        installation.home.try_get("configmap", &original).is_some() && request(&ns, "data-db-0") == "1Gi"
    );
}

#[test]
fn it_carries_on_after_the_api_server_has_restarted() {
    let ns = Lab::start(Lab::shared().version()).unwrap().namespace("outage");
    db(1, "standard").start(&ns);
    let watcher = Installation::new(&ns, "").start();

    ns.lab().restart_api_server();
    annotate(&ns, SIZE, "2Gi");

    await_status(&ns, "ok", "data=2Gi");
    watcher.await_metric("kubectl_volume_leader 1");
}
