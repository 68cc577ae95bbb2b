//! `migrate` on stand-in nodes. `scenarios/migrate.rs` has the runs that real nodes make too.

mod data;
mod downtime;
mod failures;
mod fleets;
mod neighbours;
mod plans;

use lab::{Namespace, Request, eventually};
use serde_json::Value;

use crate::support::*;

/// The command line with the lab's image, and with every consent.
pub fn migrating(ns: &Namespace, words: &str) -> String {
    format!("migrate {words} --image {} --allow-restart -y", ns.lab().mover_image())
}

fn asks_for_last_pass(request: &Request) -> bool {
    request.method == "PATCH"
        && request.path.contains("/pods/")
        && request.body.to_string().contains("last-pass")
}

/// The claim that the copy of `data-db-0` is made in, once it is Bound.
#[track_caller]
fn temporary_claim(ns: &Namespace) -> Value {
    let find =
        || ns.list("pvc").into_iter().find(|it| name(it) != "data-db-0" && it["status"]["phase"] == "Bound");
    eventually("the copy has a volume", || find().is_some());
    find().unwrap()
}

#[track_caller]
fn temporary_volume(ns: &Namespace) -> Value {
    volume_of(ns, name(&temporary_claim(ns)))
}
