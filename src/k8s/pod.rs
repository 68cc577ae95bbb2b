//! The parts of a pod that concern its volumes and its readiness.

use std::time::Duration;

use k8s_openapi::jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};

use super::json::Json;
use super::kind::Kind;
use super::marks;
use super::meta::{Meta, is_stateful_set};
use super::mover_status::{MoverStatus, has_sys_admin};
use super::target::Target;
use crate::text::note::Command;

#[derive(Clone, Debug)]
pub(crate) struct Pod {
    pub meta: Meta,
    /// Only this tool's own copy pods have it.
    pub mover: Option<Box<MoverStatus>>,
    pub node: Option<String>,
    /// The pod has succeeded or failed, so its containers will not run again.
    pub ended: bool,
    pub running: bool,
    pub ready: bool,
    /// The kubelet creates the sandbox only once the volumes are mounted.
    pub has_sandbox: bool,
    /// The scheduler's message, if the scheduler found no node for the pod.
    pub unschedulable: Option<String>,
    /// The scheduler's last try ended in an error, such as a conflict, and it retries after a backoff.
    pub has_scheduler_error: bool,
    pub is_gated: bool,
    /// A container is privileged or has `SYS_ADMIN`, so it can see `trusted.*` xattrs.
    pub has_sys_admin: bool,
    pub grace_period: Duration,
    pub claims: Vec<ClaimUse>,
    /// The latest failure of a container that mounts a claim. It is boxed, because few pods have one.
    pub crash: Option<Box<Crash>>,
}

#[derive(Clone, Debug)]
pub(crate) struct Crash {
    pub container: String,
    /// The termination message, which few images write.
    pub message: Option<String>,
    /// When the run that failed began.
    pub started_at: Option<Timestamp>,
    pub at: Option<Timestamp>,
    pub since: SinceCrash,
    /// The container's mount paths, each with its claim.
    pub mounts: Vec<(String, String)>,
}

/// What has become of a container since it failed. One that keeps crashing goes through all three.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum SinceCrash {
    Terminated,
    Waiting,
    Restarted,
}

impl Crash {
    fn of(status: &Value) -> Option<Self> {
        let (since, ended) = if status.at("/state/terminated").is_object() {
            (SinceCrash::Terminated, status.at("/state/terminated"))
        } else if status.at("/state/running").is_object() {
            (SinceCrash::Restarted, status.at("/lastState/terminated"))
        } else {
            (SinceCrash::Waiting, status.at("/lastState/terminated"))
        };
        let is_backing_off = status.at("/state/waiting/reason") == "CrashLoopBackOff";
        // An init container that has succeeded counts as ready. Any other is not meant to end at all.
        let is_done = since == SinceCrash::Terminated && ended["exitCode"] == 0 && status.flag("/ready");
        // A container that the kernel killed for its memory did not fail for its disk.
        if !(ended.is_object() || is_backing_off) || is_done || ended["reason"] == "OOMKilled" {
            return None;
        }
        Some(Self {
            container: status.text("/name").unwrap_or_default(),
            message: ended.text("/message"),
            started_at: ended.time("/startedAt"),
            at: ended.time("/finishedAt"),
            since,
            mounts: Vec::new(),
        })
    }

    pub(crate) fn is_down(&self) -> bool {
        self.since != SinceCrash::Restarted
    }

    /// A kubelet resets the back-off of a container that has run for ten minutes.
    pub(crate) fn is_recent(&self, now: Timestamp) -> bool {
        // The back-off before that run can take five more.
        self.is_down() || self.at.is_some_and(|at| now.duration_since(at) < SignedDuration::from_mins(15))
    }

    pub(crate) fn is_in_previous_log(&self) -> bool {
        self.since != SinceCrash::Terminated
    }

    /// Returns the claim that is mounted at a path which the line names. The longest path counts.
    pub(crate) fn claim_named_in(&self, line: &str) -> Option<&str> {
        let is_named = |path: &str| line.contains(&format!("{}/", path.trim_end_matches('/')));
        let named = self.mounts.iter().filter(|(path, _)| is_named(path));
        named.max_by_key(|(path, _)| path.len()).map(|(_, claim)| claim.as_str())
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct ClaimUse {
    pub claim: String,
    pub read_only: bool,
    /// At least one container mounts the volume. The kubelet ignores a volume that no container mounts.
    pub mounted: bool,
    pub is_ephemeral: bool,
}

impl Pod {
    pub(crate) fn of(raw: &Value) -> Self {
        let meta = Meta::of(raw);
        let condition = |name: &str| raw.items("/status/conditions").iter().find(|c| c["type"] == name);
        let containers = ["/spec/containers", "/spec/initContainers", "/spec/ephemeralContainers"];
        let mounts: Vec<&Value> = containers
            .iter()
            .flat_map(|list| raw.items(list))
            .flat_map(|container| {
                container.items("/volumeMounts").iter().chain(container.items("/volumeDevices"))
            })
            .map(|mount| &mount["name"])
            .collect();
        let claim_use = |volume: &Value| {
            let ephemeral =
                || volume.get("ephemeral").and(volume.text("/name")).map(|v| format!("{}-{v}", meta.name));
            Some(ClaimUse {
                claim: volume.text("/persistentVolumeClaim/claimName").or_else(ephemeral)?,
                read_only: volume.flag("/persistentVolumeClaim/readOnly"),
                mounted: mounts.contains(&&volume["name"]),
                is_ephemeral: volume.get("ephemeral").is_some(),
            })
        };
        let with_mounts = |crash: Crash| {
            let own = containers.iter().flat_map(|list| raw.items(list));
            let own = own.filter(|container| container["name"] == crash.container);
            let mounts = own.flat_map(|container| container.items("/volumeMounts")).filter_map(|mount| {
                let volume =
                    raw.items("/spec/volumes").iter().find(|volume| volume["name"] == mount["name"])?;
                Some((mount.text("/mountPath")?, claim_use(volume)?.claim))
            });
            Box::new(Crash { mounts: mounts.collect(), ..crash })
        };
        let statuses =
            raw.items("/status/initContainerStatuses").iter().chain(raw.items("/status/containerStatuses"));
        let crashes =
            statuses.filter_map(Crash::of).map(with_mounts).filter(|crash| !crash.mounts.is_empty());
        let crash = crashes.max_by_key(|crash| (crash.is_down(), crash.at));
        Self {
            mover: MoverStatus::of(&meta, raw).map(Box::new),
            node: raw.text("/spec/nodeName"),
            ended: matches!(raw.at("/status/phase").as_str(), Some("Succeeded" | "Failed")),
            running: raw.at("/status/phase") == "Running",
            ready: condition("Ready").is_some_and(|ready| ready["status"] == "True"),
            has_sandbox: raw.at("/status/phase") == "Running"
                || condition("PodReadyToStartContainers").is_some_and(|sandbox| sandbox["status"] == "True"),
            unschedulable: condition("PodScheduled")
                .filter(|scheduled| scheduled["status"] == "False")
                .map(|scheduled| scheduled.text("/message").unwrap_or_default()),
            has_scheduler_error: condition("PodScheduled")
                .is_some_and(|scheduled| scheduled["reason"] == "SchedulerError"),
            has_sys_admin: has_sys_admin(raw.at("/spec")),
            is_gated: !raw.items("/spec/schedulingGates").is_empty(),
            grace_period: Duration::from_secs(raw.count("/spec/terminationGracePeriodSeconds").unwrap_or(30)),
            claims: raw.items("/spec/volumes").iter().filter_map(claim_use).collect(),
            crash,
            meta,
        }
    }

    pub(crate) fn name(&self) -> &str {
        &self.meta.name
    }

    pub(crate) fn target(&self) -> Target {
        Target::new(Kind::Pod, self.name())
    }

    /// Returns the pod's StatefulSet, or the pod itself if no StatefulSet controls it.
    pub(crate) fn counts_as(&self) -> Target {
        self.set_name().map_or_else(|| Target::new(Kind::Pod, self.name()), Target::set)
    }

    pub(crate) fn set_name(&self) -> Option<&str> {
        self.meta.controller().filter(|owner| is_stateful_set(owner)).map(|set| set.name.as_str())
    }

    /// A Deployment names each of its ReplicaSets after itself and the hash that the pods have as a label.
    pub(crate) fn deployment_name(&self) -> Option<&str> {
        let replica_set = self.meta.controller().filter(|owner| owner.kind == "ReplicaSet")?;
        replica_set.name.strip_suffix(self.meta.label("pod-template-hash")?)?.strip_suffix('-')
    }

    /// Returns the command that removes this tool's finalizer, if the pod has the finalizer.
    pub(crate) fn release_command(&self) -> Option<Command> {
        let index = self.meta.finalizers.iter().position(|finalizer| finalizer == marks::HOLD)?;
        // The `test` operation keeps a second run of the command from removing someone else's finalizer.
        let path = format!("/metadata/finalizers/{index}");
        let patch =
            json!([{"op": "test", "path": path, "value": marks::HOLD}, {"op": "remove", "path": path}]);
        Some(
            Command::kubectl("patch")
                .arg(format!("pod/{}", self.name()))
                .args(["--type=json", "-p"])
                .arg(patch),
        )
    }

    /// Whether a container has failed, and has not been started again.
    pub(crate) fn is_crashing(&self) -> bool {
        !self.ended && self.crash.as_ref().is_some_and(|crash| crash.is_down())
    }

    /// Returns the latest crash, if that container writes to the claim.
    pub(crate) fn crash_on(&self, claim: &str) -> Option<&Crash> {
        let crash = self.crash.as_deref()?;
        (self.grows(claim) && crash.mounts.iter().any(|(_, mounted)| mounted == claim)).then_some(crash)
    }

    pub(crate) fn revision(&self) -> Option<&str> {
        self.meta.label("controller-revision-hash")
    }

    pub(crate) fn names(&self, claim: &str) -> bool {
        self.claims.iter().any(|used| used.claim == claim)
    }

    /// Whether this pod's kubelet will grow the claim's filesystem. Readiness does not matter.
    pub(crate) fn grows(&self, claim: &str) -> bool {
        let live = self.node.is_some() && !self.ended && !self.meta.terminating;
        live && self.claims.iter().any(|used| used.claim == claim && used.mounted && !used.read_only)
    }
}

/// Returns the Deployment whose pod template names the claim.
pub(crate) fn deployment_using<'a>(deployments: &'a [Value], claim: &str) -> Option<&'a Value> {
    deployments.iter().find(|deployment| Pod::of(deployment.at("/spec/template")).names(claim))
}
