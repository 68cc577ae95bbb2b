//! Keeps Argo CD from pruning pods, claims and revisions while their StatefulSet is absent.
//!
//! They often carry the Application's tracking label, and only their owner protects them. The shield is on
//! the objects themselves, so it holds after a crash too.

use std::time::Duration;

use crate::k8s::cluster_state::ClusterState;
use crate::k8s::kind::Kind;
use crate::k8s::meta::Meta;
use crate::k8s::set::Set;
use crate::k8s::target::Workload;
use crate::k8s::{argo, marks};
use crate::plan::next::Next;
use crate::plan::step::{Edit, Step};

/// Adoption takes milliseconds. A set that another writer created with another selector never adopts.
const ADOPTION: Duration = Duration::from_secs(10);

/// Returns the objects that need a shield for the swap of this set.
pub(crate) fn objects<'a>(cluster: &'a ClusterState, set: &'a Set) -> Vec<(Kind, &'a Meta)> {
    if !argo::may_track(set) {
        return Vec::new();
    }
    let pods = cluster.pods_of(set).map(|(_, pod)| (Kind::Pod, &pod.meta));
    let claims =
        cluster.members(set).into_iter().map(|member| (Kind::PersistentVolumeClaim, &member.claim.meta));
    let revisions = cluster.revisions_of(set).map(|revision| (Kind::ControllerRevision, &revision.meta));
    pods.chain(claims).chain(revisions).filter(|(_, meta)| !meta.terminating).collect()
}

/// Returns the objects that have a shield for this workload, from this operation or an earlier one.
pub(crate) fn shielded<'a>(
    cluster: &'a ClusterState,
    workload: &'a Workload,
) -> impl Iterator<Item = (Kind, &'a Meta)> {
    let pods = cluster.pods.values().map(|pod| (Kind::Pod, &pod.meta));
    let claims = cluster.claims.values().map(|claim| (Kind::PersistentVolumeClaim, &claim.meta));
    let revisions = cluster.revisions.values().map(|revision| (Kind::ControllerRevision, &revision.meta));
    pods.chain(claims).chain(revisions).filter(|(_, meta)| {
        meta.annotation(marks::SHIELD).is_some_and(|set| Some(set) == workload.set_name())
    })
}

/// Returns `None` once every object has its shield.
pub(crate) fn put_on(cluster: &ClusterState, set: &Set) -> Option<Next> {
    let bare = objects(cluster, set).into_iter().filter(|(_, meta)| meta.annotation(marks::SHIELD).is_none());
    Next::all(bare.map(|(kind, meta)| Step::Edit {
        edit: Edit::Shield(kind),
        object: meta.object_version(),
        patch: argo::shield(meta, set.name()),
    }))
}

/// Returns `None` once no shield is left. It is called only while no swap is open.
pub(crate) fn take_off(cluster: &ClusterState, workload: &Workload) -> Option<Next> {
    let step = |(kind, meta): (Kind, &Meta)| Step::Edit {
        edit: Edit::Unshield(kind),
        object: meta.object_version(),
        patch: argo::unshield(meta),
    };
    let next = Next::all(shielded(cluster, workload).map(step))?;
    let is_orphan = |(kind, meta): (Kind, &Meta)| {
        kind != Kind::PersistentVolumeClaim && meta.owners.is_empty() && !meta.terminating
    };
    Some(if cluster.set_for(workload).is_some() && shielded(cluster, workload).any(is_orphan) {
        next.after(ADOPTION, "adoption".into(), format!("{workload} to adopt its pods"))
    } else {
        next
    })
}
