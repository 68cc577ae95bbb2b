//! Checks a journal against the cluster, which someone who can only write a ConfigMap cannot forge.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use serde_json::Value;

use crate::diagnose::restart::{StopMethod, StoppedPod};
use crate::journal::Journal;
use crate::journal::goal::ClaimGoal;
use crate::journal::progress::Release;
use crate::journal::record::unusable;
use crate::journal::swap::SavedStatefulSet;
use crate::k8s::body::Body;
use crate::k8s::cluster_state::ClusterState;
use crate::k8s::json::Json;
use crate::k8s::marks;
use crate::k8s::meta::Meta;
use crate::k8s::parked::Parked;
use crate::k8s::set::Set;
use crate::plan::Plan;
use crate::plan::inventory::Inventory;
use crate::plan::reason::Reason;
use crate::text::note::{Command, Note};

/// Blocks the plan if the cluster contradicts the journal, and removes journal entries that could lose data.
pub(crate) fn against_cluster(plan: &mut Plan, inventory: &Inventory, journal: &mut Journal) {
    let cluster = &inventory.cluster;
    if let Some(swap) = &mut journal.progress.swap {
        // Only the process that sent the delete knows that the set was deleted. Other
        // processes ask the cluster.
        swap.deleted = false;
    }
    let contradiction = in_claims(cluster, journal)
        .or_else(|| {
            journal.progress.pod_stop.as_ref()?.pods.iter().find_map(|pod| in_pod(cluster, journal, pod))
        })
        .or_else(|| in_swap(cluster, journal));
    let note =
        contradiction.map(|why| unusable(&journal.workload, &why)).or_else(|| in_volumes(cluster, journal));
    match note {
        Some(note) => plan.block(Reason::UnusableJournal, note),
        None => {
            keep_pods(plan, cluster, journal);
            drop_missing_owners(plan, inventory, journal);
        }
    }
}

fn in_claims(cluster: &ClusterState, journal: &Journal) -> Option<String> {
    let set = cluster
        .set_for(&journal.workload)
        .filter(|set| Some(&set.meta.uid) == journal.goal.set_uid.as_ref())?;
    // `apply` gives claims the names of a template that the set does not have yet.
    let is_unknown = |claim: &&ClaimGoal| {
        set.slot_of(&claim.name).is_none() && !journal.goal.origins.contains_key(&claim.name)
    };
    let unknown = journal.goal.active_claims().find(is_unknown)?;
    Some(format!("pvc/{} does not belong to {}", unknown.name, journal.workload))
}

fn in_pod(cluster: &ClusterState, journal: &Journal, stopped: &StoppedPod) -> Option<String> {
    let pod = cluster.pods.get(&stopped.name).filter(|pod| pod.meta.uid == stopped.uid)?;
    let has_replica_set = pod.meta.controller().is_some_and(|owner| owner.kind == "ReplicaSet");
    let is_user =
        pod.names(&stopped.claim) || journal.donor_of(&stopped.claim).is_some_and(|it| pod.names(&it));
    let fits = is_user && has_replica_set == (stopped.method == StopMethod::Replace);
    (!fits).then(|| format!("pod/{} is not the pod that the journal describes", pod.name()))
}

/// Only an administrator can mark a volume, so the mark confirms what the journal says about an absent claim.
fn in_volumes(cluster: &ClusterState, journal: &Journal) -> Option<Note> {
    let progress = &journal.progress;
    let rebinds = progress.pod_stop.iter().flat_map(|pod_stop| &pod_stop.rebinds);
    let rebinds =
        rebinds.map(|rebind| (&rebind.claim, &rebind.uid, &rebind.volume, rebind.saved.is_some(), true));
    let releases = progress.releasing.iter();
    let releases =
        releases.map(|it| (&it.mark.claim, &it.mark.claim_uid, &it.volume, it.saved.is_some(), false));
    rebinds.chain(releases).find_map(|(name, uid, volume_name, is_saved, returns)| {
        let (claim, volume) = (cluster.claims.get(name), cluster.volumes.get(volume_name));
        let is_marked = volume.is_some_and(|volume| volume.meta.is_marked(&journal.id));
        let is_its_own = volume.is_some_and(|volume| volume.is_reserved_for(&cluster.namespace, name));
        let is_another_claims = volume.is_some_and(|it| !it.is_unclaimed() && !journal.may_hold(name, it));
        let is_elsewhere =
            claim.is_some_and(|claim| claim.meta.uid == *uid && claim.volume.as_ref() != Some(volume_name));
        // A volume that a rollback has released may have been taken back, which a rollback allows for.
        if is_elsewhere || (returns && is_marked && is_another_claims) {
            return Some(unusable(
                &journal.workload,
                &format!("pv/{volume_name} is not the volume of pvc/{name}"),
            ));
        }
        let is_settled = claim.is_some_and(|claim| {
            let is_on_it = claim.bound && claim.volume.as_ref() == Some(volume_name);
            !claim.meta.terminating && (is_on_it || !returns || progress.parked.contains_key(volume_name))
        });
        let is_abandoned = volume.and_then(Parked::on).is_some_and(|mark| mark.operation == journal.id)
            && progress.parked.contains_key(volume_name)
            && returns;
        if is_marked || !is_saved || is_settled || is_abandoned {
            return None;
        }
        let why = format!("pv/{volume_name} cannot be read, or does not carry this operation's ID");
        let mut note = unusable(&journal.workload, &why);
        if is_its_own {
            let mark = format!("{}={}", marks::OPERATION, journal.id);
            let annotate =
                Command::kubectl("annotate").args([format!("pv/{volume_name}"), "--overwrite".into(), mark]);
            note = note.suggest(
                format!("If pv/{volume_name} holds the data of pvc/{name}, mark it again"),
                annotate,
            );
            note = note.suggest("Then", journal.resume_command());
        }
        Some(note)
    })
}

/// Returns the saved StatefulSet, if the run would create a set from it or copy its spec.
fn set_in_use<'a>(cluster: &ClusterState, journal: &'a Journal) -> Option<&'a SavedStatefulSet> {
    let swap = journal.progress.swap.as_ref()?;
    let current = cluster.set_for(&journal.workload).filter(|set| !set.meta.terminating);
    let is_used = current.is_none_or(|set| set.meta.uid != swap.uid && set.meta.is_marked(&journal.id));
    if is_used { swap.saved_set.as_ref() } else { None }
}

fn in_swap(cluster: &ClusterState, journal: &Journal) -> Option<String> {
    let (saved_set, workload) = (set_in_use(cluster, journal)?, &journal.workload);
    if !saved_set.matches_revisions(cluster, cluster.set_for(workload)) {
        return Some(format!("the stored StatefulSet matches no revision that {workload} left"));
    }
    // A renamed claim template would give each replica an empty volume at the replica's next restart.
    let saved = Set::of(saved_set.set.clone());
    let spec = saved.pod_spec();
    let containers = spec.items("/containers").iter().chain(spec.items("/initContainers"));
    let mounts = containers.flat_map(|it| it.items("/volumeMounts").iter().chain(it.items("/volumeDevices")));
    let is_volume = |name: &String| spec.items("/volumes").iter().any(|volume| volume["name"] == *name);
    let needed = mounts.filter_map(|mount| mount.text("/name")).filter(|name| !is_volume(name));
    if let Some(name) =
        needed.chain(journal.goal.templates.keys().cloned()).find(|name| saved.template(name).is_none())
    {
        return Some(format!("the stored StatefulSet has no template {name:?}"));
    }
    let (_, pod) =
        cluster.pods_of(&saved).find(|(at, pod)| *at < saved.ordinals.start && !pod.meta.terminating)?;
    Some(format!("the ordinals of the stored StatefulSet begin after pod/{}", pod.name()))
}

/// Raises the saved replica count to cover the existing pods. A set that is created with too few replicas
/// deletes pods, and under `whenScaled: Delete` also their claims.
fn keep_pods(plan: &mut Plan, cluster: &ClusterState, journal: &mut Journal) {
    if cluster.set_for(&journal.workload).is_some_and(|set| !set.meta.terminating) {
        return;
    }
    let Some(saved_set) = journal.progress.swap.as_mut().and_then(|swap| swap.saved_set.as_mut()) else {
        return;
    };
    let saved = Set::of(saved_set.set.clone());
    let running = cluster.pods_of(&saved).filter(|(_, pod)| !pod.meta.terminating);
    let Some(last) = running.map(|(ordinal, _)| ordinal).max().filter(|last| *last >= saved.ordinals.end)
    else {
        return;
    };
    let (wanted, kept) = (saved.ordinals.end - saved.ordinals.start, last + 1 - saved.ordinals.start);
    saved_set.set.set_spec("replicas", kept);
    let note = Note::new(format!(
        "The saved operation gives {} {wanted} replicas, but pod/{} exists. No pod may be removed, so the \
         set gets {kept}",
        journal.workload,
        saved.pod_name(last)
    ));
    let scale = Command::kubectl("scale").arg(&journal.workload).arg(format!("--replicas={wanted}"));
    plan.warn(note.suggest("To scale the set down afterwards", scale));
}

/// The garbage collector deletes an object whose owners are missing, and deleting a claim deletes its disk.
fn drop_missing_owners(plan: &mut Plan, inventory: &Inventory, journal: &mut Journal) {
    let exists = |owner: &OwnerReference| {
        inventory.owners.iter().find(|(known, _)| known == owner).map(|(_, exists)| *exists)
    };
    let mut check = |saved: &mut Value, is_kept: &dyn Fn(&OwnerReference) -> bool| {
        let meta = Meta::of(saved);
        let (kept, dropped): (Vec<_>, Vec<_>) = meta.owners.into_iter().partition(is_kept);
        if kept.len() != saved.owner_references().len() {
            saved.set_metadata("ownerReferences", &kept);
        }
        plan.warnings.extend(dropped.iter().map(|owner| {
            Note::new(format!(
                "{} is created again without its owner {}/{}, which is gone or cannot be read",
                meta.name,
                owner.kind.to_lowercase(),
                owner.name
            ))
        }));
    };
    let progress = &mut journal.progress;
    if let Some(swap) = &mut progress.swap {
        // An operator's resource is often unreadable. Without the owner reference, the
        // operator may disown the set.
        let keeps_claims = swap.retention["whenDeleted"] != "Delete";
        if let Some(saved) = &mut swap.saved_set {
            check(&mut saved.set, &|owner| exists(owner).unwrap_or(keeps_claims));
        }
    }
    for saved in progress
        .pod_stop
        .iter_mut()
        .flat_map(|pod_stop| &mut pod_stop.rebinds)
        .flat_map(|rebind| &mut rebind.saved)
    {
        check(saved, &|owner| exists(owner) == Some(true));
    }
    // An ephemeral claim is deleted with its pod, and is not created again once the pod is gone.
    for Release { mark, saved, .. } in &mut progress.releasing {
        let is_stuck_pod = |owner: &OwnerReference| owner.kind == "Pod" && owner.name == mark.pod;
        for saved in saved.iter_mut() {
            check(saved, &|owner| exists(owner) == Some(true) || is_stuck_pod(owner));
        }
    }
}
