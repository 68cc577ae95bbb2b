//! Finds what forbids a migration, before anything is written.

use serde_json::Value;

use super::destination::Move;
use super::job::Migrate;
use super::mover_args::needs_image;
use super::request::{MigrateOptions, MigrateWorkloads};
use crate::diagnose::expansion::diagnose;
use crate::diagnose::expansion::state::ExpansionState;
use crate::diagnose::restart::pod_to_stop;
use crate::journal::goal::Goal;
use crate::journal::size_request::Sizes;
use crate::k8s::cluster_state::ClusterState;
use crate::k8s::pod::Pod;
use crate::k8s::pod_body::PodBody;
use crate::k8s::storage::without_resizer;
use crate::plan::Plan;
use crate::plan::job::Job;
use crate::plan::reason::Reason;
use crate::text::note::Note;

impl MigrateWorkloads {
    pub(crate) fn refuse(&self, plan: &mut Plan, cluster: &ClusterState, goal: &Goal, moves: &[Move]) {
        let workload = plan.workload.clone();
        if !moves.is_empty()
            && !self.options.moves_node()
            && moves.iter().all(|moved| can_grow_in_place(cluster, moved))
        {
            // `resize` has no --template, so the templates go with the size.
            let (mut request, templates) = (goal.size_request.clone(), &self.options.templates);
            if let (Sizes::One(size), [_, ..]) = (&request.sizes, &templates[..]) {
                request.sizes =
                    Sizes::ByTemplate(templates.iter().map(|name| (name.clone(), *size)).collect());
            }
            let mut resize = MigrateOptions::default().command(&workload, &request);
            resize.words[1] = "resize".into();
            return plan.block(
                Reason::CanGrowInPlace,
                Note::new("These volumes can grow in place, with no copy and usually with no restart")
                    .suggest("To grow them in place", resize),
            );
        }
        let mut stops_pods = false;
        // Each of these pods is Ready before the next one stops, although it may be crashing on a full disk now.
        let mut earlier_pods = Vec::new();
        for moved in moves {
            let stop = pod_to_stop(cluster, moved.claim.name(), &earlier_pods);
            earlier_pods.extend(cluster.users(moved.claim.name()).map(Pod::name));
            stops_pods |= stop != Ok(None);
            if let Err(note) = stop {
                plan.block_once(Reason::CannotStopPod, note);
            } else if runs_on_windows(cluster, &self.pod_of(cluster, moved.claim)) {
                let claim = moved.claim.target();
                let why = format!("{claim} belongs to a Windows workload, and the mover runs only on Linux");
                plan.block(Reason::CannotCopy, why);
            } else if let Some((reason, why)) = obstacle(cluster, goal, moved) {
                plan.block_once(reason, why.into());
            }
        }
        if goal.copy.as_ref().is_some_and(|copy| copy.image.is_none()) && !moves.is_empty() {
            plan.block(Reason::NeedsImage, needs_image());
        } else if stops_pods && !goal.allow_restart {
            let note =
                Note::new("Each pod is stopped for the last part of its copy, which needs --allow-restart");
            plan.block(
                Reason::NeedsRestart,
                note.suggest("To allow that", Migrate.command_with_restart(goal, &workload)),
            );
        }
    }
}

/// A claim that has failed to grow, as on a node with no room or with no resizer, is no such case.
fn can_grow_in_place(cluster: &ClusterState, Move { claim, size, destination }: &Move) -> bool {
    let class = cluster.classes.as_ref().and_then(|classes| classes.get(&destination.class));
    let state = diagnose(cluster, claim).state;
    *size >= claim.request
        && *size > claim.capacity
        && claim.class.as_ref() == Some(&destination.class)
        && destination.access_modes == claim.access_modes_in_order()
        && class.is_some_and(|class| class.expandable)
        && without_resizer(cluster.volume_of(claim), claim.provisioner()).is_none()
        && !state.is_error()
        && state != ExpansionState::Unanswered
}

fn runs_on_windows(cluster: &ClusterState, pod: &Value) -> bool {
    let node = pod.node_name().and_then(|name| cluster.nodes.get(name));
    pod.asks_for_windows() || node.is_some_and(|node| node.meta.label("kubernetes.io/os") == Some("windows"))
}

fn obstacle(
    cluster: &ClusterState,
    goal: &Goal,
    Move { claim, destination, .. }: &Move,
) -> Option<(Reason, String)> {
    let (name, class) = (claim.name(), &destination.class);
    let has_live_pass = goal
        .copy
        .iter()
        .all(|copy| copy.volume_copy("", cluster, name, &Value::Null).why_no_live_pass(cluster).is_none());
    let has_limit = goal.copy.as_ref().is_some_and(|copy| copy.max_downtime.is_some());
    Some(if !claim.bound || cluster.volume_of(claim).is_none() {
        (Reason::Unbound, format!("pvc/{name} is not bound to a volume, so there is nothing to copy"))
    } else if let Some(why) = claim.why_not_replaceable() {
        (Reason::CannotRebind, why)
    } else if class.is_empty() {
        (
            Reason::MissingClass,
            format!("pvc/{name} has no StorageClass to make a new volume with. Name one with --class"),
        )
    } else if cluster.classes.as_ref().is_some_and(|classes| !classes.contains_key(class)) {
        (Reason::MissingClass, format!("The StorageClass {class} does not exist. Name another with --class"))
    } else if !has_live_pass && has_limit {
        (
            Reason::CannotCopy,
            format!(
                "Only one pod at a time can mount pvc/{name}, so its pod is down for the whole copy, whose length \
                 is not known beforehand. Leave --max-downtime out"
            ),
        )
    } else {
        return None;
    })
}
