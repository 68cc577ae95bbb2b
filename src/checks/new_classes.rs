//! Checks that the classes which a changed template names exist. A template with a missing class leaves every
//! new claim Pending.

use std::collections::BTreeSet;

use super::input::CheckInput;
use super::lookups::{CustomKind, CustomResource, Lookup};
use crate::k8s::json::Json;
use crate::k8s::kind::Kind;
use crate::k8s::set_edit::comparable_templates;
use crate::plan::Plan;
use crate::plan::effect::Effect;
use crate::plan::reason::Reason;
use crate::text::note::Note;

const ATTRIBUTES_CLASS: CustomKind =
    CustomKind::new("VolumeAttributesClass", "volumeattributesclasses", "storage.k8s.io");

pub(crate) fn check(plan: &mut Plan, input: &CheckInput) {
    let Some((edit, set)) = input.goal.set_edit.as_ref().zip(input.set) else { return };
    let old = comparable_templates(set.spec());
    let new_names = |at: &'static str| {
        let names = edit.templates.iter().filter_map(|template| template.text(at));
        BTreeSet::from_iter(names.filter(|name| old.iter().all(|template| template.at(at) != name)))
    };
    let classes = new_names("/spec/storageClassName")
        .into_iter()
        .map(|name| ("StorageClass", name.clone(), Lookup::Named(Kind::StorageClass, name)));
    let attributes = new_names("/spec/volumeAttributesClassName").into_iter().map(|name| {
        (
            ATTRIBUTES_CLASS.kind,
            name.clone(),
            Lookup::Resource(CustomResource { custom: ATTRIBUTES_CLASS, namespace: None, name }),
        )
    });
    for (kind, name, lookup) in classes.chain(attributes) {
        let message = format!(
            "The {kind} {name} does not exist, so a claim that names it waits until the class is created"
        );
        match input.ask(lookup) {
            None => plan.not_checked.push(format!("whether the {kind} {name} exists (you may not read it)")),
            Some([_, ..]) => {}
            // A claim that names a missing StorageClass can still bind a static volume, and a chart may bring
            // the class along.
            Some([]) if kind == "StorageClass" && !input.effects.contains(&Effect::ReplacePods) => {
                plan.warnings.push(Note::new(message))
            }
            Some([]) => {
                plan.block(Reason::MissingClass, Note::new(format!("{message}. Create the class first")))
            }
        }
    }
}
