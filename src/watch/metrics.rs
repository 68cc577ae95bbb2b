//! Watch mode's Prometheus metrics. Their names and labels are a public interface, like flags.

use std::time::Duration;

use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::registry::Registry;
use serde::Serialize;
use serde_json::json;

use crate::journal::goal::JobName;
use crate::status::report::ClaimHealth;

type MetricLabels<const N: usize> = [(&'static str, String); N];

pub(crate) struct Metrics {
    registry: Registry,
    operations: Family<MetricLabels<2>, Counter>,
    durations: Family<MetricLabels<1>, Histogram>,
    claims: Family<MetricLabels<1>, Gauge>,
    stuck_pods: Gauge,
    reviews: Family<MetricLabels<1>, Counter>,
    autogrow_stopped: Family<MetricLabels<1>, Gauge>,
    pub usage_readable: Gauge,
    pub leader: Gauge,
}

/// One workload's share of the gauges.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct GaugeCounts {
    pub claims: Vec<ClaimHealth>,
    pub stuck_pods: i64,
    pub autogrow_stopped: Option<AutogrowStop>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) enum AutogrowStop {
    Max,
    Blocked,
}

impl Default for Metrics {
    fn default() -> Self {
        let (operations, claims, stuck_pods, reviews, leader) = Default::default();
        // The buckets range from half a second to over a quarter of an hour.
        let durations =
            Family::new_with_constructor((|| Histogram::new(exponential_buckets(0.5, 2.0, 12))) as _);
        let registry = Registry::with_prefix("kubectl_volume");
        let mut it = Self {
            registry,
            operations,
            durations,
            claims,
            stuck_pods,
            reviews,
            leader,
            autogrow_stopped: Family::default(),
            usage_readable: Gauge::default(),
        };
        it.registry.register("operations", "Operations that have ended", it.operations.clone());
        it.registry.register("operation_duration_seconds", "How long they took", it.durations.clone());
        it.registry.register("claims", "Claims by state", it.claims.clone());
        it.registry.register(
            "stuck_pods",
            "Pods with claims that cannot be scheduled",
            it.stuck_pods.clone(),
        );
        it.registry.register("admission_reviews", "Updates that admission has seen", it.reviews.clone());
        it.registry.register(
            "autogrow_stopped",
            "Workloads with a full volume that does not grow",
            it.autogrow_stopped.clone(),
        );
        it.registry.register(
            "usage_readable",
            "Whether the last reading of used space worked",
            it.usage_readable.clone(),
        );
        it.registry.register("leader", "Whether this replica is the one at work", it.leader.clone());
        it
    }
}

impl Metrics {
    /// Records a finished operation. The label is `operation`, because Prometheus sets `job` itself.
    pub(crate) fn ended(&self, job: JobName, outcome: &str, took: Duration) {
        let operation = ("operation", word(job));
        self.operations.get_or_create(&[operation.clone(), ("outcome", outcome.to_owned())]).inc();
        self.durations.get_or_create(&[operation]).observe(took.as_secs_f64());
    }

    pub(crate) fn reviewed(&self, task_result: &str) {
        self.reviews.get_or_create(&[("verdict", task_result.to_owned())]).inc();
    }

    pub(crate) fn replace(&self, old: &GaugeCounts, new: &GaugeCounts) {
        for (counts, sign) in [(old, -1), (new, 1)] {
            for state in &counts.claims {
                self.claims.get_or_create(&[("state", word(state))]).inc_by(sign);
            }
            self.stuck_pods.inc_by(sign * counts.stuck_pods);
            if let Some(why) = &counts.autogrow_stopped {
                _ = self.autogrow_stopped.get_or_create(&[("reason", word(why))]).inc_by(sign)
            }
        }
    }

    pub(crate) fn text(&self) -> String {
        let mut text = String::new();
        // Writing to a string cannot fail.
        let _ = prometheus_client::encoding::text::encode(&mut text, &self.registry);
        text
    }
}

/// Returns the value as the JSON output spells it.
fn word(value: impl Serialize) -> String {
    json!(value).as_str().unwrap_or_default().to_owned()
}
