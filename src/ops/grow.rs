//! Grows claims to their sizes. The `GrowFirst` claims grow one at a time, then the rest grow together.
//! Claims that need their pod stopped come last.

use super::growth::{ClaimGrowth, EVENT_LAG, obstacle};
use super::hold;
use super::wake::wake_kubelets;
use crate::diagnose::drivers::Meaning;
use crate::diagnose::expansion::state::ExpansionState;
use crate::journal::Journal;
use crate::journal::goal::Action;
use crate::journal::pod_stop::PodStop;
use crate::k8s::claim::{Claim, ResizeStage};
use crate::k8s::cluster_state::ClusterState;
use crate::plan::job::Job;
use crate::plan::next::Next;
use crate::text::note::counted;

/// Returns the next step, or `None` once every claim has grown as far as it can.
pub(crate) fn next_step(job: &dyn Job, cluster: &ClusterState, journal: &Journal) -> Option<Next> {
    let tasks: Vec<ClaimGrowth> =
        journal.goal.active_claims().filter_map(|wanted| ClaimGrowth::of(cluster, journal, wanted)).collect();
    let open: Vec<&ClaimGrowth> = tasks.iter().filter(|task| !task.is_done()).collect();
    let is_offline = |task: &ClaimGrowth| task.offline_pod(cluster, journal).is_some();
    let running = || open.iter().copied().filter(|task| task.is_requested() && !is_offline(task));
    if let Some(next) = wake_kubelets(cluster, journal, running()) {
        return Some(next);
    }
    let turn = match first_claims(cluster, &tasks).find(|first_claim| !first_claim.is_done()) {
        Some(first_claim) => vec![first_claim],
        None => open.clone(),
    };
    let (stopping, online): (Vec<&ClaimGrowth>, Vec<&ClaimGrowth>) = turn
        .into_iter()
        .partition(|task| task.needs_rebind && !task.has_grown_after_all() || is_offline(task));
    let obstacle = running().filter_map(|task| obstacle(job, journal, task)).min_by_key(Next::patience);
    // An obstacle that may be temporary does not delay the requests of other claims.
    let requests = Next::all(online.iter().filter_map(|task| task.request()));
    let is_certain = obstacle.as_ref().is_some_and(|next| next.patience() <= EVENT_LAG);
    let (sooner, later) = if is_certain { (obstacle, None) } else { (None, obstacle) };
    sooner
        .or_else(|| hold::await_return(cluster, journal))
        .or(requests)
        .or(later)
        .or_else(|| wait(cluster, journal, &online))
        .or_else(|| stopping.first().map(|task| stop_for(cluster, journal, task, &open)))
}

fn wait(cluster: &ClusterState, journal: &Journal, tasks: &[&ClaimGrowth]) -> Option<Next> {
    let (first, rest) = tasks.split_first()?;
    let more =
        if rest.is_empty() { String::new() } else { format!(" and {}", counted(rest.len(), "other claim")) };
    Some(Next::Wait(first.waiting_for(cluster, journal, &more)))
}

/// Begins a pod stop for `task`, and for the other claims of the same pod that need the pod stopped.
fn stop_for(cluster: &ClusterState, journal: &Journal, task: &ClaimGrowth, open: &[&ClaimGrowth]) -> Next {
    let name = task.claim.name();
    if task.needs_rebind {
        if cluster.volume_of(task.claim).is_none() {
            return Next::fail(format!(
                "The volume of pvc/{name} is missing, or you may not list PersistentVolumes"
            ));
        }
        let is_due = |claim: &Claim| {
            open.iter().any(|t| t.claim.name() == claim.name() && t.needs_rebind && !t.has_grown_after_all())
        };
        return hold::begin(cluster, journal, name, |pod| {
            PodStop::to_rebind(cluster, &journal.goal, task.claim, pod, is_due)
        });
    }
    // A wrong guess about the class would restart every replica, so only the driver's own words count.
    let is_about_class = task.claim.stage.is_some_and(ResizeStage::is_on_node)
        || task
            .expansion
            .meaning
            .is_some_and(|it| matches!(it, Meaning::NeedsDetach | Meaning::NeedsDetachForThisSize));
    if let Some(class) = task
        .claim
        .class
        .as_ref()
        .filter(|class| is_about_class && !journal.progress.offline_classes.contains(*class))
    {
        return Next::record(journal, |progress| progress.offline_classes.extend([class.clone()]));
    }
    let pod_of = |task: &ClaimGrowth| task.offline_pod(cluster, journal).map(|pod| pod.meta.uid.clone());
    let grows =
        open.iter().filter(|other| pod_of(other) == pod_of(task)).map(|other| other.claim.meta.name.clone());
    hold::begin(cluster, journal, name, |pod| PodStop {
        grows: grows.collect(),
        ..PodStop::of(pod, Vec::new())
    })
}

/// Returns the claims that grow alone, before the rest. If the planned claims did not prove that node
/// expansion works, because their pods went away, one mounted claim is added.
fn first_claims<'a>(
    cluster: &ClusterState,
    tasks: &'a [ClaimGrowth<'a>],
) -> impl Iterator<Item = &'a ClaimGrowth<'a>> {
    let planned = || tasks.iter().filter(|task| task.wanted.action == Action::GrowFirst);
    let is_proved =
        planned().next().is_some() && planned().all(|task| task.expansion.state == ExpansionState::Complete);
    let mut mounted = tasks
        .iter()
        .filter(|t| t.wanted.action == Action::Grow && cluster.growing_pod(t.claim.name()).is_some());
    planned().chain(if is_proved { None } else { mounted.next() })
}
