//! What a caller can ask of a list, a patch or a delete.

use serde_json::Value;

use crate::k8s::body::Body;
use crate::k8s::meta::ObjectVersion;

#[derive(Clone, Debug, Default)]
pub(crate) struct Filter {
    pub labels: Option<String>,
    pub fields: Option<String>,
    pub metadata_only: bool,
    /// The server ends a watch after this many seconds.
    pub watch_seconds: Option<u32>,
}

impl Filter {
    pub(crate) fn labels(selector: impl Into<String>) -> Self {
        Self { labels: Some(selector.into()), ..Self::default() }
    }

    pub(crate) fn fields(selector: impl Into<String>) -> Self {
        Self { fields: Some(selector.into()), ..Self::default() }
    }

    pub(crate) fn named(name: &str) -> Self {
        Self::fields(format!("metadata.name={name}"))
    }

    pub(crate) fn metadata() -> Self {
        Self { metadata_only: true, ..Self::default() }
    }
}

#[derive(Clone, Debug)]
pub(crate) enum Patch {
    Merge(Value),
    /// A merge patch of the status subresource.
    Status(Value),
    /// A JSON patch (RFC 6902), which can replace a map instead of merging into the map.
    Operations(Vec<Value>),
}

impl Patch {
    /// Builds a patch that applies only if the object still has the observed UID and resource version.
    pub(crate) fn if_unchanged(observed: &ObjectVersion, mut body: Value) -> Self {
        body.set_metadata("resourceVersion", &observed.version);
        Self::if_same(observed, body)
    }

    /// Builds a patch that applies only to the observed UID, and not to a new object with the same name.
    pub(crate) fn if_same(observed: &ObjectVersion, mut body: Value) -> Self {
        body.set_metadata("uid", &observed.uid);
        Self::Merge(body)
    }
}

/// The propagation policy, which says what happens to the dependents of a deleted object.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Propagation {
    Orphan,
    Background,
    /// As `Background`, and a pod gets no grace period.
    AtOnce,
}
