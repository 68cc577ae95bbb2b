//! The API server's answers to dry runs, as data for the planner.

use std::collections::BTreeMap;

use serde_json::Value;

use crate::journal::swap::Dependent;
use crate::k8s::kind::Kind;
use crate::k8s::size::Size;

/// The object as it would be stored, or the server's reason for refusing.
/// The value is null if the server accepted the request and there is no object to show.
pub(crate) type DryRunAnswer = Result<Value, String>;

#[derive(Clone, Debug, Default)]
pub(crate) struct DryRunResults {
    /// The answers to the storage request patches, by claim name.
    pub requests: BTreeMap<String, DryRunAnswer>,
    /// The answers to the patches of labels, annotations and attributes classes, by claim name.
    pub edits: BTreeMap<String, DryRunAnswer>,
    /// The server's reason for each new object that it would refuse.
    pub refused_creations: Vec<(Kind, String)>,
    pub template: Option<TemplateDryRun>,
    pub pod_stops: Vec<PodStopDryRun>,
}

#[derive(Clone, Debug)]
pub(crate) enum TemplateDryRun {
    InPlace,
    Swap(Box<SwapDryRun>),
}

#[derive(Clone, Debug)]
pub(crate) struct SwapDryRun {
    /// The interim StatefulSet, which was the body of both creates.
    pub interim: Value,
    pub marked: DryRunAnswer,
    pub deleted: DryRunAnswer,
    pub created: DryRunAnswer,
    /// The answer to creating the StatefulSet under another name.
    pub twin: DryRunAnswer,
    /// One claim that the set owns, and the answer to giving it another set as its owner.
    pub owner_change: Option<(String, DryRunAnswer)>,
    pub dependents: Vec<Dependent>,
    /// Kinds in which the caller may not look for dependents.
    pub unsearched: Vec<String>,
}

#[derive(Clone, Debug)]
pub(crate) struct PodStopDryRun {
    /// Each pod's name, and the answer to its eviction.
    pub evictions: Vec<(String, DryRunAnswer)>,
    pub rebinds: Vec<RebindDryRun>,
}

#[derive(Clone, Debug)]
pub(crate) struct RebindDryRun {
    pub claim: String,
    /// The size that quotas count for the old claim.
    pub charge: Size,
    pub retained: DryRunAnswer,
    pub deleted: DryRunAnswer,
    /// The new claim, and the answer to creating it under another name.
    pub body: Value,
    pub twin: DryRunAnswer,
}
