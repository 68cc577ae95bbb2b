//! This module holds what the commands share: flags, targets, exit codes, and the steps from plan to result.

pub(crate) mod args;
pub(crate) mod ask;
pub(crate) mod exit;
pub(crate) mod proposal;
pub(crate) mod select;
pub(crate) mod session;
pub(crate) mod signals;
pub(crate) mod words;
