//! What Argo CD goes by when it syncs, prunes or compares an object, and the view of an Application.

use serde_json::{Value, json};

use super::json::{self, Json};
use super::kind::Kind;
use super::meta::Meta;
use super::set::Set;
use super::target::Target;
use super::{marks, patches};

pub(crate) const USUAL_NAMESPACE: &str = "argocd";
pub(crate) const TRACKING_ID: &str = "argocd.argoproj.io/tracking-id";
pub(crate) const SKIP_RECONCILE: &str = "argocd.argoproj.io/skip-reconcile";
const REFRESH: &str = "argocd.argoproj.io/refresh";
const SYNC_OPTIONS: &str = "argocd.argoproj.io/sync-options";
const COMPARE_OPTIONS: &str = "argocd.argoproj.io/compare-options";
/// The first option keeps an object from being pruned. The second keeps its Application from syncing again
/// and again.
const SHIELD_OPTIONS: [(&str, &str); 2] =
    [(SYNC_OPTIONS, "Prune=false"), (COMPARE_OPTIONS, "IgnoreExtraneous")];

pub(crate) const SERVER_SIDE_DIFF_ADVICE: &str = "Argo CD's server-side diff hides a new size that admission has taken out, unless the Application's \
     annotation argocd.argoproj.io/compare-options has IncludeMutationWebhook=true";

pub(crate) fn is_field_manager(name: &str) -> bool {
    name.starts_with("argocd")
}

/// The Application that an object names as its deployer.
pub(crate) struct Tracker<'a> {
    /// It is `None` for the namespace that Argo CD runs in.
    pub namespace: Option<&'a str>,
    pub name: &'a str,
    /// Before 3.0, Argo CD tracks objects by a label that every Helm chart sets too.
    pub is_certain: bool,
}

impl<'a> Tracker<'a> {
    pub(crate) fn of(object: &'a Meta) -> Option<Self> {
        // The ID is `APP:GROUP/KIND:NAMESPACE/NAME`. Argo CD ignores an ID that was copied from another object.
        let id = object.annotation(TRACKING_ID).and_then(|id| id.split_once(':'));
        let own_id = id.filter(|(_, rest)| rest.rsplit('/').next() == Some(&object.name));
        let certain = own_id.map(|(instance, _)| instance).or(object.label("argocd.argoproj.io/instance"));
        let instance = certain.or(object.label("app.kubernetes.io/instance"))?;
        let (namespace, name) = match instance.split_once('_') {
            Some((namespace, name)) => (Some(namespace), name),
            None => (None, instance),
        };
        Some(Self { namespace, name, is_certain: certain.is_some() })
    }
}

/// Returns whether anything shows that Argo CD has a part in the set. Its tracking label is configurable and
/// operators copy it, so this errs towards yes.
pub(crate) fn may_track(set: &Set) -> bool {
    let mut keys = set.meta.labels.keys().chain(set.meta.annotations.keys());
    let mut managers =
        set.raw.items("/metadata/managedFields").iter().filter_map(|entry| entry["manager"].as_str());
    keys.any(|key| key.split('/').next().is_some_and(|prefix| prefix.ends_with("argoproj.io")))
        || managers.any(is_field_manager)
}

/// Returns the patch that keeps an object from being pruned during the swap of `set`.
///
/// Argo CD obeys the first of two conflicting options, so these go in front. That also makes them easy to
/// take out.
pub(crate) fn shield(object: &Meta, set: &str) -> Value {
    let mut patch = patches::annotation(marks::SHIELD, Some(set));
    for (key, option) in SHIELD_OPTIONS {
        let options =
            object.annotation(key).map_or_else(|| option.to_owned(), |others| format!("{option},{others}"));
        patch["metadata"]["annotations"][key] = json!(options);
    }
    patch
}

/// Returns the patch that undoes [`shield`]. An annotation that someone has rewritten since stays as it is.
pub(crate) fn unshield(object: &Meta) -> Value {
    let mut patch = patches::annotation(marks::SHIELD, None);
    for (key, option) in SHIELD_OPTIONS {
        if let Some(rest) = object.annotation(key).and_then(|options| options.strip_prefix(option)) {
            patch["metadata"]["annotations"][key] = json!(rest.strip_prefix(','));
        }
    }
    patch
}

/// Returns whether a sync deletes and re-creates the object when the server refuses to update it. Argo CD
/// reads this option only from the object, and not from its Application's `syncOptions`.
pub(crate) fn is_forced(object: &Meta) -> bool {
    has_option(object, SYNC_OPTIONS, "Force=true")
}

fn has_option(object: &Meta, key: &str, wanted: &str) -> bool {
    object.annotation(key).unwrap_or_default().split(',').any(|option| option.trim() == wanted)
}

/// Returns the patch that pauses an Application, and cancels a sync that is still to come.
///
/// `skip-reconcile` only keeps new work out of the controller's queues. A retry or a refresh that is queued
/// already still runs, so the patch also leaves it no operation to retry, and no right to start one.
pub(crate) fn pause(stops_automation: bool) -> Value {
    let mut patch = patches::annotation(SKIP_RECONCILE, Some("true"));
    patch["operation"] = Value::Null;
    if stops_automation {
        json::put(&mut patch, &["spec", "syncPolicy", "automated"], Value::Null);
    }
    patch
}

/// Returns the patch that ends a pause, and gives back the `automated` policy.
///
/// Without the refresh, Argo CD would sync the revision that it has cached, which may have the old size.
pub(crate) fn unpause(automated: Option<&Value>) -> Value {
    let mut patch = patches::annotation(SKIP_RECONCILE, None);
    patch["metadata"]["annotations"][REFRESH] = json!("normal");
    if let Some(automated) = automated {
        json::put(&mut patch, &["spec", "syncPolicy", "automated"], automated.clone());
    }
    patch
}

/// Adds to a patch that Argo CD forgets its last sync. It never tries a revision again that has failed.
pub(crate) fn forget_last_sync(patch: &mut Value) {
    json::put(patch, &["status", "operationState"], Value::Null);
}

/// Adds to a patch what becomes of a sync that is open. Returns whether there is one.
pub(crate) fn end_sync(patch: &mut Value, stage: SyncStage) -> bool {
    match stage {
        SyncStage::Idle => return false,
        SyncStage::Requested => {}
        // The controller records the same after its last retry.
        SyncStage::AwaitingRetry => json::put(patch, &["status", "operationState", "phase"], json!("Failed")),
        // The controller must remove the hooks that it has started, for which it needs the operation.
        SyncStage::Running | SyncStage::Terminating => {
            json::remove(patch, "", &["operation"]);
            json::put(patch, &["status", "operationState", "phase"], json!("Terminating"));
        }
    }
    true
}

/// How far an Application's sync has come.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum SyncStage {
    Idle,
    Requested,
    Running,
    /// The sync has failed, and the controller has scheduled another try.
    AwaitingRetry,
    Terminating,
}

pub(crate) struct Application<'a> {
    pub meta: Meta,
    pub namespace: String,
    raw: &'a Value,
}

impl<'a> Application<'a> {
    pub(crate) fn of(raw: &'a Value) -> Self {
        Self { meta: Meta::of(raw), namespace: raw.text("/metadata/namespace").unwrap_or_default(), raw }
    }

    pub(crate) fn is_skipped(&self) -> bool {
        self.meta.annotation(SKIP_RECONCILE) == Some("true")
    }

    /// Returns the policy for automatic syncs, if they are on.
    pub(crate) fn automated(&self) -> Option<&'a Value> {
        automated(self.raw)
    }

    pub(crate) fn sync_stage(&self) -> SyncStage {
        let state = self.raw.at("/status/operationState");
        let has_operation = !self.raw["operation"].is_null();
        let has_finished = !state["finishedAt"].is_null();
        match state["phase"].as_str() {
            Some("Running") if !has_finished => SyncStage::Running,
            _ if !has_operation => SyncStage::Idle,
            Some("Running") => SyncStage::AwaitingRetry,
            Some("Terminating") => SyncStage::Terminating,
            _ => SyncStage::Requested,
        }
    }

    pub(crate) fn has_last_sync_succeeded(&self) -> bool {
        self.raw.at("/status/operationState/phase") == "Succeeded"
    }

    /// Returns whether the last sync failed on a StatefulSet or a claim.
    pub(crate) fn has_failed_on_volumes(&self) -> bool {
        let kinds = [Kind::StatefulSet, Kind::PersistentVolumeClaim];
        self.failed_objects().any(|object| kinds.iter().any(|kind| object["kind"] == kind.name()))
    }

    fn failed_objects(&self) -> impl Iterator<Item = &'a Value> {
        let results = self.raw.items("/status/operationState/syncResult/resources");
        results.iter().filter(|result| result["status"] == "SyncFailed")
    }

    pub(crate) fn was_ever_compared(&self) -> bool {
        self.raw.text("/status/reconciledAt").is_some()
    }

    pub(crate) fn awaits_refresh(&self) -> bool {
        self.meta.annotation(REFRESH).is_some()
    }

    pub(crate) fn is_synced(&self) -> bool {
        self.raw.at("/status/sync/status") == "Synced"
    }

    pub(crate) fn is_progressing(&self) -> bool {
        self.raw.at("/status/health/status") == "Progressing"
    }

    /// Returns its state in Argo CD's words, such as `Synced and Healthy`.
    pub(crate) fn state_in_words(&self) -> String {
        let [sync, health] = ["/status/sync/status", "/status/health/status"]
            .map(|at| self.raw.at(at).as_str().unwrap_or("Unknown"));
        format!("{sync} and {health}")
    }

    /// Returns the StatefulSets and claims that it deploys, each with its namespace and whether it is Synced.
    pub(crate) fn volume_objects(&self) -> Vec<(String, Target, bool)> {
        let mut objects = Vec::new();
        for resource in self.raw.items("/status/resources") {
            for kind in [Kind::StatefulSet, Kind::PersistentVolumeClaim] {
                if resource["kind"] == kind.name()
                    && resource["group"].as_str().unwrap_or_default() == kind.group()
                    && let (Some(namespace), Some(name)) =
                        (resource.text("/namespace"), resource.text("/name"))
                {
                    objects.push((namespace, Target::new(kind, name), resource["status"] == "Synced"));
                }
            }
        }
        objects
    }

    /// Returns the error with which the object's sync has failed. Under a server-side diff, the comparison
    /// fails instead.
    pub(crate) fn refusal(&self, namespace: &str, object: &Target) -> Option<String> {
        let (kind, name) = (object.kind.name(), object.name.as_str());
        let conditions = self.raw.items("/status/conditions").iter();
        let errors =
            conditions.filter(|it| it["type"] == "ComparisonError").filter_map(|it| it.text("/message"));
        for error in errors {
            if let Some((_, cause)) = error.split_once(&format!(" resource {kind}/{name}: ")) {
                return Some(cause.to_owned());
            }
        }
        let mut failed = self.failed_objects();
        failed
            .find(|it| it["kind"] == kind && it["name"] == name && it["namespace"] == namespace)?
            .text("/message")
    }

    /// Returns how often self-healing has synced the present revision without an error, or `None` if that
    /// revision has not been synced.
    pub(crate) fn heals(&self) -> Option<u64> {
        let (state, compared) = (self.raw.at("/status/operationState"), self.raw.at("/status/sync"));
        let is_current = ["revision", "revisions"]
            .iter()
            .all(|key| state["syncResult"][key] == compared[key] || compared[key].is_null());
        (self.has_last_sync_succeeded() && is_current)
            .then(|| state.count("/operation/sync/autoHealAttemptsCount").unwrap_or(0))
    }

    /// Returns the patch that makes it leave a claim's size alone, and sync again.
    pub(crate) fn ignore_size(&self, namespace: &str, claim: &str) -> Value {
        const RESPECT: &str = "RespectIgnoreDifferences=true";
        let mut rules = self.raw.items("/spec/ignoreDifferences").to_vec();
        let pointers = ["/spec/resources/requests/storage"];
        rules.push(json!({"kind": "PersistentVolumeClaim", "namespace": namespace, "name": claim, "jsonPointers": pointers}));
        let mut options = self.raw.texts("/spec/syncPolicy/syncOptions");
        options.retain(|option| option != RESPECT);
        options.push(RESPECT.into());
        // A retry would keep the options that its sync began with.
        let spec = json!({"ignoreDifferences": rules, "syncPolicy": {"syncOptions": options}});
        let mut patch = json!({"operation": null, "spec": spec});
        forget_last_sync(&mut patch);
        patch
    }

    /// Returns false if the Application lists its objects, and this one is not among them.
    pub(crate) fn may_deploy(&self, namespace: &str, name: &str) -> bool {
        let resources = self.raw.items("/status/resources");
        resources.is_empty() || resources.iter().any(|it| it["name"] == name && it["namespace"] == namespace)
    }

    /// Returns whether the object is no longer in its source.
    pub(crate) fn has_dropped(&self, namespace: &str, name: &str) -> bool {
        let mut resources = self.raw.items("/status/resources").iter();
        resources.any(|it| it["name"] == name && it["namespace"] == namespace && it.flag("/requiresPruning"))
    }

    /// Returns whether the server-side diff would show what a mutating webhook does.
    pub(crate) fn compares_mutations(&self) -> bool {
        has_option(&self.meta, COMPARE_OPTIONS, "IncludeMutationWebhook=true")
    }

    /// Returns the patch that the Application needs, if its compare options would hide a size that admission
    /// has taken out. Only a hard refresh drops the diff that Argo CD has cached.
    pub(crate) fn missing_compare_options(&self) -> Option<Value> {
        if self.compares_mutations() || !has_option(&self.meta, COMPARE_OPTIONS, "ServerSideDiff=true") {
            return None;
        }
        let options = format!("{},IncludeMutationWebhook=true", self.meta.annotation(COMPARE_OPTIONS)?);
        Some(json!({"metadata": {"annotations": {COMPARE_OPTIONS: options, REFRESH: "hard"}}}))
    }
}

fn automated(application: &Value) -> Option<&Value> {
    let policy = application.at("/spec/syncPolicy/automated");
    (policy.is_object() && policy["enabled"] != false).then_some(policy)
}

/// An ApplicationSet, which undoes changes to the Applications that it generates.
pub(crate) struct ApplicationSet<'a>(pub &'a Value);

impl ApplicationSet<'_> {
    /// Returns the patch that makes it leave these annotations alone, unless it does so already.
    pub(crate) fn preserve(&self, annotations: &[&str]) -> Option<Value> {
        let mut preserved = self.0.texts("/spec/preservedFields/annotations");
        let before = preserved.len();
        for key in annotations {
            if !preserved.iter().any(|known| known == key) {
                preserved.push((*key).to_owned());
            }
        }
        (preserved.len() > before).then(|| json!({"spec": {"preservedFields": {"annotations": preserved}}}))
    }

    /// Returns whether it lets its Applications run without automatic sync.
    pub(crate) fn leaves_manual(&self) -> bool {
        let rules = self.0.items("/spec/ignoreApplicationDifferences");
        let mut ignored =
            rules.iter().filter(|rule| rule["name"].is_null()).flat_map(|rule| rule.texts("/jsonPointers"));
        let is_patched = self.0.text("/spec/templatePatch").is_some_and(|patch| patch.contains("automated"));
        ignored.any(|pointer| pointer == "/spec/syncPolicy" || pointer == "/spec/syncPolicy/automated")
            || !(is_patched || automated(self.0.at("/spec/template")).is_some())
    }
}
