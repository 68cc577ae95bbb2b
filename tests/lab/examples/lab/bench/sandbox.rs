//! Running a case in the sandbox that real nodes need.

use std::{env, fs, path::PathBuf, process::Command};

use anyhow::{Context, Result, ensure};
use clap::ValueEnum;
use lab::Version;

use super::{Setup, downtime, migrate, real_nodes, rig::Rig, table::Row};

#[derive(Clone, Copy, ValueEnum)]
pub enum RealCase {
    Resize,
    Downtime,
    Migrate,
    ManyFiles,
}

#[derive(clap::Args)]
pub struct Args {
    case: RealCase,
    plugin: PathBuf,
    /// Where to write the rows
    report: PathBuf,
    #[arg(long)]
    quick: bool,
}

/// Runs this program again, inside the sandbox.
pub(super) fn measure(setup: &Setup, case: RealCase) -> Result<Vec<Row>> {
    let name = case.to_possible_value().context("the case has no name")?;
    let (name, report) = (name.get_name(), tempfile::NamedTempFile::new()?);
    let mut inside = Command::new(env::current_exe()?);
    inside
        .args(["bench-inside", name])
        .arg(&setup.plugin)
        .arg(report.path())
        .env("LAB_PLUGIN", &setup.plugin);
    inside.args(setup.scale.pick(None, Some("--quick")));
    match lab::on_real_nodes(Version::from_env()?, &inside) {
        Err(why) => Ok(vec![Row::skipped(&format!("On real nodes: {name}"), &why)]),
        Ok(status) => {
            ensure!(status.success(), "the {name} case on real nodes failed");
            Ok(serde_json::from_slice(&fs::read(report.path())?)?)
        }
    }
}

pub fn inside(args: &Args) -> Result<()> {
    let rig = Rig::start(&Setup::new(args.plugin.clone(), args.quick), "shop")?;
    ensure!(rig.ns.lab().has_real_nodes(), "this is not the sandbox");
    let rows = match args.case {
        RealCase::Resize => vec![real_nodes::measure(&rig)?],
        RealCase::Downtime => downtime::measure(&rig)?.into(),
        RealCase::Migrate => migrate::measure(&rig)?,
        RealCase::ManyFiles => migrate::many_files(&rig)?,
    };
    Ok(fs::write(&args.report, serde_json::to_vec(&rows)?)?)
}
