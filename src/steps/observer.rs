//! What the command line or watch mode learns about a run while it lasts.

use crate::copy_pods::CopyProgress;
use crate::k8s::target::Workload;
use crate::plan::outcome::ClaimReport;
use crate::plan::step::Step;

/// An observer receives the progress of runs.
pub(crate) trait Observer: Sync {
    fn did(&self, workload: &Workload, step: &Step);
    /// Says what is about to happen. Only the command line has anything to say.
    fn tell(&self, _workload: &Workload, _text: &str) {}
    /// Reports a wait. `what` completes the phrase "waiting for".
    fn waiting(&self, workload: &Workload, what: &str);
    /// Reports the claims on every reconcile, whether or not anything changed.
    fn claims(&self, workload: &Workload, claims: &[ClaimReport]);
    /// Reports the progress of a copy. Only the command line runs copies.
    fn copied(&self, _workload: &Workload, _claim: &str, _progress: &CopyProgress) {}
    fn ended(&self, workload: &Workload);
}
