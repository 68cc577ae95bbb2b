//! Growing claims: those that go first one at a time, then the rest together.

use std::collections::BTreeMap;
use std::time::Duration;

use super::{Halt, Next};
use crate::execute::step::Step;
use crate::model::claim::Claim;
use crate::model::expansion::{Expansion, State, diagnose};
use crate::model::journal::{Action, ClaimGoal, Journal};
use crate::model::marks;
use crate::model::note::{Note, counted};
use crate::model::snapshot::Snapshot;

/// An event can outlive the attempt that it is about by a moment.
const EVENT_LAG: Duration = Duration::from_secs(2);

struct Task<'a> {
    wanted: &'a ClaimGoal,
    claim: &'a Claim,
    expansion: Expansion,
}

impl<'a> Task<'a> {
    fn of(snapshot: &'a Snapshot, wanted: &'a ClaimGoal) -> Option<Self> {
        let claim = snapshot.claims.get(&wanted.name).filter(|claim| !claim.meta.terminating)?;
        Some(Self { wanted, claim, expansion: diagnose(snapshot, claim) })
    }

    fn is_requested(&self) -> bool {
        self.claim.request == self.wanted.change.to
    }

    fn is_done(&self) -> bool {
        let state = self.expansion.state;
        match self.is_requested() {
            true => state.is_at_rest() || state == State::Unbound,
            // A new replica's driver may have rounded it up past the goal.
            false => state == State::Complete && self.claim.capacity >= self.wanted.change.to,
        }
    }
}

/// `None` once every claim has got as far as it can.
pub fn grow(snapshot: &Snapshot, journal: &Journal) -> Option<Next> {
    let tasks: Vec<Task> =
        journal.goal.active_claims().filter_map(|wanted| Task::of(snapshot, wanted)).collect();
    let open: Vec<&Task> = tasks.iter().filter(|task| !task.is_done()).collect();
    let requested = || open.iter().copied().filter(|task| task.is_requested());
    if let Some(next) = wake(snapshot, journal, requested()) {
        return Some(next);
    }
    if let Some(next) = requested().find_map(|task| obstacle(journal, task)) {
        return Some(next);
    }
    let turn = match leaders(snapshot, &tasks).find(|leader| !leader.is_done()) {
        Some(leader) => vec![leader],
        None => open,
    };
    let unrequested = turn.iter().filter(|task| task.claim.bound && !task.is_requested());
    let requests = unrequested
        .map(|task| Step::SetRequest { claim: task.claim.meta.seen(), size: task.wanted.change.to });
    Next::all(requests).or_else(|| {
        let (first, rest) = turn.split_first()?;
        let more = if rest.is_empty() {
            String::new()
        } else {
            format!(" and {}", counted(rest.len(), "other claim"))
        };
        Some(Next::Wait(format!("pvc/{}{more} ({})", first.claim.name(), first.expansion.in_words())))
    })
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
        for pod in snapshot.pods.values().filter(|pod| pod.grows(claim.name())) {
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

fn obstacle(journal: &Journal, task: &Task) -> Option<Next> {
    let Task { claim, expansion, .. } = task;
    let size = claim.allocated.filter(|_| claim.is_behind()).unwrap_or(claim.request);
    let cause = format!("pvc/{} has not grown to {size}: {}", claim.name(), expansion.in_words());
    let pause = |advice: &str, purpose: &str| {
        Halt::Paused(Note::new(format!("{cause}. {advice}")).suggest(purpose, journal.resume_command()))
    };
    let halt = match expansion.state {
        State::NeedsOffline => pause("It grows once no pod uses it", "Then"),
        State::NeedsOnline => pause("It grows once a running pod uses it", "Then"),
        State::Cooldown => {
            pause("Kubernetes keeps trying, and a new size would only spend another change", "Later")
        }
        state if state.is_failure() => Halt::Failed(Note::new(&cause)),
        _ => return None,
    };
    let stop = Next::Stop(halt);
    Some(match expansion.from_events || claim.is_behind() {
        true => stop.after(EVENT_LAG, cause, format!("pvc/{}", claim.name())),
        false => stop,
    })
}
