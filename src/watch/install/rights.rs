//! Builds the service account's RBAC rules, which depend on the watched namespaces and the flags.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};

use super::metadata::object;
use crate::checks::rights::{
    Right, TO_CREATE_SET, TO_DELETE_SET, TO_MOVE_POD, TO_PATCH_CLAIM, TO_PATCH_SET, TO_RECREATE_CLAIM,
    TO_RUN, TO_STOP_POD,
};
use crate::k8s::kind::Kind;
use crate::watch::settings::{Allowance, Settings};

const RBAC: &str = "rbac.authorization.k8s.io";

/// The namespace of a Role, or `None` for a ClusterRole.
type RoleScope<'a> = Option<&'a str>;

#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Resource {
    group: &'static str,
    plural: &'static str,
    subresource: Option<&'static str>,
    /// Whether the rule covers only the object that has the installation's name.
    is_own: bool,
}

impl From<Kind> for Resource {
    fn from(kind: Kind) -> Self {
        Self { group: kind.group(), plural: kind.plural(), subresource: None, is_own: false }
    }
}

fn own(kind: Kind) -> Resource {
    Resource { is_own: true, ..kind.into() }
}
const SNAPSHOTS: Resource = Resource {
    group: "snapshot.storage.k8s.io",
    plural: "volumesnapshots",
    subresource: None,
    is_own: false,
};
const APPLICATIONS: Resource =
    Resource { group: "argoproj.io", plural: "applications", subresource: None, is_own: false };
const KUSTOMIZATIONS: Resource = Resource {
    group: "kustomize.toolkit.fluxcd.io",
    plural: "kustomizations",
    subresource: None,
    is_own: false,
};

type Rules = BTreeMap<Resource, BTreeSet<&'static str>>;

/// Returns one role and one binding for each namespace that needs rules, and for the cluster.
pub(crate) fn objects(settings: &Settings) -> Vec<Value> {
    let (name, home, version) = (settings.name(), settings.home(), format!("{RBAC}/v1"));
    let mut objects = Vec::new();
    for (place, rules) in rights(settings, &home) {
        let kind = if place.is_some() { "Role" } else { "ClusterRole" };
        let rules = rules.into_iter().map(|(Resource { group, plural, subresource, is_own }, verbs)| {
            let resource = subresource
                .map_or_else(|| plural.to_owned(), |subresource| format!("{plural}/{subresource}"));
            let mut rule = json!({"apiGroups": [group], "resources": [resource], "verbs": verbs});
            if is_own {
                rule["resourceNames"] = json!([name]);
            }
            rule
        });
        let binding = json!({
            "roleRef": {"apiGroup": RBAC, "kind": kind, "name": name},
            "subjects": [{"kind": "ServiceAccount", "name": name, "namespace": home}],
        });
        objects.push(object(settings, &version, kind, place, json!({"rules": Vec::from_iter(rules)})));
        objects.push(object(settings, &version, &format!("{kind}Binding"), place, binding));
    }
    objects
}

fn rights<'a>(settings: &'a Settings, home: &'a str) -> BTreeMap<RoleScope<'a>, Rules> {
    use Kind::*;
    let (cluster, scope, home) = (None, settings.namespace.as_deref(), Some(home));
    let mut rights = BTreeMap::<RoleScope, Rules>::new();
    let mut grant = |place, resource: Resource, verbs: &[&'static str]| {
        rights.entry(place).or_default().entry(resource).or_default().extend(verbs);
    };
    let mut needed: Vec<Right> = Vec::new();
    let allows = |allowance| !settings.is_report_only && settings.allowed.contains(&allowance);

    // These rules let watch mode find, explain and report problems.
    for kind in [StatefulSet, PersistentVolumeClaim, Pod, Event, ConfigMap] {
        grant(scope, kind.into(), &["list", "watch"]);
    }
    grant(scope, ControllerRevision.into(), &["list"]);
    grant(scope, Event.into(), &["create"]);
    grant(cluster, PersistentVolume.into(), &["get"]);
    grant(cluster, Node.into(), &["list"]);
    // Only an Application shows that Argo CD's sync fails.
    grant(cluster, APPLICATIONS, &["list"]);
    // A dry run also plans rollbacks, so it needs these rules too.
    if settings.allowed.contains(&Allowance::Rollback) {
        for kind in [PersistentVolume, StorageClass, VolumeAttachment, CSINode] {
            grant(cluster, kind.into(), &["list"]);
        }
    }

    if !settings.is_report_only {
        needed.extend([TO_RUN, TO_PATCH_CLAIM, TO_PATCH_SET, TO_DELETE_SET, TO_CREATE_SET].concat());
        // A swap restores the ownerReferences of the objects that the StatefulSet owned,
        // and a patch wakes pods.
        for kind in [PersistentVolumeClaim, Pod, ControllerRevision, Service, PodDisruptionBudget] {
            grant(scope, kind.into(), &["get", "list", "patch"]);
        }
        // An expansion can leave a status behind that holds up the next one.
        grant(scope, Resource { subresource: Some("status"), ..PersistentVolumeClaim.into() }, &["patch"]);
        // The checks before a run read these kinds.
        for resource in [ResourceQuota.into(), LimitRange.into(), SNAPSHOTS] {
            grant(scope, resource, &["list"]);
        }
        for kind in [StorageClass, CSIDriver, Node] {
            grant(cluster, kind.into(), &["get"]);
        }
        grant(cluster, CSIStorageCapacity.into(), &["list"]);
        // With `spec.force`, Flux would replace a grown claim.
        // Kustomizations are usually in another namespace.
        grant(cluster, KUSTOMIZATIONS, &["get"]);
        // Journals are ConfigMaps, and locks are Leases.
        for place in [scope, home] {
            grant(place, ConfigMap.into(), &["get", "list", "watch", "create", "patch", "delete"]);
            // RBAC cannot limit `create` by name.
            grant(place, Lease.into(), &["create"]);
        }
        grant(scope, Lease.into(), &["get", "watch", "patch", "delete"]);
        grant(home, own(Lease), &["get", "watch", "patch", "delete"]);
    }
    if allows(Allowance::Recover) || settings.has_admission {
        grant(scope, ResourceQuota.into(), &["list", "watch"]);
        // A recovery also records an event on the PersistentVolume, and such events are stored in `default`.
        grant(scope.map(|_| "default"), Event.into(), &["create"]);
    }
    if allows(Allowance::Rollback) {
        needed.extend([TO_MOVE_POD, TO_RECREATE_CLAIM].concat());
        grant(cluster, VolumeAttachment.into(), &["watch"]);
    }
    // A pod that has crashed for a full disk has no figure, but its log says why.
    if settings.allowed.contains(&Allowance::Autogrow) {
        grant(scope, Resource { subresource: Some("log"), ..Pod.into() }, &["get"]);
    }
    // This right also lets its holder run commands in every container.
    if settings.allowed.contains(&Allowance::Autogrow) && settings.prometheus.is_none() {
        grant(cluster, Resource { subresource: Some("proxy"), ..Node.into() }, &["get"]);
    }
    if allows(Allowance::Restart) {
        needed.extend(TO_STOP_POD);
        // A run follows the stopped pod's volumes until they have detached and grown.
        for kind in [PersistentVolume, VolumeAttachment] {
            grant(cluster, kind.into(), &["list", "watch"]);
        }
    }
    if settings.has_admission {
        // Its label says whether a server-side diff can hide a size there.
        grant(cluster, Namespace.into(), &["get"]);
        grant(home, own(Secret), &["list", "watch", "patch"]);
        grant(cluster, own(MutatingWebhookConfiguration), &["list", "watch", "patch"]);
    }
    for Right { verbs, kind, subresource, .. } in needed {
        grant(
            if kind.is_namespaced() { scope } else { cluster },
            Resource { subresource, ..kind.into() },
            verbs,
        );
    }
    rights
}
