//! The original of a watch mode journal, stored in a namespace where no tenant can forge it.
//!
//! The journal in the workload's namespace is a copy, for the command line and for use after an uninstall.

use serde_json::{Value, json};

use super::Journal;
use super::record::{Record, record_name};
use crate::k8s::body::Body;
use crate::k8s::json::Json;
use crate::k8s::marks;
use crate::k8s::meta::{Meta, ObjectVersion};
use crate::k8s::target::Workload;
use crate::text::name::{LONGEST_NAME, shortened};

#[derive(Clone, Debug)]
pub(crate) struct Original {
    pub workload: Workload,
    pub record: Record,
    /// The resource version that the copy had when this original was written. The original is written first.
    follows: Option<String>,
}

impl Original {
    pub(crate) fn name(workload: &Workload) -> String {
        shortened(format!("{}.{}", workload.namespace, record_name(&workload.target)), LONGEST_NAME)
    }

    pub(crate) fn of(config_map: &Value) -> Self {
        let meta = Meta::of(config_map);
        let namespace = meta.label(marks::ORIGINAL).unwrap_or_default();
        let place = json!({"namespace": namespace, "name": config_map.data()["copy"]});
        let as_copy = Record::of(&json!({"metadata": place, "data": config_map.data()}));
        Self {
            workload: Workload::new(namespace, as_copy.target()),
            record: Record { observed: meta.object_version(), ..as_copy },
            follows: config_map.data().text("/follows"),
        }
    }

    pub(crate) fn config_map(journal: &Journal, copy: Option<&ObjectVersion>) -> Value {
        let workload = &journal.workload;
        let mut body = Record::config_map(journal);
        body["data"]["copy"] = json!(record_name(&workload.target));
        body["data"]["follows"] = json!(copy.map_or("", |copy| &copy.version));
        body.replace_metadata(
            json!({"name": Self::name(workload), "labels": {marks::ORIGINAL: workload.namespace}}),
        );
        body
    }

    /// Whether the copy is as watch mode left it: equal to the original, or one write behind after a crash.
    pub(crate) fn is_copied_by(&self, copy: &Record) -> bool {
        copy.journal == self.record.journal || self.follows.as_ref() == Some(&copy.observed.version)
    }
}
