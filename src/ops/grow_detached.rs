//! Grows the claims of a stopped pod, once their volumes are detached.

use std::time::Duration;

use super::growth::{ClaimGrowth, EVENT_LAG, obstacle};
use super::hold::live;
use super::wake::wake_resizer;
use crate::diagnose::drivers::Meaning;
use crate::journal::Journal;
use crate::journal::pod_stop::PodStop;
use crate::k8s::cluster_state::ClusterState;
use crate::k8s::kind::Kind;
use crate::k8s::storage::Volume;
use crate::k8s::target::Target;
use crate::plan::job::Job;
use crate::plan::next::Next;
use crate::text::note::{Command, Note};

/// A volume can stay mounted for a moment after its pod has ended, and a try may have begun before that.
const UNMOUNT_LAG: Duration = Duration::from_secs(5);
/// A user who may not read volumes or VolumeAttachments cannot see the detach, which takes some clouds this
/// long.
const UNSEEN_DETACH: Duration = Duration::from_secs(90);

/// Returns `None` once every claim has grown.
pub(crate) fn next_step(
    job: &dyn Job,
    cluster: &ClusterState,
    journal: &Journal,
    pod_stop: &PodStop,
    tasks: &[ClaimGrowth],
) -> Option<Next> {
    let task = tasks.iter().find(|task| !task.is_done())?;
    // A request that comes too early fails, and the resizer's backoff then counts as downtime.
    if attachments(cluster, pod_stop).any(|(volume, name)| is_attached(cluster, volume, &name)) {
        return Some(Next::Wait(format!(
            "the volume of pvc/{} to detach. That usually takes less than a minute, and 6 min if its node \
             does not answer",
            task.claim.name()
        )));
    }
    let requests = Next::all(tasks.iter().filter_map(ClaimGrowth::request));
    let certain = || obstacle(job, journal, task).filter(|next| next.patience() <= EVENT_LAG);
    Some(
        requests
            .or_else(certain)
            .or_else(|| wake_resizer(cluster, journal, tasks))
            .or_else(|| surviving_error(job, cluster, journal, task))
            .or_else(|| obstacle(job, journal, task))
            .unwrap_or_else(|| Next::Wait(task.waiting_for(cluster, journal, ""))),
    )
}

/// The pod is down meanwhile, so the first error of a try that began after the detach ends the run.
fn surviving_error(
    job: &dyn Job,
    cluster: &ClusterState,
    journal: &Journal,
    task: &ClaimGrowth,
) -> Option<Next> {
    let ClaimGrowth { claim, expansion, .. } = task;
    let message = expansion.message.as_ref()?;
    if expansion.timed_out() || matches!(expansion.meaning, Some(Meaning::InProgress | Meaning::TryAgain)) {
        return None;
    }
    let name = claim.name();
    let Some(before) = journal.progress.unstored.tries_before_detach.get(name) else {
        let is_unseen = [Kind::PersistentVolume, Kind::VolumeAttachment]
            .iter()
            .any(|kind| cluster.unreadable.contains(kind));
        let note = Next::record(journal, |progress| {
            progress.unstored.tries_before_detach.extend([(name.to_owned(), expansion.failed_tries)])
        });
        let period = if is_unseen { UNSEEN_DETACH } else { UNMOUNT_LAG };
        return Some(note.after(
            period,
            format!("detached {}", claim.meta.uid),
            task.waiting_for(cluster, journal, ""),
        ));
    };
    let note = Note::new(format!(
        "pvc/{name} has not grown to {} although its volume was detached, so its pod is started again: \
         {message}",
        claim.request
    ));
    let again = job.command(&journal.goal, &journal.workload);
    let note = note
        .suggest("To see what you can do", Command::plugin("recover").arg(Target::claim(name)))
        .suggest("Once the cause is gone", again);
    (expansion.failed_tries != *before).then_some(Next::fail(note))
}

/// Returns each volume to grow, with the name that its VolumeAttachment has on the pod's node. The name is
/// empty for a volume that was migrated from an in-tree plugin, because its CSI handle is not stored.
pub(crate) fn attachments<'a>(
    cluster: &'a ClusterState,
    pod_stop: &'a PodStop,
) -> impl Iterator<Item = (&'a Volume, String)> {
    let node = pod_stop.pods.first().and_then(|pod| live(cluster, pod)?.node.as_deref());
    pod_stop.grows.iter().filter_map(move |name| {
        let volume = cluster.volume_of(cluster.claims.get(name)?)?;
        Some((volume, volume.attachment_name(node?).unwrap_or_default()))
    })
}

fn is_attached(cluster: &ClusterState, volume: &Volume, attachment: &str) -> bool {
    cluster.attachments.contains_key(attachment)
        || cluster.attachments.values().any(|attached| *attached == volume.meta.name)
}
