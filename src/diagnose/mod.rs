//! What is wrong with a claim, a pod or a StatefulSet. Nothing here does I/O or reads a clock.

pub(crate) mod claim_edit;
pub(crate) mod deleted_claim;
pub(crate) mod drivers;
pub(crate) mod expandability;
pub(crate) mod expansion;
pub(crate) mod full_disk;
pub(crate) mod modification;
pub(crate) mod pending;
pub(crate) mod reconnect;
pub(crate) mod restart;
pub(crate) mod unbound;
