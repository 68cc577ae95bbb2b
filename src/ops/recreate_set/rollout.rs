//! Decides when a StatefulSet is stable enough to be swapped.
//!
//! Claims and pods are lost if the controller adds owner references while the garbage collector is removing
//! them, so a swap waits until the controller has no work in progress.

use std::time::Duration;

use crate::k8s::cluster_state::ClusterState;
use crate::k8s::set::Set;
use crate::plan::next::Next;

/// A rollout or scaling without progress for this long is stuck, and the swap preserves its state.
const STUCK: Duration = Duration::from_secs(15);
/// The garbage collector has its own watches, and must have seen the same owner references as this process.
const COLLECTOR_LAG: Duration = Duration::from_millis(250);

/// Returns `then` once the controller has seen the spec and the set owns its pods and revisions.
pub(crate) fn after_adoption(cluster: &ClusterState, set: &Set, then: Next) -> Next {
    // The controller does not adopt a pod that is terminating.
    let pods = cluster.pods_of(set).map(|(_, pod)| &pod.meta).filter(|pod| !pod.terminating);
    let mut dependents = pods.chain(cluster.revisions_of(set).map(|revision| &revision.meta));
    let has_revision = set.update_revision().is_some_and(|name| cluster.revisions.contains_key(name));
    if set.is_observed() && has_revision && dependents.all(|meta| meta.owner(&set.meta.uid).is_some()) {
        then
    } else {
        Next::Wait(format!("the StatefulSet controller to notice statefulset/{}", set.name()))
    }
}

/// Returns `then` once no rollout or scaling is making progress.
pub(crate) fn after_rollout(cluster: &ClusterState, set: &Set, then: Next) -> Next {
    let pods: Vec<_> = cluster.pods_of(set).collect();
    let present = pods.iter().filter(|(ordinal, _)| set.ordinals.contains(ordinal)).count();
    let is_scaling = present != pods.len() || set.ordinals.size_hint().0 != present;
    let is_rolling = !set.updates_on_delete()
        && pods
            .iter()
            .any(|(at, pod)| !set.is_below_partition(*at) && pod.revision() != set.update_revision());
    let stopping = pods.iter().filter(|(_, pod)| pod.meta.terminating).map(|(_, pod)| pod.grace_period).max();
    if !is_scaling && !is_rolling && stopping.is_none() {
        return after_adoption(cluster, set, then);
    }
    let motion = if is_scaling { "scaling" } else { "rollout" };
    let min_ready = Duration::from_secs(set.min_ready_seconds());
    let states: Vec<_> =
        pods.iter().map(|(_, pod)| (&pod.meta.uid, pod.ready, pod.meta.terminating)).collect();
    let sign = format!("{:?} {:?} {states:?}", set.ordinals, set.update_revision());
    let period = STUCK.saturating_add(min_ready).saturating_add(stopping.unwrap_or_default());
    after_adoption(cluster, set, then).after(
        period,
        sign,
        format!("the {motion} of statefulset/{} to finish or stall", set.name()),
    )
}

/// Returns `then` once the set is stable and the garbage collector has had time to see that state.
pub(crate) fn after_garbage_collector(cluster: &ClusterState, set: &Set, then: Next) -> Next {
    let pods: Vec<_> = cluster.pods_of(set).map(|(_, pod)| &pod.meta.uid).collect();
    let sign = format!("settled {} {pods:?}", set.meta.generation);
    after_rollout(
        cluster,
        set,
        then.after(COLLECTOR_LAG, sign, format!("statefulset/{} to settle", set.name())),
    )
}
