//! The two ends of a copy: each claim gets its new volume, or stays on its old one. A rebind does the rest.

use std::time::Duration;

use serde_json::json;

use super::claim::ClaimCopy;
use crate::copy_pods::may_write;
use crate::diagnose::restart::Readiness;
use crate::journal::Journal;
use crate::journal::copy::Copying;
use crate::journal::pod_stop::Rebind;
use crate::k8s::binding::Phase;
use crate::k8s::claim::Claim;
use crate::k8s::cluster_state::ClusterState;
use crate::k8s::json::Json;
use crate::k8s::kind::Kind;
use crate::k8s::parked::{Evidence, Parked, ParkedBy, Usage};
use crate::k8s::patches;
use crate::k8s::storage::{ReclaimPolicy, Volume};
use crate::ops::{park, rebind};
use crate::plan::next::Next;
use crate::plan::step::{Edit, Step};

/// A mover on a node that is down never goes, and must not keep the workload's pod stopped.
const CLEANUP: Duration = Duration::from_secs(45);

/// The PV controller and the scheduler bind a claim to an Available volume well within this time.
const BINDING: Duration = Duration::from_secs(5);

/// Frees the new volumes for the claims' names. These steps run in either direction.
pub(crate) fn switch(
    cluster: &ClusterState,
    journal: &Journal,
    copying: &Copying,
    claims: &[ClaimCopy],
) -> Next {
    let mut rebinds = Vec::new();
    for claim in claims {
        let name = &claim.rebind.claim;
        let is_ours = |volume: &&Volume| {
            volume.meta.is_marked(&journal.id)
                && [name, &claim.mover.target].iter().any(|it| volume.is_reserved_for(&cluster.namespace, it))
        };
        let volume = copying
            .switched
            .get(name)
            .filter(|new| **new != claim.rebind.volume)
            .and_then(|new| cluster.volumes.get(new))
            .filter(is_ours);
        // Only the cluster proves that a switch was begun, so an edited journal cannot cause one.
        let (Some(volume), Some(saved), true) =
            (volume, &claim.rebind.saved, claim.old.is_none_or(|old| old.meta.terminating))
        else {
            return Next::record(journal, |progress| {
                progress.copying.iter_mut().for_each(|copying| copying.switched.clear());
                progress.parked.retain(|_, parked| claims.iter().all(|claim| claim.rebind.claim != *parked));
            });
        };
        if volume.policy != ReclaimPolicy::Retain {
            return Next::edit(Edit::RetainAgain, &volume.meta, patches::retain(volume, &journal.id));
        }
        let mut saved = saved.clone();
        claim.destination.write_to(&mut saved, claim.size);
        let capacity = claim.size.min(volume.size);
        rebinds.push((
            volume,
            Rebind {
                volume: volume.meta.name.clone(),
                volume_size: volume.size,
                capacity,
                saved: Some(saved),
                ..claim.rebind.clone()
            },
        ));
    }
    let park = claims.iter().filter_map(|claim| {
        let volume = cluster
            .volumes
            .get(&claim.rebind.volume)
            .filter(|volume| volume.meta.is_marked(&journal.id) && Parked::on(volume).is_none())?;
        Some(park(
            journal,
            volume,
            (&claim.rebind.claim, &claim.rebind.uid),
            "the volume holds the data as it was when the claim moved to a copy",
        ))
    });
    let reserve = rebinds
        .iter()
        .filter(|(volume, rebind)| !volume.is_reserved_for(&cluster.namespace, &rebind.claim))
        .map(|(volume, rebind)| {
            let claim = json!({"name": rebind.claim, "uid": null, "resourceVersion": null});
            Step::Edit {
                edit: Edit::Reserve,
                object: volume.meta.object_version(),
                patch: json!({"spec": {"claimRef": claim}}),
            }
        });
    // The new claim must not start the workload while a mover could still write.
    let mut writers = claims.iter().flat_map(|claim| claim.mover.pods(cluster)).filter(|pod| !pod.ended);
    park.chain(removals(cluster, claims))
        .next()
        .map(Next::step)
        .or_else(|| writers.next().map(|pod| Next::Wait(format!("pod/{} to be deleted", pod.name()))))
        .or_else(|| {
            claims
                .iter()
                .find_map(|claim| Some(Next::Wait(format!("pvc/{} to be deleted", claim.temporary?.name()))))
        })
        .or_else(|| Next::all(reserve))
        .unwrap_or_else(|| {
            Next::record(journal, |progress| {
                progress.copying = None;
                // The old claim then counts as any other claim that has the name, and is waited for.
                let rebinds = rebinds
                    .iter()
                    .map(|(volume, rebind)| Rebind { uid: volume.meta.uid.clone(), ..rebind.clone() });
                if let Some(pod_stop) = &mut progress.pod_stop {
                    pod_stop.rebinds = rebinds.collect();
                    // Only a Ready pod shows that the workload can run on its copy.
                    pod_stop.pod.iter_mut().for_each(|pod| pod.was = Readiness::Ready);
                }
            })
        })
}

/// Discards the copies. The pod stop then puts each claim back as it was.
pub(crate) fn go_back(cluster: &ClusterState, journal: &Journal, claims: &[ClaimCopy]) -> Next {
    let temporaries =
        || claims.iter().filter_map(|claim| claim.temporary).filter(|claim| !claim.meta.terminating);
    // A volume names its claim before the claim names the volume, so only a list of all volumes shows the link.
    if temporaries().any(|claim| claim.volume.is_none()) && !journal.progress.unstored.needs_all_volumes {
        return Next::record(journal, |progress| progress.unstored.needs_all_volumes = true);
    }
    let volumes = temporaries().filter_map(|claim| Some((claim, volume_taken_by(cluster, claim)?)));
    let unmark = volumes.filter_map(|(claim, volume)| {
        let sign = match volume.meta.is_marked(&journal.id) {
            true => return Some(rebind::unretain(volume, Some(claim))),
            false if Parked::on(volume).is_some() => return None,
            // The volume may have come with data, which the claim's deletion must not erase.
            false if !volume.is_named_after(claim) => "the volume existed before the copy that was given up",
            // Its class keeps every volume, so the mark lets `prune` delete it.
            false if volume.policy == ReclaimPolicy::Retain => "the volume holds a copy that was given up",
            false => return None,
        };
        Some(park(journal, volume, (&claim.meta.name, &claim.meta.uid), sign))
    });
    let close = Next::record(journal, |progress| progress.copying = None);
    let is_left =
        claims.iter().any(|claim| claim.temporary.is_some() || !claim.mover.pods(cluster).is_empty());
    let remove = || {
        let step = removals(cluster, claims).into_iter().next()?;
        let unsettled = temporaries().find(|claim| may_take_volume(cluster, claim));
        Some(match unsettled.filter(|_| step.object().0 != Kind::Pod) {
            Some(claim) => Next::step(step).after(
                BINDING,
                format!("binding {}", claim.meta.uid),
                format!("pvc/{} to show whether it binds a volume that exists already", claim.name()),
            ),
            None => Next::step(step),
        })
    };
    Next::all(unmark).or_else(remove).unwrap_or_else(|| match is_left {
        true => close.after(CLEANUP, "copy is removed".into(), "the copy's pods and claims to be deleted"),
        false => close,
    })
}

fn volume_taken_by<'a>(cluster: &'a ClusterState, claim: &Claim) -> Option<&'a Volume> {
    let names_claim = |volume: &&Volume| volume.claim_uid() == Some(&claim.meta.uid);
    cluster.volume_of(claim).or_else(|| cluster.volumes.values().find(names_claim))
}

/// Whether deleting the claim now could erase a volume that is not yet known to be the claim's.
fn may_take_volume(cluster: &ClusterState, claim: &Claim) -> bool {
    let is_at_risk = |volume: &Volume| {
        volume.phase() == Phase::Available
            && volume.policy != ReclaimPolicy::Retain
            && volume.raw.text("/spec/storageClassName") == claim.class
    };
    volume_taken_by(cluster, claim).is_none()
        && (claim.volume.is_some() || cluster.volumes.values().any(is_at_risk))
}

/// The movers' Secret and NetworkPolicy go with the temporary claim, which owns them.
fn removals(cluster: &ClusterState, claims: &[ClaimCopy]) -> Vec<Step> {
    let pods = claims
        .iter()
        .flat_map(|claim| claim.mover.pods(cluster))
        .map(|pod| (Kind::Pod, &pod.meta, !may_write(pod)));
    let temporaries =
        claims.iter().filter_map(|claim| Some((Kind::PersistentVolumeClaim, &claim.temporary?.meta, false)));
    pods.chain(temporaries)
        .filter(|(_, meta, _)| !meta.terminating)
        .map(|(kind, meta, at_once)| Step::Remove { kind, object: meta.object_version(), at_once })
        .collect()
}

fn park(journal: &Journal, volume: &Volume, (claim, uid): (&String, &String), sign: &str) -> Step {
    let pod = journal
        .progress
        .pod_stop
        .as_ref()
        .and_then(|pod_stop| pod_stop.pod.as_ref())
        .map_or("", |pod| &pod.name);
    let evidence = Evidence { usage: Usage::MayHoldData, signs: vec![sign.into()] };
    let mut patch = json!({"spec": {"persistentVolumeReclaimPolicy": ReclaimPolicy::Retain}});
    park::mark(journal, (claim, uid), volume, pod, evidence, ParkedBy::Migration).add_to(&mut patch);
    Step::Edit { edit: Edit::Park, object: volume.meta.object_version(), patch }
}
