//! Puts a workload's claims back to VolumeSnapshots, or to the volumes that an earlier restore has parked.

mod choice;
pub(crate) mod command;
mod destination;
pub(crate) mod job;
mod planner;
mod request;
#[cfg(test)]
mod tests;
