//! PostgreSQL under pgbench, copied by `migrate` and by hand.

use std::{process::Stdio, time::Duration};

use anyhow::{Context, Result, ensure};
use lab::{Pod, StatefulSet, eventually};

use super::{
    baseline,
    shrink::{POD, restart, shrink},
};
use crate::bench::{
    rig::Rig,
    table::{Row, time},
};

const CLIENTS: u64 = 4;

pub fn measure(rig: &Rig) -> Result<Row> {
    let (ns, pod) = (&rig.ns, rig.ns.pod(POD));
    eprintln!("Filling a database...");
    StatefulSet::new("db").template("data", "6Gi", "standard").postgresql().start(ns);
    let fill = Pod::with_postgresql("pgbench --initialize --quiet --scale=$1; psql -c CHECKPOINT");
    pod.exec(&fill, &[rig.scale.pick("100", "2")]);
    let mebibytes = pod.exec("du -sm /data/pg | cut -f 1", &[]);

    let restart = under_load(rig, || restart(rig))?;
    let ours = under_load(rig, || shrink(rig, 5))?;
    pod.assert_postgresql_checksums();
    let by_hand = baseline::prepare(rig)?;
    let by_hand = under_load(rig, by_hand)?;
    Ok(Row {
        work: format!("`migrate` PostgreSQL with {} MiB, under pgbench", mebibytes.trim()),
        plugin: format!("{} down", time(ours)),
        baseline: format!("{} for stop, rsync and start; {} for a restart", time(by_hand), time(restart)),
        result: format!("{:.2}× the downtime", ours.div_duration_f64(by_hand)),
        goal: "No acknowledged transaction is lost, and `pg_checksums` passes".into(),
        // The benchmark has failed otherwise.
        is_met: Some(true),
    })
}

/// Runs pgbench until the work stops the server. The next server must have every acknowledged transaction.
fn under_load(rig: &Rig, work: impl FnOnce() -> Result<Duration>) -> Result<Duration> {
    let transactions = || rig.ns.pod(POD).sql("SELECT count(*) FROM pgbench_history").trim().parse::<u64>();
    let before = transactions()?;
    let load =
        Pod::with_postgresql(&format!("pgbench --no-vacuum --client={CLIENTS} --rate=200 --time=3600"));
    let mut pgbench = rig.ns.command("kubectl");
    pgbench.args(["exec", POD, "--", "sh", "-c", &load]).stdout(Stdio::piped()).stderr(Stdio::null());
    let pgbench = pgbench.spawn()?;
    eventually("pgbench runs", || transactions().is_ok_and(|count| count > before + 500));

    let downtime = work()?;

    let summary = String::from_utf8(pgbench.wait_with_output()?.stdout)?;
    let line =
        summary.lines().find_map(|line| line.strip_prefix("number of transactions actually processed: "));
    let acknowledged: u64 = line.with_context(|| format!("pgbench printed {summary:?}"))?.parse()?;
    let found = transactions()? - before;
    // The server may have stopped between a client's commit and its answer.
    ensure!(
        (acknowledged..=acknowledged + CLIENTS).contains(&found),
        "{found} of {acknowledged} transactions are there"
    );
    eprintln!("  all {acknowledged} acknowledged transactions are there");
    Ok(downtime)
}
