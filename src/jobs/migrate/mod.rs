//! `migrate` moves claims to new volumes by a verified copy: smaller ones, of another class, or on another
//! node.

pub(crate) mod command;
pub(crate) mod destination;
pub(crate) mod job;
pub(crate) mod mover_args;
mod node_advice;
mod node_search;
mod nodes;
pub(crate) mod planner;
pub(crate) mod refusals;
pub(crate) mod request;
mod retired;
mod room;

#[cfg(test)]
mod tests;
