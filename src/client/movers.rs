//! Reads the pod spec that the movers of a claim take their identity from.

use serde_json::Value;

use super::api::Api;
use super::dry_run_answer::{OPERATION, refusal_as_answer};
use super::error::ApiError;
use super::inventory::if_allowed;
use super::options::Filter;
use crate::copy_pods::{VolumeCopy, is_mover, with_each_rights};
use crate::journal::copy::{CopyGoal, without_passwords, workload_spec};
use crate::k8s::body::Body;
use crate::k8s::cluster_state::ClusterState;
use crate::k8s::kind::Kind;
use crate::k8s::pod::deployment_using;

/// Adds the most rights that the namespace admits for a mover. Only dry runs show those, because Pod Security's
/// defaults and other policies cannot be read.
pub(crate) fn workload<'a>(
    api: &'a Api,
    cluster: &ClusterState,
    copy: &CopyGoal,
    claim: &str,
) -> impl Future<Output = Result<Value, ApiError>> + use<'a> {
    let user = cluster.users(claim).find(|pod| !pod.ended && !is_mover(pod)).map(|pod| pod.meta.name.clone());
    let of_template = workload_spec(cluster, claim, None);
    let (copy, cluster) = (copy.volume_copy(OPERATION, cluster, claim, &Value::Null), cluster.clone());
    async move {
        let spec = pod_spec(api, user, of_template, &copy.source).await?;
        for workload in with_each_rights(&spec) {
            let copy = VolumeCopy { workload, ..copy.clone() };
            if is_admitted(api, copy.objects(&cluster).pop()).await? {
                return Ok(copy.workload);
            }
        }
        // The plan's own dry run reports the refusal.
        Ok(spec)
    }
}

/// Returns the spec of the pod that uses the claim, or else the template of its StatefulSet or Deployment.
async fn pod_spec(api: &Api, user: Option<String>, of_set: Value, claim: &str) -> Result<Value, ApiError> {
    if let Some(name) = user
        && let Some(pod) = api.get(Kind::Pod, &name).await?
    {
        return Ok(without_passwords(pod.spec().clone()));
    }
    if of_set.is_null()
        && let Some(deployment) = deployment_using(&deployments(api).await?, claim)
    {
        return Ok(without_passwords(deployment.pod_template().spec().clone()));
    }
    Ok(of_set)
}

/// Returns no Deployments if the user may not list them.
pub(crate) async fn deployments(api: &Api) -> Result<Vec<Value>, ApiError> {
    let listing = if_allowed(api.list(Kind::Deployment, &Filter::default()).await)?;
    Ok(listing.map(|listing| listing.items).unwrap_or_default())
}

async fn is_admitted(api: &Api, mover: Option<(Kind, Value)>) -> Result<bool, ApiError> {
    let Some((kind, pod)) = mover else { return Ok(true) };
    Ok(refusal_as_answer(api.dry_run().create(kind, pod).await)?.is_ok())
}
