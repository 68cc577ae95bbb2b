//! The GitOps resources that an operation pauses.
//!
//! The journal only names them. What a pause has changed is stored on the resource itself, where nobody can
//! forge it who may only write a ConfigMap.

use std::fmt;

use serde::{Deserialize, Serialize};

/// The custom resource through which Argo CD or Flux deploys a workload.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct SyncResource {
    pub kind: SyncKind,
    pub namespace: String,
    pub name: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) enum SyncKind {
    Application,
    Kustomization,
    HelmRelease,
}

impl fmt::Display for SyncResource {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let name = &self.name;
        match self.kind {
            SyncKind::Application => write!(f, "Argo CD (application/{name})"),
            SyncKind::Kustomization => write!(f, "Flux (kustomization/{name})"),
            SyncKind::HelmRelease => write!(f, "Flux (helmrelease/{name})"),
        }
    }
}
