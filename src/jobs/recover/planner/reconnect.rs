//! Plans to put claims back on their volumes.

use std::collections::BTreeSet;

use super::case::RecoverRequest;
use crate::diagnose::deleted_claim;
use crate::diagnose::reconnect::{self, is_reconnected, obstacle, volume_to_return_to};
use crate::diagnose::restart::{pod_to_stop, workload_pods};
use crate::jobs::recover::job::Recover;
use crate::journal::goal::{ClaimGoal, Goal, JobName};
use crate::journal::size_request::{Scope, Sizes};
use crate::k8s::body::Body;
use crate::k8s::claim::Claim;
use crate::k8s::cluster_state::ClusterState;
use crate::k8s::kind::Kind;
use crate::k8s::marks;
use crate::k8s::parked::Parked;
use crate::k8s::storage::Volume;
use crate::k8s::target::Target;
use crate::ops::replace::existing::{keeps_owner, pod_in_the_way};
use crate::plan::job::Job;
use crate::plan::reason::Reason;
use crate::plan::{Plan, Row, Work};
use crate::text::note::{Command, Note, counted, listing};

/// Returns each claim that needs this, with its volume's name.
pub(crate) fn wanted(cluster: &ClusterState, request: &RecoverRequest) -> Vec<(String, String)> {
    let own_volume =
        |claim: &Claim| Some((claim.meta.name.clone(), volume_to_return_to(cluster, claim)?.clone()));
    let mut wanted: Vec<_> = match (&request.size_request.sizes, &request.size_request.scope) {
        (Sizes::OfVolume(volume), Scope::Claims(names)) => {
            let open = names.iter().filter(|claim| !is_reconnected(cluster, claim, volume));
            open.map(|claim| (claim.clone(), volume.clone())).collect()
        }
        _ => request.claims(cluster).into_iter().filter_map(own_volume).collect(),
    };
    // A pod loses all of its Terminating claims when it stops, so they are put back together.
    let deleted =
        wanted.iter().filter(|(name, _)| cluster.claims.get(name).is_some_and(|it| it.meta.terminating));
    let siblings: BTreeSet<_> = deleted
        .flat_map(|(name, _)| cluster.users(name))
        .flat_map(|pod| deleted_claim::of_pod(cluster, pod))
        .filter(|claim| cluster.workload_of(claim) == request.workload)
        .filter(|claim| wanted.iter().all(|(name, _)| name != claim.name()))
        .filter_map(own_volume)
        .collect();
    wanted.extend(siblings);
    wanted
}

pub(crate) fn plan(
    plan: &mut Plan,
    cluster: &ClusterState,
    request: &RecoverRequest,
    wanted: &[(String, String)],
) {
    plan.title = format!(
        "put {} back on {}",
        counted(wanted.len(), "claim"),
        if wanted.len() == 1 { "its volume" } else { "their volumes" }
    );
    let mut goal = Goal {
        size_request: request.size_request.clone(),
        allow_restart: request.allow_restart,
        set_uid: cluster.set_for(&request.workload).map(|set| set.meta.uid.clone()),
        ..Goal::new(JobName::Recover)
    };
    let mut repaired: Vec<&str> = wanted.iter().map(|(claim, _)| claim.as_str()).collect();
    let mut stopped = BTreeSet::new();
    for (name, volume_name) in wanted {
        let claim = cluster.claims.get(name);
        let Some(volume) = cluster.volumes.get(volume_name) else {
            plan.block(Reason::CannotRebind, missing_volume(cluster, name, volume_name));
            continue;
        };
        plan.findings.push(explain(cluster, name, claim, volume));
        plan.warnings.extend(claim.into_iter().flat_map(|claim| side_effects(cluster, claim, volume)));
        if let Some(note) = refusal(cluster, name, claim, volume) {
            plan.block(Reason::CannotRebind, note);
        }
        if let Some(pod) = pod_in_the_way(cluster, name, volume) {
            if request.allow_restart
                && let Err(why) = pod_to_stop(cluster, name, &repaired)
            {
                plan.block(Reason::CannotStopPod, why);
            }
            repaired.push(pod.name());
            stopped.insert(pod.target());
        }
        goal.claims.push(ClaimGoal::reconnect(cluster, name, volume.size, Some(volume_name)));
        plan.rows.push(Row::of(cluster, name, Some(volume.size), format!("bound to pv/{volume_name}")));
    }
    let is_urgent =
        |(name, _): &(String, String)| cluster.claims.get(name).is_some_and(|claim| claim.meta.terminating);
    if stopped.is_empty() {
        plan.facts.push("No pod restarts.".into());
    } else if request.allow_restart {
        let in_turn = if stopped.len() > 1 { ", one pod at a time," } else { "" };
        plan.facts.push(format!("This stops {}{in_turn} until the claims are bound again.", listing(stopped)))
    } else if wanted.iter().any(is_urgent) {
        plan.title = "retain the volumes of deleted claims".into();
        for row in &mut plan.rows {
            (row.new_size, row.note) = (None, "its volume is set to Retain".into());
        }
        plan.facts.push(format!(
            "No pod restarts. The claim can be put back only while {} is stopped, and the result says how.",
            listing(stopped)
        ));
    } else {
        let consenting = Recover.command_with_restart(&goal, &plan.workload);
        let note = Note::new(format!("This stops {}, which needs --allow-restart", listing(stopped)));
        plan.block(Reason::NeedsRestart, note.suggest("To allow that", consenting));
    }
    plan.work = Work::Start(Box::new(goal));
}

fn explain(cluster: &ClusterState, name: &str, claim: Option<&Claim>, volume: &Volume) -> String {
    let pv = &volume.meta.name;
    let own = claim.and_then(|claim| claim.volume.as_ref());
    match claim {
        Some(claim) if own == Some(pv) && claim.meta.terminating => {
            format!(
                "pvc/{name} is Terminating, and disappears with its pod. Its data is on pv/{pv}, but {}.",
                deleted_claim::outlook(cluster, claim)
            )
        }
        Some(claim) if own == Some(pv) && claim.is_lost() => {
            format!("pvc/{name} is Lost, because pv/{pv} no longer has this claim's UID.")
        }
        _ => {
            let last =
                Parked::on(volume).map(|mark| mark.claim).or_else(|| volume.claim_name()).unwrap_or_default();
            let parked = own.filter(|own| *own != pv && claim.is_some_and(|claim| claim.bound));
            let parked = parked
                .map(|own| {
                    format!(" pvc/{name} now has pv/{own}, which will be parked: kept, with its data.")
                })
                .unwrap_or_default();
            format!("pv/{pv} ({}) was the volume of pvc/{last}.{parked}", volume.size)
        }
    }
}

/// Returns what the claim loses besides what the plan's table shows.
fn side_effects(cluster: &ClusterState, claim: &Claim, volume: &Volume) -> impl Iterator<Item = Note> {
    let name = claim.name();
    let deleted =
        cluster.volume_of(claim).filter(|own| own.meta.terminating && own.meta.name != volume.meta.name);
    let deleted = deleted.map(|own| {
        format!(
            "pv/{} has been deleted, so it cannot be parked, and disappears when pvc/{name} leaves it. Its \
             disk{} is kept, with the data",
            own.meta.name,
            own.handle().map(|handle| format!(" {handle}")).unwrap_or_default()
        )
    });
    let dropped = claim.meta.owners.iter().filter(|owner| !keeps_owner(cluster, claim, &owner.uid));
    let dropped = listing(dropped.map(|owner| format!("{}/{}", owner.kind.to_lowercase(), owner.name)));
    let dropped = (!dropped.is_empty()).then(|| {
        format!(
            "pvc/{name} is created again without its owner {dropped}, because a deleted owner would have the \
             new claim deleted too"
        )
    });
    deleted.into_iter().chain(dropped).map(Note::new)
}

fn missing_volume(cluster: &ClusterState, claim: &str, volume: &str) -> Note {
    if cluster.unreadable.contains(&Kind::PersistentVolume) {
        return Note::new(format!(
            "Binding pvc/{claim} edits pv/{volume}, which you may not read. Ask a cluster administrator to run \
             this command, and stop no pod until then"
        ));
    }
    Note::new(format!(
        "pv/{volume} does not exist. If its disk still does, create a PersistentVolume of that name for it, with \
         the policy Retain"
    ))
}

fn refusal(cluster: &ClusterState, name: &str, claim: Option<&Claim>, volume: &Volume) -> Option<Note> {
    let pv = &volume.meta.name;
    if let Some(why) = obstacle(cluster, name, volume) {
        let unused = cluster
            .claims
            .values()
            .find(|other| volume.is_bound_to(other) && workload_pods(cluster, other.name()).next().is_none());
        let Some(other) = unused.filter(|other| other.name() != name) else { return Some(Note::new(why)) };
        let rename =
            Command::plugin("rename").args([other.target(), Target::claim(name)]).arg("--allow-restart");
        let note = Note::new(format!(
            "{why}, which no pod uses. Do not delete that claim, because that can erase the volume"
        ));
        return Some(note.suggest(format!("To give its volume to pvc/{name}"), rename));
    } else if volume.meta.annotation(marks::OPERATION).is_some() {
        return Some(
            Note::new(format!("An unfinished operation is changing pv/{pv}"))
                .suggest("To find it", Command::plugin("resume").arg("--dry-run")),
        );
    }
    let template = cluster.sets.values().find_map(|set| {
        let (template, _) = set.slot_of(name)?;
        set.raw_template(&template.name)
    });
    if claim.map(|claim| &claim.raw).or(template).is_some_and(|it| !volume.has_modes_of(it.spec())) {
        return Some(Note::new(format!(
            "pv/{pv} does not have the volume mode and the access modes that pvc/{name} asks for"
        )));
    }
    let claim = claim?;
    let is_elsewhere = claim.volume.as_ref().is_some_and(|own| own != pv);
    if claim.meta.terminating && is_elsewhere {
        let note = Note::new(format!(
            "pvc/{name} is Terminating, and its present volume would be erased when its pod stops"
        ));
        return Some(note.suggest(
            "To save that volume first",
            Command::plugin("recover").arg(Target::claim(name)).arg("--allow-restart"),
        ));
    }
    // Such a claim is kept as it is, and Kubernetes would grow the volume to its request, which is final.
    let is_waiting = !is_elsewhere && claim.volume.is_some() && !claim.bound && !claim.is_lost();
    if is_waiting && !claim.meta.terminating && claim.request > volume.size {
        let note = Note::new(format!(
            "pvc/{name} requests {}, and pv/{pv} has only {}. The claim has never had a volume, so it holds no data",
            claim.request, volume.size
        ));
        let delete = Command::kubectl("delete").arg(Target::claim(name));
        return Some(
            note.suggest("To delete the claim", delete)
                .suggest("Then, to create it with the volume's size", reconnect::command(name, pv)),
        );
    }
    if !claim.meta.terminating && !is_elsewhere {
        return None;
    }
    claim.why_not_recreatable().map(Note::new)
}
