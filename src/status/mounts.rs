//! Finds pods that have a node, and cannot start because a volume does not attach or mount.

use super::index::Index;
use crate::diagnose::expansion::diagnose;
use crate::k8s::cluster_state::ClusterState;
use crate::k8s::event::Event;
use crate::k8s::grpc::mentions;
use crate::k8s::kind::Kind;
use crate::k8s::pod::Pod;
use crate::k8s::target::Target;
use crate::text::note::{Command, Note};

/// Words in the events of the attach-detach controller and of the kubelet, and what a person can do about each.
const CURES: [(&[&str], &str); 7] = [
    (
        &["already used by pod", "in use by another pod"],
        "The volume can be on one node or in one pod at a time. Stop the other pod",
    ),
    (
        &["Multi-Attach", "Waiting for detach"],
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

pub(crate) fn failure(cluster: &ClusterState, index: &Index, pod: &Pod) -> Option<Note> {
    if pod.node.is_none() || pod.running || pod.ended || pod.meta.terminating || pod.is_crashing() {
        return None;
    }
    let is_about_mount = |event: &&Event| {
        ["FailedAttachVolume", "FailedMount", "FailedMapVolume"].contains(&event.reason.as_str())
    };
    let names_claim = |event: &'_ Event| {
        cluster.claims_of(pod).into_iter().find(|claim| {
            claim.volume.as_ref().is_some_and(|volume| event.message.contains(&format!("{volume:?}")))
        })
    };
    let event = index
        .events_about(&pod.meta.uid)
        .filter(is_about_mount)
        .filter(|event| names_claim(event).is_some())
        .max_by_key(|event| event.last)?;
    let claim = names_claim(event)?;
    // A failed expansion has a finding of its own, with the command that cures it.
    if diagnose(&index.around_claim(claim), claim).state.is_error() {
        return None;
    }
    let cure = CURES
        .iter()
        .find(|(words, _)| mentions(&event.message, words))
        .map_or("Kubernetes keeps trying, so the pod starts once that error is fixed", |(_, cure)| cure);
    let target = Target::new(Kind::Pod, pod.name());
    let note = Note::new(format!(
        "{target} cannot start, because pvc/{} does not mount: {}. {cure}",
        claim.name(),
        event.message.trim_end_matches('.')
    ));
    Some(note.suggest("To see more", Command::kubectl("describe").arg(target)))
}
