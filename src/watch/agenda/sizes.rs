//! Selects the tasks about sizes: lower failed requests, grow the claims, and then grow the template.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use super::{Agenda, Delay, DueTask, Task, TaskSelector};
use crate::diagnose::expansion::diagnose;
use crate::diagnose::expansion::state::ExpansionState;
use crate::journal::size_request::{Scope, SizeRequest, Sizes};
use crate::k8s::claim::Claim;
use crate::k8s::marks;
use crate::k8s::set::{Set, Template};
use crate::k8s::size::Size;
use crate::k8s::size::typed::SizeSpec;
use crate::text::note::{Command, Note};
use crate::watch::desired_sizes::{TemplateSizes, exactly, own_size};
use crate::watch::problem::{Problem, WatchReason};
use crate::watch::settings::Allowance;
use crate::watch::status::Status;

/// The wait for an unfinished rollout.
/// It is longer than Helm's default wait before a rollback, which would cancel the size request.
const UNREADY: Duration = Duration::from_secs(10 * 60);
/// The wait before a recovery, because a failure event can briefly outlive the attempt that it describes.
const EVENT_LAG: Duration = Duration::from_secs(2);

impl TaskSelector<'_> {
    fn template_of(&self, claim: &Claim) -> Option<&Template> {
        Some(self.view.set()?.slot_of(claim.name())?.0)
    }

    pub(crate) fn least(&self, claim: &Claim) -> Option<Size> {
        let of_template = self.template_of(claim).and_then(|template| self.desired.least.get(&template.name));
        of_template.copied().max(self.own_size(claim))
    }

    /// Returns the size that the claim's own annotations ask for.
    fn own_size(&self, claim: &Claim) -> Option<Size> {
        own_size(claim).ok().flatten().max(self.autogrow.claims.get(claim.name()).copied())
    }

    fn has_failed(&self, claim: &Claim) -> bool {
        diagnose(self.consent.cluster, claim).is_failure()
    }

    fn state(&self, claim: &Claim) -> ExpansionState {
        diagnose(self.consent.cluster, claim).state
    }

    /// Returns the claims that failed to grow to the size that is still desired, even if recovered since.
    pub(crate) fn failed(&self, remembered: &Status) -> BTreeMap<String, Size> {
        let has_failed = |claim: &Claim, size: Size| {
            let is_remembered = remembered.failed.get(claim.name()) == Some(&size) && claim.capacity < size;
            is_remembered || (claim.charge() == size && self.has_failed(claim))
        };
        let failure = |claim: &Claim| {
            Some((claim.meta.name.clone(), self.least(claim).filter(|size| has_failed(claim, *size))?))
        };
        self.view.claims().into_iter().filter_map(failure).collect()
    }

    /// Returns the size to lower a failed claim's request to, or `None` if the request may not be lowered.
    fn lowering(&self, claim: &Claim) -> Option<Size> {
        let lower = self.least(claim).filter(|least| *least < claim.charge());
        let is_admitted =
            self.template_of(claim).is_some_and(|t| self.desired.admitted.contains_key(&t.name));
        let is_lowered_at_source = self.settings.has_admission && is_admitted && lower.is_some();
        let next_whole = (claim.capacity + Size::from_bytes(1)).round_up(Size::GI);
        let to = lower.filter(|least| *least > claim.capacity).unwrap_or(next_whole);
        // If the size is not the cause, a smaller one fails too, and may spend one of the provider's changes.
        let would_help = diagnose(self.consent.cluster, claim).is_about_size();
        let is_allowed =
            is_lowered_at_source || would_help && self.consent.of_claim(claim).contains(&Allowance::Recover);
        Some(to).filter(|to| is_allowed && *to < claim.request)
    }

    /// Returns one recovery task for each size that failed claims are lowered to.
    pub(crate) fn recovery(&self) -> Vec<DueTask> {
        let failed: Vec<_> = self.view.claims().into_iter().filter(|c| self.has_failed(c)).collect();
        let mut by_size = BTreeMap::<Size, Vec<&Claim>>::new();
        for claim in &failed {
            if let Some(to) = self.lowering(claim) {
                by_size.entry(to).or_default().push(claim);
            }
        }
        let item = |(to, claims): (Size, Vec<&Claim>)| {
            // A template with the failed size is lowered too: new replicas would fail,
            // and nothing deploys that size any more.
            let is_template_wrong = |claim: &&Claim| {
                self.template_of(claim).is_some_and(|template| {
                    template.size >= claim.charge() && self.desired.templates.get(&template.name) == Some(&to)
                })
            };
            let scope = if claims.len() == failed.len() && claims.iter().all(is_template_wrong) {
                Scope::WholeSet
            } else {
                Scope::Claims(names(&claims))
            };
            let item = self.item(Task::Recover(SizeRequest {
                scope,
                sizes: Sizes::One(SizeSpec::Exactly(to)),
                claims_only: false,
            }));
            let why = Some(format!("An expansion has failed, and is about to be lowered to {to}"));
            DueTask { delay: Some(Delay { sign: item.facts.clone(), period: EVENT_LAG, why }), ..item }
        };
        by_size.into_iter().map(item).collect()
    }

    /// Adds the resize tasks. The claims grow first, in a separate task, so a blocked swap cannot stop them.
    pub(crate) fn growth(&self, agenda: &mut Agenda) {
        let Some(set) = self.view.set() else { return };
        let members = self.consent.cluster.members(set);
        let (mut sizes, mut growing, mut templates) =
            (TemplateSizes::new(), Vec::new(), TemplateSizes::new());
        let mut are_admitted_sizes_reached = !self.desired.admitted.is_empty();
        for (name, &least) in &self.desired.least {
            let claims = members.iter().filter(|m| m.template.name == *name && !m.claim.meta.terminating);
            let claims: Vec<&Claim> = claims.map(|member| member.claim).collect();
            let is_short = |claim: &&Claim| claim.request.max(claim.capacity) < least;
            let is_moving = |claim: &&Claim| claim.bound && !self.state(claim).is_at_rest();
            let wanted = self
                .desired
                .templates
                .get(name)
                .filter(|to| set.template(name).is_some_and(|t| t.size < **to));
            are_admitted_sizes_reached &= !self.desired.admitted.contains_key(name)
                || !(wanted.is_some() || claims.iter().any(|claim| is_short(claim) || is_moving(claim)));

            if claims.iter().any(|claim| self.has_failed(claim)) {
                continue;
            } else if let Some(claim) = claims.iter().find(|c| agenda.status.failed.contains_key(c.name())) {
                agenda.problems.push(self.not_again(claim, name, least));
                continue;
            }
            // A claim that is already growing to the desired size goes first.
            let is_leading = |claim: &&Claim| is_moving(claim) && claim.request == least;
            if claims.iter().any(|claim| {
                (claim.bound && is_short(claim)) || (is_leading(claim) && self.is_held_up(claim))
            }) {
                growing.extend(
                    claims.iter().filter(|claim| (claim.bound && is_short(claim)) || is_leading(claim)),
                );
                sizes.insert(name.clone(), least);
            }
            if claims.iter().any(is_moving) {
                agenda.is_growing = true
            } else {
                templates.extend(wanted.map(|to| (name.clone(), *to)))
            }
        }
        agenda.fulfilled.extend(are_admitted_sizes_reached.then_some(marks::REQUESTED_SIZES));
        if !growing.is_empty() {
            let allowed = self.consent.of_claims(&names(&growing));
            agenda.items.push(self.item(Task::Resize {
                size_request: SizeRequest {
                    scope: Scope::Claims(names(&growing)),
                    sizes: exactly(&sizes),
                    claims_only: true,
                },
                allow_restart: allowed.contains(&Allowance::Restart),
                allow_large: allowed.contains(&Allowance::Large),
            }));
        }
        if !templates.is_empty() {
            let item = self.item(Task::Resize {
                size_request: SizeRequest {
                    scope: Scope::WholeSet,
                    sizes: exactly(&templates),
                    claims_only: false,
                },
                allow_restart: false,
                allow_large: self.consent.of_set(set).contains(&Allowance::Large),
            });
            agenda.items.push(DueTask { delay: self.after_deploy(set), ..item });
        }
    }

    /// Adds a task for each claim that has a size annotation of its own.
    pub(crate) fn growth_of_single_claims(&self, agenda: &mut Agenda) {
        for claim in self
            .view
            .claims()
            .into_iter()
            .filter(|claim| claim.bound && !claim.meta.terminating && !self.has_failed(claim))
        {
            let Some(size) = self.own_size(claim).filter(|size| Some(*size) == self.least(claim)) else {
                continue;
            };
            agenda.is_growing |= !self.state(claim).is_at_rest();
            if agenda.status.failed.contains_key(claim.name()) {
                let message = format!(
                    "pvc/{} failed to grow to {size}, so that size is not tried again until another is \
                     asked for",
                    claim.name()
                );
                let resize = Command::plugin("resize").arg(claim.target()).arg(size);
                agenda.problems.push(Problem::new(
                    WatchReason::SizeFailed,
                    claim.name(),
                    Note::new(message).suggest("To try that size anyway", resize),
                ));
            } else if claim.request.max(claim.capacity) < size || self.is_held_up(claim) {
                let allowed = self.consent.of_claim(claim);
                agenda.items.push(self.item(Task::Resize {
                    size_request: SizeRequest {
                        scope: Scope::Claims(names(&[claim])),
                        sizes: Sizes::One(SizeSpec::Exactly(size)),
                        claims_only: true,
                    },
                    allow_restart: allowed.contains(&Allowance::Restart),
                    allow_large: allowed.contains(&Allowance::Large),
                }));
            }
        }
    }

    /// Whether the claim's request waits for something that a resize would do.
    fn is_held_up(&self, claim: &Claim) -> bool {
        match self.state(claim) {
            ExpansionState::NeedsOffline => self.consent.of_claim(claim).contains(&Allowance::Restart),
            ExpansionState::Unanswered => claim.has_leftover_stage,
            _ => false,
        }
    }

    fn not_again(&self, claim: &Claim, template: &str, size: Size) -> Problem {
        let message = format!(
            "pvc/{} failed to grow to {size}, so that size is not tried again until another is asked for",
            claim.name()
        );
        let resize = Command::plugin("resize").arg(&self.view.workload).arg(format!("{template}={size}"));
        let resize = resize.args(self.desired.manager.is_some().then_some("--claims-only"));
        Problem::new(
            WatchReason::SizeFailed,
            format!("{template}={size}"),
            Note::new(message).suggest("To try that size anyway", resize),
        )
    }

    /// Delays the swap until a deploy has settled.
    /// `helm upgrade --wait` and `kubectl rollout status` fail if the StatefulSet is deleted while they wait.
    pub(super) fn after_deploy(&self, set: &Set) -> Option<Delay> {
        let replicas = set.ordinals.size_hint().0 as u64;
        let count = |field: &str| set.counted_replicas(field);
        let pods = self.consent.cluster.pods_of(set);
        let mut due = pods.filter(|(at, _)| !set.updates_on_delete() && !set.is_below_partition(*at));
        let is_over = set.is_observed()
            && count("readyReplicas") == replicas
            && due.all(|(_, pod)| pod.revision() == set.update_revision());
        let period = if is_over { self.settings.settle } else { self.settings.settle.max(UNREADY) };
        let requested = set.meta.annotation(marks::REQUESTED_TEMPLATES);
        (!self.desired.admitted.is_empty() || requested.is_some()).then(|| Delay {
            sign: format!(
                "{} {} {is_over} {:?} {requested:?}",
                set.meta.generation,
                count("updatedReplicas"),
                self.desired.admitted
            ),
            period,
            why: Some("The template is changed once the deploy has settled".into()),
        })
    }
}

fn names(claims: &[&Claim]) -> BTreeSet<String> {
    claims.iter().map(|claim| claim.meta.name.clone()).collect()
}
