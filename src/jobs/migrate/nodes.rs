//! Chooses the node of each new volume, so that its pod can run there now or once it is scaled up.

use serde_json::Value;

use super::destination::{Move, in_reach};
use super::job::are_of_one_pod;
use super::node_search::{Search, tied_claims};
use super::request::{MigrateWorkloads, Relocations};
use crate::journal::size_request::Scope;
use crate::k8s::body::Body;
use crate::k8s::claim::Claim;
use crate::k8s::cluster_state::ClusterState;
use crate::k8s::pod_body::PodBody;
use crate::placement::facts::OTHER_NAMESPACES;
use crate::plan::reason::Reason;
use crate::plan::{Plan, Row};

impl MigrateWorkloads {
    /// The claims of one pod go to one node, and each pod sees the earlier ones on their new nodes.
    pub(crate) fn choose_nodes(
        &self,
        plan: &mut Plan,
        cluster: &ClusterState,
        moves: &mut [Move],
        relocated: &Relocations,
        mut taken: Vec<String>,
    ) {
        if moves.is_empty() {
            return;
        }
        // Workloads move at the same time, so a node must fit both before and after the others have moved.
        let present = self.placed_pods(cluster, plan, moves);
        let planned = present.iter().cloned().map(|pod| relocate(pod, relocated)).collect();
        let mut layouts = [present, planned];
        for index in 0..moves.len() {
            let moved = &moves[index];
            let mut pod = self.pod_of(cluster, moved.claim);
            let sibling =
                moves[..index].iter().find(|other| are_of_one_pod(cluster, other.claim, moved.claim));
            let known = sibling.map(|other| other.destination.node.clone());
            for others in &mut layouts {
                others.retain(|other| other.object_uid() != pod.object_uid());
            }
            let staying = self.staying(cluster, tied_claims(cluster, &pod, moved.claim), moves);
            let search = Search {
                request: self,
                cluster,
                moved,
                pod: &pod,
                layouts: &layouts,
                taken: &taken,
                staying,
            };
            let chosen = match known.filter(|node| node.is_some() || self.options.moves_node()) {
                Some(node) => Ok(node),
                None if self.options.moves_node() => search.new_node().map(Some),
                None => search.present_node(plan),
            };
            let node = chosen.map_err(|note| plan.block(Reason::NoNodeFits, note)).unwrap_or_default();
            if let Some(node) =
                node.as_ref().filter(|node| sibling.is_none() && pod.node_name() != Some(node))
            {
                search.add_doubts(plan, node, moves);
            }
            if let Some(note) = search.why_no_mover_starts(node.is_some() || self.options.moves_node()) {
                plan.block(Reason::NoNodeFits, note);
            }
            let volume = search
                .volume_taken(node.as_ref())
                .map_err(|note| plan.block(Reason::NoNodeFits, note))
                .unwrap_or_default();
            taken.extend(volume.clone());
            if let Some(node) = &node
                && !pod.is_null()
            {
                pod.set_node(node);
            }
            for others in &mut layouts {
                others.push(pod.clone());
            }
            (moves[index].destination.node, moves[index].destination.volume) = (node, volume);
        }
        if self.options.moves_node() && self.placement.is_partial {
            plan.not_checked.push(OTHER_NAMESPACES.into());
        }
    }

    pub(crate) fn pod_of(&self, cluster: &ClusterState, claim: &Claim) -> Value {
        self.placement.pod_of(cluster, &self.deployments, claim.name())
    }

    /// Returns every pod, and the set's scaled-down replicas on the nodes that their volumes tie them to.
    /// A scaled-down replica that is about to leave its node will never run there.
    fn placed_pods(&self, cluster: &ClusterState, plan: &Plan, moves: &[Move]) -> Vec<Value> {
        let mut pods = self.placement.pods.clone();
        let leaves = |claim: &Claim| {
            self.options.moves_node() && moves.iter().any(|moved| are_of_one_pod(cluster, moved.claim, claim))
        };
        let members = cluster.members_of(&plan.workload).into_iter();
        for member in members.filter(|member| !leaves(member.claim)) {
            let mut pod = self.pod_of(cluster, member.claim);
            if let [node] = in_reach(cluster, member.claim)[..]
                && pods.iter().all(|other| other.object_uid() != pod.object_uid())
            {
                pod.set_node(node.name());
                pods.push(pod);
            }
        }
        pods
    }

    /// Claims outside a set move one at a time. So they can leave a node together only while no pod runs, and
    /// only if the command names the node.
    fn staying<'a>(&self, cluster: &'a ClusterState, tied: Vec<&'a Claim>, moves: &[Move]) -> Vec<&'a Claim> {
        let moves_too = |claim: &Claim| {
            let workload = cluster.workload_of(claim);
            let is_chosen = |scope: &Scope| match scope {
                Scope::WholeSet => true,
                Scope::Claims(names) => names.contains(claim.name()),
            };
            let follows = self.workloads.get(&workload).is_some_and(is_chosen)
                && self.options.to_node.is_some()
                && self.move_of(cluster, claim).is_some()
                && !cluster.is_used(claim.name());
            follows || moves.iter().any(|moved| moved.claim.name() == claim.name())
        };
        tied.into_iter().filter(|claim| !moves_too(claim)).collect()
    }
}

/// Returns the running pods that the plan sends to a node.
pub(super) fn relocations(plan: &Plan) -> Relocations {
    let copy = plan.goal().and_then(|goal| goal.copy.as_ref());
    let relocation = |row: &Row| {
        let node = copy?.destinations.get(&row.claim)?.node.clone()?;
        Some(((plan.workload.namespace.clone(), row.pod.clone()?), node))
    };
    plan.rows.iter().filter_map(relocation).collect()
}

/// Returns the Available volumes that the plan takes.
pub(super) fn taken_volumes(plan: &Plan) -> Vec<String> {
    let copy = plan.goal().and_then(|goal| goal.copy.as_ref());
    copy.iter().flat_map(|copy| copy.destinations.values()).filter_map(|it| it.volume.clone()).collect()
}

fn relocate(mut pod: Value, relocated: &Relocations) -> Value {
    let key = pod.object_namespace().zip(pod.object_name());
    if let Some(node) = key.and_then(|key| relocated.get(&key)) {
        pod.set_node(node);
    }
    pod
}
