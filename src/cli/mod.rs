//! Implements the command line, which is the public interface.

mod args;
mod completion;
mod empty_values;
mod flag_hints;
mod resume;

use std::ffi::OsString;
use std::process::ExitCode;

use clap::{CommandFactory, FromArgMatches};

use self::args::{Cli, Subcommand};
use crate::command::args::Stdin;
use crate::command::exit::{Exit, Failure};
use crate::command::session::Invocation;
use crate::jobs::{apply, migrate, prune, recover, rename, resize, restore, rollback, snapshot};
use crate::render::page::{KubeContext, Stream};
use crate::{jobs, status, watch};

pub(crate) fn main() -> ExitCode {
    let exit = match tokio::runtime::Builder::new_multi_thread().enable_all().build() {
        Ok(runtime) => {
            let exit = runtime.block_on(run());
            // The shutdown must not wait, because an interrupted prompt is still reading the terminal.
            runtime.shutdown_background();
            exit
        }
        Err(error) => {
            Failure::from(anyhow::Error::new(error).context("cannot start")).print(&KubeContext::default())
        }
    };
    ExitCode::from(exit.code())
}

async fn run() -> Exit {
    // The arguments of `__complete` are an unfinished command line, which clap would refuse.
    let words = Vec::from_iter(std::env::args_os().skip(1).map(|word| word.to_string_lossy().into_owned()));
    if let [first, rest @ ..] = &words[..]
        && first == "__complete"
    {
        return completion::answer(rest).await;
    }
    let Cli { command, connect } =
        parse(std::env::args_os()).unwrap_or_else(|error| flag_hints::improve(error, &words).exit());
    // The word may also be the name of a StatefulSet, so the hint comes before any plan.
    if let Some(hint) = flag_hints::detached_class(&words) {
        Stream::Stderr.print(&format!("tip: {hint}\n"));
    }
    let cli = Invocation { jobs: jobs::of, flags: &connect };
    match command {
        Subcommand::Status(args) => status::command::run(&connect, &args).await,
        Subcommand::Resize(args) => {
            cli.run(&args.write_args, args.manifest_args.stdin(), args.request(), resize::command::propose)
                .await
        }
        Subcommand::Apply(args) => {
            cli.run(&args.write_args, args.manifest_args.stdin(), args.request(), apply::command::propose)
                .await
        }
        Subcommand::Migrate(args) => {
            cli.run(&args.write_args, Stdin::Unread, args.request(), migrate::command::propose).await
        }
        Subcommand::Snapshot(args) => {
            cli.run(&args.write_args, Stdin::Unread, args.request(), snapshot::propose).await
        }
        Subcommand::Restore(args) => {
            cli.run(&args.write_args, Stdin::Unread, args.request(), restore::command::propose).await
        }
        Subcommand::Rename(args) => {
            cli.run(&args.write_args, Stdin::Unread, args.request(), rename::command::propose).await
        }
        Subcommand::Recover(args) => {
            cli.run(&args.write_args, Stdin::Unread, args.request(), recover::command::propose).await
        }
        Subcommand::Resume(args) => {
            cli.run(&args.write_args, Stdin::Unread, args.request(), resume::propose).await
        }
        Subcommand::Rollback(args) => {
            cli.run(&args.write_args, Stdin::Unread, args.request(), rollback::command::propose).await
        }
        Subcommand::Prune(args) => {
            cli.run(&args.write_args, Stdin::Unread, args.request(), prune::command::propose).await
        }
        Subcommand::Watch(args) => watch::command::run(&connect, &args).await,
        Subcommand::Completion(args) => completion::print(&args),
        Subcommand::Version => {
            Stream::Stdout.print(&format!("kubectl volume {}\n", env!("CARGO_PKG_VERSION")));
            Exit::Done
        }
    }
}

pub(crate) fn parse(
    words: impl IntoIterator<Item = impl Into<OsString> + Clone>,
) -> Result<Cli, clap::Error> {
    let mut cli = Cli::command();
    let matches = cli.try_get_matches_from_mut(words)?;
    empty_values::refuse(&mut cli, &matches)?;
    Cli::from_arg_matches(&matches)
}
