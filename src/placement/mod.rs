//! Where a pod and its volumes fit. Nothing here does I/O or reads a clock.

pub(crate) mod facts;
pub(crate) mod fit;
pub(crate) mod neighbours;
mod pods;
