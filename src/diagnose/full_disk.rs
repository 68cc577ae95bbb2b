//! Decides whether a pod has crashed because a claim is full, for `status` and for growth by usage.
//!
//! A kubelet reports no figure for a pod whose containers are not running, so a full disk can hide its own usage.

use k8s_openapi::jiff::SignedDuration;

use crate::k8s::claim::Claim;
use crate::k8s::cluster_state::ClusterState;
use crate::k8s::grpc::mentions;
use crate::k8s::pod::{Crash, Pod};
use crate::usage::crash_log::{CrashLog, crash_key};
use crate::usage::space::{Trust, Usages};

/// The same error comes from a container's own filesystem, from shared memory, and from the limit of inotify.
const ELSEWHERE: &[&str] = &["/tmp/", "/dev/shm", "shared memory", "inotify", "file watchers"];
/// A figure below this percentage shows that the volume has room. Some programs stop well before 100%.
const ROOM_BELOW_PERCENT: u64 = 80;

pub(crate) struct CrashDiagnosis<'a> {
    pub pod: &'a Pod,
    pub crash: &'a Crash,
    pub cause: CrashCause,
}

/// The cause of a crash, from the one that says least about the claim to the one that says most.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum CrashCause {
    /// Nothing shows that the claim is full.
    Other,
    /// The claim has grown since, so the next start may succeed.
    BeforeGrowth,
    /// There is no log and no figure. The text says so.
    Unknown(String),
    /// The text quotes the container.
    Full(String),
}

pub(crate) fn diagnose<'a>(
    cluster: &'a ClusterState,
    claim: &'a Claim,
    usages: &Usages,
) -> Option<CrashDiagnosis<'a>> {
    let of_pod = |pod: &'a Pod| {
        let crash = pod.crash_on(claim.name())?;
        let cause = cause(cluster, claim, pod, crash, usages)?;
        // A container that runs again is worth a word only if its disk is likely to stop it again.
        (crash.is_down() || matches!(cause, CrashCause::Full(_))).then_some(CrashDiagnosis {
            pod,
            crash,
            cause,
        })
    };
    cluster.users(claim.name()).filter_map(of_pod).max_by_key(|diagnosis| diagnosis.cause.clone())
}

fn cause(
    cluster: &ClusterState,
    claim: &Claim,
    pod: &Pod,
    crash: &Crash,
    usages: &Usages,
) -> Option<CrashCause> {
    // The log is read for every recent crash.
    let log = usages.logs.get(&crash_key(pod));
    let log = match CrashLog::of(crash.message.as_deref()) {
        said @ CrashLog::NoSpace(_) if crash.is_down() || log.is_some() => said,
        _ => log?.clone(),
    };
    if !is_after_growth(crash, claim) {
        return Some(CrashCause::BeforeGrowth);
    }
    let figure = usages.of(&cluster.namespace, claim.name());
    let figure = figure.filter(|space| space.trust(claim) == Trust::Current && !space.is_left_over);
    let line = match log {
        CrashLog::NoSpace(line) => line,
        CrashLog::Unreadable if figure.is_none() => {
            return Some(CrashCause::Unknown(format!(
                "pod/{} keeps crashing, and its log cannot be read. A full disk is a likely cause, and the pod \
                 writes to pvc/{}",
                pod.name(),
                claim.name()
            )));
        }
        CrashLog::Unreadable | CrashLog::OtherCause => return Some(CrashCause::Other),
    };
    let with_room = figure.filter(|space| space.fullest_percent() < ROOM_BELOW_PERCENT);
    let is_full = match crash.claim_named_in(&line) {
        Some(named) if named != claim.name() => return None,
        // Someone may have freed space since the crash.
        Some(_) => with_room.is_none_or(|space| space.measured_at <= crash.at),
        None => with_room.is_none() && !mentions(&line, ELSEWHERE),
    };
    if !is_full {
        return Some(CrashCause::Other);
    }
    let line: String = line.chars().take(200).collect();
    Some(CrashCause::Full(format!(
        "pvc/{} seems to be full, because pod/{} has crashed with: {line}",
        claim.name(),
        pod.name()
    )))
}

/// Whether the container failed on the volume at its present size. So each crash causes at most one growth.
fn is_after_growth(crash: &Crash, claim: &Claim) -> bool {
    /// A program that ran out of space just before a growth may need this long to end.
    const TIME_TO_END: SignedDuration = SignedDuration::from_mins(3);
    let Some(grown) = claim.grown_at.or(claim.allocated.and(claim.requested_at)) else { return true };
    crash.started_at > Some(grown) || crash.at.is_some_and(|at| at.duration_since(grown) > TIME_TO_END)
}
