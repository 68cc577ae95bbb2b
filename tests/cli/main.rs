//! The command line, run as a user runs it, against the lab.

// A test that cannot go on should stop there, in a helper too.
#![allow(clippy::unwrap_used)]

mod architecture;
mod argo;
mod completion;
mod fit;
mod guides;
mod install;
mod interleaving;
mod kubeconfig;
mod recover;
mod resize;
mod rollback;
mod scale;
mod scenarios;
mod status;
mod stored;
mod support;
mod sweep;
mod watch;

mod apply;

mod migrate;
mod unattended;
