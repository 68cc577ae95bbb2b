//! Works out how far one claim has grown, and what blocks its expansion.

use std::time::Duration;

use serde_json::json;

use crate::diagnose::expansion::state::{Expansion, ExpansionState, PATIENCE};
use crate::diagnose::expansion::{diagnose, is_known_to_need_detach, node_failures};
use crate::journal::Journal;
use crate::journal::goal::{Action, ClaimGoal};
use crate::journal::size_request::Scope;
use crate::k8s::claim::Claim;
use crate::k8s::cluster_state::ClusterState;
use crate::k8s::patches;
use crate::k8s::pod::Pod;
use crate::k8s::target::Target;
use crate::plan::job::Job;
use crate::plan::next::{Halt, Next};
use crate::plan::step::{Edit, Step};
use crate::text::note::{Command, Note, time_in_words};

/// An event can remain for a moment after the attempt that it reports has ended.
pub(crate) const EVENT_LAG: Duration = Duration::from_secs(2);

/// The resizer handles a changed request once its current CSI call ends, which takes at most 10 s.
const RESIZER_LAG: Duration = Duration::from_secs(15);

/// After a failure on the node, a changed request waits for the kubelet's retry,
/// which backs off to 2 min 2 s.
const KUBELET_LAG: Duration = Duration::from_secs(150);

/// The longest pause between the resizer's tries, unless the driver's deployment sets another.
const RESIZER_BACKOFF: Duration = Duration::from_secs(5 * 60);

pub(crate) struct ClaimGrowth<'a> {
    pub claim: &'a Claim,
    pub expansion: Expansion,
    pub wanted: &'a ClaimGoal,
    /// The claim still has to be re-created.
    pub needs_rebind: bool,
}

impl<'a> ClaimGrowth<'a> {
    pub(crate) fn of(cluster: &'a ClusterState, journal: &Journal, wanted: &'a ClaimGoal) -> Option<Self> {
        let claim = cluster.claims.get(&wanted.name).filter(|claim| !claim.meta.terminating)?;
        let needs_rebind = matches!(wanted.action, Action::Rebind { .. })
            && !journal.progress.rebound.contains_key(&wanted.name);
        Some(Self { wanted, claim, expansion: diagnose(cluster, claim), needs_rebind })
    }

    /// Returns whether the backend has reached the size that was failing. The run then
    /// lets that expansion finish.
    pub(crate) fn has_grown_after_all(&self) -> bool {
        // A static volume that was enlarged by hand leaves its claim at rest, and too small.
        if self.expansion.state == ExpansionState::Complete && self.claim.capacity < self.wanted.change.to {
            return false;
        }
        let is_recovering = self.needs_rebind
            || (self.wanted.action == Action::Lower && self.claim.request > self.wanted.change.to);
        is_recovering
            && (self.expansion.state.is_at_rest()
                || self.expansion.state == ExpansionState::GrowingFilesystem)
    }

    pub(crate) fn is_requested(&self) -> bool {
        self.has_grown_after_all() || (!self.needs_rebind && self.claim.request == self.wanted.change.to)
    }

    pub(crate) fn is_done(&self) -> bool {
        let state = self.expansion.state;
        if self.is_requested() {
            state.is_at_rest() || state == ExpansionState::Unbound
        } else {
            state == ExpansionState::Complete && self.claim.capacity >= self.wanted.change.to
        }
    }

    /// Completes "waiting for", with the time to expect if Kubernetes imposes a wait.
    pub(crate) fn waiting_for(&self, cluster: &ClusterState, journal: &Journal, others: &str) -> String {
        let expansion = &self.expansion;
        let expectation = match expansion.state {
            ExpansionState::GrowingVolume if expansion.message.is_some() => {
                // The resizer's pause starts at 1 s and doubles. Some drivers let it grow to 30 minutes.
                let pause = match expansion.failed_tries.count {
                    0 => RESIZER_BACKOFF,
                    tries => Duration::from_secs(1 << (tries - 1).min(11)),
                };
                format!(". The resizer pauses between its tries, now for up to {}", time_in_words(pause))
            }
            ExpansionState::GrowingFilesystem if node_failures(cluster, self.claim).next().is_some() => {
                format!(
                    ". After a failure the kubelet pauses between its tries, so this can take {}",
                    time_in_words(KUBELET_LAG)
                )
            }
            ExpansionState::GrowingFilesystem if journal.progress.cannot_wake => {
                ". The kubelet starts on that at its next sync, within 90 s".into()
            }
            _ => String::new(),
        };
        format!("pvc/{}{others} ({}){expectation}", self.claim.name(), expansion.in_words())
    }

    pub(crate) fn request(&self) -> Option<Step> {
        let (size, object) = (self.wanted.change.to, self.claim.meta.object_version());
        if self.claim.has_leftover_stage && !self.needs_rebind {
            return Some(Step::Edit {
                edit: Edit::ClearStage,
                object,
                patch: json!({"allocatedResourceStatuses": null}),
            });
        }
        let is_due = self.claim.bound && !self.is_requested() && !self.needs_rebind;
        is_due.then(|| Step::Edit { edit: Edit::Request(size), object, patch: patches::request(size) })
    }

    /// Returns the pod to stop, if the driver is known to expand only offline and the user allows restarts.
    pub(crate) fn offline_pod(&self, cluster: &'a ClusterState, journal: &Journal) -> Option<&'a Pod> {
        let Journal { goal, progress, .. } = journal;
        let is_offline = if self.is_requested() {
            self.expansion.state == ExpansionState::NeedsOffline
        } else {
            self.claim.class.as_ref().is_some_and(|class| progress.offline_classes.contains(class))
                || (goal.allow_restart && is_known_to_need_detach(cluster, self.claim))
        };
        let is_allowed =
            goal.allow_restart && goal.set_uid.is_some() && !self.needs_rebind && self.claim.bound;
        if !is_offline || !is_allowed {
            return None;
        }
        let pod = cluster.live_users(self.claim.name()).next()?;
        (!progress.restarted.contains(&format!("{}/{}", pod.name(), self.claim.name()))).then_some(pod)
    }
}

/// Returns the problem of an already requested claim that ends the run, either at once or if it persists.
pub(crate) fn obstacle(job: &dyn Job, journal: &Journal, task: &ClaimGrowth) -> Option<Next> {
    let ClaimGrowth { claim, expansion, .. } = task;
    let Journal { goal, workload, .. } = journal;
    let (name, state) = (claim.name(), expansion.state);
    let recover = match goal.size_request.scope {
        Scope::WholeSet => Command::plugin("recover").arg(workload),
        Scope::Claims(_) => Command::plugin("recover").arg(Target::claim(name)),
    };
    if claim.is_behind() && claim.charge() > claim.request && state.is_error() {
        let message = format!(
            "The lowered request of pvc/{name} was accepted, but the resizer ignores it and still tries {} \
             ({})",
            claim.charge(),
            expansion.in_words()
        );
        let (period, to) = match state {
            ExpansionState::NodeFailed => (KUBELET_LAG, "current".into()),
            _ => (RESIZER_LAG, claim.request.to_string()),
        };
        let rebind = recover.arg(format!("--to={to}")).arg("--allow-restart");
        let stop = Next::fail(
            Note::new(message).suggest("To re-create the claim on the same volume instead", rebind),
        );
        return Some(stop.after(
            period,
            format!("lowered {name}"),
            format!(
                "Kubernetes to act on the lowered request of pvc/{name}, which can take {}",
                time_in_words(period)
            ),
        ));
    }
    let lasting = Expansion { may_pass: false, ..expansion.clone() };
    let cure = lasting.cure().map(|cure| format!(". {cure}")).unwrap_or_default();
    let cause = format!("pvc/{name} has not grown to {}: {}{cure}", claim.request, lasting.in_words());
    let pause = |advice: &str, purpose: &str, command| {
        Halt::Paused(Note::new(format!("{cause}. {advice}")).suggest(purpose, command))
    };
    let mut period = if expansion.from_events || claim.is_behind() { EVENT_LAG } else { Duration::ZERO };
    let halt = match state {
        ExpansionState::NeedsOffline if goal.allow_restart && goal.set_uid.is_some() => {
            // The error stays on the claim until the restarted pod's mount has cleared it.
            period = KUBELET_LAG;
            Halt::Failed(Note::new(format!("{cause}. Restarting its pod did not help")))
        }
        ExpansionState::NeedsOffline if goal.set_uid.is_some() => {
            let consenting = job.command_with_restart(goal, workload);
            pause(
                "The volume grows only while its pod is stopped",
                "To stop the pods, one at a time",
                consenting,
            )
        }
        ExpansionState::NeedsOffline => {
            pause("The volume grows once you stop the pods that use it", "Then", journal.resume_command())
        }

        ExpansionState::Cooldown => pause(
            "Your provider limits how often a disk can change. Kubernetes keeps trying, so do not request \
             another size",
            "Later",
            journal.resume_command(),
        ),
        _ if state.is_error() => Halt::Failed(Note::new(&cause).suggest("To recover", recover)),
        _ => return None,
    };
    if expansion.may_pass && state != ExpansionState::NeedsOffline {
        // The message is no part of the sign, because it can hold a request ID that differs at each try.
        let waiting_for = format!(
            "pvc/{name} ({}). The run ends if that lasts {}",
            expansion.in_words(),
            time_in_words(PATIENCE)
        );
        return Some(Next::Stop(halt).after(
            PATIENCE,
            format!("error {} {}", claim.meta.uid, claim.request),
            waiting_for,
        ));
    }
    Some(if period.is_zero() {
        Next::Stop(halt)
    } else {
        Next::Stop(halt).after(period, cause, format!("pvc/{name}"))
    })
}
