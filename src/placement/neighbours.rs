//! Judges the rules that depend on where other pods run: topology spread, pod affinity and host ports.

use std::collections::BTreeMap;

use serde_json::Value;

use super::fit::{self};
use crate::k8s::body::Body;
use crate::k8s::json::Json;
use crate::k8s::meta::selects;
use crate::k8s::node::Node;
use crate::k8s::pod_body::PodBody;

/// Returns the first such rule that the pod has, in words.
pub(crate) fn rule_of(pod: &Value) -> Option<&'static str> {
    let found = [
        (!pod.affinity_terms().is_empty(), "a required pod affinity"),
        (pod.hard_spreads().next().is_some(), "a hard topology spread constraint"),
        (!pod.host_ports().is_empty(), "a host port"),
    ];
    found.into_iter().find_map(|(has, what)| has.then_some(what))
}

/// Whether the pod's required affinity selects the pod's own labels, and so its fellow replicas.
pub(crate) fn has_affinity_to_itself(pod: &Value) -> bool {
    pod.affinity_terms().iter().any(|term| selects(&term["labelSelector"], &pod.labels()))
}

/// Explains which of those rules keeps the pod off the node, as a clause that follows the node's name.
/// `others` need not hold the pods of other namespaces, but must not hold the pod itself.
pub(crate) fn refusal(
    nodes: &BTreeMap<String, Node>,
    others: &[Value],
    pod: &Value,
    node: &Node,
) -> Option<String> {
    rule_of(pod)?;
    let place = |other| Some((other, nodes.get(Value::node_name(other)?)?));
    let placement = Placement { nodes, placed: others.iter().filter_map(place).collect(), pod, node };
    pod.hard_spreads()
        .find_map(|spread| placement.breaks_spread(spread))
        .or_else(|| placement.breaks_affinity())
        .or_else(|| placement.port_in_use())
}

/// One pod on one node, among the pods that have a node.
struct Placement<'a> {
    nodes: &'a BTreeMap<String, Node>,
    placed: Vec<(&'a Value, &'a Node)>,
    pod: &'a Value,
    node: &'a Node,
}

impl Placement<'_> {
    fn breaks_spread(&self, spread: &Value) -> Option<String> {
        let key = topology_key(spread);
        let Some(own) = self.node.meta.label(key) else {
            return Some(format!("lacks the label {key}, which the pod's topology spread constraint needs"));
        };
        // A node counts although it is cordoned, full or not Ready. So an empty domain can block all others.
        let counts = |node: &&Node| {
            self.pod.hard_spreads().all(|each| node.meta.label(topology_key(each)).is_some())
                && (spread["nodeAffinityPolicy"] == "Ignore" || fit::mismatch(self.pod, node).is_none())
                && (spread["nodeTaintsPolicy"] != "Honor" || fit::untolerated(self.pod, node).is_none())
        };
        let mut domains: BTreeMap<_, u64> =
            self.nodes.values().filter(counts).map(|node| (node.meta.label(key), 0)).collect();
        // The scheduler counts no pod for an empty selector.
        let is_empty = spread["labelSelector"].as_object().is_none_or(|selector| selector.is_empty());
        for (other, node) in &self.placed {
            if !is_empty && !other.is_terminating() && self.selects(spread, other) && counts(node) {
                *domains.entry(node.meta.label(key)).or_default() += 1;
            }
        }
        let has_enough_domains = domains.len() as u64 >= spread.count("/minDomains").unwrap_or(1);
        let least = if has_enough_domains { domains.values().copied().min().unwrap_or(0) } else { 0 };
        let here = domains.get(&Some(own)).unwrap_or(&0) + u64::from(self.selects(spread, self.pod));
        (here > least + spread.count("/maxSkew")?)
            .then(|| format!("would exceed the maxSkew of the pod's topology spread constraint on {key}"))
    }

    fn breaks_affinity(&self) -> Option<String> {
        let terms = self.pod.affinity_terms();
        if terms.iter().any(fit::reaches_other_namespaces) {
            return None;
        }
        // Only a pod that matches every term counts for any of them.
        let is_wanted = |pod: &Value| terms.iter().all(|term| self.selects(term, pod));
        let wanted: Vec<&Node> =
            self.placed.iter().filter(|(other, _)| is_wanted(other)).map(|(_, node)| *node).collect();
        // The first of several pods that want each other may go to any domain.
        let is_first = wanted.is_empty() && is_wanted(self.pod);
        let is_met = |key: &&str| {
            let own = self.node.meta.label(key);
            own.is_some() && (is_first || wanted.iter().any(|node| node.meta.label(key) == own))
        };
        let key = terms.iter().map(topology_key).find(|key| !is_met(key))?;
        Some(format!("does not share its {key} with a pod that the pod's required affinity selects"))
    }

    fn port_in_use(&self) -> Option<String> {
        self.placed.iter().filter(|(_, node)| node.name() == self.node.name()).find_map(|(other, _)| {
            let port = self
                .pod
                .host_ports()
                .into_iter()
                .find(|own| other.host_ports().iter().any(|used| own.collides(used)))?;
            let (name, namespace) = (other.object_name()?, other.object_namespace()?);
            Some(format!("has host port {} in use by pod/{name} of namespace {namespace}", port.number))
        })
    }

    /// Whether a term or constraint of the pod selects `other` within the pod's namespace.
    fn selects(&self, rule: &Value, other: &Value) -> bool {
        let [own, labels] = [self.pod, other].map(|pod| pod.labels());
        let compare = |list| {
            let keys = rule.items(list).iter().filter_map(Value::as_str);
            keys.filter_map(|key| Some(labels.get(key) == Some(own.get(key)?)))
        };
        other.object_namespace() == self.pod.object_namespace()
            && selects(&rule["labelSelector"], &labels)
            && compare("/matchLabelKeys").all(|is_same| is_same)
            && compare("/mismatchLabelKeys").all(|is_same| !is_same)
    }
}

fn topology_key(rule: &Value) -> &str {
    rule["topologyKey"].as_str().unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    /// `a` and `b` are in one zone. `c` is in another, and has a taint. `d` has no zone.
    fn nodes() -> BTreeMap<String, Node> {
        let node = |(name, zone): (&str, Option<&str>)| {
            let mut raw = json!({"metadata": {"name": name, "labels": {"host": name}}});
            if let Some(zone) = zone {
                raw["metadata"]["labels"]["zone"] = json!(zone);
            }
            if name == "c" {
                raw["spec"] = json!({"taints": [{"key": "retired", "effect": "NoSchedule"}]});
            }
            (name.to_owned(), Node::of(&raw))
        };
        [("a", Some("1")), ("b", Some("1")), ("c", Some("2")), ("d", None)].map(node).into()
    }

    fn pod(app: &str, spec: Value) -> Value {
        json!({"metadata": {"name": app, "namespace": "shop", "labels": {"app": app, "rev": "2"}}, "spec": spec})
    }

    fn on(node: &str, app: &str) -> Value {
        pod(app, json!({"nodeName": node}))
    }

    fn with(mut object: Value, change: Value) -> Value {
        json_patch::merge(&mut object, &change);
        object
    }

    /// The names of the nodes that would take a `db` pod with this spec.
    fn allowed(spec: Value, others: &[Value]) -> String {
        let (nodes, pod) = (nodes(), pod("db", spec));
        nodes.values().filter(|node| refusal(&nodes, others, &pod, node).is_none()).map(Node::name).collect()
    }

    fn rule(key: &str, app: &str) -> Value {
        json!({"topologyKey": key, "labelSelector": {"matchLabels": {"app": app}}})
    }

    fn spread(change: Value) -> Value {
        let hard = with(rule("zone", "db"), json!({"maxSkew": 1, "whenUnsatisfiable": "DoNotSchedule"}));
        json!({"topologySpreadConstraints": [with(hard, change)]})
    }

    #[test]
    fn a_spread_constraint_allows_the_domains_within_its_skew() {
        let only_zone_1 = json!({"nodeSelector": {"zone": "1"}});
        for (spec, wanted) in [
            (spread(json!({})), "c"),
            (spread(json!({"maxSkew": 2})), "abc"),
            (spread(json!({"topologyKey": "host"})), "bcd"),
            (spread(json!({"whenUnsatisfiable": "ScheduleAnyway"})), "abcd"),
            (spread(json!({"labelSelector": {"matchLabels": null}})), "abc"),
            (spread(json!({"nodeTaintsPolicy": "Honor"})), "abc"),
            (spread(json!({"nodeTaintsPolicy": "Honor", "minDomains": 2})), "c"),
            (with(spread(json!({})), only_zone_1.clone()), "abc"),
            (with(spread(json!({"nodeAffinityPolicy": "Ignore"})), only_zone_1), "c"),
        ] {
            assert_eq!(allowed(spec.clone(), &[on("a", "db")]), wanted, "{spec}");
        }
    }

    #[test]
    fn a_spread_constraint_counts_only_the_live_pods_that_it_selects() {
        for metadata in [
            json!({"namespace": "other"}),
            json!({"deletionTimestamp": "2026-01-02T03:04:05Z"}),
            json!({"labels": {"app": "web"}}),
            json!({"labels": {"rev": "1"}}),
        ] {
            let other = with(on("a", "db"), json!({"metadata": metadata}));
            assert_eq!(allowed(spread(json!({"matchLabelKeys": ["rev", "unset"]})), &[other]), "abc");
        }
    }

    #[test]
    fn a_required_affinity_allows_the_domains_of_the_pods_that_it_selects() {
        let elsewhere = with(rule("host", "cache"), json!({"namespaces": ["other"]}));
        for (terms, others, wanted) in [
            (json!([rule("host", "cache")]), vec![on("a", "cache")], "a"),
            (json!([rule("zone", "cache")]), vec![on("a", "cache")], "ab"),
            (json!([rule("zone", "cache")]), vec![], ""),
            (json!([rule("zone", "db")]), vec![], "abc"),
            (json!([rule("zone", "db")]), vec![on("c", "db")], "c"),
            (json!([rule("zone", "web"), rule("zone", "cache")]), vec![on("a", "web"), on("a", "cache")], ""),
            (json!([elsewhere]), vec![], "abcd"),
        ] {
            let affinity = json!({"podAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": terms}});
            assert_eq!(allowed(json!({"affinity": affinity}), &others), wanted, "{terms}");
        }
    }

    #[test]
    fn a_host_port_collides_on_the_same_protocol_and_address() {
        let ports = |port: Value| json!({"containers": [{"ports": [port]}]});
        let used = json!({"hostPort": 5432, "hostIP": "192.0.2.1", "protocol": "TCP"});
        let others = [with(on("a", "proxy"), json!({"spec": ports(used)}))];
        for (spec, wanted) in [
            (ports(json!({"hostPort": 5432})), "bcd"),
            (with(ports(json!({"containerPort": 5432})), json!({"hostNetwork": true})), "bcd"),
            (json!({"initContainers": [{"restartPolicy": "Always", "ports": [{"hostPort": 5432}]}]}), "bcd"),
            (ports(json!({"containerPort": 5432})), "abcd"),
            (ports(json!({"hostPort": 5432, "protocol": "UDP"})), "abcd"),
            (ports(json!({"hostPort": 5432, "hostIP": "192.0.2.2"})), "abcd"),
        ] {
            assert_eq!(allowed(spec.clone(), &others), wanted, "{spec}");
        }
    }
}
