//! Finds PersistentVolumes that hold a workload's earlier data, or are about to go.

use std::collections::BTreeMap;

use super::input::NamespaceInput;
use super::report::{Concern, Finding, Rows};
use crate::diagnose::deleted_claim::retain_command;
use crate::diagnose::reconnect::{self, obstacle};
use crate::k8s::binding::Phase;
use crate::k8s::cluster_state::ClusterState;
use crate::k8s::marks;
use crate::k8s::parked::Parked;
use crate::k8s::storage::Volume;
use crate::ops::reconnect::pod_in_the_way;
use crate::text::note::Note;

/// `released` holds the volumes that were released from this namespace, other than the parked ones.
pub(crate) fn examine(
    part: &NamespaceInput,
    cluster_wide: &ClusterState,
    released: &[&Volume],
    rows: &Rows,
) -> Vec<Finding> {
    let cluster = &part.inventory.cluster;
    let mut findings = Vec::new();
    for volume in released {
        let Some(claim) = volume.claim_name() else { continue };
        let set = cluster.sets.values().find(|set| set.slot_of(&claim).is_some());
        // `recover` keeps the earlier policy on a volume that it has retained for a deleted claim.
        let is_needed = (cluster.users(&claim).next().is_some() || volume.original_policy().is_some())
            && part.chosen.is_none();
        let is_shown =
            rows.contains_key(&claim) || is_needed || set.is_some_and(|set| part.covers(&set.target()));
        // A claim that still names the volume has a finding of its own.
        let is_named =
            cluster.claims.get(&claim).is_some_and(|claim| claim.volume.as_ref() == Some(&volume.meta.name));
        if is_shown && !is_named && obstacle(cluster, &claim, volume).is_none() {
            findings.push(earlier_volume(cluster, volume, claim));
        }
    }
    for row in rows.values() {
        let Some(name) = &row.volume else { continue };
        if cluster_wide
            .volumes
            .get(name)
            .is_some_and(|volume| volume.meta.terminating && !volume.is_retained())
        {
            let note = Note::new(format!(
                "pv/{name} has been deleted, and exists only as long as pvc/{} does. Kubernetes cannot undo that. \
                 With the policy Retain, the disk is kept after that",
                row.name
            ));
            let note = note.suggest("To keep the disk", retain_command(name));
            findings.push(Finding::about_claim(Concern::VolumeDeleting, row, note));
        }
    }
    findings
}

fn earlier_volume(cluster: &ClusterState, volume: &Volume, claim: String) -> Finding {
    let about = volume.target();
    let now = if cluster.claims.contains_key(&claim) {
        "which has been created again since"
    } else {
        "which no longer exists"
    };
    let note = Note::new(format!(
        "{about} ({}) is {:?}. It was the volume of pvc/{claim}, {now}, and may hold its data",
        volume.size,
        volume.phase()
    ));
    let recover = reconnect::command(&claim, &volume.meta.name);
    let recover = recover.args(pod_in_the_way(cluster, &claim, volume).map(|_| "--allow-restart"));
    Finding {
        concern: Concern::ReleasedVolume,
        namespace: cluster.namespace.clone(),
        about,
        note: note.suggest("To put the claim back on that volume", recover),
        claims: vec![claim],
    }
}

/// Returns the namespace of the claim that a volume was parked or released from.
pub(crate) fn released_from(volume: &Volume) -> Option<String> {
    if let Some(namespace) = volume.meta.label(marks::PARKED_FROM) {
        return Some(namespace.to_owned());
    }
    if !matches!(volume.phase(), Phase::Released | Phase::Failed) {
        return None;
    }
    volume.claim_namespace()
}

pub(crate) fn released_by_namespace(cluster_wide: &ClusterState) -> BTreeMap<String, Vec<&Volume>> {
    let mut released = BTreeMap::<_, Vec<_>>::new();
    for volume in cluster_wide.volumes.values().filter(|volume| {
        matches!(volume.phase(), Phase::Released | Phase::Failed) && Parked::on(volume).is_none()
    }) {
        released.entry(volume.claim_namespace().unwrap_or_default()).or_default().push(volume);
    }
    released
}
