//! The engine is the path that every job takes, on the command line and in watch mode.
//!
//! ```text
//! request ► prepare: gather, plan, dry run, check ► approval ► execution: lock, then the run loop
//! ```

pub(crate) mod context;
mod downtime;
pub(crate) mod dry_run_findings;
pub(crate) mod execution;
pub(crate) mod limits;
pub(crate) mod prepare;
mod prune;
mod repeats;
pub(crate) mod resume;
mod run;
pub(crate) mod turns;
pub(crate) mod unfinished;
