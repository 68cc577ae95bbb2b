//! What a command proposes to do.

use std::collections::BTreeMap;

use futures::future::BoxFuture;

use crate::client::error::ApiError;
use crate::k8s::target::Workload;
use crate::plan::Plan;
use crate::plan::consents::Consents;
use crate::plan::outcome::{Ending, Outcome};
use crate::plan::reason::Reason;
use crate::text::note::Note;

/// The plans that a command returns for the user's approval.
#[derive(Default)]
pub(crate) struct Proposal {
    pub plans: Vec<Plan>,
    pub consents: Consents,
    /// The work that remains for each workload whose plan does less than was asked.
    pub left_for_later: BTreeMap<Workload, Note>,
    /// The plans stop pods although `--allow-restart` was not given, so the prompt must ask for that too.
    pub asks_for_restart: bool,
    /// Reads what the user is told last, once the plans have run.
    pub last_word: Option<BoxFuture<'static, Result<Note, ApiError>>>,
}

impl Proposal {
    /// Adds the user's consents to every command that the plans suggest.
    pub(super) fn repeat_consents(&mut self) {
        // A user who resumes has not typed the consent that the journal holds.
        if let [plan] = &self.plans[..] {
            self.consents.allow_restart |= plan.goal().is_some_and(|goal| goal.allow_restart);
        }
        // The workaround for a pod that cannot be stopped is to leave `--allow-restart` out.
        let without_restart = Consents { allow_restart: false, ..self.consents.clone() };
        for plan in &mut self.plans {
            for blocker in &mut plan.blockers {
                let consents =
                    if blocker.reason == Reason::CannotStopPod { &without_restart } else { &self.consents };
                consents.repeat_in(&mut blocker.note);
            }
            for warning in &mut plan.warnings {
                self.consents.repeat_in(warning);
            }
        }
    }

    /// Adds to the outcome what was known before the run.
    pub(super) fn complete(&mut self, outcome: &mut Outcome) {
        if outcome.ending == Ending::Done {
            for plan in self.plans.iter().filter(|plan| plan.workload == outcome.workload) {
                outcome.advice.extend(plan.reminders.clone());
            }
            if let Some(rest) = self.left_for_later.remove(&outcome.workload) {
                outcome.ending = Ending::Unfinished(rest);
            }
        }
        if let Ending::Refused(note) | Ending::Unfinished(note) | Ending::Failed(note) = &mut outcome.ending {
            self.consents.repeat_in(note);
        }
    }
}
