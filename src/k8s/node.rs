//! A node, and the selectors that choose nodes.

use serde_json::Value;

use super::json::Json;
use super::meta::{Labels, Meta};
use super::storage::Volume;
use crate::k8s::storage::Class;

#[derive(Clone, Debug)]
pub(crate) struct Node {
    pub meta: Meta,
    pub ready: bool,
    pub cordoned: bool,
    pub taints: Vec<Value>,
    pub allocatable: Labels,
    /// Volumes that are attached or mounted, as `kubernetes.io/csi/DRIVER^HANDLE`.
    pub volumes: Vec<String>,
}

impl Node {
    pub(crate) fn of(raw: &Value) -> Self {
        let attached = raw.items("/status/volumesAttached").iter().filter_map(|volume| volume.text("/name"));
        Self {
            meta: Meta::of(raw),
            ready: raw
                .items("/status/conditions")
                .iter()
                .any(|c| c["type"] == "Ready" && c["status"] == "True"),
            cordoned: raw.flag("/spec/unschedulable"),
            taints: raw.items("/spec/taints").to_vec(),
            allocatable: raw.text_map("/status/allocatable"),
            volumes: attached.chain(raw.texts("/status/volumesInUse")).collect(),
        }
    }

    /// Whether the node is within a StorageClass's allowed topologies.
    pub(crate) fn is_allowed_by(&self, class: &Class) -> bool {
        let holds = |rule: &Value| {
            let own = rule["key"].as_str().and_then(|key| self.meta.label(key));
            own.is_some_and(|own| rule.items("/values").iter().any(|value| value == own))
        };
        let terms = &class.topologies;
        terms.is_empty() || terms.iter().any(|term| term.items("/matchLabelExpressions").iter().all(holds))
    }

    pub(crate) fn name(&self) -> &str {
        &self.meta.name
    }

    pub(crate) fn zone(&self) -> Option<&str> {
        self.meta.label("topology.kubernetes.io/zone")
    }

    /// Whether a raw `NodeSelector` matches this node. An absent selector matches every node.
    pub(crate) fn satisfies(&self, selector: &Value) -> bool {
        let fits = |term: &Value| {
            let (labels, fields) = (term.items("/matchExpressions"), term.items("/matchFields"));
            !(labels.is_empty() && fields.is_empty())
                && labels
                    .iter()
                    .all(|rule| holds(rule, rule["key"].as_str().and_then(|key| self.meta.label(key))))
                && fields.iter().all(|rule| holds(rule, Some(self.name())))
        };
        selector.is_null() || selector.items("/nodeSelectorTerms").iter().any(fits)
    }

    /// Whether a pod on this node could mount the volume.
    pub(crate) fn reaches(&self, volume: &Volume) -> bool {
        // Volumes from before node affinity name their zones in a label, joined by two underscores.
        let in_zone = |key: &str| {
            let both = volume.meta.label(key).zip(self.meta.label(key));
            both.is_none_or(|(zones, own)| zones.split("__").any(|zone| zone == own))
        };
        self.satisfies(volume.raw.at("/spec/nodeAffinity/required"))
            && ["topology.kubernetes.io/zone", "failure-domain.beta.kubernetes.io/zone"]
                .into_iter()
                .all(in_zone)
    }
}

fn holds(rule: &Value, value: Option<&str>) -> bool {
    let listed = rule.texts("/values");
    let is_listed = value.is_some_and(|value| listed.iter().any(|listed| listed == value));
    let numbers = || value?.parse::<i64>().ok().zip(listed.first()?.parse::<i64>().ok());
    match rule["operator"].as_str() {
        Some("In") => is_listed,
        Some("NotIn") => !is_listed,
        Some("Exists") => value.is_some(),
        Some("DoesNotExist") => value.is_none(),
        Some("Gt") => numbers().is_some_and(|(own, bound)| own > bound),
        Some("Lt") => numbers().is_some_and(|(own, bound)| own < bound),
        _ => false,
    }
}
