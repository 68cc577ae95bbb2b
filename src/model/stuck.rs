//! The one diagnosis of why a pod with claims has no node.

use super::claim::Claim;
use super::expansion::{drivers_words, is_timeout, mentions};
use super::node::Node;
use super::note::listing;
use super::pod::Pod;
use super::snapshot::Snapshot;
use super::storage::Volume;
use super::target::Target;

#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize)]
#[serde(rename_all = "camelCase")]
pub enum Cause {
    /// An unbound claim's `selected-node` names a node that is gone.
    SelectedNodeGone,
    /// An unbound claim cannot be provisioned where the pod is headed.
    CannotProvision,
    /// No node reaches all of its bound volumes.
    Split,
    /// No node reaches one of its volumes at all.
    Stranded,
    /// Only nodes that are not Ready reach its volumes. They may come back.
    NodeDown,
    Provisioning,
    /// Its volumes are not what holds it up.
    Other,
}

impl Cause {
    /// Whether `rollback` is the cure.
    pub fn needs_rollback(self) -> bool {
        matches!(self, Self::SelectedNodeGone | Self::CannotProvision | Self::Split | Self::Stranded)
    }
}

#[derive(Clone, Debug)]
pub struct Stuck {
    pub cause: Cause,
    /// A clause that follows the pod's name.
    pub words: String,
    /// The claims, or for [`Cause::NodeDown`] the nodes, that the cause is about.
    pub culprits: Vec<String>,
}

/// The scheduler's words, up to 1.32 and after.
const OUT_OF_REACH: &[&str] =
    &["volume node affinity conflict", "match PersistentVolume's node affinity", "no available volume zone"];
const NO_ROOM: &[&str] = &["did not have enough free storage", "didn't find available persistent volumes"];

/// `None` for a pod that is not waiting for a node, or has no claims. Where the snapshot has no
/// nodes, because they may not be read, it goes by the scheduler's message.
pub fn diagnose(snapshot: &Snapshot, pod: &Pod) -> Option<Stuck> {
    if pod.node.is_some() || pod.ended || pod.meta.terminating || pod.claims.is_empty() {
        return None;
    }
    let stuck = |cause, words: String, culprits| Some(Stuck { cause, words, culprits });
    if pod.is_gated {
        return stuck(Cause::Other, "waits behind a scheduling gate".into(), vec![]);
    }
    let claims = snapshot.claims_of(pod);
    if let Some(missing) =
        pod.claims.iter().find(|used| !claims.iter().any(|claim| claim.name() == used.claim))
    {
        return stuck(
            Cause::Other,
            format!("needs pvc/{}, which is missing or being deleted", missing.claim),
            vec![],
        );
    }
    let scheduler = pod.unschedulable.as_deref().unwrap_or_default();
    let names = |claims: &[&Claim]| claims.iter().map(|claim| claim.meta.name.clone()).collect::<Vec<_>>();
    let listed = |claims: &[&Claim]| listing(claims.iter().map(|claim| Target::claim(claim.name())));
    let which = |test: &dyn Fn(&Claim) -> bool| {
        claims.iter().copied().filter(|claim| test(claim)).collect::<Vec<_>>()
    };
    let (bound, unbound) = (which(&|claim| claim.bound), which(&|claim| !claim.bound));

    if !snapshot.nodes.is_empty() {
        let is_reached = |volume: &Volume| snapshot.nodes.values().any(|node| node.reaches(volume));
        let stranded = which(&|claim| {
            claim.bound && snapshot.volume_of(claim).is_some_and(|volume| !is_reached(volume))
        });
        let pinned: Vec<&Node> = pinned_nodes(snapshot, pod).collect();
        let homeless = which(&|claim| {
            !claim.bound && claim.selected_node().is_some_and(|n| !snapshot.nodes.contains_key(n))
        });
        if !stranded.is_empty() {
            return stuck(
                Cause::Stranded,
                format!("is pinned by {} to a node that is gone", listed(&stranded)),
                names(&stranded),
            );
        } else if pinned.is_empty() {
            return stuck(
                Cause::Split,
                format!("cannot start, because no node reaches all of {}", listed(&bound)),
                names(&bound),
            );
        } else if pinned.len() < snapshot.nodes.len() && pinned.iter().all(|node| !node.ready) {
            let nodes: Vec<_> = pinned.iter().map(|node| node.meta.name.clone()).collect();
            return stuck(
                Cause::NodeDown,
                format!("is pinned by {} to {}, which is not Ready", listed(&bound), listing(&nodes)),
                nodes,
            );
        } else if !homeless.is_empty() {
            let nodes = listing(homeless.iter().filter_map(|claim| claim.selected_node()));
            let words = format!(
                "waits for {}, which is to be provisioned on {nodes}, a node that is gone",
                listed(&homeless)
            );
            return stuck(Cause::SelectedNodeGone, words, names(&homeless));
        }
    } else if unbound.is_empty() && bound.len() > 1 && mentions(scheduler, OUT_OF_REACH) {
        return stuck(
            Cause::Split,
            format!("may have volumes that no one node reaches: {scheduler}"),
            names(&bound),
        );
    }

    let failing = which(&|claim| !claim.bound && provisioning_error(snapshot, claim).is_some());
    if let Some(error) = failing.first().and_then(|claim| provisioning_error(snapshot, claim)) {
        stuck(
            Cause::CannotProvision,
            format!("waits for {}, which cannot be provisioned: {error}", listed(&failing)),
            names(&failing),
        )
    } else if !bound.is_empty() && !unbound.is_empty() && mentions(scheduler, NO_ROOM) {
        let words = format!(
            "waits for {}, for which there is no room beside its other volumes: {scheduler}",
            listed(&unbound)
        );
        stuck(Cause::CannotProvision, words, names(&unbound))
    } else if !unbound.is_empty()
        && (scheduler.is_empty() || unbound.iter().all(|claim| claim.selected_node().is_some()))
    {
        stuck(
            Cause::Provisioning,
            format!("waits for {}, which is being provisioned", listed(&unbound)),
            names(&unbound),
        )
    } else if scheduler.is_empty() {
        stuck(Cause::Other, "has not been looked at by its scheduler yet".into(), vec![])
    } else {
        stuck(Cause::Other, format!("is not held up by half-done provisioning: {scheduler}"), vec![])
    }
}

/// The nodes that reach every volume that the pod's claims are bound to.
pub fn pinned_nodes<'a>(snapshot: &'a Snapshot, pod: &Pod) -> impl Iterator<Item = &'a Node> + use<'a> {
    let volumes: Vec<&Volume> =
        snapshot.claims_of(pod).into_iter().filter_map(|claim| snapshot.volume_of(claim)).collect();
    snapshot.nodes.values().filter(move |node| volumes.iter().all(|volume| node.reaches(volume)))
}

/// The provisioner's latest refusal. After a mere timeout, a disk may still appear.
pub fn provisioning_error(snapshot: &Snapshot, claim: &Claim) -> Option<String> {
    let refusals =
        snapshot.events_about(&claim.meta.uid).filter(|event| event.reason == "ProvisioningFailed");
    refusals
        .filter(|event| !is_timeout(&event.message))
        .max_by_key(|event| event.last)
        .map(|event| drivers_words(&event.message))
}
