//! Turns one step into API requests. This module makes no decisions.

use futures::{StreamExt, TryStreamExt, stream};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use serde_json::{Value, json};
use tokio::sync::Mutex;

use super::observer::Observer;
use super::result::StepResult;
use crate::client::api::Api;
use crate::client::error::{ApiError, Backoff, ErrorKind};
use crate::client::mirror::Mirror;
use crate::client::options::{Patch, Propagation};
use crate::client::pod_history::PodHistory;
use crate::client::{CONCURRENCY, journals};
use crate::diagnose::restart::StoppedPod;
use crate::journal::Journal;
use crate::journal::swap::Dependent;
use crate::k8s::body::Body;
use crate::k8s::claim::SELECTED_NODE;
use crate::k8s::kind::Kind;
use crate::k8s::meta::{Meta, ObjectVersion};
use crate::k8s::{marks, patches};
use crate::plan::job::{Job, Jobs};
use crate::plan::step::{Edit, Step};

#[derive(Clone, Copy)]
pub(crate) struct StepSender<'a> {
    pub api: &'a Api,
    /// This client is not bound to a namespace, and is not fenced.
    pub everywhere: &'a Api,
    pub jobs: Jobs,
    pub mirror: &'a Mirror,
    /// Only a plan that may park volumes has a pod history.
    pub history: Option<&'a PodHistory>,
    /// The pods since the last [`Step::WatchPods`].
    pub watched_pods: &'a Mutex<Option<PodHistory>>,
    pub observer: &'a dyn Observer,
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
            Step::WatchPods { .. } => Ok(self.watch_pods().await),
            Step::CheckLastPass { mover, proves } => self.check_last_pass(mover, *proves, journal).await,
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
                self.patch(kind, name, &Patch::Operations(patches::replace_spec(fields, &set.version))).await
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
            let (mut body, name) = (body.clone(), body.object_name().unwrap_or_default());
            // A create cannot be fenced. With this owner, a temporary claim that arrives after the journal has
            // closed is collected.
            if *kind == Kind::PersistentVolumeClaim
                && journal.goal.claim(&name).is_none()
                && let Some(record) = journals::read(self.api, &journal.workload).await?
            {
                let owner = json!({"apiVersion": "v1", "kind": "ConfigMap", "name": record.observed.name, "uid": record.observed.uid});
                body.set_metadata("ownerReferences", json!([owner]));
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

    /// Waking only saves time, so a refusal does not end the run.
    async fn wake(self, step: &Step, object: &ObjectVersion, patch: Value) -> Result<StepResult, ApiError> {
        const RETRIES: u32 = 3;
        let patch = Patch::if_unchanged(object, patch);
        let mut backoff = Backoff::default();
        loop {
            match self.patch(step.object().0, &object.name, &patch).await {
                Err(error) if matches!(error.kind, ErrorKind::Forbidden | ErrorKind::Invalid) => {
                    // Whoever could add an annotation can usually remove it, so that gets a second try.
                    let is_removal =
                        matches!(step, Step::Unwake { .. } | Step::Edit { edit: Edit::UnwakeResizer, .. });
                    if !is_removal || backoff.failures() > 0 {
                        return StepResult::of_failed_wake(step, error.to_string()).ok_or(error);
                    }
                    tokio::time::sleep(backoff.after(&error)).await;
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

    /// Removes the holds, which would block the namespace's deletion. The writes are not fenced, because the
    /// Lease may be gone already.
    pub(crate) async fn drop_holds(self, journal: &Journal) -> Result<(), ApiError> {
        for held in journal.progress.stopped_pods() {
            self.drop_hold(held).await?;
        }
        Ok(())
    }

    async fn drop_hold(self, held: &StoppedPod) -> Result<(), ApiError> {
        const RETRIES: u32 = 5;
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
        let Dependent { resource, name, uid, reference } = dependent;
        let adoption = async {
            let Some(meta) = self.api.get(resource.clone(), name).await?.as_ref().map(Meta::of) else {
                return Ok(());
            };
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
            let patched = self.api.patch(resource.clone(), name, &patch).await?;
            if dependent.is_claim() {
                self.mirror.catch_up(Kind::PersistentVolumeClaim, name, &patched).await?;
            }
            Ok::<_, ApiError>(())
        };
        match adoption.await {
            Ok(()) => Ok(None),
            Err(error) if matches!(error.kind, ErrorKind::Forbidden | ErrorKind::Invalid) => {
                Ok(Some(format!("{dependent} is no longer owned by statefulset/{}: {error}", set.name)))
            }
            Err(error) => Err(error),
        }
    }
}
