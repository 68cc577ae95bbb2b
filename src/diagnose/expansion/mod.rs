//! Diagnoses a claim's expansion from its status, conditions, events and volume. No other module does so.

pub(crate) mod state;

use std::time::Duration;

use self::state::{Expansion, ExpansionState, FailedTries, PATIENCE};
use super::drivers::{Fact, Meaning, facts_about, meaning_of};
use crate::k8s::claim::{Claim, Condition, ResizeStage};
use crate::k8s::cluster_state::ClusterState;
use crate::k8s::event::Event;
use crate::k8s::grpc::{Code, drivers_words};
use crate::k8s::storage::without_resizer;

pub(crate) fn diagnose(cluster: &ClusterState, claim: &Claim) -> Expansion {
    use ResizeStage::{
        ControllerInProgress, ControllerInfeasible, NodeInProgress, NodeInfeasible, NodePending,
    };
    if !claim.bound {
        return Expansion::plain(ExpansionState::Unbound);
    }
    // Without the recovery feature a claim has no stages, and the condition can be left
    // from an earlier request.
    let filesystem_pending = claim.condition("FileSystemResizePending").is_some_and(|pending| {
        pending.since >= claim.requested_at
            || cluster.volume_of(claim).is_some_and(|pv| pv.size >= claim.request)
    });
    match claim.stage {
        Some(ControllerInProgress | ControllerInfeasible) => in_controller(cluster, claim),
        Some(NodePending | NodeInProgress | NodeInfeasible) => on_node(cluster, claim),
        None if claim.capacity >= claim.request => {
            unmountable(cluster, claim).unwrap_or(Expansion::plain(ExpansionState::Complete))
        }
        None if claim.has_leftover_stage => Expansion::plain(ExpansionState::Unanswered),
        None if filesystem_pending => on_node(cluster, claim),
        None if claim.condition("Resizing").is_some() => in_controller(cluster, claim),
        None => match without_resizer(cluster.volume_of(claim), claim.provisioner()) {
            Some(what) => Expansion {
                message: Some(format!("nothing in Kubernetes expands {what}")),
                ..Expansion::plain(ExpansionState::CannotExpand)
            },
            None => Expansion::plain(ExpansionState::Unanswered),
        },
    }
}

/// A slow backend outlasts the resizer's call a few times on its way to success, so it gets longer.
const PATIENCE_WITH_SLOW_BACKEND: Duration = Duration::from_secs(15 * 60);
/// The kubelet's event has these words when an expansion has failed a mount.
const AT_MOUNT: &str = "while expanding volume";

/// The errors of the tries at one request.
struct Errors<'a> {
    claim: &'a Claim,
    recorded: Option<&'a Condition>,
    events: Vec<&'a Event>,
    is_infeasible: bool,
}

impl Errors<'_> {
    fn latest(&self) -> Option<&str> {
        let event = self.events.iter().max_by_key(|event| (event.message.contains("rpc error"), event.last));
        self.recorded.and_then(|error| error.message.as_deref()).or(event.map(|event| event.message.as_str()))
    }

    /// Goes by the cluster's own timestamps, so no two clocks are compared.
    fn have_lasted(&self, period: Duration) -> bool {
        // A series of events can have begun under an earlier request.
        let requested_at = if self.claim.is_behind() { None } else { self.claim.requested_at };
        let first = self.events.iter().filter_map(|event| event.first).min().max(requested_at);
        let last = self
            .events
            .iter()
            .filter_map(|event| event.last)
            .max()
            .or(self.recorded.and_then(|error| error.since));
        first.zip(last).is_some_and(|(first, last)| {
            Duration::try_from(last.duration_since(first)).is_ok_and(|time| time >= period)
        })
    }

    fn diagnosis(&self, state: ExpansionState, error: &str) -> Expansion {
        // Without the recovery feature no stage is stored, so the code stands in for it.
        let is_infeasible = self.is_infeasible
            || Code::of(error) == Code::Infeasible
            || matches!(meaning_of(error), Some(Meaning::Unsupported(_)));
        // A call that timed out is no answer, and leaves the error of an earlier try in the condition.
        let from_driver = self.events.iter().filter(|event| {
            event.message.contains("rpc error") && Code::of(&event.message) != Code::NoAnswer
        });
        Expansion {
            state,
            message: Some(drivers_words(error)),
            meaning: meaning_of(error),
            from_events: self.recorded.is_none() && !self.is_infeasible,
            may_pass: !is_infeasible && !self.have_lasted(PATIENCE),
            failed_tries: FailedTries {
                count: from_driver.map(|event| event.count).sum(),
                recorded_at: self.recorded.and_then(|error| error.since),
            },
        }
    }
}

/// Returns whether a failure is about the present request. A request can be lowered in the second in which it
/// failed. The stage then decides, because an infeasible request gets its stage before its event is recorded.
fn is_about_request(claim: &Claim, event: &Event) -> bool {
    let is_tried =
        matches!(claim.stage, Some(ResizeStage::ControllerInProgress | ResizeStage::NodeInProgress));
    let is_outdated =
        is_tried && event.last <= claim.requested_at && Code::of(&event.message) == Code::Infeasible;
    event.is_after(claim.requested_at) && !is_outdated
}

fn in_controller(cluster: &ClusterState, claim: &Claim) -> Expansion {
    let is_infeasible = claim.stage == Some(ResizeStage::ControllerInfeasible);
    let events = cluster
        .events_about(&claim.meta.uid)
        .filter(|event| event.reason == "VolumeResizeFailed")
        .filter(|event| is_infeasible || claim.is_behind() || is_about_request(claim, event));
    let errors = Errors {
        claim,
        recorded: claim.condition("ControllerResizeError"),
        events: events.collect(),
        is_infeasible,
    };
    let Some(error) = errors.latest() else {
        return Expansion::plain(if is_infeasible {
            ExpansionState::Rejected
        } else {
            ExpansionState::GrowingVolume
        });
    };
    // After this event, the resizer calls the driver no more while a pod uses the claim.
    let is_held_back =
        errors.events.iter().any(|event| event.message.contains("only supports offline expansion"));
    // Once the pods are gone, the error stays until the resizer's next try.
    let is_used = cluster.is_used(claim.name());
    let needs_detach = if is_used { ExpansionState::NeedsOffline } else { ExpansionState::GrowingVolume };
    let is_slow = !is_infeasible && !errors.have_lasted(PATIENCE_WITH_SLOW_BACKEND);
    let state = match (meaning_of(error), Code::of(error)) {
        (Some(Meaning::Cooldown), _) => ExpansionState::Cooldown,
        (Some(Meaning::NeedsDetach | Meaning::NeedsDetachForThisSize), _) => needs_detach,
        (None, Code::FailedPrecondition | Code::NoAnswer) if is_held_back => needs_detach,
        (Some(Meaning::InProgress), _) if is_slow => ExpansionState::GrowingVolume,
        _ if is_infeasible || errors.recorded.is_some() => ExpansionState::Rejected,
        (_, Code::Infeasible | Code::Final | Code::FailedPrecondition) => ExpansionState::Rejected,
        (None, Code::NoAnswer) if is_slow => ExpansionState::GrowingVolume,
        (_, Code::ResourceExhausted | Code::NoAnswer) => ExpansionState::Retrying,
    };
    errors.diagnosis(state, error)
}

fn on_node(cluster: &ClusterState, claim: &Claim) -> Expansion {
    let is_infeasible = claim.stage == Some(ResizeStage::NodeInfeasible);
    let since = claim.condition("FileSystemResizePending").and_then(|pending| pending.since);
    // While the stage is still pending, the kubelet has not tried this size.
    let has_tried = claim.stage != Some(ResizeStage::NodePending);
    let events = node_failures(cluster, claim)
        .filter(|event| has_tried && event.is_after(since) && is_about_request(claim, event));
    // NodeResizeInfeasible comes and goes as the resizer retries, but the condition stays.
    let errors = Errors {
        claim,
        recorded: claim.condition("NodeResizeError"),
        events: events.collect(),
        is_infeasible,
    };
    let is_mounted = cluster.growing_pod(claim.name()).is_some();
    let Some(error) = errors.latest() else {
        return Expansion::plain(if is_infeasible {
            ExpansionState::NodeFailed
        } else if is_mounted {
            ExpansionState::GrowingFilesystem
        } else if claim.allocated.is_some_and(|allocated| allocated < claim.request) {
            ExpansionState::Queued
        } else {
            ExpansionState::AwaitingMount
        });
    };
    let state = match Code::of(error) {
        // After this code, the kubelet itself tries no more until the volume is mounted again.
        Code::FailedPrecondition if is_mounted => ExpansionState::NeedsOffline,
        Code::FailedPrecondition => ExpansionState::AwaitingMount,
        _ => ExpansionState::NodeFailed,
    };
    errors.diagnosis(state, error)
}

/// Returns the kubelets' events about expansions of this claim that failed, at any size.
pub(crate) fn node_failures<'a>(
    cluster: &'a ClusterState,
    claim: &'a Claim,
) -> impl Iterator<Item = &'a Event> {
    let names_volume = |event: &&Event| {
        claim.volume.as_ref().is_some_and(|volume| event.message.contains(&format!("{volume:?}")))
    };
    cluster
        .users(claim.name())
        .flat_map(|pod| cluster.events_about(&pod.meta.uid))
        .filter(|event| event.reason == "VolumeResizeFailed" || event.message.contains(AT_MOUNT))
        .filter(names_volume)
}

/// A claim that was rebound by hand looks healthy, but its PV still has the failed size, which the
/// kubelet tries at every mount.
fn unmountable(cluster: &ClusterState, claim: &Claim) -> Option<Expansion> {
    if cluster.volume_of(claim).is_some_and(|volume| volume.size <= claim.capacity)
        || claim.allocated.is_some()
    {
        return None;
    }
    let cannot_start =
        |event: &&Event| cluster.users(claim.name()).any(|pod| pod.meta.uid == event.about && !pod.running);
    let at_mount =
        node_failures(cluster, claim).filter(|event| event.message.contains(AT_MOUNT)).filter(cannot_start);
    let errors = Errors { claim, recorded: None, events: at_mount.collect(), is_infeasible: false };
    Some(errors.diagnosis(ExpansionState::NodeFailed, errors.latest()?))
}

/// Returns whether the claim's driver is known to need a detach: from the table of drivers, or from what
/// the driver has said about any claim of the same class, as long as events remember that.
pub(crate) fn is_known_to_need_detach(cluster: &ClusterState, claim: &Claim) -> bool {
    let says_so = |event: &&Event| {
        event.reason == "VolumeResizeFailed"
            && event.message.contains("rpc error")
            && meaning_of(&event.message) == Some(Meaning::NeedsDetach)
    };
    let is_same_class = |event: &Event| {
        cluster.claims.values().any(|other| other.meta.uid == event.about && other.class == claim.class)
    };
    facts_about(cluster.driver_of(claim)).any(|fact| matches!(fact, Fact::ExpandsOnlyDetached))
        || cluster.events.values().filter(says_so).any(is_same_class)
}

pub(crate) const CANNOT_SHRINK: &str = "If that size was a mistake, it cannot be taken back in place: volumes never shrink, so the data must \
     be copied to a smaller one";
pub(crate) const LEFTOVER_STAGE: &str =
    "An earlier expansion left NodeResizePending in the claim's status, so the resizer ignores the claim";

/// Returns whether the claim is so much larger than its template that one digit too many is the likely cause.
pub(crate) fn is_typo(cluster: &ClusterState, claim: &Claim) -> bool {
    let slot = cluster.set_of(claim).and_then(|set| set.slot_of(claim.name()));
    slot.is_some_and(|(template, _)| claim.request >= template.size.times(10))
}

#[cfg(test)]
mod tests;
