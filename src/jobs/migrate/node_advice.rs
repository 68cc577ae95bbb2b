//! Says what to do when no node fits a pod, and what could still go wrong on the node that was chosen.

use serde_json::Value;

use super::destination::Move;
use super::node_search::{Search, tied_claims};
use crate::diagnose::deleted_claim::scale_down_danger;
use crate::k8s::body::Body;
use crate::k8s::claim::Claim;
use crate::k8s::kind::Kind;
use crate::k8s::node::Node;
use crate::k8s::pod::{Pod, deployment_using};
use crate::k8s::target::Target;
use crate::placement::{fit, neighbours};
use crate::plan::Plan;
use crate::plan::reason::Reason;
use crate::text::note::{Command, Note};

impl Search<'_> {
    /// Says what could still keep the pod from starting on the node that it has not run on.
    pub(super) fn add_doubts(&self, plan: &mut Plan, node: &str, moves: &[Move]) {
        let (options, pod) = (&self.request.options, Pod::of(self.pod));
        if let Some(constraint) = fit::unjudged(self.pod) {
            let what = format!(
                "The pod of pvc/{} has {constraint}, which only its scheduler can judge",
                self.moved.claim.name()
            );
            if options.to_node.is_none() && options.moves_node() {
                let why = format!("{what}. Choose a node with --to-node. {node} passes every other check");
                plan.block(Reason::NeedsNode, why);
            } else {
                plan.warn(format!("{what}. If that rules out {node}, the pod stays Pending"));
            }
        }
        let unchecked = "whether the pods will be scheduled once they are scaled up (that depends on the other \
                         pods at that time)";
        if !self.pod.is_null()
            && !self.cluster.pods.contains_key(pod.name())
            && !plan.not_checked.iter().any(|it| it == unchecked)
        {
            plan.not_checked.push(unchecked.into());
        }
        let is_elsewhere = |claim: &&Claim| {
            moves
                .iter()
                .map(|moved| moved.claim)
                .chain(self.staying.iter().copied())
                .all(|it| it.name() != claim.name())
        };
        if let Some(other) = self.cluster.claims_of(&pod).into_iter().find(is_elsewhere) {
            plan.warn(format!(
                "pvc/{} moves in an operation of its own. If only one of them succeeds, run this command \
                 again before you scale up, or the pod cannot start",
                other.name()
            ));
        }
    }

    /// Returns further sentences if a rule about other pods is all that keeps the pod off some node.
    pub(super) fn advice_on_neighbours(&self, candidates: &[&Node]) -> &'static str {
        let (nodes, pod) = (&self.cluster.nodes, self.pod);
        let is_only_that = |node: &&Node| {
            let has_rule = |others: &Vec<Value>| neighbours::refusal(nodes, others, pod, node).is_some();
            fit::objection(nodes, &self.layouts[1], pod, node).is_none() && self.layouts.iter().any(has_rule)
        };
        if !candidates.iter().any(is_only_that) {
            ""
        } else if neighbours::has_affinity_to_itself(pod)
            && scale_down_danger(self.cluster, &Pod::of(pod)).is_none()
        {
            ". Replicas that must run together can move only while their workload is scaled to 0"
        } else {
            ". That depends on where other pods run now. Move or start those pods first, or relax the rule"
        }
    }

    pub(super) fn suggest_moving_all(&self, note: Note, node: &Node) -> Note {
        let own = tied_claims(self.cluster, self.pod, self.moved.claim);
        let claims = own.iter().map(|claim| claim.target());
        let image = self.request.mover.image.iter().map(|image| format!("--image={image}"));
        let command =
            Command::plugin("migrate").args(claims).arg(format!("--to-node={}", node.name())).args(image);
        let purpose = "To move all the volumes of that pod, with their present sizes and classes";
        // The claims of a set's replica move together. Any other claim moves alone, so no pod may run meanwhile.
        let (cluster, pod) = (self.cluster, Pod::of(self.pod));
        let set = own
            .iter()
            .find_map(|claim| cluster.set_of(claim))
            .map(|set| (Kind::StatefulSet, set.name().to_owned(), &set.raw));
        let deployment = deployment_using(&self.request.deployments, self.moved.claim.name())
            .and_then(|raw| Some((Kind::Deployment, raw.object_name()?, raw)));
        let must_stop = pod.node.is_some() && own.iter().any(|claim| cluster.set_of(claim).is_none());
        if !must_stop {
            return note.suggest(purpose, command);
        }
        let Some((kind, name, raw)) = set.or(deployment) else {
            return note.suggest(purpose, command);
        };
        if let Some(danger) = scale_down_danger(cluster, &pod) {
            return danger.prefixed(note.message + ". These volumes move together only while no pod runs. ");
        }
        let replicas = raw.replicas();
        let scale =
            |to: u64| Command::kubectl("scale").arg(Target::new(kind, &name)).arg(format!("--replicas={to}"));
        note.suggest(
            "These volumes move one at a time. So first stop the workload, and wait until its pod is gone",
            scale(0),
        )
        .suggest(purpose, command)
        .suggest("Then, to start it again", scale(replicas))
    }
}
