//! The parts of a journal that only `apply` understands.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::diagnose::claim_edit::ClaimEdit;
use crate::journal::job_fields::JobField;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub(crate) struct ApplyGoal {
    /// The flags that named the manifests.
    pub input: Vec<String>,
    /// A digest of the manifest, which recognises the same command while the set is absent.
    pub digest: String,
    /// What the existing claims follow, by template name.
    pub claim_edits: BTreeMap<String, ClaimEdit>,
    pub replaces_pods: bool,
}

impl JobField for ApplyGoal {
    const KEY: &'static str = "apply";
}

/// Why the attributes class is being taken back, once a claim has failed to get it.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Rejection(pub Option<String>);

impl JobField for Rejection {
    const KEY: &'static str = "rejection";
}
