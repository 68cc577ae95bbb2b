//! Reading for `status`: each kind is listed once, however many namespaces there are.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};

use futures::{StreamExt, future, stream};
use serde_json::Value;

use crate::cli::exit::Failure;
use crate::cli::select::{Found, Selection};
use crate::cluster::api::{Api, Filter};
use crate::cluster::connect::Connection;
use crate::cluster::error::{ApiError, Cause};
use crate::cluster::survey::{if_allowed, warnings};
use crate::cluster::{CONCURRENCY, usage};
use crate::model::journal::Record;
use crate::model::json::Json;
use crate::model::kind::Kind;
use crate::model::marks;
use crate::model::note::listing;
use crate::model::snapshot::Snapshot;
use crate::model::survey::Survey;
use crate::model::target::{Target, Workload};
use crate::model::wish::Scope;
use crate::plan::status::{Lock, Part, Report, Sight, Space};

const NO_EVENTS: &str = "failures that only events show (you may not list events)";

pub async fn sight(api: &Api, selection: &Selection) -> Result<Sight, Failure> {
    let mut sight = Sight::default();
    if selection.is_by_name() {
        sight.namespaces = selection.find(api, api.namespace(), &[]).await?.into_iter().map(named).collect();
        if sight.namespaces.iter().any(|part| part.survey.unreadable.contains(&Kind::Event)) {
            sight.not_checked.push(NO_EVENTS.into());
        }
    } else {
        sweep(api, selection.choosing.selector.as_deref(), &mut sight).await?;
    }
    add_volumes_and_nodes(api, &mut sight).await?;
    if !selection.is_by_name() && selection.choosing.selector.is_none() {
        add_emptied_namespaces(api, &mut sight);
    }
    add_locks(api, &mut sight).await?;
    Ok(sight)
}

fn named(Found { survey, workloads }: Found) -> Part {
    let targets = |(workload, scope): (Workload, Scope)| match scope {
        Scope::WholeSet => vec![workload.target],
        Scope::Claims(names) => names.into_iter().map(Target::claim).collect(),
    };
    Part { survey, chosen: Some(workloads.into_iter().flat_map(targets).collect()) }
}

async fn sweep(api: &Api, selector: Option<&str>, sight: &mut Sight) -> Result<(), ApiError> {
    const ESSENTIAL: [Kind; 3] = [Kind::PersistentVolumeClaim, Kind::StatefulSet, Kind::Pod];
    let parts = RefCell::new(Parts { by_namespace: BTreeMap::new(), is_all_chosen: selector.is_none() });
    let read = async |kind, filter: Filter| {
        let keep = |item| parts.borrow_mut().of(&item).survey.snapshot.insert_briefly(kind, item);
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
        sight.not_checked.push(NO_EVENTS.into());
    }
    let mut parts = parts.into_inner();
    match journals? {
        Some(items) => items.iter().for_each(|item| parts.of(item).survey.records.push(Record::of(item))),
        None => sight.not_checked.push("unfinished operations (you may not list configmaps)".into()),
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
    sight.namespaces = parts.by_namespace.into_values().collect();
    Ok(())
}

struct Parts {
    by_namespace: BTreeMap<String, Part>,
    is_all_chosen: bool,
}

impl Parts {
    fn of(&mut self, object: &Value) -> &mut Part {
        let namespace = object.text("/metadata/namespace").unwrap_or_default();
        self.by_namespace.entry(namespace).or_insert_with_key(|namespace| Part {
            survey: Survey { snapshot: Snapshot::new(namespace), ..Survey::default() },
            chosen: (!self.is_all_chosen).then(BTreeSet::new),
        })
    }
}

/// These lists span the cluster, so a healthy namespace asks only for its parked volumes.
async fn add_volumes_and_nodes(api: &Api, sight: &mut Sight) -> Result<(), ApiError> {
    let snapshots = || sight.namespaces.iter().map(|part| &part.survey.snapshot);
    let has_pending = snapshots()
        .flat_map(|snapshot| snapshot.pods.values())
        .any(|pod| pod.node.is_none() && !pod.ended && !pod.claims.is_empty());
    let has_expanding = snapshots()
        .flat_map(|snapshot| snapshot.claims.values())
        .any(|claim| claim.condition("FileSystemResizePending").is_some());
    let filter = match api.namespace() {
        _ if has_pending || has_expanding => Filter::default(),
        "" => Filter::labels(marks::PARKED_FROM),
        namespace => Filter::labels(format!("{}={namespace}", marks::PARKED_FROM)),
    };
    let keep = |volume| sight.cluster.insert_briefly(Kind::PersistentVolume, volume);
    let volumes = if_allowed(api.visit(Kind::PersistentVolume, &filter, keep).await)?;
    if volumes.is_none() {
        sight.not_checked.push("parked volumes (you may not list persistentvolumes)".into());
    }
    // Nodes without volumes would make every pod look free to go anywhere.
    let nodes = match volumes {
        Some(_) if has_pending => list_if_allowed(api, Kind::Node, Filter::default()).await?,
        _ => None,
    };
    if has_pending && nodes.is_none() {
        let needed = "that takes listing nodes and persistentvolumes";
        sight.not_checked.push(format!("whether volumes pin pending pods to nodes ({needed})"));
    }
    nodes.into_iter().flatten().for_each(|node| sight.cluster.insert(Kind::Node, node));

    Ok(())
}

/// A parked volume outlives everything in the namespace that it came from.
fn add_emptied_namespaces(api: &Api, sight: &mut Sight) {
    let mut known: BTreeSet<String> =
        sight.namespaces.iter().map(|part| part.survey.snapshot.namespace.clone()).collect();
    for origin in sight.cluster.volumes.values().filter_map(|volume| volume.meta.label(marks::PARKED_FROM)) {
        if ["", origin].contains(&api.namespace()) && known.insert(origin.to_owned()) {
            let survey = Survey { snapshot: Snapshot::new(origin), ..Survey::default() };
            sight.namespaces.push(Part { survey, chosen: None });
        }
    }
}

async fn add_locks(api: &Api, sight: &mut Sight) -> Result<(), ApiError> {
    let records = sight.namespaces.iter().flat_map(|part| &part.survey.records);
    let find = async |record: &Record| {
        let workload = record.journal.as_ref().ok()?.workload.clone();
        let lease = api.within(&workload.namespace).get(Kind::Lease, &record.seen.name).await;
        Some((workload, if_allowed(lease)))
    };
    let answers: Vec<_> = stream::iter(records).map(find).buffered(CONCURRENCY).collect().await;
    let mut is_forbidden = false;
    for (workload, answer) in answers.into_iter().flatten() {
        match answer? {
            Some(lease) => drop(sight.locks.insert(workload, lease.as_ref().map_or(Lock::Free, Lock::of))),
            None => is_forbidden = true,
        }
    }
    if is_forbidden {
        sight.not_checked.push("whether unfinished operations are running (you may not get leases)".into());
    }
    Ok(())
}

/// A kubelet that cannot be asked leaves its volumes unknown, and is no error.
pub async fn add_usage(connection: &Connection, report: &mut Report) {
    let nodes: BTreeSet<&String> = report.rows.iter().flat_map(|row| &row.nodes).collect();
    let ask = async |node: &String| {
        let summary = usage::summary(connection, node).await;
        (node.clone(), summary.map(|summary| Space::in_summary(&summary).collect::<Vec<_>>()))
    };
    let answers: Vec<_> = stream::iter(nodes).map(ask).buffered(CONCURRENCY).collect().await;
    let (mut spaces, mut silent, mut why) = (BTreeMap::new(), Vec::new(), None);
    for (node, answer) in answers {
        match answer {
            Ok(found) => spaces.extend(found),
            Err(error) => {
                silent.push(node);
                why.get_or_insert(match error.cause {
                    Cause::Forbidden => "you may not get nodes/proxy".into(),
                    _ => error.message,
                });
            }
        }
    }
    report.not_checked.extend(why.map(|why| format!("used space on {} ({why})", listing(silent))));
    for row in &mut report.rows {
        row.measure(spaces.remove(&(row.namespace.clone(), row.name.clone())));
    }
}

async fn list_if_allowed(api: &Api, kind: Kind, filter: Filter) -> Result<Option<Vec<Value>>, ApiError> {
    Ok(if_allowed(api.list(kind, &filter).await)?.map(|listing| listing.items))
}
