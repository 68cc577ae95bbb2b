//! Carries out the steps that read and check before something begins, and whose results the journal keeps.

use super::result::StepResult;
use super::send::StepSender;
use crate::checks::preflight;
use crate::client::dry_run;
use crate::client::error::{ApiError, Backoff, ErrorKind};
use crate::client::lookups::with_lookups;
use crate::journal::Journal;
use crate::journal::goal::TemplateRoute;
use crate::journal::pod_stop::PodStop;
use crate::journal::swap::{SavedStatefulSet, Swap};
use crate::k8s::kind::Kind;
use crate::k8s::meta::ObjectVersion;
use crate::ops::pod_stop_blockers;
use crate::ops::recreate_set::planning;
use crate::plan::consents::Consents;
use crate::plan::next::Halt;
use crate::plan::reason::Reason;
use crate::plan::{Plan, Work};
use crate::text::note::Note;

impl StepSender<'_> {
    /// Repeats the dry runs before the swap, because the plan's dry runs may be days old.
    pub(super) async fn begin_swap(
        self,
        observed: &ObjectVersion,
        journal: &Journal,
    ) -> Result<StepResult, ApiError> {
        let (set, owned_claim, saved_set, mut swap) = {
            let view = self.mirror.subscribe();
            let cluster = &view.borrow().cluster;
            let Some(set) = cluster.sets.get(&observed.name).filter(|set| set.meta.uid == observed.uid)
            else {
                return Ok(StepResult::Nothing);
            };
            (
                set.clone(),
                cluster.first_owned_claim(set),
                SavedStatefulSet::capture(cluster, set, Vec::new()),
                Swap::begin(cluster, set),
            )
        };
        if journal.goal.route == Some(TemplateRoute::Swap) {
            let dry_run =
                dry_run::swap(self.api, owned_claim, &saved_set, &set, &journal.goal.set_change()).await?;
            let blockers =
                planning::blockers(self.job(journal), &journal.workload, &set, &journal.goal, Some(&dry_run));
            if let Some(blocker) = blockers.into_iter().next() {
                // The blocker proves nothing if the set has just been edited, so the set is read again.
                self.refresh_after_write(Kind::StatefulSet, &observed.name).await?;
                let view = self.mirror.subscribe();
                let is_current = view
                    .borrow()
                    .cluster
                    .sets
                    .get(&observed.name)
                    .is_some_and(|now| *now.spec() == *set.spec());
                return Ok(if is_current {
                    StepResult::Blocked(Halt::Failed(blocker.note))
                } else {
                    StepResult::Nothing
                });
            }
            if let Some(note) = self.blocking_manager(journal).await? {
                return Ok(StepResult::Blocked(Halt::Failed(note)));
            }
            swap.dependents.extend(dry_run.dependents);
        }
        Ok(StepResult::SwapBegun(Box::new(swap)))
    }

    /// Checks again for a GitOps tool or operator. Growing the claims takes long enough for a pause to be
    /// undone, which an ApplicationSet does within seconds.
    async fn blocking_manager(self, journal: &Journal) -> Result<Option<Note>, ApiError> {
        let plans =
            [Plan { work: Work::Resume(Box::new(journal.clone())), ..Plan::new(&journal.workload, "") }];
        let view = self.mirror.subscribe();
        let check = |known: &_| {
            preflight::check(self.jobs, &plans, &[&view.borrow().cluster], known, &Consents::default())
        };
        let checked = with_lookups(self.everywhere, false, check).await?;
        let mut blockers = checked.into_iter().flat_map(|plan| plan.blockers);
        let mut note = blockers
            .find(|blocker| matches!(blocker.reason, Reason::GitOps | Reason::Operator))
            .map(|blocker| blocker.note);
        // The journal closes with this failure, so there is nothing left to abort.
        if let Some(note) = &mut note {
            note.suggestions.retain(|s| !s.command.words.iter().any(|word| word == "--abort"));
        }
        Ok(note)
    }

    pub(super) async fn begin_pod_stop(
        self,
        pod_stop: &PodStop,
        journal: &Journal,
    ) -> Result<StepResult, ApiError> {
        /// The retries take about 10 s: a PodDisruptionBudget needs a moment to count a pod
        /// that has just come back.
        const RETRIES: u32 = 8;
        let (view, goal) = (self.mirror.subscribe(), &journal.goal);
        // A pod whose volumes move to another node does not come back beside its present volumes.
        let is_moving =
            pod_stop.claims().any(|claim| goal.destination_of(claim).is_some_and(|it| it.node.is_some()));
        for pod in if is_moving { &[] } else { &pod_stop.pods[..] } {
            let check = |known: &_| preflight::check_node(&view.borrow().cluster, goal, &pod.name, known);
            if let Some(note) = with_lookups(self.everywhere, false, check).await? {
                return Ok(StepResult::Blocked(Halt::keeping_work(journal, note)));
            }
        }
        let mut backoff = Backoff::default();
        loop {
            let dry_run = dry_run::pod_stop(self.api, &view.borrow().cluster, pod_stop);
            let Some(blocker) = pod_stop_blockers::blockers(&dry_run.await?).into_iter().next() else {
                break;
            };
            if blocker.reason != Reason::CannotStopPod || backoff.failures() >= RETRIES {
                // A copy may have taken hours, so its run waits for the eviction to be allowed until its timeout.
                if journal.progress.copying.is_some() && blocker.reason == Reason::CannotStopPod {
                    return Err(ApiError::new("stop the pod", ErrorKind::Transient, blocker.note.message));
                }
                return Ok(StepResult::Blocked(Halt::keeping_work(journal, blocker.note)));
            }
            self.observer.waiting(
                &journal.workload,
                &format!("a safe moment to stop the pod ({})", blocker.note.message),
            );
            tokio::time::sleep(backoff.next_pause()).await;
        }
        if let Some(halt) = self.judge_downtime(pod_stop, journal).await {
            return Ok(StepResult::Blocked(halt));
        }
        Ok(StepResult::PodStopBegun(Box::new(pod_stop.clone())))
    }
}
