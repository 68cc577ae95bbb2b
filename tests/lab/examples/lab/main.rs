//! The commands behind `cargo demo` and `cargo real-nodes`.
//!
//! This is an example, not a binary, because cargo builds examples with the same features as tests, and
//! so builds no dependency twice.

mod cargo;
mod demo;
mod real_nodes;

use clap::Parser;

#[derive(Parser)]
#[command(bin_name = "cargo")]
enum Command {
    /// Start a throwaway cluster and show the plugin at work
    Demo(demo::Args),
    /// Run the main scenarios on real kubelets (needs Linux and root)
    RealNodes(real_nodes::Args),
}

fn main() -> anyhow::Result<()> {
    match Command::parse() {
        Command::Demo(args) => demo::run(&args),
        Command::RealNodes(args) => real_nodes::run(&args),
    }
}
