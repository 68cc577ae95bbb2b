//! Takes a VolumeSnapshot of each claim before anything is changed, and so before any pod is stopped.

use std::time::Duration;

use serde_json::json;

use crate::journal::Journal;
use crate::journal::goal::JobName;
use crate::k8s::claim::Claim;
use crate::k8s::cluster_state::ClusterState;
use crate::k8s::grpc::{Code, drivers_words};
use crate::k8s::kind::Kind;
use crate::k8s::marks;
use crate::k8s::snapshot::Snapshot;
use crate::k8s::target::Target;
use crate::plan::next::{Direction, Next};
use crate::plan::outcome::Outcome;
use crate::plan::step::Step;
use crate::text::name::{LONGEST_LABEL, shortened};
use crate::text::note::{Command, Note, full_listing};

/// A driver can report a disk as not found for a moment after the disk was made.
const ERROR_PATIENCE: Duration = Duration::from_secs(20);

fn id_of(journal: &Journal) -> &str {
    journal.goal.snapshots.as_ref().map_or(&journal.id, |goal| goal.operation(&journal.id))
}

fn name_of(journal: &Journal, claim: &str) -> String {
    let occasion = if journal.goal.job == JobName::Snapshot { "" } else { "before-" };
    shortened(format!("{claim}-{occasion}{}", id_of(journal)), LONGEST_LABEL)
}

/// Returns `None` once every snapshot is ready or, on the way to a safe point, once no failed one is left.
pub(crate) fn next_step(cluster: &ClusterState, journal: &Journal, direction: Direction) -> Option<Next> {
    let goal = journal.goal.snapshots.as_ref()?;
    let (mut missing, mut unready) = (Vec::new(), Vec::new());
    for claim in goal.claims.iter().filter(|claim| !journal.progress.snapshots.contains_key(*claim)) {
        let name = name_of(journal, claim);
        match cluster.snapshots.get(&name) {
            Some(snapshot) if snapshot.is_ready => {
                return Some(Next::record(journal, |progress| {
                    _ = progress.snapshots.insert(claim.clone(), name)
                }));
            }
            Some(snapshot) => unready.push((claim, snapshot)),
            None => {
                let meta = json!({"name": name, "labels": {marks::SNAPSHOT: id_of(journal)}});
                let spec = json!({"volumeSnapshotClassName": goal.class, "source": {"persistentVolumeClaimName": claim}});
                missing.push(Step::Create(vec![(
                    Kind::VolumeSnapshot,
                    json!({"metadata": meta, "spec": spec}),
                )]));
            }
        }
    }
    if direction == Direction::ToSafePoint {
        return remove_failed(journal, &unready);
    }
    Next::all(missing).or_else(|| wait(&unready))
}

fn wait(unready: &[(&String, &Snapshot)]) -> Option<Next> {
    for (claim, snapshot) in unready.iter().filter(|(_, snapshot)| !snapshot.is_uploading()) {
        let name = &snapshot.meta.name;
        let Some(error) = &snapshot.error else { continue };
        let waiting_for = format!("volumesnapshot/{name} to get past an error ({})", drivers_words(error));
        // The snapshot controller retries for ever, and only these answers of a driver cannot pass by themselves.
        if Code::of(error) != Code::Infeasible {
            return Some(Next::Wait(waiting_for));
        }
        let why = format!("The snapshot of pvc/{claim} has failed, so no claim was changed: {error}");
        return Some(Next::fail(why).after(ERROR_PATIENCE, name.clone(), waiting_for));
    }
    if let Some((_, uncut)) = unready.iter().find(|(_, snapshot)| !snapshot.is_uploading()) {
        return Some(Next::Wait(format!("volumesnapshot/{} to become ready", uncut.meta.name)));
    }
    let (_, uploading) = unready.first()?;
    Some(Next::Follow(format!(
        "volumesnapshot/{} to become ready; it is taken, and is being stored",
        uploading.meta.name
    )))
}

/// A failing snapshot would keep its claim from ever being deleted. A paused run keeps it, as it may yet succeed.
fn remove_failed(journal: &Journal, unready: &[(&String, &Snapshot)]) -> Option<Next> {
    if journal.progress.unstored.is_paused {
        return None;
    }
    let mut removals = Vec::new();
    for (_, snapshot) in unready {
        let is_own = snapshot.meta.label(marks::SNAPSHOT) == Some(id_of(journal));
        if is_own && snapshot.error.is_some() && !snapshot.is_uploading() && !snapshot.meta.terminating {
            let object = snapshot.meta.object_version();
            removals.push(Step::Remove { kind: Kind::VolumeSnapshot, object, at_once: false });
        }
    }
    Next::all(removals)
}

/// Waits while anyone's snapshot would keep one of these claims from being deleted. The snapshot controller
/// removes its finalizer a moment after the snapshot is ready, so this holds for a run's own snapshots too.
pub(crate) fn await_deletable<'a>(claims: impl IntoIterator<Item = &'a Claim>) -> Option<Next> {
    let claim = claims.into_iter().find(|claim| claim.is_being_snapshotted() && !claim.meta.terminating)?;
    Some(Next::Wait(format!("a VolumeSnapshot of pvc/{} to become ready, or to be deleted", claim.name())))
}

/// Names the snapshots, and says how to restore and to delete them.
pub(crate) fn report(outcome: &mut Outcome, cluster: &ClusterState, journal: &Journal) {
    let claims = journal.goal.snapshots.iter().flat_map(|goal| &goal.claims);
    let existing = claims.filter_map(|claim| {
        Some((claim, cluster.snapshots.get(&name_of(journal, claim)).filter(|it| !it.meta.terminating)?))
    });
    let (ready, unready): (Vec<_>, Vec<_>) = existing.partition(|(_, snapshot)| snapshot.is_ready);
    let names = |all: &[(&String, &Snapshot)]| {
        full_listing(all.iter().map(|(_, it)| format!("volumesnapshot/{}", it.meta.name)))
    };
    if ready.is_empty() && unready.is_empty() {
        return;
    }
    let mut note = Note::new("The snapshots are kept until you delete them");
    if !ready.is_empty() {
        outcome.facts.push(match journal.goal.job {
            JobName::Snapshot => format!("Taken: {}.", names(&ready)),
            _ => format!("Taken before any claim was changed or any pod was stopped: {}.", names(&ready)),
        });
        note = note
            .suggest("To put the claims back to these snapshots", restore_command(cluster, journal, &ready));
    }
    if !unready.is_empty() {
        outcome.facts.push(format!("Not ready, so not usable yet: {}.", names(&unready)));
    }
    outcome.snapshots = ready.iter().map(|(claim, it)| ((*claim).clone(), it.meta.name.clone())).collect();
    outcome.advice.push(note.suggest(
        "To delete the snapshots, once your application works",
        Command::kubectl("delete").arg("volumesnapshots").arg(format!(
            "--selector={}={}",
            marks::SNAPSHOT,
            id_of(journal)
        )),
    ));
}

fn restore_command(cluster: &ClusterState, journal: &Journal, ready: &[(&String, &Snapshot)]) -> Command {
    let members = cluster.members_of(&journal.workload);
    let is_whole_set = !members.is_empty()
        && members.iter().all(|it| ready.iter().any(|(claim, _)| *claim == it.claim.name()));
    let targets = if is_whole_set {
        vec![journal.workload.target.clone()]
    } else {
        ready.iter().map(|(claim, _)| Target::claim(*claim)).collect()
    };
    let sources = ready.iter().map(|(_, snapshot)| format!("--from={}", snapshot.meta.name));
    Command::plugin("restore").args(targets).args(sources).arg("--allow-restart")
}
