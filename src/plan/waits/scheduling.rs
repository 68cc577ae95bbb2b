//! What a pod without a node waits for.

use k8s_openapi::jiff::SignedDuration;

use super::link::{Link, Obstacle, Waiter};
use super::{holder, node};
use crate::diagnose::pending::{self, PendingCause, PendingDiagnosis};
use crate::k8s::grpc::mentions;
use crate::text::note::{Command, Note, age};

/// Words of the scheduler, and what a person can do about each.
const SCHEDULER_CURES: [(&str, &str); 5] = [
    (
        "exceed max volume count",
        "The nodes have as many volumes attached as they can. Add a node, or move other pods away",
    ),
    ("ReadWriteOncePod", "Only one pod at a time may use that claim"),
    (
        "not have enough free storage",
        "No node has room for its volumes. Add room or a node, or create the claim again with a smaller size",
    ),
    (
        "didn't find available persistent volumes",
        "Create a PersistentVolume that fits its claim, on a node that the pod can run on",
    ),
    (
        "were unschedulable",
        "If a cordoned node has the pod's volumes, the pod starts only once you uncordon it",
    ),
];

pub(super) fn link<'a>(waiter: &Waiter<'a>) -> Option<Link<'a>> {
    let Waiter { cluster, pod, .. } = *waiter;
    let stuck = pending::diagnose(cluster, pod)?;
    let target = pod.target();
    let waits_for = |claim: &str| format!("{target} waits for pvc/{claim}");
    for used in &pod.claims {
        let name = used.claim.as_str();
        match cluster.claims.get(name) {
            None if used.is_ephemeral => return ephemeral_claim(waiter, name).map(Link::End),
            // A Lost claim is reported by itself.
            Some(claim) if claim.is_lost() => return None,
            Some(claim) if !claim.meta.terminating => {
                if let Some(other) = holder::of(waiter, claim) {
                    return Some(Link::To(waits_for(name), Obstacle::Holder(other, claim)));
                } else if stuck.cause == PendingCause::CannotBind && stuck.culprits.contains(&used.claim) {
                    return Some(Link::To(waits_for(name), Obstacle::Claim(name)));
                }
            }
            _ => return Some(Link::To(waits_for(name), Obstacle::Claim(name))),
        }
    }
    let note = Note::new(format!("{target} {}", stuck.words));
    let rollback = Command::plugin("rollback").arg(&target);
    Some(Link::End(match stuck.cause {
        PendingCause::Split => node::suggest_one_node(cluster, pod, note)
            .suggest("If one of the volumes was never used, to replace it with an empty one", rollback),
        PendingCause::SelectedNodeGone | PendingCause::CannotProvision | PendingCause::Stranded => {
            note.suggest("To free it", rollback)
        }
        PendingCause::NoNodeInZone => pending::add_a_node(cluster, &stuck, &note.message),
        PendingCause::NodeDown => {
            note.suggest("To see why", Command::kubectl("describe").arg("nodes").args(&stuck.culprits))
        }
        PendingCause::Provisioning => silent_provisioner(waiter, &stuck)?,
        PendingCause::CannotBind | PendingCause::Other => match node::cordoned(cluster, pod) {
            Some(note) => note,
            None => refused_by_scheduler(waiter, note)?,
        },
    }))
}

/// The controller that creates an ephemeral volume's claim reports a refusal on the pod.
fn ephemeral_claim(waiter: &Waiter, claim: &str) -> Option<Note> {
    const TIME_TO_CREATE: SignedDuration = SignedDuration::from_secs(15);
    let (pod, target) = (waiter.pod, waiter.pod.target());
    let refusals = waiter.cluster.events_about(&pod.meta.uid).filter(|event| event.reason == "FailedBinding");
    let message = match refusals.max_by_key(|event| event.last) {
        Some(event) => format!("{target} cannot get its {}", event.message.trim_end_matches('.')),
        None if waiter.time_since(pod.meta.created)? < TIME_TO_CREATE => return None,
        None => format!("{target} waits for pvc/{claim}, the claim of an ephemeral volume"),
    };
    let note = Note::new(format!("{message}. The pod starts once that claim can be created"));
    Some(note.suggest("To see more", Command::kubectl("describe").arg(target)))
}

fn silent_provisioner(waiter: &Waiter, stuck: &PendingDiagnosis) -> Option<Note> {
    /// A healthy provisioner answers within seconds, with a volume or with an error.
    const SILENCE: SignedDuration = SignedDuration::from_mins(5);
    let claim = waiter.cluster.claims.get(stuck.culprits.first()?)?;
    let waited = waiter.time_since(claim.meta.created.max(waiter.pod.meta.created))?;
    if waited < SILENCE {
        return None;
    }
    Some(Note::new(format!(
        "pod/{} has waited {} for pvc/{}, and the provisioner {} has not answered. Check that the provisioner is \
         installed and running",
        waiter.pod.name(),
        age(waited.as_secs()),
        claim.name(),
        claim.provisioner()?
    )))
}

fn refused_by_scheduler(waiter: &Waiter, diagnosis: Note) -> Option<Note> {
    let (words, target) = (waiter.pod.unschedulable.as_deref()?, waiter.pod.target());
    // If no nodes were read, the diagnosis cannot rule out the pod's volumes as the cause.
    let mut message = if waiter.cluster.nodes.is_empty() {
        format!("{target} cannot be scheduled: {words}")
    } else {
        diagnosis.message
    };
    if let Some((_, cure)) = SCHEDULER_CURES.iter().find(|(known, _)| mentions(words, &[known])) {
        message = format!("{}. {cure}", message.trim_end_matches('.'));
    }
    Some(Note::new(message).suggest("To see more", Command::kubectl("describe").arg(target)))
}
