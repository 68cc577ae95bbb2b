//! Defines what a rollback is asked to do in one namespace.

use super::planner::{Planner, RollbackRequest};
use crate::client::error::ApiError;
use crate::client::placement;
use crate::diagnose::pending;
use crate::engine::prepare::{Planning, Request};
use crate::k8s::cluster_state::ClusterState;
use crate::k8s::pod::Pod;
use crate::placement::facts::PlacementFacts;
use crate::plan::inventory::Inventory;
use crate::plan::job::Jobs;
use crate::plan::{Plan, UsageError};

pub(crate) struct RollbackWorkloads {
    requests: Vec<RollbackRequest>,
    /// The placement facts span the whole cluster, so they are read only if a pod waits for a node.
    placement: Option<PlacementFacts>,
}

impl RollbackWorkloads {
    pub(crate) fn new(requests: Vec<RollbackRequest>) -> Self {
        Self { requests, placement: None }
    }
}

impl Request for RollbackWorkloads {
    /// A rollback concerns only pods that have no node, so it stops no running pod.
    fn allow_restart(&mut self) {}

    async fn gather(&mut self, planning: &Planning<'_>, inventory: &mut Inventory) -> Result<(), ApiError> {
        let cluster = &mut inventory.cluster;
        let mut pods =
            self.requests.iter().flat_map(|request| &request.pods).filter_map(|name| cluster.pods.get(name));
        if pods.any(|pod| is_unplaced(cluster, pod)) {
            self.placement = Some(placement::read(planning.api, cluster).await?);
        }
        Ok(())
    }

    fn plan(&self, jobs: Jobs, inventory: &Inventory) -> Result<Vec<Plan>, UsageError> {
        let mut chosen = self.requests.iter().filter_map(|request| request.options.to_node.as_ref());
        if let Some(node) =
            chosen.find(|node| self.placement.is_some() && !inventory.cluster.nodes.contains_key(*node))
        {
            return Err(UsageError(format!("there is no node {node:?}")));
        }
        let mut planner = Planner::new(inventory, self.placement.clone().unwrap_or_default());
        let plan = |request: &RollbackRequest| {
            Some(planner.plan(jobs, request)).filter(|plan| request.by_name || !plan.has_nothing_to_say())
        };
        Ok(self.requests.iter().filter_map(plan).collect())
    }
}

/// A pod with `spec.nodeName` has a node before its claims have volumes.
fn is_unplaced(cluster: &ClusterState, pod: &Pod) -> bool {
    pending::diagnose(cluster, pod).is_some()
        || (!pod.ended && cluster.claims_of(pod).iter().any(|claim| !claim.bound))
}
