//! The kinds of mover pod.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Role {
    /// Mounts both claims.
    Copier,
    /// Mounts the source, and serves it to the receiver.
    Sender,
    /// Mounts the target, on another node than the sender.
    Receiver,
    /// Mounts the target and ends, while the source allows no second mount.
    Checker,
}

impl Role {
    /// Returns the value of the pod's label.
    pub(super) fn name(self) -> &'static str {
        match self {
            Self::Copier => "copier",
            Self::Sender => "sender",
            Self::Receiver => "receiver",
            Self::Checker => "checker",
        }
    }

    pub(super) fn mounts_source(self) -> bool {
        matches!(self, Self::Copier | Self::Sender)
    }

    pub(super) fn mounts_target(self) -> bool {
        self != Self::Sender
    }
}
