//! The checks that follow from the table of driver facts.

use serde_json::json;

use super::input::{CheckInput, ResizedClaim, names};
use super::lookups::{CustomKind, CustomResource, Lookup};
use crate::diagnose::drivers::{DriverFact, FACTS, Fact, When, facts_about};
use crate::diagnose::expansion::is_known_to_need_detach;
use crate::k8s::body::Body;
use crate::k8s::json::Json;
use crate::k8s::snapshot::Snapshot;
use crate::k8s::storage::{MIGRATED_TO, Volume};
use crate::plan::Plan;
use crate::plan::reason::Reason;
use crate::text::note::{Note, listing};

pub(crate) fn check(plan: &mut Plan, input: &CheckInput) {
    warn_of_detach(plan, input);
    for lowered in input.resized().filter(|resized| resized.to < resized.claim.request) {
        for fact in facts_about(lowered.driver) {
            if let Fact::KeepsFailedSize(resource) = fact {
                block_stored_size(plan, input, &lowered, *resource);
            }
        }
    }
    for DriverFact { drivers, fact, .. } in FACTS {
        let Fact::Limit(when, text) = fact else { continue };
        let claims =
            input.growing().filter(|growing| growing.driver.is_some_and(|driver| drivers.contains(&driver)));
        let claims: Vec<_> = claims.filter(|growing| applies(when, input, growing)).collect();
        if claims.is_empty() {
            continue;
        }
        let about = |claims| Note::new(format!("{}: {text}", names(claims)));
        match when {
            When::Always => plan.warn(*text),
            When::HandleHas(_) | When::Migrated => plan.warn(about(&claims)),
            When::Above(most) | When::TypeAbove(_, most) | When::Crossing(most) => {
                plan.warn(input.suggest_size_up_to(about(&claims), *most, &claims));
            }
            When::Snapshotted => snapshots(plan, input, &claims, text),
        }
    }
}

fn snapshots(plan: &mut Plan, input: &CheckInput, claims: &[ResizedClaim], text: &str) {
    let Some(snapshots) = input.ask(Lookup::Snapshots(input.namespace().into())) else {
        return plan.not_checked.push(
            "whether the volume has snapshots, which keep this driver from growing it (they cannot be \
             listed)"
                .into(),
        );
    };
    for claim in claims.iter().map(|growing| growing.claim.name()) {
        let own = snapshots.iter().map(Snapshot::of).filter(|it| it.claim.as_deref() == Some(claim));
        let own: Vec<_> = own.map(|it| format!("volumesnapshot/{}", it.meta.name)).collect();
        if !own.is_empty() {
            plan.warn(format!("pvc/{claim} has {}. {text}", listing(own)));
        }
    }
}

fn applies(when: &When, input: &CheckInput, growing: &ResizedClaim) -> bool {
    match when {
        When::Always | When::Snapshotted => true,
        When::Above(most) => growing.to > *most,
        When::TypeAbove(kind, most) => {
            let class = input.class_of(growing.claim);
            growing.to > *most
                && class.is_some_and(|class| class.parameters.get("type").is_some_and(|it| it == kind))
        }
        When::Crossing(most) => growing.claim.capacity <= *most && growing.to > *most,
        When::HandleHas(part) => {
            growing.volume.and_then(Volume::handle).is_some_and(|handle| handle.contains(part))
        }
        When::Migrated => growing.claim.meta.annotation(MIGRATED_TO).is_some(),
    }
}

/// Once a claim is patched in vain, the resizer's backoff adds to the time for which its pod is stopped later.
fn warn_of_detach(plan: &mut Plan, input: &CheckInput) {
    let is_used = |growing: &ResizedClaim| input.cluster.is_used(growing.claim.name());
    let claims: Vec<_> = input
        .growing()
        .filter(|it| is_used(it) && is_known_to_need_detach(input.cluster, it.claim))
        .collect();
    if claims.is_empty() || input.goal.allow_restart || input.set.is_none() {
        return;
    }
    let note = Note::new(format!("The driver of {} is known to grow only detached volumes", names(&claims)));
    plan.warn(note.suggest("To stop the pods, one at a time", input.command().arg("--allow-restart")));
}

/// Blocks a recovery that the driver would report as done, although it has changed nothing.
fn block_stored_size(
    plan: &mut Plan,
    input: &CheckInput,
    lowered: &ResizedClaim,
    [kind, plural, group]: [&'static str; 3],
) {
    let Some(name) = lowered.volume.and_then(Volume::handle).or_else(|| lowered.claim.volume.clone()) else {
        return;
    };
    let mut resource = CustomResource {
        custom: CustomKind::new(kind, plural, group),
        namespace: None,
        name: name.to_lowercase(),
    };
    let found = input.ask(Lookup::Resource(resource.clone())).and_then(<[_]>::first);
    if found
        .and_then(|found| found.spec().size("/capacity"))
        .is_some_and(|stored| stored <= lowered.claim.capacity)
    {
        return;
    }
    let note = Note::new(format!(
        "The driver keeps the failed size of pvc/{} in {resource}, and would report a smaller size as \
         reached without growing anything. Add space to the pool, and the expansion finishes by itself. Or \
         first correct the size in that resource",
        lowered.claim.name()
    ));
    let Some(found) = found else {
        return plan.block(
            Reason::ExpansionFailed,
            format!("{}. It cannot be read, which needs `list` on {plural}.{group}", note.message),
        );
    };
    resource.namespace = found.object_namespace();
    let correct = resource.patch(&json!({"spec": {"capacity": lowered.claim.capacity.bytes().to_string()}}));
    plan.block(
        Reason::ExpansionFailed,
        note.suggest("To correct it", correct).suggest("Then", input.command()),
    );
}
