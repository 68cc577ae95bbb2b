//! The kinds of blocker.

use serde::Serialize;

/// The reason why a plan is blocked. The variant names are part of the JSON output.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) enum Reason {
    Shrink,
    Unbound,
    Terminating,
    ExpansionFailed,
    Finalizer,
    MutatedByAdmission,
    RefusedByServer,
    Running,
    Unfinished,
    UnusableJournal,
    NeedsName,
    NeedsRestart,
    NeedsSize,
    CannotStopPod,
    CannotRebind,
    NoNodeFits,
    MayHoldData,
    NeedsNode,
    NodeNotReady,
    NotParked,
    NotExpandable,
    NoResizer,
    ExpandSecret,
    Quota,
    LimitRange,
    NodeCapacity,
    Permission,
    LargeGrowth,
    GitOps,
    Operator,
    ImmutableField,
    MissingClass,
    CanGrowInPlace,
    NeedsImage,
    CannotCopy,
    NoSnapshotClass,
    NoSnapshot,
    TooSmall,
    InUse,
    Unpaired,
}
