//! Moves a stuck pod. The missing volumes are provisioned before any of the pod's volumes is released.
//!
//! ```text
//! for each candidate node:  provision the missing claims there ► release what it cannot reach
//!                           ► provision those anew ► wait for the scheduler
//! ```

use std::time::Duration;

use super::stored::{CandidateNode, RollbackState};
use super::view::RelocationView;
use crate::diagnose::pending::pinned_nodes;
use crate::diagnose::unbound::provisioning_error;
use crate::journal::progress::NodeSelection;
use crate::k8s::claim::{Claim, SELECTED_NODE};
use crate::k8s::cluster_state::ClusterState;
use crate::k8s::grpc::is_lack_of_room;
use crate::k8s::pod::Pod;
use crate::k8s::{marks, patches};
use crate::plan::next::{Halt, Next};
use crate::plan::step::{Edit, Step};
use crate::text::note::{Note, listing};

/// A provisioner removes `selected-node` when it has no room. A node is tried several times,
/// because a provisioner still answering for the old node also removes the annotation, and the
/// scheduler keeps writing it.
const MOST_TRIES: u32 = 4;
/// The provisioner retries an error that keeps `selected-node`. This long without
/// success counts as a refusal.
const PERSISTENT: Duration = Duration::from_secs(10);
/// The run waits this long for a claim that may still be provisioned before it leaves the claim's node.
const IN_FLIGHT: Duration = Duration::from_secs(120);
/// The scheduler's own backoff is at most 10 s.
const SCHEDULING: Duration = Duration::from_secs(60);

pub(crate) fn relocate(view: &RelocationView) -> Next {
    let RelocationView { cluster, relocation, state, .. } = view;
    let Some(pod) = view.pod() else {
        return view.fail(format!("pod/{} was deleted after the plan was approved", relocation.pod));
    };
    if let Some(name) =
        relocation.claims.keys().find(|name| view.journal.progress.rebound.contains_key(*name))
    {
        return view.fail(format!("pvc/{name} came into use while it was being released"));
    }
    if pod.node.is_some() {
        return Next::record(view.journal, |progress| {
            progress.job_fields.set(RollbackState { pod: state.pod + 1, ..RollbackState::default() });
            progress.selections.clear();
            progress.recreated.clear();
        });
    }
    let claims = cluster.claims_of(pod);
    let is_known = |name: &String| {
        let uid = view.journal.progress.recreated.get(name).unwrap_or(&relocation.claims[name].uid);
        claims.iter().any(|claim| claim.meta.uid == *uid)
    };
    if let Some(name) = relocation.claims.keys().find(|name| !is_known(name)) {
        return view.fail(format!("pvc/{name} was deleted or replaced after the plan was approved"));
    }
    match relocation.candidates.get(state.candidate) {
        Some(candidate) => try_node(view, pod, &claims, candidate),
        None if relocation.candidates.is_empty() => {
            let is_stale = |node: &str| !cluster.nodes.contains_key(node);
            deselect(&claims, is_stale).unwrap_or_else(|| await_node(view, pod, &claims))
        }
        None => give_up(view, &claims),
    }
}

fn try_node(view: &RelocationView, pod: &Pod, claims: &[&Claim], candidate: &CandidateNode) -> Next {
    let cluster = view.cluster;
    let Some(node) = cluster.nodes.get(&candidate.node) else {
        return refuse(view, candidate, "it is gone");
    };
    if let Some(claim) = claims.iter().find(|claim| claim.bound && cluster.volume_of(claim).is_none()) {
        return Next::Wait(format!("the volume of pvc/{}", claim.name()));
    }
    let is_dynamic =
        |claim: &Claim| view.relocation.claims.get(claim.name()).is_some_and(|planned| planned.is_dynamic);
    let out_of_reach =
        claims.iter().copied().filter(|claim| cluster.volume_of(claim).is_some_and(|pv| !node.reaches(pv)));
    let (originals, own): (Vec<_>, Vec<_>) = out_of_reach.partition(|claim| view.is_original(claim));
    // If some node reaches every volume, the scheduler may be binding the pod to it right now.
    let could_start = claims.iter().all(|claim| claim.bound) && pinned_nodes(cluster, pod).next().is_some();
    let release = |claims: &[&Claim]| {
        if could_start {
            view.begin_release(claims).after(
                PERSISTENT,
                format!("{} fits", pod.meta.uid),
                format!("the scheduler to look at pod/{}", pod.name()),
            )
        } else {
            view.begin_release(claims)
        }
    };
    if !own.is_empty() {
        return release(&own);
    }
    let missing: Vec<_> = claims.iter().copied().filter(|claim| !claim.bound && is_dynamic(claim)).collect();
    if !missing.is_empty() {
        return provision(view, candidate, &missing);
    }
    match originals.iter().find(|claim| !candidate.releases.contains(&claim.meta.name)) {
        Some(claim) => {
            view.fail(format!("{} no longer reaches the volume of pvc/{}", candidate.node, claim.name()))
        }
        None if originals.is_empty() => await_node(view, pod, claims),
        None => release(&originals),
    }
}

fn provision(view: &RelocationView, candidate: &CandidateNode, missing: &[&Claim]) -> Next {
    let cluster = view.cluster;
    let node = candidate.node.as_str();
    let why = |claim: &Claim| {
        let error = provisioning_error(cluster, claim)
            .unwrap_or_else(|| "something keeps removing the claim's selected node".into());
        format!("pvc/{}: {error}", claim.name())
    };
    let selection = |claim: &Claim| view.journal.progress.selections.get(&claim.meta.uid).copied();
    let (selected, unselected): (Vec<&Claim>, Vec<&Claim>) = missing.iter().partition(|claim| {
        claim.volume.is_some() || claim.selected_node() == Some(node) && selection(claim).is_some()
    });
    let patience = |claim: &Claim| patience(cluster, claim, selection(claim)?);
    // A volume that appeared after the run had moved on would pin the pod here, and not be parked.
    let move_on = |failed: &Claim| {
        let refusal = refuse(view, candidate, &why(failed));
        let mut others = selected.iter().filter(|claim| claim.name() != failed.name());
        match others.find(|claim| patience(claim) != Some(PERSISTENT)) {
            Some(other_operation) => refusal.after(
                IN_FLIGHT,
                format!("leaving {node}"),
                format!("pvc/{} to be provisioned or refused", other_operation.name()),
            ),
            None => refusal,
        }
    };
    if let Some(claim) =
        unselected.iter().find(|claim| selection(claim).is_some_and(|s| s.tries >= MOST_TRIES))
    {
        return move_on(claim);
    }
    let select = |claim: &&Claim| {
        let before = selection(claim)
            .unwrap_or(NodeSelection { tries: 0, failures: cluster.provisioning_failures(claim) });
        Step::SelectNode {
            claim: claim.meta.object_version(),
            node: node.into(),
            selection: NodeSelection { tries: before.tries + 1, ..before },
        }
    };
    if let Some(next) = Next::all(unselected.iter().map(select)) {
        return next;
    }
    let waiting_for = format!(
        "{} to be provisioned on {node}",
        listing(selected.iter().map(|claim| format!("pvc/{}", claim.name())))
    );
    let failing =
        selected.iter().filter_map(|claim| Some((claim, patience(claim)?, selection(claim)?.tries)));
    match failing.min_by_key(|(_, period, _)| *period) {
        Some((claim, period, tries)) => {
            move_on(claim).after(period, format!("{} on {node}, try {tries}", claim.meta.uid), waiting_for)
        }
        None => Next::Wait(waiting_for),
    }
}

/// Returns how long a claim that keeps its selected node may go without a volume, if provisioning has
/// failed since the selection.
///
/// An event names no node and can arrive late, so a single failure may still come from the old node. A lack
/// of room most likely does too: for the new node, the provisioner would have removed the selection.
fn patience(cluster: &ClusterState, claim: &Claim, selection: NodeSelection) -> Option<Duration> {
    if claim.volume.is_some() {
        return None;
    }
    let error = provisioning_error(cluster, claim)?;
    match cluster.provisioning_failures(claim).saturating_sub(selection.failures) {
        0 => None,
        2.. if !is_lack_of_room(&error) => Some(PERSISTENT),
        _ => Some(IN_FLIGHT),
    }
}

fn refuse(view: &RelocationView, candidate: &CandidateNode, why: &str) -> Next {
    Next::record(view.journal, |progress| {
        progress.selections.clear();
        progress.job_fields.update(|state: &mut RollbackState| {
            state.candidate += 1;
            state.refusals.push(format!("{} ({why})", candidate.node));
        });
    })
}

/// Ends a failed move, and leaves the pod no more pinned than it was before.
fn give_up(view: &RelocationView, claims: &[&Claim]) -> Next {
    let RelocationView { relocation, state, .. } = view;
    let was_released = |name: &str| {
        relocation.claims.get(name).is_some_and(|planned| planned.was_bound)
            && view.journal.progress.recreated.contains_key(name)
    };
    let released: Vec<_> =
        claims.iter().map(|claim| claim.name()).filter(|name| was_released(name)).collect();
    let tried = |node: &str| relocation.candidates.iter().any(|candidate| candidate.node == node);
    let is_own =
        |claim: &&Claim| claim.bound && !view.is_original(claim) && claim.selected_node().is_some_and(tried);
    let own = Vec::from_iter(claims.iter().copied().filter(is_own));
    if !own.is_empty() && released.is_empty() && !state.has_given_up {
        return view.begin_release(&own);
    }
    if !state.has_given_up {
        return deselect(claims, tried).unwrap_or_else(|| {
            Next::record(view.journal, |progress| {
                progress.job_fields.update(|state: &mut RollbackState| state.has_given_up = true)
            })
        });
    }
    let originals = match released.as_slice() {
        [] => "The pod has all of its original volumes".into(),
        names => format!("The original volume of {} is parked", listing(names)),
    };
    view.fail(format!(
        "None of the nodes that were tried could take pod/{}: {}. {originals}. Another try helps only once a \
         node can provision these claims, for example because it has more room",
        relocation.pod,
        state.refusals.join("; ")
    ))
}

fn deselect(claims: &[&Claim], is_stale: impl Fn(&str) -> bool) -> Option<Next> {
    let stale =
        claims.iter().filter(|claim| claim.volume.is_none() && claim.selected_node().is_some_and(&is_stale));
    Next::all(
        stale.map(|claim| Step::edit(Edit::Deselect, &claim.meta, patches::annotation(SELECTED_NODE, None))),
    )
}

/// A scheduler that has given up on a pod tries again when the pod changes.
fn await_node(view: &RelocationView, pod: &Pod, claims: &[&Claim]) -> Next {
    let token = format!("{}-{}", view.journal.id, view.journal.progress.parked.len());
    if pod.meta.annotation(marks::WAKE) != Some(&token) && !view.journal.progress.cannot_wake {
        return Next::step(Step::Wake { pod: pod.meta.object_version(), token });
    }
    let waiting_for = format!("pod/{} to be scheduled", pod.name());
    if let Some(why) = &pod.unschedulable
        && claims.iter().all(|claim| claim.bound)
    {
        let note = Note::new(format!(
            "The volumes of pod/{} are in place, but it has no node yet: {why}",
            pod.name()
        ));
        let pause = Next::Stop(Halt::Paused(note.suggest("To wait longer", view.journal.resume_command())));
        return pause.after(SCHEDULING, format!("{} unscheduled", pod.meta.uid), waiting_for);
    }
    Next::Wait(waiting_for)
}
