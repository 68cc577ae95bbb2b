//! Reads the inventory, which holds the objects that a plan needs.

use std::collections::BTreeSet;

use futures::{StreamExt, TryStreamExt, future, stream};

use super::api::Api;
use super::error::{ApiError, ErrorKind};
use super::options::Filter;
use super::{CONCURRENCY, journals};
use crate::k8s::cluster_state::ClusterState;
use crate::k8s::kind::Kind;
use crate::k8s::meta::Meta;
use crate::plan::inventory::Inventory;
use crate::text::name::is_valid_name;

/// The kinds in the cluster state that every operation needs.
pub(crate) const ESSENTIAL: [Kind; 4] =
    [Kind::StatefulSet, Kind::PersistentVolumeClaim, Kind::Pod, Kind::ControllerRevision];

pub(crate) fn warnings() -> Filter {
    Filter::fields("type=Warning")
}

/// Reads the inventory of one namespace.
pub(crate) async fn read(api: &Api) -> Result<Inventory, ApiError> {
    let (everything, warnings) = (Filter::default(), warnings());
    let (listings, events, records) = future::try_join3(
        future::try_join_all(ESSENTIAL.map(|kind| api.list(kind, &everything))),
        async { if_allowed(api.list(Kind::Event, &warnings).await) },
        journals::list(api),
    )
    .await?;
    let mut inventory =
        Inventory { cluster: ClusterState::new(api.namespace()), records, ..Inventory::default() };
    for (kind, listing) in ESSENTIAL.into_iter().zip(listings) {
        if kind == Kind::Pod {
            inventory.pods_version = Some(listing.version);
        }
        inventory.cluster.extend(kind, listing.items);
    }
    match events {
        Some(listing) => inventory.cluster.extend(Kind::Event, listing.items),
        None => drop(inventory.cluster.unreadable.insert(Kind::Event)),
    }
    Ok(inventory)
}

/// Adds the volumes of `claims`. Each volume is read by name, because a list of volumes spans the cluster.
pub(crate) async fn add_volumes(
    api: &Api,
    inventory: &mut Inventory,
    claims: &BTreeSet<String>,
) -> Result<(), ApiError> {
    let names: Vec<String> =
        claims.iter().filter_map(|name| inventory.cluster.claims.get(name)?.volume.clone()).collect();
    let mut answers = stream::iter(names)
        .map(async |name| if_allowed(api.get(Kind::PersistentVolume, &name).await))
        .buffer_unordered(CONCURRENCY);
    while let Some(answer) = answers.try_next().await? {
        match answer {
            Some(Some(volume)) => inventory.cluster.insert(Kind::PersistentVolume, volume),
            Some(None) => {}
            None => {
                inventory.cluster.unreadable.insert(Kind::PersistentVolume);
                break;
            }
        }
    }
    Ok(())
}

/// Adds the volumes and the owners that the journals name, so that the journals can be checked against them.
pub(crate) async fn add_journal_evidence(api: &Api, inventory: &mut Inventory) -> Result<(), ApiError> {
    let api = api.within(&inventory.cluster.namespace);
    for journal in inventory.records.iter().flat_map(|record| &record.journal) {
        for name in journal.progress.marked_volumes().filter(|name| is_valid_name(name)) {
            if let Some(volume) = if_allowed(api.get(Kind::PersistentVolume, name).await)?.flatten() {
                inventory.cluster.insert(Kind::PersistentVolume, volume);
            }
        }
        for owner in journal.progress.saved_objects().flat_map(|saved| Meta::of(saved).owners) {
            // Another project's API can be down, which must not keep a set or a claim absent.
            if let Ok(exists) = api.has_owner(&owner).await {
                inventory.owners.push((owner, exists));
            }
        }
    }
    Ok(())
}

/// Turns a Forbidden error into `None`, so that a check is reported as "not made" instead of failing.
pub(crate) fn if_allowed<T>(answer: Result<T, ApiError>) -> Result<Option<T>, ApiError> {
    match answer {
        Err(error) if error.kind == ErrorKind::Forbidden => Ok(None),
        other => other.map(Some),
    }
}

pub(crate) async fn add_volume(api: &Api, inventory: &mut Inventory, name: &str) -> Result<(), ApiError> {
    match if_allowed(api.get(Kind::PersistentVolume, name).await)? {
        Some(found) => inventory.cluster.extend(Kind::PersistentVolume, found),
        None => drop(inventory.cluster.unreadable.insert(Kind::PersistentVolume)),
    }
    Ok(())
}

/// Adds the namespace's VolumeSnapshots. A cluster without the snapshot API has none.
pub(crate) async fn add_snapshots(api: &Api, cluster: &mut ClusterState) -> Result<(), ApiError> {
    let (api, everything) = (api.within(&cluster.namespace), Filter::default());
    match api.visit(Kind::VolumeSnapshot, &everything, |it| cluster.insert(Kind::VolumeSnapshot, it)).await {
        Err(error) if error.kind != ErrorKind::NotFound => Err(error),
        _ => Ok(()),
    }
}
