//! Plays a mover pod on the model of the disks, with the reports that real ones were seen to make.

use std::time::Duration;

use serde_json::{Value, json};
use tokio::{sync::watch, time::sleep};

use super::{Input, Kubelet, status::Stage, volume::Volumes};
use crate::{
    IMAGE,
    api::{Object, volume_path},
    cluster::pki::sha256,
    storage::{Claim, volume_handle},
};

const ROLE: &str = "kubectl-volume.io/mover";
const LAST_PASS: &str = "kubectl-volume.io/last-pass";
const NO_PROGRAM: &str =
    r#"exec: "/kubectl-volume": stat /kubectl-volume: no such file or directory: unknown"#;

/// A real pass takes a second or more. This is long enough for a client to see it under way.
const PASS_TIME: Duration = Duration::from_millis(200);

/// As the mover's report has it.
type Failure = Value;

pub(super) fn is_mover(pod: &Value) -> bool {
    pod["metadata"]["labels"][ROLE].is_string()
}

/// An address that follows from the UID. Nothing listens there.
pub(super) fn address(pod: &Value) -> String {
    let hash = sha256(pod.uid().as_bytes());
    format!("2001:db8::a{}:a{}", &hash[..3], &hash[3..6])
}

pub(super) struct Mover<'a> {
    pub kubelet: &'a Kubelet,
    pub pod: &'a Value,
    pub volumes: &'a Volumes,
}

impl Mover<'_> {
    /// Returns the exit code and the termination message. A sender runs until it is stopped.
    pub async fn run<F: Future>(
        &self,
        input: watch::Receiver<Input>,
        report: impl Fn(Stage) -> F,
    ) -> (i32, String) {
        if self.pod["spec"]["containers"][0]["image"] == IMAGE {
            return (128, NO_PROGRAM.into());
        }
        let (is_accepted, outcome) = match self.pod["metadata"]["labels"][ROLE].text() {
            "checker" => (false, Ok("Checked")),
            "sender" => {
                report(Stage::Running { ready: true }).await;
                std::future::pending().await
            }
            _ => {
                report(Stage::Running { ready: false }).await;
                (true, self.copy(input, report).await.map(|()| "Copied"))
            }
        };
        let code = i32::from(outcome.is_err());
        let outcome = outcome.map_or_else(|failure| json!({"Failed": failure}), Value::from);
        (code, json!({"isTargetAccepted": is_accepted, "outcome": outcome}).to_string())
    }

    async fn copy<F: Future>(
        &self,
        mut input: watch::Receiver<Input>,
        report: impl Fn(Stage) -> F,
    ) -> Result<(), Failure> {
        let is_asked = |input: &Input| input.object["metadata"]["annotations"][LAST_PASS].is_string();
        if !is_asked(&input.borrow()) {
            self.pass().await?;
            report(Stage::Running { ready: true }).await;
            input.wait_for(is_asked).await.map(drop).map_err(internal)?;
        }
        self.pass().await
    }

    /// It reads the source when it begins and writes the target when it ends, so a write between them is lost.
    async fn pass(&self) -> Result<(), Failure> {
        let backend = &self.kubelet.backend;
        let source = match self.volumes.disk("source") {
            Some(id) => id.clone(),
            None => self.disk_of_sender().await.ok_or(json!({"Unreachable": "Connection refused"}))?,
        };
        let source = backend.disk(&source).map_err(|fault| internal(fault.message))?;
        drop(source.gate.lock().await);
        sleep(PASS_TIME).await;
        if source.unreadable {
            let fault =
                json!({"path": "/private", "cause": "Input/output error (os error 5)", "isDenied": false});
            return Err(json!({"Unreadable": fault}));
        }
        let target = self.volumes.disk("target").ok_or(internal("the pod has no volume called target"))?;
        let copied = backend.with_disk(target, |target| {
            let room = target.filesystem.unwrap_or_default();
            if source.filled > room {
                return Err(json!({"TooSmall": {"needed": source.filled, "room": room}}));
            }
            (target.writes, target.filled) = (source.writes, source.filled);
            Ok(())
        });
        copied.map_err(|fault| internal(fault.message))?
    }

    /// Finds the running pod at the address in `--sender`, and returns the disk that it serves.
    async fn disk_of_sender(&self) -> Option<String> {
        let (api, namespace) = (&self.kubelet.api, self.pod.namespace());
        let arguments = self.pod["spec"]["containers"][0]["args"].items();
        let wanted = arguments.iter().find_map(|argument| argument.text().strip_prefix("--sender="))?;
        let (pods, _) = api.list(&format!("/api/v1/namespaces/{namespace}/pods")).await.ok()?;
        let sender = pods.iter().find(|pod| {
            pod["status"]["phase"] == "Running" && wanted.starts_with(&format!("[{}]:", address(pod)))
        })?;
        let volume = sender["spec"]["volumes"].items().iter().find(|volume| volume["name"] == "source")?;
        let claim =
            Claim::read(api, namespace, volume["persistentVolumeClaim"]["claimName"].text()).await.ok()?;
        Some(volume_handle(&api.get(&volume_path(claim.volume_name())).await.ok()?).to_owned())
    }
}

fn internal(cause: impl ToString) -> Failure {
    json!({"Internal": cause.to_string()})
}
