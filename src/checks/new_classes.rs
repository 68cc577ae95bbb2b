//! Checks that the classes which a changed template names exist. A template with a missing class leaves every
//! new claim Pending.

use std::collections::BTreeSet;

use super::input::CheckInput;
use super::lookups::{CustomKind, CustomResource, Lookup};
use crate::k8s::claim_body::ClaimBody;
use crate::k8s::kind::Kind;
use crate::k8s::set_edit::comparable_templates;
use crate::plan::Plan;
use crate::plan::effect::Effect;
use crate::plan::reason::Reason;
use serde_json::Value;

const ATTRIBUTES_CLASS: CustomKind =
    CustomKind::new("VolumeAttributesClass", "volumeattributesclasses", "storage.k8s.io");

pub(crate) fn check(plan: &mut Plan, input: &CheckInput) {
    let Some((edit, set)) = input.goal.set_edit.as_ref().zip(input.set) else { return };
    let old = comparable_templates(set.spec());
    let new_names = |class_of: fn(&Value) -> Option<String>| {
        let before = BTreeSet::from_iter(old.iter().filter_map(class_of));
        &BTreeSet::from_iter(edit.templates.iter().filter_map(class_of)) - &before
    };
    let mut classes = Vec::new();
    for name in new_names(Value::storage_class) {
        classes.push(("StorageClass", name.clone(), Lookup::Named(Kind::StorageClass, name)));
    }
    for name in new_names(Value::attributes_class) {
        let resource = CustomResource { custom: ATTRIBUTES_CLASS, namespace: None, name: name.clone() };
        classes.push((ATTRIBUTES_CLASS.kind, name, Lookup::Resource(resource)));
    }
    for (kind, name, lookup) in classes {
        let message = format!(
            "The {kind} {name} does not exist, so a claim that names it waits until the class is created"
        );
        match input.ask(lookup) {
            None => plan.not_checked.push(format!("whether the {kind} {name} exists (you may not read it)")),
            Some([_, ..]) => {}
            // A claim that names a missing StorageClass can still bind a static volume, and a chart may bring
            // the class along.
            Some([]) if kind == "StorageClass" && !input.effects.contains(&Effect::ReplacePods) => {
                plan.warn(message)
            }
            Some([]) => plan.block(Reason::MissingClass, format!("{message}. Create the class first")),
        }
    }
}
