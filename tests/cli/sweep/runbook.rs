//! The checker can fail: the plain kubectl runbooks trip it when they are cut short.

use lab::Namespace;
use serde_json::json;

use super::checker::Expectation;
use super::operation::Operation;
use crate::support::*;

type Step = fn(&Namespace, &str);

/// What the checker says when the runbook is killed after each of these numbers of steps.
fn cut_short(operation: Operation, steps: &[Step], cuts: &[usize]) -> Vec<String> {
    let verdict = |count: &usize| {
        let (ns, before) = operation.prepare();
        let volume = name(&volume_of(&ns, "data-db-0")).to_owned();
        steps[..*count].iter().for_each(|step| step(&ns, &volume));
        before.violations(&ns, Expectation::InService).join("; ")
    };
    cuts.iter().map(verdict).collect()
}

#[test]
fn the_resize_runbook_leaves_no_set() {
    let steps: [Step; 2] = [
        |ns, _| set_request(ns, "data-db-0", "2Gi"),
        |ns, _| drop(ns.kubectl(&["delete", "statefulset/db", "--cascade=orphan"])),
    ];
    let verdicts = cut_short(Operation::Resize, &steps, &[1, 2]);
    assert!(verdicts[0].is_empty() && verdicts[1].contains("is missing"), "{verdicts:?}");
}

#[test]
fn the_recovery_runbook_leaves_a_policy_behind_or_the_pod_on_an_empty_volume() {
    let steps: [Step; 2] = [
        |ns, volume| {
            drop(ns.patch("pv", volume, json!({"spec": {"persistentVolumeReclaimPolicy": "Retain"}})))
        },
        |ns, volume| {
            ns.delete("pvc", "data-db-0");
            ns.delete("pod", "db-0");
            lab::eventually("the controller has made a new claim", || {
                let _ = ns.try_patch(
                    "statefulset",
                    "db",
                    json!({"metadata": {"labels": {"poke": fresh_label(ns)}}}),
                );
                ns.try_get("pvc", "data-db-0").is_some_and(|claim| claim["spec"]["volumeName"] != volume)
            });
        },
    ];
    let verdicts = cut_short(Operation::Rebind, &steps, &[1, 2]);
    assert!(
        verdicts[0].contains("policy is not back") && verdicts[1].contains("not bound to its volume"),
        "{verdicts:?}"
    );
}

#[test]
fn the_rollback_runbook_loses_the_disk() {
    let steps: [Step; 1] = [|ns, volume| {
        ns.delete("pvc", "data-db-0");
        ns.wait_gone("pv", volume);
    }];
    assert!(cut_short(Operation::Rollback, &steps, &[1])[0].contains("the disk is lost"));
}

/// Differs on every call that follows a write to the set.
fn fresh_label(ns: &Namespace) -> String {
    text(&ns.get("statefulset", "db"), "/metadata/resourceVersion").to_owned()
}
