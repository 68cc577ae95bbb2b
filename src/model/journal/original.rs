//! The original of a journal of watch mode's, in a namespace where no tenant can forge it.
//!
//! The journal beside the workload is then a copy, for the command line and for after an uninstall.

use serde_json::{Value, json};

use super::{Journal, Record, record_name};
use crate::model::json::Json;
use crate::model::marks;
use crate::model::meta::{Meta, Seen};
use crate::model::target::{LONGEST_NAME, Workload, shortened};

#[derive(Clone, Debug)]
pub struct Original {
    pub workload: Workload,
    pub record: Record,
    /// The resource version of the copy that this was written ahead of.
    follows: Option<String>,
}

impl Original {
    pub fn name(workload: &Workload) -> String {
        shortened(format!("{}.{}", workload.namespace, record_name(&workload.target)), LONGEST_NAME)
    }

    pub fn of(config_map: &Value) -> Self {
        let meta = Meta::of(config_map);
        let namespace = meta.label(marks::ORIGINAL).unwrap_or_default();
        let place = json!({"namespace": namespace, "name": config_map.at("/data/copy")});
        let as_copy = Record::of(&json!({"metadata": place, "data": config_map.at("/data")}));
        Self {
            workload: Workload::new(namespace, as_copy.target()),
            record: Record { seen: meta.seen(), ..as_copy },
            follows: config_map.text("/data/follows"),
        }
    }

    pub fn config_map(journal: &Journal, copy: Option<&Seen>) -> Value {
        let workload = &journal.workload;
        let mut body = Record::config_map(journal);
        body["data"]["copy"] = json!(record_name(&workload.target));
        body["data"]["follows"] = json!(copy.map_or("", |copy| &copy.version));
        body["metadata"] =
            json!({"name": Self::name(workload), "labels": {marks::ORIGINAL: workload.namespace}});
        body
    }

    /// Whether the copy is as watch mode left it: the same, or after a crash one write behind.
    pub fn is_copied_by(&self, copy: &Record) -> bool {
        copy.journal == self.record.journal || self.follows.as_ref() == Some(&copy.seen.version)
    }
}
