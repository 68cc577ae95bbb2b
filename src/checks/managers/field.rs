//! Finds a claim's size in an operator's custom resource, and builds the patch that changes the size.

use serde_json::{Value, json};

use crate::k8s::claim::Claim;
use crate::k8s::json::{self, Json};
use crate::k8s::meta::Meta;
use crate::k8s::set::Set;
use crate::k8s::size::Size;

/// The dotted path of a size field. Each `[key]` picks the list item whose `key` equals the next of `clues`.
pub(crate) struct Field {
    /// The field applies only to claims that have this label.
    pub only: Option<(&'static str, &'static str)>,
    pub path: &'static str,
    pub clues: &'static [OperatorSign],
}

pub(crate) enum OperatorSign {
    /// The list item is identified by the name of the claim's template.
    Template,
    Label(&'static str),
    /// The list item is identified by the rest of the set's name, after the resource's name and this text.
    SetAfter(&'static str),
    /// The list item is identified by the `N` in `data-N-…`.
    VolumeNumber,
}

/// A claim, and the other objects that can carry the operator's labels.
pub(crate) struct OperatorEvidence<'a> {
    pub claim: &'a Claim,
    pub set: Option<&'a Set>,
    pub holders: Vec<&'a Meta>,
}

/// A field's path, with the list items that could be identified.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct FieldLocation {
    path: &'static str,
    items: Vec<String>,
}

impl OperatorEvidence<'_> {
    pub(crate) fn label(&self, key: &str) -> Option<&str> {
        self.holders.iter().find_map(|meta| meta.label(key))
    }

    /// Returns the first field whose list items can all be identified, or else the last field that
    /// could apply.
    pub(crate) fn place(&self, fields: &[Field], resource: &str) -> Option<FieldLocation> {
        let mut place = None;
        for field in
            fields.iter().filter(|f| f.only.is_none_or(|(key, value)| self.label(key) == Some(value)))
        {
            let items: Vec<_> = field.clues.iter().map_while(|clue| self.read(clue, resource)).collect();
            let is_complete = items.len() == field.clues.len();
            place = Some(FieldLocation { path: field.path, items });
            if is_complete {
                break;
            }
        }
        place
    }

    fn read(&self, clue: &OperatorSign, resource: &str) -> Option<String> {
        let name = self.claim.name();
        let found = match clue {
            OperatorSign::Template => &self.set?.slot_of(name)?.0.name,
            OperatorSign::Label(key) => self.label(key)?,
            OperatorSign::SetAfter(infix) => self.set?.name().strip_prefix(resource)?.strip_prefix(infix)?,
            OperatorSign::VolumeNumber => name
                .strip_prefix("data-")?
                .split('-')
                .next()
                .filter(|digits| digits.parse::<u32>().is_ok())?,
        };
        Some(found.to_owned())
    }
}

impl FieldLocation {
    /// Returns the path for a message, such as `spec.nodeSets[hot].size`.
    pub(crate) fn in_words(&self) -> String {
        let mut items = self.items.iter();
        let step = |step: &str| match step.split_once('[') {
            Some((list, _)) => format!("{list}[{}]", items.next().map_or("", String::as_str)),
            None => step.to_owned(),
        };
        self.path.split('.').map(step).collect::<Vec<_>>().join(".")
    }

    pub(crate) fn size_in(&self, resource: &Value) -> Option<Size> {
        resource.size(&self.locate(resource)?.0)
    }

    /// Builds a patch that sets the size and the field in `also`. Returns `None` if the list item is
    /// not found.
    pub(crate) fn patch(
        &self,
        resource: &Value,
        size: Size,
        also: Option<(&[&str], Value)>,
    ) -> Option<Value> {
        if !self.path.contains('[') {
            let mut patch = Value::Null;
            json::put(&mut patch, &self.path.split('.').collect::<Vec<_>>(), json!(size));
            if let Some((path, value)) = also {
                json::put(&mut patch, path, value);
            }
            return Some(patch);
        }
        // A merge patch would replace the whole list. The `test` operations fail if the list was reordered.
        let (pointer, mut operations) = self.locate(resource)?;
        resource.pointer(pointer.rsplit_once('/')?.0)?;
        let add = |path: String, value: Value| json!({"op": "add", "path": path, "value": value});
        operations.push(add(pointer, json!(size)));
        operations.extend(also.map(|(path, value)| add(format!("/{}", path.join("/")), value)));
        Some(Value::Array(operations))
    }

    /// Returns the field's JSON pointer, and a `test` operation for each list item on the path.
    fn locate(&self, resource: &Value) -> Option<(String, Vec<Value>)> {
        let (mut pointer, mut tests, mut items) = (String::new(), Vec::new(), self.items.iter());
        for step in self.path.split('.') {
            let (name, key) =
                step.split_once('[').map_or((step, None), |(list, key)| (list, key.strip_suffix(']')));
            pointer = format!("{pointer}/{name}");
            let Some(key) = key.map(|key| format!("/{key}")) else { continue };
            let wanted = items.next()?;
            let is_wanted =
                |value: &Value| value == wanted || value.as_u64().is_some_and(|n| wanted.parse() == Ok(n));
            let index = resource.items(&pointer).iter().position(|item| is_wanted(item.at(&key)))?;
            pointer = format!("{pointer}/{index}");
            let path = format!("{pointer}{key}");
            tests.push(json!({"op": "test", "path": path, "value": resource.at(&path)}));
        }
        Some((pointer, tests))
    }
}
