//! The goal of an operation.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::copy::{CopyGoal, Destination};
use super::job_fields::JobFields;
use super::pause::SyncResource;
use super::size_request::SizeRequest;
use crate::k8s::claim::Claim;
use crate::k8s::cluster_state::ClusterState;
use crate::k8s::set_edit::{SetChange, SetEdit};
use crate::k8s::size::Size;

/// The changes that the user approved. A goal never changes after the approval.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Goal {
    pub job: JobName,
    #[serde(rename = "wish")]
    pub size_request: SizeRequest,
    /// The user allows pods to be stopped.
    pub allow_restart: bool,
    /// The user allows claims to grow more than tenfold.
    #[serde(default)]
    pub allow_large: bool,
    /// The GitOps tools and operators that the user chose to ignore.
    pub ignored_managers: BTreeSet<String>,
    /// The GitOps resources that the run pauses. The checks add them.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub pauses: BTreeSet<SyncResource>,
    /// The UID of the StatefulSet that the plan was made for.
    pub set_uid: Option<String>,
    /// The size that each template's claims must reach, whether or not the template changes.
    pub templates: BTreeMap<String, Change>,
    /// The way in which the templates are changed. `None` leaves the StatefulSet unchanged.
    pub route: Option<TemplateRoute>,
    pub claims: Vec<ClaimGoal>,
    /// What changes in the StatefulSet besides growing sizes.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub set_edit: Option<SetEdit>,
    /// Where the claims with [`Action::Copy`] go.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub copy: Option<CopyGoal>,
    /// By claim, where the volume of an [`Action::Reconnect`] comes from, unless that volume is free already.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub origins: BTreeMap<String, Origin>,
    /// The snapshots that are taken before anything changes.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub snapshots: Option<SnapshotGoal>,
    /// The resource version at which the plan listed pods. Every later pod is evidence of a volume's use.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub pods_version: Option<String>,
    #[serde(flatten)]
    pub job_fields: JobFields,
}

impl Goal {
    /// Returns a goal that changes nothing and holds no consent.
    pub(crate) fn new(job: JobName) -> Self {
        Self {
            job,
            size_request: SizeRequest::default(),
            allow_restart: false,
            allow_large: false,
            ignored_managers: BTreeSet::new(),
            pauses: BTreeSet::new(),
            set_uid: None,
            templates: BTreeMap::new(),
            route: None,
            claims: Vec::new(),
            set_edit: None,
            copy: None,
            origins: BTreeMap::new(),
            snapshots: None,
            pods_version: None,
            job_fields: JobFields::default(),
        }
    }

    pub(crate) fn template_sizes(&self) -> BTreeMap<String, Size> {
        self.templates.iter().map(|(name, change)| (name.clone(), change.to)).collect()
    }

    pub(crate) fn set_change(&self) -> SetChange<'_> {
        SetChange { sizes: self.template_sizes(), edit: self.set_edit.as_ref() }
    }

    /// Returns the target size of the first claim, preferring a claim that changes.
    pub(crate) fn first_size(&self) -> Option<Size> {
        self.active_claims().chain(&self.claims).next().map(|claim| claim.change.to)
    }

    pub(crate) fn claim(&self, name: &str) -> Option<&ClaimGoal> {
        self.claims.iter().find(|claim| claim.name == name)
    }

    pub(crate) fn active_claims(&self) -> impl Iterator<Item = &ClaimGoal> {
        self.claims.iter().filter(|claim| claim.action != Action::Keep)
    }

    /// Whether the goal includes a rebind of the claim. Any other rebind is the rescue of a released claim.
    pub(crate) fn plans_rebind(&self, claim: &str) -> bool {
        let is_rebound = |action| matches!(action, Action::Rebind { .. } | Action::Reconnect | Action::Copy);
        self.claim(claim).is_some_and(|wanted| is_rebound(wanted.action))
    }

    /// Returns each claim that is reconnected to a volume that exists already, with that volume.
    pub(crate) fn reconnects(&self) -> impl Iterator<Item = (&str, &str)> {
        let claims = self.claims.iter().filter(|claim| claim.action == Action::Reconnect);
        claims.filter_map(|claim| Some((claim.name.as_str(), claim.volume.as_deref()?)))
    }

    /// Returns what the claim's new volume is like, if the operation provisions one.
    pub(crate) fn destination_of(&self, claim: &str) -> Option<&Destination> {
        match self.origins.get(claim) {
            Some(Origin::Snapshot { destination, .. }) => Some(destination),
            _ => self.copy.as_ref()?.destinations.get(claim),
        }
    }

    /// Returns the reconnected claims and those that give up their volumes, each with the name that its data has
    /// afterwards.
    pub(crate) fn replaced_claims(&self) -> Vec<(&str, &str)> {
        let mut claims = Vec::new();
        for claim in self.reconnected_claims() {
            claims.push((claim, claim));
            if let Some(Origin::Claim { name, .. }) = self.origins.get(claim) {
                claims.push((name, claim));
            }
        }
        claims
    }

    /// Whether the workload's pods stop together, so that none meets another with data of a different time.
    pub(crate) fn stops_pods_together(&self) -> bool {
        matches!(self.job, JobName::Restore | JobName::Rename) || !self.origins.is_empty()
    }

    pub(crate) fn copies(&self, claim: &str) -> bool {
        self.claim(claim).is_some_and(|wanted| wanted.action == Action::Copy)
    }

    pub(crate) fn reconnected_claims(&self) -> Vec<&str> {
        let claims = self.claims.iter().filter(|claim| claim.action == Action::Reconnect);
        claims.map(|claim| claim.name.as_str()).collect()
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, strum::IntoStaticStr)]
#[serde(rename_all = "camelCase")]
pub(crate) enum JobName {
    Resize,
    Recover,
    Rollback,
    Apply,
    Migrate,
    Snapshot,
    Restore,
    Rename,
}

impl JobName {
    /// Returns the prefix of the reason of each event that the job records, as in `ResizeStarted`.
    pub(crate) fn event_prefix(self) -> &'static str {
        self.into()
    }

    pub(crate) fn noun(self) -> &'static str {
        match self {
            Self::Resize => "resize",
            Self::Recover => "recovery",
            Self::Rollback => "rollback",
            Self::Apply => "template change",
            Self::Migrate => "migration",
            Self::Snapshot => "snapshot",
            Self::Restore => "restore",
            Self::Rename => "rename",
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Change {
    pub from: Size,
    pub to: Size,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) enum TemplateRoute {
    InPlace,
    Swap,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct ClaimGoal {
    pub name: String,
    /// The claim's UID, or `None` for the claim of a replica that is still to be created.
    pub uid: Option<String>,
    /// The claim's storage request before and after the operation.
    #[serde(flatten)]
    pub change: Change,
    pub action: Action,
    /// The volume of an [`Action::Reconnect`], unless that volume is still to be made from a snapshot.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub volume: Option<String>,
}

impl ClaimGoal {
    pub(crate) fn of(claim: &Claim, to: Size, action: Action) -> Self {
        let (name, uid) = (claim.meta.name.clone(), Some(claim.meta.uid.clone()));
        Self { name, uid, change: Change { from: claim.request, to }, action, volume: None }
    }

    /// Returns the goal of a claim, present or not, that is bound to a volume of this size.
    pub(crate) fn reconnect(cluster: &ClusterState, name: &str, size: Size, volume: Option<&String>) -> Self {
        let claim = cluster.claims.get(name);
        Self {
            name: name.to_owned(),
            uid: claim.map(|claim| claim.meta.uid.clone()),
            change: Change { from: claim.map_or(size, |claim| claim.request), to: size },
            action: Action::Reconnect,
            volume: volume.cloned(),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) enum Action {
    Keep,
    /// The claim grows before the others, so that a size that the backend rejects harms only one claim.
    GrowFirst,
    Grow,
    Lower,
    /// The claim is re-created on its volume with its current capacity, and grows from that size.
    #[serde(rename_all = "camelCase")]
    Rebind {
        restores_size: bool,
    },
    /// The claim, which need not exist, is bound to a given volume. Another volume that it has is parked.
    Reconnect,
    /// The data is copied to a new volume, and the claim is created again on that volume.
    Copy,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) enum Origin {
    /// The volume is taken from this claim, which is deleted.
    Claim { name: String, uid: String },
    /// The volume is made from this VolumeSnapshot.
    Snapshot { name: String, destination: Destination },
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct SnapshotGoal {
    /// `None` means the driver's default class.
    pub class: Option<String>,
    pub claims: BTreeSet<String>,
    /// The ID of the operation that began these snapshots, if a repeated command has replaced it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub first_operation: Option<String>,
}

impl SnapshotGoal {
    /// Returns the ID that the snapshots have in their names and their label.
    pub(crate) fn operation<'a>(&'a self, own: &'a str) -> &'a str {
        self.first_operation.as_deref().unwrap_or(own)
    }
}
