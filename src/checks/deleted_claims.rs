//! Warns of Terminating claims that a command leaves at risk. Many messages invite the user to stop a pod, and
//! none of them knows of the pod's other claims.

use crate::diagnose::deleted_claim::retain_command;
use crate::diagnose::reconnect::volume_to_return_to;
use crate::k8s::cluster_state::ClusterState;
use crate::k8s::marks;
use crate::k8s::storage::Volume;
use crate::plan::Plan;
use crate::text::note::{Note, listing};

pub(super) fn warn(plans: &mut [Plan], cluster: &ClusterState) {
    let will_run = plans.iter().all(|plan| plan.blockers.is_empty());
    // An operation retains the volume before it marks and deletes a claim.
    let deleted = cluster
        .claims
        .values()
        .filter(|it| it.meta.terminating && it.meta.annotation(marks::OPERATION).is_none());
    for claim in deleted {
        if cluster.volume_of(claim).is_some_and(Volume::is_retained) {
            continue;
        }
        let Some(volume) = volume_to_return_to(cluster, claim) else { continue };
        // A blocked plan that reconnects the claim has a warning of its own.
        let is_covered = |plan: &Plan| {
            plan.workload.namespace == cluster.namespace
                && plan.goal().is_some_and(|goal| goal.reconnected_claims().contains(&claim.name()))
                && (will_run || !plan.blockers.is_empty())
        };
        if plans.iter().any(is_covered) {
            continue;
        }
        let pods = || cluster.live_users(claim.name());
        let related = pods().flat_map(|pod| &pod.claims).filter_map(|used| cluster.claims.get(&used.claim));
        let workloads: Vec<_> = related.map(|claim| cluster.workload_of(claim)).collect();
        let note = Note::new(format!(
            "Do not stop {} yet. pvc/{} is Terminating, and disappears with its pod. Its data is then erased, \
             unless pv/{volume} has the policy Retain",
            listing(pods().map(|pod| pod.target())),
            claim.name()
        ));
        let note = note.suggest("To keep the data safe now, with no restart", retain_command(volume));
        for plan in plans.iter_mut().filter(|plan| workloads.contains(&plan.workload)) {
            plan.warnings.insert(0, note.clone());
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::fixtures::World;
    use crate::k8s::kind::Kind;
    use crate::k8s::target::{Target, Workload};

    #[test]
    fn a_plan_for_any_claim_of_the_pod_is_warned_until_the_volume_is_retained() {
        let world = World::default().claim("a", "1Gi").claim("b", "1Gi").claim("unrelated", "1Gi");
        let deleted = json!({"metadata": {"deletionTimestamp": "2026-01-02T03:04:05Z"}});
        let world =
            world.pod("app", &["a".into(), "b".into()]).edit(Kind::PersistentVolumeClaim, "b", deleted);
        let warnings = |world: &World| {
            let mut plans = ["a", "b", "unrelated"]
                .map(|name| Plan::new(&Workload::new("shop", Target::claim(name)), ""));
            warn(&mut plans, &world.cluster());
            plans.map(|plan| plan.warnings.len())
        };
        assert_eq!(warnings(&world), [1, 1, 0]);
        let also_a = json!({"metadata": {"deletionTimestamp": "2026-01-02T03:04:06Z"}});
        assert_eq!(warnings(&world.clone().edit(Kind::PersistentVolumeClaim, "a", also_a)), [2, 2, 0]);
        let retained = json!({"spec": {"persistentVolumeReclaimPolicy": "Retain"}});
        assert_eq!(warnings(&world.edit(Kind::PersistentVolume, "pv-b", retained)), [0; 3]);
    }
}
