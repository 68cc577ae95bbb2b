//! Follows a pod's wait to its end, and says what ends it. `status`, plans and watch mode all print this.
//!
//! ```text
//! pod ──► claim ──► pod that is stopping ──► node, or a finalizer's owner
//!  ├────► pod that has the volume ──► its node, or its workload's strategy
//!  └────► node
//! ```
//!
//! Each obstacle has one function, which either ends the walk with a cure or names the next obstacle.

mod claim;
pub(crate) mod expansion;
mod holder;
mod link;
mod mounting;
mod node;
mod scheduling;

use k8s_openapi::jiff::Timestamp;

use self::link::{Link, Obstacle, Waiter};
use crate::k8s::cluster_state::ClusterState;
use crate::k8s::pod::Pod;
use crate::text::note::Note;

/// Whether the pod has claims, and is between being created and running, or between running and being gone.
pub(crate) fn may_wait(pod: &Pod) -> bool {
    let is_starting = !pod.running && !pod.ended && !pod.is_gated && !pod.is_crashing();
    !pod.claims.is_empty() && (is_starting || pod.meta.terminating)
}

/// Returns `None` unless something is known to hold the pod up. Without `now`, only what no healthy start has
/// counts. The answer is more exact if `cluster` has the pod's volumes, the nodes and the classes.
pub(crate) fn of_pod(cluster: &ClusterState, pod: &Pod, now: Option<Timestamp>) -> Option<Note> {
    if !may_wait(pod) {
        return None;
    }
    let waiter = Waiter { cluster, pod, now };
    let mut link = match &pod.node {
        Some(_) if pod.meta.terminating => holder::why_not_replaced(cluster, pod)?,
        Some(node) => mounting::link(&waiter, node)?,
        None => scheduling::link(&waiter)?,
    };
    let mut sentences = Vec::new();
    loop {
        let obstacle = match link {
            Link::To(sentence, obstacle) => {
                sentences.push(sentence);
                obstacle
            }
            Link::End(note) => {
                sentences.push(note.message);
                return Some(Note { message: sentences.join(". "), ..note });
            }
        };
        link = match obstacle {
            Obstacle::Claim(name) => claim::link(&waiter, name),
            Obstacle::Holder(other, claim) => holder::link(&waiter, other, claim),
            Obstacle::StoppingPod(other) => holder::stopping(cluster, other),
            Obstacle::SilentNode(name) => Link::End(node::silent(cluster, name)),
        };
    }
}

#[cfg(test)]
mod tests;
