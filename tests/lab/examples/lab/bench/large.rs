//! The cluster that grows to 10,000 claims, and the cases that share it.

use anyhow::Result;
use lab::EtcdCloner;

use super::{
    Case, Setup, plan, process, rig::Rig, scale::Scale, status, table::Row, watch, workload::database,
};

const SETS: usize = 1000;
/// The first set has a namespace to itself. After it, ten share a namespace.
pub const ALONE: usize = 0;
/// From this set on, all share one.
pub const CROWDED: usize = 900;

/// The numbers of the sets in the full cluster.
pub fn sets(scale: Scale) -> Vec<usize> {
    scale.pick((0..SETS).collect(), (0..40).chain(CROWDED..CROWDED + 10).collect())
}

/// The namespace and the name of a set.
pub fn place(set: usize) -> (String, String) {
    let namespace = if set < CROWDED { set.div_ceil(10) } else { 99 };
    (format!("shop-{namespace:02}"), format!("db-{set:03}"))
}

pub fn measure(setup: &Setup, cases: &[Case], rows: &mut Vec<Row>) -> Result<()> {
    if !cases.iter().any(|case| matches!(case, Case::Status | Case::Plan | Case::Watch)) {
        return Ok(());
    }
    let (namespace, name) = place(ALONE);
    let rig = Rig::start(setup, &namespace)?;
    database(&name).start(&rig.ns);
    let mut cloner = rig.ns.freeze()?;

    let sets = sets(rig.scale);
    let (first, rest) = sets.split_at(sets.len() / 10);
    fill(&mut cloner, &first[1..])?;
    let tenth = cases.contains(&Case::Status).then(|| status::run(&rig, first.len())).transpose()?;
    fill(&mut cloner, rest)?;

    if let Some(tenth) = tenth {
        rows.extend(status::measure(&rig, &tenth)?);
    }
    if cases.contains(&Case::Plan) {
        rows.push(plan::measure(&rig)?);
    }
    // Last, because it changes the cluster.
    if cases.contains(&Case::Watch) {
        rows.extend(watch::measure(&rig)?);
    }
    Ok(())
}

fn fill(cloner: &mut EtcdCloner, sets: &[usize]) -> Result<()> {
    eprintln!("Adding {} StatefulSets...", sets.len());
    let original = place(ALONE);
    for (namespace, name) in sets.iter().copied().map(place) {
        cloner.store_copy(&[(&original.0, &namespace), (&original.1, &name)])?;
    }
    // The API server takes the copies in for a while, which would count against whatever runs first.
    process::await_rest()
}
