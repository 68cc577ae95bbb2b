//! Reads the cluster for `status`. Each kind is listed once, however many namespaces there are.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};

use futures::{StreamExt, future, stream};
use serde_json::Value;

use super::cluster_wide::{self, list_if_allowed};
use super::gitops::Trackers;
use super::input::{NamespaceInput, StatusInput};
use super::volumes;
use crate::client::CONCURRENCY;
use crate::client::api::Api;
use crate::client::error::ApiError;
use crate::client::inventory::{if_allowed, warnings};
use crate::client::options::Filter;
use crate::client::usage::Crashes;
use crate::command::exit::Failure;
use crate::command::select::{SelectedWorkloads, Selection, require_namespace};
use crate::journal::record::Record;
use crate::journal::size_request::Scope;
use crate::k8s::body::Body;
use crate::k8s::cluster_state::ClusterState;
use crate::k8s::kind::Kind;
use crate::k8s::lease::Lease;
use crate::k8s::marks;
use crate::k8s::skim;
use crate::k8s::target::{Target, Workload};
use crate::plan::inventory::Inventory;

const NO_EVENTS: &str = "failures that only events show (you may not list events)";

pub(crate) async fn input(
    api: &Api,
    selection: &Selection,
    with_usage: bool,
) -> Result<StatusInput, Failure> {
    let mut input = StatusInput::default();
    let objects = async {
        if !selection.is_by_name() {
            return Ok(sweep(api, selection.selector_args.selector.as_deref(), &mut input).await?);
        }
        input.namespaces = selection.find(api, api.namespace(), &[]).await?.into_iter().map(named).collect();
        if input.namespaces.iter().any(|part| part.inventory.cluster.unreadable.contains(&Kind::Event)) {
            input.not_checked.push(NO_EVENTS.into());
        }
        Ok::<_, Failure>(())
    };
    let (objects, volumes) = future::join(objects, cluster_wide::unusual_volumes(api)).await;
    objects?;
    add_logs(api, &mut input).await;
    cluster_wide::add(api, volumes?, with_usage, &mut input).await?;
    if !selection.is_by_name() && selection.selector_args.selector.is_none() {
        add_emptied_namespaces(api, &mut input);
    }
    if input.namespaces.is_empty() && !api.namespace().is_empty() {
        require_namespace(api, api.namespace()).await?;
    }
    add_locks(api, &mut input).await?;
    input.sync_troubles = Trackers::of(input.clusters()).read(api, &mut input.not_checked).await;
    Ok(input)
}

fn named(SelectedWorkloads { inventory, workloads }: SelectedWorkloads) -> NamespaceInput {
    let targets = |(workload, scope): (Workload, Scope)| match scope {
        Scope::WholeSet => vec![workload.target],
        Scope::Claims(names) => names.into_iter().map(Target::claim).collect(),
    };
    NamespaceInput { inventory, chosen: Some(workloads.into_iter().flat_map(targets).collect()) }
}

async fn sweep(api: &Api, selector: Option<&str>, input: &mut StatusInput) -> Result<(), ApiError> {
    const ESSENTIAL: [Kind; 3] = [Kind::PersistentVolumeClaim, Kind::StatefulSet, Kind::Pod];
    let parts = RefCell::new(Parts { by_namespace: BTreeMap::new(), is_all_chosen: selector.is_none() });
    let read = async |kind, filter: Filter| {
        let keep = |text: &str| {
            let item = if kind == Kind::Pod {
                skim::without_managed_fields(text)?
            } else {
                serde_json::from_str(text)?
            };
            parts.borrow_mut().of(&item).inventory.cluster.insert_summary(kind, item);
            Ok(())
        };
        api.visit_texts(&kind, &filter, keep).await
    };
    let (essentials, events, journals) = future::join3(
        future::join_all(ESSENTIAL.map(|kind| read(kind, Filter::default()))),
        read(Kind::Event, warnings()),
        list_if_allowed(api, Kind::ConfigMap, Filter::labels(marks::JOURNAL)),
    )
    .await;
    essentials.into_iter().try_for_each(|answer| answer.map(drop))?;
    if if_allowed(events)?.is_none() {
        input.not_checked.push(NO_EVENTS.into());
    }
    let mut parts = parts.into_inner();
    match journals? {
        Some(items) => items.iter().for_each(|item| parts.of(item).inventory.records.push(Record::of(item))),
        None => input.not_checked.push("unfinished operations (you may not list configmaps)".into()),
    }
    if let Some(selector) = selector {
        let filter = Filter { metadata_only: true, ..Filter::labels(selector) };
        for kind in [Kind::StatefulSet, Kind::PersistentVolumeClaim] {
            for item in api.list(kind, &filter).await?.items {
                let target = Target::new(kind, item.object_name().unwrap_or_default());
                parts.of(&item).chosen.get_or_insert_default().insert(target);
            }
        }
    }
    input.namespaces = parts.by_namespace.into_values().collect();
    Ok(())
}

struct Parts {
    by_namespace: BTreeMap<String, NamespaceInput>,
    is_all_chosen: bool,
}

impl Parts {
    fn of(&mut self, object: &Value) -> &mut NamespaceInput {
        let namespace = object.object_namespace().unwrap_or_default();
        self.by_namespace.entry(namespace).or_insert_with_key(|namespace| NamespaceInput {
            inventory: Inventory { cluster: ClusterState::new(namespace), ..Inventory::default() },
            chosen: (!self.is_all_chosen).then(BTreeSet::new),
        })
    }
}

/// A PersistentVolume can outlive all objects of the namespace that it was released from.
fn add_emptied_namespaces(api: &Api, input: &mut StatusInput) {
    let mut known: BTreeSet<String> =
        input.namespaces.iter().map(|part| part.inventory.cluster.namespace.clone()).collect();
    for origin in input.cluster_wide.volumes.values().filter_map(volumes::released_from) {
        if ["", &origin].contains(&api.namespace()) && known.insert(origin.clone()) {
            let inventory = Inventory { cluster: ClusterState::new(origin), ..Inventory::default() };
            input.namespaces.push(NamespaceInput { inventory, chosen: None });
        }
    }
}

async fn add_locks(api: &Api, input: &mut StatusInput) -> Result<(), ApiError> {
    let records = input.namespaces.iter().flat_map(|part| &part.inventory.records);
    let find = async |record: &Record| {
        let workload = record.journal.as_ref().ok()?.workload.clone();
        let lease = api.within(&workload.namespace).get(Kind::Lease, &record.observed.name).await;
        Some((workload, if_allowed(lease)))
    };
    let answers: Vec<_> = stream::iter(records).map(find).buffered(CONCURRENCY).collect().await;
    let mut is_forbidden = false;
    for (workload, answer) in answers.into_iter().flatten() {
        match answer? {
            Some(lease) => drop(input.locks.insert(workload, lease.as_ref().map(Lease::of))),
            None => is_forbidden = true,
        }
    }
    if is_forbidden {
        input.not_checked.push("whether unfinished operations are running (you may not get leases)".into());
    }
    Ok(())
}

async fn add_logs(api: &Api, input: &mut StatusInput) {
    let mut crashes = Crashes::default();
    for (cluster, claim) in input.chosen_claims() {
        crashes.add(cluster, claim);
    }
    input.usage.logs = crashes.read_logs(api).await;
}
