//! Runs the watches and kube's controller runtime, which runs one reconcile at a time for each workload.

use std::borrow::Cow;
use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use std::convert::Infallible;
use std::rc::Rc;
use std::sync::Arc;

use anyhow::{Result, bail};
use futures::channel::mpsc;
use futures::{FutureExt, Stream, StreamExt, stream};
use kube::api::{ApiResource, DynamicObject, GroupVersionKind, ObjectMeta};
use kube::runtime::WatchStreamExt;
use kube::runtime::controller::{Action, Config, applier};
use kube::runtime::reflector::ObjectRef;
use kube::runtime::reflector::store::Writer;
use kube::runtime::watcher::{self, Event};
use serde_json::{Value, json};
use tokio::sync::{Notify, Semaphore};
use tokio::time::Instant;
use tracing::{info, warn};

use super::autogrow::pause_after_reading;
use super::cache::{WatchedKind, place};
use super::metrics::GaugeCounts;
use super::process::Process;
use super::reconcile;
use super::settings::Allowance;
use super::state::{SharedState, WorkloadState};
use crate::client::error::{ApiError, ErrorKind};
use crate::client::{CONCURRENCY, inventory};
use crate::engine::context::FOREVER;
use crate::k8s::kind::Kind;
use crate::k8s::marks;
use crate::k8s::target::Workload;
use crate::text::clean::clean;

/// The page size for lists. A whole page is held as JSON, so this size sets the peak memory use.
const PAGE: u32 = 100;

struct Controller<'a> {
    shared: SharedState<'a>,
    workload_states: RefCell<BTreeMap<Workload, Rc<WorkloadState>>>,
    keys: RefCell<Writer<Key>>,
    /// Signals that every kind has been listed.
    is_listed: Notify,
}

/// Runs until the process is told to stop and every run has reached a safe point.
pub(crate) async fn run(process: &Process) -> Result<()> {
    let mut keys = Writer::default();
    for event in [Event::Init, Event::InitDone] {
        keys.apply_watcher_event(&event);
    }
    let store = keys.as_reader();
    let (cache, workload_states, limits) = Default::default();
    let shared = SharedState { process, cache, limits, turns: Semaphore::new(CONCURRENCY) };
    let controller =
        &Controller { shared, workload_states, keys: RefCell::new(keys), is_listed: Notify::new() };
    let (queue, requests) = mpsc::unbounded();
    let reconciles = applier(
        |key: Arc<Key>, _| async move { Ok(controller.reconcile(&key).await) }.boxed_local(),
        |_, never: &Infallible, _| match *never {},
        Arc::new(()),
        store,
        requests.map(Ok::<_, Infallible>).take_until(process.stop.cancelled()),
        Config::default(),
    );
    tokio::select! {
        // The runtime's only error is a requeue timer for a workload that no longer exists.
        () = reconciles.for_each(async |_| {}) => Ok(()),
        never = controller.measure(queue.clone()) => match never {},
        never = super::gitops::report(&controller.shared) => match never {},
        failure = controller.follow(queue) => failure,
    }
}

impl Controller<'_> {
    async fn reconcile(&self, key: &Key) -> Action {
        let workload = &key.workload;
        let workload_state = self.workload_states.borrow().get(workload).cloned().unwrap_or_default();
        let again = if self.shared.cache.borrow().has(workload) {
            reconcile::reconcile(&self.shared, workload, &workload_state).await
        } else {
            None
        };
        if !self.shared.cache.borrow().has(workload) {
            self.shared.process.metrics.replace(&workload_state.counts.take(), &GaugeCounts::default());
            self.workload_states.borrow_mut().remove(workload);
            self.keys.borrow_mut().apply_watcher_event(&Event::Delete(key.clone()));
            self.shared.cache.borrow_mut().tidy();
        }
        again.map_or_else(Action::await_change, Action::requeue)
    }

    /// Reads how full the volumes are that grow by themselves, for as long as the process runs.
    async fn measure(&self, queue: mpsc::UnboundedSender<ObjectRef<Key>>) -> Infallible {
        let Process { settings, usage_source, metrics, .. } = self.shared.process;
        // No reading has failed yet, so the alert must not fire.
        metrics.usage_readable.set(1);
        if !settings.allowed.contains(&Allowance::Autogrow) {
            return std::future::pending().await;
        }
        self.is_listed.notified().await;
        let mut last_failure = None;
        loop {
            let started = Instant::now();
            let query = self.shared.cache.borrow().usage_query();
            let reading = usage_source.read(query).await;
            metrics.usage_readable.set(reading.not_read.is_none().into());
            if let Some(what) = &reading.not_read
                && reading.not_read != last_failure
            {
                warn!("Cannot read the {}", clean(what));
            }
            let concerned = self.shared.cache.borrow_mut().note_usages(&reading);
            // The send fails only when the process is stopping, which closes the queue.
            for key in concerned.into_iter().filter_map(|workload| self.wake(workload)) {
                _ = queue.unbounded_send(key);
            }
            last_failure = reading.not_read;
            tokio::time::sleep(pause_after_reading(settings.usage_interval.min(FOREVER), started.elapsed()))
                .await;
        }
    }

    /// Keeps the cache up to date. No workload is reconciled until every kind has been listed.
    async fn follow(&self, queue: mpsc::UnboundedSender<ObjectRef<Key>>) -> Result<()> {
        let kinds =
            [Kind::StatefulSet, Kind::PersistentVolumeClaim, Kind::Pod, Kind::Event].map(WatchedKind::Of);
        let originals = (!self.shared.process.settings.is_report_only).then_some(WatchedKind::Originals);
        let mut unlisted: BTreeSet<WatchedKind> =
            kinds.into_iter().chain([WatchedKind::Copies]).chain(originals).collect();
        let mut changes =
            stream::select_all(unlisted.iter().map(|watched| self.watch(*watched).boxed_local()));
        let mut listings = BTreeMap::<WatchedKind, BTreeSet<_>>::new();
        while let Some((watched, change)) = changes.next().await {
            let mut concerned = BTreeSet::new();
            match change {
                Ok(Event::Init) => drop(listings.remove(&watched)),
                Ok(Event::InitApply(object)) => {
                    let object = json!(object);
                    listings.entry(watched).or_default().insert(place(&object));
                    self.shared.cache.borrow_mut().apply(watched, object, false);
                }
                Ok(Event::InitDone) => {
                    self.shared
                        .cache
                        .borrow_mut()
                        .keep_only(watched, &listings.remove(&watched).unwrap_or_default());
                    unlisted.remove(&watched);
                    if unlisted.is_empty() {
                        concerned = self.shared.cache.borrow().workloads();
                        self.is_listed.notify_one();
                        if !self.shared.process.is_ready.replace(true) {
                            info!(workloads = concerned.len(), "Watching");
                        }
                        concerned.extend(self.workload_states.borrow().keys().cloned());
                    }
                }
                Ok(Event::Apply(object)) => concerned = self.apply(watched, json!(object), false),
                Ok(Event::Delete(object)) => concerned = self.apply(watched, json!(object), true),
                Err(error) if error.kind == ErrorKind::Forbidden && unlisted.contains(&watched) => {
                    bail!(error)
                }
                Err(error) => {
                    warn!(error = clean(&error.to_string()), "A watch has broken, and is started again")
                }
            }
            if !unlisted.is_empty() {
                continue;
            }
            for key in concerned.into_iter().filter_map(|workload| self.wake(workload)) {
                // The send fails only when the process is stopping, which closes the queue.
                let _ = queue.unbounded_send(key);
            }
        }
        bail!("the watches have ended")
    }

    fn apply(&self, watched: WatchedKind, object: Value, is_gone: bool) -> BTreeSet<Workload> {
        let mut cache = self.shared.cache.borrow_mut();
        let before = cache.concerned(watched, &object);
        cache.apply(watched, object.clone(), is_gone);
        before.into_iter().chain(cache.concerned(watched, &object)).collect()
    }

    fn wake(&self, workload: Workload) -> Option<ObjectRef<Key>> {
        let (mut workload_states, key) = (self.workload_states.borrow_mut(), Key::new(workload));
        let is_in_scope =
            self.shared.process.settings.namespace.iter().all(|only| *only == key.workload.namespace);
        match workload_states.get(&key.workload) {
            Some(workload_state) => workload_state.changed.notify_one(),
            None if is_in_scope && self.shared.cache.borrow().has(&key.workload) => {
                workload_states.insert(key.workload.clone(), Rc::default());
                self.keys.borrow_mut().apply_watcher_event(&Event::Apply(key.clone()));
            }
            None => return None,
        }
        Some(ObjectRef::from_obj(&key))
    }

    fn watch(
        &self,
        watched: WatchedKind,
    ) -> impl Stream<Item = (WatchedKind, Result<Event<DynamicObject>, ApiError>)> + use<> {
        let Process { client, settings, .. } = self.shared.process;
        let mut config = watcher::Config::default().page_size(PAGE);
        let (kind, namespace) = match watched {
            WatchedKind::Of(kind) => (kind, settings.namespace.clone()),
            WatchedKind::Copies => (Kind::ConfigMap, settings.namespace.clone()),
            WatchedKind::Originals => (Kind::ConfigMap, Some(settings.home())),
        };
        match watched {
            WatchedKind::Of(Kind::Event) => config.field_selector = inventory::warnings().fields,
            WatchedKind::Of(_) => {}
            WatchedKind::Copies => config = config.labels(marks::JOURNAL),
            WatchedKind::Originals => config = config.labels(marks::ORIGINAL),
        }
        let type_of = GroupVersionKind::gvk(kind.group(), "v1", kind.name());
        let resource = ApiResource::from_gvk_with_plural(&type_of, kind.plural());
        let api = match namespace {
            Some(namespace) => kube::Api::namespaced_with(client.clone(), &namespace, &resource),
            None => kube::Api::all_with(client.clone(), &resource),
        };
        let changes = watcher::watcher(api, config).default_backoff();
        changes.map(move |change| (watched, change.map_err(|error| explain(kind, &error))))
    }
}

fn explain(kind: Kind, error: &watcher::Error) -> ApiError {
    use watcher::Error::{InitialListFailed, NoResourceVersion, WatchError, WatchFailed, WatchStartFailed};
    let action = format!("watch {}", kind.plural());
    match error {
        InitialListFailed(cause) | WatchStartFailed(cause) | WatchFailed(cause) => {
            ApiError::from_kube(&action, cause)
        }
        WatchError(status) => ApiError::from_status(&action, status),
        NoResourceVersion => ApiError::new(&action, ErrorKind::Other, error.to_string()),
    }
}

/// A workload in the form that kube's runtime schedules.
/// The StatefulSet cannot be the key, because it is deleted exactly when its journal must be resumed.
#[derive(Clone)]
struct Key {
    workload: Workload,
    meta: ObjectMeta,
}

impl Key {
    fn new(workload: Workload) -> Self {
        let (name, namespace) = (Some(workload.to_string()), Some(workload.namespace.clone()));
        Self { workload, meta: ObjectMeta { name, namespace, ..ObjectMeta::default() } }
    }
}

impl kube::Resource for Key {
    type DynamicType = ();
    type Scope = kube::core::NamespaceResourceScope;

    fn kind((): &()) -> Cow<'_, str> {
        "Workload".into()
    }

    fn group((): &()) -> Cow<'_, str> {
        "kubectl-volume.io".into()
    }

    fn version((): &()) -> Cow<'_, str> {
        "v1".into()
    }

    fn plural((): &()) -> Cow<'_, str> {
        "workloads".into()
    }

    fn meta(&self) -> &ObjectMeta {
        &self.meta
    }

    fn meta_mut(&mut self) -> &mut ObjectMeta {
        &mut self.meta
    }
}
