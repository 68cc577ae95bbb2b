//! The names that this tool writes into a cluster. Later releases must keep reading them.

use serde_json::Value;

/// The source of events, and the name of what watch mode installs. Earlier releases were field manager under
/// it too.
pub(crate) const NAME: &str = "kubectl-volume";
/// The field manager of every write. Flux erases the fields of any manager whose name starts with `kubectl`.
pub(crate) const FIELD_MANAGER: &str = "volume-plugin";
pub(crate) const OWN_FIELD_MANAGERS: [&str; 2] = [FIELD_MANAGER, NAME];
/// The label on journal ConfigMaps.
pub(crate) const JOURNAL: &str = "kubectl-volume.io/journal";
/// The label on the originals of watch mode's journals. Its value is the workload's namespace.
pub(crate) const ORIGINAL: &str = "kubectl-volume.io/journal-of";
/// Annotation that ties an object to the journal that is changing it.
pub(crate) const OPERATION: &str = "kubectl-volume.io/operation";
/// PV annotation with the reclaim policy that the volume had before this tool set `Retain`.
pub(crate) const POLICY: &str = "kubectl-volume.io/reclaim-policy";
/// PV label with the namespace that a rollback released the volume from.
pub(crate) const PARKED_FROM: &str = "kubectl-volume.io/parked-from";
/// PV annotation with the rest of what is known about a parked volume, as JSON.
pub(crate) const PARKED: &str = "kubectl-volume.io/parked";
/// Pod finalizer that keeps a stopped pod from being replaced.
pub(crate) const HOLD: &str = "kubectl-volume.io/hold";
/// Pod annotation whose change makes the kubelet look at the pod's claims again.
pub(crate) const WAKE: &str = "kubectl-volume.io/wake";
/// StatefulSet or claim annotation with the minimum size at which watch mode keeps the claims.
pub(crate) const SIZE: &str = "kubectl-volume.io/size";
/// StatefulSet or pod annotation that lists the additional actions that watch mode may take.
pub(crate) const ALLOW: &str = "kubectl-volume.io/allow";
/// StatefulSet annotation with the sizes that the admission webhook removed from an update.
pub(crate) const REQUESTED_SIZES: &str = "kubectl-volume.io/wish";
/// StatefulSet annotation with the templates' labels, annotations and attributes classes that the admission
/// webhook removed from an update, as JSON.
pub(crate) const REQUESTED_TEMPLATES: &str = "kubectl-volume.io/requested-templates";
/// StatefulSet or pod annotation in which watch mode reports, as JSON.
pub(crate) const STATUS: &str = "kubectl-volume.io/status";
/// kubectl's own annotation, which this tool only reads.
pub(crate) const LAST_APPLIED: &str = "kubectl.kubernetes.io/last-applied-configuration";
/// Namespace label that turns admission on, with the value `enabled`.
pub(crate) const ADMISSION: &str = "kubectl-volume.io/admission";
/// The annotation, on a pod, a claim or a revision, that names the StatefulSet for whose swap it is kept from
/// Argo CD.
pub(crate) const SHIELD: &str = "kubectl-volume.io/shield";
/// The annotation on an Application, a Kustomization or a HelmRelease that operations have paused, as JSON.
pub(crate) const PAUSED: &str = "kubectl-volume.io/paused";

/// Returns whether this tool wrote an entry of `managedFields`.
pub(crate) fn is_own_entry(entry: &Value) -> bool {
    OWN_FIELD_MANAGERS.iter().any(|manager| entry["manager"] == *manager)
}

/// The label on a VolumeSnapshot that `--snapshot` asked for. Its value is the ID of the operation.
pub(crate) const SNAPSHOT: &str = "kubectl-volume.io/snapshot";

/// StatefulSet or claim annotation with the rules by which watch mode grows volumes that are filling up.
pub(crate) const AUTOGROW: &str = "kubectl-volume.io/autogrow";

/// The annotation on a temporary claim whose volume a mover has found empty, and apart from the source. Its
/// value is the ID of the operation.
pub(crate) const ACCEPTED: &str = "kubectl-volume.io/accepted";
