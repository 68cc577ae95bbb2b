//! Decides whether a node has room for new volumes for a group of claims. The scheduler checks each claim
//! alone, which is how pods get stuck, so this module sums the claims.

use std::collections::BTreeMap;

use crate::k8s::capacity::Capacity;
use crate::k8s::claim::Claim;
use crate::k8s::cluster_state::ClusterState;
use crate::k8s::meta::selects;
use crate::k8s::node::Node;
use crate::k8s::size::Size;
use crate::k8s::storage::{Class, NO_PROVISIONER, Volume};
use crate::placement::facts::PlacementFacts;

/// The storage that earlier pods of the same plan will take, by node and StorageClass.
pub(crate) type Promised = BTreeMap<(String, String), Size>;

pub(crate) fn class_of<'a>(placement: &'a PlacementFacts, claim: &Claim) -> Option<&'a Class> {
    placement.classes.get(claim.class.as_ref()?)
}

pub(crate) fn is_dynamic(placement: &PlacementFacts, claim: &Claim) -> bool {
    class_of(placement, claim).is_some_and(|class| class.provisioner != NO_PROVISIONER)
}

/// Returns why the node cannot have volumes for the claims, in words that follow the node's name.
pub(crate) fn objection(
    cluster: &ClusterState,
    placement: &PlacementFacts,
    promised: &Promised,
    claims: &[&Claim],
    node: &Node,
) -> Option<String> {
    let mut by_class = BTreeMap::<&str, Vec<&Claim>>::new();
    for claim in claims {
        by_class.entry(claim.class.as_deref().unwrap_or_default()).or_default().push(claim);
    }
    by_class.into_iter().find_map(|(name, claims)| {
        let class = match placement.classes.get(name) {
            Some(class) if is_dynamic(placement, claims[0]) => class,
            _ => {
                let claim = unmatched(cluster, name, claims, node)?;
                return Some(format!("has no available volume for pvc/{}", claim.name()));
            }
        };
        if placement.lacks_driver(class, node) {
            return Some(format!("does not run the driver {}", class.provisioner));
        }
        if !node.is_allowed_by(class) {
            return Some(format!("is outside the allowed topologies of class {name}"));
        }
        let taken = promised.get(&(node.meta.name.clone(), name.to_owned())).copied().unwrap_or_default();
        shortage(placement, name, &claims, taken, node)
    })
}

fn shortage(
    placement: &PlacementFacts,
    class: &str,
    claims: &[&Claim],
    taken: Size,
    node: &Node,
) -> Option<String> {
    let published = placement.capacities_of(class);
    let needed: Size = claims.iter().map(|claim| claim.request).sum();
    let largest = claims.iter().map(|claim| claim.request).max().unwrap_or_default();
    let fits = |room: &Capacity| {
        room.serves(&node.meta.labels)
            && room.total.or(room.largest_volume).is_some()
            && room.total.is_none_or(|total| needed + taken <= total)
            && room.largest_volume.is_none_or(|most| largest <= most)
    };
    if published.is_empty() || published.iter().any(fits) {
        return None;
    }
    Some(format!("has no room for {needed} of class {class}"))
}

/// Returns a claim that gets no static volume when each claim, largest first, takes
/// the smallest PV that fits.
fn unmatched<'a>(
    cluster: &ClusterState,
    class: &str,
    mut claims: Vec<&'a Claim>,
    node: &Node,
) -> Option<&'a Claim> {
    let mut free: Vec<_> = cluster.volumes.values().filter(|volume| node.reaches(volume)).collect();
    free.sort_by_key(|volume| volume.size);
    claims.sort_by_key(|claim| std::cmp::Reverse(claim.request));
    claims.into_iter().find(|claim| {
        let selector = claim.selector();
        let fits = |volume: &&Volume| {
            volume.is_free_for(class, claim.request, claim.spec())
                && (selector.is_null() || selects(selector, &volume.meta.labels))
        };
        free.iter().position(fits).map(|index| free.remove(index)).is_none()
    })
}
