//! What running processes have used, from `/proc`.

use std::{collections::BTreeMap, fs, process, thread, time::Duration};

use anyhow::{Context, Result};

/// Linux reports processor time in these on every architecture that Kubernetes runs on.
const TICKS_PER_SECOND: f64 = 100.0;

/// A line of `/proc/PID/status`, such as `VmRSS`.
pub fn mebibytes(pid: u32, field: &str) -> Result<f64> {
    let status = fs::read_to_string(format!("/proc/{pid}/status"))?;
    let line = status.lines().find(|line| line.starts_with(field));
    let kibibytes: f64 =
        line.and_then(|line| line.split_whitespace().nth(1)).context("it has ended")?.parse()?;
    Ok(kibibytes / 1024.0)
}

/// Does the work, and returns how much processor time the lab spent meanwhile: this process, which runs
/// the stand-ins, and its children, which are the control plane. It lists them on stderr.
pub fn profiled<T>(work: impl FnOnce() -> Result<T>) -> Result<(T, Duration)> {
    let before = processor_seconds()?;
    let result = work()?;
    let mut total = Duration::ZERO;
    for (name, seconds) in processor_seconds()? {
        let spent = seconds - before.get(&name).unwrap_or(&0.0);
        if spent > 0.0 {
            eprintln!("  {spent:6.1} s of processor time in {name}");
            total += Duration::from_secs_f64(spent);
        }
    }
    Ok((result, total))
}

/// Waits until the lab uses under a tenth of a core, or for a minute.
pub fn await_rest() -> Result<()> {
    for _ in 0..60 {
        let before: f64 = processor_seconds()?.values().sum();
        thread::sleep(Duration::from_secs(1));
        if processor_seconds()?.values().sum::<f64>() - before < 0.1 {
            break;
        }
    }
    Ok(())
}

fn processor_seconds() -> Result<BTreeMap<String, f64>> {
    let own = process::id().to_string();
    let read = |stat: String| {
        let ((pid, name), rest) =
            stat.rsplit_once(") ").and_then(|(head, rest)| Some((head.split_once(" (")?, rest)))?;
        let [_, parent, _, _, _, _, _, _, _, _, _, user, system, ..] =
            rest.split(' ').collect::<Vec<_>>()[..]
        else {
            return None;
        };
        let ticks = user.parse::<f64>().ok()? + system.parse::<f64>().ok()?;
        (pid == own || parent == own).then(|| (name.to_owned(), ticks / TICKS_PER_SECOND))
    };
    let stats =
        fs::read_dir("/proc")?.filter_map(|entry| fs::read_to_string(entry.ok()?.path().join("stat")).ok());
    Ok(stats.filter_map(read).collect())
}
