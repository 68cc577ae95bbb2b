//! The mark on a parked volume, which a claim has left. The mark is a stored format, like the journal.

use k8s_openapi::jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::binding::Phase;
use super::cluster_state::ClusterState;
use super::kind::Kind;
use super::marks;
use super::storage::{ReclaimPolicy, Volume};
use super::target::Target;
use crate::text::note::{Command, Cure};

pub(crate) const FORMAT_VERSION: u64 = 1;
/// A plan takes one of this tool's own events as evidence only if the event has these words.
pub(crate) const MAY_HOLD_DATA: &str = "may hold data";

/// What is known about whether a volume was ever written. No API field proves that it was not.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) enum Usage {
    Unused,
    /// The volume looks unused, but its claim is hand-made, so another pod may have
    /// written to it without a trace.
    ProbablyUnused,
    MayHoldData,
}

impl Usage {
    pub(crate) fn in_words(self) -> &'static str {
        match self {
            Self::Unused => "unused",
            Self::ProbablyUnused => "probably unused",
            Self::MayHoldData => MAY_HOLD_DATA,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct Evidence {
    pub usage: Usage,
    pub signs: Vec<String>,
}

impl Evidence {
    /// Returns the evidence for a job that cannot tell whether a volume was used.
    pub(crate) fn unknown() -> Self {
        Self { usage: Usage::MayHoldData, signs: vec!["nothing shows that it is unused".into()] }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Parked {
    pub format_version: u64,
    pub operation: String,
    pub namespace: String,
    pub claim: String,
    /// The old claim's UID. While the volume's `claimRef` has this UID, nobody has taken the volume back.
    pub claim_uid: String,
    pub pod: String,
    pub parked_at: Timestamp,
    pub evidence: Evidence,
    /// The reclaim policy that the volume had before it was parked.
    pub policy: ReclaimPolicy,
    /// `--delete-unused` was given. The consent is kept on the volume, where no tenant can forge it.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub delete_unused: bool,
    #[serde(default)]
    pub parked_by: ParkedBy,
    /// A mover found files on this new volume, so its storage may be that of another volume.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub may_share_storage: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) enum ParkedBy {
    #[default]
    Rollback,
    Recovery,
    Migration,
    Restore,
    Rename,
}

impl ParkedBy {
    /// Returns the way to use a parked volume again.
    pub(crate) fn way_back(self, volume: &str, claim: &str) -> Cure {
        if self != Self::Rollback {
            return Cure {
                purpose: format!(
                    "To put pvc/{claim} back on this volume, which has the data as it was when it was parked"
                ),
                command: Command::plugin("recover")
                    .arg(Target::claim(claim))
                    .arg(format!("--volume={volume}"))
                    .arg("--allow-restart"),
            };
        }
        // The pod could not run with this volume, so another claim must take it.
        let claim = format!("{claim}-parked");
        let patch = json!({"spec": {"claimRef": {"name": claim, "uid": null, "resourceVersion": null}}});
        Cure {
            purpose: format!(
                "Only to look at the old volume: run this, and create a claim {claim} whose volumeName is \
                 that volume"
            ),
            command: Command::merge_patch(format!("pv/{volume}"), patch),
        }
    }

    pub(crate) fn noun(self) -> &'static str {
        match self {
            Self::Rollback => "rollback",
            Self::Recovery => "recovery",
            Self::Migration => "migration",
            Self::Restore => "restore",
            Self::Rename => "rename",
        }
    }
}

/// The way in which a parked volume is removed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Disposal {
    /// The volume's provisioner deletes the disk, and then the PV.
    Erase,
    /// No provisioner can act, so only the PV object is deleted.
    Forget,
}

impl Parked {
    /// Reads the volume's parking mark.
    /// Returns `None` also for a newer release's mark, whose meaning is unknown.
    pub(crate) fn on(volume: &Volume) -> Option<Self> {
        let parked: Self = serde_json::from_str(volume.meta.annotation(marks::PARKED)?).ok()?;
        (parked.format_version <= FORMAT_VERSION).then_some(parked)
    }

    /// Checks the phase and `claimRef`, because the label stays even if someone has taken the volume back.
    pub(crate) fn is_still_parked(&self, volume: &Volume) -> bool {
        matches!(volume.phase(), Phase::Released | Phase::Failed)
            && volume.claim_uid() == Some(&self.claim_uid)
    }

    /// The PV controller changes the phase only some time after the claim is deleted.
    pub(crate) fn is_still_bound(&self, volume: &Volume) -> bool {
        volume.phase() == Phase::Bound && volume.claim_uid() == Some(&self.claim_uid)
    }

    /// Explains why the volume is pruned only if the user names it.
    pub(crate) fn protection(&self, volume: &Volume) -> Option<&'static str> {
        if !volume.is_dynamic() {
            Some("it was provisioned statically")
        } else if self.evidence.usage == Usage::MayHoldData {
            Some("it may hold data")
        } else if self.policy == ReclaimPolicy::Retain {
            Some("its own policy was Retain")
        } else {
            None
        }
    }

    /// Adds the mark to a patch that retains the volume.
    pub(crate) fn add_to(&self, patch: &mut Value) {
        patch["metadata"]["labels"][marks::PARKED_FROM] = json!(self.namespace);
        patch["metadata"]["annotations"][marks::PARKED] = json!(json!(self).to_string());
    }
}

impl Disposal {
    pub(crate) fn is_under_way(self, volume: &Volume) -> bool {
        match self {
            Self::Erase => volume.policy == ReclaimPolicy::Delete,
            Self::Forget => volume.meta.terminating,
        }
    }

    /// Returns a clause that names what still needs the volume's disk, or is about to take the volume back.
    pub(crate) fn obstacle(self, cluster: &ClusterState, volume: &Volume) -> Option<String> {
        let name = &volume.meta.name;
        let mut claims = cluster.claims.values().filter(|claim| !claim.meta.terminating);
        if let Some(claim) = claims.find(|claim| claim.volume.as_ref() == Some(name)) {
            return Some(format!("pvc/{} asks for it by name", claim.name()));
        }
        if self == Self::Forget {
            return None;
        }
        volume.why_shared(cluster).or_else(|| cluster.attachment_of(volume))
    }

    /// Chooses how to remove the volume. A zone without nodes still has its provisioner, but the provisioner
    /// of a node-local volume disappears with the node.
    pub(crate) fn of(cluster: &ClusterState, volume: &Volume) -> Self {
        let is_stranded =
            !cluster.nodes.is_empty() && !cluster.nodes.values().any(|node| node.reaches(volume));
        // A PV that someone has deleted goes as soon as it is Released, whatever its provisioner does.
        let is_deleted = volume.meta.terminating && volume.is_retained();
        if !volume.is_dynamic() || is_deleted || (is_stranded && volume.is_node_local()) {
            Self::Forget
        } else {
            Self::Erase
        }
    }
}

impl Volume {
    /// Returns a clause that says why erasing this parked volume could erase another one.
    pub(crate) fn why_shared(&self, cluster: &ClusterState) -> Option<String> {
        match cluster.volumes.values().find(|other| self.shares_storage_with(other)) {
            Some(other) if self.is_directory() => {
                Some(format!("its directory is, contains or lies inside that of pv/{}", other.meta.name))
            }
            Some(other) => Some(format!("pv/{} uses the same disk", other.meta.name)),
            None if Parked::on(self).is_some_and(|mark| mark.may_share_storage) => {
                Some("it had files when it was new, so its storage may be that of another volume".into())
            }
            None if self.has_reusable_path() && cluster.unreadable.contains(&Kind::PersistentVolume) => Some(
                "another volume may have its directory, and you may not list PersistentVolumes to find out"
                    .into(),
            ),
            None => None,
        }
    }
}
