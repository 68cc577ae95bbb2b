//! Reports what `kubectl volume status` would say about a workload.

use k8s_openapi::jiff::Timestamp;

use super::problem::Problem;
use super::workload_view::WorkloadView;
use crate::client::api::Api;
use crate::client::error::ApiError;
use crate::client::inventory;
use crate::client::options::Filter;
use crate::k8s::cluster_state::ClusterState;
use crate::k8s::kind::Kind;
use crate::k8s::target::Target;
use crate::status;
use crate::status::input::{NamespaceInput, StatusInput};
use crate::status::report::{Concern, StatusReport};

/// Returns the workload's status report. `cluster_wide` has the volumes and nodes, if any were read.
pub(crate) fn examine(view: &WorkloadView, cluster_wide: ClusterState) -> StatusReport {
    let part = NamespaceInput {
        inventory: view.inventory.clone(),
        chosen: Some([view.workload.target.clone()].into()),
    };
    status::report(
        &StatusInput { namespaces: vec![part], cluster_wide, ..StatusInput::default() },
        Timestamp::now(),
    )
}

pub(crate) fn journal(view: &WorkloadView) -> Vec<Problem> {
    let findings = examine(view, ClusterState::default()).findings.into_iter();
    let about_it =
        findings.filter(|it| matches!(it.concern, Concern::UnfinishedOperation | Concern::UnreadableJournal));
    about_it.map(Problem::from).collect()
}

pub(crate) async fn stuck_pod(api: &Api, view: &WorkloadView, pod: &str) -> Result<Vec<Problem>, ApiError> {
    let (mut inventory, mut cluster_wide) = (view.inventory.clone(), ClusterState::default());
    inventory::add_volumes(api, &mut inventory, &view.inventory.cluster.claims.keys().cloned().collect())
        .await?;
    // With nodes but no PersistentVolumes, every pod would seem able to run on any node.
    if inventory.cluster.unreadable.is_empty()
        && let Some(nodes) = inventory::if_allowed(api.list(Kind::Node, &Filter::default()).await)?
    {
        for node in nodes.items {
            cluster_wide.insert(Kind::Node, node);
        }
    }
    cluster_wide.volumes = inventory.cluster.volumes;
    let findings = examine(view, cluster_wide).findings.into_iter();
    let about_it =
        findings.filter(|it| it.concern == Concern::PodStuck && it.about == Target::new(Kind::Pod, pod));
    Ok(about_it.map(Problem::from).collect())
}
