//! Gives existing claims the labels, annotations and attributes class of their new template.

use std::time::Duration;

use super::stored::{ApplyGoal, Rejection};
use crate::diagnose::claim_edit::ClaimEdit;
use crate::diagnose::expansion::state::PATIENCE;
use crate::diagnose::modification::{IGNORED, Modification, SILENCE};
use crate::journal::Journal;
use crate::k8s::claim::Claim;
use crate::k8s::claim_body::ClaimBody;
use crate::k8s::cluster_state::ClusterState;
use crate::plan::next::Next;
use crate::plan::step::{Edit, Step};

/// Returns `None` once every claim has followed.
pub(crate) fn next_step(cluster: &ClusterState, journal: &Journal) -> Option<Next> {
    if let Rejection(Some(why)) = journal.progress.job_fields.get() {
        return Some(take_back(cluster, journal).unwrap_or_else(|| Next::fail(why)));
    }
    let goal = journal.goal.job_fields.get();
    let claims = edited(cluster, journal, &goal);
    // The class goes first, because only the class can be rejected.
    if let Some(next) = attributes_classes(journal, &claims) {
        return Some(next);
    }
    let edit_metadata = |(claim, edit): &(&Claim, &ClaimEdit)| {
        Some(Step::edit(Edit::Metadata, &claim.meta, edit.metadata_patch(claim)?))
    };
    Next::all(claims.iter().filter_map(edit_metadata))
}

fn edited<'a>(
    cluster: &'a ClusterState,
    journal: &Journal,
    goal: &'a ApplyGoal,
) -> Vec<(&'a Claim, &'a ClaimEdit)> {
    let members = cluster.members_of(&journal.workload).into_iter().filter(|it| !it.claim.meta.terminating);
    members.filter_map(|it| Some((it.claim, goal.claim_edits.get(&it.template.name)?))).collect()
}

/// One claim of each template goes first, so that a class which the driver rejects harms only that claim.
fn attributes_classes(journal: &Journal, claims: &[(&Claim, &ClaimEdit)]) -> Option<Next> {
    let (mut requests, mut waits) = (Vec::new(), Vec::new());
    for of_template in claims.chunk_by(|(_, one), (_, other)| std::ptr::eq(*one, *other)) {
        for (position, (claim, edit)) in of_template.iter().filter(|(claim, _)| claim.bound).enumerate() {
            let Some(class) = &edit.attributes_class else { break };
            if let Some(patch) = edit.class_patch(claim) {
                requests.push(Step::edit(Edit::AttributesClass, &claim.meta, patch));
            } else if Modification::of(claim) == Modification::Complete {
                continue;
            } else {
                waits.push(await_class(journal, claim, class));
            }
            if position == 0 {
                break;
            }
        }
    }
    let soonest = waits.into_iter().min_by_key(|(patience, _)| *patience);
    Next::all(requests).or(soonest.map(|(_, next)| next))
}

/// Returns how long the run waits for the claim, and that wait.
fn await_class(journal: &Journal, claim: &Claim, class: &str) -> (Duration, Next) {
    let name = claim.name();
    let waiting_for = format!("pvc/{name} to get the attributes class {class}");
    let (why, patience) = match Modification::of(claim) {
        Modification::Complete | Modification::InProgress => return (Duration::MAX, Next::Wait(waiting_for)),
        Modification::Unanswered => (IGNORED.to_owned(), SILENCE),
        Modification::Retrying(error) => (format!("the driver keeps failing: {error}"), PATIENCE),
        Modification::Refused(why) => (why, Duration::ZERO),
    };
    let why = format!(
        "pvc/{name} cannot get the attributes class {class}, because {why}. The request is taken back, and the \
         template is unchanged"
    );
    let reject = Next::record(journal, |progress| progress.job_fields.set(Rejection(Some(why))));
    (patience, reject.after(patience, format!("{waiting_for} {patience:?}"), waiting_for))
}

/// Returns `None` once no claim asks for a class that it has failed to get.
pub(crate) fn take_back(cluster: &ClusterState, journal: &Journal) -> Option<Next> {
    let (goal, Rejection(why)) = (journal.goal.job_fields.get(), journal.progress.job_fields.get());
    let has_failed = |claim: &Claim| match Modification::of(claim) {
        Modification::Complete | Modification::InProgress => false,
        Modification::Unanswered | Modification::Retrying(_) => why.is_some(),
        Modification::Refused(_) => true,
    };
    let failed = edited(cluster, journal, &goal)
        .into_iter()
        .filter(|(claim, edit)| edit.attributes_class == claim.raw.attributes_class() && has_failed(claim));
    Next::all(failed.map(|(claim, _)| crate::ops::attributes_class::take_back(claim)))
}
