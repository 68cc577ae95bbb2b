//! Defines the flags that several commands share.

use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::time::Duration;

use clap::{Args, ValueEnum};

use crate::manifest::input::is_stdin;
use crate::manifest::{self, Manifests};
use crate::plan::UsageError;
use crate::plan::consents::Consents;

/// Ways to choose targets other than by name.
#[derive(Args, Clone, Debug, Default)]
pub(crate) struct SelectorArgs {
    /// Choose StatefulSets and claims by label
    #[arg(short = 'l', long, value_name = "SELECTOR")]
    pub selector: Option<String>,
    /// Look in every namespace
    #[arg(short = 'A', long)]
    pub all_namespaces: bool,
}

/// The flags of every command that writes.
#[derive(Args, Clone, Debug)]
pub(crate) struct WriteArgs {
    /// Run the plan without asking
    #[arg(short, long)]
    pub yes: bool,
    /// Run without asking if the plan has this ID, which --dry-run prints; otherwise exit 3
    #[arg(long, value_name = "ID", value_parser = clap::builder::NonEmptyStringValueParser::new())]
    pub approve: Option<String>,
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
    /// With several workloads, leave out those that are blocked or fail, and go on with the others
    #[arg(long)]
    pub keep_going: bool,
    #[command(flatten)]
    pub leasing: LeaseArgs,
}

#[derive(Args, Clone, Debug)]
pub(crate) struct LeaseArgs {
    /// How long the workload stays locked after this process is killed
    #[arg(long, value_name = "SECONDS", default_value_t = 15, hide_short_help = true)]
    #[arg(value_parser = clap::value_parser!(u64).range(1..=60))]
    lease_seconds: u64,
}

impl LeaseArgs {
    pub(crate) fn duration(&self) -> Duration {
        Duration::from_secs(self.lease_seconds)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub(crate) enum DryRun {
    None,
    Server,
    Client,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub(crate) enum Format {
    Json,
    Yaml,
}

pub(crate) fn duration(text: &str) -> Result<Duration, String> {
    match text {
        "0" => Ok(Duration::ZERO),
        _ => humantime::parse_duration(text).map_err(|_| "a duration looks like 30s, 10m or 1h30m".into()),
    }
}

/// Where the manifests come from.
#[derive(Args, Clone, Debug, Default)]
#[group(id = "manifests", multiple = false)]
pub(crate) struct ManifestArgs {
    /// Read the StatefulSets and claims in this file or directory, or - for stdin; can be repeated
    #[arg(short, long, value_name = "FILE")]
    filename: Vec<PathBuf>,
    /// Read the StatefulSets and claims that `kubectl kustomize DIR` prints
    #[arg(short, long, value_name = "DIR")]
    kustomize: Option<PathBuf>,
}

/// What a command does with standard input.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Stdin {
    Unread,
    HeldManifests,
}

impl ManifestArgs {
    pub(crate) fn is_given(&self) -> bool {
        !self.filename.is_empty() || self.kustomize.is_some()
    }

    pub(crate) fn stdin(&self) -> Stdin {
        if self.filename.iter().any(|path| is_stdin(path)) { Stdin::HeldManifests } else { Stdin::Unread }
    }

    pub(crate) fn read(&self) -> Result<Manifests, UsageError> {
        manifest::read(&self.filename, self.kustomize.as_deref())
    }

    /// Returns the flags again, for a suggested command.
    pub(crate) fn words(&self) -> Vec<String> {
        let files = self.filename.iter().map(|path| ("-f", path));
        let all = files.chain(self.kustomize.iter().map(|path| ("-k", path)));
        all.flat_map(|(flag, path)| [flag.to_owned(), path.display().to_string()]).collect()
    }
}

/// The consents of the commands that change volumes and templates.
#[derive(Args, Clone, Debug)]
pub(crate) struct ConsentArgs {
    /// Stop pods if that is needed
    #[arg(long)]
    allow_restart: bool,
    #[command(flatten)]
    parallel_args: ParallelArgs,
    /// Allow growth of more than tenfold
    #[arg(long)]
    allow_large: bool,
    /// Go ahead although the named GitOps tool or operator manages the workload; can be repeated
    #[arg(long, value_name = "NAME", value_parser = clap::builder::NonEmptyStringValueParser::new())]
    ignore_manager: Vec<String>,
    #[command(flatten)]
    snapshot_args: SnapshotArgs,
}

#[derive(Args, Clone, Debug)]
pub(crate) struct ParallelArgs {
    /// How many workloads may have a pod stopped at one time [default: 1]
    #[arg(long, value_name = "N")]
    pub parallel: Option<NonZeroUsize>,
}

#[derive(Args, Clone, Debug)]
pub(crate) struct SnapshotArgs {
    /// First take a VolumeSnapshot of each claim that changes, with this class or the driver's default
    #[arg(long, value_name = "CLASS", require_equals = true, num_args = 0..=1, default_missing_value = "")]
    snapshot: Option<String>,
}

impl SnapshotArgs {
    pub(crate) fn consents(&self) -> Consents {
        Consents { snapshot_class: self.snapshot.clone(), ..Consents::default() }
    }
}

impl ConsentArgs {
    pub(crate) fn consents(&self) -> Consents {
        Consents {
            allow_large: self.allow_large,
            allow_restart: self.allow_restart,
            parallel: self.parallel_args.parallel,
            ignored_managers: self.ignore_manager.iter().cloned().collect(),
            ..self.snapshot_args.consents()
        }
    }
}
