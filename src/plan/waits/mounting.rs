//! What a pod that has a node waits for.

use k8s_openapi::jiff::SignedDuration;

use super::link::{Link, Obstacle, Waiter};
use super::{holder, node};
use crate::diagnose::expansion::diagnose;
use crate::diagnose::unbound::why_unbound;
use crate::k8s::claim::{Claim, SELECTED_NODE};
use crate::k8s::cluster_state::ClusterState;
use crate::k8s::event::Event;
use crate::k8s::grpc::mentions;
use crate::k8s::storage::NO_PROVISIONER;
use crate::text::note::{Command, Note};

/// The attach-detach controller's and the kubelet's words for a volume that is in use elsewhere.
const IN_USE: &[&str] = &["Multi-Attach", "Waiting for detach", "in use by another pod"];
/// Words in the events of the attach-detach controller and of the kubelet, and what a person can do about each.
const CURES: [(&[&str], &str); 6] = [
    (
        IN_USE,
        "The volume is still attached to another node. Kubernetes detaches it by force after 6 minutes if \
         that node is down. Once the machine is known to be off, the taint \
         node.kubernetes.io/out-of-service on its Node skips the wait",
    ),
    (&["external-attacher"], "Check that the driver's controller and its attacher are running"),
    (&["registered CSI drivers"], "Check that the driver's node plugin is running on that node"),
    (
        &["fsck"],
        "The filesystem is damaged. Take a snapshot of the disk, and repair the filesystem while nothing \
         mounts it",
    ),
    (
        &["wrong fs type", "bad superblock"],
        "Check the volume's fsType and mount options against what is on the disk",
    ),
    (&["secret"], "Create or correct the secret that the volume names"),
];
/// A volume is usually attached and mounted well within this time.
const TIME_TO_MOUNT: SignedDuration = SignedDuration::from_mins(2);

pub(super) fn link<'a>(waiter: &Waiter<'a>, node: &str) -> Option<Link<'a>> {
    let Waiter { cluster, pod, .. } = *waiter;
    if pod.has_sandbox {
        return None;
    }
    let waits_for = |claim: &str| format!("pod/{} on {node} waits for pvc/{claim}", pod.name());
    // Events last an hour, and the one about a volume that is in use is not repeated.
    let is_overdue = waiter.time_since(pod.meta.created).is_some_and(|waited| waited > TIME_TO_MOUNT);
    for used in &pod.claims {
        let name = used.claim.as_str();
        let Some(claim) = cluster.claims.get(name).filter(|claim| !claim.meta.terminating) else {
            if is_overdue && !used.is_ephemeral {
                return Some(Link::To(waits_for(name), Obstacle::Claim(name)));
            }
            continue;
        };
        if why_unbound(cluster, claim).is_some() {
            return Some(Link::To(waits_for(name), Obstacle::Claim(name)));
        } else if let Some(note) = without_selected_node(cluster, claim, node) {
            return Some(Link::End(Note {
                message: format!("{}. {}", waits_for(name), note.message),
                ..note
            }));
        }
        let event = latest_failure(waiter, claim);
        if event.map_or(is_overdue, |event| mentions(&event.message, IN_USE)) {
            if let Some(other) = holder::of(waiter, claim) {
                return Some(Link::To(waits_for(name), Obstacle::Holder(other, claim)));
            } else if let Some(other) = silent_node_with(cluster, claim, node) {
                let sentence = format!("{}, whose volume is still attached to {other}", waits_for(name));
                return Some(Link::To(sentence, Obstacle::SilentNode(other)));
            }
        }
        // A failed expansion is reported by itself, with the command that cures it.
        if let Some(event) = event
            && !diagnose(cluster, claim).state.is_error()
        {
            return Some(Link::End(failure(waiter, claim, event)));
        }
    }
    None
}

/// A pod with `spec.nodeName` skips the scheduler, which alone selects a node for a claim that binds late.
fn without_selected_node(cluster: &ClusterState, claim: &Claim, node: &str) -> Option<Note> {
    let class = cluster.classes.as_ref()?.get(claim.class.as_ref()?)?;
    if !class.binds_late || claim.volume.is_some() || claim.selected_node().is_some() {
        return None;
    }
    let note = Note::new(
        "That claim is bound only for a pod that the scheduler places, and this pod has spec.nodeName. Use a \
         nodeSelector instead",
    );
    if class.provisioner == NO_PROVISIONER {
        return Some(note);
    }
    let select = Command::kubectl("annotate").arg(claim.target());
    Some(note.suggest(
        "To provision the volume on the pod's node now",
        select.arg(format!("{SELECTED_NODE}={node}")),
    ))
}

fn latest_failure<'a>(waiter: &Waiter<'a>, claim: &Claim) -> Option<&'a Event> {
    let volume = format!("{:?}", claim.volume.as_ref()?);
    let is_about_claim = |event: &&Event| {
        ["FailedAttachVolume", "FailedMount", "FailedMapVolume"].contains(&event.reason.as_str())
            && event.message.contains(&volume)
    };
    waiter.cluster.events_about(&waiter.pod.meta.uid).filter(is_about_claim).max_by_key(|event| event.last)
}

fn silent_node_with<'a>(cluster: &'a ClusterState, claim: &Claim, own_node: &str) -> Option<&'a str> {
    let handle = format!("^{}", cluster.volume_of(claim)?.handle()?);
    let holders = cluster.nodes.values().filter(|node| node.volumes.iter().any(|it| it.ends_with(&handle)));
    holders.map(|node| node.name()).find(|name| *name != own_node && node::is_silent(cluster, name))
}

fn failure(waiter: &Waiter, claim: &Claim, event: &Event) -> Note {
    let cure = CURES.iter().find(|(words, _)| mentions(&event.message, words));
    let cure =
        cure.map_or("Kubernetes keeps trying, so the pod starts once that error is fixed", |(_, cure)| cure);
    let target = waiter.pod.target();
    let note = Note::new(format!(
        "{target} cannot start, because pvc/{} does not mount: {}. {cure}",
        claim.name(),
        event.message.trim_end_matches('.')
    ));
    note.suggest("To see more", Command::kubectl("describe").arg(target))
}
