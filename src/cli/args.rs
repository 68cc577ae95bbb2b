//! The commands, and the flags that they share.

use std::time::Duration;

use clap::{Args, Parser, ValueEnum};

use super::completion::CompletionArgs;
use super::prune::PruneArgs;
use super::recover::RecoverArgs;
use super::resize::ResizeArgs;
use super::resume::ResumeArgs;
use super::rollback::RollbackArgs;
use super::status::StatusArgs;
use super::watch::WatchArgs;
use crate::cluster::connect::ConnectFlags;

/// Resize a StatefulSet's volumes, recover from a failed expansion, roll back stuck provisioning
///
/// Every command that writes shows its plan first, and asks.
#[derive(Parser)]
#[command(name = "kubectl volume", bin_name = "kubectl volume", version, max_term_width = 100)]
#[command(after_help = "\
Examples:
  # See the volumes, and what needs doing
  kubectl volume status

  # Grow a StatefulSet's volumes
  kubectl volume resize sts/db 20Gi

  # Learn more about one command
  kubectl volume resize --help")]
pub struct Cli {
    #[command(subcommand)]
    pub command: Subcommand,
    #[command(flatten)]
    pub connect: ConnectFlags,
}

#[derive(clap::Subcommand)]
pub enum Subcommand {
    Status(StatusArgs),
    Resize(ResizeArgs),
    Recover(RecoverArgs),
    Rollback(RollbackArgs),
    Resume(ResumeArgs),
    Prune(PruneArgs),
    Watch(WatchArgs),
    Completion(CompletionArgs),
    /// Print the version
    #[command(after_help = "Examples:\n  kubectl volume version")]
    Version,
}

/// Ways to choose targets other than by name.
#[derive(Args, Clone, Debug, Default)]
pub struct Choosing {
    /// Choose StatefulSets and claims by label
    #[arg(short = 'l', long, value_name = "SELECTOR")]
    pub selector: Option<String>,
    /// Look in every namespace
    #[arg(short = 'A', long)]
    pub all_namespaces: bool,
}

/// The flags of every command that writes.
#[derive(Args, Clone, Debug)]
pub struct Writing {
    /// Do not ask
    #[arg(short, long)]
    pub yes: bool,
    /// Stop after the plan; `server` includes the API server's verdict, `client` only reads
    #[arg(long, value_name = "MODE", require_equals = true, num_args = 0..=1)]
    #[arg(default_value = "none", default_missing_value = "server", hide_default_value = true)]
    pub dry_run: DryRun,
    /// Print one document on stdout instead of text
    #[arg(short, long, value_name = "FORMAT")]
    pub output: Option<Format>,
    /// Stop waiting after this long, at the next safe point; 0 waits for ever
    #[arg(long, value_name = "DURATION", default_value = "10m", value_parser = duration)]
    pub timeout: Duration,
    #[command(flatten)]
    pub leasing: Leasing,
}

#[derive(Args, Clone, Debug)]
pub struct Leasing {
    /// How long the lock outlives a killed process
    #[arg(long, value_name = "SECONDS", default_value_t = 15, hide_short_help = true)]
    #[arg(value_parser = clap::value_parser!(u64).range(1..=60))]
    lease_seconds: u64,
}

impl Leasing {
    pub fn duration(&self) -> Duration {
        Duration::from_secs(self.lease_seconds)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub enum DryRun {
    None,
    Server,
    Client,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub enum Format {
    Json,
    Yaml,
}

pub fn duration(text: &str) -> Result<Duration, String> {
    match text {
        "0" => Ok(Duration::ZERO),
        _ => humantime::parse_duration(text).map_err(|_| "a duration looks like 30s, 10m or 1h30m".into()),
    }
}
