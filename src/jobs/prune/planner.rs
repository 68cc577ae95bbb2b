//! Plans the deletion of parked volumes.

use k8s_openapi::jiff::Timestamp;

use crate::k8s::cluster_state::ClusterState;
use crate::k8s::marks;
use crate::k8s::parked::{Disposal, Parked};
use crate::k8s::snapshot::Snapshot;
use crate::k8s::storage::Volume;
use crate::k8s::target::Workload;
use crate::plan::reason::Reason;
use crate::plan::{Plan, Work};
use crate::text::note::{Command, Note, age, listing};

/// How the user has chosen a volume.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Choice {
    All,
    ByAge,
    ByName,
}

pub(crate) fn plan(cluster: &ClusterState, volume: &Volume, choice: Choice, now: Timestamp) -> Plan {
    let target = volume.target();
    let namespace = volume.meta.label(marks::PARKED_FROM).unwrap_or(&cluster.namespace);
    let mut plan = Plan::new(&Workload::new(namespace, target.clone()), "kept");
    let parked = match parking_mark(volume) {
        Ok(parked) => parked,
        Err(why) if choice == Choice::ByName => {
            plan.block(Reason::NotParked, why);
            return plan;
        }
        Err(why) => {
            plan.findings.push(format!("{why}."));
            return plan;
        }
    };
    plan.findings.push(format!(
        "{}, parked {} ago from pvc/{}{}. Its use was checked then ({}): {}.",
        volume.size,
        age(now.as_second() - parked.parked_at.as_second()),
        parked.claim,
        if parked.pod.is_empty() { String::new() } else { format!(" of pod/{}", parked.pod) },
        parked.evidence.usage.in_words(),
        parked.evidence.signs.join("; ")
    ));
    let (disposal, snapshots) = (Disposal::of(cluster, volume), snapshots_of(cluster, volume, &parked));
    let holds_snapshots = disposal == Disposal::Erase && !snapshots.is_empty();
    if holds_snapshots {
        plan.warn(format!(
            "Taken of this volume: {}. Some drivers keep snapshots inside their volume, and then destroy them with \
             it or refuse to delete it",
            listing(snapshots.iter().map(|snapshot| format!("volumesnapshot/{}", snapshot.meta.name)))
        ));
    }
    let protection = match choice {
        Choice::ByName => None,
        _ if holds_snapshots => Some("it may hold snapshots"),
        Choice::ByAge => None,
        Choice::All => parked.protection(volume),
    };
    if let Some(why) = protection {
        let note = Note::new(format!("This volume is pruned only if you name it, because {why}"));
        plan.warn(note.suggest("To prune it", Command::plugin("prune").arg(&volume.meta.name)));
        return plan;
    }
    if let Some(why) = disposal.obstacle(cluster, volume) {
        let mut note = Note::new(format!("This volume is not pruned, because {why}"));
        if volume.is_retained() && volume.why_shared(cluster).is_some() {
            note = note.suggest(
                "To remove only the PV object, and leave the storage",
                Command::kubectl("delete").arg(target),
            );
        }
        if choice == Choice::ByName {
            plan.block(Reason::MayHoldData, note);
        } else {
            plan.warn(note);
        }
        return plan;
    }
    plan.title = match disposal {
        Disposal::Erase => "delete this volume and its disk for ever".into(),
        Disposal::Forget => "remove the PV object; no provisioner can act, so no disk is erased".into(),
    };
    plan.work = Work::Prune {
        volume: volume.meta.object_version(),
        mark: Box::new(parked),
        disposal,
        is_under_way: disposal.is_under_way(volume),
    };
    plan
}

/// Returns the mark of a volume that is parked, or why the volume is not.
fn parking_mark(volume: &Volume) -> Result<Parked, String> {
    match Parked::on(volume) {
        Some(parked) if volume.meta.annotation(marks::OPERATION).is_some() => Err(format!(
            "The {} of pod/{} that is parking this volume has not finished",
            parked.parked_by.noun(),
            parked.pod
        )),
        Some(parked) if parked.is_still_parked(volume) => Ok(parked),
        Some(parked) if parked.is_still_bound(volume) => Err(
            "This volume is still Bound, and only a Released volume is pruned. If the volume has just been parked, \
             run the command again in a minute"
                .into(),
        ),
        Some(_) => Err("This volume has been given to a claim again since it was parked".into()),
        None => Err("kubectl volume has not parked this volume, or a newer release did. Only parked volumes are pruned".into()),
    }
}

/// A snapshot names only its claim, so the times show which of that claim's volumes it was taken of.
fn snapshots_of<'a>(cluster: &'a ClusterState, volume: &Volume, parked: &Parked) -> Vec<&'a Snapshot> {
    let is_of_volume = |snapshot: &&Snapshot| {
        let is_in_time =
            snapshot.meta.created >= volume.meta.created && snapshot.meta.created <= Some(parked.parked_at);
        snapshot.claim.as_ref() == Some(&parked.claim)
            && (is_in_time || snapshot.meta.label(marks::SNAPSHOT) == Some(&parked.operation))
    };
    cluster.snapshots.values().filter(is_of_volume).collect()
}
