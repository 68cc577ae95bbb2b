//! Reads the placement facts for a rollback. Most facts span the cluster, so they are read only for a pod
//! that is waiting.

use futures::future;

use super::api::Api;
use super::error::ApiError;
use super::inventory::{add_snapshots, if_allowed};
use super::options::Filter;
use crate::k8s::body::Body;
use crate::k8s::capacity::registered_drivers;
use crate::k8s::cluster_state::ClusterState;
use crate::k8s::kind::Kind;
use crate::k8s::marks;
use crate::k8s::storage::{Class, Volume};
use crate::placement::facts::PlacementFacts;
use std::collections::BTreeMap;

pub(super) fn not_ended() -> Filter {
    Filter::fields("status.phase!=Succeeded,status.phase!=Failed")
}

/// Reads the placement facts, and adds nodes, volumes and attachments to the cluster state.
/// `everywhere` is a client that is bound to no namespace.
pub(crate) async fn read(everywhere: &Api, cluster: &mut ClusterState) -> Result<PlacementFacts, ApiError> {
    let here = everywhere.within(&cluster.namespace);
    let (all, alive) = (Filter::default(), not_ended());
    let optional = async |api: &Api, kind, filter| {
        Ok(if_allowed(api.list(kind, filter).await)?.map(|listing| listing.items))
    };
    let ((nodes, volumes, classes), (pods, attachments, capacities, events)) = future::try_join(
        future::try_join3(
            everywhere.list(Kind::Node, &all),
            everywhere.list(Kind::PersistentVolume, &all),
            everywhere.list(Kind::StorageClass, &all),
        ),
        future::try_join4(
            optional(everywhere, Kind::Pod, &alive),
            optional(everywhere, Kind::VolumeAttachment, &all),
            optional(everywhere, Kind::CSIStorageCapacity, &all),
            optional(&here, Kind::Event, &all),
        ),
    )
    .await?;
    let (is_partial, has_attachments) = (pods.is_none(), attachments.is_some());
    let pods = match pods {
        Some(pods) => pods,
        None => here.list(Kind::Pod, &alive).await?.items,
    };
    cluster.extend(Kind::Node, nodes.items);
    cluster.extend(Kind::PersistentVolume, volumes.items);
    cluster.extend(Kind::VolumeAttachment, attachments.unwrap_or_default());
    let classes = Class::by_name(&classes.items);
    cluster.classes = Some(classes.clone());
    let mut drivers = BTreeMap::new();
    for node in optional(everywhere, Kind::CSINode, &all).await?.unwrap_or_default() {
        drivers.insert(node.object_name().unwrap_or_default(), registered_drivers(&node));
    }
    Ok(PlacementFacts { drivers, classes, pods, is_partial, capacities, events, has_attachments })
}

/// Reads the objects that show whether anything still needs a parked volume, as far as the user may
/// read them.
pub(crate) async fn around_parked(everywhere: &Api, volume: &Volume) -> Result<ClusterState, ApiError> {
    let mut cluster = ClusterState::new(volume.meta.label(marks::PARKED_FROM).unwrap_or_default());
    let (here, all) = (everywhere.within(&cluster.namespace), Filter::default());
    for kind in [Kind::Node, Kind::PersistentVolume, Kind::VolumeAttachment, Kind::PersistentVolumeClaim] {
        let keep = |object: serde_json::Value| {
            if kind != Kind::PersistentVolume || volume.shares_storage_with(&Volume::of(object.clone())) {
                cluster.insert(kind, object);
            }
        };
        if if_allowed(here.visit(kind, &all, keep).await)?.is_none() {
            cluster.unreadable.insert(kind);
        }
    }
    if_allowed(add_snapshots(everywhere, &mut cluster).await)?;
    Ok(cluster)
}
