//! Trims each cached object to the fields that show whether a task is due.
//! Plans are made from a fresh inventory, so no object is ever re-created from a trimmed copy.

use serde_json::Value;

use crate::k8s::argo::TRACKING_ID;
use crate::k8s::claim::{PROVISIONER, SELECTED_NODE};
use crate::k8s::cluster_state::ClusterState;
use crate::k8s::json::Json;
use crate::k8s::kind::Kind;
use crate::k8s::meta::Meta;
use crate::k8s::{marks, skim};

pub(crate) fn insert(cluster: &mut ClusterState, kind: Kind, name: &str, object: Value) {
    let is_about_volumes = || {
        let reason = object.at("/reason");
        [
            "VolumeResizeFailed",
            "ProvisioningFailed",
            "VolumeMismatch",
            "FailedMount",
            "FailedMapVolume",
            "FailedAttachVolume",
            "FailedCreate",
        ]
        .iter()
        .any(|known| reason == known)
    };
    if kind == Kind::Event && !is_about_volumes() {
        return;
    }
    cluster.insert(kind, object);
    match kind {
        Kind::StatefulSet => cluster.sets.get_mut(name).into_iter().for_each(|set| {
            let has_size = [marks::SIZE, marks::REQUESTED_SIZES, marks::REQUESTED_TEMPLATES, marks::AUTOGROW]
                .iter()
                .any(|key| set.meta.annotation(key).is_some());
            set.raw = skim::trimmed_set(&set.raw, has_size);
            forget_annotations(&mut set.meta);
        }),
        Kind::PersistentVolumeClaim => cluster.claims.get_mut(name).into_iter().for_each(|claim| {
            // Why a claim is not bound can depend on any of its fields, and few claims are not.
            if claim.bound {
                claim.raw = Value::Null;
                claim.meta.annotations.remove(SELECTED_NODE);
            }
            let provisioner =
                if claim.request > claim.capacity { claim.provisioner().map(str::to_owned) } else { None };
            forget_annotations(&mut claim.meta);
            claim.meta.annotations.extend(provisioner.map(|name| (PROVISIONER.to_owned(), name)));
        }),
        Kind::Pod => match cluster.pods.get_mut(name).filter(|pod| !pod.claims.is_empty()) {
            Some(pod) => forget_annotations(&mut pod.meta),
            None => cluster.remove(kind, Some(name)),
        },
        _ => {}
    }
}

fn forget_annotations(meta: &mut Meta) {
    let is_read =
        |key: &str| key.starts_with("kubectl-volume.io/") || [SELECTED_NODE, TRACKING_ID].contains(&key);
    // Build a new map, because a map keeps its memory when entries are removed.
    meta.annotations =
        std::mem::take(&mut meta.annotations).into_iter().filter(|(key, _)| is_read(key)).collect();
}
