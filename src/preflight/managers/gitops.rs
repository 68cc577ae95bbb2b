//! Argo CD and Flux, which can create the old set again in the moment between its delete and its create.

use serde_json::{Value, json};

use super::deployer::{APPLICATION, GitOps};
use crate::model::json::Json;
use crate::model::meta::Meta;
use crate::model::note::{Command, Note};
use crate::model::writes;
use crate::plan::{Plan, Reason};
use crate::preflight::consents::ignore_flag;
use crate::preflight::subject::Subject;
use crate::preflight::{Custom, Question, Reference};

const APPLICATION_SET: Custom = Custom::new("ApplicationSet", "applicationsets", "argoproj.io");
const SKIP_RECONCILE: &str = "argocd.argoproj.io/skip-reconcile";

#[derive(Default)]
struct Standing {
    /// Why it does not count as paused.
    doubt: Option<String>,
    /// A pause will be seen. If not, the user has to vouch for it.
    is_verifiable: bool,
    pause: Vec<(&'static str, Command)>,
    unpause: Option<Command>,
}

/// `sizes` is what the source must say, in words.
pub fn check_set(plan: &mut Plan, subject: &Subject, tool: &GitOps, sizes: &str) {
    if subject.ignores(tool.name()) {
        let message = format!("{tool} deploys this set, and is ignored. Its source must give {sizes}");
        return plan.warnings.push(Note::new(message));
    }
    let is_forced = subject.set.filter(|_| subject.goal.route.is_some());
    let is_forced = is_forced.and_then(|set| force(subject, tool, &set.meta)).unwrap_or(false);
    let standing = standing(subject, tool);
    let is_vouched = is_forced || !standing.is_verifiable;
    let resize = subject.command_with_template().args(is_vouched.then(|| ignore_flag(tool.name())));
    let unpausing =
        |note: Note| standing.unpause.iter().fold(note, |n, c| n.suggest("Then unpause it", c.clone()));
    let sequence = |note: Note| {
        let pause = standing.pause.iter().filter(|_| standing.doubt.is_some());
        let note = pause.fold(note, |note, (purpose, command)| note.suggest(*purpose, command.clone()));
        unpausing(note.suggest(format!("With it paused, commit {sizes}, and run"), resize.clone()))
    };
    let danger = match &standing.doubt {
        _ if is_forced => Some(format!("{tool} deploys this set with force, {FORCE}")),
        Some(doubt) if subject.will_swap() => Some(format!(
            "{tool} deploys this set, and could bring the old one back while it is re-created: {doubt}"
        )),
        _ => None,
    };
    match danger.map(Note::new) {
        Some(note) if subject.is_resumed => plan.block(Reason::GitOps, sequence(note)),
        Some(note) => plan.block(Reason::GitOps, sequence(subject.or_claims_only(note))),
        None if subject.goal.route.is_none() => {
            // The planner's advice is the same command without the pause.
            let unpaused = subject.command_with_template();
            plan.warnings.retain(|warning| warning.suggestions.iter().all(|s| s.command != unpaused));
            plan.warnings.push(sequence(Note::new(format!(
                "{tool} deploys this set, whose template keeps the old size for new replicas"
            ))));
        }
        None => {
            let note = Note::new(format!("{tool} deploys this set. Commit {sizes} before it syncs again"));
            plan.warnings.push(if standing.doubt.is_none() { unpausing(note) } else { note });
        }
    }
}

fn standing(subject: &Subject, tool: &GitOps) -> Standing {
    match tool {
        GitOps::Argo(application) => argo(subject, application),
        GitOps::Flux(resource) => flux(subject, resource),
    }
}

/// Blocks the rebind of a claim that the tool could create again, empty, while it is absent.
pub fn refuse_unpaused(plan: &mut Plan, subject: &Subject, tool: &GitOps, what: &str) {
    let standing = standing(subject, tool);
    let Some(doubt) = standing.doubt.filter(|_| !subject.ignores(tool.name())) else { return };
    let note =
        Note::new(format!("{tool} deploys {what}, and could create it again on an empty volume: {doubt}"));
    let note =
        standing.pause.into_iter().fold(note, |note, (_, command)| note.suggest("First pause it", command));
    let again = subject.command().args((!standing.is_verifiable).then(|| ignore_flag(tool.name())));
    let note = note.suggest("With it paused, run", again);
    plan.block(
        Reason::GitOps,
        standing.unpause.into_iter().fold(note, |note, c| note.suggest("Then unpause it", c)),
    );
}

const FORCE: &str = "so while its source has the old size, it would delete what it cannot change back";

/// Blocks the change of a claim that Flux would replace. Whether the source is up to date cannot be seen.
pub fn refuse_force(plan: &mut Plan, subject: &Subject, tool: &GitOps, claim: &Meta, what: &str) -> bool {
    let is_forced = if subject.ignores(tool.name()) { Some(false) } else { force(subject, tool, claim) };
    match is_forced {
        Some(true) => {
            let note = Note::new(format!("{tool} deploys {what} with force, {FORCE}"));
            let resize = subject.command().arg(ignore_flag(tool.name()));
            plan.block(Reason::GitOps, note.suggest("Commit the new size first, and then run", resize));
        }
        Some(false) => {}
        None => plan
            .not_checked
            .push(format!("whether {tool} replaces pvc/{} by force (it cannot be read)", claim.name)),
    }
    is_forced == Some(true)
}

fn force(subject: &Subject, tool: &GitOps, object: &Meta) -> Option<bool> {
    const KEY: &str = "kustomize.toolkit.fluxcd.io/force";
    let GitOps::Flux(resource) = tool else { return Some(false) };
    if object.annotation(KEY).or(object.label(KEY)).is_some_and(|value| value.eq_ignore_ascii_case("enabled"))
    {
        return Some(true);
    }
    Some(subject.ask(Question::Resource(resource.clone()))?.iter().any(|found| found.flag("/spec/force")))
}

fn flux(subject: &Subject, resource: &Reference) -> Standing {
    // A parent Kustomization undoes what kubectl's own field managers write.
    let suspend = |on: bool| {
        resource.patch(&json!({"spec": {"suspend": on}})).arg("--field-manager=flux-client-side-apply")
    };
    let (doubt, is_verifiable) = match subject.ask(Question::Resource(resource.clone())) {
        None => (Some("whether it is suspended cannot be read"), false),
        Some([]) => return elsewhere(resource),
        Some([found, ..]) => ((!found.flag("/spec/suspend")).then_some("it is not suspended"), true),
    };
    let pause = vec![("To change the template, first pause it", suspend(true))];
    Standing { doubt: doubt.map(Into::into), is_verifiable, pause, unpause: Some(suspend(false)) }
}

fn argo(subject: &Subject, wanted: &Reference) -> Standing {
    let usual = APPLICATION.named(wanted.namespace.as_deref().unwrap_or("argocd"), &wanted.name);
    let in_usual_place = || subject.ask(Question::Resource(usual.clone())).filter(|found| !found.is_empty());
    let Some(namesakes) = subject.ask(Question::Resource(wanted.clone())).or_else(in_usual_place) else {
        let doubt = Some("whether it is paused cannot be read".into());
        return Standing { doubt, is_verifiable: false, ..skipping(&usual) };
    };
    // A namesake can deploy something else, to another cluster even.
    let is_ours = |application: &&Value| {
        let resources = application.items("/status/resources");
        let is_the_set =
            |r: &Value| r["name"] == *subject.workload.target.name && r["namespace"] == subject.namespace();
        resources.is_empty() || resources.iter().any(is_the_set)
    };
    let [application] = namesakes.iter().filter(is_ours).collect::<Vec<_>>()[..] else {
        return elsewhere(wanted);
    };
    let (meta, namespace) =
        (Meta::of(application), application.text("/metadata/namespace").unwrap_or_default());
    let mut standing = skipping(&APPLICATION.named(&namespace, &meta.name));
    let (is_skipped, is_manual) =
        (meta.annotation(SKIP_RECONCILE) == Some("true"), !is_automated(application));
    let is_syncing =
        !application["operation"].is_null() || application.at("/status/operationState/phase") == "Running";

    let mut holds = is_skipped || is_manual;
    if let Some(owner) = meta.owners.iter().find(|owner| owner.kind == APPLICATION_SET.kind) {
        let generator = APPLICATION_SET.named(&namespace, &owner.name);
        let found = subject.ask(Question::Resource(generator.clone())).and_then(<[_]>::first);
        let mut preserved =
            found.map(|set| set.texts("/spec/preservedFields/annotations")).unwrap_or_default();
        let keeps_skip = preserved.iter().any(|key| key == SKIP_RECONCILE);
        if found.is_some() && !keeps_skip {
            preserved.push(SKIP_RECONCILE.into());
            let keep = generator.patch(&json!({"spec": {"preservedFields": {"annotations": preserved}}}));
            standing.pause.insert(0, ("To let a pause hold, which its ApplicationSet would undo", keep));
        }
        standing.is_verifiable = found.is_some();
        if holds && !((is_skipped && keeps_skip) || (is_manual && found.is_some_and(leaves_manual))) {
            standing.doubt = Some(format!("{generator} can undo its pause within seconds"));
            holds = false;
        }
    }
    if !holds {
        standing.doubt.get_or_insert_with(|| "it syncs automatically".into());
    } else if !is_skipped {
        standing.doubt = is_syncing.then(|| "a sync is under way".into());
        standing.unpause.take_if(|_| !is_syncing);
    }
    standing
}

fn is_automated(application: &Value) -> bool {
    let automated = application.at("/spec/syncPolicy/automated");
    automated.is_object() && automated["enabled"] != false
}

/// Whether an ApplicationSet lets its Applications go without automatic sync.
fn leaves_manual(generator: &Value) -> bool {
    let rules =
        generator.items("/spec/ignoreApplicationDifferences").iter().filter(|rule| rule["name"].is_null());
    let mut ignored = rules.flat_map(|rule| rule.texts("/jsonPointers"));
    let is_patched = generator.text("/spec/templatePatch").is_some_and(|patch| patch.contains("automated"));
    ignored.any(|pointer| pointer == "/spec/syncPolicy" || pointer == "/spec/syncPolicy/automated")
        || !(is_patched || is_automated(generator.at("/spec/template")))
}

/// The annotation is the one pause that is undone without knowing the sync policy that it replaced.
fn skipping(application: &Reference) -> Standing {
    let skip = |value: Option<&str>| application.patch(&writes::annotation(SKIP_RECONCILE, value));
    Standing {
        doubt: None,
        is_verifiable: true,
        pause: vec![("To change the template, first pause it", skip(Some("true")))],
        unpause: Some(skip(None)),
    }
}

fn elsewhere(resource: &Reference) -> Standing {
    let doubt = format!(
        "{resource} was not found in this cluster, so pause it where it runs, and unpause it afterwards"
    );
    Standing { doubt: Some(doubt), ..Standing::default() }
}
