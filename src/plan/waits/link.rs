//! One step of a walk.

use k8s_openapi::jiff::{SignedDuration, Timestamp};

use crate::k8s::claim::Claim;
use crate::k8s::cluster_state::ClusterState;
use crate::k8s::pod::Pod;
use crate::text::note::Note;

/// What something waits for. Each leads only to those below it, so a walk always ends.
pub(super) enum Obstacle<'a> {
    /// A claim that is missing, Terminating or unbound.
    Claim(&'a str),
    /// Another pod, which has a volume that only one node or one pod can have.
    Holder(&'a Pod, &'a Claim),
    StoppingPod(&'a Pod),
    /// A node that is not Ready, and so cannot confirm that it has let go of a volume.
    SilentNode(&'a str),
}

pub(super) enum Link<'a> {
    /// A sentence about the wait, and what it is for.
    To(String, Obstacle<'a>),
    End(Note),
}

/// The pod that a walk starts from.
pub(super) struct Waiter<'a> {
    pub cluster: &'a ClusterState,
    pub pod: &'a Pod,
    pub now: Option<Timestamp>,
}

impl Waiter<'_> {
    pub(super) fn time_since(&self, moment: Option<Timestamp>) -> Option<SignedDuration> {
        Some(self.now?.duration_since(moment?))
    }
}
