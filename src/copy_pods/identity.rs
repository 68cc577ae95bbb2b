//! Who a mover pod runs as. It has no more rights than the workload has over the same files.

use serde_json::{Value, json};

use super::role::Role;
use crate::k8s::json::{self, Json};

/// The usual user of images that do not run as root. A mover with this guess first looks who owns the files.
const GUESSED_USER: u64 = 65532;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum User {
    /// The workload may be root, so its files may belong to anyone. Pod Security `baseline` admits this.
    Root,
    Known(u64),
    /// The mover may not be root, and no pod spec says who owns the files.
    Guessed,
}

pub(super) struct Identity<'a> {
    pub user: User,
    workload: &'a Value,
    /// The container that the user was taken from, or `Null`.
    container: &'a Value,
}

impl<'a> Identity<'a> {
    pub(super) fn of(workload: &'a Value, claim: &str) -> Self {
        let volumes = workload.items("/volumes").iter();
        let names: Vec<&Value> = volumes
            .filter(|volume| volume.at("/persistentVolumeClaim/claimName") == claim)
            .map(|volume| volume.at("/name"))
            .collect();
        let all = || workload.items("/containers").iter().chain(workload.items("/initContainers"));
        let mounts_claim = |container: &&Value| {
            container.items("/volumeMounts").iter().any(|mount| names.contains(&mount.at("/name")))
        };
        // A StatefulSet's template does not list its claims, so there any container may be the one.
        let writers: Vec<&Value> = match names.is_empty() {
            true => all().collect(),
            false => all().filter(mounts_claim).collect(),
        };
        let identity = |container| Self { user: user(workload, container), workload, container };
        let root = writers.iter().copied().map(identity).find(|identity| identity.user == User::Root);
        root.unwrap_or_else(|| identity(writers.first().copied().unwrap_or(&Value::Null)))
    }

    pub(super) fn pod_context(&self) -> Value {
        let mut context = json!({"seccompProfile": {"type": "RuntimeDefault"}});
        // Another SELinux level could not read the source, and would relabel the target.
        let mut inherited = vec!["seLinuxOptions", "seLinuxChangePolicy"];
        let id = match self.user {
            User::Root => 0,
            User::Known(id) => id,
            User::Guessed => GUESSED_USER,
        };
        context["runAsUser"] = id.into();
        if id == 0 {
            context["runAsGroup"] = 0.into();
        } else {
            context["runAsNonRoot"] = true.into();
            inherited.extend(["runAsGroup", "supplementalGroups", "fsGroup"]);
            // Otherwise the kubelet would change the modes of what an earlier mover pod has copied.
            context["fsGroupChangePolicy"] = "OnRootMismatch".into();
        }
        for key in inherited {
            if let Some(value) = setting(self.workload, self.container, key) {
                context[key] = value.clone();
            }
        }
        context
    }

    pub(super) fn container_context(&self, role: Role) -> Value {
        let added: &[&str] = match (self.user, role) {
            // The rsync daemon sets its user and groups even if they stay the same.
            (User::Root, Role::Sender) => &["DAC_OVERRIDE", "SETGID", "SETUID"],
            (User::Root, _) => &["CHOWN", "DAC_OVERRIDE", "FOWNER", "FSETID", "MKNOD", "SETFCAP"],
            _ => &[],
        };
        json!({
            "allowPrivilegeEscalation": false,
            "readOnlyRootFilesystem": true,
            "capabilities": {"drop": ["ALL"], "add": added},
        })
    }
}

/// Returns the pod spec to go by if no workload uses a claim, and its namespace admits no root.
pub(crate) fn non_root_workload() -> Value {
    json!({"securityContext": {"runAsNonRoot": true, "fsGroup": GUESSED_USER}})
}

/// Returns the pod spec with the owner of the files in place of the guess.
pub(super) fn with_owner(workload: &Value, user: u64, group: u64) -> Value {
    let (mut amended, context) = (workload.clone(), workload.at("/securityContext"));
    json::put(&mut amended, &["securityContext", "runAsUser"], user.into());
    if context["runAsGroup"].is_null() {
        json::put(&mut amended, &["securityContext", "runAsGroup"], group.into());
    }
    if *workload == non_root_workload() {
        json::put(&mut amended, &["securityContext", "fsGroup"], group.into());
    }
    amended
}

fn user(workload: &Value, container: &Value) -> User {
    let setting = |key| setting(workload, container, key);
    match setting("runAsUser").and_then(Value::as_u64) {
        Some(0) => User::Root,
        Some(id) => User::Known(id),
        None if setting("runAsNonRoot").is_some_and(|value| value == true) => User::Guessed,
        None => User::Root,
    }
}

/// A container's setting overrides the pod's.
fn setting<'a>(workload: &'a Value, container: &'a Value, key: &str) -> Option<&'a Value> {
    [container, workload]
        .iter()
        .find_map(|owner| owner.at("/securityContext").get(key).filter(|it| !it.is_null()))
}
