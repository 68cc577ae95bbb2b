//! Combines what the journal and the cluster show about an open replacement.

use crate::copy_pods::VolumeCopy;
use crate::journal::Journal;
use crate::journal::goal::Origin;
use crate::journal::pod_stop::{PodStop, Rebind};
use crate::k8s::claim::Claim;
use crate::k8s::cluster_state::ClusterState;
use crate::k8s::storage::Volume;
use crate::plan::next::Next;

/// Where the claims' next volumes come from. A rollback, whose claims get no volume at all, is in `empty`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Source {
    /// The claims return to the volumes that they have, or only grow while their pod is stopped.
    SameVolume,
    /// The volumes exist already. They are Released, or are taken from other claims.
    Existing,
    Snapshot,
    Copy,
}

/// The replacement that a journal has open, with the cluster as it is now.
#[derive(Clone, Copy)]
pub(super) struct Replacement<'a> {
    pub cluster: &'a ClusterState,
    pub journal: &'a Journal,
    pub stop: &'a PodStop,
    pub source: Source,
}

impl<'a> Replacement<'a> {
    pub(super) fn of(cluster: &'a ClusterState, journal: &'a Journal) -> Option<Self> {
        let (goal, stop) = (&journal.goal, journal.progress.pod_stop.as_ref()?);
        let first = stop.claims().next().unwrap_or_default();
        let source = if journal.progress.copying.is_some() {
            Source::Copy
        } else if matches!(goal.origins.get(first), Some(Origin::Snapshot { .. })) {
            Source::Snapshot
        } else if goal.reconnected_claims().contains(&first) {
            Source::Existing
        } else {
            Source::SameVolume
        };
        Some(Self { cluster, journal, stop, source })
    }

    /// Returns the first step that one of the claims needs.
    pub(super) fn each(self, step: impl Fn(Self, &'a Rebind) -> Option<Next>) -> Option<Next> {
        self.stop.rebinds.iter().find_map(|rebind| step(self, rebind))
    }

    pub(super) fn volume(self, rebind: &Rebind) -> Option<&'a Volume> {
        self.cluster.volumes.get(&rebind.volume)
    }

    /// Returns the volume while it carries this operation's mark, which no tenant can forge.
    pub(super) fn marked_volume(self, rebind: &Rebind) -> Option<&'a Volume> {
        self.volume(rebind).filter(|volume| volume.meta.is_marked(&self.journal.id))
    }

    /// Returns the claim that is being replaced, even while it is terminating.
    pub(super) fn old_claim(self, rebind: &Rebind) -> Option<&'a Claim> {
        self.cluster.claims.get(&rebind.claim).filter(|claim| claim.meta.uid == rebind.uid)
    }

    /// Returns the claim that is being replaced, until it is deleted.
    pub(super) fn intact_claim(self, rebind: &Rebind) -> Option<&'a Claim> {
        self.old_claim(rebind).filter(|claim| !claim.meta.terminating)
    }

    /// Returns the new claim, once that claim and the volume are bound to each other.
    pub(super) fn rebound_claim(self, rebind: &Rebind) -> Option<&'a Claim> {
        let (claim, volume) = (self.cluster.claims.get(&rebind.claim)?, self.volume(rebind)?);
        (claim.meta.uid != rebind.uid && !claim.meta.terminating && volume.is_bound_to(claim))
            .then_some(claim)
    }

    /// Returns the claim that holds the next volume of this claim.
    pub(super) fn donor(self, rebind: &Rebind) -> Option<&'a Claim> {
        let claim = self.cluster.claims.get(&self.journal.donor_of(&rebind.claim)?)?;
        let is_planned = match self.journal.goal.origins.get(&rebind.claim) {
            Some(Origin::Claim { uid, .. }) => claim.meta.uid == *uid,
            _ => claim.meta.is_marked(&self.journal.id),
        };
        is_planned.then_some(claim)
    }

    pub(super) fn volume_copy(self, rebind: &Rebind) -> Option<VolumeCopy> {
        let (goal, copying) = (self.journal.goal.copy.as_ref()?, self.journal.progress.copying.as_ref()?);
        Some(goal.volume_copy(&self.journal.id, self.cluster, &rebind.claim, &copying.workload))
    }

    pub(super) fn amend(self, rebind: &Rebind, change: impl Fn(&mut Rebind)) -> Next {
        Next::record(self.journal, |progress| {
            progress.amend_pod_stop(|stop| {
                stop.rebinds.iter_mut().filter(|other| other.claim == rebind.claim).for_each(change)
            })
        })
    }
}
