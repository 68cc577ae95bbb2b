//! The pure heart of a run: from a snapshot and a journal to the next thing to do.
//!
//! A first run and a resumed one are the same code, because nothing is remembered here.

mod claims;
mod drift;
mod rollout;
mod swap;

use std::time::Duration;

pub use drift::drift;

use super::step::Step;
use crate::model::journal::{Journal, Progress};
use crate::model::marks;
use crate::model::note::Note;
use crate::model::snapshot::Snapshot;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Course {
    /// Towards the goal.
    Onward,
    /// To the nearest safe point, which after a deletion lies ahead.
    Unwind,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Next {
    /// These may run at the same time.
    Do(Vec<Step>),
    Record(Box<Progress>),
    /// Until the snapshot changes. The text completes "waiting for".
    Wait(String),
    /// `then`, once the same `sign` has been seen for `period`.
    Once {
        sign: String,
        period: Duration,
        waiting_for: String,
        then: Box<Next>,
    },
    Stop(Halt),
    /// The goal is verified or, when unwinding, a safe point is reached.
    Done,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Halt {
    /// Going on is pointless, so the journal is closed at the safe point.
    Failed(Note),
    /// It can go on later, so the journal stays.
    Paused(Note),
}

impl Next {
    fn step(step: Step) -> Self {
        Self::Do(vec![step])
    }

    fn record(journal: &Journal, change: impl FnOnce(&mut Progress)) -> Self {
        let mut progress = journal.progress.clone();
        change(&mut progress);
        Self::Record(Box::new(progress))
    }

    fn all(steps: impl IntoIterator<Item = Step>) -> Option<Self> {
        Some(steps.into_iter().collect::<Vec<_>>()).filter(|steps| !steps.is_empty()).map(Self::Do)
    }

    fn after(self, period: Duration, sign: String, waiting_for: impl Into<String>) -> Self {
        Self::Once { sign, period, waiting_for: waiting_for.into(), then: Box::new(self) }
    }
}

pub fn next(snapshot: &Snapshot, journal: &Journal, course: Course) -> Next {
    if let Some(next) = swap::conclude(snapshot, journal, course) {
        return next;
    }
    if course == Course::Unwind {
        return tidy(snapshot, journal).unwrap_or(Next::Done);
    }
    if let Some(change) = drift(snapshot, journal) {
        return Next::Stop(Halt::Failed(change));
    }
    claims::grow(snapshot, journal)
        .or_else(|| tidy(snapshot, journal))
        .or_else(|| swap::approach(snapshot, journal))
        .unwrap_or(Next::Done)
}

/// Whether the StatefulSet may be absent. No timeout, abort or signal ends the run then.
pub fn is_committed(snapshot: &Snapshot, journal: &Journal) -> bool {
    journal.progress.swap.as_ref().is_some_and(|swap| {
        swap.blueprint.is_some()
            && snapshot.set_for(&journal.workload).is_none_or(|set| set.meta.uid == swap.uid)
    })
}

/// Removes wake annotations, including those of an operation that this one replaced.
fn tidy(snapshot: &Snapshot, journal: &Journal) -> Option<Next> {
    let set = snapshot.set_for(&journal.workload);
    let woken = snapshot.pods.values().filter(|pod| pod.meta.annotation(marks::WAKE).is_some());
    let ours = woken.filter(|pod| {
        set.is_some_and(|set| set.ordinal_of(pod.name()).is_some())
            || journal.goal.claims.iter().any(|claim| pod.names(&claim.name))
    });
    Next::all(ours.filter(|_| !journal.progress.cannot_wake).map(|pod| Step::Unwake { pod: pod.meta.seen() }))
}

#[cfg(test)]
mod tests;
