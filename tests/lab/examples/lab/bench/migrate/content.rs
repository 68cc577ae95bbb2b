//! Files at rest and one that keeps changing, and the checks that all of it has arrived.

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use lab::{Namespace, StatefulSet};
use serde_json::json;

use super::shrink::POD;

#[derive(Clone, Copy)]
pub struct Content {
    /// Each has 1,000 files of 4 KiB.
    pub directories: u64,
    /// The size of the file in which the pod rewrites several mebibytes every second.
    pub changing_mebibytes: u64,
}

impl Content {
    /// Starts the StatefulSet `db`, with this on its one volume.
    pub fn start(self, ns: &Namespace, size: &str) -> Result<()> {
        let changing = self.changing_mebibytes.to_string();
        let set = StatefulSet::new("db").template("data", size, "standard").tweak(|set| {
            let pod = &mut set["spec"]["template"]["spec"];
            // The writer must never be killed before it has left its note.
            pod["terminationGracePeriodSeconds"] = 30.into();
            let container = &mut pod["containers"][0];
            container["command"] = json!(["sh", "-c", include_str!("writer.sh"), "writer", changing]);
            container["env"] =
                json!([{"name": "POD_UID", "valueFrom": {"fieldRef": {"fieldPath": "metadata.uid"}}}]);
        });
        set.start(ns);
        ns.pod(POD).exec(include_str!("fill.sh"), &["/data/resting", &self.directories.to_string(), "4096"]);
        let fill =
            r#"head -c $(($1 << 20)) /dev/urandom | dd of=/data/changing bs=1M conv=notrunc; sync -f /data"#;
        ns.pod(POD).exec(fill, &[&changing]);
        check_count(ns, self.directories)
    }
}

pub fn check_count(ns: &Namespace, directories: u64) -> Result<()> {
    let found = ns.pod(POD).exec("find /data/resting -type f | wc -l", &[]);
    ensure!(found.trim().parse() == Ok(directories * 1000), "the volume has {found} files");
    Ok(())
}

/// Returns one checksum of their names and contents.
pub fn resting_files(ns: &Namespace) -> String {
    ns.pod(POD).exec("set -o pipefail; find /data/resting -type f | sort | xargs -r md5sum | md5sum", &[])
}

/// The file is in the page cache, which makes the goal the hardest. Starting a command does not count.
pub fn time_of_one_read(ns: &Namespace) -> Duration {
    let timed = |script| {
        let start = Instant::now();
        ns.pod(POD).exec(script, &[]);
        start.elapsed()
    };
    let read = "dd if=/data/changing of=/dev/null bs=1M";
    timed(read);
    timed(read).saturating_sub(timed("true"))
}

/// Checks that the pod has found the last writes of the pod with this UID.
pub fn check_last_writes(ns: &Namespace, pod: &str) -> Result<()> {
    let previous = ns.pod(POD).exec("until [ -s /tmp/previous ]; do sleep 0.1; done; cat /tmp/previous", &[]);
    ensure!(previous.trim() == pod, "the copy lacks the last writes of the old pod");
    Ok(())
}
