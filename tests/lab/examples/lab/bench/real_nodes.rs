//! Resizing three replicas on real kubelets, until their filesystems have grown.

use std::{
    env, fs,
    path::{Path, PathBuf},
    process::Command,
    thread,
    time::Duration,
};

use anyhow::{Result, ensure};
use lab::{GI, MI, StatefulSet, Version};

use super::{
    rig::Rig,
    table::Row,
    workload::{Before, RUNBOOK},
};

const WORK: &str = "Resize 3 replicas on real nodes";
const WAIT: &str =
    r#"kubectl wait pvc --all --for=jsonpath='{.status.capacity.storage}'="$size" --timeout=5m"#;
/// A kubelet syncs a pod once more after it has started, and would notice a new size then.
const SETTLING: Duration = Duration::from_secs(5);

#[derive(clap::Args)]
pub struct InsideArgs {
    plugin: PathBuf,
    /// Where to write the row
    report: PathBuf,
}

/// Runs this program again, in the sandbox that real nodes need.
pub fn measure(plugin: &Path) -> Result<Row> {
    let report = tempfile::NamedTempFile::new()?;
    let mut inside = Command::new(env::current_exe()?);
    inside.arg("bench-inside").arg(plugin).arg(report.path());
    match lab::on_real_nodes(Version::from_env()?, &inside) {
        Err(why) => Ok(Row { work: WORK.into(), result: format!("Skipped: {why}"), ..Row::default() }),
        Ok(status) => {
            ensure!(status.success(), "the case on real nodes failed");
            Ok(serde_json::from_slice(&fs::read(report.path())?)?)
        }
    }
}

pub fn inside(args: &InsideArgs) -> Result<()> {
    let rig = Rig::start(&args.plugin, "shop")?;
    let ns = &rig.ns;
    ensure!(ns.lab().has_real_nodes(), "this is not the sandbox");
    StatefulSet::new("db").replicas(3).template("data", "1Gi", "standard").start(ns);
    let before = Before::of(ns);
    let check = |gibibytes: u64| {
        for pod in ["db-0", "db-1", "db-2"] {
            let space = ns.pod(pod).df("/data");
            ensure!(space.size > gibibytes * GI - 100 * MI, "df in {pod} shows {space:?}");
        }
        before.check_grown(ns, &format!("{gibibytes}Gi"))
    };

    thread::sleep(SETTLING);
    let ours = rig.plugin("resize sts/db 2Gi --yes")?;
    check(2)?;

    thread::sleep(SETTLING);
    let runbook = rig.runbook(&format!("{RUNBOOK}{WAIT}"), &["3Gi", "db"])?;
    check(3)?;
    Ok(fs::write(&args.report, serde_json::to_vec(&Row::faster(WORK, &ours, &runbook, 20.0))?)?)
}
