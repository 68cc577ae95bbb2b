//! Renders how a run ended: the state of each claim for stdout, and the problems for stderr.

use super::page::{KubeContext, Page, Tone};
use crate::k8s::parked::{ParkedBy, Usage};

use crate::plan::Plan;
use crate::plan::outcome::{ClaimReport, Ending, Outcome, ParkedReport};
use crate::text::note::{Command, Note, listing};

pub(crate) fn write_result(page: &mut Page, outcome: &Outcome) {
    let pods_down = listing(outcome.pods_down.iter().map(|pod| format!("pod/{pod}")));
    let still_down = format!("not finished, and still down: {pods_down}");
    let (tone, word) = match outcome.ending {
        Ending::Done => (Tone::Good, "done"),
        Ending::Aborted => (Tone::Good, "aborted"),
        Ending::Refused(_) => (Tone::Bad, "refused; nothing was changed"),
        Ending::Unfinished(_) if !outcome.pods_down.is_empty() => (Tone::Bad, still_down.as_str()),
        Ending::Unfinished(_) => (Tone::Caution, "not finished, but in a safe state"),
        Ending::Failed(_) => (Tone::Bad, "failed"),
    };
    let workload = &outcome.workload;
    let templates = outcome.templates.iter().map(|(name, size)| format!("{name:?} is {size}"));
    let templates = if outcome.templates.is_empty() {
        String::new()
    } else {
        format!("; template {}", listing(templates))
    };
    page.gap();
    page.paragraph(tone, &format!("{workload} in {}: {word}{templates}", workload.namespace));
    if !outcome.claims.is_empty() {
        let cells = |claim: &ClaimReport| {
            [
                claim.claim.clone(),
                claim.request.to_string(),
                claim.capacity.to_string(),
                claim.in_words().to_owned(),
            ]
        };
        page.gap();
        page.table(["CLAIM", "REQUEST", "CAPACITY", "STATE"], outcome.claims.iter().map(cells));
    }
    let mut facts = outcome.facts.clone();
    facts.extend(
        outcome
            .downtime
            .iter()
            .map(|(pod, time)| format!("pod/{pod} was down for {:.1} s.", time.as_secs_f64())),
    );
    if !facts.is_empty() {
        page.gap();
        page.paragraph(Tone::Plain, &facts.join(" "));
    }
    if !outcome.parked.is_empty() {
        let cells = |parked: &ParkedReport| {
            [
                parked.volume.clone(),
                parked.claim.clone(),
                parked.size.to_string(),
                parked.usage.in_words().to_owned(),
            ]
        };
        page.gap();
        page.table(["PARKED VOLUME", "FROM CLAIM", "SIZE", "EVIDENCE"], outcome.parked.iter().map(cells));
    }
}

pub(crate) fn write_trouble(page: &mut Page, outcome: &Outcome, place: &KubeContext) {
    if !outcome.parked.is_empty() {
        // A volume that may hold data is pruned only by name.
        let named = if outcome.parked.iter().any(|parked| parked.usage == Usage::MayHoldData) {
            &outcome.parked[..]
        } else {
            &[]
        };
        let mut note =
            Note::new("these volumes have no claim now, and keep their disks and data until you prune them")
                .suggest(
                    "To delete these parked volumes and their data for ever, once your application works",
                    Command::plugin("prune").args(named.iter().map(|parked| &parked.volume)),
                );
        // A restore is undone for all claims at once, with the command that its job adds.
        let alone = outcome.parked.iter().filter(|it| it.parked_by != ParkedBy::Restore);
        let ways_back = alone.map(|it| it.parked_by.way_back(&it.volume, &it.claim));
        note.suggestions.splice(..0, ways_back);
        page.note(Tone::Plain, "Parked", &note, place, &outcome.workload.namespace);
    }
    for advice in &outcome.advice {
        page.note(Tone::Caution, "Notice", advice, place, &outcome.workload.namespace);
    }
    for remark in &outcome.remarks {
        page.labelled(Tone::Caution, "Warning", remark);
    }
    let (tone, label) = match outcome.ending {
        Ending::Unfinished(_) => (Tone::Caution, "Not finished"),
        _ => (Tone::Bad, "error"),
    };
    if let Some(note) = outcome.ending.note() {
        page.note(tone, label, note, place, &outcome.workload.namespace);
    }
}

/// Writes one line for each workload that had work or was blocked.
pub(crate) fn write_summary(page: &mut Page, plans: &[Plan], outcomes: &[Outcome]) {
    let mut rows = Vec::new();
    for plan in plans {
        let ending =
            outcomes.iter().find(|outcome| outcome.workload == plan.workload).map(|outcome| &outcome.ending);
        let (result, why) = match (ending, plan.blockers.first()) {
            (Some(ending), _) => (ending.word(), ending.note()),
            (None, Some(blocker)) => ("skipped", Some(&blocker.note)),
            (None, None) => continue,
        };
        let first_sentence = why.and_then(|note| note.message.split(". ").next()).unwrap_or_default();
        rows.push([
            plan.workload.namespace.clone(),
            plan.workload.to_string(),
            result.into(),
            first_sentence.into(),
        ]);
    }
    page.table(["NAMESPACE", "WORKLOAD", "RESULT", "REASON"], rows);
}
