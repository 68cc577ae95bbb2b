//! Carries out the steps of a copy that only read: its beginning, its expected downtime, and the watch of its pods.

use std::time::Duration;

use futures::future::OptionFuture;

use super::result::StepResult;
use super::send::StepSender;
use crate::client::error::ApiError;
use crate::client::movers;
use crate::client::options::Patch;
use crate::client::pod_history::PodHistory;
use crate::copy_pods::{CopyProgress, is_mover};
use crate::journal::Journal;
use crate::journal::copy::{Copying, source_name};
use crate::journal::pod_stop::PodStop;
use crate::journal::progress::LastPass;
use crate::k8s::kind::Kind;
use crate::k8s::meta::{Meta, ObjectVersion};
use crate::k8s::pod::Pod;
use crate::k8s::{marks, patches};
use crate::ops::replace;
use crate::plan::next::Halt;
use crate::text::name::short_id;
use crate::text::note::{Note, listing, time_in_words};

impl StepSender<'_> {
    /// Says how long the last pass of a copy is expected to take, and pauses the run if that is too long.
    pub(super) async fn judge_downtime(self, pod_stop: &PodStop, journal: &Journal) -> Option<Halt> {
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
        *self.watched_pods.lock().await =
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
        let past = match &*self.watched_pods.lock().await {
            Some(history) => history.read_until(&Meta::of(&written).version).await,
            None => Default::default(),
        };
        let is_visitor = |pod: &&Pod| {
            let Some(stop) = &journal.progress.pod_stop else { return false };
            pod.node.is_some()
                && !is_mover(pod)
                && !stop.stops(pod)
                && stop.claims().any(|claim| pod.names(claim) || pod.names(&source_name(&journal.id, claim)))
        };
        let doubt = match past.by_uid.values().find(is_visitor) {
            Some(pod) => format!("pod/{} has used the claim meanwhile", pod.name()),
            None if !past.is_complete => "the watch of the pods was interrupted".into(),
            None => return Ok(StepResult::LastPassKnown(proves)),
        };
        self.observer.tell(&journal.workload, &format!("the last pass is made again, because {doubt}"));
        Ok(StepResult::LastPassKnown(LastPass::Unwatched))
    }
}

/// Returns what a last pass adds to a restart, in whole seconds. Switching the claims takes about one more.
fn downtime(last_pass: Duration) -> Duration {
    Duration::from_secs(last_pass.as_secs() + 2)
}
