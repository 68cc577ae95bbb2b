//! The inside of `kubectl volume`.
//!
//! This library is internal and changes without notice: the command line is the public interface.
//! `docs/architecture.md` shows how the modules fit together.

#![warn(unreachable_pub)]

mod checks;
mod cli;
mod client;
mod command;
pub mod connect;
mod copy_pods;
mod diagnose;
mod engine;
mod jobs;
mod journal;
mod k8s;
mod manifest;
mod mover;
mod ops;
mod placement;
mod plan;
mod render;
mod sizing;
mod status;
mod steps;
mod text;
mod usage;
mod watch;

#[cfg(test)]
mod fixtures;
#[cfg(test)]
mod simulation;

// The tests of the binary read and write YAML as the product does.
pub use text::yaml;

pub fn main() -> std::process::ExitCode {
    // The mover is no command for people, so it has a parser of its own, and no place in the help.
    if std::env::args_os().nth(1).is_some_and(|word| word == "mover") { mover::main() } else { cli::main() }
}
