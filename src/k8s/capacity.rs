//! What a CSI driver publishes about its nodes and its free space.

use std::collections::BTreeSet;

use serde_json::Value;

use super::json::Json;
use super::meta::{Labels, selects};
use super::size::Size;

/// A CSIStorageCapacity.
pub(crate) struct Capacity<'a> {
    pub total: Option<Size>,
    pub largest_volume: Option<Size>,
    topology: &'a Value,
}

impl<'a> Capacity<'a> {
    pub(crate) fn of_class(published: &'a [Value], class: &str) -> Vec<Self> {
        let view = |raw: &'a Value| Self {
            total: raw.size("/capacity"),
            largest_volume: raw.size("/maximumVolumeSize"),
            topology: raw.at("/nodeTopology"),
        };
        published.iter().filter(|raw| raw["storageClassName"] == class).map(view).collect()
    }

    pub(crate) fn serves(&self, node_labels: &Labels) -> bool {
        selects(self.topology, node_labels)
    }
}

pub(crate) fn is_published_by(csi_driver: &Value) -> bool {
    csi_driver.flag("/spec/storageCapacity")
}

pub(crate) fn registered_drivers(csi_node: &Value) -> BTreeSet<String> {
    csi_node.items("/spec/drivers").iter().filter_map(|driver| driver.text("/name")).collect()
}
