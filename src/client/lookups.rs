//! Reads the lookups that the checks ask for.

use std::collections::BTreeSet;

use futures::{StreamExt, TryStreamExt, future, stream};
use serde_json::{Value, json};

use super::CONCURRENCY;
use super::api::Api;
use super::dry_run_answer::refusal_as_answer;
use super::error::{ApiError, ErrorKind};
use super::inventory::if_allowed;
use super::options::Filter;
use super::placement;
use crate::checks::lookups::{Access, CustomKind, CustomResource, Lookup, LookupResults};
use crate::journal::pause::SyncKind;
use crate::k8s::body::Body;
use crate::k8s::json::Json;
use crate::k8s::kind::{Kind, Resource};
use crate::k8s::meta::{Meta, ObjectVersion};
use crate::k8s::{argo, marks, patches};
use crate::text::name::is_valid_name;

const SNAPSHOTS: CustomKind = CustomKind::new("VolumeSnapshot", "volumesnapshots", "snapshot.storage.k8s.io");

const SNAPSHOT_CLASSES: CustomKind =
    CustomKind::new("VolumeSnapshotClass", "volumesnapshotclasses", SNAPSHOTS.group);

/// Calls `check` and reads its missing lookups, until no lookup is missing.
pub(crate) async fn with_lookups<T>(
    api: &Api,
    may_review: bool,
    check: impl Fn(&LookupResults) -> Result<T, BTreeSet<Lookup>>,
) -> Result<T, ApiError> {
    let mut known = LookupResults::new();
    loop {
        let mut missing = match check(&known) {
            Ok(checked) => return Ok(checked),
            Err(missing) => missing,
        };
        let is_withheld = |lookup: &Lookup| {
            !may_review && matches!(lookup, Lookup::May(_) | Lookup::Eviction { .. } | Lookup::Patch(_))
        };
        known.extend(missing.extract_if(.., is_withheld).map(|lookup| (lookup, None)));
        known.extend(answer(api, missing).await?);
    }
}

async fn answer(api: &Api, missing: BTreeSet<Lookup>) -> Result<LookupResults, ApiError> {
    let answers = stream::iter(missing).map(async |lookup| {
        let objects = if_allowed(read(api, &lookup).await)?.flatten();
        Ok((lookup, objects))
    });
    answers.buffer_unordered(CONCURRENCY).try_collect().await
}

async fn read(api: &Api, lookup: &Lookup) -> Result<Option<Vec<Value>>, ApiError> {
    Ok(match lookup {
        // An invalid name can come from an annotation, which can hold anything.
        Lookup::Named(_, name) if !is_valid_name(name) => Some(Vec::new()),
        Lookup::Named(kind, name) => Some(Vec::from_iter(api.get(*kind, name).await?)),
        Lookup::Pod(namespace, name) => {
            Some(Vec::from_iter(api.within(namespace).get(Kind::Pod, name).await?))
        }
        Lookup::Eviction { namespace, pod, uid } => {
            let pod = ObjectVersion { name: pod.clone(), uid: uid.clone(), version: String::new() };
            let answer = refusal_as_answer(api.within(namespace).dry_run().evict(&pod).await)?;
            Some(Vec::from_iter(answer.err().map(Value::String)))
        }
        Lookup::Within(kind, namespace) => {
            Some(api.within(namespace).list(*kind, &Filter::default()).await?.items)
        }
        Lookup::AllPods => Some(api.list(Kind::Pod, &placement::not_ended()).await?.items),
        Lookup::Capacities(driver) => {
            // These objects live in the driver's own namespace, where external-provisioner labels them.
            let filter = Filter::labels(format!("csi.storage.k8s.io/drivername={driver}"));
            Some(api.list(Kind::CSIStorageCapacity, &filter).await?.items)
        }
        // Another project's API can be down with its conversion webhook, which is no reason to fail.
        Lookup::Snapshots(namespace) => custom(&api.within(namespace), SNAPSHOTS, None).await.ok(),
        Lookup::SnapshotClasses => custom(api, SNAPSHOT_CLASSES, None).await.ok(),
        Lookup::Resource(resource) => read_custom(api, resource).await.ok(),
        Lookup::Patch(resource) => {
            let Some(found) = read_custom(api, resource).await?.pop() else { return Ok(None) };
            let patch = patches::annotation(marks::PAUSED, Some("{}"));
            let answer = patch_custom(&api.dry_run(), resource, &found, patch).await;
            Some(Vec::from_iter(refusal_as_answer(answer.map(|()| Value::Null))?.err().map(Value::String)))
        }
        Lookup::May(access) => Some(vec![review(api, access).await?]),
    })
}

/// Returns the resource, or its namesakes in all namespaces if it names none.
pub(crate) async fn read_custom(api: &Api, resource: &CustomResource) -> Result<Vec<Value>, ApiError> {
    let api = resource.namespace.as_ref().map_or_else(|| api.clone(), |namespace| api.within(namespace));
    custom(&api, resource.custom, Some(&resource.name)).await
}

/// Passes each Application with one of these names to `take`, and perhaps others. An error means that some
/// could not be read.
pub(crate) async fn visit_applications(
    api: &Api,
    names: &BTreeSet<String>,
    take: impl Fn(Value),
) -> Result<(), ApiError> {
    /// Beyond this many, one list is cheaper than a request for each.
    const MOST_BY_NAME: usize = CONCURRENCY;
    let kind = CustomKind::of_sync(SyncKind::Application);
    if names.is_empty() {
        return Ok(());
    }
    let Some(version) = api.versions(kind.group).await?.into_iter().next() else { return Ok(()) };
    let served =
        Resource { api_version: version.clone(), kind: kind.kind.into(), plural: kind.plural.into() };
    let (everywhere, usual) = (api.in_all_namespaces(), api.within(argo::USUAL_NAMESPACE));
    let visit = async |name: Option<&String>| {
        let filter = name.map_or_else(Filter::default, |name| Filter::named(name));
        let mut answer = everywhere.visit(served.clone(), &filter, &take).await.map(drop);
        if answer.as_ref().is_err_and(|error| error.kind == ErrorKind::Forbidden) {
            let found = usual.read_custom(&version, kind.plural, name.map(String::as_str)).await;
            answer = found.map(|found| found.into_iter().for_each(&take));
        }
        match answer {
            // Argo Workflows and Argo Rollouts have the same group.
            Err(error) if error.kind == ErrorKind::NotFound => Ok(()),
            answer => answer,
        }
    };
    if names.len() > MOST_BY_NAME {
        return visit(None).await;
    }
    let valid = names.iter().filter(|name| is_valid_name(name));
    future::join_all(valid.map(|name| visit(Some(name)))).await.into_iter().collect()
}

/// Sends a merge patch that applies only to the resource exactly as it was `found`.
pub(crate) async fn patch_custom(
    api: &Api,
    resource: &CustomResource,
    found: &Value,
    mut patch: Value,
) -> Result<(), ApiError> {
    patch.set_metadata("resourceVersion", Meta::of(found).version);
    let api = api.within(resource.namespace.as_deref().unwrap_or_default());
    let version = found.text("/apiVersion").unwrap_or_default();
    api.patch_custom(&version, resource.custom.plural, &resource.name, &patch).await.map(drop)
}

/// Reads from the first API version that has the resource. Returns nothing if the CRD is not installed.
async fn custom(api: &Api, custom: CustomKind, name: Option<&str>) -> Result<Vec<Value>, ApiError> {
    for version in api.versions(custom.group).await? {
        match api.read_custom(&version, custom.plural, name).await {
            Err(error) if error.kind == ErrorKind::NotFound => {}
            answer => return answer,
        }
    }
    Ok(Vec::new())
}

async fn review(api: &Api, access: &Access) -> Result<Value, ApiError> {
    let attributes = json!({
        "namespace": access.kind.is_namespaced().then_some(&access.namespace),
        "verb": access.verb,
        "group": access.kind.group(),
        "resource": access.kind.plural(),
        "subresource": access.subresource,
        "name": access.name,
    });
    // A review stores nothing. It is sent as a dry run because dry runs are retried.
    api.dry_run()
        .create(Kind::SelfSubjectAccessReview, json!({"spec": {"resourceAttributes": attributes}}))
        .await
}
