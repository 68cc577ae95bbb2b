//! Defines what a restore is asked to do.

use std::collections::BTreeMap;

use serde_json::Value;

use super::choice::Choice;
use crate::journal::size_request::Scope;
use crate::k8s::target::Workload;
use crate::placement::facts::PlacementFacts;

/// The restores of one namespace.
#[derive(Default)]
pub(crate) struct RestoreWorkloads {
    pub workloads: BTreeMap<Workload, Scope>,
    pub choice: Choice,
    pub allow_restart: bool,
    pub deployments: Vec<Value>,
    pub placement: PlacementFacts,
    /// The driver of each VolumeSnapshotClass that could be read.
    pub snapshot_drivers: BTreeMap<String, String>,
}
