//! Diagnosing, choosing a size, and lowering in place.

use lab::{Driver, GI, Lab, Namespace, StatefulSet, Verdict};
use serde_json::json;

use crate::support::*;

fn failed(hint: &str, class: &str) -> Namespace {
    let ns = running(hint, db(1, class));
    fail_expansion(&ns, "data-db-0", "1000Gi");
    ns
}

#[test]
fn the_quota_comes_back_and_events_are_recorded_on_the_claim_and_its_volume() {
    let ns = running("quota", db(1, "standard"));
    let spec = json!({"hard": {"requests.storage": "2Ti"}});
    ns.create(
        json!({"apiVersion": "v1", "kind": "ResourceQuota", "metadata": {"name": "disk"}, "spec": spec}),
    );
    ns.wait_for("resourcequota", "disk", "is counted", |quota| {
        quota["status"]["used"]["requests.storage"] == "1Gi"
    });
    fail_expansion(&ns, "data-db-0", "1000Gi");

    let output =
        volume(&ns, "recover --to 2Gi -y").exits(0).says("Quota charged: 1000Gi now, 2Gi afterwards");

    // The controller may wait for its next recount, and then the output must say so.
    let is_confirmed = output.stdout.contains("resourcequota/disk counts 2Gi of requests.storage");
    assert_ne!(is_confirmed, output.stderr.contains("still counts 1000Gi"), "{output}");
    assert!(!is_confirmed || ns.get("resourcequota", "disk")["status"]["used"]["requests.storage"] == "2Gi");
    let everywhere =
        ns.request("GET", "/api/v1/events?fieldSelector=reason%3DRecoverFinished", None).unwrap();
    for object in [ns.get("pvc", "data-db-0"), volume_of(&ns, "data-db-0")] {
        assert!(
            everywhere["items"]
                .as_array()
                .unwrap()
                .iter()
                .any(|event| event["involvedObject"]["uid"] == uid(&object))
        );
    }
}

#[test]
fn mixed_outcomes_are_finished_and_the_template_is_corrected() {
    let ns = running("mixed", db(2, "standard"));
    ns.disk("data-db-1").set_parameter("maxSize", "3Gi");
    ns.kubectl(&["delete", "statefulset/db", "--cascade=orphan"]);
    StatefulSet::new("db").replicas(2).template("data", "5Gi", "standard").parallel().start(&ns);
    let before = identities(&ns);
    let recover = volume(&ns, "resize db -y").exits(1).suggestion("recover");

    volume(&ns, &format!("{recover} --to 3Gi -y")).exits(0);

    assert_eq!(
        [capacity(&ns, "data-db-0"), capacity(&ns, "data-db-1"), template(&ns, "db")],
        ["5Gi", "3Gi", "3Gi"]
    );
    assert_eq!(identities(&ns), before);
    assert_tidy(&ns);
    volume(&ns, "recover db -y").exits(0).says("nothing to recover");
    volume(&ns, "recover -y").exits(0).says("Nothing to do");
}

#[test]
fn a_script_without_a_size_is_refused_with_the_commands_for_each_choice() {
    let ns = failed("script", "standard");

    let (output, writes) = recorded(&ns, "recover pod/db-0 -y");

    let output = output.exits(3).says("--to=current --allow-restart");
    assert!(writes.is_empty(), "{writes:?}");
    volume(&ns, &format!("{} -y", output.suggestion("recover"))).exits(0);
    assert_eq!(capacity(&ns, "data-db-0"), "2Gi");
}

#[test]
fn a_terminal_offers_the_choices_with_their_cost() {
    for (keys, size) in [("", "2Gi"), ("j", "1Gi"), ("jj", "7Gi")] {
        let ns = failed("choice", "standard");
        let mut terminal = Terminal::open(&ns, "recover db");
        let menu = terminal.expect("Another size");
        for offer in [
            "above the maximum",
            "2Gi, or another size that your storage allows, with no downtime",
            "1Gi, the original size, with a restart",
        ] {
            assert!(menu.contains(offer), "{menu}");
        }
        terminal.type_line(keys);
        if size == "7Gi" {
            terminal.expect("Size:");
            terminal.type_line(size);
        }
        terminal.expect("Proceed?");
        terminal.type_line("y");
        terminal.exits(0);
        assert_eq!([request(&ns, "data-db-0"), capacity(&ns, "data-db-0")], [size, size]);
    }
}

#[test]
fn a_lowered_request_that_proves_to_be_ignored_names_the_other_route() {
    let ns = failed("ignored", "vague");
    // The recorded error stays a final one, while the resizer's latest is not.
    ns.disk("data-db-0").set_parameter("maxSizeCode", "RESOURCE_EXHAUSTED");
    lab::eventually("the error is non-final", || {
        ns.list("events").iter().any(|e| text(e, "/message").contains("ResourceExhausted"))
    });

    let output = volume(&ns, "recover db --to 2Gi -y").exits(1).says("the resizer ignores");

    volume(&ns, &format!("{} -y", output.suggestion("recover"))).exits(0);
    assert_eq!(capacity(&ns, "data-db-0"), "2Gi");
}

#[test]
fn a_backend_that_finishes_the_larger_size_meanwhile_is_reported_as_it_is() {
    for has_kubelet_finished in [false, true] {
        let ns = failed("overtaken", "vague");
        let lab = ns.clone();

        let (output, _) = disturbed(&ns, "recover db --to current --allow-restart -y", move |request, _| {
            if request.is_write() && request.is("POST", "/leases") {
                lab.disk("data-db-0").set_parameter("maxSize", "1Ti");
                // Any sync of the pod ends NodeResizePending, and can do so between two reads.
                lab.wait_for("pvc", "data-db-0", "is past the resizer", |claim| {
                    text(claim, "/status/allocatedResourceStatuses/storage") != "ControllerResizeInProgress"
                });
                if has_kubelet_finished {
                    lab.pod("db-0").touch();
                    lab::eventually("the claim has grown", || capacity(&lab, "data-db-0") == "1000Gi");
                }
            }
            assert!(!evicts(request) && !deletes_claim(request), "{request}");
            Verdict::Forward
        });

        output.exits(0).says("The backend gave pvc/data-db-0 1000Gi, not 1Gi");
        assert_eq!(capacity(&ns, "data-db-0"), "1000Gi");
    }
}

#[test]
fn a_disk_that_really_grew_is_never_called_smaller() {
    let ns = Lab::shared().namespace("really-grew");
    db(1, &ns.class(Driver::Disk, &[("nodeCode", "OUT_OF_RANGE")])).start(&ns);
    fail_expansion(&ns, "data-db-0", "5Gi");

    let (output, writes) = recorded(&ns, "recover db --to current --allow-restart -y");

    output.exits(3).says("has really grown").says("the filesystem could not be grown");
    assert!(writes.is_empty() && ns.disk("data-db-0").size() == 5 * GI);
}

#[test]
fn what_needs_no_recovery_is_explained_and_left_alone() {
    let ns = running(
        "patience",
        db(1, "offline").template("wal", "1Gi", "rounding").template("log", "1Gi", "standard"),
    );
    fail_expansion(&ns, "data-db-0", "2Gi");
    set_request(&ns, "wal-db-0", "2Gi");
    let _stall = ns.disk("log-db-0").stall();
    set_request(&ns, "log-db-0", "2Gi");
    ns.wait_for("pvc", "log-db-0", "is resizing", |claim| claim["status"]["conditions"].is_array());

    let (output, writes) = recorded(&ns, "recover -y");

    let output =
        output.exits(0).says("can only be expanded offline").says("running normally").says("healthy");
    assert!(
        writes.is_empty()
            && output.suggestion("resize").starts_with("resize pvc/data-db-0 2Gi --allow-restart")
    );
}
