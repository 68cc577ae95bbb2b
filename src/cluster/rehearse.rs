//! Asking the API server, by dry run, what it would say to a plan's writes.

use std::collections::BTreeMap;

use futures::{StreamExt, TryStreamExt, future, stream};
use serde_json::{Value, json};

use super::api::{Api, Patch, Propagation};
use super::error::{ApiError, Cause};
use super::{CONCURRENCY, survey};
use crate::model::journal::Goal;
use crate::model::journal::swap::Blueprint;
use crate::model::json;
use crate::model::kind::Kind;
use crate::model::meta::Seen;
use crate::model::set::Set;
use crate::model::size::Size;
use crate::model::snapshot::Snapshot;
use crate::model::verdict::{Rehearsal, SwapRehearsal, TemplateRehearsal, Verdict};
use crate::model::writes;

/// Stands in for the operation's ID, which does not exist yet.
const OPERATION: &str = "dry-run";

pub async fn rehearse(
    api: &Api,
    snapshot: &Snapshot,
    set: Option<&Set>,
    goal: &Goal,
) -> Result<Rehearsal, ApiError> {
    let changed = goal.active_claims().filter_map(|wanted| {
        let claim = snapshot.claims.get(&wanted.name).filter(|claim| claim.bound)?;
        (claim.request != wanted.change.to).then(|| (claim.meta.seen(), wanted.change.to))
    });
    let template = async {
        match set.filter(|_| goal.route.is_some()) {
            Some(set) => template(api, snapshot, set, &goal.template_sizes()).await.map(Some),
            None => Ok(None),
        }
    };
    let (requests, template) = future::try_join(requests(api, changed.collect()), template).await?;
    Ok(Rehearsal { requests, template })
}

/// What the server says to each claim's new request.
pub async fn requests(api: &Api, claims: Vec<(Seen, Size)>) -> Result<BTreeMap<String, Verdict>, ApiError> {
    let api = &api.rehearsing();
    let ask = async |(claim, size): (Seen, Size)| {
        let patch = Patch::if_same(&claim, writes::request(size));
        let answer = verdict(api.patch(Kind::PersistentVolumeClaim, &claim.name, &patch).await)?;
        Ok((claim.name, answer))
    };
    stream::iter(claims).map(ask).buffer_unordered(CONCURRENCY).try_collect().await
}

async fn template(
    api: &Api,
    snapshot: &Snapshot,
    set: &Set,
    sizes: &BTreeMap<String, Size>,
) -> Result<TemplateRehearsal, ApiError> {
    let patch = Patch::if_same(&set.meta.seen(), writes::templates(set, sizes, OPERATION));
    // A webhook can accept the update and put the old size back, so the answer decides, not the code.
    match verdict(api.rehearsing().patch(Kind::StatefulSet, set.name(), &patch).await)? {
        Ok(updated) if Set::of(updated.clone()).has_sizes(sizes) => Ok(TemplateRehearsal::InPlace),
        _ => Ok(TemplateRehearsal::Swap(Box::new(
            swap(api, &Blueprint::capture(snapshot, set, vec![]), set, sizes).await?,
        ))),
    }
}

pub async fn swap(
    api: &Api,
    blueprint: &Blueprint,
    set: &Set,
    sizes: &BTreeMap<String, Size>,
) -> Result<SwapRehearsal, ApiError> {
    let dry = api.rehearsing();
    let interim = blueprint.interim(OPERATION, sizes);
    // Under its own name the answer is 409, which shows nothing of what admission changed.
    let mut twin = interim.clone();
    json::put(&mut twin, &["metadata", "name"], json!(twin_name(set.name())));
    let mark = Patch::if_same(&set.meta.seen(), writes::mark(set, OPERATION));
    let (marked, deleted, created, twin, dependents) = future::join5(
        dry.patch(Kind::StatefulSet, set.name(), &mark),
        delete(&dry, set),
        dry.create(Kind::StatefulSet, interim.clone()),
        dry.create(Kind::StatefulSet, twin),
        survey::dependents(api, set),
    )
    .await;
    let created = match created {
        Err(error) if error.cause == Cause::Conflict => Ok(Value::Null),
        other => verdict(other)?,
    };
    let (dependents, unsearched) = dependents?;
    let (marked, deleted, twin) = (verdict(marked)?, verdict(deleted)?, verdict(twin)?);
    Ok(SwapRehearsal { interim, marked, deleted, created, twin, dependents, unsearched })
}

async fn delete(dry: &Api, set: &Set) -> Result<Value, ApiError> {
    match dry.delete(Kind::StatefulSet, &set.meta.seen(), Propagation::Orphan).await {
        // Authorized, but the status has moved on since the set was read. The real delete looks again.
        Err(error) if error.cause == Cause::Conflict => Ok(Value::Null),
        other => other,
    }
}

/// As close to the name as possible, since webhooks may match on a prefix. Pod labels cap it at 52.
fn twin_name(name: &str) -> String {
    let suffix = uuid::Uuid::new_v4().simple().to_string();
    format!("{}{}", name.chars().take(47).collect::<String>(), &suffix[..5])
}

/// A refusal is an answer; only a failure to get one is an error.
fn verdict(answer: Result<Value, ApiError>) -> Result<Verdict, ApiError> {
    match answer {
        Ok(object) => Ok(Ok(object)),
        Err(error) if matches!(error.cause, Cause::Forbidden | Cause::Invalid) => Ok(Err(error.message)),
        Err(error) => Err(error),
    }
}
