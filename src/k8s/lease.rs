//! A Lease.

use k8s_openapi::jiff::Timestamp;
use serde_json::Value;

use super::json::Json;

#[derive(Clone, Debug)]
pub(crate) struct Lease {
    pub holder: String,
    pub renewed: Option<Timestamp>,
    pub seconds: u64,
}

impl Lease {
    pub(crate) fn of(raw: &Value) -> Self {
        Self {
            holder: raw.text("/spec/holderIdentity").unwrap_or_default(),
            renewed: raw.time("/spec/renewTime"),
            seconds: raw.count("/spec/leaseDurationSeconds").unwrap_or(0),
        }
    }
}
