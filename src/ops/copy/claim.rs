//! The steps that concern one claim of a copy.

use std::time::Duration;

use crate::copy_pods::{CopyStep, TargetVerdict};
use crate::copy_pods::{Pass, VolumeCopy, is_mover};
use crate::diagnose::unbound::provisioning_error;
use crate::journal::Journal;
use crate::journal::copy::{Destination, temporary_claim};
use crate::journal::pod_stop::{PodStop, Rebind};
use crate::k8s::claim::Claim;
use crate::k8s::cluster_state::ClusterState;
use crate::k8s::kind::Kind;
use crate::k8s::pod::Pod;
use crate::k8s::size::Size;
use crate::k8s::storage::ReclaimPolicy;
use crate::k8s::{marks, patches};
use crate::ops::{hold, rebind};
use crate::plan::next::{Halt, Next};
use crate::plan::step::{Edit, Step};

/// A provisioner tries several times in this period.
const PROVISIONING: Duration = Duration::from_secs(30);

/// One claim of the pod.
pub(crate) struct ClaimCopy<'a> {
    /// The way back to the old volume.
    pub rebind: &'a Rebind,
    pub destination: &'a Destination,
    pub size: Size,
    pub mover: VolumeCopy,
    pub old: Option<&'a Claim>,
    pub temporary: Option<&'a Claim>,
}

impl ClaimCopy<'_> {
    /// The old volume is retained from the start, because a scale-down can delete its claim at any moment.
    pub(crate) fn prepare(&self, cluster: &ClusterState, journal: &Journal) -> Option<Next> {
        let name = &self.rebind.claim;
        let Some(old) = self.old.filter(|old| !old.meta.terminating || self.rebind.saved.is_some()) else {
            return Some(Next::fail(format!(
                "pvc/{name} was deleted during the copy. Its volume pv/{} is retained",
                self.rebind.volume
            )));
        };
        let retain = if old.meta.terminating {
            None
        } else {
            rebind::retain_and_mark(cluster, journal, self.rebind, old)
        };
        retain.or_else(|| match self.temporary {
            None if !old.meta.terminating => {
                let body = temporary_claim(&journal.id, old, self.destination, self.size);
                Some(Next::step(Step::Create(vec![(Kind::PersistentVolumeClaim, body)])))
            }
            Some(temporary) if !temporary.meta.terminating => None,
            _ => Some(Next::fail(format!(
                "pvc/{}, which holds the copy of pvc/{name}, was deleted",
                self.mover.target
            ))),
        })
    }

    pub(crate) fn mover_step(&self, cluster: &ClusterState, journal: &Journal, pass: Pass) -> Option<Next> {
        let name = &self.rebind.claim;
        if let Some(temporary) = self.temporary
            && temporary.meta.annotation(marks::ACCEPTED).is_none()
            && self.mover.target_verdict(cluster) == TargetVerdict::Accepted
        {
            let patch = patches::annotation(marks::ACCEPTED, Some(&journal.id));
            return Some(Next::edit(Edit::MarkClaim, &temporary.meta, patch));
        }
        Some(match self.mover.next(cluster, pass, &journal.progress.unstored.copy_secret) {
            CopyStep::Done => return None,
            CopyStep::GoBy(workload) => Next::record(journal, |progress| {
                progress.copying.iter_mut().for_each(|copying| copying.workload = workload.clone())
            }),
            CopyStep::Failed(note) => Next::Stop(Halt::Failed(note)),
            CopyStep::Create(_) if self.old.is_none_or(|old| old.meta.terminating) => Next::fail(format!(
                "The pod that copies pvc/{name} has gone, and no other can start on a claim that is being \
                 deleted"
            )),
            CopyStep::Create(objects) => Next::step(Step::Create(objects)),
            CopyStep::Patch { pod, patch } => {
                Next::step(Step::Edit { edit: Edit::LastPass, object: pod, patch })
            }
            CopyStep::Delete(pod) => {
                Next::step(Step::Remove { kind: Kind::Pod, object: pod, at_once: false })
            }
            CopyStep::Wait(what) => match self
                .temporary
                .filter(|claim| !claim.bound)
                .and_then(|claim| provisioning_error(cluster, claim))
            {
                Some(error) => Next::fail(format!(
                    "The new volume for pvc/{name} cannot be provisioned: {error}. Once that is fixed, or with \
                     another --class or --to-node, run migrate again. It skips the claims that have moved"
                ))
                .after(PROVISIONING, self.mover.target.clone(), what),
                None => Next::Wait(what),
            },
        })
    }

    /// Returns `None` once the old claim is being deleted. Its movers keep it from going.
    pub(crate) fn delete_old(
        &self,
        cluster: &ClusterState,
        journal: &Journal,
        pod_stop: &PodStop,
    ) -> Option<Next> {
        let old = self.old.filter(|old| !old.meta.terminating)?;
        let is_planned = |pod: &Pod| {
            is_mover(pod) || pod_stop.pod.as_ref().is_some_and(|planned| planned.uid == pod.meta.uid)
        };
        let other = cluster.users(old.name()).find(|pod| !pod.ended && !is_planned(pod));
        let obstacle = other
            .map(|pod| format!("pod/{} has started to use pvc/{}", pod.name(), old.name()))
            .or_else(|| old.why_not_replaceable());
        let next = obstacle.map(Next::fail).or_else(|| hold::await_snapshots(cluster, pod_stop));
        Some(next.unwrap_or_else(|| match self.rebind.saved == Some(Rebind::capture(old)) {
            true => Next::step(Step::DeleteClaim { claim: old.meta.object_version() }),
            false => rebind::save(journal, self.rebind, old),
        }))
    }

    pub(crate) fn retain_new(&self, cluster: &ClusterState, journal: &Journal) -> Option<Next> {
        match self
            .temporary
            .and_then(|claim| cluster.volume_of(claim).filter(|volume| volume.is_bound_to(claim)))
        {
            None => Some(Next::Wait(format!("the volume of pvc/{}", self.mover.target))),
            Some(volume) if volume.meta.is_marked(&journal.id) && volume.policy == ReclaimPolicy::Retain => {
                None
            }
            Some(volume) => {
                Some(Next::edit(Edit::RetainCopy, &volume.meta, patches::retain(volume, &journal.id)))
            }
        }
    }
}

pub(crate) fn claims<'a>(cluster: &'a ClusterState, journal: &'a Journal) -> Vec<ClaimCopy<'a>> {
    let of = |rebind: &'a Rebind| {
        let (goal, copying) = journal.goal.copy.as_ref().zip(journal.progress.copying.as_ref())?;
        let mover = goal.volume_copy(&journal.id, cluster, &rebind.claim, &copying.workload);
        Some(ClaimCopy {
            rebind,
            destination: goal.destinations.get(&rebind.claim)?,
            size: journal.goal.claim(&rebind.claim)?.change.to,
            old: cluster.claims.get(&rebind.claim).filter(|claim| claim.meta.uid == rebind.uid),
            temporary: cluster.claims.get(&mover.target).filter(|claim| claim.meta.is_marked(&journal.id)),
            mover,
        })
    };
    journal.progress.pod_stop.iter().flat_map(|pod_stop| &pod_stop.rebinds).filter_map(of).collect()
}
