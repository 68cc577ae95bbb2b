//! Pauses Argo CD or Flux while an operation deletes and re-creates what they deploy.
//!
//! Several workloads can share one resource. An annotation on it lists those that need the pause, with what
//! the pause has changed, and the last of them undoes it.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::journal::Journal;
use crate::journal::pause::{SyncKind, SyncResource};
use crate::k8s::argo::{self, Application, SKIP_RECONCILE, SyncStage};
use crate::k8s::body::Body;
use crate::k8s::flux::{self, FluxResource};
use crate::k8s::kind::Kind;
use crate::k8s::meta::Meta;
use crate::k8s::target::Workload;
use crate::k8s::{marks, patches};
use crate::plan::Plan;
use crate::plan::job::Intent;
use crate::plan::step::{Edit, Step};

/// The content of [`marks::PAUSED`], which is a stored format.
#[derive(Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
struct Mark {
    /// `NAMESPACE/KIND/NAME` of each workload that needs the pause.
    workloads: BTreeSet<String>,
    /// A person had paused the resource, so it stays paused.
    was_paused: bool,
    /// The Application's policy for automatic syncs, which the pause has taken out.
    automated: Option<Value>,
    /// The pause has ended a sync, so Argo CD must make up for it.
    has_ended_sync: bool,
}

impl Mark {
    fn on(resource: &Value) -> Option<Self> {
        serde_json::from_str(Meta::of(resource).annotation(marks::PAUSED)?).ok()
    }

    /// Returns the resource's mark with this workload in it.
    fn joined(resource: &Value, workload: &Workload, is_paused: bool) -> Self {
        let mut mark = Self::on(resource).unwrap_or(Self { was_paused: is_paused, ..Self::default() });
        if !is_paused {
            // Someone has ended the pause. Each run that still needs it adds its workload again.
            (mark.workloads, mark.was_paused) = (BTreeSet::new(), false);
        }
        mark.workloads.insert(key(workload));
        mark
    }

    fn write_to(&self, patch: &mut Value) {
        patch.annotate(marks::PAUSED, json!(self).to_string());
    }
}

fn key(workload: &Workload) -> String {
    format!("{}/{}", workload.namespace, workload.target)
}

pub(crate) fn is_paused_for(resource: &Value, workload: &Workload) -> bool {
    Mark::on(resource).is_some_and(|mark| mark.workloads.contains(&key(workload)))
}

/// Returns whether the resource's pause ends with an operation, and not when a person says so.
pub(crate) fn is_temporary(resource: &Value) -> bool {
    Mark::on(resource).is_some_and(|mark| !mark.was_paused)
}

/// A disk may be filling up, so growth and the snapshot before it never wait for a sync to end.
pub(crate) fn is_needed_for(step: &Step) -> bool {
    match step {
        Step::Wake { .. } | Step::Unwake { .. } => false,
        Step::Edit { edit: Edit::Request(_) | Edit::WakeResizer | Edit::UnwakeResizer, .. } => false,
        _ => step.object().0 != Kind::VolumeSnapshot,
    }
}

#[derive(Debug, PartialEq)]
pub(crate) enum Hold {
    Holds,
    /// This patch applies to the resource as it was read.
    Patch(Value),
    AwaitSync,
}

/// Returns what is needed for the resource to be paused, with no sync open.
pub(crate) fn hold(kind: SyncKind, resource: &Value, workload: &Workload) -> Hold {
    match kind {
        SyncKind::Application => hold_argo(resource, workload),
        SyncKind::Kustomization | SyncKind::HelmRelease => hold_flux(resource, workload),
    }
}

fn hold_argo(resource: &Value, workload: &Workload) -> Hold {
    let application = Application::of(resource);
    let (stage, is_skipped) = (application.sync_stage(), application.is_skipped());
    // A sync that has not failed may be running a hook, such as a database migration.
    if !is_skipped && !matches!(stage, SyncStage::Idle | SyncStage::AwaitingRetry) {
        return Hold::AwaitSync;
    }
    let is_quiet = matches!(stage, SyncStage::Idle | SyncStage::Terminating);
    if is_skipped && is_quiet && is_paused_for(resource, workload) {
        return Hold::Holds;
    }
    let mut mark = Mark::joined(resource, workload, is_skipped);
    let mut patch = argo::pause(application.automated().is_some());
    mark.automated = application.automated().cloned().or(mark.automated);
    mark.has_ended_sync |= argo::end_sync(&mut patch, stage);
    mark.write_to(&mut patch);
    Hold::Patch(patch)
}

fn hold_flux(resource: &Value, workload: &Workload) -> Hold {
    let view = FluxResource(resource);
    if !view.is_suspended() || !is_paused_for(resource, workload) {
        let mut patch = flux::suspend(true);
        Mark::joined(resource, workload, view.is_suspended()).write_to(&mut patch);
        Hold::Patch(patch)
    } else if view.is_applying() {
        Hold::AwaitSync
    } else {
        Hold::Holds
    }
}

/// Returns the patch that ends the workload's part in the pause, or `None` if it has no part.
pub(crate) fn release(kind: SyncKind, resource: &Value, workload: &Workload) -> Option<Value> {
    let mut mark = Mark::on(resource)?;
    if !mark.workloads.remove(&key(workload)) {
        return None;
    }
    let mut patch = patches::annotation(marks::PAUSED, None);
    if !mark.workloads.is_empty() {
        mark.write_to(&mut patch);
        return Some(patch);
    }
    if kind == SyncKind::Application {
        patch = unpause_argo(&Application::of(resource), &mark);
    } else if !mark.was_paused {
        patch = flux::suspend(false);
    }
    patch.annotate(marks::PAUSED, Value::Null);
    Some(patch)
}

fn unpause_argo(application: &Application, mark: &Mark) -> Value {
    // A policy that has been set since is newer than the saved one.
    let saved = if application.automated().is_some() { None } else { mark.automated.as_ref() };
    let mut patch = argo::unpause(saved);
    if mark.was_paused {
        patch.remove_annotations(&[SKIP_RECONCILE]);
    }
    // The commit with the new size may hold other changes, which its failed sync has not deployed.
    let is_sync_owed = mark.has_ended_sync || application.has_failed_on_volumes();
    if is_sync_owed && mark.automated.is_some() && application.sync_stage() == SyncStage::Idle {
        argo::forget_last_sync(&mut patch);
    }
    patch
}

#[derive(Debug, PartialEq)]
pub(crate) enum Aftermath {
    /// Argo CD is still comparing or syncing. The text is true if the wait ends here.
    Pending(String),
    Good(String),
    Bad(String),
}

/// Says what has become of a resource that the operation has released.
pub(crate) fn aftermath(sync: &SyncResource, resource: &Value) -> Aftermath {
    let application = Application::of(resource);
    if Mark::on(resource).is_some() {
        return Aftermath::Good(format!("{sync} stays paused until another operation has ended."));
    } else if application.is_skipped() || FluxResource(resource).is_suspended() {
        return Aftermath::Good(format!("{sync} stays paused, as it was before."));
    } else if sync.kind != SyncKind::Application || !application.was_ever_compared() {
        return Aftermath::Good(format!("{sync} was paused, and is unpaused again."));
    } else if application.awaits_refresh() {
        return Aftermath::Pending(format!("{sync} is unpaused again, but has not read its source yet"));
    }
    let state = format!("{sync} is unpaused again, and is {}", application.state_in_words());
    let stage = application.sync_stage();
    if application.is_synced() && stage == SyncStage::Idle && !application.is_progressing() {
        Aftermath::Good(format!("{state}."))
    } else if !application.is_synced() && application.has_failed_on_volumes() {
        Aftermath::Bad(format!("{state}. Its sync fails until you commit the same change to its source"))
    } else if stage == SyncStage::AwaitingRetry
        || (stage == SyncStage::Idle && application.automated().is_none())
    {
        Aftermath::Bad(state)
    } else {
        Aftermath::Pending(state)
    }
}

pub(crate) fn announce(plan: &mut Plan, sync: &SyncResource) {
    let mut fact =
        format!("{sync} in namespace {} is paused meanwhile, and unpaused at the end.", sync.namespace);
    if sync.kind == SyncKind::Application {
        fact += " A failed sync is not retried until then.";
    }
    plan.facts.push(fact);
}

/// Adds the journal's pauses to the plan of `resume`.
pub(crate) fn describe(plan: &mut Plan, journal: &Journal, intent: Intent) {
    for sync in &journal.goal.pauses {
        if intent == Intent::Finish {
            announce(plan, sync);
        } else if journal.progress.has_paused {
            plan.facts.push(format!("{sync} in namespace {} is unpaused.", sync.namespace));
        }
    }
}

#[cfg(test)]
mod tests;
