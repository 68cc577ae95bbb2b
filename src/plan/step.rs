//! The writes that the engine can decide on.
//! Each step can be repeated, and names the state that it relied on.

use std::fmt;

use serde_json::Value;

use crate::journal::pod_stop::PodStop;
use crate::journal::progress::{LastPass, NodeSelection};
use crate::journal::swap::Dependent;
use crate::k8s::body::Body;
use crate::k8s::kind::Kind;
use crate::k8s::meta::{Meta, ObjectVersion};
use crate::k8s::size::Size;
use crate::text::note::{counted, listing};

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Step {
    /// A merge patch that applies only to the object exactly as it was seen.
    Edit {
        edit: Edit,
        object: ObjectVersion,
        patch: Value,
    },
    /// Creates an object that this operation has deleted.
    /// The create is sent even if the journal cannot be saved, so a new object needs a different step.
    Recreate {
        kind: Kind,
        name: String,
        body: Value,
    },
    /// Creates new objects, in this order. The last one is what the step is for.
    Create(Vec<(Kind, Value)>),
    /// Deletes an object that this operation has created, and no longer needs.
    Remove {
        kind: Kind,
        object: ObjectVersion,
        /// The object is a pod that can no longer write, so nobody needs to wait for its kubelet.
        at_once: bool,
    },
    /// Opens the copy of these claims. It writes only the journal, after it has read their pod.
    BeginCopy(Box<PodStop>),
    /// Changes an annotation, which makes the kubelet and the controllers look at the pod at once.
    Wake {
        pod: ObjectVersion,
        token: String,
    },
    Unwake {
        pod: ObjectVersion,
    },
    /// `BeginSwap` and `BeginPodStop` write only the journal: they repeat the dry runs
    /// and save the original values.
    BeginSwap {
        set: ObjectVersion,
    },
    BeginPodStop(Box<PodStop>),
    /// Deletes the set and orphans what it owns.
    DeleteSet {
        set: ObjectVersion,
    },
    DeleteClaim {
        claim: ObjectVersion,
    },
    /// Removes the PV object, and leaves its disk.
    DeleteVolume {
        volume: ObjectVersion,
    },
    /// Selects the node on which a claim is provisioned.
    SelectNode {
        claim: ObjectVersion,
        node: String,
        selection: NodeSelection,
    },
    /// Reads the evidence again for the volumes that are being released. This step writes nothing.
    ReadEvidence {
        pod: String,
        volumes: Vec<String>,
    },
    /// Begins to record every pod of the namespace, before the last pass of this claim. It writes nothing.
    WatchPods {
        claim: String,
    },
    /// Finds out whether a pod has used the claims since `WatchPods`. It annotates the mover, because the
    /// record is complete once it shows that write.
    CheckLastPass {
        mover: ObjectVersion,
        /// What is known if no pod has.
        proves: LastPass,
    },
    Evict {
        pod: ObjectVersion,
        must_finish: bool,
    },
    RestoreSpec {
        set: ObjectVersion,
        fields: Vec<(&'static str, Value)>,
    },
    /// Makes the set the owner of what the old set owned.
    RestoreOwner {
        set: ObjectVersion,
        dependents: Vec<Dependent>,
    },
}

/// The purpose of a patch.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Edit {
    Request(Size),
    /// Removes a resize stage that a finished expansion left in the claim's status.
    ClearStage,
    /// Adds the resizer's own annotation, because any change to it ends the resizer's backoff.
    WakeResizer,
    UnwakeResizer,
    Metadata,
    AttributesClass,
    AttributesClassBack,
    MarkClaim,
    UnmarkClaim,
    /// Removes the set from a claim's owners, so that the garbage collector cannot delete the claim.
    Disown,
    Unprotect,
    MarkSet {
        retains: bool,
    },
    UpdateTemplates,
    /// Unmarks the set. This write comes last, because any later write would add to `managedFields` again.
    UnmarkSet,
    Hold,
    Release,
    Retain,
    /// Sets `Retain` on the new volume of a migration, once its copy is verified.
    RetainCopy,
    /// Sets `Retain` and the marks again, on a volume whose claim is absent.
    RetainAgain,
    /// Reserves the volume for its claim's name while the old claim still exists.
    ReserveAhead,
    Reserve,
    Unreserve,
    /// Ties a volume that is to be reconnected to the operation and to its claim's name.
    MarkVolume,
    RestoreSize,
    /// Annotates a claim, because any change makes the PV controller try again to bind the claim.
    Nudge,
    RestoreMetadata,
    RestorePolicy,
    LeaveRetained,
    Deselect,
    Park,
    /// Removes the operation's mark from a volume that is parked already.
    LeaveParked,
    /// Tells a mover that the workload has stopped.
    LastPass,
    Erase,
    /// Keeps Argo CD from pruning an object of this kind.
    Shield(Kind),
    Unshield(Kind),
}

impl Edit {
    fn kind(self) -> Kind {
        match self {
            Self::Request(_)
            | Self::ClearStage
            | Self::WakeResizer
            | Self::UnwakeResizer
            | Self::Metadata
            | Self::AttributesClass
            | Self::AttributesClassBack
            | Self::MarkClaim
            | Self::UnmarkClaim
            | Self::Disown
            | Self::Deselect
            | Self::Nudge
            | Self::RestoreMetadata
            | Self::Unprotect => Kind::PersistentVolumeClaim,
            Self::MarkSet { .. } | Self::UpdateTemplates | Self::UnmarkSet => Kind::StatefulSet,
            Self::Hold | Self::Release | Self::LastPass => Kind::Pod,
            Self::Shield(kind) | Self::Unshield(kind) => kind,
            Self::Retain
            | Self::RetainCopy
            | Self::RetainAgain
            | Self::ReserveAhead
            | Self::Reserve
            | Self::Unreserve
            | Self::MarkVolume
            | Self::RestoreSize
            | Self::RestorePolicy
            | Self::LeaveRetained
            | Self::Park
            | Self::LeaveParked
            | Self::Erase => Kind::PersistentVolume,
        }
    }
}

impl Step {
    pub(crate) fn edit(edit: Edit, object: &Meta, patch: Value) -> Self {
        Self::Edit { edit, object: object.object_version(), patch }
    }

    /// Returns the object to read when the outcome of the write is in doubt.
    pub(crate) fn object(&self) -> (Kind, &str) {
        match self {
            Self::Edit { edit, object, .. } => (edit.kind(), &object.name),
            Self::Recreate { kind, name, .. }
            | Self::Remove { kind, object: ObjectVersion { name, .. }, .. } => (*kind, name),
            Self::Create(objects) => objects.last().map_or((Kind::Pod, ""), |(kind, body)| {
                (*kind, body.metadata()["name"].as_str().unwrap_or_default())
            }),
            Self::Wake { pod, .. } | Self::Unwake { pod } | Self::Evict { pod, .. } => (Kind::Pod, &pod.name),
            Self::ReadEvidence { pod, .. } => (Kind::Pod, pod),
            Self::WatchPods { claim } => (Kind::PersistentVolumeClaim, claim),
            Self::CheckLastPass { mover, .. } => (Kind::Pod, &mover.name),
            Self::DeleteVolume { volume } => (Kind::PersistentVolume, &volume.name),
            Self::DeleteClaim { claim } | Self::SelectNode { claim, .. } => {
                (Kind::PersistentVolumeClaim, &claim.name)
            }
            Self::BeginPodStop(pod_stop) | Self::BeginCopy(pod_stop) => {
                (Kind::PersistentVolumeClaim, pod_stop.claims().next().unwrap_or_default())
            }
            Self::BeginSwap { set }
            | Self::DeleteSet { set }
            | Self::RestoreSpec { set, .. }
            | Self::RestoreOwner { set, .. } => (Kind::StatefulSet, &set.name),
        }
    }

    /// Whether the step is needed to bring back a missing object.
    /// Neither a journal that cannot be written nor a refusal stops such a step.
    pub(crate) fn must_finish(&self) -> bool {
        match self {
            Self::Evict { must_finish, .. } => *must_finish,
            Self::Edit { edit, .. } => matches!(
                edit,
                Edit::Unprotect
                    | Edit::RetainAgain
                    | Edit::Reserve
                    | Edit::Unreserve
                    | Edit::RestoreSize
                    | Edit::Nudge
            ),
            Self::Recreate { .. } => true,
            Self::Wake { .. }
            | Self::Create(_)
            | Self::Remove { .. }
            | Self::BeginCopy(_)
            | Self::Unwake { .. }
            | Self::BeginSwap { .. }
            | Self::BeginPodStop(_)
            | Self::DeleteSet { .. }
            | Self::DeleteClaim { .. }
            | Self::DeleteVolume { .. }
            | Self::SelectNode { .. }
            | Self::ReadEvidence { .. }
            | Self::WatchPods { .. }
            | Self::CheckLastPass { .. }
            | Self::RestoreSpec { .. }
            | Self::RestoreOwner { .. } => false,
        }
    }

    /// Whether the step stops a running pod, or commits the run to that.
    pub(crate) fn stops_pod(&self) -> bool {
        match self {
            Self::BeginPodStop(pod_stop) => !pod_stop.pods.is_empty(),
            _ => matches!(self, Self::Evict { .. } | Self::Edit { edit: Edit::Hold, .. }),
        }
    }

    /// Returns a key for detecting repeats.
    /// Two steps with the same key make the same change to the same object.
    pub(crate) fn key(&self) -> String {
        let detail = match self {
            Self::Wake { pod, token } => format!("{} {token}", pod.uid),
            Self::SelectNode { claim, selection, .. } => format!("{} {}", claim.uid, selection.tries),
            Self::Edit { object, .. }
            | Self::Remove { object, .. }
            | Self::Unwake { pod: object }
            | Self::Evict { pod: object, .. }
            | Self::DeleteVolume { volume: object }
            | Self::BeginSwap { set: object }
            | Self::DeleteSet { set: object }
            | Self::RestoreSpec { set: object, .. }
            | Self::RestoreOwner { set: object, .. } => object.uid.clone(),
            Self::ReadEvidence { volumes, .. } => volumes.join(" "),
            Self::CheckLastPass { mover, proves } => format!("{} {proves:?}", mover.uid),
            // The key has no UID, because something that keeps creating the claim gives
            // it a new UID each time.
            Self::DeleteClaim { .. }
            | Self::Recreate { .. }
            | Self::Create(_)
            | Self::WatchPods { .. }
            | Self::BeginCopy(_)
            | Self::BeginPodStop(_) => String::new(),
        };
        format!("{self} {detail}")
    }

    /// Whether the step is bookkeeping that the user need not be told about.
    pub(crate) fn is_quiet(&self) -> bool {
        use Edit::{Disown, MarkClaim, MarkSet, Nudge, UnmarkClaim, UnmarkSet, Unprotect};
        match self {
            Self::Edit { edit, .. } => {
                matches!(
                    edit,
                    Edit::LeaveParked
                        | Edit::UnwakeResizer
                        | MarkClaim
                        | UnmarkClaim
                        | Disown
                        | Unprotect
                        | Nudge
                        | MarkSet { retains: false }
                        | UnmarkSet
                        | Edit::Shield(_)
                        | Edit::Unshield(_)
                )
            }
            Self::RestoreOwner { dependents, .. } => dependents.is_empty(),
            Self::SelectNode { selection, .. } => selection.tries > 1,
            _ => matches!(
                self,
                Self::Unwake { .. }
                    | Self::BeginCopy(_)
                    | Self::ReadEvidence { .. }
                    | Self::WatchPods { .. }
                    | Self::CheckLastPass { .. }
                    | Self::BeginSwap { .. }
                    | Self::BeginPodStop(_)
            ),
        }
    }
}

impl fmt::Display for Step {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (kind, name) = self.object();
        write!(f, "{kind}/{name}: ")?;
        match self {
            Self::Edit { edit, .. } => edit.fmt(f),
            Self::Recreate { kind: Kind::StatefulSet, .. } => f.write_str("created with the new template"),
            Self::Recreate { .. } => f.write_str("created again"),
            Self::Wake { .. } => f.write_str("annotated, so that Kubernetes acts now; no restart"),
            Self::Unwake { .. } => f.write_str("removed the temporary annotation"),
            Self::Create(_) => f.write_str("created"),
            Self::Remove { .. } => f.write_str("deleted, because it is no longer needed"),
            Self::BeginSwap { .. } | Self::BeginCopy(_) | Self::BeginPodStop(_) => {
                f.write_str("checked that it can be changed")
            }
            Self::DeleteSet { .. } => {
                f.write_str("removed for a moment, to be re-created; the pods keep running")
            }
            Self::DeleteClaim { .. } => f.write_str("deleted; its volume is kept"),
            Self::DeleteVolume { .. } => f.write_str("removed; no disk was erased"),
            Self::SelectNode { node, .. } => write!(f, "to be provisioned on {node}"),
            Self::ReadEvidence { .. } | Self::WatchPods { .. } | Self::CheckLastPass { .. } => {
                f.write_str("checked that nothing else uses its volumes")
            }
            Self::Evict { .. } => f.write_str("evicted"),
            Self::RestoreSpec { fields, .. } => {
                write!(f, "set {} back to what it was", listing(fields.iter().map(|(name, _)| name)))
            }
            Self::RestoreOwner { dependents, .. } => {
                write!(f, "owns {} again", counted(dependents.len(), "object"))
            }
        }
    }
}

impl fmt::Display for Edit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Request(size) => return write!(f, "requested {size}"),
            Self::MarkClaim | Self::MarkSet { retains: false } => "marked as part of this operation",
            Self::UnmarkClaim => "removed the mark of this operation",
            Self::Metadata => "has its template's new labels and annotations",
            Self::AttributesClass => "requested the new attributes class",
            Self::AttributesClassBack => "requested its earlier attributes class again",
            Self::Disown => "removed its owner reference",
            Self::Unprotect => "removed the protection finalizer, because its pods have ended",
            Self::MarkSet { retains: true } => "set to retain its claims",
            Self::UpdateTemplates => "updated in place",
            Self::UnmarkSet => "restored its field managers",
            Self::Hold => "added a finalizer, so that the pod is not replaced yet",
            Self::Release => "removed the finalizer, so that the pod is replaced",
            Self::Deselect => "its selected node is reset",
            Self::Park | Self::LeaveParked => "parked, which means kept without a claim until you prune it",
            Self::LastPass => "asked to copy and verify the last changes",
            Self::ClearStage => "cleared the status that a finished expansion had left behind",
            Self::WakeResizer => "annotated, so that the resizer tries again now",
            Self::UnwakeResizer => "removed the temporary annotation",
            Self::MarkVolume => "set to Retain and marked, so that it can be bound to its claim",
            Self::Shield(_) => "annotated, so that Argo CD does not prune it",
            Self::Unshield(_) => "has its own Argo CD options again",
            Self::Erase => "handed to its provisioner for deletion",
            Self::Retain => "set to Retain",
            Self::RetainCopy => "holds the complete, verified copy; set to Retain",
            Self::RetainAgain => "set to Retain and marked again, after something undid that",
            Self::ReserveAhead | Self::Reserve => "reserved for its claim",
            Self::Unreserve => "given back to its old claim",
            Self::RestoreSize => "shows the real size of its disk again",
            Self::Nudge => "annotated, so that Kubernetes binds it now",
            Self::RestoreMetadata => "has its labels and annotations again",
            Self::LeaveRetained => "keeps the policy Retain, because its claim is not bound to it",
            Self::RestorePolicy => "reclaim policy set back to what it was",
        })
    }
}
