//! The side that has the target asks a [`source::Source`] about directories and blocks, and writes what differs.
//!
//! ```text
//! command ► copy ► target_check                     before the first write
//!                ► tree ► content ► read_back       one pass
//!                ► source, here or through network  every question about the source
//! ```

mod attributes;
mod blocks;
mod command;
mod content;
mod copy;
mod error;
mod ledger;
mod meter;
mod network;
mod node;
mod path;
mod read_back;
mod source;
mod stat;
mod survey;
mod target_check;
mod tls;
mod tree;
mod volume;
mod wire;

#[cfg(test)]
mod tests;

pub(crate) use command::main;
