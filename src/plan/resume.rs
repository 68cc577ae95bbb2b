//! Planning to finish or abort what a journal describes. A journal is input, not authority.

use super::unfinished::{describe, unusable};
use super::{Plan, Reason, Row, Work, swap};
use crate::model::expansion::diagnose;
use crate::model::journal::outage::Outage;
use crate::model::journal::rollback::Rollback;
use crate::model::journal::swap::Swap;
use crate::model::journal::{Action, ClaimGoal, Journal, Record};
use crate::model::json::Json;
use crate::model::marks;
use crate::model::note::{Note, counted, listing};
use crate::model::set::Set;
use crate::model::snapshot::Snapshot;
use crate::model::target::Workload;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Intent {
    Finish,
    /// Return the workload to service, and no more.
    Abort,
}

pub fn plan(
    snapshot: &Snapshot,
    workload: &Workload,
    record: &Record,
    intent: Intent,
    by_name: bool,
) -> Plan {
    let mut plan = Plan::new(workload, "an operation is unfinished");
    let mut journal = match &record.journal {
        Ok(journal) => journal.clone(),
        Err(why) => {
            plan.block(Reason::UnusableJournal, unusable(workload, &why.to_string()));
            return plan;
        }
    };
    let verb = if intent == Intent::Finish { "finish" } else { "abort" };
    plan.title = format!("{verb} the {}", describe(&journal));
    plan.record = Some(record.seen.clone());
    plan.rows = journal.goal.claims.iter().map(|claim| row(snapshot, claim, intent)).collect();

    let live = snapshot.set_for(workload);
    if let Some(swap) = &mut journal.progress.swap {
        // Only the process that sent the delete knows this; any other asks the cluster.
        swap.deleted = false;
    }
    match &journal.progress.swap {
        Some(swap) => midway(&mut plan, snapshot, &journal, swap, intent),
        None if intent == Intent::Finish => template_to_come(&mut plan, snapshot, live, &journal),
        None => {}
    }
    journal.progress.relocating.is_rechecked = false;
    if let Some(rollback) = &journal.goal.rollback {
        in_rollback(&mut plan, snapshot, &journal, rollback, intent);
    }
    if let Some(outage) = &journal.progress.outage {
        in_outage(&mut plan, snapshot, &journal, outage);
    }
    if intent == Intent::Finish && journal.goal.allow_restart {
        plan.facts.push("It may stop pods, one at a time.".into());
    }
    if !by_name && journal.is_powerful() {
        let command = journal.resume_command().args((intent == Intent::Abort).then_some("--abort"));
        let note = Note::new(
            "This journal can create objects, edit volumes or stop pods, so it is taken up only by name",
        );
        plan.block(Reason::NeedsName, note.suggest("To see its plan", command));
    }
    plan.work = match intent {
        Intent::Finish => Work::Resume(Box::new(journal)),
        Intent::Abort => {
            plan.facts.push("What was already requested stays, and Kubernetes goes on with it.".into());
            Work::Abort(Box::new(journal))
        }
    };
    plan
}

fn row(snapshot: &Snapshot, wanted: &ClaimGoal, intent: Intent) -> Row {
    let claim = snapshot.claims.get(&wanted.name);
    let is_requested = claim.is_some_and(|claim| claim.request == wanted.change.to);
    let note = match claim {
        _ if wanted.action == Action::Keep => "left alone",
        Some(claim) if is_requested => diagnose(snapshot, claim).state.in_words(),
        Some(_) if matches!(wanted.action, Action::Rebind { .. }) => "re-created on the same volume",
        Some(_) => "not started",
        None => "does not exist",
    };
    let changes = wanted.action != Action::Keep && (is_requested || intent == Intent::Finish);
    Row {
        claim: wanted.name.clone(),
        pod: snapshot.users(&wanted.name).next().map(|pod| pod.meta.name.clone()),
        capacity: claim.filter(|claim| claim.bound).map(|claim| claim.capacity),
        new_size: changes.then_some(wanted.change.to),
        note: note.into(),
    }
}

fn template_to_come(plan: &mut Plan, snapshot: &Snapshot, live: Option<&Set>, journal: &Journal) {
    let goal = &journal.goal;
    if let Some(set) = live.filter(|set| goal.route.is_some() && !set.has_sizes(&goal.template_sizes())) {
        swap::describe(plan, set, goal);
        swap::finish(plan, snapshot, set, goal, None);
        // The run checks these itself, and closes the journal on finding one.
        plan.warnings.extend(plan.blockers.drain(..).map(|blocker| blocker.note));
    }
}

fn midway(plan: &mut Plan, snapshot: &Snapshot, journal: &Journal, swap: &Swap, intent: Intent) {
    let workload = &journal.workload;
    let live = snapshot.set_for(workload);
    let standing = live.filter(|set| !set.meta.terminating);
    let is_replacement = |set: &&Set| set.meta.uid != swap.uid && set.meta.is_marked(&journal.id);
    let blueprint = swap.blueprint.as_ref().filter(|_| standing.is_none_or(|set| is_replacement(&set)));
    let Some(blueprint) = blueprint else {
        match intent {
            Intent::Finish => {
                template_to_come(plan, snapshot, standing.filter(|set| set.meta.uid == swap.uid), journal)
            }
            Intent::Abort => plan.facts.push(format!("{workload} gets its own settings back.")),
        }
        return hand_over(plan, swap);
    };
    if !blueprint.is_vouched_for(snapshot, live) {
        let why = format!("the StatefulSet in it matches no revision that {workload} left");
        return plan.block(Reason::UnusableJournal, unusable(workload, &why));
    }
    let saved = Set::of(blueprint.set.clone());
    swap::describe(plan, &saved, &journal.goal);
    if let Some(diff) = &mut plan.diff {
        diff.heading = match standing {
            Some(_) => format!("{workload} has been re-created, and gets its own settings back"),
            None => format!("{workload} has been deleted, and is created again around its pods"),
        };
    }
    let policy = |when: &str| swap.retention[when].as_str().unwrap_or("Retain").to_owned();
    let images = saved.raw.items("/spec/template/spec/containers").iter().filter_map(|c| c.text("/image"));
    plan.facts.push(format!(
        "It has {} of {}, and the retention policy whenDeleted={}, whenScaled={}.",
        counted(saved.ordinals.size_hint().0, "replica"),
        listing(images),
        policy("whenDeleted"),
        policy("whenScaled"),
    ));
    hand_over(plan, swap);
}

fn in_rollback(plan: &mut Plan, snapshot: &Snapshot, journal: &Journal, rollback: &Rollback, intent: Intent) {
    let state = &journal.progress.relocating;
    plan.rows.clear();
    for release in state.releasing.iter().filter(|release| release.saved.is_some()) {
        if snapshot.claims.get(&release.mark.claim).is_none_or(|claim| claim.meta.terminating) {
            expect_mark(plan, snapshot, journal, &release.mark.claim, &release.volume, "without");
        }
    }
    for relocation in rollback.pods.iter().skip(state.pod).filter(|_| intent == Intent::Finish) {
        for candidate in &relocation.candidates {
            let evidence = |name: &String| {
                relocation.claims.get(name).map_or("unknown", |placed| placed.evidence.usage.in_words())
            };
            let releases =
                listing(candidate.releases.iter().map(|name| format!("pvc/{name} ({})", evidence(name))));
            let parks = if releases.is_empty() {
                releases
            } else {
                format!(", which parks the volume of {releases}")
            };
            plan.findings.push(format!("pod/{} may be moved to {}{parks}.", relocation.pod, candidate.node));
        }
    }
    if intent == Intent::Finish && rollback.options.delete_unused {
        plan.facts.push("The released volumes that count as unused are deleted.".into());
    }
}

/// A deleted claim is created again only if its volume carries the operation's ID.
fn expect_mark(
    plan: &mut Plan,
    snapshot: &Snapshot,
    journal: &Journal,
    claim: &str,
    volume: &str,
    how: &str,
) {
    if snapshot.volumes.get(volume).is_some_and(|pv| pv.meta.is_marked(&journal.id)) {
        plan.facts.push(format!("pvc/{claim} has been deleted, and is created again {how} pv/{volume}."));
    } else {
        let why = format!("pv/{volume} cannot be read, or does not carry this operation's ID");
        plan.block(Reason::UnusableJournal, unusable(&journal.workload, &why));
    }
}

fn in_outage(plan: &mut Plan, snapshot: &Snapshot, journal: &Journal, outage: &Outage) {
    for rebind in outage.rebinds.iter().filter(|rebind| rebind.saved.is_some()) {
        if snapshot.claims.get(&rebind.claim).is_none_or(|claim| !claim.bound || claim.meta.terminating) {
            expect_mark(plan, snapshot, journal, &rebind.claim, &rebind.volume, "on");
        }
    }
    let pod = outage.pod.as_ref().and_then(|pod| snapshot.pods.get(&pod.name));
    if let Some(held) = pod.filter(|pod| pod.meta.has_finalizer(marks::HOLD)) {
        plan.facts.push(format!("pod/{} is being held, and is released afterwards.", held.name()));
    }
}

fn hand_over(plan: &mut Plan, swap: &Swap) {
    if !swap.dependents.is_empty() {
        let names = swap.dependents.iter().map(|dependent| format!("{}/{}", dependent.kind, dependent.name));
        plan.facts.push(format!("It becomes the owner of {}.", listing(names)));
    }
}
