//! Watch mode: the same planners and the same executor, unattended.

pub mod certificate;
pub mod install;
pub mod serve;
pub mod settings;
