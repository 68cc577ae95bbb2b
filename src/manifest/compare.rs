//! Compares a manifest with the live StatefulSet, to find the new sizes and any other change that the
//! server would refuse.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::Manifest;
use crate::k8s::body::Body;
use crate::k8s::claim::Claim;
use crate::k8s::claim_body::ClaimBody;
use crate::k8s::json::{self, Json};
use crate::k8s::set::Set;
use crate::k8s::set_edit::{FIELDS, comparable_templates};
use crate::k8s::size::Size;
use crate::k8s::size::typed::SizeSpec;
use crate::plan::{UsageError, migration};
use crate::text::note::{Note, listing};

const TEMPLATES: &str = "/volumeClaimTemplates";

/// The first minor version of Kubernetes in which `revisionHistoryLimit` can be changed.
const MUTABLE_HISTORY: u64 = 33;

impl Manifest {
    /// Returns the size of each template that the live set has too. A new size is checked like a typed size.
    pub(crate) fn sizes(&self, live: Option<&Set>) -> Result<BTreeMap<String, SizeSpec>, UsageError> {
        let broken = |problem: String| self.origin.error(format!("{}: {problem}", self.target));
        if !matches!(self.spec.at(TEMPLATES), Value::Null | Value::Array(_)) {
            return Err(broken("volumeClaimTemplates is not a list".into()));
        }
        let mut sizes = BTreeMap::new();
        for template in self.spec.items(TEMPLATES) {
            let name = template.object_name().ok_or_else(|| broken("a template has no name".into()))?;
            let present = live.map(|set| set.template(&name).map(|template| template.size));
            let size = requested(template.spec(), present.flatten())
                .map_err(|problem| broken(format!("template {name:?}{problem}")))?;
            if present != Some(None) && sizes.insert(name.clone(), SizeSpec::Exactly(size)).is_some() {
                return Err(broken(format!("it has two templates called {name:?}")));
            }
        }
        Ok(sizes)
    }

    pub(crate) fn claim_size(&self, live: Option<&Claim>) -> Result<Size, UsageError> {
        requested(&self.spec, live.map(|claim| claim.request))
            .map_err(|problem| self.origin.error(format!("{}{problem}", self.target)))
    }

    /// Returns why deploying this claim would fail at any size. A field that the manifest leaves out keeps
    /// its value.
    pub(crate) fn claim_conflict(&self, live: &Claim) -> Option<Note> {
        let wanted = json::without_blanks(self.spec.clone());
        let differs =
            |field: &&str| wanted.get(field).is_some_and(|value| value != "" && *value != live.spec()[field]);
        let fields: Vec<_> = ["storageClassName", "accessModes", "volumeMode", "volumeName", "selector"]
            .into_iter()
            .filter(differs)
            .collect();
        let note = Note::new(format!(
            "The manifest ({}) changes {} of {}, which Kubernetes does not allow on a claim that exists",
            self.origin,
            listing(&fields),
            self.target
        ));
        if fields.is_empty() {
            return None;
        }
        let mut copy = migration::command(&self.target, None);
        for field in fields {
            let flag = match (field, &self.spec.texts("/accessModes")[..]) {
                ("storageClassName", _) => {
                    self.spec.text("/storageClassName").map(|class| format!("--class={class}"))
                }
                ("accessModes", [mode]) => Some(format!("--access-mode={mode}")),
                _ => None,
            };
            let Some(flag) = flag else { return Some(note) };
            copy = copy.arg(flag);
        }
        Some(note.suggest("To copy the data to a volume that matches the manifest", copy))
    }

    /// Returns the new value of each field outside the templates that the server would not update.
    pub(crate) fn immutable_fields(&self, live: &Set, server_minor: Option<u64>) -> BTreeMap<String, Value> {
        let (wanted, present) = (immutable(&self.spec), immutable(live.spec()));
        let changed = FIELDS
            .into_iter()
            .filter(|field| wanted[field] != present[field])
            .map(|field| (field.to_owned(), wanted[field].clone()));
        let is_history_fixed =
            self.changes_history_limit(live) && server_minor.is_some_and(|minor| minor < MUTABLE_HISTORY);
        changed
            .chain(
                is_history_fixed
                    .then(|| ("revisionHistoryLimit".to_owned(), self.spec["revisionHistoryLimit"].clone())),
            )
            .collect()
    }

    pub(crate) fn changes_selector(&self, live: &Set) -> bool {
        immutable(&self.spec)["selector"] != immutable(live.spec())["selector"]
    }

    /// Returns whether [`Self::conflict`] depends on the server's version.
    pub(crate) fn changes_history_limit(&self, live: &Set) -> bool {
        self.spec
            .count("/revisionHistoryLimit")
            .is_some_and(|limit| live.spec()["revisionHistoryLimit"] != limit)
    }

    /// Returns why deploying this manifest would fail even once the sizes agree.
    pub(crate) fn conflict(&self, live: &Set, server_minor: Option<u64>) -> Option<Note> {
        let (wanted, present) = (immutable(&self.spec), immutable(live.spec()));
        let names =
            |spec: &Value| Vec::from_iter(spec.items(TEMPLATES).iter().filter_map(|t| t.object_name()));
        let mut fields = json::differences("spec", &wanted, &present);

        if names(&wanted) != names(&present) {
            fields.retain(|field| !field.starts_with("spec.volumeClaimTemplates"));
            let [wanted, present] = [&wanted, &present].map(|spec| names(spec).join(", "));
            fields.push(format!("the list of spec.volumeClaimTemplates ([{wanted}], not [{present}])"));
        }
        if self.changes_history_limit(live) && server_minor.is_some_and(|minor| minor < MUTABLE_HISTORY) {
            fields.push("spec.revisionHistoryLimit".into());
        }
        (!fields.is_empty()).then(|| {
            Note::new(format!(
                "The manifest ({}) changes {}, which Kubernetes does not allow, so deploying it would still \
                 fail. resize changes only sizes",
                self.origin,
                listing(fields)
            ))
        })
    }
}

/// Reads the size in a claim's spec. A new size is checked like a typed size. The error follows the object's
/// name.
fn requested(spec: &Value, present: Option<Size>) -> Result<Size, String> {
    let text = match spec.at("/resources/requests/storage") {
        Value::String(text) => text.trim().to_owned(),
        Value::Number(number) => number.to_string(),
        _ => return Err(" has no resources.requests.storage".into()),
    };
    let size = Size::from_quantity(&text);
    let is_new = present.is_some_and(|present| Some(present) != size);
    match text.parse::<SizeSpec>() {
        Err(error) if is_new || size.is_none() => Err(format!(": {error}")),
        _ => size.ok_or_else(|| format!(": {text:?} is not a size")),
    }
}

/// Returns the fields that an update may not change, without sizes, and with the server's defaults.
fn immutable(spec: &Value) -> Value {
    let mut templates = comparable_templates(spec);
    for template in &mut templates {
        template.remove_request();
    }
    json::without_blanks(json!({
        "serviceName": spec.text("/serviceName"),
        "podManagementPolicy": spec.text("/podManagementPolicy").unwrap_or_else(|| "OrderedReady".into()),
        "selector": spec["selector"],
        "volumeClaimTemplates": templates,
    }))
}
