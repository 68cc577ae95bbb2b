//! Says what a change to a template means for the volumes and the pods that exist.

use serde_json::Value;

use super::pods::has_pods_without_volumes;
use super::stored::ApplyGoal;
use crate::k8s::body::Body;
use crate::k8s::claim_body::ClaimBody;
use crate::k8s::cluster_state::ClusterState;
use crate::k8s::json::{self, Json};
use crate::k8s::pod_body::PodBody;
use crate::k8s::set::Set;
use crate::k8s::set_edit::{Mount, SetEdit, comparable_templates, mounts_named};
use crate::k8s::target::{Target, Workload};
use crate::plan::reason::Reason;
use crate::plan::{Plan, Row, Work, migration};
use crate::sizing::planner::NO_RESTARTS;
use crate::text::note::{Command, Note, full_listing, listing};

pub(crate) fn plan(plan: &mut Plan, cluster: &ClusterState) {
    let (Work::Start(goal), Some(set)) = (plan.work.clone(), cluster.set_for(&plan.workload)) else { return };
    let Some(edit) = &goal.set_edit else { return };
    let own: ApplyGoal = goal.job_fields.get();
    plan.title = "make its volumes match the manifest".into();
    plan.facts.extend(claim_edits(&own));
    let members = cluster.members(set);
    for row in plan.rows.iter_mut().filter(|row| row.new_size.is_none()) {
        let edit = set.slot_of(&row.claim).and_then(|(template, _)| own.claim_edits.get(&template.name));
        if edit
            .zip(cluster.claims.get(&row.claim))
            .is_some_and(|(edit, claim)| edit.whole_patch(claim).is_some())
        {
            row.note = "follows its template".into();
        }
    }
    for old in comparable_templates(set.spec()) {
        let name = old.object_name().unwrap_or_default();
        let claims: Vec<_> = members
            .iter()
            .filter(|member| member.template.name == name)
            .map(|member| member.claim.target())
            .collect();
        let is_renamed =
            goal.replaced_claims().iter().any(|(claim, _)| claims.contains(&Target::claim(*claim)));
        let new_name = if is_renamed { edit.successor(set, &name).unwrap_or_default() } else { name.clone() };
        match edit.templates.iter().find(|new| new.object_name().as_ref() == Some(&new_name)) {
            _ if claims.is_empty() => {}
            Some(new) => plan.warnings.extend(left_behind(&plan.workload, &new_name, &old, new)),
            None => plan.facts.push(format!(
                "Template {name:?} is removed. These claims are kept, with their data, until you delete \
                 them: {}.",
                full_listing(claims)
            )),
        }
    }
    for template in &edit.templates {
        let name = template.object_name().unwrap_or_default();
        if set.template(&name).is_none() {
            let rows = new_claims(cluster, set, &name, template).into_iter();
            plan.rows.extend(rows.filter(|row| goal.claim(&row.claim).is_none()));
            plan.warnings.extend(replaced_volumes(set, edit, &name));
        }
    }
    if edit.fields.contains_key("serviceName") {
        let old = set.service_name().unwrap_or_default();
        plan.warn(format!(
            "A running pod keeps its DNS name under the service {old:?} until the pod is replaced, so keep \
             that service until then"
        ));
    }
    if own.replaces_pods {
        plan.facts.retain(|fact| fact != NO_RESTARTS);
        // A check speaks for the pods that stop together.
        if !goal.stops_pods_together() {
            let fact = "Each pod is replaced once, one at a time, so that it gets the new list of volumes.";
            plan.facts.push(fact.into());
        }
        let unready = cluster
            .pods_of(set)
            .map(|(_, pod)| pod)
            .find(|pod| !pod.ready && !has_pods_without_volumes(cluster, set));
        if let Some(pod) = unready {
            let why = format!(
                "pod/{} is not Ready, and each pod is replaced only once the one before it is Ready. Repair \
                 that pod first",
                pod.name()
            );
            plan.block(Reason::CannotStopPod, why);
        } else if !goal.allow_restart && !goal.stops_pods_together() && plan.blockers.is_empty() {
            let consenting = Command::plugin("apply").args(own.input).arg("--allow-restart");
            plan.block(
                Reason::NeedsRestart,
                Note::new(
                    "A running pod cannot get other volumes, so each pod must be replaced, which needs \
                     --allow-restart",
                )
                .suggest("To allow that", consenting),
            );
        }
    }
}

/// Returns a row for each claim of a template that is added.
fn new_claims(cluster: &ClusterState, set: &Set, name: &str, template: &Value) -> Vec<Row> {
    /// No set runs this many pods, so a mistyped number of replicas need not be listed.
    const MOST_ROWS: usize = 1000;
    let mut rows = Vec::new();
    for ordinal in set.ordinals.clone().take(MOST_ROWS) {
        let (claim, pod) = (set.claim_name(name, ordinal), Some(set.pod_name(ordinal)));
        let (capacity, new_size, note) = match cluster.claims.get(&claim) {
            Some(old) => (old.bound.then_some(old.capacity), None, "exists already, and is mounted as it is"),
            None => (None, template.requested_size(), "new claim"),
        };
        rows.push(Row { claim, pod, capacity, new_size, note: note.into() });
    }
    rows
}

/// Returns a warning for each volume of the pod template that an added template takes the place of.
fn replaced_volumes(set: &Set, edit: &SetEdit, name: &str) -> Vec<Note> {
    let pod_template = set.pod_template();
    let mut warnings = Vec::new();
    for volume in pod_template.volumes() {
        let old_name = volume.text("/name").unwrap_or_default();
        let is_in_its_place = |old: &Mount| {
            let mut new =
                edit.mounts.iter().filter(|new| new.entry["name"] == name && new.container.is_some());
            new.any(|new| new.container == old.container && new.entry["mountPath"] == old.entry["mountPath"])
        };
        if old_name != name
            && !mounts_named(pod_template, &[old_name.clone()].into()).iter().any(is_in_its_place)
        {
            continue;
        }
        warnings.push(Note::new(if volume.get("emptyDir").or(volume.get("ephemeral")).is_some() {
            format!(
                "The claims of {name:?} take the place of the volume {old_name:?}, which lasts only as long as its \
                 pod. Its files are lost when each pod is replaced, so first copy out any that you need"
            )
        } else {
            format!(
                "The claims of {name:?} take the place of the volume {old_name:?}. Its files stay where they are, \
                 and are not copied"
            )
        }));
    }
    warnings
}

pub(crate) fn claim_edits(goal: &ApplyGoal) -> Vec<String> {
    let mut facts = Vec::new();
    for (template, edit) in &goal.claim_edits {
        let changes =
            edit.labels.iter().chain(&edit.annotations).map(|(key, value)| {
                value.as_ref().map_or(format!("no {key}"), |value| format!("{key}={value}"))
            });
        let changes = Some(full_listing(changes)).filter(|changes| !changes.is_empty());
        facts.extend(changes.map(|changes| format!("The claims of {template:?} get {changes}.")));
        facts.extend(edit.attributes_class.iter().map(|class| {
            format!(
                "The claims of {template:?} get the attributes class {class}: one claim first, and then the \
                 rest."
            )
        }));
    }
    facts
}

/// Returns a warning about the changes that only new claims follow.
fn left_behind(workload: &Workload, name: &str, old: &Value, new: &Value) -> Option<Note> {
    let mut fields = json::differences("spec", old.spec(), new.spec());
    let is_followed = |field: &String| {
        (field == "spec.resources.requests.storage" && new.requested_size() > old.requested_size())
            || (field == "spec.volumeAttributesClassName" && new.attributes_class().is_some())
    };
    fields.retain(|field| !is_followed(field));
    let mut note = Note::new(format!(
        "The existing volumes of {name:?} stay as they are. Only new claims get the new {}",
        listing(&fields)
    ));
    if let Some(size) = old.requested_size()
        && new.requested_size() < Some(size)
    {
        note.message =
            format!("Unless you want smaller volumes, write {size} in the manifest. {}", note.message);
    }
    let can_move = fields.iter().any(|field| {
        ["spec.resources.requests.storage", "spec.storageClassName"].contains(&field.as_str())
            || field.starts_with("spec.accessModes")
    });
    let copy = migration::command(workload, None).arg(format!("--template={name}"));
    (!fields.is_empty()).then(|| {
        if can_move {
            note.suggest("To copy their data to volumes that match, afterwards", copy)
        } else {
            note
        }
    })
}
