//! An Application, with its git repository and the namespace that it deploys to.

use std::{fs, path::PathBuf, time::Instant};

use serde_json::{Value, json};

use super::ArgoCd;
use crate::{Namespace, api::Object, eventually};

const REFRESH: &str = "argocd.argoproj.io/refresh";

/// It has the name of its namespace. Clones are the same Application.
#[derive(Clone)]
pub struct Application {
    pub ns: Namespace,
    home: Namespace,
}

impl ArgoCd {
    /// Commits the manifests, and creates an Application that syncs, prunes and heals by itself.
    /// `tweak` can change the Application first. Returns once its first sync has succeeded.
    pub fn deploy(&self, hint: &str, manifests: &[Value], tweak: impl FnOnce(&mut Value)) -> Application {
        let app = Application { ns: self.lab().namespace(hint), home: self.home.clone() };
        app.git(&["init", "--initial-branch=main"]);
        app.commit(manifests);
        let repository = format!("file://{}", app.repository().display());
        let mut object = json!({
            "apiVersion": "argoproj.io/v1alpha1",
            "kind": "Application",
            "metadata": {"name": app.ns.name()},
            "spec": {
                "project": "default",
                "source": {"repoURL": repository, "path": ".", "targetRevision": "main"},
                "destination": {"server": "https://kubernetes.default.svc", "namespace": app.ns.name()},
                "syncPolicy": {"automated": {"prune": true, "selfHeal": true}},
            },
        });
        tweak(&mut object);
        eventually("the Application is created", || self.home.try_create(object.clone()).is_ok());
        app.wait_until("has been synced", |app| app["status"]["operationState"]["phase"] == "Succeeded");
        app
    }
}

impl Application {
    /// The working tree of its repository, in which `manifests.yaml` holds all the manifests.
    pub fn repository(&self) -> PathBuf {
        self.ns.home().join("repository")
    }

    /// Replaces the manifests. Argo CD notices that only after minutes, or at [`Self::refresh`].
    pub fn commit(&self, manifests: &[Value]) {
        let text: String = manifests.iter().map(|manifest| format!("---\n{manifest:#}\n")).collect();
        fs::write(self.repository().join("manifests.yaml"), text).expect("the repository can be written");
        self.git(&["add", "."]);
        self.git(&["-c", "user.name=lab", "-c", "user.email=lab@lab.test", "commit", "--message=Deploy"]);
    }

    /// Makes Argo CD look at the repository now, as a git host's webhook does.
    pub fn refresh(&self) {
        self.patch(json!({"metadata": {"annotations": {REFRESH: "normal"}}}));
        let start = Instant::now();
        eventually("the Application is refreshed", || {
            let is_refreshed = self.get()["metadata"]["annotations"][REFRESH].is_null();
            // A busy controller can miss a request that arrives during its own write, until the next change.
            let reminders = start.elapsed().as_secs() / 5;
            if !is_refreshed && reminders > 0 {
                self.patch(
                    json!({"metadata": {"annotations": {"lab.test/reminders": reminders.to_string()}}}),
                );
            }
            is_refreshed
        });
    }

    /// Asks for a sync with pruning, as the Sync button does: not while another sync is open.
    pub fn request_sync(&self) {
        let app = self.get();
        if app["operation"].is_null() {
            let metadata = json!({"resourceVersion": app["metadata"]["resourceVersion"]});
            let operation =
                json!({"sync": {"prune": true, "syncOptions": app["spec"]["syncPolicy"]["syncOptions"]}});
            let patch =
                json!({"metadata": metadata, "operation": operation, "status": {"operationState": null}});
            if self.home.try_patch("Application", self.ns.name(), patch).is_err_and(|it| it.is_conflict()) {
                self.request_sync();
            }
        }
    }

    pub fn get(&self) -> Value {
        self.home.get("Application", self.ns.name())
    }

    pub fn patch(&self, patch: Value) {
        self.home.patch("Application", self.ns.name(), patch);
    }

    #[track_caller]
    pub fn wait_until(&self, what: &str, holds: impl Fn(&Value) -> bool) -> Value {
        self.home.wait_for("Application", self.ns.name(), what, holds)
    }

    /// Waits until it is Synced and Healthy at the last commit, with no sync open.
    #[track_caller]
    pub fn await_synced(&self) {
        let head = self.git(&["rev-parse", "HEAD"]);
        self.wait_until("is Synced and Healthy", |app| {
            let status = &app["status"];
            status["sync"]["status"] == "Synced"
                && status["sync"]["revision"].text() == head.trim()
                && status["health"]["status"] == "Healthy"
                && app["operation"].is_null()
                && app["metadata"]["annotations"][REFRESH].is_null()
        });
    }

    /// Waits until a sync has failed, and is due to be retried.
    #[track_caller]
    pub fn await_retry(&self) -> Value {
        self.wait_until("awaits a retry", |app| {
            let state = &app["status"]["operationState"];
            state["phase"] == "Running" && !state["finishedAt"].is_null()
        })
    }

    fn git(&self, args: &[&str]) -> String {
        fs::create_dir_all(self.repository()).expect("the repository can be made");
        let output = self.ns.command("git").current_dir(self.repository()).args(args).output();
        let output = output.expect("git is installed");
        assert!(output.status.success(), "git {args:?}: {}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8_lossy(&output.stdout).into_owned()
    }
}
