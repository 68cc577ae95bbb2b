//! Locks a workload, or watch mode's leadership, with a Lease that its holder keeps renewing.
//!
//! Clocks are never compared. A lease is dead when a watch has seen no change to the lease for its
//! whole duration. The holder reads its lease before every write, because no clock can tell that a
//! laptop has slept. A write can still be delayed after that read, so writes have preconditions too.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, SystemTime};

use futures::future::BoxFuture;
use futures::{FutureExt, StreamExt};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::MicroTime;
use k8s_openapi::jiff::Timestamp;
use serde_json::{Value, json};
use tokio::sync::{Mutex, SetOnce};
use tokio::task::JoinSet;
use tokio::time::Instant;

use super::api::{Api, Fence};
use super::error::{ApiError, Backoff, ErrorKind};
use super::options::{Filter, Patch, Propagation};
use crate::k8s::kind::Kind;
use crate::k8s::lease::Lease;
use crate::k8s::meta::{Meta, ObjectVersion};

/// A lease's duration is capped, or anyone who can write a Lease could keep this tool waiting for days.
const LONGEST: Duration = Duration::from_secs(60);
const RENEWALS_PER_DURATION: u32 = 5;
const ATTEMPTS: u32 = 6;

/// A Lease that already exists in the cluster.
pub(crate) struct ExistingLease {
    pub holder: String,
    pub duration: Duration,
    pub observed: ObjectVersion,
}

pub(crate) async fn find(api: &Api, name: &str) -> Result<Option<ExistingLease>, ApiError> {
    let Some(raw) = api.get(Kind::Lease, name).await? else { return Ok(None) };
    let Lease { holder, seconds, .. } = Lease::of(&raw);
    let duration = Duration::from_secs(seconds).min(LONGEST);
    Ok(Some(ExistingLease { holder, duration, observed: Meta::of(&raw).object_version() }))
}

impl ExistingLease {
    /// Watches the lease until its holder renews it, releases it or lets it run out.
    pub(crate) async fn is_alive(&self, api: &Api) -> Result<bool, ApiError> {
        let deadline = Instant::now() + self.duration;
        if let Ok(changes) =
            api.watch(Kind::Lease, &Filter::named(&self.observed.name), &self.observed.version).await
        {
            let mut changes = std::pin::pin!(changes);
            while let Ok(Some(Ok(change))) = tokio::time::timeout_at(deadline, changes.next()).await {
                if change["type"] != "BOOKMARK" {
                    return Ok(change["type"] != "DELETED");
                }
            }
        }
        // A silent or broken watch proves nothing, so the lease is read again at the deadline.
        tokio::time::sleep_until(deadline).await;
        Ok(api
            .get(Kind::Lease, &self.observed.name)
            .await?
            .is_some_and(|now| Meta::of(&now).object_version() != self.observed))
    }

    /// Waits for two renewals. The first may have been on its way when its sender was killed or suspended, but
    /// a holder sends the second only after it has heard the answer to the first.
    pub(crate) async fn has_living_holder(&mut self, api: &Api) -> Result<bool, ApiError> {
        if !self.is_alive(api).await? {
            return Ok(false);
        }
        let Some(renewed) = find(api, &self.observed.name).await? else { return Ok(false) };
        *self = renewed;
        self.is_alive(api).await
    }

    /// Removes a dead lease. If the delete fails, the next operation takes the lease over.
    pub(crate) async fn sweep(&self, api: &Api) {
        let _ = api.delete(Kind::Lease, &self.observed, Propagation::Background).await;
    }
}

#[derive(Debug, thiserror::Error)]
pub(crate) enum LockError {
    #[error("{0} is working on it")]
    Held(String),
    #[error(transparent)]
    Api(#[from] ApiError),
}

pub(crate) struct Lock {
    holding: Arc<Holding>,
    /// Dropping the task stops the renewals.
    renewer: JoinSet<()>,
}

struct Holding {
    api: Api,
    name: String,
    holder: String,
    duration: Duration,
    /// The lease as this process last wrote it. The mutex is held during each write.
    written: Mutex<Option<ObjectVersion>>,
    /// The reason why this process lost the lease. A lost lease is never taken again.
    loss: SetOnce<ApiError>,
    reads_started: AtomicU64,
    /// The number of the last read that confirmed that this process holds the lease.
    confirmed_by: Mutex<u64>,
}

impl Lock {
    /// Takes the lock. `holder` must be unique to this run. `dead` is a lease that was seen to expire.
    pub(crate) async fn take(
        api: &Api,
        name: &str,
        holder: &str,
        duration: Duration,
        dead: Option<ObjectVersion>,
    ) -> Result<Self, LockError> {
        let holding = Arc::new(Holding {
            // A renewal that queued behind the requests of many workloads could lose the lease.
            api: api.without_queue(),
            name: name.to_owned(),
            holder: holder.to_owned(),
            duration,
            written: Mutex::new(dead),
            loss: SetOnce::new(),
            reads_started: AtomicU64::new(0),
            confirmed_by: Mutex::new(0),
        });
        let mut backoff = Backoff::default();
        loop {
            match holding.acquire().await {
                Ok(()) => break,
                Err(LockError::Api(error)) if error.is_retryable() && backoff.failures() < ATTEMPTS => {
                    tokio::time::sleep(backoff.after(&error)).await;
                }
                Err(error) => return Err(error),
            }
        }
        let renewer = JoinSet::from_iter([Arc::clone(&holding).keep_renewing()]);
        Ok(Self { holding, renewer })
    }

    pub(crate) fn holder(&self) -> &str {
        &self.holding.holder
    }

    /// Returns a fence that stops every write once this lock has been lost.
    pub(crate) fn fence(&self) -> Arc<dyn Fence> {
        self.holding.clone()
    }

    /// Returns once a renewal or a write has found the lock to be lost.
    pub(crate) async fn lost(&self) -> ApiError {
        self.holding.loss.wait().await.clone()
    }

    pub(crate) async fn release(self) -> Result<(), ApiError> {
        let holding = &self.holding;
        let (_no_renewal, mut backoff) = (holding.written.lock().await, Backoff::default());
        // The renewer may be queued for the mutex, and must not write after the delete.
        drop(self.renewer);
        while !holding.loss.initialized() {
            let attempt = async {
                let own = holding.read_own().await?;
                holding.api.delete(Kind::Lease, &own, Propagation::Background).await.map(drop)
            };
            match attempt.await {
                Err(error) if error.is_retryable() && backoff.failures() < ATTEMPTS => {
                    tokio::time::sleep(backoff.after(&error)).await;
                }
                Err(error) if !error.ends_the_run() => return Err(error),
                _ => break,
            }
        }
        Ok(())
    }
}

impl Holding {
    async fn acquire(&self) -> Result<(), LockError> {
        let mut written = self.written.lock().await;
        let error = match self.write(&mut written).await {
            Err(error) if matches!(error.kind, ErrorKind::Conflict | ErrorKind::NotFound) => error,
            other => return Ok(other?),
        };
        match find(&self.api, &self.name).await? {
            Some(found) if found.holder != self.holder && Some(&found.observed) != written.as_ref() => {
                return Err(LockError::Held(found.holder));
            }
            // Either the answer to an earlier attempt was lost, or the dead lease has been removed.
            found => *written = found.map(|found| found.observed),
        }
        Err(error.into())
    }

    async fn keep_renewing(self: Arc<Self>) {
        while !self.loss.initialized() {
            tokio::time::sleep(self.duration / RENEWALS_PER_DURATION).await;
            let mut written = self.written.lock().await;
            if !self.loss.initialized()
                && let Err(error) = self.write(&mut written).await
                && !matches!(error.kind, ErrorKind::Transient)
                && let Ok(own) = self.read_own().await
            {
                *written = Some(own);
            }
        }
    }

    async fn write(&self, written: &mut Option<ObjectVersion>) -> Result<(), ApiError> {
        let lease = match written {
            Some(observed) => {
                self.api.patch(Kind::Lease, &self.name, &Patch::if_unchanged(observed, self.body())).await
            }
            None => self.api.create(Kind::Lease, self.body()).await,
        };
        *written = Some(Meta::of(&lease?).object_version());
        Ok(())
    }

    fn body(&self) -> Value {
        json!({
            "metadata": {"name": self.name},
            "spec": {
                "holderIdentity": self.holder,
                "leaseDurationSeconds": self.duration.as_secs(),
                "renewTime": MicroTime(Timestamp::now()),
            },
        })
    }

    /// Reads the lease, and records the loss if the lease is another process's or is gone.
    async fn read_own(&self) -> Result<ObjectVersion, ApiError> {
        let action = format!("keep lease/{}", self.name);
        let successor = match find(&self.api, &self.name).await? {
            Some(found) if found.holder == self.holder => return Ok(found.observed),
            Some(found) => Some(found.holder),
            None => None,
        };
        // A dry run tells whether the namespace is being deleted, and needs no right to read namespaces.
        let loss = match (successor, self.api.dry_run().create(Kind::Lease, self.body())) {
            (Some(holder), _) => {
                ApiError::new(&action, ErrorKind::TakenOver, format!("{holder} has taken over"))
            }
            (None, probe) => match probe.await {
                Err(error) if error.kind == ErrorKind::NamespaceDeleted => error,
                _ => ApiError::new(
                    &action,
                    ErrorKind::TakenOver,
                    "the Lease is gone, which means that another process has taken over",
                ),
            },
        };
        let _ = self.loss.set(loss.clone());
        Err(loss)
    }

    /// Confirms that this process holds the lease. Concurrent writes share one read, if that read began
    /// after each of the writes asked for confirmation.
    async fn confirm(&self) -> Result<(), ApiError> {
        /// The reads are limited, because a server that is always slow must not stop every write.
        const MOST_READS: u32 = 3;
        let asked_after = self.reads_started.load(Ordering::SeqCst);
        let mut confirmed_by = self.confirmed_by.lock().await;
        if let Some(loss) = self.loss.get() {
            return Err(loss.clone());
        } else if *confirmed_by > asked_after {
            return Ok(());
        }
        let number = self.reads_started.fetch_add(1, Ordering::SeqCst) + 1;
        for _ in 0..MOST_READS {
            // An answer that waited while this process was suspended says nothing about the present.
            // Only the wall clock goes on while a machine sleeps.
            let sent = SystemTime::now();
            self.read_own().await?;
            if sent.elapsed().is_ok_and(|elapsed| elapsed < self.duration / 2) {
                break;
            }
        }
        *confirmed_by = number;
        Ok(())
    }
}

impl Fence for Holding {
    fn check(&self) -> BoxFuture<'_, Result<(), ApiError>> {
        self.confirm().boxed()
    }
}
