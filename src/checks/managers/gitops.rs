//! Checks for Argo CD and Flux. A sync can create a StatefulSet or a claim again while the run has deleted
//! it, and a sync with force deletes an object that it cannot change back.

use super::deployer::GitOps;
use super::sync_state::SyncState;
use crate::checks::input::CheckInput;
use crate::checks::lookups::Lookup;
use crate::k8s::argo;
use crate::k8s::json::Json;
use crate::k8s::meta::Meta;
use crate::plan::Plan;
use crate::plan::consents::ignore_flag;
use crate::plan::reason::Reason;
use crate::text::note::{Command, Note};

const FORCE: &str = "with force, and so deletes and re-creates an object that it cannot change back. Its next sync \
     would do that, unless the source has the same change";

/// An object that a GitOps tool deploys, and that the plan changes.
pub(super) struct Deployed<'a> {
    pub input: &'a CheckInput<'a>,
    pub tool: &'a GitOps,
    pub object: &'a Meta,
    /// The object in a message, such as `pvc/files`.
    pub what: &'a str,
    /// What the source must have afterwards, such as `20Gi`. It is `None` if the source stays right.
    pub commit: Option<&'a str>,
}

impl Deployed<'_> {
    pub(super) fn check_set(&self, plan: &mut Plan) {
        let Self { input, tool, .. } = *self;
        let commit = self.commit.unwrap_or_default();
        if input.ignores(tool.name()) {
            return plan.warnings.push(Note::new(format!(
                "{tool} deploys this set, and --ignore-manager tells this command to go ahead. Put {commit} \
                 in the source that {tool} deploys"
            )));
        }
        let state = SyncState::of(input, tool, &self.object.name);
        if let Some(command) = &state.compare_options {
            let note = Note::new(argo::SERVER_SIDE_DIFF_ADVICE);
            plan.warnings
                .push(note.suggest("If watch mode's admission is on in this namespace", command.clone()));
        }
        let (is_forced, command) = (self.is_forced().unwrap_or(false), input.command_with_template());
        if input.goal.route.is_none() {
            // This warning replaces the planner's, which suggests the same command without the commit.
            plan.warnings.retain(|warning| warning.suggestions.iter().all(|it| it.command != command));
            let note = Note::new(format!(
                "{tool} deploys this set, whose template keeps the old size for new replicas"
            ));
            return plan.warnings.push(self.steps_by_hand(note, &state, is_forced, command));
        }
        let danger = if is_forced {
            Some(format!("{tool} deploys this set {FORCE}"))
        } else if input.will_swap() {
            self.unpaused(&state, "put the old template back while the set is re-created")
        } else {
            None
        };
        if let Some(danger) = danger {
            let mut note = Note::new(danger);
            if !input.is_resumed {
                note = input.suggest_claims_only(note);
            }
            return plan.block(Reason::GitOps, self.steps_by_hand(note, &state, is_forced, command));
        }
        let mut note =
            Note::new(format!("{tool} deploys this set. Commit {commit} before {tool} syncs again"));
        if state.doubt.is_none() {
            note = state.suggest_unpause(note);
        }
        plan.warnings.push(note);
    }

    /// Returns whether the change of the claim may go ahead. The check cannot see whether the source has the
    /// change, so a claim that is deployed with force needs the user's word for that.
    pub(super) fn check_claim(&self, plan: &mut Plan, is_recreated: bool) -> bool {
        let Self { input, tool, what, .. } = *self;
        if input.ignores(tool.name()) {
            return true;
        }
        let is_forced = self.is_forced().unwrap_or_else(|| {
            plan.not_checked.push(format!("whether {tool} replaces {what} by force (it cannot be read)"));
            false
        });
        if !is_forced && !is_recreated {
            return true;
        }
        let state = SyncState::of(input, tool, &self.object.name);
        let danger = if is_forced {
            Some(format!("{tool} deploys {what} {FORCE}"))
        } else {
            self.unpaused(&state, "create it again on an empty volume")
        };
        let Some(danger) = danger else { return true };
        plan.block(Reason::GitOps, self.steps_by_hand(Note::new(danger), &state, is_forced, input.command()));
        false
    }

    /// Says what the tool could do, unless it is paused.
    fn unpaused(&self, state: &SyncState, harm: &str) -> Option<String> {
        let doubt = state.doubt.as_ref()?;
        Some(format!("{} deploys {}, and could {harm}: {doubt}", self.tool, self.what))
    }

    /// Adds the steps with which a person pauses the tool, commits, runs `command`, and unpauses.
    fn steps_by_hand(&self, note: Note, state: &SyncState, is_forced: bool, mut command: Command) -> Note {
        let tool = self.tool;
        if is_forced || !state.is_verifiable {
            command = command.arg(ignore_flag(tool.name()));
        }
        let mut purpose = format!("While {tool} is paused, ");
        if let Some(commit) = self.commit {
            purpose += &format!("commit {commit}, and ");
        }
        if is_forced && matches!(tool, GitOps::Flux(_)) {
            purpose += "once Flux has fetched the commit, ";
        }
        state.suggest_unpause(state.suggest_pause(note).suggest(purpose + "run", command))
    }

    /// Returns `None` if the tool's settings cannot be read.
    fn is_forced(&self) -> Option<bool> {
        let GitOps::Flux(resource) = self.tool else { return Some(argo::is_forced(self.object)) };
        if has_flux_force(self.object) {
            return Some(true);
        }
        Some(self.input.ask(Lookup::Resource(resource.clone()))?.iter().any(|it| it.flag("/spec/force")))
    }
}

pub(super) fn has_flux_force(object: &Meta) -> bool {
    const KEY: &str = "kustomize.toolkit.fluxcd.io/force";
    object.annotation(KEY).or(object.label(KEY)).is_some_and(|value| value.eq_ignore_ascii_case("enabled"))
}
