//! The writes that bind a claim to its volume.

use std::time::Duration;

use serde_json::{Value, json};

use super::view::Replacement;
use crate::journal::pod_stop::Rebind;
use crate::k8s::body::Body;
use crate::k8s::claim::Claim;
use crate::k8s::cluster_state::ClusterState;
use crate::k8s::storage::Volume;
use crate::k8s::{marks, patches};
use crate::plan::next::Next;
use crate::plan::step::Edit;

/// This PV annotation holds the capacity that a claim gets when it binds, until the filesystem has grown.
const PRE_RESIZE: &str = "volume.alpha.kubernetes.io/pre-resize-capacity";

/// The PV controller binds within milliseconds. After a conflict, the controller tries again only when the
/// claim changes, or at its resync 15 s later.
const BINDING: Duration = Duration::from_millis(200);

pub(super) fn await_binding(claim: &Claim, volume: &Volume) -> Next {
    let (version, name) = (&claim.meta.version, claim.name());
    let waiting_for = format!("pvc/{name} to be bound to pv/{} again", volume.meta.name);
    let nudge = Next::edit(Edit::Nudge, &claim.meta, patches::annotation(marks::WAKE, Some(version)));
    nudge.after(BINDING, format!("unbound {} {version}", claim.meta.uid), waiting_for)
}

/// Without a `claimRef`, any claim could bind to the volume.
pub(super) fn reservation(cluster: &ClusterState, rebind: &Rebind, volume: &Volume) -> Value {
    let mut patch = patches::claim_reference(&cluster.namespace, &rebind.claim, None);
    if volume.size > rebind.capacity {
        // The new claim must not show space that its filesystem may not have.
        patch.annotate(PRE_RESIZE, rebind.capacity);
    }
    patch
}

/// Restores the PV's size. At the failed size, the kubelet would try to grow the volume at every mount, and
/// fail the mount. The old claim must be gone first, or the resizer would enlarge the PV again.
pub(super) fn restore_size(rebind: &Rebind, volume: &Volume) -> Option<Next> {
    let is_due = rebind.restores_size && volume.size == rebind.volume_size && volume.size > rebind.capacity;
    let patch = json!({"metadata": {"annotations": {PRE_RESIZE: null}}, "spec": {"capacity": {"storage": rebind.capacity}}});
    is_due.then(|| Next::edit(Edit::RestoreSize, &volume.meta, patch))
}

/// Returns what is left to do for a claim that is Bound, if a controller has created that claim first.
pub(super) fn complete(it: Replacement, rebind: &Rebind, volume: &Volume, new: &Claim) -> Option<Next> {
    if let Some(next) = restore_size(rebind, volume) {
        return Some(next);
    }
    if new.meta.is_marked(&it.journal.id) {
        return None;
    }
    // A claim that was made from a template lacks what people added to the old claim.
    let saved = rebind.saved.as_ref()?;
    let mut patch = json!({"metadata": {"labels": saved.labels(), "annotations": saved.annotations()}});
    patch.annotate(marks::OPERATION, &it.journal.id);
    Some(Next::edit(Edit::RestoreMetadata, &new.meta, patch))
}
