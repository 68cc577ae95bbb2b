//! The effects that a plan has on the cluster.
//!
//! Permissions, dry runs, quota, consents and the trust in a journal all follow from a plan's effects.
//! The `match` for each of these has no wildcard arm, so a new effect does not compile until all handle it.

use std::collections::BTreeSet;

use serde::Serialize;

use crate::diagnose::claim_edit::ClaimEdit;
use crate::journal::goal::{Action, Change, ClaimGoal, Goal, Origin, TemplateRoute};
use crate::k8s::cluster_state::ClusterState;
use crate::k8s::parked::Usage;
use crate::k8s::target::Workload;

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub(crate) enum Effect {
    /// Sets the claim's storage request. Someone else may have set the same request already.
    SetRequest {
        claim: String,
        change: Change,
    },
    /// Deletes the claim, and creates it again on the same volume.
    ReplaceClaim {
        claim: String,
    },
    /// Binds the claim to this volume, and creates the claim again if that is needed. Another volume that it
    /// has is parked.
    ReconnectClaim {
        claim: String,
        volume: String,
    },
    /// Makes a volume from the snapshot, creates the claim again on that volume, and parks the old one.
    RestoreClaim {
        claim: String,
        snapshot: String,
    },
    /// Deletes this claim, whose volume goes to a claim of another name.
    TakeVolumeOf {
        claim: String,
    },
    /// Copies the claim to a new volume with pods, creates the claim again on that volume, and parks the old
    /// one.
    CopyClaim {
        claim: String,
    },
    /// Takes a VolumeSnapshot of the claim, which is kept.
    Snapshot {
        claim: String,
    },
    /// Stops the pod that uses the claim. Unless `is_certain`, the stop depends on the driver's answer.
    StopPod {
        claim: String,
        is_certain: bool,
    },
    ResizeTemplate {
        template: String,
        change: Change,
    },
    /// Changes the StatefulSet's templates in place, on a server that allows it.
    UpdateSet,
    /// Deletes the StatefulSet, and creates it again around its pods.
    RecreateSet,
    /// Gives the existing claims of a template its new labels, annotations or attributes class.
    EditClaims {
        template: String,
        edit: ClaimEdit,
    },
    /// Makes the claim ask for the attributes class that it has.
    RestoreAttributesClass {
        claim: String,
    },
    /// Replaces each pod of the StatefulSet once, so that it gets other volumes.
    ReplacePods,
    /// Selects another node for the claims of a pod that has no node.
    MovePod {
        pod: String,
        /// The node that the user chose, if any.
        node: Option<String>,
        claims: Vec<String>,
    },
    /// Re-creates the claim without its volume. An unbound claim has a volume only if the run gives it one.
    ParkVolume {
        claim: String,
        usage: Usage,
        was_bound: bool,
    },
    /// Erases the volumes that the run has parked, if they count as unused.
    EraseUnusedVolumes,
}

impl Effect {
    pub(crate) fn of_snapshots(goal: &Goal) -> Vec<Self> {
        let claims = goal.snapshots.iter().flat_map(|snapshots| &snapshots.claims);
        claims.map(|claim| Self::Snapshot { claim: claim.clone() }).collect()
    }

    /// Returns the effects of bringing a goal's claims and templates to their sizes.
    pub(crate) fn of_sizes(goal: &Goal) -> Vec<Self> {
        let mut effects = Self::of_snapshots(goal);
        for ClaimGoal { name, change, action, volume, .. } in goal.active_claims() {
            let stop = |is_certain| Self::StopPod { claim: name.clone(), is_certain };
            effects.extend(
                (!matches!(action, Action::Reconnect | Action::Copy))
                    .then(|| Self::SetRequest { claim: name.clone(), change: *change }),
            );
            match action {
                Action::Rebind { .. } => {
                    effects.extend([Self::ReplaceClaim { claim: name.clone() }, stop(true)])
                }
                Action::Grow | Action::GrowFirst => {
                    effects.extend((goal.allow_restart && goal.set_uid.is_some()).then(|| stop(false)));
                }
                Action::Reconnect => {
                    let (claim, volume) = (name.clone(), volume.clone().unwrap_or_default());
                    match goal.origins.get(name) {
                        Some(Origin::Snapshot { name, .. }) => {
                            effects.push(Self::RestoreClaim { claim, snapshot: name.clone() })
                        }
                        Some(Origin::Claim { name, .. }) => effects.extend([
                            Self::ReconnectClaim { claim, volume },
                            Self::TakeVolumeOf { claim: name.clone() },
                        ]),
                        None => effects.push(Self::ReconnectClaim { claim, volume }),
                    }
                    effects.extend(goal.allow_restart.then(|| stop(true)));
                }
                Action::Copy => {
                    effects.push(Self::CopyClaim { claim: name.clone() });
                    effects.extend(goal.allow_restart.then(|| stop(true)));
                }
                Action::Lower | Action::Keep => {}
            }
        }
        if let Some(route) = goal.route {
            let changed = goal.templates.iter().filter(|(_, change)| change.from != change.to);
            effects.extend(
                changed
                    .map(|(name, change)| Self::ResizeTemplate { template: name.clone(), change: *change }),
            );
            effects.push(match route {
                TemplateRoute::InPlace => Self::UpdateSet,
                TemplateRoute::Swap => Self::RecreateSet,
            });
        }
        effects
    }

    /// Returns the existing claims whose volumes these effects change or replace.
    pub(crate) fn changed_volumes(
        effects: &[Self],
        cluster: &ClusterState,
        workload: &Workload,
    ) -> BTreeSet<String> {
        let mut claims = Vec::new();
        for effect in effects {
            match effect {
                Self::SetRequest { claim, .. }
                | Self::ReplaceClaim { claim }
                | Self::ReconnectClaim { claim, .. }
                | Self::CopyClaim { claim }
                | Self::RestoreClaim { claim, .. }
                | Self::TakeVolumeOf { claim }
                | Self::ParkVolume { claim, was_bound: true, .. } => claims.extend(cluster.claims.get(claim)),
                Self::EditClaims { template, edit } if edit.attributes_class.is_some() => {
                    claims.extend(cluster.claims_of_template(workload, template));
                }
                _ => {}
            }
        }
        claims.iter().filter(|claim| claim.volume.is_some()).map(|claim| claim.meta.name.clone()).collect()
    }

    /// Whether the workload has one replica fewer while this effect takes place.
    pub(crate) fn disrupts(&self) -> bool {
        match self {
            Self::ReplaceClaim { .. }
            | Self::CopyClaim { .. }
            | Self::RestoreClaim { .. }
            | Self::TakeVolumeOf { .. }
            | Self::ReconnectClaim { .. }
            | Self::StopPod { .. }
            | Self::ReplacePods
            | Self::MovePod { .. }
            | Self::ParkVolume { .. }
            | Self::EraseUnusedVolumes => true,
            Self::SetRequest { .. }
            | Self::Snapshot { .. }
            | Self::EditClaims { .. }
            | Self::RestoreAttributesClass { .. }
            | Self::ResizeTemplate { .. }
            | Self::UpdateSet
            | Self::RecreateSet => false,
        }
    }
}
