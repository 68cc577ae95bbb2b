//! Keeps the goal's GitOps resources paused during the steps that need it, and unpauses them at the end.
//!
//! They are in other namespaces, which the user may not watch, so each is read again before every step.

use std::time::Duration;

use serde_json::Value;
use tokio::time::{Instant, sleep};

use super::Run;
use crate::checks::lookups::CustomResource;
use crate::client::api::Api;
use crate::client::error::{ApiError, ErrorKind};
use crate::client::lookups::{patch_custom, read_custom};
use crate::journal::pause::SyncResource;
use crate::k8s::target::Workload;
use crate::ops::pause::{self, Aftermath, Hold};
use crate::plan::next::Halt;
use crate::plan::outcome::{Ending, Outcome};
use crate::plan::step::Step;
use crate::text::note::Note;

/// A controller that read the resource just before the pause shows within this time that it has begun a sync.
const SETTLE: Duration = Duration::from_secs(1);
const POLL: Duration = Duration::from_millis(500);
/// How long a finished run waits for Argo CD's verdict, which takes seconds unless its controller is down.
const VERDICT: Duration = Duration::from_secs(45);

/// Whether the run may go on. Otherwise it takes another turn first.
type IsReady = Result<bool, Ending>;

impl Run<'_> {
    pub(super) async fn pause_syncs(&mut self, steps: &[Step]) -> IsReady {
        // Nothing may hold up the way back into service.
        let is_urgent = self.stopping.is_some() || steps.iter().any(Step::must_finish);
        if is_urgent || !steps.iter().any(pause::is_needed_for) {
            return Ok(true);
        }
        for sync in self.journal.goal.pauses.clone() {
            let waiting_for = match self.pause_sync(&sync).await {
                Ok(None) => continue,
                Ok(Some(waiting_for)) => waiting_for,
                Err(error) => return self.retry_or_fail(error, false).await.map(|()| false),
            };
            self.context.observer.waiting(&self.journal.workload, &waiting_for);
            if Instant::now() >= self.deadline() {
                self.time_out(&format!("Timed out waiting for {waiting_for}"))?;
            }
            return Ok(false);
        }
        Ok(true)
    }

    /// Returns what the run is waiting for, or `None` if the resource is paused.
    async fn pause_sync(&mut self, sync: &SyncResource) -> Result<Option<String>, ApiError> {
        let Some(resource) = read(self.sender.api, sync).await? else { return Ok(None) };
        match pause::hold(sync.kind, &resource, &self.journal.workload) {
            Hold::Holds => Ok(None),
            Hold::AwaitSync => {
                sleep(POLL).await;
                Ok(Some(format!("{sync} to finish its sync")))
            }
            Hold::Patch(patch) => {
                (self.journal.progress.has_paused, self.is_dirty) = (true, true);
                self.save().await?;
                patch_custom(self.sender.api, &sync.into(), &resource, patch).await?;
                sleep(SETTLE).await;
                Ok(Some(format!("{sync} to stay paused")))
            }
        }
    }

    pub(super) async fn unpause_syncs(&mut self) -> IsReady {
        if !self.journal.progress.has_paused {
            return Ok(true);
        }
        match self.release_all(self.sender.api).await {
            Ok(()) => {
                let progress = &mut self.journal.progress;
                (progress.has_paused, progress.unstored.has_unpaused, self.is_dirty) = (false, true, true);
                return Ok(true);
            }
            Err(error) if error.is_retryable() || error.ends_the_run() => {
                self.retry_or_fail(error, false).await?
            }
            Err(error) => {
                let note = Note::new(format!("The sync is still paused. {}", error.sentence()));
                self.halt(Halt::Failed(note))?;
            }
        }
        Ok(false)
    }

    pub(super) async fn release_all(&self, api: &Api) -> Result<(), ApiError> {
        if !self.journal.progress.has_paused {
            return Ok(());
        }
        for sync in &self.journal.goal.pauses {
            release(api, sync, &self.journal.workload).await?;
        }
        Ok(())
    }

    /// Says what has become of each resource. Only a finished run waits for Argo CD to compare again.
    pub(crate) async fn report_syncs(&self, outcome: &mut Outcome) {
        if !self.journal.progress.unstored.has_unpaused {
            return;
        }
        let limit = Instant::now() + VERDICT;
        for sync in &self.journal.goal.pauses {
            while let Ok(Some(resource)) = read(self.sender.api, sync).await {
                match pause::aftermath(sync, &resource) {
                    Aftermath::Good(fact) => outcome.facts.push(fact),
                    _ if outcome.ending != Ending::Done => {
                        outcome.facts.push(format!("{sync} is unpaused again."))
                    }
                    Aftermath::Pending(_)
                        if Instant::now() < limit && !self.context.interrupt.is_cancelled() =>
                    {
                        self.context.observer.waiting(&outcome.workload, &format!("{sync} to be Synced"));
                        sleep(POLL).await;
                        continue;
                    }
                    Aftermath::Pending(remark) | Aftermath::Bad(remark) => outcome.remarks.push(remark),
                }
                break;
            }
        }
    }
}

async fn read(api: &Api, sync: &SyncResource) -> Result<Option<Value>, ApiError> {
    Ok(read_custom(api, &CustomResource::from(sync)).await?.pop())
}

async fn release(api: &Api, sync: &SyncResource, workload: &Workload) -> Result<(), ApiError> {
    // A controller updates its resource's status often, so a conflict or two is routine.
    let mut tries_left = 5;
    loop {
        let Some(resource) = read(api, sync).await? else { return Ok(()) };
        let Some(patch) = pause::release(sync.kind, &resource, workload) else { return Ok(()) };
        match patch_custom(api, &sync.into(), &resource, patch).await {
            Err(error) if error.kind == ErrorKind::Conflict && tries_left > 0 => tries_left -= 1,
            written => return written,
        }
    }
}
