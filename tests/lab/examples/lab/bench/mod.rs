//! Measures the release binary beside kubectl. `docs/performance.md` has the method and the figures.

mod downtime;
mod fleet;
mod large;
pub mod meter;
mod migrate;
mod outage;
mod plan;
mod process;
mod real_nodes;
mod rig;
pub mod sandbox;
mod scale;
mod status;
mod table;
mod watch;
mod workload;

use std::path::PathBuf;

use anyhow::{Result, ensure};
use clap::ValueEnum;
use lab::Version;
use sandbox::RealCase;
use scale::Scale;
use table::Row;

use crate::cargo;

#[derive(clap::Args)]
pub struct Args {
    /// What to measure [default: everything]
    cases: Vec<Case>,
    /// Measure this binary instead of building one
    #[arg(long, value_name = "FILE")]
    plugin: Option<PathBuf>,
    /// Use small sizes and few runs, only to see that the cases work
    #[arg(long)]
    quick: bool,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Case {
    /// Resize three replicas on real kubelets (needs root)
    RealNodes,
    /// Each replica's downtime in an offline resize and in a rebind (needs root)
    Downtime,
    /// Copy PostgreSQL and other volumes while their pods write (needs root)
    Migrate,
    /// Copy 100,000 and 1,000,000 files (needs root)
    ManyFiles,
    /// Resize 1,000 claims in 100 StatefulSets
    Fleet,
    /// `status -A` over 1,000 and 10,000 claims
    Status,
    /// Plan for one StatefulSet among 10,000 claims
    Plan,
    /// Watch mode on 10,000 claims, of which 1,000 grow by usage (needs Prometheus)
    #[value(alias = "autogrow")]
    Watch,
}

/// What every case is given.
struct Setup {
    plugin: PathBuf,
    scale: Scale,
}

impl Setup {
    fn new(plugin: PathBuf, is_quick: bool) -> Self {
        Self { plugin, scale: if is_quick { Scale::Quick } else { Scale::Full } }
    }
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
    let (version, cores) = (Version::from_env()?, std::thread::available_parallelism()?);

    // A case that fails must not cost the figures of those before it.
    let mut rows = Vec::new();
    let outcome = measure(&Setup::new(plugin, args.quick), cases, &mut rows);
    println!("\nKubernetes {version}, on {cores} cores.\n\n{}", table::markdown(&rows));
    if args.quick {
        println!(
            "\nThis was a quick run. Its sizes and counts were smaller than the table says. Do not quote it."
        );
    }
    outcome
}

fn measure(setup: &Setup, cases: &[Case], rows: &mut Vec<Row>) -> Result<()> {
    let on_real_nodes = [
        (Case::RealNodes, RealCase::Resize),
        (Case::Downtime, RealCase::Downtime),
        (Case::Migrate, RealCase::Migrate),
        (Case::ManyFiles, RealCase::ManyFiles),
    ];
    for (case, real) in on_real_nodes {
        if cases.contains(&case) {
            rows.extend(sandbox::measure(setup, real)?);
        }
    }
    if cases.contains(&Case::Fleet) {
        rows.push(fleet::measure(setup)?);
    }
    large::measure(setup, cases, rows)
}
