//! Bringing claims to their sizes: those that go first one at a time, then the rest together,
//! and last those that need their pod stopped.

use std::collections::BTreeMap;
use std::time::Duration;

use super::{Halt, Next, outage};
use crate::execute::step::{Edit, Step};
use crate::model::claim::Claim;
use crate::model::expansion::{Expansion, State, diagnose};
use crate::model::journal::outage::Outage;
use crate::model::journal::{Action, ClaimGoal, Goal, Journal};
use crate::model::note::{Command, Note, counted};
use crate::model::pod::Pod;
use crate::model::snapshot::Snapshot;
use crate::model::target::Target;
use crate::model::wish::Scope;
use crate::model::{marks, writes};

/// An event can outlive the attempt that it is about by a moment.
const EVENT_LAG: Duration = Duration::from_secs(2);
/// A resizer takes up a changed request as soon as its present call, of at most 10 s, has ended.
const RESIZER_LAG: Duration = Duration::from_secs(15);
/// After a failure on the node, it does so at the kubelet's next try, which backs off to 2 min 2 s.
const KUBELET_LAG: Duration = Duration::from_secs(150);

pub struct Task<'a> {
    pub claim: &'a Claim,
    pub expansion: Expansion,
    wanted: &'a ClaimGoal,
    /// Its claim is still to be re-created.
    needs_rebind: bool,
}

impl<'a> Task<'a> {
    pub fn of(snapshot: &'a Snapshot, journal: &Journal, wanted: &'a ClaimGoal) -> Option<Self> {
        let claim = snapshot.claims.get(&wanted.name).filter(|claim| !claim.meta.terminating)?;
        let needs_rebind = matches!(wanted.action, Action::Rebind { .. })
            && !journal.progress.rebound.contains_key(&wanted.name);
        Some(Self { wanted, claim, expansion: diagnose(snapshot, claim), needs_rebind })
    }

    /// The backend has managed the size that it was failing at, so that is followed to its end.
    fn is_overtaken(&self) -> bool {
        let is_recovering = self.needs_rebind
            || (self.wanted.action == Action::Lower && self.claim.request > self.wanted.change.to);
        is_recovering
            && (self.expansion.state.is_at_rest() || self.expansion.state == State::GrowingFilesystem)
    }

    fn is_requested(&self) -> bool {
        self.is_overtaken() || (!self.needs_rebind && self.claim.request == self.wanted.change.to)
    }

    pub fn is_done(&self) -> bool {
        let state = self.expansion.state;
        match self.is_requested() {
            true => state.is_at_rest() || state == State::Unbound,
            // A new replica's driver may have rounded it up past the goal.
            false => state == State::Complete && self.claim.capacity >= self.wanted.change.to,
        }
    }

    pub fn request(&self) -> Option<Step> {
        let (size, object) = (self.wanted.change.to, self.claim.meta.seen());
        let is_due = self.claim.bound && !self.is_requested() && !self.needs_rebind;
        is_due.then(|| Step::Edit { edit: Edit::Request(size), object, patch: writes::request(size) })
    }

    /// The pod to stop, with consent, because the driver is known to expand only offline.
    fn offline_pod(&self, snapshot: &'a Snapshot, journal: &Journal) -> Option<&'a Pod> {
        let Journal { goal, progress, .. } = journal;
        let is_offline = match self.is_requested() {
            true => self.expansion.state == State::NeedsOffline,
            false => self.claim.class.as_ref().is_some_and(|class| progress.offline_classes.contains(class)),
        };
        let is_allowed =
            goal.allow_restart && goal.set_uid.is_some() && !self.needs_rebind && self.claim.bound;
        let pod =
            snapshot.users(self.claim.name()).find(|pod| !pod.ended).filter(|_| is_offline && is_allowed)?;
        (!progress.restarted.contains(&format!("{}/{}", pod.name(), self.claim.name()))).then_some(pod)
    }
}

/// `None` once every claim has got as far as it can.
pub fn advance(snapshot: &Snapshot, journal: &Journal) -> Option<Next> {
    let tasks: Vec<Task> =
        journal.goal.active_claims().filter_map(|wanted| Task::of(snapshot, journal, wanted)).collect();
    let open: Vec<&Task> = tasks.iter().filter(|task| !task.is_done()).collect();
    let is_offline = |task: &Task| task.offline_pod(snapshot, journal).is_some();
    let running = || open.iter().copied().filter(|task| task.is_requested() && !is_offline(task));
    if let Some(next) = wake(snapshot, journal, running()) {
        return Some(next);
    }
    let turn = match leaders(snapshot, &tasks).find(|leader| !leader.is_done()) {
        Some(leader) => vec![leader],
        None => open.clone(),
    };
    let (stopping, online): (Vec<&Task>, Vec<&Task>) =
        turn.into_iter().partition(|task| task.needs_rebind && !task.is_overtaken() || is_offline(task));
    let obstacle = running().filter_map(|task| obstacle(journal, task)).min_by_key(Next::patience);
    // An obstacle that may yet pass holds up no other claim's request.
    let requests = Next::all(online.iter().filter_map(|task| task.request()));
    let is_certain = obstacle.as_ref().is_some_and(|next| next.patience() <= EVENT_LAG);
    let (sooner, later) = if is_certain { (obstacle, None) } else { (None, obstacle) };
    sooner
        .or_else(|| outage::await_return(snapshot, journal))
        .or(requests)
        .or(later)
        .or_else(|| wait(&online))
        .or_else(|| stopping.first().map(|task| stop_for(snapshot, journal, task, &open)))
}

fn wait(tasks: &[&Task]) -> Option<Next> {
    let (first, rest) = tasks.split_first()?;
    let more =
        if rest.is_empty() { String::new() } else { format!(" and {}", counted(rest.len(), "other claim")) };
    Some(Next::Wait(format!("pvc/{}{more} ({})", first.claim.name(), first.expansion.in_words())))
}

/// Begins an outage for `task`, and for the other claims of its pod that need one.
fn stop_for(snapshot: &Snapshot, journal: &Journal, task: &Task, open: &[&Task]) -> Next {
    let name = task.claim.name();
    if task.needs_rebind {
        if snapshot.volume_of(task.claim).is_none() {
            return Next::fail(format!(
                "The volume of pvc/{name} is missing, or you may not list PersistentVolumes"
            ));
        }
        let is_due = |claim: &Claim| {
            open.iter().any(|t| t.claim.name() == claim.name() && t.needs_rebind && !t.is_overtaken())
        };
        return outage::begin(snapshot, journal, name, |pod| {
            Outage::to_rebind(snapshot, &journal.goal, task.claim, pod, is_due)
        });
    }
    if let Some(class) =
        task.claim.class.as_ref().filter(|class| !journal.progress.offline_classes.contains(*class))
    {
        return Next::record(journal, |progress| progress.offline_classes.extend([class.clone()]));
    }
    let pod_of = |task: &Task| task.offline_pod(snapshot, journal).map(|pod| pod.meta.uid.clone());
    let grows =
        open.iter().filter(|other| pod_of(other) == pod_of(task)).map(|other| other.claim.meta.name.clone());
    outage::begin(snapshot, journal, name, |pod| Outage { pod, rebinds: Vec::new(), grows: grows.collect() })
}

/// The claims that grow alone. If the planned ones proved nothing about the node's part, because
/// their pods went away, a mounted one joins them.
fn leaders<'a>(snapshot: &Snapshot, tasks: &'a [Task<'a>]) -> impl Iterator<Item = &'a Task<'a>> {
    let planned = || tasks.iter().filter(|task| task.wanted.action == Action::GrowFirst);
    let is_proved =
        planned().next().is_some() && planned().all(|task| task.expansion.state == State::Complete);
    let mut mounted =
        tasks.iter().filter(|t| t.wanted.action == Action::Grow && snapshot.grower(t.claim.name()).is_some());
    planned().chain(if is_proved { None } else { mounted.next() })
}

/// The kubelet does not watch claims, and otherwise notices only at its next sync, 60 to 90 s on.
fn wake<'a>(
    snapshot: &Snapshot,
    journal: &Journal,
    tasks: impl Iterator<Item = &'a Task<'a>>,
) -> Option<Next> {
    if journal.progress.cannot_wake {
        return None;
    }
    let mut pending: BTreeMap<&str, Vec<String>> = BTreeMap::new();
    for Task { claim, .. } in tasks.filter(|task| task.expansion.state == State::GrowingFilesystem) {
        for pod in snapshot.users(claim.name()).filter(|pod| pod.grows(claim.name())) {
            let size = claim.allocated.unwrap_or(claim.request);
            pending.entry(pod.name()).or_default().push(format!("{}={size}", claim.name()));
        }
    }
    Next::all(pending.into_iter().filter_map(|(name, reasons)| {
        let pod = snapshot.pods.get(name)?;
        let told: Vec<&str> = pod.meta.annotation(marks::WAKE).unwrap_or_default().split(',').collect();
        let is_news = reasons.iter().any(|reason| !told.contains(&reason.as_str()));
        is_news.then(|| Step::Wake { pod: pod.meta.seen(), token: reasons.join(",") })
    }))
}

/// What ends the run, at once or if it lasts, for a claim whose request has been made.
pub fn obstacle(journal: &Journal, task: &Task) -> Option<Next> {
    let Task { claim, expansion, .. } = task;
    let Journal { goal, workload, .. } = journal;
    let (name, state) = (claim.name(), expansion.state);
    let recover = match goal.wish.scope {
        Scope::WholeSet => Command::plugin("recover").arg(workload),
        Scope::Claims(_) => Command::plugin("recover").arg(Target::claim(name)),
    };
    if claim.is_behind() && claim.charge() > claim.request && state.is_failure() {
        let message = format!(
            "The lowered request of pvc/{name} was accepted, but is being ignored: it is still tried at {}, and {}",
            claim.charge(),
            expansion.in_words()
        );
        let (period, to) = match state {
            State::NodeFailed => (KUBELET_LAG, "current".into()),
            _ => (RESIZER_LAG, claim.request.to_string()),
        };
        let rebind = recover.arg(format!("--to={to}")).arg("--allow-restart");
        let stop =
            Next::Stop(Halt::Failed(Note::new(message).suggest("To rebind the claim instead", rebind)));
        return Some(stop.after(
            period,
            format!("lowered {name}"),
            format!("the resizer to take up the new request of pvc/{name}"),
        ));
    }
    let cause = format!("pvc/{name} has not grown to {}: {}", claim.request, expansion.in_words());
    let pause = |advice: &str, purpose: &str, command| {
        Halt::Paused(Note::new(format!("{cause}. {advice}")).suggest(purpose, command))
    };
    let mut period = if expansion.from_events || claim.is_behind() { EVENT_LAG } else { Duration::ZERO };
    let halt = match state {
        State::NeedsOffline if goal.allow_restart && goal.set_uid.is_some() => {
            // The error stays on the claim until the restarted pod's mount has cleared it.
            period = KUBELET_LAG;
            Halt::Failed(Note::new(format!("{cause}. Restarting its pod did not help")))
        }
        State::NeedsOffline if goal.set_uid.is_some() => {
            let consenting = Goal { allow_restart: true, ..goal.clone() }.command(workload);
            pause("It grows only while its pod is stopped", "To stop the pods, one at a time", consenting)
        }
        State::NeedsOffline => {
            pause("It grows once you stop the pods that use it", "Then", journal.resume_command())
        }
        State::NeedsOnline => pause("It grows once a running pod uses it", "Then", journal.resume_command()),
        State::Cooldown => pause(
            "Kubernetes keeps trying, and a new size would only spend another change",
            "Later",
            journal.resume_command(),
        ),
        _ if state.is_failure() => Halt::Failed(Note::new(&cause).suggest("To recover", recover)),
        _ => return None,
    };
    Some(if period.is_zero() {
        Next::Stop(halt)
    } else {
        Next::Stop(halt).after(period, cause, format!("pvc/{name}"))
    })
}
