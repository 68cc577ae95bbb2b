//! A pod is not sent to a node from which its rules about other pods would keep it.

use lab::{Lab, Namespace, StatefulSet};
use serde_json::json;

use super::migrating;
use super::plans::refused;
use crate::support::*;

fn spread_db(replicas: u32) -> StatefulSet {
    let rule = json!({
        "topologyKey": "kubernetes.io/hostname", "maxSkew": 1, "whenUnsatisfiable": "DoNotSchedule",
        "labelSelector": {"matchLabels": {"app": "db"}},
    });
    db(replicas, "standard")
        .tweak(|set| set["spec"]["template"]["spec"]["topologySpreadConstraints"] = json!([rule]))
}

/// Creates a pod that the spread constraint of `db` counts.
fn crowd(ns: &Namespace, node: &str) {
    let mut pod = bare_pod(node, mounting(&[]));
    (pod["metadata"]["labels"], pod["spec"]["nodeName"]) = (json!({"app": "db"}), json!(node));
    ns.create(pod);
}

#[test]
fn a_node_that_would_break_the_topology_spread_is_refused() {
    let ns = running("spread", spread_db(2));
    let taken = text(&ns.get("pod", "db-1"), "/spec/nodeName").to_owned();
    refused(&ns, &migrating(&ns, &format!("pod/db-0 --to-node {taken}")), "would exceed the maxSkew");
}

#[test]
fn the_way_back_is_judged_on_the_node_of_the_old_volume() {
    let ns = running("way-back", spread_db(1).prefer_node("node-a"));
    let old = volume_of(&ns, "data-db-0");
    let back = volume(&ns, &migrating(&ns, "db --to-node node-b")).exits(0).suggestion("recover") + " -y";
    crowd(&ns, "node-a");
    refused(&ns, &back, "node-a would exceed the maxSkew");
    ns.kubectl(&["label", "pod/node-a", "app-"]);

    let elsewhere = Lab::shared().namespace("repelling");
    let selector = json!({"matchLabels": {"app": "db"}});
    let rule = json!({"topologyKey": "kubernetes.io/hostname", "labelSelector": selector, "namespaces": [ns.name()]});
    let mut rival = bare_pod("rival", mounting(&[]));
    rival["spec"]["nodeName"] = json!("node-a");
    rival["spec"]["affinity"] =
        json!({"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [rule]}});
    elsewhere.create(rival);
    refused(&ns, &back, "anti-affinity with pod/rival");
    elsewhere.kubectl(&["delete", "pod/rival", "--force"]);

    // Now only the pod's present node would refuse the pod.
    crowd(&ns, "node-b");
    volume(&ns, &back).exits(0);
    assert_eq!(name(&volume_of(&ns, "data-db-0")), name(&old));
}

#[test]
fn a_pod_that_is_down_gets_its_claim_back_although_other_pods_crowd_its_node() {
    let ns = Lab::shared().namespace("crowded-return");
    let mut template = mounting(&["data"]);
    template["spec"]["topologySpreadConstraints"] =
        spread_db(1).manifest()["spec"]["template"]["spec"]["topologySpreadConstraints"].take();
    ns.create(claim("data", "standard"));
    ns.create(bare_pod("first", mounting(&["data"])));
    let node = text(&ns.pod("first").await_running(), "/spec/nodeName").to_owned();
    let own = volume_of(&ns, "data");
    ns.patch("pv", name(&own), json!({"spec": {"persistentVolumeReclaimPolicy": "Retain"}}));
    ns.kubectl(&["delete", "pod/first", "pvc/data"]);
    ns.wait_for("pv", name(&own), "is Released", |volume| volume["status"]["phase"] == "Released");
    crowd(&ns, &node);
    let mut waiting = bare_pod("waiting", template);
    waiting["metadata"]["labels"] = json!({"app": "db"});
    ns.create(waiting);

    volume(&ns, &format!("recover pvc/data --volume {} -y", name(&own))).exits(0);

    assert_eq!(name(&volume_of(&ns, "data")), name(&own));
}

#[test]
fn pods_of_two_namespaces_are_not_both_sent_to_a_node_that_can_take_one() {
    let both = ["rival-a", "rival-b"].map(|hint| Lab::shared().namespace(hint));
    // Only node-b has this label, so the pods can share node-a.
    let label = format!("lab.test/{}", both[0].name());
    both[0].kubectl(&["label", "node/node-b", &format!("{label}=one")]);
    let selector = json!({"matchLabels": {"app": "db"}});
    let rule = json!({"topologyKey": label, "labelSelector": selector, "namespaces": [both[0].name(), both[1].name()]});
    for ns in &both {
        let set = db(1, "standard").prefer_node("node-a").tweak(|set| {
            set["metadata"]["labels"][&label] = json!("one");
            set["spec"]["template"]["spec"]["affinity"]["podAntiAffinity"] =
                json!({"requiredDuringSchedulingIgnoredDuringExecution": [rule]});
        });
        set.start(ns);
    }
    let line = migrating(&both[0], &format!("-A -l {label} --to-node node-b"));
    refused(&both[0], &line, "other workloads have moved");
}
