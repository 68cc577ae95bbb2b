//! Why a claim will never be bound, wherever its pod is placed.

use serde_json::json;

use super::reconnect;
use crate::k8s::binding::Phase;
use crate::k8s::claim::Claim;
use crate::k8s::cluster_state::ClusterState;
use crate::k8s::grpc::{drivers_words, is_timeout, mentions};
use crate::k8s::pod::Pod;
use crate::k8s::storage::{NO_PROVISIONER, Volume};
use crate::text::note::{Command, Note};

/// The label by which a printed command deletes one claim, and never a later claim of the same name.
const TO_REPLACE: &str = "kubectl-volume.io/to-replace";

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
    if let Some(volume) = &claim.volume {
        return named_volume(cluster, claim, volume);
    }
    let (cause, cure) = without_class(cluster, claim).or_else(|| refused(cluster, claim))?;
    let cure = replacement(cluster, claim).unwrap_or(cure);
    Some(cure.prefixed(format!("{cause}. ")))
}

/// Returns the commands that replace a claim which has never had a volume, if its template has changed since.
fn replacement(cluster: &ClusterState, claim: &Claim) -> Option<Note> {
    let set = cluster.set_of(claim)?;
    let (template, _) = set.slot_of(claim.name())?;
    let is_gone = |class: &String| cluster.classes.as_ref().is_some_and(|all| !all.contains_key(class));
    let has_other_class = match &template.class {
        Some(class) => claim.class.as_ref() != Some(class) && !is_gone(class),
        None => claim.class.as_ref().is_some_and(is_gone),
    };
    let is_on_node = cluster.users(claim.name()).any(|pod| pod.node.is_some());
    if !has_other_class || !claim.was_never_bound() || claim.has_data_source() || is_on_node {
        return None;
    }
    let class =
        template.class.as_ref().map_or("the default class".into(), |class| format!("the class {class}"));
    let note =
        Note::new(format!("It has never had a volume, and its template in {} now has {class}", set.target()));
    let meta = json!({"resourceVersion": claim.meta.version, "labels": {TO_REPLACE: claim.meta.uid}});
    let mark = Command::kubectl("patch").arg(claim.target()).arg("-p").arg(json!({"metadata": meta}));
    let delete =
        Command::kubectl("delete").arg("pvc").arg(format!("--selector={TO_REPLACE}={}", claim.meta.uid));
    let mut note = note
        .suggest("To mark the claim, which fails if it has changed since", mark)
        .suggest("Then, to delete the marked claim", delete);
    for pod in cluster.users(claim.name()) {
        note = note.suggest("Then, to get a new pod with a claim from the template", delete_if_pending(pod));
    }
    Some(note)
}

/// Pasted a second time, the command leaves the running replacement alone.
pub(crate) fn delete_if_pending(pod: &Pod) -> Command {
    let selector = format!("--field-selector=metadata.name={},status.phase=Pending", pod.name());
    Command::kubectl("delete").arg("pod").arg(selector)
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
    if let Some(note) = of_other_claim(cluster, claim, volume) {
        return Some(note);
    }
    let note = Note::new(format!(
        "names pv/{name}, which does not fit it: {}. Correct the volume, or create the claim again to match it",
        mismatch?.message
    ));
    Some(note.suggest("To see the volume", describe))
}

fn of_other_claim(cluster: &ClusterState, claim: &Claim, volume: &Volume) -> Option<Note> {
    let is_own = volume.is_reserved_for(&cluster.namespace, claim.name())
        && volume.claim_uid().is_none_or(|uid| uid == claim.meta.uid);
    if is_own {
        return None;
    }
    let (name, other) = (&volume.meta.name, volume.claim_name()?);
    let owner = format!("pvc/{other} in namespace {}", volume.claim_namespace()?);
    let is_left = matches!(volume.phase(), Phase::Released | Phase::Failed);
    let why = match volume.phase() {
        Phase::Bound => format!("is Bound to {owner}"),
        _ if !is_left => format!("is reserved for {owner}"),
        _ if !volume.is_retained() => format!("was released by {owner}, and is being deleted"),
        _ => {
            let note = Note::new(format!(
                "names pv/{name}, which is Released. That volume belonged to {owner}, and still has its data"
            ));
            let reference = json!({"namespace": cluster.namespace, "name": claim.name(), "uid": null, "resourceVersion": null});
            let patch = json!({"metadata": {"resourceVersion": volume.meta.version}, "spec": {"claimRef": reference}});
            let patch = Command::merge_patch(format!("pv/{name}"), patch);
            return Some(
                note.suggest(
                    "If this namespace may have that data, an administrator can hand it over",
                    patch,
                ),
            );
        }
    };
    Some(Note::new(format!(
        "names pv/{name}, which {why}. Create this claim again, with another volumeName or none"
    )))
}

/// Returns the cause as a clause, and the cure.
fn without_class(cluster: &ClusterState, claim: &Claim) -> Option<(String, Note)> {
    let with_list =
        |cure| Note::new(cure).suggest("To see the classes", Command::kubectl("get").arg("storageclasses"));
    let is_free = |volume: &Volume| {
        volume.phase() == Phase::Available
            && volume.size >= claim.request
            && volume.has_modes_of(claim.spec())
            && volume.class() == claim.class
    };
    if cluster.volumes.values().any(is_free) {
        return None;
    }
    let Some(name) = &claim.class else {
        let cure = "Create one, or make a class the default, so that a claim without storageClassName gets that class";
        return Some(("has no StorageClass, and no free PersistentVolume fits it".into(), with_list(cure)));
    };
    let not_found = format!("{name:?} not found");
    let is_reported = cluster.events_about(&claim.meta.uid).any(|event| event.message.contains(&not_found));
    match cluster.classes.as_ref().map(|classes| classes.get(name)) {
        Some(Some(class)) if class.provisioner == NO_PROVISIONER => {
            let cause = format!(
                "has the class {name}, which provisions nothing, and no free PersistentVolume of that class has {} \
                 and the claim's access modes and volume mode",
                claim.request
            );
            Some((cause, Note::new("Create one")))
        }
        Some(Some(_)) => None,
        None if !is_reported => None,
        Some(None) | None => Some((
            format!("has the class {name}, which does not exist"),
            with_list("Create a StorageClass of that name. A claim's class cannot be changed"),
        )),
    }
}

fn refused(cluster: &ClusterState, claim: &Claim) -> Option<(String, Note)> {
    let error = provisioning_error(cluster, claim)?;
    let class =
        cluster.classes.as_ref().zip(claim.class.as_ref()).and_then(|(classes, name)| classes.get(name));
    let cure = PROVISIONING_CURES.iter().find(|(words, _)| mentions(&error, &[words])).map(|(_, cure)| *cure);
    let binds_at_once = class
        .is_some_and(|class| !class.binds_late)
        .then_some("Its class binds at once, so no choice of node helps. Fix the provisioner's error");
    Some((format!("cannot be provisioned: {error}"), Note::new(cure.or(binds_at_once)?)))
}

/// Returns the provisioner's latest refusal. A timeout does not count, because a disk may still appear.
pub(crate) fn provisioning_error(cluster: &ClusterState, claim: &Claim) -> Option<String> {
    let refusals = cluster.events_about(&claim.meta.uid).filter(|event| event.reason == "ProvisioningFailed");
    refusals
        .filter(|event| !is_timeout(&event.message))
        .max_by_key(|event| event.last)
        .map(|event| drivers_words(&event.message))
}
