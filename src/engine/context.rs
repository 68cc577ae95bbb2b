//! Defines the context that the command line or watch mode gives to a run.

use std::collections::BTreeMap;
use std::time::Duration;

use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use crate::client::api::Api;
use crate::client::journals::Slot;
use crate::k8s::meta::ObjectVersion;
use crate::k8s::target::Workload;
use crate::plan::job::Jobs;
use crate::steps::observer::Observer;

/// This duration stands for no deadline, and is small enough not to overflow an `Instant`.
pub(crate) const FOREVER: Duration = Duration::from_secs(365 * 24 * 60 * 60);

pub(crate) struct RunContext<'a> {
    pub api: Api,
    pub jobs: Jobs,
    pub observer: &'a dyn Observer,
    /// Cancelling this token asks the run to stop at the next safe point.
    pub interrupt: CancellationToken,
    pub deadline: Instant,
    /// The name of whoever runs the operation, as written in journals and Leases.
    pub actor: String,
    pub lease_duration: Duration,
    /// The Leases that this process has watched expire.
    pub dead_leases: BTreeMap<Workload, ObjectVersion>,
    /// The place where watch mode, which runs one plan at a time, keeps the original of its journal.
    pub home: Option<Slot>,
}

/// Returns a name for [`RunContext::actor`].
pub(crate) fn actor(who: &str) -> String {
    format!("{who}@{}", whoami::fallible::hostname().unwrap_or_default())
}
