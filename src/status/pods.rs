//! Reports pods that cannot start, and pods that still have an operation's hold.

use k8s_openapi::jiff::{SignedDuration, Timestamp};

use super::index::Index;
use super::input::NamespaceInput;
use super::mounts;
use super::report::{ClaimHealth, Concern, Finding, Rows};
use crate::diagnose::pending::{self, PendingCause};
use crate::diagnose::unbound::why_unbound;
use crate::k8s::claim::SELECTED_NODE;
use crate::k8s::grpc::mentions;
use crate::k8s::kind::Kind;
use crate::k8s::marks;
use crate::k8s::meta::is_stateful_set;
use crate::k8s::pod::Pod;
use crate::k8s::storage::NO_PROVISIONER;
use crate::k8s::target::Target;
use crate::text::note::{Command, Note, age};

/// Returns the findings about pods, and marks the rows of a stuck pod's claims as `PodStuck`.
pub(crate) fn examine(part: &NamespaceInput, index: &Index, rows: &mut Rows, now: Timestamp) -> Vec<Finding> {
    let cluster = &part.inventory.cluster;
    let mut findings = Vec::new();
    for pod in cluster.pods.values() {
        let about = Target::new(Kind::Pod, pod.name());
        let claims: Vec<String> = pod.claims.iter().map(|used| used.claim.clone()).collect();
        let set = pod.meta.controller().filter(|owner| is_stateful_set(owner));
        let is_chosen = part.covers(&about)
            || set.is_some_and(|set| part.covers(&Target::set(&set.name)))
            || claims.iter().any(|claim| rows.contains_key(claim));
        let (concern, note) = if !is_chosen {
            continue;
        } else if let Some(note) = held(pod, &about, index) {
            (Concern::PodHeld, note)
        } else if let Some((concern, note)) = stuck(pod, &about, index, now)
            .or_else(|| placed_by_name(pod, &about, index))
            .map(|note| (Concern::PodStuck, note))
            .or_else(|| Some((Concern::VolumeNotMounted, mounts::failure(cluster, index, pod)?)))
        {
            for claim in &claims {
                if let Some(row) =
                    rows.get_mut(claim).filter(|r| matches!(r.state, ClaimHealth::Ok | ClaimHealth::Unbound))
                {
                    row.state = ClaimHealth::PodStuck;
                }
            }
            (concern, note)
        } else {
            continue;
        };
        findings.push(Finding { concern, namespace: cluster.namespace.clone(), about, claims, note });
    }
    findings
}

/// Words of the diagnosis or of the scheduler, and what a person can do about each.
const SCHEDULER_CURES: [(&str, &str); 7] = [
    ("ephemeral volume", "The pod starts once its claim can be created"),
    (
        "missing or being deleted",
        "Create that claim, or put it back on its earlier volume with kubectl volume recover --volume",
    ),
    (
        "exceed max volume count",
        "The nodes have as many volumes attached as they can. Add a node, or move other pods away",
    ),
    ("ReadWriteOncePod", "Only one pod at a time may use that claim. Stop the other pod"),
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

fn held(pod: &Pod, target: &Target, index: &Index) -> Option<Note> {
    let release = pod.release_command()?;
    let mut claims = pod.claims.iter().map(|used| Target::claim(&used.claim));
    if let Some(claim) = claims.find(|claim| index.is_busy(claim)) {
        let note = Note::new(format!(
            "{target} was stopped by an unfinished operation, whose finalizer keeps the pod from being \
             replaced"
        ));
        return Some(note.suggest("To finish the operation", Command::plugin("resume").arg(claim)));
    }
    let note = Note::new(format!(
        "{target} has the finalizer {}, so it cannot be replaced, and no unfinished operation is known that \
         would remove the finalizer",
        marks::HOLD
    ));
    Some(note.suggest("To remove the finalizer, once the pod's claims are Bound", release))
}

/// A pod with `spec.nodeName` skips the scheduler, which alone selects a node for a claim that binds late.
fn placed_by_name(pod: &Pod, target: &Target, index: &Index) -> Option<Note> {
    let node = pod.node.as_ref().filter(|_| !pod.running && !pod.ended && !pod.meta.terminating)?;
    let near = index.around_pod(pod);
    let (claim, why) = near.claims.values().filter(|claim| !claim.bound).find_map(|claim| {
        let class = near.classes.as_ref().zip(claim.class.as_ref()).and_then(|(all, name)| all.get(name));
        let is_unselected = class.is_some_and(|class| class.binds_late)
            && claim.volume.is_none()
            && claim.selected_node().is_none();
        let unselected = is_unselected.then(|| {
            let note = Note::new(
                "is bound only for a pod that the scheduler places, and this pod has spec.nodeName. Use a \
                 nodeSelector instead",
            );
            let select = Command::kubectl("annotate").arg(Target::claim(claim.name()));
            match class.is_some_and(|class| class.provisioner == NO_PROVISIONER) {
                true => note,
                false => note.suggest(
                    "To provision the volume on the pod's node now",
                    select.arg(format!("{SELECTED_NODE}={node}")),
                ),
            }
        });
        Some((claim, why_unbound(&near, claim).or(unselected)?))
    })?;
    Some(Note { message: format!("{target} waits for pvc/{}, which {}", claim.name(), why.message), ..why })
}

fn stuck(pod: &Pod, target: &Target, index: &Index, now: Timestamp) -> Option<Note> {
    if pod.node.is_some() || pod.claims.is_empty() || pod.is_gated {
        return None;
    }
    let near = index.around_pod(pod);
    let stuck = pending::diagnose(&near, pod)?;
    // The controller that creates an ephemeral volume's claim reports a refusal on the pod.
    let refusals = index.events_about(&pod.meta.uid).filter(|event| event.reason == "FailedBinding");
    let refusal = refusals.max_by_key(|event| event.last).filter(|_| near.claims.len() < pod.claims.len());
    // Until that controller has created the claim, the scheduler reports it as missing.
    let is_new =
        pod.meta.created.is_some_and(|created| now.duration_since(created) < SignedDuration::from_secs(15));
    if is_new
        && refusal.is_none()
        && mentions(
            pod.unschedulable.as_deref().unwrap_or_default(),
            &["ephemeral volume", "error getting PVC"],
        )
    {
        return None;
    }
    let note = match refusal {
        Some(event) => Note::new(format!("{target} cannot get its {}", event.message)),
        None => Note::new(format!("{target} {}", stuck.words)),
    };
    let describe = Command::kubectl("describe").arg(target);
    Some(match stuck.cause {
        cause if cause.needs_rollback() => {
            note.suggest("To free it", Command::plugin("rollback").arg(target))
        }
        PendingCause::NoNodeInZone => pending::add_a_node(&near, &stuck, &note.message),
        PendingCause::CannotBind => {
            // A Lost claim has a finding of its own.
            let claim = near.claims.get(stuck.culprits.first()?)?;
            Note { suggestions: why_unbound(&near, claim)?.suggestions, ..note }
        }
        PendingCause::Provisioning => {
            /// A healthy provisioner answers within seconds, with a volume or with an error.
            const SILENCE: SignedDuration = SignedDuration::from_mins(5);
            let claim = near.claims.get(stuck.culprits.first()?)?;
            let waited = now.duration_since(claim.meta.created.max(pod.meta.created)?);
            let provisioner = claim.provisioner().filter(|_| waited >= SILENCE)?;
            Note::new(format!(
                "{target} has waited {} for pvc/{}, and the provisioner {provisioner} has not answered. \
                 Check that the provisioner is installed and running",
                age(waited.as_secs()),
                claim.name()
            ))
        }
        PendingCause::NodeDown => {
            note.suggest("To see why", Command::kubectl("describe").arg("nodes").args(&stuck.culprits))
        }
        PendingCause::Other if pod.unschedulable.is_some() => {
            // If no nodes were read, the diagnosis cannot rule out the pod's volumes as the cause.
            let scheduler =
                pod.unschedulable.as_deref().filter(|_| near.nodes.is_empty() && refusal.is_none());
            let unsure = scheduler.map(|words| Note::new(format!("{target} cannot be scheduled: {words}")));
            let Note { message, .. } = unsure.unwrap_or(note);
            let cure = SCHEDULER_CURES
                .iter()
                .find(|(words, _)| message.contains(words))
                .map(|(_, cure)| format!(". {cure}"))
                .unwrap_or_default();
            Note::new(format!("{}{cure}", message.trim_end_matches('.'))).suggest("To see more", describe)
        }
        _ => return None,
    })
}
