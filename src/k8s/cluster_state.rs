//! The state of one namespace at one moment, and the relations between its objects.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

use super::claim::Claim;
use super::event::Event;
use super::grpc::is_timeout;
use super::json::{self, Json};
use super::kind::Kind;
use super::meta::{Meta, is_stateful_set};
use super::node::Node;
use super::pod::Pod;
use super::pods::Pods;
use super::quota::QuotaUse;
use super::set::{Revision, Set, Template};
use super::snapshot::Snapshot;
use super::storage::{Class, MIGRATED_TO, Volume};
use super::target::{Target, Workload};

/// A namespace's objects by name. Each kind is read separately, so one kind can be slightly ahead of another.
#[derive(Clone, Debug, Default)]
pub(crate) struct ClusterState {
    pub namespace: String,
    pub sets: BTreeMap<String, Set>,
    /// The last state of each StatefulSet whose deletion a watch reported.
    pub departed: BTreeMap<String, Set>,
    pub revisions: BTreeMap<String, Revision>,
    pub claims: BTreeMap<String, Claim>,
    pub pods: Pods,
    /// The events of type Warning. Other events are not kept.
    pub events: BTreeMap<String, Event>,
    /// The PersistentVolumes that were requested and could be read.
    pub volumes: BTreeMap<String, Volume>,

    /// For each VolumeAttachment, the name of its volume.
    pub attachments: BTreeMap<String, String>,
    /// The nodes. The map is empty unless nodes were requested and could be read.
    pub nodes: BTreeMap<String, Node>,
    pub quotas: BTreeMap<String, QuotaUse>,
    /// The VolumeSnapshots, if they were requested.
    pub snapshots: BTreeMap<String, Snapshot>,
    /// It is `None` unless every StorageClass and every PersistentVolume was read.
    pub classes: Option<BTreeMap<String, Class>>,
    /// The kinds that were asked for, and that the user may not read.
    pub unreadable: BTreeSet<Kind>,
}

/// A StatefulSet's claim, with its template and ordinal.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Member<'a> {
    pub claim: &'a Claim,
    pub template: &'a Template,
    pub ordinal: u64,
}

/// The evidence that a claim belongs to a StatefulSet, weakest first.
/// Names alone are ambiguous: `a-b` + `c` and `a` + `b-c` give the same claim name.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Ownership {
    Name,
    Ordinal,
    Labels,
    Owner,
    Pod,
}

impl ClusterState {
    pub(crate) fn new(namespace: impl Into<String>) -> Self {
        Self { namespace: namespace.into(), ..Self::default() }
    }

    pub(crate) fn insert(&mut self, kind: Kind, raw: Value) {
        let name = raw.text("/metadata/name").unwrap_or_default();
        match kind {
            Kind::StatefulSet => drop(self.sets.insert(name, Set::of(raw))),
            Kind::ControllerRevision => drop(self.revisions.insert(name, Revision::of(&raw))),
            Kind::PersistentVolumeClaim => drop(self.claims.insert(name, Claim::of(raw))),
            Kind::Pod => self.pods.insert(name, Pod::of(&raw)),
            Kind::VolumeSnapshot => drop(self.snapshots.insert(name, Snapshot::of(&raw))),
            Kind::Event => drop(self.events.insert(name, Event::of(&raw))),
            Kind::PersistentVolume => drop(self.volumes.insert(name, Volume::of(raw))),
            Kind::VolumeAttachment => drop(
                self.attachments
                    .insert(name, raw.text("/spec/source/persistentVolumeName").unwrap_or_default()),
            ),
            Kind::Node => drop(self.nodes.insert(name, Node::of(&raw))),
            Kind::ResourceQuota => drop(self.quotas.insert(name, QuotaUse::of(&raw))),
            _ => {}
        }
    }

    pub(crate) fn extend(&mut self, kind: Kind, objects: impl IntoIterator<Item = Value>) {
        for object in objects {
            self.insert(kind, object);
        }
    }

    /// Inserts an object without its raw metadata, for a cluster state that is used only in reports.
    /// The raw metadata is most of an object's memory, and only a plan needs more of it than `meta` has.
    pub(crate) fn insert_summary(&mut self, kind: Kind, raw: Value) {
        let name = raw.text("/metadata/name").unwrap_or_default();
        self.insert(kind, raw);
        let kept = match kind {
            Kind::StatefulSet => self.sets.get_mut(&name).map(|set| &mut set.raw),
            Kind::PersistentVolumeClaim => self.claims.get_mut(&name).map(|claim| &mut claim.raw),
            Kind::PersistentVolume => self.volumes.get_mut(&name).map(|volume| &mut volume.raw),
            _ => None,
        };
        if let Some(raw) = kept {
            json::remove(raw, "", &["metadata"]);
        }
    }

    /// Removes one object, or with `None` every object of the kind.
    pub(crate) fn remove(&mut self, kind: Kind, name: Option<&str>) {
        fn from<T>(objects: &mut BTreeMap<String, T>, name: Option<&str>) {
            match name {
                Some(name) => drop(objects.remove(name)),
                None => objects.clear(),
            }
        }
        match kind {
            Kind::StatefulSet => from(&mut self.sets, name),
            Kind::ControllerRevision => from(&mut self.revisions, name),
            Kind::PersistentVolumeClaim => from(&mut self.claims, name),
            Kind::Pod => from(&mut self.pods, name),
            Kind::VolumeSnapshot => from(&mut self.snapshots, name),
            Kind::Event => from(&mut self.events, name),
            Kind::PersistentVolume => from(&mut self.volumes, name),
            Kind::VolumeAttachment => from(&mut self.attachments, name),
            Kind::Node => from(&mut self.nodes, name),
            Kind::ResourceQuota => from(&mut self.quotas, name),
            _ => {}
        }
    }

    pub(crate) fn set_for(&self, workload: &Workload) -> Option<&Set> {
        self.sets.get(workload.set_name()?)
    }

    /// Returns the CSI driver or other provisioner. The claim names it too, for users who may not read volumes.
    pub(crate) fn driver_of<'a>(&'a self, claim: &'a Claim) -> Option<&'a str> {
        let of_volume = self
            .volume_of(claim)
            .and_then(|volume| volume.driver.as_deref().or(volume.meta.annotation(MIGRATED_TO)));
        of_volume.or_else(|| claim.provisioner())
    }

    pub(crate) fn volume_of(&self, claim: &Claim) -> Option<&Volume> {
        self.volumes.get(claim.volume.as_deref()?)
    }

    /// Returns the pods that refer to a claim, whether they are running or not.
    pub(crate) fn users<'a>(&'a self, claim: &'a str) -> impl Iterator<Item = &'a Pod> {
        self.pods.naming(claim)
    }

    /// Returns the pods that refer to a claim, and have not ended.
    pub(crate) fn live_users<'a>(&'a self, claim: &'a str) -> impl Iterator<Item = &'a Pod> {
        self.pods.naming(claim).filter(|pod| !pod.ended)
    }

    pub(crate) fn is_used(&self, claim: &str) -> bool {
        self.live_users(claim).next().is_some()
    }

    /// The pod's claims that exist and are not being deleted.
    pub(crate) fn claims_of(&self, pod: &Pod) -> Vec<&Claim> {
        pod.claims
            .iter()
            .filter_map(|used| self.claims.get(&used.claim))
            .filter(|claim| !claim.meta.terminating)
            .collect()
    }

    /// Returns a clause for a message if a pod other than `pod` refers to the claim.
    pub(crate) fn other_user(&self, claim: &Claim, pod: &Pod) -> Option<String> {
        let other = self.users(claim.name()).find(|other| other.meta.uid != pod.meta.uid)?;
        Some(format!("pod/{} names the claim too", other.name()))
    }

    /// Returns a clause for a message that says where the volume is attached or mounted.
    pub(crate) fn attachment_of(&self, volume: &Volume) -> Option<String> {
        let handle = volume.handle().map(|handle| format!("^{handle}"));
        let has_it = |node: &&Node| {
            handle.as_ref().is_some_and(|handle| node.volumes.iter().any(|v| v.ends_with(handle)))
        };
        let on_node =
            self.nodes.values().find(has_it).map(|node| format!("the volume is in use on {}", node.name()));
        on_node.or_else(|| {
            self.attachments
                .values()
                .any(|name| *name == volume.meta.name)
                .then(|| "the volume has a VolumeAttachment".into())
        })
    }

    /// Counts how often a provisioner has refused the claim, according to the events that still exist.
    pub(crate) fn provisioning_failures(&self, claim: &Claim) -> u64 {
        let failures =
            self.events_about(&claim.meta.uid).filter(|event| event.reason == "ProvisioningFailed");
        failures.filter(|event| !is_timeout(&event.message)).map(|event| event.count).sum()
    }

    /// Returns a pod whose kubelet will grow the claim's filesystem.
    pub(crate) fn growing_pod(&self, claim: &str) -> Option<&Pod> {
        self.pods.naming(claim).find(|pod| pod.grows(claim))
    }

    pub(crate) fn events_about<'a>(&'a self, uid: &'a str) -> impl Iterator<Item = &'a Event> {
        self.events.values().filter(move |event| event.about == uid && !event.is_conflict())
    }

    /// Returns the pods that the StatefulSet owns or would adopt, with their ordinals.
    pub(crate) fn pods_of<'a>(&'a self, set: &'a Set) -> impl Iterator<Item = (u64, &'a Pod)> {
        with_prefix(&self.pods, format!("{}-", set.name()))
            .filter(|pod| set.selects(&pod.meta.labels))
            .filter(|pod| pod.meta.controller().is_none_or(is_stateful_set))
            .filter_map(|pod| Some((set.ordinal_of(pod.name())?, pod)))
    }

    pub(crate) fn revisions_of<'a>(&'a self, set: &'a Set) -> impl Iterator<Item = &'a Revision> {
        with_prefix(&self.revisions, format!("{}-", set.name()))
            .filter(|revision| set.selects(&revision.meta.labels))
            .filter(|revision| revision.meta.controller().is_none_or(|owner| owner.name == set.name()))
    }

    /// Returns the StatefulSet's claims by template and ordinal, including claims left by a scale-down.
    pub(crate) fn members<'a>(&'a self, set: &'a Set) -> Vec<Member<'a>> {
        let mut members = Vec::new();
        for template in &set.templates {
            let start = members.len();
            for claim in with_prefix(&self.claims, format!("{}-{}-", template.name, set.name())) {
                let slot = set.slot_of(claim.name()).filter(|(slot, _)| slot.name == template.name);
                if let Some((_, ordinal)) = slot
                    && self.set_of(claim).is_some_and(|owner| owner.name() == set.name())
                {
                    members.push(Member { claim, template, ordinal });
                }
            }
            members[start..].sort_by_key(|member| member.ordinal);
        }
        members
    }

    pub(crate) fn members_of(&self, workload: &Workload) -> Vec<Member<'_>> {
        self.set_for(workload).map(|set| self.members(set)).unwrap_or_default()
    }

    pub(crate) fn claims_of_template(&self, workload: &Workload, template: &str) -> Vec<&Claim> {
        let members = self.members_of(workload).into_iter();
        members.filter(|member| member.template.name == template).map(|member| member.claim).collect()
    }

    /// Returns the pods that lack the volume of a template which is newer than they are, lowest ordinal first.
    /// The controller tries for ever to add the volume, and does nothing else meanwhile.
    pub(crate) fn pods_without<'a>(&'a self, set: &'a Set, template: &Template) -> Vec<&'a Pod> {
        let lacks = |(ordinal, pod): &(u64, &Pod)| {
            !pod.meta.terminating && !pod.names(&set.claim_name(&template.name, *ordinal))
        };
        self.pods_of(set).filter(lacks).collect::<BTreeMap<_, _>>().into_values().collect()
    }

    pub(crate) fn first_owned_claim(&self, set: &Set) -> Option<Meta> {
        self.claims
            .values()
            .find(|claim| claim.meta.owner(&set.meta.uid).is_some())
            .map(|claim| claim.meta.clone())
    }

    pub(crate) fn set_of(&self, claim: &Claim) -> Option<&Set> {
        // A claim's name is `TEMPLATE-SET-ORDINAL`, and both TEMPLATE and SET can contain dashes.
        let (stem, _) = claim.name().rsplit_once('-')?;
        let named = stem.match_indices('-').filter_map(|(dash, _)| self.sets.get(&stem[dash + 1..]));
        let owners = named.filter_map(|set| Some((self.ownership(set, claim)?, set)));
        owners.max_by_key(|(ownership, set)| (*ownership, set.name())).map(|(_, set)| set)
    }

    /// Returns the StatefulSet that has a claim of this name, or would create one.
    pub(crate) fn set_of_name(&self, claim: &str) -> Option<&Set> {
        match self.claims.get(claim) {
            Some(claim) => self.set_of(claim),
            None => self.sets.values().find(|set| set.slot_of(claim).is_some()),
        }
    }

    /// Returns the claim's workload: its StatefulSet if it has one, or else the claim itself.
    pub(crate) fn workload_of(&self, claim: &Claim) -> Workload {
        let target =
            self.set_of(claim).map_or_else(|| Target::claim(claim.name()), |set| Target::set(set.name()));
        Workload::new(&self.namespace, target)
    }

    fn ownership(&self, set: &Set, claim: &Claim) -> Option<Ownership> {
        let (_, ordinal) = set.slot_of(claim.name())?;
        let owning_set = claim.meta.owners.iter().find(|owner| is_stateful_set(owner));
        // The StatefulSet controller copies `matchLabels` onto each claim that it creates.
        let contradicts = || {
            let expected = set.raw.text_map("/spec/selector/matchLabels");
            expected.iter().any(|(key, value)| claim.meta.label(key).is_some_and(|own| own != value))
        };
        if self.pods.get(&set.pod_name(ordinal)).is_some_and(|pod| pod.names(claim.name())) {
            Some(Ownership::Pod)
        } else if let Some(owner) = owning_set {
            (owner.name == set.name()).then_some(Ownership::Owner)
        } else if set.selects(&claim.meta.labels) {
            Some(Ownership::Labels)
        } else if set.ordinals.contains(&ordinal) {
            Some(Ownership::Ordinal)
        } else {
            (!contradicts()).then_some(Ownership::Name)
        }
    }
}

/// Returns the objects whose names start with `prefix`.
pub(crate) fn with_prefix<T>(objects: &BTreeMap<String, T>, prefix: String) -> impl Iterator<Item = &T> {
    objects
        .range(prefix.clone()..)
        .take_while(move |(name, _)| name.starts_with(&prefix))
        .map(|(_, object)| object)
}
