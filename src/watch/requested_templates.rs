//! The parts of a template that admission sets aside for watch mode, other than sizes: labels, annotations
//! and the attributes class. The annotation that holds them is a stored format.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::diagnose::claim_edit::is_binding_annotation;
use crate::k8s::body::Body;
use crate::k8s::claim_body::ClaimBody;
use crate::k8s::json::{self};
use crate::k8s::marks;
use crate::k8s::set::Set;
use crate::k8s::set_edit::TEMPLATES;
use crate::manifest::Manifest;
use crate::manifest::input::Origin;

/// By template name.
pub(crate) type RequestedTemplates = BTreeMap<String, EditableParts>;

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub(crate) struct EditableParts {
    labels: BTreeMap<String, String>,
    annotations: BTreeMap<String, String>,
    volume_attributes_class_name: Option<String>,
}

pub(crate) fn parts_of(set: &Set) -> RequestedTemplates {
    let parts = |template: &Value| {
        let mut annotations = template.annotations();
        annotations.retain(|key, _| !is_binding_annotation(key));
        let parts = EditableParts {
            labels: template.labels(),
            annotations,
            volume_attributes_class_name: template.attributes_class(),
        };
        Some((template.object_name()?, parts))
    };
    set.raw_templates().iter().filter_map(parts).collect()
}

/// Returns the templates with these parts, and nothing else changed.
pub(crate) fn with_parts(mut templates: Value, requested: &RequestedTemplates) -> Value {
    for template in templates.as_array_mut().into_iter().flatten() {
        let Some(parts) = template.object_name().and_then(|name| requested.get(&name)) else {
            continue;
        };
        let mut annotations = template.annotations();
        annotations.retain(|key, _| is_binding_annotation(key));
        annotations
            .extend(parts.annotations.clone().into_iter().filter(|(key, _)| !is_binding_annotation(key)));
        template.set_metadata("annotations", &annotations);
        template.set_metadata("labels", &parts.labels);
        template.set_spec("volumeAttributesClassName", &parts.volume_attributes_class_name);
    }
    templates
}

/// Returns what the annotation asks for and the templates do not have yet.
pub(crate) fn pending(set: &Set) -> Result<RequestedTemplates, serde_json::Error> {
    let Some(text) = set.meta.annotation(marks::REQUESTED_TEMPLATES) else {
        return Ok(RequestedTemplates::new());
    };
    let (mut requested, live): (RequestedTemplates, _) = (serde_json::from_str(text)?, parts_of(set));
    requested.retain(|name, parts| live.get(name).is_some_and(|own| own != parts));
    Ok(requested)
}

/// Returns the set as a manifest, with the requested parts in its templates.
pub(crate) fn as_manifest(set: &Set, requested: &RequestedTemplates) -> Manifest {
    let mut spec = set.spec().clone();
    json::put(&mut spec, &[TEMPLATES], with_parts(set.raw_templates().into(), requested));
    let origin =
        Origin { file: format!("the annotation {}", marks::REQUESTED_TEMPLATES), document: 1, line: 1 };
    Manifest { origin, target: set.target(), namespace: None, spec }
}
