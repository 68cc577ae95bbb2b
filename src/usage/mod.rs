//! How full a volume is. Nothing here does I/O or reads a clock.

pub(crate) mod space;
pub(crate) mod space_history;
