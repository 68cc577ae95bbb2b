//! Plans the recovery from a failed expansion.

pub(crate) mod case;
pub(crate) mod choice;
pub(crate) mod reconnect;

use std::collections::{BTreeMap, BTreeSet};

use self::case::{FailedClaim, RecoverRequest, Route};
use self::choice::choices;
use super::classes;
use super::job::Recover;
use crate::diagnose::deleted_claim;
use crate::diagnose::expansion::state::{ExpansionState, PATIENCE};
use crate::diagnose::expansion::{CANNOT_SHRINK, diagnose, is_typo};
use crate::diagnose::pending;
use crate::diagnose::restart::pod_to_stop;
use crate::engine::resume::{self, ResumeRequest};
use crate::engine::unfinished::{self, UnfinishedState};
use crate::journal::goal::{Action, Change, ClaimGoal, Goal, JobName, TemplateRoute};
use crate::journal::size_request::{Scope, Sizes};
use crate::k8s::claim::Claim;
use crate::k8s::cluster_state::ClusterState;
use crate::k8s::kind::Kind;
use crate::k8s::set::Set;
use crate::k8s::size::Size;
use crate::ops::recreate_set::planning;
use crate::plan::inventory::Inventory;
use crate::plan::job::{Job, Jobs};
use crate::plan::reason::Reason;
use crate::plan::waits;
use crate::plan::{Plan, Row, Work, migration};
use crate::text::note::{Command, Note, counted, listing, time_in_words};

pub(crate) fn plan(jobs: Jobs, inventory: &Inventory, request: &RecoverRequest) -> Plan {
    let (cluster, workload) = (&inventory.cluster, &request.workload);
    let resume =
        ResumeRequest { allow_restart: request.allow_restart, ..ResumeRequest::finish(request.by_name) };
    let earlier = match unfinished::state_of(
        jobs,
        inventory,
        workload,
        JobName::Recover,
        &request.size_request,
        resume,
    ) {
        UnfinishedState::Clear => None,
        // The earlier recovery's claims no longer look failed, so only the journal shows what is left to do.
        UnfinishedState::Replaceable(earlier) if earlier.is_same => {
            return resume::plan(jobs, inventory, workload, earlier.record, resume);
        }
        UnfinishedState::Replaceable(earlier) => Some(earlier),
        UnfinishedState::Decided(plan) => return *plan,
    };
    let cases = request.cases(cluster);
    let mut plan = Plan::new(workload, "nothing to recover");
    let reconnects = reconnect::wanted(cluster, request);
    if !reconnects.is_empty() || matches!(request.size_request.sizes, Sizes::OfVolume(_)) {
        if !reconnects.is_empty() {
            reconnect::plan(&mut plan, cluster, request, &reconnects);
        }
        if !cases.is_empty() && plan.has_work() {
            let note = Note::new("An expansion has failed too. Run recover again afterwards for that");
            plan.warn(note.suggest("Afterwards", request.command()));
        }
        if !reconnects.is_empty()
            && let Some(earlier) = earlier
        {
            earlier.announce(&mut plan);
        }
        return plan;
    }
    if !cases.is_empty() {
        plan.title = format!("{} cannot reach the size that it requests", counted(cases.len(), "claim"));
        recover(&mut plan, inventory, request, &cases);
    } else {
        classes::plan(&mut plan, cluster, request);
    }
    let goal = plan.goal().cloned();
    for claim in request.claims(cluster) {
        let wanted = goal.as_ref().and_then(|goal| goal.claim(claim.name()));
        plan.rows.push(row(cluster, claim, wanted));
        let lingering = deleted_claim::lingering(cluster, claim, cluster.volume_of(claim));
        plan.warnings.extend(lingering.or_else(|| advice(cluster, claim)));
        for pod in cluster.users(claim.name()) {
            let Some(stuck) = pending::diagnose(cluster, pod) else { continue };
            if stuck.cause.needs_rollback() && stuck.culprits.first() == Some(&claim.meta.name) {
                let note = Note::new(format!("pod/{} needs no recovery: it {}", pod.name(), stuck.words));
                plan.warn(note.suggest("To free it", Command::plugin("rollback").arg(pod.target())));
            }
        }
    }
    if inventory.cluster.unreadable.contains(&Kind::Event) {
        plan.not_checked.push("failures that only events show (you may not list events)".into());
    }
    if plan.has_work()
        && let Some(earlier) = earlier
    {
        earlier.announce(&mut plan);
    }
    plan
}

fn recover(plan: &mut Plan, inventory: &Inventory, request: &RecoverRequest, cases: &[FailedClaim]) {
    let cluster = &inventory.cluster;
    let sizes = request.chosen.as_ref().unwrap_or(&request.size_request.sizes);
    let mut routes = Vec::new();
    for case in cases {
        plan.findings.push(case.explain());
        if case.expansion.may_pass && case.expansion.state.is_error() {
            let target = case.claim.target();
            let note = Note::new(format!(
                "The error of {target} has lasted less than {}, so the error may be temporary",
                time_in_words(PATIENCE)
            ));
            plan.warn(
                note.suggest(
                    "To wait for that",
                    Command::plugin("resize").arg(target).arg(case.claim.request),
                ),
            );
        }
        match (case.why_no_size_helps(), case.target(sizes)) {
            (Some(why), _) => plan.block(Reason::CannotRebind, why),
            (None, Some(to)) => match case.route(to) {
                Ok(route) => routes.push((case, to, route)),
                Err((reason, why)) => plan.block(reason, why),
            },
            (None, None) if plan.is_blocked_for(Reason::NeedsSize) => {}
            (None, None) => {
                plan.block(Reason::NeedsSize, choice::refusal(request, cases, &choices(cluster, request)))
            }
        }
    }
    if routes.len() < cases.len() {
        return;
    }

    let set = cluster.set_for(&request.workload);
    let templates = set.map(|set| corrected_templates(set, &routes)).unwrap_or_default();
    let corrects = request.size_request.scope == Scope::WholeSet && !templates.is_empty();
    let claim_goal = |claim: &Claim| {
        let routed = routes.iter().find(|(case, ..)| case.claim.name() == claim.name());
        let (to, action) =
            routed.map_or((claim.request, Action::Keep), |(_, to, route)| (*to, route.action()));
        ClaimGoal::of(claim, to, action)
    };
    let goal = Goal {
        size_request: request.size_request.clone(),
        allow_restart: request.allow_restart,

        set_uid: set.map(|set| set.meta.uid.clone()),
        route: corrects.then_some(TemplateRoute::Swap),
        templates: if corrects { templates.clone() } else { BTreeMap::new() },
        claims: request.claims(cluster).into_iter().map(claim_goal).collect(),
        ..Goal::new(JobName::Recover)
    };
    let targets: BTreeSet<Size> = routes.iter().map(|(_, to, _)| *to).collect();
    plan.title = format!("recover {} to {}", counted(routes.len(), "claim"), listing(targets));
    plan.set_spec = set.map(|set| set.spec().clone());
    match set {
        Some(set) if corrects => planning::describe(plan, set, &goal),
        Some(_) if !templates.is_empty() => {
            let note =
                format!("The template of {} holds the failed size, so new replicas fail too", plan.workload);
            let mut whole = goal.clone();
            whole.size_request.scope = Scope::WholeSet;
            let command = Recover.command(&whole, &plan.workload);
            plan.warn(Note::new(note).suggest("To correct the template too, run this instead", command));
        }
        _ => {}
    }
    consequences(plan, inventory, &goal, &routes);
    plan.work = Work::Start(Box::new(goal));
}

/// A template that holds a failed size would make every new replica fail too.
fn corrected_templates(set: &Set, routes: &[(&FailedClaim, Size, Route)]) -> BTreeMap<String, Change> {
    let mut templates = BTreeMap::new();
    for (case, to, _) in routes {
        if let Some((template, _)) =
            set.slot_of(case.claim.name()).filter(|(t, _)| t.size >= case.failed_size() && t.size > *to)
        {
            let change =
                templates.entry(template.name.clone()).or_insert(Change { from: template.size, to: *to });
            change.to = change.to.max(*to);
        }
    }
    templates
}

fn consequences(plan: &mut Plan, inventory: &Inventory, goal: &Goal, routes: &[(&FailedClaim, Size, Route)]) {
    let mut stopped: Vec<String> = Vec::new();
    for (case, _, route) in routes {
        let Route::Rebind { because, .. } = route else { continue };
        let name = case.claim.name();
        plan.findings
            .push(format!("pvc/{name} is deleted and created again on the same volume, because {because}."));
        if case.expansion.timed_out() {
            plan.warn(format!(
                "The calls for pvc/{name} timed out, so the backend may have grown its disk anyway, and may \
                 bill for it"
            ));
        }
        if let Some(why) = case.why_not_rebindable(inventory) {
            plan.block(Reason::CannotRebind, why);
        }
        match pod_to_stop(&inventory.cluster, name, &stopped.iter().map(String::as_str).collect::<Vec<_>>()) {
            Ok(pod) => stopped.extend(
                pod.map(|pod| pod.name).filter(|pod| !stopped.contains(pod)).into_iter().collect::<Vec<_>>(),
            ),
            Err(why) => plan.block(Reason::CannotStopPod, why),
        }
    }
    let pods = listing(stopped.iter().map(|pod| format!("pod/{pod}")));
    if !stopped.is_empty() && !goal.allow_restart {
        let consenting = Goal { allow_restart: true, ..goal.clone() };
        let note = Note::new(format!("Re-creating a claim stops {pods}, which needs --allow-restart"));
        plan.block(
            Reason::NeedsRestart,
            note.suggest("To allow that", Recover.command(&consenting, &plan.workload)),
        );
    }
    plan.facts.push(match stopped.len() {
        0 => "No pod restarts.".into(),
        1 => format!("{pods} is stopped until its claim is bound again."),
        _ => format!("{pods} are stopped, one at a time."),
    });
    if routes.iter().any(|(.., route)| matches!(route, Route::Rebind { .. })) {
        plan.facts.push("The volume keeps its data, and has the reclaim policy Retain meanwhile.".into());
    }
    let before: Size = routes.iter().map(|(case, ..)| case.claim.charge()).sum();
    let after: Size = routes.iter().map(|(_, to, _)| *to).sum();
    plan.facts.push(format!("Quota charged: {before} now, {after} afterwards."));
}

fn row(cluster: &ClusterState, claim: &Claim, wanted: Option<&ClaimGoal>) -> Row {
    let wanted = wanted.filter(|wanted| wanted.action != Action::Keep);
    let expansion = diagnose(cluster, claim);
    let note = match wanted.map(|wanted| wanted.action) {
        Some(Action::Rebind { .. }) => "re-created on the same volume".into(),
        Some(_) => format!("lowered from {}, with no downtime", claim.charge()),
        None if claim.meta.terminating => "being deleted".into(),
        None if expansion.state == ExpansionState::Complete => "healthy".into(),
        None => format!("requests {}; {}", claim.request, expansion.state_in_words()),
    };
    Row::of(cluster, claim.name(), wanted.map(|wanted| wanted.change.to), note)
}

/// Returns advice for a claim that needs time or another command, not recovery.
fn advice(cluster: &ClusterState, claim: &Claim) -> Option<Note> {
    let (expansion, target) = (diagnose(cluster, claim), claim.target());
    if expansion.state == ExpansionState::Complete && is_typo(cluster, claim) {
        let note = Note::new(format!("{target} has grown to {}. {CANNOT_SHRINK}", claim.capacity));
        return Some(note.suggest(
            "To copy the data to a volume of its template's size",
            migration::command(&target, None),
        ));
    } else if matches!(expansion.state, ExpansionState::Complete | ExpansionState::Unbound)
        || expansion.can_be_recovered()
    {
        return None;
    }
    let cure = waits::expansion::cure(cluster, claim, &expansion);
    Some(Note {
        message: format!("{target} needs no recovery: {}. {}", expansion.in_words(), cure.message),
        ..cure
    })
}

#[cfg(test)]
pub(crate) mod tests;
