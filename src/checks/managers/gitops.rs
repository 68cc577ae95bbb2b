//! Checks for Argo CD and Flux. A sync can create a StatefulSet or a claim again while the run has deleted
//! it, and a sync with force deletes an object that it cannot change back.

use super::deployer::{Deployer, GitOps};
use super::sync_state::SyncState;
use crate::checks::input::CheckInput;
use crate::checks::lookups::Lookup;
use crate::journal::pause::SyncResource;
use crate::k8s::argo;
use crate::k8s::flux::{self, FluxResource};
use crate::k8s::meta::Meta;
use crate::ops::pause;
use crate::plan::consents::ignore_flag;
use crate::plan::reason::Reason;
use crate::plan::{Plan, Work};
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
            return plan.warn(format!(
                "{tool} deploys this set, and --ignore-manager tells this command to go ahead. Put {commit} \
                 in the source that {tool} deploys"
            ));
        }
        let state = SyncState::of(input, tool, &self.object.name);
        if let Some(command) = &state.compare_options {
            let note = Note::new(argo::SERVER_SIDE_DIFF_ADVICE);
            plan.warn(note.suggest("If watch mode's admission is on in this namespace", command.clone()));
        }
        let (is_forced, command) = (self.is_forced().unwrap_or(false), input.command_with_template());
        if input.goal.route.is_none() {
            // This warning replaces the planner's, which suggests the same command without the commit.
            plan.warnings.retain(|warning| warning.suggestions.iter().all(|it| it.command != command));
            let note = Note::new(format!(
                "{tool} deploys this set, whose template keeps the old size for new replicas"
            ));
            return plan.warn(if is_forced || state.pausable.is_none() {
                self.steps_by_hand(note, &state, is_forced, command)
            } else {
                note.suggest(format!("To change the template, commit {commit}, and run"), command)
            });
        }
        let danger = if is_forced {
            Some(format!("{tool} deploys this set {FORCE}"))
        } else if input.will_swap() {
            self.pause(plan, &state, "put the old template back while the set is re-created")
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
        if state.is_paused_by_hand {
            let note =
                Note::new(format!("{tool} deploys this set. Commit {commit} before {tool} syncs again"));
            plan.warn(state.suggest_unpause(note));
        } else if !plan.is_from_source {
            plan.warn(format!(
                "{tool} deploys this set. Commit {commit}, unless you have done so, or its syncs fail"
            ));
        }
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
            self.pause(plan, &state, "create it again on an empty volume")
        };
        let Some(danger) = danger else { return true };
        plan.block(Reason::GitOps, self.steps_by_hand(Note::new(danger), &state, is_forced, input.command()));
        false
    }

    /// A sync before the rename would prune the old claim if the source has the new name, and a sync after it
    /// would create the old claim again if not. So the commit must be made during a person's pause.
    pub(super) fn check_renamed_claim(&self, plan: &mut Plan) {
        let Self { input, tool, what, .. } = *self;
        let state = SyncState::of(input, tool, &self.object.name);
        if input.ignores(tool.name()) || state.is_dropped {
            return self.pause_if_possible(plan);
        }
        let Some(doubt) = &state.doubt else {
            let commit = self.commit.unwrap_or_default();
            let note = Note::new(format!("{tool} deploys {what}. Commit {commit} before {tool} syncs again"));
            return plan.remind(state.suggest_unpause(note));
        };
        let note = Note::new(format!(
            "{tool} deploys {what}, and would create it again on an empty volume: {doubt}. Do not commit the \
             new name before the pause, or the claim is pruned with its data"
        ));
        plan.block(Reason::GitOps, self.around_commit(note, &state, false, input.command()));
    }

    /// Pauses the tool if the run can, for a claim that the tool could do no harm by creating again.
    pub(super) fn pause_if_possible(&self, plan: &mut Plan) {
        if !self.input.ignores(self.tool.name()) {
            self.pause(plan, &SyncState::of(self.input, self.tool, &self.object.name), "");
        }
    }

    /// Adds a pause to the plan, unless a person has made one. Returns the danger if neither is so.
    fn pause(&self, plan: &mut Plan, state: &SyncState, harm: &str) -> Option<String> {
        let mut refusal = String::new();
        if let Some(sync) = &state.pausable
            && !state.is_paused_by_hand
        {
            if plan.goal().is_some_and(|goal| goal.pauses.contains(sync)) {
                return None;
            }
            // The goal of an operation that has begun does not change.
            if let Work::Start(goal) = &mut plan.work {
                let answer = self.input.ask(Lookup::Patch(sync.into()));
                if let Some([why, ..]) = answer {
                    refusal = format!(". This command cannot pause it: {}", why.as_str().unwrap_or_default());
                } else {
                    goal.pauses.insert(sync.clone());
                    pause::announce(plan, sync);
                    if answer.is_none() {
                        plan.not_checked
                            .push(format!("whether you may pause {sync} (the server was not asked)"));
                    }
                    return None;
                }
            }
        }
        let doubt = state.doubt.as_ref()?;
        Some(format!("{} deploys {}, and could {harm}: {doubt}{refusal}", self.tool, self.what))
    }

    /// Adds the steps with which a person pauses the tool, commits, runs `command`, and unpauses.
    fn steps_by_hand(&self, note: Note, state: &SyncState, is_forced: bool, command: Command) -> Note {
        // Once the ApplicationSet leaves a pause alone, a new run can make the pause itself.
        if let Some(preserve) = &state.preserve
            && !is_forced
            && !self.input.is_resumed
        {
            return note
                .suggest("To keep the ApplicationSet from undoing a pause", preserve.clone())
                .suggest("Then run", command);
        }
        self.around_commit(note, state, is_forced, command)
    }

    fn around_commit(&self, note: Note, state: &SyncState, is_forced: bool, mut command: Command) -> Note {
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
        let GitOps::Flux(sync) = self.tool else { return Some(argo::is_forced(self.object)) };
        if flux::is_forced(self.object) {
            return Some(true);
        }
        Some(
            self.input
                .ask(Lookup::Resource(sync.into()))?
                .iter()
                .any(|found| FluxResource(found).forces_all()),
        )
    }
}

/// Anyone who can write a ConfigMap can name any resource in a journal. So a resumed run pauses only one that
/// deploys the workload, or that shows itself that it is paused for the workload.
pub(super) fn drop_unproved_pauses(plan: &mut Plan, input: &CheckInput) {
    let Work::Resume(journal) = &mut plan.work else { return };
    let claims = input.goal.claims.iter().filter_map(|wanted| input.cluster.claims.get(&wanted.name));
    let objects = input.set.map(|set| (set.name(), &set.raw)).into_iter();
    let objects = Vec::from_iter(objects.chain(claims.map(|claim| (claim.name(), &claim.raw))));
    let deploys = |sync: &SyncResource, (name, raw): &(&str, &serde_json::Value)| match Deployer::of(
        input.namespace(),
        raw,
    ) {
        Some(Deployer::GitOps(tool)) => SyncState::of(input, &tool, name).pausable.as_ref() == Some(sync),
        _ => false,
    };
    journal.goal.pauses.retain(|sync| {
        // One that cannot be read stays, so that the run says that it cannot unpause it.
        let Some(found) = input.ask(Lookup::Resource(sync.into())) else { return true };
        found.iter().any(|resource| pause::is_paused_for(resource, input.workload))
            || objects.iter().any(|object| deploys(sync, object))
    });
}
