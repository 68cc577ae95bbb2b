//! The plugin beside the real Argo CD, with its default timing. These tests need root, so all are ignored.
//! `.ci/run` runs those outside `slow`.

mod force;
mod guide;
mod one_command;
mod reports;
mod slow;

use std::collections::HashSet;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use lab::{Application, ArgoCd, History, Tracking, Verdict};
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
        !annotations.contains("skip-reconcile") && !annotations.contains("kubectl-volume.io"),
        "{annotations}"
    );
}

/// Runs the command, and asks for a sync before each of its writes to a workload, a claim or a volume.
#[track_caller]
fn with_forced_syncs(app: &Application, line: &str) -> Output {
    let (synced, tried) = (app.clone(), Mutex::new(HashSet::new()));
    let (output, _) = disturbed(&app.ns, line, move |request, _| {
        let is_own =
            ["/leases", "/configmaps", "/events", "/applications"].iter().any(|it| request.path.contains(it));
        let change =
            format!("{request} {} {}", request.body["spec"], request.body["metadata"]["annotations"]);
        if request.is_write() && !is_own && tried.lock().unwrap().insert(change) {
            synced.request_sync();
            // An Application that is not paused starts a sync within this time.
            std::thread::sleep(Duration::from_millis(300));
        }
        Verdict::Forward
    });
    output
}

/// Each claim and StatefulSet was created by the run, or before it.
#[track_caller]
fn assert_argo_created_nothing(before: &[Value], history: &History) {
    for object in history.versions().iter().filter(|it| before.iter().all(|old| uid(old) != uid(it))) {
        let first = history.versions().into_iter().find(|it| uid(it) == uid(object)).unwrap();
        let writers = first["metadata"]["managedFields"].to_string();
        assert!(writers.contains("volume-plugin"), "{first:#}");
    }
}

/// Waits until `status` reports a problem with these words.
#[track_caller]
fn await_finding(app: &Application, words: &str) -> Output {
    let deadline = Instant::now() + Duration::from_secs(120);
    loop {
        let status = volume(&app.ns, "status --problems");
        if status.stdout.contains(words) {
            return status.exits(3);
        }
        assert!(Instant::now() < deadline, "{words:?} is missing from:\n{status}\n{:#}", app.get()["status"]);
        std::thread::sleep(Duration::from_millis(500));
    }
}
