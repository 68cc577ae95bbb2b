//! The one diagnosis of a claim's expansion, from its states, conditions, events and volume.

use serde::Serialize;

use super::claim::{Claim, ResizeStage};
use super::event::Event;
use super::snapshot::Snapshot;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum State {
    Unbound,
    /// The capacity covers the request.
    Complete,
    /// No resizer has taken up the request.
    Unanswered,
    GrowingVolume,
    GrowingFilesystem,
    /// The volume has grown, and no kubelet will grow its filesystem before the next mount.
    AwaitingMount,
    /// The resizer will not start on the request until a mount has finished an earlier expansion.
    Queued,
    /// The driver expands only a volume that no pod uses.
    NeedsOffline,
    /// The driver expands only a volume that a pod uses.
    NeedsOnline,
    /// The provider limits how often a volume may change.
    Cooldown,
    /// The backend gave a final error, whether or not that marked the request infeasible.
    Rejected,
    /// The backend keeps giving a non-final error, so the resizer ignores a lowered request.
    Retrying,
    NodeFailed,
}

impl State {
    /// Whether waiting is no cure.
    pub fn is_failure(self) -> bool {
        matches!(self, Self::Rejected | Self::Retrying | Self::NodeFailed)
    }

    /// Whether nothing more happens to the claim while its pods stay as they are.
    pub fn is_at_rest(self) -> bool {
        matches!(self, Self::Complete | Self::AwaitingMount | Self::Queued)
    }

    pub fn in_words(self) -> &'static str {
        match self {
            Self::Unbound => "not bound yet",
            Self::Complete => "done",
            Self::Unanswered => "waiting for a resizer",
            Self::GrowingVolume => "growing the volume",
            Self::GrowingFilesystem => "growing the filesystem",
            Self::AwaitingMount => "volume grown; its filesystem follows at the next mount",
            Self::Queued => "requested; it grows after the next mount, which finishes an earlier expansion",
            Self::NeedsOffline => "the driver needs the volume detached",
            Self::NeedsOnline => "the driver needs the volume in use",
            Self::Cooldown => "in the provider's cooldown",
            Self::Rejected => "rejected by the backend",
            Self::Retrying => "refused by the backend, and retried for ever",
            Self::NodeFailed => "failed on the node",
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Expansion {
    pub state: State,
    /// The driver's own words.
    pub message: Option<String>,
    /// Only events say so, and they can trail the claim's status.
    pub from_events: bool,
}

impl Expansion {
    fn plain(state: State) -> Self {
        Self { state, message: None, from_events: false }
    }

    /// Whether the last call timed out, in which case the backend may have done the work anyway.
    pub fn timed_out(&self) -> bool {
        self.message.as_deref().is_some_and(|message| Code::of(message) == Code::NoAnswer)
    }

    /// The state, followed by the driver's message if there is one.
    pub fn in_words(&self) -> String {
        match &self.message {
            Some(message) => format!("{}: {message}", self.state.in_words()),
            None => self.state.in_words().to_owned(),
        }
    }
}

pub fn diagnose(snapshot: &Snapshot, claim: &Claim) -> Expansion {
    use ResizeStage::{
        ControllerInProgress, ControllerInfeasible, NodeInProgress, NodeInfeasible, NodePending,
    };
    if !claim.bound {
        return Expansion::plain(State::Unbound);
    }
    // Without the recovery feature there are no stages, and the condition can be an earlier request's.
    let filesystem_pending = claim.condition("FileSystemResizePending").is_some_and(|pending| {
        pending.since >= claim.requested_at
            || snapshot.volume_of(claim).is_some_and(|pv| pv.size >= claim.request)
    });
    match claim.stage {
        Some(ControllerInProgress | ControllerInfeasible) => in_controller(snapshot, claim),
        Some(NodePending | NodeInProgress | NodeInfeasible) => on_node(snapshot, claim),
        None if claim.capacity >= claim.request => {
            unmountable(snapshot, claim).unwrap_or(Expansion::plain(State::Complete))
        }
        None if filesystem_pending => on_node(snapshot, claim),
        None if claim.condition("Resizing").is_some() => in_controller(snapshot, claim),
        None => Expansion::plain(State::Unanswered),
    }
}

fn in_controller(snapshot: &Snapshot, claim: &Claim) -> Expansion {
    let infeasible = claim.stage == Some(ResizeStage::ControllerInfeasible);
    let events: Vec<&Event> = snapshot
        .events_about(&claim.meta.uid)
        .filter(|event| event.reason == "VolumeResizeFailed")
        .filter(|event| infeasible || claim.is_behind() || event.is_after(claim.requested_at))
        .collect();
    let held_back = events.iter().any(|event| event.message.contains("only supports offline expansion"));
    let recorded = claim.condition("ControllerResizeError").and_then(|error| error.message.as_deref());
    let latest = events.iter().max_by_key(|event| (event.message.contains("rpc error"), event.last));
    let Some(text) = recorded.or(latest.map(|event| event.message.as_str())) else {
        return Expansion::plain(if infeasible { State::Rejected } else { State::GrowingVolume });
    };
    let in_use = snapshot.users(claim.name()).any(|pod| !pod.ended);
    let code = Code::of(text);
    // The resizer reads every FailedPrecondition as "in use", but vSphere means a snapshot by it.
    let precondition = code == Code::FailedPrecondition && !mentions(text, &["snapshot"]);
    let state = if mentions(text, COOLDOWN) {
        State::Cooldown
    } else if mentions(text, ONLINE_ONLY) {
        if in_use { State::GrowingVolume } else { State::NeedsOnline }
    } else if precondition || mentions(text, OFFLINE_ONLY) || (held_back && code == Code::NoAnswer) {
        // Once the pods are gone, the error stays until the resizer's next try.
        if in_use { State::NeedsOffline } else { State::GrowingVolume }
    } else {
        match code {
            _ if infeasible || recorded.is_some() => State::Rejected,
            Code::Final | Code::FailedPrecondition => State::Rejected,
            Code::ResourceExhausted => State::Retrying,
            // A slow backend outlasts the resizer's 10 s call a few times on its way to success.
            Code::NoAnswer if !is_chronic(&events) => State::GrowingVolume,
            Code::NoAnswer => State::Retrying,
        }
    };
    Expansion { state, message: Some(drivers_words(text)), from_events: recorded.is_none() && !infeasible }
}

fn on_node(snapshot: &Snapshot, claim: &Claim) -> Expansion {
    let infeasible = claim.stage == Some(ResizeStage::NodeInfeasible);
    // NodeResizeInfeasible comes and goes as the resizer retries; the condition stays.
    let recorded = claim.condition("NodeResizeError").and_then(|error| error.message.as_deref());

    let since = claim.condition("FileSystemResizePending").and_then(|pending| pending.since);
    let latest = snapshot
        .users(claim.name())
        .flat_map(|pod| snapshot.events_about(&pod.meta.uid))
        .filter(|event| event.reason == "VolumeResizeFailed" || event.message.contains(AT_MOUNT))
        .filter(|event| names_volume(event, claim) && event.is_after(claim.requested_at.max(since)))
        // While the stage is still pending, the kubelet has not tried this size.
        .filter(|_| claim.stage != Some(ResizeStage::NodePending))
        .max_by_key(|event| event.last);
    let mounted = snapshot.grower(claim.name()).is_some();
    let Some(text) = recorded.or(latest.map(|event| event.message.as_str())) else {
        return Expansion::plain(match mounted {
            _ if infeasible => State::NodeFailed,
            true => State::GrowingFilesystem,
            false if claim.allocated.is_some_and(|allocated| allocated < claim.request) => State::Queued,
            false => State::AwaitingMount,
        });
    };
    let state = match Code::of(text) {
        Code::FailedPrecondition if mounted => State::NeedsOffline,
        Code::FailedPrecondition => State::AwaitingMount,
        _ => State::NodeFailed,
    };
    Expansion { state, message: Some(drivers_words(text)), from_events: recorded.is_none() && !infeasible }
}

/// A claim that was rebound by hand looks healthy, but its PV still has the failed size, which the
/// kubelet tries at every mount.
fn unmountable(snapshot: &Snapshot, claim: &Claim) -> Option<Expansion> {
    if snapshot.volume_of(claim).is_some_and(|volume| volume.size <= claim.capacity)
        || claim.allocated.is_some()
    {
        return None;
    }
    let events = snapshot
        .users(claim.name())
        .filter(|pod| !pod.running)
        .flat_map(|pod| snapshot.events_about(&pod.meta.uid));
    let failure = events
        .filter(|event| event.message.contains(AT_MOUNT) && names_volume(event, claim))
        .max_by_key(|event| event.last)?;
    Some(Expansion {
        state: State::NodeFailed,
        message: Some(drivers_words(&failure.message)),
        from_events: true,
    })
}

fn names_volume(event: &Event, claim: &Claim) -> bool {
    claim.volume.as_ref().is_some_and(|volume| event.message.contains(&format!("{volume:?}")))
}

/// In the kubelet's event for a mount that an expansion has failed.
const AT_MOUNT: &str = "while expanding volume";

/// Drivers wrap these in `Internal`, so only the text tells them from a rejection.
const COOLDOWN: &[&str] =
    &["VolumeModificationRateExceeded", "maximum modification rate", "cooldown", "cool down"];
const OFFLINE_ONLY: &[&str] = &["attached to running vm", "attached to a running vm", "must be detached"];
const ONLINE_ONLY: &[&str] =
    &["offline expansion is not supported", "must be attached", "only be expanded online"];

/// Whether `text` has one of the fragments, in any case.
pub fn mentions(text: &str, fragments: &[&str]) -> bool {
    let text = text.to_lowercase();
    fragments.iter().any(|fragment| text.contains(&fragment.to_lowercase()))
}

/// Whether the message holds a gRPC error after which the driver may still be at work.
pub fn is_timeout(message: &str) -> bool {
    message.contains("rpc error") && Code::of(message) == Code::NoAnswer
}

pub fn is_lack_of_room(message: &str) -> bool {
    Code::of(message) == Code::ResourceExhausted
}

/// Whether calls have gone unanswered for longer than a healthy backend takes.
fn is_chronic(events: &[&Event]) -> bool {
    const MINUTES: i64 = 15;
    let first = events.iter().filter_map(|event| event.first).min();
    let last = events.iter().filter_map(|event| event.last).max();
    first.zip(last).is_some_and(|(first, last)| last.as_second() - first.as_second() >= MINUTES * 60)
}

/// The gRPC code in a message, grouped as external-resizer groups them.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Code {
    Final,
    FailedPrecondition,
    ResourceExhausted,
    /// Timeouts and the like, and errors that never reached the driver.
    NoAnswer,
}

impl Code {
    fn of(message: &str) -> Self {
        let text = message.split_once("rpc error: code = ").map_or(message, |(_, rest)| rest);
        match text.split([' ', ':']).next() {
            Some("FailedPrecondition") => Self::FailedPrecondition,
            Some("ResourceExhausted") => Self::ResourceExhausted,
            Some(
                "InvalidArgument" | "OutOfRange" | "NotFound" | "Internal" | "Unknown" | "AlreadyExists"
                | "PermissionDenied" | "Unauthenticated" | "Unimplemented" | "DataLoss",
            ) => Self::Final,
            _ => Self::NoAnswer,
        }
    }
}

/// The driver's code and description, without the wrapping that the sidecars and the kubelet add.
pub fn drivers_words(message: &str) -> String {
    match message.split_once("rpc error: code = ") {
        Some((_, words)) => words.replacen(" desc = ", ": ", 1),
        None => message.to_owned(),
    }
}

#[cfg(test)]
mod tests;
