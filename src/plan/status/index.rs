//! The diagnoses scan the snapshot that they are given, which over a whole namespace would be
//! quadratic. This cuts out the few objects that bear on one claim or pod.

use std::collections::{HashMap, HashSet};

use crate::model::claim::Claim;
use crate::model::pod::Pod;
use crate::model::set::Set;
use crate::model::snapshot::Snapshot;
use crate::model::survey::Survey;
use crate::model::target::Target;

pub struct Index<'a> {
    snapshot: &'a Snapshot,
    cluster: &'a Snapshot,
    /// By the name of the claim.
    users: HashMap<&'a str, Vec<&'a Pod>>,
    /// The names of events, by the UID that they are about.
    events: HashMap<&'a str, Vec<&'a String>>,
    /// By `TEMPLATE-SET`, which is a claim's name without its ordinal.
    sets: HashMap<String, Vec<&'a Set>>,
    /// What unfinished operations are stored for, and the claims that they change.
    busy: HashSet<Target>,
}

impl<'a> Index<'a> {
    pub fn new(survey: &'a Survey, cluster: &'a Snapshot) -> Self {
        let snapshot = &survey.snapshot;
        let (users, events, sets, busy) = Default::default();
        let mut index = Self { snapshot, cluster, users, events, sets, busy };
        for pod in snapshot.pods.values() {
            pod.claims.iter().for_each(|used| index.users.entry(&used.claim).or_default().push(pod));
        }
        for (name, event) in &snapshot.events {
            index.events.entry(&event.about).or_default().push(name);
        }
        for set in snapshot.sets.values() {
            for template in &set.templates {
                index.sets.entry(format!("{}-{}", template.name, set.name())).or_default().push(set);
            }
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

    /// The claim with its volume, its pods, their events, and the sets that it might belong to.
    pub fn around_claim(&self, claim: &Claim) -> Snapshot {
        let mut near = Snapshot::new(&self.snapshot.namespace);
        self.add_surroundings(&mut near, claim);
        for &pod in self.users.get(claim.name()).into_iter().flatten() {
            self.add_events(&mut near, &pod.meta.uid);
            near.pods.insert(pod.meta.name.clone(), pod.clone());
        }
        let sets = claim.name().rsplit_once('-').and_then(|(stem, _)| self.sets.get(stem));
        near.sets.extend(sets.into_iter().flatten().map(|&set| (set.meta.name.clone(), set.clone())));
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
