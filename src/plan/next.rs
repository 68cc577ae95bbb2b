//! The decisions that a state machine can make about its next step.

use std::time::Duration;

use serde_json::Value;

use super::step::{Edit, Step};
use crate::journal::Journal;
use crate::journal::progress::Progress;
use crate::k8s::meta::Meta;
use crate::text::note::Note;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Direction {
    /// The run moves towards the goal.
    Forward,
    /// The run moves to the nearest safe point. After a deletion, that means going forward.
    ToSafePoint,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Next {
    /// Runs these steps, possibly at the same time.
    Do(Vec<Step>),
    Record(Box<Progress>),
    /// Waits until the cluster state changes. The text completes the phrase "waiting for".
    Wait(String),
    /// Waits for work that is known to go on, so the time does not count towards the timeout.
    Follow(String),
    /// Continues with `then` once the same `sign` has been seen for `period`.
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

impl Next {
    pub(crate) fn step(step: Step) -> Self {
        Self::Do(vec![step])
    }

    pub(crate) fn edit(edit: Edit, object: &Meta, patch: Value) -> Self {
        Self::step(Step::edit(edit, object, patch))
    }

    pub(crate) fn fail(why: impl Into<Note>) -> Self {
        Self::Stop(Halt::Failed(why.into()))
    }

    /// Returns how long this decision must stay the same before the engine acts on it.
    pub(crate) fn patience(&self) -> Duration {
        if let Self::Once { period, .. } = self { *period } else { Duration::ZERO }
    }

    pub(crate) fn record(journal: &Journal, change: impl FnOnce(&mut Progress)) -> Self {
        let mut progress = journal.progress.clone();
        change(&mut progress);
        Self::Record(Box::new(progress))
    }

    pub(crate) fn all(steps: impl IntoIterator<Item = Step>) -> Option<Self> {
        let steps = Vec::from_iter(steps);
        if steps.is_empty() { None } else { Some(Self::Do(steps)) }
    }

    pub(crate) fn after(self, period: Duration, sign: String, waiting_for: impl Into<String>) -> Self {
        Self::Once { sign, period, waiting_for: waiting_for.into(), then: Box::new(self) }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Halt {
    /// Continuing is pointless, so the journal is closed at the safe point.
    Failed(Note),
    /// The operation can continue later, so the journal is kept.
    Paused(Note),
}

impl Halt {
    /// A failure would discard a copy, which may have taken hours, so a run that has one is only paused.
    pub(crate) fn keeping_work(journal: &Journal, why: Note) -> Self {
        if journal.progress.copying.is_some() { Self::paused(journal, why) } else { Self::Failed(why) }
    }

    pub(crate) fn paused(journal: &Journal, note: Note) -> Self {
        let resume = journal.resume_command();
        Self::Paused(note.suggest("To go on", resume.clone()).suggest("To give up", resume.arg("--abort")))
    }
}
