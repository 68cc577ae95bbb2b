//! Finds StatefulSets that their claims or their templates keep from going on.

use super::index::Index;
use super::input::NamespaceInput;
use super::report::{Concern, Finding, Rows};
use crate::diagnose::deleted_claim;
use crate::k8s::cluster_state::ClusterState;
use crate::k8s::event::Event;
use crate::k8s::grpc::mentions;
use crate::k8s::set::Set;
use crate::text::note::{Command, Note, counted};

pub(crate) fn examine(part: &NamespaceInput, index: &Index, rows: &Rows) -> Vec<Finding> {
    let cluster = &part.inventory.cluster;
    let mut findings = Vec::new();
    for set in cluster.sets.values().filter(|set| !set.meta.terminating) {
        let about = set.target();
        let Some(note) = lacks_volume(cluster, set).or_else(|| cannot_create(cluster, index, set)) else {
            continue;
        };
        if part.covers(&about) && !index.is_busy(&about) {
            let own = rows.values().filter(|row| row.stateful_set.as_deref() == Some(set.name()));
            let claims = own.map(|row| row.name.clone()).collect();
            findings.push(Finding {
                concern: Concern::SetStuck,
                namespace: cluster.namespace.clone(),
                about,
                claims,
                note,
            });
        }
    }
    findings
}

fn lacks_volume(cluster: &ClusterState, set: &Set) -> Option<Note> {
    let mut each = set.templates.iter().map(|template| (template, cluster.pods_without(set, template)));
    let (template, pods) = each.find(|(_, pods)| !pods.is_empty())?;
    let note = Note::new(format!(
        "statefulset/{} is stuck on FailedUpdate, and neither rolls out nor scales. Its template {:?} is \
         newer than {}, and a running pod cannot be given another volume. Each such pod must be replaced, \
         lowest ordinal first",
        set.name(),
        template.name,
        counted(pods.len(), "pod")
    ));
    if let Some(claim) = pods.iter().find_map(|pod| deleted_claim::of_pod(cluster, pod).next()) {
        return Some(Note::new(format!(
            "{}. Do not delete a pod yet, because pvc/{} is Terminating, and would disappear with its pod",
            note.message,
            claim.name()
        )));
    }
    Some(pods.iter().enumerate().fold(note, |note, (position, pod)| {
        let purpose = if position == 0 { "First" } else { "Once that pod is Ready again" };
        note.suggest(purpose, Command::kubectl("delete").arg(pod.target()))
    }))
}

/// The controller creates a replica's claims before its pod, so a refused claim leaves nothing but an event
/// on the set.
fn cannot_create(cluster: &ClusterState, index: &Index, set: &Set) -> Option<Note> {
    let mut events = index.events_about(&set.meta.uid).filter(|event| event.reason == "FailedCreate");
    let is_still_missing = |event: &&Event| {
        let pod = event.message.split_once("Pod ").and_then(|(_, rest)| rest.split(' ').next());
        pod.is_some_and(|pod| !cluster.pods.contains_key(pod) && set.wants_pod(pod))
    };
    let event =
        events.find(|event| is_still_missing(event) && mentions(&event.message, &["PVC", "Claim "]))?;
    let cause = event.message.split_once("failed error: ").map_or(event.message.as_str(), |(_, cause)| cause);
    let note = |cure: &str| {
        Note::new(format!("statefulset/{} cannot create a replica: {cause}. {cure}", set.name()))
    };
    if mentions(cause, &["quota"]) {
        let note = note("Raise the quota, or delete claims that are no longer needed");
        Some(note.suggest("To see the quota", Command::kubectl("describe").arg("resourcequotas")))
    } else if mentions(cause, &["being deleted"]) {
        Some(note("The replica starts once that claim is back on its volume, or is gone"))
    } else {
        Some(note("Allow the claim, or change the set's template"))
    }
}
