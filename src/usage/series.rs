//! Decides which of the series with a claim's name is that claim's.
//!
//! One Prometheus often holds several clusters, with the same names for namespaces and claims.

use std::collections::BTreeSet;

use super::space::Space;
use crate::k8s::meta::Labels;
use crate::text::note::listing;

/// The labels in which the usual charts and hosted services name a cluster.
pub(crate) const CLUSTER_LABELS: [&str; 6] =
    ["cluster", "cluster_name", "cluster_id", "k8s_cluster", "k8s_cluster_name", "kubernetes_cluster"];
const NODE_LABELS: [&str; 5] =
    ["node", "node_name", "k8s_node_name", "kubernetes_node", "kubernetes_io_hostname"];
/// Prometheus gives every series these labels.
const TARGET_LABELS: [&str; 2] = ["job", "instance"];
const PICK_CLUSTER: &str = "Pick this cluster with --prometheus-label NAME=VALUE";
/// Two scrapes of one filesystem can be minutes apart.
const MOST_PERCENT_APART: u64 = 5;

/// A figure, and the labels that say where it comes from.
pub(crate) type Series<'a> = (&'a Labels, Space);

/// Returns why no figure can be used, if Prometheus has several clusters. Each is given by its cluster labels.
pub(crate) fn several_clusters(clusters: &[Labels]) -> Option<String> {
    let clusters = Vec::from_iter(clusters);
    let values = difference(&clusters)?;
    Some(format!("it has the figures of several clusters, with {values}. {PICK_CLUSTER}"))
}

/// Fails if Prometheus knows the volumes of the claims of this name, and the claim's own is not among them.
pub(crate) fn own_volume(known: &[String], own: Option<&String>) -> Result<(), String> {
    let Some(own) = own else { return Ok(()) };
    if known.is_empty() || known.contains(own) {
        return Ok(());
    }
    Err(format!(
        "Prometheus has a claim of that name on the volume {}, but this claim is on {own}. Either the volume has \
         just been replaced, or the series is another cluster's. Check --prometheus and --prometheus-label",
        listing(known)
    ))
}

/// Returns the figure of a claim that is mounted on `nodes`, or the reason why none can be shown to be its own.
/// With `is_cluster_picked`, the user has said that all these series are this cluster's.
pub(crate) fn own_figure(
    series: &[Series],
    nodes: &BTreeSet<String>,
    is_cluster_picked: bool,
) -> Result<Space, String> {
    let may_be_own = |(labels, _): &&Series| {
        if labels.values().any(|value| nodes.contains(value)) {
            return true;
        }
        let has_no_origin = labels.keys().all(|name| TARGET_LABELS.contains(&name.as_str()));
        node_in(labels).is_none() && (is_cluster_picked || has_no_origin)
    };
    let own: Vec<&Series> = series.iter().filter(may_be_own).collect();
    let Some((_, emptiest)) = own.iter().min_by_key(|(_, space)| space.fullest_percent()) else {
        let others: BTreeSet<&String> = series.iter().filter_map(|(labels, _)| node_in(labels)).collect();
        if others.is_empty() {
            return Err(format!("its series names no node, so it may be another cluster's. {PICK_CLUSTER}"));
        }
        return Err(format!(
            "its series is from {}, but the claim is mounted on {}. Either the pod has just moved, or the series \
             is another cluster's. Check --prometheus and --prometheus-label",
            listing(others),
            listing(nodes)
        ));
    };
    // A shared volume, a second scrape job and a second Prometheus replica each repeat the same figure.
    let agrees = |(_, space): &&Series| {
        space.capacity_bytes.abs_diff(emptiest.capacity_bytes) <= emptiest.capacity_bytes / 100
            && space.fullest_percent() <= emptiest.fullest_percent() + MOST_PERCENT_APART
    };
    if own.iter().all(agrees) {
        return Ok(*emptiest);
    }
    let sources = Vec::from_iter(own.iter().map(|(labels, _)| *labels));
    let values = difference(&sources).unwrap_or_default();
    Err(format!("its series with {values} disagree, so they may be from several clusters. {PICK_CLUSTER}"))
}

fn node_in(labels: &Labels) -> Option<&String> {
    NODE_LABELS.iter().find_map(|name| labels.get(*name))
}

/// Lists the values of a label that tells the sources apart, as in `cluster=a and cluster=b`.
fn difference(sources: &[&Labels]) -> Option<String> {
    let mut names: Vec<&str> = sources.iter().flat_map(|labels| labels.keys()).map(String::as_str).collect();
    // A label of one node or one target would be a poor choice for a whole cluster.
    names.sort_by_key(|name| (*name == "instance" || NODE_LABELS.contains(name), *name));
    for name in names {
        let value_in = |labels: &&Labels| format!("{name}={}", labels.get(name).map_or("", String::as_str));
        let values: BTreeSet<String> = sources.iter().map(value_in).collect();
        if values.len() > 1 {
            return Some(listing(values));
        }
    }
    None
}

#[cfg(test)]
mod tests {
    use super::*;

    fn labels(text: &str) -> Labels {
        let pairs = text.split(' ').filter_map(|pair| pair.split_once('='));
        pairs.map(|(name, value)| (name.into(), value.into())).collect()
    }

    /// The claim is mounted on `a` and `b`.
    fn answer(series: &[(&str, u64)], is_cluster_picked: bool) -> String {
        let sources = Vec::from_iter(series.iter().map(|(text, _)| labels(text)));
        let spaces = series.iter().map(|&(_, percent)| Space { percent, ..Space::default() });
        let series = Vec::from_iter(sources.iter().zip(spaces));
        let found = own_figure(&series, &["a".into(), "b".into()].into(), is_cluster_picked);
        found.map_or_else(|why| why, |space| format!("{}%", space.percent))
    }

    #[test]
    fn a_series_counts_only_if_it_is_from_the_claims_node_and_no_other_contradicts_it() {
        for (series, wanted) in [
            (&[("node=a", 5), ("node=x", 99)][..], "5%"),
            (&[("node=a", 99), ("node=x", 5)], "99%"),
            (&[("instance=a kubernetes_io_hostname=short", 70)], "70%"),
            (&[("node=a", 82), ("node=b", 80), ("node=a job=second", 81)], "80%"),
            (&[("job=kubelet instance=10.0.0.1:10250", 90)], "90%"),
            (&[("node=x", 99)], "from x, but the claim is mounted on a and b"),
            (&[("site=lyon", 99)], "names no node"),
            (
                &[("node=a instance=1 site=lyon", 5), ("node=a instance=2 site=oslo", 99)],
                "site=lyon and site=oslo",
            ),
            (&[("job=here", 5), ("job=there", 99)], "job=here and job=there disagree"),
        ] {
            let answer = answer(series, false);
            assert!(answer.contains(wanted), "{series:?}: {answer}");
        }
    }

    #[test]
    fn picking_the_cluster_vouches_for_a_series_unless_it_names_another_node() {
        assert_eq!(answer(&[("site=lyon", 99)], true), "99%");
        assert!(answer(&[("site=lyon node=x", 99)], true).contains("from x"));
    }

    #[test]
    fn a_cluster_without_the_label_is_a_cluster_too() {
        assert_eq!(several_clusters(&[labels("cluster=prod")]), None);
        assert!(
            several_clusters(&["", "cluster=test"].map(labels))
                .unwrap()
                .contains("cluster= and cluster=test")
        );
    }
}
