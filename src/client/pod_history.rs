//! Tracks every pod that a namespace has had since a plan was made, including pods that are deleted since.
//!
//! A list cannot show a pod that wrote to a volume and was deleted. A watch from the plan's resource
//! version can, for as long as the API server remembers that version.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use futures::TryStreamExt;
use tokio::task::JoinSet;
use tokio::time::Instant;

use super::api::Api;
use super::error::{ApiError, Backoff, ErrorKind};
use super::options::Filter;
use crate::k8s::json::Json;
use crate::k8s::kind::Kind;
use crate::k8s::pod::Pod;
use crate::placement::facts::PastPods;

/// A one-second watch that has not ended after this long has lost its connection.
const CATCH_UP_LIMIT: Duration = Duration::from_secs(30);

pub(crate) struct PodHistory {
    watcher: Arc<PodWatcher>,
    /// Dropping the task ends the watch.
    _task: JoinSet<()>,
}

struct PodWatcher {
    api: Api,
    state: Mutex<History>,
}

struct History {
    /// The resource version that the watch has reached, or `None` once a part of the history is missing.
    version: Option<u64>,
    pods: PastPods,
}

impl PodHistory {
    /// Starts to watch the pods now, so that the resource version does not expire while the prompt is open.
    pub(crate) fn start(api: &Api, since: &str) -> Self {
        let version = since.parse().ok().filter(|version| *version > 0);
        let state = Mutex::new(History { version, pods: PastPods::default() });
        let watcher = Arc::new(PodWatcher { api: api.clone(), state });
        Self { _task: JoinSet::from_iter([Arc::clone(&watcher).keep_watching()]), watcher }
    }

    /// Returns the pods seen up to now. Only the end of a watch proves that the server has sent everything.
    pub(crate) async fn read(&self) -> Result<PastPods, ApiError> {
        let silent =
            |_| ApiError::new("watch pods", ErrorKind::Transient, "the server did not end the watch");
        tokio::time::timeout(CATCH_UP_LIMIT, self.watcher.watch(Some(1))).await.map_err(silent)??;
        let state = self.watcher.state();
        Ok(PastPods { is_complete: state.version.is_some(), ..state.pods.clone() })
    }

    /// Returns the pods seen until the write of a pod that returned this resource version.
    pub(crate) async fn read_until(&self, version: &str) -> PastPods {
        let (wanted, start) = (version.parse().unwrap_or(u64::MAX), Instant::now());
        while self.watcher.state().version.is_some_and(|reached| reached < wanted)
            && start.elapsed() < CATCH_UP_LIMIT
        {
            tokio::time::sleep(Duration::from_millis(5)).await;
        }
        let state = self.watcher.state();
        PastPods { is_complete: state.version >= Some(wanted), ..state.pods.clone() }
    }
}

impl PodWatcher {
    fn state(&self) -> MutexGuard<'_, History> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    async fn keep_watching(self: Arc<Self>) {
        let mut backoff = Backoff::default();
        while self.state().version.is_some() {
            // The error is ignored here, because `read` reports a failure that lasts.
            let _ = self.watch(None).await;
            tokio::time::sleep(backoff.next_pause()).await;
        }
    }

    async fn watch(&self, watch_seconds: Option<u32>) -> Result<(), ApiError> {
        let Some(version) = self.state().version else { return Ok(()) };
        let filter = Filter { watch_seconds, ..Filter::default() };
        let watch = async {
            let mut changes = Box::pin(self.api.watch(Kind::Pod, &filter, &version.to_string()).await?);
            while let Some(change) = changes.try_next().await? {
                let (pod, mut state) = (Pod::of(change.at("/object")), self.state());
                state.version = state.version.map(|known| known.max(pod.meta.version.parse().unwrap_or(0)));
                if !pod.claims.is_empty() {
                    state.pods.note(pod);
                }
            }
            Ok(())
        };
        watch.await.or_else(|error: ApiError| {
            if error.kind == ErrorKind::Transient {
                return Err(error);
            }
            self.state().version = None;
            Ok(())
        })
    }
}
