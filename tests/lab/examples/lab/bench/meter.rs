//! Running one command, and noting what it used.
//!
//! This is a process of its own because a child's peak memory starts at its parent's, and the lab is large.

use std::{
    ffi::OsString,
    fs,
    path::PathBuf,
    process::Command,
    time::{Duration, Instant},
};

use anyhow::{Result, ensure};
use nix::sys::{
    resource::{UsageWho, getrusage},
    time::TimeValLike,
};
use serde::{Deserialize, Serialize};

#[derive(clap::Args)]
pub struct Args {
    /// Where to write the usage
    report: PathBuf,
    program: OsString,
    #[arg(last = true)]
    args: Vec<OsString>,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Usage {
    pub wall: Duration,
    pub processor: Duration,
    /// The peak resident size of its largest process.
    pub mebibytes: f64,
}

pub fn run(args: &Args) -> Result<()> {
    let start = Instant::now();
    let status = Command::new(&args.program).args(&args.args).status()?;
    let wall = start.elapsed();
    ensure!(status.success(), "{} failed ({status})", args.program.display());
    let used = getrusage(UsageWho::RUSAGE_CHILDREN)?;
    let processor =
        Duration::from_micros((used.user_time() + used.system_time()).num_microseconds().try_into()?);
    let usage = Usage { wall, processor, mebibytes: used.max_rss() as f64 / 1024.0 };
    Ok(fs::write(&args.report, serde_json::to_vec(&usage)?)?)
}
