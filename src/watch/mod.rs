//! Watch mode: the same planners and the same executor, unattended.

pub mod settings;
