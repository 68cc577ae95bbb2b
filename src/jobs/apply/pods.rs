//! Replaces the pods of a set whose volumes have changed.
//!
//! A running pod cannot be given another volume. The controller tries for ever to add it to the lowest pod that
//! lacks it, and does nothing for the pods above, so the pods must go lowest ordinal first.

use crate::diagnose::restart::lost_claim;
use crate::k8s::cluster_state::ClusterState;
use crate::k8s::pod::Pod;
use crate::k8s::set::Set;
use crate::ops::hold;
use crate::plan::next::Next;
use crate::plan::step::Step;

/// Returns `None` once every replica is Ready with the volumes of every template.
pub(crate) fn next_step(cluster: &ClusterState, set: &Set) -> Option<Next> {
    let lacks_volume = |pod: &Pod| {
        set.templates.iter().any(|template| !pod.names(&format!("{}-{}", template.name, pod.name())))
    };
    for ordinal in set.ordinals.clone() {
        let name = set.pod_name(ordinal);
        let Some(pod) = cluster.pods.get(&name).filter(|pod| !pod.meta.terminating) else {
            return Some(Next::Wait(format!("pod/{name} to be replaced")));
        };
        // After a template was only removed, the controller rolls the pods by itself, from the highest down.
        let is_rolled = !set.updates_on_delete()
            && !set.is_below_partition(ordinal)
            && pod.revision() != set.update_revision();
        if lacks_volume(pod) {
            return Some(match lost_claim(cluster, pod, |_| true) {
                Some(why) => Next::fail(format!("{why}, so pod/{name} would not come back on that volume")),
                None => hold::wait_for_filesystem(cluster, pod).unwrap_or_else(|| {
                    Next::step(Step::Evict { pod: pod.meta.object_version(), must_finish: false })
                }),
            });
        } else if is_rolled && !has_pods_without_volumes(cluster, set) {
            return Some(Next::Wait(format!("the rollout to reach pod/{name}")));
        } else if !pod.ready {
            return Some(Next::Wait(format!("pod/{name} to become Ready")));
        }
    }
    None
}

pub(crate) fn has_pods_without_volumes(cluster: &ClusterState, set: &Set) -> bool {
    set.templates.iter().any(|template| !cluster.pods_without(set, template).is_empty())
}
