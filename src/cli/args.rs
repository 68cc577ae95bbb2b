//! Defines the commands, and the flags that all commands share.

use clap::Parser;

use super::completion::args::CompletionArgs;
use super::resume::ResumeArgs;
use crate::connect::ConnectFlags;
use crate::jobs::apply::command::ApplyArgs;
use crate::jobs::migrate::command::MigrateArgs;
use crate::jobs::prune::command::PruneArgs;
use crate::jobs::recover::command::RecoverArgs;
use crate::jobs::rename::command::RenameArgs;
use crate::jobs::resize::command::ResizeArgs;
use crate::jobs::restore::command::RestoreArgs;
use crate::jobs::rollback::command::RollbackArgs;
use crate::jobs::snapshot::SnapshotArgs;
use crate::status::command::StatusArgs;
use crate::watch::command::WatchArgs;

/// Resize, repair and move the volumes of StatefulSets and other workloads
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
pub(crate) struct Cli {
    #[command(subcommand)]
    pub command: Subcommand,
    #[command(flatten)]
    pub connect: ConnectFlags,
}

#[derive(clap::Subcommand)]
pub(crate) enum Subcommand {
    Status(StatusArgs),
    Resize(ResizeArgs),
    Recover(RecoverArgs),
    Rollback(RollbackArgs),
    Apply(ApplyArgs),
    Migrate(MigrateArgs),
    Snapshot(SnapshotArgs),
    Restore(RestoreArgs),
    Rename(RenameArgs),
    Resume(ResumeArgs),
    Prune(PruneArgs),
    Watch(WatchArgs),
    Completion(CompletionArgs),
    /// Print the version
    #[command(after_help = "Examples:\n  kubectl volume version")]
    Version,
}
