//! Reads the cluster for `status`. Each kind is listed once, however many namespaces there are.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};

use futures::{StreamExt, future, stream};
use k8s_openapi::jiff::SignedDuration;
use serde_json::Value;

use super::input::{LeaseState, NamespaceInput, StatusInput};
use crate::client::CONCURRENCY;
use crate::client::api::Api;
use crate::client::error::ApiError;
use crate::client::inventory::{if_allowed, warnings};
use crate::client::options::Filter;
use crate::command::exit::Failure;
use crate::command::select::{SelectedWorkloads, Selection, require_namespace};
use crate::journal::record::Record;
use crate::journal::size_request::Scope;
use crate::k8s::claim::Claim;
use crate::k8s::cluster_state::{ClusterState, Member};
use crate::k8s::json::Json;
use crate::k8s::kind::Kind;
use crate::k8s::marks;
use crate::k8s::meta::Meta;
use crate::k8s::pod::{Crash, Pod};
use crate::k8s::storage::Class;
use crate::k8s::target::{Target, Workload};
use crate::plan::inventory::Inventory;

const NO_EVENTS: &str = "failures that only events show (you may not list events)";

pub(crate) async fn input(
    api: &Api,
    selection: &Selection,
    is_thorough: bool,
    with_usage: bool,
) -> Result<StatusInput, Failure> {
    let mut input = StatusInput::default();
    if selection.is_by_name() {
        input.namespaces = selection.find(api, api.namespace(), &[]).await?.into_iter().map(named).collect();
        if input.namespaces.iter().any(|part| part.inventory.cluster.unreadable.contains(&Kind::Event)) {
            input.not_checked.push(NO_EVENTS.into());
        }
    } else {
        sweep(api, selection.selector_args.selector.as_deref(), &mut input).await?;
    }
    add_volumes_and_nodes(api, is_thorough || selection.is_by_name(), &mut input).await?;
    if !selection.is_by_name() && selection.selector_args.selector.is_none() {
        add_emptied_namespaces(api, &mut input);
    }
    if input.namespaces.is_empty() && !api.namespace().is_empty() {
        require_namespace(api, api.namespace()).await?;
    }
    add_locks(api, &mut input).await?;
    add_logs(api, &mut input).await;
    // The cure for a full disk or a small claim depends on whether its class allows expansion.
    if with_usage || !input.logs.is_empty() || input.namespaces.iter().any(has_mismatch) {
        input.classes_for_growth = match &input.cluster_wide.classes {
            Some(known) => Some(known.clone()),
            None => classes(api).await?,
        };
    }
    Ok(input)
}

fn has_mismatch(part: &NamespaceInput) -> bool {
    let cluster = &part.inventory.cluster;
    let mut members = cluster.sets.values().flat_map(|set| cluster.members(set));
    members.any(|Member { claim, template, .. }| {
        claim.bound && (claim.capacity < template.size || claim.request > template.size)
    })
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
        let keep = |item| parts.borrow_mut().of(&item).inventory.cluster.insert_summary(kind, item);
        api.visit(kind, &filter, keep).await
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
                let target = Target::new(kind, item.text("/metadata/name").unwrap_or_default());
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
        let namespace = object.text("/metadata/namespace").unwrap_or_default();
        self.by_namespace.entry(namespace).or_insert_with_key(|namespace| NamespaceInput {
            inventory: Inventory { cluster: ClusterState::new(namespace), ..Inventory::default() },
            chosen: (!self.is_all_chosen).then(BTreeSet::new),
        })
    }
}

/// Reads PersistentVolumes and nodes.
/// Both lists are cluster-wide, so for a healthy namespace only its parked volumes are listed.
async fn add_volumes_and_nodes(
    api: &Api,
    is_thorough: bool,
    input: &mut StatusInput,
) -> Result<(), ApiError> {
    let clusters = || input.namespaces.iter().map(|part| &part.inventory.cluster);
    let has_pending = clusters()
        .flat_map(|cluster| cluster.pods.values())
        .any(|pod| pod.node.is_none() && !pod.ended && !pod.claims.is_empty());
    let claims = || clusters().flat_map(|cluster| cluster.claims.values());
    let is_awaited = |cluster: &ClusterState| {
        cluster.claims.values().any(|claim| !claim.bound && cluster.users(claim.name()).any(|pod| !pod.ended))
    };
    let has_unbound = claims().any(|claim| !claim.bound && (claim.volume.is_some() || claim.class.is_none()))
        || has_pending
        || clusters().any(is_awaited);
    let is_unsettled =
        |claim: &Claim| claim.meta.terminating || claim.request > claim.capacity && claim.bound;
    let is_whole = is_thorough
        || has_unbound
        || claims().any(is_unsettled)
        || clusters().any(|cluster| may_have_had_other_volume(cluster, api.namespace().is_empty()));
    let filter = match api.namespace() {
        _ if is_whole => Filter::default(),
        "" => Filter::labels(marks::PARKED_FROM),
        namespace => Filter::labels(format!("{}={namespace}", marks::PARKED_FROM)),
    };
    // Other namespaces' volumes are dropped as they arrive, unless a claim that is not bound could name one.
    let is_relevant = |volume: &Value| {
        has_unbound
            || !is_whole
            || ["", volume.at("/spec/claimRef/namespace").as_str().unwrap_or_default()]
                .contains(&api.namespace())
    };
    let keep = |volume: Value| {
        if is_relevant(&volume) {
            input.cluster_wide.insert_summary(Kind::PersistentVolume, volume);
        }
    };
    let volumes = if_allowed(api.visit(Kind::PersistentVolume, &filter, keep).await)?;
    if volumes.is_none() {
        input.not_checked.push("parked volumes (you may not list persistentvolumes)".into());
    }
    // With nodes but no PersistentVolumes, every pod would seem able to run on any node.
    let nodes = match volumes {
        Some(_) if has_pending => list_if_allowed(api, Kind::Node, Filter::default()).await?,
        _ => None,
    };
    if has_pending && nodes.is_none() {
        let needed = "that takes listing nodes and persistentvolumes";
        input.not_checked.push(format!("whether volumes pin pending pods to nodes ({needed})"));
    }
    if has_unbound && volumes.is_some() {
        input.cluster_wide.classes = classes(api).await?;
    }
    nodes.into_iter().flatten().for_each(|node| input.cluster_wide.insert(Kind::Node, node));

    Ok(())
}

async fn classes(api: &Api) -> Result<Option<BTreeMap<String, Class>>, ApiError> {
    Ok(list_if_allowed(api, Kind::StorageClass, Filter::default()).await?.as_ref().map(Class::by_name))
}

/// Adds the namespaces that have only parked volumes left.
/// A parked volume can outlive its namespace's objects.
fn add_emptied_namespaces(api: &Api, input: &mut StatusInput) {
    let mut known: BTreeSet<String> =
        input.namespaces.iter().map(|part| part.inventory.cluster.namespace.clone()).collect();
    for origin in
        input.cluster_wide.volumes.values().filter_map(|volume| volume.meta.label(marks::PARKED_FROM))
    {
        if ["", origin].contains(&api.namespace()) && known.insert(origin.to_owned()) {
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
            Some(lease) => {
                drop(input.locks.insert(workload, lease.as_ref().map_or(LeaseState::Free, LeaseState::of)))
            }
            None => is_forbidden = true,
        }
    }
    if is_forbidden {
        input.not_checked.push("whether unfinished operations are running (you may not get leases)".into());
    }
    Ok(())
}

async fn list_if_allowed(api: &Api, kind: Kind, filter: Filter) -> Result<Option<Vec<Value>>, ApiError> {
    Ok(if_allowed(api.list(kind, &filter).await)?.map(|listing| listing.items))
}

/// Returns whether some replica's claim may have been deleted and created again, going by its age. Across all
/// namespaces that would be true of any set that was ever scaled up, so only a claim that is out of order
/// counts.
fn may_have_had_other_volume(cluster: &ClusterState, is_fleet: bool) -> bool {
    let margin = SignedDuration::from_secs(if is_fleet { 60 } else { 1 });
    let is_later = |one: &Meta, other: &Meta| {
        one.created.zip(other.created).is_some_and(|(one, other)| one.duration_since(other) > margin)
    };
    cluster.sets.values().any(|set| {
        let members = cluster.members(set);
        let is_out_of_order = |pair: &[Member]| {
            pair[0].ordinal < pair[1].ordinal && is_later(&pair[0].claim.meta, &pair[1].claim.meta)
        };
        let is_young = |member: &Member| {
            (!is_fleet || member.ordinal == set.ordinals.start) && is_later(&member.claim.meta, &set.meta)
        };
        (members.is_empty() && !set.templates.is_empty() && !is_fleet)
            || members.iter().any(is_young)
            || members.windows(2).any(is_out_of_order)
    })
}

async fn add_logs(api: &Api, input: &mut StatusInput) {
    /// An outage can make thousands of pods crash, and each log is a request to a kubelet.
    const MOST_LOGS: usize = 50;
    let clusters = input.namespaces.iter().map(|part| &part.inventory.cluster);
    let pods = clusters.flat_map(|cluster| cluster.pods.values().map(|pod| (&cluster.namespace, pod)));
    let crashing = pods
        .filter(|(_, pod)| !pod.claims.is_empty())
        .filter_map(|(namespace, pod)| Some((namespace, pod, pod.crash.as_deref()?)));
    let read = async |(position, (namespace, pod, crash)): (usize, (&String, &Pod, &Crash))| {
        let log = if position < MOST_LOGS {
            api.within(namespace).log_tail(pod.name(), Some(&crash.container), crash.is_backing_off).await
        } else {
            None
        };
        (pod.meta.uid.clone(), log)
    };
    input.logs = stream::iter(crashing.enumerate()).map(read).buffer_unordered(CONCURRENCY).collect().await;
}
