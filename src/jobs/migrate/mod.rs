//! `migrate` moves claims to new volumes by a verified copy: smaller ones, of another class, or on another
//! node.

pub(crate) mod command;
pub(crate) mod destination;
pub(crate) mod job;
mod node_advice;
mod node_search;
mod nodes;
pub(crate) mod planner;
pub(crate) mod refusals;
pub(crate) mod request;

#[cfg(test)]
mod tests;
