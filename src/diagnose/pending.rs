//! Diagnoses why a pod with claims has no node. No other module does so.

use super::unbound::{provisioning_error, why_unbound};
use crate::k8s::claim::Claim;
use crate::k8s::cluster_state::ClusterState;
use crate::k8s::grpc::mentions;
use crate::k8s::kind::Kind;
use crate::k8s::node::Node;
use crate::k8s::pod::Pod;
use crate::k8s::storage::Volume;
use crate::k8s::target::Target;
use crate::text::note::{Command, Note, listing};

#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) enum PendingCause {
    /// An unbound claim's `selected-node` names a node that is gone.
    SelectedNodeGone,
    /// An unbound claim cannot be provisioned where the pod is to run.
    CannotProvision,
    /// No single node can mount all of the pod's bound volumes.
    Split,
    /// One of the pod's volumes cannot be mounted on any node.
    Stranded,
    /// Only nodes that are not Ready can mount the pod's volumes. Those nodes may come back.
    NodeDown,
    /// A volume belongs to a zone that has no node at the moment. The disk itself is unharmed.
    NoNodeInZone,
    /// A claim is Lost or will never be bound, wherever the pod is placed.
    CannotBind,
    Provisioning,
    /// The pod is Pending for a reason other than its volumes.
    Other,
}

impl PendingCause {
    /// Whether `rollback` fixes this cause.
    pub(crate) fn needs_rollback(self) -> bool {
        matches!(self, Self::SelectedNodeGone | Self::CannotProvision | Self::Split | Self::Stranded)
    }
}

#[derive(Clone, Debug)]
pub(crate) struct PendingDiagnosis {
    pub cause: PendingCause,
    /// The explanation, as a clause that follows the pod's name.
    pub words: String,
    /// The claims, or for [`PendingCause::NodeDown`] the nodes, that the cause is about.
    pub culprits: Vec<String>,
}

/// The scheduler's messages for a volume that a node cannot mount, in Kubernetes up to 1.32 and later.
const OUT_OF_REACH: &[&str] =
    &["volume node affinity conflict", "match PersistentVolume's node affinity", "no available volume zone"];
const IMMEDIATE: &[&str] = &["unbound immediate PersistentVolumeClaims"];
const NO_ROOM: &[&str] = &["did not have enough free storage", "didn't find available persistent volumes"];

/// Returns `None` for a pod that is not waiting for a node, or has no claims. If the cluster state has no
/// nodes, because the user may not read them, the diagnosis uses the scheduler's message.
pub(crate) fn diagnose(cluster: &ClusterState, pod: &Pod) -> Option<PendingDiagnosis> {
    if pod.node.is_some() || pod.ended || pod.meta.terminating || pod.claims.is_empty() {
        return None;
    }
    let stuck = |cause, words: String, culprits| Some(PendingDiagnosis { cause, words, culprits });
    if pod.is_gated {
        return stuck(PendingCause::Other, "waits behind a scheduling gate".into(), vec![]);
    }
    let claims = cluster.claims_of(pod);
    if let Some(missing) =
        pod.claims.iter().find(|used| !claims.iter().any(|claim| claim.name() == used.claim))
    {
        return stuck(
            PendingCause::Other,
            format!("needs pvc/{}, which is missing or being deleted", missing.claim),
            vec![],
        );
    }
    let scheduler = pod.unschedulable.as_deref().unwrap_or_default();
    let names = |claims: &[&Claim]| claims.iter().map(|claim| claim.meta.name.clone()).collect::<Vec<_>>();
    let listed = |claims: &[&Claim]| listing(claims.iter().map(|claim| claim.target()));
    let which = |test: &dyn Fn(&Claim) -> bool| {
        claims.iter().copied().filter(|claim| test(claim)).collect::<Vec<_>>()
    };
    let (bound, unbound) = (which(&|claim| claim.bound), which(&|claim| !claim.bound));

    let is_lost = |claim: &Claim| claim.is_lost().then(|| Note::new("has lost its volume"));
    if let Some((claim, why)) = unbound
        .iter()
        .find_map(|claim| Some((claim, is_lost(claim).or_else(|| why_unbound(cluster, claim))?)))
    {
        return stuck(
            PendingCause::CannotBind,
            format!("waits for pvc/{}, which {}", claim.name(), why.message),
            names(&[claim]),
        );
    }
    if !cluster.nodes.is_empty() {
        let is_reached = |volume: &Volume| cluster.nodes.values().any(|node| node.reaches(volume));
        let stranded =
            which(&|claim| claim.bound && cluster.volume_of(claim).is_some_and(|volume| !is_reached(volume)));
        let pinned: Vec<&Node> = pinned_nodes(cluster, pod).collect();
        let homeless = which(&|claim| {
            !claim.bound && claim.selected_node().is_some_and(|n| !cluster.nodes.contains_key(n))
        });
        let is_node_local = |claim: &&Claim| cluster.volume_of(claim).is_some_and(Volume::is_node_local);
        if !stranded.is_empty() && !stranded.iter().any(is_node_local) {
            let words =
                format!("is pinned by {} to a zone that has no node at the moment", listed(&stranded));
            return stuck(PendingCause::NoNodeInZone, words, names(&stranded));
        } else if !stranded.is_empty() {
            return stuck(
                PendingCause::Stranded,
                format!("is pinned by {} to a node that is gone", listed(&stranded)),
                names(&stranded),
            );
        } else if pinned.is_empty() {
            return stuck(
                PendingCause::Split,
                format!("cannot start, because no node reaches all of {}", listed(&bound)),
                names(&bound),
            );
        } else if pinned.len() < cluster.nodes.len() && pinned.iter().all(|node| !node.ready) {
            let nodes: Vec<_> = pinned.iter().map(|node| node.meta.name.clone()).collect();
            return stuck(
                PendingCause::NodeDown,
                format!("is pinned by {} to {}, which is not Ready", listed(&bound), listing(&nodes)),
                nodes,
            );
        } else if !homeless.is_empty() {
            let nodes = listing(homeless.iter().filter_map(|claim| claim.selected_node()));
            let words = format!(
                "waits for {}, which is to be provisioned on {nodes}, a node that is gone",
                listed(&homeless)
            );
            return stuck(PendingCause::SelectedNodeGone, words, names(&homeless));
        }
    } else if unbound.is_empty() && bound.len() > 1 && mentions(scheduler, OUT_OF_REACH) {
        return stuck(
            PendingCause::Split,
            format!("may have volumes that no one node reaches: {scheduler}"),
            names(&bound),
        );
    }

    let failing = which(&|claim| !claim.bound && provisioning_error(cluster, claim).is_some());
    if let Some(error) = failing.first().and_then(|claim| provisioning_error(cluster, claim)) {
        stuck(
            PendingCause::CannotProvision,
            format!("waits for {}, which cannot be provisioned: {error}", listed(&failing)),
            names(&failing),
        )
    } else if !bound.is_empty() && !unbound.is_empty() && mentions(scheduler, NO_ROOM) {
        let words = format!(
            "waits for {}, for which there is no room beside its other volumes: {scheduler}",
            listed(&unbound)
        );
        stuck(PendingCause::CannotProvision, words, names(&unbound))
    } else if !unbound.is_empty()
        && (scheduler.is_empty()
            || mentions(scheduler, IMMEDIATE)
            || unbound.iter().all(|claim| claim.selected_node().is_some()))
    {
        stuck(
            PendingCause::Provisioning,
            format!("waits for {}, which is being provisioned", listed(&unbound)),
            names(&unbound),
        )
    } else if scheduler.is_empty() {
        stuck(PendingCause::Other, "has not been seen by its scheduler yet".into(), vec![])
    } else if pod.has_scheduler_error {
        let words =
            format!("has no node yet, and the scheduler will try again after this error: {scheduler}");
        stuck(PendingCause::Other, words, vec![])
    } else {
        stuck(
            PendingCause::Other,
            format!("is Pending for a reason that a rollback cannot fix: {scheduler}"),
            vec![],
        )
    }
}

/// Returns the nodes that can mount every volume that the pod's claims are bound to.
pub(crate) fn pinned_nodes<'a>(
    cluster: &'a ClusterState,
    pod: &Pod,
) -> impl Iterator<Item = &'a Node> + use<'a> {
    let volumes: Vec<&Volume> =
        cluster.claims_of(pod).into_iter().filter_map(|claim| cluster.volume_of(claim)).collect();
    cluster.nodes.values().filter(move |node| volumes.iter().all(|volume| node.reaches(volume)))
}

/// What a person can do about [`PendingCause::NoNodeInZone`].
pub(crate) fn add_a_node(cluster: &ClusterState, stuck: &PendingDiagnosis, situation: &str) -> Note {
    let volumes = stuck.culprits.iter().filter_map(|name| {
        Some(Target::new(Kind::PersistentVolume, cluster.claims.get(name)?.volume.as_ref()?))
    });
    Note::new(format!("{situation}. The disk is unharmed, and the pod starts once a node is added there"))
        .suggest("To see the zone, under Node Affinity", Command::kubectl("describe").args(volumes))
}
