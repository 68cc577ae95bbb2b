//! The part of a template's change that its existing claims can follow in place.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::modification::{self};
use crate::k8s::body::Body;
use crate::k8s::claim::Claim;
use crate::k8s::claim_body::ClaimBody;
use crate::k8s::meta::Labels;
use crate::k8s::set::Set;

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct ClaimEdit {
    /// The new value of each key that changes. `None` removes the key.
    pub labels: BTreeMap<String, Option<String>>,
    pub annotations: BTreeMap<String, Option<String>>,
    pub attributes_class: Option<String>,
}

/// These annotations say how a claim is provisioned and bound, so they must not change on a claim that exists.
pub(crate) fn is_binding_annotation(key: &str) -> bool {
    ["volume.beta.kubernetes.io/", "volume.kubernetes.io/", "pv.kubernetes.io/"]
        .iter()
        .any(|prefix| key.starts_with(prefix))
}

impl ClaimEdit {
    /// Returns `None` if claims have nothing to follow. A key that the template does not change stays as each
    /// claim has it.
    pub(crate) fn between(old: &Value, new: &Value, set: &Set) -> Option<Self> {
        let changes = |old: Labels, new: Labels, is_kept: &dyn Fn(&str) -> bool| {
            let changed =
                old.keys().chain(new.keys()).filter(|key| old.get(*key) != new.get(*key) && !is_kept(key));
            changed.map(|key| (key.clone(), new.get(key).cloned())).collect()
        };
        // The controller writes the selector's labels over a template's.
        let selector = set.selector_labels();
        let edit = Self {
            labels: changes(old.labels(), new.labels(), &|key| selector.contains_key(key)),
            annotations: changes(old.annotations(), new.annotations(), &is_binding_annotation),
            attributes_class: new
                .attributes_class()
                .filter(|class| Some(class) != old.attributes_class().as_ref()),
        };
        (edit != Self::default()).then_some(edit)
    }

    /// Returns `None` if the claim has these labels and annotations already.
    pub(crate) fn metadata_patch(&self, claim: &Claim) -> Option<Value> {
        let differs = |wanted: &BTreeMap<String, Option<String>>, own: &BTreeMap<String, String>| {
            wanted.iter().any(|(key, value)| own.get(key) != value.as_ref())
        };
        (differs(&self.labels, &claim.meta.labels) || differs(&self.annotations, &claim.meta.annotations))
            .then(|| json!({"metadata": {"labels": self.labels, "annotations": self.annotations}}))
    }

    /// Kubernetes lets nobody edit the spec of a claim that is not bound.
    pub(crate) fn class_patch(&self, claim: &Claim) -> Option<Value> {
        let wanted = self
            .attributes_class
            .as_ref()
            .filter(|class| claim.bound && claim.raw.attributes_class().as_ref() != Some(class))?;
        Some(modification::request(Some(wanted)))
    }

    pub(crate) fn whole_patch(&self, claim: &Claim) -> Option<Value> {
        let parts = self.metadata_patch(claim).into_iter().chain(self.class_patch(claim));
        let patch: serde_json::Map<_, _> =
            parts.filter_map(|part| part.as_object().cloned()).flatten().collect();
        (!patch.is_empty()).then(|| patch.into())
    }
}
