//! One pod's life on its node: mount, run, stop, unmount, and let the object go.

use std::{
    hash::{BuildHasher, RandomState},
    sync::Arc,
    time::Duration,
};

use serde_json::{Value, json};
use tokio::{
    sync::watch,
    time::{Instant, sleep, sleep_until},
};

use super::{
    Input, Kubelet,
    mover::{self, Mover},
    status::{self, Stage},
    volume::Volumes,
};
use crate::{
    MISSING_IMAGE,
    api::{ApiResult, Object},
    testing::UNREADY_PROBE,
};

/// A kubelet syncs an untouched pod this often, plus up to half as much again.
const SYNC_PERIOD: Duration = Duration::from_secs(60);
/// It also syncs a pod once more when it has seen the containers start, which it looks for every second.
const START_UP_SYNC: Duration = Duration::from_secs(1);
/// A pod shows as ended a little before its volumes are free, and callers must cope with that.
const UNMOUNT_DELAY: Duration = Duration::from_millis(200);
/// What a shell exits with on SIGTERM.
const TERMINATED: i32 = 143;

struct Worker {
    kubelet: Arc<Kubelet>,
    input: watch::Receiver<Input>,
    /// The pod as it was first seen.
    pod: Value,
    path: String,
    termination_message: Option<String>,
}

pub(super) async fn run(kubelet: Arc<Kubelet>, input: watch::Receiver<Input>) {
    let pod = input.borrow().object.clone();
    let path = format!("/api/v1/namespaces/{}/pods/{}", pod.namespace(), pod.name());
    let mut worker = Worker { kubelet, input, pod, path, termination_message: None };

    worker.report(Stage::Creating).await;
    let mut volumes = Volumes::mount(&worker.kubelet, &worker.pod);
    let started = tokio::select! {
        biased;
        () = worker.deleted() => false,
        () = volumes.mounted() => true,
    };
    let end = match started {
        true if mover::is_mover(&worker.pod) => {
            let end = worker.move_data(&volumes).await;
            worker.linger(&volumes).await;
            end
        }
        true => {
            worker.write(&volumes, "started");
            let code = worker.keep_running(&volumes).await;
            worker.linger(&volumes).await;
            worker.write(&volumes, "stopped");
            Stage::Exited(code)
        }
        false => Stage::NeverStarted,
    };
    worker.report(end).await;
    sleep(UNMOUNT_DELAY).await;
    volumes.unmount().await;

    worker.deleted().await;
    // A finalizer keeps the object, and so the name, even after this.
    let options = json!({"gracePeriodSeconds": 0, "preconditions": {"uid": worker.pod.uid()}});
    while worker
        .kubelet
        .api
        .delete(&worker.path, Some(&options))
        .await
        .is_err_and(|error| error.code.is_none())
    {
        sleep(Duration::from_secs(1)).await;
    }
}

impl Worker {
    async fn deleted(&mut self) {
        // An error means that the object is gone already.
        let _ = self.input.wait_for(|input| input.object.is_terminating()).await;
    }

    /// A pod that was deleted keeps running for the `stopSeconds` of a disk that it can write to.
    async fn linger(&self, volumes: &Volumes) {
        let disks = volumes.writable_disks().filter_map(|id| self.kubelet.backend.disk(id).ok());
        let time = disks.map(|disk| disk.parameters.stop_time).max().unwrap_or_default();
        if self.input.borrow().object.is_terminating() {
            sleep(time).await;
        }
    }

    /// Leaves a mark on the pod's disks, by which a test can tell whether a copy has the last write.
    fn write(&self, volumes: &Volumes, event: &str) {
        let mark = format!("{} ({}) {event}", self.pod.name(), self.pod.uid());
        for id in volumes.writable_disks() {
            // A volume that a test made by hand has no disk.
            let _ = self.kubelet.backend.with_disk(id, |disk| disk.writes.push(mark.clone()));
        }
    }

    /// Plays a mover pod, and returns how it ended.
    async fn move_data(&mut self, volumes: &Volumes) -> Stage {
        if self.pod["spec"]["containers"][0]["image"] == MISSING_IMAGE {
            self.report(Stage::PullFailed).await;
            self.deleted().await;
            return Stage::NeverStarted;
        }
        let mut input = self.input.clone();
        let mover = Mover { kubelet: &self.kubelet, pod: &self.pod, volumes };
        let (code, message) = tokio::select! {
            biased;
            _ = input.wait_for(|input| input.object.is_terminating()) => return Stage::Exited(TERMINATED),
            outcome = mover.run(self.input.clone(), |stage| self.report(stage)) => outcome,
        };
        self.termination_message = Some(message);
        Stage::Exited(code)
    }

    /// Returns the containers' exit code.
    async fn keep_running(&mut self, volumes: &Volumes) -> i32 {
        let mut seen = self.input.borrow().clone();
        self.report(Stage::Running { ready: is_ready(&seen) }).await;
        if let Some(code) = exits_by_itself(&self.pod) {
            return code;
        }
        let mut next_sync = Instant::now() + START_UP_SYNC;
        loop {
            let due = tokio::select! {
                () = sleep_until(next_sync) => true,
                changed = self.input.changed() => match changed {
                    Ok(()) => false,
                    Err(_) => return TERMINATED,
                },
            };
            let input = self.input.borrow_and_update().clone();
            if input.object.is_terminating() {
                return TERMINATED;
            }
            let flipped = is_ready(&input) != is_ready(&seen);
            if flipped {
                self.report(Stage::Running { ready: is_ready(&input) }).await;
            }
            next_sync = next_sync.checked_sub(input.skipped - seen.skipped).unwrap_or_else(Instant::now);
            // Claims are not watched: only a sync of their pod makes the kubelet read them again.
            let edited = ["/metadata/annotations", "/metadata/labels", "/spec"]
                .iter()
                .any(|field| input.object.pointer(field) != seen.object.pointer(field));
            if due || edited || flipped {
                volumes.sync();
                next_sync = Instant::now() + sync_period();
            }
            seen = input;
        }
    }

    async fn report(&self, stage: Stage) {
        while let Err(error) = self.write_status(stage).await {
            sleep(Duration::from_millis(if error.is_conflict() { 10 } else { 1000 })).await;
        }
    }

    async fn write_status(&self, stage: Stage) -> ApiResult<()> {
        let api = &self.kubelet.api;
        let Some(pod) = api.find(&self.path).await?.filter(|pod| pod.uid() == self.pod.uid()) else {
            return Ok(());
        };
        let version = &pod["metadata"]["resourceVersion"];
        let mut status = status::at(stage, &pod);
        if let Some(message) = &self.termination_message {
            status["containerStatuses"][0]["state"]["terminated"]["message"] = message.as_str().into();
        }
        // Other pods get no address, so that no Service sends the API server to one.
        if mover::is_mover(&pod) && matches!(stage, Stage::Running { .. }) {
            status["podIP"] = mover::address(&pod).into();
        }
        let patch = json!({"metadata": {"resourceVersion": version}, "status": status});
        api.patch(&format!("{}/status", self.path), &patch).await.map(drop)
    }
}

fn sync_period() -> Duration {
    let jitter = (RandomState::new().hash_one(()) % 500) as f64 / 1000.0;
    SYNC_PERIOD.mul_f64(1.0 + jitter)
}

/// Every probe passes but the two that tests use to say otherwise.
fn is_ready(input: &Input) -> bool {
    input.object["spec"]["containers"].items().iter().all(|container| {
        let probe = &container["readinessProbe"]["exec"]["command"];
        *probe != json!(["false"]) && !(input.unready && *probe == json!(UNREADY_PROBE))
    })
}

/// Every command runs for ever, except `true` and `false` in a pod that would not restart them.
fn exits_by_itself(pod: &Value) -> Option<i32> {
    let command = &pod["spec"]["containers"][0]["command"];
    match pod["spec"]["restartPolicy"].text() {
        "Never" | "OnFailure" if *command == json!(["true"]) => Some(0),
        "Never" if *command == json!(["false"]) => Some(1),
        _ => None,
    }
}
