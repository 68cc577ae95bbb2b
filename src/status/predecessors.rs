//! Guesses whether a StatefulSet was renamed, and so has come up empty beside the claims of its old name.

use std::collections::{BTreeMap, BTreeSet};

use k8s_openapi::jiff::{SignedDuration, Timestamp};

use super::report::{ClaimHealth, Concern, Finding, Rows};
use crate::k8s::claim::Claim;
use crate::k8s::cluster_state::{ClusterState, with_prefix};
use crate::k8s::set::Set;
use crate::text::note::{Command, Note, listing};

/// After this long, someone would have noticed that the data is missing.
const FRESH: SignedDuration = SignedDuration::from_hours(7 * 24);

pub(super) fn examine(cluster: &ClusterState, rows: &Rows, now: Timestamp) -> Vec<Finding> {
    let mut findings = Vec::new();
    if !cluster.claims.values().any(|claim| is_idle(cluster, claim)) {
        return findings;
    }
    // Many sets call their template `data`, so only the newest one is taken for the successor.
    let mut sets = Vec::from_iter(cluster.sets.values());
    sets.sort_by_key(|set| std::cmp::Reverse(set.meta.created));
    let mut taken = BTreeSet::new();
    for set in sets {
        let own: Vec<&Claim> = cluster.members(set).iter().map(|member| member.claim).collect();
        // A claim that named its volume from the start was given data.
        let is_fresh = |claim: &&Claim| {
            claim.prebound_at.is_none()
                && claim.meta.created.is_some_and(|created| now.duration_since(created) < FRESH)
        };
        let shown = own.iter().filter_map(|claim| rows.get(claim.name()));
        let claims: Vec<String> =
            shown.filter(|row| row.state != ClaimHealth::Unused).map(|row| row.name.clone()).collect();
        if claims.is_empty() || !own.iter().all(is_fresh) {
            continue;
        }
        let first_created = own.iter().filter_map(|claim| claim.meta.created).min();
        for (old, left) in predecessors(cluster, set, first_created) {
            if !taken.insert(old) {
                continue;
            }
            let note = Note::new(format!(
                "{} has new claims, and no pod uses the older {}. The set may have been renamed from {old}, and \
                 have started without its data",
                set.target(),
                listing(left.iter().map(|claim| claim.target()))
            ));
            let rename = Command::plugin("rename").args([old, set.name(), "--allow-restart"]);
            findings.push(Finding {
                concern: Concern::MayBeRenamed,
                namespace: cluster.namespace.clone(),
                about: set.target(),
                claims: claims.clone(),
                note: note.suggest("If so, to give it those volumes, and park its new ones", rename),
            });
        }
    }
    findings
}

fn is_idle(cluster: &ClusterState, claim: &Claim) -> bool {
    claim.bound
        && !claim.meta.terminating
        && !cluster.is_used(claim.name())
        && cluster.set_of(claim).is_none_or(|set| set.ordinals.is_empty())
}

/// Returns the earlier names under which each of the set's templates has idle claims, with those claims.
fn predecessors<'a>(
    cluster: &'a ClusterState,
    set: &Set,
    before: Option<Timestamp>,
) -> BTreeMap<&'a str, Vec<&'a Claim>> {
    let mut found = BTreeMap::<&str, Vec<&Claim>>::new();
    for template in &set.templates {
        let prefix = format!("{}-", template.name);
        for claim in with_prefix(&cluster.claims, prefix.clone()) {
            if let Some((old, ordinal)) = claim.name()[prefix.len()..].rsplit_once('-')
                && ordinal.parse::<u64>().is_ok()
                && claim.meta.created <= before
                && is_idle(cluster, claim)
            {
                found.entry(old).or_default().push(claim);
            }
        }
    }
    found.retain(|old, claims| {
        set.templates.iter().all(|template| {
            let first = format!("{}-{old}-{}", template.name, set.ordinals.start);
            claims.iter().any(|claim| claim.name() == first)
        })
    });
    found
}
