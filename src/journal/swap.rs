//! The state that the journal keeps while a StatefulSet is re-created around its pods.

use std::collections::BTreeMap;
use std::fmt;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::k8s::body::{Body, owned_spec};
use crate::k8s::cluster_state::ClusterState;
use crate::k8s::json::{self};
use crate::k8s::kind::{Kind, Resource};
use crate::k8s::marks;
use crate::k8s::meta::Meta;
use crate::k8s::set::{RETENTION, Set, retain_all};
use crate::k8s::set_edit::SetChange;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Swap {
    /// The UID of the StatefulSet that is being replaced.
    pub uid: String,
    /// The StatefulSet's retention policy and `managedFields` before the first write.
    pub retention: Value,
    pub managed_fields: Vec<Value>,
    pub dependents: Vec<Dependent>,
    /// Pod UIDs by name, to verify that no pod was replaced.
    pub pods: BTreeMap<String, String>,
    /// The saved StatefulSet, which is written to the journal before the delete is sent.
    #[serde(rename = "blueprint")]
    pub saved_set: Option<SavedStatefulSet>,
    /// This operation is known to have deleted the StatefulSet.
    pub deleted: bool,
    /// The UID of the StatefulSet that became the owner of the dependents.
    pub handed_to: Option<String>,
}

/// An object that the StatefulSet owns.
/// Pods and revisions are excluded, because a new set adopts them itself.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Dependent {
    #[serde(flatten)]
    pub resource: Resource,
    pub name: String,
    pub uid: String,
    pub reference: OwnerReference,
}

impl Dependent {
    pub(crate) fn of(resource: &Resource, meta: &Meta, owner: &Set) -> Option<Self> {
        let reference = meta.owner(&owner.meta.uid)?.clone();
        Some(Self { resource: resource.clone(), name: meta.name.clone(), uid: meta.uid.clone(), reference })
    }

    pub(crate) fn claims<'a>(cluster: &'a ClusterState, owner: &'a Set) -> impl Iterator<Item = Self> {
        let resource = Resource::from(Kind::PersistentVolumeClaim);
        cluster.claims.values().filter_map(move |claim| Self::of(&resource, &claim.meta, owner))
    }

    pub(crate) fn is_claim(&self) -> bool {
        self.resource == Kind::PersistentVolumeClaim.into()
    }
}

impl fmt::Display for Dependent {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.resource, self.name)
    }
}

/// The last state of the StatefulSet before its deletion.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct SavedStatefulSet {
    pub set: Value,
    pub managed_fields: Vec<Value>,
    /// During a rollout, the pod template of the pods that are not yet updated.
    pub current_template: Option<Value>,
}

impl Swap {
    pub(crate) fn begin(cluster: &ClusterState, set: &Set) -> Self {
        Self {
            uid: set.meta.uid.clone(),
            retention: set.retention().clone(),
            managed_fields: set.raw.managed_fields().to_vec(),
            dependents: Dependent::claims(cluster, set).collect(),
            pods: cluster
                .pods_of(set)
                .map(|(_, pod)| (pod.meta.name.clone(), pod.meta.uid.clone()))
                .collect(),
            saved_set: None,
            deleted: false,
            handed_to: None,
        }
    }

    /// Returns the set's `managedFields`, with every field that this tool took given back to its owner.
    pub(crate) fn field_owners(&self, set: &Set) -> Vec<Value> {
        let (ours, mut entries): (Vec<Value>, Vec<Value>) =
            set.raw.managed_fields().iter().cloned().partition(marks::is_own_entry);
        let taken = ours.iter().filter_map(|entry| owned_spec(entry).as_object()).flat_map(|f| f.keys());
        for field in taken {
            for before in &self.managed_fields {
                let Some(owned) = owned_spec(before).get(field) else { continue };
                match entries.iter_mut().find(|entry| same_manager(entry, before)) {
                    Some(entry) => json::put(entry, &["fieldsV1", "f:spec", field], owned.clone()),
                    None => entries.push(before.clone()),
                }
            }
        }
        entries.retain(|entry| entry["subresource"] != "status");
        entries
    }
}

pub(crate) fn same_manager(a: &Value, b: &Value) -> bool {
    ["manager", "operation", "subresource"].iter().all(|key| a[key] == b[key])
}

impl SavedStatefulSet {
    pub(crate) fn capture(cluster: &ClusterState, set: &Set, managed_fields: Vec<Value>) -> Self {
        let behind = set.current_revision().filter(|current| Some(*current) != set.update_revision());
        // Under OnDelete the status can name a revision that every pod left long ago.
        let in_use = |name: &&str| {
            !set.updates_on_delete() || cluster.pods_of(set).any(|(_, pod)| pod.revision() == Some(name))
        };
        let current = behind.filter(in_use).and_then(|name| cluster.revisions.get(name));
        Self {
            set: set.raw.creatable(),
            managed_fields,
            current_template: current.map(|revision| revision.template.clone()),
        }
    }

    /// Returns the StatefulSet as it is first created. This interim set cannot restart a pod or delete a
    /// claim, whatever admission does to it. A new set takes its first pod template as the current revision,
    /// so during a rollout the interim set has the old template.
    pub(crate) fn interim(&self, operation: &str, change: &SetChange) -> Value {
        let saved = Set::of(self.set.clone());
        let mut body = self.set.creatable();
        body.annotate(marks::OPERATION, operation);
        for (field, value) in change.spec_of(&saved).as_object().into_iter().flatten() {
            body.set_spec(field, value.clone());
        }
        body.set_spec("updateStrategy", json!({"type": "OnDelete"}));
        if let Some(template) = &self.current_template {
            body.set_spec("template", template.clone());
        }
        if let Some(edit) = change.edit {
            let template = edit.pod_template(body.pod_template());
            body.set_spec("template", template);
        }
        if saved.deletes_claims() {
            body.set_spec(RETENTION, retain_all());
        }
        body
    }

    /// Whether each pod template in the saved StatefulSet matches a ControllerRevision that the old set left.
    /// Someone who can only write ConfigMaps cannot forge those revisions.
    pub(crate) fn matches_revisions(&self, cluster: &ClusterState, heir: Option<&Set>) -> bool {
        let saved = Set::of(self.set.clone());
        let left: Vec<_> = cluster
            .revisions_of(&saved)
            .filter(|revision| {
                revision.meta.controller().is_none_or(|o| heir.is_some_and(|set| set.meta.uid == o.uid))
            })
            .collect();
        let mut templates = [self.set.pod_template()].into_iter().chain(&self.current_template);
        templates.all(|wanted| left.iter().any(|had| json::differences("", &had.template, wanted).is_empty()))
    }
}
