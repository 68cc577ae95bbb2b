//! The data that `status` reads from the cluster.

use std::collections::{BTreeMap, BTreeSet};

use super::gitops::SyncTroubles;
use crate::k8s::claim::Claim;
use crate::k8s::cluster_state::ClusterState;
use crate::k8s::lease::Lease;
use crate::k8s::storage::Class;
use crate::k8s::target::{Target, Workload};
use crate::plan::inventory::Inventory;
use crate::usage::space::Usages;

#[derive(Default)]
pub(crate) struct StatusInput {
    pub namespaces: Vec<NamespaceInput>,
    /// The nodes, and the PersistentVolumes that a finding may be about. All namespaces share them.
    pub cluster_wide: ClusterState,
    /// The Lease of each unfinished operation, where RBAC allows reading it. `None` means that there is no Lease.
    pub locks: BTreeMap<Workload, Option<Lease>>,
    /// What the kubelets have measured, and what crashed containers have logged.
    pub usage: Usages,
    /// They are read only if a claim may need to grow.
    pub classes_for_growth: Option<BTreeMap<String, Class>>,
    pub sync_troubles: SyncTroubles,
    pub not_checked: Vec<String>,
}

impl StatusInput {
    pub(crate) fn clusters(&self) -> impl Iterator<Item = &ClusterState> {
        self.namespaces.iter().map(|part| &part.inventory.cluster)
    }

    /// Returns the claims that get a row.
    pub(crate) fn chosen_claims(&self) -> impl Iterator<Item = (&ClusterState, &Claim)> {
        self.namespaces
            .iter()
            .flat_map(|part| part.chosen_claims().map(|claim| (&part.inventory.cluster, claim)))
    }
}

/// The objects that were read from one namespace.
pub(crate) struct NamespaceInput {
    pub inventory: Inventory,
    /// The StatefulSets and claims that the user selected. `None` selects all of them.
    pub chosen: Option<BTreeSet<Target>>,
}

impl NamespaceInput {
    pub(crate) fn chosen_claims(&self) -> impl Iterator<Item = &Claim> {
        let cluster = &self.inventory.cluster;
        cluster
            .claims
            .values()
            .filter(|claim| self.covers(&claim.target()) || self.covers(&cluster.workload_of(claim).target))
    }

    pub(crate) fn covers(&self, target: &Target) -> bool {
        self.chosen.as_ref().is_none_or(|chosen| chosen.contains(target))
    }
}
