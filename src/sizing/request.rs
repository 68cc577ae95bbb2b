//! Defines what a resize is asked to do in one namespace.

use std::collections::BTreeMap;

use super::manifests::Deployed;
use super::planner::{self, SizeOrigin};
use super::sizes::ResizeRequest;
use crate::client::error::ApiError;
use crate::client::inventory;
use crate::engine::prepare::{Planning, Request};
use crate::journal::goal::{Goal, JobName};
use crate::k8s::target::Workload;
use crate::manifest::Manifest;
use crate::plan::inventory::Inventory;
use crate::plan::job::Jobs;
use crate::plan::reason::Reason;
use crate::plan::{Plan, UsageError, Work};
use crate::text::note::Note;

#[derive(Default)]
pub(crate) struct ResizeWorkloads {
    pub requests: Vec<ResizeRequest>,
    /// A note for each workload whose manifest changes more than sizes.
    pub conflicts: BTreeMap<Workload, Note>,
    /// The plans of the objects that are in a manifest, and not yet in the cluster.
    pub absent: Vec<Plan>,
    /// What each workload's operation does besides resizing.
    pub bases: BTreeMap<Workload, Goal>,
    /// The sizes come from the manifests that are about to be deployed.
    pub is_from_source: bool,
    /// What is known about a workload before it is planned. Without a request, this is its whole plan.
    pub remarks: BTreeMap<Workload, Plan>,
}

impl Request for ResizeWorkloads {
    fn allow_restart(&mut self) {
        for request in &mut self.requests {
            request.allow_restart = true;
        }
    }

    async fn gather(&mut self, planning: &Planning<'_>, inventory: &mut Inventory) -> Result<(), ApiError> {
        let claims = self
            .requests
            .iter()
            .flat_map(|it| inventory.claims_in(&it.workload, &it.size_request.scope))
            .collect();
        inventory::add_volumes(planning.api, inventory, &claims).await
    }

    fn plan(&self, jobs: Jobs, inventory: &Inventory) -> Result<Vec<Plan>, UsageError> {
        let mut plans = Vec::new();
        for request in &self.requests {
            let base =
                self.bases.get(&request.workload).cloned().unwrap_or_else(|| Goal::new(JobName::Resize));
            let origin = if self.is_from_source { SizeOrigin::Manifest } else { SizeOrigin::Typed };
            let mut plan = planner::plan_from(jobs, inventory, request, base, origin)?;
            plan.is_from_source = self.is_from_source;
            if let Some(known) = self.remarks.get(&plan.workload).cloned() {
                plan.findings.extend(known.findings);
                plan.warnings.extend(known.warnings);
                for blocker in known.blockers {
                    plan.block(blocker.reason, blocker.note);
                }
                plan.not_checked.extend(known.not_checked);
            }
            // An unfinished swap is finished whatever the manifest says.
            if let Some(note) = self.conflicts.get(&plan.workload)
                && !matches!(plan.work, Work::Resume(_))
            {
                plan.block(Reason::ImmutableField, note.clone());
            }
            plans.push(plan);
        }
        plans.extend(
            self.remarks
                .values()
                .filter(|plan| self.requests.iter().all(|request| request.workload != plan.workload))
                .cloned(),
        );
        plans.extend(self.absent.iter().cloned());
        Ok(plans)
    }
}

impl ResizeWorkloads {
    /// Returns the request for a namespace's manifests. `of_set` adds one StatefulSet.
    pub(crate) fn of_manifests(
        deployed: Deployed,
        mut of_set: impl FnMut(&mut Self, &Inventory, Workload, &Manifest, Option<u64>) -> Result<(), UsageError>,
    ) -> Result<(Inventory, Self), UsageError> {
        let Deployed { inventory, sets, claims, conflicts, absent, server_minor } = deployed;
        let mut all = Self {
            requests: claims,
            conflicts,
            absent,
            bases: BTreeMap::new(),
            is_from_source: true,
            remarks: BTreeMap::new(),
        };
        for (workload, manifest) in sets {
            of_set(&mut all, &inventory, workload, manifest, server_minor)?;
        }
        Ok((inventory, all))
    }
}
