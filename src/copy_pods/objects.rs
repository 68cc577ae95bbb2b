//! The pods, the Secret and the NetworkPolicy of a copy.

use serde_json::{Value, json};

use super::copy::{LAST_PASS, Pass, VolumeCopy};
use super::identity::Identity;
use super::role::Role;
use crate::k8s::cluster_state::ClusterState;
use crate::k8s::json::{self, Json};
use crate::k8s::kind::Kind;
use crate::k8s::marks;
use crate::k8s::mover_status::MOVER;

/// The label that the objects of one copy share.
const COPY: &str = "kubectl-volume.io/copy";
/// The receiver's annotation with the UID of the sender whose address it has.
pub(super) const SENDER_UID: &str = "kubectl-volume.io/sender";
/// The annotation of a mover whose user is a guess.
pub(super) const GUESSED: &str = "kubectl-volume.io/guessed-user";
/// rsync's own port, 873, is only for root.
const PORT: u16 = 8730;
/// The listings and rsync together take a few hundred bytes for each file.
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
        let copiers = match self.has_sender() {
            true => {
                let receiver = self.new_receiver(cluster, Pass::Live, "unknown", "192.0.2.1");
                self.new_sender(cluster, "unknown").into_iter().chain([receiver]).collect()
            }
            false => vec![self.new_pod(cluster, Role::Copier, Pass::Live)],
        };
        checker.into_iter().chain(copiers).collect()
    }

    /// The sender comes last, so that it never listens without its policy.
    pub(super) fn new_sender(&self, cluster: &ClusterState, secret: &str) -> Vec<(Kind, Value)> {
        let mut password = self.new_object(cluster, Kind::Secret, self.name());
        password["immutable"] = true.into();
        password["stringData"] = json!({"password": secret});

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
            (Kind::Secret, password),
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
        // A mesh's sidecar would never end, and its proxy would come between the two pods.
        for (place, key, value) in [
            ("labels", "sidecar.istio.io/inject", "false"),
            ("labels", "istio.io/dataplane-mode", "none"),
            ("labels", "kuma.io/sidecar-injection", "disabled"),
            ("annotations", "linkerd.io/inject", "disabled"),
            ("annotations", "consul.hashicorp.com/connect-inject", "false"),
        ] {
            pod["metadata"][place][key] = value.into();
        }
        if pass == Pass::Last {
            pod["metadata"]["annotations"][LAST_PASS] = "true".into();
        }
        if self.is_user_guessed() {
            pod["metadata"]["annotations"][GUESSED] = "true".into();
        }
        pod["spec"] = self.spec(cluster, role, sender);
        (Kind::Pod, pod)
    }

    fn spec(&self, cluster: &ClusterState, role: Role, sender: &str) -> Value {
        let identity = Identity::of(&self.workload, &self.source);
        let request = json!({"path": "last-pass", "fieldRef": {"fieldPath": format!("metadata.annotations['{LAST_PASS}']")}});
        let mut volumes = vec![
            json!({"name": "work", "emptyDir": {}}),
            json!({"name": "request", "downwardAPI": {"items": [request]}}),
        ];
        let mut mounts = vec![
            json!({"name": "work", "mountPath": "/work"}),
            json!({"name": "request", "mountPath": "/request"}),
        ];
        if role.mounts_source() {
            // Only `readOnly` on the claim keeps the kubelet from applying `fsGroup` to the source.
            let claim = json!({"claimName": self.source, "readOnly": true});
            volumes.push(json!({"name": "source", "persistentVolumeClaim": claim}));
            mounts.push(json!({"name": "source", "mountPath": "/source", "readOnly": true}));
        }
        if role.mounts_target() {
            volumes.push(json!({"name": "target", "persistentVolumeClaim": {"claimName": self.target}}));
            mounts.push(json!({"name": "target", "mountPath": "/target"}));
        }
        let mut container = json!({
            "name": "mover",
            "image": self.image,
            // The kubelet expands `$(NAME)` and turns `$$` into `$`.
            "command": role.command().map(|word| word.replace('$', "$$")),
            "env": self.environment(cluster, role, sender),
            "volumeMounts": mounts,
            "securityContext": identity.container_context(role),
            // A quota refuses a pod without limits. The requests are small, to fit on the workload's node.
            "resources": {
                "requests": {"cpu": "100m", "memory": "128Mi"},
                "limits": {"cpu": "1", "memory": MEMORY_LIMIT},
            },
            "terminationMessagePolicy": "FallbackToLogsOnError",
        });
        if role != Role::Checker {
            // The text is for the events that a failing probe causes. A pod that was ready once stays so.
            let probe = "test -e /work/ready || { echo 'Still copying. This is not an error.'; exit 1; }";
            container["readinessProbe"] = json!({
                "exec": {"command": ["/bin/sh", "-c", probe]},
                "periodSeconds": 2,
                "timeoutSeconds": 30,
                "failureThreshold": 30,
            });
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

    fn environment(&self, cluster: &ClusterState, role: Role, sender: &str) -> Vec<Value> {
        // A claim can bind to a volume that exists already, and rsync would delete the files there.
        let target = cluster.claims.get(&self.target);
        let is_own =
            target.is_some_and(|claim| claim.meta.annotation(marks::ACCEPTED) == Some(&self.operation));
        let port = PORT.to_string();
        let plain = [
            ("SOURCE", "/source"),
            ("TARGET", "/target"),
            ("MAY_OVERWRITE", if is_own { "true" } else { "false" }),
            ("IS_USER_GUESSED", if self.is_user_guessed() { "true" } else { "false" }),
            ("WORK", "/work"),
            ("REQUEST", "/request/last-pass"),
            ("REPORT", "/dev/termination-log"),
            if role == Role::Sender { ("PORT", port.as_str()) } else { ("SENDER", sender) },
        ];
        let mut variables = Vec::from(plain.map(|(name, value)| json!({"name": name, "value": value})));
        if role == Role::Sender {
            variables
                .push(json!({"name": "ADDRESS", "valueFrom": {"fieldRef": {"fieldPath": "status.podIP"}}}));
        }
        if matches!(role, Role::Sender | Role::Receiver) {
            let password = json!({"secretKeyRef": {"name": self.name(), "key": "password"}});
            variables.push(json!({"name": "RSYNC_PASSWORD", "valueFrom": password}));
        }
        variables
    }

    /// It uses affinity, because a claim that waits for its first consumer ignores a pod with `nodeName`.
    fn place(&self, spec: &mut Value, role: Role) {
        const REQUIRED: [&str; 3] =
            ["affinity", "nodeAffinity", "requiredDuringSchedulingIgnoredDuringExecution"];
        let node = self.target_node.as_ref().filter(|_| role != Role::Sender).or(self.source_node.as_ref());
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
