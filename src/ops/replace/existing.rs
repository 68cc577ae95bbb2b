//! Gives claims volumes that exist already: Released ones, those of other claims, or restored snapshots.
//!
//! The first mark on one of these volumes commits all the claims, so that a workload never runs on a mixture.

use serde_json::{Value, json};

use super::rival;
use super::view::Replacement;
use crate::diagnose::reconnect::{is_reconnected, obstacle};
use crate::diagnose::restart::{pods_to_stop_together, workload_pods};
use crate::journal::Journal;
use crate::journal::pod_stop::{PodStop, Rebind};
use crate::k8s::body::Body;
use crate::k8s::claim::Claim;
use crate::k8s::cluster_state::ClusterState;
use crate::k8s::meta::is_stateful_set;
use crate::k8s::pod::Pod;
use crate::k8s::set::Set;
use crate::k8s::storage::Volume;
use crate::k8s::{marks, patches};
use crate::ops::hold::{self};
use crate::ops::snapshot;
use crate::plan::next::Next;
use crate::plan::step::{Edit, Step};

/// Opens one replacement for all the goal's claims. Returns `None` once they are replaced and their pods are back.
pub(crate) fn replace_together(cluster: &ClusterState, journal: &Journal) -> Option<Next> {
    let mut rebinds = Vec::new();
    for name in journal.goal.reconnected_claims() {
        let volume = journal.goal.claim(name)?.volume.as_deref();
        if journal.progress.rebound.contains_key(name)
            || volume.is_some_and(|it| is_reconnected(cluster, name, it))
        {
            continue;
        }
        rebinds.push(match volume.map(|volume| (volume, cluster.volumes.get(volume))) {
            None => Rebind { claim: name.to_owned(), ..Rebind::default() },
            Some((_, Some(volume))) => rebind_to(cluster, name, volume),
            Some((volume, None)) => {
                return Some(Next::fail(format!("pv/{volume} is gone or cannot be read")));
            }
        });
    }
    if rebinds.is_empty() {
        return hold::await_return(cluster, journal);
    }
    Some(Next::record(journal, |progress| progress.pod_stop = Some(PodStop::of(None, rebinds))))
}

pub(crate) fn rebind_to(cluster: &ClusterState, name: &str, volume: &Volume) -> Rebind {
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

/// Returns the claims that do not have their volume yet, and have not been saved.
fn open_rebinds(it: Replacement<'_>) -> impl Iterator<Item = &Rebind> {
    let is_open = move |rebind: &&Rebind| {
        rebind.saved.is_none() && !is_reconnected(it.cluster, &rebind.claim, &rebind.volume)
    };
    it.stop.rebinds.iter().filter(is_open)
}

pub(super) fn is_committed(it: Replacement) -> bool {
    let has_stopped =
        it.stop.pods.iter().any(|pod| hold::live(it.cluster, pod).is_none_or(|pod| pod.meta.terminating));
    it.stop.rebinds.iter().any(|rebind| {
        let is_missing = it.cluster.claims.get(&rebind.claim).is_none_or(|claim| claim.meta.terminating);
        // The replacement of a pod that has stopped would start on an empty volume.
        let is_urgent = has_stopped && is_missing && it.journal.donor_of(&rebind.claim).is_none();
        rebind.saved.is_some() || it.marked_volume(rebind).is_some() || is_urgent
    })
}

/// Fails if one of the volumes may not be given to its claim.
pub(super) fn require_volumes(it: Replacement) -> Option<Next> {
    open_rebinds(it).find_map(|rebind| usable_volume(it, rebind).err()).map(Next::fail)
}

fn usable_volume<'a>(it: Replacement<'a>, rebind: &Rebind) -> Result<&'a Volume, String> {
    let name = &rebind.volume;
    let Some(donor_name) = it.journal.donor_of(&rebind.claim) else {
        return free_volume(it.cluster, it.journal, &rebind.claim, name);
    };
    if let Some(volume) = it.marked_volume(rebind) {
        return Ok(volume);
    }
    let volume = it.volume(rebind).ok_or_else(|| format!("pv/{name} is gone or cannot be read"))?;
    let Some(donor) = it.donor(rebind).filter(|donor| volume.is_bound_to(donor) && !donor.meta.terminating)
    else {
        return Err(format!("pvc/{donor_name} was deleted or replaced, or no longer has pv/{name}"));
    };
    if volume.meta.terminating || volume.meta.annotation(marks::OPERATION).is_some() {
        return Err(format!("pv/{name} is being deleted, or another operation is changing it"));
    }
    donor.why_not_recreatable().map_or(Ok(volume), Err)
}

/// Returns the volume, if it may be given to the claim although no claim of this operation holds it.
pub(crate) fn free_volume<'a>(
    cluster: &'a ClusterState,
    journal: &Journal,
    claim: &str,
    name: &str,
) -> Result<&'a Volume, String> {
    let volume = cluster.volumes.get(name).ok_or_else(|| format!("pv/{name} is gone or cannot be read"))?;
    if let Some(why) = obstacle(cluster, claim, volume) {
        return Err(why);
    }
    if volume.meta.annotation(marks::OPERATION).is_some_and(|operation| operation != journal.id) {
        return Err(format!("Another operation is changing pv/{name}"));
    }
    Ok(volume)
}

/// Records the pods that stop together, once they may.
pub(super) fn begin_stop(it: Replacement) -> Option<Next> {
    let Replacement { cluster, journal, stop, .. } = it;
    if journal.progress.unstored.is_pod_stop_checked {
        return None;
    }
    if !stop.pods.is_empty() || !journal.goal.stops_pods_together() {
        return Some(Next::step(Step::BeginPodStop(Box::new(stop.clone()))));
    }
    let claims = journal.goal.replaced_claims();
    let donors = stop.rebinds.iter().filter_map(|rebind| it.donor(rebind));
    snapshot::await_deletable(donors).or_else(|| {
        Some(match pods_to_stop_together(cluster, &claims) {
            Ok(pods) => hold::open(cluster, journal, PodStop { pods, ..stop.clone() }),
            Err(why) => hold::fail_if_lasting(why, "a safe moment to stop the pods"),
        })
    })
}

/// Stops every pod that runs on a claim which must go.
pub(super) fn stop_users(it: Replacement) -> Option<Next> {
    let mut is_needed = it.journal.goal.stops_pods_together();
    for rebind in open_rebinds(it) {
        if let Some(donor) = it.donor(rebind)
            && let Some(pod) = workload_pods(it.cluster, donor.name()).find(|pod| !it.stop.stops(pod))
        {
            return Some(Next::fail(format!("pod/{} has started to use pvc/{}", pod.name(), donor.name())));
        }
        if pod_in_the_way(it.cluster, &rebind.claim, it.volume(rebind)?).is_some() {
            is_needed = true;
            if let Some(next) = rival::adopt_user(it, &rebind.claim) {
                return Some(next);
            }
        }
    }
    if !is_needed {
        return None;
    }
    hold::stop(it.cluster, it.journal, it.stop)
}

/// Marks the volumes, and then saves the claims that are to be created on them.
pub(super) fn commit(it: Replacement) -> Option<Next> {
    let (mut marks, mut saved) = (Vec::new(), Vec::new());
    for rebind in open_rebinds(it) {
        let volume = match usable_volume(it, rebind) {
            Ok(volume) => volume,
            Err(why) => return Some(Next::fail(why)),
        };
        let mut claim = model_of(it.cluster, &rebind.claim);
        volume.fit(&mut claim);
        saved.push((&rebind.claim, claim));
        if volume.meta.is_marked(&it.journal.id) {
            continue;
        }
        let mut patch = patches::retain(volume, &it.journal.id);
        // With the old UID, the volume stays Released until the claim can be created. While a donor exists, the
        // PV controller would put that claim's name back.
        if it.journal.donor_of(&rebind.claim).is_none() {
            patch.set_spec("claimRef", json!({"namespace": it.cluster.namespace, "name": rebind.claim}));
        }
        marks.push(Step::edit(Edit::MarkVolume, &volume.meta, patch));
    }
    if saved.is_empty() || !marks.is_empty() {
        return Next::all(marks);
    }
    let mut stop = it.stop.clone();
    for rebind in &mut stop.rebinds {
        if let Some((_, body)) = saved.iter().find(|(claim, _)| **claim == rebind.claim) {
            rebind.saved = Some(body.clone());
        }
    }
    Some(Next::record(it.journal, |progress| progress.pod_stop = Some(stop)))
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

/// An owner that has gone may be why the claim was deleted, and would have the new claim deleted too. Only
/// StatefulSets can be seen to exist.
pub(crate) fn keeps_owner(cluster: &ClusterState, claim: &Claim, uid: &str) -> bool {
    let is_set = claim.meta.owner(uid).is_some_and(is_stateful_set);
    (!claim.meta.terminating && !is_set)
        || cluster.sets.values().any(|set| set.meta.uid == uid && !set.meta.terminating)
}

/// Returns the present claim of this name, or else the claim that its StatefulSet would create.
pub(crate) fn model_of(cluster: &ClusterState, name: &str) -> Value {
    let Some(claim) = cluster.claims.get(name) else {
        return match cluster.set_of_name(name) {
            Some(set) => from_template(set, name),
            None => json!({"metadata": {"name": name, "namespace": cluster.namespace}}),
        };
    };
    let mut model = Rebind::capture(claim);
    model.retain_owners(|owner| keeps_owner(cluster, claim, owner["uid"].as_str().unwrap_or_default()));
    model
}

pub(super) fn from_template(set: &Set, name: &str) -> Value {
    let template = set.slot_of(name).and_then(|(template, _)| set.raw_template(&template.name));
    let mut model = template.map_or(json!({}), Value::creatable);
    for (key, value) in set.selector_labels() {
        model.set_label(&key, value);
    }
    model.set_metadata("name", name);
    model.set_metadata("namespace", set.raw.object_namespace());
    model
}
