//! `migrate` on stand-in nodes. `scenarios/migrate.rs` has the runs that real nodes make too.

mod failures;
mod neighbours;
mod plans;

use lab::Namespace;

/// The command line with the lab's image, and with every consent.
pub fn migrating(ns: &Namespace, words: &str) -> String {
    format!("migrate {words} --image {} --allow-restart -y", ns.lab().mover_image())
}
