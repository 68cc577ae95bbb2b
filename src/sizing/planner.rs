//! Plans a resize.

use std::collections::{BTreeMap, BTreeSet};

use self::claims::ClaimToResize;
use self::sizes::ResizeRequest;
use super::{claims, sizes};
use crate::diagnose::expansion::state::ExpansionState;
use crate::engine::resume::ResumeRequest;
use crate::engine::unfinished::{self, UnfinishedState};
use crate::journal::goal::{Action, Change, Goal, TemplateRoute};
use crate::journal::size_request::Scope;
use crate::k8s::kind::Kind;
use crate::k8s::set::Set;
use crate::k8s::set_edit::SetChange;
use crate::k8s::target::{Target, Workload};
use crate::ops::recreate_set::planning;
use crate::plan::inventory::Inventory;
use crate::plan::job::Jobs;
use crate::plan::reason::Reason;
use crate::plan::{NOTHING_TO_DO, Plan, UsageError, Work, migration};
use crate::text::note::{Command, Note, counted, listing};

pub(crate) const NO_RESTARTS: &str = "No pod restarts.";

#[derive(Clone, Copy)]
pub(crate) enum SizeOrigin {
    Typed,
    Manifest,
}

#[cfg(test)]
pub(crate) fn plan(jobs: Jobs, inventory: &Inventory, request: &ResizeRequest) -> Result<Plan, UsageError> {
    plan_from(jobs, inventory, request, Goal::new(crate::journal::goal::JobName::Resize), SizeOrigin::Typed)
}

/// Adds the sizes to `base`, which says what else the operation does.
pub(crate) fn plan_from(
    jobs: Jobs,
    inventory: &Inventory,
    request: &ResizeRequest,
    base: Goal,
    size_origin: SizeOrigin,
) -> Result<Plan, UsageError> {
    let ResizeRequest { workload, size_request, .. } = request;
    let mut plan = Plan::new(workload, NOTHING_TO_DO);
    let resume =
        ResumeRequest { allow_restart: request.allow_restart, ..ResumeRequest::finish(request.by_name) };
    let earlier = match unfinished::state_of(jobs, inventory, workload, base.job, size_request, resume) {
        UnfinishedState::Clear => None,
        UnfinishedState::Replaceable(earlier) => Some(earlier),
        UnfinishedState::Decided(plan) => return Ok(*plan),
    };
    // A repeated command counts `+10Gi` from the same size as its first run did.
    let origin = earlier.as_ref().filter(|earlier| earlier.is_same).map(|earlier| &earlier.journal.goal);
    let set = inventory.cluster.set_for(workload);
    if set.is_none() && size_request.scope == Scope::WholeSet {
        plan.block(Reason::Unfinished, gone(workload));
        return Ok(plan);
    }

    let templates = match (set, &size_request.scope) {
        (Some(set), Scope::WholeSet) => sizes::for_templates(set, request, origin)?,
        _ => BTreeMap::new(),
    };
    let mut candidates = match &size_request.scope {
        Scope::WholeSet => set
            .map(|set| claims::of_set(&inventory.cluster, set, &templates, size_request))
            .unwrap_or_default(),
        Scope::Claims(names) => claims::named(&inventory.cluster, set, names, size_request, origin)?,
    };
    claims::choose_first(&mut candidates);

    let sizes = templates.iter().map(|(name, change)| (name.clone(), change.to)).collect();
    let change = SetChange { sizes, edit: base.set_edit.as_ref() };
    let rewrite = set.filter(|set| !size_request.claims_only && !change.is_reached(set));
    let goal = Goal {
        size_request: size_request.clone(),
        allow_restart: request.allow_restart,

        set_uid: set.map(|set| set.meta.uid.clone()),
        templates,
        route: rewrite.map(|_| TemplateRoute::Swap),
        claims: candidates.iter().map(ClaimToResize::goal).collect(),
        ..base
    };

    plan.set_spec = set.map(|set| set.spec().clone());
    refuse_shrinking(&mut plan, &goal, &candidates, size_origin);
    if !plan.blockers.is_empty() {
        return Ok(plan);
    }
    plan.rows = claims::rows(&candidates);
    claims::block_claims_that_cannot_grow(&mut plan, &goal, &candidates);
    if let Some(set) = rewrite {
        planning::describe(&mut plan, set, &goal);
    }
    if !jobs(goal.job).effects(&goal).is_empty() {
        plan.title = title(&goal, &candidates);
        advise(&mut plan, inventory, set, &goal, &candidates);
        plan.work = Work::Start(Box::new(goal));
    } else if earlier.is_some() {
        plan.title = "nothing is left to grow".into();
        plan.work = Work::Start(Box::new(goal));
    }
    if let Some(earlier) = earlier {
        earlier.announce(&mut plan);
    }
    Ok(plan)
}

fn refuse_shrinking(plan: &mut Plan, goal: &Goal, candidates: &[ClaimToResize], origin: SizeOrigin) {
    let mut changes = Vec::new();
    if !goal.size_request.claims_only {
        for (name, change) in &goal.templates {
            let copy = migration::command(&plan.workload, None).arg(format!("{name}={}", change.to));
            changes.push((format!("template {name:?}"), *change, copy));
        }
    }
    if goal.size_request.scope != Scope::WholeSet {
        for claim in candidates.iter().filter(|claim| claim.is_sized && !claim.has_failed()) {
            let copy = migration::command(&Target::claim(&claim.name), Some(claim.target));
            changes.push((
                format!("pvc/{}", claim.name),
                Change { from: claim.request, to: claim.target },
                copy,
            ));
        }
    }
    for (what, Change { from, to }, copy) in changes {
        if to >= from {
            continue;
        }
        let (new, now) = to.side_by_side(from);
        let spelled = if new == to.to_string() { new } else { format!("{to} ({new})") };
        let message = match origin {
            SizeOrigin::Typed => format!(
                "{spelled} is less than the {now} of {what}, and volumes cannot shrink in place. To add {to}, \
                 write +{to}"
            ),
            SizeOrigin::Manifest => format!(
                "Write {from} in the manifest, in place of {to}. The size of {what} is {now} by now, and volumes \
                 cannot shrink in place"
            ),
        };
        plan.title = "cannot shrink".into();
        plan.block(
            Reason::Shrink,
            Note::new(message).suggest(
                "If you do want smaller volumes, copy the data. This stops each pod for a while",
                copy,
            ),
        );
    }
}

fn title(goal: &Goal, candidates: &[ClaimToResize]) -> String {
    let active: Vec<_> = candidates.iter().filter(|c| c.action != Action::Keep).collect();
    let changed = goal.templates.iter().filter(|(_, change)| change.from != change.to);
    let changes: Vec<_> = changed.map(|(name, c)| format!("{name:?} from {} to {}", c.from, c.to)).collect();
    let claims = counted(active.len(), "claim");
    let sizes: BTreeSet<_> = active.iter().map(|c| c.goal().change.to).collect();
    match goal.route {
        Some(_) if active.is_empty() => format!("change template {}", listing(changes)),
        Some(_) => format!("grow {}", listing(changes)),
        None if active.iter().all(|c| c.is_followed()) => format!("follow the expansion of {claims}"),
        None => format!("grow {claims} to {}", listing(sizes)),
    }
}

fn advise(
    plan: &mut Plan,
    inventory: &Inventory,
    set: Option<&Set>,
    goal: &Goal,
    candidates: &[ClaimToResize],
) {
    if goal.allow_restart && set.is_some() && goal.active_claims().next().is_some() {
        plan.facts
            .push("If the driver needs the volumes detached, the pods are stopped one at a time.".into());
    } else {
        plan.facts.push(NO_RESTARTS.into());
    }
    let active = || candidates.iter().filter(|candidate| candidate.action != Action::Keep);
    if active().next().is_some() {
        plan.facts.push("Volumes cannot shrink afterwards.".into());
        if inventory.cluster.unreadable.contains(&Kind::Event) {
            plan.not_checked.push("failures that only events show (you may not list events)".into());
        }
    }
    let blind = active()
        .filter(|c| c.action == Action::GrowFirst && !c.is_mounted && c.state != ExpansionState::Unbound);
    if let blind @ [_, ..] = blind.map(|c| &c.name).collect::<Vec<_>>().as_slice() {
        plan.warn(format!(
            "Nothing mounts {} read-write. If a node-local driver refuses the size, that cannot be seen \
             until the next mount, and the mount then fails",
            listing(blind)
        ));
    }
    let (Some(set), None) = (set, goal.route) else { return };
    let mut outgrown = BTreeMap::new();
    for candidate in active().filter(|candidate| candidate.is_sized) {
        if let Some(template) = candidate.template.filter(|template| template.size < candidate.target) {
            outgrown.insert(&template.name, candidate.target);
        }
    }
    if !outgrown.is_empty() {
        let sizes = outgrown.iter().map(|(name, size)| format!("{name}={size}"));
        let message =
            format!("statefulset/{} keeps its template, so new replicas get the old size", set.name());
        let command = Command::plugin("resize").arg(&plan.workload).args(sizes);
        plan.warn(Note::new(message).suggest("To resize the whole set", command));
    }
}

/// Returns the note for a set that someone else has deleted, so that only its journal is left.
pub(crate) fn gone(workload: &Workload) -> Note {
    Note::new(format!("{workload} no longer exists"))
        .suggest("To close its unfinished operation", Command::plugin("resume").arg(workload).arg("--abort"))
}

/// No single command covers named claims that end at different sizes, so the first claim's size is used.
pub(crate) fn resize_command(goal: &Goal, workload: &Workload) -> Command {
    let command = match goal.size_request.scope {
        Scope::WholeSet => Command::plugin("resize")
            .arg(workload)
            .args(goal.templates.iter().map(|(name, change)| format!("{name}={}", change.to)))
            .args(goal.size_request.claims_only.then_some("--claims-only")),
        Scope::Claims(_) => {
            let size = goal.first_size();
            let alike = goal.claims.iter().filter(|claim| Some(claim.change.to) == size);
            Command::plugin("resize").args(alike.map(|claim| Target::claim(&claim.name))).args(size)
        }
    };
    command.args(goal.allow_restart.then_some("--allow-restart"))
}
