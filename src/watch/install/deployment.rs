//! Builds watch mode's Deployment, whose pods meet the `restricted` Pod Security level.

use humantime::format_duration;
use serde_json::{Value, json};

use super::metadata::{self, labels};
use super::prometheus::PrometheusAccess;
use super::webhook;
use crate::watch::settings::{Allowance, Settings};

/// After SIGTERM, the process waits until any StatefulSet or claim that it deleted is re-created.
/// The wait takes seconds, unless the garbage collector or the API server is slow.
const TERMINATION_GRACE_SECONDS: u32 = 120;

pub(crate) fn object(settings: &Settings, image: &str, prometheus: &PrometheusAccess) -> Value {
    let mut ports = vec![json!({"name": "metrics", "containerPort": settings.port})];
    if settings.has_admission {
        ports.push(json!({"name": webhook::PORT, "containerPort": settings.admission_port}));
    }
    // The probes are lenient, because a restart does not help a process that is busy reading a large cluster.
    let probe = |path, period| {
        let get = json!({"path": path, "port": "metrics"});
        json!({"httpGet": get, "periodSeconds": period, "timeoutSeconds": 5, "failureThreshold": 6})
    };
    let mut container = json!({
        "name": "watch",
        "image": image,
        "args": ([arguments(settings), prometheus.arguments.clone()].concat()),
        "env": [{"name": "POD_IP", "valueFrom": {"fieldRef": {"fieldPath": "status.podIP"}}}],
        "ports": ports,
        "livenessProbe": probe("/healthz", 20),
        "readinessProbe": probe("/readyz", 3),
        "resources": {"requests": {"cpu": "50m", "memory": "128Mi"}, "limits": {"memory": "512Mi"}},
        "terminationMessagePolicy": "FallbackToLogsOnError",
        "securityContext": {
            "allowPrivilegeEscalation": false,
            "capabilities": {"drop": ["ALL"]},
            "readOnlyRootFilesystem": true,
        },
    });
    let secret = prometheus.volume_and_mount();
    if let Some((_, mount)) = &secret {
        container["volumeMounts"] = json!([mount]);
    }
    let mut pod = json!({
        "serviceAccountName": settings.name(),
        "containers": [container],
        // The image sets the user. Without `runAsUser`, OpenShift is free to choose another UID.
        "securityContext": {"runAsNonRoot": true, "seccompProfile": {"type": "RuntimeDefault"}},
        "nodeSelector": {"kubernetes.io/os": "linux"},
        "topologySpreadConstraints": [{
            "topologyKey": "kubernetes.io/hostname",
            "maxSkew": 1,
            "whenUnsatisfiable": "ScheduleAnyway",
            "labelSelector": {"matchLabels": labels(settings)},
        }],
        "terminationGracePeriodSeconds": TERMINATION_GRACE_SECONDS,
    });
    if let Some((volume, _)) = secret {
        pod["volumes"] = json!([volume]);
    }
    let deployment = json!({"spec": {
        // A dry run elects no leader, so a second replica would only report everything twice.
        "replicas": if settings.is_report_only { 1 } else { 2 },
        "selector": {"matchLabels": labels(settings)},
        "template": {"metadata": {"labels": labels(settings)}, "spec": pod},
    }});
    metadata::object(settings, "apps/v1", "Deployment", Some(&settings.home()), deployment)
}

/// Returns the container's arguments.
/// All are explicit, because a default could differ in a pod or in a later release.
fn arguments(settings: &Settings) -> Vec<String> {
    let allowed = Vec::from_iter(settings.allowed.iter().map(|allowance| allowance.word())).join(",");
    let arguments = [
        Some("watch".to_owned()),
        Some(settings.namespace.as_ref().map_or("--all-namespaces".into(), |ns| format!("--namespace={ns}"))),
        Some(format!("--home={}", settings.home())),
        (!allowed.is_empty()).then(|| format!("--allow={allowed}")),
        settings.is_report_only.then(|| "--dry-run".into()),
        Some(format!("--grace={}", format_duration(settings.grace))),
        Some(format!("--settle={}", format_duration(settings.settle))),
        settings
            .allowed
            .contains(&Allowance::Autogrow)
            .then(|| format!("--usage-interval={}", format_duration(settings.usage_interval))),
        Some(format!("--lease-seconds={}", settings.lease_duration.as_secs())),
        Some("--address=$(POD_IP)".into()),
        Some(format!("--port={}", settings.port)),
        settings.has_admission.then(|| "--admission".into()),
        settings.has_admission.then(|| format!("--admission-port={}", settings.admission_port)),
    ];
    arguments.into_iter().flatten().collect()
}
