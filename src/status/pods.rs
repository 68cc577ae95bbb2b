//! Reports pods that cannot start, and pods that still have an operation's hold.

use k8s_openapi::jiff::Timestamp;

use super::index::Index;
use super::input::NamespaceInput;
use super::report::{ClaimHealth, Concern, Finding, Rows};
use crate::k8s::marks;
use crate::k8s::pod::Pod;
use crate::k8s::target::Target;
use crate::plan::waits;
use crate::text::note::{Command, Note};

/// Returns the findings about pods, and marks the rows of a stuck pod's claims as `PodStuck`.
pub(crate) fn examine(part: &NamespaceInput, index: &Index, rows: &mut Rows, now: Timestamp) -> Vec<Finding> {
    let cluster = &part.inventory.cluster;
    let mut findings = Vec::new();
    for pod in cluster.pods.values() {
        let about = pod.target();
        let claims: Vec<String> = pod.claims.iter().map(|used| used.claim.clone()).collect();
        let is_chosen = part.covers(&about)
            || part.covers(&pod.counts_as())
            || claims.iter().any(|claim| rows.contains_key(claim));
        if !is_chosen {
            continue;
        }
        let held = held(pod, &about, index).map(|note| (Concern::PodHeld, note));
        let Some((concern, note)) = held.or_else(|| waiting(pod, index, rows, now)) else { continue };
        findings.push(Finding { concern, namespace: cluster.namespace.clone(), about, claims, note });
    }
    findings
}

fn waiting(pod: &Pod, index: &Index, rows: &mut Rows, now: Timestamp) -> Option<(Concern, Note)> {
    // An operation deletes and re-creates claims on purpose.
    if !waits::may_wait(pod) || pod.claims.iter().any(|used| index.is_midway(&used.claim)) {
        return None;
    }
    let near = index.around_pod(pod);
    let note = waits::of_pod(&near, pod, Some(now))?;
    for used in &pod.claims {
        if let Some(row) = rows.get_mut(&used.claim)
            && matches!(row.state, ClaimHealth::Ok | ClaimHealth::Unbound)
        {
            row.state = ClaimHealth::PodStuck;
        }
    }
    let concern = match pod.node {
        Some(_) if pod.meta.terminating => Concern::SetStuck,
        Some(_) if near.claims_of(pod).iter().all(|claim| claim.bound) => Concern::VolumeNotMounted,
        _ => Concern::PodStuck,
    };
    Some((concern, note))
}

fn held(pod: &Pod, target: &Target, index: &Index) -> Option<Note> {
    let release = pod.release_command()?;
    let mut claims = pod.claims.iter().map(|used| Target::claim(&used.claim));
    if let Some(claim) = claims.find(|claim| index.is_busy(claim)) {
        let note = Note::new(format!(
            "{target} was stopped by an unfinished operation, whose finalizer keeps the pod from being \
             replaced"
        ));
        return Some(note.suggest("To finish the operation", Command::plugin("resume").arg(claim)));
    }
    let note = Note::new(format!(
        "{target} has the finalizer {}, so it cannot be replaced, and no unfinished operation is known that \
         would remove the finalizer",
        marks::HOLD
    ));
    Some(note.suggest("To remove the finalizer, once the pod's claims are Bound", release))
}
