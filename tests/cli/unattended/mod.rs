//! What lets the tool act with nobody at the keyboard: growth by usage, snapshots, and approved plans.

mod alerts;
mod approve;
mod by_usage;
mod crashes;
mod hosted_prometheus;
mod old_figures;
pub mod prometheus;
mod snapshots;
