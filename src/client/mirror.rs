//! Keeps the cluster state current with watches. Every operation in a namespace shares one mirror.
//!
//! kube's watcher hides which resource version a watch has reached. The mirror tracks that version, so that
//! a decision is never made on a cluster state that lacks the last write.

use std::collections::{HashMap, HashSet};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use futures::{StreamExt, future};
use serde_json::Value;
use tokio::sync::{Notify, watch};
use tokio::task::JoinSet;

use super::api::Api;
use super::error::{ApiError, Backoff, ErrorKind};
use super::inventory::{self, ESSENTIAL};
use super::options::Filter;
use crate::k8s::body::Body;
use crate::k8s::cluster_state::ClusterState;
use crate::k8s::kind::Kind;
use crate::k8s::set::Set;

/// A watch delivers a write within milliseconds. A watch that delivers nothing for this long counts as dead.
const LAG: Duration = Duration::from_secs(3);
/// The server sends a bookmark every minute, so a longer silence is a dead connection.
const SILENCE: Duration = Duration::from_secs(90);

/// The scope of one watch: every object of a kind, or one object of a cluster-scoped kind.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
struct WatchScope {
    kind: Kind,
    name: Option<String>,
}

impl WatchScope {
    fn of(kind: Kind, name: &str) -> Self {
        Self { kind, name: (!kind.is_namespaced() && !name.is_empty()).then(|| name.to_owned()) }
    }
}

#[derive(Default)]
pub(crate) struct MirrorState {
    pub cluster: ClusterState,
    positions: HashMap<WatchScope, Position>,
}

#[derive(Clone, Copy, Default)]
struct Position {
    /// Resource versions of one kind are increasing integers on every conformant server.
    version: u64,
    /// The last relist request that was served.
    relist: u64,
}

pub(crate) struct Mirror {
    api: Api,
    view: watch::Sender<MirrorState>,
    watches: Mutex<HashMap<WatchScope, Handle>>,
    tried: tokio::sync::Mutex<HashSet<WatchScope>>,
}

struct Handle {
    relist: Arc<Relist>,
    /// Dropping the task ends the watch.
    _task: JoinSet<()>,
}

#[derive(Default)]
struct Relist {
    asked: Mutex<u64>,
    signal: Notify,
}

impl Relist {
    fn count(&self, more: u64) -> u64 {
        let mut asked = self.asked.lock().unwrap_or_else(PoisonError::into_inner);
        *asked += more;
        *asked
    }
}

impl Mirror {
    fn empty(api: &Api) -> Self {
        let view = watch::Sender::new(MirrorState {
            cluster: ClusterState::new(api.namespace()),
            ..MirrorState::default()
        });
        Self { api: api.clone(), view, watches: Mutex::default(), tried: Default::default() }
    }

    /// Starts a mirror of one cluster-scoped object.
    pub(crate) async fn of_one(api: &Api, kind: Kind, name: &str) -> Result<Self, ApiError> {
        let mirror = Self::empty(api);
        mirror.follow(WatchScope::of(kind, name), Filter::named(name)).await?;
        Ok(mirror)
    }

    pub(crate) async fn start(api: &Api) -> Result<Self, ApiError> {
        let mirror = Self::empty(api);
        let whole = |kind| WatchScope { kind, name: None };
        future::try_join(
            future::try_join_all(ESSENTIAL.map(|kind| mirror.follow(whole(kind), Filter::default()))),
            async { inventory::if_allowed(mirror.follow(whole(Kind::Event), inventory::warnings()).await) },
        )
        .await?;
        Ok(mirror)
    }

    pub(crate) fn subscribe(&self) -> watch::Receiver<MirrorState> {
        self.view.subscribe()
    }

    /// Starts to mirror `objects` too, as far as the user may read them. Returns whether any object was new.
    pub(crate) async fn include(&self, objects: Vec<(Kind, String)>) -> Result<bool, ApiError> {
        // The mutex is held throughout, so that no other run treats a scope as mirrored before it is listed.
        let mut tried = self.tried.lock().await;
        let before = tried.len();
        for source in objects.into_iter().map(|(kind, name)| WatchScope::of(kind, &name)) {
            if !tried.contains(&source) {
                let filter = source.name.as_deref().map_or_else(Filter::default, Filter::named);
                if inventory::if_allowed(self.follow(source.clone(), filter).await)?.is_none() {
                    self.view.send_modify(|state| _ = state.cluster.unreadable.insert(source.kind));
                }
                tried.insert(source);
            }
        }
        Ok(tried.len() > before)
    }

    async fn follow(&self, source: WatchScope, filter: Filter) -> Result<(), ApiError> {
        let relist = Arc::new(Relist::default());
        let (api, view) = (self.api.clone(), self.view.clone());
        let watcher = Watcher { api, view, source: source.clone(), filter, relist: Arc::clone(&relist) };
        let version = watcher.list().await?;
        let handle = Handle { relist, _task: JoinSet::from_iter([watcher.run(version)]) };
        self.watches.lock().unwrap_or_else(PoisonError::into_inner).insert(source, handle);
        Ok(())
    }

    /// Returns whether every object of the kind is mirrored, which needs the right to list the kind.
    pub(crate) fn has_all(&self, kind: Kind) -> bool {
        self.view.borrow().positions.contains_key(&WatchScope { kind, name: None })
    }

    /// Returns the resource version that the watch of a whole kind has reached.
    pub(crate) fn version_of(&self, kind: Kind) -> String {
        let position = self.view.borrow().positions.get(&WatchScope { kind, name: None }).copied();
        position.unwrap_or_default().version.to_string()
    }

    /// Returns the scope of the watch that delivers this object.
    fn source(&self, kind: Kind, name: &str) -> WatchScope {
        if self.has_all(kind) { WatchScope { kind, name: None } } else { WatchScope::of(kind, name) }
    }

    /// Waits until the cluster state has the write that returned `object`, or a later version.
    pub(crate) async fn catch_up(&self, kind: Kind, name: &str, object: &Value) -> Result<(), ApiError> {
        let source = self.source(kind, name);
        let Some(version) = version_of(object) else { return self.refresh(kind, name).await };
        let position = || self.view.borrow().positions.get(&source).map(|position| position.version);
        loop {
            let before = position();
            if self.reaches(&source, LAG, |position| position.version >= version).await {
                return Ok(());
            }
            // A watch that is only behind is left alone, since a list would load a busy server further.
            if position() <= before {
                return self.refresh(kind, name).await;
            }
        }
    }

    /// Lists the watch's objects again, which shows the result of a write whose outcome is unknown.
    pub(crate) async fn refresh(&self, kind: Kind, name: &str) -> Result<(), ApiError> {
        let source = self.source(kind, name);
        let relist = self
            .watches
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
            .get(&source)
            .map(|f| f.relist.clone());
        let Some(relist) = relist else { return Ok(()) };
        let ticket = relist.count(1);
        relist.signal.notify_one();
        if self.reaches(&source, LAG * 3, |position| position.relist >= ticket).await {
            Ok(())
        } else {
            Err(ApiError::new(&format!("list {}", kind.plural()), ErrorKind::Transient, "no answer"))
        }
    }

    /// Returns whether the watch reaches `goal` within `limit`. A scope that is not mirrored does so at once.
    async fn reaches(&self, source: &WatchScope, limit: Duration, goal: impl Fn(&Position) -> bool) -> bool {
        let mut view = self.subscribe();
        let reached = view.wait_for(|view| view.positions.get(source).is_none_or(&goal));
        matches!(tokio::time::timeout(limit, reached).await, Ok(Ok(_)))
    }
}

struct Watcher {
    api: Api,
    view: watch::Sender<MirrorState>,
    source: WatchScope,
    filter: Filter,
    relist: Arc<Relist>,
}

impl Watcher {
    async fn run(self, mut version: String) {
        let mut backoff = Backoff::default();
        loop {
            let failure = tokio::select! {
                failure = self.watch(&mut version, &mut backoff) => Some(failure),
                () = self.relist.signal.notified() => None,
            };
            if let Some(error) = failure {
                let _ = tokio::time::timeout(backoff.after(&error), self.relist.signal.notified()).await;
            }
            version = loop {
                match self.list().await {
                    Ok(version) => break version,
                    Err(error) => tokio::time::sleep(backoff.after(&error)).await,
                }
            };
        }
    }

    async fn list(&self) -> Result<String, ApiError> {
        let relist = self.relist.count(0);
        let listing = self.api.list(self.source.kind, &self.filter).await?;
        self.view.send_modify(|view| {
            view.cluster.remove(self.source.kind, self.source.name.as_deref());
            view.cluster.extend(self.source.kind, listing.items);
            let version = listing.version.parse().unwrap_or(0);
            view.positions.insert(self.source.clone(), Position { version, relist });
        });
        Ok(listing.version)
    }

    /// Watches, and restarts the watch from its last version, until only a new list can help.
    async fn watch(&self, version: &mut String, backoff: &mut Backoff) -> ApiError {
        loop {
            let started = tokio::time::Instant::now();
            let mut changes = match self.api.watch(self.source.kind, &self.filter, version).await {
                Ok(changes) => Box::pin(changes),
                Err(error) => return error,
            };
            while let Ok(Some(change)) = tokio::time::timeout(SILENCE, changes.next()).await {
                match change {
                    Ok(change) => *version = self.apply(change).unwrap_or_else(|| version.clone()),
                    Err(error) => return error,
                }
                *backoff = Backoff::default();
            }
            if started.elapsed() < LAG {
                return ApiError::new("watch", ErrorKind::Transient, "the server ended the watch at once");
            }
        }
    }

    fn apply(&self, mut change: Value) -> Option<String> {
        let object = change.get_mut("object")?.take();
        let (kind, name) = (self.source.kind, object.object_name().unwrap_or_default());
        let version = object.resource_version();
        self.view.send_modify(|view| {
            view.positions.entry(self.source.clone()).or_default().version = version_of(&object).unwrap_or(0);
            match change["type"].as_str() {
                Some("ADDED" | "MODIFIED") => view.cluster.insert(kind, object),
                Some("DELETED") => {
                    view.cluster.remove(kind, Some(&name));
                    if kind == Kind::StatefulSet {
                        view.cluster.departed.insert(name, Set::of(object));
                    }
                }
                _ => {}
            }
        });
        version
    }
}

fn version_of(object: &Value) -> Option<u64> {
    object.resource_version()?.parse().ok()
}
