use lab::{Driver, Lab, Namespace, StatefulSet};
use serde_json::json;

use super::{named, on_terminal, quota, reasons, refused};
use crate::support::{assert_resized, db, recorded, running, template, volume};

fn in_fleet(ns: &Namespace, fleet: &str, sets: impl IntoIterator<Item = StatefulSet>) {
    let label = |set: StatefulSet| set.tweak(|set| set["metadata"]["labels"] = json!({"fleet": fleet}));
    for set in Vec::from_iter(sets.into_iter().map(|set| label(set).create(ns))) {
        ns.await_ready(set["metadata"]["name"].as_str().unwrap());
    }
}

#[test]
fn a_fleet_across_namespaces_gets_one_plan_and_one_question() {
    let [east, west] = ["east", "west"].map(|hint| Lab::shared().namespace(hint));
    in_fleet(&east, east.name(), [named("db", 1), named("queue", 1)]);
    in_fleet(&west, east.name(), [named("db", 1)]);
    in_fleet(&west, "another", [named("cache", 0)]);

    let (plan, rest) = on_terminal(&east, &format!("\"$0\" resize -A -l fleet={} 2Gi", east.name()), "y");

    assert_eq!(plan.matches("grow \"data\" from 1Gi to 2Gi").count(), 3, "{plan}");
    assert!(rest.matches(": done; template").count() == 3 && rest.contains("exit 0"), "{rest}");
    for (ns, set) in [(&east, "db"), (&east, "queue"), (&west, "db")] {
        assert_resized(ns, set, "2Gi");
    }
    assert_eq!(template(&west, "cache"), "1Gi");
}

#[test]
fn one_blocker_stops_every_workload_and_quota_is_shared() {
    let ns = Lab::shared().namespace("fleet-blocked");
    in_fleet(&ns, "a", [named("db", 1), named("queue", 1)]);
    in_fleet(&ns, "b", [StatefulSet::new("old").template("data", "1Gi", "fixed")]);
    assert_eq!(reasons(&refused(&ns, "resize db old 2Gi --yes -o json")), [vec![], vec!["notExpandable"]]);

    quota(&ns, "4Gi", "3Gi");
    volume(&ns, "resize db 2Gi --dry-run").exits(0);
    assert_eq!(reasons(&refused(&ns, "resize -l fleet=a 2Gi --yes -o json")), [["quota"], ["quota"]]);
}

#[test]
fn each_workload_has_its_own_outcome_and_a_failure_outranks_a_wait() {
    let ns = Lab::shared().namespace("fleet-mixed");
    let small = ns.class(Driver::Disk, &[("maxSize", "1Gi")]);
    let of_class = |name, class| StatefulSet::new(name).template("data", "1Gi", class);
    in_fleet(&ns, "a", [named("a", 1), of_class("b", &small), of_class("c", "offline")]);

    let document = volume(&ns, "resize -l fleet=a 2Gi --yes -o json").exits(1).json();

    let results: Vec<_> = document["workloads"].as_array().unwrap().iter().map(|w| &w["result"]).collect();
    assert_eq!(results, ["done", "failed", "unfinished"]);
    volume(&ns, "resize a c 2Gi --yes").exits(4);
}

#[test]
fn a_workload_that_cannot_grow_is_skipped_on_request_and_the_run_ends_with_one_table() {
    let ns = super::started("keep-going", super::db(1));
    lab::StatefulSet::new("fixed").template("data", "1Gi", "fixed").start(&ns);
    super::refused(&ns, "resize db fixed 2Gi -y").says("add --keep-going");

    let output = crate::support::volume(&ns, "resize db fixed 2Gi --keep-going -y").exits(1);

    let table = output.stdout.split_once("RESULT").unwrap().1;
    let rows = Vec::from_iter(
        table.lines().skip(1).map(|row| Vec::from_iter(row.split_whitespace().skip(1).take(2))),
    );
    assert_eq!(rows[..2], [["statefulset/db", "done"], ["statefulset/fixed", "skipped"]], "{output}");
    assert_eq!(
        ["data-db-0", "data-fixed-0"].map(|claim| crate::support::capacity(&ns, claim)),
        ["2Gi", "1Gi"]
    );
}

#[test]
fn an_empty_selector_or_class_from_an_unset_variable_is_refused() {
    let ns = running("empty-flags", db(1, "standard"));
    for line in ["resize --selector= 2Gi -y", "migrate db 512Mi --class= --image=mover --allow-restart -y"] {
        let (output, writes) = recorded(&ns, line);
        output.exits(2).says("empty");
        assert!(writes.is_empty(), "{writes:?}");
    }
}
