use serde_json::{Value, json};

use crate::fixtures::{NAMESPACE, World, db, journal_of};
use crate::jobs;
use crate::journal::Journal;
use crate::journal::original::Original;
use crate::journal::record::Record;
use crate::journal::size_request::Sizes;
use crate::k8s::kind::Kind;
use crate::k8s::size::Size;
use crate::k8s::target::{Target, Workload};
use crate::sizing::planner;
use crate::sizing::sizes::ResizeRequest;
use crate::usage::space::{Space, Usages};
use crate::watch::autogrow::Autogrow;

use crate::watch::agenda::*;

const CLAIM: &str = "data-db-0";

fn settings(allowed: &[Allowance]) -> Settings {
    Settings {
        namespace: None,
        chosen_home: None,
        allowed: allowed.iter().copied().collect(),
        has_admission: true,
        is_report_only: false,
        grace: Duration::from_secs(300),
        settle: Duration::from_secs(30),
        prometheus: None,
        usage_interval: Duration::ZERO,
        lease_duration: Duration::from_secs(15),
        address: [127, 0, 0, 1].into(),
        port: 0,
        admission_port: 0,
    }
}

fn annotation(key: &str, value: &str) -> Value {
    json!({"metadata": {"annotations": {key: value}}})
}

fn sized(world: World, size: &str) -> World {
    world.edit_set(annotation(marks::SIZE, size))
}

fn helm(world: World) -> World {
    world.edit_set(annotation("meta.helm.sh/release-name", "db"))
}

fn view(world: &World, workload: Workload) -> WorkloadView {
    WorkloadView { workload, inventory: world.inventory(), original: None, usages: Usages::new() }
}

fn of(world: &World) -> Agenda {
    agenda(&view(world, db()), &settings(&Allowance::ALL))
}

fn tasks(agenda: &Agenda) -> Vec<String> {
    let sizes = |size_request: &SizeRequest| match &size_request.sizes {
        Sizes::One(size) => size.resolve(Size::ZERO).to_string(),
        Sizes::ByTemplate(all) => {
            desired_sizes::spell(&all.iter().map(|(n, s)| (n.clone(), s.resolve(Size::ZERO))).collect())
        }
        other => format!("{other:?}"),
    };
    let what = |size_request: &SizeRequest| {
        format!("{} to {}", listing(size_request.scope.targets(&db())), sizes(size_request))
    };
    let words = |item: &DueTask| match &item.task {
        Task::Resize { size_request, .. } => format!("resize {}", what(size_request)),
        Task::Recover(size_request) => format!("recover {}", what(size_request)),
        other => format!("{other:?}"),
    };
    agenda.items.iter().map(words).collect()
}

fn annotation_errors(agenda: &Agenda) -> String {
    agenda.problems.iter().map(|problem| format!("{}: {}\n", problem.reason, problem.note.message)).collect()
}

#[test]
fn a_workload_that_has_not_opted_in_gets_no_task() {
    let world = World::db(2).rejected(CLAIM, "1000Gi");
    assert_eq!(tasks(&of(&world)), [""; 0]);
    assert!(!view(&world, db()).has_opted_in());
}

#[test]
fn the_claims_grow_before_the_template_and_then_nothing_is_left() {
    let world = sized(World::db(2), "20Gi");
    let (claims, template) =
        ("resize pvc/data-db-0 and pvc/data-db-1 to data=20Gi", "resize statefulset/db to data=20Gi");
    assert_eq!(tasks(&of(&world)), [claims, template]);

    let growing = world.clone().expanding(CLAIM, "20Gi", "ControllerResizeInProgress");
    assert_eq!(tasks(&of(&growing)), [claims], "the one on its way still goes first");
    assert!(of(&growing).is_growing);
    assert_eq!(tasks(&of(&world.grown(CLAIM, "20Gi").grown("data-db-1", "30Gi"))), [template]);
    assert_eq!(tasks(&of(&sized(World::db(2), "10Gi"))), [""; 0]);
    assert_eq!(tasks(&of(&sized(World::db(2), "5Gi"))), [""; 0], "it is a least size, not a shrink");
}

#[test]
fn a_template_that_something_deploys_is_left_alone() {
    let owner = json!({"apiVersion": "example.test/v1", "kind": "Database", "name": "db", "uid": "u", "controller": true});
    let marks = [
        annotation("meta.helm.sh/release-name", "db"),
        annotation("argocd.argoproj.io/tracking-id", "app:apps/StatefulSet:shop/db"),
        annotation(marks::LAST_APPLIED, "{}"),
        json!({"metadata": {"labels": {"kustomize.toolkit.fluxcd.io/name": "apps"}}}),
        json!({"metadata": {"managedFields": [{"manager": "kubectl", "operation": "Apply"}]}}),
        json!({"metadata": {"ownerReferences": [owner]}}),
    ];
    for mark in marks {
        let world = sized(World::db(1), "20Gi").edit_set(mark.clone());
        assert_eq!(tasks(&of(&world)), ["resize pvc/data-db-0 to data=20Gi"], "{mark}");
    }
}

#[test]
fn a_wish_from_admission_changes_the_template_once_the_deploy_has_settled() {
    let world =
        helm(World::db(1)).edit_set(annotation(marks::REQUESTED_SIZES, "data=20Gi")).grown(CLAIM, "20Gi");
    let delay = |world: &World| of(world).items[0].delay.clone().unwrap().period.as_secs();
    assert_eq!(tasks(&of(&world)), ["resize statefulset/db to data=20Gi"]);
    assert_eq!(delay(&world), 600, "Helm may yet roll back a set that is not ready");
    assert_eq!(delay(&world.clone().edit_set(json!({"status": {"readyReplicas": 1}}))), 30);
    assert!(!of(&world).fulfilled.contains(&marks::REQUESTED_SIZES));

    let done = World::default()
        .set("db", 1, &[("data", "20Gi")])
        .edit_set(annotation(marks::REQUESTED_SIZES, "data=20Gi"));
    assert!(of(&done).fulfilled.contains(&marks::REQUESTED_SIZES));
}

#[test]
fn each_bad_annotation_is_named_and_asks_for_nothing() {
    let two = World::default().set("db", 1, &[("data", "10Gi"), ("wal", "1Gi")]);
    for (size, complaint) in [
        ("20Gi", "so write TEMPLATE=SIZE"),
        ("data=20GB", "did you mean 20Gi?"),
        ("data=+10Gi", "give the size itself"),
        ("data=20Gi,log=5Gi", "there is no template \"log\""),
        ("data=20Gi,data=30Gi", "two sizes"),
    ] {
        let agenda = of(&sized(two.clone(), size));
        assert!(
            annotation_errors(&agenda).contains(complaint) && agenda.items.is_empty(),
            "{size}: {agenda:?}"
        );
    }
    assert_eq!(of(&sized(two, " wal = 5Gi,\ndata=20Gi,\n")).status.size, "data=20Gi,wal=5Gi");

    let typo = World::db(1).rejected(CLAIM, "1000Gi").edit_set(annotation(marks::ALLOW, "recover,restrat"));
    assert!(
        annotation_errors(&of(&typo)).contains("\"restrat\" is not one of") && of(&typo).items.is_empty()
    );
}

#[test]
fn recovery_lowers_to_the_wished_size_or_else_the_next_whole_gi() {
    let failed = World::db(1).rejected(CLAIM, "1000Gi").edit_set(annotation(marks::ALLOW, "recover"));
    for (size, to) in
        [("", "11Gi"), ("50Gi", "50Gi"), ("1000Gi", "11Gi"), ("10Gi", "11Gi"), ("2000Gi", "11Gi")]
    {
        assert_eq!(
            tasks(&of(&sized(failed.clone(), size))),
            [format!("recover pvc/{CLAIM} to {to}")],
            "{size}"
        );
    }
    let withheld = agenda(&view(&failed, db()), &settings(&[Allowance::Rollback]));
    assert!(withheld.items.is_empty() && annotation_errors(&withheld).starts_with("NotPermitted"));

    let nowhere_lower = failed.rejected(CLAIM, "11Gi");
    assert_eq!(tasks(&of(&nowhere_lower)), [""; 0]);
}

#[test]
fn a_size_that_failed_is_not_tried_again_until_another_is_asked_for() {
    let failed = sized(World::db(2), "90Gi").rejected(CLAIM, "90Gi");
    let status = json!(of(&failed).status).to_string();
    let recovered = failed.grown(CLAIM, "11Gi").edit(
        Kind::PersistentVolumeClaim,
        CLAIM,
        json!({"status": {"allocatedResources": null}}),
    );
    let recovered = recovered.edit_set(annotation(marks::STATUS, &status));

    assert_eq!(tasks(&of(&recovered)), [""; 0]);
    assert!(annotation_errors(&of(&recovered)).starts_with("SizeFailed"));
    let another = of(&sized(recovered.clone(), "80Gi"));
    assert!(another.items.len() == 2 && another.status.failed.is_empty());
    assert_eq!(of(&recovered.grown(CLAIM, "90Gi")).items.len(), 2, "someone has got it there after all");
}

#[test]
fn a_source_that_lowers_a_failed_size_needs_no_consent_but_needs_admission() {
    let world =
        helm(World::db(1)).rejected(CLAIM, "90Gi").edit_set(annotation(marks::REQUESTED_SIZES, "data=15Gi"));
    assert_eq!(tasks(&agenda(&view(&world, db()), &settings(&[]))), ["recover pvc/data-db-0 to 15Gi"]);
    let without = Settings { has_admission: false, ..settings(&[]) };
    assert_eq!(tasks(&agenda(&view(&world, db()), &without)), [""; 0]);
    assert_eq!(tasks(&of(&world.edit_set(annotation(marks::REQUESTED_SIZES, "data=90Gi")))), [""; 0]);
}

#[test]
fn a_visiting_pod_cannot_consent_for_a_set() {
    let allow = annotation(marks::ALLOW, "recover,rollback");
    let world = World::db(1).rejected(CLAIM, "1000Gi").pod("backup", &[CLAIM.into()]);
    let visited = world.clone().edit(Kind::Pod, "backup", allow.clone());
    assert_eq!(tasks(&of(&visited)), [""; 0]);
    assert_eq!(of(&world.edit(Kind::Pod, "db-0", allow)).items.len(), 1);

    let pending = visited.edit(Kind::Pod, "backup", json!({"spec": {"nodeName": null}}));
    let visitor = Workload::new(NAMESPACE, Target::new(Kind::Pod, "backup"));
    assert_eq!(
        tasks(&agenda(&view(&pending, visitor), &settings(&Allowance::ALL))),
        ["Explain { pod: \"backup\" }"]
    );
}

#[test]
fn a_claim_outside_any_set_needs_the_consent_of_all_its_pods() {
    let world = World::default().claim("files", "10Gi").rejected("files", "1000Gi");
    let world = ["a", "b"].iter().fold(world, |world, pod| world.pod(pod, &["files".into()]));
    let count = |world: &World| {
        agenda(&view(world, Workload::new(NAMESPACE, Target::claim("files"))), &settings(&Allowance::ALL))
            .items
            .len()
    };
    let one = world.edit(Kind::Pod, "a", annotation(marks::ALLOW, "recover"));
    assert_eq!(
        [count(&one), count(&one.clone().edit(Kind::Pod, "b", annotation(marks::ALLOW, "recover")))],
        [0, 1]
    );
}

fn journal(world: &World) -> Journal {
    let Task::Resize { size_request, .. } = of(world).items[0].task.clone() else {
        panic!("no resize is due")
    };
    let request = ResizeRequest { workload: db(), size_request, by_name: true, allow_restart: false };
    journal_of(&planner::plan(jobs::of, &world.inventory(), &request).unwrap())
}

#[test]
fn only_a_journal_that_has_its_original_and_is_still_wanted_is_resumed() {
    let world = sized(World::db(1), "20Gi");
    let own = journal(&world);
    let decide = |world: &World, original: Option<&Journal>, copy: Option<&Journal>| {
        let mut view = view(world, db());
        view.original = original.map(|journal| Original::of(&Original::config_map(journal, None)));
        view.inventory.records.extend(copy.map(|journal| {
            let mut config_map = Record::config_map(journal);
            config_map["metadata"]["namespace"] = json!(NAMESPACE);
            Record::of(&config_map)
        }));
        tasks(&agenda(&view, &settings(&Allowance::ALL))).concat()
    };
    let mut tampered = own.clone();
    tampered.goal.allow_restart = true;

    assert_eq!(decide(&world, Some(&own), Some(&own)), "Resume");
    assert_eq!(decide(&world.clone().without(Kind::StatefulSet, "db"), Some(&own), Some(&own)), "Resume");
    assert_eq!(decide(&world, None, Some(&own)), "Inspect");
    assert_eq!(decide(&world, Some(&own), Some(&tampered)), "Inspect");
    assert_eq!(decide(&world, Some(&own), None), "Abandon");
    assert_eq!(decide(&sized(world.clone(), "15Gi"), Some(&own), Some(&own)), "Abandon");
    assert_eq!(decide(&World::db(1), Some(&own), Some(&own)), "Abandon");
}

#[test]
fn consent_to_restart_takes_up_an_expansion_that_was_waiting_for_it() {
    let world = helm(sized(World::db(1), "20Gi")).expanding(CLAIM, "20Gi", "ControllerResizeInProgress");
    let world = world.failing(CLAIM, "ControllerResizeError", "FailedPrecondition", "in use");
    assert_eq!(tasks(&of(&world)), [""; 0]);
    let task = of(&world.edit_set(annotation(marks::ALLOW, "restart"))).items.remove(0).task;
    assert!(matches!(task, Task::Resize { allow_restart: true, .. }), "{task:?}");
}

/// Format 1 counted attempts under a digest of these texts.
#[test]
fn the_keys_of_attempts_are_those_of_format_1() {
    use crate::journal::size_request::Sizes;
    use crate::k8s::size::Size;
    use crate::k8s::size::typed::SizeSpec;
    let size = SizeSpec::Exactly(Size::gi(2));
    let claims = Scope::Claims(["data-db-0".to_owned(), "data-db-1".to_owned()].into());
    let by_template = Sizes::ByTemplate([("data".to_owned(), size), ("wal".to_owned(), size)].into());
    let growth = SizeRequest { scope: claims, sizes: by_template, claims_only: true };
    for (task, text) in [
        (
            Task::Resize { size_request: growth, allow_restart: true, allow_large: false },
            r#"Resize { wish: Wish { scope: Claims({"data-db-0", "data-db-1"}), sizes: ByTemplate({"data": Exactly(Size(2147483648)), "wal": Exactly(Size(2147483648))}), claims_only: true }, allow_restart: true, allow_large: false }"#,
        ),
        (
            Task::Recover(SizeRequest { sizes: Sizes::One(size), ..SizeRequest::default() }),
            "Recover(Wish { scope: WholeSet, sizes: One(Exactly(Size(2147483648))), claims_only: false })",
        ),
        (Task::Rollback { pod: "db-0".into() }, r#"Rollback { pod: "db-0" }"#),
    ] {
        assert_eq!(task.key(), digest(text));
    }
}

#[test]
fn an_error_that_may_pass_is_neither_recovered_nor_remembered() {
    let world = sized(World::db(1), "50Gi").edit_set(annotation(marks::ALLOW, "recover"));
    let world = world.expanding(CLAIM, "50Gi", "ControllerResizeInProgress").warning(
        CLAIM,
        "VolumeResizeFailed",
        "rpc error: code = Internal desc = not enough space",
    );
    let agenda = of(&world);
    assert!(agenda.items.is_empty() && agenda.status.failed.is_empty() && agenda.is_growing, "{agenda:?}");
    let name = world.cluster().events.into_keys().next().unwrap();
    let series = json!({"firstTimestamp": "2026-01-01T00:00:00Z", "lastTimestamp": "2026-01-01T00:04:15Z"});
    assert_eq!(tasks(&of(&world.edit(Kind::Event, &name, series))), ["recover pvc/data-db-0 to 11Gi"]);
}

#[test]
fn the_template_of_a_set_that_terraform_deploys_is_left_to_terraform() {
    let grown = |manager: &str| {
        let entry = json!({"manager": manager, "operation": "Update", "fieldsV1": {"f:spec": {"f:volumeClaimTemplates": {}}}});
        tasks(&of(&sized(World::db(1), "20Gi")
            .grown(CLAIM, "20Gi")
            .edit_set(json!({"metadata": {"managedFields": [entry]}}))))
        .len()
    };
    assert_eq!([grown("HashiCorp"), grown("kubectl-create")], [0, 1]);
}

#[test]
fn the_limit_of_a_named_template_or_of_one_claim_holds_against_a_general_rule() {
    let full = |claim: &str| {
        let space = Space { percent: 90, capacity_bytes: Size::gi(10).bytes(), ..Space::default() };
        ((NAMESPACE.to_owned(), claim.to_owned()), space)
    };
    let grown = |world: &World| {
        let view =
            WorkloadView { usages: Usages::from_iter([full(CLAIM), full("wal-db-0")]), ..view(world, db()) };
        Vec::from_iter(Autogrow::of(&view, &settings(&Allowance::ALL)).templates.into_values())
    };
    let world = World::default().set("db", 1, &[("data", "10Gi"), ("wal", "10Gi")]);
    let world = world.edit_set(annotation(marks::AUTOGROW, "template=wal,max=11Gi;by=100%,max=50Gi"));
    assert_eq!(grown(&world), [20, 11].map(Size::gi));
    let own = annotation(marks::AUTOGROW, "max=12Gi");
    assert_eq!(grown(&world.edit(Kind::PersistentVolumeClaim, CLAIM, own)), [12, 11].map(Size::gi));
}
