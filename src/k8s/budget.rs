//! A PodDisruptionBudget.

use serde_json::{Value, json};

use super::json::Json;
use super::meta::selects;
use super::pod::Pod;

pub(crate) struct Budget<'a> {
    pub name: String,
    /// How many Ready pods may be evicted now.
    pub allowed: u64,
    spec: &'a Value,
}

impl<'a> Budget<'a> {
    pub(crate) fn of(raw: &'a Value) -> Self {
        Self {
            name: raw.text("/metadata/name").unwrap_or_default(),
            allowed: raw.count("/status/disruptionsAllowed").unwrap_or(0),
            spec: raw.at("/spec"),
        }
    }

    pub(crate) fn covers(&self, pod: &Pod) -> bool {
        selects(&self.spec["selector"], &pod.meta.labels)
    }

    pub(crate) fn lifting_patch(&self) -> Value {
        json!({"spec": {"minAvailable": null, "maxUnavailable": "100%"}})
    }

    pub(crate) fn restoring_patch(&self) -> Value {
        json!({"spec": {"minAvailable": self.spec["minAvailable"], "maxUnavailable": self.spec["maxUnavailable"]}})
    }
}
