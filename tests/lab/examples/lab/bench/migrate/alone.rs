//! The mover's first pass without a cluster, between two XFS filesystems on loop devices.

use std::{fs, path::Path, process::Command};

use anyhow::{Result, ensure};

use crate::bench::{
    rig::{Rig, Run},
    table::{Row, time},
};

const MOST_MEBIBYTES: f64 = 256.0;
const RUNS: usize = 3;

pub fn measure(rig: &Rig) -> Result<[Row; 4]> {
    let (home, scale) = (rig.ns.home(), rig.scale);
    let fill = |name: &str, directories: u32, bytes: u32| {
        shell(home, &format!("set -- source/{name} {directories} {bytes}\n{}", include_str!("fill.sh")))
    };
    eprintln!("Filling a filesystem...");
    mount_empty(home, "source")?;
    shell(
        home,
        &format!("mkdir source/large; head -c {} /dev/urandom >source/large/file", scale.pick("2G", "20M")),
    )?;
    fill("small", scale.pick(50, 1), 4096)?;
    fill("tenth", scale.pick(100, 1), 4)?;
    fill("million", scale.pick(1000, 10), 4)?;

    let large = beside_rsync(rig, "large", "a 2 GiB file")?;
    let small = beside_rsync(rig, "small", "50,000 files of 4 KiB")?;
    let tenth = Run::median(scale.pick(RUNS, 1), || copy(rig, "tenth"))?;
    let million = copy(rig, "million")?;
    shell(home, "umount source target; rm source.disk target.disk")?;

    let times = million.time_over(&tenth);
    let growth = Row {
        work: "The mover on 1,000,000 files beside 100,000".into(),
        plugin: time(million.usage.wall),
        baseline: time(tenth.usage.wall),
        result: format!("{times:.1}× the time"),
        goal: "At most 10×".into(),
        is_met: Some(times <= 10.0),
    };
    let memory = Row {
        work: "The mover's memory for 1,000,000 files".into(),
        plugin: format!("{:.0} MiB", million.usage.mebibytes),
        goal: format!("At most {MOST_MEBIBYTES} MiB"),
        is_met: Some(million.usage.mebibytes <= MOST_MEBIBYTES),
        ..Row::default()
    };
    Ok([large, small, growth, memory])
}

fn beside_rsync(rig: &Rig, directory: &str, what: &str) -> Result<Row> {
    let (home, runs) = (rig.ns.home(), rig.scale.pick(RUNS, 1));
    let ours = Run::median(runs, || copy(rig, directory))?;
    shell(home, &format!(r#"[ -z "$(rsync -naHAXci --delete source/{directory}/ target/)" ]"#))?;
    let script = r#"cd "$1"; rsync -aHAXS "source/$2/" target/; sync -f target"#;
    let rsync = Run::median(runs, || {
        prepare(home)?;
        rig.runbook(script, &[&home.to_string_lossy(), directory])
    })?;
    Ok(Row {
        plugin: time(ours.usage.wall),
        baseline: time(rsync.usage.wall),
        ..Row::faster(&format!("The mover's first pass over {what}"), &ours, &rsync, 1.0)
    })
}

/// The last pass is asked for from the start, so the mover makes one pass, with all its checks.
fn copy(rig: &Rig, directory: &str) -> Result<Run> {
    prepare(rig.ns.home())?;
    fs::write(rig.ns.home().join("request"), "true")?;
    let home = rig.ns.home().display();
    rig.plugin(&format!(
        "mover v1 copy --source={home}/source/{directory} --target={home}/target --mark=mark \
         --request={home}/request --signs={home} --report={home}/report"
    ))
}

/// The page cache cannot hold every source, so each run starts with none of its source there.
fn prepare(home: &Path) -> Result<()> {
    shell(home, "umount source; sync source.disk; dd if=source.disk iflag=nocache count=0 status=none")?;
    shell(home, "mount -o loop source.disk source")?;
    mount_empty(home, "target")
}

/// It also syncs, so that the next copy does not pay for earlier writes.
fn mount_empty(home: &Path, name: &str) -> Result<()> {
    let script =
        "mkdir $n 2>/dev/null || umount $n; rm -f $n.disk; truncate -s 12G $n.disk; mkfs.xfs -q -K $n.disk
                  mount -o loop $n.disk $n; sync -f source .";
    shell(home, &format!("n={name}; {script}"))
}

fn shell(directory: &Path, script: &str) -> Result<()> {
    ensure!(
        Command::new("sh").args(["-ec", script]).current_dir(directory).status()?.success(),
        "{script} failed"
    );
    Ok(())
}
