//! What the watches have shown of every namespace, and which workloads a change concerns.

mod slim;

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

use super::scene::Scene;
use crate::model::journal::{Original, Record};
use crate::model::json::Json;
use crate::model::kind::Kind;
use crate::model::pod::Pod;
use crate::model::snapshot::Snapshot;
use crate::model::survey::Survey;
use crate::model::target::{Target, Workload};

/// One watch.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Feed {
    Of(Kind),
    /// The journals beside workloads.
    Copies,
    Originals,
}

#[derive(Default)]
pub struct Cache {
    namespaces: BTreeMap<String, Survey>,
    originals: BTreeMap<Workload, Original>,
}

impl Cache {
    /// Stores the object, or with `is_gone` removes it.
    pub fn apply(&mut self, feed: Feed, object: Value, is_gone: bool) {
        let [namespace, name] = place(&object);
        if feed == Feed::Originals {
            let original = Original::of(&object);
            self.originals.remove(&original.workload);
            return self.originals.extend((!is_gone).then(|| (original.workload.clone(), original)));
        }
        let survey = self.namespaces.entry(namespace).or_insert_with_key(|namespace| Survey {
            snapshot: Snapshot::new(namespace),
            ..Survey::default()
        });
        match feed {
            Feed::Of(kind) if is_gone => survey.snapshot.remove(kind, Some(&name)),
            Feed::Of(kind) => slim::insert(&mut survey.snapshot, kind, &name, object),
            _ => {
                survey.records.retain(|record| record.seen.name != name);
                survey.records.extend((!is_gone).then(|| Record::of(&object)));
            }
        }
    }

    /// After a fresh list, drops what it no longer had.
    pub fn keep_only(&mut self, feed: Feed, listed: &BTreeSet<[String; 2]>) {
        if feed == Feed::Originals {
            return self
                .originals
                .retain(|_, kept| listed.iter().any(|[_, name]| *name == kept.record.seen.name));
        }
        for (namespace, Survey { snapshot, records, .. }) in &mut self.namespaces {
            let is_listed = |name: &String| listed.contains(&[namespace.clone(), name.clone()]);
            match feed {
                Feed::Of(Kind::StatefulSet) => snapshot.sets.retain(|name, _| is_listed(name)),
                Feed::Of(Kind::PersistentVolumeClaim) => snapshot.claims.retain(|name, _| is_listed(name)),
                Feed::Of(Kind::Pod) => snapshot.pods.retain(|name, _| is_listed(name)),
                Feed::Of(_) => snapshot.events.retain(|name, _| is_listed(name)),
                _ => records.retain(|record| is_listed(&record.seen.name)),
            }
        }
    }

    /// Forgets the namespaces in which nothing is left.
    pub fn tidy(&mut self) {
        self.namespaces.retain(|_, Survey { snapshot: it, records, .. }| {
            it.sets.len() + it.claims.len() + it.pods.len() + it.events.len() + records.len() > 0
        });
    }

    /// The workloads that this object bears on, as the cache stands. Ask before a change, and after.
    pub fn concerned(&self, feed: Feed, object: &Value) -> Vec<Workload> {
        let [namespace, name] = place(object);
        let target = match feed {
            Feed::Originals => return vec![Original::of(object).workload],
            Feed::Copies => return vec![Workload::new(namespace, Record::of(object).target())],
            Feed::Of(Kind::Event) => {
                let kind = if object.at("/involvedObject/kind") == "Pod" {
                    Kind::Pod
                } else {
                    Kind::PersistentVolumeClaim
                };
                Target::new(kind, object.text("/involvedObject/name").unwrap_or_default())
            }
            Feed::Of(kind) => Target::new(kind, name),
        };
        let Some(Survey { snapshot, .. }) = self.namespaces.get(&namespace) else { return Vec::new() };
        let of_claim = |name: &str| snapshot.claims.get(name).map(|claim| snapshot.workload_of(claim));
        let of_pod = |pod: &Pod| Workload::new(&namespace, pod.counts_as());
        match (target.kind, snapshot.pods.get(&target.name)) {
            (Kind::StatefulSet, _) => {
                // Its claims count as workloads of their own while it is away.
                let members =
                    snapshot.sets.get(&target.name).into_iter().flat_map(|set| snapshot.members(set));
                let claims = members.map(|member| Target::claim(member.claim.name()));
                claims.chain([target.clone()]).map(|target| Workload::new(&namespace, target)).collect()
            }
            (Kind::Pod, Some(pod)) => {
                pod.claims.iter().filter_map(|used| of_claim(&used.claim)).chain([of_pod(pod)]).collect()
            }
            (Kind::Pod, None) => Vec::new(),
            _ => snapshot.users(&target.name).map(of_pod).chain(of_claim(&target.name)).collect(),
        }
    }

    pub fn workloads(&self) -> BTreeSet<Workload> {
        let mut all: BTreeSet<_> = self.originals.keys().cloned().collect();
        for (namespace, Survey { snapshot, records, .. }) in &self.namespaces {
            let targets =
                snapshot.sets.keys().map(Target::set).chain(snapshot.pods.values().map(Pod::counts_as));
            all.extend(
                targets
                    .chain(records.iter().map(Record::target))
                    .map(|target| Workload::new(namespace, target)),
            );
            all.extend(snapshot.claims.values().map(|claim| snapshot.workload_of(claim)));
        }
        all
    }

    /// Whether there is anything to look at under this name.
    pub fn has(&self, workload: &Workload) -> bool {
        let has_it = |survey: &Survey| {
            let (snapshot, Target { kind, name }) = (&survey.snapshot, &workload.target);
            survey.record_of(workload).is_some()
                || match kind {
                    Kind::StatefulSet => snapshot.sets.contains_key(name),
                    Kind::Pod => {
                        snapshot.pods.get(name).is_some_and(|pod| pod.counts_as() == workload.target)
                    }
                    _ => snapshot.claims.get(name).is_some_and(|claim| snapshot.set_of(claim).is_none()),
                }
        };
        self.originals.contains_key(workload) || self.namespaces.get(&workload.namespace).is_some_and(has_it)
    }

    /// A copy of just what bears on the workload.
    pub fn scene(&self, workload: &Workload) -> Scene {
        let mut survey = Survey { snapshot: Snapshot::new(&workload.namespace), ..Survey::default() };
        if let Some(whole) = self.namespaces.get(&workload.namespace) {
            survey.records.extend(whole.record_of(workload).cloned());
            cut_out(&whole.snapshot, workload, &mut survey.snapshot);
        }
        Scene { workload: workload.clone(), survey, original: self.originals.get(workload).cloned() }
    }
}

/// The workload's claims, the pods around them, all of those pods' claims, and their sets and events.
fn cut_out(whole: &Snapshot, workload: &Workload, part: &mut Snapshot) {
    let (set, target) = (whole.set_for(workload), &workload.target);
    let members = set.into_iter().flat_map(|set| whole.members(set));
    let mut claims: BTreeSet<&str> = members.map(|member| member.claim.name()).collect();
    claims.extend((target.kind == Kind::PersistentVolumeClaim).then_some(target.name.as_str()));
    let own = set.into_iter().flat_map(|set| whole.pods_of(set)).map(|(_, pod)| pod);
    let own = own.chain(whole.pods.get(&target.name).filter(|_| target.kind == Kind::Pod));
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

/// Its namespace and its name.
pub fn place(object: &Value) -> [String; 2] {
    ["/metadata/namespace", "/metadata/name"].map(|at| object.text(at).unwrap_or_default())
}

#[cfg(test)]
mod tests;
