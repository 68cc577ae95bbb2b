//! Plans the deletion of parked volumes.

use k8s_openapi::jiff::Timestamp;

use crate::k8s::cluster_state::ClusterState;
use crate::k8s::kind::Kind;
use crate::k8s::marks;
use crate::k8s::parked::{Disposal, Parked};
use crate::k8s::storage::Volume;
use crate::k8s::target::{Target, Workload};
use crate::plan::reason::Reason;
use crate::plan::{Plan, Work};
use crate::text::note::{Command, Note, age};

pub(crate) fn plan(cluster: &ClusterState, volume: &Volume, by_name: bool, now: Timestamp) -> Plan {
    let target = Target::new(Kind::PersistentVolume, &volume.meta.name);
    let namespace = volume.meta.label(marks::PARKED_FROM).unwrap_or(&cluster.namespace);
    let mut plan = Plan::new(&Workload::new(namespace, target.clone()), "kept");
    let mut keep = |why: String| match by_name {
        true => plan.block(Reason::NotParked, Note::new(why)),
        false => plan.findings.push(format!("{why}.")),
    };
    let parked = match Parked::on(volume) {
        Some(parked) if volume.meta.annotation(marks::OPERATION).is_some() => {
            keep(format!(
                "The {} of pod/{} that is parking this volume has not finished",
                parked.parked_by.noun(),
                parked.pod
            ));
            return plan;
        }
        Some(parked) if parked.is_still_parked(volume) => parked,
        Some(parked) if parked.is_still_bound(volume) => {
            keep(
                "This volume is still Bound, and only a Released volume is pruned. If the volume has just \
                 been parked, run the command again in a minute"
                    .into(),
            );
            return plan;
        }
        Some(_) => {
            keep("This volume has been given to a claim again since it was parked".into());
            return plan;
        }
        None => {
            keep(
                "kubectl volume has not parked this volume, or a newer release did. Only parked volumes are \
                 pruned"
                    .into(),
            );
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
    if let Some(why) = parked.protection(volume).filter(|_| !by_name) {
        let note = Note::new(format!("This volume is pruned only if you name it, because {why}"));
        plan.warnings.push(note.suggest("To prune it", Command::plugin("prune").arg(&volume.meta.name)));
        return plan;
    }
    let disposal = Disposal::of(cluster, volume);
    if let Some(why) = disposal.obstacle(cluster, volume) {
        let note = Note::new(format!("This volume is not pruned, because {why}"));
        match by_name {
            true => plan.block(Reason::MayHoldData, note),
            false => plan.warnings.push(note),
        }
        return plan;
    }
    plan.title = match disposal {
        Disposal::Erase => "delete this volume and its disk for ever".into(),
        Disposal::Forget => "remove the PV object; no provisioner can act, so no disk is erased".into(),
    };
    plan.work = Work::Prune { volume: volume.meta.object_version(), mark: Box::new(parked), disposal };
    plan
}
