//! The command line: the public interface.

mod args;
mod exit;
mod operate;
mod prune;
mod recover;
mod resize;
mod resume;
mod rollback;
mod select;
mod signals;
mod words;

use std::process::ExitCode;

use args::{Cli, Subcommand};
use clap::Parser;
use exit::{Exit, Failure};
use operate::Session;

use crate::render::page::Stream;

pub fn main() -> ExitCode {
    let cli = Cli::parse();
    let exit = match tokio::runtime::Builder::new_multi_thread().enable_all().build() {
        Ok(runtime) => {
            let exit = runtime.block_on(run(cli));
            // A prompt that was interrupted is still reading the terminal.
            runtime.shutdown_background();
            exit
        }
        Err(error) => Failure::from(anyhow::Error::new(error).context("cannot start")).print(),
    };
    ExitCode::from(exit.code())
}

async fn run(Cli { command, connect }: Cli) -> Exit {
    match command {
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
        Subcommand::Version => {
            Stream::Stdout.print(&format!("kubectl volume {}\n", env!("CARGO_PKG_VERSION")));
            Exit::Done
        }
    }
}
