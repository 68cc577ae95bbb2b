//! Events.

use k8s_openapi::jiff::Timestamp;
use serde_json::Value;

use super::json::Json;
use super::marks;

#[derive(Clone, Debug)]
pub(crate) struct Event {
    /// The UID of the event's `involvedObject`.
    pub about: String,
    pub reason: String,
    pub message: String,
    pub first: Option<Timestamp>,
    pub last: Option<Timestamp>,
    pub count: u64,
}

impl Event {
    pub(crate) fn of(raw: &Value) -> Self {
        let first = raw.time("/firstTimestamp").or_else(|| raw.time("/eventTime"));
        Self {
            about: raw.text("/involvedObject/uid").unwrap_or_default(),
            reason: raw.text("/reason").unwrap_or_default(),
            message: raw.text("/message").unwrap_or_default(),
            last: raw.time("/series/lastObservedTime").or_else(|| raw.time("/lastTimestamp")).or(first),
            first,
            count: raw.count("/series/count").or_else(|| raw.count("/count")).unwrap_or(1),
        }
    }

    /// Whether the event reports a write conflict.
    /// Controllers and kubelets report a conflict as a failure, and then retry the write.
    pub(crate) fn is_conflict(&self) -> bool {
        self.message.contains("the object has been modified") && !self.message.contains("rpc error")
    }

    /// Whether the event happened after `moment`. Timestamps have whole seconds, so a series that began
    /// earlier counts only if it was repeated in a later second.
    pub(crate) fn is_after(&self, moment: Option<Timestamp>) -> bool {
        self.last > moment || self.first >= moment
    }
}

/// An event of any type about a pod.
pub(crate) struct PodEvent {
    pub pod: String,
    pub is_from_this_tool: bool,
    /// The node whose kubelet has reported the event, or to which the scheduler has sent the pod.
    pub node: Option<String>,
    pub event: Event,
}

impl PodEvent {
    pub(crate) fn of(raw: &Value) -> Option<Self> {
        if raw.at("/involvedObject/kind") != "Pod" {
            return None;
        }
        let (event, mut node) = (Event::of(raw), raw.text("/source/host"));
        if node.is_none() && event.reason == "Scheduled" {
            node = event.message.rsplit_once(" to ").map(|(_, node)| node.to_owned());
        }
        let is_from_this_tool = raw.at("/source/component") == marks::NAME;
        Some(Self { pod: involved_name(raw), is_from_this_tool, node, event })
    }
}

pub(crate) fn involved_name(raw: &Value) -> String {
    raw.text("/involvedObject/name").unwrap_or_default()
}
