//! The result of `status`: a row for each claim, and the findings.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use k8s_openapi::jiff::Timestamp;
use serde::Serialize;

use crate::diagnose::expansion::state::ExpansionState;
use crate::k8s::kind::Kind;
use crate::k8s::size::Size;
use crate::k8s::target::Target;
use crate::text::note::Note;
use crate::usage::space::Space;

#[derive(Debug, Default)]
pub(crate) struct StatusReport {
    /// The rows, grouped by StatefulSet. A namespace's claims without a StatefulSet form one group.
    pub rows: Vec<StatusRow>,
    /// The findings, with problems before notices.
    pub findings: Vec<Finding>,
    pub waste: Vec<Waste>,
    pub not_checked: Vec<String>,
}

impl Finding {
    pub(crate) fn about_claim(concern: Concern, row: &StatusRow, note: Note) -> Self {
        Self {
            concern,
            namespace: row.namespace.clone(),
            about: Target::claim(&row.name),
            claims: vec![row.name.clone()],
            note,
        }
    }
}

impl StatusReport {
    /// Keeps the rows that `is_wanted`, and the findings about them. A problem of a workload that has no claim
    /// yet is kept too, because nothing shows that it is not wanted.
    pub(crate) fn keep_only(&mut self, is_wanted: impl Fn(&StatusRow) -> bool) {
        let known: BTreeSet<_> =
            self.rows.iter().map(|row| (row.namespace.clone(), row.name.clone())).collect();
        let has_no_row = |found: &Finding| {
            !found.claims.iter().any(|claim| known.contains(&(found.namespace.clone(), claim.clone())))
        };
        self.rows.retain(is_wanted);
        let kept: BTreeSet<_> = self.rows.iter().map(|row| (&row.namespace, &row.name)).collect();
        self.findings.retain(|found| {
            found.claims.iter().any(|claim| kept.contains(&(&found.namespace, claim)))
                || (found.concern.is_problem() && has_no_row(found))
        });
    }

    pub(crate) fn has_problems(&self) -> bool {
        self.findings.iter().any(|finding| finding.concern.is_problem())
    }

    pub(crate) fn keep_claims_with_findings(&mut self) {
        let problems = self.findings.iter().filter(|finding| finding.concern.is_problem());
        let named: BTreeSet<_> =
            problems.flat_map(|found| found.claims.iter().map(|claim| (&found.namespace, claim))).collect();
        self.rows.retain(|row| named.contains(&(&row.namespace, &row.name)));
    }

    /// Sorts the rows, by name or with the fullest or largest first.
    /// A group stays together, at its first row.
    pub(crate) fn sort(&mut self, order: SortKey) {
        self.rows.sort_by_cached_key(|row| {
            let weight = match order {
                SortKey::Used if row.state == ClaimHealth::Full => Some(u64::MAX),
                SortKey::Used => row.usage.map(|space| space.percent),
                SortKey::Size => Some(row.capacity.unwrap_or(row.request).bytes()),
                SortKey::Name => None,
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

#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct StatusRow {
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
    pub state: ClaimHealth,
    pub expansion: ExpansionState,
    pub usage: Option<Space>,
    pub snapshot: Option<NewestSnapshot>,
}

/// The newest VolumeSnapshot of a claim that is ready to use.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub(crate) struct NewestSnapshot {
    pub time: Timestamp,
    pub name: String,
}

impl StatusRow {
    /// Returns the row's namespace and StatefulSet.
    pub(crate) fn group(&self) -> (String, Option<String>) {
        (self.namespace.clone(), self.stateful_set.clone())
    }
}

/// A claim's state, as the STATE column shows it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) enum ClaimHealth {
    Ok,
    Unused,
    Unbound,
    Growing,
    Oversized,
    LowSpace,
    Full,
    Undersized,
    Waiting,
    Failed,
    PodStuck,
    Deleting,
    Lost,
    OutOfSync,
}

/// Storage that no pod uses.
#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Waste {
    pub reason: WasteReason,
    pub namespace: String,
    pub kind: Kind,
    pub name: String,
    /// For a volume, the claim that it last had.
    pub claim: String,
    pub class: Option<String>,
    /// For a claim that is mostly empty, the part that is free.
    pub size: Size,
    /// When a volume was parked or released, or a claim was created. Kubernetes does not record a claim's last use.
    pub since: Option<Timestamp>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) enum WasteReason {
    Parked,
    Released,
    NoPod,
    ScaledDown,
    MostlyEmpty,
}

#[derive(Clone, Debug)]
pub(crate) struct Finding {
    pub concern: Concern,
    pub namespace: String,
    pub about: Target,
    pub claims: Vec<String>,
    pub note: Note,
}

/// The kinds of finding, in the order to fix them. An unfinished operation blocks every other fix.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) enum Concern {
    UnfinishedOperation,
    UnreadableJournal,
    PodHeld,
    DiskFull,
    OutOfInodes,
    ClaimLost,
    ClaimDeleting,
    VolumeDeleting,
    ExpansionFailed,
    ModificationFailed,
    FilesystemTooSmall,
    PodStuck,
    VolumeNotMounted,
    SetStuck,
    ExpansionWaiting,
    SmallerThanTemplate,
    OutOfSync,
    // The rest are notices.
    LowSpace,
    PodCrashing,
    ClaimUnbound,
    /// No pod uses the claim, so nothing is wrong. Documents have always had this reason for it.
    #[serde(rename = "expansionWaiting")]
    AwaitingMount,
    LeftoverResizeStatus,
    LargerThanTemplate,
    DiffersFromTemplate,
    MayBeRenamed,
    ReleasedVolume,
    ParkedVolume,
}

impl Concern {
    /// Returns whether the concern is a problem. Every other concern is a notice.
    pub(crate) fn is_problem(self) -> bool {
        self < Self::LowSpace
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub(crate) enum SortKey {
    Used,
    Size,
    Name,
}

/// The rows of one namespace, by claim name.
pub(crate) type Rows = BTreeMap<String, StatusRow>;
