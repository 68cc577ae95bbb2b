//! Finds what a StatefulSet owns, among all the namespaced kinds that the API server serves.

use std::sync::PoisonError;

use futures::{StreamExt, future, stream};
use serde_json::{Value, json};
use tokio::time::Instant;

use super::CONCURRENCY;
use super::api::Api;
use super::error::ApiError;
use super::options::Filter;
use super::owned::Owned;
use crate::journal::swap::Dependent;
use crate::k8s::body::Body;
use crate::k8s::json::Json;
use crate::k8s::kind::{Kind, Resource};
use crate::k8s::meta::{Meta, is_stateful_set};
use crate::k8s::review;
use crate::k8s::set::Set;

/// With this type, one answer has the resources of every group. Kubernetes 1.26 to 1.29 know only the second.
const ALL_GROUPS: &str = "application/json;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList,\
                          application/json;g=apidiscovery.k8s.io;v=v2beta1;as=APIGroupDiscoveryList,application/json";

/// Returns the objects that the set owns besides pods, revisions and claims, and what could not be searched.
pub(crate) async fn of(api: &Api, set: &Set) -> Result<(Vec<Dependent>, Vec<String>), ApiError> {
    let asked = Instant::now();
    let slot = api
        .searches
        .lock()
        .unwrap_or_else(PoisonError::into_inner)
        .entry(api.namespace().into())
        .or_default()
        .clone();
    let mut latest = slot.lock().await;
    let owned = match latest.clone().filter(|owned| owned.began > asked) {
        Some(owned) => owned,
        None => latest.insert(search(api).await?).clone(),
    };
    let found = owned.objects.iter().filter_map(|(resource, meta)| Dependent::of(resource, meta, set));
    Ok((found.collect(), owned.unsearched))
}

async fn search(api: &Api) -> Result<Owned, ApiError> {
    let mut owned = Owned { began: Instant::now(), objects: Vec::new(), unsearched: Vec::new() };
    let (resources, rules) = future::join(discover(api, &mut owned.unsearched), own_rules(api)).await;
    // A refused request for Secrets can raise an alarm in the cluster's audit, so none is sent knowingly.
    let is_allowed =
        |resource: &Resource| !rules.as_ref().is_ok_and(|rules| review::forbids_list(rules, resource));
    let (resources, forbidden): (Vec<_>, Vec<_>) = resources?.into_iter().partition(is_allowed);
    owned.unsearched.extend(forbidden.into_iter().map(|resource| resource.plural));
    // Only metadata is read, so no Secret's content leaves the server.
    let list = async |resource: Resource| {
        let mut found = Vec::new();
        let keep = |object| {
            found.extend(Some(Meta::of(&object)).filter(|meta| meta.owners.iter().any(is_stateful_set)))
        };
        let listed = api.visit(resource.clone(), &Filter::metadata(), keep).await;
        (resource, listed.map(|_| found))
    };
    let mut listings = stream::iter(resources).map(list).buffered(CONCURRENCY / 2);
    while let Some((resource, listing)) = listings.next().await {
        match listing {
            Ok(found) => owned.objects.extend(found.into_iter().map(|meta| (resource.clone(), meta))),
            Err(error) if error.ends_the_run() => return Err(error),
            // Another project's API can be down, which must not keep a full disk from growing.
            Err(_) => owned.unsearched.push(resource.plural),
        }
    }
    Ok(owned)
}

async fn own_rules(api: &Api) -> Result<Value, ApiError> {
    api.dry_run().create(Kind::SelfSubjectRulesReview, json!({"spec": {"namespace": api.namespace()}})).await
}

async fn discover(api: &Api, unsearched: &mut Vec<String>) -> Result<Vec<Resource>, ApiError> {
    let (core, others) =
        future::try_join(api.discover("/api", ALL_GROUPS), api.discover("/apis", ALL_GROUPS)).await?;
    let mut resources = Vec::<Resource>::new();
    if core.items("/items").is_empty() {
        unsearched.push("kinds other than ConfigMaps, Secrets, Services and PodDisruptionBudgets".into());
        return Ok([Kind::ConfigMap, Kind::Secret, Kind::Service, Kind::PodDisruptionBudget]
            .map(Resource::from)
            .into());
    }
    for group in core.items("/items").iter().chain(others.items("/items")) {
        let prefix = group.object_name().map(|name| format!("{name}/")).unwrap_or_default();
        let first = resources.len();
        // The preferred version comes first, and a resource need not be in every version.
        for version in group.items("/versions") {
            let api_version = format!("{prefix}{}", version.text("/version").unwrap_or_default());
            if version["freshness"] == "Stale" {
                unsearched.push(format!("the kinds of {api_version}"));
            }
            for served in version.items("/resources") {
                let (Some(plural), Some(kind)) =
                    (served.text("/resource"), served.text("/responseKind/kind"))
                else {
                    continue;
                };
                let allows = |verb: &str| served.items("/verbs").iter().any(|it| it == verb);
                let is_known = resources[first..].iter().any(|known| known.plural == plural);
                if served["scope"] == "Namespaced" && allows("list") && allows("patch") && !is_known {
                    resources.push(Resource { api_version: api_version.clone(), kind, plural });
                }
            }
        }
    }
    resources.retain(|resource| resource.may_lose_owner() && *resource != Kind::PersistentVolumeClaim.into());
    Ok(resources)
}
