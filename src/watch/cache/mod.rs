//! Caches the watched objects of every namespace, and finds the workloads that a change affects.

mod slim;

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

use super::workload_view::WorkloadView;
use crate::client::usage::{UsageQuery, UsageReading};
use crate::diagnose::full_disk;
use crate::journal::original::Original;
use crate::journal::record::Record;
use crate::k8s::body::Body;
use crate::k8s::claim::Claim;
use crate::k8s::cluster_state::ClusterState;
use crate::k8s::event::{PodEvent, involved_name};
use crate::k8s::kind::Kind;
use crate::k8s::marks;
use crate::k8s::meta::Meta;
use crate::k8s::pod::Pod;
use crate::k8s::target::{Target, Workload};
use crate::plan::inventory::Inventory;
use crate::usage::crash_log::crash_key;
use crate::usage::space::{Space, Usages};

/// The kind of object that one watch follows.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum WatchedKind {
    Of(Kind),
    /// The journals in the workloads' own namespaces.
    Copies,
    Originals,
}

#[derive(Default)]
pub(crate) struct Cache {
    namespaces: BTreeMap<String, Inventory>,
    originals: BTreeMap<Workload, Original>,
    usages: Usages,
}

impl Cache {
    /// Stores the object, or removes it if `is_gone` is true.
    pub(crate) fn apply(&mut self, watched: WatchedKind, object: Value, is_gone: bool) {
        let [namespace, name] = place(&object);
        if watched == WatchedKind::Originals {
            let original = Original::of(&object);
            self.originals.remove(&original.workload);
            return self.originals.extend((!is_gone).then(|| (original.workload.clone(), original)));
        }
        let inventory = self.namespaces.entry(namespace).or_insert_with_key(|namespace| Inventory {
            cluster: ClusterState::new(namespace),
            ..Inventory::default()
        });
        match watched {
            WatchedKind::Of(kind) if is_gone => inventory.cluster.remove(kind, Some(&name)),
            WatchedKind::Of(kind) => slim::insert(&mut inventory.cluster, kind, &name, object),
            _ => {
                inventory.records.retain(|record| record.observed.name != name);
                inventory.records.extend((!is_gone).then(|| Record::of(&object)));
            }
        }
    }

    pub(crate) fn clusters(&self) -> impl Iterator<Item = &ClusterState> {
        self.namespaces.values().map(|inventory| &inventory.cluster)
    }

    /// Drops the cached objects that a fresh list did not return.
    pub(crate) fn keep_only(&mut self, watched: WatchedKind, listed: &BTreeSet<[String; 2]>) {
        if watched == WatchedKind::Originals {
            return self
                .originals
                .retain(|_, kept| listed.iter().any(|[_, name]| *name == kept.record.observed.name));
        }
        for (namespace, Inventory { cluster, records, .. }) in &mut self.namespaces {
            let is_listed = |name: &String| listed.contains(&[namespace.clone(), name.clone()]);
            match watched {
                WatchedKind::Of(Kind::StatefulSet) => cluster.sets.retain(|name, _| is_listed(name)),
                WatchedKind::Of(Kind::PersistentVolumeClaim) => {
                    cluster.claims.retain(|name, _| is_listed(name))
                }
                WatchedKind::Of(Kind::Pod) => cluster.pods.retain(|name, _| is_listed(name)),
                WatchedKind::Of(_) => cluster.events.retain(|name, _| is_listed(name)),
                _ => records.retain(|record| is_listed(&record.observed.name)),
            }
        }
    }

    /// Drops the namespaces that have no cached objects left.
    pub(crate) fn tidy(&mut self) {
        self.namespaces.retain(|_, Inventory { cluster: it, records, .. }| {
            it.sets.len() + it.claims.len() + it.pods.len() + it.events.len() + records.len() > 0
        });
    }

    /// Returns the workloads that the object affects, according to the cache.
    /// Call it before and after a change.
    pub(crate) fn concerned(&self, watched: WatchedKind, object: &Value) -> Vec<Workload> {
        let [namespace, name] = place(object);
        let target = match watched {
            WatchedKind::Originals => return vec![Original::of(object).workload],
            WatchedKind::Copies => return vec![Workload::new(namespace, Record::of(object).target())],
            WatchedKind::Of(Kind::Event) => {
                let kind =
                    if PodEvent::of(object).is_some() { Kind::Pod } else { Kind::PersistentVolumeClaim };
                Target::new(kind, involved_name(object))
            }
            WatchedKind::Of(kind) => Target::new(kind, name),
        };
        let Some(Inventory { cluster, .. }) = self.namespaces.get(&namespace) else { return Vec::new() };
        let of_claim = |name: &str| cluster.claims.get(name).map(|claim| cluster.workload_of(claim));
        let of_pod = |pod: &Pod| Workload::new(&namespace, pod.counts_as());
        match (target.kind, cluster.pods.get(&target.name)) {
            (Kind::StatefulSet, _) => {
                // While the StatefulSet is deleted, its claims count as separate workloads.
                let members = cluster.sets.get(&target.name).into_iter().flat_map(|set| cluster.members(set));
                let claims = members.map(|member| member.claim.target());
                claims.chain([target.clone()]).map(|target| Workload::new(&namespace, target)).collect()
            }
            (Kind::Pod, Some(pod)) => {
                pod.claims.iter().filter_map(|used| of_claim(&used.claim)).chain([of_pod(pod)]).collect()
            }
            (Kind::Pod, None) => Vec::new(),
            _ => cluster.users(&target.name).map(of_pod).chain(of_claim(&target.name)).collect(),
        }
    }

    pub(crate) fn workloads(&self) -> BTreeSet<Workload> {
        let mut all: BTreeSet<_> = self.originals.keys().cloned().collect();
        for (namespace, Inventory { cluster, records, .. }) in &self.namespaces {
            let targets =
                cluster.sets.keys().map(Target::set).chain(cluster.pods.values().map(Pod::counts_as));
            all.extend(
                targets
                    .chain(records.iter().map(Record::target))
                    .map(|target| Workload::new(namespace, target)),
            );
            all.extend(cluster.claims.values().map(|claim| cluster.workload_of(claim)));
        }
        all
    }

    /// Returns each claim that grows by itself, with its namespace's objects.
    fn autogrown(&self) -> impl Iterator<Item = (&ClusterState, &Claim)> {
        self.namespaces.values().flat_map(|Inventory { cluster, .. }| {
            let asks = |meta: &Meta| meta.annotation(marks::AUTOGROW).is_some();
            let members = cluster
                .sets
                .values()
                .filter(move |set| asks(&set.meta))
                .flat_map(|set| cluster.members(set))
                .map(|member| member.claim);
            members
                .chain(cluster.claims.values().filter(move |claim| asks(&claim.meta)))
                .map(move |claim| (cluster, claim))
        })
    }

    pub(crate) fn usage_query(&self) -> UsageQuery {
        UsageQuery::of(self.autogrown())
    }

    /// Keeps the figures that matter, and returns the workloads whose figures have changed.
    pub(crate) fn note_usages(&mut self, reading: &UsageReading) -> BTreeSet<Workload> {
        let mut kept = Usages { logs: reading.usages.logs.clone(), ..Usages::new() };
        let mut concerned = BTreeSet::new();
        for (cluster, claim) in self.autogrown() {
            let (namespace, name) = (&cluster.namespace, claim.name());
            let mut space = reading.usages.of(namespace, name);
            // While the source is down, a volume that was full must not look healthy.
            if space.is_none() && reading.not_read.is_some() {
                space = self.usages.of(namespace, name).map(|space| Space { is_left_over: true, ..space });
            }
            kept.spaces.extend(space.map(|space| ((namespace.clone(), name.to_owned()), space)));
            let gist = |usages: &Usages| {
                let figure = usages.of(namespace, name).map(|space| {
                    (space.fullest_percent(), space.capacity_bytes, space.trust(claim), space.is_left_over)
                });
                let crash = full_disk::diagnose(cluster, claim, usages);
                (figure, crash.map(|crash| crash.cause))
            };
            if gist(&kept) != gist(&self.usages) {
                concerned.insert(cluster.workload_of(claim));
            }
        }
        self.usages = kept;
        concerned
    }

    /// Returns whether the cache has an object or a journal for the workload.
    pub(crate) fn has(&self, workload: &Workload) -> bool {
        let has_it = |inventory: &Inventory| {
            let (cluster, Target { kind, name }) = (&inventory.cluster, &workload.target);
            inventory.record_of(workload).is_some()
                || match kind {
                    Kind::StatefulSet => cluster.sets.contains_key(name),
                    Kind::Pod => cluster.pods.get(name).is_some_and(|pod| pod.counts_as() == workload.target),
                    _ => cluster.claims.get(name).is_some_and(|claim| cluster.set_of(claim).is_none()),
                }
        };
        self.originals.contains_key(workload) || self.namespaces.get(&workload.namespace).is_some_and(has_it)
    }

    /// Returns a copy of only the objects that affect the workload.
    pub(crate) fn view(&self, workload: &Workload) -> WorkloadView {
        let mut inventory =
            Inventory { cluster: ClusterState::new(&workload.namespace), ..Inventory::default() };
        if let Some(whole) = self.namespaces.get(&workload.namespace) {
            inventory.records.extend(whole.record_of(workload).cloned());
            copy_workload(&whole.cluster, workload, &mut inventory.cluster);
        }
        let mut usages = Usages::new();
        for claim in inventory.cluster.claims.keys() {
            let key = (workload.namespace.clone(), claim.clone());
            usages.spaces.extend(self.usages.spaces.get(&key).map(|space| (key, *space)));
        }
        for key in inventory.cluster.pods.values().map(crash_key) {
            usages.logs.extend(self.usages.logs.get(&key).map(|log| (key, log.clone())));
        }
        WorkloadView {
            usages,
            workload: workload.clone(),
            inventory,
            original: self.originals.get(workload).cloned(),
        }
    }
}

/// Copies the workload's claims and pods, the pods that use those claims, all claims of those pods, and the
/// related StatefulSets and events.
fn copy_workload(whole: &ClusterState, workload: &Workload, part: &mut ClusterState) {
    let (set, target) = (whole.set_for(workload), &workload.target);
    let members = set.into_iter().flat_map(|set| whole.members(set));
    let mut claims: BTreeSet<&str> = members.map(|member| member.claim.name()).collect();
    claims.extend((target.kind == Kind::PersistentVolumeClaim).then_some(target.name.as_str()));
    let own = set.into_iter().flat_map(|set| whole.pods_of(set)).map(|(_, pod)| pod);
    let own = own.chain(if target.kind == Kind::Pod { whole.pods.get(&target.name) } else { None });
    let pods: Vec<&Pod> = own.chain(claims.iter().flat_map(|claim| whole.users(claim))).collect();
    claims.extend(pods.iter().flat_map(|pod| &pod.claims).map(|used| used.claim.as_str()));
    let claims: Vec<_> = claims.into_iter().filter_map(|name| whole.claims.get(name)).collect();

    for set in claims.iter().filter_map(|claim| whole.set_of(claim)).chain(set) {
        part.sets.entry(set.meta.name.clone()).or_insert_with(|| set.clone());
    }
    let uids: BTreeSet<_> =
        claims.iter().map(|claim| &claim.meta.uid).chain(pods.iter().map(|pod| &pod.meta.uid)).collect();
    let events = whole.events.iter().filter(|(_, event)| uids.contains(&event.about));
    part.events.extend(events.map(|(name, event)| (name.clone(), event.clone())));
    part.claims.extend(claims.into_iter().map(|claim| (claim.meta.name.clone(), claim.clone())));
    part.pods.extend(pods.into_iter().map(|pod| (pod.meta.name.clone(), pod.clone())));
}

/// Returns the object's namespace and name.
pub(crate) fn place(object: &Value) -> [String; 2] {
    [object.object_namespace(), object.object_name()].map(Option::unwrap_or_default)
}

#[cfg(test)]
mod tests;
