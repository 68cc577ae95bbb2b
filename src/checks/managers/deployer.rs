//! Finds out from an object's metadata which tool deploys the object.

use std::fmt;

use serde_json::Value;

use crate::checks::lookups::{CustomKind, CustomResource};
use crate::journal::pause::{SyncKind, SyncResource};
use crate::k8s::argo::Tracker;
use crate::k8s::body::{Body, owns_size};
use crate::k8s::json::Json;
use crate::k8s::meta::Meta;
use crate::k8s::{argo, marks};

pub(crate) const APPLICATION: CustomKind = CustomKind::of_sync(SyncKind::Application);

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Deployer {
    GitOps(GitOps),
    /// Helm deploys the object, in the release with this name.
    Helm(String),
    Apply,
    /// Some other field manager owns the size. An `Update` by an unknown one may have been a one-off create.
    Other {
        manager: String,
        deploys_again: bool,
    },
}

/// A tool that deploys continuously, with the custom resource that configures the deployment.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum GitOps {
    Argo(CustomResource),
    Flux(SyncResource),
}

impl Deployer {
    pub(crate) fn of(namespace: &str, object: &Value) -> Option<Self> {
        let meta = Meta::of(object);
        let flux = [SyncKind::HelmRelease, SyncKind::Kustomization].into_iter().find_map(|kind| {
            let label = |key: &str| meta.label(&format!("{}/{key}", CustomKind::of_sync(kind).group));
            let namespace = label("namespace").unwrap_or(namespace).to_owned();
            Some(GitOps::Flux(SyncResource { kind, namespace, name: label("name")?.to_owned() }))
        });
        let is_applied = meta.annotation(marks::LAST_APPLIED).is_some()
            || writers(object).any(|entry| entry["manager"] == "kubectl" && entry["operation"] == "Apply");
        (argo_application(&meta, object).or(flux).map(Self::GitOps))
            .or_else(|| Some(Self::Helm(meta.annotation("meta.helm.sh/release-name")?.to_owned())))
            .or_else(|| other(object))
            .or(is_applied.then_some(Self::Apply))
    }
}

/// The starts of the names under which deployment tools write, and the tools' own names.
const TOOLS: [(&str, &str); 8] = [
    ("HashiCorp", "Terraform"),
    ("Terraform", "Terraform"),
    ("pulumi", "Pulumi"),
    ("kapp", "kapp"),
    ("fleetagent", "Fleet"),
    ("tanka", "Tanka"),
    ("crossplane", "Crossplane"),
    ("provider-kubernetes", "Crossplane"),
];
/// The starts of the names of writers that keep no source of their own.
const NOT_DEPLOYERS: [&str; 4] = ["kubectl", "kube-controller-manager", "before-first-apply", "k9s"];

fn tool_of(manager: &str) -> Option<&'static str> {
    TOOLS.into_iter().find(|(start, _)| manager.starts_with(start)).map(|(_, tool)| tool)
}

fn other(object: &Value) -> Option<Deployer> {
    writers(object).filter(|entry| owns_size(entry) && !marks::is_own_entry(entry)).find_map(|entry| {
        let manager = entry
            .text("/manager")
            .filter(|name| !NOT_DEPLOYERS.iter().any(|start| name.starts_with(start)))?;
        Some(Deployer::Other {
            deploys_again: entry["operation"] == "Apply" || tool_of(&manager).is_some(),
            manager,
        })
    })
}

fn argo_application(meta: &Meta, object: &Value) -> Option<GitOps> {
    let has_written = writers(object)
        .any(|entry| entry.text("/manager").is_some_and(|manager| argo::is_field_manager(&manager)));
    let tracker = Tracker::of(meta).filter(|tracker| tracker.is_certain || has_written)?;
    let (namespace, name) = (tracker.namespace.map(str::to_owned), tracker.name.to_owned());
    Some(GitOps::Argo(CustomResource { custom: APPLICATION, namespace, name }))
}

fn writers(object: &Value) -> impl Iterator<Item = &Value> {
    object.managed_fields().iter()
}

impl GitOps {
    /// Returns the tool's name for `--ignore-manager`.
    pub(crate) fn name(&self) -> &'static str {
        match self {
            Self::Argo(_) => "argocd",
            Self::Flux(_) => "flux",
        }
    }
}

impl fmt::Display for GitOps {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Argo(application) => write!(f, "Argo CD ({application})"),
            Self::Flux(resource) => resource.fmt(f),
        }
    }
}

impl fmt::Display for Deployer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::GitOps(tool) => tool.fmt(f),
            Self::Helm(release) => write!(f, "Helm release {release:?}"),
            Self::Apply => f.write_str("kubectl apply"),
            Self::Other { manager, .. } => match tool_of(manager) {
                Some(tool) => f.write_str(tool),
                None => write!(f, "The field manager {manager:?}"),
            },
        }
    }
}
