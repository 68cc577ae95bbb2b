//! Checks that each claim can be snapshotted as asked.

use std::collections::BTreeSet;

use super::input::CheckInput;
use super::lookups::Lookup;
use crate::journal::goal::JobName;
use crate::k8s::claim::Claim;
use crate::k8s::meta::Meta;
use crate::plan::Plan;
use crate::plan::effect::Effect;
use crate::plan::reason::Reason;
use crate::text::note::{Command, Note, listing};

const DEFAULT_CLASS: &str = "snapshot.storage.kubernetes.io/is-default-class";

/// A resumed operation keeps its goal, so it would go on without the snapshots that are now asked for.
pub(crate) fn check_resumed(plan: &mut Plan, input: &CheckInput) {
    let is_asked_late =
        input.is_resumed && input.consents.snapshot_class.is_some() && input.goal.snapshots.is_none();
    // A claim that the operation itself created was never going to be snapshotted.
    let is_original = |name: &String| {
        let uid = input.cluster.claims.get(name).map(|claim| &claim.meta.uid);
        input.goal.claim(name).is_none_or(|planned| planned.uid.as_ref() == uid)
    };
    if is_asked_late
        && Effect::changed_volumes(&input.effects, input.cluster, input.workload).iter().any(is_original)
    {
        let resume = || Command::plugin("resume").arg(input.workload);
        let note = Note::new(
            "The unfinished operation was started without --snapshot, and may already have changed a claim",
        )
        .suggest("To finish the operation without snapshots", resume())
        .suggest("To give up instead, so that you can start again with --snapshot", resume().arg("--abort"));
        plan.block(Reason::Unfinished, note);
    }
}

pub(crate) fn check(plan: &mut Plan, input: &CheckInput) {
    if input.is_resumed {
        return;
    }
    let Some(goal) = &input.goal.snapshots else { return };
    let is_own_job = input.goal.job == JobName::Snapshot;
    let (flag, or_without) =
        if is_own_job { ("--class", "") } else { ("--snapshot", ", or leave --snapshot out") };
    if !is_own_job {
        plan.facts.push(format!(
            "First, {} taken, and kept. No pod is stopped before that.",
            match goal.claims.len() {
                1 => "a VolumeSnapshot is".into(),
                count => format!("{count} VolumeSnapshots are"),
            }
        ));
    }
    let Some(classes) = input.ask(Lookup::SnapshotClasses) else {
        return plan
            .not_checked
            .push("whether there is a VolumeSnapshotClass for these claims (you may not list them)".into());
    };
    let problem = |claim: &Claim| {
        let driver = input.cluster.driver_of(claim).unwrap_or("these volumes");
        let own: Vec<_> = classes.iter().filter(|class| class["driver"] == driver).map(Meta::of).collect();
        let names = listing(own.iter().map(|class| &class.name));
        let defaults = own.iter().filter(|class| class.annotation(DEFAULT_CLASS) == Some("true")).count();
        Some(match &goal.class {
            _ if claim.meta.terminating || !claim.bound => format!(
                "pvc/{} is not bound, or is being deleted, so it cannot be snapshotted. Name the other claims{or_without}",
                claim.name()
            ),
            _ if classes.is_empty() => {
                format!(
                    "This cluster has no snapshot API, or no VolumeSnapshotClass. Install them{or_without}"
                )
            }
            _ if own.is_empty() => {
                format!("There is no VolumeSnapshotClass for {driver}. Create one{or_without}")
            }
            Some(name) if own.iter().all(|class| class.name != *name) => {
                format!("{driver} has no VolumeSnapshotClass {name}. It has: {names}")
            }
            None if defaults != 1 => {
                format!(
                    "{driver} has no single default VolumeSnapshotClass. Name one with {flag}=CLASS. It \
                     has: {names}"
                )
            }
            _ => return None,
        })
    };
    // A repeated command also lists the claims that it has finished, whose snapshots exist.
    let changed = if is_own_job {
        goal.claims.clone()
    } else {
        Effect::changed_volumes(&input.effects, input.cluster, input.workload)
    };
    let problems: BTreeSet<String> =
        changed.iter().filter_map(|name| problem(input.cluster.claims.get(name)?)).collect();
    for why in problems {
        plan.block(Reason::NoSnapshotClass, why);
    }
}
