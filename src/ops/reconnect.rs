//! Binds a claim to a volume that it has lost, or is about to lose.
//!
//! ```text
//! Retain every volume ► for each claim:  stop its pod, if the claim must go      (can be taken back)
//!     ► mark the PV ► save the claim ► the second half of a rebind
//! ```

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::{displace, hold};
use crate::diagnose::deleted_claim::{self, needs_manual_stop};
use crate::diagnose::reconnect::{self, is_reconnected, obstacle};
use crate::journal::Journal;
use crate::journal::goal::Goal;
use crate::journal::pod_stop::{PodStop, Rebind};
use crate::k8s::claim::Claim;
use crate::k8s::cluster_state::ClusterState;
use crate::k8s::json::{self, Json};
use crate::k8s::kind::Kind;
use crate::k8s::meta::is_stateful_set;
use crate::k8s::pod::Pod;
use crate::k8s::storage::{ReclaimPolicy, Volume};
use crate::k8s::target::Target;
use crate::k8s::{marks, patches};
use crate::plan::job::Job;
use crate::plan::next::{Direction, Halt, Next};
use crate::plan::step::{Edit, Step};
use crate::text::note::{Command, Note, listing};

/// Returns `None` once every claim is bound to its volume.
pub(crate) fn next_step(job: &dyn Job, cluster: &ClusterState, journal: &Journal) -> Option<Next> {
    let mut open = Vec::new();
    for (claim, name) in
        journal.goal.reconnects().filter(|(claim, volume)| !is_reconnected(cluster, claim, volume))
    {
        match usable_volume(cluster, journal, claim, name) {
            Ok(volume) => open.push((claim, volume)),
            Err(why) => return Some(Next::fail(why)),
        }
    }
    // All the volumes come first, because any of the pods can end at any moment and take its claim along.
    let retain = |volume: &Volume| {
        let mut patch = patches::retain(volume, &journal.id);
        json::remove(&mut patch, "/metadata/annotations", &[marks::OPERATION]);
        Step::Edit { edit: Edit::Retain, object: volume.meta.object_version(), patch }
    };
    let unretained = open.iter().filter(|(_, volume)| volume.policy != ReclaimPolicy::Retain);
    if let Some(next) = Next::all(unretained.map(|(_, volume)| retain(volume)))
        .or_else(|| hold::await_return(cluster, journal))
    {
        return Some(next);
    }
    let may_begin = |(name, volume): &&(&str, &Volume)| {
        let user = cluster.claims.get(*name).zip(pod_in_the_way(cluster, name, volume));
        user.is_none_or(|(claim, pod)| journal.goal.allow_restart && !needs_manual_stop(cluster, claim, pod))
    };
    let Some((first, volume)) = open.iter().find(may_begin) else {
        let (claim, volume) = open.first()?;
        return Some(Next::Stop(Halt::Paused(how_to_go_on(job, cluster, journal, claim, volume)?)));
    };
    let pod = pod_in_the_way(cluster, first, volume);
    let together = open.iter().filter(|(claim, _)| claim == first || pod.is_some_and(|pod| pod.names(claim)));
    let rebinds = together.map(|(claim, volume)| rebind_of(cluster, claim, volume)).collect();
    Some(match pod {
        Some(_) => hold::begin(cluster, journal, first, |pod| PodStop { pod, rebinds, grows: Vec::new() }),
        None => hold::open(cluster, PodStop { pod: None, rebinds, grows: Vec::new() }),
    })
}

/// Says how the user goes on once the volume is retained, and the claim's pod still runs.
fn how_to_go_on(
    job: &dyn Job,
    cluster: &ClusterState,
    journal: &Journal,
    name: &str,
    volume: &Volume,
) -> Option<Note> {
    let (claim, pod) = cluster.claims.get(name).zip(pod_in_the_way(cluster, name, volume))?;
    let pods: Vec<_> = cluster.users(name).filter(|pod| !pod.ended).collect();
    let targets = || pods.iter().map(|pod| Target::new(Kind::Pod, pod.name()));
    let note = Note::new(format!(
        "pv/{} is retained, so its data is safe. pvc/{name} can return to it only after a stop of {}",
        volume.meta.name,
        listing(targets())
    ));
    if !needs_manual_stop(cluster, claim, pod) {
        let consenting =
            job.command(&Goal { allow_restart: true, ..journal.goal.clone() }, &journal.workload);
        return Some(note.suggest("To stop the pod and finish", consenting));
    }
    let others = pods.iter().flat_map(|pod| deleted_claim::of_pod(cluster, pod));
    let others = others.filter(|other| journal.goal.claim(other.name()).is_none());
    let others: BTreeMap<_, _> = others
        .filter_map(|other| Some((other.name(), (other.volume.as_ref()?, cluster.set_of(other).is_some()))))
        .collect();
    let note = others.iter().fold(note, |note, (other, (volume, _))| {
        let purpose = format!("First, because pvc/{other} is Terminating too, to keep its data safe");
        note.suggest(purpose, deleted_claim::retain_command(volume))
    });
    // Only a run can keep a StatefulSet from replacing its pod at once, on an empty volume.
    let is_replica =
        |pod: &Pod| cluster.set_of(claim).is_some_and(|set| pod.counts_as() == Target::set(set.name()));
    if others.is_empty() && pods.iter().any(|pod| is_replica(pod)) {
        let visitors =
            pods.iter().filter(|pod| !is_replica(pod)).map(|pod| Target::new(Kind::Pod, pod.name()));
        let purpose =
            "To stop the other pods that use the claim. If a controller replaces them, scale it to 0";
        let note = note.suggest(purpose, Command::kubectl("delete").args(visitors));
        return Some(note.suggest(
            "Then, to stop the set's pod and finish",
            journal.resume_command().arg("--allow-restart"),
        ));
    }
    let stop = match pod.meta.controller() {
        Some(_) => "To stop the pod yourself",
        None => "To stop the pod yourself. Nothing creates it again, so keep its manifest",
    };
    // A StatefulSet creates its own claims again, empty. They go back first, while a missing claim still keeps
    // the pod from starting.
    let put_back = |note: Note, of_set: bool| {
        others.iter().filter(|(_, (_, is_of_set))| *is_of_set == of_set).fold(
            note,
            |note, (other, (volume, _))| {
                note.suggest(format!("Then, to put pvc/{other} back"), reconnect::command(other, volume))
            },
        )
    };
    let note = put_back(note.suggest(stop, Command::kubectl("delete").args(targets())), true);
    Some(put_back(note.suggest(format!("Then, to put pvc/{name} back"), journal.resume_command()), false))
}

fn usable_volume<'a>(
    cluster: &'a ClusterState,
    journal: &Journal,
    claim: &str,
    name: &str,
) -> Result<&'a Volume, String> {
    let volume = cluster.volumes.get(name).ok_or_else(|| format!("pv/{name} is gone or cannot be read"))?;
    let is_busy = volume.meta.annotation(marks::OPERATION).is_some_and(|operation| operation != journal.id);
    let busy = || is_busy.then(|| format!("Another operation is changing pv/{name}"));
    obstacle(cluster, claim, volume).or_else(busy).map_or(Ok(volume), Err)
}

/// Returns a pod that must stop first. A claim that stays, and only gets its volume back, stops no pod.
pub(crate) fn pod_in_the_way<'a>(
    cluster: &'a ClusterState,
    name: &'a str,
    volume: &Volume,
) -> Option<&'a Pod> {
    let claim = cluster.claims.get(name)?;
    let must_go = claim.meta.terminating || claim.volume.as_ref().is_some_and(|own| *own != volume.meta.name);
    cluster.users(name).find(|pod| must_go && pod.node.is_some() && !pod.ended)
}

fn rebind_of(cluster: &ClusterState, name: &str, volume: &Volume) -> Rebind {
    let own = cluster.claims.get(name).filter(|claim| volume.is_bound_to(claim));
    Rebind {
        claim: name.to_owned(),
        uid: volume.claim_uid().unwrap_or_default().to_owned(),
        volume: volume.meta.name.clone(),
        volume_size: volume.size,
        capacity: own.map_or(volume.size, |claim| claim.capacity),
        restores_size: false,
        saved: None,
    }
}

/// The steps of an open pod stop until the claim is saved. From there on, the only way is forward.
pub(crate) fn prepare(
    cluster: &ClusterState,
    journal: &Journal,
    pod_stop: &PodStop,
    rebind: &Rebind,
    direction: Direction,
) -> Option<Next> {
    let name = &rebind.claim;
    if rebind.saved.is_some()
        || !journal.goal.reconnected_claims().contains(&name.as_str())
        || is_reconnected(cluster, name, &rebind.volume)
    {
        return None;
    }
    let claim = cluster.claims.get(name);
    let has_stopped = pod_stop
        .pod
        .as_ref()
        .is_some_and(|pod| hold::live(cluster, pod).is_none_or(|pod| pod.meta.terminating));
    let is_marked =
        cluster.volumes.get(&rebind.volume).is_some_and(|volume| volume.meta.is_marked(&journal.id));
    // The replacement of a pod that has stopped would start on an empty volume.
    let must_finish = is_marked || (has_stopped && claim.is_none_or(|claim| claim.meta.terminating));
    if direction == Direction::ToSafePoint && !must_finish {
        return None;
    }
    let volume = match usable_volume(cluster, journal, name, &rebind.volume) {
        Ok(volume) => volume,
        Err(why) => return Some(Next::fail(why)),
    };
    if !must_finish && !journal.progress.unstored.is_pod_stop_checked {
        return Some(Next::step(Step::BeginPodStop(Box::new(pod_stop.clone()))));
    }
    let in_use = claim.filter(|_| !must_finish && pod_in_the_way(cluster, name, volume).is_some());
    if let Some(next) = in_use.and_then(|claim| displace::stop_user(cluster, journal, pod_stop, claim)) {
        return Some(next);
    }
    if !is_marked {
        // With the old UID, the volume stays Released until the claim can be created.
        let mut patch = patches::retain(volume, &journal.id);
        patch["spec"]["claimRef"] = json!({"namespace": cluster.namespace, "name": name});
        return Some(Next::edit(Edit::MarkVolume, &volume.meta, patch));
    }
    Some(Next::record(journal, |progress| {
        let rebinds = progress.pod_stop.iter_mut().flat_map(|pod_stop| &mut pod_stop.rebinds);
        rebinds
            .filter(|other| other.claim == *name)
            .for_each(|rebind| rebind.saved = Some(claim_for(cluster, name, volume)));
    }))
}

/// An owner that has gone may be why the claim was deleted, and would have the new claim deleted too. Only
/// StatefulSets can be seen to exist.
pub(crate) fn keeps_owner(cluster: &ClusterState, claim: &Claim, uid: &str) -> bool {
    let is_set = claim.meta.owner(uid).is_some_and(is_stateful_set);
    (!claim.meta.terminating && !is_set)
        || cluster.sets.values().any(|set| set.meta.uid == uid && !set.meta.terminating)
}

/// Returns the claim to create: the present one, or else its template's, or else one that only fits the volume.
fn claim_for(cluster: &ClusterState, name: &str, volume: &Volume) -> Value {
    let from_template = || {
        cluster.sets.values().find_map(|set| {
            let (template, _) = set.slot_of(name)?;
            let mut claim = set.raw_template(&template.name)?.clone();
            for (key, value) in set.raw.text_map("/spec/selector/matchLabels") {
                json::put(&mut claim, &["metadata", "labels", &key], json!(value));
            }
            Some(json::creatable(&claim))
        })
    };
    let mut claim =
        cluster.claims.get(name).map(Rebind::capture).or_else(from_template).unwrap_or_else(|| json!({}));
    if let Some((old, Value::Array(owners))) =
        cluster.claims.get(name).zip(claim.pointer_mut("/metadata/ownerReferences"))
    {
        owners.retain(|owner| keeps_owner(cluster, old, owner["uid"].as_str().unwrap_or_default()));
    }
    json::put(&mut claim, &["metadata", "name"], json!(name));
    json::put(&mut claim, &["metadata", "namespace"], json!(cluster.namespace));
    json::put(
        &mut claim,
        &["spec", "storageClassName"],
        json!(volume.raw.text("/spec/storageClassName").unwrap_or_default()),
    );
    for field in ["accessModes", "volumeMode"] {
        json::put(&mut claim, &["spec", field], volume.raw["spec"][field].clone());
    }
    claim
}
