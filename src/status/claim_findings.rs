//! Says what is wrong with one claim, and what cures it.

use std::collections::BTreeSet;

use k8s_openapi::jiff::Timestamp;

use super::report::{ClaimHealth, Concern, Finding, StatusRow};
use crate::diagnose::deleted_claim;
use crate::diagnose::drivers::Meaning;
use crate::diagnose::expandability::rebind_if_enlarged;
use crate::diagnose::expansion::LEFTOVER_STAGE;
use crate::diagnose::expansion::state::Expansion;
use crate::diagnose::modification;
use crate::diagnose::reconnect::{self, obstacle, volume_to_return_to};
use crate::diagnose::unbound::why_unbound;
use crate::jobs::recover::planner::case::{FailedClaim, RecoverRequest, Route};
use crate::jobs::recover::planner::choice;
use crate::journal::size_request::{Scope, SizeRequest};
use crate::k8s::claim::Claim;
use crate::k8s::claim_body::ClaimBody;
use crate::k8s::cluster_state::ClusterState;
use crate::k8s::set::Set;
use crate::k8s::size::Size;
use crate::k8s::storage::Volume;
use crate::k8s::target::{Target, Workload};
use crate::plan::{migration, waits};
use crate::text::note::{Command, Cure, Note, listing};

pub(crate) fn binding_finding(
    cluster: &ClusterState,
    near: &ClusterState,
    claim: &Claim,
    row: &StatusRow,
) -> Option<(Concern, Note)> {
    let target = claim.target();
    let recover = Command::plugin("recover").arg(&target);
    match row.state {
        ClaimHealth::Lost => {
            let name = claim.volume.as_deref().unwrap_or_default();
            let note = |why: &str| {
                Note::new(format!(
                    "{target} has lost its PersistentVolume, so no new pod can mount it. {why}"
                ))
            };
            let volume = near.volume_of(claim);
            let note = if volume.is_none() && near.classes.is_some() {
                note(&format!(
                    "pv/{name} does not exist. If its disk still does, create a PersistentVolume of that name \
                     for it, with the policy Retain"
                ))
            } else if let Some(why) = volume.and_then(|volume| obstacle(cluster, claim.name(), volume)) {
                note(&why)
            } else {
                note(&format!("pv/{name} does not name this claim"))
                    .suggest("To put the claim back on that volume", recover)
            };
            Some((Concern::ClaimLost, note))
        }
        ClaimHealth::Deleting => {
            let volume = near.volume_of(claim);
            let note = deleted_in_use(cluster, claim, volume)
                .or(deleted_claim::lingering(cluster, claim, volume))?;
            Some((Concern::ClaimDeleting, note))
        }
        // A pod that waits for the claim has the finding.
        ClaimHealth::Unbound if row.pods.is_empty() => {
            let why = why_unbound(near, claim)?;
            Some((Concern::ClaimUnbound, why.prefixed(format!("{target} "))))
        }
        _ => None,
    }
}

/// `volume` is `None` if the user may not read it.
fn deleted_in_use(cluster: &ClusterState, claim: &Claim, volume: Option<&Volume>) -> Option<Note> {
    const KEEP: &str = "To keep the data safe now, with no restart";
    let (name, target) = (volume_to_return_to(cluster, claim)?, claim.target());
    let pods: Vec<_> = cluster.live_users(claim.name()).collect();
    let is_retained = volume.is_some_and(Volume::is_retained);
    let mut note = Note::new(format!(
        "{target} is Terminating, and its data is still there. Do not stop {} yourself: {}{}",
        listing(pods.iter().map(|pod| pod.target())),
        deleted_claim::outlook(cluster, claim),
        if is_retained { "" } else { ", and the data may be erased" }
    ));
    let recover = Command::plugin("recover").arg(&target);
    let refusal = volume.and_then(|volume| obstacle(cluster, claim.name(), volume));
    if let Some(why) = refusal.or_else(|| claim.why_not_recreatable()) {
        note.message += &format!(". recover cannot put the claim back, because {why}");
        let note = if is_retained { note } else { note.suggest(KEEP, deleted_claim::retain_command(name)) };
        if volume.is_some_and(|volume| volume.meta.terminating) {
            let save = Command::kubectl("get").arg(format!("pv/{name}")).arg("--output=yaml");
            let then = "Once the pod has stopped, create the PV again from that manifest, and run";
            let note = note.suggest("To save the PV's manifest", save);
            return Some(note.suggest(then, reconnect::command(claim.name(), name)));
        }
        return Some(note);
    } else if pods.iter().any(|pod| deleted_claim::needs_manual_stop(cluster, claim, pod)) {
        return Some(note.suggest("To keep the data safe now, and to see how to go on", recover));
    }
    let note = if is_retained { note } else { note.suggest(KEEP, recover.clone()) };
    Some(note.suggest("To put the claim back on its volume", recover.arg("--allow-restart")))
}

/// The cures of some findings include stopping a pod, which must wait while that pod holds a Terminating claim.
pub(super) fn forbid_pod_stops(cluster: &ClusterState, findings: &mut [Finding]) {
    let may_stop_pod = |finding: &&mut Finding| finding.concern == Concern::ExpansionWaiting;
    for Finding { claims, note, .. } in findings.iter_mut().filter(may_stop_pod) {
        let mut pods = claims.iter().flat_map(|claim| cluster.users(claim)).filter(|pod| pod.node.is_some());
        if let Some((pod, claim)) =
            pods.find_map(|pod| Some((pod, deleted_claim::of_pod(cluster, pod).next()?)))
        {
            note.message = format!(
                "{}. Do not stop pod/{} yet, because pvc/{} is Terminating, and would disappear with it",
                note.message.trim_end_matches('.'),
                pod.name(),
                claim.name()
            );
        }
    }
}

pub(crate) fn expansion_finding(
    near: &ClusterState,
    claim: &Claim,
    row: &StatusRow,
    expansion: &Expansion,
) -> Option<(Concern, Note)> {
    let target = claim.target();
    if row.state == ClaimHealth::Failed {
        return Some((Concern::ExpansionFailed, failure_advice(near, claim, row, expansion)?));
    } else if row.state != ClaimHealth::Waiting {
        if !claim.has_leftover_stage {
            return None;
        }
        let message = format!(
            "{target} has the size that it requests. {LEFTOVER_STAGE} from now on. The next resize clears that first"
        );
        return Some((Concern::LeftoverResizeStatus, Note::new(message)));
    }
    let story =
        format!("{target} has {} and asks for {}: {}", claim.capacity, claim.charge(), expansion.in_words());
    if expansion.state.is_at_rest() && row.pods.is_empty() {
        return Some((Concern::AwaitingMount, Note::new(format!("{story}. Nothing needs to be done"))));
    }
    let mut note = waits::expansion::cure(near, claim, expansion);
    note.message = format!("{story}. {}", note.message);
    note.suggestions.extend(way_back_from_typo(near, claim));
    Some((Concern::ExpansionWaiting, note))
}

fn failure_advice(
    near: &ClusterState,
    claim: &Claim,
    row: &StatusRow,
    expansion: &Expansion,
) -> Option<Note> {
    let target = claim.target();
    if let Some(cure) = rebind_if_enlarged(near.volume_of(claim), near, claim) {
        let story = format!("{target} has {} and asks for {}", claim.capacity, claim.request);
        return Some(cure.prefixed(format!("{story}. ")));
    }
    // Naming the set lets a template that holds the failed size be corrected too.
    let (workload, scope) = match &row.stateful_set {
        Some(set) if row.template_size >= Some(claim.charge()) => (Target::set(set), Scope::WholeSet),
        _ => (target.clone(), Scope::Claims([row.name.clone()].into())),
    };
    let request = RecoverRequest {
        workload: Workload::new(&row.namespace, workload),
        size_request: SizeRequest { scope, ..SizeRequest::default() },
        chosen: None,
        by_name: true,
        allow_restart: false,
        lowerable: None,
    };
    let mut note = choice::advice(near, &request, claim)?;
    if let Some(Meaning::Unsupported(_)) = expansion.meaning {
        let purpose = "To copy the data to a new volume of that size instead".to_owned();
        note.suggestions
            .insert(0, Cure { purpose, command: migration::command(&target, Some(claim.request)) });
    }
    Some(note)
}

/// An error that may pass is bad news if the size is a typo, because a volume that has grown never shrinks.
fn way_back_from_typo(near: &ClusterState, claim: &Claim) -> Option<Cure> {
    if claim.request < claim.capacity.times(10) {
        return None;
    }
    let size = (claim.capacity + Size::from_bytes(1)).round_up(Size::GI);
    let route = FailedClaim::of(near, claim, None)?.route(size).ok()?;
    let command = Command::plugin("recover").arg(claim.target()).arg(format!("--to={size}"));
    Some(Cure {
        purpose: format!(
            "If {} was a typo, to ask for {size} or another size before the disk grows",
            claim.request
        ),
        command: command.args(matches!(route, Route::Rebind { .. }).then_some("--allow-restart")),
    })
}

pub(crate) fn modification_finding(claim: &Claim, now: Timestamp) -> Option<(Concern, Note)> {
    Some((Concern::ModificationFailed, modification::advice(claim, now)?))
}

/// Returns a notice if the claim's class or access modes are not those of its template.
pub(crate) fn class_finding(claim: &Claim, set: &Set) -> Option<(Concern, Note)> {
    let (template, _) = set.slot_of(claim.name())?;
    let (target, own_class) = (claim.target(), claim.class.as_ref());
    let note = |difference: String| {
        Note::new(format!(
            "Template {:?} of statefulset/{} has {difference}, and {target} does not. Only new claims follow a \
             template",
            template.name,
            set.name()
        ))
    };
    const COPY: &str = "To copy the data to a volume that matches";
    let copy = migration::command(&target, None);
    let note = match template.class.as_ref().zip(own_class) {
        _ if !claim.bound => return None,
        // A template changes only with a new set, so this claim was moved after its template was written.
        Some((class, own))
            if class != own && claim.prebound_at >= set.meta.created && claim.prebound_at.is_some() =>
        {
            let words =
                [set.target().to_string(), format!("--template={}", template.name), format!("--class={own}")];
            let purpose = format!("To give the template, and any other claim of it, the class {own} too");
            note(format!("the class {class}")).suggest(purpose, migration::command_with(words))
        }
        Some((class, own)) if class != own => {
            note(format!("the class {class}")).suggest(COPY, copy.arg(format!("--class={class}")))
        }
        _ => {
            let modes = BTreeSet::from_iter(set.raw_template(&template.name)?.access_modes());
            if modes == claim.access_modes() {
                return None;
            }
            note(format!("the access modes {}", listing(modes))).suggest(COPY, copy)
        }
    };
    Some((Concern::DiffersFromTemplate, note))
}
