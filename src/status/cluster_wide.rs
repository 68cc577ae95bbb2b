//! Reads the PersistentVolumes, StorageClasses and nodes for `status`.
//!
//! Every volume is listed, but most are Bound to a healthy claim, and are not kept in memory.

use std::collections::{BTreeMap, BTreeSet};

use futures::{StreamExt, TryStreamExt, stream};
use serde_json::Value;

use super::input::StatusInput;
use crate::client::CONCURRENCY;
use crate::client::api::Api;
use crate::client::error::ApiError;
use crate::client::inventory::if_allowed;
use crate::client::options::Filter;
use crate::k8s::body::Body;
use crate::k8s::claim::Claim;
use crate::k8s::cluster_state::ClusterState;
use crate::k8s::kind::Kind;
use crate::k8s::pod::Pod;
use crate::k8s::skim;
use crate::k8s::storage::Class;
use crate::plan::waits::may_wait;
use crate::text::name::is_valid_name;
use crate::usage::crash_log::crash_key;

/// For more volumes than this, a second list is faster than a request for each.
const MOST_BY_NAME: usize = 100;

/// Returns the volumes that are not Bound, or have been deleted. Returns `None` if they may not be listed.
pub(super) async fn unusual_volumes(api: &Api) -> Result<Option<ClusterState>, ApiError> {
    let mut found = ClusterState::default();
    let keep = |text: &str| {
        if !skim::is_bound_volume(text) {
            found.insert_summary(Kind::PersistentVolume, serde_json::from_str(text)?);
        }
        Ok(())
    };
    let listed = if_allowed(api.visit_texts(&Kind::PersistentVolume, &Filter::default(), keep).await)?;
    Ok(listed.map(|_| found))
}

/// Adds the unusual volumes, and whatever else the claims and pods in `input` may have a finding about.
pub(super) async fn add(
    api: &Api,
    unusual_volumes: Option<ClusterState>,
    with_usage: bool,
    input: &mut StatusInput,
) -> Result<(), ApiError> {
    let may_list = unusual_volumes.is_some();
    let mut found = unusual_volumes.unwrap_or_default();
    let mut not_checked = Vec::new();
    if !may_list {
        not_checked
            .push("parked, Released and deleted volumes (you may not list persistentvolumes)".to_owned());
    }
    let mut claims = Vec::new();
    for cluster in input.clusters() {
        claims.extend(
            cluster.claims.values().filter(|claim| with_usage || may_have_finding(input, cluster, claim)),
        );
        for set in cluster.sets.values() {
            let members = cluster.members(set);
            // The cure may grow every claim of the set.
            if members
                .iter()
                .any(|it| it.claim.capacity < it.template.size || it.claim.request > it.template.size)
            {
                claims.extend(members.iter().map(|member| member.claim));
            }
        }
    }
    let names = claims.iter().filter_map(|claim| claim.volume.as_deref()).collect();
    let has_volumes = add_volumes(api, names, may_list, &mut found).await?;

    let class_names: BTreeSet<&str> = claims.iter().filter_map(|claim| claim.class.as_deref()).collect();
    let mut classes_for_growth = None;
    if !claims.is_empty() {
        let all = list_if_allowed(api, Kind::StorageClass, Filter::default()).await?;
        classes_for_growth = all.as_ref().map(Class::by_name);
        if may_list && claims.iter().any(|claim| !claim.bound) {
            found.classes.clone_from(&classes_for_growth);
        }
        if all.is_none() {
            classes_for_growth = classes_by_name(api, class_names).await?;
        }
    }

    let pods = input.clusters().flat_map(|cluster| cluster.pods.values());
    let waiting: Vec<&Pod> = pods.filter(|pod| may_wait(pod)).collect();
    // With nodes but no PersistentVolumes, every pod would seem able to run on any node.
    if has_volumes && !waiting.is_empty() {
        if_allowed(api.visit(Kind::Node, &Filter::default(), |node| found.insert(Kind::Node, node)).await)?;
    }
    if found.nodes.is_empty() && waiting.iter().any(|pod| pod.node.is_none()) {
        let needed = "that takes listing nodes and persistentvolumes";
        not_checked.push(format!("whether volumes pin pending pods to nodes ({needed})"));
    }
    input.cluster_wide = found;
    input.classes_for_growth = classes_for_growth;
    input.not_checked.extend(not_checked);
    Ok(())
}

fn may_have_finding(input: &StatusInput, cluster: &ClusterState, claim: &Claim) -> bool {
    let is_troubled =
        |pod: &Pod| may_wait(pod) || (pod.crash.is_some() && input.usage.logs.contains_key(&crash_key(pod)));
    !claim.bound
        || claim.meta.terminating
        || claim.request > claim.capacity
        || cluster.users(claim.name()).any(is_troubled)
}

/// Returns whether the user may read these volumes.
async fn add_volumes(
    api: &Api,
    names: BTreeSet<&str>,
    may_list: bool,
    found: &mut ClusterState,
) -> Result<bool, ApiError> {
    if names.len() <= MOST_BY_NAME || !may_list {
        let is_known_to_be_allowed = may_list || !names.is_empty();
        if let Some(volumes) = get_all(api, Kind::PersistentVolume, &names).await? {
            for volume in volumes {
                found.insert_summary(Kind::PersistentVolume, volume);
            }
            return Ok(is_known_to_be_allowed);
        }
    }
    if may_list {
        let keep = |volume: Value| {
            if volume.object_name().is_some_and(|name| names.contains(name.as_str())) {
                found.insert_summary(Kind::PersistentVolume, volume);
            }
        };
        api.visit(Kind::PersistentVolume, &Filter::default(), keep).await?;
    }
    Ok(may_list)
}

async fn classes_by_name(
    api: &Api,
    names: BTreeSet<&str>,
) -> Result<Option<BTreeMap<String, Class>>, ApiError> {
    Ok(get_all(api, Kind::StorageClass, &names).await?.as_ref().map(Class::by_name))
}

/// Returns those of the objects that exist, or `None` if the user may not get them.
async fn get_all(api: &Api, kind: Kind, names: &BTreeSet<&str>) -> Result<Option<Vec<Value>>, ApiError> {
    // A claim can name anything, even what no object could be called.
    let names = names.iter().filter(|name| is_valid_name(name));
    let answers = stream::iter(names).map(|name| api.get(kind, name)).buffer_unordered(CONCURRENCY);
    let objects: Option<Vec<Option<Value>>> = if_allowed(answers.try_collect().await)?;
    Ok(objects.map(|objects| objects.into_iter().flatten().collect()))
}

pub(super) async fn list_if_allowed(
    api: &Api,
    kind: Kind,
    filter: Filter,
) -> Result<Option<Vec<Value>>, ApiError> {
    Ok(if_allowed(api.list(kind, &filter).await)?.map(|listing| listing.items))
}
