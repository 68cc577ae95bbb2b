//! Checks whether a pod's own constraints allow a node. This module is not a scheduler: it knows the common
//! hard constraints, and reports when a pod has any other.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use crate::k8s::body::Body;
use crate::k8s::json::Json;
use crate::k8s::meta::selects;
use crate::k8s::node::Node;
use crate::k8s::pod_body::PodBody;
use crate::k8s::size::thousandths;

/// Returns the pod's first hard constraint that neither this module nor `neighbours` checks.
pub(crate) fn unjudged(pod: &Value) -> Option<&'static str> {
    let is_selective =
        |term: &Value| term["namespaceSelector"].as_object().is_some_and(|selector| !selector.is_empty());
    let found = [
        (pod.affinity_terms().iter().any(reaches_other_namespaces), "a pod affinity that names namespaces"),
        (pod.anti_affinity_terms().iter().any(is_selective), "an anti-affinity that selects namespaces"),
        (pod.has_resource_claims(), "a resource claim"),
        (pod.has_own_scheduler(), "a scheduler of its own"),
    ];
    found.into_iter().find_map(|(has, what)| has.then_some(what))
}

pub(super) fn reaches_other_namespaces(term: &Value) -> bool {
    !term["namespaceSelector"].is_null() || !term.items("/namespaces").is_empty()
}

/// Explains why this tool does not send the pod to the node, as a clause that follows the node's name.
/// No pod is sent to a cordoned node.
pub(crate) fn objection(
    nodes: &BTreeMap<String, Node>,
    others: &[Value],
    pod: &Value,
    node: &Node,
) -> Option<String> {
    refusal(nodes, others, pod, node).or_else(|| node.cordoned.then(|| "is cordoned".into()))
}

/// Explains why the scheduler would not put the pod on the node, as a clause that follows the node's name.
pub(crate) fn refusal(
    nodes: &BTreeMap<String, Node>,
    others: &[Value],
    pod: &Value,
    node: &Node,
) -> Option<String> {
    let cordon = json!({"key": "node.kubernetes.io/unschedulable", "effect": "NoSchedule"});
    if !node.ready {
        Some("is not Ready".into())
    } else if node.cordoned && !is_tolerated(pod, &cordon) {
        Some("is cordoned".into())
    } else if let Some(field) = mismatch(pod, node) {
        Some(format!("does not match the pod's {field}"))
    } else if let Some(taint) = untolerated(pod, node) {
        Some(format!("has the taint {}", taint.text("/key").unwrap_or_default()))
    } else if let Some(other) = others.iter().find(|other| repels(nodes, pod, other, node)) {
        Some(format!("is ruled out by anti-affinity with pod/{}", other.object_name().unwrap_or_default()))
    } else {
        shortage(others, pod, node).map(|resource| format!("has too little free {resource}"))
    }
}

/// Returns which of the pod's two ways to choose nodes leaves this node out.
pub(super) fn mismatch(pod: &Value, node: &Node) -> Option<&'static str> {
    if pod.node_selector().iter().any(|(key, value)| node.meta.label(key) != Some(value)) {
        Some("nodeSelector")
    } else {
        (!node.satisfies(pod.node_affinity())).then_some("node affinity")
    }
}

pub(super) fn untolerated<'a>(pod: &Value, node: &'a Node) -> Option<&'a Value> {
    node.taints.iter().find(|taint| taint["effect"] != "PreferNoSchedule" && !is_tolerated(pod, taint))
}

fn is_tolerated(pod: &Value, taint: &Value) -> bool {
    pod.tolerations().iter().any(|rule| tolerates(rule, taint))
}

fn tolerates(rule: &Value, taint: &Value) -> bool {
    let matches = |field| rule.text(field).is_none_or(|wanted| Some(wanted) == taint.text(field));
    let number = |object: &Value| object.text("/value")?.parse::<i64>().ok();
    let numbers = number(taint).zip(number(rule));
    matches("/key")
        && matches("/effect")
        && match rule["operator"].as_str() {
            Some("Exists") => true,
            Some("Gt") => numbers.is_some_and(|(tainted, tolerated)| tainted > tolerated),
            Some("Lt") => numbers.is_some_and(|(tainted, tolerated)| tainted < tolerated),
            _ => rule.text("/value") == taint.text("/value"),
        }
}

/// Whether an anti-affinity term of either `pod` or `other` keeps `pod` off the node.
fn repels(nodes: &BTreeMap<String, Node>, pod: &Value, other: &Value, node: &Node) -> bool {
    let Some(theirs) = other.node_name().and_then(|name| nodes.get(name)) else {
        return false;
    };
    let forbids = |owner: &Value, subject: &Value| {
        owner.anti_affinity_terms().iter().any(|term| {
            let (key, namespace) =
                (term.text("/topologyKey").unwrap_or_default(), subject.object_namespace());
            let is_in_scope = match term.items("/namespaces") {
                _ if !term["namespaceSelector"].is_null() => true,
                [] => namespace == owner.object_namespace(),
                listed => listed.contains(&json!(namespace)),
            };
            let is_near = node.meta.label(&key).is_some() && node.meta.label(&key) == theirs.meta.label(&key);
            is_near && is_in_scope && selects(&term["labelSelector"], &subject.labels())
        })
    };
    forbids(pod, other) || forbids(other, pod)
}

fn shortage(others: &[Value], pod: &Value, node: &Node) -> Option<String> {
    let here: Vec<_> =
        others.iter().filter(|other| other.node_name() == Some(node.name())).map(Value::requests).collect();
    pod.requests().into_iter().find_map(|(resource, wanted)| {
        let taken: u128 = here.iter().filter_map(|requests| requests.get(&resource)).sum();
        let room = node.allocatable.get(&resource).and_then(|room| thousandths(room)).unwrap_or(0);
        (wanted > 0 && taken + wanted > room).then_some(resource)
    })
}
