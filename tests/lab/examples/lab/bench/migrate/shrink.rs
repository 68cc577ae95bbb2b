//! The downtime of the one pod of the StatefulSet `db`.

use std::{thread, time::Duration};

use anyhow::{Result, ensure};
use lab::eventually;
use serde_json::json;

use crate::bench::{
    outage::Outages,
    rig::{Rig, Run},
};

pub const POD: &str = "db-0";
pub const CLAIM: &str = "data-db-0";

pub fn downtime(rig: &Rig, work: impl FnOnce() -> Result<Run>) -> Result<Duration> {
    let outages = Outages::watch(&rig.ns);
    work()?;
    outages.of(POD)
}

pub fn restart(rig: &Rig) -> Result<Duration> {
    // A pod that has only just started is slower to stop, which would flatter the copy.
    thread::sleep(Duration::from_secs(5));
    downtime(rig, || rig.kubectl(&format!("delete pod {POD} --wait=false")))
}

pub fn shrink(rig: &Rig, gibibytes: usize) -> Result<Duration> {
    Ok(timed_shrink(rig, gibibytes)?.1)
}

/// Returns how long the command took, and the downtime.
pub fn timed_shrink(rig: &Rig, gibibytes: usize) -> Result<(Duration, Duration)> {
    let (ns, image) = (&rig.ns, rig.ns.lab().mover_image());
    let old = ns.disk(CLAIM);
    let line = format!("migrate sts/db {gibibytes}Gi --image {image} --allow-restart --yes");
    let outages = Outages::watch(ns);
    let (run, downtime) = (rig.plugin(&line)?, outages.of(POD)?);
    ensure!(ns.disk(CLAIM).id() != old.id(), "{CLAIM} still has the old disk");
    // Old copies would crowd the next one out of the page cache.
    ns.patch("pv", old.id(), json!({"spec": {"persistentVolumeReclaimPolicy": "Delete"}}));
    eventually("the old disk is deleted", || !old.exists());
    Ok((run.usage.wall, downtime))
}

pub fn median(runs: usize, run: impl FnMut(usize) -> Result<Duration>) -> Result<Duration> {
    let mut times = (0..runs).map(run).collect::<Result<Vec<_>>>()?;
    times.sort();
    Ok(times[runs / 2])
}
