//! How a run ended, as the cluster shows it.

use std::collections::BTreeMap;

use serde::Serialize;

use crate::model::expansion::{State, diagnose};
use crate::model::journal::{Action, ClaimGoal, Goal, Job, Journal};
use crate::model::note::{Note, counted};
use crate::model::parked::{Parked, Usage};
use crate::model::size::Size;
use crate::model::snapshot::Snapshot;
use crate::model::target::Workload;

#[derive(Clone, Debug)]
pub struct Outcome {
    pub workload: Workload,
    pub ending: Ending,
    pub claims: Vec<ClaimReport>,
    /// The live size of each template that the goal names.
    pub templates: BTreeMap<String, Size>,
    /// What was verified, besides the sizes.
    pub facts: Vec<String>,
    /// The volumes that were parked and still exist.
    pub parked: Vec<ParkedReport>,
    pub remarks: Vec<String>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Ending {
    Done,
    Aborted,
    /// Nothing was written.
    Refused(Note),
    /// Safe as it stands.
    Unfinished(Note),
    Failed(Note),
}

impl Ending {
    /// For documents and metrics.
    pub fn word(&self) -> &'static str {
        match self {
            Self::Done => "done",
            Self::Aborted => "aborted",
            Self::Refused(_) => "refused",
            Self::Unfinished(_) => "unfinished",
            Self::Failed(_) => "failed",
        }
    }

    pub fn note(&self) -> Option<&Note> {
        match self {
            Self::Done | Self::Aborted => None,
            Self::Refused(note) | Self::Unfinished(note) | Self::Failed(note) => Some(note),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct ClaimReport {
    pub claim: String,
    pub wanted: Size,
    pub request: Size,
    pub capacity: Size,
    pub state: State,
    /// The driver's own words.
    pub message: Option<String>,
    /// The state is still that of an earlier request.
    #[serde(skip)]
    pub is_behind: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct ParkedReport {
    pub volume: String,
    pub claim: String,
    pub size: Size,
    pub usage: Usage,
}

impl ClaimReport {
    /// One for each claim that the goal changes and that exists.
    pub fn all(snapshot: &Snapshot, goal: &Goal) -> Vec<Self> {
        let report = |wanted: &ClaimGoal| {
            let claim = snapshot.claims.get(&wanted.name).filter(|_| wanted.action != Action::Keep)?;
            let expansion = diagnose(snapshot, claim);
            Some(Self {
                claim: wanted.name.clone(),
                wanted: wanted.change.to,
                request: claim.request,
                capacity: claim.capacity,
                state: expansion.state,
                message: expansion.message,
                is_behind: claim.is_behind(),
            })
        };
        goal.claims.iter().filter_map(report).collect()
    }

    pub fn is_started(&self) -> bool {
        self.request == self.wanted
    }

    pub fn in_words(&self) -> &'static str {
        if self.is_started() || self.request > self.wanted { self.state.in_words() } else { "not changed" }
    }
}

impl Outcome {
    pub fn untouched(workload: &Workload, ending: Ending) -> Self {
        Self {
            workload: workload.clone(),
            ending,
            claims: Vec::new(),
            templates: BTreeMap::new(),
            facts: Vec::new(),
            parked: Vec::new(),
            remarks: Vec::new(),
        }
    }

    pub fn of(snapshot: &Snapshot, journal: &Journal, ending: Ending) -> Self {
        let Journal { workload, goal, progress, .. } = journal;
        let mut remarks = progress.remarks.clone();
        let templates = snapshot.set_for(workload).into_iter().flat_map(|set| &set.templates);
        let templates = templates.filter(|template| goal.templates.contains_key(&template.name));
        let claims = ClaimReport::all(snapshot, goal);
        let is_unproved = !claims.is_empty() && claims.iter().all(|claim| claim.state == State::Queued);
        let ending = match ending {
            Ending::Done if is_unproved => Ending::Unfinished(Note::new(
                "The new size is requested, but no volume has it yet. They grow by themselves once pods mount them",
            )),
            other => other,
        };
        let (mut facts, parked) = rollback_facts(snapshot, journal);
        if goal.job == Job::Recover && ending == Ending::Done {
            facts = quota_facts(snapshot, goal);
            let is_larger = |wanted: &ClaimGoal| {
                let claim = snapshot.claims.get(&wanted.name)?;
                let size = claim.capacity.max(claim.charge());
                (size > wanted.change.to)
                    .then(|| format!("The backend gave pvc/{} {size}, not {}", wanted.name, wanted.change.to))
            };
            remarks.extend(goal.active_claims().filter_map(is_larger));
        }
        let templates = templates.map(|template| (template.name.clone(), template.size)).collect();
        Self { workload: workload.clone(), ending, claims, templates, facts, parked, remarks }
    }
}

fn quota_facts(snapshot: &Snapshot, goal: &Goal) -> Vec<String> {
    let claims = || goal.active_claims().filter_map(|wanted| snapshot.claims.get(&wanted.name));
    let mut figures = BTreeMap::new();
    for (name, quota) in &snapshot.quotas {
        figures.extend(
            claims().flat_map(|claim| quota.storage_for(claim)).map(|(key, used)| ((name, key), used)),
        );
    }
    let charge = format!("Quota charged now: {}.", claims().map(|claim| claim.charge()).sum::<Size>());
    let figures = figures
        .into_iter()
        .map(|((name, key), used)| format!("resourcequota/{name} counts {used} of {key}."));
    [charge].into_iter().chain(figures).collect()
}

fn rollback_facts(snapshot: &Snapshot, journal: &Journal) -> (Vec<String>, Vec<ParkedReport>) {
    let pods = journal.goal.rollback.iter().flat_map(|rollback| &rollback.pods);
    let placed = pods.filter_map(|moved| {
        Some(format!("pod/{} is on {}.", moved.pod, snapshot.pods.get(&moved.pod)?.node.as_ref()?))
    });
    let all = &journal.progress.relocating.parked;
    let report = |(name, claim): (&String, &String)| {
        let volume = snapshot.volumes.get(name)?;
        Some(ParkedReport {
            volume: name.clone(),
            claim: claim.clone(),
            size: volume.size,
            usage: Parked::on(volume)?.evidence.usage,
        })
    };
    let parked: Vec<_> = all.iter().filter_map(report).collect();
    let deleted = (all.len() > parked.len())
        .then(|| format!("Deleted: {}.", counted(all.len() - parked.len(), "unused volume")));
    (placed.chain(deleted).collect(), parked)
}
