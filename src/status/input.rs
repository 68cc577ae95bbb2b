//! The data that `status` reads from the cluster.

use std::collections::{BTreeMap, BTreeSet};

use k8s_openapi::jiff::Timestamp;
use serde_json::Value;

use crate::k8s::cluster_state::ClusterState;
use crate::k8s::json::Json;
use crate::k8s::storage::Class;
use crate::k8s::target::{Target, Workload};
use crate::plan::inventory::Inventory;
use crate::usage::space::Usages;

#[derive(Default)]
pub(crate) struct StatusInput {
    pub namespaces: Vec<NamespaceInput>,
    /// The PersistentVolumes and nodes, which all namespaces share.
    pub cluster_wide: ClusterState,
    /// The Leases of unfinished operations, where RBAC allows reading them.
    pub locks: BTreeMap<Workload, LeaseState>,
    /// By namespace and claim, what the kubelets have measured.
    pub usage: Usages,
    /// By the UID of a crashing pod, the end of its log, or `None` if that could not be read.
    pub logs: BTreeMap<String, Option<String>>,
    /// They are read only if a claim may need to grow. `cluster_wide.classes` also implies that all volumes were read.
    pub classes_for_growth: Option<BTreeMap<String, Class>>,
    pub not_checked: Vec<String>,
}

/// The objects that were read from one namespace.
pub(crate) struct NamespaceInput {
    pub inventory: Inventory,
    /// The StatefulSets and claims that the user selected. `None` selects all of them.
    pub chosen: Option<BTreeSet<Target>>,
}

impl NamespaceInput {
    pub(crate) fn covers(&self, target: &Target) -> bool {
        self.chosen.as_ref().is_none_or(|chosen| chosen.contains(target))
    }
}

/// Whether a workload's Lease is held, and by whom.
#[derive(Clone, Debug)]
pub(crate) enum LeaseState {
    Free,
    Taken { holder: String, renewed: Timestamp, seconds: u64 },
}

impl LeaseState {
    pub(crate) fn of(lease: &Value) -> Self {
        lease.time("/spec/renewTime").map_or(Self::Free, |renewed| Self::Taken {
            holder: lease.text("/spec/holderIdentity").unwrap_or_default(),
            renewed,
            seconds: lease.count("/spec/leaseDurationSeconds").unwrap_or(0),
        })
    }
}
