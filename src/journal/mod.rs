//! The journal: everything needed to finish an operation, from any machine.
//!
//! The journal is a stored format. Every later release must read what this release writes, so add fields with
//! defaults, and raise [`FORMAT_VERSION`] for anything that an older release must not ignore.

pub(crate) mod copy;
pub(crate) mod goal;
pub(crate) mod job_fields;
pub(crate) mod original;
pub(crate) mod pause;
pub(crate) mod pod_stop;
pub(crate) mod progress;
pub(crate) mod record;
pub(crate) mod size_request;
pub(crate) mod swap;
pub(crate) mod temporary_claim;
pub(crate) mod upgrade;

use std::collections::BTreeSet;

use k8s_openapi::jiff::Timestamp;
use serde::{Deserialize, Serialize};

use self::copy::{source_name, temporary_name};
use self::goal::{Action, ClaimGoal, Goal, Origin};
use self::progress::Progress;
use crate::k8s::cluster_state::ClusterState;
use crate::k8s::kind::Kind;
use crate::k8s::set::Set;
use crate::k8s::storage::Volume;
use crate::k8s::target::{Target, Workload};
use crate::text::note::{Command, listing, utc};

/// The format that this release writes. `upgrade` converts the earlier ones.
pub(crate) const FORMAT_VERSION: u64 = 3;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Journal {
    pub format_version: u64,
    pub id: String,
    pub workload: Workload,
    pub started_by: String,
    pub started_at: Timestamp,
    /// The Lease holder that wrote this version. No other process may overwrite the journal unless asked to.
    #[serde(default)]
    pub writer: String,
    pub goal: Goal,
    pub progress: Progress,
}

impl Journal {
    /// Whether nothing is left in a temporary state, so that the journal could be dropped.
    pub(crate) fn is_at_safe_point(&self) -> bool {
        self.progress.is_at_safe_point()
    }

    /// Returns the StatefulSet that the plan was made for, if its templates are still to be changed.
    pub(crate) fn set_to_change<'a>(&self, cluster: &'a ClusterState) -> Option<&'a Set> {
        let goal = &self.goal;
        let set =
            cluster.set_for(&self.workload).filter(|set| goal.route.is_some() && !set.meta.terminating)?;
        (Some(&set.meta.uid) == goal.set_uid.as_ref() && !goal.set_change().is_reached(set)).then_some(set)
    }

    /// Describes the operation, as in `resize to 20Gi that USER@HOST started at 2026-01-02 03:04:05 UTC`.
    pub(crate) fn describe(&self) -> String {
        // A claim that only changes its volume has no new size to name.
        let has_new_size = |claim: &&ClaimGoal| match claim.action {
            Action::Reconnect => false,
            Action::Copy => claim.change.from != claim.change.to,
            _ => true,
        };
        let claims = self.goal.active_claims().filter(has_new_size).map(|claim| claim.change.to);
        let sizes: BTreeSet<_> = claims.chain(self.goal.template_sizes().into_values()).collect();
        let to = if sizes.is_empty() { String::new() } else { format!(" to {}", listing(sizes)) };
        format!("{}{to} that {} started at {}", self.goal.job.noun(), self.started_by, utc(self.started_at))
    }

    /// Returns the name of the claim that holds a claim's next volume, and is deleted to free that volume.
    pub(crate) fn donor_of(&self, claim: &str) -> Option<String> {
        match self.goal.origins.get(claim) {
            Some(Origin::Claim { name, .. }) => Some(name.clone()),
            Some(Origin::Snapshot { .. }) => Some(temporary_name(&self.id, claim)),
            None => self.goal.copies(claim).then(|| temporary_name(&self.id, claim)),
        }
    }

    /// Whether the volume is reserved for the claim, or for one that holds a volume for that claim.
    pub(crate) fn may_hold(&self, claim: &str, volume: &Volume) -> bool {
        let mut names =
            [claim.to_owned(), source_name(&self.id, claim)].into_iter().chain(self.donor_of(claim));
        names.any(|name| volume.is_reserved_for(&self.workload.namespace, &name))
    }

    pub(crate) fn resume_command(&self) -> Command {
        // The pod may be gone when the user resumes, so the command names a claim, which
        // also finds the journal.
        let target = match (self.workload.target.kind, self.goal.claims.first()) {
            (Kind::Pod, Some(claim)) => Target::claim(&claim.name),
            _ => self.workload.target.clone(),
        };
        Command::plugin("resume").arg(target)
    }
}
