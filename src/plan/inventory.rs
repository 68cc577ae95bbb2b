//! A planner's input: the cluster state, the unfinished operations, and the kinds that could not be read.

use std::collections::BTreeSet;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;

use super::Row;
use crate::diagnose::restart::workload_pods;
use crate::journal::Journal;
use crate::journal::record::{Record, record_name};
use crate::journal::size_request::Scope;
use crate::k8s::claim::Claim;
use crate::k8s::cluster_state::ClusterState;
use crate::k8s::kind::Kind;
use crate::k8s::size::Size;
use crate::k8s::target::{Target, Workload};

#[derive(Clone, Debug, Default)]
pub(crate) struct Inventory {
    pub cluster: ClusterState,
    pub records: Vec<Record>,
    /// The resource version at which the pods were listed.
    pub pods_version: Option<String>,
    /// The owners that journals name, with whether each exists. An owner that cannot be read is left out.
    pub owners: Vec<(OwnerReference, bool)>,
}

impl Inventory {
    /// Returns the names of the claims that a command applies to.
    pub(crate) fn claims_in(&self, workload: &Workload, scope: &Scope) -> BTreeSet<String> {
        match (scope, self.cluster.set_for(workload)) {
            (Scope::Claims(names), _) => names.clone(),
            (Scope::WholeSet, Some(set)) => {
                self.cluster.members(set).iter().map(|member| member.claim.meta.name.clone()).collect()
            }
            (Scope::WholeSet, None) => BTreeSet::new(),
        }
    }

    pub(crate) fn record_of(&self, workload: &Workload) -> Option<&Record> {
        let name = record_name(&workload.target);
        self.records.iter().find(|record| record.observed.name == name)
    }

    /// Returns the journals that can be read.
    pub(crate) fn journals(&self) -> impl Iterator<Item = &Journal> {
        self.records.iter().flat_map(|record| &record.journal)
    }

    pub(crate) fn journal_of(&self, workload: &Workload) -> Option<&Journal> {
        self.record_of(workload)?.journal.as_ref().ok()
    }

    /// Returns the workload of a claim that need not exist.
    pub(crate) fn workload_of_name(&self, claim: &str) -> Workload {
        self.workload_of(&Target::claim(claim)).unwrap_or_else(|| {
            let set = self.cluster.set_of_name(claim).map(|set| Target::set(set.name()));
            Workload::new(&self.cluster.namespace, set.unwrap_or_else(|| Target::claim(claim)))
        })
    }

    /// Returns the workload that a target belongs to. While the StatefulSet or the claim is between deletion
    /// and re-creation, a journal still names the workload.
    pub(crate) fn workload_of(&self, target: &Target) -> Option<Workload> {
        let cluster = &self.cluster;
        let of_claim = |name: &str| {
            let journals = self.records.iter().filter_map(|record| record.journal.as_ref().ok());
            let recorded =
                journals.filter(|j| j.goal.claim(name).is_some()).map(|j| j.workload.clone()).next();
            recorded.or_else(|| cluster.claims.get(name).map(|claim: &Claim| cluster.workload_of(claim)))
        };
        let itself = Workload::new(&cluster.namespace, target.clone());
        match target.kind {
            Kind::StatefulSet | Kind::PersistentVolumeClaim if self.record_of(&itself).is_some() => {
                Some(itself)
            }
            Kind::StatefulSet => cluster.sets.contains_key(&target.name).then_some(itself),
            Kind::PersistentVolumeClaim => of_claim(&target.name),
            Kind::Pod => cluster.pods.get(&target.name)?.claims.iter().find_map(|used| of_claim(&used.claim)),
            Kind::ConfigMap => {
                let record = self.records.iter().find(|record| record.observed.name == target.name)?;
                Some(Workload::new(&cluster.namespace, record.target()))
            }
            _ => None,
        }
    }
}

impl Row {
    /// The claim need not exist.
    pub(crate) fn of(
        cluster: &ClusterState,
        claim: &str,
        new_size: Option<Size>,
        note: impl Into<String>,
    ) -> Self {
        Self {
            claim: claim.to_owned(),
            pod: workload_pods(cluster, claim).next().map(|pod| pod.meta.name.clone()),
            capacity: cluster.claims.get(claim).filter(|claim| claim.bound).map(|claim| claim.capacity),
            new_size,
            note: note.into(),
        }
    }
}
