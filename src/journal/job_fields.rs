//! The parts of a journal that only one job understands. Their types are in that job's folder.

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

/// A type that a job stores under a key of its own, in the goal or in the progress.
pub(crate) trait JobField: Default + Serialize + DeserializeOwned {
    const KEY: &'static str;
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(transparent)]
pub(crate) struct JobFields(Map<String, Value>);

impl JobFields {
    pub(crate) fn try_get<T: JobField>(&self) -> serde_json::Result<T> {
        self.0.get(T::KEY).map_or_else(|| Ok(T::default()), T::deserialize)
    }

    /// Returns the field. A job refuses a journal with an unreadable field before this function is called.
    pub(crate) fn get<T: JobField>(&self) -> T {
        self.try_get().unwrap_or_default()
    }

    pub(crate) fn update<T: JobField>(&mut self, change: impl FnOnce(&mut T)) {
        let mut field = self.get();
        change(&mut field);
        self.set(field);
    }

    pub(crate) fn set<T: JobField>(&mut self, field: T) {
        self.0.insert(T::KEY.into(), json!(field));
    }
}
