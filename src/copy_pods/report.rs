//! Reads what a mover pod reports, and explains its failures.

use super::copy::VolumeCopy;
use super::identity::{Identity, User};
use super::objects::MEMORY_LIMIT;
use crate::k8s::mover_status::ContainerState;
use crate::k8s::pod::Pod;
use crate::k8s::size::Size;
use crate::text::note::Note;

/// The termination message after a last pass.
pub(super) const COPIED: &str = "copied";
/// The termination message of a checker.
pub(super) const CHECKED: &str = "checked";

/// The kubelet's reasons, from `pkg/kubelet/images/types.go`.
const PULL_FAILURES: [&str; 4] =
    ["ErrImagePull", "ImagePullBackOff", "ErrImageNeverPull", "InvalidImageName"];

const OTHER_IMAGE: &str = "Name an image with rsync 3.2 or later and busybox in --image.";

pub(super) fn has_reported(pod: &Pod, success: &str) -> bool {
    let state = pod.mover.as_ref().map(|status| &status.container);
    matches!(state, Some(ContainerState::Ended { succeeded: true, message, .. }) if message.trim() == success)
}

/// Returns the user and the group that own the files, if the pod has ended because it runs as someone else.
pub(super) fn reported_owner(pod: &Pod) -> Option<(u64, u64)> {
    let ContainerState::Ended { message, .. } = &pod.mover.as_ref()?.container else { return None };
    let (user, group) = message.trim().strip_prefix("user ")?.split_once(' ')?;
    user.parse().ok().filter(|user| *user != 0).zip(group.parse().ok())
}

impl VolumeCopy {
    /// Explains a pod that has ended or will not start. The caller has ruled out that it succeeded.
    pub(super) fn failure_of(&self, pod: &Pod) -> Option<Note> {
        let (status, name, image) = (pod.mover.as_ref()?, pod.name(), &self.image);
        let message = match (&status.container, &status.message) {
            (_, Some(message)) if pod.ended => {
                format!(
                    "The node ended pod/{name}: {} Try again once the node is healthy.",
                    sentence(message)
                )
            }
            (ContainerState::Waiting { reason, message }, _) if PULL_FAILURES.contains(&reason.as_str()) => {
                format!(
                    "The image {image} cannot be pulled: {} Name an image in --image that the workload's \
                     pull secrets can reach.",
                    sentence(message)
                )
            }
            (ContainerState::Ended { reason, .. }, _) if reason == "OOMKilled" => format!(
                "pod/{name} needed more than its {MEMORY_LIMIT} of memory, which happens with millions of \
                 files. Remove files that are not needed, or copy this volume by hand."
            ),
            (ContainerState::Ended { reason, message, .. }, _) if reason == "StartError" => {
                format!("The image {image} cannot run /bin/sh: {} {OTHER_IMAGE}", sentence(message))
            }
            (ContainerState::Ended { message, .. }, _) => self.explain(message).unwrap_or_else(|| {
                format!("pod/{name} ended before the copy was complete: {} Try again.", sentence(message))
            }),
            _ if pod.ended => format!("pod/{name} ended before the copy was complete. Try again."),
            _ => return None,
        };
        Some(Note::new(message))
    }

    /// Explains what the scripts pass to `fail`: a word, its arguments, and further lines with details.
    pub(super) fn explain(&self, report: &str) -> Option<String> {
        let Self { source, image, .. } = self;
        let (first, details) = report.split_once('\n').unwrap_or((report, ""));
        let (word, arguments) = first.split_once(' ').unwrap_or((first, ""));
        let details = sentence(details);
        let numbers = || {
            let (needed, room) = arguments.split_once(' ')?;
            needed.parse::<u64>().ok().zip(room.parse::<u64>().ok())
        };
        Some(match word {
            "missing" => format!("The image {image} has no {arguments}. {OTHER_IMAGE}"),
            "old" => format!("The image {image} has rsync {arguments}, which is too old. {OTHER_IMAGE}"),
            "bytes" => {
                let (needed, room) = numbers()?;
                let (needed, room) = (Size::from_bytes(needed), Size::from_bytes(room));
                let mebibyte = Size::from_bytes(1 << 20);
                let (needed, room) = needed.round_up(mebibyte).side_by_side(room.round_down(mebibyte));
                format!(
                    "The files of pvc/{source} take {needed}, but the new volume has room for only {room}. \
                     Ask for a larger size."
                )
            }
            "inodes" => {
                let (needed, room) = numbers()?;
                format!(
                    "pvc/{source} has {needed} files, but the new volume has inodes for only {room}. Ask \
                     for a larger size."
                )
            }
            "full" => format!(
                "The new volume filled up during the copy of pvc/{source}: {details} Ask for a larger size."
            ),
            "occupied" => format!(
                "The volume that was bound for the copy of pvc/{source} holds files already, and they were \
                 not touched: {details} Check the Available PersistentVolumes of that class, and try again."
            ),
            "unwritable" => format!(
                "The mover cannot write to the new volume: {details} A workload that is not root usually \
                 needs an fsGroup in its securityContext for that."
            ),
            "unreadable" => {
                format!("The mover cannot read all of pvc/{source}: {details} {}", self.advice_on_owners())
            }
            "owners" => format!(
                "The mover cannot give these files of pvc/{source} their owner or group: {details} {}",
                self.advice_on_owners()
            ),
            "user" => format!(
                "The files of pvc/{source} have the user and group {arguments}, and the mover cannot run as \
                 that user. {}",
                self.advice_on_owners()
            ),
            "different" => format!(
                "These files of pvc/{source} differ from their copies: {details} Check that the new volume's \
                 filesystem keeps modes, exact times, links, xattrs and ACLs."
            ),
            "written" => format!(
                "Something changed these files of pvc/{source} during the last pass: {details} Stop whatever \
                 else writes to the volume, and try again."
            ),
            "unreachable" => format!(
                "The mover on the new node cannot reach the one that serves pvc/{source}: {details} Check \
                 what blocks traffic between pods on the two nodes."
            ),
            "unsynced" => format!(
                "The copy of pvc/{source} could not be written to the disk: {details} Check the new volume's \
                 storage, and try again."
            ),
            "rsync" => format!("rsync could not copy pvc/{source}: {details} Fix that, and try again."),
            _ => return None,
        })
    }

    fn advice_on_owners(&self) -> String {
        match Identity::of(&self.workload, &self.source).user {
            User::Root => {
                "The mover runs as root, so check that the storage is sound and gives root full access."
                    .into()
            }
            User::Known(id) => format!(
                "The mover runs as user {id}. Give the files to that user and its groups, or remove them."
            ),
            User::Guessed => {
                "The mover may not run as root here, and found no other user who owns the files. \
                 Give the files to one user other than root."
                    .into()
            }
        }
    }
}

/// Makes one sentence of the lines that another program wrote.
fn sentence(text: &str) -> String {
    let lines: Vec<&str> = text.lines().map(str::trim).filter(|line| !line.is_empty()).collect();
    match lines.is_empty() {
        true => "no reason was given.".into(),
        false => format!("{}.", lines.join("; ").trim_end_matches('.')),
    }
}
