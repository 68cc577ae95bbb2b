//! Decides whether a node has room for new volumes for a group of claims. The scheduler checks each claim
//! alone, which is how pods get stuck, so this module sums the claims.

use std::collections::BTreeMap;

use serde_json::Value;

use crate::k8s::claim::Claim;
use crate::k8s::cluster_state::ClusterState;
use crate::k8s::json::Json;
use crate::k8s::meta::selects;
use crate::k8s::node::Node;
use crate::k8s::size::Size;
use crate::k8s::storage::{NO_PROVISIONER, Volume};
use crate::placement::facts::PlacementFacts;

/// The storage that earlier pods of the same plan will take, by node and StorageClass.
pub(crate) type Promised = BTreeMap<(String, String), Size>;

pub(crate) fn class_of<'a>(placement: &'a PlacementFacts, claim: &Claim) -> Option<&'a Value> {
    placement.classes.get(claim.class.as_ref()?)
}

pub(crate) fn is_dynamic(placement: &PlacementFacts, claim: &Claim) -> bool {
    class_of(placement, claim).is_some_and(|class| class["provisioner"] != NO_PROVISIONER)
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
        let driver = class.text("/provisioner").unwrap_or_default();
        // A provisioner that no node has registered is not a CSI driver.
        let is_csi = placement.drivers.values().any(|drivers| drivers.contains(&driver));
        if is_csi && !placement.drivers.get(node.name()).is_some_and(|drivers| drivers.contains(&driver)) {
            return Some(format!("does not run the driver {driver}"));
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
    let published: Vec<_> =
        placement.capacities.iter().flatten().filter(|room| room["storageClassName"] == class).collect();
    let needed: Size = claims.iter().map(|claim| claim.request).sum();
    let largest = claims.iter().map(|claim| claim.request).max().unwrap_or_default();
    let fits = |room: &&Value| {
        let (total, single) = (room.size("/capacity"), room.size("/maximumVolumeSize"));
        total.or(single).is_some()
            && total.is_none_or(|total| needed + taken <= total)
            && single.is_none_or(|most| largest <= most)
    };
    let mut here = published.iter().copied().filter(|room| selects(&room["nodeTopology"], &node.meta.labels));
    (!published.is_empty() && !here.any(|room| fits(&room)))
        .then(|| format!("has no room for {needed} of class {class}"))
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
