//! The command line: the public interface.

mod args;
mod completion;
mod exit;
mod operate;
mod prune;
mod recover;
mod resize;
mod resume;
mod rollback;
mod select;
mod signals;
mod status;
mod watch;
mod words;

use std::process::ExitCode;

use args::{Cli, Subcommand};
use clap::Parser;
use exit::{Exit, Failure};
use operate::Session;

use crate::render::page::Stream;

pub fn main() -> ExitCode {
    let exit = match tokio::runtime::Builder::new_multi_thread().enable_all().build() {
        Ok(runtime) => {
            let exit = runtime.block_on(run());
            // A prompt that was interrupted is still reading the terminal.
            runtime.shutdown_background();
            exit
        }
        Err(error) => Failure::from(anyhow::Error::new(error).context("cannot start")).print(),
    };
    ExitCode::from(exit.code())
}

async fn run() -> Exit {
    // Its words are an unfinished command line, which the parser would refuse.
    let mut words = std::env::args_os().skip(1).map(|word| word.to_string_lossy().into_owned());
    if words.next().is_some_and(|word| word == "__complete") {
        return completion::answer(&words.collect::<Vec<_>>()).await;
    }
    let Cli { command, connect } = Cli::parse();
    match command {
        Subcommand::Status(args) => status::run(&connect, &args).await,
        Subcommand::Resize(args) => {
            Session::conduct(&connect, &args.writing, args.request(), resize::plans).await
        }
        Subcommand::Recover(args) => {
            Session::conduct(&connect, &args.writing, args.request(), recover::plans).await
        }
        Subcommand::Resume(args) => {
            Session::conduct(&connect, &args.writing, args.request(), resume::plans).await
        }
        Subcommand::Rollback(args) => {
            Session::conduct(&connect, &args.writing, args.request(), rollback::plans).await
        }
        Subcommand::Prune(args) => {
            Session::conduct(&connect, &args.writing, args.request(), prune::plans).await
        }
        Subcommand::Watch(args) => watch::run(&connect, &args).await,
        Subcommand::Completion(args) => args.print(),
        Subcommand::Version => {
            Stream::Stdout.print(&format!("kubectl volume {}\n", env!("CARGO_PKG_VERSION")));
            Exit::Done
        }
    }
}
