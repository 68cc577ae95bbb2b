//! Combines what the journal and the cluster show about the pod that is being moved.

use super::stored::{Relocation, RollbackGoal, RollbackOptions, RollbackState};
use crate::journal::Journal;
use crate::journal::progress::Release;
use crate::k8s::claim::Claim;
use crate::k8s::cluster_state::ClusterState;
use crate::k8s::pod::Pod;
use crate::ops::replace::empty::{self, ReleaseInput};
use crate::ops::replace::keep_data;
use crate::plan::next::{Direction, Next};
use crate::text::note::Note;

pub(crate) struct RelocationView<'a> {
    pub cluster: &'a ClusterState,
    pub journal: &'a Journal,
    pub relocation: &'a Relocation,
    pub state: RollbackState,
    options: &'a RollbackOptions,
}

impl<'a> RelocationView<'a> {
    /// Returns `None` once every pod has a node.
    pub(crate) fn of(
        cluster: &'a ClusterState,
        journal: &'a Journal,
        rollback: &'a RollbackGoal,
    ) -> Option<Self> {
        let state = RollbackState::of(journal);
        Some(Self {
            cluster,
            journal,
            relocation: rollback.pods.get(state.pod)?,
            state,
            options: &rollback.options,
        })
    }

    pub(crate) fn begin_release(&self, claims: &[&Claim]) -> Next {
        let Self { cluster, journal, relocation, .. } = self;
        let release = |claim: &&Claim| {
            let (volume, planned) = (cluster.volume_of(claim)?, relocation.claims.get(claim.name())?);
            let mut evidence = planned.evidence.clone();
            if planned.was_bound && !self.is_original(claim) {
                evidence.signs =
                    vec!["this rollback provisioned the volume, and no pod started on it".into()];
            }
            let mark =
                keep_data::mark(journal, (claim.name(), &claim.meta.uid), volume, &relocation.pod, evidence);
            Some(Release { volume: volume.meta.name.clone(), mark, saved: None })
        };
        let releasing: Vec<_> = claims.iter().filter_map(release).collect();
        if releasing.is_empty() {
            return Next::Wait(format!("the volumes of pod/{}", relocation.pod));
        }
        Next::record(journal, |progress| {
            progress.releasing = releasing;
            progress.unstored.readings.clear();
        })
    }

    /// Returns the next step of the release, or `None` if no claim is being released.
    pub(crate) fn continue_release(&self, direction: Direction) -> Option<Next> {
        let Self { cluster, journal, relocation, options, .. } = *self;
        let node = relocation.candidates.get(self.state.candidate).map(|candidate| candidate.node.as_str());
        let dynamic = relocation.claims.iter().filter(|(_, planned)| planned.is_dynamic);
        let input = ReleaseInput {
            cluster,
            journal,
            pod_name: &relocation.pod,
            pod: self.pod(),
            abandoned: &options.abandon,
            deletes_unused: options.delete_unused,
            new_nodes: dynamic.filter_map(|(claim, _)| Some((claim.as_str(), node?))).collect(),
        };
        (!journal.progress.releasing.is_empty()).then(|| empty::next_step(&input, direction))
    }

    pub(crate) fn pod(&self) -> Option<&'a Pod> {
        self.cluster
            .pods
            .get(&self.relocation.pod)
            .filter(|pod| pod.meta.uid == self.relocation.uid && !pod.meta.terminating)
    }

    /// Returns whether the claim has a volume that the pod had before this run.
    pub(crate) fn is_original(&self, claim: &Claim) -> bool {
        self.relocation
            .claims
            .get(claim.name())
            .is_some_and(|planned| planned.was_bound && planned.uid == claim.meta.uid)
    }

    pub(crate) fn fail(&self, why: String) -> Next {
        let again = self.options.command(&self.journal.workload);
        Next::fail(Note::new(why).suggest("To plan again", again))
    }
}
