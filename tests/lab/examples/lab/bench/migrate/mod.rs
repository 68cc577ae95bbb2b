//! The downtime of `migrate` on real nodes, and the speed of the mover alone.

mod alone;
mod baseline;
mod content;
mod database;
mod shrink;

use std::time::Duration;

use anyhow::Result;
use content::Content;
use shrink::{POD, median, restart, shrink, timed_shrink};

use super::{
    rig::Rig,
    table::{Row, time},
};

/// What a copy may add to a plain restart, besides reading the files that have changed.
const ALLOWANCE: Duration = Duration::from_secs(3);

pub fn measure(rig: &Rig) -> Result<Vec<Row>> {
    let scale = rig.scale;
    let large = Content { directories: 0, changing_mebibytes: scale.pick(2048, 64) };
    let small = Content { directories: scale.pick(200, 2), changing_mebibytes: 1 };
    let mut rows = vec![
        rig.in_namespace("database", database::measure)?,
        rig.in_namespace("large", |rig| beside_restart(rig, "a 2 GiB file that is written in place", large))?,
        rig.in_namespace("small", |rig| beside_restart(rig, "200,000 unchanged files", small))?,
    ];
    rows.extend(alone::measure(rig)?);
    Ok(rows)
}

/// A whole `migrate`, with the mover under its pod's memory limit.
pub fn many_files(rig: &Rig) -> Result<Vec<Row>> {
    let migrate = |directories: u64| {
        rig.in_namespace("files", |rig| {
            eprintln!("Filling a volume with {} files...", directories * 1000);
            Content { directories, changing_mebibytes: 1 }.start(&rig.ns, "8Gi")?;
            let pod = rig.ns.pod(POD).uid();
            let times = timed_shrink(rig, 7)?;
            content::check_last_writes(&rig.ns, &pod)?;
            content::check_count(&rig.ns, directories).map(|()| times)
        })
    };
    let (tenth, million) = (migrate(rig.scale.pick(100, 1))?, migrate(rig.scale.pick(1000, 10))?);
    let times = million.0.div_duration_f64(tenth.0);
    Ok(vec![Row {
        work: "`migrate` 1,000,000 files beside 100,000".into(),
        plugin: format!("{}, {} down", time(million.0), time(million.1)),
        baseline: format!("{}, {} down", time(tenth.0), time(tenth.1)),
        result: format!("{times:.1}× the time"),
        goal: "At most 10×".into(),
        is_met: Some(times <= 10.0),
    }])
}

fn beside_restart(rig: &Rig, what: &str, content: Content) -> Result<Row> {
    // A kubelet looks at its containers once a second, so single downtimes differ by that much.
    let runs = rig.scale.pick(3, 1);
    eprintln!("Filling a volume with {what}...");
    content.start(&rig.ns, &format!("{}Gi", 3 + runs))?;
    let restart = median(runs, |_| restart(rig))?;
    let read = content::time_of_one_read(&rig.ns);
    let resting = content::resting_files(&rig.ns);
    let ours = median(runs, |run| {
        let pod = rig.ns.pod(POD).uid();
        let downtime = shrink(rig, 2 + runs - run)?;
        content::check_last_writes(&rig.ns, &pod).map(|()| downtime)
    })?;
    anyhow::ensure!(content::resting_files(&rig.ns) == resting, "the files have changed");

    let (added, allowed) = (ours.saturating_sub(restart), ALLOWANCE + read.mul_f64(1.5));
    Ok(Row {
        work: format!("`migrate` {what}"),
        plugin: format!("{} down", time(ours)),
        baseline: format!(
            "{} for a restart, {} to read the {} MiB that change",
            time(restart),
            time(read),
            content.changing_mebibytes
        ),
        result: format!("{} more", time(added)),
        goal: format!("At most 1.5 reads and {} s more", ALLOWANCE.as_secs()),
        is_met: Some(added <= allowed),
    })
}
