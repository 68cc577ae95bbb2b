//! The facts that a rollback or a migration needs in addition to the cluster state.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

use crate::k8s::pod::Pod;
use crate::k8s::storage::Class;

/// What a plan lists as not checked if `PlacementFacts::is_partial` is set.
pub(crate) const OTHER_NAMESPACES: &str =
    "what other namespaces' pods take of each node (you may not list them)";

/// The raw objects that affect a pod's placement. A field is `None` if the caller may not read that kind.
#[derive(Clone, Debug, Default)]
pub(crate) struct PlacementFacts {
    pub classes: BTreeMap<String, Class>,
    /// The pods of every namespace that have not ended, the stuck ones included.
    pub pods: Vec<Value>,
    /// `pods` holds only the pods of this namespace.
    pub is_partial: bool,
    pub capacities: Option<Vec<Value>>,
    /// The namespace's events of every type.
    pub events: Option<Vec<Value>>,
    pub has_attachments: bool,
    /// By node, the CSI drivers that have registered there. It is empty if CSINodes may not be listed.
    pub drivers: BTreeMap<String, BTreeSet<String>>,
}

/// The pods with claims that a namespace has had since a plan was made.
#[derive(Clone, Debug, Default)]
pub(crate) struct PastPods {
    pub by_uid: BTreeMap<String, Pod>,
    /// Whether the API server still had the history of that whole period.
    pub is_complete: bool,
}

impl PastPods {
    /// Records a pod. Two watches report pods, so an older state can arrive last.
    /// A pod never loses its node, so a state with a node is kept.
    pub(crate) fn note(&mut self, pod: Pod) {
        if self.by_uid.get(&pod.meta.uid).is_none_or(|known| known.node.is_none()) {
            self.by_uid.insert(pod.meta.uid.clone(), pod);
        }
    }
}

/// The signs of a volume's use, which are read before a claim is released and again after it is gone.
#[derive(Clone, Debug, Default)]
pub(crate) struct UsageTraces {
    /// The namespace's events of every type, if they may be read.
    pub events: Option<Vec<Value>>,
    pub has_attachments: bool,
    pub pods: PastPods,
}
