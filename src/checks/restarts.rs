//! Checks that the pods that a plan may stop can be stopped, and would get a node again.

use std::collections::BTreeMap;

use serde_json::Value;

use super::input::CheckInput;
use super::lookups::{Lookup, Lookups};
use crate::diagnose::expansion::diagnose;
use crate::diagnose::restart::pod_to_stop;
use crate::journal::goal::Goal;
use crate::k8s::body::Body;
use crate::k8s::cluster_state::ClusterState;
use crate::k8s::kind::Kind;
use crate::k8s::node::Node;
use crate::k8s::pod::Pod;
use crate::k8s::storage::Volume;
use crate::placement::fit;
use crate::placement::neighbours;
use crate::plan::Plan;
use crate::plan::effect::Effect;
use crate::plan::migration;
use crate::plan::reason::Reason;
use crate::text::note::{Command, Note, listing};

/// The check could not be made, because an object that it needs could not be read.
pub(crate) struct NotChecked;

pub(crate) fn check(plan: &mut Plan, input: &CheckInput) {
    // Advice about the pods' present nodes would contradict a plan that wants them elsewhere.
    if plan.is_blocked_for(Reason::NoNodeFits) && input.goal.copy.is_some() {
        return;
    }
    let CheckInput { goal, cluster, .. } = input;
    let is_optional = !input
        .effects
        .iter()
        .any(|effect| matches!(effect, Effect::StopPod { is_certain: true, .. } | Effect::ReplacePods));
    let stopped = pods_to_stop(input);
    let (mut notes, mut is_unknown) = (Vec::new(), false);
    let replaced = if input.effects.contains(&Effect::ReplacePods) { input.set } else { None };
    let replaced = replaced.into_iter().flat_map(|set| cluster.pods_of(set)).map(|(_, pod)| pod);
    for pod in stopped.values().map(|(pod, _)| *pod).chain(replaced) {
        match lack_of_node(input.lookups, cluster, goal, pod) {
            Ok(note) => notes.extend(note),
            Err(NotChecked) => is_unknown = true,
        }
    }
    if is_unknown {
        plan.not_checked
            .push("whether a stopped pod would get a node again (you may not read nodes or volumes)".into());
    }
    // If a pod stop is certain, the planner and the dry runs have already made these checks.
    if is_optional && is_settled(input) {
        let names: Vec<&str> = stopped.keys().copied().collect();
        notes.extend(stopped.values().find_map(|(_, claim)| pod_to_stop(cluster, claim, &names).err()));
        notes.extend(refused_eviction(input, stopped.values().map(|(pod, _)| *pod)));
    }
    for note in notes {
        let online = input.command_for(&Goal { allow_restart: false, ..Goal::clone(goal) });
        let note =
            if is_optional { note.suggest("To grow only what needs no restart", online) } else { note };
        plan.block(Reason::CannotStopPod, note);
    }
}

/// Returns the pods that are still to be stopped, by name, each with one of its claims.
fn pods_to_stop<'a>(input: &CheckInput<'a>) -> BTreeMap<&'a str, (&'a Pod, &'a str)> {
    let CheckInput { goal, cluster, .. } = *input;
    let still_to_stop = |effect: &Effect| {
        let Effect::StopPod { claim, is_certain } = effect else { return None };
        // The planner that chooses a node for a new volume has judged that node.
        if goal.destination_of(claim).is_some_and(|destination| destination.node.is_some()) {
            return None;
        }
        let (wanted, claim) = (goal.claim(claim)?, cluster.claims.get(claim)?);
        let is_done = if *is_certain {
            // A pod that moves to another volume is judged with that volume, by the check of reconnections.
            wanted.uid.as_ref() != Some(&claim.meta.uid)
                || wanted.volume.as_ref().is_some_and(|volume| claim.volume.as_ref() != Some(volume))
        } else {
            claim.request == wanted.change.to && diagnose(cluster, claim).state.is_at_rest()
        };
        (!is_done).then_some(wanted)
    };
    let users = input.effects.iter().filter_map(still_to_stop).flat_map(|wanted| {
        let running = cluster.users(&wanted.name).filter(|pod| !pod.ended && !pod.meta.terminating);
        running.map(|pod| (pod.name(), (pod, wanted.name.as_str())))
    });
    users.collect()
}

/// Returns whether every replica is running. While a replica is restarting, whatever blocks the next
/// pod stop goes away by itself.
fn is_settled(input: &CheckInput) -> bool {
    let is_running =
        |name: String| input.cluster.pods.get(&name).is_some_and(|pod| pod.running && !pod.meta.terminating);
    input
        .set
        .is_some_and(|set| set.is_observed() && set.ordinals.clone().all(|at| is_running(set.pod_name(at))))
}

fn refused_eviction<'a>(input: &CheckInput, pods: impl Iterator<Item = &'a Pod>) -> Option<Note> {
    let ask = |pod: &'a Pod| {
        let (namespace, uid) = (input.namespace().into(), pod.meta.uid.clone());
        Some((pod, input.ask(Lookup::Eviction { namespace, pod: pod.meta.name.clone(), uid })?.first()))
    };
    let refusals: Vec<_> = pods.filter_map(ask).collect();
    // A pod that is unready because of a full disk frees the disruption budget once the disk has grown.
    if refusals.iter().any(|(pod, refusal)| !pod.ready && refusal.is_none()) {
        return None;
    }
    let (pod, refusal) = refusals.into_iter().find_map(|(pod, refusal)| Some((pod, refusal?.as_str()?)))?;
    Some(Note::new(format!("pod/{} may not be stopped now: {refusal}", pod.name())))
}

/// Returns why no node would take the pod's replacement. All nodes are listed only if the pod's own node
/// would not take the replacement, or if that depends on other pods.
pub(crate) fn lack_of_node(
    lookups: &Lookups,
    cluster: &ClusterState,
    goal: &Goal,
    pod: &Pod,
) -> Result<Option<Note>, NotChecked> {
    let namespace = &cluster.namespace;
    let set = pod.meta.controller().and_then(|owner| cluster.sets.get(&owner.name));
    let skips_scheduler = set.is_some_and(|set| set.skips_scheduler());
    if skips_scheduler || pod.meta.terminating {
        return Ok(None);
    }
    let Some(own) = &pod.node else { return Ok(None) };
    let answers = (
        lookups.ask(Lookup::Pod(namespace.clone(), pod.meta.name.clone())),
        lookups.ask(Lookup::Named(Kind::Node, own.clone())),
    );
    let (Some(raw), Some(node)) = answers else { return Err(NotChecked) };
    let Some(raw) = raw.first() else { return Ok(None) };
    let node = node.first().map(Node::of);
    let takes_it = |node: &Node| fit::refusal(&BTreeMap::new(), &[], raw, node).is_none();
    if keeps_volumes(cluster, goal)
        && node.as_ref().is_some_and(takes_it)
        && neighbours::rule_of(raw).is_none()
    {
        return Ok(None);
    }
    let Some(why) = refusals(lookups, cluster, goal, pod)? else { return Ok(None) };
    let message = format!("pod/{} would stay Pending if it were stopped, because {why}", pod.name());
    Ok(Some(match node.filter(|node| node.cordoned) {
        Some(node) => Note::new(message)
            .suggest("To let the pod return to its node", Command::kubectl("uncordon").arg(node.name())),
        // `migrate` refuses a claim that needs to be reconnected.
        None if goal.reconnects().next().is_some() => {
            Note::new(format!("{message}. Remove that cause first"))
        }
        None => Note::new(format!("{message}. Remove that cause first")).suggest(
            "Or, to copy the pod's volumes to another node, put its name in place of NODE",
            migration::command_to_node(&[pod.target()], "NODE"),
        ),
    }))
}

fn keeps_volumes(cluster: &ClusterState, goal: &Goal) -> bool {
    let names =
        |claim, volume| cluster.claims.get(claim).is_some_and(|it| it.volume.as_deref() == Some(volume));
    goal.reconnects().all(|(claim, volume)| names(claim, volume))
}

/// Returns why each node that reaches the pod's volumes would refuse the pod, or `None` if one would take it.
/// A claim that the goal reconnects counts with its new volume.
pub(super) fn refusals(
    lookups: &Lookups,
    cluster: &ClusterState,
    goal: &Goal,
    pod: &Pod,
) -> Result<Option<String>, NotChecked> {
    let volume_of = |claim: &str| match goal.reconnects().find(|(name, _)| *name == claim) {
        Some((_, volume)) => Some(volume.to_owned()),
        None => cluster.claims.get(claim)?.volume.clone(),
    };
    let names = pod.claims.iter().filter_map(|used| volume_of(&used.claim));
    let volumes: Vec<_> =
        names.map(|name| lookups.ask(Lookup::Named(Kind::PersistentVolume, name))).collect();
    let list = |kind| lookups.ask(Lookup::Within(kind, cluster.namespace.clone()));
    // A pod that is down already loses nothing by waiting for other pods to make room.
    let is_up = pod.node.is_some() && !pod.meta.terminating;
    // A pod that restarts beside its volumes frees its own room. On another node, every namespace competes.
    let everywhere = if is_up && !keeps_volumes(cluster, goal) { lookups.ask(Lookup::AllPods) } else { None };
    let lists = [list(Kind::Node), everywhere.or_else(|| list(Kind::Pod))];
    let (Some(volumes), [Some(nodes), Some(pods)]) = (volumes.into_iter().collect::<Option<Vec<_>>>(), lists)
    else {
        return Err(NotChecked);
    };
    let volumes: Vec<Volume> = volumes.into_iter().flatten().cloned().map(Volume::of).collect();
    let nodes: BTreeMap<String, Node> =
        nodes.iter().map(Node::of).map(|node| (node.meta.name.clone(), node)).collect();
    let (own, mut others): (Vec<Value>, Vec<Value>) =
        pods.iter().cloned().partition(|other| *other.object_uid() == *pod.meta.uid);
    others.retain(|other| is_up && !Pod::of(other).ended);
    let Some(raw) = own.first() else { return Ok(None) };
    let in_reach = nodes.values().filter(|node| volumes.iter().all(|volume| node.reaches(volume)));
    let refusal = |node| {
        fit::refusal(&nodes, &others, raw, node)
            .or_else(|| if is_up { neighbours::refusal(&nodes, &others, raw, node) } else { None })
    };
    let refusals = in_reach.map(|node| Some(format!("{} {}", node.name(), refusal(node)?)));
    Ok(refusals.collect::<Option<Vec<_>>>().map(|all| {
        if all.is_empty() { "no node reaches all of the pod's volumes".into() } else { listing(all) }
    }))
}
