//! Names every object that a journal can make this tool change.

use std::collections::BTreeSet;

use crate::journal::Journal;
use crate::journal::swap::Dependent;
use crate::k8s::cluster_state::ClusterState;
use crate::k8s::kind::Kind;
use crate::k8s::marks;
use crate::k8s::meta::Meta;
use crate::k8s::target::Target;
use crate::ops::recreate_set::shield;
use crate::plan::Plan;
use crate::plan::effect::Effect;
use crate::text::note::full_listing;

/// Adds a sentence with the objects that the plan's table does not show.
pub(crate) fn describe(plan: &mut Plan, cluster: &ClusterState, journal: &Journal, effects: &[Effect]) {
    let Journal { goal, progress, workload, .. } = journal;
    let set = cluster.set_for(workload);
    let (mut claims, mut replaced, mut moved_pods) = (BTreeSet::<String>::new(), Vec::new(), Vec::new());
    let mut reconnected = Vec::new();
    for effect in effects {
        match effect {
            Effect::SetRequest { claim, .. }
            | Effect::Snapshot { claim }
            | Effect::RestoreAttributesClass { claim }
            | Effect::StopPod { claim, .. } => claims.extend([claim.clone()]),
            Effect::ReplaceClaim { claim }
            | Effect::CopyClaim { claim }
            | Effect::ParkVolume { claim, .. } => replaced.push(claim),
            Effect::RestoreClaim { claim, .. } | Effect::TakeVolumeOf { claim } => {
                claims.insert(claim.clone());
                replaced.push(claim);
            }
            Effect::ReconnectClaim { claim, volume } => {
                claims.insert(claim.clone());
                replaced.push(claim);
                reconnected.push(volume);
            }
            Effect::EditClaims { template, .. } => {
                let edited = cluster.claims_of_template(workload, template);
                claims.extend(edited.iter().map(|claim| claim.meta.name.clone()));
            }
            Effect::ReplacePods => moved_pods
                .extend(set.into_iter().flat_map(|set| cluster.pods_of(set)).map(|(_, pod)| &pod.meta.name)),
            Effect::MovePod { pod, claims: names, .. } => {
                moved_pods.push(pod);
                claims.extend(names.iter().cloned());
                replaced.extend(names);
            }
            // The diff already names the set, and only volumes that are listed as parked are erased.
            Effect::ResizeTemplate { .. }
            | Effect::UpdateSet
            | Effect::RecreateSet
            | Effect::EraseUnusedVolumes => {}
        }
    }

    let users = claims.iter().flat_map(|claim| cluster.users(claim));
    let kept = goal.claims.iter().flat_map(|claim| cluster.users(&claim.name));
    let replicas =
        cluster.pods.values().filter(|pod| set.is_some_and(|set| set.ordinal_of(pod.name()).is_some()));
    let woken = kept.chain(replicas).filter(|pod| pod.meta.annotation(marks::WAKE).is_some());
    let pods = users.chain(woken).map(|pod| &pod.meta.name).chain(moved_pods);
    let mut objects: BTreeSet<Target> = pods.map(|name| Target::new(Kind::Pod, name)).collect();

    let volumes = replaced.into_iter().filter_map(|name| cluster.claims.get(name)?.volume.as_ref());
    let volumes = volumes.chain(progress.marked_volumes()).chain(progress.parked.keys()).chain(reconnected);
    objects.extend(volumes.map(|name| Target::new(Kind::PersistentVolume, name)));

    let owned = journal.set_to_change(cluster).into_iter().flat_map(|set| Dependent::claims(cluster, set));
    claims.extend(owned.map(|dependent| dependent.name));
    objects.extend(claims.into_iter().map(Target::claim));
    let to_shield = journal.set_to_change(cluster).into_iter().flat_map(|set| shield::objects(cluster, set));
    objects.extend(
        to_shield
            .chain(shield::shielded(cluster, workload))
            .map(|(kind, object)| Target::new(kind, &object.name)),
    );
    for row in &plan.rows {
        objects.remove(&Target::claim(&row.claim));
        if let Some(pod) = &row.pod {
            _ = objects.remove(&Target::new(Kind::Pod, pod));
        }
    }
    if !objects.is_empty() {
        plan.facts.push(format!("The operation may also change {}.", full_listing(objects)));
    }

    for saved in progress.saved_objects().map(Meta::of) {
        let others = saved.owners.iter().filter(|owner| set.is_none_or(|set| set.meta.uid != owner.uid));
        let owners =
            full_listing(others.map(|owner| format!("{}/{}", owner.kind.to_lowercase(), owner.name)));
        if !owners.is_empty() {
            plan.facts.push(format!("{} is created again as a dependent of {owners}.", saved.name));
        }
    }
}
