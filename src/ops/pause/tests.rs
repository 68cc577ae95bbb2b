use super::*;
use crate::k8s::json::Json;
use crate::k8s::target::Target;

const ARGO: SyncKind = SyncKind::Application;
const FLUX: SyncKind = SyncKind::Kustomization;

fn set(name: &str) -> Workload {
    Workload::new("shop", Target::set(name))
}

/// Applies a JSON merge patch.
fn merge(object: &mut Value, patch: &Value) {
    let Some(fields) = patch.as_object() else { return *object = patch.clone() };
    if !object.is_object() {
        *object = json!({});
    }
    for (key, value) in fields {
        if value.is_null() {
            crate::k8s::json::remove(object, "", &[key]);
        } else {
            merge(&mut object[key], value);
        }
    }
}

fn paused(kind: SyncKind, mut resource: Value, name: &str) -> Value {
    let Hold::Patch(patch) = hold(kind, &resource, &set(name)) else { panic!("no patch for {resource}") };
    merge(&mut resource, &patch);
    assert_eq!(hold(kind, &resource, &set(name)), Hold::Holds);
    resource
}

fn released(kind: SyncKind, mut resource: Value, name: &str) -> Value {
    let patch = release(kind, &resource, &set(name)).unwrap();
    merge(&mut resource, &patch);
    assert_eq!(release(kind, &resource, &set(name)), None);
    resource
}

fn automated() -> Value {
    json!({"spec": {"syncPolicy": {"automated": {"prune": true}}}})
}

fn syncing(state: Value) -> Value {
    let mut application = automated();
    merge(&mut application, &json!({"operation": {"sync": {}}, "status": {"operationState": state}}));
    application
}

fn retrying() -> Value {
    syncing(json!({"phase": "Running", "finishedAt": "2026-01-02T03:04:05Z"}))
}

#[test]
fn a_pause_leaves_a_queued_retry_or_refresh_nothing_to_do_and_the_sync_is_made_up_for() {
    let held = paused(ARGO, retrying(), "db");
    let application = Application::of(&held);
    assert!(application.is_skipped() && application.automated().is_none() && held["operation"].is_null());

    let refresh = json!({"annotations": {"argocd.argoproj.io/refresh": "normal"}});
    let expected = json!({"metadata": refresh, "spec": automated()["spec"], "status": {}});
    assert_eq!(released(ARGO, held, "db"), expected);
}

#[test]
fn a_sync_that_has_not_failed_is_waited_for() {
    for state in [Value::Null, json!({"phase": "Running"}), json!({"phase": "Terminating"})] {
        assert_eq!(hold(ARGO, &syncing(state), &set("db")), Hold::AwaitSync);
    }
}

#[test]
fn a_sync_that_begins_during_the_pause_is_ended() {
    for state in [Value::Null, json!({"phase": "Running"})] {
        let mut held = paused(ARGO, automated(), "db");
        merge(&mut held, &json!({"operation": {"sync": {}}, "status": {"operationState": state}}));
        let stage = Application::of(&paused(ARGO, held, "db")).sync_stage();
        assert_eq!(stage, if state.is_null() { SyncStage::Idle } else { SyncStage::Terminating });
    }
}

#[test]
fn a_sync_that_failed_for_another_reason_is_not_started_again() {
    let mut application = automated();
    application["status"] = json!({"operationState": {"phase": "Failed"}});
    let after = released(ARGO, paused(ARGO, application.clone(), "db"), "db");
    assert_eq!(after["status"], application["status"]);
}

#[test]
fn the_last_workload_ends_a_shared_pause() {
    for (kind, resource) in [(ARGO, automated()), (FLUX, json!({"spec": {"suspend": false}}))] {
        let both = paused(kind, paused(kind, resource.clone(), "db"), "cache");
        assert_eq!(release(kind, &both, &set("other")), None);
        let one = released(kind, both, "db");
        assert_eq!(hold(kind, &one, &set("cache")), Hold::Holds);
        assert_eq!(released(kind, one, "cache")["spec"], resource["spec"]);
    }
}

#[test]
fn a_persons_pause_stays() {
    let mut skipped = retrying();
    merge(&mut skipped, &patches::annotation(SKIP_RECONCILE, Some("true")));
    let after = released(ARGO, paused(ARGO, skipped, "db"), "db");
    assert!(Application::of(&after).is_skipped());
    assert_eq!(after["spec"], automated()["spec"]);

    assert!(released(FLUX, paused(FLUX, flux::suspend(true), "db"), "db").flag("/spec/suspend"));
}

#[test]
fn a_mark_that_a_person_has_overruled_keeps_nothing_paused() {
    let mut overruled = paused(ARGO, automated(), "gone");
    merge(&mut overruled, &patches::annotation(SKIP_RECONCILE, None));
    let after = released(ARGO, paused(ARGO, overruled, "db"), "db");
    assert!(!Application::of(&after).is_skipped());
    assert_eq!(after["spec"], automated()["spec"]);
}

#[test]
fn flux_is_waited_for_until_it_only_checks_health() {
    let with = |conditions: Value| {
        let mut held = paused(FLUX, json!({}), "db");
        held["status"]["conditions"] = conditions;
        hold(FLUX, &held, &set("db"))
    };
    let condition = |kind: &str, reason: &str| json!({"type": kind, "reason": reason});
    assert_eq!(with(json!([condition("Reconciling", "Progressing")])), Hold::AwaitSync);
    assert_eq!(with(json!([condition("Reconciling", "ProgressingWithRetry")])), Hold::Holds);
    let checking = json!([condition("Reconciling", "Progressing"), condition("Healthy", "Progressing")]);
    assert_eq!(with(checking), Hold::Holds);
}
