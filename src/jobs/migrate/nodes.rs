//! Chooses the node of each new volume, so that its pod can run there now or once it is scaled up.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use serde_json::{Value, json};

use super::destination::Move;
use super::job::are_of_one_pod;
use super::request::MigrateWorkloads;
use crate::k8s::claim::Claim;
use crate::k8s::cluster_state::ClusterState;
use crate::k8s::fit;
use crate::k8s::json::{self, Json};
use crate::k8s::meta::selects;
use crate::k8s::node::Node;
use crate::k8s::pod::{Pod, deployment_using};
use crate::k8s::size::{Size, roughly};
use crate::k8s::target::Target;
use crate::mover::{is_mover, tolerations};
use crate::plan::Plan;
use crate::plan::reason::Reason;
use crate::text::note::{Command, Note, listing};

/// One pod that needs a node for its new volumes.
struct Search<'a> {
    request: &'a MigrateWorkloads,
    cluster: &'a ClusterState,
    moved: &'a Move<'a>,
    /// It is null for a claim that no workload uses.
    pod: &'a Value,
    others: &'a [Value],
    /// The pod's claims that keep their volumes.
    staying: Vec<&'a Claim>,
}

impl MigrateWorkloads {
    /// The claims of one pod go to one node, and each pod sees the earlier ones on their new nodes.
    pub(crate) fn choose_nodes(&self, plan: &mut Plan, cluster: &ClusterState, moves: &mut [Move]) {
        let mut others = if self.options.moves_node() { self.placed_pods(cluster, plan) } else { Vec::new() };
        for index in 0..moves.len() {
            let moved = &moves[index];
            let mut pod = self.pod_of(cluster, moved.claim);
            let sibling =
                moves[..index].iter().find(|other| are_of_one_pod(cluster, other.claim, moved.claim));
            let known = sibling.map(|other| other.destination.node.clone());
            others.retain(|other| other.at("/metadata/uid") != pod.at("/metadata/uid"));
            let staying = self.staying(cluster, &pod, moves);
            let search = Search { request: self, cluster, moved, pod: &pod, others: &others, staying };
            let chosen = match known.filter(|node| node.is_some() || self.options.moves_node()) {
                Some(node) => Ok(node),
                None if self.options.moves_node() => search.new_node().map(Some),
                None => search.present_node(),
            };
            let node = chosen.map_err(|note| plan.block(Reason::NoNodeFits, note)).unwrap_or_default();
            if let Some(note) = search.why_no_mover_starts(node.is_some() || self.options.moves_node()) {
                plan.block(Reason::NoNodeFits, note);
            }
            if let Some(node) = node.as_ref().filter(|_| !pod.is_null()) {
                json::put(&mut pod, &["spec", "nodeName"], json!(node));
            }
            others.push(pod);
            moves[index].destination.node = node;
        }
    }

    /// Returns the claim's pod or, if its workload is scaled down, the pod that would be created.
    pub(crate) fn pod_of(&self, cluster: &ClusterState, claim: &Claim) -> Value {
        let live = cluster.users(claim.name()).find(|pod| !pod.ended && !is_mover(pod)).and_then(|pod| {
            self.placement.pods.iter().find(|raw| *raw.at("/metadata/uid") == *pod.meta.uid).cloned()
        });
        let named = |mut pod: Value, name: &str| {
            for (key, value) in [("name", name), ("uid", name), ("namespace", &cluster.namespace)] {
                json::put(&mut pod, &["metadata", key], json!(value));
            }
            pod
        };
        let of_set = || {
            let set = cluster.set_of(claim)?;
            let (mut pod, (_, ordinal)) = (set.raw.at("/spec/template").clone(), set.slot_of(claim.name())?);
            let own = set.templates.iter().map(|template| {
                let claim = json!({"claimName": set.claim_name(&template.name, ordinal)});
                json!({"name": template.name, "persistentVolumeClaim": claim})
            });
            let volumes = pod.items("/spec/volumes").iter().cloned().chain(own).collect();
            json::put(&mut pod, &["spec", "volumes"], volumes);
            Some(named(pod, &set.pod_name(ordinal)))
        };
        let of_deployment = || {
            let deployment = deployment_using(&self.deployments, claim.name())?;
            Some(named(deployment.at("/spec/template").clone(), &deployment.text("/metadata/name")?))
        };
        live.or_else(of_set).or_else(of_deployment).unwrap_or_default()
    }

    /// Returns every pod, and the set's scaled-down replicas on the nodes that their volumes tie them to.
    fn placed_pods(&self, cluster: &ClusterState, plan: &Plan) -> Vec<Value> {
        let mut pods = self.placement.pods.clone();
        for member in cluster.set_for(&plan.workload).into_iter().flat_map(|set| cluster.members(set)) {
            let mut pod = self.pod_of(cluster, member.claim);
            if let [node] = in_reach(cluster, member.claim)[..]
                && pods.iter().all(|other| other.at("/metadata/uid") != pod.at("/metadata/uid"))
            {
                json::put(&mut pod, &["spec", "nodeName"], json!(node.name()));
                pods.push(pod);
            }
        }
        pods
    }

    /// Claims outside a set move one at a time. So they can leave a node together only while no pod runs, and
    /// only if the command names the node.
    fn staying<'a>(&self, cluster: &'a ClusterState, pod: &Value, moves: &[Move]) -> Vec<&'a Claim> {
        let moves_too = |claim: &Claim| {
            let workload = cluster.workload_of(claim);
            let follows = workload.set_name().is_none()
                && self.workloads.contains_key(&workload)
                && self.options.to_node.is_some()
                && self.move_of(cluster, claim).is_some()
                && cluster.users(claim.name()).all(|pod| pod.ended);
            follows || moves.iter().any(|moved| moved.claim.name() == claim.name())
        };
        cluster.claims_of(&Pod::of(pod)).into_iter().filter(|claim| !moves_too(claim)).collect()
    }
}

fn in_reach<'a>(cluster: &'a ClusterState, claim: &Claim) -> Vec<&'a Node> {
    let volume = cluster.volume_of(claim);
    cluster.nodes.values().filter(|node| volume.is_some_and(|volume| node.reaches(volume))).collect()
}

impl Search<'_> {
    /// Returns the nodes on which the old volume is mounted, or could be.
    fn source_nodes(&self) -> Vec<&Node> {
        let own = self.pod.text("/spec/nodeName").and_then(|name| self.cluster.nodes.get(&name));
        own.map_or_else(|| in_reach(self.cluster, self.moved.claim), |node| vec![node])
    }

    fn class(&self) -> &Value {
        self.request.placement.classes.get(&self.moved.destination.class).unwrap_or(&Value::Null)
    }

    fn free(&self, node: &Node) -> Option<Size> {
        let published = self.request.placement.capacities.iter().flatten();
        published
            .filter(|room| room["storageClassName"] == self.moved.destination.class)
            .filter(|room| selects(room.at("/nodeTopology"), &node.meta.labels))
            .filter_map(|room| room.size("/capacity"))
            .max()
    }

    /// Returns why the node cannot have the pod and its new volume, leaving the pod's other volumes aside.
    fn objection(&self, node: &Node) -> Option<String> {
        let (drivers, class) = (&self.request.placement.drivers, &self.moved.destination.class);
        let provisioner = self.class().text("/provisioner");
        let has_driver =
            |drivers: &BTreeSet<String>| provisioner.as_ref().is_some_and(|it| drivers.contains(it));
        let lacks_driver =
            drivers.values().any(has_driver) && !drivers.get(node.name()).is_some_and(has_driver);
        let too_little = self.free(node).filter(|free| *free < self.moved.size);
        fit::objection(&self.cluster.nodes, self.others, self.pod, node)
            .or_else(|| lacks_driver.then(|| format!("does not run the driver of class {class}")))
            .or_else(|| {
                (!node.is_allowed_by(self.class()))
                    .then(|| format!("is outside the allowed topologies of class {class}"))
            })
            .or_else(|| too_little.map(|free| format!("has only {} free", roughly(free))))
    }

    fn out_of_reach(&self, node: &Node) -> Option<String> {
        let is_far = |claim: &&&Claim| self.cluster.volume_of(claim).is_some_and(|pv| !node.reaches(pv));
        let claim = self.staying.iter().find(is_far)?;
        Some(format!("cannot reach the volume of pvc/{}, which the pod needs too", claim.name()))
    }

    /// Without `--to-node` or `--from-node`, the new volume is made beside the old one. A class that binds at
    /// once does not wait for the mover's node, so it must be given a node.
    fn present_node(&self) -> Result<Option<String>, Note> {
        let (Move { claim, destination, .. }, nodes) = (self.moved, self.source_nodes());
        if !nodes.is_empty() && nodes.iter().all(|node| !node.is_allowed_by(self.class())) {
            return Err(Note::new(format!(
                "pvc/{} is used on {}, which is outside the allowed topologies of class {}. Name another \
                 node with --to-node",
                claim.name(),
                listing(nodes.iter().map(|node| node.name())),
                destination.class
            )));
        }
        let may_land_elsewhere = self.class()["volumeBindingMode"] == "Immediate"
            && (claim.class.as_ref() != Some(&destination.class)
                || in_reach(self.cluster, claim).len() < self.cluster.nodes.len());
        let fits = |node: &&Node| self.objection(node).or_else(|| self.out_of_reach(node)).is_none();
        Ok(nodes.into_iter().filter(|_| may_land_elsewhere).find(fits).map(|node| node.name().to_owned()))
    }

    fn new_node(&self) -> Result<String, Note> {
        let options = &self.request.options;
        let is_candidate = |node: &&Node| match &options.to_node {
            Some(chosen) => node.name() == chosen,
            None => options.from_node.as_deref() != Some(node.name()),
        };
        let pods_on =
            |node: &Node| self.others.iter().filter(|it| it.at("/spec/nodeName") == node.name()).count();
        let mut candidates: Vec<_> = self.cluster.nodes.values().filter(is_candidate).collect();
        candidates.sort_by_cached_key(|node| (Reverse(self.free(node)), pods_on(node)));
        let objection = |node: &Node| self.objection(node).or_else(|| self.out_of_reach(node));
        if let Some(node) = candidates.iter().find(|node| objection(node).is_none()) {
            return Ok(node.name().to_owned());
        }
        let reasons =
            candidates.iter().filter_map(|node| Some(format!("{} {}", node.name(), objection(node)?)));
        let why = if candidates.is_empty() { "there is no other node".into() } else { listing(reasons) };
        let note = Note::new(format!("pvc/{} has no node to go to: {why}", self.moved.claim.name()));
        Err(match candidates.iter().find(|node| self.objection(node).is_none()) {
            Some(node) => self.suggest_moving_all(note, node),
            None => note,
        })
    }

    fn suggest_moving_all(&self, note: Note, node: &Node) -> Note {
        let claims = Pod::of(self.pod).claims.into_iter().map(|used| Target::claim(used.claim));
        let image = self.request.image.iter().map(|image| format!("--image={image}"));
        let command =
            Command::plugin("migrate").args(claims).arg(format!("--to-node={}", node.name())).args(image);
        let purpose = "To move all the volumes of that pod, with their present sizes and classes";
        let running = deployment_using(&self.request.deployments, self.moved.claim.name()).and_then(|it| {
            Some((it.text("/metadata/name")?, it.count("/spec/replicas").filter(|count| *count > 0)?))
        });
        let Some((name, replicas)) = running else { return note.suggest(purpose, command) };
        let scale = |to: u64| {
            Command::kubectl("scale").arg(format!("deployment/{name}")).arg(format!("--replicas={to}"))
        };
        note.suggest(
            "A Deployment's volumes move one at a time. So first stop it, and wait until its pod is gone",
            scale(0),
        )
        .suggest(purpose, command)
        .suggest("Then, to start it again", scale(replicas))
    }

    /// The mover that reads the old volume must be scheduled, which a pod that already runs need not be.
    fn why_no_mover_starts(&self, is_placed: bool) -> Option<Note> {
        let mover = json!({"spec": {"tolerations": tolerations(self.pod.at("/spec"), is_placed)}});
        let nodes = self.source_nodes();
        let refusal = |node: &&Node| {
            Some(format!("{} {}", node.name(), fit::refusal(&self.cluster.nodes, &[], &mover, node)?))
        };
        let refusals: Vec<_> =
            nodes.iter().map(refusal).collect::<Option<_>>().filter(|_| !nodes.is_empty())?;
        let note = Note::new(format!(
            "No pod can start that reads the volume of pvc/{}, because {}. The mover has only the workload's \
             tolerations",
            self.moved.claim.name(),
            listing(refusals)
        ));
        Some(match nodes.iter().find(|node| node.cordoned && !is_placed) {
            Some(node) => note.suggest("To let it start", Command::kubectl("uncordon").arg(node.name())),
            None => note,
        })
    }
}
