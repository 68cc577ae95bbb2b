//! A fault at every write of every operation, and other actors in the way.
//!
//! `cargo test` runs a seeded sample. `cargo sweep` runs every case, and repeats the known races.
//! `cargo histories` mixes faults and actors at random.

mod actors;
pub mod case;
mod checker;
mod histories;
mod kills;
pub mod operation;
mod place;
mod pool;
mod races;
mod run;
mod runbook;
mod takeover;

use std::collections::HashSet;

use case::Case;
use operation::{Operation, Storage};

/// Cases of each operation in the sample.
const FAULTS: usize = 2;
const TAKEOVERS: usize = 1;
const CLOUD_CASES: usize = 1;
/// Cases mostly wait for the cluster.
const WORKERS: usize = 10;

fn sample(operation: Operation) {
    let (takeovers, faults): (Vec<_>, _) =
        Case::all(operation, Storage::Pinned).into_iter().partition(Case::is_takeover);
    Case::run_sample(faults, FAULTS);
    if operation != Operation::Prune {
        Case::run_sample(takeovers, TAKEOVERS);
    }
}

#[test]
fn resize() {
    sample(Operation::Resize);
}

#[test]
fn offline_resize() {
    sample(Operation::OfflineResize);
}

#[test]
fn recover_by_lowering() {
    sample(Operation::Lower);
}

#[test]
fn recover_by_rebinding() {
    sample(Operation::Rebind);
}

#[test]
fn recover_a_deleted_claim() {
    sample(Operation::Undelete);
}

#[test]
fn recover_with_another_volume() {
    sample(Operation::Reconnect);
}

#[test]
fn apply() {
    sample(Operation::Apply);
}

#[test]
fn migrate() {
    sample(Operation::Migrate);
}

#[test]
fn rename() {
    sample(Operation::Rename);
}

#[test]
fn snapshot() {
    Case::run_sample(Case::all(Operation::Snapshot, Storage::Cloud), CLOUD_CASES);
}

#[test]
fn restore() {
    Case::run_sample(Case::all(Operation::Restore, Storage::Cloud), FAULTS);
}

#[test]
fn rollback() {
    sample(Operation::Rollback);
}

#[test]
fn prune() {
    sample(Operation::Prune);
}

#[test]
fn rollback_of_a_cloud_disk() {
    Case::run_sample(Case::all(Operation::Rollback, Storage::Cloud), CLOUD_CASES);
}

#[test]
fn rebinding_of_a_cloud_disk() {
    Case::run_sample(Case::all(Operation::Rebind, Storage::Cloud), CLOUD_CASES);
}

#[test]
#[ignore = "takes many minutes: run it with `cargo sweep`"]
fn every_case() {
    let only = std::env::var("SWEEP_ONLY").unwrap_or_default();
    // Recording a variant takes seconds, so those that cannot match are left out first.
    let operations = Operation::ALL.map(|it| format!("{it:?}"));
    let named = Vec::from_iter(only.split(',').filter(|part| operations.iter().any(|name| name == part)));
    let variants: Vec<_> = Storage::ALL
        .into_iter()
        .flat_map(|storage| Operation::ALL.map(|it| (it, storage)))
        .filter(|(operation, storage)| operation.runs_on(*storage))
        .filter(|(operation, _)| named.iter().all(|name| format!("{operation:?}") == *name))
        .collect();
    let mut cases: Vec<_> =
        variants.iter().flat_map(|&(operation, storage)| Case::all(operation, storage)).collect();
    cases.retain(|case| only.split(',').all(|part| format!("{case:?}").contains(part)));
    assert!(!cases.is_empty(), "no case matches {only:?}");

    let results = pool::run_all(&cases, WORKERS, Case::run);

    println!("| Operation | Storage | Writes | Cases | Of which takeovers | Fault met its write | Failed |");
    for (operation, storage) in variants {
        let done: Vec<_> = results
            .iter()
            .filter(|(case, _)| (case.operation, case.storage) == (operation, storage))
            .collect();
        let writes = done.iter().map(|(case, _)| &case.place).collect::<HashSet<_>>().len();
        let takeovers = done.iter().filter(|(case, _)| case.is_takeover()).count();
        let [met, failed] =
            [Some(true), None].map(|wanted| done.iter().filter(|(_, result)| *result == wanted).count());
        println!(
            "| {operation:?} | {storage:?} | {writes} | {} | {takeovers} | {met} | {failed} |",
            done.len()
        );
    }
    let failed = results.iter().filter(|(_, result)| result.is_none());
    let failed: Vec<_> = failed.map(|(case, _)| format!("{case:?}")).collect();
    assert!(failed.is_empty(), "these cases failed:\n{}", failed.join("\n"));
}
