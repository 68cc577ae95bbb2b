//! Turns a task into a checked plan, with the same planners as the command line.

use std::collections::BTreeMap;

use super::agenda::Task;
use super::consent::Consent;
use super::problem::{Problem, WatchReason};
use super::process::Process;
use super::requested_templates;
use super::settings::Allowance;
use super::workload_view::WorkloadView;
use crate::checks::managers::manager::Manager;
use crate::client::error::ApiError;
use crate::diagnose::expansion::diagnose;
use crate::diagnose::expansion::state::ExpansionState;
use crate::engine::prepare::{Planning, PrepareError, Request};
use crate::engine::resume::{ResumeRequest, ResumeWorkloads};
use crate::jobs;
use crate::jobs::apply::request::{ApplyManifests, ApplyOptions};
use crate::jobs::recover::planner::case::RecoverRequest;
use crate::jobs::recover::request::RecoverWorkloads;
use crate::jobs::rollback::planner::RollbackRequest;
use crate::jobs::rollback::request::RollbackWorkloads;
use crate::jobs::rollback::stored::RollbackOptions;
use crate::journal::goal::{ClaimGoal, Goal};
use crate::journal::record::{Record, record_name};
use crate::journal::size_request::Sizes;
use crate::k8s::kind::Kind;
use crate::k8s::meta::ObjectVersion;
use crate::k8s::parked::Usage;
use crate::k8s::target::Target;
use crate::plan::consents::Consents;
use crate::plan::effect::Effect;
use crate::plan::job::Intent;
use crate::plan::reason::Reason;
use crate::plan::{Blocker, Plan, Work};
use crate::sizing::request::ResizeWorkloads;
use crate::sizing::sizes::ResizeRequest;
use crate::status::report::Concern;
use crate::text::note::{Command, Note};

pub(crate) async fn plan(process: &Process, view: &mut WorkloadView, task: &Task) -> Result<Plan, ApiError> {
    let consents = consents(process, view, task);
    let planning = Planning {
        api: &process.api,
        jobs: jobs::of,
        consents: &consents,
        may_dry_run: !process.settings.is_report_only,
        would_run: |plan| beyond_consent(plan).is_none(),
    };
    let workload = view.workload.clone();
    let mut plan = match task {
        Task::Resize { size_request, allow_restart, .. } => {
            let request = ResizeRequest {
                workload,
                size_request: size_request.clone(),
                by_name: true,
                allow_restart: *allow_restart,
            };
            prepare(
                &planning,
                view,
                ResizeWorkloads { requests: vec![request], ..ResizeWorkloads::default() },
            )
            .await?
        }
        Task::Recover(size_request) => {
            let size_request = size_request.clone();
            let request = RecoverRequest {
                workload,
                size_request,
                chosen: None,
                by_name: true,
                allow_restart: false,
                lowerable: None,
            };
            prepare(&planning, view, RecoverWorkloads(vec![request])).await?
        }
        Task::Rollback { pod } => {
            let request = RollbackRequest {
                workload,
                pods: [pod.clone()].into(),
                options: RollbackOptions::default(),
                by_name: true,
            };
            prepare(&planning, view, RollbackWorkloads::new(vec![request])).await?
        }
        Task::Apply(requested) => {
            let (mut sizes, options) = (
                ResizeWorkloads { is_from_source: true, ..ResizeWorkloads::default() },
                ApplyOptions { input: vec!["-f".into(), "-".into()], allow_restart: false },
            );
            let manifest = view.set().map(|set| requested_templates::as_manifest(set, requested));
            // The manifest is made from the live set, and its parts are typed, so it has no mistake to report.
            let _ =
                manifest.map(|manifest| options.add(&mut sizes, &view.inventory, workload, &manifest, None));
            // Other tasks grow the claims.
            for request in &mut sizes.requests {
                request.size_request.sizes = Sizes::ByTemplate(BTreeMap::new());
            }
            prepare(&planning, view, ApplyManifests { sizes }).await?
        }
        Task::Resume => resume(process, &planning, view, Intent::Finish).await?,
        Task::Abandon => resume(process, &planning, view, Intent::Abort).await?,
        Task::Explain { .. } | Task::Inspect | Task::Unlock => Plan::new(&workload, "nothing to do"),
    };
    planning.check_resumed(std::slice::from_mut(&mut plan)).await?;
    // An annotation consents to restarts permanently, so a pod that cannot be stopped must not block an
    // expansion that needs no restart.
    let cluster = &view.inventory.cluster;
    let needs_offline = |wanted: &ClaimGoal| {
        cluster
            .claims
            .get(&wanted.name)
            .is_some_and(|claim| diagnose(cluster, claim).state == ExpansionState::NeedsOffline)
    };
    if !plan.goal().is_some_and(|goal| goal.active_claims().any(needs_offline)) {
        plan.blockers.retain(|blocker| blocker.reason != Reason::CannotStopPod);
    }
    Ok(plan)
}

fn consents(process: &Process, view: &WorkloadView, task: &Task) -> Consents {
    let claims = view.claims();
    let manager = view.set().and_then(|set| Manager::of(&view.workload.namespace, set));
    let ignored_managers = manager.iter().filter_map(|it| it.ignorable(&claims)).map(str::to_owned).collect();
    let (allow_restart, allow_large) = match task {
        Task::Resize { allow_restart, allow_large, .. } => (*allow_restart, *allow_large),
        Task::Recover(_) => {
            let consent = Consent { cluster: &view.inventory.cluster, permitted: &process.settings.allowed };
            (
                false,
                consent.of_claims(claims.iter().map(|claim| &claim.meta.name)).contains(&Allowance::Large),
            )
        }
        // No tenant can edit the original journal, and its size passed the check when the run began.
        Task::Resume | Task::Abandon => (false, true),
        Task::Apply(_) | Task::Rollback { .. } | Task::Explain { .. } | Task::Inspect | Task::Unlock => {
            (false, false)
        }
    };
    Consents { allow_restart, allow_large, ignored_managers, ..Consents::default() }
}

async fn prepare(
    planning: &Planning<'_>,
    view: &mut WorkloadView,
    request: impl Request,
) -> Result<Plan, ApiError> {
    let mut requests = [(std::mem::take(&mut view.inventory), request)];
    let plans = planning.prepare(&mut requests).await;
    [(view.inventory, _)] = requests;
    match plans {
        Ok(mut plans) => Ok(plans.pop().unwrap_or_else(|| Plan::new(&view.workload, "nothing to do"))),
        Err(PrepareError::Api(error)) => Err(error),
        // Only a resize takes a size from an annotation, so only a resize can have a usage error.
        Err(PrepareError::Usage(error)) => {
            let mut plan = Plan::new(&view.workload, "cannot resize");
            plan.block(Reason::NeedsSize, error.to_string());
            Ok(plan)
        }
    }
}

/// Plans from the original journal, which no tenant can forge, and never from the copy beside the workload.
async fn resume(
    process: &Process,
    planning: &Planning<'_>,
    view: &mut WorkloadView,
    intent: Intent,
) -> Result<Plan, ApiError> {
    let Some(original) = view.original.as_ref().map(|original| original.record.clone()) else {
        return Ok(Plan::new(&view.workload, "nothing to do"));
    };
    let copy = view.inventory.record_of(&view.workload).map(|copy| copy.observed.clone());
    let discard = Command::kubectl("delete").arg(Target::new(Kind::ConfigMap, &original.observed.name));
    let observed = ObjectVersion { name: record_name(&view.workload.target), ..original.observed };
    view.inventory.records = vec![Record { observed, journal: original.journal }];
    let request = ResumeRequest { intent, ..ResumeRequest::finish(true) };
    let mut plan =
        prepare(planning, view, ResumeWorkloads { workloads: vec![view.workload.clone()], request }).await?;
    for Blocker { note, .. } in &mut plan.blockers {
        *note =
            note.clone().suggest("And its original", discard.clone().in_namespace(process.settings.home()));
    }
    Ok(Plan { record: copy, ..plan })
}

/// Returns the problems that explain why the plan is not run, if there are any to report.
pub(crate) fn objections(plan: &Plan, task: &Task) -> Vec<Problem> {
    let subject = task.key();
    let explained = |note: &Note| Note {
        message: format!("{} {}", plan.findings.join(" "), note.message).trim().into(),
        ..note.clone()
    };
    if let Some(note) = beyond_consent(plan) {
        vec![Problem::new(WatchReason::NeedsPerson, subject, explained(&note))]
    } else if !plan.blockers.is_empty() {
        plan.blockers
            .iter()
            .map(|blocker| Problem::new(blocker.reason, &subject, explained(&blocker.note)))
            .collect()
    } else if !plan.has_work() && !plan.findings.is_empty() {
        let status = Command::plugin("status").arg(&plan.workload);
        vec![Problem::new(
            Concern::PodStuck,
            subject,
            Note::new(plan.findings.join(" ")).suggest("To see more", status),
        )]
    } else {
        Vec::new()
    }
}

/// Returns a note if the plan has an effect that no annotation can consent to.
fn beyond_consent(plan: &Plan) -> Option<Note> {
    let Work::Start(goal) = &plan.work else { return None };
    let job = jobs::of(goal.job);
    let (why, allow_restart) = job.effects(goal).iter().find_map(|effect| match effect {
        // With watch mode's permissions, a rebind would let a tenant bypass a quota.
        Effect::ReplaceClaim { .. }
        | Effect::CopyClaim { .. }
        | Effect::ReconnectClaim { .. }
        | Effect::RestoreClaim { .. }
        | Effect::TakeVolumeOf { .. } => {
            Some(("Watch mode never re-creates a claim, so a person must do that", true))
        }
        Effect::ParkVolume { usage, was_bound, .. } => (*was_bound && *usage != Usage::Unused)
            .then_some(("A volume may hold data, so a person must decide whether to give it up", false)),
        Effect::ReplacePods => {
            Some(("Watch mode never adds or removes a pod's volumes, so a person must do that", true))
        }
        Effect::EraseUnusedVolumes => {
            Some(("Watch mode never erases a volume, so a person must do that", false))
        }
        Effect::SetRequest { .. }
        | Effect::Snapshot { .. }
        | Effect::EditClaims { .. }
        | Effect::RestoreAttributesClass { .. }
        | Effect::StopPod { .. }
        | Effect::ResizeTemplate { .. }
        | Effect::UpdateSet
        | Effect::RecreateSet
        | Effect::MovePod { .. } => None,
    })?;
    let by_hand = job.command(&Goal { allow_restart, ..Goal::clone(goal) }, &plan.workload);
    Some(Note::new(why).suggest("To see the plan", by_hand))
}
