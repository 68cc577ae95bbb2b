//! The lock on a workload, and on watch mode's leadership: a Lease that its holder keeps renewing.
//!
//! Clocks are never compared. A lease is dead when it has been watched not to change for its
//! whole duration. It fences nothing, so every destructive write has preconditions of its own.

use std::sync::Arc;
use std::time::Duration;

use futures::StreamExt;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::MicroTime;
use k8s_openapi::jiff::Timestamp;
use serde_json::{Value, json};
use tokio::sync::Mutex;
use tokio::task::JoinSet;
use tokio::time::Instant;

use super::api::{Api, Filter, Patch, Propagation};
use super::error::{ApiError, Backoff, Cause};
use crate::model::json::Json;
use crate::model::kind::Kind;
use crate::model::meta::{Meta, Seen};

/// Anyone who can write a Lease could otherwise keep this tool waiting for days.
const LONGEST: Duration = Duration::from_secs(60);
const RENEWALS_PER_DURATION: u32 = 5;
const ATTEMPTS: u32 = 6;

/// A lease that was found in place.
pub struct Found {
    pub holder: String,
    pub duration: Duration,
    pub seen: Seen,
}

pub async fn find(api: &Api, name: &str) -> Result<Option<Found>, ApiError> {
    Ok(api.get(Kind::Lease, name).await?.map(|lease| Found {
        holder: lease.text("/spec/holderIdentity").unwrap_or_default(),
        duration: Duration::from_secs(lease.count("/spec/leaseDurationSeconds").unwrap_or(0)).min(LONGEST),
        seen: Meta::of(&lease).seen(),
    }))
}

impl Found {
    /// Watches the lease until its holder renews it, releases it or lets it run out.
    pub async fn is_alive(&self, api: &Api) -> Result<bool, ApiError> {
        let deadline = Instant::now() + self.duration;
        if let Ok(changes) = api.watch(Kind::Lease, &Filter::named(&self.seen.name), &self.seen.version).await
        {
            let mut changes = std::pin::pin!(changes);
            while let Ok(Some(Ok(change))) = tokio::time::timeout_at(deadline, changes.next()).await {
                if change["type"] != "BOOKMARK" {
                    return Ok(change["type"] != "DELETED");
                }
            }
        }
        // A silent or broken watch proves nothing.
        tokio::time::sleep_until(deadline).await;
        Ok(api.get(Kind::Lease, &self.seen.name).await?.is_some_and(|now| Meta::of(&now).seen() != self.seen))
    }

    /// Removes a dead lease. If that fails, the next operation takes it over.
    pub async fn sweep(&self, api: &Api) {
        let _ = api.delete(Kind::Lease, &self.seen, Propagation::Background).await;
    }
}

#[derive(Debug, thiserror::Error)]
pub enum LockError {
    #[error("{0} is working on it")]
    Held(String),
    #[error(transparent)]
    Api(#[from] ApiError),
}

pub struct Lock {
    holding: Arc<Mutex<Holding>>,
    /// Dropping it stops the renewals.
    renewer: JoinSet<()>,
}

struct Holding {
    api: Api,
    name: String,
    holder: String,
    duration: Duration,
    seen: Option<Seen>,
    renewed: Instant,
}

impl Lock {
    /// `holder` must be unique to this process. `dead` is a lease that was watched running out.
    pub async fn take(
        api: &Api,
        name: &str,
        holder: &str,
        duration: Duration,
        dead: Option<Seen>,
    ) -> Result<Self, LockError> {
        // A renewal that waited its turn behind a fleet's requests could lose the lease.
        let (api, name, holder) = (api.unqueued(), name.to_owned(), holder.to_owned());
        let mut holding = Holding { api, name, holder, duration, seen: dead, renewed: Instant::now() };
        let mut backoff = Backoff::default();
        loop {
            match holding.renew().await {
                Ok(()) => break,
                Err(LockError::Api(error)) if error.may_pass() && backoff.failures() < ATTEMPTS => {
                    tokio::time::sleep(backoff.after(&error)).await;
                }
                Err(error) => return Err(error),
            }
        }
        let holding = Arc::new(Mutex::new(holding));
        let shared = Arc::clone(&holding);
        let mut renewer = JoinSet::new();
        renewer.spawn(async move {
            loop {
                tokio::time::sleep(duration / RENEWALS_PER_DURATION).await;
                // A failure shows when `check` finds the lease stale.
                let _ = shared.lock().await.renew().await;
            }
        });
        Ok(Self { holding, renewer })
    }

    /// Call before a write: a laptop that slept may have lost the lease.
    pub async fn check(&self) -> Result<(), LockError> {
        let mut holding = self.holding.lock().await;
        if holding.renewed.elapsed() < holding.duration / 2 { Ok(()) } else { holding.renew().await }
    }

    pub async fn release(self) -> Result<(), ApiError> {
        let mut holding = self.holding.lock().await;
        let mut backoff = Backoff::default();
        while let Some(seen) = holding.seen.clone() {
            match holding.api.delete(Kind::Lease, &seen, Propagation::Background).await {
                Ok(_) => break,
                Err(error) if error.may_pass() && backoff.failures() < ATTEMPTS => {
                    tokio::time::sleep(backoff.after(&error)).await;
                    let found = find(&holding.api, &holding.name).await?;
                    holding.seen =
                        found.filter(|found| found.holder == holding.holder).map(|found| found.seen);
                }
                Err(error) => return Err(error),
            }
        }
        // The renewer may be queued for the mutex, and would create the lease again.
        drop(self.renewer);
        Ok(())
    }
}

impl Holding {
    async fn renew(&mut self) -> Result<(), LockError> {
        let sent = Instant::now();
        let error = match self.write().await {
            Ok(lease) => {
                (self.seen, self.renewed) = (Some(Meta::of(&lease).seen()), sent);
                return Ok(());
            }
            Err(error) if matches!(error.cause, Cause::Conflict | Cause::NotFound) => error,
            Err(error) => return Err(error.into()),
        };
        match find(&self.api, &self.name).await? {
            Some(found) if found.holder != self.holder && Some(&found.seen) != self.seen.as_ref() => {
                return Err(LockError::Held(found.holder));
            }
            // An earlier write of ours whose answer was lost, or someone deleted the lease.
            found => self.seen = found.map(|found| found.seen),
        }
        Err(error.into())
    }

    async fn write(&self) -> Result<Value, ApiError> {
        let name = &self.name;
        let body = json!({
            "metadata": {"name": name},
            "spec": {
                "holderIdentity": self.holder,
                "leaseDurationSeconds": self.duration.as_secs(),
                "renewTime": MicroTime(Timestamp::now()),
            },
        });
        match &self.seen {
            Some(seen) => self.api.patch(Kind::Lease, name, &Patch::if_unchanged(seen, body)).await,
            None => self.api.create(Kind::Lease, body).await,
        }
    }
}
