//! Judges the nodes for one pod and its new volume.

use std::cmp::Reverse;

use serde_json::{Value, json};

use super::destination::{Move, in_reach};
use super::request::MigrateWorkloads;
use crate::copy_pods::tolerations;
use crate::k8s::body::Body;
use crate::k8s::claim::Claim;
use crate::k8s::cluster_state::ClusterState;
use crate::k8s::meta::selects;
use crate::k8s::node::Node;
use crate::k8s::pod::Pod;
use crate::k8s::pod_body::PodBody;
use crate::k8s::size::{Size, roughly};
use crate::k8s::storage::{Class, Volume};
use crate::placement::fit;
use crate::placement::neighbours;
use crate::plan::Plan;
use crate::text::note::{Command, Note, listing};

/// One pod that needs a node for its new volumes.
pub(super) struct Search<'a> {
    pub request: &'a MigrateWorkloads,
    pub cluster: &'a ClusterState,
    pub moved: &'a Move<'a>,
    /// It is null for a claim that no workload uses.
    pub pod: &'a Value,
    /// The other pods, before and after the command's other workloads have moved.
    pub layouts: &'a [Vec<Value>; 2],
    /// The Available volumes that the command's other claims will bind.
    pub taken: &'a [String],
    /// The pod's claims that keep their volumes.
    pub staying: Vec<&'a Claim>,
}

/// Returns the claims that must be in reach of one node with this claim: its pod's and, where a set's replicas
/// share a pinned claim, those of every replica.
pub(super) fn tied_claims<'a>(cluster: &'a ClusterState, pod: &Value, claim: &'a Claim) -> Vec<&'a Claim> {
    let mut tied = cluster.claims_of(&Pod::of(pod));
    tied.push(claim);
    for set in cluster.sets.values() {
        let shared = cluster.claims_of(&Pod::of(set.pod_template()));
        let is_pinned = |claim: &Claim| in_reach(cluster, claim).len() < cluster.nodes.len();
        if shared.iter().any(|it| is_pinned(it) && tied.iter().any(|own| own.name() == it.name())) {
            tied.extend(cluster.members(set).into_iter().map(|member| member.claim).chain(shared));
        }
    }
    tied.sort_by_key(|claim| claim.name());
    tied.dedup_by_key(|claim| claim.name());
    tied
}

impl Search<'_> {
    /// Returns the nodes on which the old volume is mounted, or could be.
    fn source_nodes(&self) -> Vec<&Node> {
        let own = self.pod.node_name().and_then(|name| self.cluster.nodes.get(name));
        own.map_or_else(|| in_reach(self.cluster, self.moved.claim), |node| vec![node])
    }

    fn class(&self) -> Option<&Class> {
        self.request.placement.classes.get(&self.moved.destination.class)
    }

    fn binds_at_once(&self) -> bool {
        self.class().is_some_and(|class| !class.binds_late)
    }

    fn is_allowed(&self, node: &Node) -> bool {
        self.class().is_none_or(|class| node.is_allowed_by(class))
    }

    fn free(&self, node: &Node) -> Option<Size> {
        let published = self.request.placement.capacities_of(&self.moved.destination.class);
        published.iter().filter(|room| room.serves(&node.meta.labels)).filter_map(|room| room.total).max()
    }

    /// Returns why the node cannot have the pod and its new volume, leaving the pod's other volumes aside.
    fn objection(&self, node: &Node) -> Option<String> {
        let class = &self.moved.destination.class;
        let (nodes, pod, [present, planned]) = (&self.cluster.nodes, self.pod, self.layouts);
        let among = |others: &Vec<Value>| {
            fit::objection(nodes, others, pod, node).or_else(|| neighbours::refusal(nodes, others, pod, node))
        };
        if let Some(why) = among(present) {
            Some(why)
        } else if let Some(why) = among(planned) {
            Some(format!("{why}, once this command's other workloads have moved"))
        } else if self.class().is_some_and(|class| self.request.placement.lacks_driver(class, node)) {
            Some(format!("does not run the driver of class {class}"))
        } else if !self.is_allowed(node) {
            Some(format!("is outside the allowed topologies of class {class}"))
        } else if self.lacks_static_volume(node) {
            Some(format!("has no available volume of class {class} that fits"))
        } else {
            let free = self.free(node).filter(|free| *free < self.moved.size)?;
            Some(format!("has only {} free", roughly(free)))
        }
    }

    fn lacks_static_volume(&self, node: &Node) -> bool {
        self.moved.destination.is_static && self.static_volume(node).is_none()
    }

    /// Returns the Available volume that the new claim must name, on the chosen node or the present one. Left to
    /// itself, Kubernetes could bind a volume that another claim of the command needs, or one out of reach.
    pub(super) fn volume_taken(&self, chosen: Option<&String>) -> Result<Option<String>, Note> {
        let (destination, binds_at_once) = (&self.moved.destination, self.binds_at_once());
        // The scheduler binds no existing volume to a claim that has a selected node.
        if chosen.is_some() && !destination.is_static && !binds_at_once {
            return Ok(None);
        }
        let nodes = chosen
            .and_then(|name| self.cluster.nodes.get(name))
            .map_or_else(|| self.source_nodes(), |node| vec![node]);
        if let Some(volume) = nodes.iter().find_map(|node| self.static_volume(node)) {
            return Ok(Some(volume.meta.name.clone()));
        }
        match self.free_volumes().next() {
            Some(far) if binds_at_once && !destination.is_static => Err(Note::new(format!(
                "The StorageClass {} binds at once, so Kubernetes would give pvc/{} the Available pv/{}, which {} \
                 cannot reach. Name a class with the volumeBindingMode WaitForFirstConsumer",
                destination.class,
                self.moved.claim.name(),
                far.meta.name,
                listing(nodes.iter().map(|node| node.name()))
            ))),
            _ => Ok(None),
        }
    }

    fn free_volumes(&self) -> impl Iterator<Item = &Volume> {
        let Move { claim, size, destination } = self.moved;
        let spec = json!({"volumeMode": claim.spec()["volumeMode"], "accessModes": destination.access_modes});
        let free = self
            .cluster
            .volumes
            .values()
            .filter(move |volume| volume.is_free_for(&destination.class, *size, &spec));
        free.filter(|volume| !self.taken.contains(&volume.meta.name))
    }

    /// A claim's selector says which volumes of its own class it may have.
    fn static_volume(&self, node: &Node) -> Option<&Volume> {
        let Move { claim, destination, .. } = self.moved;
        let selector = claim.selector();
        let is_open = selector.is_null() || claim.class.as_ref() != Some(&destination.class);
        let fitting = self
            .free_volumes()
            .filter(|volume| node.reaches(volume) && (is_open || selects(selector, &volume.meta.labels)));
        fitting.min_by_key(|volume| volume.size)
    }

    fn out_of_reach(&self, node: &Node) -> Option<String> {
        let is_far = |claim: &&&Claim| self.cluster.volume_of(claim).is_some_and(|pv| !node.reaches(pv));
        let claim = self.staying.iter().find(is_far)?;
        Some(format!("cannot reach the volume of pvc/{}, which the pod needs too", claim.name()))
    }

    /// Without `--to-node` or `--from-node`, the new volume is made on the node of the running pod. A node must
    /// still be chosen for a class that binds at once, and for a new class while no pod runs.
    pub(super) fn present_node(&self, plan: &mut Plan) -> Result<Option<String>, Note> {
        let (Move { claim, destination, .. }, nodes) = (self.moved, self.source_nodes());
        if !nodes.is_empty() && nodes.iter().all(|node| !self.is_allowed(node)) {
            return Err(Note::new(format!(
                "pvc/{} is used on {}, which is outside the allowed topologies of class {}. Name another \
                 node with --to-node",
                claim.name(),
                listing(nodes.iter().map(|node| node.name())),
                destination.class
            )));
        }
        if !nodes.is_empty() && nodes.iter().all(|node| self.lacks_static_volume(node)) {
            return Err(Note::new(format!(
                "The StorageClass {} provisions nothing, and has no Available PersistentVolume of {} left for \
                 pvc/{} on {}. Create one, or name another class with --class",
                destination.class,
                self.moved.size,
                claim.name(),
                listing(nodes.iter().map(|node| node.name()))
            )));
        }
        let is_new_class = claim.class.as_ref() != Some(&destination.class);
        let is_pinned = in_reach(self.cluster, claim).len() < self.cluster.nodes.len();
        let is_scaled_down = !self.pod.is_null() && self.pod.node_name().is_none();
        let binds_at_once = self.binds_at_once();
        if nodes.is_empty()
            || !((is_new_class && is_scaled_down) || (binds_at_once && (is_new_class || is_pinned)))
        {
            return Ok(None);
        }
        // A pod that fits nowhere today may never return, or may get a node that is added later.
        let unplaced = |why: Note| {
            plan.warn(format!("{}. So the pod may be unable to run beside its new volume", why.message))
        };
        Ok(self.best_of(nodes).map_err(unplaced).ok())
    }

    pub(super) fn new_node(&self) -> Result<String, Note> {
        let options = &self.request.options;
        let is_candidate = |node: &&Node| {
            !options.is_source(node) && (options.is_destination(node) || !options.names_destination())
        };
        self.best_of(self.cluster.nodes.values().filter(is_candidate).collect())
    }

    fn best_of(&self, mut candidates: Vec<&Node>) -> Result<String, Note> {
        let pods_on =
            |node: &Node| self.layouts[1].iter().filter(|it| it.node_name() == Some(node.name())).count();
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
            None => Note::new(note.message + self.advice_on_neighbours(&candidates)),
        })
    }

    /// The mover that reads the old volume must be scheduled, which a pod that already runs need not be.
    pub(super) fn why_no_mover_starts(&self, is_placed: bool) -> Option<Note> {
        let mover = json!({"spec": {"tolerations": tolerations(self.pod.spec(), is_placed)}});
        let nodes = self.source_nodes();
        let refusal = |node: &&Node| {
            Some(format!("{} {}", node.name(), fit::refusal(&self.cluster.nodes, &[], &mover, node)?))
        };
        if nodes.is_empty() {
            return None;
        }
        let refusals: Vec<_> = nodes.iter().map(refusal).collect::<Option<_>>()?;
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
