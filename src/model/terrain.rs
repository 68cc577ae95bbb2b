//! What a rollback must know of the cluster besides its snapshot.

use std::collections::BTreeMap;

use serde_json::Value;

/// Raw objects. `None` stands for what the caller may not read.
#[derive(Clone, Debug, Default)]
pub struct Terrain {
    pub classes: BTreeMap<String, Value>,
    /// The pods of every namespace that have not ended, the stuck ones included.
    pub pods: Vec<Value>,
    /// `pods` holds only this namespace's.
    pub is_partial: bool,
    pub capacities: Option<Vec<Value>>,
    /// The namespace's events of every type.
    pub events: Option<Vec<Value>>,
    pub has_attachments: bool,
}
