//! Builds a small cluster state for one claim or pod, from its related namespaced and cluster-wide objects.
//! A diagnosis scans every event in the state it is given, which over a whole namespace would be quadratic.

use std::collections::{HashMap, HashSet};

use crate::journal::Journal;
use crate::k8s::binding::Phase;
use crate::k8s::claim::{Claim, Sharing};
use crate::k8s::cluster_state::ClusterState;
use crate::k8s::event::Event;
use crate::k8s::pod::Pod;
use crate::k8s::storage::Volume;
use crate::k8s::target::Target;
use crate::plan::inventory::Inventory;

pub(crate) struct Index<'a> {
    cluster: &'a ClusterState,
    cluster_wide: &'a ClusterState,
    /// The names of events, by the UID of the involved object.
    events: HashMap<&'a str, Vec<&'a String>>,
    /// The workloads that have an unfinished operation, and the claims that those operations change.
    busy: HashSet<Target>,
    /// The claims that an operation may have deleted just now, to create them again.
    midway: HashSet<&'a str>,
    /// The volumes that an unbound claim could bind.
    available: Vec<&'a Volume>,
}

impl<'a> Index<'a> {
    pub(crate) fn new(inventory: &'a Inventory, cluster_wide: &'a ClusterState) -> Self {
        let cluster = &inventory.cluster;
        let mut index = Self {
            cluster,
            cluster_wide,
            events: HashMap::new(),
            busy: HashSet::new(),
            midway: HashSet::new(),
            available: Vec::new(),
        };
        if cluster.claims.values().any(|claim| !claim.bound) {
            index
                .available
                .extend(cluster_wide.volumes.values().filter(|volume| volume.phase() == Phase::Available));
        }
        for (name, event) in &cluster.events {
            index.events.entry(&event.about).or_default().push(name);
        }
        for record in &inventory.records {
            let claims = record.journal.iter().flat_map(|journal| &journal.goal.claims);
            index.busy.extend(claims.map(|claim| Target::claim(&claim.name)).chain([record.target()]));
            if let Ok(Journal { progress, .. }) = &record.journal {
                index.midway.extend(progress.pod_stop.iter().flat_map(|pod_stop| pod_stop.claims()));
                index.midway.extend(progress.releasing.iter().map(|release| release.mark.claim.as_str()));
            }
        }
        index
    }

    pub(crate) fn events_about(&self, uid: &str) -> impl Iterator<Item = &'a Event> {
        let names = self.events.get(uid).into_iter().flatten();
        names.map(|name| &self.cluster.events[*name]).filter(|event| !event.is_conflict())
    }

    pub(crate) fn is_busy(&self, target: &Target) -> bool {
        self.busy.contains(target)
    }

    pub(crate) fn is_midway(&self, claim: &str) -> bool {
        self.midway.contains(claim)
    }

    /// Returns a cluster state with the claim's volume, its pods, and the events of the claim and the pods.
    pub(crate) fn around_claim(&self, claim: &Claim) -> ClusterState {
        let mut near = ClusterState::new(&self.cluster.namespace);
        self.add_related_objects(&mut near, claim);
        for pod in self.cluster.users(claim.name()) {
            self.add_events(&mut near, &pod.meta.uid);
            near.pods.insert(pod.meta.name.clone(), pod.clone());
        }
        near
    }

    /// Returns a cluster state with all that the pod may wait for: its claims and their volumes, the pods that
    /// could keep those from it, and all nodes.
    pub(crate) fn around_pod(&self, pod: &Pod) -> ClusterState {
        let mut near = ClusterState::new(&self.cluster.namespace);
        near.nodes.clone_from(&self.cluster_wide.nodes);
        self.add_events(&mut near, &pod.meta.uid);
        near.sets.extend(
            pod.set_name()
                .and_then(|set| self.cluster.sets.get(set))
                .map(|set| (set.meta.name.clone(), set.clone())),
        );
        let mut pods = vec![pod];
        for used in &pod.claims {
            match self.cluster.claims.get(&used.claim) {
                Some(claim) if claim.sharing == Sharing::ManyNodes && !claim.meta.terminating => {}
                Some(claim) => pods.extend(self.cluster.users(claim.name())),
                None => {
                    let volumes = self.cluster_wide.volumes.iter();
                    let earlier = volumes
                        .filter(|(_, volume)| volume.is_reserved_for(&self.cluster.namespace, &used.claim));
                    near.volumes.extend(earlier.map(|(name, volume)| (name.clone(), volume.clone())));
                }
            }
        }
        for pod in pods {
            near.pods.insert(pod.meta.name.clone(), pod.clone());
            for claim in pod.claims.iter().filter_map(|used| self.cluster.claims.get(&used.claim)) {
                if near.claims.insert(claim.meta.name.clone(), claim.clone()).is_none() {
                    self.add_related_objects(&mut near, claim);
                }
            }
        }
        near
    }

    fn add_related_objects(&self, near: &mut ClusterState, claim: &Claim) {
        let volume = self.cluster_wide.volume_of(claim);
        near.volumes.extend(volume.map(|volume| (volume.meta.name.clone(), volume.clone())));
        self.add_events(near, &claim.meta.uid);
        if claim.capacity < claim.request || !claim.bound {
            near.sets.extend(self.cluster.set_of(claim).map(|set| (set.meta.name.clone(), set.clone())));
        }
        if !claim.bound {
            near.classes.clone_from(&self.cluster_wide.classes);
            near.volumes
                .extend(self.available.iter().map(|&volume| (volume.meta.name.clone(), volume.clone())));
        }
    }

    fn add_events(&self, near: &mut ClusterState, uid: &str) {
        let names = self.events.get(uid).into_iter().flatten();
        near.events.extend(names.map(|&name| (name.clone(), self.cluster.events[name].clone())));
    }
}
