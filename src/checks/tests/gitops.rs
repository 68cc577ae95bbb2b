use crate::checks::tests::*;

const SKIP: &str = "argocd.argoproj.io/skip-reconcile";

fn marked(field: &str, key: &str, value: &str) -> Value {
    json!({"metadata": {field: {key: value}}})
}

fn argo(mut application: Value) -> Case {
    application["metadata"]["namespace"] = "ops".into();
    let id = marked("annotations", "argocd.argoproj.io/tracking-id", "store:apps/StatefulSet:shop/db");
    Case::of(World::db(1).edit_set(id)).with("Application", "store", application)
}

fn automated() -> Value {
    json!({"spec": {"syncPolicy": {"automated": {}}}})
}

fn skipped() -> Value {
    let mut application = automated();
    application["metadata"]["annotations"][SKIP] = "true".into();
    application
}

fn flux_label() -> Value {
    marked("labels", "kustomize.toolkit.fluxcd.io/name", "store")
}

fn flux(spec: Value) -> Case {
    Case::of(World::db(1).edit_set(flux_label())).with("Kustomization", "store", json!({"spec": spec}))
}

fn unpatchable(case: Case) -> Case {
    case.forbidding(|lookup| matches!(lookup, Lookup::Patch(_)))
}

fn pauses(plan: &Plan) -> Vec<String> {
    plan.goal().unwrap().pauses.iter().map(|sync| format!("{}/{}", sync.namespace, sync.name)).collect()
}

#[test]
fn the_run_pauses_what_no_person_has_paused() {
    for application in [automated(), json!({}), retrying(automated()), retrying(skipped())] {
        let plan = argo(application).resize("20Gi");
        assert_says(&plan, &[], &["in namespace ops is paused meanwhile", "Commit 20Gi"]);
        assert_eq!(pauses(&plan), ["ops/store"]);
    }
    assert_eq!(pauses(&flux(json!({})).resize("20Gi")), ["shop/store"]);
    let untouched = [
        argo(skipped()),
        argo(automated()).claims_only(),
        argo(automated()).ignoring("argocd"),
        unpatchable(argo(json!({}))),
        flux(json!({"suspend": true})),
    ];
    for case in untouched {
        let plan = case.resize("20Gi");
        assert!(plan.blockers.is_empty() && pauses(&plan).is_empty(), "{}", shown(&plan));
    }
}

#[test]
fn another_operations_pause_is_joined_and_not_relied_on() {
    let mut application = skipped();
    application["metadata"]["annotations"]["kubectl-volume.io/paused"] =
        r#"{"workloads":["shop/statefulset/x"]}"#.into();
    assert_eq!(pauses(&argo(application.clone()).resize("20Gi")), ["ops/store"]);
    assert_says(&unpatchable(argo(application)).resize("20Gi"), &[Reason::GitOps], &["another operation"]);
}

#[test]
fn a_journal_cannot_have_another_teams_application_paused() {
    let mut other = automated();
    other["metadata"]["namespace"] = "ops".into();
    let case = argo(automated()).with("Application", "payroll", other);
    let mut plan = case.resize("20Gi");
    let mut journal = journal_of(&plan);
    let own = journal.goal.pauses.first().unwrap().clone();
    journal.goal.pauses.insert(crate::journal::pause::SyncResource { name: "payroll".into(), ..own });
    plan.work = crate::plan::Work::Resume(Box::new(journal));

    let plan = case.checked(&[plan]).remove(0);

    assert_eq!((reasons(&plan), pauses(&plan)), (vec![], vec!["ops/store".to_owned()]));
}

#[test]
fn helm_and_apply_only_get_a_warning() {
    let helm = World::db(1).edit_set(marked("annotations", "meta.helm.sh/release-name", "store"));
    assert_says(&Case::of(helm).resize("20Gi"), &[], &["Helm release \"store\"", "20Gi", "helm rollback"]);
    let applied = marked("annotations", "kubectl.kubernetes.io/last-applied-configuration", "{}");
    assert_says(&Case::of(World::db(1).edit_set(applied)).resize("20Gi"), &[], &["kubectl apply", "20Gi"]);
}

#[test]
fn an_argo_that_the_user_cannot_pause_blocks_the_swap_and_gets_the_steps_in_order() {
    let steps = [
        "This command cannot pause it",
        "data=20Gi --claims-only",
        "patch applications.argoproj.io/store",
        r#"skip-reconcile":"true"}},"operation":null,"spec":{"syncPolicy":{"automated":null}}}' -n ops"#,
        "commit 20Gi",
        "resize statefulset/db data=20Gi -n shop",
        r#"skip-reconcile":null"#,
        r#""automated":{}"#,
    ];
    assert_says(&unpatchable(argo(automated())).resize("20Gi"), &[Reason::GitOps], &steps);
    assert_says(&argo(automated()).claims_only().resize("20Gi"), &[], &["commit 20Gi", "data=20Gi -n shop"]);
    assert_eq!(argo(automated()).claims_only().resize("20Gi").warnings.len(), 1);
    assert_says(&argo(automated()).ignoring("argocd").resize("20Gi"), &[], &["to go ahead"]);
    assert_says(&unpatchable(argo(automated())).ignoring("flux").resize("20Gi"), &[Reason::GitOps], &[]);
}

#[test]
fn argo_is_paused_when_skipped_or_manual_and_idle() {
    assert_says(&argo(skipped()).resize("20Gi"), &[], &["Commit 20Gi", "Then unpause it"]);
    assert_says(&argo(json!({})).resize("20Gi"), &[], &["Commit 20Gi"]);
    assert_says(
        &argo(json!({"spec": {"syncPolicy": {"automated": {"enabled": false}}}})).resize("20Gi"),
        &[],
        &[],
    );
    let syncing = unpatchable(argo(json!({"operation": {"sync": {}}})));
    assert_says(&syncing.resize("20Gi"), &[Reason::GitOps], &["under way"]);
}

#[test]
fn every_printed_unpause_makes_argo_read_its_source_again() {
    let unreadable = argo(skipped()).forbidding(|q| matches!(q, Lookup::Resource(_)));
    for case in [argo(skipped()), unpatchable(argo(automated())), unreadable] {
        let page = shown(&case.resize("20Gi"));
        let unpause = page.lines().find(|line| line.contains(r#"skip-reconcile":null"#)).unwrap();
        assert!(unpause.contains(r#""argocd.argoproj.io/refresh":"normal""#), "{page}");
    }
}

fn retrying(mut application: Value) -> Value {
    application["operation"] = json!({"sync": {}});
    application["status"]["operationState"] =
        json!({"phase": "Running", "finishedAt": "2026-01-02T03:04:05Z"});
    application
}

#[test]
fn skip_reconcile_is_no_pause_while_a_retry_is_scheduled() {
    let plan = unpatchable(argo(retrying(skipped()))).resize("20Gi");
    assert_says(&plan, &[Reason::GitOps], &["due to be retried", r#""operation":null"#]);

    let mut cancelled = retrying(skipped());
    cancelled["operation"] = Value::Null;
    assert_says(&argo(cancelled).resize("20Gi"), &[], &[]);
}

fn with_options(options: &str) -> Value {
    marked("annotations", "argocd.argoproj.io/sync-options", options)
}

#[test]
fn argo_with_force_on_the_set_is_refused_even_when_paused() {
    let case = |options: &str| {
        let mut case = argo(skipped());
        case.world = case.world.edit_set(with_options(options));
        case
    };
    for options in ["Force=true", "Replace=true, Force=true"] {
        assert_says(
            &case(options).resize("20Gi"),
            &[Reason::GitOps],
            &["with force", "--ignore-manager=argocd"],
        );
        assert_says(&case(options).ignoring("argocd").resize("20Gi"), &[], &[]);
        assert_says(&case(options).claims_only().resize("20Gi"), &[], &["--ignore-manager=argocd"]);
    }
    assert_says(&case("Replace=true,Force=false").resize("20Gi"), &[], &[]);
}

#[test]
fn a_claim_that_argo_deploys_with_force_is_refused_without_reading_the_application() {
    let id =
        marked("annotations", "argocd.argoproj.io/tracking-id", "store:/PersistentVolumeClaim:shop/files");
    let case = |options: &str| {
        let world = World::default().claim("files", "10Gi").edit(CLAIM, "files", id.clone());
        Case::of(world.edit(CLAIM, "files", with_options(options)))
            .forbidding(|q| matches!(q, Lookup::Resource(_)))
    };
    let steps = ["pvc/files with force", "First pause", "commit 20Gi", "--ignore-manager=argocd", "refresh"];
    assert_says(&case("Force=true").resize_all(&["files"], "20Gi")[0], &[Reason::GitOps], &steps);
    assert_says(&case("Prune=false").resize_all(&["files"], "20Gi")[0], &[], &["Set 20Gi in its source"]);
}

#[test]
fn a_pause_under_an_application_set_counts_only_if_it_holds() {
    let generated = |mut application: Value, mut spec: Value| {
        let owner = json!({"apiVersion": "argoproj.io/v1alpha1", "kind": "ApplicationSet", "name": "all", "uid": "1"});
        (application["metadata"]["ownerReferences"], spec["template"]) = (json!([owner]), automated());
        argo(application).with("ApplicationSet", "all", json!({"spec": spec})).resize("20Gi")
    };
    let preserving = |key: &str| json!({"preservedFields": {"annotations": [key]}});
    let texts = [
        "applicationset/all can undo",
        &format!(r#"["team","{SKIP}","kubectl-volume.io/paused"]"#),
        "Then run",
    ];
    assert_says(&generated(skipped(), preserving("team")), &[Reason::GitOps], &texts);
    assert_says(&generated(skipped(), preserving(SKIP)), &[], &[]);
    assert_says(&generated(json!({}), json!({})), &[Reason::GitOps], &["can undo"]);
    let both = json!({"preservedFields": {"annotations": [SKIP, "kubectl-volume.io/paused"]}});
    assert_eq!(pauses(&generated(automated(), both)), ["ops/store"]);
    let ignoring = json!({"ignoreApplicationDifferences": [{"jsonPointers": ["/spec/syncPolicy"]}]});
    assert_says(&generated(json!({}), ignoring), &[], &[]);
}

#[test]
fn a_pause_that_cannot_be_seen_needs_the_users_word() {
    let unreadable = argo(skipped()).forbidding(|q| matches!(q, Lookup::Resource(_)));
    assert_says(
        &unreadable.resize("20Gi"),
        &[Reason::GitOps],
        &["may not read whether the sync is paused", "--ignore-manager=argocd"],
    );
    let namesake = argo(json!({"status": {"resources": [{"name": "web", "namespace": "shop"}]}}));
    assert_says(
        &namesake.resize("20Gi"),
        &[Reason::GitOps],
        &["not found in this cluster", "--ignore-manager=argocd"],
    );
}

#[test]
fn argo_is_told_from_labels_that_others_set_too() {
    let mut instance = marked("labels", "app.kubernetes.io/instance", "store");
    assert_clear(&Case::of(World::db(1).edit_set(instance.clone())).resize("20Gi"));
    instance["metadata"]["managedFields"] = json!([{"manager": "argocd-controller"}]);
    assert_says(
        &Case::of(World::db(1).edit_set(instance)).resize("20Gi"),
        &[Reason::GitOps],
        &["application/store"],
    );
    let copied =
        marked("annotations", "argocd.argoproj.io/tracking-id", "store:example.com/Thing:shop/other");
    assert_clear(&Case::of(World::db(1).edit_set(copied)).resize("20Gi"));
}

#[test]
fn flux_must_be_suspended() {
    let steps = ["--claims-only", r#"{"suspend":true}"#, "commit 20Gi", r#"{"suspend":false}"#];
    assert_says(&unpatchable(flux(json!({}))).resize("20Gi"), &[Reason::GitOps], &steps);
    assert_says(&flux(json!({"suspend": true})).resize("20Gi"), &[], &steps[3..]);
    let release = World::db(1).edit_set(marked("labels", "helm.toolkit.fluxcd.io/name", "store"));
    let plan = unpatchable(Case::of(release).with("HelmRelease", "store", json!({}))).resize("20Gi");
    assert_says(&plan, &[Reason::GitOps], &["patch helmreleases.helm.toolkit.fluxcd.io/store"]);
}

#[test]
fn flux_with_force_is_refused_even_when_suspended() {
    let forced = flux(json!({"suspend": true, "force": true}));
    assert_says(&forced.resize("20Gi"), &[Reason::GitOps], &["with force", "--ignore-manager=flux"]);

    let claim = |force: bool| {
        let world = World::default().claim("files", "10Gi").edit(CLAIM, "files", flux_label());
        Case::of(world)
            .with("Kustomization", "store", json!({"spec": {"force": force}}))
            .resize_all(&["files"], "20Gi")
    };
    assert_says(&claim(true)[0], &[Reason::GitOps], &["deploys pvc/files with force"]);
    assert_says(&claim(false)[0], &[], &["Set 20Gi in its source"]);
}

#[test]
fn a_resumed_swap_needs_the_pause_still_but_never_after_the_delete() {
    assert_says(&flux(json!({})).resume("20Gi", Intent::Finish), &[Reason::GitOps], &["--abort"]);
    assert_says(&flux(json!({"suspend": true})).resume("20Gi", Intent::Finish), &[], &[]);

    let mut case = flux(json!({}));
    let mut plan = case.draft("db", "20Gi");
    plan.work = crate::plan::Work::Resume(Box::new(journal_of(&plan)));
    case.world = case.world.edit_set(json!({"metadata": {"deletionTimestamp": "2026-01-02T03:04:05Z"}}));
    assert_clear(&case.checked(&[plan])[0]);
}

#[test]
fn the_steps_after_claims_only_get_past_a_flux_with_force() {
    let plan = flux(json!({"force": true})).claims_only().resize("20Gi");
    assert_says(&plan, &[], &["resize statefulset/db data=20Gi --ignore-manager=flux"]);
}

#[test]
fn any_other_owner_of_the_templates_is_told_to_change_its_source() {
    let written_by = |manager: &str, field: &str| {
        let entry = json!({"manager": manager, "operation": "Update", "fieldsV1": {"f:spec": {field: {}}}});
        Case::of(World::db(1).edit_set(json!({"metadata": {"managedFields": [entry]}}))).resize("20Gi")
    };
    for (manager, name) in [
        ("HashiCorp", "Terraform"),
        ("pulumi-kubernetes-1a2b3c4d", "Pulumi"),
        ("acme", "The field manager \"acme\""),
    ] {
        assert_says(&written_by(manager, "f:volumeClaimTemplates"), &[], &[name, "Set 20Gi"]);
    }
    for manager in ["kubectl-create", "kubectl-volume", "volume-plugin"] {
        assert_clear(&written_by(manager, "f:volumeClaimTemplates"));
    }
    assert_clear(&written_by("Reloader", "f:template"));
}

#[test]
fn a_server_side_diff_gets_the_option_that_it_needs() {
    let with = |options: &str| {
        shown(&argo(marked("annotations", "argocd.argoproj.io/compare-options", options)).resize("20Gi"))
    };
    assert!(with("ServerSideDiff=true").contains(r#""ServerSideDiff=true,IncludeMutationWebhook=true""#));
    assert!(!with("ServerSideDiff=true, IncludeMutationWebhook=true").contains("server-side diff"));
}

#[test]
fn a_swap_under_argo_is_refused_to_a_user_who_cannot_shield() {
    let case = argo(skipped()).forbidding(
        |lookup| matches!(lookup, Lookup::May(access) if access.kind == Kind::Pod && access.verb == "patch"),
    );
    assert_says(&case.resize("20Gi"), &[Reason::Permission], &["patch pods"]);
}
