//! What a mover tells the program that started it.

use std::time::Duration;

use serde::{Deserialize, Serialize};

/// The mover's first argument. Change it with any change to the arguments, the reports or the requests.
pub(crate) const PROTOCOL: &str = "v1";

/// A mover writes this as JSON whenever it changes, so a mover that is killed leaves one too.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Report {
    /// The target was empty or held only this copy, and it shares no storage with the source.
    pub is_target_accepted: bool,
    pub outcome: Option<Outcome>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) enum Outcome {
    /// The last pass is complete, on the disk, and was read back.
    Copied,
    /// The target is empty and can be written to. The source was not looked at.
    Checked,
    Failed(Failure),
}

/// Each path is text for a person, and starts at the top of the volume.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) enum Failure {
    /// The target holds something that this copy did not write.
    Occupied {
        path: String,
    },
    /// The source and the target are the same, or one is inside the other.
    Overlap,
    TooSmall {
        needed: u64,
        room: u64,
    },
    TooManyFiles {
        needed: u64,
        room: u64,
    },
    Full(Fault),
    Unreadable(Fault),
    Unwritable(Fault),
    NotKept(Property, Fault),
    /// The disk returned other bytes than were written.
    Corrupt {
        path: String,
    },
    /// Another filesystem is mounted inside a volume.
    Mount {
        path: String,
    },
    /// Something wrote to the source during the last pass.
    Changed {
        path: String,
    },
    /// The mover is not root, and could copy the files if it ran as their owner.
    OtherOwner(Owner),
    /// The source has an SELinux level that the mover does not have.
    OtherLevel(String),
    /// The sender never answered.
    Unreachable(String),
    /// The sender answered at first, and then no more.
    PeerLost(String),
    /// A fault of the mover itself, or of what it was given.
    Internal(String),
}

/// A system call that failed.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Fault {
    pub path: String,
    pub cause: String,
    /// The cause is a lack of permission.
    pub is_denied: bool,
}

/// Something about a file that a target may be unable to hold.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) enum Property {
    /// The file is a symlink, a device, a pipe or a socket.
    Type,
    HardLink,
    Owner,
    Mode,
    Time,
    Flags,
    Xattr(String),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Owner {
    pub user: u32,
    pub groups: Vec<u32>,
}

/// A mover prints this as a line of JSON every second.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Progress {
    pub seconds: u64,
    /// The bytes of the source that the first pass has handled. Later passes add nothing.
    pub copied: u64,
    pub total: u64,
    /// A number that grows for as long as the mover gets closer to its goal.
    pub work: u64,
    /// It is known once the live passes have stopped getting shorter.
    pub last_pass: Option<Duration>,
}
