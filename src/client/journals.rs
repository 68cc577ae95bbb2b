//! Stores journals. Each write is a compare-and-swap, and can be repeated after a lost answer.
//! A process never overwrites or deletes a journal that another process has written since.

use std::sync::Arc;

use serde_json::Value;

use super::api::{Api, Fence};
use super::error::{ApiError, ErrorKind};
use super::options::{Filter, Patch, Propagation};
use crate::journal::Journal;
use crate::journal::original::Original;
use crate::journal::record::{Record, record_name};
use crate::k8s::body::Body;
use crate::k8s::kind::Kind;
use crate::k8s::marks;
use crate::k8s::meta::{Meta, ObjectVersion};
use crate::k8s::target::Workload;

pub(crate) async fn list(api: &Api) -> Result<Vec<Record>, ApiError> {
    Ok(api
        .list(Kind::ConfigMap, &Filter::labels(marks::JOURNAL))
        .await?
        .items
        .iter()
        .map(Record::of)
        .collect())
}

pub(crate) async fn read(api: &Api, workload: &Workload) -> Result<Option<Record>, ApiError> {
    Ok(api.get(Kind::ConfigMap, &record_name(&workload.target)).await?.as_ref().map(Record::of))
}

/// Reads the original of a workload's journal from `home`, which is watch mode's own namespace.
pub(crate) async fn read_original(home: &Api, workload: &Workload) -> Result<Option<Original>, ApiError> {
    Ok(home.get(Kind::ConfigMap, &Original::name(workload)).await?.as_ref().map(Original::of))
}

/// The storage of one workload's journal, used by the process that holds the workload's Lease.
pub(crate) struct JournalStore {
    beside: Slot,
    home: Option<Slot>,
}

impl JournalStore {
    pub(crate) fn new(beside: Slot, home: Option<Slot>) -> Self {
        Self { beside, home }
    }

    /// Saves the journal. The original is written first and removed last, so a crash never leaves only
    /// the copy.
    pub(crate) async fn save(&mut self, journal: &Journal) -> Result<(), ApiError> {
        if let Some(home) = &mut self.home {
            home.save(Original::config_map(journal, self.beside.stored.as_ref()), &journal.writer).await?;
        }
        self.beside.save(Record::config_map(journal), &journal.writer).await
    }

    /// Returns whether this call removed the journal, which another process may have done first.
    pub(crate) async fn close(&mut self, journal: &Journal) -> Result<bool, ApiError> {
        let was_removed = self.beside.clear(&journal.writer).await?;
        if let Some(home) = &mut self.home {
            home.clear(&journal.writer).await?;
        }
        Ok(was_removed)
    }
}

/// One ConfigMap that holds a journal.
#[derive(Clone)]
pub(crate) struct Slot {
    api: Api,
    stored: Option<ObjectVersion>,
}

impl Slot {
    /// `stored` is the ConfigMap that the first save replaces, if there is one.
    pub(crate) fn new(api: Api, stored: Option<ObjectVersion>) -> Self {
        Self { api, stored }
    }

    pub(crate) fn fenced(&self, fence: Arc<dyn Fence>) -> Self {
        Self::new(self.api.fenced(fence), self.stored.clone())
    }

    async fn save(&mut self, body: Value, writer: &str) -> Result<(), ApiError> {
        let name = body.object_name().unwrap_or_default();
        let written = match &self.stored {
            Some(observed) => {
                self.api.patch(Kind::ConfigMap, &name, &Patch::if_unchanged(observed, body)).await
            }
            None => self.api.create(Kind::ConfigMap, body).await,
        };
        match written {
            Ok(config_map) => self.stored = Some(Meta::of(&config_map).object_version()),
            Err(error) => return Err(self.settle(&name, writer, error).await),
        }
        Ok(())
    }

    async fn clear(&mut self, writer: &str) -> Result<bool, ApiError> {
        let Some(observed) = self.stored.clone() else { return Ok(false) };
        match self.api.delete(Kind::ConfigMap, &observed, Propagation::Background).await {
            Err(error) if error.kind != ErrorKind::NotFound => {
                Err(self.settle(&observed.name, writer, error).await)
            }
            deleted => {
                self.stored = None;
                Ok(deleted.is_ok())
            }
        }
    }

    /// Finds out what a failed write left, so that the next attempt has the right precondition.
    async fn settle(&mut self, name: &str, writer: &str, error: ApiError) -> ApiError {
        if !error.is_retryable() {
            return error;
        }
        let Ok(found) = self.api.get(Kind::ConfigMap, name).await else { return error };
        let observed = found.as_ref().map(|config_map| Meta::of(config_map).object_version());
        if observed != self.stored
            && found.is_some_and(|config_map| !Record::is_written_by(&config_map, writer))
        {
            return ApiError::new(
                &error.action,
                ErrorKind::TakenOver,
                "another process has taken over its journal",
            );
        }
        self.stored = observed;
        error
    }
}
