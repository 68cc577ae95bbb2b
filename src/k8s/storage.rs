//! PersistentVolumes and StorageClasses.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::json::{self, Json};
use super::meta::Meta;
use super::size::Size;
use crate::k8s::kind::Kind;
use crate::k8s::target::Target;

#[derive(Clone, Debug)]
pub(crate) struct Volume {
    pub meta: Meta,
    pub size: Size,
    pub bound: bool,
    pub policy: ReclaimPolicy,
    /// The name of the CSI driver, if the volume has one.
    pub driver: Option<String>,
    pub raw: Value,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum ReclaimPolicy {
    Retain,
    /// An unreadable policy also counts as `Delete`, because only `Retain` proves that a volume is safe.
    #[default]
    Delete,
    Recycle,
}

impl Volume {
    pub(crate) fn of(raw: Value) -> Self {
        Self {
            meta: Meta::of(&raw),
            size: raw.size("/spec/capacity/storage").unwrap_or_default(),
            bound: raw.at("/status/phase") == "Bound",
            policy: ReclaimPolicy::deserialize(raw.at("/spec/persistentVolumeReclaimPolicy"))
                .unwrap_or_default(),
            driver: raw.text("/spec/csi/driver"),
            raw,
        }
    }

    pub(crate) fn target(&self) -> Target {
        Target::new(Kind::PersistentVolume, &self.meta.name)
    }

    pub(crate) fn is_retained(&self) -> bool {
        self.policy == ReclaimPolicy::Retain
    }

    /// `side` is `controller` or `node`.
    pub(crate) fn has_expand_secret(&self, side: &str) -> bool {
        !self.raw.at(&format!("/spec/csi/{side}ExpandSecretRef")).is_null()
    }

    pub(crate) fn node_terms(&self) -> &[Value] {
        self.raw.items("/spec/nodeAffinity/required/nodeSelectorTerms")
    }

    /// Returns the first node, or zone, that the volume's affinity names.
    pub(crate) fn first_place(&self) -> Option<String> {
        self.node_terms().first()?.text("/matchExpressions/0/values/0")
    }

    /// Gives a claim this volume's class and modes.
    pub(crate) fn fit(&self, claim: &mut Value) {
        json::put(claim, &["spec", "storageClassName"], self.class().unwrap_or_default().into());
        // The PV controller binds a claim only to a volume of the same attributes class.
        for field in ["accessModes", "volumeMode", "volumeAttributesClassName"] {
            json::put(claim, &["spec", field], self.raw["spec"][field].clone());
        }
    }

    pub(crate) fn is_block(&self) -> bool {
        self.raw.at("/spec/volumeMode") == "Block"
    }

    /// Whether the volume has the volume mode and the access modes that a claim's spec asks for.
    pub(crate) fn has_modes_of(&self, spec: &Value) -> bool {
        (spec["volumeMode"] == "Block") == self.is_block()
            && spec
                .items("/accessModes")
                .iter()
                .all(|mode| self.raw.items("/spec/accessModes").contains(mode))
    }
}

#[derive(Clone, Debug)]
pub(crate) struct Class {
    pub is_default: bool,
    /// The terms of `allowedTopologies`.
    pub topologies: Vec<Value>,
    pub provisioner: String,
    pub expandable: bool,
    pub binds_late: bool,
    pub parameters: BTreeMap<String, String>,
}

impl Class {
    pub(crate) fn by_name<'a>(classes: impl IntoIterator<Item = &'a Value>) -> BTreeMap<String, Self> {
        classes.into_iter().filter_map(|raw| Some((raw.text("/metadata/name")?, Self::of(raw)))).collect()
    }

    pub(crate) fn of(raw: &Value) -> Self {
        Self {
            provisioner: raw.text("/provisioner").unwrap_or_default(),
            is_default: Meta::of(raw).annotation("storageclass.kubernetes.io/is-default-class")
                == Some("true"),
            topologies: raw.items("/allowedTopologies").to_vec(),
            expandable: raw.flag("/allowVolumeExpansion"),
            binds_late: raw.at("/volumeBindingMode") == "WaitForFirstConsumer",
            parameters: raw.text_map("/parameters"),
        }
    }
}

/// The annotation that names the CSI driver which has taken over an in-tree volume.
pub(crate) const MIGRATED_TO: &str = "pv.kubernetes.io/migrated-to";

pub(crate) const NO_PROVISIONER: &str = "kubernetes.io/no-provisioner";

/// Returns the kind of volume in words, if nothing in Kubernetes expands it. The provisioner decides for a
/// user who may not read the volume.
pub(crate) fn without_resizer(volume: Option<&Volume>, provisioner: Option<&str>) -> Option<String> {
    /// These sources have neither an expander in Kubernetes nor a CSI driver in their place.
    const SOURCES: [&str; 6] = ["nfs", "hostPath", "local", "iscsi", "fc", "cephfs"];
    if let Some(volume) = volume {
        let source = SOURCES.iter().find(|source| !volume.raw["spec"][source].is_null())?;
        return Some(match volume.meta.annotation("pv.kubernetes.io/provisioned-by") {
            Some(provisioner) => format!("the {source} volumes of {provisioner}"),
            None => format!("a static {source} volume"),
        });
    }
    // A CSI driver's name has no slash, and the built-in cloud types are migrated to CSI drivers.
    match provisioner?.split_once('/')? {
        ("kubernetes.io", "no-provisioner") => Some("a static volume".into()),
        ("kubernetes.io", _) => None,
        _ => Some(format!("the volumes of {}, which is not a CSI driver", provisioner?)),
    }
}
