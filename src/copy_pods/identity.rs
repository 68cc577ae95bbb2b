//! Who a mover pod runs as. Only root can copy every file exactly, so it is root where the namespace admits that.

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::role::Role;
use crate::k8s::json::{self, Json};
use crate::mover::report::{Failure, Owner, Property};

/// The key under which a workload's pod spec carries the [`Choices`] for its movers.
const CHOICES: &str = "kubectl-volume.io/mover";
/// The user of the mover's image.
const IMAGE_USER: u64 = 65532;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
enum Rights {
    /// Root that can make files immutable or append-only. Pod Security `baseline` forbids that.
    RootWithFlags,
    Root,
    /// Pod Security `restricted` admits this.
    User,
}

/// What dry runs and earlier movers have shown.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Choices {
    rights: Option<Rights>,
    owner: Option<Owner>,
    /// The new volume cannot be written to without an fsGroup, and the workload has none.
    needs_fs_group: bool,
    selinux_level: Option<String>,
}

pub(super) struct Identity<'a> {
    workload: &'a Value,
    /// The first container that mounts the claim, or `Null`.
    container: &'a Value,
    may_workload_be_root: bool,
    choices: Choices,
}

/// Returns the pod spec once for each set of rights that its movers could have, with the most rights first.
pub(crate) fn with_each_rights(workload: &Value) -> [Value; 3] {
    let with = |rights| with_choices(workload, &Choices { rights: Some(rights), ..Choices::default() });
    [Rights::RootWithFlags, Rights::Root, Rights::User].map(with)
}

fn with_choices(workload: &Value, choices: &Choices) -> Value {
    let mut amended = workload.clone();
    json::put(&mut amended, &[CHOICES], json!(choices));
    amended
}

impl<'a> Identity<'a> {
    pub(super) fn of(workload: &'a Value, claim: &str) -> Self {
        let volumes = workload.items("/volumes").iter();
        let names: Vec<&Value> = volumes
            .filter(|volume| volume.at("/persistentVolumeClaim/claimName") == claim)
            .map(|volume| volume.at("/name"))
            .collect();
        // A StatefulSet's template does not list its claims, so there any container may be the one.
        let uses_claim = |container: &&Value| {
            let mut uses = container.items("/volumeMounts").iter().chain(container.items("/volumeDevices"));
            names.is_empty() || uses.any(|used| names.contains(&used.at("/name")))
        };
        let containers = workload.items("/containers").iter().chain(workload.items("/initContainers"));
        let users = Vec::from_iter(containers.filter(uses_claim));
        let container = users.first().copied().unwrap_or(&Value::Null);
        Self {
            workload,
            container,
            may_workload_be_root: users.iter().chain([&container]).any(|user| may_be_root(workload, user)),
            choices: Choices::deserialize(&workload[CHOICES]).unwrap_or_default(),
        }
    }

    fn rights(&self) -> Rights {
        self.choices.rights.unwrap_or(if self.may_workload_be_root { Rights::Root } else { Rights::User })
    }

    pub(super) fn is_root(&self) -> bool {
        self.rights() != Rights::User
    }

    fn setting(&self, key: &str) -> Option<&'a Value> {
        setting(self.workload, self.container, key)
    }

    /// Returns the user of a mover that is not root. With `None`, admission or else the image chooses.
    fn user(&self) -> Option<u64> {
        let of_files = self.choices.owner.as_ref().map(|owner| owner.user.into());
        of_files.or_else(|| self.setting("runAsUser")?.as_u64()).filter(|user| *user != 0)
    }

    pub(super) fn pod_context(&self) -> Value {
        let mut context = json!({"seccompProfile": {"type": "RuntimeDefault"}});
        // Another SELinux level could not read the source, and would relabel the target.
        self.inherit(&mut context, &["seLinuxOptions", "seLinuxChangePolicy"]);
        if let Some(level) = &self.choices.selinux_level {
            json::put(&mut context, &["seLinuxOptions", "level"], json!(level));
        }
        if self.is_root() {
            context["runAsUser"] = 0.into();
            context["runAsGroup"] = 0.into();
            return context;
        }
        context["runAsNonRoot"] = true.into();
        // Otherwise the kubelet would change the modes of what an earlier mover pod has copied.
        context["fsGroupChangePolicy"] = "OnRootMismatch".into();
        self.inherit(&mut context, &["runAsGroup", "supplementalGroups", "fsGroup"]);
        if let Some(user) = self.user() {
            context["runAsUser"] = user.into();
        }
        for group in self.choices.owner.iter().flat_map(|owner| &owner.groups) {
            join_group(&mut context, *group);
        }
        if self.choices.needs_fs_group {
            let group = context.count("/runAsGroup").or(self.user()).unwrap_or(IMAGE_USER);
            context["fsGroup"] = group.into();
        }
        context
    }

    fn inherit(&self, context: &mut Value, keys: &[&str]) {
        for key in keys {
            if let Some(value) = self.setting(key) {
                context[key] = value.clone();
            }
        }
    }

    /// Only `SYS_ADMIN` shows `trusted.*` xattrs, so the mover has it if the workload has.
    pub(super) fn container_context(&self, role: Role, has_sys_admin: bool) -> Value {
        let mut added = Vec::new();
        if self.is_root() {
            added.push("DAC_OVERRIDE");
        }
        if self.is_root() && role.mounts_target() {
            added.extend(["CHOWN", "FOWNER", "FSETID", "MKNOD", "SETFCAP"]);
        }
        if self.rights() == Rights::RootWithFlags && role.mounts_target() {
            added.push("LINUX_IMMUTABLE");
        }
        let needs_sys_admin = self.rights() == Rights::RootWithFlags && has_sys_admin;
        if needs_sys_admin {
            added.push("SYS_ADMIN");
        }
        json!({
            // Kubernetes documents that `SYS_ADMIN` implies this.
            "allowPrivilegeEscalation": needs_sys_admin,
            "readOnlyRootFilesystem": true,
            "capabilities": {"drop": ["ALL"], "add": added},
        })
    }

    /// Returns the pod spec to go by if a mover with another identity could succeed where this one failed.
    pub(super) fn after(&self, failure: &Failure) -> Option<Value> {
        let mut choices = self.choices.clone();
        match failure {
            Failure::OtherLevel(level) => choices.selinux_level = Some(level.clone()),
            Failure::OtherOwner(owner) if owner.user != 0 && !self.is_root() => {
                choices.owner = Some(owner.clone())
            }
            Failure::Unwritable(fault) if fault.is_denied && !self.is_root() => {
                choices.needs_fs_group |= self.setting("fsGroup").is_none();
            }
            // An NFS server may take root for nobody.
            Failure::Unreadable(fault)
            | Failure::Unwritable(fault)
            | Failure::NotKept(Property::Owner, fault)
                if fault.is_denied && self.is_root() =>
            {
                choices.rights = Some(Rights::User);
            }
            _ => {}
        }
        (choices != self.choices).then(|| with_choices(self.workload, &choices))
    }
}

/// Policies limit each of these fields in its own way, so a group that the pod has already is not named again.
fn join_group(context: &mut Value, group: u32) {
    let mut others = context.items("/supplementalGroups").to_vec();
    if context["runAsGroup"].is_null() {
        context["runAsGroup"] = group.into();
    } else if context["runAsGroup"] != group && context["fsGroup"] != group && !others.contains(&group.into())
    {
        others.push(group.into());
        context["supplementalGroups"] = others.into();
    }
}

fn may_be_root(workload: &Value, container: &Value) -> bool {
    match setting(workload, container, "runAsUser") {
        Some(user) => user == 0,
        None => setting(workload, container, "runAsNonRoot").is_none_or(|value| value != true),
    }
}

/// A container's setting overrides the pod's.
fn setting<'a>(workload: &'a Value, container: &'a Value, key: &str) -> Option<&'a Value> {
    [container, workload]
        .iter()
        .find_map(|owner| owner.at("/securityContext").get(key).filter(|it| !it.is_null()))
}
