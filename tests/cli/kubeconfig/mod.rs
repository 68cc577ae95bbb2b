//! The plugin connects as kubectl does.
//!
//! Most tests point both programs at a server that records who is asking, and compare.

mod bench;
mod failures;
mod identity;
mod logins;
mod output;
pub mod pki;
mod real_server;
mod routes;
pub mod server;
