//! Sends a plan's writes as dry runs, to learn what the API server would answer.

use std::collections::{BTreeMap, BTreeSet};

use futures::{StreamExt, TryStreamExt, future, stream};
use serde_json::Value;

use super::api::Api;
use super::dry_run_answer::{OPERATION, refusal_as_answer};
use super::dry_run_writes::Writes;
use super::error::ApiError;
use super::options::{Patch, Propagation};
use super::{CONCURRENCY, dependents, movers};
use crate::diagnose::expansion::diagnose;
use crate::journal::goal::Goal;
use crate::journal::pod_stop::{PodStop, Rebind};
use crate::journal::swap::SavedStatefulSet;
use crate::k8s::body::Body;
use crate::k8s::cluster_state::ClusterState;
use crate::k8s::kind::Kind;
use crate::k8s::meta::{Meta, ObjectVersion};
use crate::k8s::parked::Disposal;
use crate::k8s::patches;
use crate::k8s::set::Set;
use crate::k8s::set_edit::SetChange;
use crate::k8s::size::Size;
use crate::plan::dry_run_results::{
    DryRunAnswer, DryRunResults, PodStopDryRun, RebindDryRun, SwapDryRun, TemplateDryRun,
};
use crate::plan::effect::Effect;

/// Only this many releases get a dry run: a rollback's claims are much alike, and a pod can have a hundred.
const RELEASES: usize = 8;

/// Sends a dry run for each effect of a new plan.
pub(crate) async fn effects(
    api: &Api,
    cluster: &ClusterState,
    set: Option<&Set>,
    goal: &Goal,
    effects: &[Effect],
) -> Result<DryRunResults, ApiError> {
    let mut writes = Writes::default();
    for effect in effects {
        writes.add(cluster, set, goal, effect);
    }
    // The movers of one plan are much alike, so only those of the first claim are tried.
    if let Some(copy) = &goal.copy
        && copy.image.is_some()
        && let Some(claim) = writes.first_copied
    {
        let workload = movers::workload(api, cluster, copy, claim).await?;
        writes.creations.extend(copy.volume_copy(OPERATION, cluster, claim, &workload).objects(cluster));
    }
    let mut pod_stops = Vec::new();
    for stop in writes.stops.iter().chain(writes.releases.iter().take(RELEASES)) {
        pod_stops.push(pod_stop(api, cluster, stop).await?);
    }
    let template = async {
        match set {
            Some(set) if writes.changes_set => {
                template(api, cluster, set, &goal.set_change()).await.map(Some)
            }
            _ => Ok(None),
        }
    };
    let (requests, template) = future::try_join(requests(api, writes.requests), template).await?;
    let mut refused_creations = Vec::new();
    for (kind, body) in writes.creations {
        if let Err(message) = refusal_as_answer(api.dry_run().create(kind, body).await)? {
            refused_creations.push((kind, message));
        }
    }
    let edits = claim_patches(api, writes.edits).await?;
    Ok(DryRunResults { refused_creations, requests, edits, template, pod_stops })
}

/// Returns the failed claims whose request the server would lower. A dry run is needed, because neither
/// the server's version nor its feature gates show this.
pub(crate) async fn lowerable(
    api: &Api,
    cluster: &ClusterState,
    claims: &BTreeSet<String>,
) -> Result<BTreeSet<String>, ApiError> {
    let failed = claims
        .iter()
        .filter_map(|name| cluster.claims.get(name))
        .filter(|c| diagnose(cluster, c).state.is_error());
    let probes =
        failed.map(|claim| (claim.meta.object_version(), claim.capacity + Size::from_bytes(1))).collect();
    let answers = requests(api, probes).await?.into_iter();
    // Any other refusal is about the probe's size or the caller, and the plan's own dry run reports it.
    let lowerable = answers
        .filter(|(_, answer)| !answer.as_ref().is_err_and(|why| why.contains("less than previous value")));
    Ok(lowerable.map(|(name, _)| name).collect())
}

/// Returns the server's answer to a dry run of each claim's new request.
async fn requests(
    api: &Api,
    claims: Vec<(ObjectVersion, Size)>,
) -> Result<BTreeMap<String, DryRunAnswer>, ApiError> {
    claim_patches(api, claims.into_iter().map(|(claim, size)| (claim, patches::request(size))).collect())
        .await
}

async fn claim_patches(
    api: &Api,
    claims: Vec<(ObjectVersion, Value)>,
) -> Result<BTreeMap<String, DryRunAnswer>, ApiError> {
    let api = &api.dry_run();
    let ask = async |(claim, patch): (ObjectVersion, Value)| {
        let patch = Patch::if_same(&claim, patch);
        let answer = refusal_as_answer(api.patch(Kind::PersistentVolumeClaim, &claim.name, &patch).await)?;
        Ok((claim.name, answer))
    };
    stream::iter(claims).map(ask).buffer_unordered(CONCURRENCY).try_collect().await
}

pub(crate) async fn template(
    api: &Api,
    cluster: &ClusterState,
    set: &Set,
    change: &SetChange<'_>,
) -> Result<TemplateDryRun, ApiError> {
    let patch = Patch::if_same(&set.meta.object_version(), patches::templates(set, change, OPERATION));
    // A webhook can accept the update and restore the old size, so the returned object decides, not the
    // status.
    match refusal_as_answer(api.dry_run().patch(Kind::StatefulSet, set.name(), &patch).await)? {
        Ok(updated) if !change.changes_volumes() && change.is_reached(&Set::of(updated.clone())) => {
            Ok(TemplateDryRun::InPlace)
        }
        _ => Ok(TemplateDryRun::Swap(Box::new(
            swap(
                api,
                cluster.first_owned_claim(set),
                &SavedStatefulSet::capture(cluster, set, vec![]),
                set,
                change,
            )
            .await?,
        ))),
    }
}

pub(crate) async fn swap(
    api: &Api,
    owned_claim: Option<Meta>,
    saved_set: &SavedStatefulSet,
    set: &Set,
    change: &SetChange<'_>,
) -> Result<SwapDryRun, ApiError> {
    let dry = api.dry_run();
    let interim = saved_set.interim(OPERATION, change);
    // A create under the set's own name gets a 409, which hides what admission changed, so a copy is renamed.
    let mut twin = interim.clone();
    twin.set_metadata("name", twin_name(set.name()));
    let observed = set.meta.object_version();
    let mark = Patch::if_same(&observed, patches::mark(set, OPERATION));
    let (marked, deleted, created, twin, dependents) = future::join5(
        dry.patch(Kind::StatefulSet, set.name(), &mark),
        dry.delete(Kind::StatefulSet, &observed, Propagation::Orphan),
        dry.create(Kind::StatefulSet, interim.clone()),
        dry.create(Kind::StatefulSet, twin),
        dependents::of(api, set),
    )
    .await;

    let (dependents, unsearched) = dependents?;
    let (marked, deleted, created, twin) = (
        refusal_as_answer(marked)?,
        refusal_as_answer(deleted)?,
        refusal_as_answer(created)?,
        refusal_as_answer(twin)?,
    );
    let mut owner_change = None;
    if let Some(claim) = owned_claim {
        // The new set's UID is not known yet. Admission only notices that the UID differs.
        let mut owners = claim.owners.clone();
        for owner in owners.iter_mut().filter(|owner| owner.uid == set.meta.uid) {
            owner.uid = OPERATION.into();
        }
        let patch = Patch::if_same(&claim.object_version(), patches::owners(&owners));
        let answer = refusal_as_answer(dry.patch(Kind::PersistentVolumeClaim, &claim.name, &patch).await)?;
        owner_change = Some((claim.name, answer));
    }
    Ok(SwapDryRun { owner_change, interim, marked, deleted, created, twin, dependents, unsearched })
}

/// Sends the dry runs of a pod stop. The cluster state is read before the future starts, so that no watch
/// is blocked while the requests run.
pub(crate) fn pod_stop(
    api: &Api,
    cluster: &ClusterState,
    pod_stop: &PodStop,
) -> impl Future<Output = Result<PodStopDryRun, ApiError>> + use<> {
    let dry = api.dry_run();
    let pods = pod_stop.pods.iter().filter_map(|pod| cluster.pods.get(&pod.name));
    let pods = Vec::from_iter(pods.map(|pod| pod.meta.object_version()));
    let parts = pod_stop.rebinds.iter().filter_map(|rebind| {
        let (claim, volume) = (cluster.claims.get(&rebind.claim)?, cluster.volumes.get(&rebind.volume)?);
        let retain = (rebind.volume.clone(), Patch::Merge(patches::retain(volume, OPERATION)));
        Some((
            claim.meta.object_version(),
            claim.charge(),
            retain,
            rebind.replacement(&Rebind::capture(claim), cluster, OPERATION),
        ))
    });
    let parts: Vec<_> = parts.collect();
    async move {
        let mut dry_run = PodStopDryRun { evictions: Vec::new(), rebinds: Vec::new() };
        for pod in pods {
            dry_run.evictions.push((pod.name.clone(), refusal_as_answer(dry.evict(&pod).await)?));
        }
        for (claim, charge, (volume, retain), body) in parts {
            let mut twin = body.clone();
            twin.set_metadata("name", twin_name(&claim.name));
            let (retained, deleted, twin) = future::join3(
                dry.patch(Kind::PersistentVolume, &volume, &retain),
                dry.delete(Kind::PersistentVolumeClaim, &claim, Propagation::Background),
                dry.create(Kind::PersistentVolumeClaim, twin),
            )
            .await;
            let (retained, deleted, twin) =
                (refusal_as_answer(retained)?, refusal_as_answer(deleted)?, refusal_as_answer(twin)?);
            dry_run.rebinds.push(RebindDryRun { claim: claim.name, charge, retained, deleted, body, twin });
        }
        Ok(dry_run)
    }
}

pub(crate) async fn prune(
    api: &Api,
    volume: &ObjectVersion,
    disposal: Disposal,
) -> Result<DryRunAnswer, ApiError> {
    let (dry, kind) = (api.dry_run(), Kind::PersistentVolume);
    refusal_as_answer(match disposal {
        Disposal::Erase => dry.patch(kind, &volume.name, &Patch::if_same(volume, patches::erase())).await,
        Disposal::Forget => dry.delete(kind, volume, Propagation::Background).await,
    })
}

/// Returns a random name that is close to `name`, because webhooks may match on a prefix.
/// Pod labels limit a StatefulSet's name to 52 characters.
fn twin_name(name: &str) -> String {
    let suffix = uuid::Uuid::new_v4().simple().to_string();
    format!("{}{}", name.chars().take(47).collect::<String>(), &suffix[..5])
}
