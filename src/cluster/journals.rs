//! Storing journals. Each write is a compare-and-swap, and can be repeated after a lost answer.

use super::api::{Api, Filter, Patch, Propagation};
use super::error::{ApiError, Cause};
use crate::model::journal::{Journal, Record, record_name};
use crate::model::kind::Kind;
use crate::model::marks;
use crate::model::meta::{Meta, Seen};
use crate::model::target::Workload;

pub async fn list(api: &Api) -> Result<Vec<Record>, ApiError> {
    Ok(api
        .list(Kind::ConfigMap, &Filter::labels(marks::JOURNAL))
        .await?
        .items
        .iter()
        .map(Record::of)
        .collect())
}

pub async fn read(api: &Api, workload: &Workload) -> Result<Option<Record>, ApiError> {
    Ok(api.get(Kind::ConfigMap, &record_name(&workload.target)).await?.as_ref().map(Record::of))
}

/// One workload's journal, held by the process that has its lease.
pub struct Store {
    api: Api,
    stored: Option<Seen>,
}

impl Store {
    /// `stored` is the ConfigMap that the first save replaces, if there is one.
    pub fn new(api: Api, stored: Option<Seen>) -> Self {
        Self { api, stored }
    }

    pub async fn save(&mut self, journal: &Journal) -> Result<(), ApiError> {
        let body = Record::config_map(journal);
        let written = match &self.stored {
            Some(seen) => self.api.patch(Kind::ConfigMap, &seen.name, &Patch::if_unchanged(seen, body)).await,
            None => self.api.create(Kind::ConfigMap, body).await,
        };
        match written {
            Ok(config_map) => self.stored = Some(Meta::of(&config_map).seen()),
            Err(error) => return Err(self.settle(journal, error).await),
        }
        Ok(())
    }

    pub async fn close(&mut self, journal: &Journal) -> Result<(), ApiError> {
        let Some(seen) = &self.stored else { return Ok(()) };
        match self.api.delete(Kind::ConfigMap, seen, Propagation::Background).await {
            Err(error) if error.cause != Cause::NotFound => return Err(self.settle(journal, error).await),
            _ => self.stored = None,
        }
        Ok(())
    }

    /// Finds out what a failed write left, so that the next attempt has the right precondition.
    async fn settle(&mut self, journal: &Journal, error: ApiError) -> ApiError {
        if !error.may_pass() {
            return error;
        }
        match read(&self.api, &journal.workload).await {
            Ok(None) => self.stored = None,
            Ok(Some(record)) if self.stored.as_ref() == Some(&record.seen) => {}
            Ok(Some(record)) if record.journal.as_ref().is_ok_and(|stored| stored.id == journal.id) => {
                self.stored = Some(record.seen);
            }
            Ok(Some(_)) => {
                return ApiError::new(&error.action, Cause::Other, "something else has replaced it");
            }
            Err(_) => {}
        }
        error
    }
}
