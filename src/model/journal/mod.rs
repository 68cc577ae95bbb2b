//! The journal: everything needed to finish an operation, from any machine.
//!
//! This is a stored format. Every later release must read what this one writes, so add fields
//! with defaults, and raise [`FORMAT_VERSION`] for anything that an older release must not ignore.

mod original;
pub mod outage;
mod record;
pub mod rollback;
pub mod swap;

use std::collections::{BTreeMap, BTreeSet};

use k8s_openapi::jiff::Timestamp;
pub use original::Original;
use outage::Outage;
pub use record::{Record, Unreadable, record_name};
use rollback::{Relocating, Rollback};
use serde::{Deserialize, Serialize};
use swap::Swap;

use super::kind::Kind;
use super::note::Command;
use super::parked::Parked;
use super::restart::StoppedPod;
use super::size::Size;
use super::target::{Target, Workload};
use super::wish::{Scope, Sizes, Wish};

pub const FORMAT_VERSION: u64 = 1;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Journal {
    pub format_version: u64,
    pub id: String,
    pub workload: Workload,
    pub started_by: String,
    pub started_at: Timestamp,
    pub goal: Goal,
    pub progress: Progress,
}

/// What was approved. It never changes.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Goal {
    pub job: Job,
    pub wish: Wish,
    /// The consent to stop pods.
    pub allow_restart: bool,
    /// The GitOps tools and operators that the user chose to go past.
    pub ignored_managers: BTreeSet<String>,
    /// The StatefulSet that the plan saw.
    pub set_uid: Option<String>,
    /// The size that each template's claims must reach, whether or not the template changes.
    pub templates: BTreeMap<String, Change>,
    /// How the templates change; `None` leaves the StatefulSet alone.
    pub route: Option<TemplateRoute>,
    pub claims: Vec<ClaimGoal>,
    pub rollback: Option<Rollback>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Job {
    Resize,
    Recover,
    Rollback,
}

impl Job {
    pub fn noun(self) -> &'static str {
        match self {
            Self::Resize => "resize",
            Self::Recover => "recovery",
            Self::Rollback => "rollback",
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Change {
    pub from: Size,
    pub to: Size,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum TemplateRoute {
    InPlace,
    Swap,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ClaimGoal {
    pub name: String,
    /// `None` for the claim of a replica that is still to be created.
    pub uid: Option<String>,
    /// The request before and after.
    #[serde(flatten)]
    pub change: Change,
    pub action: Action,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Action {
    Keep,
    /// Grows alone, so that a size that the backend rejects harms one claim.
    GrowFirst,
    Grow,
    Lower,
    /// Is re-created on its volume at its capacity, and grows from there.
    #[serde(rename_all = "camelCase")]
    Rebind {
        restores_size: bool,
    },
}

/// The original values, and what the cluster itself cannot tell.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Progress {
    pub swap: Option<Swap>,
    /// The StatefulSet that stood when the swap ended. There is never a second swap.
    pub swapped_to: Option<String>,
    pub outage: Option<Outage>,
    pub relocating: Relocating,
    /// The last pod that was stopped, until it is back.
    pub returning: Option<StoppedPod>,
    /// `POD/CLAIM` for each offline expansion that has had its one restart.
    pub restarted: BTreeSet<String>,
    /// The new UID of each claim that was re-created.
    pub rebound: BTreeMap<String, String>,
    /// Classes whose driver has proved to expand only offline.
    pub offline_classes: BTreeSet<String>,
    /// A quota was slow to count the recovery, and the user has been told.
    pub quota_checked: bool,
    /// Annotating pods was refused, so the kubelet's own sync has to do.
    pub cannot_wake: bool,
    /// What the user must be told at the end, whichever process gets there.
    pub remarks: Vec<String>,
}

impl Progress {
    pub fn marked_volumes(&self) -> impl Iterator<Item = &String> {
        let rebinds = self.outage.iter().flat_map(|outage| &outage.rebinds).map(|rebind| &rebind.volume);
        rebinds.chain(self.relocating.releasing.iter().map(|release| &release.volume))
    }

    pub fn note_eviction(&mut self) {
        if let Some(pod) = self.outage.as_mut().and_then(|outage| outage.pod.as_mut()) {
            pod.is_evicted = true;
        }
    }

    pub fn amend_swap(&mut self, change: impl FnOnce(&mut Swap)) {
        if let Some(swap) = &mut self.swap {
            change(swap);
        }
    }
}

impl Journal {
    /// Whether nothing is left in a temporary state, so that the journal could be dropped.
    pub fn is_at_safe_point(&self) -> bool {
        self.progress.swap.is_none()
            && self.progress.outage.is_none()
            && self.progress.relocating.releasing.is_empty()
    }

    /// Whether every step that it has begun is one that its goal, and so its plan, shows.
    fn stays_within_goal(&self) -> bool {
        let Self { goal, progress, .. } = self;
        let pods = || goal.rollback.iter().flat_map(|rollback| &rollback.pods);
        let placed = |claim: &str| pods().find_map(|pod| pod.claims.get(claim));
        let may_release = |claim: &str| {
            placed(claim).is_some_and(|placed| !placed.was_bound || goal.releases().any(|name| name == claim))
        };
        let may_rebind =
            |claim: &str| goal.rebinds().any(|wanted| wanted.name == claim) || may_release(claim);
        let is_as_planned = |mark: &Parked| {
            may_release(&mark.claim)
                && placed(&mark.claim).is_some_and(|p| p.evidence.usage == mark.evidence.usage)
        };
        progress.outage.iter().all(|outage| {
            (outage.pod.is_none() || goal.allow_restart)
                && outage.rebinds.iter().all(|r| may_rebind(&r.claim))
        }) && progress.relocating.releasing.iter().all(|release| is_as_planned(&release.mark))
            && (progress.swap.is_none() || goal.route.is_some())
    }

    /// Whether following it can do more than grow claims and copy a live StatefulSet.
    pub fn is_powerful(&self) -> bool {
        !self.is_at_safe_point()
            || self.goal.allow_restart
            || self.goal.rollback.is_some()
            || self.goal.rebinds().next().is_some()
    }

    pub fn resume_command(&self) -> Command {
        // A pod may be gone by then, and its claims lead to the journal too.
        let claim = self.goal.claims.first().filter(|_| self.workload.target.kind == Kind::Pod);
        Command::plugin("resume")
            .arg(claim.map_or_else(|| self.workload.target.clone(), |claim| Target::claim(&claim.name)))
    }
}

impl Goal {
    pub fn template_sizes(&self) -> BTreeMap<String, Size> {
        self.templates.iter().map(|(name, change)| (name.clone(), change.to)).collect()
    }

    pub fn claim(&self, name: &str) -> Option<&ClaimGoal> {
        self.claims.iter().find(|claim| claim.name == name)
    }

    pub fn active_claims(&self) -> impl Iterator<Item = &ClaimGoal> {
        self.claims.iter().filter(|claim| claim.action != Action::Keep)
    }

    /// The claims that a rollback may release.
    pub fn releases(&self) -> impl Iterator<Item = &String> {
        let candidates =
            self.rollback.iter().flat_map(|rollback| &rollback.pods).flat_map(|pod| &pod.candidates);
        candidates.flat_map(|candidate| &candidate.releases).collect::<BTreeSet<_>>().into_iter()
    }

    pub fn rebinds(&self) -> impl Iterator<Item = &ClaimGoal> {
        self.claims.iter().filter(|claim| matches!(claim.action, Action::Rebind { .. }))
    }

    /// The command with absolute sizes, so that it is safe to paste twice. Claims that were named
    /// and end at different sizes have no one such command; this is then the first one's.
    pub fn command(&self, workload: &Workload) -> Command {
        let size = self.active_claims().chain(&self.claims).next().map(|claim| claim.change.to);
        let command = match (self.job, &self.wish.scope) {
            (Job::Rollback, _) => Command::plugin("rollback")
                .arg(workload)
                .args(self.rollback.iter().flat_map(|r| r.options.words())),
            (Job::Recover, scope) => {
                let is_current = self.wish.sizes == Sizes::Current;
                let to =
                    size.map(|size| if is_current { "--to=current".into() } else { format!("--to={size}") });
                Command::plugin("recover").args(scope.targets(workload)).args(to)
            }
            (Job::Resize, Scope::WholeSet) => Command::plugin("resize")
                .arg(workload)
                .args(self.templates.iter().map(|(name, change)| format!("{name}={}", change.to)))
                .args(self.wish.claims_only.then_some("--claims-only")),
            (Job::Resize, Scope::Claims(_)) => {
                let alike = self.claims.iter().filter(|claim| Some(claim.change.to) == size);
                Command::plugin("resize").args(alike.map(|claim| Target::claim(&claim.name))).args(size)
            }
        };
        command.args(self.allow_restart.then_some("--allow-restart"))
    }
}
