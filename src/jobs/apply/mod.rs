//! `apply` makes the volumes and the immutable fields of StatefulSets match manifests.

pub(crate) mod claims;
pub(crate) mod command;
pub(crate) mod describe;
pub(crate) mod job;
pub(crate) mod pods;
mod renamed;
pub(crate) mod request;
pub(crate) mod stored;
