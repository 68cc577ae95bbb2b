//! A fault at every write of every operation, and other actors in the way.
//!
//! `cargo test` runs a seeded sample. `cargo sweep` runs every case, and repeats the known races.

mod actors;
pub mod case;
mod checker;
pub mod operation;
mod races;
mod runbook;

use std::collections::BTreeMap;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Mutex;

use case::Case;
use operation::Operation;

/// Cases of each operation in the sample.
const SAMPLE: usize = 5;
/// They mostly wait for the cluster.
const WORKERS: usize = 8;

fn sample(operation: Operation) {
    Case::run_sample(Case::all(operation), SAMPLE);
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
fn rollback() {
    sample(Operation::Rollback);
}

#[test]
fn prune() {
    sample(Operation::Prune);
}

#[test]
#[ignore = "takes many minutes: run it with `cargo sweep`"]
fn every_case() {
    let cases = Mutex::new(Operation::ALL.into_iter().flat_map(Case::all).collect::<Vec<_>>());
    let results = Mutex::new(Vec::new());
    std::thread::scope(|scope| {
        for _ in 0..WORKERS {
            scope.spawn(|| {
                while let Some(case) = { cases.lock().unwrap().pop() } {
                    let result = catch_unwind(AssertUnwindSafe(|| case.run())).ok();
                    results.lock().unwrap().push((case, result));
                }
            });
        }
    });

    let mut by_operation = BTreeMap::<_, Vec<_>>::new();
    results
        .into_inner()
        .unwrap()
        .into_iter()
        .for_each(|done| by_operation.entry(done.0.operation).or_default().push(done));
    println!("| Operation | Writes | Cases | Fault met its write | Failed |");
    for (operation, done) in &by_operation {
        let count = |wanted| done.iter().filter(|(_, result)| *result == wanted).count();
        let writes = done.len() / Case::PER_WRITE;
        println!("| {operation:?} | {writes} | {} | {} | {} |", done.len(), count(Some(true)), count(None));
    }
    let failed: Vec<_> = by_operation
        .values()
        .flatten()
        .filter(|(_, result)| result.is_none())
        .map(|(case, _)| case)
        .collect();
    assert!(failed.is_empty(), "{failed:#?}");
}
