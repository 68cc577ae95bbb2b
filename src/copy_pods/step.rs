//! Picks the next step of a copy from the mover pods as they are now.

use serde_json::Value;

use super::copy::{LAST_PASS, Pass, VolumeCopy, is_mover};
use super::identity::with_owner;
use super::objects::{GUESSED, SENDER_UID};
use super::report::{CHECKED, COPIED, has_reported, reported_owner};
use super::role::Role;
use crate::k8s::cluster_state::ClusterState;
use crate::k8s::kind::Kind;
use crate::k8s::meta::ObjectVersion;
use crate::k8s::mover_status::ContainerState;
use crate::k8s::patches;
use crate::k8s::pod::Pod;
use crate::text::note::Note;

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
    /// A mover has found who owns the files. From now on the movers go by this pod spec.
    GoBy(Value),
    /// The text completes "waiting for".
    Wait(String),
    Failed(Note),
    /// After the live pass, the workload's pod may stop. After the last, the copy is complete, compared and
    /// synced.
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
    pub(crate) fn target_verdict(&self, cluster: &ClusterState) -> TargetVerdict {
        for pod in [Role::Receiver, Role::Checker].into_iter().filter_map(|role| self.pod(cluster, role)) {
            let Some(status) = &pod.mover else { continue };
            if matches!(&status.container, ContainerState::Ended { message, .. } if message.starts_with("occupied"))
            {
                return TargetVerdict::Refused;
            }
            if pod.ready || has_reported(pod, CHECKED) || has_reported(pod, COPIED) {
                return TargetVerdict::Accepted;
            }
        }
        TargetVerdict::Unknown
    }

    /// Returns the mover that has been asked for the last pass.
    pub(crate) fn last_pass_pod<'a>(&self, cluster: &'a ClusterState) -> Option<&'a Pod> {
        self.pod(cluster, Role::Receiver).filter(|pod| pod.meta.annotation(LAST_PASS).is_some())
    }

    /// `secret` is used only if the Secret is yet to be created.
    pub(crate) fn next(&self, cluster: &ClusterState, pass: Pass, secret: &str) -> CopyStep {
        if let Some(pod) = self.pods(cluster).into_iter().find(|pod| self.is_outdated(cluster, pod, pass)) {
            return match pod.meta.terminating {
                true => CopyStep::Wait(format!("pod/{} to be deleted", pod.name())),
                false => CopyStep::Delete(pod.meta.object_version()),
            };
        }
        if cluster.claims.get(&self.target).is_none_or(|claim| claim.meta.terminating) {
            return CopyStep::Wait(format!("pvc/{} to be created", self.target));
        }
        let checker = self.pod(cluster, Role::Checker);
        match (pass, checker, self.other_user(cluster)) {
            (Pass::Live, Some(checker), _) => self.await_checker(cluster, checker),
            (Pass::Live, None, _) if self.needs_checker(cluster) => {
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
        cluster.users(&self.source).find(|pod| !is_mover(pod) && pod.node.is_some() && !pod.ended)
    }

    fn is_outdated(&self, cluster: &ClusterState, pod: &Pod, pass: Pass) -> bool {
        if pod.meta.terminating {
            return true;
        }
        if pod.name() == self.pod_name(Role::Checker) {
            return pass == Pass::Last && !pod.ended && !has_reported(pod, CHECKED);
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
        let has_wrong_user = pod.meta.annotation(GUESSED).is_some() && !self.is_user_guessed();
        is_void
            || has_wrong_user
            || gives_way
            || would_miss_request
            || is_astray
            || (has_lost_sender && !has_reported(pod, COPIED))
    }

    /// A driver that is not known to refuse a second mount shows it in an event. The checker's pod then
    /// records that there is no live pass.
    fn needs_checker(&self, cluster: &ClusterState) -> bool {
        let is_refused = |pod: &&Pod| {
            let mut events = cluster.events_about(&pod.meta.uid);
            pod.names(&self.source)
                && !pod.running
                && events
                    .any(|event| event.reason == "FailedMount" && event.message.contains("already mounted"))
        };
        self.why_no_live_pass(cluster).is_some() || self.pods(cluster).iter().any(is_refused)
    }

    fn await_checker(&self, cluster: &ClusterState, checker: &Pod) -> CopyStep {
        if has_reported(checker, CHECKED) {
            return CopyStep::Done;
        }
        self.unless_running(cluster, checker)
            .unwrap_or_else(|| CopyStep::Wait(format!("pod/{} to check pvc/{}", checker.name(), self.target)))
    }

    fn start(&self, cluster: &ClusterState, pass: Pass, secret: &str) -> CopyStep {
        let Some(sender) = self.pod(cluster, Role::Sender) else {
            return CopyStep::Create(match self.has_sender() {
                true => self.new_sender(cluster, secret),
                false => vec![self.new_pod(cluster, Role::Copier, pass)],
            });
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
        if is_asked && has_reported(writer, COPIED) {
            return CopyStep::Done;
        }
        if let Some((user, group)) = reported_owner(writer).filter(|_| self.is_user_guessed()) {
            return CopyStep::GoBy(with_owner(&self.workload, user, group));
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
