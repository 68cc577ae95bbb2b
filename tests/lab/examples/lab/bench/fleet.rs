//! Resizing 1,000 claims in 100 StatefulSets of one namespace, on stand-in nodes.

use std::{thread, time::Duration};

use anyhow::Result;

use super::{
    Setup,
    process::profiled,
    rig::Rig,
    table::{Row, time},
    workload::{Before, database},
};

const SETS: usize = 100;
/// Sets created at a time, so that no wait for one comes near the lab's deadline.
const BATCH: usize = 10;
/// For the last events to be written, and for the sync that follows a pod's start.
const SETTLING: Duration = Duration::from_secs(3);
const GOAL: f64 = 1.15;

pub fn measure(setup: &Setup) -> Result<Row> {
    let rig = Rig::start(setup, "fleet")?;
    let (ns, sets) = (&rig.ns, rig.scale.pick(SETS, 3));
    eprintln!("Creating {sets} StatefulSets...");
    let names: Vec<_> = (0..sets).map(|index| format!("db-{index:03}")).collect();
    for batch in names.chunks(BATCH) {
        for name in batch {
            database(name).create(ns);
        }
        for name in batch {
            ns.await_ready(name);
        }
    }
    let before = Before::of(ns);

    thread::sleep(SETTLING);
    let (ours, spent) = profiled(|| rig.plugin("resize -A 2Gi --yes"))?;
    before.check_grown(ns, "2Gi")?;
    ours.itemise();

    // The cluster could not have done this work in less time, even with every core to itself.
    let cores = thread::available_parallelism()?.get();
    let bound = spent / u32::try_from(cores)?;
    let times = ours.usage.wall.div_duration_f64(bound);
    Ok(Row {
        work: "Resize 1,000 claims in 100 sets".into(),
        plugin: ours.to_string(),
        baseline: format!("{} ({} on {cores} cores)", time(bound), time(spent)),
        result: format!("{times:.2}× the time"),
        goal: format!("At most {GOAL}×"),
        is_met: Some(times <= GOAL),
    })
}
