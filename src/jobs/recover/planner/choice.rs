//! Lists the sizes to offer when the user gave no size. Some providers allow only a few changes a day, so the
//! tool never spends a change on a guess.

use super::case::{FailedClaim, RecoverRequest, Route};
use crate::journal::size_request::Sizes;
use crate::k8s::claim::Claim;
use crate::k8s::cluster_state::ClusterState;
use crate::k8s::size::Size;
use crate::k8s::size::typed::SizeSpec;
use crate::text::note::Note;

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Choice {
    pub sizes: Sizes,
    /// The size and its cost, in words.
    pub words: String,
    pub restarts: bool,
}

pub(crate) fn choices(cluster: &ClusterState, request: &RecoverRequest) -> Vec<Choice> {
    choices_for(cluster, &request.cases(cluster))
}

fn choices_for(cluster: &ClusterState, cases: &[FailedClaim]) -> Vec<Choice> {
    let largest = cases.iter().map(|case| case.claim.capacity).max().unwrap_or_default();
    let just_above = (largest + Size::from_bytes(1)).round_up(Size::GI);
    let offer = |(sizes, words): (Sizes, String)| {
        let mut restarts = false;
        for case in cases {
            let is_used = cluster.is_used(case.claim.name());
            restarts |= matches!(case.route(case.target(&sizes)?).ok()?, Route::Rebind { .. }) && is_used;
        }
        let cost = if restarts { "with a restart" } else { "with no downtime" };
        Some(Choice { sizes, words: format!("{words}, {cost}"), restarts })
    };
    let offers = [
        (
            Sizes::One(SizeSpec::Exactly(just_above)),
            format!("{just_above}, or another size that your storage allows"),
        ),
        (Sizes::Current, format!("{largest}, the original size")),
    ];
    let is_about_size = cases.iter().all(|case| case.expansion.is_about_size());
    offers
        .into_iter()
        .filter(|(sizes, _)| is_about_size || *sizes == Sizes::Current)
        .filter_map(offer)
        .collect()
}

pub(crate) fn refusal(request: &RecoverRequest, cases: &[FailedClaim], choices: &[Choice]) -> Note {
    let note = Note::new(if cases.iter().all(|case| case.expansion.is_about_size()) {
        "Choose a size with --to. It must be at least the present size, less than the failed size, and \
         within your storage's limit"
    } else {
        "A smaller size would fail in the same way. Fix the cause, or take the request back with \
         --to=current"
    });
    suggest(note, request, choices)
}

/// Returns what is wrong with a claim and the commands that cure it, for `status`, which so agrees with
/// `recover`.
pub(crate) fn advice(cluster: &ClusterState, request: &RecoverRequest, claim: &Claim) -> Option<Note> {
    let case = FailedClaim::of(cluster, claim, None)?;
    let explanation = case.explain();
    Some(match case.why_no_size_helps() {
        Some(why) => Note::new(format!("{explanation} {why}")),
        None => {
            suggest(Note::new(explanation.trim_end_matches('.')), request, &choices_for(cluster, &[case]))
        }
    })
}

fn suggest(note: Note, request: &RecoverRequest, choices: &[Choice]) -> Note {
    choices.iter().fold(note, |note, choice| {
        let size = match choice.sizes {
            Sizes::One(SizeSpec::Exactly(size)) => size.to_string(),
            _ => "current".into(),
        };
        let command =
            request.command().arg(format!("--to={size}")).args(choice.restarts.then_some("--allow-restart"));
        note.suggest(format!("For {}", choice.words), command)
    })
}
