//! One workload, as the cache or a fresh survey shows it.

use super::status::Status;
use crate::model::claim::Claim;
use crate::model::journal::{Original, Record};
use crate::model::kind::Kind;
use crate::model::marks;
use crate::model::meta::Meta;
use crate::model::pod::Pod;
use crate::model::set::Set;
use crate::model::survey::Survey;
use crate::model::target::Workload;

#[derive(Clone, Debug)]
pub struct Scene {
    pub workload: Workload,
    /// It may hold other workloads too.
    pub survey: Survey,
    pub original: Option<Original>,
}

/// Whose operation is unfinished.
pub enum Unfinished<'a> {
    Own(&'a Original),
    /// It was started, taken up or changed by someone else, so it is a person's to settle.
    Foreign(&'a Record),
}

impl Scene {
    pub fn set(&self) -> Option<&Set> {
        self.survey.snapshot.set_for(&self.workload)
    }

    /// The object that carries its status and its events.
    pub fn meta(&self) -> Option<&Meta> {
        let (snapshot, name) = (&self.survey.snapshot, &self.workload.target.name);
        match self.workload.target.kind {
            Kind::StatefulSet => snapshot.sets.get(name).map(|set| &set.meta),
            Kind::Pod => snapshot.pods.get(name).map(|pod| &pod.meta),
            _ => snapshot.claims.get(name).map(|claim| &claim.meta),
        }
    }

    pub fn status(&self) -> Option<Status> {
        Status::on(self.meta()?)
    }

    /// The claims that count as this workload.
    pub fn claims(&self) -> Vec<&Claim> {
        let (snapshot, target) = (&self.survey.snapshot, &self.workload.target);
        match self.set() {
            Some(set) => snapshot.members(set).iter().map(|member| member.claim).collect(),
            None if target.kind == Kind::PersistentVolumeClaim => snapshot
                .claims
                .get(&target.name)
                .into_iter()
                .filter(|c| snapshot.set_of(c).is_none())
                .collect(),
            None => Vec::new(),
        }
    }

    /// The pods that count as this workload.
    pub fn pods(&self) -> impl Iterator<Item = &Pod> {
        self.survey.snapshot.pods.values().filter(|pod| pod.counts_as() == self.workload.target)
    }

    /// Whether it has asked for anything. If not, not even its status is written.
    pub fn has_opted_in(&self) -> bool {
        let asks = |meta: &Meta| {
            [marks::SIZE, marks::WISH, marks::ALLOW].iter().any(|key| meta.annotation(key).is_some())
        };
        match self.workload.target.kind {
            Kind::PersistentVolumeClaim => {
                let mut users = self
                    .survey
                    .snapshot
                    .users(&self.workload.target.name)
                    .filter(|pod| !pod.ended)
                    .peekable();
                !self.claims().is_empty() && users.peek().is_some() && users.all(|pod| asks(&pod.meta))
            }
            _ => self.meta().is_some_and(asks) || self.pods().any(|pod| asks(&pod.meta)),
        }
    }

    pub fn unfinished(&self) -> Option<Unfinished<'_>> {
        match (&self.original, self.survey.record_of(&self.workload)) {
            (Some(original), Some(copy)) if original.is_copied_by(copy) => Some(Unfinished::Own(original)),
            (_, Some(copy)) => Some(Unfinished::Foreign(copy)),
            (original, None) => original.as_ref().map(Unfinished::Own),
        }
    }
}
