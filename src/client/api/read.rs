//! The requests that only read: gets, lists, watches, logs and discovery.

use std::time::Duration;

use futures::{AsyncBufReadExt, Stream, StreamExt};
use http::Method;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use kube::api::{ListParams, WatchParams};
use serde::Deserialize;
use serde_json::Value;
use serde_json::value::RawValue;

use super::{Api, Call, Listing, not_json, segment, with_type};
use crate::client::error::{ApiError, ErrorKind};
use crate::client::options::Filter;
use crate::k8s::body::Body;
use crate::k8s::json::Json;
use crate::k8s::kind::{Kind, Served};
use crate::text::name::is_valid_name;

const PAGE: u32 = 500;

/// A parsed object takes ten times the memory of its text, so the items stay text until each is needed.
#[derive(Deserialize)]
struct Page {
    #[serde(default)]
    metadata: Value,
    items: Option<Vec<Box<RawValue>>>,
}

impl Api {
    pub(crate) async fn get(&self, kind: impl Served, name: &str) -> Result<Option<Value>, ApiError> {
        let action = format!("get {kind}/{name}");
        let call = Call::new(Method::GET, self.object_url(&kind, name, &action)?, action);
        match self.send(call).await {
            Err(error) if error.kind == ErrorKind::NotFound => Ok(None),
            other => other.map(Some),
        }
    }

    pub(crate) async fn list(&self, kind: Kind, filter: &Filter) -> Result<Listing, ApiError> {
        let mut items = Vec::new();
        let version = self.visit(kind, filter, |item| items.push(item)).await?;
        Ok(Listing { items, version })
    }

    /// Passes each listed object to `take`, with one page in memory. Returns the list's resource version.
    pub(crate) async fn visit(
        &self,
        kind: impl Served,
        filter: &Filter,
        mut take: impl FnMut(Value),
    ) -> Result<String, ApiError> {
        let parse = |text: &str| serde_json::from_str(text).map(|item| take(with_type(&kind, item)));
        self.visit_texts(&kind, filter, parse).await
    }

    /// Like [`Self::visit`], for a caller that parses only a part of each object.
    pub(crate) async fn visit_texts(
        &self,
        kind: &impl Served,
        filter: &Filter,
        mut take: impl FnMut(&str) -> serde_json::Result<()>,
    ) -> Result<String, ApiError> {
        let action = format!("list {}", kind.resource().1);
        let mut params = ListParams::default().limit(PAGE);
        (params.label_selector, params.field_selector) = (filter.labels.clone(), filter.fields.clone());
        loop {
            let request = kube::core::Request::new(self.url(kind, &action)?).list(&params);
            let url = request
                .map_err(|error| ApiError::new(&action, ErrorKind::Other, error.to_string()))?
                .uri()
                .to_string();
            let mut call = Call::new(Method::GET, url, action.clone());
            if filter.metadata_only {
                call.accept = "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1";
            }
            let Page { metadata, items } = self.send_for(call).await?;
            for item in items.into_iter().flatten() {
                take(item.get()).map_err(|_| not_json(&action))?;
            }
            params.continue_token = metadata.text("/continue");
            if params.continue_token.is_none() {
                return Ok(metadata.text("/resourceVersion").unwrap_or_default());
            }
        }
    }

    /// Returns the last lines of a container's log, or `None` if they cannot be had at the first try.
    pub(crate) async fn log_tail(
        &self,
        pod: &str,
        container: Option<&str>,
        is_previous: bool,
    ) -> Option<String> {
        /// A kubelet that is down must not hold up the report.
        const LIMIT: Duration = Duration::from_secs(5);
        const ACTION: &str = "get pods/log";
        let (pod, container) = (
            self.object_url(&Kind::Pod, pod, ACTION).ok()?,
            container.map_or(Some(""), |name| segment(name, ACTION).ok())?,
        );
        let url =
            format!("{pod}/log?container={container}&previous={is_previous}&tailLines=50&limitBytes=65536");
        let read = async {
            let (head, body) = self
                .client
                .send(http::Request::get(url).body(Vec::new().into()).ok()?)
                .await
                .ok()?
                .into_parts();
            let log = body.collect_bytes().await.ok()?;
            head.status.is_success().then(|| String::from_utf8_lossy(&log).into_owned())
        };
        tokio::time::timeout(LIMIT, read).await.ok()?
    }

    /// Returns the server's minor version, such as `34` for 1.34. Some providers put a `+` after the number.
    pub(crate) async fn minor_version(&self) -> Result<Option<u64>, ApiError> {
        let version = self.send(Call::new(Method::GET, "/version".into(), "get the version".into())).await?;
        Ok(version.text("/minor").and_then(|minor| minor.trim_end_matches('+').parse().ok()))
    }

    /// Reads one of the server's discovery documents, such as `/apis`.
    pub(in crate::client) async fn discover(
        &self,
        path: &str,
        accept: &'static str,
    ) -> Result<Value, ApiError> {
        self.send(Call { accept, ..Call::new(Method::GET, path.into(), format!("discover {path}")) }).await
    }

    /// Returns a group's `apiVersion`s, preferred version first, or none if the group is not installed.
    pub(crate) async fn versions(&self, group: &str) -> Result<Vec<String>, ApiError> {
        let action = format!("discover {group}");
        match self.send(Call::new(Method::GET, format!("/apis/{}", segment(group, &action)?), action)).await {
            Err(error) if error.kind == ErrorKind::NotFound => Ok(Vec::new()),
            answer => Ok(answer?.items("/versions").iter().filter_map(|v| v.text("/groupVersion")).collect()),
        }
    }

    /// Reads all custom resources of one type, or only the resources with this name.
    pub(crate) async fn read_custom(
        &self,
        version: &str,
        plural: &str,
        name: Option<&str>,
    ) -> Result<Vec<Value>, ApiError> {
        let action = format!("get {plural}");
        let name = name.map(|name| segment(name, &action)).transpose()?;
        let url = match (self.namespace.as_deref().map(|ns| segment(ns, &action)).transpose()?, name) {
            (Some(namespace), Some(name)) => {
                format!("/apis/{version}/namespaces/{namespace}/{plural}/{name}")
            }
            (Some(namespace), None) => format!("/apis/{version}/namespaces/{namespace}/{plural}"),
            (None, Some(name)) => format!("/apis/{version}/{plural}?fieldSelector=metadata.name%3D{name}"),
            (None, None) => format!("/apis/{version}/{plural}"),
        };
        let answer = self.send(Call::new(Method::GET, url, action)).await?;
        Ok(if self.namespace.is_some() && name.is_some() {
            vec![answer]
        } else {
            answer.items("/items").to_vec()
        })
    }

    /// Returns whether the owner in an owner reference exists, as the garbage collector would judge it.
    pub(crate) async fn has_owner(&self, owner: &OwnerReference) -> Result<bool, ApiError> {
        let action = format!("get {}/{}", owner.kind, owner.name);
        let root = match owner.api_version.split_once('/') {
            Some((group, version)) => {
                format!("/apis/{}/{}", segment(group, &action)?, segment(version, &action)?)
            }
            None => format!("/api/{}", segment(&owner.api_version, &action)?),
        };
        let lookup = async {
            let served = self.send(Call::new(Method::GET, root.clone(), action.clone())).await?;
            let resource = served.items("/resources").iter().find_map(|resource| {
                let plural = resource.text("/name").filter(|name| is_valid_name(name))?;
                (resource["kind"] == *owner.kind).then_some((plural, resource.flag("/namespaced")))
            });
            let Some((plural, is_namespaced)) = resource else { return Ok(false) };
            let scope =
                if is_namespaced { format!("/namespaces/{}", self.namespace()) } else { String::new() };
            let url = format!("{root}{scope}/{plural}/{}", segment(&owner.name, &action)?);
            Ok(*self.send(Call::new(Method::GET, url, action.clone())).await?.object_uid() == *owner.uid)
        };
        lookup
            .await
            .or_else(|error: ApiError| if error.kind == ErrorKind::NotFound { Ok(false) } else { Err(error) })
    }

    /// Streams watch events, as `{type, object}`, from `version` until the server ends the watch.
    pub(crate) async fn watch(
        &self,
        kind: Kind,
        filter: &Filter,
        version: &str,
    ) -> Result<impl Stream<Item = Result<Value, ApiError>> + use<>, ApiError> {
        let action = format!("watch {}", kind.plural());
        let params = WatchParams {
            label_selector: filter.labels.clone(),
            field_selector: filter.fields.clone(),
            timeout: filter.watch_seconds,
            ..WatchParams::default()
        };
        let request = kube::core::Request::new(self.url(&kind, &action)?).watch(&params, version);
        let request = request.map_err(|error| ApiError::new(&action, ErrorKind::Other, error.to_string()))?;
        let body = self.in_time(&action, self.client.request_stream(request)).await?;
        Ok(body.lines().map(move |line| {
            let broken = |error: String| ApiError::new(&action, ErrorKind::Transient, error);
            let event: Value = serde_json::from_str(&line.map_err(|e| broken(e.to_string()))?)
                .map_err(|error| broken(error.to_string()))?;
            match event["type"].as_str() {
                Some("ERROR") => {
                    let status = serde_json::from_value(event["object"].clone()).unwrap_or_default();
                    Err(ApiError::from_status(&action, &status))
                }
                _ => Ok(event),
            }
        }))
    }
}
