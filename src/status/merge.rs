//! Shortens the findings for the screen. A document has each finding by itself.

use std::collections::BTreeMap;

use super::report::{Concern, Finding, StatusReport};
use crate::k8s::target::Target;
use crate::text::note::{Command, Note, counted, listing};

/// The commands that take several targets, by their first words.
const FOR_SEVERAL: [&[&str]; 5] = [
    &["volume", "resize"],
    &["volume", "recover"],
    &["volume", "rollback"],
    &["volume", "migrate"],
    &["describe"],
];

/// Joins the findings of one kind in one workload, where one command cures them all.
pub(super) fn by_workload(report: &StatusReport) -> Vec<Finding> {
    let sets =
        report.rows.iter().filter_map(|row| Some(((&row.namespace, &row.name), row.stateful_set.as_ref()?)));
    let sets: BTreeMap<_, _> = sets.collect();
    let mut groups: Vec<(Finding, Vec<&Target>)> = Vec::new();
    let mut by_workload = BTreeMap::<_, Vec<usize>>::new();
    for finding in &report.findings {
        let first_claim = finding.claims.first();
        // The pods of a Deployment share their claims.
        let set = first_claim.and_then(|claim| sets.get(&(&finding.namespace, claim)).copied());
        let alike =
            by_workload.entry((&finding.namespace, set.or(first_claim), finding.concern)).or_default();
        let joined = alike.iter().find_map(|&index| Some((index, joined(&groups[index].0, finding)?)));
        if let Some((index, note)) = joined {
            groups[index].0.note = note;
            groups[index].1.push(&finding.about);
        } else {
            alike.push(groups.len());
            groups.push((finding.clone(), Vec::new()));
        }
    }
    let mut findings = Vec::new();
    for (mut finding, others) in groups {
        if !others.is_empty() {
            let message = finding.note.message.trim_end_matches('.');
            finding.note.message = format!("{message}. Likewise {}", listing(others));
        }
        findings.push(finding);
    }
    findings
}

/// Returns the first finding's note, with commands that cure the other finding too.
fn joined(first: &Finding, other: &Finding) -> Option<Note> {
    let mut note = first.note.clone();
    let (own, theirs) = (first.about.to_string(), other.about.to_string());
    let mut has_cure = false;
    if own == theirs || note.suggestions.len() != other.note.suggestions.len() {
        return None;
    }
    for (suggestion, wanted) in note.suggestions.iter_mut().zip(&other.note.suggestions) {
        has_cure |= suggestion.command.words.first().is_some_and(|verb| verb != "describe");
        if suggestion.command != wanted.command {
            suggestion.command = with_target(&suggestion.command, &wanted.command, &other.about)?;
        }
    }
    // Without a command that cures both, the second finding's own words matter.
    let has_same_words = first.note.message.replace(&own, &theirs) == other.note.message;
    (has_cure || has_same_words).then_some(note)
}

/// Adds the target to the command, if `wanted` differs from it in nothing else.
fn with_target(command: &Command, wanted: &Command, target: &Target) -> Option<Command> {
    let start = FOR_SEVERAL.iter().find(|verb| command.words.iter().take(verb.len()).eq(verb.iter()))?.len();
    let prefix = format!("{}/", target.kind);
    let end = start + command.words[start..].iter().take_while(|word| word.starts_with(&prefix)).count();
    let mut alone = command.clone();
    alone.words.splice(start..end, [target.to_string()]);
    if end == start || alone != *wanted {
        return None;
    }
    let mut both = command.clone();
    both.words.insert(end, target.to_string());
    Some(both)
}

/// Replaces the notices about a namespace's parked volumes by one, because the table of unused storage lists them.
pub(super) fn parked_by_namespace(findings: &mut Vec<Finding>) {
    let mut counts = BTreeMap::<String, usize>::new();
    findings.retain(|finding| {
        if finding.concern != Concern::ParkedVolume {
            return true;
        }
        let count = counts.entry(finding.namespace.clone()).or_default();
        *count += 1;
        *count == 1
    });
    for finding in findings.iter_mut().filter(|finding| finding.concern == Concern::ParkedVolume) {
        if let Some(&count @ 2..) = counts.get(&finding.namespace) {
            let note = Note::new(format!(
                "{} are parked. The status of one claim says how to put that claim back on its parked volume",
                counted(count, "volume")
            ));
            finding.note = note
                .suggest("To review them, and delete those that were never used", Command::plugin("prune"));
        }
    }
}
