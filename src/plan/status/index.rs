//! The diagnoses take one snapshot and scan its events, which over a whole namespace would be quadratic.
//! This cuts out the few objects that bear on one claim or pod, and adds the cluster's.

use std::collections::{HashMap, HashSet};

use crate::model::claim::Claim;
use crate::model::pod::Pod;
use crate::model::snapshot::Snapshot;
use crate::model::survey::Survey;
use crate::model::target::Target;

pub struct Index<'a> {
    snapshot: &'a Snapshot,
    cluster: &'a Snapshot,
    /// The names of events, by the UID that they are about.
    events: HashMap<&'a str, Vec<&'a String>>,
    /// What unfinished operations are stored for, and the claims that they change.
    busy: HashSet<Target>,
}

impl<'a> Index<'a> {
    pub fn new(survey: &'a Survey, cluster: &'a Snapshot) -> Self {
        let snapshot = &survey.snapshot;
        let mut index = Self { snapshot, cluster, events: HashMap::new(), busy: HashSet::new() };
        for (name, event) in &snapshot.events {
            index.events.entry(&event.about).or_default().push(name);
        }
        for record in &survey.records {
            let claims = record.journal.iter().flat_map(|journal| &journal.goal.claims);
            index.busy.extend(claims.map(|claim| Target::claim(&claim.name)).chain([record.target()]));
        }
        index
    }

    pub fn is_busy(&self, target: &Target) -> bool {
        self.busy.contains(target)
    }

    /// The claim with its volume, its pods and their events.
    pub fn around_claim(&self, claim: &Claim) -> Snapshot {
        let mut near = Snapshot::new(&self.snapshot.namespace);
        self.add_surroundings(&mut near, claim);
        for pod in self.snapshot.users(claim.name()) {
            self.add_events(&mut near, &pod.meta.uid);
            near.pods.insert(pod.meta.name.clone(), pod.clone());
        }
        near
    }

    /// The pod's claims with their volumes and events, and the nodes.
    pub fn around_pod(&self, pod: &Pod) -> Snapshot {
        let mut near = Snapshot::new(&self.snapshot.namespace);
        near.nodes.clone_from(&self.cluster.nodes);
        for claim in self.snapshot.claims_of(pod) {
            self.add_surroundings(&mut near, claim);
            near.claims.insert(claim.meta.name.clone(), claim.clone());
        }
        near
    }

    fn add_surroundings(&self, near: &mut Snapshot, claim: &Claim) {
        let volume = self.cluster.volume_of(claim);
        near.volumes.extend(volume.map(|volume| (volume.meta.name.clone(), volume.clone())));
        self.add_events(near, &claim.meta.uid);
    }

    fn add_events(&self, near: &mut Snapshot, uid: &str) {
        let names = self.events.get(uid).into_iter().flatten();
        near.events.extend(names.map(|&name| (name.clone(), self.snapshot.events[name].clone())));
    }
}
