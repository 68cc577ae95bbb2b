use serde_json::json;

use super::*;
use crate::fixtures::World;
use crate::k8s::kind::Kind;
use crate::k8s::size::typed::SizeSpec;
use crate::usage::space_history::FilesystemSize::{self, FromSameSecond, New, Same, Unknown};
use crate::usage::space_history::{History, ResizeTime, UsedBytes};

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
    assert_eq!(note.suggestions[0].command.words, ["volume", "resize", "statefulset/db", "data=20Gi"]);

    let deployed =
        grown("15Gi").edit_set(json!({"metadata": {"annotations": {"meta.helm.sh/release-name": "db"}}}));
    let UsageVerdict::Stuck(note) = judge(&deployed, 99, 10, "04:00:00") else { panic!() };
    assert_eq!(note.suggestions[0].command.words[3..], ["data=20Gi", "--claims-only"]);
}

const SOON: &str = "03:00:03";
const LATER: &str = "03:03:00";

fn history(size: FilesystemSize) -> History {
    let time = "2026-01-02T03:00:00Z".parse().unwrap();
    History { resize: ResizeTime { began: time, ended: time }, size, used: UsedBytes::BeforeResize }
}

/// A figure from Prometheus for a filesystem of about 61Gi.
fn scraped(at: &str, history: impl Into<Option<History>>) -> Space {
    Space {
        percent: 85,
        capacity_bytes: Size::gi(61).bytes() - Size::MI.bytes() * 200,
        measured_at: format!("2026-01-02T{at}Z").parse().ok(),
        is_scraped: true,
        history: history.into(),
        ..Space::default()
    }
}

fn judge_with_step(world: &World, step: u64, space: Space) -> &'static str {
    let rule = GrowthRule { at: 80, by: SizeSpec::More(Size::gi(step)), max: None };
    let (cluster, usages) = (world.cluster(), [(("shop".into(), "data-db-0".into()), space)].into());
    name(&rule.judge(&cluster, &[&cluster.claims["data-db-0"]], Size::ZERO, &usages))
}

/// Returns the verdicts just after the resize, later for the same figure, and later for a changed figure.
fn over_time(world: &World, step: u64, size: FilesystemSize) -> [&'static str; 3] {
    let remeasured = History { used: UsedBytes::Remeasured, ..history(size) };
    [scraped(SOON, history(size)), scraped(LATER, history(size)), scraped(LATER, remeasured)]
        .map(|space| judge_with_step(world, step, space))
}

#[test]
fn a_scraped_figure_counts_only_if_its_history_shows_that_it_is_new() {
    for (claim, step, size, verdicts) in [
        ("61Gi", 1, New, ["grows", "grows", "grows"]),
        ("61Gi", 1, FromSameSecond, ["grows", "grows", "grows"]),
        ("61Gi", 1, Unknown, ["waits", "grows", "grows"]),
        ("61Gi", 20, Same, ["waits", "is stuck", "grows"]),
        ("62Gi", 1, Same, ["waits", "is stuck", "grows"]),
        ("62Gi", 1, FromSameSecond, ["waits", "is stuck", "grows"]),
        // The new size may come from the growth before the last.
        ("62Gi", 1, New, ["waits", "grows", "grows"]),
        ("66Gi", 20, New, ["waits", "is stuck", "grows"]),
        ("66Gi", 20, Unknown, ["waits", "is stuck", "grows"]),
        ("90Gi", 50, New, ["waits", "is stuck", "is stuck"]),
    ] {
        assert_eq!(over_time(&grown(claim), step, size), verdicts, "{claim}, by {step}Gi, {size:?}");
    }
}

#[test]
fn just_after_a_growth_the_volume_must_be_full_at_the_claims_size() {
    let judge =
        |percent| judge_with_step(&grown("62Gi"), 20, Space { percent, ..scraped(SOON, history(New)) });
    assert_eq!([81, 82].map(judge), ["waits", "grows"]);

    let small_ext4 = Space { capacity_bytes: 1946 * Size::MI.bytes(), ..scraped(SOON, history(New)) };
    assert_eq!(judge_with_step(&grown("2Gi"), 1, small_ext4), "grows");
}

#[test]
fn a_history_counts_only_for_the_growth_for_which_it_was_read() {
    let time = "2026-01-02T02:00:00Z".parse().unwrap();
    let earlier = History { resize: ResizeTime { began: time, ended: time }, ..history(New) };
    for history in [None, Some(earlier)] {
        assert_eq!(judge_with_step(&grown("61Gi"), 1, scraped(LATER, history)), "waits");
    }
}

fn created(size: &str, is_prebound: bool) -> World {
    let annotations = json!({"pv.kubernetes.io/bound-by-controller": (!is_prebound).then_some("yes")});
    let meta = json!({"creationTimestamp": "2026-01-02T03:00:00Z", "annotations": annotations});
    let world = World::db(1).requested("data-db-0", size).grown("data-db-0", size);
    world.edit(Kind::PersistentVolumeClaim, "data-db-0", json!({"metadata": meta}))
}

#[test]
fn a_new_claim_is_held_back_only_by_the_figure_of_a_claim_that_it_may_have_replaced() {
    let (at_once, when_remeasured) = (["grows"; 3], ["waits", "is stuck", "grows"]);
    for (claim, is_prebound, size, verdicts) in [
        ("61Gi", true, Unknown, at_once),
        ("61Gi", true, New, at_once),
        ("61Gi", false, FromSameSecond, at_once),
        ("99Gi", false, Unknown, at_once),
        ("50Gi", false, Same, when_remeasured),
        ("61Gi", false, Same, when_remeasured),
        ("62Gi", true, Same, when_remeasured),
        ("99Gi", false, Same, when_remeasured),
        ("66Gi", true, Unknown, when_remeasured),
        ("66Gi", true, New, when_remeasured),
    ] {
        let found = over_time(&created(claim, is_prebound), 20, size);
        assert_eq!(found, verdicts, "{claim}, {is_prebound}, {size:?}");
    }
    let other_figure = scraped(SOON, History { used: UsedBytes::Unclear, ..history(Same) });
    let judge = |size| judge_with_step(&created(size, false), 20, other_figure);
    assert_eq!(["50Gi", "61Gi", "99Gi"].map(judge), ["waits", "grows", "waits"]);
}

#[test]
fn a_completely_full_volume_grows_after_a_change_that_kept_its_size() {
    let writer = |fields| json!({"time": "2026-01-02T03:00:00Z", "fieldsV1": fields});
    let spec = json!({"f:resources": {"f:requests": {"f:storage": {}}}, "f:volumeAttributesClassName": {}});
    let writers =
        [json!({"f:spec": spec}), json!({"f:status": {"f:capacity": {"f:storage": {}}}})].map(writer);
    let change = json!({"metadata": {"managedFields": writers}});
    let with_new_class = grown("61Gi").edit(Kind::PersistentVolumeClaim, "data-db-0", change);
    let full = Space { percent: 100, is_full: true, ..scraped(LATER, history(Same)) };
    for (case, world, verdict) in [
        ("a rebind", created("61Gi", true), "grows"),
        ("a new attributes class", with_new_class, "grows"),
        ("a growth", grown("61Gi"), "is stuck"),
        ("a smaller volume", created("50Gi", true), "is stuck"),
        ("a larger volume", created("66Gi", true), "is stuck"),
    ] {
        assert_eq!(judge_with_step(&world, 20, full), verdict, "{case}");
    }
}

#[test]
fn an_old_figure_of_one_replica_does_not_hide_another_that_is_full() {
    let rule = GrowthRule { at: 80, by: SizeSpec::MorePercent(50), max: None };
    let cluster = grown("61Gi").cluster();
    let small = Space { percent: 80, capacity_bytes: Size::gi(10).bytes(), ..Space::default() };
    let usages = [("data-db-0", scraped(SOON, history(Same))), ("data-db-1", small)]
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

#[test]
fn the_size_that_is_suggested_does_not_come_from_an_old_figure() {
    let rule = GrowthRule { at: 80, by: SizeSpec::More(Size::GI), max: None };
    let cluster = created("50Gi", true).cluster();
    let usages = [(("shop".into(), "data-db-0".into()), scraped(LATER, history(Same)))].into();
    let verdict = rule.judge(&cluster, &[&cluster.claims["data-db-0"]], Size::ZERO, &usages);
    let UsageVerdict::Stuck(note) = verdict else { panic!("{verdict:?}") };
    assert_eq!(note.suggestions[0].command.words, ["volume", "resize", "pvc/data-db-0", "51Gi"]);
}
