//! Resizing 1,000 claims in 100 StatefulSets of one namespace, on stand-in nodes.

use std::{path::Path, thread, time::Duration};

use anyhow::Result;

use super::{
    process::profiled,
    rig::Rig,
    table::Row,
    workload::{Before, RUNBOOK, database},
};

const SETS: usize = 100;
/// Sets created at a time, so that no wait for one comes near the lab's deadline.
const BATCH: usize = 10;
/// For the last events to be written, and for the sync that follows a pod's start.
const SETTLING: Duration = Duration::from_secs(3);

pub fn measure(plugin: &Path) -> Result<Row> {
    let rig = Rig::start(plugin, "fleet")?;
    let ns = &rig.ns;
    eprintln!("Creating {SETS} StatefulSets...");
    let names: Vec<_> = (0..SETS).map(|index| format!("db-{index:03}")).collect();
    let names: Vec<_> = names.iter().map(String::as_str).collect();
    for batch in names.chunks(BATCH) {
        batch.iter().for_each(|name| drop(database(name).create(ns)));
        batch.iter().for_each(|name| drop(ns.await_ready(name)));
    }
    let before = Before::of(ns);

    // The plugin goes first, because the runbook leaves the cluster busy for another 90 s.
    thread::sleep(SETTLING);
    let ours = profiled(|| rig.plugin("resize -A 2Gi --yes"))?;
    before.check_grown(ns, "2Gi")?;
    ours.itemise();

    thread::sleep(SETTLING);
    let runbook = profiled(|| rig.runbook(RUNBOOK, &[&["3Gi"], &names[..]].concat()))?;
    before.check_written(ns, "3Gi")?;
    Ok(Row::faster("Resize 1,000 claims in 100 sets", &ours, &runbook, 3.0))
}
