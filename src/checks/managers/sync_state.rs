//! Finds out whether Argo CD or Flux is paused, whether the run can pause it, and how a person does.

use serde_json::Value;

use super::deployer::{APPLICATION, GitOps};
use crate::checks::input::CheckInput;
use crate::checks::lookups::{CustomKind, CustomResource, Lookup};
use crate::journal::pause::{SyncKind, SyncResource};
use crate::k8s::argo::{self, Application, ApplicationSet, SKIP_RECONCILE, SyncStage};
use crate::k8s::flux::{self, FluxResource};
use crate::k8s::marks;
use crate::ops::pause;
use crate::text::note::{Command, Note};

const APPLICATION_SET: CustomKind = CustomKind::new("ApplicationSet", "applicationsets", "argoproj.io");
const TEMPORARY: &str = "another operation has paused the sync, and unpauses it when it ends";

#[derive(Default)]
pub(super) struct SyncState {
    /// The reason why the tool does not count as paused.
    pub doubt: Option<String>,
    /// This is true if the check can see a pause. Otherwise the user has to confirm it with
    /// `--ignore-manager`.
    pub is_verifiable: bool,
    /// The resource, if it was read and nothing is known to undo a pause.
    pub pausable: Option<SyncResource>,
    pub is_paused_by_hand: bool,
    /// The tool says that the object is no longer in its source.
    pub is_dropped: bool,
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

fn of_flux(input: &CheckInput, sync: &SyncResource) -> SyncState {
    let resource = CustomResource::from(sync);
    // A parent Kustomization undoes what kubectl's own field managers write.
    let suspend = |on| resource.patch(&flux::suspend(on)).arg("--field-manager=flux-client-side-apply");
    let mut state =
        SyncState { pause: Some(suspend(true)), unpause: Some(suspend(false)), ..SyncState::default() };
    let Some(found) = input.ask(Lookup::Resource(resource.clone())) else {
        state.doubt = Some("you may not read whether the sync is suspended".into());
        return state;
    };
    let Some(found) = found.first() else { return elsewhere(&resource) };
    (state.is_verifiable, state.pausable) = (true, Some(sync.clone()));
    if !FluxResource(found).is_suspended() {
        state.doubt = Some("the sync is not suspended".into());
    } else if pause::is_temporary(found) {
        state.doubt = Some(TEMPORARY.into());
    }
    state.is_paused_by_hand = state.doubt.is_none();
    state
}

fn of_argo(input: &CheckInput, wanted: &CustomResource, object: &str) -> SyncState {
    let usual = APPLICATION.named(wanted.namespace.as_deref().unwrap_or(argo::USUAL_NAMESPACE), &wanted.name);
    let in_usual_place = || input.ask(Lookup::Resource(usual.clone())).filter(|found| !found.is_empty());
    let Some(namesakes) = input.ask(Lookup::Resource(wanted.clone())).or_else(in_usual_place) else {
        let doubt = Some("you may not read whether the sync is paused".into());
        return SyncState { doubt, ..by_hand(&usual, None) };
    };
    // An Application with the same name can deploy something else, even to another cluster.
    let is_ours = |found: &&Value| Application::of(found).may_deploy(input.namespace(), object);
    let [found] = Vec::from_iter(namesakes.iter().filter(is_ours))[..] else { return elsewhere(wanted) };
    let application = &Application::of(found);
    let (namespace, name) = (application.namespace.clone(), application.meta.name.clone());
    let sync = SyncResource { kind: SyncKind::Application, namespace, name };
    let resource = CustomResource::from(&sync);
    let doubt = if pause::is_temporary(found) { Some(TEMPORARY) } else { doubt_about(application) };
    let mut state = SyncState {
        doubt: doubt.map(Into::into),
        is_verifiable: true,
        pausable: Some(sync),
        is_dropped: application.has_dropped(input.namespace(), object),
        compare_options: application.missing_compare_options().map(|patch| resource.patch(&patch)),
        ..by_hand(&resource, Some(application))
    };
    if let Some(owner) = application.meta.owners.iter().find(|owner| owner.kind == APPLICATION_SET.kind) {
        let generator = APPLICATION_SET.named(&application.namespace, &owner.name);
        check_generator(input, &generator, application, &mut state);
    }
    state.is_paused_by_hand = state.doubt.is_none() && application.is_skipped();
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
        state.preserve =
            found.preserve(&[SKIP_RECONCILE, marks::PAUSED]).map(|patch| generator.patch(&patch));
        holds = (application.is_skipped() && found.preserve(&[SKIP_RECONCILE]).is_none())
            || (application.automated().is_none() && found.leaves_manual());
    }
    if !state.is_verifiable || state.preserve.is_some() {
        state.pausable = None;
    }
    if !holds && (state.doubt.is_none() || state.pausable.is_none()) {
        state.doubt = Some(format!("{generator} can undo a pause within seconds"));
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
