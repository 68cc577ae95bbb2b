//! Measures the release binary beside kubectl. `docs/performance.md` has the method and the figures.

mod fleet;
mod large;
pub mod meter;
mod plan;
mod process;
mod real_nodes;
mod rig;
mod status;
mod table;
mod watch;
mod workload;

use std::path::PathBuf;

use anyhow::{Result, ensure};
use clap::ValueEnum;
use lab::Version;
pub use real_nodes::{InsideArgs, inside};

use crate::cargo;

#[derive(clap::Args)]
pub struct Args {
    /// What to measure [default: everything]
    cases: Vec<Case>,
    /// Measure this binary instead of building one
    #[arg(long, value_name = "FILE")]
    plugin: Option<PathBuf>,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Case {
    /// Resize three replicas on real kubelets (needs root)
    RealNodes,
    /// Resize 1,000 claims in 100 StatefulSets
    Fleet,
    /// `status -A` over 1,000 and 10,000 claims
    Status,
    /// Plan for one StatefulSet among 10,000 claims
    Plan,
    /// Watch mode on 10,000 claims
    Watch,
}

pub fn run(args: &Args) -> Result<()> {
    ensure!(cfg!(target_os = "linux"), "the benchmark measures memory as Linux reports it");
    // Naming this example too keeps the features that the dependencies were built with.
    let build = ["build", "--release", "--bin=kubectl-volume", "--example=lab"];
    let plugin = match &args.plugin {
        Some(plugin) => plugin.canonicalize()?,
        None => cargo::build(&build, "bin", "kubectl-volume")?,
    };
    let cases = if args.cases.is_empty() { Case::value_variants() } else { &args.cases };

    let mut rows = Vec::new();
    if cases.contains(&Case::RealNodes) {
        rows.push(real_nodes::measure(&plugin)?);
    }
    if cases.contains(&Case::Fleet) {
        rows.push(fleet::measure(&plugin)?);
    }
    rows.extend(large::measure(&plugin, cases)?);

    let cores = std::thread::available_parallelism()?;
    println!("\nKubernetes {}, on {cores} cores.\n\n{}", Version::from_env()?, table::markdown(&rows));
    Ok(())
}
