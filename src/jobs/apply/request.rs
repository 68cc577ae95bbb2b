//! Works out what a manifest asks of a StatefulSet.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

use super::pods::has_pods_without_volumes;
use super::stored::ApplyGoal;
use super::{describe, renamed};
use crate::client::error::ApiError;
use crate::diagnose::claim_edit::ClaimEdit;
use crate::engine::prepare::{Planning, Request};
use crate::journal::goal::{Goal, JobName};
use crate::journal::size_request::{SizeRequest, Sizes};
use crate::k8s::body::Body;
use crate::k8s::claim_body::ClaimBody;
use crate::k8s::cluster_state::ClusterState;
use crate::k8s::json::Json;
use crate::k8s::set::Set;
use crate::k8s::set_edit::{SetEdit, comparable_templates, mounts_named};
use crate::k8s::target::Workload;
use crate::manifest::Manifest;
use crate::plan::inventory::Inventory;
use crate::plan::job::Jobs;
use crate::plan::{Plan, UsageError};
use crate::sizing::request::ResizeWorkloads;
use crate::sizing::sizes::ResizeRequest;
use crate::text::name::digest;
use crate::text::note::Note;

pub(crate) struct ApplyManifests {
    pub sizes: ResizeWorkloads,
}

/// The settings that all manifests of one command share.
pub(crate) struct ApplyOptions {
    pub input: Vec<String>,
    pub allow_restart: bool,
}

impl ApplyOptions {
    /// Adds the request for one StatefulSet. A manifest that only grows sizes becomes a plain resize.
    pub(crate) fn add(
        &self,
        all: &mut ResizeWorkloads,
        inventory: &Inventory,
        workload: Workload,
        manifest: &Manifest,
        server_minor: Option<u64>,
    ) -> Result<(), UsageError> {
        let live = inventory.cluster.set_for(&workload);
        let mut sizes = manifest.sizes(live)?;
        sizes.retain(|name, size| {
            live.and_then(|set| set.template(name)).is_none_or(|old| size.resolve(old.size) >= old.size)
        });
        let mut size_request = SizeRequest { sizes: Sizes::ByTemplate(sizes), ..SizeRequest::default() };
        let digest = digest(&manifest.spec.to_string());
        let stored = inventory.journal_of(&workload);
        let midway =
            stored.filter(|journal| journal.goal.job == JobName::Apply && !journal.is_at_safe_point());
        let base = match (midway, live) {
            // The set cannot be compared now. Any other size request makes the planner ask for a resume first.
            (Some(journal), _) => {
                let is_same = journal.goal.job_fields.get::<ApplyGoal>().digest == digest;
                size_request =
                    if is_same { journal.goal.size_request.clone() } else { SizeRequest::default() };
                Some(Goal::new(JobName::Apply))
            }
            (None, Some(live)) => {
                all.conflicts.extend(refusal(manifest, live).map(|note| (workload.clone(), note)));
                self.goal(&inventory.cluster, manifest, live, server_minor, digest)?
            }
            (None, None) => None,
        };

        all.bases.extend(base.map(|base| (workload.clone(), base)));
        all.requests.push(ResizeRequest {
            workload,
            size_request,
            by_name: true,
            allow_restart: self.allow_restart,
        });
        Ok(())
    }

    fn goal(
        &self,
        cluster: &ClusterState,
        manifest: &Manifest,
        live: &Set,
        server_minor: Option<u64>,
        digest: String,
    ) -> Result<Option<Goal>, UsageError> {
        let (old, new) = (comparable_templates(live.spec()), comparable_templates(&manifest.spec));
        new.iter()
            .try_for_each(check_text)
            .map_err(|problem| manifest.origin.error(format!("{}: {problem}", manifest.target)))?;
        let by_name = |templates: &[Value]| {
            BTreeMap::from_iter(templates.iter().filter_map(|it| Some((it.object_name()?, it.clone()))))
        };
        let (old_by_name, new_by_name) = (by_name(&old), by_name(&new));
        let volume_names = &BTreeSet::from_iter(old_by_name.keys().cloned())
            ^ &BTreeSet::from_iter(new_by_name.keys().cloned());
        let mounts = mounts_named(manifest.spec.at("/template"), &volume_names);
        let edit = SetEdit {
            fields: manifest.immutable_fields(live, server_minor),
            templates: new,
            volume_names,
            mounts,
        };

        let pod_template = live.pod_template();
        let is_rolled = edit.pod_template(pod_template) != *pod_template && !live.updates_on_delete();
        let is_added = new_by_name.keys().any(|name| !old_by_name.contains_key(name));
        let has_pods = cluster.pods_of(live).next().is_some();
        let replaces_pods = has_pods
            && (is_added || is_rolled || (self.allow_restart && has_pods_without_volumes(cluster, live)));
        let shrinks = live.templates.iter().any(|old| {
            new_by_name
                .get(&old.name)
                .and_then(|new| new.requested_size())
                .is_some_and(|size| size < old.size)
        });
        if manifest.conflict(live, server_minor).is_none() && !shrinks && !replaces_pods {
            return Ok(None);
        }
        let claim_edits = old_by_name
            .iter()
            .filter_map(|(name, old)| {
                Some((name.clone(), ClaimEdit::between(old, new_by_name.get(name)?, live)?))
            })
            .collect();
        let mut goal = Goal { set_edit: Some(edit), ..Goal::new(JobName::Apply) };
        goal.job_fields.set(ApplyGoal { input: self.input.clone(), digest, claim_edits, replaces_pods });
        Ok(Some(goal))
    }
}

/// Labels and annotations are written to claims, so a value that was misread must not get that far.
fn check_text(template: &Value) -> Result<(), String> {
    for field in ["labels", "annotations"] {
        for (key, value) in template.metadata()[field].as_object().into_iter().flatten() {
            match value.as_str() {
                None => {
                    return Err(format!(
                        "the value of {key} in a template's {field} is read as {value}, not as text; put it \
                         in quotes"
                    ));
                }
                Some(text) if text.contains(char::REPLACEMENT_CHARACTER) => {
                    return Err(format!(
                        "the value of {key} in a template's {field} is not UTF-8; save the file as UTF-8"
                    ));
                }
                Some(_) => {}
            }
        }
    }
    Ok(())
}

/// Returns why no new set could stand in for the live one.
fn refusal(manifest: &Manifest, live: &Set) -> Option<Note> {
    let (origin, set) = (&manifest.origin, &manifest.target);
    if manifest.changes_selector(live) {
        return Some(Note::new(format!(
            "The manifest ({origin}) changes the selector of {set}. A set with another selector would not \
             adopt the running pods, and could not replace them either, because their names are taken. Put \
             the selector back, or give the set another name"
        )));
    }
    let kept = BTreeSet::from_iter(
        manifest.spec.items("/volumeClaimTemplates").iter().filter_map(|it| it.object_name()),
    );
    let removed = live.templates.iter().map(|template| &template.name).filter(|name| !kept.contains(*name));
    let still_mounted = removed.into_iter().find(|name| {
        let mounts = mounts_named(manifest.spec.at("/template"), &[(*name).clone()].into());
        !mounts.is_empty() && mounts.iter().all(|mount| mount.container.is_some())
    })?;
    Some(Note::new(format!(
        "The manifest ({origin}) removes the template {still_mounted:?} of {set}, but its pod template \
         still mounts that volume. Remove the mount too, or give the pod a volume of that name"
    )))
}

impl Request for ApplyManifests {
    fn allow_restart(&mut self) {
        self.sizes.allow_restart();
    }

    async fn gather(&mut self, planning: &Planning<'_>, inventory: &mut Inventory) -> Result<(), ApiError> {
        self.sizes.gather(planning, inventory).await
    }

    fn plan(&self, jobs: Jobs, inventory: &Inventory) -> Result<Vec<Plan>, UsageError> {
        let mut plans = self.sizes.plan(jobs, inventory)?;
        for plan in &mut plans {
            renamed::add(plan, &inventory.cluster);
            describe::plan(plan, &inventory.cluster);
        }
        Ok(plans)
    }
}
