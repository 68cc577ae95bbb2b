//! The plan for one StatefulSet, with the server's dry runs and the preflight.

use anyhow::{Result, ensure};

use super::{
    large::{ALONE, CROWDED, ORDINARY, place},
    rig::{Rig, Run},
    table::Row,
    workload::REPLICAS,
};

/// A plan takes so little time that single runs differ widely.
const RUNS: usize = 15;

pub fn run(rig: &Rig, set: usize) -> Result<Run> {
    let (namespace, name) = place(set);
    Run::median(RUNS, || {
        let run = rig.plugin(&format!("resize sts/{name} 2Gi --dry-run -n {namespace}"))?;
        let rows = rig.output()?.lines().filter(|line| line.starts_with(&format!("data-{name}-"))).count();
        ensure!(rows == REPLICAS, "the plan shows {rows} claims");
        Ok(run)
    })
}

pub fn measure(rig: &Rig, empty: &Run) -> Result<Vec<Row>> {
    let row = |(set, work)| {
        let run = run(rig, set)?;
        let times = run.time_over(empty);
        let wide = run.calls.iter().filter(|call| call.verb == "list" && call.namespace.is_empty());
        let wide: Vec<_> = wide.map(|call| call.resource.as_str()).collect();
        let lists = if wide.is_empty() { "none".into() } else { wide.join(", ") };
        Ok(Row {
            result: format!("{times:.1}× the time; cluster-wide lists: {lists}"),
            goal: "At most 1.5×; none".into(),
            is_met: Some(times <= 1.5 && wide.is_empty()),
            ..Row::of(work, &run, empty)
        })
    };
    let sets = [
        (ALONE, "Plan for one set among 10,000 claims, alone in its namespace"),
        (ORDINARY, "The same in a namespace of 100 claims"),
        (CROWDED, "The same in a namespace of 1,000 claims"),
    ];
    sets.into_iter().map(row).collect()
}
