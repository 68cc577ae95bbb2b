//! A change to the fields of a StatefulSet that Kubernetes does not let anyone update.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::json::{self, Json};
use super::set::Set;
use super::size::Size;

pub(crate) const TEMPLATES: &str = "volumeClaimTemplates";
/// The other fields that a new set may differ in. None of them is part of a pod's revision.
pub(crate) const FIELDS: [&str; 3] = ["serviceName", "podManagementPolicy", "revisionHistoryLimit"];
const CONTAINER_LISTS: [&str; 2] = ["initContainers", "containers"];
const MOUNT_LISTS: [&str; 2] = ["volumeMounts", "volumeDevices"];

/// Everything that changes in a set besides growing sizes. It is stored in the journal.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct SetEdit {
    /// The whole new list of templates, each in its [`comparable`] form.
    pub templates: Vec<Value>,
    /// The new value of each of [`FIELDS`] that changes.
    pub fields: BTreeMap<String, Value>,
    /// The names of the templates that are added or removed.
    pub volume_names: BTreeSet<String>,
    /// The volumes and mounts with those names that the new pod template has.
    pub mounts: Vec<Mount>,
}

/// One entry in a list of the pod template, with its position, so that the next deploy finds nothing to roll
/// out.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Mount {
    /// It is `None` for the pod's `volumes`.
    pub container: Option<String>,
    pub list: String,
    pub position: usize,
    pub entry: Value,
}

impl Mount {
    fn path(&self) -> Option<String> {
        self.entry.text("/mountPath").or_else(|| self.entry.text("/devicePath"))
    }
}

/// The whole change to a set.
pub(crate) struct SetChange<'a> {
    pub sizes: BTreeMap<String, Size>,
    pub edit: Option<&'a SetEdit>,
}

impl SetChange<'_> {
    pub(crate) fn is_reached(&self, set: &Set) -> bool {
        let spec = set.raw.at("/spec");
        self.edit.map_or_else(
            || set.has_sizes(&self.sizes),
            |edit| {
                comparable_templates(spec) == edit.templates
                    && edit.fields.iter().all(|(field, value)| {
                        json!(spec.text(&format!("/{field}"))) == *value || spec[field] == *value
                    })
            },
        )
    }

    /// Returns the fields of the spec that change, other than the pod template.
    pub(crate) fn spec_of(&self, set: &Set) -> Value {
        let Some(edit) = self.edit else { return json!({TEMPLATES: set.templates_with(&self.sizes)}) };
        let mut spec = json!(edit.fields);
        spec[TEMPLATES] = json!(edit.templates);
        spec
    }

    pub(crate) fn changes_volumes(&self) -> bool {
        self.edit.is_some_and(|edit| !edit.volume_names.is_empty())
    }

    /// Returns the spec without the parts that come from a manifest, where the server fills in defaults.
    pub(crate) fn unedited_part(&self, spec: &Value) -> Value {
        let Some(edit) = self.edit else { return spec.clone() };
        let mut spec = spec.clone();
        let template = SetEdit { mounts: Vec::new(), ..edit.clone() }.pod_template(spec.at("/template"));
        json::put(&mut spec, &["template"], template);
        let templates = comparable_templates(&spec);
        json::put(&mut spec, &[TEMPLATES], json!(templates));
        json::without_blanks(spec)
    }
}

impl SetEdit {
    /// Returns the set with the templates of this edit.
    pub(crate) fn applied_to(&self, set: &Set) -> Set {
        let mut raw = set.raw.clone();
        json::put(&mut raw, &["spec", TEMPLATES], json!(self.templates));
        Set::of(raw)
    }

    /// Returns the added template that is mounted where the removed template `old` was.
    pub(crate) fn successor(&self, live: &Set, old: &str) -> Option<String> {
        if !self.volume_names.contains(old) {
            return None;
        }
        // A chart that renames a template often renames its container too, so only the paths count.
        let old_mounts = mounts_named(live.raw.at("/spec/template"), &[old.to_owned()].into());
        let old_paths = BTreeSet::from_iter(old_mounts.iter().filter_map(Mount::path));
        let in_its_place =
            self.mounts.iter().filter(|new| new.path().is_some_and(|it| old_paths.contains(&it)));
        in_its_place.filter_map(|new| new.entry.text("/name")).find(|name| live.template(name).is_none())
    }

    /// Returns the pod template with the mounts of this edit, and nothing else changed.
    pub(crate) fn pod_template(&self, template: &Value) -> Value {
        let mut template = template.clone();
        let Some(spec) = template.get_mut("spec") else { return template };
        self.edit_list(spec, None, "volumes");
        for list in CONTAINER_LISTS {
            for container in spec.get_mut(list).and_then(Value::as_array_mut).into_iter().flatten() {
                let name = container.text("/name");
                for list in MOUNT_LISTS {
                    self.edit_list(container, name.as_ref(), list);
                }
            }
        }
        template
    }

    fn edit_list(&self, holder: &mut Value, container: Option<&String>, list: &str) {
        let mut entries = holder.items(&format!("/{list}")).to_vec();
        entries.retain(|entry| entry.text("/name").is_none_or(|name| !self.volume_names.contains(&name)));
        for mount in
            self.mounts.iter().filter(|mount| mount.container.as_ref() == container && mount.list == list)
        {
            entries.insert(mount.position.min(entries.len()), mount.entry.clone());
        }
        if entries.is_empty() {
            json::remove(holder, "", &[list])
        } else {
            json::put(holder, &[list], entries.into())
        }
    }

    /// Whether a manifest could have led to this edit, so that a forged journal changes no other field.
    pub(crate) fn is_well_formed(&self) -> bool {
        self.fields.keys().all(|field| FIELDS.contains(&field.as_str()))
            && self
                .mounts
                .iter()
                .all(|mount| mount.entry.text("/name").is_some_and(|name| self.volume_names.contains(&name)))
    }
}

/// Returns the volumes and mounts of a pod template that have one of the names.
pub(crate) fn mounts_named(template: &Value, names: &BTreeSet<String>) -> Vec<Mount> {
    let spec = template.at("/spec");
    let containers = CONTAINER_LISTS.iter().flat_map(|list| spec.items(&format!("/{list}")));
    let of_containers =
        containers.flat_map(|container| MOUNT_LISTS.map(|list| (container, container.text("/name"), list)));
    let mut mounts = Vec::new();
    for (holder, container, list) in [(spec, None, "volumes")].into_iter().chain(of_containers) {
        let entries = holder.items(&format!("/{list}")).iter().enumerate();
        let named =
            entries.filter(|(_, entry)| entry.text("/name").is_some_and(|name| names.contains(&name)));
        mounts.extend(named.map(|(position, entry)| Mount {
            container: container.clone(),
            list: list.into(),
            position,
            entry: entry.clone(),
        }));
    }
    mounts
}

pub(crate) fn comparable_templates(spec: &Value) -> Vec<Value> {
    spec.items("/volumeClaimTemplates").iter().map(comparable).collect()
}

/// Returns a template or a claim in one spelling, with the server's defaults, so that equal ones compare equal.
pub(crate) fn comparable(template: &Value) -> Value {
    let mut kept = json!({"metadata": template.at("/metadata"), "spec": template.at("/spec")});
    json::remove(&mut kept, "/metadata", &["creationTimestamp"]);
    for side in ["requests", "limits"] {
        if let Some(size) = template.size(&format!("/spec/resources/{side}/storage")) {
            json::put(&mut kept, &["spec", "resources", side, "storage"], json!(size));
        }
    }
    let mode = template.text("/spec/volumeMode").unwrap_or_else(|| "Filesystem".into());
    json::put(&mut kept, &["spec", "volumeMode"], json!(mode));
    for field in [["metadata", "namespace"], ["spec", "volumeName"]] {
        json::put(&mut kept, &field, json!(template.text(&format!("/{}", field.join("/")))));
    }
    json::without_blanks(kept)
}
