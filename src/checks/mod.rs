//! Checks a plan before its first write. Like planning, the checks are pure functions.
//!
//! A check asks for lookups as it runs. `preflight::check` returns the missing lookups to its caller,
//! which reads the results and calls again, so nothing is read that no check uses.

mod capacity;
mod deleted_claims;
mod drivers;
mod growth;
mod input;
mod limits;
pub(crate) mod lookups;
pub(crate) mod managers;
pub(crate) mod new_classes;
mod permissions;
pub(crate) mod preflight;
mod quota;
pub(crate) mod reconnect;
mod restarts;
pub(crate) mod rights;
pub(crate) mod snapshots;
mod storage;
pub(crate) mod stored;
mod together;

#[cfg(test)]
mod tests;
