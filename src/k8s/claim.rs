//! A PersistentVolumeClaim.

use std::collections::BTreeSet;

use k8s_openapi::jiff::{SignedDuration, Timestamp};
use serde_json::Value;

use super::json::Json;
use super::meta::Meta;
use super::size::Size;
use super::storage::MIGRATED_TO;
use crate::k8s::target::Target;

pub(crate) const SELECTED_NODE: &str = "volume.kubernetes.io/selected-node";
pub(crate) const PROVISIONER: &str = "volume.kubernetes.io/storage-provisioner";
pub(crate) const RESIZER: &str = "volume.kubernetes.io/storage-resizer";
const SNAPSHOT_PROTECTION: &str = "snapshot.storage.kubernetes.io/pvc-as-source-protection";
pub(crate) const PROTECTION: &str = "kubernetes.io/pvc-protection";
const REQUEST_FIELD: &str = "/fieldsV1/f:spec/f:resources/f:requests/f:storage";

#[derive(Clone, Debug)]
pub(crate) struct Claim {
    pub meta: Meta,
    pub bound: bool,
    pub volume: Option<String>,
    pub class: Option<String>,
    pub sharing: Sharing,
    pub request: Size,
    /// The time when the storage request was last written, or a little later.
    pub requested_at: Option<Timestamp>,
    /// The same as `requested_at`, for the attributes class.
    pub class_requested_at: Option<Timestamp>,
    /// The time when the latest expansion ended, or `None` if the claim has always had its capacity.
    pub grown_at: Option<Timestamp>,
    /// The time of creation, if the claim named its volume from the start. Such a claim may have replaced one
    /// of the same name, after a rebind or a copy.
    pub prebound_at: Option<Timestamp>,
    pub capacity: Size,
    /// The size that the resizer is working on, or last worked on.
    pub allocated: Option<Size>,
    pub stage: Option<ResizeStage>,
    /// A kubelet without the recovery feature finished an expansion and left `NodeResizePending` behind. The
    /// resizer ignores every later request until that is cleared. `stage` is then `None`.
    pub has_leftover_stage: bool,
    pub conditions: Vec<Condition>,
    /// The claim as the server sent it, so that re-creating it keeps fields unknown to this release.
    pub raw: Value,
}

/// Who can use a claim at the same time, going by its access modes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Sharing {
    OnePod,
    OneNode,
    ManyNodes,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum ResizeStage {
    ControllerInProgress,
    ControllerInfeasible,
    NodePending,
    NodeInProgress,
    NodeInfeasible,
}

impl ResizeStage {
    pub(crate) fn is_on_node(self) -> bool {
        matches!(self, Self::NodePending | Self::NodeInProgress | Self::NodeInfeasible)
    }

    /// Parses the stage names of Kubernetes 1.31 and later, 1.28 to 1.30, and the older
    /// `status.resizeStatus`.
    fn parse(name: &str) -> Option<Self> {
        Some(match name {
            "ControllerResizeInProgress" | "ControllerExpansionInProgress" => Self::ControllerInProgress,
            "ControllerResizeInfeasible" | "ControllerResizeFailed" | "ControllerExpansionFailed" => {
                Self::ControllerInfeasible
            }
            "NodeResizePending" | "NodeExpansionPending" => Self::NodePending,
            "NodeResizeInProgress" | "NodeExpansionInProgress" => Self::NodeInProgress,
            "NodeResizeInfeasible" | "NodeResizeFailed" | "NodeExpansionFailed" => Self::NodeInfeasible,
            _ => return None,
        })
    }
}

/// A condition whose status is `True`.
#[derive(Clone, Debug)]
pub(crate) struct Condition {
    pub name: String,
    pub message: Option<String>,
    pub since: Option<Timestamp>,
}

impl Claim {
    pub(crate) fn of(raw: Value) -> Self {
        let meta = Meta::of(&raw);
        // The beta annotation takes precedence over `spec.storageClassName`.
        let class = meta.annotation("volume.beta.kubernetes.io/storage-class").map(str::to_owned);
        let stage = raw
            .text("/status/allocatedResourceStatuses/storage")
            .or_else(|| raw.text("/status/resizeStatus"));
        let true_conditions = raw.items("/status/conditions").iter().filter(|c| c["status"] == "True");
        let (capacity, allocated) = (
            raw.size("/status/capacity/storage").unwrap_or_default(),
            raw.size("/status/allocatedResources/storage"),
        );
        let stage = stage.as_deref().and_then(ResizeStage::parse);
        let has_leftover_stage = raw.at("/status/allocatedResourceStatuses/storage") == "NodeResizePending"
            && allocated.is_none_or(|allocated| allocated <= capacity);
        let is_prebound = meta.annotation("pv.kubernetes.io/bound-by-controller").is_none();
        Self {
            bound: raw.at("/status/phase") == "Bound",
            volume: raw.text("/spec/volumeName"),
            class: class.or_else(|| raw.text("/spec/storageClassName")).filter(|class| !class.is_empty()),
            request: raw.size("/spec/resources/requests/storage").unwrap_or_default(),
            sharing: match raw.items("/spec/accessModes") {
                [only] if only == "ReadWriteOncePod" => Sharing::OnePod,
                [only] if only == "ReadWriteOnce" => Sharing::OneNode,
                _ => Sharing::ManyNodes,
            },
            requested_at: written_at(&raw, REQUEST_FIELD),
            class_requested_at: written_at(&raw, "/fieldsV1/f:spec/f:volumeAttributesClassName"),
            grown_at: grown_at(&raw),
            prebound_at: if is_prebound { meta.created } else { None },
            capacity,
            allocated,
            stage: if has_leftover_stage { None } else { stage },
            has_leftover_stage,
            conditions: true_conditions
                .map(|condition| Condition {
                    name: condition.text("/type").unwrap_or_default(),
                    message: condition.text("/message"),
                    since: condition.time("/lastTransitionTime"),
                })
                .collect(),
            meta,
            raw,
        }
    }

    pub(crate) fn name(&self) -> &str {
        &self.meta.name
    }

    pub(crate) fn target(&self) -> Target {
        Target::claim(self.name())
    }

    pub(crate) fn condition(&self, name: &str) -> Option<&Condition> {
        self.conditions.iter().find(|condition| condition.name == name)
    }

    /// Returns the size that a ResourceQuota counts for this claim.
    pub(crate) fn charge(&self) -> Size {
        self.request.max(self.allocated.unwrap_or_default())
    }

    /// Returns the provisioner that the PV controller has handed the claim to.
    pub(crate) fn provisioner(&self) -> Option<&str> {
        [MIGRATED_TO, PROVISIONER, "volume.beta.kubernetes.io/storage-provisioner"]
            .iter()
            .find_map(|key| self.meta.annotation(key))
    }

    pub(crate) fn selected_node(&self) -> Option<&str> {
        self.meta.annotation(SELECTED_NODE)
    }

    pub(crate) fn spec(&self) -> &Value {
        self.raw.at("/spec")
    }

    pub(crate) fn selector(&self) -> &Value {
        self.spec().at("/selector")
    }

    pub(crate) fn current_attributes_class(&self) -> Option<String> {
        self.raw.text("/status/currentVolumeAttributesClassName")
    }

    /// Returns the attributes classes that the claim asks for, has, or is getting.
    pub(crate) fn attributes_classes(&self) -> Vec<String> {
        let wanted = self.spec().text("/volumeAttributesClassName");
        [wanted, self.current_attributes_class(), self.modification().0].into_iter().flatten().collect()
    }

    /// Returns the attributes class that the resizer is working on, and how far it has come.
    pub(crate) fn modification(&self) -> (Option<String>, Option<&str>) {
        let status = self.raw.at("/status/modifyVolumeStatus");
        (status.text("/targetVolumeAttributesClassName"), status.at("/status").as_str())
    }

    /// The order matters for a claim that is created again, because its manifest must still apply.
    pub(crate) fn access_modes_in_order(&self) -> Vec<String> {
        self.spec().texts("/accessModes")
    }

    pub(crate) fn access_modes(&self) -> BTreeSet<String> {
        self.raw.texts("/spec/accessModes").into_iter().collect()
    }

    pub(crate) fn is_for_one_pod(&self) -> bool {
        self.sharing == Sharing::OnePod
    }

    pub(crate) fn is_for_one_node(&self) -> bool {
        self.sharing == Sharing::OneNode
    }

    /// Whether the claim is to be filled from a snapshot or from another claim.
    pub(crate) fn has_data_source(&self) -> bool {
        !self.raw.at("/spec/dataSource").is_null() || !self.raw.at("/spec/dataSourceRef").is_null()
    }

    pub(crate) fn is_block(&self) -> bool {
        self.raw.at("/spec/volumeMode") == "Block"
    }

    pub(crate) fn is_lost(&self) -> bool {
        self.raw.at("/status/phase") == "Lost"
    }

    pub(crate) fn was_never_bound(&self) -> bool {
        self.volume.is_none() && self.meta.annotation("pv.kubernetes.io/bind-completed").is_none()
    }

    /// Whether a snapshot of the claim is not ready yet. Until it is, the claim cannot be deleted.
    pub(crate) fn is_being_snapshotted(&self) -> bool {
        self.meta.has_finalizer(SNAPSHOT_PROTECTION)
    }

    /// Returns a finalizer other than `kubernetes.io/pvc-protection`. A snapshot's finalizer does not count
    /// while the claim is not deleted, because a run can wait for the snapshot.
    pub(crate) fn foreign_finalizer_name(&self) -> Option<&String> {
        let passes =
            |name: &str| name == PROTECTION || (name == SNAPSHOT_PROTECTION && !self.meta.terminating);
        self.meta.finalizers.iter().find(|name| !passes(name))
    }

    pub(crate) fn foreign_finalizer(&self) -> Option<String> {
        let finalizer = self.foreign_finalizer_name()?;
        Some(format!(
            "pvc/{} has the finalizer {finalizer}, which would keep it from being re-created",
            self.name()
        ))
    }

    /// Explains why deleting and re-creating this claim would not give the same claim back.
    pub(crate) fn why_not_replaceable(&self) -> Option<String> {
        let name = self.name();
        if self.meta.terminating {
            return Some(format!("pvc/{name} is being deleted"));
        }
        self.why_not_recreatable()
    }

    /// The same, for a claim that may be Terminating already.
    pub(crate) fn why_not_recreatable(&self) -> Option<String> {
        let pod = self.meta.owners.iter().find(|owner| owner.kind == "Pod");
        let ephemeral = pod.map(|pod| {
            format!("{} belongs to pod/{}, and is deleted with that pod", self.target(), pod.name)
        });
        self.foreign_finalizer().or(ephemeral)
    }

    /// Whether the resizer's status is still about an earlier request than the current one.
    pub(crate) fn is_behind(&self) -> bool {
        self.stage.is_some() && self.allocated.is_some_and(|allocated| allocated != self.request)
    }
}

/// Returns the earliest entry of `managedFields` that has the field. An entry's time is that of its manager's
/// last write to any field.
fn writer_of<'a>(raw: &'a Value, field: &str) -> Option<(Timestamp, &'a Value)> {
    let writers = raw.items("/metadata/managedFields").iter().filter(|entry| !entry.at(field).is_null());
    writers.filter_map(|entry| Some((entry.time("/time")?, entry))).min_by_key(|(time, _)| *time)
}

fn written_at(raw: &Value, field: &str) -> Option<Timestamp> {
    writer_of(raw, field).map(|(time, _)| time)
}

/// The PV controller binds a claim, and then writes its phase and its capacity together. Any other write of the
/// capacity is an expansion.
fn grown_at(raw: &Value) -> Option<Timestamp> {
    const BINDING_TAKES: SignedDuration = SignedDuration::from_secs(30);
    let (written, writer) = writer_of(raw, "/fieldsV1/f:status/f:capacity/f:storage")?;
    let is_other_manager = writer.at("/fieldsV1/f:status/f:phase").is_null();
    // In k3s the kubelet and the PV controller are one manager, so only the times show an expansion.
    let is_later = written_at(raw, "/fieldsV1/f:metadata/f:annotations/f:pv.kubernetes.io~1bind-completed")
        .is_some_and(|bound| {
            written.duration_since(bound) > BINDING_TAKES && written_at(raw, REQUEST_FIELD) > Some(bound)
        });
    (is_other_manager || (is_later && writer["manager"] != "kube-controller-manager")).then_some(written)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn only_a_write_of_the_capacity_after_the_binding_is_a_growth() {
        let at = |minute: u8| format!("2026-01-02T03:{minute:02}:00Z");
        let request = json!({"f:spec": {"f:resources": {"f:requests": {"f:storage": {}}}}});
        let binding = json!({"f:metadata": {"f:annotations": {"f:pv.kubernetes.io/bind-completed": {}}}});
        let phase = json!({"f:status": {"f:phase": {}}});
        let capacity = json!({"f:status": {"f:capacity": {"f:storage": {}}}});
        let both = json!({"f:status": {"f:phase": {}, "f:capacity": {"f:storage": {}}}});
        const CONTROLLER: &str = "kube-controller-manager";
        for (case, binder, writes, grown) in [
            ("bound a minute after its creation", CONTROLLER, vec![(1, &request), (1, &both)], None),
            ("labelled later by its deployer", "k3s", vec![(9, &request), (1, &both)], None),
            ("given another access mode by its volume", "k3s", vec![(1, &request), (9, &both)], None),
            ("labelled, and given another access mode", CONTROLLER, vec![(4, &request), (5, &both)], None),
            ("grown under k3s", "k3s", vec![(4, &request), (5, &both)], Some(5)),
            ("grown at once", CONTROLLER, vec![(1, &request), (1, &phase), (1, &capacity)], Some(1)),
            ("grown, and labelled", CONTROLLER, vec![(9, &request), (1, &phase), (5, &capacity)], Some(5)),
        ] {
            let entries = [(1, &binding)].into_iter().chain(writes).map(|(minute, fields)| {
                let manager = if *fields == request || *fields == capacity { "other" } else { binder };
                json!({"manager": manager, "time": at(minute), "fieldsV1": fields})
            });
            let meta = json!({"creationTimestamp": at(0), "managedFields": Vec::from_iter(entries)});
            let grown_at = Claim::of(json!({"metadata": meta})).grown_at;
            assert_eq!(grown_at.map(|time| time.to_string()), grown.map(at), "{case}");
        }
    }
}
