//! Measures how long each pod is down: from its eviction until its replacement is as ready as the pod was.

use std::collections::BTreeMap;
use std::time::Duration;

use tokio::time::Instant;

use crate::journal::progress::Progress;
use crate::k8s::cluster_state::ClusterState;
use crate::ops::hold;
use crate::plan::step::Step;

#[derive(Default)]
pub(super) struct Downtime {
    evicted_at: BTreeMap<String, Instant>,
    /// By pod. A pod that an earlier process stopped is left out.
    pub totals: BTreeMap<String, Duration>,
}

impl Downtime {
    pub(super) fn note_step(&mut self, step: &Step) {
        if let Step::Evict { pod, .. } = step {
            self.evicted_at.entry(pod.name.clone()).or_insert_with(Instant::now);
        }
    }

    pub(super) fn note_cluster(&mut self, cluster: &ClusterState, progress: &Progress) {
        for pod in progress.stopped_pods().filter(|pod| hold::is_back(cluster, pod)) {
            if let Some(since) = self.evicted_at.remove(&pod.name) {
                *self.totals.entry(pod.name.clone()).or_default() += since.elapsed();
            }
        }
    }
}
