//! Finds out whether Argo CD or Flux is paused, and how a person pauses it.

use serde_json::json;

use super::deployer::{APPLICATION, GitOps};
use crate::checks::input::CheckInput;
use crate::checks::lookups::{CustomKind, CustomResource, Lookup};
use crate::k8s::argo::{self, Application, ApplicationSet, SKIP_RECONCILE, SyncStage};
use crate::k8s::json::Json;
use crate::text::note::{Command, Note};

const APPLICATION_SET: CustomKind = CustomKind::new("ApplicationSet", "applicationsets", "argoproj.io");

#[derive(Default)]
pub(super) struct SyncState {
    /// The reason why the tool does not count as paused.
    pub doubt: Option<String>,
    /// This is true if the check can see a pause. Otherwise the user has to confirm it with
    /// `--ignore-manager`.
    pub is_verifiable: bool,
    /// The command that keeps an ApplicationSet from undoing a pause.
    pub preserve: Option<Command>,
    pub pause: Option<Command>,
    pub unpause: Option<Command>,
    /// The command that keeps Argo CD's server-side diff from hiding a size.
    pub compare_options: Option<Command>,
}

impl SyncState {
    /// `object` is the name of a StatefulSet or claim that the tool deploys.
    pub(super) fn of(input: &CheckInput, tool: &GitOps, object: &str) -> Self {
        match tool {
            GitOps::Argo(application) => of_argo(input, application, object),
            GitOps::Flux(resource) => of_flux(input, resource),
        }
    }

    /// Adds the commands that pause the tool by hand, unless it is paused.
    pub(super) fn suggest_pause(&self, mut note: Note) -> Note {
        if self.doubt.is_none() {
            return note;
        }
        if let Some(preserve) = &self.preserve {
            note = note.suggest("To keep the ApplicationSet from undoing the pause", preserve.clone());
        }
        if let Some(pause) = &self.pause {
            note = note.suggest("First pause the sync", pause.clone());
        }
        note
    }

    pub(super) fn suggest_unpause(&self, note: Note) -> Note {
        match &self.unpause {
            Some(unpause) => note.suggest("Then unpause it", unpause.clone()),
            None => note,
        }
    }
}

fn of_flux(input: &CheckInput, resource: &CustomResource) -> SyncState {
    // A parent Kustomization undoes what kubectl's own field managers write.
    let suspend = |on: bool| {
        resource.patch(&json!({"spec": {"suspend": on}})).arg("--field-manager=flux-client-side-apply")
    };
    let mut state =
        SyncState { pause: Some(suspend(true)), unpause: Some(suspend(false)), ..SyncState::default() };
    let Some(found) = input.ask(Lookup::Resource(resource.clone())) else {
        state.doubt = Some("you may not read whether the sync is suspended".into());
        return state;
    };
    let Some(found) = found.first() else { return elsewhere(resource) };
    state.is_verifiable = true;
    if !found.flag("/spec/suspend") {
        state.doubt = Some("the sync is not suspended".into());
    }
    state
}

fn of_argo(input: &CheckInput, wanted: &CustomResource, object: &str) -> SyncState {
    let usual = APPLICATION.named(wanted.namespace.as_deref().unwrap_or("argocd"), &wanted.name);
    let in_usual_place = || input.ask(Lookup::Resource(usual.clone())).filter(|found| !found.is_empty());
    let Some(namesakes) = input.ask(Lookup::Resource(wanted.clone())).or_else(in_usual_place) else {
        let doubt = Some("you may not read whether the sync is paused".into());
        return SyncState { doubt, ..by_hand(&usual, None) };
    };
    // An Application with the same name can deploy something else, even to another cluster.
    let namesakes = namesakes.iter().map(Application::of);
    let ours = Vec::from_iter(namesakes.filter(|it| it.may_deploy(input.namespace(), object)));
    let [application] = &ours[..] else { return elsewhere(wanted) };
    let resource = APPLICATION.named(&application.namespace, &application.meta.name);
    let mut state = SyncState {
        doubt: doubt_about(application).map(Into::into),
        is_verifiable: true,
        compare_options: application.missing_compare_options().map(|patch| resource.patch(&patch)),
        ..by_hand(&resource, Some(application))
    };
    if let Some(owner) = application.meta.owners.iter().find(|owner| owner.kind == APPLICATION_SET.kind) {
        let generator = APPLICATION_SET.named(&application.namespace, &owner.name);
        check_generator(input, &generator, application, &mut state);
    }
    if state.doubt.is_none() && !application.is_skipped() {
        state.unpause = None;
    }
    state
}

fn doubt_about(application: &Application) -> Option<&'static str> {
    match application.sync_stage() {
        SyncStage::AwaitingRetry => Some("a failed sync is due to be retried, even under skip-reconcile"),
        SyncStage::Requested | SyncStage::Running => Some("a sync is under way"),
        SyncStage::Idle | SyncStage::Terminating => {
            let syncs_by_itself = application.automated().is_some() && !application.is_skipped();
            syncs_by_itself.then_some("it syncs automatically")
        }
    }
}

fn check_generator(
    input: &CheckInput,
    generator: &CustomResource,
    application: &Application,
    state: &mut SyncState,
) {
    let found = input.ask(Lookup::Resource(generator.clone())).and_then(<[_]>::first).map(ApplicationSet);
    state.is_verifiable = found.is_some();
    let mut holds = false;
    if let Some(found) = found {
        state.preserve = found.preserve(&[SKIP_RECONCILE]).map(|patch| generator.patch(&patch));
        holds = (application.is_skipped() && found.preserve(&[SKIP_RECONCILE]).is_none())
            || (application.automated().is_none() && found.leaves_manual());
    }
    if !holds && state.doubt.is_none() {
        state.doubt = Some(format!("{generator} can undo the pause within seconds"));
    }
}

/// Returns the commands for an Application. Its sync policy is switched off only if it can be read, because
/// the unpause must give it back.
fn by_hand(resource: &CustomResource, application: Option<&Application>) -> SyncState {
    let automated = application.and_then(Application::automated);
    let mut unpause = argo::unpause(automated);
    if !application.is_some_and(Application::has_last_sync_succeeded) {
        argo::forget_last_sync(&mut unpause);
    }
    SyncState {
        pause: Some(resource.patch(&argo::pause(automated.is_some()))),
        unpause: Some(resource.patch(&unpause)),
        ..SyncState::default()
    }
}

fn elsewhere(resource: &CustomResource) -> SyncState {
    let doubt = format!(
        "{resource} was not found in this cluster, so pause it where it runs, and unpause it afterwards"
    );
    SyncState { doubt: Some(doubt), ..SyncState::default() }
}
