//! How full a volume is. Nothing here does I/O or reads a clock.

pub(crate) mod crash_log;
pub(crate) mod prometheus;
pub(crate) mod series;
pub(crate) mod space;
