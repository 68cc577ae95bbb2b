//! The status of a copy pod, which is how it reports to this tool.

use serde_json::Value;

use super::json::Json;
use super::meta::Meta;

/// The label that every copy pod has. Its value is the pod's role.
pub(crate) const MOVER: &str = "kubectl-volume.io/mover";

#[derive(Clone, Debug)]
pub(crate) struct MoverStatus {
    pub address: Option<String>,
    pub container: ContainerState,
    /// The kubelet's message, if it refused or evicted the pod.
    pub message: Option<String>,
    pub is_evicted: bool,
    /// The container's startup probe has succeeded.
    pub has_started: bool,
}

#[derive(Clone, Debug)]
pub(crate) enum ContainerState {
    /// The texts are empty until the kubelet has reported.
    Waiting {
        reason: String,
        message: String,
    },
    Running,
    Ended {
        exit_code: u64,
        reason: String,
        message: String,
    },
}

impl MoverStatus {
    pub(crate) fn of(meta: &Meta, pod: &Value) -> Option<Self> {
        meta.label(MOVER)?;
        // An admission webhook can put its own container first.
        let own = pod.items("/status/containerStatuses").iter().find(|status| status["name"] == "mover");
        let state = own.map_or(&Value::Null, |status| status.at("/state"));
        let text = |pointer| state.text(pointer).unwrap_or_default();
        let container = if state.get("terminated").is_some() {
            ContainerState::Ended {
                exit_code: state.count("/terminated/exitCode").unwrap_or(u64::MAX),
                reason: text("/terminated/reason"),
                message: text("/terminated/message"),
            }
        } else if state.get("running").is_some() {
            ContainerState::Running
        } else {
            ContainerState::Waiting { reason: text("/waiting/reason"), message: text("/waiting/message") }
        };
        let is_disruption =
            |condition: &Value| condition["type"] == "DisruptionTarget" && condition["status"] == "True";
        Some(Self {
            address: pod.text("/status/podIP"),
            container,
            message: pod.text("/status/message"),
            is_evicted: pod.at("/status/reason") == "Evicted"
                || pod.items("/status/conditions").iter().any(is_disruption),
            has_started: own.is_some_and(|status| status.flag("/started")),
        })
    }
}

/// Whether a container of the pod spec has the capability `SYS_ADMIN`.
pub(crate) fn has_sys_admin(spec: &Value) -> bool {
    spec.items("/containers").iter().chain(spec.items("/initContainers")).any(|container| {
        let added = container.texts("/securityContext/capabilities/add");
        container.flag("/securityContext/privileged")
            || added.iter().any(|name| matches!(name.trim_start_matches("CAP_"), "SYS_ADMIN" | "ALL"))
    })
}
