//! Admission webhooks whose decisions a test's closure makes.

use std::sync::Arc;

use anyhow::Result;
use base64::{Engine, engine::general_purpose::STANDARD};
use hyper::body::Bytes;
use serde_json::{Value, json};

use super::{
    Namespace, eventually,
    serve::{Answer, Callbacks, Server, json_answer},
};
use crate::api::Object;

/// Labels the dry run that shows whether a configuration is in effect, and is the message that denies it.
const PROBE: &str = "lab.test/webhook-probe";

/// What the API server asks a webhook.
#[derive(Clone, Debug)]
pub struct Review {
    /// `CREATE`, `UPDATE` or `DELETE`.
    pub operation: String,
    /// Null for a deletion.
    pub object: Value,
    /// Null for a creation.
    pub old_object: Value,
    pub dry_run: bool,
    pub user: String,
}

/// A webhook's answer.
pub enum Admission {
    Allow,
    Deny(String),
    /// Allow this object in place of the one asked about. For mutating webhooks only.
    Replace(Value),
}

/// A webhook that is in effect until it is dropped, which also passes on a panic in its closure.
#[must_use = "the webhook is removed when this is dropped"]
pub struct Webhook {
    ns: Namespace,
    name: String,
    configuration: &'static str,
    _server: Server,
}

type Decide = Arc<dyn Fn(&Review) -> Admission + Send + Sync>;

impl Namespace {
    /// Sends every write of that kind in this namespace to `decide`, from the moment that this returns.
    /// A subresource follows a slash, as in `pods/eviction`.
    #[track_caller]
    pub fn mutating_webhook(
        &self,
        kind: &str,
        decide: impl Fn(&Review) -> Admission + Send + Sync + 'static,
    ) -> Webhook {
        Webhook::install(self, "MutatingWebhookConfiguration", kind, Arc::new(decide))
    }

    /// Like [`Namespace::mutating_webhook`], but asked after all mutation and validation.
    #[track_caller]
    pub fn validating_webhook(
        &self,
        kind: &str,
        decide: impl Fn(&Review) -> Admission + Send + Sync + 'static,
    ) -> Webhook {
        Webhook::install(self, "ValidatingWebhookConfiguration", kind, Arc::new(decide))
    }
}

impl Webhook {
    #[track_caller]
    fn install(ns: &Namespace, configuration: &'static str, kind: &str, decide: Decide) -> Self {
        let name = ns.lab().unique_name(&format!("{}-webhook", ns.name()));
        let server = Server::start(ns, move |head, body, callbacks| {
            answer(head.uri.path() == "/probe", body, decide.clone(), callbacks)
        });
        let hook = |hook: &str, group: &str, resource: &str, objects: Value| {
            json!({
                "name": format!("{hook}.lab.test"),
                "clientConfig": {"url": format!("{}/{hook}", server.url), "caBundle": ns.lab().0.plane.pki.bundle()},
                "rules": [{
                    "apiGroups": [group], "apiVersions": ["*"], "resources": [resource],
                    "operations": ["CREATE", "UPDATE", "DELETE"], "scope": "Namespaced",
                }],
                "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": ns.name()}},
                "objectSelector": objects,
                "admissionReviewVersions": ["v1"],
                "sideEffects": "None",
                "timeoutSeconds": 30,
            })
        };
        let (kind, subresource) = kind.split_at(kind.find('/').unwrap_or(kind.len()));
        let kind = ns.kind(kind);
        let all_but_probes = json!({"matchExpressions": [{"key": PROBE, "operator": "DoesNotExist"}]});
        // The server takes up a configuration as a whole, so the probe's hook vouches for the other.
        let hooks = [
            hook("probe", "", "configmaps", json!({"matchLabels": {PROBE: label(&name)}})),
            hook("webhook", &kind.group, &format!("{}{subresource}", kind.plural), all_but_probes),
        ];
        ns.create(json!({
            "apiVersion": "admissionregistration.k8s.io/v1",
            "kind": configuration,
            "metadata": {"name": name},
            "webhooks": hooks,
        }));
        let webhook = Self { ns: ns.clone(), name, configuration, _server: server };
        eventually("the webhook is in effect", || webhook.denies_probe());
        webhook
    }

    /// The name of its configuration, in which the second webhook is the test's.
    pub fn name(&self) -> &str {
        &self.name
    }

    fn denies_probe(&self) -> bool {
        let probe = json!({"metadata": {"name": "probe", "labels": {PROBE: label(&self.name)}}});
        let path = format!("/api/v1/namespaces/{}/configmaps?dryRun=All", self.ns.name());
        self.ns.request("POST", &path, Some(probe)).is_err_and(|error| error.message.contains(PROBE))
    }
}

impl Drop for Webhook {
    fn drop(&mut self) {
        // The server goes only after the API server has stopped asking it.
        if !std::thread::panicking() {
            self.ns.delete(self.configuration, &self.name);
            eventually("the webhook is out of effect", || !self.denies_probe());
        }
    }
}

/// A name can be too long for a label's value.
fn label(name: &str) -> String {
    crate::cluster::pki::sha256(name.as_bytes())[..16].to_owned()
}

async fn answer(is_probe: bool, body: Bytes, decide: Decide, callbacks: Callbacks) -> Result<Answer> {
    let request = serde_json::from_slice::<Value>(&body)?["request"].take();
    let review = Review {
        operation: request["operation"].text().to_owned(),
        object: request["object"].clone(),
        old_object: request["oldObject"].clone(),
        dry_run: request["dryRun"] == true,
        user: request["userInfo"]["username"].text().to_owned(),
    };
    let admission = if is_probe {
        Admission::Deny(PROBE.to_owned())
    } else {
        callbacks.run(move || decide(&review)).await?
    };
    let mut response = match admission {
        Admission::Allow => json!({"allowed": true}),
        Admission::Deny(message) => json!({"allowed": false, "status": {"code": 403, "message": message}}),
        Admission::Replace(object) => {
            let patch = json!([{"op": "replace", "path": "", "value": object}]);
            json!({"allowed": true, "patchType": "JSONPatch", "patch": STANDARD.encode(patch.to_string())})
        }
    };
    response["uid"] = request["uid"].clone();
    json_answer(
        200,
        &json!({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "response": response}),
    )
}
