//! Reads raw API objects. A field that is absent or has another type reads as absent.

use std::collections::{BTreeMap, BTreeSet};

use k8s_openapi::jiff::Timestamp;
use serde_json::Value;

use super::size::Size;

/// Typed access by JSON pointer.
pub(crate) trait Json {
    fn at(&self, pointer: &str) -> &Value;

    fn text(&self, pointer: &str) -> Option<String> {
        self.at(pointer).as_str().filter(|text| !text.is_empty()).map(str::to_owned)
    }

    fn flag(&self, pointer: &str) -> bool {
        self.at(pointer).as_bool().unwrap_or(false)
    }

    fn count(&self, pointer: &str) -> Option<u64> {
        self.at(pointer).as_u64()
    }

    fn size(&self, pointer: &str) -> Option<Size> {
        match self.at(pointer) {
            Value::String(text) => Size::from_quantity(text),
            Value::Number(number) => Size::from_quantity(&number.to_string()),
            _ => None,
        }
    }

    fn time(&self, pointer: &str) -> Option<Timestamp> {
        self.at(pointer).as_str()?.parse().ok()
    }

    fn items(&self, pointer: &str) -> &[Value] {
        self.at(pointer).as_array().map_or(&[], Vec::as_slice)
    }

    fn texts(&self, pointer: &str) -> Vec<String> {
        self.items(pointer).iter().filter_map(|item| item.text("")).collect()
    }

    fn text_map(&self, pointer: &str) -> BTreeMap<String, String> {
        let entries = self.at(pointer).as_object().into_iter().flatten();
        entries.filter_map(|(key, value)| Some((key.clone(), value.as_str()?.to_owned()))).collect()
    }
}

impl Json for Value {
    /// Avoids `Value::pointer`, which allocates twice for each key in case the key has an escape.
    fn at(&self, pointer: &str) -> &Value {
        let found = if pointer.contains('~') {
            self.pointer(pointer)
        } else {
            pointer.split('/').skip(1).try_fold(self, |value, key| match value {
                Self::Array(items) => items.get(key.parse::<usize>().ok()?),
                _ => value.get(key),
            })
        };
        found.unwrap_or(&Self::Null)
    }
}

/// Sets the value at `path`, creating missing objects. Unlike indexing, this function cannot panic.
pub(crate) fn put(object: &mut Value, path: &[&str], value: Value) {
    let Some((key, rest)) = path.split_first() else {
        *object = value;
        return;
    };
    if !object.is_object() {
        *object = Value::Object(serde_json::Map::new());
    }
    put(&mut object[key], rest, value);
}

/// Removes `keys` from the object at `pointer`.
pub(crate) fn remove(object: &mut Value, pointer: &str, keys: &[&str]) {
    if let Some(map) = object.pointer_mut(pointer).and_then(Value::as_object_mut) {
        map.retain(|key, _| !keys.contains(&key.as_str()));
    }
}

/// Returns the dotted paths at which two values differ, for messages.
pub(crate) fn differences(path: &str, left: &Value, right: &Value) -> Vec<String> {
    match (left, right) {
        _ if left == right => Vec::new(),
        (Value::Object(a), Value::Object(b)) => {
            let keys: BTreeSet<&String> = a.keys().chain(b.keys()).collect();
            keys.into_iter()
                .flat_map(|key| differences(&format!("{path}.{key}"), &left[key], &right[key]))
                .collect()
        }
        (Value::Array(a), Value::Array(b)) if a.len() == b.len() => {
            let pairs = a.iter().zip(b).enumerate();
            pairs.flat_map(|(index, (a, b))| differences(&format!("{path}[{index}]"), a, b)).collect()
        }
        // An explicit null and an absent field mean the same to the API server.
        (Value::Object(map), Value::Null) | (Value::Null, Value::Object(map))
            if map.values().all(Value::is_null) =>
        {
            Vec::new()
        }
        _ => vec![path.to_owned()],
    }
}

/// Removes nulls, empty maps and empty lists, which the server treats as absent.
pub(crate) fn without_blanks(value: Value) -> Value {
    match value {
        Value::Array(items) if items.is_empty() => Value::Null,
        Value::Array(items) => items.into_iter().map(without_blanks).collect(),
        Value::Object(fields) => {
            let fields = fields.into_iter().map(|(key, value)| (key, without_blanks(value)));
            let kept: serde_json::Map<_, _> = fields.filter(|(_, value)| !value.is_null()).collect();
            if kept.is_empty() { Value::Null } else { kept.into() }
        }
        scalar => scalar,
    }
}
