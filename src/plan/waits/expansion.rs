//! What ends the wait of an expansion that has not failed.

use crate::diagnose::expansion::LEFTOVER_STAGE;
use crate::diagnose::expansion::state::{Expansion, ExpansionState};
use crate::k8s::claim::Claim;
use crate::k8s::cluster_state::ClusterState;
use crate::plan::migration::{self, WITHOUT_RESIZER};
use crate::text::note::{Command, Note};

/// Returns what to do, as a note that follows a description of the expansion.
pub(crate) fn cure(cluster: &ClusterState, claim: &Claim, expansion: &Expansion) -> Note {
    const FOLLOW: &str = "To follow the expansion";
    let target = claim.target();
    let follow = Command::plugin("resize").arg(&target).arg(claim.request);
    match expansion.state {
        ExpansionState::AwaitingMount | ExpansionState::Queued => {
            Note::new("Start a pod that mounts the claim read-write")
        }
        ExpansionState::NeedsOffline if cluster.set_of(claim).is_some() => {
            Note::new("The volume grows only while its pod is stopped")
                .suggest("To stop the pod, and grow the volume", follow.arg("--allow-restart"))
        }
        ExpansionState::NeedsOffline => {
            Note::new("Stop the pods that use the claim").suggest("Then, to follow the expansion", follow)
        }
        ExpansionState::GrowingVolume | ExpansionState::GrowingFilesystem => {
            Note::new("The expansion is running normally").suggest(FOLLOW, follow)
        }
        ExpansionState::Cooldown => Note::new(
            "Your provider limits how often a disk can change. Kubernetes keeps trying, so do not request \
             another size",
        )
        .suggest(FOLLOW, follow),
        ExpansionState::Unanswered if claim.has_leftover_stage => {
            Note::new(LEFTOVER_STAGE).suggest("To clear that status, and grow the claim", follow)
        }
        ExpansionState::Unanswered => Note::new("If this lasts, the driver's resizer is missing or down")
            .suggest(FOLLOW, follow)
            .suggest(WITHOUT_RESIZER, migration::command(&target, Some(claim.request))),
        _ => Note::new(expansion.cure().unwrap_or("Kubernetes keeps trying")).suggest(FOLLOW, follow),
    }
}
