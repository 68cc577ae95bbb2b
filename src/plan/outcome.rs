//! The outcome of a run, as the cluster shows it.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::Serialize;

use crate::diagnose::expansion::diagnose;
use crate::diagnose::expansion::state::ExpansionState;
use crate::journal::Journal;
use crate::journal::goal::{Action, ClaimGoal, Goal, JobName};
use crate::k8s::cluster_state::ClusterState;
use crate::k8s::parked::{Parked, ParkedBy, Usage};
use crate::k8s::size::Size;
use crate::k8s::target::Workload;
use crate::text::note::{Note, counted};

#[derive(Clone, Debug)]
pub(crate) struct Outcome {
    pub workload: Workload,
    pub ending: Ending,
    pub claims: Vec<ClaimReport>,
    /// The live size of each template that the goal names.
    pub templates: BTreeMap<String, Size>,
    /// The facts that were verified, besides the sizes.
    pub facts: Vec<String>,
    /// The volumes that were parked and still exist.
    pub parked: Vec<ParkedReport>,
    /// The name of each claim's VolumeSnapshot.
    pub snapshots: BTreeMap<String, String>,
    /// How long each pod that this run stopped was down.
    pub downtime: BTreeMap<String, Duration>,
    /// The pods that the operation has stopped, and that are not back.
    pub pods_down: Vec<String>,
    pub remarks: Vec<String>,
    /// What the user may want to do next.
    pub advice: Vec<Note>,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Ending {
    Done,
    Aborted,
    /// Nothing was written.
    Refused(Note),
    /// The operation did not finish, and no data is at risk.
    Unfinished(Note),
    Failed(Note),
}

impl Ending {
    /// Returns the name of the ending, for documents and metrics.
    pub(crate) fn word(&self) -> &'static str {
        match self {
            Self::Done => "done",
            Self::Aborted => "aborted",
            Self::Refused(_) => "refused",
            Self::Unfinished(_) => "unfinished",
            Self::Failed(_) => "failed",
        }
    }

    pub(crate) fn note(&self) -> Option<&Note> {
        match self {
            Self::Done | Self::Aborted => None,
            Self::Refused(note) | Self::Unfinished(note) | Self::Failed(note) => Some(note),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct ClaimReport {
    pub claim: String,
    pub wanted: Size,
    pub request: Size,
    pub capacity: Size,
    pub state: ExpansionState,
    /// The CSI driver's error message.
    pub message: Option<String>,
    /// `state` still describes an earlier request.
    #[serde(skip)]
    pub is_behind: bool,
    #[serde(skip)]
    state_in_words: &'static str,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub(crate) struct ParkedReport {
    pub volume: String,
    pub claim: String,
    pub size: Size,
    pub usage: Usage,
    #[serde(skip)]
    pub parked_by: ParkedBy,
}

impl ClaimReport {
    /// Returns a report for each existing claim that the goal changes.
    pub(crate) fn all(cluster: &ClusterState, goal: &Goal) -> Vec<Self> {
        let report = |wanted: &ClaimGoal| {
            if matches!(wanted.action, Action::Keep | Action::Reconnect | Action::Copy) {
                return None;
            }
            let claim = cluster.claims.get(&wanted.name)?;
            let expansion = diagnose(cluster, claim);
            Some(Self {
                claim: wanted.name.clone(),
                wanted: wanted.change.to,
                request: claim.request,
                capacity: claim.capacity,
                state: expansion.state,
                // The error is about the earlier size until the resizer takes the lowered request.
                state_in_words: if expansion.state.is_error()
                    && claim.is_behind()
                    && claim.charge() > claim.request
                {
                    "waiting for the resizer to try the new size"
                } else {
                    expansion.state_in_words()
                },
                message: expansion.message,
                is_behind: claim.is_behind(),
            })
        };
        goal.claims.iter().filter_map(report).collect()
    }

    pub(crate) fn is_started(&self) -> bool {
        self.request == self.wanted
    }

    pub(crate) fn in_words(&self) -> &'static str {
        if self.is_started() || self.request > self.wanted { self.state_in_words } else { "not changed" }
    }
}

impl Outcome {
    pub(crate) fn untouched(workload: &Workload, ending: Ending) -> Self {
        Self {
            workload: workload.clone(),
            ending,
            claims: Vec::new(),
            templates: BTreeMap::new(),
            facts: Vec::new(),
            parked: Vec::new(),
            snapshots: BTreeMap::new(),
            downtime: BTreeMap::new(),
            pods_down: Vec::new(),
            remarks: Vec::new(),
            advice: Vec::new(),
        }
    }

    pub(crate) fn of(cluster: &ClusterState, journal: &Journal, ending: Ending) -> Self {
        let Journal { workload, goal, progress, .. } = journal;
        let remarks = progress.remarks.clone();
        let templates = cluster.set_for(workload).into_iter().flat_map(|set| &set.templates);
        let templates = templates.filter(|template| goal.templates.contains_key(&template.name));
        let claims = ClaimReport::all(cluster, goal);
        let is_unproved =
            !claims.is_empty() && claims.iter().all(|claim| claim.state == ExpansionState::Queued);
        let ending = match ending {
            Ending::Done if is_unproved => Ending::Unfinished(Note::new(
                "The new size is requested, but no volume has it yet. The volumes grow by themselves once \
                 pods mount them",
            )),
            other => other,
        };
        let (parked, deleted) = parked_volumes(cluster, journal);
        let facts = Vec::from_iter(deleted);
        let templates = templates.map(|template| (template.name.clone(), template.size)).collect();
        Self { claims, templates, facts, parked, remarks, ..Self::untouched(workload, ending) }
    }
}

/// Returns the parked volumes that still exist, and a sentence about the deleted volumes.
fn parked_volumes(cluster: &ClusterState, journal: &Journal) -> (Vec<ParkedReport>, Option<String>) {
    // Nobody should be told to prune a volume whose claim is not yet on its next one.
    let is_under_way =
        |claim: &str| journal.progress.pod_stop.iter().any(|stop| stop.claims().any(|it| it == claim));
    let all = Vec::from_iter(journal.progress.parked.iter().filter(|(_, claim)| !is_under_way(claim)));
    let report = |(name, claim): (&String, &String)| {
        let volume = cluster.volumes.get(name)?;
        let mark = Parked::on(volume)?;
        Some(ParkedReport {
            volume: name.clone(),
            claim: claim.clone(),
            size: volume.size,
            usage: mark.evidence.usage,
            parked_by: mark.parked_by,
        })
    };
    let parked: Vec<_> = all.iter().copied().filter_map(report).collect();
    let deleted = (all.len() > parked.len()).then(|| {
        let count = all.len() - parked.len();
        match journal.goal.job {
            JobName::Rollback => format!("Deleted: {}.", counted(count, "unused volume")),
            _ => format!(
                "Not parked, because something else has deleted it: {}.",
                counted(count, "PersistentVolume")
            ),
        }
    });
    (parked, deleted)
}
