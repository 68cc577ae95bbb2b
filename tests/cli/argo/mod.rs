//! The plugin beside the real Argo CD, with its default timing. These tests need root, so all are ignored.
//! `.ci/run` runs those outside `slow`.

mod force;

use lab::{Application, ArgoCd, Tracking};
use serde_json::{Value, json};

use crate::support::*;

const SYNC_OPTIONS: &str = "argocd.argoproj.io/sync-options";

/// The set `db`, whose claims are deleted with it.
fn set_of(size: &str) -> Value {
    let mut set = fragile_db(1, "standard").manifest();
    let template = &mut set["spec"]["volumeClaimTemplates"][0];
    // Without these, a server-side apply leaves the Application OutOfSync.
    (template["apiVersion"], template["kind"]) = (json!("v1"), json!("PersistentVolumeClaim"));
    template["spec"]["resources"]["requests"]["storage"] = json!(size);
    set
}

/// The claim `files`, and a Deployment that mounts it.
fn declared(size: &str, class: &str) -> [Value; 2] {
    let mut files = claim("files", class);
    files["spec"]["resources"]["requests"]["storage"] = json!(size);
    [files, deployment(mounting(&["files"]))]
}

fn forced(mut manifest: Value) -> Value {
    manifest["metadata"]["annotations"][SYNC_OPTIONS] = json!("Force=true");
    manifest
}

fn deployed(hint: &str, manifests: &[Value]) -> Application {
    let app = ArgoCd::shared(Tracking::Annotation).deploy(hint, manifests, |_| {});
    app.await_synced();
    app
}

/// Runs the suggested command that follows the words `purpose`.
#[track_caller]
fn follow_advice(app: &Application, output: &Output, purpose: &str) {
    let (_, rest) = output.stdout.split_once(purpose).unwrap_or_else(|| panic!("no {purpose:?}:\n{output}"));
    paste(&app.ns, rest.lines().find(|line| line.starts_with("    kubectl ")).unwrap().trim_start());
}

/// The Application syncs by itself as it did at first, and has no trace of a pause.
#[track_caller]
fn assert_unpaused(app: &Application) {
    let object = app.get();
    assert_eq!(object["spec"]["syncPolicy"]["automated"], json!({"prune": true, "selfHeal": true}));
    let annotations = object["metadata"]["annotations"].to_string();
    assert!(
        !annotations.contains("skip-reconcile") && !annotations.contains("kubectl-volume"),
        "{annotations}"
    );
}
