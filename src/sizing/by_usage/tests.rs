use serde_json::json;

use super::*;
use crate::fixtures::World;
use crate::k8s::kind::Kind;
use crate::k8s::size::typed::SizeSpec;
use crate::usage::crash_log::{CrashLog, crash_key};

fn of_first(space: Space) -> Usages {
    Usages::from_iter([(("shop".into(), "data-db-0".into()), space)])
}

/// Judges both claims of `db`, when `data-db-0` was measured with a filesystem of `filesystem` Gi.
fn judge(world: &World, percent: u64, filesystem: u64, at: &str) -> UsageVerdict {
    let rule = GrowthRule { at: 80, by: SizeSpec::MorePercent(50), max: Some(Size::gi(20)) };
    let space = Space {
        percent,
        capacity_bytes: Size::gi(filesystem).bytes(),
        measured_at: format!("2026-01-02T{at}Z").parse().ok(),
        ..Space::default()
    };
    let cluster = world.cluster();
    rule.judge(&cluster, &Vec::from_iter(cluster.claims.values()), Size::gi(10), &of_first(space))
}

fn grown(size: &str) -> World {
    let writer =
        json!({"time": "2026-01-02T03:00:00Z", "fieldsV1": {"f:status": {"f:capacity": {"f:storage": {}}}}});
    let change =
        json!({"metadata": {"managedFields": [writer]}, "status": {"allocatedResources": {"storage": size}}});
    World::db(2).requested("data-db-0", size).grown("data-db-0", size).edit(
        Kind::PersistentVolumeClaim,
        "data-db-0",
        change,
    )
}

fn size(growth: UsageVerdict) -> Option<Size> {
    if let UsageVerdict::To(size, _) = growth { Some(size) } else { None }
}

#[test]
fn a_full_claim_grows_by_one_step_and_stops_exactly_at_the_maximum() {
    assert_eq!(judge(&World::db(2), 79, 10, "04:00:00"), UsageVerdict::NotNeeded);
    assert_eq!(size(judge(&World::db(2), 80, 10, "04:00:00")), Some(Size::gi(15)));
    assert_eq!(size(judge(&grown("15Gi"), 80, 15, "04:00:00")), Some(Size::gi(20)));
    assert!(matches!(judge(&grown("20Gi"), 80, 20, "04:00:00"), UsageVerdict::AtMax(_)));
}

#[test]
fn a_template_above_the_maximum_takes_no_claim_beyond_it() {
    let rule = GrowthRule { at: 80, by: SizeSpec::MorePercent(50), max: Some(Size::gi(20)) };
    let cluster = World::db(1).cluster();
    let space = Space { percent: 99, capacity_bytes: Size::gi(10).bytes(), ..Space::default() };
    let usages = of_first(space);
    let judge = |template| rule.judge(&cluster, &Vec::from_iter(cluster.claims.values()), template, &usages);
    assert_eq!(size(judge(Size::gi(20))), Some(Size::gi(20)));
    assert!(matches!(judge(Size::gi(30)), UsageVerdict::AtMax(_)));
}

fn name(verdict: &UsageVerdict) -> &'static str {
    match verdict {
        UsageVerdict::To(..) => "grows",
        UsageVerdict::Waits(_) => "waits",
        UsageVerdict::Stuck(_) => "is stuck",
        other => panic!("{other:?}"),
    }
}

#[test]
fn a_kubelets_figure_from_before_the_last_growth_never_causes_another() {
    for (filesystem, at, verdict) in [
        (15, "02:59:59", "waits"),
        (10, "03:01:00", "waits"),
        (15, "03:01:00", "grows"),
        (10, "04:00:00", "is stuck"),
    ] {
        assert_eq!(name(&judge(&grown("15Gi"), 99, filesystem, at)), verdict, "{filesystem}Gi at {at}");
    }
    let UsageVerdict::Stuck(note) = judge(&grown("15Gi"), 99, 10, "04:00:00") else { panic!() };
    assert_eq!(note.suggestions[0].command.words, ["volume", "resize", "statefulset/db", "data=20Gi"]);

    let deployed =
        grown("15Gi").edit_set(json!({"metadata": {"annotations": {"meta.helm.sh/release-name": "db"}}}));
    let UsageVerdict::Stuck(note) = judge(&deployed, 99, 10, "04:00:00") else { panic!() };
    assert_eq!(note.suggestions[0].command.words[3..], ["data=20Gi", "--claims-only"]);
}

const SOON: &str = "03:03:00";
const LATER: &str = "03:03:01";

/// A figure from Prometheus for a filesystem of about 61Gi.
fn scraped(at: &str) -> Space {
    Space {
        percent: 85,
        capacity_bytes: Size::gi(61).bytes() - Size::MI.bytes() * 200,
        measured_at: format!("2026-01-02T{at}Z").parse().ok(),
        is_scraped: true,
        ..Space::default()
    }
}

fn judge_first(world: &World, usages: &Usages) -> UsageVerdict {
    let rule = GrowthRule { at: 80, by: SizeSpec::More(Size::GI), max: Some(Size::gi(200)) };
    let cluster = world.cluster();
    rule.judge(&cluster, &[&cluster.claims["data-db-0"]], Size::ZERO, usages)
}

fn created(size: &str, is_prebound: bool) -> World {
    let annotations = json!({"pv.kubernetes.io/bound-by-controller": (!is_prebound).then_some("yes")});
    let meta = json!({"creationTimestamp": "2026-01-02T03:00:00Z", "annotations": annotations});
    let world = World::db(1).requested("data-db-0", size).grown("data-db-0", size);
    world.edit(Kind::PersistentVolumeClaim, "data-db-0", json!({"metadata": meta}))
}

#[test]
fn a_scraped_figure_counts_once_it_must_be_newer_than_the_claims_size_and_shows_that_size() {
    for (case, world, verdicts) in [
        ("grown", grown("61Gi"), ["waits", "waits", "grows"]),
        ("grown by too little to see", grown("62Gi"), ["waits", "waits", "grows"]),
        ("grown without its filesystem", grown("66Gi"), ["waits", "waits", "is stuck"]),
        ("rebound", created("61Gi", true), ["waits", "waits", "grows"]),
        ("copied to a larger volume", created("66Gi", true), ["waits", "waits", "is stuck"]),
        ("new", created("61Gi", false), ["waits", "grows", "grows"]),
        ("new, with a smaller namesake", created("99Gi", false), ["waits", "is stuck", "is stuck"]),
    ] {
        let found = ["02:59:59", SOON, LATER].map(|at| name(&judge_first(&world, &of_first(scraped(at)))));
        assert_eq!(found, verdicts, "{case}");
    }
}

#[test]
fn the_last_figure_of_a_source_that_is_down_grows_nothing() {
    let usages = of_first(Space { is_left_over: true, ..scraped(LATER) });
    assert_eq!(name(&judge_first(&grown("61Gi"), &usages)), "waits");
}

#[test]
fn an_old_figure_of_one_replica_does_not_hide_another_that_is_full() {
    let rule = GrowthRule { at: 80, by: SizeSpec::MorePercent(50), max: None };
    let cluster = grown("61Gi").cluster();
    let small = Space { percent: 80, capacity_bytes: Size::gi(10).bytes(), ..Space::default() };
    let mut usages = of_first(scraped(SOON));
    usages.spaces.insert(("shop".into(), "data-db-1".into()), small);
    let verdict = rule.judge(&cluster, &Vec::from_iter(cluster.claims.values()), Size::ZERO, &usages);
    assert_eq!(verdict, UsageVerdict::To(Size::gi(61), "pvc/data-db-1 is 80% full".into()));
}

/// Judges a claim that got its 61Gi at 03:00, and whose container then ran between these times.
fn after_crash(state: &str, [from, until]: [&str; 2], log: Option<&str>, mut usages: Usages) -> UsageVerdict {
    let [from, until] = [from, until].map(|time| format!("2026-01-02T{time}Z"));
    let world =
        grown("61Gi").crashed("db-0", state, json!({"exitCode": 1, "startedAt": from, "finishedAt": until}));
    usages.logs.insert(crash_key(&world.cluster().pods["db-0"]), CrashLog::of(log));
    judge_first(&world, &usages)
}

#[test]
fn each_new_crash_for_lack_of_space_takes_one_step() {
    for state in ["terminated", "waiting", "running"] {
        let step = |run| size(after_crash(state, run, Some("write: No space left on device"), Usages::new()));
        assert_eq!(step(["03:00:10", "03:00:11"]), Some(Size::gi(62)), "{state}");
        assert_eq!(step(["01:00:00", "09:00:00"]), Some(Size::gi(62)), "{state}");
        assert_eq!(step(["02:00:00", "02:59:00"]), None, "{state}, before the growth");
        assert_eq!(step(["02:00:00", "03:00:20"]), None, "{state}, slow to end");
    }
}

#[test]
fn a_crash_grows_nothing_unless_the_claim_is_its_cause() {
    let judge = |log, usages| after_crash("waiting", ["03:10:00", "03:10:01"], log, usages);
    let roomy = |at| of_first(Space { percent: 5, ..scraped(at) });
    let named = Some("write /data-db-0/x: no space left on device");
    for (log, usages) in [
        (Some("wrong password"), Usages::new()),
        (Some("write /tmp/x: no space left on device"), Usages::new()),
        (Some("ENOSPC: System limit for number of file watchers reached"), Usages::new()),
        (Some("No space left on device"), roomy("03:09:00")),
        (named, roomy("03:11:00")),
        (None, roomy("03:09:00")),
    ] {
        assert_eq!(judge(log, usages), UsageVerdict::NotNeeded, "{log:?}");
    }
    assert_eq!(name(&judge(named, roomy("03:09:00"))), "grows", "the disk filled after that figure");
    assert_eq!(name(&judge(None, Usages::new())), "is stuck", "a guess is reported");
}

#[test]
fn a_step_counts_from_what_the_driver_really_gave() {
    assert_eq!(size(judge(&World::db(2), 99, 12, "04:00:00")), Some(Size::gi(18)));
    assert!(matches!(judge(&World::db(2), 99, 24, "04:00:00"), UsageVerdict::AtMax(_)));
    for filesystem in [7, 1000] {
        assert_eq!(size(judge(&World::db(2), 99, filesystem, "04:00:00")), Some(Size::gi(15)));
    }
}

#[test]
fn a_full_claim_is_named_while_a_failed_expansion_keeps_its_set_from_growing() {
    let verdict = judge(&World::db(2).rejected("data-db-1", "1000Gi"), 99, 10, "04:00:00");
    let UsageVerdict::Stuck(note) = verdict else { panic!("{verdict:?}") };
    assert_eq!(note.suggestions[0].command.words, ["volume", "recover", "pvc/data-db-1"]);

    let retried = grown("15Gi").rejected("data-db-0", "1000Gi");
    assert_eq!(name(&judge(&retried, 99, 15, "02:59:59")), "is stuck", "each retry renews the claim's time");
}

#[test]
fn nothing_grows_again_while_a_replica_waits_for_its_provider() {
    let waiting = World::db(2).expanding("data-db-1", "15Gi", "ControllerResizeInProgress");
    assert_eq!(name(&judge(&waiting, 99, 10, "04:00:00")), "waits");
}

#[test]
fn a_replica_that_is_behind_only_catches_up() {
    let uneven = World::db(2).requested("data-db-1", "12Gi").grown("data-db-1", "12Gi");
    assert_eq!(size(judge(&uneven, 99, 10, "04:00:00")), Some(Size::gi(12)));
}

#[test]
fn the_size_that_is_suggested_does_not_come_from_an_old_figure() {
    let verdict = judge_first(&created("66Gi", true), &of_first(scraped(LATER)));
    let UsageVerdict::Stuck(note) = verdict else { panic!("{verdict:?}") };
    assert_eq!(note.suggestions[0].command.words, ["volume", "resize", "pvc/data-db-0", "67Gi"]);
}
