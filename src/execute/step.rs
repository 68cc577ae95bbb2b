//! The writes that the engine can decide on. Each can be repeated, and names what it relied on.

use std::fmt;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use serde_json::Value;

use crate::model::journal::swap::Dependent;
use crate::model::kind::Kind;
use crate::model::meta::Seen;
use crate::model::note::{counted, listing};
use crate::model::size::Size;

#[derive(Clone, Debug, PartialEq)]
pub enum Step {
    SetRequest {
        claim: Seen,
        size: Size,
    },
    /// Changes an annotation, which makes the kubelet look at the pod's claims at once.
    Wake {
        pod: Seen,
        token: String,
    },
    Unwake {
        pod: Seen,
    },
    /// Writes nothing but the journal: repeats the dry runs, and notes the original values.
    BeginSwap {
        set: Seen,
    },
    MarkSet {
        set: Seen,
        patch: Value,
    },
    UpdateTemplates {
        set: Seen,
        patch: Value,
    },
    /// Takes the set off a claim's owners, which puts the claim beyond the garbage collector.
    Disown {
        claim: Seen,
        remaining: Vec<OwnerReference>,
    },
    /// Deletes the set and orphans what it owns.
    DeleteSet {
        set: Seen,
    },
    CreateSet {
        name: String,
        body: Value,
    },
    RestoreSpec {
        set: Seen,
        fields: Vec<(&'static str, Value)>,
    },
    HandOver {
        set: Seen,
        dependents: Vec<Dependent>,
    },
    /// The last write to a set, since any later one would enter `managedFields` again.
    UnmarkSet {
        set: Seen,
        managed_fields: Vec<Value>,
    },
}

impl Step {
    /// The object to read when the outcome of the write is in doubt.
    pub fn object(&self) -> (Kind, &str) {
        match self {
            Self::SetRequest { claim, .. } | Self::Disown { claim, .. } => {
                (Kind::PersistentVolumeClaim, &claim.name)
            }
            Self::Wake { pod, .. } | Self::Unwake { pod } => (Kind::Pod, &pod.name),
            Self::CreateSet { name, .. } => (Kind::StatefulSet, name),
            Self::BeginSwap { set }
            | Self::MarkSet { set, .. }
            | Self::UpdateTemplates { set, .. }
            | Self::DeleteSet { set }
            | Self::RestoreSpec { set, .. }
            | Self::HandOver { set, .. }
            | Self::UnmarkSet { set, .. } => (Kind::StatefulSet, &set.name),
        }
    }

    /// It ends an absence, so nothing holds it up: no lost lease, unwritable journal or refusal.
    pub fn is_vital(&self) -> bool {
        matches!(self, Self::CreateSet { .. })
    }

    /// Bookkeeping that the user need not be told about.
    pub fn is_quiet(&self) -> bool {
        match self {
            Self::Unwake { .. } | Self::BeginSwap { .. } | Self::Disown { .. } | Self::UnmarkSet { .. } => {
                true
            }
            Self::MarkSet { patch, .. } => patch.get("spec").is_none(),
            Self::HandOver { dependents, .. } => dependents.is_empty(),
            _ => false,
        }
    }
}

impl fmt::Display for Step {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (kind, name) = self.object();
        write!(f, "{kind}/{name}: ")?;
        match self {
            Self::SetRequest { size, .. } => write!(f, "requested {size}"),
            Self::Wake { .. } => f.write_str("woke its kubelet"),
            Self::Unwake { .. } => f.write_str("removed the wake annotation"),
            Self::BeginSwap { .. } => f.write_str("checked that it can be changed"),
            Self::MarkSet { .. } => f.write_str("set to retain its claims"),
            Self::UpdateTemplates { .. } => f.write_str("updated in place"),
            Self::Disown { .. } => f.write_str("released from its owner"),
            Self::DeleteSet { .. } => f.write_str("deleted, leaving its pods and claims"),
            Self::CreateSet { .. } => f.write_str("created with the new template"),
            Self::RestoreSpec { fields, .. } => {
                write!(f, "restored {}", listing(fields.iter().map(|(name, _)| name)))
            }
            Self::HandOver { dependents, .. } => {
                write!(f, "owns {} again", counted(dependents.len(), "object"))
            }
            Self::UnmarkSet { .. } => f.write_str("restored its field managers"),
        }
    }
}
