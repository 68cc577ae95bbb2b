//! Argo CD's real application controller and repo server, with their default timing.

mod application;
mod network;

use std::{env, path::Path, process::Command, sync::OnceLock};

use anyhow::Result;
pub use application::Application;
use serde_json::{Value, json};

use crate::{
    Grant, Lab, Namespace, Version,
    binaries::{self, Package},
    eventually,
};

/// These ports are in a network that Argo CD has to itself.
const REDIS: u16 = 6379;
const REPO_SERVER: u16 = 8081;

/// How Argo CD marks the objects of an Application.
#[derive(Clone, Copy, Debug)]
pub enum Tracking {
    /// The default since Argo CD 3.0.
    Annotation,
    /// The label `app.kubernetes.io/instance`, which was the default before.
    Label,
}

/// A lab with Argo CD in it. It is not the shared lab, because Argo CD watches every object.
pub struct ArgoCd {
    /// The namespace `argocd`, which holds the Applications.
    home: Namespace,
}

impl ArgoCd {
    /// This process's Argo CD with that tracking, started on first use. It needs Linux and root.
    pub fn shared(tracking: Tracking) -> &'static Self {
        static STARTED: [OnceLock<Result<ArgoCd>>; 2] = [OnceLock::new(), OnceLock::new()];
        let started = STARTED[tracking as usize].get_or_init(|| Self::start(tracking));
        started.as_ref().unwrap_or_else(|error| panic!("cannot start Argo CD: {error:#}"))
    }

    pub fn lab(&self) -> &Lab {
        self.home.lab()
    }

    fn start(tracking: Tracking) -> Result<Self> {
        let programs = binaries::locate(Package::ArgoCd)?;
        let home = Lab::start(Version::from_env()?)?.namespace("argocd");
        install(&home, tracking);
        let user = home.user(&[Grant::ClusterWide("cluster-admin")]);
        let keeper = &home.lab().0.plane.keeper;
        network::within_private(home.lab(), || {
            let mut redis = Command::new(programs.join("redis-server"));
            redis.current_dir(home.home()).args(["--bind", "127.0.0.1", "--save", ""]);
            keeper.spawn("redis", redis.args(["--port", &REDIS.to_string()]))?;
            network::await_port(keeper, REDIS)?;

            let mut server = component(&programs, &home, user.kubeconfig(), "argocd-repo-server");
            server.args(["--address=127.0.0.1", "--metrics-address=127.0.0.1"]);
            keeper.spawn("argocd-repo-server", server.arg(format!("--port={REPO_SERVER}")))?;
            network::await_port(keeper, REPO_SERVER)?;

            let name = "argocd-application-controller";
            let mut controller = component(&programs, &home, user.kubeconfig(), name);
            keeper.spawn(name, controller.arg(format!("--repo-server=127.0.0.1:{REPO_SERVER}")))
        })?;
        Ok(Self { home })
    }
}

fn component(programs: &Path, home: &Namespace, kubeconfig: &Path, name: &str) -> Command {
    let mut command = Command::new(programs.join("argocd"));
    command.current_dir(home.home()).env_clear().env("PATH", env::var_os("PATH").unwrap_or_default());
    command.env("HOME", home.home()).env("TMPDIR", home.home()).env("KUBECONFIG", kubeconfig);
    // With the fake, the destination `https://kubernetes.default.svc` means the kubeconfig's cluster.
    command.env("ARGOCD_FAKE_IN_CLUSTER", "true").env("ARGOCD_GPG_ENABLED", "false");
    command.env("ARGOCD_BINARY_NAME", name).args([&format!("--redis=127.0.0.1:{REDIS}"), "--logformat=text"]);
    command
}

fn install(home: &Namespace, tracking: Tracking) {
    for kind in ["Application", "AppProject"] {
        home.create(definition(kind));
    }
    let metadata = |name: &str| json!({"name": name, "labels": {"app.kubernetes.io/part-of": "argocd"}});
    let settings = json!({"application.resourceTrackingMethod": format!("{tracking:?}").to_lowercase()});
    home.create(
        json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata("argocd-cm"), "data": settings}),
    );
    home.create(json!({
        "apiVersion": "v1",
        "kind": "Secret",
        "metadata": metadata("argocd-secret"),
        "stringData": {"server.secretkey": "lab"},
    }));
    let project = json!({
        "apiVersion": "argoproj.io/v1alpha1",
        "kind": "AppProject",
        "metadata": {"name": "default"},
        "spec": {"sourceRepos": ["*"], "destinations": [{"server": "*", "namespace": "*"}]},
    });
    eventually("Argo CD's kinds are served", || home.try_create(project.clone()).is_ok());
}

/// Like Argo CD's own definitions, this one has no status subresource.
fn definition(kind: &str) -> Value {
    let plural = format!("{}s", kind.to_lowercase());
    let schema = json!({"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}});
    json!({
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": format!("{plural}.argoproj.io")},
        "spec": {
            "group": "argoproj.io",
            "scope": "Namespaced",
            "names": {"kind": kind, "plural": plural},
            "versions": [{"name": "v1alpha1", "served": true, "storage": true, "schema": schema}],
        },
    })
}
