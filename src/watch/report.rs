//! Where watch mode's words go: events, the status annotation and the log.

use std::cell::RefCell;
use std::sync::{Mutex, PoisonError};

use serde_json::Value;
use tracing::{info, warn};

use super::Process;
use super::memory::Memory;
use super::problem::{Problem, in_a_line};
use super::scene::Scene;
use super::status::Status;
use crate::cluster::api::Patch;
use crate::cluster::error::{ApiError, Cause};
use crate::cluster::events::{self, Notice};
use crate::execute::Observer;
use crate::execute::outcome::ClaimReport;
use crate::execute::step::Step;
use crate::model::kind::Kind;
use crate::model::meta::Meta;
use crate::model::target::Workload;
use crate::model::{json, marks};
use crate::render::page::clean;

/// Records the problems that are new since the last pass.
pub async fn tell(
    process: &Process,
    scene: &Scene,
    problems: &[Problem],
    memory: &RefCell<Memory>,
) -> Result<(), ApiError> {
    let (workload, namespace) = (&scene.workload, &scene.workload.namespace);
    memory.borrow_mut().told.retain(|key| problems.iter().any(|problem| problem.key() == *key));
    for problem in problems.iter().filter(|problem| !memory.borrow().told.contains(&problem.key())) {
        let (reason, message) = (problem.reason.clone(), in_a_line(&problem.note, namespace));
        warn!(namespace, %workload, reason, "{message}");
        if let Some(meta) = scene.meta() {
            let notice = Notice { reason, message, is_warning: true, occasion: String::new() };
            events::record(&process.api.within(namespace), workload.target.kind, &meta.seen(), &notice)
                .await?;
        }
        memory.borrow_mut().told.insert(problem.key());
    }
    Ok(())
}

/// Brings the status up to date, and takes off a wish that has been met.
pub async fn write(
    process: &Process,
    scene: &Scene,
    status: Option<&Status>,
    is_wish_met: bool,
) -> Result<(), ApiError> {
    let is_due = !process.settings.is_report_only && (is_wish_met || scene.status().as_ref() != status);
    let Some(meta) = scene.meta().filter(|meta| is_due && !meta.terminating) else { return Ok(()) };
    let mut body = Status::patch(status);
    if is_wish_met {
        json::put(&mut body, &["metadata", "annotations", marks::WISH], Value::Null);
    }
    match annotate(process, &scene.workload, meta, &Patch::if_unchanged(&meta.seen(), body)).await {
        // The cache is behind, and catching up brings another pass.
        Err(error) if matches!(error.cause, Cause::Conflict | Cause::NotFound) => Ok(()),
        written => written,
    }
}

/// Even an annotation passes through others' webhooks, and one that changes a set's pod template restarts its pods.
pub async fn annotate(
    process: &Process,
    workload: &Workload,
    meta: &Meta,
    patch: &Patch,
) -> Result<(), ApiError> {
    let (api, kind) = (process.api.within(&workload.namespace), workload.target.kind);
    if kind == Kind::StatefulSet {
        let rehearsed = Meta::of(&api.rehearsing().patch(kind, &meta.name, patch).await?);
        if rehearsed.generation != meta.generation {
            // Unless someone else has just changed it.
            let is_as_seen = rehearsed.version == meta.version;
            let why =
                "admission would change its spec too, which can replace every pod. Deploy that change first";
            let cause = if is_as_seen { Cause::Invalid } else { Cause::Conflict };
            return Err(ApiError::new(&format!("annotate {workload}"), cause, why));
        }
    }
    api.patch(kind, &meta.name, patch).await.map(drop)
}

/// The progress of one run.
#[derive(Default)]
pub struct Log {
    waiting_for: Mutex<String>,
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

    fn claims(&self, _: &Workload, _: &[ClaimReport]) {}

    fn ended(&self, _: &Workload) {}
}
