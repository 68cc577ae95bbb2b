//! Keeping a volume that a pod began to use just as a rollback deleted its claim.
//!
//! A deletion cannot be cancelled, so the claim is rebound once that pod has gone. The stuck pod
//! cannot be held meanwhile, and its controller may be the first to create the claim again.

use serde_json::json;

use super::{Next, rebind};
use crate::execute::step::Edit;
use crate::model::claim::Claim;
use crate::model::journal::Journal;
use crate::model::journal::outage::{Outage, Rebind};
use crate::model::journal::rollback::Release;
use crate::model::parked::{Evidence, Parked, Usage};
use crate::model::snapshot::Snapshot;
use crate::model::storage::{ReclaimPolicy, Volume};
use crate::model::writes;

/// Turns the release into a rebind, if a pod with a node names the claim that has been deleted.
pub fn begin(snapshot: &Snapshot, journal: &Journal, release: &Release) -> Option<Next> {
    let is_deleted = |claim: &&Claim| claim.meta.uid == release.mark.claim_uid && claim.meta.terminating;
    let old = snapshot.claims.get(&release.mark.claim).filter(is_deleted)?;
    let user = snapshot.users(old.name()).find(|pod| pod.node.is_some())?;
    let volume = snapshot.volumes.get(&release.volume).filter(|volume| volume.meta.is_marked(&journal.id))?;
    let rebind = Rebind { saved: Some(release.saved.clone()?), ..Rebind::new(old, volume, false) };
    Some(Next::record(journal, |progress| {
        progress.relocating.releasing.retain(|other| other != release);
        let outage =
            progress.outage.get_or_insert(Outage { pod: None, rebinds: Vec::new(), grows: Vec::new() });
        outage.rebinds.push(rebind);
        progress.remarks.push(format!(
            "pod/{} began to use pvc/{} as it was deleted, so pv/{} may hold data",
            user.name(),
            old.name(),
            release.volume
        ));
    }))
}

/// What such a rebind needs besides the usual steps.
pub fn guard(snapshot: &Snapshot, journal: &Journal, _: &Outage, rebind: &Rebind) -> Option<Next> {
    let volume = snapshot.volumes.get(&rebind.volume).filter(|volume| {
        volume.meta.is_marked(&journal.id)
            && volume.policy == ReclaimPolicy::Retain
            && volume.is_reserved_for(&snapshot.namespace, &rebind.claim)
    })?;
    let mark = Parked::on(volume).filter(|mark| mark.operation == journal.id)?;
    let claim = snapshot.claims.get(&rebind.claim)?;
    if claim.meta.uid == rebind.uid {
        // Reserved in advance, the volume goes to the next claim of that name, whoever creates it.
        // The old one shows as Lost for the rest of its life, which does not disturb its pod.
        let is_due = claim.meta.terminating && volume.claim_uid().is_some();
        return is_due
            .then(|| Next::edit(Edit::Reserve, &volume.meta, rebind::reservation(snapshot, rebind, volume)));
    }
    let is_elsewhere = claim.volume.as_ref().is_some_and(|other| *other != rebind.volume);
    is_elsewhere.then(|| park(journal, volume, mark))
}

/// The stuck pod may be writing to the new volume by now, so both are kept.
fn park(journal: &Journal, volume: &Volume, mark: Parked) -> Next {
    let name = &volume.meta.name;
    if !journal.progress.relocating.parked.contains_key(name) {
        return Next::record(journal, |progress| {
            progress.relocating.parked.insert(name.clone(), mark.claim.clone());
            progress.remarks.push(format!("pvc/{} has been given a new, empty volume meanwhile", mark.claim));
        });
    }
    let signs = vec!["a pod began to use it as its claim was deleted".into()];
    let mark = Parked { evidence: Evidence { usage: Usage::MayHoldData, signs }, ..mark };
    let mut patch = writes::leave_parked();
    mark.add_to(&mut patch);
    patch["spec"] = json!({"claimRef": {"uid": mark.claim_uid}});
    Next::edit(Edit::Park, &volume.meta, patch)
}
