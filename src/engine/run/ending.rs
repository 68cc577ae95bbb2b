//! Decides when a run gives up, and how it ends.

use tokio::time::Instant;

use super::{LoopControl, Run, StopReason, taken_over};
use crate::client::error::{ApiError, ErrorKind};
use crate::engine::context::FOREVER;
use crate::ops::next_step::{has_absent_object, next_step};
use crate::plan::next::{Direction, Halt, Next};
use crate::plan::outcome::Ending;
use crate::text::note::Note;

impl Run<'_> {
    /// Ends a run that may write nothing more, whatever state the journal is in.
    pub(super) async fn end_without_writing(&self, error: &ApiError) -> Ending {
        let workload = &self.journal.workload;
        if error.kind == ErrorKind::TakenOver {
            return taken_over(error, self.journal.resume_command());
        }
        let mut message =
            format!("Namespace {} is being deleted or is gone, so the run ends here", workload.namespace);
        if let Err(error) = self.sender.drop_holds(&self.journal).await {
            message += &format!(". {}", error.sentence());
        }
        if let Err(error) = self.release_all(self.sender.everywhere).await {
            message += &format!(". The sync is still paused. {}", error.sentence());
        }
        for volume in self.journal.progress.marked_volumes() {
            message += &format!(". pv/{volume} may have been left with the policy Retain");
        }
        Ending::Failed(Note::new(message))
    }

    pub(super) async fn retry_or_fail(&mut self, error: ApiError, must_finish: bool) -> LoopControl {
        if error.ends_the_run() {
            return Err(self.end_without_writing(&error).await);
        }
        if !error.is_retryable() && !must_finish {
            return self.halt(Halt::Failed(Note::new(error.sentence())));
        }
        let pause = self.backoff.after(&error);
        // A conflict or two is routine.
        if self.backoff.failures() > 2 {
            self.context.observer.waiting(&self.journal.workload, &format!("another try ({error})"));
        }
        tokio::time::sleep(pause).await;
        if Instant::now() >= self.deadline() && self.backoff.failures() > 2 {
            return self.time_out(&format!("Timed out: {error}"));
        }
        Ok(())
    }

    pub(super) fn has_absent_object(&self) -> bool {
        has_absent_object(&self.sender.mirror.subscribe().borrow().cluster, &self.journal)
    }

    pub(super) fn deadline(&self) -> Instant {
        match &self.stopping {
            None => self.context.deadline + self.meter.credit + self.credit,
            Some(_) if self.has_absent_object() => Instant::now() + FOREVER,
            Some((_, grace)) => *grace,
        }
    }

    pub(super) fn time_out(&mut self, why: &str) -> LoopControl {
        match &self.stopping {
            None if self.is_open => {
                self.pause(why);
                Ok(())
            }
            // A slow clean-up must not hide why the run has failed.
            Some((StopReason::Halt(Halt::Failed(cause)), _)) => {
                let message =
                    format!("{}. The clean-up is not finished: {why}", cause.message.trim_end_matches('.'));
                Err(Ending::Failed(self.resumable(Note { message, ..cause.clone() })))
            }
            _ => Err(Ending::Unfinished(self.resumable(Note::new(why)))),
        }
    }

    pub(super) fn pause(&mut self, why: &str) {
        self.stop_for(StopReason::Halt(Halt::paused(&self.journal, Note::new(why))));
    }

    pub(super) fn halt(&mut self, halt: Halt) -> LoopControl {
        let (Halt::Failed(note) | Halt::Paused(note)) = &halt;
        if !self.is_open {
            return Err(Ending::Refused(note.clone()));
        }
        let earlier = match &self.stopping {
            None => {
                self.stop_for(StopReason::Halt(halt));
                return Ok(());
            }
            Some((StopReason::Halt(Halt::Failed(earlier)), _)) if earlier != note => {
                format!("{}. Then: ", earlier.message)
            }
            Some(_) => String::new(),
        };
        Err(Ending::Failed(
            self.resumable(Note { message: format!("{earlier}{}", note.message), ..note.clone() }),
        ))
    }

    fn resumable(&self, note: Note) -> Note {
        let resume = self.journal.resume_command();
        if note.suggestions.iter().any(|known| known.command.words.starts_with(&resume.words)) {
            return note;
        }
        note.suggest("The progress is saved in the cluster. To go on", resume)
    }

    /// Whether nothing is left to do. An abort does not wait for the pods, so for an abort that does not count.
    fn is_complete(&self, reason: &StopReason) -> bool {
        let mut journal = self.journal.clone();
        if matches!(reason, StopReason::Abort) {
            journal.progress.returning.clear();
        }
        next_step(self.job, &self.sender.mirror.subscribe().borrow().cluster, &journal, Direction::Forward)
            == Next::Done
    }

    /// Ends the run at a safe point, and either keeps or closes the journal.
    pub(super) async fn finish(&mut self) -> LoopControl {
        if !self.unpause_syncs().await? {
            return Ok(());
        }
        let ending = match &self.stopping {
            None => Ending::Done,
            Some((StopReason::Halt(Halt::Failed(note)), _)) => Ending::Failed(note.clone()),
            // The only way to reach a safe point may have been to complete the operation.
            Some((reason, _)) if self.is_complete(reason) => Ending::Done,
            Some((StopReason::Abort, _)) => Ending::Aborted,
            Some((StopReason::Halt(Halt::Paused(note)), _)) => Ending::Unfinished(note.clone()),
        };
        let stored = match ending {
            Ending::Unfinished(_) => self.save().await,
            _ => self.store.close(&self.journal).await.map(|was_removed| self.is_closed |= was_removed),
        };
        match stored {
            Ok(()) => Err(ending),
            Err(error) if error.is_retryable() || error.ends_the_run() => {
                self.retry_or_fail(error, false).await
            }
            Err(error) => Err(Ending::Failed(self.resumable(Note::new(error.sentence())))),
        }
    }
}
