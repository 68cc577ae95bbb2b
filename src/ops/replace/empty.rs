//! Parks the volumes of claims, and creates the claims again without those volumes.
//!
//! ```text
//! park the PVs ► mark the claims ► read the evidence again ► save ► delete       (can be taken back)
//!     ► create the claims, unbound ► read the evidence once more ► leave the PVs parked
//! ```
//! From the delete to the create no pod can start, since its claim is terminating or missing.

use std::collections::BTreeMap;

use super::{keep_data, rescue};
use crate::journal::Journal;
use crate::journal::pod_stop::Rebind;
use crate::journal::progress::Release;
use crate::k8s::body::Body;
use crate::k8s::claim::{Claim, SELECTED_NODE};
use crate::k8s::claim_body::ClaimBody;
use crate::k8s::cluster_state::ClusterState;
use crate::k8s::kind::Kind;
use crate::k8s::parked::{MAY_HOLD_DATA, Parked, Usage};
use crate::k8s::pod::Pod;
use crate::k8s::storage::Volume;
use crate::k8s::{marks, patches};
use crate::ops::snapshot;
use crate::plan::next::{Direction, Next};
use crate::plan::step::{Edit, Step};

/// The input that a job gives this state machine for the claims in `Progress::releasing`.
pub(crate) struct ReleaseInput<'a> {
    pub cluster: &'a ClusterState,
    pub journal: &'a Journal,
    /// The name of the pod that waits for the claims. `pod` is that pod, while it exists.
    pub pod_name: &'a str,
    pub pod: Option<&'a Pod>,
    /// The claims that may be released although their volumes may hold data.
    pub abandoned: &'a [String],
    pub deletes_unused: bool,
    /// The node on which each claim's next volume is to be provisioned, by claim name.
    pub new_nodes: BTreeMap<&'a str, &'a str>,
}

fn read_evidence(input: &ReleaseInput) -> Step {
    let volumes = input.journal.progress.releasing.iter().map(|release| release.volume.clone()).collect();
    Step::ReadEvidence { pod: input.pod_name.to_owned(), volumes }
}

/// Returns the volume's parking mark. The journal can only worsen the evidence, and
/// cannot consent to an erase.
fn mark_for(input: &ReleaseInput, release: &Release, volume: &Volume) -> Parked {
    let ReleaseInput { journal, deletes_unused, .. } = *input;
    let unstored = &journal.progress.unstored;
    let present = Parked::on(volume).filter(|mark| mark.operation == journal.id);
    let doubt = unstored.readings.get(&release.volume).and_then(|reading| reading.doubt.as_ref());
    let worst =
        doubt.into_iter().chain(present.iter().map(|mark| &mark.evidence)).chain([&release.mark.evidence]);

    Parked {
        evidence: worst.max_by_key(|evidence| evidence.usage).unwrap_or(&release.mark.evidence).clone(),
        claim_uid: volume.claim_uid().unwrap_or(&release.mark.claim_uid).to_owned(),
        policy: volume.original_policy().unwrap_or(volume.policy),
        delete_unused: deletes_unused
            && (unstored.may_erase || present.is_some_and(|mark| mark.delete_unused)),
        ..release.mark.clone()
    }
}

/// A release, with its claim and volume as the cluster now shows them.
struct ReleaseView<'a> {
    release: &'a Release,
    claim: Option<&'a Claim>,
    volume: Option<&'a Volume>,
}

impl<'a> ReleaseView<'a> {
    fn old(&self) -> Option<&'a Claim> {
        self.claim.filter(|claim| claim.meta.uid == self.release.mark.claim_uid)
    }

    fn old_claim(&self) -> Option<&'a Claim> {
        self.old().filter(|claim| !claim.meta.terminating)
    }
}

pub(crate) fn next_step(input: &ReleaseInput, direction: Direction) -> Next {
    let (cluster, releasing) = (input.cluster, &input.journal.progress.releasing);
    let part = |release| {
        let release: &Release = release;
        ReleaseView {
            release,
            claim: cluster.claims.get(&release.mark.claim),
            volume: cluster.volumes.get(&release.volume),
        }
    };
    let parts: Vec<ReleaseView> = releasing.iter().map(part).collect();
    let is_wanted = direction == Direction::Forward && input.pod.is_some_and(|pod| pod.node.is_none());
    if is_wanted && parts.iter().any(|part| part.old_claim().is_some()) {
        return advance(input, &parts);
    }
    if let Some(next) = releasing.iter().find_map(|release| rescue::begin(cluster, input.journal, release)) {
        return next;
    }
    if let Some(next) = Next::all(parts.iter().filter_map(|part| conclude(input, part))) {
        return next;
    }
    if parts.iter().any(|part| is_left(input, part).is_some()) {
        return Next::step(read_evidence(input));
    }
    parts.iter().find_map(|part| wait(input, part)).unwrap_or_else(|| close(input, &parts))
}

/// Returns the next step up to the deletion of the claims that are still there.
fn advance(input: &ReleaseInput, parts: &[ReleaseView]) -> Next {
    let (id, readings) = (&input.journal.id, &input.journal.progress.unstored.readings);
    let (mut claims, mut parkings, mut marks) = (Vec::new(), Vec::new(), Vec::new());
    for part @ ReleaseView { release, .. } in parts {
        let Some(claim) = part.old_claim() else { continue };
        let is_as_planned = |volume: &&Volume| {
            volume.is_bound_to(claim)
                && !volume.meta.terminating
                && (!volume.meta.is_marked(id) || volume.is_retained())
                && input.pod.is_some_and(|pod| pod.names(claim.name()))
        };
        let Some(volume) = part.volume.filter(is_as_planned) else {
            return Next::fail(format!(
                "pv/{} is no longer retained and bound to {}",
                release.volume,
                claim.target()
            ));
        };
        if let Some(why) = refusal(input, release, claim, volume) {
            return Next::fail(why);
        }
        let mark = mark_for(input, release, volume);
        if !volume.meta.is_marked(id)
            || Parked::on(volume).is_none_or(|on| on.evidence.usage < mark.evidence.usage)
        {
            let mut patch = patches::retain(volume, id);
            mark.add_to(&mut patch);
            parkings.push(Step::edit(Edit::Retain, &volume.meta, patch));
        }
        if !claim.meta.is_marked(id) {
            marks.push(Step::edit(
                Edit::MarkClaim,
                &claim.meta,
                patches::annotation(marks::OPERATION, Some(id)),
            ));
        }
        claims.push((release, claim));
    }
    let snapshots = snapshot::await_deletable(claims.iter().map(|(_, claim)| *claim));
    if let Some(next) = snapshots.or(Next::all(parkings)).or(Next::all(marks)) {
        return next;
    }
    if claims.iter().any(|(release, _)| !readings.contains_key(&release.volume)) {
        return Next::step(read_evidence(input));
    }
    if claims.iter().all(|(release, claim)| release.saved.as_ref() == Some(&Rebind::capture(claim))) {
        let deletes: Result<_, _> =
            claims.iter().map(|(_, claim)| keep_data::delete(input.cluster, claim)).collect();
        return deletes.map_or_else(Next::fail, Next::Do);
    }
    Next::record(input.journal, |progress| {
        for release in &mut progress.releasing {
            if let Some((_, claim)) =
                claims.iter().find(|(_, claim)| claim.meta.uid == release.mark.claim_uid)
            {
                release.saved = Some(Rebind::capture(claim));
            }
        }
    })
}

/// Returns the reason why the claim must not be released after all, if there is a reason.
fn refusal(input: &ReleaseInput, release: &Release, claim: &Claim, volume: &Volume) -> Option<String> {
    let ReleaseInput { cluster, journal, .. } = input;
    let is_abandoned = input.abandoned.contains(&claim.meta.name);
    let doubt =
        journal.progress.unstored.readings.get(&release.volume).and_then(|reading| reading.doubt.as_ref());
    let doubt = doubt.filter(|doubt| doubt.usage == Usage::MayHoldData).map(|doubt| doubt.signs.join("; "));
    // An abandoned volume may hold data, and may well be attached to the node that is gone.
    let new_sign = if is_abandoned { None } else { cluster.attachment_of(volume).or(doubt) };
    let in_use = input.pod.and_then(|pod| cluster.other_user(claim, pod)).or(new_sign);
    // This sentence becomes an event on the pod, where the next plan finds it as evidence.
    let sentence = |sign| {
        format!(
            "pvc/{} keeps its volume, because pv/{} {MAY_HOLD_DATA}: {sign}",
            claim.name(),
            release.volume
        )
    };
    in_use.map(sentence).or_else(|| claim.foreign_finalizer())
}

/// Returns the volume once its claim is gone and only the parking is left to do.
fn is_left<'a>(input: &ReleaseInput, part: &ReleaseView<'a>) -> Option<&'a Volume> {
    // A volume that is bound to any other claim has been taken back, and will never be Released.
    part.volume.filter(|volume| {
        volume.meta.is_marked(&input.journal.id)
            && part.old().is_none()
            && !part.release.mark.is_still_bound(volume)
    })
}

/// Returns the next write for a claim that stays after all, or for a claim that is gone.
fn conclude(input: &ReleaseInput, part: &ReleaseView) -> Option<Step> {
    let id = &input.journal.id;
    let marked = part.volume.filter(|volume| volume.meta.is_marked(id));
    let unmark = |claim: &Claim| {
        Step::edit(Edit::UnmarkClaim, &claim.meta, patches::annotation(marks::OPERATION, None))
    };
    if let Some(old) = part.old_claim() {
        // The claim is unmarked first, because its new version makes a delete that is still in flight fail.
        if old.meta.is_marked(id) {
            return Some(unmark(old));
        }
        return marked.map(|volume| keep_data::unretain(volume, Some(old)));
    }
    // The mark on the volume proves that the journal is genuine, so that mark is removed last.
    if marked.is_none() || part.old().is_some() {
        return None;
    }
    match &part.release.saved {
        Some(saved) if part.claim.is_none() && is_recreated(input, part) => Some(Step::Recreate {
            kind: Kind::PersistentVolumeClaim,
            name: part.release.mark.claim.clone(),
            body: replacement(input, saved),
        }),
        _ => {
            let volume = is_left(input, part)?;
            if !input.journal.progress.unstored.readings.get(&part.release.volume)?.is_final {
                return None;
            }
            // The mark keeps its first claim UID, so that a different UID shows that
            // the volume was taken back.
            let claim_uid =
                Parked::on(volume).map_or_else(|| part.release.mark.claim_uid.clone(), |mark| mark.claim_uid);
            let mut patch = patches::leave_parked();
            Parked { claim_uid, ..mark_for(input, part.release, volume) }.add_to(&mut patch);
            Some(Step::edit(Edit::Park, &volume.meta, patch))
        }
    }
}

/// Returns whether the claim is created again. An ephemeral claim is not, once its pod is gone.
fn is_recreated(input: &ReleaseInput, part: &ReleaseView) -> bool {
    let mut owners = part.release.saved.iter().flat_map(|saved| saved.owner_references());
    owners.all(|owner| owner["kind"] != "Pod" || input.pod.is_some_and(|pod| owner["uid"] == pod.meta.uid))
}

/// Builds the new claim. The StatefulSet controller would create the claim only when something touches the
/// pod, and the scheduler would then choose the node.
fn replacement(input: &ReleaseInput, saved: &serde_json::Value) -> serde_json::Value {
    let mut body = Rebind::successor(saved, input.cluster);
    body.remove_volume_name();
    body.remove_annotations(&[marks::OPERATION]);
    if let Some(node) = body.object_name().and_then(|name| input.new_nodes.get(name.as_str())) {
        body.annotate(SELECTED_NODE, node);
    }
    body
}

fn wait(input: &ReleaseInput, part: &ReleaseView) -> Option<Next> {
    let is_open = part.old_claim().is_none()
        && part.volume.is_some_and(|volume| volume.meta.is_marked(&input.journal.id));
    is_open.then(|| {
        Next::Wait(format!("pvc/{} to be deleted, so that its volume is released", part.release.mark.claim))
    })
}

fn close(input: &ReleaseInput, parts: &[ReleaseView]) -> Next {
    Next::record(input.journal, |progress| {
        progress.releasing.clear();
        for part in parts.iter().filter(|part| part.old().is_none()) {
            let name = &part.release.mark.claim;
            progress.parked.insert(part.release.volume.clone(), name.clone());
            progress.recreated.extend(part.claim.map(|new| (name.clone(), new.meta.uid.clone())));
        }
    })
}
