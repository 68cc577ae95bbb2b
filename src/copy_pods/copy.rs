//! What is copied where, and the names of the objects that do it.

use serde_json::Value;

use super::role::Role;
use crate::k8s::cluster_state::ClusterState;
use crate::k8s::marks;
use crate::k8s::mover_status::{ContainerState, MOVER};
use crate::k8s::pod::Pod;
use crate::text::name::digest;

/// The pod annotation that asks for the last pass. It is never removed, since a pod makes only one.
pub(super) const LAST_PASS: &str = "kubectl-volume.io/last-pass";

/// OpenEBS's ZFS and LVM drivers refuse a second mount unless the class says `shared`. The ZFS driver then
/// still refuses a read-only one (openebs/zfs-localpv#405). TopoLVM refuses one too.
const SINGLE_MOUNT_DRIVERS: [&str; 4] =
    ["zfs.csi.openebs.io", "local.csi.openebs.io", "topolvm.io", "topolvm.cybozu.com"];

/// One copy of one claim. It is built afresh from the journal and the cluster at each step.
#[derive(Clone, Debug)]
pub(crate) struct VolumeCopy {
    /// The journal's ID.
    pub operation: String,
    pub source: String,
    /// The claim through which the movers reach the source's volume, which is usually the source itself.
    pub mounted_source: String,
    /// A temporary claim, which may still be Pending. It owns every object of the copy.
    pub target: String,
    pub image: String,
    /// The workload's pod spec, or `Null` for an unused claim.
    pub workload: Value,
    /// The node of the running pod, if there is one.
    pub source_node: Option<String>,
    /// `None` means beside the source.
    pub target_node: Option<String>,
    /// No StatefulSet pod can be held, so the source claim is deleted before the last pass. That keeps new
    /// pods from using it.
    pub is_deleted_first: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Pass {
    /// The workload may be writing.
    Live,
    /// Nothing else uses the source.
    Last,
}

pub(crate) fn is_mover(pod: &Pod) -> bool {
    pod.mover.is_some()
}

/// Returns whether this mover could still write to the new volume.
pub(crate) fn may_write(pod: &Pod) -> bool {
    let has_ended =
        pod.mover.as_ref().is_some_and(|mover| matches!(mover.container, ContainerState::Ended { .. }));
    !has_ended && pod.meta.label(MOVER) != Some(Role::Sender.name())
}

impl VolumeCopy {
    /// Returns the copy for a source that is gone, and whose volume this claim has now.
    pub(crate) fn through(self, claim: &str) -> Self {
        Self { mounted_source: claim.to_owned(), source_node: None, is_deleted_first: false, ..self }
    }

    /// The checker's pod is the only record that there is no live pass.
    pub(crate) fn has_skipped_live_pass(&self, cluster: &ClusterState) -> bool {
        self.pod(cluster, Role::Checker).is_some_and(|pod| !pod.meta.terminating)
    }

    /// Returns the mover pods that exist.
    pub(crate) fn pods<'a>(&self, cluster: &'a ClusterState) -> Vec<&'a Pod> {
        [Role::Receiver, Role::Sender, Role::Checker]
            .iter()
            .filter_map(|role| self.pod(cluster, *role))
            .collect()
    }

    /// Returns the name of the pod whose log has the progress.
    pub(crate) fn progress_pod(&self) -> String {
        self.name()
    }

    pub(super) fn name(&self) -> String {
        format!("volume-copy-{}", digest(&format!("{}/{}", self.operation, self.source)))
    }

    /// The copier and the receiver share a name, so that two pods can never write to the target.
    pub(super) fn pod_name(&self, role: Role) -> String {
        match role {
            Role::Copier | Role::Receiver => self.name(),
            Role::Sender | Role::Checker => format!("{}-{}", self.name(), role.name()),
        }
    }

    pub(super) fn pod<'a>(&self, cluster: &'a ClusterState, role: Role) -> Option<&'a Pod> {
        cluster.pods.get(&self.pod_name(role)).filter(|pod| is_mover(pod))
    }

    /// Whether new pods would be a sender and a receiver. Pods that exist decide for themselves, because
    /// `source_node` is gone once the workload's pod has stopped.
    ///
    /// Older kubelets stop updating the downward API of a pod that has a Terminating claim
    /// (kubernetes/kubernetes#130335). Such a pod would never see the request for the last pass.
    pub(crate) fn has_sender(&self) -> bool {
        self.is_between_nodes() || self.is_deleted_first
    }

    pub(super) fn is_block(&self, cluster: &ClusterState) -> bool {
        let mut claims = [&self.source, &self.target].into_iter().filter_map(|name| cluster.claims.get(name));
        claims.any(|claim| claim.is_block())
    }

    /// Whether the target is known to hold nothing but this copy. A device that was made for the temporary
    /// claim may show what its blocks held before, and has no place for a mark.
    pub(super) fn may_overwrite(&self, cluster: &ClusterState) -> bool {
        let Some(target) = cluster.claims.get(&self.target) else { return false };
        let is_new = target.volume.as_ref().is_some_and(|volume| volume.ends_with(&target.meta.uid));
        target.meta.annotation(marks::ACCEPTED) == Some(&self.operation) || (is_new && self.is_block(cluster))
    }

    pub(super) fn is_between_nodes(&self) -> bool {
        self.target_node.is_some() && self.target_node != self.source_node
    }

    /// Returns a clause that says why no mover can mount the source beside the running pod, if that is known.
    pub(crate) fn why_no_live_pass(&self, cluster: &ClusterState) -> Option<String> {
        let (Some(claim), Some(_)) = (cluster.claims.get(&self.source), &self.source_node) else {
            return None;
        };
        if claim.access_modes().iter().any(|mode| mode == "ReadWriteOncePod") {
            return Some(format!("pvc/{} is ReadWriteOncePod", self.source));
        }
        if self.is_block(cluster) {
            return None;
        }
        let driver = cluster.driver_of(claim).filter(|driver| SINGLE_MOUNT_DRIVERS.contains(driver))?;
        Some(format!("{driver} does not let a second pod mount pvc/{}", self.source))
    }
}
