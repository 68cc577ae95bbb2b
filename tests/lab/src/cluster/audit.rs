//! The API server's own record of requests, which unlike a proxy costs a client no time.

use std::{fs, path::PathBuf, time::SystemTime};

use anyhow::Result;
use serde_json::{Value, json};

use super::Lab;
use crate::api::Object;

/// See [`Lab::audit`].
pub struct Audit {
    log: PathBuf,
}

/// A request, as it reached the API server.
#[derive(Clone, Debug)]
pub struct Call {
    pub received: SystemTime,
    /// As RBAC spells it: `list`, `watch`, `patch`.
    pub verb: String,
    /// Empty for discovery.
    pub resource: String,
    /// Empty for a request that spans the cluster.
    pub namespace: String,
    pub is_dry_run: bool,
}

impl Lab {
    /// Restarts the API server so that it records the requests of every [`crate::User`].
    pub fn audit(&self) -> Result<Audit> {
        let policy = json!({
            "apiVersion": "audit.k8s.io/v1",
            "kind": "Policy",
            "omitStages": ["ResponseStarted", "ResponseComplete", "Panic"],
            "rules": [{"level": "Metadata", "userGroups": ["system:serviceaccounts"]}],
        });
        fs::write(self.dir().join("audit-policy.json"), policy.to_string())?;
        self.restart_api_server_with(&[
            "--audit-policy-file=audit-policy.json",
            "--audit-log-path=audit.jsonl",
        ]);
        Ok(Audit { log: self.dir().join("audit.jsonl") })
    }
}

impl Audit {
    /// Oldest first.
    pub fn since(&self, start: SystemTime) -> Result<Vec<Call>> {
        let mut calls = Vec::new();
        // The last line may be half written.
        for line in fs::read_to_string(&self.log)?.split_inclusive('\n').filter(|line| line.ends_with('\n')) {
            let event: Value = serde_json::from_str(line)?;
            calls.push(Call {
                received: humantime::parse_rfc3339(event["requestReceivedTimestamp"].text())?,
                verb: event["verb"].text().to_owned(),
                resource: event["objectRef"]["resource"].text().to_owned(),
                namespace: event["objectRef"]["namespace"].text().to_owned(),
                is_dry_run: event["requestURI"].text().contains("dryRun=All"),
            });
        }
        calls.retain(|call| call.received >= start);
        Ok(calls)
    }
}

impl Call {
    pub fn is_write(&self) -> bool {
        !self.is_dry_run && !["get", "list", "watch"].contains(&self.verb.as_str())
    }
}
