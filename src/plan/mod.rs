//! Planning turns an inventory and a request into a plan. The functions are pure: no I/O and no clock.

pub(crate) mod consents;
pub(crate) mod dry_run_results;
pub(crate) mod effect;
pub(crate) mod id;
pub(crate) mod inventory;
pub(crate) mod job;
pub(crate) mod migration;
pub(crate) mod next;
pub(crate) mod outcome;
pub(crate) mod reason;
pub(crate) mod step;
pub(crate) mod waits;

use serde::Serialize;
use serde_json::Value;

use self::reason::Reason;
use crate::journal::Journal;
use crate::journal::goal::Goal;
use crate::k8s::meta::ObjectVersion;
use crate::k8s::parked::{Disposal, Parked};
use crate::k8s::size::Size;
use crate::k8s::target::Workload;
use crate::text::note::Note;

/// The title of a plan until it gets work or a blocker.
pub(crate) const NOTHING_TO_DO: &str = "nothing to do";

/// The proposed work on one workload, and everything that the user should know first.
#[derive(Clone, Debug)]
pub(crate) struct Plan {
    pub workload: Workload,
    /// A summary of the work, such as `grow "data" from 10Gi to 20Gi`.
    pub title: String,
    pub work: Work,
    /// The problems that were found, one paragraph each.
    pub findings: Vec<String>,
    pub rows: Vec<Row>,
    pub diff: Option<Diff>,
    /// The consequences of the plan, in short sentences.
    pub facts: Vec<String>,
    pub warnings: Vec<Note>,
    /// The warnings about the workload's source, which are said again at the end of the run.
    pub reminders: Vec<Note>,
    /// The plan comes from the manifests that are about to be deployed, so the source needs no change.
    pub is_from_source: bool,
    pub blockers: Vec<Blocker>,
    pub not_checked: Vec<String>,
    /// The journal that existed at planning time, which must still exist when the run starts.
    pub record: Option<ObjectVersion>,
    /// The StatefulSet's spec, which must be the same when the run starts.
    pub set_spec: Option<Value>,
}

#[derive(Clone, Debug)]
pub(crate) enum Work {
    Nothing,
    Start(Box<Goal>),
    Resume(Box<Journal>),
    Abort(Box<Journal>),
    Prune {
        volume: ObjectVersion,
        mark: Box<Parked>,
        disposal: Disposal,
        /// An earlier run has handed the volume to its provisioner already.
        is_under_way: bool,
    },
}

#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Row {
    pub claim: String,
    pub pod: Option<String>,
    /// The claim's capacity, or `None` while the claim is unbound or missing.
    pub capacity: Option<Size>,
    /// The claim's new size, or `None` if the claim is not changed.
    pub new_size: Option<Size>,
    pub note: String,
}

/// Part of an object, before and after the change.
#[derive(Clone, Debug)]
pub(crate) struct Diff {
    pub heading: String,
    pub before: Value,
    pub after: Value,
}

#[derive(Clone, Debug)]
pub(crate) struct Blocker {
    pub reason: Reason,
    pub note: Note,
}

/// The request makes no sense for this workload.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub(crate) struct UsageError(pub String);

impl Plan {
    pub(crate) fn new(workload: &Workload, title: impl Into<String>) -> Self {
        Self {
            workload: workload.clone(),
            title: title.into(),
            work: Work::Nothing,
            findings: Vec::new(),
            rows: Vec::new(),
            diff: None,
            facts: Vec::new(),
            warnings: Vec::new(),
            reminders: Vec::new(),
            is_from_source: false,
            blockers: Vec::new(),
            not_checked: Vec::new(),
            record: None,
            set_spec: None,
        }
    }

    pub(crate) fn block(&mut self, reason: Reason, note: impl Into<Note>) {
        if self.title == NOTHING_TO_DO {
            self.title = "cannot go ahead".into();
        }
        self.blockers.push(Blocker { reason, note: note.into() });
    }

    /// Several claims often have the same obstacle, which the user should read once.
    pub(crate) fn block_once(&mut self, reason: Reason, note: Note) {
        if self.blockers.iter().all(|known| known.note != note) {
            self.block(reason, note);
        }
    }

    pub(crate) fn is_blocked_for(&self, reason: Reason) -> bool {
        self.blockers.iter().any(|blocker| blocker.reason == reason)
    }

    pub(crate) fn warn(&mut self, note: impl Into<Note>) {
        self.warnings.push(note.into());
    }

    pub(crate) fn remind(&mut self, note: Note) {
        if !self.is_from_source {
            self.warnings.push(note.clone());
            self.reminders.push(note);
        }
    }

    pub(crate) fn has_work(&self) -> bool {
        !matches!(self.work, Work::Nothing)
    }

    /// Whether the plan has no work and nothing to report, so that a search need not list it.
    pub(crate) fn has_nothing_to_say(&self) -> bool {
        !self.has_work() && self.blockers.is_empty() && self.warnings.is_empty() && self.findings.is_empty()
    }

    pub(crate) fn goal(&self) -> Option<&Goal> {
        match &self.work {
            Work::Nothing | Work::Prune { .. } => None,
            Work::Start(goal) => Some(goal),
            Work::Resume(journal) | Work::Abort(journal) => Some(&journal.goal),
        }
    }
}
