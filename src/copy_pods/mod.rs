//! Copies one claim to another in pods that run the mover. `docs/mover.md` describes what runs.
//!
//! Nothing here does I/O or reads a clock. A pod is told to begin the last pass by an annotation, and answers
//! through its readiness and its termination message.

mod copy;
mod facts;
mod identity;
mod objects;
mod progress;
mod report;
mod role;
mod step;

#[cfg(test)]
mod tests;

pub(crate) use self::objects::tolerations;
pub(crate) use copy::{Pass, VolumeCopy, is_mover, may_write};
pub(crate) use identity::with_each_rights;
pub(crate) use progress::CopyProgress;
pub(crate) use step::{CopyStep, TargetVerdict};
