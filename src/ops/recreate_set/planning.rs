//! Plans the change of a StatefulSet's templates, and finds what forbids re-creating the set.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use crate::journal::goal::{Goal, TemplateRoute};
use crate::journal::swap::{Dependent, SavedStatefulSet};
use crate::k8s::argo;
use crate::k8s::body::Body;
use crate::k8s::cluster_state::ClusterState;
use crate::k8s::json::{self, Json};
use crate::k8s::quota::has_room_once_replaced;
use crate::k8s::set::Set;
use crate::k8s::set_edit::{SetChange, SetEdit, TEMPLATES, comparable_templates, mounts_named};
use crate::k8s::size::Size;
use crate::k8s::target::Workload;
use crate::plan::dry_run_results::SwapDryRun;
use crate::plan::job::Job;
use crate::plan::reason::Reason;
use crate::plan::{Blocker, Diff, Plan};
use crate::text::note::{Note, counted, full_listing, listing};

/// Adds the diff to the plan. [`finish`] adds the rest, which depends on the route.
pub(crate) fn describe(plan: &mut Plan, set: &Set, goal: &Goal) {
    let heading = format!("{} will be deleted and re-created, while its pods keep running", plan.workload);
    if let Some(edit) = &goal.set_edit {
        let (before, after) = edited_parts(set, edit);
        plan.diff = Some(Diff { heading, before, after });
        return;
    }
    let sizes = goal.template_sizes();
    let excerpt = |resized: bool| {
        let changed =
            set.templates.iter().filter_map(|t| Some((t, *sizes.get(&t.name).filter(|to| **to != t.size)?)));
        let templates = changed.map(|(template, to)| {
            let size = if resized { to } else { template.size };
            json!({"metadata": {"name": template.name}, "spec": {"resources": {"requests": {"storage": size}}}})
        });
        json!({"volumeClaimTemplates": templates.collect::<Value>()})
    };
    plan.diff = Some(Diff { heading, before: excerpt(false), after: excerpt(true) });
}

/// Adds the consequences of the route to the plan. Without a dry run, the server's part
/// is listed as not checked.
pub(crate) fn finish(
    job: &dyn Job,
    plan: &mut Plan,
    cluster: &ClusterState,
    set: &Set,
    goal: &Goal,
    dry_run: Option<&SwapDryRun>,
) {
    if let (Some(TemplateRoute::InPlace), Some(diff)) = (goal.route, &mut plan.diff) {
        diff.heading = format!("{} is updated in place", plan.workload);
        return;
    }
    plan.blockers.extend(blockers(job, &plan.workload, set, goal, dry_run));
    if argo::may_track(set) {
        plan.facts.push(
            "The set's pods, claims and revisions are annotated meanwhile, so that Argo CD cannot prune them."
                .into(),
        );
    }
    if set.deletes_claims() {
        plan.facts.push(
            "The set's retention policy deletes claims, so the policy is set to Retain meanwhile.".into(),
        );
    }
    if SavedStatefulSet::capture(cluster, set, Vec::new()).current_template.is_some() {
        plan.facts.push("The set's unfinished rollout stays where it is.".into());
    }
    let others = dry_run.iter().flat_map(|dry_run| dry_run.dependents.iter().cloned());
    let mut owned: Vec<_> = others.map(|dependent| dependent.to_string()).collect();
    if let claims @ 1.. = Dependent::claims(cluster, set).count() {
        owned.push(counted(claims, "claim"));
    }
    if !owned.is_empty() {
        plan.facts.push(format!("The new set takes over {}.", full_listing(owned)));
    }
    let Some(dry_run) = dry_run else { return };
    if dry_run.twin.is_err() {
        plan.not_checked
            .push("what admission changes when the set is created (its dry run was refused)".into());
    }
    if !dry_run.unsearched.is_empty() {
        let kinds = full_listing(&dry_run.unsearched);
        plan.not_checked.push(format!(
            "whether the set owns {kinds}, which would lose that owner (they cannot be listed)"
        ));
    }
}

/// Returns what forbids the swap. The check runs for the plan, and again just before the swap.
pub(crate) fn blockers(
    job: &dyn Job,
    workload: &Workload,
    set: &Set,
    goal: &Goal,
    dry_run: Option<&SwapDryRun>,
) -> Vec<Blocker> {
    let mut found = Vec::new();
    if set.meta.terminating {
        found.push((Reason::Terminating, format!("{workload} is being deleted")));
    } else if !set.meta.finalizers.is_empty() {
        let finalizers = listing(&set.meta.finalizers);
        let message =
            format!("{workload} has the finalizer {finalizers}, which would keep it from being re-created");
        found.push((Reason::Finalizer, message));
    }
    let is_rolling = set.current_revision() != set.update_revision() && !set.updates_on_delete();
    if goal.set_change().changes_volumes() && is_rolling {
        let why = format!(
            "{workload} is in the middle of a rollout, and other volumes would start a second one. Finish \
             or undo the rollout first"
        );
        found.push((Reason::CannotStopPod, why));
    }
    found.extend(
        dry_run.into_iter().flat_map(|dry_run| objections(workload, set, &goal.set_change(), dry_run)),
    );
    let mut claims_only = goal.clone();
    claims_only.size_request.claims_only = true;
    let has_growth = goal.active_claims().any(|claim| claim.change.to > claim.change.from);
    let blocker = |(reason, message): (Reason, String)| {
        let note = Note::new(message);
        let note = if has_growth {
            note.suggest("To grow the claims and leave the template", job.command(&claims_only, workload))
        } else {
            note
        };
        Blocker { reason, note }
    };
    found.into_iter().map(blocker).collect()
}

fn objections(
    workload: &Workload,
    set: &Set,
    change: &SetChange,
    dry_run: &SwapDryRun,
) -> Vec<(Reason, String)> {
    let mut found = Vec::new();
    let created =
        dry_run.created.as_ref().err().filter(|message| !has_room_once_replaced(message, Size::ZERO));
    let refusals = [("update", dry_run.marked.as_ref().err()), ("delete", dry_run.deleted.as_ref().err())];
    for (verb, message) in refusals.into_iter().chain([("create", created)]) {
        if let Some(message) = message {
            let message =
                format!("Re-creating {workload} needs to {verb} it, and the server refuses: {message}");
            found.push((Reason::RefusedByServer, message));
        }
    }
    if let Some((claim, Err(message))) = &dry_run.owner_change {
        let message = format!(
            "Re-creating {workload} changes the owner of pvc/{claim}, and the server refuses: {message}. \
             Where OwnerReferencesPermissionEnforcement is on, as on OpenShift, that needs `delete` on \
             persistentvolumeclaims and `update` on statefulsets/finalizers"
        );
        found.push((Reason::RefusedByServer, message));
    }
    let on_create = dry_run.twin.iter().filter(|twin| !twin.is_null()).map(|twin| {
        json::differences(
            "spec",
            &change.unedited_part(dry_run.interim.spec()),
            &change.unedited_part(twin.spec()),
        )
    });
    let on_update = dry_run
        .marked
        .iter()
        .filter(|marked| !marked.is_null())
        .map(|marked| json::differences("spec.template", set.pod_template(), marked.pod_template()));
    if let Some(fields) = on_create.chain(on_update).find(|fields| !fields.is_empty()) {
        let message = format!(
            "Admission would change {} of {workload} when it is re-created, which can replace every pod. \
             Deploy that change first",
            listing(fields)
        );
        found.push((Reason::MutatedByAdmission, message));
    }
    found
}

/// Returns the parts of the spec that the edit changes, as they are and as they will be.
fn edited_parts(set: &Set, edit: &SetEdit) -> (Value, Value) {
    let spec = set.spec();
    let (old, pod_template) = (comparable_templates(spec), spec.at("/template"));
    let side = |templates: &[Value], others: &[Value], pod_template: &Value, mut fields: Value| {
        let is_reordered = old.len() == edit.templates.len()
            && old.iter().all(|it| edit.templates.contains(it))
            && old != edit.templates;
        fields[TEMPLATES] =
            templates.iter().filter(|it| is_reordered || !others.contains(it)).cloned().collect();
        for mount in mounts_named(pod_template, &edit.volume_names) {
            let place = mount
                .container
                .map_or(mount.list.clone(), |container| format!("{} of container {container}", mount.list));
            let entries = fields.items(&format!("/{place}")).iter().cloned().chain([mount.entry]).collect();
            fields[place] = entries;
        }
        json::without_blanks(fields)
    };
    let old_fields: BTreeMap<_, _> = edit.fields.keys().map(|field| (field, &spec[field])).collect();
    (
        side(&old, &edit.templates, pod_template, json!(old_fields)),
        side(&edit.templates, &old, &edit.pod_template(pod_template), json!(edit.fields)),
    )
}
