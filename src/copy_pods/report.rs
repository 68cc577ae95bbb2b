//! Reads what a mover pod reports, and explains its failures.

use super::copy::VolumeCopy;
use super::identity::Identity;
use super::objects::{MEMORY_LIMIT, PORT, PROGRAM};
use crate::k8s::mover_status::ContainerState;
use crate::k8s::pod::Pod;
use crate::k8s::size::Size;
use crate::mover::report::{Failure, Fault, Outcome, Property, Report};
use crate::text::note::Note;

/// The kubelet's reasons, from `pkg/kubelet/images/types.go`.
const PULL_FAILURES: [&str; 4] =
    ["ErrImagePull", "ImagePullBackOff", "ErrImageNeverPull", "InvalidImageName"];

/// Returns the termination message of a pod that has ended, if the mover wrote it.
pub(super) fn report_of(pod: &Pod) -> Option<Report> {
    let ContainerState::Ended { message, .. } = &pod.mover.as_ref()?.container else { return None };
    serde_json::from_str(message).ok()
}

pub(super) fn has_succeeded(pod: &Pod, outcome: Outcome) -> bool {
    let state = pod.mover.as_ref().map(|status| &status.container);
    matches!(state, Some(ContainerState::Ended { exit_code: 0, .. }))
        && report_of(pod).is_some_and(|report| report.outcome == Some(outcome))
}

pub(super) fn reported_failure(pod: &Pod) -> Option<Failure> {
    let Outcome::Failed(failure) = report_of(pod)?.outcome? else { return None };
    Some(failure)
}

/// Whether the pod has ended through no fault of the copy, so that another can go on with it.
pub(super) fn was_interrupted(pod: &Pod) -> bool {
    let Some(status) = &pod.mover else { return false };
    match (reported_failure(pod), &status.container) {
        (Some(failure), _) => matches!(failure, Failure::PeerLost(_)),
        // A higher code than 128 stands for a signal, or for a container that its node has lost.
        (None, ContainerState::Ended { exit_code, reason, .. }) => *exit_code > 128 && reason != "OOMKilled",
        (None, _) => pod.ended && status.is_evicted,
    }
}

impl VolumeCopy {
    /// Explains a pod that has ended or will not start. The caller has ruled out that it succeeded.
    pub(super) fn failure_of(&self, pod: &Pod) -> Option<Note> {
        if let Some(failure) = reported_failure(pod) {
            return Some(Note::new(self.explain(&failure)));
        }
        let (status, name, image) = (pod.mover.as_ref()?, pod.name(), &self.image);
        let message = match (&status.container, &status.message) {
            (_, Some(message)) if pod.ended => format!("The node ended pod/{name}: {}", sentence(message)),
            (ContainerState::Waiting { reason, message }, _) if PULL_FAILURES.contains(&reason.as_str()) => {
                format!(
                    "The image {image} cannot be pulled: {} Name an image in --image that the workload's \
                     pull secrets can reach.",
                    sentence(message)
                )
            }
            // Some runtimes look for the program before they start the container. The kubelet checks the user.
            (ContainerState::Waiting { message, .. }, _)
                if message.contains(PROGRAM) || message.contains("runAsNonRoot") =>
            {
                self.wrong_image(message)
            }
            (ContainerState::Ended { reason, .. }, _) if reason == "OOMKilled" => format!(
                "pod/{name} needed more than its {MEMORY_LIMIT} of memory, which happens with more than about \
                 five million files. Remove files that are not needed, or copy this volume by hand."
            ),
            (ContainerState::Ended { message, .. }, _) if report_of(pod).is_none() => {
                self.wrong_image(message)
            }
            (ContainerState::Ended { exit_code, .. }, _) => {
                format!("pod/{name} ended with exit code {exit_code} before the copy was complete.")
            }
            _ if pod.ended => format!("pod/{name} ended before the copy was complete."),
            _ => return None,
        };
        Some(Note::new(message))
    }

    fn wrong_image(&self, output: &str) -> String {
        format!(
            "The image {} does not run this version's mover: {} Name the image of kubectl volume {} in --image \
             or KUBECTL_VOLUME_IMAGE. docs/install.md says how to build it.",
            self.image,
            sentence(output.lines().next().unwrap_or_default()),
            env!("CARGO_PKG_VERSION"),
        )
    }

    fn explain(&self, failure: &Failure) -> String {
        let source = &self.source;
        let at = |Fault { path, cause, .. }: &Fault| format!("{path}: {}", sentence(cause));
        match failure {
            Failure::Occupied { path } => format!(
                "The volume that was bound for the copy of pvc/{source} holds data already, at {path}, and was \
                 not touched. Name a class that gives each claim an empty volume in --class."
            ),
            Failure::Overlap => format!(
                "The volume that was bound for the copy of pvc/{source} shares its storage with that claim, \
                 so nothing was copied. Name a class that gives each claim its own storage in --class."
            ),
            Failure::TooSmall { needed, room } => {
                let (needed, room) = (Size::from_bytes(*needed), Size::from_bytes(*room));
                let mebibyte = Size::from_bytes(1 << 20);
                let (needed, room) = needed.round_up(mebibyte).side_by_side(room.round_down(mebibyte));
                format!(
                    "The data of pvc/{source} takes {needed}, but the new volume has room for only {room}. \
                     Ask for a larger size."
                )
            }
            Failure::TooManyFiles { needed, room } => format!(
                "pvc/{source} has {needed} files, but the new volume has inodes for only {room}. Ask for a \
                 larger size."
            ),
            Failure::Full(fault) => format!(
                "The new volume for pvc/{source} ran out of space, at {} Ask for a larger size, or make room \
                 in the pool that the volume comes from.",
                at(fault)
            ),
            Failure::Unreadable(fault) => {
                format!("The mover cannot read all of pvc/{source}, at {} {}", at(fault), self.advice(fault))
            }
            Failure::Unwritable(fault) => format!(
                "The mover cannot write to the new volume for pvc/{source}, at {} {}",
                at(fault),
                self.advice(fault)
            ),
            Failure::NotKept(property, fault) => format!(
                "The copy of pvc/{source} cannot keep the {} of {} {}",
                in_words(property),
                at(fault),
                self.advice_on(property, fault)
            ),
            Failure::Corrupt { path } => format!(
                "The new volume for pvc/{source} did not keep what was written to {path}. Check that its \
                 storage is sound, and that its pool has room."
            ),
            Failure::Mount { path } => format!(
                "Another filesystem is mounted at {path} in pvc/{source} or in its new volume. The mover \
                 copies only one filesystem, so unmount that one on the node."
            ),
            Failure::Changed { path } => format!(
                "Something changed {path} in pvc/{source} during the last pass. Stop whatever else writes to \
                 the volume."
            ),
            Failure::OtherOwner(owner) => format!(
                "The files of pvc/{source} belong to user {}, and the mover cannot run as that user with all \
                 their groups. {ADMIT_ROOT}",
                owner.user
            ),
            Failure::OtherLevel(level) => format!(
                "pvc/{source} has the SELinux level {level}, and the mover was given another. Set that level \
                 in the workload's seLinuxOptions."
            ),
            Failure::Unreachable(cause) | Failure::PeerLost(cause) => format!(
                "The mover on the new node cannot reach the one that serves pvc/{source}: {} Check what blocks \
                 port {PORT} between pods on the two nodes.",
                sentence(cause)
            ),
            Failure::Internal(cause) => format!("The mover of pvc/{source} failed: {}", sentence(cause)),
        }
    }

    fn advice(&self, fault: &Fault) -> &'static str {
        if !fault.is_denied {
            "Check that the storage is sound, and that its pool has room."
        } else if Identity::of(&self.workload, &self.source).is_root() {
            "The mover runs as root, so check that the storage gives root full access."
        } else {
            ADMIT_ROOT
        }
    }

    fn advice_on(&self, property: &Property, fault: &Fault) -> &'static str {
        match property {
            Property::Flags if fault.is_denied => {
                "Only a pod with the capability LINUX_IMMUTABLE can make a file immutable or append-only. Let \
                 the namespace admit such a pod, or clear the flag with `chattr -i -a`."
            }
            _ if fault.is_denied => self.advice(fault),
            _ => "Name a class whose filesystem can hold that in --class.",
        }
    }
}

const ADMIT_ROOT: &str = "The mover is not root, because the namespace or the storage refuses root. Let both \
                          admit root, or give all the files to one other user.";

fn in_words(property: &Property) -> String {
    match property {
        Property::Type => "file type".into(),
        Property::HardLink => "hard link".into(),
        Property::Owner => "owner and group".into(),
        Property::Mode => "mode".into(),
        Property::Time => "exact time".into(),
        Property::Flags => "inode flags".into(),
        Property::Xattr(name) => format!("xattr {name}"),
    }
}

/// Makes one sentence of the lines that another program wrote.
fn sentence(text: &str) -> String {
    let lines: Vec<&str> = text.lines().map(str::trim).filter(|line| !line.is_empty()).collect();
    if lines.is_empty() {
        return "no reason was given.".into();
    }
    format!("{}.", lines.join("; ").trim_end_matches('.'))
}
