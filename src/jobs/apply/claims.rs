//! Gives existing claims the labels, annotations and attributes class of their new template.

use std::time::Duration;

use serde_json::Value;

use super::stored::{ApplyGoal, Rejection};
use crate::diagnose::claim_edit::ClaimEdit;
use crate::diagnose::expansion::state::PATIENCE;
use crate::diagnose::modification::{IGNORED, Modification, SILENCE, attributes_class};
use crate::journal::Journal;
use crate::k8s::claim::Claim;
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
    attributes_classes(journal, &claims).or_else(|| {
        Next::all(
            claims
                .iter()
                .filter_map(|(claim, edit)| Some(step(Edit::Metadata, claim, edit.metadata_patch(claim)?))),
        )
    })
}

fn edited<'a>(
    cluster: &'a ClusterState,
    journal: &Journal,
    goal: &'a ApplyGoal,
) -> Vec<(&'a Claim, &'a ClaimEdit)> {
    let members = cluster.set_for(&journal.workload).into_iter().flat_map(|set| cluster.members(set));
    members
        .filter(|member| !member.claim.meta.terminating)
        .filter_map(|member| Some((member.claim, goal.claim_edits.get(&member.template.name)?)))
        .collect()
}

/// One claim of each template goes first, so that a class which the driver rejects harms only that claim.
fn attributes_classes(journal: &Journal, claims: &[(&Claim, &ClaimEdit)]) -> Option<Next> {
    let changing: Vec<_> =
        claims.iter().filter(|(claim, edit)| claim.bound && edit.attributes_class.is_some()).collect();
    let is_open = |claim: &Claim, edit: &ClaimEdit| {
        edit.class_patch(claim).is_some() || Modification::of(claim) != Modification::Complete
    };
    let first_of = |edit: &ClaimEdit| {
        changing.iter().find(|(_, other)| std::ptr::eq(*other, edit)).map(|(claim, _)| *claim)
    };
    let is_due = |claim: &Claim, edit| {
        first_of(edit).is_none_or(|first| first.name() == claim.name() || !is_open(first, edit))
    };
    let open: Vec<_> =
        changing.iter().filter(|(claim, edit)| is_open(claim, edit) && is_due(claim, edit)).collect();
    let requests = Next::all(
        open.iter()
            .filter_map(|(claim, edit)| Some(step(Edit::AttributesClass, claim, edit.class_patch(claim)?))),
    );
    let verdict = |(claim, edit): &&&(&Claim, &ClaimEdit)| {
        let (name, class) = (claim.name(), edit.attributes_class.as_deref().unwrap_or_default());
        let waiting_for = format!("pvc/{name} to get the attributes class {class}");
        let (why, patience) = match Modification::of(claim) {
            Modification::Complete | Modification::InProgress => {
                return (Duration::MAX, Next::Wait(waiting_for));
            }
            Modification::Unanswered => (IGNORED.to_owned(), SILENCE),
            Modification::Retrying(error) => (format!("the driver keeps failing: {error}"), PATIENCE),
            Modification::Refused(why) => (why, Duration::ZERO),
        };
        let why = format!(
            "pvc/{name} cannot get the attributes class {class}, because {why}. The request is taken back, \
             and the template is unchanged"
        );
        let reject = Next::record(journal, |progress| {
            progress.job_fields.update(|rejection: &mut Rejection| rejection.0 = Some(why))
        });
        (patience, reject.after(patience, format!("{waiting_for} {patience:?}"), waiting_for))
    };
    requests.or_else(|| open.iter().map(verdict).min_by_key(|(patience, _)| *patience).map(|(_, next)| next))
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
        .filter(|(claim, edit)| edit.attributes_class == attributes_class(&claim.raw) && has_failed(claim));
    Next::all(failed.map(|(claim, _)| crate::ops::attributes_class::take_back(claim)))
}

fn step(edit: Edit, claim: &Claim, patch: Value) -> Step {
    Step::Edit { edit, object: claim.meta.object_version(), patch }
}
