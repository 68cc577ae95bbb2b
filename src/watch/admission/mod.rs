//! The mutating webhook, which turns a larger size in a manifest into a size request annotation.
//! The webhook only reads objects and sends dry runs.

pub(crate) mod capacity;
mod update;

use std::cell::Cell;
use std::collections::BTreeSet;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde_json::{Value, json};
use tracing::info;

use self::update::Update;
use super::agenda::Task;
use super::consent::Consent;
use super::desired_sizes::{TemplateSizes, exactly, spell};
use super::planning;
use super::problem::as_one_line;
use super::process::Process;
use super::settings::Allowance;
use super::workload_view::WorkloadView;
use crate::client::error::ApiError;
use crate::client::inventory;
use crate::client::lookups::visit_applications;
use crate::diagnose::expansion::diagnose;
use crate::journal::size_request::{Scope, SizeRequest};
use crate::k8s::argo::{Application, Tracker};
use crate::k8s::body::Body;
use crate::k8s::json::Json;
use crate::k8s::kind::Kind;
use crate::k8s::set::Set;
use crate::k8s::target::{Target, Workload};
use crate::k8s::{argo, marks};
use crate::plan::Blocker;
use crate::plan::reason::Reason;
use crate::render::page::KubeContext;
use crate::text::clean::clean;
use crate::text::note::{Command, listing};
use crate::usage::space::Usages;

enum Decision {
    /// The API server decides as if there were no webhook.
    Untouched(Option<String>),
    Accepted {
        patch: Value,
        warnings: Vec<String>,
    },
    Rejected(String),
}

/// Answers an AdmissionReview.
pub(crate) async fn review(process: &Process, mut review: Value) -> Value {
    let mut request = review.get_mut("request").map(Value::take).unwrap_or_default();
    let decision = match Update::take_from(&mut request) {
        None => Decision::Untouched(None),
        Some(update) => judge(process, &update).await.unwrap_or_else(|error| {
            Decision::Untouched(Some(format!(
                "the new size could not be checked: {}",
                clean(&error.to_string())
            )))
        }),
    };
    let mut response = json!({"uid": request.at("/uid"), "allowed": true});
    let (word, mut lines) = match decision {
        Decision::Untouched(warning) => ("untouched", Vec::from_iter(warning)),
        Decision::Accepted { patch, warnings } => {
            (response["patchType"], response["patch"]) =
                (json!("JSONPatch"), json!(STANDARD.encode(patch.to_string())));
            ("accepted", warnings)
        }
        Decision::Rejected(why) => {
            (response["allowed"], response["status"]) = (json!(false), rejection(&why));
            ("rejected", vec![why])
        }
    };
    if response["allowed"] == true {
        response["warnings"] = lines.iter().map(|line| format!("kubectl volume: {line}")).collect();
    }
    process.metrics.reviewed(word);
    let dry_run = request.flag("/dryRun");
    // A diff sends a dry run of its manifest every few minutes, and that begins or cancels nothing.
    if dry_run && word == "accepted" {
        lines.retain(|line| line == argo::SERVER_SIDE_DIFF_ADVICE);
    }
    if !lines.is_empty() {
        let [namespace, name] =
            ["/namespace", "/name"].map(|at| clean(&request.text(at).unwrap_or_default()));
        let workload = Target::set(name);
        info!(namespace, %workload, verdict = word, dry_run, "{}", lines.join("; "));
    }
    json!({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "response": response})
}

async fn judge(process: &Process, update: &Update) -> Result<Decision, ApiError> {
    let Update { namespace, old, new, pending, asked, .. } = update;
    let api = process.api.within(namespace);
    // Any pod can reach this port, and the response reveals facts about the namespace.
    // So the review must have the StatefulSet's UID, which only a caller who may read the StatefulSet knows.
    let is_in_scope = process.settings.namespace.iter().all(|only| only == namespace);
    let live = if is_in_scope { api.get(Kind::StatefulSet, old.name()).await? } else { None };
    let Some(live) = live.filter(|live| *live.object_uid() == *old.meta.uid) else {
        return Ok(Decision::Untouched(None));
    };
    let workload = Workload::new(namespace, old.target());
    let mut inventory = inventory::read(&api).await?;
    // A swap may have deleted the StatefulSet since the read above, so put it back in the inventory.
    // Journals are ignored, because a running operation ends before the next one begins.
    inventory.cluster.insert(Kind::StatefulSet, live);
    inventory.records.clear();
    let mut view = WorkloadView { workload, inventory, original: None, usages: Usages::new() };

    let (grown, lowered) = (update.grown(), lowered(&view, asked));
    let follow = KubeContext::default().spell(&Command::plugin("status").arg(&view.workload), namespace);
    let (mut desired, mut unchecked) = (TemplateSizes::new(), TemplateSizes::new());
    let mut warnings = Vec::new();
    // A size that is pending has been synced, so no diff has hidden it.
    let is_new = grown.iter().any(|(name, size)| pending.get(name) != Some(size));
    if update.is_argo_dry_run && is_new && !compares_mutations(process, old).await {
        warnings.push(argo::SERVER_SIDE_DIFF_ADVICE.to_owned());
    }
    for (name, size) in asked {
        let (entry, is_pending) = ((name.clone(), *size), pending.get(name) == Some(size));
        let live = old.template(name).map_or(*size, |template| template.size);
        warnings.extend(if lowered.contains(name) {
            Some(format!(
                "{name:?} failed to grow, and {size} starts its recovery. Follow it with `{follow}`"
            ))
        } else if grown.contains_key(name) && is_pending {
            Some(format!("the resize of {name:?} to {size} has not finished. Follow it with `{follow}`"))
        } else if grown.contains_key(name) {
            unchecked.extend([entry.clone()]);
            Some(format!("the resize of {name:?} from {live} to {size} has begun. Follow it with `{follow}`"))
        } else if *size < live {
            Some(format!("volumes cannot shrink, so {name:?} stays at {live} and not {size}"))
        } else {
            (!is_pending).then(|| {
                format!("the resize of {name:?} is cancelled. Volumes that have grown keep their size")
            })
        });
        if lowered.contains(name) || grown.contains_key(name) || pending.contains_key(name) {
            desired.extend([entry]);
        }
    }

    // A StatefulSet that is being deleted is most likely in the middle of a swap.
    let is_swapping = old.meta.terminating && old.meta.annotation(marks::OPERATION).is_some();
    if !unchecked.is_empty() {
        let consent = Consent { cluster: &view.inventory.cluster, permitted: &process.settings.allowed };
        let task = Task::Resize {
            size_request: SizeRequest {
                scope: Scope::WholeSet,
                sizes: exactly(&unchecked),
                claims_only: false,
            },
            allow_restart: false,
            allow_large: consent.of_set(new).contains(&Allowance::Large),
        };

        let plan = planning::plan(process, &mut view, &task).await?;

        let reasons: Vec<_> = plan.blockers.iter().map(|blocker| reason(blocker, namespace)).collect();
        if !reasons.is_empty() && !is_swapping {
            return Ok(Decision::Rejected(format!(
                "cannot resize to {}: {}",
                spell(&unchecked),
                reasons.join("; ")
            )));
        }
    }
    if let Some(edits) = update.edits.as_ref().filter(|edits| !edits.is_empty()) {
        let plan = planning::plan(process, &mut view, &Task::Apply(edits.clone())).await?;
        let reasons: Vec<_> = plan.blockers.iter().map(|blocker| reason(blocker, namespace)).collect();
        if !reasons.is_empty() && !is_swapping {
            return Ok(Decision::Rejected(format!(
                "cannot change the claim templates: {}",
                reasons.join("; ")
            )));
        }
        warnings.push(format!(
            "the claims and the template of {} are changed once this deploy has settled",
            listing(edits.keys().map(|name| format!("{name:?}")))
        ));
    }
    Ok(Decision::Accepted { patch: update.patch(&desired), warnings })
}

/// Returns whether the set's Application is known to have the option that shows a new size.
async fn compares_mutations(process: &Process, set: &Set) -> bool {
    let Some(tracker) = Tracker::of(&set.meta) else { return false };
    let has_option = Cell::new(false);
    let take =
        |found: Value| has_option.set(has_option.get() || Application::of(&found).compares_mutations());
    let answer = visit_applications(&process.api, &[tracker.name.to_owned()].into(), take).await;
    answer.is_ok() && has_option.get()
}

/// Returns the templates with a claim whose expansion failed at a larger size than the update asks for.
fn lowered(view: &WorkloadView, asked: &TemplateSizes) -> BTreeSet<String> {
    let cluster = &view.inventory.cluster;
    let members = view.set().into_iter().flat_map(|set| cluster.members(set));
    let failed = members.filter(|member| diagnose(cluster, member.claim).state.is_error());
    let lowered = failed.filter(|m| asked.get(&m.template.name).is_some_and(|size| *size < m.claim.charge()));
    lowered.map(|member| member.template.name.clone()).collect()
}

fn reason(blocker: &Blocker, namespace: &str) -> String {
    match blocker.reason {
        Reason::LargeGrowth => format!(
            "{}. If you do mean that size, annotate the set with {}=large, which watch mode's --allow must \
             permit",
            clean(&blocker.note.message),
            marks::ALLOW
        ),
        _ => as_one_line(&blocker.note, namespace),
    }
}

/// With `force`, Flux deletes an object after a 409 or a 422, or after any error that has one of two phrases.
pub(crate) fn rejection(why: &str) -> Value {
    let message =
        why.replace("is immutable", "cannot be changed").replace("immutable field", "unchangeable field");
    json!({"code": 403, "reason": "Forbidden", "message": message})
}

#[cfg(test)]
mod tests;
