//! The objects that StatefulSets own, as one search of a namespace has found them.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use tokio::time::Instant;

use crate::k8s::kind::Resource;
use crate::k8s::meta::Meta;

#[derive(Clone)]
pub(super) struct Owned {
    pub began: Instant,
    pub objects: Vec<(Resource, Meta)>,
    /// The resources and API groups that could not be listed.
    pub unsearched: Vec<String>,
}

/// The latest search of each namespace. A search lists dozens of kinds, so the runs that wait for one share it.
pub(super) type Searches = Mutex<BTreeMap<String, Arc<tokio::sync::Mutex<Option<Owned>>>>>;
