//! Reads the pod spec that the movers of a claim take their identity from.

use futures::future::OptionFuture;
use serde_json::Value;

use super::api::Api;
use super::dry_run_answer::{OPERATION, refusal_as_answer};
use super::error::ApiError;
use super::inventory::if_allowed;
use super::options::Filter;
use crate::copy_pods::non_root_workload;
use crate::journal::copy::{CopyGoal, without_passwords, workload_spec};
use crate::k8s::cluster_state::ClusterState;
use crate::k8s::json::Json;
use crate::k8s::kind::Kind;
use crate::k8s::pod::deployment_using;

/// Without a workload, only root is sure to read every file. A dry run shows whether the namespace admits
/// root, because Pod Security's defaults and other policies cannot be read.
pub(crate) fn workload<'a>(
    api: &'a Api,
    cluster: &ClusterState,
    copy: &CopyGoal,
    claim: &str,
) -> impl Future<Output = Result<Value, ApiError>> + use<'a> {
    let user = cluster.users(claim).find(|pod| !pod.ended).map(|pod| pod.meta.name.clone());
    let of_template = workload_spec(cluster, claim, None);
    let [as_root, as_other] = [Value::Null, non_root_workload()]
        .map(|workload| copy.volume_copy(OPERATION, cluster, claim, &workload).objects(cluster).pop());
    let claim = claim.to_owned();
    async move {
        let pod = OptionFuture::from(user.as_ref().map(|name| api.get(Kind::Pod, name))).await.transpose()?;
        if let Some(pod) = pod.flatten() {
            return Ok(without_passwords(pod.at("/spec").clone()));
        }
        if of_template.is_null()
            && let Some(deployment) = deployment_using(&deployments(api).await?, &claim)
        {
            return Ok(without_passwords(deployment.at("/spec/template/spec").clone()));
        }
        let is_root_refused =
            of_template.is_null() && !is_admitted(api, as_root).await? && is_admitted(api, as_other).await?;
        Ok(if is_root_refused { non_root_workload() } else { of_template })
    }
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
