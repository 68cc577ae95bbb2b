//! What only a few of one command's workloads may do at the same time.

use crate::journal::Journal;
use crate::journal::pod_stop::PodStop;
use crate::journal::progress::Progress;
use crate::k8s::cluster_state::ClusterState;
use crate::k8s::target::Workload;
use crate::plan::step::Step;

/// A copy takes much of its node's disk and network, which the workloads there need too.
const COPIES_ON_A_NODE: usize = 2;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Turn {
    StopPod,
    /// The node's name is empty if it is not known.
    CopyOn(String),
}

impl Turn {
    pub(crate) fn needed_by(cluster: &ClusterState, journal: &Journal, step: &Step) -> Vec<Self> {
        match step {
            Step::BeginCopy(pod_stop) => Self::for_copy(cluster, journal, pod_stop),
            // Once a set has its renamed templates, its pods must stop.
            Step::BeginSwap { .. } if journal.progress.pod_stop.is_some() => vec![Self::StopPod],
            // A pod that keeps a deleted claim must go at once.
            _ if step.stops_pod() && !step.must_finish() => vec![Self::StopPod],
            _ => Vec::new(),
        }
    }

    /// Returns the turns for what a resumed journal has under way already.
    pub(crate) fn held_by(cluster: &ClusterState, journal: &Journal) -> Vec<Self> {
        let progress = &journal.progress;
        let mut turns = Vec::from_iter(progress.stopped_pods().map(|_| Self::StopPod));
        match &progress.pod_stop {
            Some(pod_stop) if progress.copying.is_some() => {
                turns.extend(Self::for_copy(cluster, journal, pod_stop))
            }
            Some(_) if progress.swap.is_some() || progress.swapped_to.is_some() => turns.push(Self::StopPod),
            _ => {}
        }
        turns
    }

    fn for_copy(cluster: &ClusterState, journal: &Journal, pod_stop: &PodStop) -> Vec<Self> {
        let mut turns = Vec::new();
        for claim in pod_stop.claims() {
            let source = cluster.users(claim).find_map(|pod| pod.node.clone());
            turns.push(Self::CopyOn(source.unwrap_or_default()));
            turns.extend(journal.goal.destination_of(claim).and_then(|it| it.node.clone()).map(Self::CopyOn));
        }
        turns
    }

    /// The turn to stop a pod lasts until that pod is back, which the progress alone does not show.
    pub(crate) fn is_over(&self, progress: &Progress) -> bool {
        *self != Self::StopPod && progress.copying.is_none()
    }

    /// Returns how many workloads may have this turn at once, under `--parallel`.
    pub(crate) fn places(&self, parallel: usize) -> usize {
        match self {
            Self::StopPod => parallel,
            Self::CopyOn(_) => parallel.max(COPIES_ON_A_NODE),
        }
    }

    /// Completes "waiting for".
    pub(crate) fn behind(&self, other: &Workload) -> String {
        match self {
            Self::StopPod => format!("its turn to stop a pod, which {other} has now"),
            Self::CopyOn(_) => format!("its turn to copy, after {other} on the same node"),
        }
    }
}
