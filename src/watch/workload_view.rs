//! A view of one workload, from the cache or from a fresh inventory.

use super::status::Status;
use crate::journal::original::Original;
use crate::journal::record::Record;
use crate::k8s::claim::Claim;
use crate::k8s::kind::Kind;
use crate::k8s::marks;
use crate::k8s::meta::Meta;
use crate::k8s::pod::Pod;
use crate::k8s::set::Set;
use crate::k8s::target::Workload;
use crate::plan::inventory::Inventory;
use crate::usage::space::Usages;

#[derive(Clone, Debug)]
pub(crate) struct WorkloadView {
    pub workload: Workload,
    /// The inventory may hold the objects of other workloads too.
    pub inventory: Inventory,
    pub original: Option<Original>,
    /// The latest figures for the claims that grow by themselves.
    pub usages: Usages,
}

/// An unfinished operation, by who owns it.
pub(crate) enum Unfinished<'a> {
    Own(&'a Original),
    /// Someone else started, resumed or changed the operation, so a person must finish it.
    Foreign(&'a Record),
}

impl WorkloadView {
    pub(crate) fn set(&self) -> Option<&Set> {
        self.inventory.cluster.set_for(&self.workload)
    }

    /// Returns the metadata of the object that gets the workload's status annotation and events.
    pub(crate) fn meta(&self) -> Option<&Meta> {
        let (cluster, name) = (&self.inventory.cluster, &self.workload.target.name);
        match self.workload.target.kind {
            Kind::StatefulSet => cluster.sets.get(name).map(|set| &set.meta),
            Kind::Pod => cluster.pods.get(name).map(|pod| &pod.meta),
            _ => cluster.claims.get(name).map(|claim| &claim.meta),
        }
    }

    pub(crate) fn status(&self) -> Option<Status> {
        Status::on(self.meta()?)
    }

    /// Returns the claims that belong to this workload.
    pub(crate) fn claims(&self) -> Vec<&Claim> {
        let (cluster, target) = (&self.inventory.cluster, &self.workload.target);
        match self.set() {
            Some(set) => cluster.members(set).iter().map(|member| member.claim).collect(),
            None if target.kind == Kind::PersistentVolumeClaim => {
                cluster.claims.get(&target.name).into_iter().filter(|c| cluster.set_of(c).is_none()).collect()
            }
            None => Vec::new(),
        }
    }

    /// Returns the pods that belong to this workload.
    pub(crate) fn pods(&self) -> impl Iterator<Item = &Pod> {
        self.inventory.cluster.pods.values().filter(|pod| pod.counts_as() == self.workload.target)
    }

    /// Returns whether the workload has opted in by annotation. If not, even its status is not written.
    pub(crate) fn has_opted_in(&self) -> bool {
        let asks = |meta: &Meta| {
            [marks::SIZE, marks::REQUESTED_SIZES, marks::REQUESTED_TEMPLATES, marks::AUTOGROW, marks::ALLOW]
                .iter()
                .any(|key| meta.annotation(key).is_some())
        };
        match self.workload.target.kind {
            Kind::PersistentVolumeClaim => {
                let mut users = self.inventory.cluster.live_users(&self.workload.target.name).peekable();
                !self.claims().is_empty()
                    && (self.meta().is_some_and(asks)
                        || users.peek().is_some() && users.all(|pod| asks(&pod.meta)))
            }
            _ => {
                self.meta().is_some_and(asks)
                    || self.pods().any(|pod| asks(&pod.meta))
                    || self.claims().iter().any(|claim| asks(&claim.meta))
            }
        }
    }

    pub(crate) fn unfinished(&self) -> Option<Unfinished<'_>> {
        match (&self.original, self.inventory.record_of(&self.workload)) {
            (Some(original), Some(copy)) if original.is_copied_by(copy) => Some(Unfinished::Own(original)),
            (_, Some(copy)) => Some(Unfinished::Foreign(copy)),
            (original, None) => original.as_ref().map(Unfinished::Own),
        }
    }
}
