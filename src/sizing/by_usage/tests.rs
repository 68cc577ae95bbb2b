use serde_json::json;

use super::*;
use crate::fixtures::World;
use crate::k8s::kind::Kind;
use crate::k8s::space_history::History;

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
    rule.judge(
        &cluster,
        &Vec::from_iter(cluster.claims.values()),
        Size::gi(10),
        &[(("shop".into(), "data-db-0".into()), space)].into(),
    )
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
    let usages = [(("shop".into(), "data-db-0".into()), space)].into();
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
    assert_eq!(note.suggestions[0].command.words, ["volume", "resize", "pvc/data-db-0", "20Gi"]);
}

const SOON: &str = "03:00:03";
const LATER: &str = "03:03:00";

/// A figure from Prometheus for a filesystem of about 61Gi. The history is that of a resize at 03:00.
fn scraped(at: &str, change: Option<Change>) -> Space {
    let resized_at = "2026-01-02T03:00:00Z".parse().unwrap();
    Space {
        percent: 85,
        capacity_bytes: Size::gi(61).bytes() - Size::MI.bytes() * 200,
        measured_at: format!("2026-01-02T{at}Z").parse().ok(),
        is_scraped: true,
        history: change.map(|change| History { resized_at, change }),
        ..Space::default()
    }
}

fn judge_with_step(world: &World, step: u64, space: Space) -> &'static str {
    let rule = GrowthRule { at: 80, by: SizeSpec::More(Size::gi(step)), max: None };
    let (cluster, usages) = (world.cluster(), [(("shop".into(), "data-db-0".into()), space)].into());
    name(&rule.judge(&cluster, &[&cluster.claims["data-db-0"]], Size::ZERO, &usages))
}

#[test]
fn a_scraped_figure_counts_only_if_its_history_shows_that_it_is_new() {
    for (change, soon, later) in [
        (Some(Change::Size), "grows", "grows"),
        (Some(Change::UsedBytes), "waits", "grows"),
        (Some(Change::Unknown), "waits", "grows"),
        (Some(Change::Nothing), "waits", "is stuck"),
        (None, "waits", "waits"),
    ] {
        // The step is the size of the last growth, or far larger.
        for step in [1, 20] {
            let verdicts = [SOON, LATER].map(|at| judge_with_step(&grown("61Gi"), step, scraped(at, change)));
            assert_eq!(verdicts, [soon, later], "{change:?}, by {step}Gi");
        }
    }
}

#[test]
fn a_new_filesystem_size_may_come_from_the_growth_before_the_last() {
    let space = |percent| Space { percent, ..scraped(SOON, Some(Change::Size)) };
    assert_eq!(judge_with_step(&grown("62Gi"), 1, space(99)), "waits", "a whole step is missing");
    assert_eq!(judge_with_step(&grown("62Gi"), 20, space(81)), "waits", "62Gi are not 80% full");
    assert_eq!(judge_with_step(&grown("62Gi"), 20, space(82)), "grows");

    let at_once = scraped(LATER, Some(Change::SizeInSameSecond));
    assert_eq!(["61Gi", "62Gi"].map(|size| judge_with_step(&grown(size), 1, at_once)), ["grows", "is stuck"]);

    let resized_at = "2026-01-02T02:00:00Z".parse().unwrap();
    let history = Some(History { resized_at, change: Change::Size });
    assert_eq!(judge_with_step(&grown("61Gi"), 1, Space { history, ..scraped(LATER, None) }), "waits");
}

#[test]
fn a_new_claim_waits_only_if_its_figure_may_be_that_of_the_claim_that_it_replaced() {
    let created = |annotations: serde_json::Value| {
        let meta = json!({"creationTimestamp": "2026-01-02T03:00:00Z", "annotations": annotations});
        let world = World::db(1).requested("data-db-0", "61Gi").grown("data-db-0", "61Gi");
        world.edit(Kind::PersistentVolumeClaim, "data-db-0", json!({"metadata": meta}))
    };
    let provisioned = created(json!({"pv.kubernetes.io/bound-by-controller": "yes"}));
    assert_eq!(judge_with_step(&provisioned, 1, scraped(SOON, None)), "grows");

    let prebound = created(json!({"pv.kubernetes.io/bound-by-controller": null}));
    for (at, change, verdict) in [
        (SOON, Change::Unknown, "grows"),
        (SOON, Change::Size, "grows"),
        (SOON, Change::Nothing, "waits"),
        (LATER, Change::Nothing, "grows"),
    ] {
        assert_eq!(judge_with_step(&prebound, 1, scraped(at, Some(change))), verdict, "{change:?} at {at}");
    }
}

#[test]
fn an_old_figure_of_one_replica_does_not_hide_another_that_is_full() {
    let rule = GrowthRule { at: 80, by: SizeSpec::MorePercent(50), max: None };
    let cluster = grown("61Gi").cluster();
    let small = Space { percent: 80, capacity_bytes: Size::gi(10).bytes(), ..Space::default() };
    let usages = [("data-db-0", scraped(SOON, Some(Change::Nothing))), ("data-db-1", small)]
        .map(|(claim, space)| (("shop".into(), claim.into()), space));
    let verdict = rule.judge(&cluster, &Vec::from_iter(cluster.claims.values()), Size::ZERO, &usages.into());
    assert_eq!(verdict, UsageVerdict::To(Size::gi(61), "pvc/data-db-1 is 80% full".into()));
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
