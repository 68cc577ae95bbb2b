mod deleted_claims;
mod full_disks;

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::input::NamespaceInput;
use super::render;
use super::report::{ClaimHealth, Concern};
use crate::fixtures::{World, db};
use crate::journal::goal::{Action, Change, ClaimGoal, Goal, JobName};
use crate::journal::progress::Progress;
use crate::journal::size_request::{Scope, SizeRequest, Sizes};
use crate::journal::{FORMAT_VERSION, Journal};
use crate::k8s::kind::Kind::{self, PersistentVolumeClaim as Claim, Pod};
use crate::k8s::marks;
use crate::k8s::size::Size;
use crate::k8s::target::Target;
use crate::usage::space::Space;

use crate::k8s::lease::Lease;
use crate::status::*;

fn at(second: u32) -> Timestamp {
    format!("2026-01-02T03:04:{second:02}Z").parse().unwrap()
}

fn input(world: &World) -> StatusInput {
    let namespaces = vec![NamespaceInput { inventory: world.inventory(), chosen: None }];
    StatusInput { namespaces, cluster_wide: world.cluster(), ..StatusInput::default() }
}

fn status(world: &World) -> StatusReport {
    report(&input(world), at(59))
}

fn states(report: &StatusReport) -> Vec<ClaimHealth> {
    report.rows.iter().map(|row| row.state).collect()
}

/// Returns each finding's concern and its first suggested command.
fn cures(report: &StatusReport) -> Vec<(Concern, String)> {
    report.findings.iter().map(|f| (f.concern, f.note.suggestions[0].command.words.join(" "))).collect()
}

fn resizing(world: World) -> World {
    let change = Change { from: Size::gi(10), to: Size::gi(20) };
    let goal = Goal {
        ignored_managers: Default::default(),
        job: JobName::Resize,
        size_request: SizeRequest { scope: Scope::WholeSet, sizes: Sizes::Template, claims_only: false },
        allow_restart: false,
        allow_large: false,
        set_uid: None,
        templates: BTreeMap::new(),
        route: None,
        claims: vec![ClaimGoal {
            name: "data-db-0".into(),
            uid: None,
            change,
            action: Action::Grow,
            volume: None,
        }],
        ..Goal::new(JobName::Resize)
    };
    world.journal(&Journal {
        format_version: FORMAT_VERSION,
        id: "op-1".into(),
        workload: db(),
        started_by: "root@laptop".into(),
        writer: String::new(),
        started_at: at(0),
        goal,
        progress: Progress::default(),
    })
}

fn pending(world: World, scheduler: &str) -> World {
    let conditions = json!([{"type": "PodScheduled", "status": "False", "message": scheduler}]);
    world.edit(
        Pod,
        "db-0",
        json!({"spec": {"nodeName": null}, "status": {"phase": "Pending", "conditions": conditions}}),
    )
}

#[test]
fn rounded_and_growing_claims_need_nothing() {
    let world = World::db(3).grown("data-db-0", "12Gi").requested("data-db-0", "10Gi");
    let report = status(&world.expanding("data-db-1", "20Gi", "ControllerResizeInProgress"));
    assert_eq!(states(&report), [ClaimHealth::Ok, ClaimHealth::Growing, ClaimHealth::Ok]);
    assert_eq!(cures(&report), []);
}

#[test]
fn each_trouble_has_its_command_and_the_worst_comes_first() {
    let world = World::db(6).grown("data-db-0", "30Gi").grown("data-db-1", "5Gi").grown("data-db-2", "6Gi");
    let world = world.requested("data-db-3", "20Gi").rejected("data-db-4", "900Gi");
    let world = world.expanding("data-db-5", "20Gi", "ControllerResizeInProgress");
    let report = status(&world.failing("data-db-5", "ControllerResizeError", "FailedPrecondition", "in use"));
    let expected = [
        (Concern::ExpansionFailed, "volume recover pvc/data-db-4 --to=11Gi"),
        (Concern::ExpansionWaiting, "volume resize pvc/data-db-3 20Gi"),
        (Concern::ExpansionWaiting, "volume resize pvc/data-db-5 20Gi --allow-restart"),
        (Concern::SmallerThanTemplate, "volume resize statefulset/db data=10Gi"),
        (Concern::LargerThanTemplate, "volume resize statefulset/db data=30Gi"),
    ];
    assert_eq!(cures(&report), expected.map(|(concern, cure)| (concern, cure.into())));
    assert_eq!(report.findings[3].claims, ["data-db-1", "data-db-2"]);
}

#[test]
fn a_larger_claim_is_only_a_notice() {
    let mut report = status(&World::db(1).grown("data-db-0", "30Gi"));
    assert_eq!((report.findings.len(), report.has_problems()), (1, false));
    report.keep_claims_with_findings();
    assert!(report.rows.is_empty());
}

#[test]
fn a_pod_is_stuck_by_its_volumes_or_by_the_schedulers_word() {
    let world = pending(World::db(1), "volume node affinity conflict");
    let report = status(&world);
    assert_eq!(cures(&report), [(Concern::PodStuck, "describe pod/db-0".into())]);
    assert_eq!(
        report.findings[0].note.message,
        "pod/db-0 cannot be scheduled: volume node affinity conflict"
    );

    let terms = json!([{"matchExpressions": [{"key": "host", "operator": "In", "values": ["gone"]}]}]);
    let pinned = json!({"spec": {"nodeAffinity": {"required": {"nodeSelectorTerms": terms}}}});
    let world = world.edit(Kind::PersistentVolume, "pv-data-db-0", pinned);
    let report = status(&world.with(Kind::Node, "node-a", json!({})));
    assert_eq!(cures(&report), [(Concern::PodStuck, "volume rollback pod/db-0".into())]);
    assert_eq!(states(&report), [ClaimHealth::PodStuck]);
}

#[test]
fn an_error_of_the_scheduler_is_told_apart_from_a_pod_that_does_not_fit() {
    for (reason, words) in [("SchedulerError", "will try again"), ("Unschedulable", "rollback cannot fix")] {
        let conditions =
            json!([{"type": "PodScheduled", "status": "False", "reason": reason, "message": "no"}]);
        let world =
            pending(World::db(1), "").edit(Pod, "db-0", json!({"status": {"conditions": conditions}}));
        let report = status(&world.with(Kind::Node, "node-a", json!({})));
        let message = &report.findings[0].note.message;
        assert!(message.contains(words) && message.ends_with(": no"), "{message}");
    }
}

#[test]
fn an_operation_is_running_while_its_lock_is_fresh_and_explains_uneven_claims() {
    let taken = |second| Some(Some(Lease { holder: "h".into(), renewed: Some(at(second)), seconds: 15 }));
    for (lock, ending) in [
        (taken(57), "seems to be running: h renewed its lock 2s ago"),
        (taken(9), "seems to have stopped: h renewed its lock 50s ago"),
        (Some(None), "nothing is working on it"),
        (None, "is unfinished"),
    ] {
        let mut input = input(&resizing(World::db(2).grown("data-db-0", "20Gi")));
        input.locks.extend(lock.map(|lock| (db(), lock)));
        let report = report(&input, at(59));
        assert_eq!(cures(&report), [(Concern::UnfinishedOperation, "volume resume statefulset/db".into())]);
        assert!(report.findings[0].note.message.ends_with(ending), "{report:?}");
    }
}

#[test]
fn a_damaged_journal_is_a_problem_even_without_its_set() {
    let report = status(&World::default().with(Kind::ConfigMap, "kubectl-volume-statefulset-db", json!({})));
    assert_eq!((report.findings[0].concern, report.has_problems()), (Concern::UnreadableJournal, true));
}

#[test]
fn a_held_pod_is_released_by_hand_only_when_no_journal_knows_it() {
    let finalizers = json!({"metadata": {"finalizers": ["other.example/x", marks::HOLD]}});
    let world = World::db(1).edit(Pod, "db-0", finalizers);
    let patch: Value =
        status(&world).findings[0].note.suggestions[0].command.words.last().unwrap().parse().unwrap();
    assert_eq!(patch[0], json!({"op": "test", "path": "/metadata/finalizers/1", "value": marks::HOLD}));
    assert_eq!(cures(&status(&resizing(world)))[1], (Concern::PodHeld, "volume resume pvc/data-db-0".into()));
}

#[test]
fn a_parked_volume_is_a_notice_until_it_is_taken_back() {
    let mark = json!({
        "formatVersion": 1, "operation": "op-1", "namespace": "shop", "claim": "data-db-0", "claimUid": "old",
        "pod": "db-0", "parkedAt": at(0), "evidence": {"usage": "unused", "signs": []}, "policy": "Delete",
    });
    let cures_when = |phase: &str| {
        let volume = json!({
            "metadata": {"annotations": {marks::PARKED: mark.to_string()}},
            "spec": {"claimRef": {"uid": "old"}},
            "status": {"phase": phase},
        });
        cures(&status(&World::db(1).with(Kind::PersistentVolume, "left", volume)))
    };
    assert_eq!(cures_when("Released"), [(Concern::ParkedVolume, "volume prune left".into())]);
    assert_eq!(cures_when("Bound"), []);
}

#[test]
fn only_the_chosen_workloads_are_reported() {
    let world = World::db(1).set("cache", 1, &[("data", "1Gi")]).rejected("data-db-0", "900Gi");
    let mut input = input(&resizing(pending(world, "no room")));
    input.namespaces[0].chosen = Some([Target::set("cache")].into());
    let report = report(&input, at(59));
    assert_eq!((states(&report), cures(&report)), (vec![ClaimHealth::Ok], vec![]));
}

#[test]
fn a_claim_whose_name_fits_two_sets_goes_to_the_one_that_uses_it() {
    let report = status(&World::default().set("b-c", 1, &[("a", "1Gi")]).set("c", 0, &[("a-b", "5Gi")]));
    assert_eq!(
        (report.rows[0].stateful_set.as_deref(), report.rows[0].state),
        (Some("b-c"), ClaimHealth::Ok)
    );
}

#[test]
fn sorting_keeps_sets_together_and_unknown_usage_last() {
    let names = |report: &StatusReport| report.rows.iter().map(|row| row.name.clone()).collect::<Vec<_>>();
    let mut report = status(&World::db(11).claim("archive", "50Gi").grown("data-db-3", "60Gi"));
    assert_eq!(names(&report)[9..], ["data-db-9", "data-db-10", "archive"]);
    report.rows[11].usage = Some(Space::default());
    report.sort(SortKey::Size);
    assert_eq!(names(&report)[..2], ["data-db-3", "data-db-0"]);
    report.sort(SortKey::Used);
    assert_eq!(names(&report)[0], "archive");
}

#[test]
fn a_scaled_down_replica_that_grows_at_its_next_mount_is_a_notice() {
    let world = World::db(2).without(Pod, "db-1").edit_set(json!({"spec": {"replicas": 1}}));
    let report = status(&world.expanding("data-db-1", "20Gi", "NodeResizePending"));
    assert_eq!((report.findings[0].concern, report.has_problems()), (Concern::AwaitingMount, false));
}

#[test]
fn a_stage_that_a_finished_expansion_left_is_a_notice_until_it_holds_up_a_request() {
    let finished = World::db(1).expanding("data-db-0", "10Gi", "NodeResizePending");
    let report = status(&finished);
    assert_eq!((report.findings[0].concern, report.has_problems()), (Concern::LeftoverResizeStatus, false));
    let report = status(&finished.requested("data-db-0", "20Gi"));
    assert_eq!(cures(&report), [(Concern::ExpansionWaiting, "volume resize pvc/data-db-0 20Gi".into())]);
}

#[test]
fn a_typo_that_the_backend_accepted_is_not_spread_to_the_other_replicas() {
    let report = status(&World::db(2).requested("data-db-1", "100Gi").grown("data-db-1", "100Gi"));
    let note = &report.findings[0].note;
    assert!(note.message.contains("cannot be taken back in place"), "{note:?}");
    assert!(note.suggestions.iter().all(|suggestion| suggestion.command.words[1] != "resize"), "{note:?}");
}

#[test]
fn a_smaller_size_is_offered_only_where_size_is_the_cause() {
    let advice = |code, words| {
        let world = World::db(1).expanding("data-db-0", "20Gi", "ControllerResizeInfeasible");
        format!(
            "{:?}",
            status(&world.failing("data-db-0", "ControllerResizeError", code, words)).findings[0].note
        )
    };
    assert!(advice("OutOfRange", "size is above the maximum").contains("--to=11Gi"));
    for words in ["secrets \"csi\" not found", "cannot expand a volume that has a snapshot"] {
        assert!(
            !advice("InvalidArgument", words).contains("--to=11Gi"),
            "{}",
            advice("InvalidArgument", words)
        );
    }
}

#[test]
fn a_volume_that_does_not_attach_is_named_with_its_cure() {
    let message =
        "Multi-Attach error for volume \"pv-data-db-0\" Volume is already exclusively attached to one node";
    let world = World::db(1).edit(Pod, "db-0", json!({"status": {"phase": "Pending", "conditions": []}}));
    let report = status(&world.warning("db-0", "FailedAttachVolume", message));
    assert_eq!(report.findings[0].concern, Concern::VolumeNotMounted);
    assert!(report.findings[0].note.message.contains("out-of-service"));
}

/// Returns every suggested command.
fn commands(report: &StatusReport) -> Vec<String> {
    let suggestions = report.findings.iter().flat_map(|finding| &finding.note.suggestions);
    suggestions.map(|suggestion| suggestion.command.words.join(" ")).collect()
}

fn with_wal() -> World {
    World::default().set("db", 1, &[("data", "10Gi"), ("wal", "1Gi")])
}

#[test]
fn a_filter_keeps_the_problem_of_a_set_that_has_no_claim_yet() {
    let message =
        "create Pod db-0 in StatefulSet db failed error: failed to create PVC data-db-0: exceeded quota";
    let world = World::db(1).without(Pod, "db-0").without(Claim, "data-db-0");
    let mut report = status(&world.warning("db", "FailedCreate", message));
    report.keep_only(|_| false);
    assert_eq!(commands(&report), ["describe resourcequotas"]);
}

#[test]
fn a_pod_whose_ephemeral_claim_is_refused_gets_the_refusal() {
    let world = pending(World::db(1), "waiting for ephemeral volume controller").without(Claim, "data-db-0");
    let world = world.edit(Pod, "db-0", json!({"spec": {"volumes": [{"name": "data", "ephemeral": {}}]}}));
    let report = status(&world.warning("db-0", "FailedBinding", "ephemeral volume data: exceeded quota"));
    let message = &report.findings[0].note.message;
    assert!(message.contains("exceeded quota") && !message.contains("recover"), "{message}");
}

#[test]
fn findings_of_one_kind_in_one_set_get_one_command() {
    let mut world = World::db(4).set("cache", 1, &[("data", "10Gi")]).rejected("data-cache-0", "900Gi");
    for claim in ["data-db-0", "data-db-1", "data-db-2"] {
        world = world.rejected(claim, "900Gi");
    }
    let world = world.grown("data-db-3", "20Gi").rejected("data-db-3", "900Gi");
    let findings = merge::by_workload(&status(&world));
    let first_commands =
        findings.iter().map(|finding| finding.note.suggestions[0].command.words[1..].join(" "));
    let expected = [
        "recover pvc/data-cache-0 --to=11Gi",
        "recover pvc/data-db-0 pvc/data-db-1 pvc/data-db-2 --to=11Gi",
        "recover pvc/data-db-3 --to=21Gi",
    ];
    assert_eq!(Vec::from_iter(first_commands), expected);
    assert!(findings[1].note.message.ends_with("Likewise pvc/data-db-1 and pvc/data-db-2"));
}

#[test]
fn a_claim_is_unused_only_if_no_pod_or_replica_needs_it() {
    let world = World::db(2).without(Pod, "db-1").claim("data-db-2", "10Gi").claim("spare", "1Gi");
    let report = status(&world);
    assert_eq!(states(&report), [ClaimHealth::Ok, ClaimHealth::Ok, ClaimHealth::Unused, ClaimHealth::Unused]);
    assert_eq!(Vec::from_iter(report.waste.iter().map(|waste| &waste.name)), ["spare", "data-db-2"]);
    assert_eq!(cures(&report), []);
}

#[test]
fn a_fresh_set_beside_the_claims_of_an_earlier_one_may_have_been_renamed() {
    let created = |time: &str| json!({"metadata": {"creationTimestamp": time, "annotations": {"pv.kubernetes.io/bound-by-controller": "yes"}}});
    let world =
        World::db(1).claim("data-old-0", "10Gi").edit(Claim, "data-old-0", created("2025-01-01T00:00:00Z"));
    let fresh = world.clone().edit(Claim, "data-db-0", created("2026-01-02T00:00:00Z"));
    assert_eq!(
        cures(&status(&fresh)),
        [(Concern::MayBeRenamed, "volume rename old db --allow-restart".into())]
    );
    for (case, world) in [
        ("the set is months old", world.edit(Claim, "data-db-0", created("2025-06-01T00:00:00Z"))),
        ("the claim is in use", fresh.clone().pod("old-0", &["data-old-0".into()])),
        ("the claim is newer", fresh.clone().edit(Claim, "data-old-0", created("2026-01-02T01:00:00Z"))),
    ] {
        assert_eq!(cures(&status(&world)), [], "{case}");
    }
}
