//! The states that a claim's expansion can be in.

use std::time::Duration;

use k8s_openapi::jiff::Timestamp;
use serde::Serialize;

use crate::diagnose::drivers::Meaning;
use crate::k8s::grpc::{ABOUT_ROOM, Code, is_lack_of_room, mentions};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) enum ExpansionState {
    Unbound,
    /// The capacity covers the request.
    Complete,
    /// No resizer has started on the request.
    Unanswered,
    GrowingVolume,
    GrowingFilesystem,
    /// The volume has grown, and no kubelet will grow its filesystem before the next mount.
    AwaitingMount,
    /// The resizer will not start on the request until a mount has finished an earlier expansion.
    Queued,
    /// The driver expands only a volume that no pod uses.
    NeedsOffline,
    /// The provider limits how often a volume may change.
    Cooldown,
    /// The backend gave a final error, whether or not the resizer marked the request infeasible.
    Rejected,
    /// The backend keeps giving a non-final error, so the resizer ignores a lowered request.
    Retrying,
    NodeFailed,
    /// Nothing in Kubernetes expands this kind of volume.
    CannotExpand,
}

impl ExpansionState {
    /// Returns whether the latest try was refused. [`Expansion::is_failure`] says whether waiting may still
    /// help.
    pub(crate) fn is_error(self) -> bool {
        matches!(self, Self::Rejected | Self::Retrying | Self::NodeFailed | Self::CannotExpand)
    }

    /// Whether nothing more happens to the claim while its pods stay as they are.
    pub(crate) fn is_at_rest(self) -> bool {
        matches!(self, Self::Complete | Self::AwaitingMount | Self::Queued)
    }

    pub(crate) fn in_words(self) -> &'static str {
        match self {
            Self::Unbound => "not bound yet",
            Self::Complete => "done",
            Self::Unanswered => "waiting for a resizer",
            Self::GrowingVolume => "growing the volume",
            Self::GrowingFilesystem => "growing the filesystem",
            Self::AwaitingMount => "volume grown; its filesystem follows at the next mount",
            Self::Queued => "requested; it grows after the next mount, which finishes an earlier expansion",
            Self::NeedsOffline => "the driver needs the volume detached",
            Self::Cooldown => "in the provider's cooldown",
            Self::Rejected => "rejected by the backend",
            Self::Retrying => "refused by the backend, and retried for ever",
            Self::NodeFailed => "failed on the node",
            Self::CannotExpand => "it cannot expand",
        }
    }
}

/// How long an error must last to count as a failure. EBS gives a call 60 s, so this allows three slow tries.
/// With quick answers, the resizer's backoff from 1 s makes it eight.
pub(crate) const PATIENCE: Duration = Duration::from_secs(3 * 60);

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Expansion {
    pub state: ExpansionState,
    /// The driver's latest error, in its own words.
    pub message: Option<String>,
    pub meaning: Option<Meaning>,
    /// Only events show the error, and events can trail the claim's status.
    pub from_events: bool,
    /// The request is not infeasible, and the cluster does not show that the error has lasted.
    pub may_pass: bool,
    /// This changes whenever another try fails.
    pub failed_tries: FailedTries,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct FailedTries {
    /// The count in the events, which is 0 for a user who may not read them.
    pub count: u64,
    /// The resizer renews the time of its error condition at each try.
    pub recorded_at: Option<Timestamp>,
}

impl Expansion {
    pub(crate) fn plain(state: ExpansionState) -> Self {
        Self {
            state,
            message: None,
            meaning: None,
            from_events: false,
            may_pass: false,
            failed_tries: FailedTries::default(),
        }
    }

    /// Returns whether waiting is no cure.
    pub(crate) fn is_failure(&self) -> bool {
        self.state.is_error() && !self.may_pass
    }

    /// Returns whether a person may ask for a recovery. An error that is known to pass is no reason for one.
    pub(crate) fn can_be_recovered(&self) -> bool {
        self.state.is_error() && !(self.may_pass && self.meaning == Some(Meaning::TryAgain))
    }

    /// Returns whether the last call timed out, in which case the backend may have done the work anyway.
    pub(crate) fn timed_out(&self) -> bool {
        self.meaning.is_none()
            && self.state != ExpansionState::CannotExpand
            && self.message.as_deref().is_some_and(|message| Code::of(message) == Code::NoAnswer)
    }

    /// Returns whether a smaller size could succeed where this one has failed.
    pub(crate) fn is_about_size(&self) -> bool {
        match (self.meaning, self.message.as_deref()) {
            (Some(meaning), _) => matches!(meaning, Meaning::TooLarge | Meaning::DiskDidNotGrow),
            (None, Some(message)) => {
                message.starts_with("OutOfRange") || is_lack_of_room(message) || mentions(message, ABOUT_ROOM)
            }
            // Only the infeasible stage is left, and the size is its usual cause.
            (None, None) => true,
        }
    }

    /// Returns what a person can do about a failure that no size would avoid.
    pub(crate) fn cure(&self) -> Option<&'static str> {
        Some(match self.meaning {
            _ if !self.state.is_error() || self.is_about_size() => return None,
            _ if self.state == ExpansionState::CannotExpand => {
                "The size of a shared directory is usually not enforced, so make room on the disk or server \
                 behind it"
            }
            Some(Meaning::Unsupported(cure)) => cure,
            Some(Meaning::MissingSecret) => {
                "Create or correct the expand secret, and name it in the PV's \
                 spec.csi.controllerExpandSecretRef. Kubernetes then tries again by itself"
            }
            Some(Meaning::BlockedBySnapshot) => {
                "Delete the disk's snapshots, including those that only the backend shows. Kubernetes then \
                 tries again by itself"
            }
            _ => {
                "Nothing shows that the size is the cause. Once the driver's error is fixed, Kubernetes \
                 tries again by itself"
            }
        })
    }

    pub(crate) fn state_in_words(&self) -> &'static str {
        if self.state.is_error() && self.may_pass {
            "an error that may be temporary"
        } else {
            self.state.in_words()
        }
    }

    /// Returns the state, followed by the driver's message if there is one.
    pub(crate) fn in_words(&self) -> String {
        match &self.message {
            Some(message) => format!("{}: {message}", self.state_in_words()),
            None => self.state_in_words().to_owned(),
        }
    }
}
