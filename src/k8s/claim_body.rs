//! The fields of a claim or a claim template that is kept as raw JSON.

use serde_json::{Value, json};

use super::body::Body;
use super::claim::{PROVISIONER, RESIZER, SELECTED_NODE};
use super::json;
use super::marks;
use super::size::Size;

/// These annotations describe a claim's binding. They would make a new claim `Lost`, or have a new volume
/// provisioned for it.
const BINDING_ANNOTATIONS: &[&str] = &[
    "pv.kubernetes.io/bind-completed",
    "pv.kubernetes.io/bound-by-controller",
    SELECTED_NODE,
    PROVISIONER,
    "volume.beta.kubernetes.io/storage-provisioner",
    RESIZER,
    "volume.kubernetes.io/node-expansion-not-required",
];

/// These annotations would make a deployer, or this tool, take a temporary claim for the real one.
const NOT_INHERITED: [&str; 4] =
    ["kubectl-volume.io/", "argocd.argoproj.io/", "meta.helm.sh/", "kubectl.kubernetes.io/"];

pub(crate) trait ClaimBody: Body {
    fn requested_size(&self) -> Option<Size> {
        self.size("/spec/resources/requests/storage")
    }

    fn storage_class(&self) -> Option<String> {
        self.text("/spec/storageClassName")
    }

    fn attributes_class(&self) -> Option<String> {
        self.text("/spec/volumeAttributesClassName")
    }

    fn access_modes(&self) -> Vec<String> {
        self.texts("/spec/accessModes")
    }

    fn is_block(&self) -> bool {
        self.at("/spec/volumeMode") == "Block"
    }

    fn set_request(&mut self, size: Size) {
        json::put(self.raw_mut(), &["spec", "resources", "requests", "storage"], json!(size));
    }

    /// The beta annotation would take precedence over the field.
    fn remove_request(&mut self) {
        json::remove(self.raw_mut(), "/spec/resources/requests", &["storage"]);
    }

    fn set_storage_class(&mut self, class: &str) {
        self.remove_annotations(&["volume.beta.kubernetes.io/storage-class"]);
        self.set_spec("storageClassName", class);
    }

    fn remove_attributes_class(&mut self) {
        json::remove(self.raw_mut(), "/spec", &["volumeAttributesClassName"]);
    }

    fn remove_volume_name(&mut self) {
        json::remove(self.raw_mut(), "/spec", &["volumeName"]);
    }

    /// Returns the body that creates the claim again.
    fn without_binding(&self) -> Value {
        let mut body = self.creatable();
        body.remove_annotations(BINDING_ANNOTATIONS);
        body
    }

    /// Returns a claim like this one, with no volume and no owners. It has the labels and annotations, because
    /// drivers choose secrets, paths and tags by them.
    fn temporary_twin(&self, name: &str, operation: &str) -> Value {
        let mut annotations = self.without_binding().annotations();
        annotations.retain(|key, _| !NOT_INHERITED.iter().any(|prefix| key.starts_with(prefix)));
        annotations.insert(marks::OPERATION.into(), operation.into());
        let meta = json!({"name": name, "labels": self.labels(), "annotations": annotations});
        let mut claim = json!({"metadata": meta, "spec": self.spec()});
        json::remove(&mut claim, "/spec", &["volumeName", "selector", "dataSource", "dataSourceRef"]);
        claim
    }
}

impl ClaimBody for Value {}
