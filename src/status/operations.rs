//! Reports the journals and parked volumes that operations have left behind.

use std::collections::BTreeMap;

use k8s_openapi::jiff::Timestamp;

use super::input::NamespaceInput;
use super::report::{Concern, Finding, Rows};
use crate::checks::stored::trust;
use crate::jobs;
use crate::journal::Journal;
use crate::journal::record::unusable;
use crate::k8s::cluster_state::ClusterState;
use crate::k8s::lease::Lease;
use crate::k8s::marks;
use crate::k8s::parked::{Parked, ParkedBy};
use crate::k8s::storage::Volume;
use crate::k8s::target::{Target, Workload};
use crate::text::note::{Command, Note, age};

pub(crate) fn unfinished(
    part: &NamespaceInput,
    rows: &Rows,
    locks: &BTreeMap<Workload, Option<Lease>>,
    now: Timestamp,
) -> Vec<Finding> {
    let namespace = &part.inventory.cluster.namespace;
    let mut findings = Vec::new();
    for record in &part.inventory.records {
        let workload = Workload::new(namespace, record.target());
        let goals = record.journal.iter().flat_map(|journal| &journal.goal.claims);
        let claims: Vec<String> = goals.map(|claim| claim.name.clone()).collect();
        let is_chosen = part.covers(&workload.target)
            || claims.iter().any(|claim| part.covers(&Target::claim(claim)))
            || claims.iter().any(|claim| rows.contains_key(claim))
            || workload.set_name().is_some_and(|set| has_claim_of(rows, set));
        let (concern, note) = match trust::usable(jobs::of, record) {
            _ if !is_chosen => continue,
            Ok(journal) => (Concern::UnfinishedOperation, progress(journal, locks.get(&workload), now)),
            Err(why) => (Concern::UnreadableJournal, unusable(&workload, &why.to_string())),
        };
        findings.push(Finding {
            concern,
            namespace: namespace.clone(),
            about: workload.target,
            claims,
            note,
        });
    }
    findings
}

fn has_claim_of(rows: &Rows, set: &str) -> bool {
    rows.values().any(|row| row.stateful_set.as_deref() == Some(set))
}

/// Describes whether an unfinished operation is still running. To answer without waiting, this function
/// compares the clocks of two machines, so the note only says "seems". `resume` checks for certain.
fn progress(journal: &Journal, lock: Option<&Option<Lease>>, now: Timestamp) -> Note {
    let note = |state: &str| Note::new(format!("{}: the {} {state}", journal.workload, journal.describe()));
    let note = match lock {
        Some(Some(Lease { holder, renewed: Some(renewed), seconds })) => {
            let silence = now.as_second() - renewed.as_second();
            let sign = format!("{holder} renewed its lock {} ago", age(silence));
            if silence <= i64::try_from(*seconds).unwrap_or(i64::MAX) {
                let note = note(&format!("seems to be running: {sign}"));
                return note
                    .suggest("To finish the operation, if that process dies", journal.resume_command());
            }
            note(&format!("seems to have stopped: {sign}"))
        }
        Some(_) => note("is unfinished, and nothing is working on it"),
        None => note("is unfinished"),
    };
    let finish = if journal.goal.reconnects().next().is_some() && !journal.goal.allow_restart {
        ("To finish the operation, which may stop a pod", journal.resume_command().arg("--allow-restart"))
    } else {
        ("To finish the operation", journal.resume_command())
    };
    note.suggest(finish.0, finish.1)
        .suggest("To give up instead, and only get the pods running", journal.resume_command().arg("--abort"))
}

/// Returns the parked volumes that `prune` would offer: not back in use, and not part of
/// an unfinished rollback.
pub(crate) fn parked_by_namespace(cluster_wide: &ClusterState) -> BTreeMap<String, Vec<(&Volume, Parked)>> {
    let mut parked = BTreeMap::<_, Vec<_>>::new();
    for volume in cluster_wide.volumes.values().filter(|v| v.meta.annotation(marks::OPERATION).is_none()) {
        if let Some(mark) = Parked::on(volume).filter(|mark| mark.is_still_parked(volume)) {
            parked.entry(mark.namespace.clone()).or_default().push((volume, mark));
        }
    }
    parked
}

pub(crate) fn parked(
    part: &NamespaceInput,
    rows: &Rows,
    volume: &Volume,
    mark: &Parked,
    now: Timestamp,
) -> Option<Finding> {
    if part.chosen.is_some() && !rows.contains_key(&mark.claim) {
        return None;
    }
    let about = volume.target();
    let mut note = Note::new(format!(
        "{about} ({}, {}) was parked {} ago, by a {} of pvc/{}",
        volume.size,
        mark.evidence.usage.in_words(),
        age(now.as_second() - mark.parked_at.as_second()),
        mark.parked_by.noun(),
        mark.claim
    ))
    .suggest("To delete the volume and its data for ever", Command::plugin("prune").arg(&volume.meta.name));
    // Pasted in order, the commands must not delete data before they put it back.
    let position = usize::from(mark.parked_by == ParkedBy::Rollback);
    note.suggestions.insert(position, mark.parked_by.way_back(&volume.meta.name, &mark.claim));
    Some(Finding {
        concern: Concern::ParkedVolume,
        namespace: mark.namespace.clone(),
        claims: vec![mark.claim.clone()],
        note,
        about,
    })
}
