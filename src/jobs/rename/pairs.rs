//! Pairs each old claim with its new name.

use std::collections::{BTreeMap, BTreeSet};

use crate::diagnose::reconnect::obstacle;
use crate::k8s::binding::Phase;
use crate::k8s::cluster_state::ClusterState;
use crate::k8s::parked::Parked;
use crate::k8s::storage::Volume;
use crate::k8s::target::Target;
use crate::text::note::full_listing;

/// Returns the Released volumes that deleted claims have left, by the name of the claim.
pub(super) fn left_volumes(cluster: &ClusterState) -> BTreeMap<String, Vec<&Volume>> {
    let mut left = BTreeMap::<_, Vec<_>>::new();
    for volume in
        cluster.volumes.values().filter(|it| it.phase() == Phase::Released && Parked::on(it).is_none())
    {
        if let Some(claim) = volume.claim_name()
            && !cluster.claims.contains_key(&claim)
            && obstacle(cluster, &claim, volume).is_none()
        {
            left.entry(claim).or_default().push(volume);
        }
    }
    left
}

/// Returns the old and the new name of each claim, or why the templates cannot be paired one to one.
pub(super) fn of_sets(
    cluster: &ClusterState,
    old: &Target,
    new: &Target,
) -> Result<Vec<(String, String)>, String> {
    let slots = slots_of(cluster, &old.name);
    let old_templates = BTreeSet::from_iter(slots.iter().map(|(_, template, _)| template.as_str()));
    let new_templates = match cluster.sets.get(&new.name) {
        Some(set) if !slots.is_empty() => {
            set.templates.iter().map(|template| template.name.as_str()).collect()
        }
        _ => old_templates.clone(),
    };
    let only_old = Vec::from_iter(old_templates.difference(&new_templates));
    let only_new = Vec::from_iter(new_templates.difference(&old_templates));
    let renamed = match (&only_old[..], &only_new[..]) {
        ([], []) => None,
        ([from], [to]) if old_templates.len() == 1 => Some((**from, **to)),
        _ => {
            let quoted = |names: &BTreeSet<&str>| full_listing(names.iter().map(|name| format!("{name:?}")));
            let theirs = if new_templates.is_empty() { "none".into() } else { quoted(&new_templates) };
            return Err(format!(
                "The templates cannot be paired one to one: {old} has {}, and {new} has {theirs}. Rename the \
                 claims one by one, as pvc/OLD pvc/NEW",
                quoted(&old_templates)
            ));
        }
    };
    let pair = |(claim, template, ordinal): &(String, String, u64)| {
        let template = renamed.map_or(template.as_str(), |(_, to)| to);
        (claim.clone(), format!("{template}-{}-{ordinal}", new.name))
    };
    Ok(slots.iter().map(pair).collect())
}

/// Returns each claim of the set with its template and ordinal. If the set is gone, only the names show them.
fn slots_of(cluster: &ClusterState, set: &str) -> Vec<(String, String, u64)> {
    let mut slots = Vec::new();
    for claim in cluster.claims.keys().cloned().chain(left_volumes(cluster).into_keys()) {
        let owner = cluster.set_of_name(&claim).map(|owner| owner.name());
        let Some((stem, Ok(ordinal))) = claim.rsplit_once('-').map(|(stem, end)| (stem, end.parse())) else {
            continue;
        };
        if let Some(template) = stem.strip_suffix(&format!("-{set}"))
            && owner == cluster.sets.get(set).map(|set| set.name())
        {
            slots.push((claim.clone(), template.to_owned(), ordinal));
        }
    }
    slots
}
