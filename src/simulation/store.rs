//! The objects of one namespace and of its cluster, with the API server's rules for writing them.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use crate::k8s::claim::PROTECTION;
use crate::k8s::cluster_state::ClusterState;
use crate::k8s::json::{self, Json};
use crate::k8s::kind::Kind;
use crate::k8s::meta::Meta;

/// An HTTP status, and the message for it.
pub(crate) type Refusal = (u16, String);

#[derive(Clone, Default)]
pub(crate) struct Store {
    pub namespace: String,
    objects: BTreeMap<(Kind, String), Value>,
    /// Every change as a watch event. The resource version of each is its index plus [`Store::FIRST`].
    pub changes: Vec<(Kind, Value)>,
    /// The volumes whose disks the provisioner has deleted.
    pub erased: Vec<String>,
    /// The PV controller does not update the phase of this volume.
    pub lagging: Option<String>,
}

impl Store {
    pub(crate) const FIRST: usize = 2;

    pub(crate) fn version(&self) -> usize {
        Self::FIRST + self.changes.len() - 1
    }

    pub(crate) fn get(&self, kind: Kind, name: &str) -> Option<&Value> {
        self.objects.get(&(kind, name.to_owned()))
    }

    pub(crate) fn all(&self, kind: Kind) -> impl Iterator<Item = &Value> {
        self.objects.iter().filter(move |((of, _), _)| *of == kind).map(|(_, object)| object)
    }

    pub(crate) fn kinds_and_objects(&self) -> impl Iterator<Item = (Kind, &Value)> {
        self.objects.iter().map(|((kind, _), object)| (*kind, object))
    }

    pub(crate) fn cluster(&self) -> ClusterState {
        let mut cluster = ClusterState::new(&self.namespace);
        self.kinds_and_objects().for_each(|(kind, object)| cluster.insert(kind, object.clone()));
        cluster
    }

    /// Stores the object as it is, unless nothing would change. A terminating object goes with its last
    /// finalizer.
    pub(crate) fn put(&mut self, kind: Kind, mut object: Value) -> Value {
        let meta = Meta::of(&object);
        let key = (kind, meta.name);
        let before = self.objects.get(&key);
        if before == Some(&object) {
            return object;
        }
        let is_running = kind == Kind::Pod && object.at("/status/phase") == "Running";
        let is_gone = meta.terminating && meta.finalizers.is_empty() && !is_running;
        let change = if is_gone {
            "DELETED"
        } else if before.is_some() {
            "MODIFIED"
        } else {
            "ADDED"
        };
        json::put(&mut object, &["metadata", "resourceVersion"], json!((self.version() + 1).to_string()));
        self.changes.push((kind, json!({"type": change, "object": object})));
        if is_gone {
            self.objects.remove(&key)
        } else {
            self.objects.insert(key, object.clone())
        };
        object
    }

    /// A merge patch by a controller or a test, for which no rule applies.
    pub(crate) fn edit(&mut self, kind: Kind, name: &str, patch: Value) {
        if let Some(mut object) = self.get(kind, name).cloned() {
            json_patch::merge(&mut object, &patch);
            self.put(kind, object);
        }
    }

    pub(crate) fn create(&mut self, kind: Kind, mut object: Value) -> Result<Value, Refusal> {
        let name = object.text("/metadata/name").ok_or((422, "a name is required".to_owned()))?;
        if self.get(kind, &name).is_some() {
            return Err((409, format!("{name} already exists")));
        }
        let meta = json!({"uid": format!("uid-{}", self.version()), "generation": 1, "creationTimestamp": "2100-01-01T00:00:00Z"});
        json_patch::merge(&mut object, &json!({"metadata": meta, "status": null}));
        if kind.is_namespaced() {
            object["metadata"]["namespace"] = json!(self.namespace);
        }
        if kind == Kind::PersistentVolumeClaim {
            json_patch::merge(
                &mut object,
                &json!({"metadata": {"finalizers": [PROTECTION]}, "status": {"phase": "Pending"}}),
            );
        }
        Ok(self.put(kind, object))
    }

    /// An object is a merge patch, and an array a JSON patch.
    pub(crate) fn patch(&mut self, kind: Kind, name: &str, patch: Value) -> Result<Value, Refusal> {
        let old = self.get(kind, name).ok_or((404, format!("{name} not found")))?;
        let mut new = old.clone();
        match serde_json::from_value::<json_patch::Patch>(patch.clone()) {
            Ok(operations) => {
                json_patch::patch(&mut new, &operations).map_err(|error| (422, error.to_string()))?
            }
            Err(_) => json_patch::merge(&mut new, &patch),
        }
        check_preconditions(old, &new["metadata"])?;
        let differs = |at: &str| old.at(at) != new.at(at);
        let request = "/spec/resources/requests/storage";
        if kind == Kind::StatefulSet && differs("/spec/volumeClaimTemplates") {
            return Err((422, "updates to statefulset spec for these fields are forbidden".into()));
        } else if new.size(request) < old.size(request)
            && new.size(request) <= old.size("/status/capacity/storage")
        {
            return Err((422, "field can not be less than status.capacity".into()));
        } else if kind == Kind::StatefulSet && differs("/spec") {
            new["metadata"]["generation"] = json!(Meta::of(old).generation + 1);
        }
        Ok(self.put(kind, new))
    }

    pub(crate) fn delete(&mut self, kind: Kind, name: &str, options: &Value) -> Result<Value, Refusal> {
        let mut object = self.get(kind, name).ok_or((404, format!("{name} not found")))?.clone();
        check_preconditions(&object, &options["preconditions"])?;
        if options["propagationPolicy"] == "Orphan" {
            let uid = Meta::of(&object).uid;
            let all: Vec<_> =
                self.kinds_and_objects().map(|(kind, object)| (kind, Meta::of(object))).collect();
            for (kind, mut meta) in all.into_iter().filter(|(_, meta)| meta.owner(&uid).is_some()) {
                meta.owners.retain(|owner| owner.uid != uid);
                self.edit(kind, &meta.name, json!({"metadata": {"ownerReferences": meta.owners}}));
            }
        }
        json::put(&mut object, &["metadata", "deletionTimestamp"], json!("2100-01-01T00:00:00Z"));
        Ok(self.put(kind, object))
    }

    pub(crate) fn remove(&mut self, kind: Kind, name: &str) {
        let _ = self.delete(kind, name, &Value::Null);
    }
}

fn check_preconditions(object: &Value, expected: &Value) -> Result<(), Refusal> {
    let holds = |key: &str| expected[key].is_null() || expected[key] == object["metadata"][key];
    (holds("uid") && holds("resourceVersion"))
        .then_some(())
        .ok_or((409, "the object has been modified".into()))
}
