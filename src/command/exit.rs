//! Defines the exit codes, and the errors that end a command before it has a plan.

use crate::client::error::ApiError;
use crate::connect::ConnectError;
use crate::engine::prepare::PrepareError;
use crate::plan::UsageError;
use crate::plan::outcome::{Ending, Outcome};
use crate::render::page::{KubeContext, Page, Stream, Tone};
use crate::text::note::Note;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Exit {
    Done = 0,
    Failed = 1,
    Usage = 2,
    /// The command was refused, and nothing was written.
    Refused = 3,
    Unfinished = 4,
}

impl Exit {
    pub(crate) fn code(self) -> u8 {
        self as u8
    }

    pub(crate) fn after(outcomes: &[Outcome]) -> Self {
        let count =
            |which: fn(&Ending) -> bool| outcomes.iter().filter(|outcome| which(&outcome.ending)).count();
        let refused = count(|ending| matches!(ending, Ending::Refused(_)));
        if refused > 0 && refused == outcomes.len() {
            Self::Refused
        } else if refused > 0 || count(|ending| matches!(ending, Ending::Failed(_))) > 0 {
            // Exit code 3 promises that nothing was written, but the other workloads were changed.
            Self::Failed
        } else if count(|ending| matches!(ending, Ending::Unfinished(_))) > 0 {
            Self::Unfinished
        } else {
            Self::Done
        }
    }
}

#[derive(Debug)]
pub(crate) struct Failure {
    pub exit: Exit,
    pub note: Note,
}

impl Failure {
    pub(crate) fn new(exit: Exit, message: impl ToString) -> Self {
        Self { exit, note: Note::new(message.to_string()) }
    }

    pub(crate) fn warned() -> Self {
        Self::new(Exit::Failed, "the server sent a warning, and --warnings-as-errors is set")
    }

    pub(crate) fn print(&self, place: &KubeContext) -> Exit {
        let mut page = Page::on(Stream::Stderr);
        page.note(Tone::Bad, "error", &self.note, place, "");
        Stream::Stderr.print(page.text());
        self.exit
    }
}

impl From<anyhow::Error> for Failure {
    fn from(error: anyhow::Error) -> Self {
        Self::new(Exit::Failed, format!("{error:#}"))
    }
}

impl From<ApiError> for Failure {
    fn from(error: ApiError) -> Self {
        Self::new(Exit::Failed, error)
    }
}

impl From<UsageError> for Failure {
    fn from(error: UsageError) -> Self {
        Self::new(Exit::Usage, error)
    }
}

impl From<ConnectError> for Failure {
    fn from(error: ConnectError) -> Self {
        Self::new(Exit::Usage, error)
    }
}

impl From<PrepareError> for Failure {
    fn from(error: PrepareError) -> Self {
        match error {
            PrepareError::Api(error) => error.into(),
            PrepareError::Usage(error) => error.into(),
        }
    }
}
