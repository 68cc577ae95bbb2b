//! Decides which tasks a workload needs. A task is listed only with consent. This module does no I/O.

mod sizes;

use std::collections::BTreeSet;
use std::time::Duration;

use serde_json::json;

use super::autogrow::Autogrow;
use super::consent::{self, Consent};
use super::desired_sizes::{self, DesiredSizes, own_size};
use super::problem::{Problem, WatchReason};
use super::requested_templates::{self, RequestedTemplates};
use super::settings::{Allowance, Settings};
use super::status::{Status, WatchState};
use super::workload_view::{Unfinished, WorkloadView};
use crate::checks::managers::manager::Manager;
use crate::diagnose::expansion::diagnose;
use crate::diagnose::expansion::state::Expansion;
use crate::diagnose::pending;
use crate::jobs::rollback::stored::RollbackGoal;
use crate::journal::goal::{Goal, JobName};
use crate::journal::size_request::{Scope, SizeRequest, Sizes};
use crate::k8s::marks;
use crate::k8s::pod::Pod;
use crate::k8s::size::typed::SizeSpec;
use crate::text::name::digest;
use crate::text::note::{Note, listing};

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Task {
    /// Finish the operation in watch mode's own journal.
    Resume,
    /// Bring watch mode's own operation to a safe point, and close its journal.
    Abandon,
    /// Check whether anyone is working on a journal that is not watch mode's own.
    Inspect,
    /// Remove the Lease of a run that died just after closing its journal.
    Unlock,
    Recover(SizeRequest),
    Resize {
        size_request: SizeRequest,
        allow_restart: bool,
        allow_large: bool,
    },
    /// Give the claims and the templates what admission set aside.
    Apply(RequestedTemplates),
    Rollback {
        pod: String,
    },
    /// Report why a pod is stuck, which needs objects that the cache does not hold.
    Explain {
        pod: String,
    },
}

impl Task {
    /// The key under which the status annotation counts the task's attempts. The text is a stored format.
    pub(crate) fn key(&self) -> String {
        digest(&match self {
            Self::Resume => "Resume".into(),
            Self::Abandon => "Abandon".into(),
            Self::Inspect => "Inspect".into(),
            Self::Unlock => "Unlock".into(),
            Self::Recover(size_request) => format!("Recover({})", stored_text(size_request)),
            Self::Resize { size_request, allow_restart, allow_large } => format!(
                "Resize {{ wish: {}, allow_restart: {allow_restart}, allow_large: {allow_large} }}",
                stored_text(size_request)
            ),
            Self::Apply(requested) => format!("Apply({})", json!(requested)),
            Self::Rollback { pod } => format!("Rollback {{ pod: {pod:?} }}"),
            Self::Explain { pod } => format!("Explain {{ pod: {pod:?} }}"),
        })
    }
}

fn stored_text(size_request: &SizeRequest) -> String {
    let size = |spec: &SizeSpec| match spec {
        SizeSpec::Exactly(size) => format!("Exactly(Size({}))", size.bytes()),
        SizeSpec::More(size) => format!("More(Size({}))", size.bytes()),
        SizeSpec::MorePercent(percent) => format!("MorePercent({percent})"),
    };
    let scope = match &size_request.scope {
        Scope::WholeSet => "WholeSet".into(),
        Scope::Claims(names) => format!("Claims({names:?})"),
    };
    let sizes = match &size_request.sizes {
        Sizes::Template => "Template".into(),
        Sizes::Current => "Current".into(),
        Sizes::OfVolume(volume) => format!("OfVolume({volume:?})"),
        Sizes::One(spec) => format!("One({})", size(spec)),
        Sizes::ByTemplate(specs) => {
            let pairs: Vec<_> =
                specs.iter().map(|(name, spec)| format!("{name:?}: {}", size(spec))).collect();
            format!("ByTemplate({{{}}})", pairs.join(", "))
        }
    };
    format!("Wish {{ scope: {scope}, sizes: {sizes}, claims_only: {} }}", size_request.claims_only)
}

#[derive(Clone, Debug)]
pub(crate) struct DueTask {
    pub task: Task,
    pub delay: Option<Delay>,
    /// A fingerprint of the task's inputs. When it changes, the task's last result is out of date.
    pub facts: String,
}

/// A delay before a task: the task starts only after `sign` has stayed the same for `period`.
#[derive(Clone, Debug)]
pub(crate) struct Delay {
    pub sign: String,
    pub period: Duration,
    /// The reason to show in the status annotation, if the wait is worth reporting.
    pub why: Option<String>,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Agenda {
    /// The due tasks, with the most urgent first.
    pub items: Vec<DueTask>,
    pub problems: Vec<Problem>,
    /// The values that the status annotation must keep. The caller still has to set `state`.
    pub status: Status,
    /// Whether Kubernetes is still expanding a claim towards a desired size.
    pub is_growing: bool,
    /// Whether a volume is full and should grow by itself, or is full and has reached its maximum.
    pub is_autogrow_due: bool,
    pub is_at_max: bool,
    /// The webhook's annotations that are fulfilled, or no longer ask for anything.
    pub fulfilled: Vec<&'static str>,
}

struct TaskSelector<'a> {
    view: &'a WorkloadView,
    settings: &'a Settings,
    desired: DesiredSizes,
    autogrow: Autogrow,
    consent: Consent<'a>,
}

impl<'a> TaskSelector<'a> {
    fn new(view: &'a WorkloadView, settings: &'a Settings) -> Self {
        let autogrow = Autogrow::of(view, settings);
        let desired = view
            .set()
            .map(|set| DesiredSizes::of(&view.workload.namespace, set, &autogrow.templates))
            .unwrap_or_default();
        let consent = Consent { cluster: &view.inventory.cluster, permitted: &settings.allowed };
        Self { view, settings, desired, autogrow, consent }
    }

    /// Returns a digest of the cached fields that a task's result depends on.
    fn facts(&self) -> String {
        let cluster = &self.view.inventory.cluster;
        let claims = self.view.claims().into_iter();
        let claims = claims.map(|claim| {
            let Expansion { state, may_pass, .. } = diagnose(cluster, claim);
            (&claim.meta.uid, claim.request, claim.capacity, state, may_pass)
        });
        let set = self.view.set().map(|set| (&set.meta.uid, set.meta.generation, &set.meta.finalizers));
        digest(&format!("{set:?} {:?}", claims.collect::<Vec<_>>()))
    }

    fn item(&self, task: Task) -> DueTask {
        DueTask { task, delay: None, facts: self.facts() }
    }

    fn settle(&self, unfinished: &Unfinished) -> DueTask {
        match unfinished {
            Unfinished::Foreign(record) => {
                let sign = record.observed.uid.clone();
                let delay = Delay { sign: sign.clone(), period: self.settings.grace, why: None };
                DueTask { task: Task::Inspect, delay: Some(delay), facts: sign }
            }
            Unfinished::Own(original) => {
                // If the journal's copy is gone, a person has closed it, or a run missed its last write.
                let has_copy = self.view.inventory.record_of(&self.view.workload).is_some();
                let journal = original.record.journal.as_ref();
                let goes_on = has_copy && journal.is_ok_and(|journal| self.still_wants(&journal.goal));
                let item = self.item(if goes_on { Task::Resume } else { Task::Abandon });
                DueTask { facts: format!("{} {}", original.record.observed.uid, item.facts), ..item }
            }
        }
    }

    fn still_wants(&self, goal: &Goal) -> bool {
        // During a swap or a release the object is deleted for a while, so its annotations cannot be read.
        if self.view.meta().is_none() {
            return true;
        }
        let cluster = self.consent.cluster;
        match (goal.job, &goal.size_request.scope) {
            (JobName::Resize, Scope::WholeSet) => goal
                .templates
                .iter()
                .all(|(name, change)| self.desired.templates.get(name) >= Some(&change.to)),
            (JobName::Resize, Scope::Claims(names)) => {
                let mut claims =
                    goal.active_claims().filter_map(|c| Some((cluster.claims.get(&c.name)?, c.change.to)));
                claims.all(|(claim, to)| self.least(claim) >= Some(to))
                    && goal.allow_restart == self.consent.of_claims(names).contains(&Allowance::Restart)
            }
            // Lowering the request is one write, and the rest of a recovery only watches the result.
            (JobName::Recover, _) => true,
            (JobName::Migrate | JobName::Snapshot | JobName::Restore | JobName::Rename, _) => false,
            // A newer request is taken up when this one is done.
            (JobName::Apply, _) => {
                self.view.meta().is_some_and(|meta| meta.annotation(marks::REQUESTED_TEMPLATES).is_some())
            }
            (JobName::Rollback, _) => {
                let moved = RollbackGoal::of(goal).pods;
                let mut pods = moved.iter().filter_map(|moved| cluster.pods.get(&moved.pod));
                pods.all(|pod| self.consent.of_pod(pod).contains(&Allowance::Rollback))
            }
        }
    }

    fn template_edits(&self, agenda: &mut Agenda) {
        let Some(set) =
            self.view.set().filter(|set| set.meta.annotation(marks::REQUESTED_TEMPLATES).is_some())
        else {
            return;
        };
        let is_operated = matches!(self.desired.manager, Some(Manager::Operator(_)));
        match requested_templates::pending(set) {
            _ if !self.settings.has_admission || is_operated => {}
            Ok(requested) if requested.is_empty() => agenda.fulfilled.push(marks::REQUESTED_TEMPLATES),
            Ok(requested) => agenda
                .items
                .push(DueTask { delay: self.after_deploy(set), ..self.item(Task::Apply(requested)) }),
            Err(error) => {
                let why = format!("The annotation {} is ignored: {error}", marks::REQUESTED_TEMPLATES);
                agenda.problems.push(Problem::new(WatchReason::BadAnnotation, &why, Note::new(&why)));
            }
        }
    }

    fn pending(&self, pod: &Pod) -> Option<DueTask> {
        let cluster = self.consent.cluster;
        if pod.is_gated {
            return None;
        }
        let stuck = pending::diagnose(cluster, pod)?;
        let is_allowed = self.consent.of_pod(pod).contains(&Allowance::Rollback);
        // The grace period starts again whenever one of the pod's claims is created or bound.
        let claims: Vec<_> =
            cluster.claims_of(pod).iter().map(|claim| (&claim.meta.uid, claim.bound)).collect();
        let sign = digest(&format!("{} {claims:?}", pod.meta.uid));
        let (name, period) = (pod.meta.name.clone(), self.settings.grace);
        let why = (is_allowed && stuck.cause.needs_rollback()).then(|| {
            format!(
                "pod/{name} is stuck, and is rolled back if that lasts {}",
                humantime::format_duration(period)
            )
        });
        Some(DueTask {
            facts: format!("{sign} {:?} {:?}", stuck.cause, pod.unschedulable),
            delay: Some(Delay { sign, period, why }),
            task: if is_allowed { Task::Rollback { pod: name } } else { Task::Explain { pod: name } },
        })
    }

    fn annotation_errors(&self) -> Vec<Problem> {
        let holders =
            self.view.set().map(|set| &set.meta).into_iter().chain(self.view.pods().map(|pod| &pod.meta));
        let lists: BTreeSet<_> = holders.filter_map(|meta| meta.annotation(marks::ALLOW)).collect();
        let mut annotation_errors = Vec::from_iter(
            self.desired.annotation_errors.iter().map(|why| (WatchReason::BadAnnotation, why.clone())),
        );
        let sizes = self.view.claims().into_iter().filter_map(|claim| own_size(claim).err());
        let pods = self
            .view
            .pods()
            .filter(|pod| pod.meta.annotation(marks::SIZE).is_some())
            .take(1)
            .map(|_| "it has no meaning on a pod. Put it on the StatefulSet or on the claim".to_owned());
        annotation_errors.extend(sizes.chain(pods).map(|why| {
            (WatchReason::BadAnnotation, format!("The annotation {} is ignored: {why}", marks::SIZE))
        }));
        for list in lists {
            annotation_errors.extend(
                match consent::parse(list).map(|asked| &asked - &self.settings.allowed) {
                    Err(why) => Some((
                        WatchReason::BadAnnotation,
                        format!("The annotation {} is ignored: {why}", marks::ALLOW),
                    )),
                    Ok(beyond) if beyond.is_empty() => None,
                    Ok(beyond) => {
                        let words = listing(beyond.into_iter().map(Allowance::word));
                        let why = format!(
                            "The annotation {} lists {words}, which watch mode's --allow does not",
                            marks::ALLOW
                        );
                        Some((WatchReason::NotPermitted, why))
                    }
                },
            );
        }
        annotation_errors
            .into_iter()
            .map(|(reason, why)| Problem::new(reason, &why, Note::new(&why)))
            .collect()
    }
}

pub(crate) fn agenda(view: &WorkloadView, settings: &Settings) -> Agenda {
    let selector = TaskSelector::new(view, settings);
    let remembered = view.status().unwrap_or_default();
    let mut agenda = Agenda {
        problems: [selector.annotation_errors(), selector.autogrow.problems.clone()].concat(),
        is_autogrow_due: selector.autogrow.is_due,
        is_at_max: selector.autogrow.is_at_max,
        status: Status {
            size: desired_sizes::spell(&selector.desired.least),
            failed: selector.failed(&remembered),
            ..Status::default()
        },

        ..Agenda::default()
    };
    if let Some(unfinished) = view.unfinished() {
        agenda.items.push(selector.settle(&unfinished));
        agenda.status.attempts = remembered.attempts;
        return agenda;
    }
    if view.meta().is_none_or(|meta| meta.terminating) {
        return agenda;
    }
    agenda.items.extend(selector.recovery());
    selector.growth(&mut agenda);
    selector.growth_of_single_claims(&mut agenda);
    selector.template_edits(&mut agenda);
    agenda.items.extend(view.pods().filter_map(|pod| selector.pending(pod)));
    if remembered.state == WatchState::Working && !settings.is_report_only {
        agenda.items.push(selector.item(Task::Unlock));
    }
    let keys: BTreeSet<_> = agenda.items.iter().map(|item| item.task.key()).collect();
    agenda.status.attempts = remembered.attempts.into_iter().filter(|(key, _)| keys.contains(key)).collect();
    for item in agenda.items.iter_mut().filter(|item| agenda.status.has_no_attempts_left(&item.task.key())) {
        item.facts += " spent";
    }
    agenda
}

/// Returns whether the annotations still ask for a running operation, and still consent to it.
pub(crate) fn still_wants(view: &WorkloadView, settings: &Settings, goal: &Goal) -> bool {
    TaskSelector::new(view, settings).still_wants(goal)
}

#[cfg(test)]
mod tests;
