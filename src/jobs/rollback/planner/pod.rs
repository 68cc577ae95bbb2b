//! Decides which nodes one stuck pod can move to, and what each move requires.

use std::collections::BTreeMap;

use serde_json::Value;

use super::room::{self, Promised};
use crate::diagnose::pending::{PendingCause, PendingDiagnosis, pinned_nodes};
use crate::jobs::rollback::evidence;
use crate::jobs::rollback::stored::{CandidateNode, PlannedClaim, Relocation, RollbackOptions};
use crate::k8s::claim::Claim;
use crate::k8s::cluster_state::ClusterState;
use crate::k8s::node::Node;
use crate::k8s::parked::Usage;
use crate::k8s::pod::Pod;
use crate::k8s::target::Target;
use crate::placement::facts::PlacementFacts;
use crate::placement::fit;
use crate::placement::neighbours;
use crate::plan::Blocker;
use crate::plan::migration;
use crate::plan::reason::Reason;
use crate::text::note::{Command, Note, listing};

/// Each candidate that fails may leave a parked volume behind.
const MOST_CANDIDATES: usize = 5;
/// Nodes that reach the pod's volumes cost nothing to try, but are likely to fail as the pod's own node did.
const MOST_NEIGHBOURS: usize = 2;

pub(crate) struct StuckPod<'a> {
    pub cluster: &'a ClusterState,
    pub placement: &'a PlacementFacts,
    pub options: &'a RollbackOptions,
    pub promised: &'a Promised,
    pub pod: &'a Pod,
    pub raw: &'a Value,
    pub stuck: &'a PendingDiagnosis,
}

impl StuckPod<'_> {
    pub(crate) fn planned(&self) -> BTreeMap<String, PlannedClaim> {
        let place = |claim: &Claim| PlannedClaim {
            uid: claim.meta.uid.clone(),
            was_bound: claim.bound,
            is_dynamic: room::is_dynamic(self.placement, claim),
            evidence: evidence::usage_evidence(
                self.cluster,
                self.placement,
                self.pod,
                claim,
                self.options.delete_unused,
            ),
        };
        self.cluster
            .claims_of(self.pod)
            .into_iter()
            .map(|claim| (claim.meta.name.clone(), place(claim)))
            .collect()
    }

    pub(crate) fn relocate(&self) -> Result<Relocation, Blocker> {
        let (pod, uid) = (self.pod.meta.name.clone(), self.pod.meta.uid.clone());
        let mut relocation = Relocation { pod, uid, claims: self.planned(), candidates: Vec::new() };
        // Without the stale selection the scheduler chooses afresh, and an autoscaler can add a node.
        if self.stuck.cause == PendingCause::SelectedNodeGone && self.options.to_node.is_none() {
            return Ok(relocation);
        }
        let (mut candidates, mut refusals) = (Vec::new(), Vec::new());
        for candidate in self.candidates()? {
            match self.refusal(&candidate, &relocation.claims) {
                Some(refusal) => refusals.push(refusal),
                None => candidates.push(candidate),
            }
        }
        if candidates.is_empty() && !refusals.is_empty() {
            return Err(refusals.remove(0));
        }
        let (mut near, far): (Vec<_>, Vec<_>) =
            candidates.into_iter().partition(|candidate| candidate.releases.is_empty());
        near.truncate(if far.is_empty() { MOST_CANDIDATES } else { MOST_NEIGHBOURS });
        relocation.candidates = near.into_iter().chain(far).take(MOST_CANDIDATES).collect();
        // Several pods may move at once, each to one of several candidates, so their neighbours are not known.
        let constraint = neighbours::rule_of(self.raw).or_else(|| fit::unjudged(self.raw));
        match constraint {
            Some(constraint) if self.options.to_node.is_none() => {
                Err(self.ask_for_a_node(constraint, &relocation.candidates))
            }
            _ => Ok(relocation),
        }
    }

    /// Returns why each node that reaches the pod's volumes cannot run the pod, if no such node can.
    pub(crate) fn pinned_objections(&self) -> Option<String> {
        let objections = pinned_nodes(self.cluster, self.pod).map(|node| Some((node, self.unfit(node)?)));
        objections.collect::<Option<Vec<_>>>().filter(|all| !all.is_empty()).map(node_by_node)
    }

    fn unfit(&self, node: &Node) -> Option<String> {
        fit::objection(&self.cluster.nodes, &self.placement.pods, self.raw, node)
    }

    /// Returns every node that fits the pod. The nodes that need the fewest volumes released come first.
    fn candidates(&self) -> Result<Vec<CandidateNode>, Blocker> {
        let claims = self.cluster.claims_of(self.pod);
        let (mut found, mut objections) = (Vec::new(), Vec::new());
        let chosen = self.options.to_node.as_deref();
        for node in
            self.cluster.nodes.values().filter(|node| chosen.is_none_or(|chosen| chosen == node.name()))
        {
            let is_out_of_reach =
                |claim: &Claim| self.cluster.volume_of(claim).is_some_and(|volume| !node.reaches(volume));
            let new: Vec<_> =
                claims.iter().copied().filter(|claim| !claim.bound || is_out_of_reach(claim)).collect();
            let objection = self
                .unfit(node)
                .or_else(|| {
                    (chosen.is_none() && self.has_failed_on(node))
                        .then(|| "is where provisioning fails".into())
                })
                .or_else(|| room::objection(self.cluster, self.placement, self.promised, &new, node));
            let releases =
                new.iter().filter(|claim| claim.bound).map(|claim| claim.meta.name.clone()).collect();
            match objection {
                Some(objection) => objections.push((node, objection)),
                None => found.push(CandidateNode { node: node.meta.name.clone(), releases }),
            }
        }
        // A claim that was hard to provision is best left on the node where provisioning succeeded.
        let has_failed = |name: &&String| {
            self.cluster.claims.get(*name).is_some_and(|c| self.cluster.provisioning_failures(c) > 0)
        };
        // A zone that has run out of room refuses on all its nodes, so the zones take turns.
        let mut in_zone = BTreeMap::<_, usize>::new();
        let mut turns = BTreeMap::new();
        for candidate in &found {
            let zone = self.cluster.nodes.get(&candidate.node).and_then(Node::zone);
            turns.insert(
                candidate.node.clone(),
                *in_zone.entry(zone).and_modify(|count| *count += 1).or_default(),
            );
        }
        found.sort_by_key(|candidate| {
            (
                candidate.releases.len(),
                candidate.releases.iter().filter(has_failed).count(),
                turns[&candidate.node],
            )
        });
        if found.is_empty() {
            let message = format!("No node would fit pod/{}: {}", self.pod.name(), node_by_node(objections));
            return Err(Blocker { reason: Reason::NoNodeFits, note: Note::new(message) });
        }
        Ok(found)
    }

    /// A provisioner that runs out of room removes the `selected-node` annotation, so the
    /// node has to be inferred.
    fn has_failed_on(&self, node: &Node) -> bool {
        let mut failing = self.stuck.culprits.iter().filter_map(|name| self.cluster.claims.get(name));
        let is_the_only_one = || pinned_nodes(self.cluster, self.pod).map(Node::name).eq([node.name()]);
        self.stuck.cause == PendingCause::CannotProvision
            && (failing.any(|claim| claim.selected_node() == Some(node.name())) || is_the_only_one())
    }

    /// Returns the blocker that forbids releasing the claims that a candidate node needs released.
    fn refusal(
        &self,
        candidate: &CandidateNode,
        planned: &BTreeMap<String, PlannedClaim>,
    ) -> Option<Blocker> {
        let claims: Vec<&Claim> =
            candidate.releases.iter().filter_map(|name| self.cluster.claims.get(name)).collect();
        if let Some(why) = claims.iter().find_map(|claim| self.why_immovable(claim)) {
            return Some(Blocker { reason: Reason::CannotRebind, note: Note::new(why) });
        }
        let is_precious = |name: &&String| {
            planned[*name].evidence.usage == Usage::MayHoldData && !self.options.abandon.contains(name)
        };
        let precious: Vec<String> = candidate.releases.iter().filter(is_precious).cloned().collect();
        if precious.is_empty() {
            return None;
        }
        let names = listing(precious.iter().map(Target::claim));
        let mut note = Note::new(format!(
            "To run on {}, pod/{} would have to give up {names}, which may hold data",
            candidate.node,
            self.pod.name()
        ));
        // A copy needs a node that can still mount the volume.
        let is_reachable = |name: &String| {
            let volume = self.cluster.claims.get(name).and_then(|claim| self.cluster.volume_of(claim));
            volume.is_some_and(|volume| {
                self.cluster.nodes.values().any(|node| node.ready && node.reaches(volume))
            })
        };
        if precious.iter().all(is_reachable) {
            let claims = Vec::from_iter(precious.iter().map(Target::claim));
            note = note
                .suggest("To move the data there too", migration::command_to_node(&claims, &candidate.node));
        }
        let options = RollbackOptions {
            abandon: [self.options.abandon.clone(), precious].concat(),
            ..self.options.clone()
        };
        let note = note
            .suggest("To start the pod on an empty volume, and keep the old volume", self.command(&options));
        Some(Blocker { reason: Reason::MayHoldData, note })
    }

    fn why_immovable(&self, claim: &Claim) -> Option<String> {
        let name = claim.name();
        let class = room::class_of(self.placement, claim);
        if let Some(user) = self.cluster.other_user(claim, self.pod) {
            Some(format!("pvc/{name} cannot be released: {user}"))
        } else if class.is_some_and(|class| !class.binds_late) {
            Some(format!(
                "The class of pvc/{name} binds at once, without regard to the pod, so a new volume can be \
                 in the wrong place again. Use a class with volumeBindingMode: WaitForFirstConsumer"
            ))
        } else if self.cluster.volume_of(claim).is_some_and(|volume| volume.meta.terminating) {
            Some(format!("The volume of pvc/{name} is being deleted, so it cannot be kept"))
        } else {
            claim.foreign_finalizer()
        }
    }

    fn ask_for_a_node(&self, constraint: &str, likely: &[CandidateNode]) -> Blocker {
        let note = Note::new(format!(
            "pod/{} has {constraint}, which only its scheduler can judge. Choose a node",
            self.pod.name()
        ));
        let suggest = |note: Note, candidate: &CandidateNode| {
            let options = RollbackOptions { to_node: Some(candidate.node.clone()), ..self.options.clone() };
            note.suggest(format!("{} passes every other check", candidate.node), self.command(&options))
        };
        Blocker { reason: Reason::NeedsNode, note: likely.iter().fold(note, suggest) }
    }

    fn command(&self, options: &RollbackOptions) -> Command {
        options.command(self.pod.target())
    }
}

/// Groups the nodes by objection, as in `node-c is cordoned; each of node-a and node-b has the taint x`.
fn node_by_node(objections: Vec<(&Node, String)>) -> String {
    let mut by_reason = BTreeMap::<String, Vec<&str>>::new();
    for (node, objection) in objections {
        by_reason.entry(objection).or_default().push(node.name());
    }
    let clause = |(objection, nodes): (String, Vec<&str>)| match nodes.len() {
        1 => format!("{} {objection}", listing(nodes)),
        _ => format!("each of {} {objection}", listing(nodes)),
    };
    by_reason.into_iter().map(clause).collect::<Vec<_>>().join("; ")
}
