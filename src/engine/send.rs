//! Turns one step into API requests. This module makes no decisions.

use futures::future::{self, OptionFuture};
use futures::{StreamExt, TryStreamExt, stream};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use serde_json::{Value, json};

use super::step_result::StepResult;
use crate::checks::preflight;
use crate::client::api::Api;
use crate::client::error::{ApiError, BUDGET, Backoff, ErrorKind};
use crate::client::lookups::with_lookups;
use crate::client::mirror::Mirror;
use crate::client::options::{Filter, Patch, Propagation};
use crate::client::pod_history::PodHistory;
use crate::client::{CONCURRENCY, dry_run, inventory, journals, movers};
use crate::journal::Journal;
use crate::journal::copy::Copying;
use crate::journal::goal::TemplateRoute;
use crate::journal::pod_stop::PodStop;
use crate::journal::progress::EvidenceReading;
use crate::journal::swap::{Dependent, SavedStatefulSet, Swap};
use crate::k8s::claim::SELECTED_NODE;
use crate::k8s::json::{self, Json};
use crate::k8s::kind::Kind;
use crate::k8s::meta::{Meta, ObjectVersion};
use crate::k8s::{marks, patches};
use crate::ops::pod_stop_blockers;
use crate::ops::recreate_set::planning;
use crate::placement::facts::UsageTraces;
use crate::plan::consents::Consents;
use crate::plan::job::{Job, Jobs};
use crate::plan::reason::Reason;
use crate::plan::step::{Edit, Step};
use crate::plan::{Plan, Work};
use crate::text::note::Note;

#[derive(Clone, Copy)]
pub(crate) struct StepSender<'a> {
    pub api: &'a Api,
    /// This client is not bound to a namespace, and is not fenced.
    pub everywhere: &'a Api,
    pub jobs: Jobs,
    pub mirror: &'a Mirror,
    /// Only a plan that may park volumes has a pod history.
    pub history: Option<&'a PodHistory>,
}

impl StepSender<'_> {
    pub(crate) fn job(self, journal: &Journal) -> &'static dyn Job {
        (self.jobs)(journal.goal.job)
    }

    pub(crate) async fn send(self, step: &Step, journal: &Journal) -> Result<StepResult, ApiError> {
        let (kind, name) = step.object();
        match step {
            Step::Edit { edit: Edit::ClearStage, object, patch } => {
                let body = json!({"metadata": {"resourceVersion": object.version}, "status": patch});
                self.patch(kind, name, &Patch::Status(body)).await
            }
            Step::Edit { edit: Edit::WakeResizer | Edit::UnwakeResizer, object, patch } => {
                self.wake(step, object, patch.clone()).await
            }
            Step::Edit { object, patch, .. } => {
                self.patch(kind, name, &Patch::if_unchanged(object, patch.clone())).await
            }
            Step::Recreate { body, .. } => self.create(kind, name, body).await,
            Step::Create(objects) => self.create_new(objects, journal).await,
            Step::BeginCopy(pod_stop) => self.begin_copy(pod_stop, journal).await,
            Step::Wake { pod, token } => {
                self.wake(step, pod, patches::annotation(marks::WAKE, Some(token))).await
            }
            Step::Unwake { pod } => self.wake(step, pod, patches::annotation(marks::WAKE, None)).await,
            Step::BeginSwap { set } => self.begin_swap(set, journal).await,
            Step::BeginPodStop(pod_stop) => self.begin_pod_stop(pod_stop, journal).await,
            Step::DeleteSet { set } => {
                let deleted = self.api.delete(kind, set, Propagation::Orphan).await?;
                // The delete has happened whether or not the watch shows it yet.
                let _ = self.mirror.catch_up(kind, name, &deleted).await;
                Ok(StepResult::SetDeleted)
            }
            Step::SelectNode { claim, node, selection } => {
                self.patch(
                    kind,
                    name,
                    &Patch::if_unchanged(claim, patches::annotation(SELECTED_NODE, Some(node))),
                )
                .await?;
                Ok(StepResult::Selected(claim.uid.clone(), *selection))
            }
            Step::ReadEvidence { .. } => self.read_evidence(journal).await,
            Step::DeleteClaim { claim: object }
            | Step::Remove { object, .. }
            | Step::DeleteVolume { volume: object } => {
                let at_once = matches!(step, Step::Remove { at_once: true, .. });
                self.api
                    .delete(kind, object, if at_once { Propagation::AtOnce } else { Propagation::Background })
                    .await?;
                self.refresh_after_write(kind, name).await.map(|()| StepResult::Nothing)
            }
            Step::Evict { pod, .. } => {
                self.api.evict(pod).await?;
                self.refresh_after_write(kind, name).await.map(|()| StepResult::Nothing)
            }
            Step::RestoreSpec { set, fields } => {
                let version =
                    json!({"op": "replace", "path": "/metadata/resourceVersion", "value": set.version});
                let restore = |(field, value): &(_, Value)| json!({"op": "add", "path": format!("/spec/{field}"), "value": value});
                self.patch(
                    kind,
                    name,
                    &Patch::Operations(fields.iter().map(restore).chain([version]).collect()),
                )
                .await
            }
            Step::RestoreOwner { set, dependents } => self.restore_owner(set, dependents).await,
        }
    }

    /// Gives the object that the step would patch a new `resourceVersion`, and leaves its content unchanged.
    pub(crate) async fn bump_version(self, step: &Step, token: &str) -> Result<(), ApiError> {
        const RETRIES: u32 = 5;
        let (Step::Edit { object, .. }
        | Step::Wake { pod: object, .. }
        | Step::SelectNode { claim: object, .. }) = step
        else {
            return Ok(());
        };
        let add = Patch::if_unchanged(object, patches::annotation(marks::WAKE, Some(token)));
        for patch in [add, Patch::if_same(object, patches::annotation(marks::WAKE, None))] {
            let mut backoff = Backoff::default();
            // After a conflict the object has a new version already.
            while let Err(error) = self.patch(step.object().0, &object.name, &patch).await
                && error.kind != ErrorKind::Conflict
            {
                if error.kind != ErrorKind::Transient || backoff.failures() >= RETRIES {
                    return Err(error);
                }
                tokio::time::sleep(backoff.after(&error)).await;
            }
        }
        Ok(())
    }

    /// Refreshes one object in the cluster state after a write to that object has failed.
    pub(crate) async fn refresh_after_write(self, kind: Kind, name: &str) -> Result<(), ApiError> {
        match self.api.get(kind, name).await? {
            Some(object) => self.mirror.catch_up(kind, name, &object).await,
            None => self.mirror.refresh(kind, name).await,
        }
    }

    async fn patch(self, kind: Kind, name: &str, patch: &Patch) -> Result<StepResult, ApiError> {
        let object = self.api.patch(kind, name, patch).await?;
        self.mirror.catch_up(kind, name, &object).await.map(|()| StepResult::Nothing)
    }

    async fn create(self, kind: Kind, name: &str, body: &Value) -> Result<StepResult, ApiError> {
        let object = self.api.create(kind, body.clone()).await?;
        self.mirror.catch_up(kind, name, &object).await.map(|()| StepResult::Nothing)
    }

    async fn create_new(self, objects: &[(Kind, Value)], journal: &Journal) -> Result<StepResult, ApiError> {
        for (kind, body) in objects {
            let (mut body, name) = (body.clone(), body.text("/metadata/name").unwrap_or_default());
            // A create cannot be fenced. With this owner, a claim that arrives after the journal has closed
            // is collected.
            if *kind == Kind::PersistentVolumeClaim
                && let Some(record) = journals::read(self.api, &journal.workload).await?
            {
                let owner = json!({"apiVersion": "v1", "kind": "ConfigMap", "name": record.observed.name, "uid": record.observed.uid});
                json::put(&mut body, &["metadata", "ownerReferences"], json!([owner]));
            }
            match self.create(*kind, &name, &body).await {
                // An earlier try has created it, and the mirror does not show these kinds.
                Err(error)
                    if error.kind == ErrorKind::Conflict
                        && matches!(kind, Kind::Secret | Kind::NetworkPolicy) => {}
                created => drop(created?),
            }
        }
        Ok(StepResult::Nothing)
    }

    async fn begin_copy(self, pod_stop: &PodStop, journal: &Journal) -> Result<StepResult, ApiError> {
        let (view, claim) = (self.mirror.subscribe(), pod_stop.claims().next().unwrap_or_default());
        let reading = journal
            .goal
            .copy
            .as_ref()
            .map(|copy| movers::workload(self.api, &view.borrow().cluster, copy, claim));
        let workload = OptionFuture::from(reading).await.transpose()?.unwrap_or_default();
        Ok(StepResult::CopyBegun(Box::new(pod_stop.clone()), Copying { workload, ..Copying::default() }))
    }

    /// Waking only saves time, so a refusal does not end the run.
    async fn wake(self, step: &Step, object: &ObjectVersion, patch: Value) -> Result<StepResult, ApiError> {
        const RETRIES: u32 = 3;
        let patch = Patch::if_unchanged(object, patch);
        let mut backoff = Backoff::default();
        loop {
            match self.patch(step.object().0, &object.name, &patch).await {
                Err(error) if matches!(error.kind, ErrorKind::Forbidden | ErrorKind::Invalid) => {
                    return StepResult::of_failed_wake(step, error.to_string()).ok_or(error);
                }
                // The patch is retried here. The next reconcile may not need it, and a delayed patch could
                // then arrive after the run's cleanup. Any definite answer means that the object has changed,
                // which fences a delayed patch.
                Err(error) if error.kind == ErrorKind::Transient && backoff.failures() < RETRIES => {
                    tokio::time::sleep(backoff.after(&error)).await;
                }
                other => return other,
            }
        }
    }

    async fn read_evidence(self, journal: &Journal) -> Result<StepResult, ApiError> {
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

    /// Removes the hold, which would block the namespace's deletion. The write is not fenced, because the
    /// Lease may be gone already.
    pub(crate) async fn drop_hold(self, journal: &Journal) -> Result<(), ApiError> {
        const RETRIES: u32 = 5;
        let Some(held) = journal.progress.pod_stop.as_ref().and_then(|pod_stop| pod_stop.pod.as_ref()) else {
            return Ok(());
        };
        let (api, mut backoff) = (self.everywhere.within(self.api.namespace()), Backoff::default());
        while let Some(pod) = api.get(Kind::Pod, &held.name).await?.as_ref().map(Meta::of)
            && pod.uid == held.uid
            && pod.has_finalizer(marks::HOLD)
        {
            let patch =
                Patch::if_unchanged(&pod.object_version(), patches::without_finalizer(&pod, marks::HOLD));
            match api.patch(Kind::Pod, &pod.name, &patch).await {
                Err(error) if error.is_retryable() && backoff.failures() < RETRIES => {
                    tokio::time::sleep(backoff.after(&error)).await;
                }
                written => return written.map(drop),
            }
        }
        Ok(())
    }

    /// Repeats the dry runs before the swap, because the plan's dry runs may be days old.
    async fn begin_swap(self, observed: &ObjectVersion, journal: &Journal) -> Result<StepResult, ApiError> {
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
                return Ok(if is_current { StepResult::Blocked(blocker.note) } else { StepResult::Nothing });
            }
            if let Some(note) = self.blocking_manager(journal).await? {
                return Ok(StepResult::Blocked(note));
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

    async fn begin_pod_stop(self, pod_stop: &PodStop, journal: &Journal) -> Result<StepResult, ApiError> {
        /// The retries take about 10 s: a PodDisruptionBudget needs a moment to count a pod
        /// that has just come back.
        const RETRIES: u32 = 8;
        let view = self.mirror.subscribe();
        // A pod whose volumes move to another node does not come back beside its present volumes.
        let is_moving = |claim| {
            journal
                .goal
                .copy
                .as_ref()
                .and_then(|copy| copy.destinations.get(claim))
                .is_some_and(|destination| destination.node.is_some())
        };
        if let Some(pod) = pod_stop.pod.as_ref().filter(|_| !pod_stop.claims().any(is_moving)) {
            let check =
                |known: &_| preflight::check_node(&view.borrow().cluster, &journal.goal, &pod.name, known);
            if let Some(note) = with_lookups(self.everywhere, false, check).await? {
                return Ok(StepResult::Blocked(note));
            }
        }
        let mut backoff = Backoff::default();
        loop {
            let dry_run = dry_run::pod_stop(self.api, &view.borrow().cluster, pod_stop);
            let answers = dry_run.await?;
            // A failure would discard a copy that may have taken hours, so the run retries until its timeout.
            if let Some((pod, Err(why))) = &answers.eviction
                && why.contains(BUDGET)
                && journal.progress.copying.is_some()
            {
                return Err(ApiError::new(&format!("stop pod/{pod}"), ErrorKind::Transient, why));
            }
            match pod_stop_blockers::blockers(&answers).into_iter().next() {
                None => return Ok(StepResult::PodStopBegun(Box::new(pod_stop.clone()))),
                Some(blocker) if blocker.reason == Reason::CannotStopPod && backoff.failures() < RETRIES => {
                    tokio::time::sleep(backoff.next_pause()).await;
                }
                Some(blocker) => return Ok(StepResult::Blocked(blocker.note)),
            }
        }
    }

    async fn restore_owner(
        self,
        set: &ObjectVersion,
        dependents: &[Dependent],
    ) -> Result<StepResult, ApiError> {
        let adoptions: Vec<_> = dependents.iter().map(|dependent| self.adopt(set, dependent)).collect();
        let refusals: Vec<Option<String>> =
            stream::iter(adoptions).buffered(CONCURRENCY).try_collect().await?;
        Ok(StepResult::OwnerRestored {
            to: set.uid.clone(),
            left_out: refusals.into_iter().flatten().collect(),
        })
    }

    /// Makes the set own the dependent, and returns a remark if the server refuses. An object without an
    /// owner is only kept longer.
    async fn adopt(self, set: &ObjectVersion, dependent: &Dependent) -> Result<Option<String>, ApiError> {
        let Dependent { kind, name, uid, reference } = dependent;
        let adoption = async {
            let Some(meta) = self.api.get(*kind, name).await?.as_ref().map(Meta::of) else { return Ok(()) };
            if meta.uid != *uid || meta.terminating || meta.owner(&set.uid).is_some() {
                return Ok(());
            }
            // With the old UID, the garbage collector would delete the object within seconds.
            let renewed = OwnerReference {
                api_version: Kind::StatefulSet.resource().0.into(),
                kind: Kind::StatefulSet.name().into(),
                name: set.name.clone(),
                uid: set.uid.clone(),
                ..reference.clone()
            };
            let others = meta.owners.iter().filter(|owner| owner.uid != reference.uid).cloned();
            let patch = Patch::if_unchanged(
                &meta.object_version(),
                patches::owners(&others.chain([renewed]).collect::<Vec<_>>()),
            );
            self.patch(*kind, name, &patch).await.map(drop)
        };
        match adoption.await {
            Ok(()) => Ok(None),
            Err(error) if matches!(error.kind, ErrorKind::Forbidden | ErrorKind::Invalid) => {
                Ok(Some(format!("{kind}/{name} is no longer owned by statefulset/{}: {error}", set.name)))
            }
            Err(error) => Err(error),
        }
    }
}
