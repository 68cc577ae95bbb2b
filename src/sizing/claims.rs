//! Decides what a resize does with each claim.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use super::sizes;
use crate::diagnose::expansion::diagnose;
use crate::diagnose::expansion::state::{Expansion, ExpansionState};
use crate::journal::goal::{Action, Change, ClaimGoal, Goal};
use crate::journal::size_request::{SizeRequest, Sizes};
use crate::k8s::claim::Claim;
use crate::k8s::cluster_state::ClusterState;
use crate::k8s::pod::Pod;
use crate::k8s::set::{Set, Template};
use crate::k8s::size::Size;
use crate::k8s::target::Target;
use crate::plan::reason::Reason;
use crate::plan::{Plan, Row, UsageError};
use crate::text::note::{Command, Note, listing};

pub(crate) struct ClaimToResize<'a> {
    pub name: String,
    pub template: Option<&'a Template>,
    pub request: Size,
    pub target: Size,
    /// The user typed the target size, so the size does not come from the template.
    pub is_sized: bool,
    pub is_mounted: bool,
    pub state: ExpansionState,
    pub action: Action,
    /// The claim is `None` for a replica that is still to be created.
    claim: Option<&'a Claim>,
    expansion: Option<Expansion>,
    pod: Option<&'a Pod>,
    is_scaled_down: bool,
    /// The claim is unbound, and nothing shows that it will stay unbound.
    is_provisioning: bool,
}

pub(crate) fn of_set<'a>(
    cluster: &'a ClusterState,
    set: &'a Set,
    templates: &BTreeMap<String, Change>,
    size_request: &SizeRequest,
) -> Vec<ClaimToResize<'a>> {
    /// A run covers at most this many missing replicas, and leaves the rest to a second run.
    const MOST_MISSING: usize = 1000;
    let members = cluster.members(set);
    let mut candidates = Vec::new();
    for template in &set.templates {
        let Some(Change { to: target, .. }) = templates.get(&template.name).copied() else { continue };
        let mut by_ordinal = BTreeMap::new();
        for member in members.iter().filter(|member| member.template.name == template.name) {
            by_ordinal.insert(
                member.ordinal,
                ClaimToResize::of(cluster, member.claim, Some(set), target, size_request),
            );
        }
        // A scale-up in progress creates the missing claims from the old template.
        let expected = set.ordinals.clone().map(|ordinal| (ordinal, set.claim_name(&template.name, ordinal)));
        let missing =
            expected.filter(|(_, name)| target > template.size && !cluster.claims.contains_key(name));
        by_ordinal.extend(
            missing
                .take(MOST_MISSING)
                .map(|(at, name)| (at, ClaimToResize::expected(name, template, target))),
        );
        candidates.extend(by_ordinal.into_values());
    }
    candidates
}

pub(crate) fn named<'a>(
    cluster: &'a ClusterState,
    set: Option<&'a Set>,
    names: &BTreeSet<String>,
    size_request: &SizeRequest,
    origin: Option<&Goal>,
) -> Result<Vec<ClaimToResize<'a>>, UsageError> {
    let candidate = |claim: &'a Claim| {
        let template = set.and_then(|set| set.template_of(claim.name()));
        Ok(ClaimToResize::of(
            cluster,
            claim,
            set,
            sizes::for_claim(claim, template, &size_request.sizes, origin)?,
            size_request,
        ))
    };
    names.iter().filter_map(|name| cluster.claims.get(name)).map(candidate).collect()
}

impl<'a> ClaimToResize<'a> {
    fn of(
        cluster: &'a ClusterState,
        claim: &'a Claim,
        set: Option<&'a Set>,
        target: Size,
        size_request: &SizeRequest,
    ) -> Self {
        let slot = set.and_then(|set| set.slot_of(claim.name()));
        let is_scaled_down =
            set.zip(slot).is_some_and(|(set, (_, ordinal))| !set.ordinals.contains(&ordinal));
        let expansion = diagnose(cluster, claim);
        let is_sized = size_request.sizes != Sizes::Template;
        let growing_pod = cluster.growing_pod(claim.name());
        let pod = growing_pod.or_else(|| cluster.live_users(claim.name()).next());
        let has_failed_to_bind =
            cluster.events_about(&claim.meta.uid).any(|e| e.reason == "ProvisioningFailed");
        let is_awaited = pod.map_or(slot.is_some() && !is_scaled_down, |pod| pod.unschedulable.is_none());
        let in_flight = claim.bound && !expansion.state.is_at_rest();
        // After a driver has rounded up, a request within the volume's size would never be finished.
        let is_rounded = expansion.state == ExpansionState::Complete && claim.allocated.is_some();
        let size = match cluster.volume_of(claim) {
            Some(volume) if is_rounded => volume.size.max(claim.capacity),
            _ => claim.capacity,
        };
        let grows = if claim.meta.terminating && is_scaled_down {
            false
        } else if size >= target {
            in_flight && !is_sized
        } else {
            claim.request < target || in_flight
        };
        Self {
            name: claim.meta.name.clone(),
            template: slot.map(|(template, _)| template),
            request: claim.request,
            target,
            is_sized,
            is_mounted: growing_pod.is_some(),
            state: expansion.state,
            action: if grows { Action::Grow } else { Action::Keep },
            claim: Some(claim),
            expansion: Some(expansion),
            pod,
            is_scaled_down,
            is_provisioning: !claim.bound && !claim.is_lost() && is_awaited && !has_failed_to_bind,
        }
    }

    fn expected(name: String, template: &'a Template, target: Size) -> Self {
        Self {
            name,
            template: Some(template),
            request: template.size,
            target,
            is_sized: true,
            is_mounted: false,
            state: ExpansionState::Unbound,
            action: Action::Grow,
            claim: None,
            expansion: None,
            pod: None,
            is_scaled_down: false,
            is_provisioning: true,
        }
    }

    pub(crate) fn goal(&self) -> ClaimGoal {
        let to = if self.action == Action::Keep { self.request } else { self.request.max(self.target) };
        ClaimGoal {
            name: self.name.clone(),
            uid: self.claim.map(|claim| claim.meta.uid.clone()),
            change: Change { from: self.request, to },
            volume: None,
            action: self.action,
        }
    }

    /// Returns whether something else has already requested the target size.
    pub(crate) fn is_followed(&self) -> bool {
        self.request >= self.target
    }

    pub(crate) fn has_failed(&self) -> bool {
        self.expansion.as_ref().is_some_and(Expansion::is_failure)
    }

    fn capacity(&self) -> Option<Size> {
        self.claim.filter(|claim| claim.bound).map(|claim| claim.capacity)
    }

    fn notes(&self, has_followers: bool) -> Vec<&'static str> {
        let mut notes = Vec::from_iter(self.is_scaled_down.then_some("scaled down"));
        if self.action == Action::Keep {
            notes.push(match self.state {
                ExpansionState::Complete if self.capacity() == Some(self.target) => "already that size",
                ExpansionState::Complete if self.capacity() > Some(self.target) => "already larger",
                ExpansionState::Complete => "its driver rounded up, so the volume has that much already",
                _ if self.claim.is_some_and(|claim| claim.meta.terminating) => "being deleted",
                other => other.in_words(),
            });
            return notes;
        }
        if self.claim.is_some_and(|claim| claim.has_leftover_stage) {
            notes.push("a NodeResizePending that an earlier expansion left is cleared first");
        }
        if self.action == Action::GrowFirst && has_followers {
            notes.push("grows first; the others follow");
        }
        match self.state {
            ExpansionState::Unbound if self.claim.is_none() => {
                notes.push("not created yet; grows if it appears meanwhile")
            }
            ExpansionState::Unbound if self.is_provisioning => {
                notes.push("being provisioned; grows once it is bound")
            }
            ExpansionState::Unbound => notes.push(self.state.in_words()),
            state if state.is_error() => notes.extend(self.expansion.as_ref().map(Expansion::state_in_words)),
            ExpansionState::AwaitingMount | ExpansionState::Queued
                if self.claim.is_some_and(|claim| claim.stage.is_some()) =>
            {
                notes.push("grows after the next mount, which finishes an earlier expansion");
            }
            state if self.is_followed() => notes.extend(["already requested", state.in_words()]),
            _ if self.is_mounted => {}
            _ => notes.push("its filesystem grows at the next read-write mount"),
        }
        notes
    }
}

/// Chooses a claim to grow first for each template and StorageClass, because each pair is a separate backend.
pub(crate) fn choose_first(candidates: &mut [ClaimToResize]) {
    let mut best = BTreeMap::new();
    for (index, c) in candidates.iter().enumerate().filter(|(_, c)| c.action == Action::Grow) {
        let Some(claim) = c.claim.filter(|claim| claim.bound) else { continue };
        let can_start = !matches!(c.state, ExpansionState::AwaitingMount | ExpansionState::Queued);
        let rank = (c.is_mounted, can_start, c.is_followed(), Reverse(index));
        let leader =
            best.entry((c.template.map(|t| t.name.as_str()), claim.class.as_deref())).or_insert(rank);
        *leader = rank.max(*leader);
    }
    for (.., Reverse(index)) in best.into_values() {
        candidates[index].action = Action::GrowFirst;
    }
}

pub(crate) fn rows(candidates: &[ClaimToResize]) -> Vec<Row> {
    let has_followers = candidates.iter().filter(|c| c.action != Action::Keep).count() > 1;
    let row = |c: &ClaimToResize| Row {
        claim: c.name.clone(),
        pod: c.pod.map(|pod| pod.meta.name.clone()),
        capacity: c.capacity(),
        new_size: (c.action != Action::Keep).then(|| c.goal().change.to),
        note: c.notes(has_followers).join("; "),
    };
    candidates.iter().map(row).collect()
}

/// Blocks the plan if a claim must grow and cannot.
pub(crate) fn block_claims_that_cannot_grow(plan: &mut Plan, goal: &Goal, candidates: &[ClaimToResize]) {
    let active = || candidates.iter().filter(|c| c.action != Action::Keep);
    let workload = plan.workload.clone();
    let is_terminating = |c: &ClaimToResize| c.claim.is_some_and(|claim| claim.meta.terminating);
    let names = |unfit: &dyn Fn(&ClaimToResize) -> bool| {
        let names: Vec<_> = active().filter(|c| unfit(c)).map(|c| Target::claim(&c.name)).collect();
        (!names.is_empty()).then(|| listing(names))
    };
    let fit: Vec<_> =
        active().filter(|c| c.capacity().is_some() && !c.has_failed() && !is_terminating(c)).collect();
    let with_others = |note: Note| match fit.first() {
        Some(first) if goal.active_claims().count() > fit.len() => {
            let alike = fit.iter().filter(|c| c.target == first.target).map(|c| Target::claim(&c.name));
            note.suggest(
                "To grow the other claims now",
                Command::plugin("resize").args(alike).arg(first.target),
            )
        }
        _ => note,
    };
    let reconnect = |note: Note| {
        note.suggest(
            "To put the claim back on its volume",
            Command::plugin("recover").args(goal.size_request.scope.targets(&workload)),
        )
    };
    if let Some(names) = names(&is_terminating) {
        let message = format!("{names} is being deleted, and disappears when its pod stops");
        plan.block(Reason::Terminating, with_others(reconnect(Note::new(message))));
    }
    let is_lost = |c: &ClaimToResize| c.claim.is_some_and(Claim::is_lost);
    if let Some(names) = names(&is_lost) {
        plan.block(
            Reason::Unbound,
            with_others(reconnect(Note::new(format!(
                "{names} has lost its volume, so it cannot be resized"
            )))),
        );
    }
    if let Some(names) = names(&|c| c.state == ExpansionState::Unbound && !c.is_provisioning && !is_lost(c)) {
        plan.block(
            Reason::Unbound,
            with_others(Note::new(format!("{names} is not bound, so it cannot be resized"))),
        );
    }
    for c in active().filter(|c| c.has_failed()) {
        let explain = |expansion: &Expansion| {
            expansion
                .cure()
                .map_or_else(|| expansion.in_words(), |cure| format!("{}. {cure}", expansion.in_words()))
        };
        let cause = c.expansion.as_ref().map(explain).unwrap_or_default();
        let message =
            format!("pvc/{} cannot reach the {} that it already requests: {cause}", c.name, c.request);
        let recover = Command::plugin("recover").args(goal.size_request.scope.targets(&plan.workload));
        plan.block(Reason::ExpansionFailed, Note::new(message).suggest("To recover first", recover));
    }
}
