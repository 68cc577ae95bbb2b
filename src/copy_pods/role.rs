//! The kinds of mover pod, and the script that each runs.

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

    pub(super) fn command(self) -> [String; 5] {
        let own = match self {
            Self::Copier | Self::Receiver => {
                concat!(include_str!("scripts/meter.sh"), include_str!("scripts/receiver.sh"))
            }
            Self::Sender => include_str!("scripts/sender.sh"),
            Self::Checker => include_str!("scripts/check.sh"),
        };
        let script = [include_str!("scripts/common.sh"), own].concat();
        ["/bin/sh", "-c", &script, "mover", include_str!("scripts/source.sh")].map(str::to_owned)
    }
}
