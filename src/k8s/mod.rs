//! Views of Kubernetes objects, sizes and marks. Nothing here does I/O or reads a clock.

pub(crate) mod argo;
pub(crate) mod binding;
pub(crate) mod budget;
pub(crate) mod claim;
pub(crate) mod cluster_state;
pub(crate) mod event;
pub(crate) mod flux;
pub(crate) mod grpc;
pub(crate) mod json;
pub(crate) mod kind;
mod location;
pub(crate) mod marks;
pub(crate) mod meta;
pub(crate) mod mover_status;
pub(crate) mod node;
pub(crate) mod parked;
pub(crate) mod patches;
pub(crate) mod pod;
mod pods;
pub(crate) mod quota;
pub(crate) mod set;
pub(crate) mod set_edit;
pub(crate) mod size;
pub(crate) mod skim;
pub(crate) mod snapshot;
pub(crate) mod storage;
pub(crate) mod target;
