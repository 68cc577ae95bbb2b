//! This module holds all the code that talks to the API server.

pub(crate) mod api;
mod dependents;
pub(crate) mod dry_run;
mod dry_run_answer;
mod dry_run_writes;
pub(crate) mod error;
pub(crate) mod events;
mod gate;
pub(crate) mod inventory;
pub(crate) mod journals;
pub(crate) mod lease;
pub(crate) mod lookups;
pub(crate) mod mirror;
pub(crate) mod movers;
pub(crate) mod options;
mod owned;
pub(crate) mod placement;
pub(crate) mod pod_history;
pub(crate) mod prometheus;
pub(crate) mod usage;

/// The number of requests in flight for one batch. It is enough to hide latency, and well inside one user's
/// share of the API server's priority and fairness queues.
pub(crate) const CONCURRENCY: usize = 16;
