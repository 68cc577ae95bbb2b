//! Works out which volume sizes an update of a StatefulSet asks for. This module does no I/O.

use serde_json::{Value, json};

use crate::checks::managers::manager::Manager;
use crate::k8s::body::{Body, owns_templates};
use crate::k8s::json::{self, Json};
use crate::k8s::patches;
use crate::k8s::set::Set;
use crate::k8s::{argo, marks};
use crate::watch::desired_sizes::{TemplateSizes, annotated, spell};
use crate::watch::requested_templates::{RequestedTemplates, parts_of, with_parts};

pub(crate) struct Update {
    pub namespace: String,
    pub old: Set,
    pub new: Set,
    /// The sizes that earlier updates asked for, and that are not reached yet.
    pub pending: TemplateSizes,
    /// The sizes in this update, for each template that changes size or has a pending size request.
    pub asked: TemplateSizes,
    /// The labels, annotations and attributes classes that differ from the live templates. It is `None` if
    /// the update says nothing about them.
    pub edits: Option<RequestedTemplates>,
    /// Argo CD's server-side diff looks like this, and so does the dry run before a sync.
    pub is_argo_dry_run: bool,
}

impl Update {
    /// Returns `None` if the webhook must leave the update unchanged. `request` is an AdmissionReview's
    /// request. Its two objects are moved out, because they can be too large to copy.
    pub(crate) fn take_from(request: &mut Value) -> Option<Self> {
        let namespace = request.text("/namespace")?;
        let [old, new] = ["oldObject", "object"]
            .map(|key| Set::of(request.get_mut(key).map(Value::take).unwrap_or_default()));
        let writer = request.text("/options/fieldManager").unwrap_or_default();
        // An operator waits for the API server to reject the update, and then re-creates the StatefulSet.
        let is_operated = matches!(Manager::of(&namespace, &old), Some(Manager::Operator(_)));
        let is_update = request.at("/operation") == "UPDATE" && request.at("/kind/kind") == "StatefulSet";
        if !is_update || marks::OWN_FIELD_MANAGERS.contains(&writer.as_str()) || is_operated {
            return None;
        }
        let live = sizes(&old);
        let live_parts = parts_of(&old);
        let [old_rest, new_rest] = [&old, &new].map(|set| with_parts(set.templates_with(&live), &live_parts));
        if !is_same(&new_rest, &old_rest) {
            return None;
        }
        let pending = annotated(&new, marks::REQUESTED_SIZES).unwrap_or_default();
        let is_source = states_its_source(&old, &new, &writer);
        let mut edits = parts_of(&new);
        edits.retain(|name, parts| live_parts.get(name) != Some(parts));
        let is_called_off = is_source && new.meta.annotation(marks::REQUESTED_TEMPLATES).is_some();
        let edits = (!edits.is_empty() || is_called_off).then_some(edits);
        let mut asked = sizes(&new);
        asked.retain(|name, size| live.get(name) != Some(size) || (is_source && pending.contains_key(name)));
        // A zero or missing size is left for the API server to reject.
        let is_valid = asked.values().all(|size| size.bytes() > 0);
        let is_argo_dry_run = request.flag("/dryRun") && argo::is_field_manager(&writer);
        (is_valid && (!asked.is_empty() || edits.is_some())).then_some(Self {
            namespace,
            old,
            new,
            pending,
            asked,
            edits,
            is_argo_dry_run,
        })
    }

    /// Returns the requested sizes that are larger than the live templates.
    pub(crate) fn grown(&self) -> TemplateSizes {
        let live = sizes(&self.old);
        self.asked.clone().into_iter().filter(|(name, size)| live.get(name) < Some(size)).collect()
    }

    /// Returns a JSON patch that restores the old templates, and adds `desired` to the
    /// size request annotation.
    pub(crate) fn patch(&self, desired: &TemplateSizes) -> Value {
        let mut annotations = self.new.meta.annotations.clone();
        let size_request: TemplateSizes = self.pending.clone().into_iter().chain(desired.clone()).collect();
        annotations.extend(
            (!size_request.is_empty()).then(|| (marks::REQUESTED_SIZES.to_owned(), spell(&size_request))),
        );
        match &self.edits {
            Some(edits) if edits.is_empty() => drop(annotations.remove(marks::REQUESTED_TEMPLATES)),
            Some(edits) => {
                drop(annotations.insert(marks::REQUESTED_TEMPLATES.into(), json!(edits).to_string()))
            }
            None => {}
        }
        patches::replace_templates(self.old.raw_templates(), &annotations)
    }
}

/// Compares like [`json::differences`], but builds no list of paths, which a caller could
/// make gigabytes long.
fn is_same(left: &Value, right: &Value) -> bool {
    match (left, right) {
        (Value::Object(a), Value::Object(b)) => {
            a.iter().all(|(key, value)| is_same(value, &right[key]))
                && b.iter().all(|(key, value)| a.contains_key(key) || is_same(&Value::Null, value))
        }
        (Value::Array(a), Value::Array(b)) => {
            a.len() == b.len() && a.iter().zip(b).all(|(a, b)| is_same(a, b))
        }
        _ => json::differences("", left, right).is_empty(),
    }
}

fn sizes(set: &Set) -> TemplateSizes {
    set.templates.iter().map(|template| (template.name.clone(), template.size)).collect()
}

/// Returns whether the writer sends its whole manifest. While a size request is pending, a return to the old
/// size looks like any update that leaves the templates alone, such as a restart. Only a writer that sends
/// its whole manifest really asks for the old size.
fn states_its_source(old: &Set, new: &Set, writer: &str) -> bool {
    let applies_templates =
        |entry: &Value| entry["manager"] == writer && entry["operation"] == "Apply" && owns_templates(entry);
    let applied = |set: &Set| set.meta.annotation(marks::LAST_APPLIED).map(str::to_owned);
    ["helm", "helm-controller"].contains(&writer)
        || (applied(new).is_some() && applied(new) != applied(old))
        || new.raw.managed_fields().iter().any(applies_templates)
}
