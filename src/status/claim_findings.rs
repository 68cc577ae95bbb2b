//! Says what is wrong with one claim, and what cures it.

use std::collections::BTreeSet;

use k8s_openapi::jiff::Timestamp;
use serde_json::Value;

use super::report::{ClaimHealth, Concern, Finding, StatusRow};
use crate::diagnose::deleted_claim;
use crate::diagnose::expansion::LEFTOVER_STAGE;
use crate::diagnose::expansion::state::{Expansion, ExpansionState};
use crate::diagnose::modification;
use crate::diagnose::reconnect::{obstacle, volume_to_return_to};
use crate::diagnose::unbound::why_unbound;
use crate::jobs::recover::planner::case::RecoverRequest;
use crate::jobs::recover::planner::choice;
use crate::journal::size_request::{Scope, SizeRequest};
use crate::k8s::claim::Claim;
use crate::k8s::cluster_state::ClusterState;
use crate::k8s::json::Json;
use crate::k8s::set::Set;
use crate::k8s::storage::Volume;
use crate::k8s::target::{Target, Workload};
use crate::plan::migration::{self, WITHOUT_RESIZER};
use crate::text::note::{Command, Note, listing};

pub(crate) fn binding_finding(
    cluster: &ClusterState,
    near: &ClusterState,
    claim: &Claim,
    row: &StatusRow,
) -> Option<(Concern, Note)> {
    let target = Target::claim(claim.name());
    let recover = Command::plugin("recover").arg(&target);
    match row.state {
        ClaimHealth::Lost => {
            let name = claim.volume.as_deref().unwrap_or_default();
            let note = |why: &str| {
                Note::new(format!(
                    "{target} has lost its PersistentVolume, so no new pod can mount it. {why}"
                ))
            };
            Some((
                Concern::ClaimLost,
                match near.volume_of(claim) {
                    None if near.classes.is_some() => note(&format!(
                        "pv/{name} does not exist. If its disk still does, create a PersistentVolume of \
                         that name for it, with the policy Retain"
                    )),
                    volume => match volume.and_then(|volume| obstacle(cluster, claim.name(), volume)) {
                        Some(why) => note(&why),
                        None => note(&format!("pv/{name} does not name this claim"))
                            .suggest("To put the claim back on that volume", recover),
                    },
                },
            ))
        }
        ClaimHealth::Deleting => {
            let note = deleted_in_use(cluster, claim, near.volume_of(claim));
            Some((
                Concern::ClaimDeleting,
                note.or_else(|| {
                    deleted_claim::lingering(
                        cluster,
                        claim,
                        near.volume_of(claim).is_some_and(Volume::is_retained),
                    )
                })?,
            ))
        }
        // A pod that waits for the claim has the finding.
        ClaimHealth::Unbound if row.pods.is_empty() => {
            let why = why_unbound(near, claim)?;
            Some((Concern::ClaimUnbound, Note { message: format!("{target} {}", why.message), ..why }))
        }
        _ => None,
    }
}

/// `volume` is `None` if the user may not read it.
fn deleted_in_use(cluster: &ClusterState, claim: &Claim, volume: Option<&Volume>) -> Option<Note> {
    const KEEP: &str = "To keep the data safe now, with no restart";
    let (name, target) = (volume_to_return_to(cluster, claim)?, Target::claim(claim.name()));
    let pods: Vec<_> = cluster.users(claim.name()).filter(|pod| !pod.ended).collect();
    let is_retained = volume.is_some_and(Volume::is_retained);
    let mut note = Note::new(format!(
        "{target} is Terminating, and its data is still there. Do not stop {} yourself: {}{}",
        listing(pods.iter().map(|pod| format!("pod/{}", pod.name()))),
        deleted_claim::outlook(cluster, claim),
        if is_retained { "" } else { ", and the data may be erased" }
    ));
    let recover = Command::plugin("recover").arg(&target);
    let refusal = volume.and_then(|volume| obstacle(cluster, claim.name(), volume));
    if let Some(why) = refusal.or_else(|| deleted_claim::why_not_recreatable(claim)) {
        note.message += &format!(". recover cannot put the claim back, because {why}");
        let note = if is_retained { note } else { note.suggest(KEEP, deleted_claim::retain_command(name)) };
        if volume.is_some_and(|volume| volume.meta.terminating) {
            let save = Command::kubectl("get").arg(format!("pv/{name}")).arg("--output=yaml");
            let purpose = "To save the PV's manifest. Once the pod has stopped, create the PV again from it, and \
                           run recover --volume";
            return Some(note.suggest(purpose, save));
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
    let may_stop_pod = |finding: &&mut Finding| {
        matches!(finding.concern, Concern::ExpansionWaiting | Concern::PodStuck | Concern::VolumeNotMounted)
    };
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
    let target = Target::claim(claim.name());
    if row.state == ClaimHealth::Failed {
        // Naming the set lets a template that holds the failed size be corrected too.
        let set = row.stateful_set.as_ref().filter(|_| row.template_size >= Some(claim.charge()));
        let (workload, scope) = set.map_or_else(
            || (target.clone(), Scope::Claims([row.name.clone()].into())),
            |set| (Target::set(set), Scope::WholeSet),
        );
        let request = RecoverRequest {
            workload: Workload::new(&row.namespace, workload),
            size_request: SizeRequest { scope, ..SizeRequest::default() },
            chosen: None,
            by_name: true,
            allow_restart: false,
            lowerable: None,
        };
        return Some((Concern::ExpansionFailed, choice::advice(near, &request, claim)?));
    } else if row.state != ClaimHealth::Waiting {
        let note = || {
            Note::new(format!(
                "{target} has the size that it requests. {LEFTOVER_STAGE} from now on. The next kubectl \
                 volume resize clears that first"
            ))
        };
        return claim.has_leftover_stage.then(|| (Concern::LeftoverResizeStatus, note()));
    }
    let story =
        format!("{target} has {} and asks for {}: {}", claim.capacity, claim.charge(), expansion.in_words());
    let note = |advice: &str| Note::new(format!("{story}. {advice}"));
    let follow = Command::plugin("resize").arg(&target).arg(claim.request);
    let note = match expansion.state {
        ExpansionState::AwaitingMount | ExpansionState::Queued if row.pods.is_empty() => {
            return Some((Concern::AwaitingMount, note("Nothing needs to be done")));
        }
        ExpansionState::AwaitingMount | ExpansionState::Queued => {
            note("No pod mounts the claim read-write. Start one that does")
        }
        ExpansionState::NeedsOffline if row.stateful_set.is_some() => {
            note("The volume grows only while its pod is stopped")
                .suggest("To stop the pod, and grow the volume", follow.arg("--allow-restart"))
        }
        ExpansionState::NeedsOffline => {
            note("Stop the pods that use the claim").suggest("Then, to follow the expansion", follow)
        }
        ExpansionState::Unanswered if claim.has_leftover_stage => {
            note(LEFTOVER_STAGE).suggest("To clear that status, and grow the claim", follow)
        }
        ExpansionState::Unanswered => note("If this lasts, the driver's resizer is missing or down")
            .suggest("To follow the expansion", follow)
            .suggest(WITHOUT_RESIZER, migration::command(&target, Some(claim.request))),
        _ => note(expansion.cure().unwrap_or("Kubernetes keeps trying"))
            .suggest("To follow the expansion", follow),
    };
    Some((Concern::ExpansionWaiting, note))
}

pub(crate) fn modification_finding(claim: &Claim, now: Timestamp) -> Option<(Concern, Note)> {
    Some((Concern::ModificationFailed, modification::advice(claim, now)?))
}

/// Returns a notice if the template was changed in a way that only new claims follow.
pub(crate) fn class_finding(claim: &Claim, set: &Set) -> Option<(Concern, Note)> {
    let (template, _) = set.slot_of(claim.name())?;
    let target = Target::claim(claim.name());
    let wanted = set.raw_template(&template.name);
    let modes = |raw: &Value| BTreeSet::from_iter(raw.texts("/spec/accessModes"));
    let class = template.class.as_ref().filter(|class| claim.class.as_ref().is_some_and(|own| own != *class));
    let difference = match (class, wanted.map(modes).filter(|wanted| *wanted != modes(&claim.raw))) {
        (Some(class), _) => format!("the class {class}"),
        (None, modes) => format!("the access modes {}", listing(modes?)),
    };
    let note = Note::new(format!(
        "Template {:?} of statefulset/{} has {difference}, and {target} does not. Only new claims follow a \
         template",
        template.name,
        set.name()
    ));
    Some((
        Concern::DiffersFromTemplate,
        note.suggest(
            "To copy the data to a volume that matches",
            migration::command(&target, None).args(class.map(|class| format!("--class={class}"))),
        ),
    ))
}
