//! Carries out the steps that read and check before something begins, and whose results the journal keeps.

use std::time::Duration;

use futures::future::{self, OptionFuture};

use super::context::short_id;
use super::send::StepSender;
use super::step_result::StepResult;
use crate::checks::preflight;
use crate::client::error::{ApiError, BUDGET, Backoff, ErrorKind};
use crate::client::lookups::with_lookups;
use crate::client::options::{Filter, Patch};
use crate::client::pod_history::PodHistory;
use crate::client::{dry_run, inventory, movers};
use crate::copy_pods::{CopyProgress, is_mover};
use crate::journal::Journal;
use crate::journal::copy::Copying;
use crate::journal::goal::TemplateRoute;
use crate::journal::pod_stop::PodStop;
use crate::journal::progress::{EvidenceReading, LastPass};
use crate::journal::swap::{SavedStatefulSet, Swap};
use crate::k8s::kind::Kind;
use crate::k8s::meta::{Meta, ObjectVersion};
use crate::k8s::pod::Pod;
use crate::k8s::{marks, patches};
use crate::ops::recreate_set::planning;
use crate::ops::{hold, pod_stop_blockers, replace};
use crate::placement::facts::UsageTraces;
use crate::plan::consents::Consents;
use crate::plan::next::Halt;
use crate::plan::reason::Reason;
use crate::plan::{Plan, Work};
use crate::text::note::{Note, listing, time_in_words};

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
                    .is_some_and(|now| now.raw["spec"] == set.raw["spec"]);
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
        note.iter_mut().for_each(|note| {
            note.suggestions.retain(|s| !s.command.words.iter().any(|word| word == "--abort"))
        });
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
                return Ok(StepResult::Blocked(hold::cannot_stop(journal, note)));
            }
        }
        let mut backoff = Backoff::default();
        loop {
            let dry_run = dry_run::pod_stop(self.api, &view.borrow().cluster, pod_stop);
            let Some(blocker) = pod_stop_blockers::blockers(&dry_run.await?).into_iter().next() else {
                break;
            };
            if blocker.reason != Reason::CannotStopPod || backoff.failures() >= RETRIES {
                // A copy may have taken hours, so its run waits for a budget until its timeout.
                if journal.progress.copying.is_some() && blocker.note.message.contains(BUDGET) {
                    return Err(ApiError::new("stop the pod", ErrorKind::Transient, blocker.note.message));
                }
                return Ok(StepResult::Blocked(hold::cannot_stop(journal, blocker.note)));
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

    /// Says how long the last pass of a copy is expected to take, and pauses the run if that is too long.
    async fn judge_downtime(self, pod_stop: &PodStop, journal: &Journal) -> Option<Halt> {
        let copies = replace::copies(&self.mirror.subscribe().borrow().cluster, journal);
        if copies.is_empty() || pod_stop.pods.is_empty() {
            return None;
        }
        // The claims of one pod are copied at the same time.
        let mut expected = Some(Duration::ZERO);
        for copy in &copies {
            let log = self.api.log_tail(&copy.progress_pod(), None, false).await;
            let own = log.and_then(|log| CopyProgress::in_log(&log)?.last_pass);
            expected = expected.zip(own).map(|(longest, own)| longest.max(own));
        }
        let pods = listing(pod_stop.pods.iter().map(|pod| format!("pod/{}", pod.name)));
        let forecast = match expected {
            Some(time) => format!(
                "{pods} is expected to be down for {} longer than in a plain restart",
                time_in_words(downtime(time))
            ),
            None => format!(
                "it is not known how long {pods} will be down, because no mover has given an estimate"
            ),
        };
        let most = journal.goal.copy.as_ref()?.max_downtime;
        let Some(most) = most.filter(|most| expected.is_none_or(|time| downtime(time) > *most)) else {
            self.observer.tell(&journal.workload, &forecast);
            return None;
        };
        let note = Note::new(format!(
            "--max-downtime is {}, and {forecast}. The pod keeps running, and the copy is kept",
            humantime::format_duration(most)
        ));
        let unlimited = journal.resume_command().arg("--max-downtime=0");
        Some(Halt::paused(journal, note.suggest("To accept any downtime", unlimited)))
    }

    pub(super) async fn begin_copy(
        self,
        pod_stop: &PodStop,
        journal: &Journal,
    ) -> Result<StepResult, ApiError> {
        let (view, claim) = (self.mirror.subscribe(), pod_stop.claims().next().unwrap_or_default());
        let reading = journal
            .goal
            .copy
            .as_ref()
            .map(|copy| movers::workload(self.api, &view.borrow().cluster, copy, claim));
        let workload = OptionFuture::from(reading).await.transpose()?.unwrap_or_default();
        Ok(StepResult::CopyBegun(Box::new(pod_stop.clone()), Copying { workload, ..Copying::default() }))
    }

    pub(super) async fn watch_pods(self) -> StepResult {
        *self.last_pass_history.lock().await =
            Some(PodHistory::start(self.api, &self.mirror.version_of(Kind::Pod)));
        StepResult::LastPassKnown(LastPass::Watched)
    }

    pub(super) async fn check_last_pass(
        self,
        mover: &ObjectVersion,
        proves: LastPass,
        journal: &Journal,
    ) -> Result<StepResult, ApiError> {
        let patch = Patch::if_same(mover, patches::annotation(marks::WAKE, Some(&short_id())));
        let written = self.api.patch(Kind::Pod, &mover.name, &patch).await?;
        self.mirror.catch_up(Kind::Pod, &mover.name, &written).await?;
        let past = match &*self.last_pass_history.lock().await {
            Some(history) => history.read_until(&Meta::of(&written).version).await,
            None => Default::default(),
        };
        let is_visitor = |pod: &&Pod| {
            let Some(stop) = &journal.progress.pod_stop else { return false };
            pod.node.is_some()
                && !is_mover(pod)
                && !stop.stops(pod)
                && stop.claims().any(|claim| pod.names(claim))
        };
        let doubt = match past.by_uid.values().find(is_visitor) {
            Some(pod) => format!("pod/{} has used the claim meanwhile", pod.name()),
            None if !past.is_complete => "the watch of the pods was interrupted".into(),
            None => return Ok(StepResult::LastPassKnown(proves)),
        };
        self.observer.tell(&journal.workload, &format!("the last pass is made again, because {doubt}"));
        Ok(StepResult::LastPassKnown(LastPass::Unwatched))
    }

    pub(super) async fn read_evidence(self, journal: &Journal) -> Result<StepResult, ApiError> {
        let view = self.mirror.subscribe();
        let releasing = &journal.progress.releasing;
        let is_gone = |name: &str, uid: &str| {
            view.borrow().cluster.claims.get(name).is_none_or(|claim| claim.meta.uid != uid)
        };
        let finals: Vec<bool> =
            releasing.iter().map(|release| is_gone(&release.mark.claim, &release.mark.claim_uid)).collect();
        let pods = async {
            match self.history {
                Some(history) => history.read().await,
                None => Ok(Default::default()),
            }
        };
        let pods = pods.await?;
        let refreshed =
            [Kind::Pod, Kind::VolumeAttachment, Kind::Node].map(|kind| self.mirror.refresh(kind, ""));
        let events = async { inventory::if_allowed(self.api.list(Kind::Event, &Filter::default()).await) };
        let (_, events) = future::try_join(future::try_join_all(refreshed), events).await?;
        let has_attachments = self.mirror.has_all(Kind::VolumeAttachment);
        let traces = UsageTraces { events: events.map(|listing| listing.items), has_attachments, pods };

        let cluster = &view.borrow().cluster;

        let readings = releasing.iter().zip(finals).map(|(release, is_final)| {
            let doubt = self.job(journal).doubt(cluster, &traces, journal, release);
            (release.volume.clone(), EvidenceReading { is_final, doubt })
        });
        Ok(StepResult::EvidenceRead(readings.collect()))
    }
}

/// Returns what a last pass adds to a restart, in whole seconds. Switching the claims takes about one more.
fn downtime(last_pass: Duration) -> Duration {
    Duration::from_secs(last_pass.as_secs() + 2)
}
