//! Takes a VolumeSnapshot of each claim before anything is changed, and so before any pod is stopped.

use std::time::Duration;

use serde_json::json;

use crate::journal::Journal;
use crate::k8s::claim::Claim;
use crate::k8s::cluster_state::ClusterState;
use crate::k8s::kind::Kind;
use crate::k8s::marks;
use crate::k8s::snapshot::Snapshot;
use crate::plan::next::{Direction, Next};
use crate::plan::outcome::Outcome;
use crate::plan::step::Step;
use crate::text::name::{LONGEST_LABEL, shortened};
use crate::text::note::{Command, Note, full_listing};

/// The snapshot controller reports its own write conflicts as errors, and tries again within seconds.
const ERROR_PATIENCE: Duration = Duration::from_secs(20);

fn id_of(journal: &Journal) -> &str {
    journal.goal.snapshots.as_ref().map_or(&journal.id, |goal| goal.operation(&journal.id))
}

fn name_of(journal: &Journal, claim: &str) -> String {
    shortened(format!("{claim}-before-{}", id_of(journal)), LONGEST_LABEL)
}

/// Returns `None` once every snapshot is ready or, on the way to a safe point, once no failed one is left.
pub(crate) fn next_step(cluster: &ClusterState, journal: &Journal, direction: Direction) -> Option<Next> {
    let goal = journal.goal.snapshots.as_ref()?;
    let open = goal.claims.iter().filter(|claim| !journal.progress.snapshots.contains_key(*claim));
    let open: Vec<_> = open
        .map(|claim| (claim, name_of(journal, claim)))
        .map(|(claim, name)| (claim, cluster.snapshots.get(&name), name))
        .collect();
    if let Some((claim, _, name)) =
        open.iter().find(|(_, snapshot, _)| snapshot.is_some_and(|snapshot| snapshot.is_ready))
    {
        return Some(Next::record(journal, |progress| {
            progress.snapshots.extend([((*claim).clone(), name.clone())])
        }));
    }
    if direction == Direction::ToSafePoint {
        // A failing snapshot would keep its claim from ever being deleted.
        let failed = open.iter().filter_map(|(_, snapshot, _)| *snapshot).filter(|it| {
            it.error.is_some()
                && !it.meta.terminating
                && it.meta.label(marks::SNAPSHOT) == Some(id_of(journal))
        });
        return Next::all(failed.map(|snapshot| Step::Remove {
            kind: Kind::VolumeSnapshot,
            object: snapshot.meta.object_version(),
            at_once: false,
        }));
    }
    let create = |(claim, _, name): &(&String, _, String)| {
        let spec =
            json!({"volumeSnapshotClassName": goal.class, "source": {"persistentVolumeClaimName": claim}});
        Step::Create(vec![(
            Kind::VolumeSnapshot,
            json!({"metadata": {"name": name, "labels": {marks::SNAPSHOT: id_of(journal)}}, "spec": spec}),
        )])
    };
    let failure = open.iter().find_map(|(claim, snapshot, name)| {
        let why = format!(
            "The snapshot of pvc/{claim} has failed, so no claim was changed: {}",
            (*snapshot)?.error.as_ref()?
        );
        Some(Next::fail(why).after(
            ERROR_PATIENCE,
            name.clone(),
            format!("volumesnapshot/{name} to get past an error"),
        ))
    });
    let wait = open.first().map(|(_, _, name)| Next::Wait(format!("volumesnapshot/{name} to become ready")));
    Next::all(open.iter().filter(|(_, snapshot, _)| snapshot.is_none()).map(create)).or(failure).or(wait)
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
    let mut note = Note::new("The snapshots are kept until you delete them");
    if let Some((_, first)) = ready.first() {
        outcome
            .facts
            .push(format!("Taken before any claim was changed or any pod was stopped: {}.", names(&ready)));
        note.message += &format!(
            ". To restore one, create a claim with dataSource: {{apiGroup: snapshot.storage.k8s.io, kind: \
             VolumeSnapshot, name: {}}}",
            first.meta.name
        );
    } else if unready.is_empty() {
        return;
    }
    outcome
        .facts
        .extend((!unready.is_empty()).then(|| format!("Not ready, so not usable yet: {}.", names(&unready))));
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
