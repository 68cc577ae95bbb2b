//! What the log of a crashed container says about its disk.

use std::collections::BTreeMap;

use k8s_openapi::jiff::Timestamp;

use crate::k8s::grpc::mentions;
use crate::k8s::pod::Pod;

/// The C library's words for ENOSPC and EDQUOT, and those of common databases.
const NO_SPACE: &[&str] = &[
    "no space left on device",
    "ENOSPC",
    "disk quota exceeded",
    "disk is full",
    "disk full",
    "not enough free disk space",
];
/// A kubelet answers with these words, and with success, once the container has been removed.
const NO_LOG: &str = "unable to retrieve container logs";

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum CrashLog {
    /// It holds the last line that says so.
    NoSpace(String),
    OtherCause,
    Unreadable,
}

/// A pod's UID, and the time of its crash. A log says nothing about a later crash.
pub(crate) type CrashKey = (String, Option<Timestamp>);
pub(crate) type CrashLogs = BTreeMap<CrashKey, CrashLog>;

pub(crate) fn crash_key(pod: &Pod) -> CrashKey {
    (pod.meta.uid.clone(), pod.crash.as_ref().and_then(|crash| crash.at))
}

impl CrashLog {
    pub(crate) fn of(text: Option<&str>) -> Self {
        let Some(text) = text.filter(|text| !text.starts_with(NO_LOG)) else { return Self::Unreadable };
        let line = text.lines().rev().find(|line| mentions(line, NO_SPACE));
        line.map_or(Self::OtherCause, |line| Self::NoSpace(line.trim().to_owned()))
    }
}
