//! Annotates pods and claims so that the kubelet and the resizer act at once, and removes the annotations
//! afterwards.

use std::collections::BTreeMap;

use super::growth::ClaimGrowth;
use crate::diagnose::expansion::state::ExpansionState;
use crate::journal::Journal;
use crate::journal::goal::{Action, ClaimGoal};
use crate::k8s::claim::{Claim, RESIZER, ResizeStage};
use crate::k8s::cluster_state::{ClusterState, with_prefix};
use crate::k8s::{marks, patches};
use crate::plan::next::Next;
use crate::plan::step::{Edit, Step};

/// The kubelet does not watch claims. Without a wake, it notices an expansion at its
/// next sync, in 60 to 90 s.
pub(crate) fn wake_kubelets<'a>(
    cluster: &ClusterState,
    journal: &Journal,
    tasks: impl Iterator<Item = &'a ClaimGrowth<'a>>,
) -> Option<Next> {
    if journal.progress.cannot_wake {
        return None;
    }
    let mut pending: BTreeMap<&str, Vec<String>> = BTreeMap::new();
    for ClaimGrowth { claim, .. } in
        tasks.filter(|task| task.expansion.state == ExpansionState::GrowingFilesystem)
    {
        for pod in cluster.users(claim.name()).filter(|pod| pod.grows(claim.name())) {
            let size = claim.allocated.unwrap_or(claim.request);
            pending.entry(pod.name()).or_default().push(format!("{}={size}", claim.name()));
        }
    }
    Next::all(pending.into_iter().filter_map(|(name, reasons)| {
        let pod = cluster.pods.get(name)?;
        let told: Vec<&str> = pod.meta.annotation(marks::WAKE).unwrap_or_default().split(',').collect();
        let is_news = reasons.iter().any(|reason| !told.contains(&reason.as_str()));
        is_news.then(|| Step::Wake { pod: pod.meta.object_version(), token: reasons.join(",") })
    }))
}

/// Ends the resizer's backoff for claims whose volumes have detached, because that backoff is downtime.
///
/// The resizer tries again whenever its own annotation changes, and ignores the value unless the volume was
/// migrated from an in-tree plugin. The annotation is added at the detach. It is removed once a failure would
/// end the run, which causes one more try.
pub(crate) fn wake_resizer(cluster: &ClusterState, journal: &Journal, tasks: &[ClaimGrowth]) -> Option<Next> {
    let unstored = &journal.progress.unstored;
    let is_backing_off = |task: &&ClaimGrowth| {
        !task.is_done()
            && task.expansion.message.is_some()
            && !task.claim.stage.is_some_and(ResizeStage::is_on_node)
            && cluster.volume_of(task.claim).is_some_and(|volume| volume.driver.is_some())
    };
    if unstored.cannot_wake_resizer {
        return None;
    }
    let tasks = tasks.iter().filter(is_backing_off);
    Next::all(tasks.filter_map(|ClaimGrowth { claim, .. }| {
        match (claim.meta.annotation(RESIZER), unstored.tries_before_detach.contains_key(claim.name())) {
            (None, false) => Some(annotate_for_resizer(claim, Edit::WakeResizer, Some(marks::NAME))),
            (_, true) => unwake_resizer(claim),
            (Some(_), false) => None,
        }
    }))
}

fn unwake_resizer(claim: &Claim) -> Option<Step> {
    (claim.meta.annotation(RESIZER) == Some(marks::NAME))
        .then(|| annotate_for_resizer(claim, Edit::UnwakeResizer, None))
}

fn annotate_for_resizer(claim: &Claim, edit: Edit, value: Option<&str>) -> Step {
    Step::edit(edit, &claim.meta, patches::annotation(RESIZER, value))
}

/// Removes wake annotations, including any left by an operation that the current operation replaced.
pub(crate) fn remove_wake_annotations(cluster: &ClusterState, journal: &Journal) -> Option<Next> {
    let set = cluster.set_for(&journal.workload);
    let prefix = set.map(|set| format!("{}-", set.name()));
    let replicas = prefix.into_iter().flat_map(|prefix| with_prefix(&cluster.pods, prefix));
    let replicas = replicas.filter(|pod| set.is_some_and(|set| set.ordinal_of(pod.name()).is_some()));
    let ours = replicas.chain(journal.goal.claims.iter().flat_map(|claim| cluster.users(&claim.name)));
    let woken = ours
        .filter(|pod| pod.meta.annotation(marks::WAKE).is_some() && !journal.progress.unstored.cannot_unwake);
    let woken: BTreeMap<_, _> = woken.map(|pod| (pod.name(), pod.meta.object_version())).collect();
    let claims = journal.goal.claims.iter().filter_map(|wanted| cluster.claims.get(&wanted.name));
    let touched = claims.filter_map(|claim| match claim.meta.annotation(marks::WAKE) {
        Some(_) => Some(Step::edit(Edit::UnmarkClaim, &claim.meta, patches::annotation(marks::WAKE, None))),
        None if journal.progress.unstored.cannot_wake_resizer => None,
        None => unwake_resizer(claim),
    });
    Next::all(woken.into_values().map(|pod| Step::Unwake { pod }).chain(touched))
}

/// Returns the wakes that an earlier process may have sent and the network may have delayed. If the kubelet
/// grows the filesystem by itself meanwhile, nothing else changes the pod, so the annotation would land and
/// stay.
pub(crate) fn possible_wakes(cluster: &ClusterState, journal: &Journal) -> Vec<Step> {
    let is_grown = |wanted: &ClaimGoal, claim: &Claim| {
        claim.request == wanted.change.to && (wanted.action != Action::Keep || claim.allocated.is_some())
    };
    if !journal.progress.is_at_safe_point() {
        return Vec::new();
    }
    let claims = journal.goal.claims.iter();
    let grown =
        claims.filter_map(|wanted| cluster.claims.get(&wanted.name).filter(|claim| is_grown(wanted, claim)));
    let pods = grown
        .filter_map(|claim| cluster.growing_pod(claim.name()))
        .filter(|pod| pod.meta.annotation(marks::WAKE).is_none());
    pods.map(|pod| Step::Wake { pod: pod.meta.object_version(), token: String::new() }).collect()
}
