//! Works out what the `allow` annotations grant. One workload's annotation never consents for another.

use super::desired_sizes::terms;
use super::settings::{Allowance, Allowances};
use crate::k8s::claim::Claim;
use crate::k8s::cluster_state::ClusterState;
use crate::k8s::marks;
use crate::k8s::pod::Pod;
use crate::k8s::set::Set;
use crate::text::note::listing;

#[derive(Clone, Copy)]
pub(crate) struct Consent<'a> {
    pub cluster: &'a ClusterState,
    /// The most that an annotation can grant, as set by `--allow`.
    pub permitted: &'a Allowances,
}

impl Consent<'_> {
    /// Returns what a StatefulSet allows.
    /// Its pod template's annotation counts too, so that consent continues while a pod is deleted.
    pub(crate) fn of_set(self, set: &Set) -> Allowances {
        let inherited = set.pod_annotation(marks::ALLOW);
        &self.granted(set.meta.annotation(marks::ALLOW)) | &self.granted(inherited)
    }

    pub(crate) fn of_pod(self, pod: &Pod) -> Allowances {
        let own = self.granted(pod.meta.annotation(marks::ALLOW));
        let claims = self.cluster.claims_of(pod);
        let mut sets = claims.iter().filter_map(|claim| self.cluster.set_of(claim));
        match self.set_of(pod) {
            Some(set) if sets.all(|other| other.name() == set.name()) => &own | &self.of_set(set),
            None if sets.next().is_none() => own,
            _ => Allowances::new(),
        }
    }

    /// Returns what is allowed for a claim. A StatefulSet's claim needs consent from the StatefulSet or from
    /// its own pod. Any other claim needs its own consent, or that of all pods that use it.
    pub(crate) fn of_claim(self, claim: &Claim) -> Allowances {
        let users = self.cluster.live_users(claim.name());
        match self.cluster.set_of(claim) {
            Some(set) => users
                .filter(|pod| set.ordinal_of(pod.name()).is_some())
                .fold(self.of_set(set), |all, pod| &all | &self.granted(pod.meta.annotation(marks::ALLOW))),
            None => {
                &self.granted(claim.meta.annotation(marks::ALLOW))
                    | &shared(users.map(|pod| self.granted(pod.meta.annotation(marks::ALLOW))))
            }
        }
    }

    /// Returns the allowances that all of the named claims share.
    pub(crate) fn of_claims<'n>(self, names: impl IntoIterator<Item = &'n String>) -> Allowances {
        shared(names.into_iter().filter_map(|name| self.cluster.claims.get(name)).map(|c| self.of_claim(c)))
    }

    /// Finds the pod's StatefulSet by name, because a pod has no ownerReference during a swap.
    fn set_of(&self, pod: &Pod) -> Option<&Set> {
        let set = self.cluster.sets.get(pod.name().rsplit_once('-')?.0)?;
        self.cluster.pods_of(set).any(|(_, own)| own.name() == pod.name()).then_some(set)
    }

    fn granted(self, annotation: Option<&str>) -> Allowances {
        &parse(annotation.unwrap_or_default()).unwrap_or_default() & self.permitted
    }
}

fn shared(each: impl Iterator<Item = Allowances>) -> Allowances {
    each.reduce(|all, one| &all & &one).unwrap_or_default()
}

/// Parses an `allow` annotation. If any word is unknown, the whole list grants nothing.
pub(crate) fn parse(list: &str) -> Result<Allowances, String> {
    let known = |word: &str| {
        let unknown = || format!("{word:?} is not one of {}", listing(Allowance::ALL.map(Allowance::word)));
        Allowance::ALL.into_iter().find(|allowance| allowance.word() == word).ok_or_else(unknown)
    };
    terms(list).flat_map(str::split_whitespace).map(known).collect()
}
