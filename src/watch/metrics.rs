//! Prometheus metrics. Their names and labels are public, like flags.

use std::time::Duration;

use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::registry::Registry;
use serde::Serialize;
use serde_json::json;

use crate::model::journal::Job;
use crate::plan::status::Health;

type Labels<const N: usize> = [(&'static str, String); N];

pub struct Metrics {
    registry: Registry,
    operations: Family<Labels<2>, Counter>,
    durations: Family<Labels<1>, Histogram>,
    claims: Family<Labels<1>, Gauge>,
    stuck_pods: Gauge,
    reviews: Family<Labels<1>, Counter>,
    pub leader: Gauge,
}

/// One workload's share of the gauges.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Tally {
    pub claims: Vec<Health>,
    pub stuck_pods: i64,
}

impl Default for Metrics {
    fn default() -> Self {
        let (operations, claims, stuck_pods, reviews, leader) = Default::default();
        // From half a second to over a quarter of an hour.
        let durations =
            Family::new_with_constructor((|| Histogram::new(exponential_buckets(0.5, 2.0, 12))) as _);
        let registry = Registry::with_prefix("kubectl_volume");
        let mut it = Self { registry, operations, durations, claims, stuck_pods, reviews, leader };
        it.registry.register("operations", "Operations that have ended", it.operations.clone());
        it.registry.register("operation_duration_seconds", "How long they took", it.durations.clone());
        it.registry.register("claims", "Claims by state", it.claims.clone());
        it.registry.register(
            "stuck_pods",
            "Pods with claims that cannot be scheduled",
            it.stuck_pods.clone(),
        );
        it.registry.register("admission_reviews", "Updates that admission has seen", it.reviews.clone());
        it.registry.register("leader", "Whether this replica is the one at work", it.leader.clone());
        it
    }
}

impl Metrics {
    /// The label is not `job`, which Prometheus sets itself.
    pub fn ended(&self, job: Job, outcome: &str, took: Duration) {
        let operation = ("operation", word(job));
        self.operations.get_or_create(&[operation.clone(), ("outcome", outcome.to_owned())]).inc();
        self.durations.get_or_create(&[operation]).observe(took.as_secs_f64());
    }

    pub fn reviewed(&self, verdict: &str) {
        self.reviews.get_or_create(&[("verdict", verdict.to_owned())]).inc();
    }

    pub fn replace(&self, old: &Tally, new: &Tally) {
        for (tally, sign) in [(old, -1), (new, 1)] {
            for state in &tally.claims {
                self.claims.get_or_create(&[("state", word(state))]).inc_by(sign);
            }
            self.stuck_pods.inc_by(sign * tally.stuck_pods);
        }
    }

    pub fn text(&self) -> String {
        let mut text = String::new();
        // Writing to a string cannot fail.
        let _ = prometheus_client::encoding::text::encode(&mut text, &self.registry);
        text
    }
}

/// As in the JSON output.
fn word(value: impl Serialize) -> String {
    json!(value).as_str().unwrap_or_default().to_owned()
}
