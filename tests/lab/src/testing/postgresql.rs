//! A real PostgreSQL for real nodes. No image can be pulled, so its pod runs the host's, as the user `nobody`.

use std::path::Path;

use serde_json::json;

use super::{Pod, StatefulSet};
use crate::api::Object;

const ENVIRONMENT: &str = "export PATH=$PATH:$(echo /usr/lib/postgresql/*/bin | tr ' ' :) PGHOST=/dev/shm \
                           PGUSER=lab PGDATABASE=postgres";

/// Like the official image, it shuts down without waiting for its clients.
const START: &str = "
[ -d /data/pg ] || initdb --data-checksums --auth=trust --username=lab /data/pg
chmod 700 /data/pg
if rm /data/check 2>/dev/null; then pg_checksums --check /data/pg >/data/checked 2>&1 || true; fi
postgres -D /data/pg -k /dev/shm -h '' &
trap 'kill -INT $!; wait; exit' TERM
wait";

impl StatefulSet {
    /// Runs PostgreSQL on the claim template `data`.
    pub fn postgresql(self) -> Self {
        self.tweak(|set| {
            let spec = &mut set["spec"]["template"]["spec"];
            spec["terminationGracePeriodSeconds"] = 120.into();
            spec["securityContext"] = json!({
                "runAsUser": 65534, "runAsGroup": 65534, "fsGroup": 65534, "fsGroupChangePolicy": "OnRootMismatch",
            });
            let container = &mut spec["containers"][0];
            container["command"] = json!(["sh", "-ec", Pod::with_postgresql(START)]);
            let probe = json!({"command": ["sh", "-c", Pod::with_postgresql("pg_isready")]});
            container["readinessProbe"] = json!({"exec": probe, "periodSeconds": 1, "timeoutSeconds": 10});
            let (mut mounts, mut volumes) = (container["volumeMounts"].items().to_vec(), Vec::new());
            for path in ["/usr", "/lib", "/lib64", "/etc/passwd"].into_iter().filter(|path| Path::new(path).exists()) {
                let name = format!("host-{}", volumes.len());
                mounts.push(json!({"name": name, "mountPath": path, "readOnly": true}));
                volumes.push(json!({"name": name, "hostPath": {"path": path}}));
            }
            container["volumeMounts"] = mounts.into();
            spec["volumes"] = volumes.into();
        })
    }
}

impl Pod {
    /// Returns a script that finds PostgreSQL's programs, and connects them to the pod's server.
    pub fn with_postgresql(script: &str) -> String {
        format!("{ENVIRONMENT}; {script}")
    }

    #[track_caller]
    pub fn sql(&self, query: &str) -> String {
        self.exec(&Self::with_postgresql(r#"psql -Atq -c "$1""#), &[query])
    }

    /// Restarts the pod, because `pg_checksums` needs a server that has stopped.
    #[track_caller]
    pub fn assert_postgresql_checksums(&self) {
        self.exec("touch /data/check", &[]);
        let old = self.uid();
        self.ns.delete("pod", &self.name);
        self.ns.wait_for("pod", &self.name, "is replaced", |pod| pod.uid() != old);
        self.await_ready();
        let report = self.exec("cat /data/checked", &[]);
        assert!(report.contains("Bad checksums:  0\n"), "{report}");
    }
}
