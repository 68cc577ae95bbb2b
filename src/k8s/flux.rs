//! The view of a Flux Kustomization or HelmRelease.

use serde_json::{Value, json};

use super::json::Json;
use super::meta::Meta;

pub(crate) struct FluxResource<'a>(pub &'a Value);

impl FluxResource<'_> {
    pub(crate) fn is_suspended(&self) -> bool {
        self.0.flag("/spec/suspend")
    }

    pub(crate) fn forces_all(&self) -> bool {
        self.0.flag("/spec/force")
    }

    /// Returns whether a reconciliation may still write. `spec.suspend` does not stop one that has begun.
    /// A Kustomization checks health only after its last write.
    pub(crate) fn is_applying(&self) -> bool {
        let is_progressing = |kind: &str| {
            self.0
                .items("/status/conditions")
                .iter()
                .any(|it| it["type"] == kind && it["reason"] == "Progressing")
        };
        is_progressing("Reconciling") && !is_progressing("Healthy")
    }
}

pub(crate) fn suspend(is_suspended: bool) -> Value {
    json!({"spec": {"suspend": is_suspended}})
}

/// Returns whether the object itself asks to be deleted and re-created when it cannot be updated.
pub(crate) fn is_forced(object: &Meta) -> bool {
    const KEY: &str = "kustomize.toolkit.fluxcd.io/force";
    object.annotation(KEY).or(object.label(KEY)).is_some_and(|value| value.eq_ignore_ascii_case("enabled"))
}
