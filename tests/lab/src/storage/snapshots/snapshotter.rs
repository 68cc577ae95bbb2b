//! Stands in for the csi-snapshotter sidecar, which has the driver act on each VolumeSnapshotContent.

use std::{
    sync::Arc,
    time::{Duration, UNIX_EPOCH},
};

use anyhow::{Context, Result, bail, ensure};
use serde_json::{Value, json};

use super::{CLASSES, CONTENTS, ROOT, store::Snapshot};
use crate::{
    api::{Api, Object, now},
    storage::{
        Backend, Driver, Fault,
        fault::seconds,
        queue::{self, Controller, Next},
    },
};

pub(super) const CONTENT_FINALIZER: &str =
    "snapshot.storage.kubernetes.io/volumesnapshotcontent-bound-protection";
/// A content is let go only when the snapshot controller has put this on it.
pub(super) const BEING_DELETED: &str = "snapshot.storage.kubernetes.io/volumesnapshot-being-deleted";

pub(super) fn start(api: &Api, backend: &Arc<Backend>) {
    let api = api.named("csi-snapshotter");
    queue::run(&api, Snapshotter { api: api.clone(), backend: backend.clone() });
}

struct Snapshotter {
    api: Api,
    backend: Arc<Backend>,
}

fn is_unwanted(content: &Value) -> bool {
    content.is_terminating() && content.annotation(BEING_DELETED).is_some()
}

/// What a VolumeSnapshotClass's parameters ask for.
#[derive(Default)]
struct Faults {
    /// How long a snapshot is not ready to use.
    ready_time: Duration,
    /// How many calls fail before the snapshot is taken.
    failed_calls: u64,
}

impl Faults {
    fn of(class: &Value) -> Result<Self, Fault> {
        let mut faults = Self::default();
        for (key, value) in class["parameters"].as_object().into_iter().flatten() {
            let invalid = || Fault::invalid_parameter(key, value.text());
            match key.as_str() {
                "readySeconds" => faults.ready_time = seconds(value.text()).ok_or_else(invalid)?,
                "failedCalls" => faults.failed_calls = value.text().parse().map_err(|_| invalid())?,
                _ => return Err(invalid()),
            }
        }
        Ok(faults)
    }
}

impl Controller for Snapshotter {
    /// How often the driver was called.
    type Memory = u64;
    const ROOT: &str = ROOT;
    const RESOURCE: &str = "volumesnapshotcontents";

    fn wakes(&self, before: Option<&Value>, after: &Value) -> bool {
        Driver::named(after["spec"]["driver"].text()).is_some_and(Driver::is_cloud)
            && (before.is_none() || is_unwanted(after))
    }

    async fn reconcile(&self, content: Value, calls: &mut u64) -> Result<Next> {
        let path = format!("{CONTENTS}/{}", content.name());
        let handle = format!("snapshot-{}", content["spec"]["volumeSnapshotRef"]["uid"].text());
        if is_unwanted(&content) {
            if content["spec"]["deletionPolicy"] == "Delete"
                && content["status"]["snapshotHandle"].is_string()
            {
                self.backend.delete_snapshot(&handle);
                self.api.patch(&format!("{path}/status"), &json!({"status": null})).await?;
            }
            self.api.set_finalizer(&path, CONTENT_FINALIZER, false).await?;
            return Ok(Next::Idle);
        }
        *calls += 1;
        let mut status = match self.take(&handle, &content["spec"], *calls).await {
            Ok((snapshot, is_ready)) => json!({
                "snapshotHandle": handle,
                "creationTime": snapshot.taken.duration_since(UNIX_EPOCH)?.as_nanos() as u64,
                "restoreSize": snapshot.size,
                "readyToUse": is_ready,
            }),
            Err(error) => {
                let attempt = if content["status"].is_null() {
                    "create snapshot"
                } else {
                    "check and update snapshot content"
                };
                json!({"readyToUse": false, "error": {"message": format!("Failed to {attempt}: {error}"), "time": now()}})
            }
        };
        // The sidecar clears an earlier error only when the snapshot becomes ready.
        if status["readyToUse"] == true {
            status["error"] = Value::Null;
        }
        self.api.patch(&format!("{path}/status"), &json!({"status": status})).await?;
        // It asks again with the backoff of a failure, so readiness shows late.
        ensure!(status["readyToUse"] == true, "the snapshot is not ready");
        Ok(Next::Idle)
    }
}

impl Snapshotter {
    /// Also returns whether it is ready to use.
    async fn take(&self, handle: &str, spec: &Value, call: u64) -> Result<(Snapshot, bool)> {
        let class = self.api.get(&format!("{CLASSES}/{}", spec["volumeSnapshotClassName"].text())).await?;
        let driver = Driver::named(spec["driver"].text()).context("the driver is not the lab's")?;
        let (id, Faults { ready_time, failed_calls }) =
            (spec["source"]["volumeHandle"].text(), Faults::of(&class)?);
        let taken = if call <= failed_calls {
            Err(Fault::new(tonic::Code::Internal, "try again"))
        } else {
            self.backend.take_snapshot(handle, driver, id).await
        };
        match taken {
            Ok(snapshot) => {
                let is_ready = snapshot.taken.elapsed().unwrap_or_default() >= ready_time;
                Ok((snapshot, is_ready))
            }
            Err(fault) => bail!("failed to take snapshot of the volume {id}: {:?}", fault.to_string()),
        }
    }
}
