//! The kinds of object that this tool reads or writes.

use std::fmt;

use serde::{Deserialize, Serialize};

#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, strum::IntoStaticStr,
)]
pub(crate) enum Kind {
    StatefulSet,
    Deployment,
    VolumeSnapshot,
    ControllerRevision,
    PersistentVolumeClaim,
    PersistentVolume,
    Pod,
    Node,
    Namespace,
    Event,
    ConfigMap,
    Service,
    PodDisruptionBudget,
    Lease,
    ResourceQuota,
    LimitRange,
    StorageClass,
    VolumeAttachment,
    CSIDriver,
    CSINode,
    CSIStorageCapacity,
    SelfSubjectAccessReview,
    SelfSubjectRulesReview,
    Secret,
    NetworkPolicy,
    MutatingWebhookConfiguration,
}

impl Kind {
    /// Returns the `kind` field. Journals store this text, and the names of journals and Leases contain it.
    pub(crate) fn name(self) -> &'static str {
        self.into()
    }

    /// Returns the `apiVersion` and the resource name.
    pub(crate) fn resource(self) -> (&'static str, &'static str) {
        match self {
            Self::StatefulSet => ("apps/v1", "statefulsets"),
            Self::Deployment => ("apps/v1", "deployments"),
            Self::VolumeSnapshot => ("snapshot.storage.k8s.io/v1", "volumesnapshots"),
            Self::ControllerRevision => ("apps/v1", "controllerrevisions"),
            Self::PersistentVolumeClaim => ("v1", "persistentvolumeclaims"),
            Self::PersistentVolume => ("v1", "persistentvolumes"),
            Self::Pod => ("v1", "pods"),
            Self::Node => ("v1", "nodes"),
            Self::Namespace => ("v1", "namespaces"),
            Self::Event => ("v1", "events"),
            Self::ConfigMap => ("v1", "configmaps"),
            Self::Service => ("v1", "services"),
            Self::PodDisruptionBudget => ("policy/v1", "poddisruptionbudgets"),
            Self::Lease => ("coordination.k8s.io/v1", "leases"),
            Self::ResourceQuota => ("v1", "resourcequotas"),
            Self::LimitRange => ("v1", "limitranges"),
            Self::StorageClass => ("storage.k8s.io/v1", "storageclasses"),
            Self::VolumeAttachment => ("storage.k8s.io/v1", "volumeattachments"),
            Self::CSINode => ("storage.k8s.io/v1", "csinodes"),
            Self::CSIDriver => ("storage.k8s.io/v1", "csidrivers"),
            Self::CSIStorageCapacity => ("storage.k8s.io/v1", "csistoragecapacities"),
            Self::SelfSubjectAccessReview => ("authorization.k8s.io/v1", "selfsubjectaccessreviews"),
            Self::SelfSubjectRulesReview => ("authorization.k8s.io/v1", "selfsubjectrulesreviews"),
            Self::Secret => ("v1", "secrets"),
            Self::NetworkPolicy => ("networking.k8s.io/v1", "networkpolicies"),
            Self::MutatingWebhookConfiguration => {
                ("admissionregistration.k8s.io/v1", "mutatingwebhookconfigurations")
            }
        }
    }

    pub(crate) fn plural(self) -> &'static str {
        self.resource().1
    }

    /// Returns the API group, which is empty for the core group.
    pub(crate) fn group(self) -> &'static str {
        self.resource().0.split_once('/').map_or("", |(group, _)| group)
    }

    pub(crate) fn is_namespaced(self) -> bool {
        !matches!(
            self,
            Self::PersistentVolume
                | Self::Node
                | Self::Namespace
                | Self::StorageClass
                | Self::VolumeAttachment
                | Self::CSIDriver
                | Self::CSINode
                | Self::SelfSubjectAccessReview
                | Self::SelfSubjectRulesReview
                | Self::MutatingWebhookConfiguration
        )
    }
}

/// Prints the kind as kubectl accepts it in `KIND/NAME`.
impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::PersistentVolumeClaim => f.write_str("pvc"),
            Self::PersistentVolume => f.write_str("pv"),
            other => f.write_str(&other.name().to_lowercase()),
        }
    }
}

/// Any namespaced kind that the API server serves, such as a custom resource.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Resource {
    pub api_version: String,
    pub kind: String,
    pub plural: String,
}

impl Resource {
    /// Whether a StatefulSet's swap must give objects of this kind their owner back. A new set adopts its pods
    /// and revisions by itself, and an event has no owner.
    pub(crate) fn may_lose_owner(&self) -> bool {
        let is_adopted = [Kind::Pod, Kind::ControllerRevision].map(Self::from).contains(self);
        !is_adopted && self.kind != Kind::Event.name()
    }
}

impl From<Kind> for Resource {
    fn from(kind: Kind) -> Self {
        let (version, plural) = kind.resource();
        Self { api_version: version.into(), kind: kind.name().into(), plural: plural.into() }
    }
}

impl fmt::Display for Resource {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if *self == Kind::PersistentVolumeClaim.into() {
            return Kind::PersistentVolumeClaim.fmt(f);
        }
        f.write_str(&self.kind.to_lowercase())
    }
}

/// What a request needs to know about a kind.
pub(crate) trait Served: fmt::Display {
    fn name(&self) -> &str;
    /// Returns the `apiVersion` and the resource name.
    fn resource(&self) -> (&str, &str);
    fn is_namespaced(&self) -> bool;
}

impl Served for Kind {
    fn name(&self) -> &str {
        Kind::name(*self)
    }

    fn resource(&self) -> (&str, &str) {
        Kind::resource(*self)
    }

    fn is_namespaced(&self) -> bool {
        Kind::is_namespaced(*self)
    }
}

impl Served for Resource {
    fn name(&self) -> &str {
        &self.kind
    }

    fn resource(&self) -> (&str, &str) {
        (&self.api_version, &self.plural)
    }

    fn is_namespaced(&self) -> bool {
        true
    }
}
