//! Picks the next step of a copy from the mover pods as they are now.

use serde_json::Value;

use super::copy::{LAST_PASS, Pass, VolumeCopy, is_mover};
use super::identity::Identity;
use super::objects::{IDENTITY, SENDER_UID};
use super::report::{has_succeeded, report_of, reported_failure, was_interrupted};
use super::role::Role;
use crate::k8s::cluster_state::ClusterState;
use crate::k8s::grpc::is_timeout;
use crate::k8s::kind::Kind;
use crate::k8s::meta::ObjectVersion;
use crate::k8s::mover_status::ContainerState;
use crate::k8s::patches;
use crate::k8s::pod::Pod;
use crate::mover::report::{Failure, Outcome};
use crate::text::note::Note;

/// The kubelet doubles its pause from half a second, so this many mounts take about 8 s. Fewer failures may
/// pass, and giving up the live pass costs much downtime.
const REFUSED_MOUNTS: u64 = 5;

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum CopyStep {
    /// The objects are created in this order. One that is not a pod may exist already.
    Create(Vec<(Kind, Value)>),
    Patch {
        pod: ObjectVersion,
        patch: Value,
    },
    /// A mover pod must be replaced.
    Delete(ObjectVersion),
    /// A mover has found that it needs another identity. From now on the movers go by this pod spec.
    GoBy(Value),
    /// The text completes "waiting for".
    Wait(String),
    Failed(Note),
    /// After the live pass, the workload's pod may stop. After the last, the copy is complete, on the disk
    /// and read back.
    Done,
}

/// What a mover has found on the new volume, before writing to it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum TargetVerdict {
    Unknown,
    /// The volume was empty, or held only this operation's copy.
    Accepted,
    /// The volume holds other files, or shares its storage with the source.
    Refused,
}

impl VolumeCopy {
    /// A checker can refuse a target. It cannot accept one, because it does not see the source.
    pub(crate) fn target_verdict(&self, cluster: &ClusterState) -> TargetVerdict {
        let is_refused = |pod: &Pod| match reported_failure(pod) {
            Some(Failure::Occupied { .. }) => !self.may_overwrite(cluster),
            failure => failure == Some(Failure::Overlap),
        };
        let is_accepted = |pod: &Pod| {
            pod.ready
                || pod.mover.as_ref().is_some_and(|status| status.has_started)
                || report_of(pod).is_some_and(|report| report.is_target_accepted)
        };
        if self.pods(cluster).into_iter().any(is_refused) {
            TargetVerdict::Refused
        } else if self.pod(cluster, Role::Receiver).is_some_and(is_accepted) {
            TargetVerdict::Accepted
        } else {
            TargetVerdict::Unknown
        }
    }

    /// Returns the mover that has been asked for the last pass.
    pub(crate) fn last_pass_pod<'a>(&self, cluster: &'a ClusterState) -> Option<&'a Pod> {
        self.pod(cluster, Role::Receiver).filter(|pod| pod.meta.annotation(LAST_PASS).is_some())
    }

    /// `secret` is used only if the Secret is yet to be created.
    pub(crate) fn next(&self, cluster: &ClusterState, pass: Pass, secret: &str) -> CopyStep {
        if let Some(pod) = self.pods(cluster).into_iter().find(|pod| self.is_outdated(cluster, pod, pass)) {
            if pod.meta.terminating {
                return CopyStep::Wait(format!("pod/{} to be deleted", pod.name()));
            }
            return CopyStep::Delete(pod.meta.object_version());
        }
        if cluster.claims.get(&self.target).is_none_or(|claim| claim.meta.terminating) {
            return CopyStep::Wait(format!("pvc/{} to be created", self.target));
        }
        let checker = self.pod(cluster, Role::Checker);
        match (pass, checker, self.other_user(cluster)) {
            (Pass::Live, Some(checker), _) => self.await_checker(cluster, checker),
            (Pass::Live, None, _)
                if self.why_no_live_pass(cluster).is_some() || self.is_mount_refused(cluster) =>
            {
                CopyStep::Create(vec![self.new_pod(cluster, Role::Checker, pass)])
            }
            (Pass::Last, _, Some(user)) => {
                CopyStep::Wait(format!("pod/{} to stop using pvc/{}", user.name(), self.source))
            }
            _ => match self.pod(cluster, Role::Receiver) {
                Some(writer) => self.follow(cluster, writer, pass),
                None => self.start(cluster, pass, secret),
            },
        }
    }

    fn other_user<'a>(&'a self, cluster: &'a ClusterState) -> Option<&'a Pod> {
        cluster.users(&self.mounted_source).find(|pod| !is_mover(pod) && pod.node.is_some() && !pod.ended)
    }

    fn is_outdated(&self, cluster: &ClusterState, pod: &Pod, pass: Pass) -> bool {
        // See `has_skipped_live_pass`.
        if has_succeeded(pod, Outcome::Checked) && !pod.meta.terminating {
            return false;
        }
        let has_other_identity = pod.meta.annotation(IDENTITY) != Some(&self.identity_digest());
        // The pod was made before it was known that the target is this copy's own.
        let was_too_careful =
            matches!(reported_failure(pod), Some(Failure::Occupied { .. })) && self.may_overwrite(cluster);
        // A receiver that has finished needs its sender no more.
        let is_copied =
            self.pod(cluster, Role::Receiver).is_some_and(|pod| has_succeeded(pod, Outcome::Copied));
        if pod.meta.terminating
            || has_other_identity
            || was_too_careful
            || (was_interrupted(pod) && !is_copied)
        {
            return true;
        }
        if pod.name() == self.pod_name(Role::Checker) {
            return pass == Pass::Last && !pod.ended;
        }
        // A last pass proves nothing once the source may have been written to again.
        let is_last = pod.meta.annotation(LAST_PASS).is_some();
        let is_void = is_last && (pass == Pass::Live || self.other_user(cluster).is_some());
        let gives_way = pass == Pass::Live && self.pod(cluster, Role::Checker).is_some();
        // On another node, a mover keeps the volume from being attached for the workload's pod.
        let nodes = pod.node.as_ref().zip(self.source_node.as_ref());
        let is_astray = pod.names(&self.source) && nodes.is_some_and(|(own, source)| own != source);
        let has_lost_sender = pod.meta.annotation(SENDER_UID).is_some_and(|uid| {
            self.pod(cluster, Role::Sender)
                .is_none_or(|sender| sender.meta.uid != uid || sender.meta.terminating)
        });
        // The replica was scaled down during the copy: see `has_sender`.
        let would_miss_request =
            pass == Pass::Live && self.is_deleted_first && pod.names(&self.source) && pod.names(&self.target);
        is_void || gives_way || would_miss_request || is_astray || (has_lost_sender && !is_copied)
    }

    /// Whether the source cannot be mounted beside its running pod, whatever words the driver has for that.
    /// The checker's pod then records that there is no live pass.
    fn is_mount_refused(&self, cluster: &ClusterState) -> bool {
        let volume = cluster.claims.get(&self.source).and_then(|claim| claim.volume.as_ref());
        let (Some(volume), Some(_)) = (volume, &self.source_node) else { return false };
        // The kubelet begins each such event with the operation and `for volume "NAME"`.
        let about_source = format!("volume \"{volume}\"");
        let mut refusals = 0;
        for pod in self.pods(cluster).into_iter().filter(|pod| !pod.running && !pod.ended) {
            for event in cluster.events_about(&pod.meta.uid) {
                let is_about_mount = matches!(event.reason.as_str(), "FailedMount" | "FailedMapVolume");
                if is_about_mount && event.message.contains(&about_source) && !is_timeout(&event.message) {
                    refusals += event.count;
                }
            }
        }
        refusals >= REFUSED_MOUNTS
    }

    fn await_checker(&self, cluster: &ClusterState, checker: &Pod) -> CopyStep {
        if has_succeeded(checker, Outcome::Checked) {
            return CopyStep::Done;
        }
        self.other_identity(checker)
            .or_else(|| self.unless_running(cluster, checker))
            .unwrap_or_else(|| CopyStep::Wait(format!("pod/{} to check pvc/{}", checker.name(), self.target)))
    }

    fn other_identity(&self, pod: &Pod) -> Option<CopyStep> {
        Identity::of(&self.workload, &self.source).after(&reported_failure(pod)?).map(CopyStep::GoBy)
    }

    fn start(&self, cluster: &ClusterState, pass: Pass, secret: &str) -> CopyStep {
        let Some(sender) = self.pod(cluster, Role::Sender) else {
            if self.has_sender() {
                return CopyStep::Create(self.new_sender(cluster, secret));
            }
            return CopyStep::Create(vec![self.new_pod(cluster, Role::Copier, pass)]);
        };
        // The receiver tries until the sender listens, so it need not wait for the sender to be ready.
        let address = sender.mover.as_ref().and_then(|status| status.address.as_deref());
        self.unless_running(cluster, sender).unwrap_or_else(|| match address {
            Some(address) => {
                let target_node = self.target_node.clone().or_else(|| sender.node.clone());
                let placed = Self { target_node, ..self.clone() };
                CopyStep::Create(vec![placed.new_receiver(cluster, pass, &sender.meta.uid, address)])
            }
            None => CopyStep::Wait(format!("pod/{} to get an address", sender.name())),
        })
    }

    fn follow(&self, cluster: &ClusterState, writer: &Pod, pass: Pass) -> CopyStep {
        let is_asked = writer.meta.annotation(LAST_PASS).is_some();
        if is_asked && has_succeeded(writer, Outcome::Copied) {
            return CopyStep::Done;
        }
        // After a live pass, starting again would keep the workload down for long, and is unlikely to help.
        let has_had_live_pass = pass == Pass::Last && self.pod(cluster, Role::Checker).is_none();
        if !has_had_live_pass && let Some(step) = self.other_identity(writer) {
            return step;
        }
        // The sender is first, because its failure is the cause of the receiver's.
        let mut pods = self.pod(cluster, Role::Sender).into_iter().chain([writer]);
        if let Some(step) = pods.find_map(|pod| self.unless_running(cluster, pod)) {
            return step;
        }
        match pass {
            Pass::Live if writer.ready => CopyStep::Done,
            Pass::Live => CopyStep::Wait(format!("the copy of pvc/{}", self.source)),
            Pass::Last if is_asked => CopyStep::Wait(format!("the last pass over pvc/{}", self.source)),
            Pass::Last => CopyStep::Patch {
                pod: writer.meta.object_version(),
                patch: patches::annotation(LAST_PASS, Some("true")),
            },
        }
    }

    /// Returns the failure of a pod that has ended or cannot start, or the wait for one that may yet start.
    fn unless_running(&self, cluster: &ClusterState, pod: &Pod) -> Option<CopyStep> {
        if let Some(note) = self.failure_of(pod) {
            return Some(CopyStep::Failed(note));
        }
        let ContainerState::Waiting { message, .. } = &pod.mover.as_ref()?.container else { return None };
        let warning = |uid: &str| {
            let events = cluster.events_about(uid).filter(|event| event.reason != "Unhealthy");
            events.max_by_key(|event| event.last).map(|event| event.message.clone())
        };
        let unbound =
            cluster.claims.get(&self.target).filter(|claim| !claim.bound && pod.names(claim.name()));
        let why = Some(message.clone())
            .filter(|message| !message.is_empty())
            .or_else(|| warning(&unbound?.meta.uid))
            .or_else(|| pod.unschedulable.clone())
            .or_else(|| warning(&pod.meta.uid));
        let why = why.map_or_else(String::new, |why| format!(" ({why})"));
        Some(CopyStep::Wait(format!("pod/{} to start{why}", pod.name())))
    }
}
