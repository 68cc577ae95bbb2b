//! What `status` reports: a row for each claim, and a finding for each thing that needs attention.

mod claims;
mod index;
mod operations;
mod pods;
mod space;

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use index::Index;
use k8s_openapi::jiff::Timestamp;
pub use operations::Lock;
use serde::Serialize;
pub use space::Space;

use crate::model::expansion;
use crate::model::note::Note;
use crate::model::size::Size;
use crate::model::snapshot::Snapshot;
use crate::model::survey::Survey;
use crate::model::target::{Target, Workload};

/// Everything that was read.
#[derive(Default)]
pub struct Sight {
    pub namespaces: Vec<Part>,
    /// Volumes and nodes, which the namespaces share.
    pub cluster: Snapshot,
    /// The locks of unfinished operations, where they may be read.
    pub locks: BTreeMap<Workload, Lock>,
    pub not_checked: Vec<String>,
}

/// One namespace.
pub struct Part {
    pub survey: Survey,
    /// The sets and claims that were asked about; `None` for all.
    pub chosen: Option<BTreeSet<Target>>,
}

impl Part {
    fn covers(&self, target: &Target) -> bool {
        self.chosen.as_ref().is_none_or(|chosen| chosen.contains(target))
    }
}

#[derive(Debug, Default)]
pub struct Report {
    /// The rows of one set are together, and so are a namespace's claims that have none.
    pub rows: Vec<Row>,
    /// Problems first.
    pub findings: Vec<Finding>,
    pub not_checked: Vec<String>,
}

#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Row {
    pub namespace: String,
    pub name: String,
    pub stateful_set: Option<String>,
    pub template: Option<String>,
    pub template_size: Option<Size>,
    pub ordinal: Option<u64>,
    pub request: Size,
    pub capacity: Option<Size>,
    pub class: Option<String>,
    pub volume: Option<String>,
    pub pods: Vec<String>,
    pub nodes: Vec<String>,
    pub state: Health,
    pub expansion: expansion::State,
    pub usage: Option<Space>,
}

/// A claim's state in a word.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum Health {
    Ok,
    Unbound,
    Growing,
    Oversized,
    LowSpace,
    Undersized,
    Waiting,
    Failed,
    PodStuck,
    Deleting,
    Lost,
}

#[derive(Debug)]
pub struct Finding {
    pub concern: Concern,
    pub namespace: String,
    pub about: Target,
    pub claims: Vec<String>,
    pub note: Note,
}

/// In the order in which to deal with them: an unfinished operation blocks every other cure.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum Concern {
    UnfinishedOperation,
    UnreadableJournal,
    PodHeld,
    ClaimLost,
    ClaimDeleting,
    ExpansionFailed,
    PodStuck,
    ExpansionWaiting,
    SmallerThanTemplate,
    LargerThanTemplate,
    ParkedVolume,
}

impl Concern {
    /// The others are notices.
    pub fn is_problem(self) -> bool {
        !matches!(self, Self::LargerThanTemplate | Self::ParkedVolume)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Order {
    Used,
    Size,
    Name,
}

pub fn report(sight: &Sight, now: Timestamp) -> Report {
    let mut report = Report { not_checked: sight.not_checked.clone(), ..Report::default() };
    let parked = operations::parked_by_namespace(&sight.cluster);
    for part in &sight.namespaces {
        let index = Index::new(&part.survey, &sight.cluster);
        let (mut rows, mut findings) = claims::examine(part, &index);
        findings.extend(pods::examine(part, &index, &mut rows));
        findings.extend(operations::unfinished(part, &rows, &sight.locks, now));
        let own = parked.get(&part.survey.snapshot.namespace).into_iter().flatten();
        findings.extend(own.filter_map(|(volume, mark)| operations::parked(part, &rows, volume, mark, now)));
        report.rows.extend(rows.into_values());
        report.findings.extend(findings);
    }
    report.findings.sort_by_key(|finding| finding.concern);
    report.sort(Order::Name);
    report
}

impl Report {
    pub fn has_problems(&self) -> bool {
        self.findings.iter().any(|finding| finding.concern.is_problem())
    }

    pub fn keep_troubled_claims(&mut self) {
        let problems = self.findings.iter().filter(|finding| finding.concern.is_problem());
        let named: BTreeSet<_> =
            problems.flat_map(|found| found.claims.iter().map(|claim| (&found.namespace, claim))).collect();
        self.rows.retain(|row| named.contains(&(&row.namespace, &row.name)));
    }

    /// The fullest or largest first. A group stays together, in the place of its first row.
    pub fn sort(&mut self, order: Order) {
        self.rows.sort_by_cached_key(|row| {
            let weight = match order {
                Order::Used => row.usage.map(|space| space.percent),
                Order::Size => Some(row.capacity.unwrap_or(row.request).bytes()),
                Order::Name => None,
            };
            let group = (row.namespace.clone(), row.stateful_set.is_none(), row.stateful_set.clone());
            (Reverse(weight), group, row.template.clone(), row.ordinal, row.name.clone())
        });
        let mut places = BTreeMap::new();
        for (place, row) in self.rows.iter().enumerate() {
            places.entry(row.group()).or_insert(place);
        }
        self.rows.sort_by_cached_key(|row| places.get(&row.group()).copied());
    }
}

impl Row {
    /// A claim that is nearly full must not read as fine.
    pub fn measure(&mut self, usage: Option<Space>) {
        const LOW_FROM_PERCENT: u64 = 90;
        self.usage = usage;
        let is_low = usage.is_some_and(|space| space.percent >= LOW_FROM_PERCENT);
        if is_low && matches!(self.state, Health::Ok | Health::Oversized) {
            self.state = Health::LowSpace;
        }
    }

    /// Its namespace and its set.
    pub fn group(&self) -> (String, Option<String>) {
        (self.namespace.clone(), self.stateful_set.clone())
    }
}

/// The rows of one namespace, by claim.
type Rows = BTreeMap<String, Row>;

#[cfg(test)]
mod tests;
