//! Stands in for external-resizer, with `AnnotateFsResize` on, and recovery on where the server has it.

use std::{collections::HashMap, sync::Arc};

use anyhow::{Result, anyhow, bail};
use serde_json::{Value, json};
use tokio::time::Instant;

use super::{
    Backend, Claim, Condition, Driver, Fault, State, claim_of,
    queue::{self, Controller, Next, SLOWEST_RETRY},
    volume_handle, volume_size,
};
use crate::{
    Version,
    api::{Api, Object, Recorder, Severity, volume_path},
    size::Quantity,
};

const PRE_RESIZE_CAPACITY: &str = "volume.alpha.kubernetes.io/pre-resize-capacity";
const RESIZER: &str = "volume.kubernetes.io/storage-resizer";
const NO_NODE_STEP: &str = "volume.kubernetes.io/node-expansion-not-required";
const AWAITING_NODE: &str =
    "Waiting for user to (re-)start a pod to finish file system resize of volume on node.";

pub(super) fn start(api: &Api, backend: &Arc<Backend>, version: Version) {
    let api = api.named("csi-resizer");
    let recorders = Driver::recorders(&api, |driver| format!("external-resizer {driver}"));
    let resizers = recorders.into_iter().filter(|(driver, _)| *driver != Driver::NoResizer);
    let recovery = version.has_recovery();
    let resizers = resizers.map(|(driver, events)| {
        (driver, Resizer { api: api.clone(), backend: backend.clone(), driver, recovery, events })
    });
    queue::run(&api, Resizers { api: api.clone(), recovery, by_driver: resizers.collect() });
}

struct Resizers {
    api: Api,
    recovery: bool,
    by_driver: HashMap<Driver, Resizer>,
}

struct Resizer {
    api: Api,
    backend: Arc<Backend>,
    driver: Driver,
    recovery: bool,
    events: Recorder,
}

#[derive(Default)]
struct Memory {
    last_fault: Option<Fault>,
    /// An infeasible size is not tried again before this.
    resting_until: Option<Instant>,
}

impl Controller for Resizers {
    type Memory = Memory;
    const RESOURCE: &str = "persistentvolumeclaims";

    /// Conditions never wake it, nor does any annotation but its own, nor without recovery a lowered request.
    fn wakes(&self, before: Option<&Value>, after: &Value) -> bool {
        let after = Claim(after.clone());
        let Some(before) = before.cloned().map(Claim) else { return after.is_bound() };
        let (old, new) = (before.request().bytes, after.request().bytes);
        new > old
            || after.0.annotation(RESIZER) != before.0.annotation(RESIZER)
            || after.capacity().bytes > before.capacity().bytes
            || self.recovery && (new != old || after.state() != before.state())
    }

    async fn reconcile(&self, claim: Value, memory: &mut Memory) -> Result<Next> {
        let claim = Claim(claim);
        if !claim.is_bound() {
            return Ok(Next::Idle);
        }
        let volume = self.api.get(&volume_path(claim.volume_name())).await?;
        match Driver::of(&volume).and_then(|driver| self.by_driver.get(&driver)) {
            Some(resizer) if volume["spec"]["claimRef"]["uid"] == claim.0.uid() => {
                resizer.resize(claim, volume, memory).await
            }
            _ => Ok(Next::Idle),
        }
    }
}

impl Resizer {
    async fn resize(&self, mut claim: Claim, mut volume: Value, memory: &mut Memory) -> Result<Next> {
        let volume_bytes = volume_size(&volume).bytes;
        if claim.capacity().bytes >= volume_bytes && volume.annotation(PRE_RESIZE_CAPACITY).is_some() {
            let patch = json!({"metadata": {"annotations": {PRE_RESIZE_CAPACITY: null}}});
            volume = self.api.patch(&volume_path(volume.name()), &patch).await?;
        }
        let Some(target) = self.target(&claim, volume_bytes, memory) else { return Ok(Next::Idle) };

        let repeat = claim.allocated().is_some_and(|allocated| allocated.bytes == target.bytes);
        let resting = memory.resting_until.filter(|until| *until > Instant::now());
        if claim.state() == Some(State::ControllerResizeInfeasible) {
            memory.resting_until = resting.or(Some(Instant::now() + SLOWEST_RETRY));
        }
        if let Some(until) = resting.filter(|_| repeat) {
            return Ok(Next::RetryAt(until));
        }
        self.mark_started(&mut claim, &target, repeat).await?;
        let outcome = self.expand(&mut claim, &volume, &target, memory).await;
        if let Err(error) = &outcome {
            self.events.record(&claim.0, Severity::Warning, "VolumeResizeFailed", &format!("{error:#}"));
        }
        outcome.map(|()| Next::Idle)
    }

    /// The size to ask the driver for, if there is anything for the controller to do.
    fn target(&self, claim: &Claim, volume_bytes: u64, memory: &Memory) -> Option<Quantity> {
        let request = claim.request();
        if request.bytes <= claim.capacity().bytes {
            return None;
        }
        let volume_is_short = volume_bytes < request.bytes;
        let Some(allocated) = claim.allocated().filter(|_| self.recovery) else {
            return (volume_is_short || !claim.has(Condition::FileSystemResizePending)).then_some(request);
        };
        // A new request is taken up only when the attempt at the old one is known to be over.
        let takes_request = match claim.state() {
            Some(State::NodeResizePending | State::NodeResizeInProgress) => {
                return (volume_is_short && volume_bytes < allocated.bytes).then_some(allocated);
            }
            Some(State::NodeResizeInfeasible) => !volume_is_short && self.driver.is_node_only(),
            Some(State::ControllerResizeInProgress) => {
                volume_is_short && memory.last_fault.as_ref().is_some_and(Fault::is_final)
            }
            Some(State::ControllerResizeInfeasible) | None => volume_is_short,
        };
        Some(if takes_request { request } else { allocated })
    }

    async fn mark_started(&self, claim: &mut Claim, target: &Quantity, repeat: bool) -> Result<()> {
        if !repeat {
            claim.clear_conditions();
        }
        claim.set(Condition::Resizing, "");
        if self.recovery {
            claim.0["metadata"]["annotations"][NO_NODE_STEP] = Value::Null;
            claim.set_allocated(target);
            if !repeat {
                claim.set_state(State::ControllerResizeInProgress);
            }
        }
        Ok(claim.save(&self.api).await?)
    }

    async fn expand(
        &self,
        claim: &mut Claim,
        volume: &Value,
        target: &Quantity,
        memory: &mut Memory,
    ) -> Result<()> {
        if self.driver.handles_in_use_error()
            && memory.last_fault.as_ref().is_some_and(Fault::is_in_use)
            && self.is_in_use(claim).await?
        {
            bail!(
                "Unable to expand {}/{} because CSI driver {} only supports offline expansion \
                 and volume is currently in-use",
                claim.0.namespace(),
                claim.0.name(),
                self.driver.name(),
            );
        }
        let message = format!("External resizer is resizing volume {}", volume.name());
        self.events.record(&claim.0, Severity::Normal, "Resizing", &message);

        let answer = self.call_driver(volume, target).await;
        memory.last_fault = answer.as_ref().err().cloned();
        if !memory.last_fault.as_ref().is_some_and(Fault::is_infeasible) {
            memory.resting_until = None;
        }
        match answer {
            Ok((size, node_step)) => self.mark_expanded(claim, volume, &size, node_step).await,
            Err(fault) => {
                if self.recovery && fault.is_final() {
                    let state = fault.is_infeasible().then_some(State::ControllerResizeInfeasible);
                    let cause = fault.to_string();
                    claim.save_failure(&self.api, Condition::ControllerResizeError, state, &cause).await?;
                }
                bail!("resize volume {:?} by resizer {:?} failed: {fault}", volume.name(), self.driver.name())
            }
        }
    }

    /// Any pod that has not ended counts, even one that is not scheduled.
    async fn is_in_use(&self, claim: &Claim) -> Result<bool> {
        let (pods, _) = self.api.list(&format!("/api/v1/namespaces/{}/pods", claim.0.namespace())).await?;
        let mut live =
            pods.iter().filter(|pod| !matches!(pod["status"]["phase"].text(), "Succeeded" | "Failed"));
        Ok(live.any(|pod| {
            let mut claims = pod["spec"]["volumes"].items().iter().filter_map(|volume| claim_of(pod, volume));
            claims.any(|name| name == claim.0.name())
        }))
    }

    /// For a driver that expands only on the node, the resizer asks nobody and takes the size as given.
    async fn call_driver(&self, volume: &Value, target: &Quantity) -> Result<(Quantity, bool), Fault> {
        if self.driver.is_node_only() {
            return Ok((target.clone(), true));
        }
        let (backend, id, wanted) = (self.backend.clone(), volume_handle(volume).to_owned(), target.bytes);
        let (size, node_step) =
            self.driver.call(async move { backend.expand_in_controller(&id, wanted).await }).await?;
        Ok((Quantity::binary(size), node_step))
    }

    async fn mark_expanded(
        &self,
        claim: &mut Claim,
        volume: &Value,
        size: &Quantity,
        node_step: bool,
    ) -> Result<()> {
        let mut patch = json!({"spec": {"capacity": {"storage": size.text}}});
        if node_step && volume.annotation(PRE_RESIZE_CAPACITY).is_none() {
            patch["metadata"] = json!({"annotations": {PRE_RESIZE_CAPACITY: claim.capacity().text}});
        }
        self.api.patch(&volume_path(volume.name()), &patch).await?;

        let (step, reason, message) = if node_step {
            if self.recovery {
                claim.set_state(State::NodeResizePending);
            } else {
                claim.clear_conditions();
            }
            claim.set(Condition::FileSystemResizePending, AWAITING_NODE);
            (
                "node expansion required",
                "FileSystemResizeRequired",
                "Require file system resize of volume on node",
            )
        } else {
            if self.recovery {
                claim.0["metadata"]["annotations"][NO_NODE_STEP] = "true".into();
            }
            claim.finish(size);
            ("resize finished", "VolumeResizeSuccessful", "Resize volume succeeded")
        };
        let name = format!("{}/{}", claim.0.namespace(), claim.0.name());
        claim
            .save(&self.api)
            .await
            .map_err(|error| anyhow!("mark PVC {name:?} as {step} failed: {error}"))?;
        self.events.record(&claim.0, Severity::Normal, reason, message);
        Ok(())
    }
}
