//! The HTTP face of the store, so that the product's own client, watches and Lease run against it.

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::time::Duration;

use futures::{StreamExt, stream};
use http::{Request, Response};
use http_body_util::StreamBody;
use hyper::body::{Bytes, Frame};
use serde_json::{Value, json};

use super::store::{Refusal, Store};
use super::{Simulation, Write, controllers};
use crate::k8s::json::Json;
use crate::k8s::kind::Kind;

use crate::k8s::kind::Kind::*;

type Body = StreamBody<stream::BoxStream<'static, Result<Frame<Bytes>, Infallible>>>;

const SERVED: [Kind; 21] = [
    StatefulSet,
    ControllerRevision,
    PersistentVolumeClaim,
    PersistentVolume,
    Pod,
    Node,
    Event,
    ConfigMap,
    Service,
    PodDisruptionBudget,
    Lease,
    ResourceQuota,
    LimitRange,
    StorageClass,
    VolumeAttachment,
    CSIDriver,
    CSIStorageCapacity,
    SelfSubjectAccessReview,
    VolumeSnapshot,
    Secret,
    NetworkPolicy,
];

pub(crate) async fn answer(
    simulation: Simulation,
    request: Request<kube::client::Body>,
) -> Result<Response<Body>, Infallible> {
    let (head, body) = request.into_parts();
    let body: Value = serde_json::from_slice(&body.collect_bytes().await.unwrap()).unwrap_or_default();
    let query: BTreeMap<_, _> =
        form_urlencoded::parse(head.uri.query().unwrap_or_default().as_bytes()).into_owned().collect();
    let path = head.uri.path().replace(&format!("/namespaces/{}", simulation.store().namespace), "");
    let segments: Vec<&str> = path.split('/').skip(if path.starts_with("/apis/") { 4 } else { 3 }).collect();
    // A request takes a moment, so that a loop of requests lets the paused clock advance.
    tokio::time::sleep(Duration::from_millis(1)).await;

    let kind = SERVED.into_iter().find(|kind| Some(&kind.plural()) == segments.first());
    let answer = match (head.method.as_str(), kind, segments.get(1)) {
        ("GET", None, _) if segments.is_empty() => discovery(&path),
        (_, None, _) => Err((404, "no such resource".into())),
        ("GET", Some(kind), Some(name)) => {
            simulation.store().get(kind, name).cloned().ok_or((404, "not found".into()))
        }
        ("GET", Some(kind), None) if query.contains_key("watch") => {
            return Ok(Response::new(watch(simulation, kind, query)));
        }
        ("GET", Some(kind), None) => {
            let store = simulation.store();
            let items: Vec<_> = store.all(kind).filter(|object| matches(object, &query)).collect();
            Ok(json!({"metadata": {"resourceVersion": store.version().to_string()}, "items": items}))
        }
        (_, Some(SelfSubjectAccessReview), _) => Ok(json!({"status": {"allowed": true}})),
        (method, Some(kind), name) => {
            let name = name
                .map_or_else(|| body.text("/metadata/name").unwrap_or_default(), |name| (*name).to_owned());
            let method = if segments.len() > 2 { "EVICT" } else { method };
            write(
                &simulation,
                Write { method: method.into(), kind, name, body },
                query.contains_key("dryRun"),
            )
        }
    };
    let (code, content) = match answer {
        Ok(object) => (200, object),
        Err((code, message)) => {
            (code, json!({"code": code, "message": message, "details": details(&message)}))
        }
    };
    let frame = stream::iter([Ok(Frame::data(Bytes::from(content.to_string())))]);
    Ok(Response::builder().status(code).body(StreamBody::new(frame.boxed())).unwrap())
}

fn details(message: &str) -> Value {
    json!(
        message.contains("being terminated").then(|| json!({"causes": [{"reason": "NamespaceTerminating"}]}))
    )
}

fn discovery(path: &str) -> Result<Value, Refusal> {
    let served = SERVED.into_iter().filter(|kind| path.ends_with(&format!("/{}", kind.resource().0)));
    let resources =
        served.map(|kind| json!({"name": kind.plural(), "kind": kind, "namespaced": kind.is_namespaced()}));
    Ok(json!({"resources": resources.collect::<Value>()}))
}

fn write(simulation: &Simulation, mut write: Write, is_dry_run: bool) -> Result<Value, Refusal> {
    let mut state = simulation.state();
    if state.is_terminating && write.method == "POST" {
        return Err((
            403,
            "unable to create new content in the namespace because it is being terminated".into(),
        ));
    } else if is_dry_run {
        return apply(&mut state.store.clone(), write);
    }
    let state = &mut *state;
    state.writes.push(write.clone());
    let admitted = state.admission.as_mut().map_or(Ok(()), |admit| admit(&mut write, &mut state.store));
    let is_bookkeeping = write.is_bookkeeping();
    let answer = admitted.and_then(|()| apply(&mut state.store, write));
    if !is_bookkeeping {
        controllers::settle(&mut state.store);
    }
    simulation.changed.send_replace(());
    answer
}

pub(crate) fn apply(store: &mut Store, Write { method, kind, name, body }: Write) -> Result<Value, Refusal> {
    match method.as_str() {
        "POST" => store.create(kind, body),
        "PATCH" => store.patch(kind, &name, body),
        "EVICT" => store.delete(kind, &name, &body["deleteOptions"]),
        _ => store.delete(kind, &name, &body),
    }
}

/// Knows the selectors `key`, `key=value` and `field=value`.
fn matches(object: &Value, query: &BTreeMap<String, String>) -> bool {
    let has_label = |term: &String| match term.split_once('=') {
        Some((key, value)) => object["metadata"]["labels"][key] == value,
        None => !object["metadata"]["labels"][term].is_null(),
    };
    let has_field = |term: &String| {
        let field = term.split_once('=').filter(|_| !term.contains("!="));
        field.is_none_or(|(path, value)| object.at(&format!("/{}", path.replace('.', "/"))) == value)
    };
    query.get("labelSelector").is_none_or(has_label) && query.get("fieldSelector").is_none_or(has_field)
}

fn watch(simulation: Simulation, kind: Kind, query: BTreeMap<String, String>) -> Body {
    let end = tokio::time::sleep(Duration::from_secs(query["timeoutSeconds"].parse().unwrap()));
    let next = (query["resourceVersion"].parse::<usize>().unwrap() + 1).saturating_sub(Store::FIRST);
    let lines = stream::unfold((simulation, query, next), move |(simulation, query, mut next)| async move {
        let mut changed = simulation.changed.subscribe();
        loop {
            let lines: String = {
                let changes = &simulation.store().changes;
                let new = changes.iter().skip(std::mem::replace(&mut next, changes.len()));
                let wanted = new.filter(|(of, change)| *of == kind && matches(&change["object"], &query));
                wanted.map(|(_, change)| format!("{change}\n")).collect()
            };
            if !lines.is_empty() {
                return Some((Ok(Frame::data(Bytes::from(lines))), (simulation, query, next)));
            }
            changed.changed().await.ok()?;
        }
    });
    StreamBody::new(lines.take_until(end).boxed())
}
