//! Watch mode runs the same planners and the same engine as the commands, unattended.
//!
//! ```text
//! watches ──► cache ──► WorkloadView ──► agenda(view) ──► nothing due ──► report: events, status, metrics
//!                                        (no I/O) │ a task
//!                                                 ▼
//!                                        fresh WorkloadView ──► agenda again ──► plan, checks ──► execute
//! ```
//!
//! The admission webhook only turns an update into an annotation, which then takes the same path.

mod admission;
mod agenda;
mod attempt;
pub(crate) mod autogrow;
mod cache;
mod certificate;
pub(crate) mod command;
mod consent;
mod controller;
mod desired_sizes;
mod endpoints;
mod explain;
mod gitops;
mod install;
mod leader;
mod memory;
mod metrics;
mod planning;
mod problem;
mod process;
mod queue;
mod reconcile;
mod repeats;
mod report;
pub(crate) mod requested_templates;
mod run_task;
mod serve;
mod settings;
mod state;
mod status;
mod workload_view;

use std::cell::Cell;

use anyhow::Result;
use tokio_util::sync::CancellationToken;
use tracing::{info, warn};

use self::metrics::Metrics;
use self::process::Process;
use self::settings::Settings;
use crate::client::api::Api;
use crate::client::usage::UsageSource;
use crate::connect::Connection;
use crate::engine::context::actor;
use crate::text::clean::clean;
use crate::text::name::short_id;

/// Runs until `stop` is cancelled, and then until every operation has reached a safe point.
pub(crate) async fn run(connection: &Connection, settings: Settings, stop: CancellationToken) -> Result<()> {
    let (api, client, actor) = (Api::of(connection), connection.client.clone(), actor("watch"));
    let process = Process {
        usage_source: UsageSource::new(connection, settings.prometheus.clone()),
        settings,
        api,
        client,
        actor,
        metrics: Metrics::default(),
        is_ready: Cell::new(false),
        stop,
    };
    let context = connection.context.as_deref().map(clean);
    for line in process.settings.describe_scope() {
        info!(context, "{line}");
    }
    if let Some(warning) = process.settings.home_warning() {
        warn!("{warning}");
    }
    // Fail early: an API server that is unreachable at startup is more likely a wrong setting than downtime.
    process.api.minor_version().await?;
    tokio::select! {
        biased;
        failure = endpoints::serve(&process) => failure.map(|never| match never {}),
        ended = work(&process) => ended.inspect(|()| info!("Stopped")),
    }
}

async fn work(process: &Process) -> Result<()> {
    let Process { settings, stop, .. } = process;
    if settings.is_report_only {
        return controller::run(process).await;
    }
    let (home, holder) =
        (process.api.within(&settings.home()), format!("{} ({})", process.actor, short_id()));
    let become_leader = leader::become_leader(&home, settings, &holder, &process.is_ready);
    let Some(lock) = stop.run_until_cancelled(become_leader).await.transpose()? else { return Ok(()) };
    info!(holder, "Leading");
    process.metrics.leader.set(1);
    let mut working = std::pin::pin!(controller::run(process));
    let ended = tokio::select! {
        ended = &mut working => ended,
        lost = leader::leadership_lost(&lock) => {
            stop.cancel();
            working.await.and(Err(lost))
        }
    };
    if let Err(error) = lock.release().await {
        warn!(
            error = clean(&error.to_string()),
            "The leader's Lease could not be deleted, and expires by itself"
        );
    }
    ended
}
