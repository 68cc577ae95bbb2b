//! Gives volumes to other claim names in one namespace, without copying.

pub(crate) mod command;
pub(crate) mod job;
mod pairs;
mod planner;
#[cfg(test)]
mod tests;
