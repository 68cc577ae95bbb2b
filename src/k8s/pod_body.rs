//! The scheduling rules of a pod or a pod template that is kept as raw JSON.

use std::collections::BTreeMap;

use serde_json::Value;

use super::body::Body;
use super::json::Json;
use super::meta::Labels;
use super::size::thousandths;

pub(crate) trait PodBody: Body {
    fn node_name(&self) -> Option<&str> {
        self.at("/spec/nodeName").as_str().filter(|name| !name.is_empty())
    }

    fn set_node(&mut self, node: &str) {
        self.set_spec("nodeName", node);
    }

    fn is_terminating(&self) -> bool {
        !self.at("/metadata/deletionTimestamp").is_null()
    }

    fn volumes(&self) -> &[Value] {
        self.items("/spec/volumes")
    }

    fn node_selector(&self) -> Labels {
        self.text_map("/spec/nodeSelector")
    }

    fn asks_for_windows(&self) -> bool {
        self.at("/spec/os/name") == "windows"
            || self.at("/spec/nodeSelector")["kubernetes.io/os"] == "windows"
    }

    fn tolerations(&self) -> &[Value] {
        self.items("/spec/tolerations")
    }

    fn node_affinity(&self) -> &Value {
        self.at("/spec/affinity/nodeAffinity/requiredDuringSchedulingIgnoredDuringExecution")
    }

    fn affinity_terms(&self) -> &[Value] {
        self.items("/spec/affinity/podAffinity/requiredDuringSchedulingIgnoredDuringExecution")
    }

    fn anti_affinity_terms(&self) -> &[Value] {
        self.items("/spec/affinity/podAntiAffinity/requiredDuringSchedulingIgnoredDuringExecution")
    }

    fn hard_spreads(&self) -> impl Iterator<Item = &Value> {
        let all = self.items("/spec/topologySpreadConstraints").iter();
        all.filter(|spread| spread["whenUnsatisfiable"] == "DoNotSchedule")
    }

    fn has_resource_claims(&self) -> bool {
        !self.items("/spec/resourceClaims").is_empty()
    }

    fn has_own_scheduler(&self) -> bool {
        self.text("/spec/schedulerName").is_some_and(|name| name != "default-scheduler")
    }

    /// Returns the containers that run at the same time, which include sidecars.
    fn lasting_containers(&self) -> impl Iterator<Item = &Value> {
        let sidecars = self.items("/spec/initContainers").iter().filter(|it| it["restartPolicy"] == "Always");
        self.items("/spec/containers").iter().chain(sidecars)
    }

    fn host_ports(&self) -> Vec<HostPort<'_>> {
        // With hostNetwork, the API server fills in hostPort on a pod, but not on its template.
        let field = if self.flag("/spec/hostNetwork") { "/containerPort" } else { "/hostPort" };
        let mut found = Vec::new();
        for port in self.lasting_containers().flat_map(|container| container.items("/ports")) {
            let Some(number @ 1..) = port.count(field) else { continue };
            let address = port["hostIP"].as_str().filter(|address| !matches!(*address, "" | "0.0.0.0"));
            found.push(HostPort { number, protocol: port["protocol"].as_str().unwrap_or("TCP"), address });
        }
        found
    }

    /// Sums the pod's requests in thousandths, as the scheduler does. Init containers run one at a time.
    fn requests(&self) -> BTreeMap<String, u128> {
        let of_container = |container: &Value| amounts(container.at("/resources/requests"));
        let mut total = BTreeMap::from([("pods".to_owned(), 1000)]);
        for (resource, amount) in self.lasting_containers().flat_map(of_container) {
            *total.entry(resource).or_default() += amount;
        }
        let of_pod = amounts(self.at("/spec/resources/requests"));
        for (resource, amount) in
            self.items("/spec/initContainers").iter().flat_map(of_container).chain(of_pod)
        {
            let most = total.entry(resource).or_default();
            *most = amount.max(*most);
        }
        for (resource, amount) in amounts(self.at("/spec/overhead")) {
            *total.entry(resource).or_default() += amount;
        }
        total
    }
}

impl PodBody for Value {}

fn amounts(quantities: &Value) -> Vec<(String, u128)> {
    quantities.text_map("").into_iter().filter_map(|(name, text)| Some((name, thousandths(&text)?))).collect()
}

pub(crate) struct HostPort<'a> {
    pub number: u64,
    protocol: &'a str,
    /// `None` stands for every address of the node.
    address: Option<&'a str>,
}

impl HostPort<'_> {
    pub(crate) fn collides(&self, other: &Self) -> bool {
        (self.number, self.protocol) == (other.number, other.protocol)
            && self.address.zip(other.address).is_none_or(|(own, theirs)| own == theirs)
    }
}
