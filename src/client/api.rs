//! Sends API requests as raw JSON. Reads and dry runs are retried. A real write is sent exactly once,
//! because a repeated write can get a 404 or 409 although the first attempt succeeded.

mod read;

use std::sync::Arc;
use std::time::Duration;

use futures::future::BoxFuture;
use http::Method;
use http::header::{ACCEPT, CONTENT_TYPE};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::error::{ApiError, Backoff, ErrorKind};
use super::gate::Gate;
use super::options::{Patch, Propagation};
use super::owned::Searches;
use crate::connect::Connection;
use crate::k8s::body::Body;
use crate::k8s::json::{self};
use crate::k8s::kind::{Kind, Served};
use crate::k8s::marks;
use crate::k8s::meta::ObjectVersion;
use crate::text::name::is_valid_name;

/// With the backoff, the retries take about three seconds. That outlasts a brief failure, and still
/// reports quickly that a server is down.
const READ_RETRIES: u32 = 6;

/// An API client for one namespace, or for all namespaces.
#[derive(Clone)]
pub(crate) struct Api {
    client: kube::Client,
    gate: Arc<Gate>,
    timeout: Option<Duration>,
    namespace: Option<String>,
    dry_run: bool,
    fence: Option<Arc<dyn Fence>>,
    pub(super) searches: Arc<Searches>,
}

/// A check that comes immediately before every real write. An error keeps the write from being sent.
pub(crate) trait Fence: Send + Sync {
    fn check(&self) -> BoxFuture<'_, Result<(), ApiError>>;
}

pub(crate) struct Listing {
    pub items: Vec<Value>,
    pub version: String,
}

impl Api {
    pub(crate) fn new(client: kube::Client, timeout: Option<Duration>) -> Self {
        Self {
            client,
            gate: Arc::default(),
            timeout,
            namespace: None,
            dry_run: false,
            fence: None,
            searches: Arc::default(),
        }
    }

    pub(crate) fn of(connection: &Connection) -> Self {
        Self::new(connection.client.clone(), connection.request_timeout)
    }

    /// Returns a copy of this client in which `fence` can stop each write.
    pub(crate) fn fenced(&self, fence: Arc<dyn Fence>) -> Self {
        Self { fence: Some(fence), ..self.clone() }
    }

    pub(crate) fn within(&self, namespace: &str) -> Self {
        Self { namespace: Some(namespace.to_owned()), ..self.clone() }
    }

    pub(crate) fn in_all_namespaces(&self) -> Self {
        Self { namespace: None, ..self.clone() }
    }

    pub(crate) fn namespace(&self) -> &str {
        self.namespace.as_deref().unwrap_or_default()
    }

    /// Returns a copy of this client whose requests do not queue behind this client's requests.
    pub(crate) fn without_queue(&self) -> Self {
        Self { gate: Arc::default(), ..self.clone() }
    }

    /// Returns a copy of this client that sends every write as a server-side dry run.
    pub(crate) fn dry_run(&self) -> Self {
        Self { dry_run: true, ..self.clone() }
    }

    pub(crate) async fn create(&self, kind: Kind, body: Value) -> Result<Value, ApiError> {
        let action = match body.object_name() {
            Some(name) => format!("create {kind}/{name}"),
            None => format!("create {}", kind.plural()),
        };
        let url = self.url(&kind, &action)? + &self.write_options();
        self.send(Call::new(Method::POST, url, action).with(&with_type(&kind, body))).await
    }

    pub(crate) async fn patch(
        &self,
        kind: impl Served,
        name: &str,
        patch: &Patch,
    ) -> Result<Value, ApiError> {
        let action = format!("patch {kind}/{name}");
        let subresource = if matches!(patch, Patch::Status(_)) { "/status" } else { "" };
        let call = Call::new(
            Method::PATCH,
            self.object_url(&kind, name, &action)? + subresource + &self.write_options(),
            action,
        );
        self.send(match patch {
            Patch::Merge(body) | Patch::Status(body) => {
                Call { content_type: "application/merge-patch+json", ..call.with(body) }
            }
            Patch::Operations(list) => {
                Call { content_type: "application/json-patch+json", ..call.with(&json!(list)) }
            }
        })
        .await
    }

    /// Sends a merge patch to a custom resource in this client's namespace.
    pub(crate) async fn patch_custom(
        &self,
        version: &str,
        plural: &str,
        name: &str,
        patch: &Value,
    ) -> Result<Value, ApiError> {
        let action = format!("patch {plural}/{name}");
        let (namespace, name) = (segment(self.namespace(), &action)?, segment(name, &action)?);
        let url = format!("/apis/{version}/namespaces/{namespace}/{plural}/{name}{}", self.write_options());
        let call = Call::new(Method::PATCH, url, action).with(patch);
        self.send(Call { content_type: "application/merge-patch+json", ..call }).await
    }

    /// Deletes the object only if it is still exactly as it was seen.
    pub(crate) async fn delete(
        &self,
        kind: Kind,
        observed: &ObjectVersion,
        propagation: Propagation,
    ) -> Result<Value, ApiError> {
        let action = format!("delete {kind}/{}", observed.name);
        let policy = match propagation {
            Propagation::Orphan => "Orphan",
            Propagation::Background | Propagation::AtOnce => "Background",
        };
        let mut options = json!({
            "apiVersion": "v1",
            "kind": "DeleteOptions",
            "propagationPolicy": policy,
            "preconditions": {"uid": observed.uid, "resourceVersion": observed.version},
        });
        if matches!(propagation, Propagation::AtOnce) {
            options["gracePeriodSeconds"] = json!(0);
        }
        // The API server ignores the query string of a delete that has a body.
        if self.dry_run {
            options["dryRun"] = json!(["All"]);
        }
        let url =
            self.object_url(&kind, &observed.name, &action)? + if self.dry_run { "?dryRun=All" } else { "" };
        self.send(Call::new(Method::DELETE, url, action).with(&options)).await
    }

    /// Evicts the pod, within its PodDisruptionBudget. The server answers 429 if the budget refuses.
    ///
    /// The resource version keeps a delayed eviction from stopping a pod whose hold has been removed since.
    pub(crate) async fn evict(&self, pod: &ObjectVersion) -> Result<Value, ApiError> {
        let action = format!("evict pod/{}", pod.name);
        let url =
            format!("{}/eviction{}", self.object_url(&Kind::Pod, &pod.name, &action)?, self.write_options());
        let eviction = json!({
            "apiVersion": "policy/v1",
            "kind": "Eviction",
            "metadata": {"name": pod.name},
            "deleteOptions": {
                "preconditions": {"uid": pod.uid, "resourceVersion": (!self.dry_run).then_some(&pod.version)},
                "dryRun": self.dry_run.then_some(["All"]),
            },
        });
        self.send(Call::new(Method::POST, url, action).with(&eviction)).await
    }

    fn write_options(&self) -> String {
        format!("?fieldManager={}{}", marks::FIELD_MANAGER, if self.dry_run { "&dryRun=All" } else { "" })
    }

    fn url(&self, kind: &impl Served, action: &str) -> Result<String, ApiError> {
        let (version, plural) = kind.resource();
        let root = if version.contains('/') { "apis" } else { "api" };
        for part in version.splitn(2, '/').chain([plural]) {
            segment(part, action)?;
        }
        Ok(match &self.namespace {
            Some(namespace) if kind.is_namespaced() => {
                format!("/{root}/{version}/namespaces/{}/{plural}", segment(namespace, action)?)
            }
            _ => format!("/{root}/{version}/{plural}"),
        })
    }

    fn object_url(&self, kind: &impl Served, name: &str, action: &str) -> Result<String, ApiError> {
        Ok(format!("{}/{}", self.url(kind, action)?, segment(name, action)?))
    }

    async fn send(&self, call: Call) -> Result<Value, ApiError> {
        self.send_for(call).await
    }

    async fn send_for<T: DeserializeOwned>(&self, call: Call) -> Result<T, ApiError> {
        let repeatable = call.method == Method::GET || self.dry_run;
        let (mut backoff, started) = (Backoff::default(), tokio::time::Instant::now());
        loop {
            let error = match self.gate.pass(self.send_once(&call)).await {
                Err(error) if repeatable && error.kind == ErrorKind::Transient => error,
                answer => return answer,
            };
            let out_of_time = self.timeout.is_some_and(|timeout| started.elapsed() >= timeout);
            if out_of_time || backoff.failures() >= READ_RETRIES {
                return Err(error);
            }
            tokio::time::sleep(backoff.after(&error)).await;
        }
    }

    async fn send_once<T: DeserializeOwned>(&self, call: &Call) -> Result<T, ApiError> {
        if let Some(fence) = &self.fence
            && call.method != Method::GET
            && !self.dry_run
        {
            fence.check().await?;
        }
        let request = http::Request::builder()
            .method(&call.method)
            .uri(&call.url)
            .header(ACCEPT, call.accept)
            .header(CONTENT_TYPE, call.content_type)
            .body(call.body.clone().into());
        let exchange = async {
            let (head, body) = self.client.send(request.map_err(kube::Error::HttpError)?).await?.into_parts();
            Ok((head, body.collect_bytes().await?))
        };
        let (head, body) = self.in_time(&call.action, exchange).await?;
        if !head.status.is_success() {
            return Err(ApiError::from_answer(&call.action, &head, &body));
        }
        parse(&call.action, &body)
    }

    /// Applies the request timeout to `work`, because kube has no read timeout of its own.
    async fn in_time<T>(
        &self,
        action: &str,
        work: impl Future<Output = kube::Result<T>>,
    ) -> Result<T, ApiError> {
        let limit = self.timeout.unwrap_or(Duration::MAX);
        match tokio::time::timeout(limit, work).await {
            Ok(answer) => answer.map_err(|error| ApiError::from_kube(action, &error)),
            Err(_) => {
                let message =
                    format!("the server gave no answer within {}", humantime::format_duration(limit));
                Err(ApiError::new(action, ErrorKind::Transient, message))
            }
        }
    }
}

struct Call {
    method: Method,
    url: String,
    action: String,
    accept: &'static str,
    content_type: &'static str,
    body: Vec<u8>,
}

impl Call {
    fn new(method: Method, url: String, action: String) -> Self {
        Self {
            method,
            url,
            action,
            accept: "application/json",
            content_type: "application/json",
            body: Vec::new(),
        }
    }

    fn with(self, body: &Value) -> Self {
        Self { body: body.to_string().into_bytes(), ..self }
    }
}

fn parse<T: DeserializeOwned>(action: &str, answer: &[u8]) -> Result<T, ApiError> {
    serde_json::from_slice(answer).map_err(|_| not_json(action))
}

fn not_json(action: &str) -> ApiError {
    ApiError::new(action, ErrorKind::Transient, "the answer is not Kubernetes JSON")
}

/// Checks a name for use in a URL. Names also come from journals, and must not redirect a request.
fn segment<'a>(name: &'a str, action: &str) -> Result<&'a str, ApiError> {
    let invalid = || ApiError::new(action, ErrorKind::Invalid, format!("{name:?} is not a valid name"));
    is_valid_name(name).then_some(name).ok_or_else(invalid)
}

/// Adds `apiVersion` and `kind`, which the items of a list lack.
fn with_type(kind: &impl Served, mut object: Value) -> Value {
    json::put(&mut object, &["apiVersion"], json!(kind.resource().0));
    json::put(&mut object, &["kind"], json!(kind.name()));
    object
}
