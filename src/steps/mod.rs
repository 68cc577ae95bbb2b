//! Carries out the steps that `ops` has decided on. `send` has the writes, and the other files have the steps that
//! only read.

mod begin;
mod copy;
mod evidence;
pub(crate) mod meter;
pub(crate) mod observer;
pub(crate) mod result;
pub(crate) mod send;
