//! The pods, the Secret and the NetworkPolicy of a copy.

use serde_json::{Value, json};

use super::copy::{LAST_PASS, Pass, VolumeCopy, is_mover};
use super::identity::Identity;
use super::role::Role;
use crate::k8s::cluster_state::ClusterState;
use crate::k8s::json::{self, Json};
use crate::k8s::kind::Kind;
use crate::k8s::marks;
use crate::k8s::mover_status::{MOVER, has_sys_admin};
use crate::mover::report::PROTOCOL;
use crate::text::name::digest;

/// The label that the objects of one copy share.
const COPY: &str = "kubectl-volume.io/copy";
/// The receiver's annotation with the UID of the sender whose address it has.
pub(super) const SENDER_UID: &str = "kubectl-volume.io/sender";
/// The annotation with a digest of the pod's identity as it was asked for, before admission changed it.
pub(super) const IDENTITY: &str = "kubectl-volume.io/identity";
pub(super) const PORT: u16 = 8730;
/// Where the project's image has the binary.
pub(super) const PROGRAM: &str = "/kubectl-volume";
/// A million files take less than 256Mi, and the hashes of the blocks about 128Mi at most.
pub(super) const MEMORY_LIMIT: &str = "1Gi";

/// Returns a mover's tolerations. A node that is being emptied is usually cordoned, so the sender of a volume
/// that goes to a chosen node may start there all the same.
pub(crate) fn tolerations(workload: &Value, sends_away: bool) -> Vec<Value> {
    let cordon =
        json!({"key": "node.kubernetes.io/unschedulable", "operator": "Exists", "effect": "NoSchedule"});
    workload.items("/tolerations").iter().cloned().chain(sends_away.then_some(cordon)).collect()
}

impl VolumeCopy {
    /// Returns every object that the copy would create, with placeholders for the secret and the address.
    pub(crate) fn objects(&self, cluster: &ClusterState) -> Vec<(Kind, Value)> {
        let checker =
            self.why_no_live_pass(cluster).map(|_| self.new_pod(cluster, Role::Checker, Pass::Live));
        let copiers = if self.has_sender() {
            let receiver = self.new_receiver(cluster, Pass::Live, "unknown", "192.0.2.1");
            self.new_sender(cluster, "unknown").into_iter().chain([receiver]).collect()
        } else {
            vec![self.new_pod(cluster, Role::Copier, Pass::Live)]
        };
        checker.into_iter().chain(copiers).collect()
    }

    /// The sender comes last, so that it never listens without its policy.
    pub(super) fn new_sender(&self, cluster: &ClusterState, secret: &str) -> Vec<(Kind, Value)> {
        let mut keys = self.new_object(cluster, Kind::Secret, self.secret_name());
        keys["immutable"] = true.into();
        keys["stringData"] = json!({"secret": secret});

        let peer =
            |role: Role| json!([{"podSelector": {"matchLabels": {COPY: self.name(), MOVER: role.name()}}}]);
        let ports = json!([{"protocol": "TCP", "port": PORT}]);
        let mut policy = self.new_object(cluster, Kind::NetworkPolicy, self.name());
        // The rule for egress is for namespaces that deny it by default.
        policy["spec"] = json!({
            "podSelector": {"matchLabels": {COPY: self.name()}},
            "policyTypes": ["Ingress", "Egress"],
            "ingress": [{"from": peer(Role::Receiver), "ports": ports}],
            "egress": [{"to": peer(Role::Sender), "ports": ports}],
        });
        vec![
            (Kind::Secret, keys),
            (Kind::NetworkPolicy, policy),
            self.new_pod(cluster, Role::Sender, Pass::Live),
        ]
    }

    pub(super) fn new_receiver(
        &self,
        cluster: &ClusterState,
        pass: Pass,
        sender_uid: &str,
        address: &str,
    ) -> (Kind, Value) {
        let host = if address.contains(':') { format!("[{address}]") } else { address.to_owned() };
        let (kind, mut pod) = self.pod_with(cluster, Role::Receiver, pass, &format!("{host}:{PORT}"));
        pod["metadata"]["annotations"][SENDER_UID] = sender_uid.into();
        (kind, pod)
    }

    pub(super) fn new_pod(&self, cluster: &ClusterState, role: Role, pass: Pass) -> (Kind, Value) {
        self.pod_with(cluster, role, pass, "")
    }

    fn secret_name(&self) -> String {
        format!("{}-keys", self.name())
    }

    pub(super) fn identity_digest(&self) -> String {
        digest(&Identity::of(&self.workload, &self.source).pod_context().to_string())
    }

    fn new_object(&self, cluster: &ClusterState, kind: Kind, name: String) -> Value {
        let mut object = json!({
            "apiVersion": kind.resource().0,
            "kind": kind.name(),
            "metadata": {
                "name": name,
                "namespace": cluster.namespace,
                "labels": {COPY: self.name()},
                "annotations": {marks::OPERATION: self.operation},
            },
        });
        if let Some(target) = cluster.claims.get(&self.target) {
            let kind = Kind::PersistentVolumeClaim.name();
            object["metadata"]["ownerReferences"] =
                json!([{"apiVersion": "v1", "kind": kind, "name": self.target, "uid": target.meta.uid}]);
        }
        object
    }

    fn pod_with(&self, cluster: &ClusterState, role: Role, pass: Pass, sender: &str) -> (Kind, Value) {
        let mut pod = self.new_object(cluster, Kind::Pod, self.pod_name(role));
        pod["metadata"]["labels"][MOVER] = role.name().into();
        for (place, key, value) in [
            // A mesh's sidecar would never end, and its proxy would come between the two pods.
            ("labels", "sidecar.istio.io/inject", "false"),
            ("labels", "istio.io/dataplane-mode", "none"),
            ("labels", "kuma.io/sidecar-injection", "disabled"),
            ("annotations", "linkerd.io/inject", "disabled"),
            ("annotations", "consul.hashicorp.com/connect-inject", "false"),
            // The next mover would have to read both volumes again.
            ("annotations", "karpenter.sh/do-not-disrupt", "true"),
            ("annotations", "cluster-autoscaler.kubernetes.io/safe-to-evict", "false"),
            ("annotations", IDENTITY, &self.identity_digest()),
        ] {
            pod["metadata"][place][key] = value.into();
        }
        if pass == Pass::Last {
            pod["metadata"]["annotations"][LAST_PASS] = "true".into();
        }
        pod["spec"] = self.spec(cluster, role, sender);
        (Kind::Pod, pod)
    }

    fn spec(&self, cluster: &ClusterState, role: Role, sender: &str) -> Value {
        let identity = Identity::of(&self.workload, &self.source);
        let (mut volumes, mut mounts, mut devices) = (Vec::new(), Vec::new(), Vec::new());
        for (name, kind, settings) in self.volumes(role) {
            let path = format!("/{name}");
            if kind == "persistentVolumeClaim" && self.is_block(cluster) {
                devices.push(json!({"name": name, "devicePath": path}));
            } else {
                mounts.push(json!({"name": name, "mountPath": path, "readOnly": name == "source"}));
            }
            volumes.push(json!({"name": name, kind: settings}));
        }
        let mut container = json!({
            "name": "mover",
            "image": self.image,
            "command": [PROGRAM, "mover", PROTOCOL],
            "args": self.arguments(cluster, role, sender),
            "env": [{"name": "ADDRESS", "valueFrom": {"fieldRef": {"fieldPath": "status.podIP"}}}],
            "volumeMounts": mounts,
            "volumeDevices": devices,
            "securityContext": identity.container_context(role, self.has_workload_sys_admin(cluster)),
            // A quota refuses a pod without limits. The requests are small, to fit on the workload's node.
            "resources": {
                "requests": {"cpu": "100m", "memory": "128Mi"},
                "limits": {"cpu": "2", "memory": MEMORY_LIMIT},
            },
            "terminationMessagePolicy": "FallbackToLogsOnError",
        });
        if matches!(role, Role::Copier | Role::Receiver) {
            container["startupProbe"] = probe("/signs/accepted");
            container["readinessProbe"] = probe("/signs/ready");
        }
        let mut spec = json!({
            "restartPolicy": "Never",
            "terminationGracePeriodSeconds": 5,
            "automountServiceAccountToken": false,
            "enableServiceLinks": false,
            "dnsPolicy": "Default",
            "securityContext": identity.pod_context(),
            "containers": [container],
            "volumes": volumes,
        });
        for key in ["serviceAccountName", "imagePullSecrets", "hostUsers"] {
            if let Some(value) = self.workload.get(key) {
                spec[key] = value.clone();
            }
        }
        if let rules @ [_, ..] =
            &tolerations(&self.workload, role == Role::Sender && self.target_node.is_some())[..]
        {
            spec["tolerations"] = json!(rules);
        }
        self.place(&mut spec, role);
        spec
    }

    /// Returns the name, the kind and the settings of each volume.
    fn volumes(&self, role: Role) -> Vec<(&'static str, &'static str, Value)> {
        let mut volumes = Vec::new();
        if role.mounts_source() {
            // Only `readOnly` on the claim keeps the kubelet from applying `fsGroup` to the source.
            volumes.push((
                "source",
                "persistentVolumeClaim",
                json!({"claimName": self.mounted_source, "readOnly": true}),
            ));
        }
        if role.mounts_target() {
            volumes.push(("target", "persistentVolumeClaim", json!({"claimName": self.target})));
        }
        if matches!(role, Role::Copier | Role::Receiver) {
            let field = json!({"fieldPath": format!("metadata.annotations['{LAST_PASS}']")});
            volumes.push((
                "request",
                "downwardAPI",
                json!({"items": [{"path": "last-pass", "fieldRef": field}]}),
            ));
            volumes.push(("signs", "emptyDir", json!({})));
        }
        if matches!(role, Role::Sender | Role::Receiver) {
            volumes.push(("keys", "secret", json!({"secretName": self.secret_name()})));
        }
        volumes
    }

    fn arguments(&self, cluster: &ClusterState, role: Role, sender: &str) -> Vec<String> {
        let (source, secret) = ("--source=/source", "--secret-file=/keys/secret");
        let (request, signs) = ("--request=/request/last-pass", "--signs=/signs");
        let (sender, port) = (format!("--sender={sender}"), format!("--port={PORT}"));
        let mark = format!("--mark={}", self.name());
        let mut words = match role {
            Role::Copier => vec!["copy", source, request, signs],
            Role::Receiver => vec!["copy", &sender, secret, request, signs],
            Role::Sender => vec!["send", source, "--address=$(ADDRESS)", &port, secret],
            Role::Checker => vec!["check"],
        };
        words.push("--report=/dev/termination-log");
        if role.mounts_target() {
            words.extend(["--target=/target", &mark]);
            words.extend(self.may_overwrite(cluster).then_some("--may-overwrite"));
        }
        words.into_iter().map(str::to_owned).collect()
    }

    /// This goes by the cluster and not by the journal, which anyone could have edited to get such a pod.
    fn has_workload_sys_admin(&self, cluster: &ClusterState) -> bool {
        let set = cluster.claims.get(&self.source).and_then(|claim| cluster.set_of(claim));
        set.is_some_and(|set| has_sys_admin(set.pod_spec()))
            || cluster.users(&self.source).any(|pod| pod.has_sys_admin && !is_mover(pod))
    }

    /// It uses affinity, because a claim that waits for its first consumer ignores a pod with `nodeName`.
    fn place(&self, spec: &mut Value, role: Role) {
        const REQUIRED: [&str; 3] =
            ["affinity", "nodeAffinity", "requiredDuringSchedulingIgnoredDuringExecution"];
        let node = match &self.target_node {
            Some(node) if role != Role::Sender => Some(node),
            _ => self.source_node.as_ref(),
        };
        if let Some(node) = node {
            let there = json!({"key": "metadata.name", "operator": "In", "values": [node]});
            json::put(spec, &REQUIRED, json!({"nodeSelectorTerms": [{"matchFields": [there]}]}));
        } else if role.mounts_target() || self.target_node.is_none() {
            // The new volume is made on this pod's node, so that must be a node that the workload accepts.
            for path in [&REQUIRED[..], &["nodeSelector"]] {
                let rule = self.workload.at(&format!("/{}", path.join("/")));
                if !rule.is_null() {
                    json::put(spec, path, rule.clone());
                }
            }
        }
    }
}

/// Succeeds once the mover has made the file. It never gives up, and so never ends the container.
fn probe(file: &str) -> Value {
    json!({
        "exec": {"command": [PROGRAM, "mover", PROTOCOL, "probe", file]},
        "periodSeconds": 1,
        "timeoutSeconds": 30,
        "failureThreshold": i32::MAX,
    })
}
