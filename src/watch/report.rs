//! Writes watch mode's reports to events, the status annotation and the log.

use std::cell::RefCell;
use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use serde_json::Value;
use tokio::sync::Notify;
use tokio::time::Instant;
use tracing::{info, warn};

use super::memory::Memory;
use super::problem::{Problem, as_one_line};
use super::process::Process;
use super::status::Status;
use super::workload_view::WorkloadView;
use crate::client::error::{ApiError, ErrorKind};
use crate::client::events::{self, Notice};
use crate::client::options::Patch;
use crate::k8s::body::Body;
use crate::k8s::kind::Kind;
use crate::k8s::meta::Meta;
use crate::k8s::target::Workload;
use crate::plan::outcome::ClaimReport;
use crate::plan::step::Step;
use crate::steps::observer::Observer;
use crate::text::clean::clean;

/// Records an event for each problem that is new since the last reconcile.
/// If the backoff delays an event, returns the time until that event is due.
pub(crate) async fn record_events(
    process: &Process,
    view: &WorkloadView,
    problems: &[Problem],
    memory: &RefCell<Memory>,
) -> Result<Option<Duration>, ApiError> {
    let (workload, namespace) = (&view.workload, &view.workload.namespace);
    memory.borrow_mut().recorded.retain(|key| problems.iter().any(|problem| problem.key() == *key));
    let mut waits = Vec::new();
    for problem in problems.iter().filter(|problem| !memory.borrow().recorded.contains(&problem.key())) {
        let key = format!("event {:?}", problem.key());
        if let Some(wait) = memory.borrow().repeats.wait(&key, Instant::now()) {
            waits.push(wait);
            continue;
        }
        let (reason, message) = (problem.reason.clone(), as_one_line(&problem.note, namespace));
        warn!(namespace, %workload, reason, "{message}");
        if let Some(meta) = view.meta() {
            let notice = Notice { reason, message, is_warning: true, occasion: String::new() };
            let api = process.api.within(namespace);
            let recorded = events::record(&api, workload.target.kind, &meta.object_version(), &notice).await;
            memory.borrow_mut().repeats.note(&key, Instant::now());
            recorded?;
        }
        memory.borrow_mut().recorded.insert(problem.key());
    }
    Ok(waits.into_iter().min())
}

/// Updates the status annotation, and removes a size request that has been met.
/// If the backoff delays the write, returns the time until the write is due.
pub(crate) async fn write(
    process: &Process,
    view: &WorkloadView,
    status: Option<&Status>,
    fulfilled: &[&str],
    memory: &RefCell<Memory>,
) -> Result<Option<Duration>, ApiError> {
    let is_due =
        !process.settings.is_report_only && (!fulfilled.is_empty() || view.status().as_ref() != status);
    let Some(meta) = view.meta().filter(|meta| is_due && !meta.terminating) else { return Ok(None) };
    let mut body = Status::patch(status);
    for key in fulfilled {
        body.annotate(key, Value::Null);
    }
    let key = format!("annotate {body}");
    if let Some(wait) = memory.borrow().repeats.wait(&key, Instant::now()) {
        return Ok(Some(wait));
    }
    let written =
        annotate(process, &view.workload, meta, &Patch::if_unchanged(&meta.object_version(), body)).await;
    memory.borrow_mut().repeats.note(&key, Instant::now());
    match written {
        // The cache is out of date, and its next update triggers another reconcile.
        Err(error) if matches!(error.kind, ErrorKind::Conflict | ErrorKind::NotFound) => Ok(None),
        written => written.map(|()| None),
    }
}

/// Patches the workload's annotations, after a dry run for a StatefulSet. Even this patch passes through
/// other mutating webhooks, and a webhook that changes the pod template would restart the pods.
pub(crate) async fn annotate(
    process: &Process,
    workload: &Workload,
    meta: &Meta,
    patch: &Patch,
) -> Result<(), ApiError> {
    let (api, kind) = (process.api.within(&workload.namespace), workload.target.kind);
    if kind == Kind::StatefulSet {
        let answer = Meta::of(&api.dry_run().patch(kind, &meta.name, patch).await?);
        if answer.generation != meta.generation {
            // A webhook changed the generation, unless someone else has just updated the StatefulSet.
            let is_as_seen = answer.version == meta.version;
            let why =
                "admission would change its spec too, which can replace every pod. Deploy that change first";
            let cause = if is_as_seen { ErrorKind::Invalid } else { ErrorKind::Conflict };
            return Err(ApiError::new(&format!("annotate {workload}"), cause, why));
        }
    }
    api.patch(kind, &meta.name, patch).await.map(drop)
}

/// An observer that logs the progress of one run.
#[derive(Default)]
pub(crate) struct Log {
    waiting_for: Mutex<String>,
    /// Signals that the run has read the cluster for the first time, and so holds its journal.
    pub has_begun: Notify,
}

impl Observer for Log {
    fn did(&self, workload: &Workload, step: &Step) {
        info!(namespace = workload.namespace, %workload, "{}", clean(&step.to_string()));
    }

    fn waiting(&self, workload: &Workload, what: &str) {
        let mut last = self.waiting_for.lock().unwrap_or_else(PoisonError::into_inner);
        if std::mem::replace(&mut *last, what.to_owned()) != what {
            info!(namespace = workload.namespace, %workload, "Waiting for {}", clean(what));
        }
    }

    fn claims(&self, _: &Workload, _: &[ClaimReport]) {
        self.has_begun.notify_one();
    }

    fn ended(&self, _: &Workload) {}
}
