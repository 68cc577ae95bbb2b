//! Chooses the snapshot, or the parked volume, that each claim goes back to.

use k8s_openapi::jiff::Timestamp;

use crate::diagnose::reconnect::obstacle;
use crate::k8s::cluster_state::ClusterState;
use crate::k8s::parked::Parked;
use crate::k8s::snapshot::Snapshot;
use crate::k8s::storage::Volume;
use crate::text::note::{listing, utc};

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Choice {
    Newest {
        before: Option<Timestamp>,
    },
    Snapshots(Vec<String>),
    /// The volumes that an earlier restore has parked.
    Volumes(Vec<String>),
}

impl Default for Choice {
    fn default() -> Self {
        Self::Newest { before: None }
    }
}

pub(super) enum Chosen<'a> {
    Snapshot(&'a Snapshot),
    Volume(&'a Volume),
}

impl Choice {
    pub(super) fn names(&self) -> &[String] {
        match self {
            Self::Newest { .. } => &[],
            Self::Snapshots(names) | Self::Volumes(names) => names,
        }
    }

    /// Returns what the claim goes back to, or why there is nothing. If `is_only_claim`, one named snapshot is
    /// taken whichever claim it is of.
    pub(super) fn of<'a>(
        &self,
        cluster: &'a ClusterState,
        claim: &str,
        is_only_claim: bool,
    ) -> Result<Chosen<'a>, String> {
        let is_own = |snapshot: &&Snapshot| snapshot.claim.as_deref() == Some(claim);
        match self {
            Self::Newest { before } => {
                let own = Vec::from_iter(cluster.snapshots.values().filter(is_own));
                let is_early = |snapshot: &Snapshot| before.is_none_or(|before| snapshot.time() < before);
                let newest = own
                    .iter()
                    .filter(|it| it.is_usable() && is_early(it))
                    .max_by_key(|it| (it.time(), it.meta.created));
                newest
                    .map(|snapshot| Chosen::Snapshot(snapshot))
                    .ok_or_else(|| why_none(claim, &own, *before))
            }
            Self::Snapshots(names) => {
                let named = names.iter().filter_map(|name| cluster.snapshots.get(name));
                match Vec::from_iter(named.filter(|it| is_own(it) || (is_only_claim && names.len() == 1)))[..]
                {
                    [snapshot] if snapshot.is_usable() => Ok(Chosen::Snapshot(snapshot)),
                    [snapshot] => Err(format!(
                        "volumesnapshot/{} is not ready, or is being deleted",
                        snapshot.meta.name
                    )),
                    [] => Err(format!("--from names no snapshot of pvc/{claim}")),
                    _ => Err(format!("--from names several snapshots of pvc/{claim}")),
                }
            }
            Self::Volumes(names) => {
                let named = names.iter().filter_map(|name| cluster.volumes.get(name));
                let was_own = |volume: &&Volume| {
                    Parked::on(volume).is_some_and(|mark| mark.claim == claim)
                        || volume.is_reserved_for(&cluster.namespace, claim)
                };
                match Vec::from_iter(named.filter(was_own))[..] {
                    [volume] => obstacle(cluster, claim, volume).map_or(Ok(Chosen::Volume(volume)), Err),
                    [] => Err(format!("--from names no volume that pvc/{claim} has had")),
                    _ => Err(format!("--from names several volumes that pvc/{claim} has had")),
                }
            }
        }
    }
}

fn why_none(claim: &str, own: &[&Snapshot], before: Option<Timestamp>) -> String {
    let oldest = own.iter().filter(|snapshot| snapshot.is_usable()).map(|snapshot| snapshot.time()).min();
    match before.zip(oldest) {
        Some((before, oldest)) => {
            format!(
                "pvc/{claim} has no snapshot from before {}. Its oldest is from {}",
                utc(before),
                utc(oldest)
            )
        }
        None if own.is_empty() => format!("pvc/{claim} has no VolumeSnapshot"),
        None => {
            let names = listing(own.iter().map(|snapshot| format!("volumesnapshot/{}", snapshot.meta.name)));
            format!("pvc/{claim} has no snapshot that is ready. Not ready, or being deleted: {names}")
        }
    }
}
