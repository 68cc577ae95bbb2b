//! Limits how many workloads one process changes at a time.

use tokio::sync::{Semaphore, SemaphorePermit};

use crate::plan::Plan;
use crate::plan::effect::Effect;
use crate::plan::job::Jobs;

/// A run mostly waits for controllers, and the client bounds the requests of all runs.
const WORKLOADS: usize = 32;
/// A workload is one replica short while its pod is stopped, so fewer disruptive runs are allowed at once.
const DISRUPTED_WORKLOADS: usize = 8;

pub(crate) struct Limits {
    workloads: Semaphore,
    disrupted: Semaphore,
}

/// A permit allows changing one workload until the permit is dropped.
pub(crate) struct Permit<'a> {
    _permits: [Option<SemaphorePermit<'a>>; 2],
}

impl Default for Limits {
    fn default() -> Self {
        Self::for_at_least(1)
    }
}

impl Limits {
    pub(crate) fn for_at_least(runs: usize) -> Self {
        Self {
            workloads: Semaphore::new(WORKLOADS.max(runs)),
            disrupted: Semaphore::new(DISRUPTED_WORKLOADS.max(runs)),
        }
    }

    /// A prune has no goal, and counts as disruptive.
    pub(crate) fn is_disruptive(jobs: Jobs, plan: &Plan) -> bool {
        plan.goal().is_none_or(|goal| jobs(goal.job).effects(goal).iter().any(Effect::disrupts))
    }

    /// Waits until the limits allow one more run.
    pub(crate) async fn admit(&self, is_disruptive: bool) -> Permit<'_> {
        // The scarcer permit comes first, so that a run which waits for it keeps no other run waiting.
        let disrupted = if is_disruptive { self.disrupted.acquire().await.ok() } else { None };
        Permit { _permits: [disrupted, self.workloads.acquire().await.ok()] }
    }
}
