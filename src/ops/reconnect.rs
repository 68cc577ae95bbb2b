//! Takes the claims of a recovery back to their volumes, one pod at a time.
//!
//! Every volume is retained first, because any of the pods can end at any moment and take its claim along.

use std::collections::BTreeMap;

use super::hold;
pub(crate) use super::replace::existing::pod_in_the_way;
use super::replace::existing::{free_volume, rebind_to};
use crate::diagnose::deleted_claim::{self, needs_manual_stop};
use crate::diagnose::reconnect::{self, is_reconnected};
use crate::journal::Journal;
use crate::journal::pod_stop::PodStop;
use crate::k8s::cluster_state::ClusterState;
use crate::k8s::patches;
use crate::k8s::pod::Pod;
use crate::k8s::storage::Volume;
use crate::plan::job::Job;
use crate::plan::next::{Halt, Next};
use crate::plan::step::{Edit, Step};
use crate::text::note::{Command, Note, listing};

/// Returns `None` once every claim is bound to its volume.
pub(crate) fn next_step(job: &dyn Job, cluster: &ClusterState, journal: &Journal) -> Option<Next> {
    let mut open = Vec::new();
    for (claim, name) in
        journal.goal.reconnects().filter(|(claim, volume)| !is_reconnected(cluster, claim, volume))
    {
        match free_volume(cluster, journal, claim, name) {
            Ok(volume) => open.push((claim, volume)),
            Err(why) => return Some(Next::fail(why)),
        }
    }
    let retain = |volume: &Volume| Step::edit(Edit::Retain, &volume.meta, patches::retain_unmarked(volume));
    let unretained = open.iter().filter(|(_, volume)| !volume.is_retained());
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
    let rebinds = together.map(|(claim, volume)| rebind_to(cluster, claim, volume)).collect();
    Some(match pod {
        Some(_) => hold::begin(cluster, journal, first, |pod| PodStop::of(pod, rebinds)),
        None => hold::open(cluster, journal, PodStop::of(None, rebinds)),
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
    let pods: Vec<_> = cluster.live_users(name).collect();
    let targets = || pods.iter().map(|pod| pod.target());
    let note = Note::new(format!(
        "pv/{} is retained, so its data is safe. pvc/{name} can return to it only after a stop of {}",
        volume.meta.name,
        listing(targets())
    ));
    if !needs_manual_stop(cluster, claim, pod) {
        let consenting = job.command_with_restart(&journal.goal, &journal.workload);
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
    let is_replica = |pod: &Pod| cluster.set_of(claim).is_some_and(|set| pod.counts_as() == set.target());
    if others.is_empty() && pods.iter().any(|pod| is_replica(pod)) {
        let visitors = pods.iter().filter(|pod| !is_replica(pod)).map(|pod| pod.target());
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
