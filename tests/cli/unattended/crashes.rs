//! A disk that has filled and crashed its pod has no figure. `scenarios/status.rs` has a real crash.

use k8s_openapi::jiff::{SignedDuration, Timestamp};
use lab::{Namespace, Verdict, eventually};
use serde_json::json;

use super::prometheus::backdate_growth;
use crate::support::*;
use crate::watch::{AUTOGROW, Installation, annotate, await_event};

/// A stand-in kubelet runs no container, so the test reports that `db-0` crashed a moment ago.
fn crash(ns: &Namespace, state: &str, message: &str) {
    let time = format!("{:.0}", Timestamp::now() - SignedDuration::from_secs(2));
    let ended =
        json!({"terminated": {"exitCode": 1, "message": message, "startedAt": time, "finishedAt": time}});
    let mut container = ns.get("pod", "db-0")["status"]["containerStatuses"][0].take();
    container["state"] = if state == "terminated" { ended.clone() } else { json!({state: {}}) };
    container["lastState"] = ended;
    let patch = json!({"status": {"containerStatuses": [container]}}).to_string();
    ns.kubectl(&["patch", "pod/db-0", "--subresource=status", "--type=merge", "-p", &patch]);
}

#[test]
fn resize_takes_one_step_for_each_crash_that_the_log_blames_on_the_disk() {
    let ns = running("crash-resize", db(1, "standard"));
    let with_log = ns.proxy(|request| {
        if request.is("GET", "/log") {
            return Verdict::Answer(200, json!("could not write: No space left on device"));
        }
        Verdict::Forward
    });
    let run = |line| volume_via(&ns, with_log.kubeconfig(), line);
    let line = "resize db --if-used 80% +1Gi --max 3Gi -y";

    for (state, size) in [("terminated", "2Gi"), ("running", "3Gi")] {
        crash(&ns, state, "");
        run("status --problems").exits(3).says("seems to be full");
        run(line).exits(0).says("seems to be full");
        run(line);
        assert_resized(&ns, "db", size);
        backdate_growth(&ns, "data-db-0");
    }
    crash(&ns, "waiting", "");
    run(line).says("has reached the maximum of 3Gi");
}

#[test]
fn a_crash_is_found_although_the_container_has_started_or_ended_since_the_pods_status() {
    let ns = running("crash-lag", db(1, "standard"));
    for (state, log_with_the_crash) in [("running", "previous=false"), ("terminated", "previous=true")] {
        let kubelet = ns.proxy(move |request| {
            if !request.is("GET", "/log") {
                Verdict::Forward
            } else if request.query.contains(log_with_the_crash) {
                Verdict::Answer(200, json!("could not write: No space left on device"))
            } else {
                Verdict::refuse(400, "injected")
            }
        });
        crash(&ns, state, "");
        volume_via(&ns, kubelet.kubeconfig(), "status --problems").exits(3).says("seems to be full");
    }
}

#[test]
fn watch_mode_grows_the_disk_of_a_crashed_pod_up_to_the_maximum() {
    let ns = running("crash-autogrow", db(1, "standard"));
    annotate(&ns, AUTOGROW, "by=1Gi,max=2Gi");
    let _watcher = Installation::new(&ns, "--allow=autogrow --usage-interval=1s").start();

    crash(&ns, "waiting", "No space left on device");
    eventually("the claim has grown", || capacity(&ns, "data-db-0") == "2Gi" && !has_journal(&ns));
    backdate_growth(&ns, "data-db-0");

    assert!(await_event(&ns, "AutogrowAtMax").contains("seems to be full"));
}

#[test]
fn the_cron_job_of_the_guide_has_the_rights_that_it_needs() {
    let ns = running(
        "cron-job",
        db(1, "standard").tweak(|set| set["metadata"]["labels"] = json!({"grow": "nightly"})),
    );
    let guide = include_str!("../../../docs/automation.md");
    let manifests = guide.split("```yaml\n").nth(1).unwrap().split_once("```").unwrap().0;
    let manifests = manifests.replace("namespace: ops", &format!("namespace: {}", ns.name()));
    // The lab would run its pod, whose image does not exist, at three in the morning.
    piped(&ns, "apply", &manifests.replace("  schedule:", "  suspend: true\n  schedule:")).exits(0);
    let pod = ns.get("cronjob", "grow-volumes")["spec"]["jobTemplate"]["spec"]["template"]["spec"].take();
    let account = ns.service_account(text(&pod, "/serviceAccountName"));
    for (resource, subresource) in [("nodes", "proxy"), ("pods", "log")] {
        eventually(&format!("it may get {resource}/{subresource}"), || {
            let mut ask = ns.command(ns.lab().kubectl_path());
            ask.args([
                "auth",
                "can-i",
                "get",
                resource,
                "--subresource",
                subresource,
                "--as",
                account.name(),
            ]);
            ask.output().unwrap().status.success()
        });
    }
    crash(&ns, "waiting", "No space left on device");

    let arguments =
        pod["containers"][0]["args"].as_array().unwrap().iter().map(|word| word.as_str().unwrap());
    volume_via(&ns, account.kubeconfig(), &Vec::from_iter(arguments).join(" ")).exits(0);

    assert_resized(&ns, "db", "1280Mi");
}
