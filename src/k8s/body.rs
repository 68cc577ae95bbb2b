//! The common fields of an object that is kept as raw JSON: a patch, a template, or the body of a create.

use serde::Serialize;
use serde_json::{Value, json};

use super::json::{self, Json};
use super::meta::Labels;

pub(crate) trait Body: Json {
    fn raw_mut(&mut self) -> &mut Value;

    fn object_name(&self) -> Option<String> {
        self.text("/metadata/name")
    }

    fn object_namespace(&self) -> Option<String> {
        self.text("/metadata/namespace")
    }

    fn object_uid(&self) -> &Value {
        self.at("/metadata/uid")
    }

    fn resource_version(&self) -> Option<String> {
        self.text("/metadata/resourceVersion")
    }

    fn metadata(&self) -> &Value {
        self.at("/metadata")
    }

    fn labels(&self) -> Labels {
        self.text_map("/metadata/labels")
    }

    fn annotations(&self) -> Labels {
        self.text_map("/metadata/annotations")
    }

    fn managed_fields(&self) -> &[Value] {
        self.items("/metadata/managedFields")
    }

    fn owner_references(&self) -> &[Value] {
        self.items("/metadata/ownerReferences")
    }

    fn spec(&self) -> &Value {
        self.at("/spec")
    }

    /// Returns the entries of a ConfigMap or a Secret.
    fn data(&self) -> &Value {
        self.at("/data")
    }

    /// Returns the pod template of a StatefulSet or a Deployment.
    fn pod_template(&self) -> &Value {
        self.at("/spec/template")
    }

    fn claim_templates(&self) -> &Value {
        self.at("/spec/volumeClaimTemplates")
    }

    fn replicas(&self) -> u64 {
        self.count("/spec/replicas").unwrap_or(1)
    }

    fn selector(&self) -> &Value {
        self.at("/spec/selector")
    }

    fn replace_metadata(&mut self, metadata: Value) {
        json::put(self.raw_mut(), &["metadata"], metadata);
    }

    fn set_metadata(&mut self, field: &str, value: impl Serialize) {
        json::put(self.raw_mut(), &["metadata", field], json!(value));
    }

    fn set_spec(&mut self, field: &str, value: impl Serialize) {
        json::put(self.raw_mut(), &["spec", field], json!(value));
    }

    fn set_label(&mut self, key: &str, value: impl Serialize) {
        json::put(self.raw_mut(), &["metadata", "labels", key], json!(value));
    }

    fn annotate(&mut self, key: &str, value: impl Serialize) {
        json::put(self.raw_mut(), &["metadata", "annotations", key], json!(value));
    }

    fn remove_annotations(&mut self, keys: &[&str]) {
        json::remove(self.raw_mut(), "/metadata/annotations", keys);
    }

    fn retain_owners(&mut self, is_kept: impl FnMut(&Value) -> bool) {
        if let Some(Value::Array(owners)) = self.raw_mut().pointer_mut("/metadata/ownerReferences") {
            owners.retain(is_kept);
        }
    }

    /// Returns the body for a create: the object without its finalizers, and without the fields that only the
    /// API server may write.
    fn creatable(&self) -> Value {
        let mut body = self.at("").clone();
        json::remove(&mut body, "", &["status"]);
        let left_out = [
            "uid",
            "resourceVersion",
            "generation",
            "creationTimestamp",
            "deletionTimestamp",
            "deletionGracePeriodSeconds",
            "managedFields",
            "selfLink",
            "finalizers",
        ];
        json::remove(&mut body, "/metadata", &left_out);
        body
    }
}

impl Body for Value {
    fn raw_mut(&mut self) -> &mut Value {
        self
    }
}

/// Returns the fields of the spec that an entry of `managedFields` owns.
pub(crate) fn owned_spec(entry: &Value) -> &Value {
    entry.at("/fieldsV1/f:spec")
}

pub(crate) fn owns_templates(entry: &Value) -> bool {
    !owned_spec(entry)["f:volumeClaimTemplates"].is_null()
}

pub(crate) fn owns_size(entry: &Value) -> bool {
    owns_templates(entry) || !owned_spec(entry).at("/f:resources/f:requests/f:storage").is_null()
}
