//! Defines the input of the checks: one plan, with its cluster state and its lookups.

use std::collections::BTreeMap;

use serde_json::Value;

use super::lookups::{Lookup, Lookups};
use crate::diagnose::expandability::enlarged_size;
use crate::journal::goal::{Change, Goal};
use crate::journal::size_request::Scope;
use crate::k8s::claim::Claim;
use crate::k8s::cluster_state::ClusterState;
use crate::k8s::kind::Kind;
use crate::k8s::set::Set;
use crate::k8s::size::Size;
use crate::k8s::storage::{Class, Volume};
use crate::k8s::target::Workload;
use crate::plan::consents::Consents;
use crate::plan::effect::Effect;
use crate::plan::job::{Job, Jobs};
use crate::plan::reason::Reason;
use crate::plan::{Plan, Work};
use crate::text::note::{Command, Note, listing};

pub(crate) struct CheckInput<'a> {
    pub workload: &'a Workload,
    pub goal: &'a Goal,
    pub effects: Vec<Effect>,
    pub cluster: &'a ClusterState,
    pub set: Option<&'a Set>,
    pub consents: &'a Consents,
    pub is_resumed: bool,
    pub lookups: &'a Lookups<'a>,
    job: &'a dyn Job,
}

/// A claim whose request changes.
#[derive(Clone, Copy)]
pub(crate) struct ResizedClaim<'a> {
    pub claim: &'a Claim,
    pub volume: Option<&'a Volume>,
    pub driver: Option<&'a str>,
    pub to: Size,
}

impl<'a> CheckInput<'a> {
    /// Returns `None` if the plan has nothing to check. An abort is not checked, so that no check can
    /// block it.
    pub(crate) fn of(
        jobs: Jobs,
        plan: &'a Plan,
        clusters: &[&'a ClusterState],
        lookups: &'a Lookups<'a>,
        consents: &'a Consents,
    ) -> Option<Self> {
        // A plan that shrinks is not checked, because every suggested command would repeat the
        // impossible size.
        let shrinks = plan.is_blocked_for(Reason::Shrink);
        if shrinks || matches!(plan.work, Work::Abort(_)) {
            return None;
        }
        let goal = plan.goal()?;
        let workload = &plan.workload;
        let cluster = *clusters.iter().find(|cluster| cluster.namespace == workload.namespace)?;
        let (set, is_resumed) = (cluster.set_for(workload), matches!(plan.work, Work::Resume(_)));
        let job = jobs(goal.job);
        Some(Self {
            workload,
            goal,
            effects: job.effects(goal),
            job,
            cluster,
            set,
            consents,
            is_resumed,
            lookups,
        })
    }

    pub(crate) fn namespace(&self) -> &'a str {
        &self.workload.namespace
    }

    pub(crate) fn ignores(&self, manager: &str) -> bool {
        let mut ignored = self.consents.ignored_managers.iter().chain(&self.goal.ignored_managers);
        ignored.any(|ignored| ignored.eq_ignore_ascii_case(manager))
    }

    pub(crate) fn ask(&self, lookup: Lookup) -> Option<&'a [Value]> {
        self.lookups.ask(lookup)
    }

    pub(crate) fn is_unreadable(&self, lookup: &Lookup) -> bool {
        self.lookups.is_unreadable(lookup)
    }

    /// Returns the existing claims whose request is still to be raised or lowered.
    pub(crate) fn resized(&self) -> impl Iterator<Item = ResizedClaim<'a>> {
        let cluster = self.cluster;
        self.effects.iter().filter_map(|effect| {
            let Effect::SetRequest { claim, change } = effect else { return None };
            let claim = cluster.claims.get(claim).filter(|claim| claim.request != change.to)?;
            Some(ResizedClaim {
                claim,
                volume: cluster.volume_of(claim),
                driver: cluster.driver_of(claim),
                to: change.to,
            })
        })
    }

    pub(crate) fn growing(&self) -> impl Iterator<Item = ResizedClaim<'a>> {
        self.resized().filter(|resized| {
            let takes_volumes_size = self.goal.plans_rebind(resized.claim.name())
                && enlarged_size(resized.claim, resized.volume) == Some(resized.to);
            resized.to > resized.claim.request && !takes_volumes_size
        })
    }

    /// Returns the volume claim templates that the plan rewrites.
    pub(crate) fn templates(&self) -> impl Iterator<Item = (&str, Change)> {
        self.effects.iter().filter_map(|effect| match effect {
            Effect::ResizeTemplate { template, change } => Some((template.as_str(), *change)),
            _ => None,
        })
    }

    /// Returns whether the StatefulSet is still to be deleted.
    pub(crate) fn will_swap(&self) -> bool {
        let stands = |set: &Set| !set.meta.terminating && Some(&set.meta.uid) == self.goal.set_uid.as_ref();
        self.effects.contains(&Effect::RecreateSet) && self.set.is_some_and(stands)
    }

    pub(crate) fn has_leftover_stage(&self, claim: &str) -> bool {
        self.cluster.claims.get(claim).is_some_and(|claim| claim.has_leftover_stage)
    }

    pub(crate) fn class_of(&self, claim: &Claim) -> Option<Class> {
        self.ask(Lookup::Named(Kind::StorageClass, claim.class.clone()?))?.first().map(Class::of)
    }

    pub(crate) fn command(&self) -> Command {
        self.command_for(self.goal)
    }

    pub(crate) fn command_for(&self, goal: &Goal) -> Command {
        self.job.command(goal, self.workload)
    }

    pub(crate) fn command_with_template(&self) -> Command {
        let mut goal = self.goal.clone();
        goal.size_request.claims_only = false;
        self.command_for(&goal)
    }

    /// Suggests the command that grows the claims and leaves the template unchanged, if any claim would grow.
    pub(crate) fn suggest_claims_only(&self, note: Note) -> Note {
        let mut goal = self.goal.clone();
        goal.size_request.claims_only = true;
        match self.growing().next() {
            Some(_) => note.suggest("To grow the claims and leave the template", self.command_for(&goal)),
            None => note,
        }
    }

    /// Suggests the command that grows the `affected` claims only to `most`, if any claim would still grow.
    pub(crate) fn suggest_size_up_to(&self, note: Note, most: Size, affected: &[ResizedClaim]) -> Note {
        let helped: Vec<_> =
            affected.iter().filter(|r| most > r.claim.request.max(r.claim.capacity)).collect();
        if helped.is_empty() {
            return note;
        }
        let mut goal = self.goal.clone();
        let mut is_whole_set = goal.size_request.scope == Scope::WholeSet;
        for (template, _) in affected.iter().filter_map(|r| self.set?.slot_of(r.claim.name())) {
            goal.templates.entry(template.name.clone()).and_modify(|change| change.to = change.to.min(most));
            // A template cannot shrink, so if the template is above `most`, the command names the
            // claims instead.
            is_whole_set &= template.size <= most;
        }
        if !is_whole_set {
            goal.size_request.scope =
                Scope::Claims(helped.iter().map(|r| r.claim.meta.name.clone()).collect());
            goal.claims.retain(|claim| helped.iter().any(|r| r.claim.name() == claim.name));
        }
        for claim in &mut goal.claims {
            claim.change.to = claim.change.to.min(most);
        }
        note.suggest(format!("To grow to {most} instead"), self.command_for(&goal))
    }
}

pub(crate) fn names(claims: &[ResizedClaim]) -> String {
    listing(claims.iter().map(|resized| resized.claim.target()))
}

/// Groups claims by finding. One cause usually applies to all claims, so the user should read it only once.
pub(crate) fn grouped<'a, K: Ord>(
    claims: impl IntoIterator<Item = ResizedClaim<'a>>,
    finding: impl Fn(&ResizedClaim<'a>) -> Option<K>,
) -> BTreeMap<K, Vec<ResizedClaim<'a>>> {
    let mut groups = BTreeMap::<K, Vec<_>>::new();
    for claim in claims {
        if let Some(key) = finding(&claim) {
            groups.entry(key).or_default().push(claim);
        }
    }
    groups
}

/// Returns the largest round size at which `growths` together take no more than `free`.
pub(crate) fn largest_fit(growths: &[Change], free: Size) -> Size {
    let cost = |most: Size| growths.iter().map(|change| change.to.min(most) - change.from).sum::<Size>();
    let (mut fits, mut fails) = (0, growths.iter().map(|change| change.to.bytes()).max().unwrap_or(0));
    while fails - fits > 1 {
        let middle = fits.midpoint(fails);
        *(if cost(Size::from_bytes(middle)) <= free { &mut fits } else { &mut fails }) = middle;
    }
    let [coarse, fine] = [Size::GI, Size::MI].map(|unit| Size::from_bytes(fits).round_down(unit));
    if cost(coarse) > Size::ZERO { coarse } else { fine }
}
