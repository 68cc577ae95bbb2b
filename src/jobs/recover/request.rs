//! Defines what a recovery is asked to do in one namespace.

use std::collections::BTreeSet;

use super::planner;
use super::planner::case::RecoverRequest;
use crate::client::error::ApiError;
use crate::client::{dry_run, inventory};
use crate::diagnose::expansion::diagnose;
use crate::diagnose::expansion::state::ExpansionState;
use crate::engine::prepare::{Planning, Request};
use crate::journal::size_request::Sizes;
use crate::plan::inventory::Inventory;
use crate::plan::job::Jobs;
use crate::plan::{Plan, UsageError};

pub(crate) struct RecoverWorkloads(pub Vec<RecoverRequest>);

impl Request for RecoverWorkloads {
    fn allow_restart(&mut self) {
        for request in &mut self.0 {
            request.allow_restart = true;
        }
    }

    async fn gather(&mut self, planning: &Planning<'_>, inventory: &mut Inventory) -> Result<(), ApiError> {
        let cluster = &inventory.cluster;
        let claims = self.0.iter().flat_map(|request| request.claims(cluster));
        let unfinished = claims.filter(|claim| {
            claim.meta.terminating || diagnose(cluster, claim).state != ExpansionState::Complete
        });
        let (api, names) = (
            planning.api.within(&cluster.namespace),
            unfinished.map(|claim| claim.meta.name.clone()).collect(),
        );
        let reconnected = self.0.iter().flat_map(|request| planner::reconnect::wanted(cluster, request));
        let mut with_volumes: BTreeSet<String> = reconnected.map(|(claim, _)| claim).collect();
        with_volumes.extend(BTreeSet::clone(&names));
        // Only its volume shows that a claim which looks healthy was enlarged by hand.
        for request in self.0.iter().filter(|request| matches!(request.size_request.sizes, Sizes::One(_))) {
            with_volumes.extend(request.claims(cluster).iter().map(|claim| claim.meta.name.clone()));
        }
        inventory::add_volumes(&api, inventory, &with_volumes).await?;
        for request in &self.0 {
            if let Sizes::OfVolume(name) = &request.size_request.sizes {
                inventory::add_volume(&api, inventory, name).await?;
            }
        }
        if planning.may_dry_run {
            let lowerable = dry_run::lowerable(&api, &inventory.cluster, &names).await?;
            for request in &mut self.0 {
                request.lowerable = Some(lowerable.clone());
            }
        }
        Ok(())
    }

    fn plan(&self, jobs: Jobs, inventory: &Inventory) -> Result<Vec<Plan>, UsageError> {
        let plan = |request: &RecoverRequest| {
            Some(planner::plan(jobs, inventory, request))
                .filter(|plan| request.by_name || !plan.has_nothing_to_say())
        };
        Ok(self.0.iter().filter_map(plan).collect())
    }
}
