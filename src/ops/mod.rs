//! This module holds the state machines that jobs share. Each state machine is a pure function from the
//! cluster state and the journal to the next step.
//!
//! A first run and a resumed run use the same code, because this module keeps no state.

pub(crate) mod attributes_class;
pub(crate) mod drift;
mod grow;
pub(crate) mod grow_detached;
mod growth;
pub(crate) mod hold;
pub(crate) mod next_step;
pub(crate) mod pause;
pub(crate) mod pod_stop_blockers;
pub(crate) mod reconnect;
pub(crate) mod recreate_set;
pub(crate) mod replace;
pub(crate) mod sizes;
pub(crate) mod snapshot;
pub(crate) mod snapshot_goal;
pub(crate) mod turn;
pub(crate) mod wake;
