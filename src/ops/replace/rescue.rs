//! Keeps a volume that a pod began to use just as a rollback deleted the volume's claim.
//!
//! A deletion cannot be cancelled, so the claim is rebound once that pod has gone. The stuck pod
//! cannot be held meanwhile, and its controller may be the first to create the claim again.

use serde_json::json;

use super::binding;
use super::view::Replacement;
use crate::journal::Journal;
use crate::journal::pod_stop::Rebind;
use crate::journal::progress::Release;
use crate::k8s::body::Body;
use crate::k8s::cluster_state::ClusterState;
use crate::k8s::parked::{Evidence, Parked, ParkedBy, Usage};
use crate::k8s::patches;
use crate::k8s::storage::Volume;
use crate::plan::next::Next;
use crate::plan::step::Edit;

/// Turns the release into a rebind, if a pod with a node names the claim that has been deleted.
pub(super) fn begin(cluster: &ClusterState, journal: &Journal, release: &Release) -> Option<Next> {
    let Parked { claim, claim_uid, .. } = &release.mark;
    let volume = cluster.volumes.get(&release.volume).filter(|volume| volume.meta.is_marked(&journal.id))?;
    let old = cluster.claims.get(claim).filter(|old| old.meta.uid == *claim_uid);
    if old.is_some_and(|old| !old.meta.terminating) {
        return None;
    }
    // The volume is reserved without waiting for the journal, so after a kill only
    // the PV may show the rescue.
    let is_reserved =
        volume.is_reserved_for(&cluster.namespace, claim) && volume.claim_uid() != Some(claim_uid);
    let remark = match old.and_then(|_| cluster.users(claim).find(|pod| pod.node.is_some())) {
        Some(user) => format!("pod/{} began to use pvc/{claim} as it was deleted", user.name()),
        None if is_reserved => format!("pvc/{claim} was given its volume back as it was deleted"),
        None => return None,
    };
    let rebind = Rebind {
        claim: claim.clone(),
        uid: claim_uid.clone(),
        volume: release.volume.clone(),
        volume_size: volume.size,
        // A claim that is Lost shows no capacity.
        capacity: old.filter(|old| old.bound).map_or(volume.size, |old| old.capacity),
        restores_size: false,
        saved: Some(release.saved.clone()?),
    };
    Some(Next::record(journal, |progress| {
        progress.releasing.retain(|other| other != release);
        progress.pod_stop.get_or_insert_default().rebinds.push(rebind);
        progress.remarks.push(format!("{remark}, so pv/{} may hold data", release.volume));
    }))
}

/// Returns the extra step that a rescue needs besides the usual steps of a rebind.
pub(super) fn guard(it: Replacement, rebind: &Rebind) -> Option<Next> {
    let Replacement { cluster, journal, .. } = it;
    let volume = cluster.volumes.get(&rebind.volume).filter(|volume| {
        volume.meta.is_marked(&journal.id)
            && volume.is_retained()
            && volume.is_reserved_for(&cluster.namespace, &rebind.claim)
    })?;
    let mark = Parked::on(volume)
        .filter(|mark| mark.operation == journal.id && mark.parked_by == ParkedBy::Rollback)?;
    let claim = cluster.claims.get(&rebind.claim)?;
    if claim.meta.uid == rebind.uid {
        // A volume reserved in advance goes to the next claim of that name, whoever creates the claim. The
        // old claim shows as Lost until it is gone, which does not disturb its pod.
        let is_due = claim.meta.terminating && volume.claim_uid().is_some();
        return is_due
            .then(|| Next::edit(Edit::Reserve, &volume.meta, binding::reservation(cluster, rebind, volume)));
    }
    let is_elsewhere = claim.volume.as_ref().is_some_and(|other| *other != rebind.volume);
    is_elsewhere.then(|| park(journal, volume, mark))
}

/// Parks the old volume. The stuck pod may be writing to the new volume by now, so both volumes are kept.
fn park(journal: &Journal, volume: &Volume, mark: Parked) -> Next {
    let name = &volume.meta.name;
    if !journal.progress.parked.contains_key(name) {
        return Next::record(journal, |progress| {
            progress.parked.insert(name.clone(), mark.claim.clone());
            progress.remarks.push(format!("pvc/{} has been given a new, empty volume meanwhile", mark.claim));
        });
    }
    let signs = vec!["a pod began to use the volume while its claim was being deleted".into()];
    let mark = Parked { evidence: Evidence { usage: Usage::MayHoldData, signs }, ..mark };
    let mut patch = patches::leave_parked();
    mark.add_to(&mut patch);
    patch.set_spec("claimRef", json!({"uid": mark.claim_uid}));
    Next::edit(Edit::Park, &volume.meta, patch)
}
