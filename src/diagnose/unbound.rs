//! Why a claim will never be bound, wherever its pod is placed.

use super::reconnect;
use crate::k8s::binding::Phase;
use crate::k8s::claim::Claim;
use crate::k8s::cluster_state::ClusterState;
use crate::k8s::grpc::{drivers_words, is_timeout, mentions};
use crate::k8s::json::Json;
use crate::k8s::storage::{NO_PROVISIONER, Volume};
use crate::text::note::{Command, Note};

/// Words of a provisioner's refusals that have nothing to do with the node.
const PROVISIONING_CURES: [(&str, &str); 4] = [
    ("DataSource", "Create or repair the snapshot or the claim that its dataSource names"),
    ("secret", "Create or correct the secret that its StorageClass names"),
    (
        "Selector is not supported",
        "A claim with a selector is never provisioned, so create a PersistentVolume that matches it",
    ),
    (
        "InvalidArgument",
        "The driver refuses the claim or its class's parameters. Correct them, and create the claim again",
    ),
];

/// Returns a note whose message is a clause that follows the claim's name.
pub(crate) fn why_unbound(cluster: &ClusterState, claim: &Claim) -> Option<Note> {
    if claim.bound || claim.is_lost() || claim.meta.terminating {
        return None;
    }
    match &claim.volume {
        Some(volume) => named_volume(cluster, claim, volume),
        None => without_class(cluster, claim).or_else(|| refused(cluster, claim)),
    }
}

fn named_volume(cluster: &ClusterState, claim: &Claim, name: &str) -> Option<Note> {
    let describe = Command::kubectl("describe").arg(format!("pv/{name}"));
    let mismatch = cluster.events_about(&claim.meta.uid).find(|event| event.reason == "VolumeMismatch");
    let Some(volume) = cluster.volumes.get(name) else {
        let gone = cluster
            .classes
            .is_some()
            .then(|| format!("names pv/{name}, which does not exist. Create that PersistentVolume"));
        return gone
            .or(mismatch.map(|event| format!("does not fit pv/{name}: {}", event.message)))
            .map(Note::new);
    };
    if volume.phase() == Phase::Released && reconnect::obstacle(cluster, claim.name(), volume).is_none() {
        let note =
            Note::new(format!("names pv/{name}, which is Released, and still reserved for an earlier claim"));
        return Some(note.suggest("To bind it", reconnect::command(claim.name(), name)));
    }
    let is_taken = volume.claim_uid().is_some_and(|uid| uid != claim.meta.uid);
    let why = match mismatch {
        _ if is_taken => {
            "belongs to another claim. Create this claim again, with another volumeName or none".to_owned()
        }
        Some(event) => format!(
            "does not fit it: {}. Correct the volume, or create the claim again to match it",
            event.message
        ),
        None => return None,
    };
    Some(Note::new(format!("names pv/{name}, which {why}")).suggest("To see the volume", describe))
}

fn without_class(cluster: &ClusterState, claim: &Claim) -> Option<Note> {
    let list = |note: Note| note.suggest("To see the classes", Command::kubectl("get").arg("storageclasses"));
    let is_free = |volume: &Volume| {
        volume.phase() == Phase::Available
            && volume.size >= claim.request
            && volume.has_modes_of(claim.raw.at("/spec"))
            && volume.raw.text("/spec/storageClassName") == claim.class
    };
    if cluster.volumes.values().any(is_free) {
        return None;
    }
    let Some(name) = &claim.class else {
        return Some(list(Note::new(
            "has no StorageClass, and no free PersistentVolume fits it. Create one, or make a class the \
             default, so that a claim without storageClassName gets that class",
        )));
    };
    let is_reported = || {
        cluster
            .events_about(&claim.meta.uid)
            .any(|event| event.message.contains(&format!("{name:?} not found")))
    };
    match cluster.classes.as_ref().map(|classes| classes.get(name)) {
        Some(Some(class)) => (class.provisioner == NO_PROVISIONER).then(|| {
            Note::new(format!(
                "has the class {name}, which provisions nothing, and no free PersistentVolume of that class \
                 has {} and the claim's access modes and volume mode. Create one",
                claim.request
            ))
        }),
        None if !is_reported() => None,
        Some(None) | None => Some(list(Note::new(format!(
            "has the class {name}, which does not exist. Create a StorageClass of that name. A claim's \
             class cannot be changed"
        )))),
    }
}

fn refused(cluster: &ClusterState, claim: &Claim) -> Option<Note> {
    let error = provisioning_error(cluster, claim)?;
    let class =
        cluster.classes.as_ref().zip(claim.class.as_ref()).and_then(|(classes, name)| classes.get(name));
    let cure = PROVISIONING_CURES.iter().find(|(words, _)| mentions(&error, &[words])).map(|(_, cure)| *cure);
    let binds_at_once = class
        .is_some_and(|class| !class.binds_late)
        .then_some("Its class binds at once, so no choice of node helps. Fix the provisioner's error");
    Some(Note::new(format!("cannot be provisioned: {error}. {}", cure.or(binds_at_once)?)))
}

/// Returns the provisioner's latest refusal. A timeout does not count, because a disk may still appear.
pub(crate) fn provisioning_error(cluster: &ClusterState, claim: &Claim) -> Option<String> {
    let refusals = cluster.events_about(&claim.meta.uid).filter(|event| event.reason == "ProvisioningFailed");
    refusals
        .filter(|event| !is_timeout(&event.message))
        .max_by_key(|event| event.last)
        .map(|event| drivers_words(&event.message))
}
