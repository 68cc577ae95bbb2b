//! A StatefulSet and its revisions.

use std::collections::BTreeMap;
use std::ops::Range;

use serde_json::{Value, json};

use super::json::{self, Json};
use super::meta::{Labels, Meta, selects};
use super::size::Size;
use crate::k8s::target::Target;

#[derive(Clone, Debug)]
pub(crate) struct Set {
    pub meta: Meta,
    pub ordinals: Range<u64>,
    pub templates: Vec<Template>,
    /// The set as the server sent it, so that re-creating it keeps fields unknown to this release.
    pub raw: Value,
}

/// One of `volumeClaimTemplates`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Template {
    pub name: String,
    pub size: Size,
    pub class: Option<String>,
}

pub(crate) const RETENTION: &str = "persistentVolumeClaimRetentionPolicy";

impl Set {
    pub(crate) fn of(raw: Value) -> Self {
        let start = raw.count("/spec/ordinals/start").unwrap_or(0);
        let template = |template: &Value| Template {
            name: template.text("/metadata/name").unwrap_or_default(),
            size: template.size("/spec/resources/requests/storage").unwrap_or_default(),
            class: template.text("/spec/storageClassName"),
        };
        Self {
            meta: Meta::of(&raw),
            ordinals: start..start.saturating_add(raw.count("/spec/replicas").unwrap_or(1)),
            templates: raw.items("/spec/volumeClaimTemplates").iter().map(template).collect(),
            raw,
        }
    }

    pub(crate) fn name(&self) -> &str {
        &self.meta.name
    }

    pub(crate) fn target(&self) -> Target {
        Target::set(self.name())
    }

    pub(crate) fn template(&self, name: &str) -> Option<&Template> {
        self.templates.iter().find(|template| template.name == name)
    }

    pub(crate) fn spec(&self) -> &Value {
        self.raw.at("/spec")
    }

    pub(crate) fn pod_template(&self) -> &Value {
        self.spec().at("/template")
    }

    pub(crate) fn pod_spec(&self) -> &Value {
        self.pod_template().at("/spec")
    }

    /// Whether the pod template names a node, so that the scheduler never sees the pods.
    pub(crate) fn skips_scheduler(&self) -> bool {
        self.pod_spec().text("/nodeName").is_some()
    }

    pub(crate) fn images(&self) -> Vec<String> {
        self.pod_spec().items("/containers").iter().filter_map(|container| container.text("/image")).collect()
    }

    pub(crate) fn selector_labels(&self) -> BTreeMap<String, String> {
        self.spec().text_map("/selector/matchLabels")
    }

    pub(crate) fn service_name(&self) -> Option<String> {
        self.spec().text("/serviceName")
    }

    pub(crate) fn update_strategy(&self) -> String {
        self.spec().text("/updateStrategy/type").unwrap_or_else(|| "RollingUpdate".into())
    }

    pub(crate) fn min_ready_seconds(&self) -> u64 {
        self.spec().count("/minReadySeconds").unwrap_or(0)
    }

    /// Returns one of the numbers of replicas in the status, such as `readyReplicas`.
    pub(crate) fn counted_replicas(&self, field: &str) -> u64 {
        self.raw.at("/status")[field].as_u64().unwrap_or(0)
    }

    pub(crate) fn raw_templates(&self) -> &[Value] {
        self.spec().items("/volumeClaimTemplates")
    }

    pub(crate) fn raw_template(&self, name: &str) -> Option<&Value> {
        self.raw_templates().iter().find(|template| template.at("/metadata/name") == name)
    }

    pub(crate) fn selects(&self, labels: &Labels) -> bool {
        selects(self.raw.at("/spec/selector"), labels)
    }

    pub(crate) fn pod_name(&self, ordinal: u64) -> String {
        format!("{}-{ordinal}", self.name())
    }

    pub(crate) fn claim_name(&self, template: &str, ordinal: u64) -> String {
        format!("{template}-{}", self.pod_name(ordinal))
    }

    /// Returns the ordinal in a pod's name, if the name is spelled exactly as the controller would spell it.
    pub(crate) fn ordinal_of(&self, pod: &str) -> Option<u64> {
        let digits = pod.strip_prefix(self.name())?.strip_prefix('-')?;
        digits.parse().ok().filter(|ordinal: &u64| ordinal.to_string() == digits)
    }

    /// Returns the template and ordinal for which the controller would use a claim with this name.
    pub(crate) fn slot_of(&self, claim: &str) -> Option<(&Template, u64)> {
        self.templates.iter().find_map(|template| {
            Some((template, self.ordinal_of(claim.strip_prefix(&template.name)?.strip_prefix('-')?)?))
        })
    }

    pub(crate) fn template_of(&self, claim: &str) -> Option<&Template> {
        Some(self.slot_of(claim)?.0)
    }

    /// Whether the set wants a replica that uses a claim of this name.
    pub(crate) fn has_replica_for(&self, claim: &str) -> bool {
        self.slot_of(claim).is_some_and(|(_, ordinal)| self.ordinals.contains(&ordinal))
    }

    pub(crate) fn wants_pod(&self, pod: &str) -> bool {
        self.ordinal_of(pod).is_some_and(|ordinal| self.ordinals.contains(&ordinal))
    }

    pub(crate) fn pod_annotation(&self, key: &str) -> Option<&str> {
        self.pod_template()["metadata"]["annotations"][key].as_str()
    }

    pub(crate) fn retention(&self) -> &Value {
        &self.raw["spec"][RETENTION]
    }

    /// Whether scaling down or deleting the set deletes claims.
    pub(crate) fn deletes_claims(&self) -> bool {
        self.retention()["whenDeleted"] == "Delete" || self.deletes_claims_when_scaled()
    }

    pub(crate) fn deletes_claims_when_scaled(&self) -> bool {
        self.retention()["whenScaled"] == "Delete"
    }

    pub(crate) fn is_observed(&self) -> bool {
        self.raw.count("/status/observedGeneration").is_some_and(|observed| observed >= self.meta.generation)
    }

    pub(crate) fn is_ordered(&self) -> bool {
        self.raw.at("/spec/podManagementPolicy") != "Parallel"
    }

    pub(crate) fn updates_on_delete(&self) -> bool {
        self.raw.at("/spec/updateStrategy/type") == "OnDelete"
    }

    /// Whether the controller holds this ordinal on the current revision during a rollout.
    pub(crate) fn is_below_partition(&self, ordinal: u64) -> bool {
        let partition = self.raw.count("/spec/updateStrategy/rollingUpdate/partition").unwrap_or(0);
        ordinal < self.ordinals.start.saturating_add(partition)
    }

    pub(crate) fn current_revision(&self) -> Option<&str> {
        self.raw.at("/status/currentRevision").as_str()
    }

    pub(crate) fn update_revision(&self) -> Option<&str> {
        self.raw.at("/status/updateRevision").as_str()
    }

    /// Returns `volumeClaimTemplates` with these sizes, and nothing else changed.
    pub(crate) fn templates_with(&self, sizes: &BTreeMap<String, Size>) -> Value {
        let resized = self.raw.items("/spec/volumeClaimTemplates").iter().cloned().map(|mut template| {
            if let Some(size) = template.text("/metadata/name").and_then(|name| sizes.get(&name)) {
                json::put(&mut template, &["spec", "resources", "requests", "storage"], json!(size));
            }
            template
        });
        resized.collect()
    }

    pub(crate) fn has_sizes(&self, sizes: &BTreeMap<String, Size>) -> bool {
        sizes.iter().all(|(name, size)| self.template(name).is_some_and(|template| template.size == *size))
    }
}

/// A ControllerRevision: one pod template in a set's history.
#[derive(Clone, Debug)]
pub(crate) struct Revision {
    pub meta: Meta,
    pub template: Value,
}

impl Revision {
    pub(crate) fn of(raw: &Value) -> Self {
        let mut template = raw.at("/data/spec/template").clone();
        json::remove(&mut template, "", &["$patch"]);
        Self { meta: Meta::of(raw), template }
    }
}

/// Returns the retention policy under which the controller gives no claim an owner.
pub(crate) fn retain_all() -> Value {
    json!({"whenDeleted": "Retain", "whenScaled": "Retain"})
}
