//! The API server's answers to dry runs, as data for the planner.

use std::collections::BTreeMap;

use serde_json::Value;

use super::journal::swap::Dependent;
use super::kind::Kind;
use super::size::Size;

/// The object as it would be stored, or the server's reason for refusing. Null if it had no
/// objection and nothing to show.
pub type Verdict = Result<Value, String>;

#[derive(Clone, Debug, Default)]
pub struct Rehearsal {
    /// By claim name.
    pub requests: BTreeMap<String, Verdict>,
    pub template: Option<TemplateRehearsal>,
    pub outages: Vec<OutageRehearsal>,
}

#[derive(Clone, Debug)]
pub enum TemplateRehearsal {
    InPlace,
    Swap(Box<SwapRehearsal>),
}

#[derive(Clone, Debug)]
pub struct SwapRehearsal {
    /// The body that both creates sent.
    pub interim: Value,
    pub marked: Verdict,
    pub deleted: Verdict,
    pub created: Verdict,
    /// The create under another name.
    pub twin: Verdict,
    pub dependents: Vec<Dependent>,
    /// Kinds in which the caller may not look for dependents.
    pub unsearched: Vec<Kind>,
}

#[derive(Clone, Debug)]
pub struct OutageRehearsal {
    /// With the pod's name.
    pub eviction: Option<(String, Verdict)>,
    pub rebinds: Vec<RebindRehearsal>,
}

#[derive(Clone, Debug)]
pub struct RebindRehearsal {
    pub claim: String,
    /// What quotas count for the old claim.
    pub charge: Size,
    pub retained: Verdict,
    pub deleted: Verdict,
    /// The new claim, and the answer to creating it under another name.
    pub body: Value,
    pub twin: Verdict,
}
