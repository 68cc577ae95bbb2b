//! Reads how full volumes are, from the kubelets or from Prometheus.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use futures::{StreamExt, stream};
use serde_json::Value;

use super::CONCURRENCY;
use super::error::{ApiError, ErrorKind};
use super::prometheus::Prometheus;
use crate::connect::Connection;
use crate::k8s::claim::Claim;
use crate::text::name::is_valid_name;
use crate::text::note::listing;
use crate::usage::space::{Space, Usages};
use crate::usage::space_history::ResizeTime;

/// By default, Prometheus runs 20 queries at once for all of its users.
const PROMETHEUS_CONCURRENCY: usize = 4;

#[derive(Clone)]
pub(crate) struct UsageSource {
    client: kube::Client,
    timeout: Duration,
    prometheus: Option<Prometheus>,
}

/// The figures that could be read, and a phrase for those that could not.
#[derive(Default)]
pub(crate) struct UsageReading {
    pub usages: Usages,
    pub not_read: Option<String>,
}

/// The time of a claim's last resize, by namespace and claim name.
pub(crate) type Resizes = BTreeMap<(String, String), ResizeTime>;

impl UsageReading {
    /// Picks the claims whose history is needed before they grow. Each claim comes with its namespace, and with
    /// the percentage at which it grows.
    pub(crate) fn resizes_to_check<'a>(
        &self,
        claims: impl IntoIterator<Item = (&'a str, &'a Claim, u64)>,
    ) -> Resizes {
        let resize = |(namespace, claim, full_at): (&str, &Claim, u64)| {
            let key = (namespace.to_owned(), claim.meta.name.clone());
            let space = self.usages.get(&key).filter(|space| space.fullest_percent() >= full_at)?;
            Some((key, space.resize_to_check(claim)?))
        };
        claims.into_iter().filter_map(resize).collect()
    }
}

impl UsageSource {
    pub(crate) fn new(connection: &Connection, prometheus: Option<Prometheus>) -> Self {
        Self {
            client: connection.client.clone(),
            timeout: connection.request_timeout.unwrap_or(Duration::from_secs(600)),
            prometheus,
        }
    }

    /// Only the kubelets of `nodes` are asked, or Prometheus only for `claims`. An empty `namespace` or list of
    /// claims means all of them. A source that does not answer is no error.
    pub(crate) async fn read(
        &self,
        nodes: BTreeSet<String>,
        namespace: &str,
        claims: &[String],
    ) -> UsageReading {
        if let Some(prometheus) = &self.prometheus {
            return match self.answer_of(prometheus, prometheus.usages(namespace, claims)).await {
                Ok(usages) => UsageReading { usages, not_read: None },
                Err(what) => UsageReading { not_read: Some(what), ..UsageReading::default() },
            };
        }
        let ask = async |node: String| {
            let usages =
                self.summary(&node).await.map(|summary| Space::in_summary(&summary).collect::<Vec<_>>());
            (node, usages)
        };
        let mut answers = stream::iter(nodes).map(ask).buffered(CONCURRENCY);
        let (mut usages, mut silent, mut why) = (Usages::new(), Vec::new(), None);
        while let Some((node, answer)) = answers.next().await {
            match answer {
                Ok(found) => usages.extend(found),
                Err(error) => {
                    silent.push(node);
                    why.get_or_insert(if error.kind == ErrorKind::Forbidden {
                        "you may not get nodes/proxy".into()
                    } else {
                        error.message
                    });
                }
            }
        }
        UsageReading { usages, not_read: why.map(|why| format!("used space on {} ({why})", listing(silent))) }
    }

    /// Adds to each of these claims' figures what has changed since its resize. If that cannot be read, the
    /// figure is removed.
    pub(crate) async fn add_histories(&self, reading: &mut UsageReading, resizes: Resizes) {
        let Some(prometheus) = &self.prometheus else { return };
        let ask = async |(claim, resize)| {
            let samples = self.answer_of(prometheus, prometheus.samples(&claim, resize)).await;
            (claim, resize, samples)
        };
        let mut answers = stream::iter(resizes).map(ask).buffered(PROMETHEUS_CONCURRENCY);
        while let Some((claim, resize, samples)) = answers.next().await {
            match (samples, reading.usages.get_mut(&claim)) {
                (Ok(samples), Some(space)) => {
                    space.history = Some(samples.compare(resize, space.capacity_bytes, space.used_bytes))
                }
                (failed, _) => {
                    reading.usages.remove(&claim);
                    reading.not_read = reading.not_read.take().or(failed.err());
                }
            }
        }
    }

    /// The error is a phrase for `not_read`.
    async fn answer_of<T>(
        &self,
        prometheus: &Prometheus,
        query: impl Future<Output = anyhow::Result<T>>,
    ) -> Result<T, String> {
        let why = match tokio::time::timeout(self.timeout, query).await {
            Ok(Ok(answer)) => return Ok(answer),
            Ok(Err(error)) => format!("{error:#}"),
            Err(_) => "it gave no answer in time".into(),
        };
        Err(format!("used space (Prometheus at {prometheus} cannot be read: {why})"))
    }

    /// There is no retry: a kubelet that does not answer is usually down, and must not delay the other nodes.
    async fn summary(&self, node: &str) -> Result<Value, ApiError> {
        const ACTION: &str = "get nodes/proxy";
        let request =
            http::Request::get(format!("/api/v1/nodes/{node}/proxy/stats/summary")).body(Vec::new());
        let request = request.ok().filter(|_| is_valid_name(node));
        let request =
            request.ok_or_else(|| ApiError::new(ACTION, ErrorKind::Invalid, "that is not a node's name"))?;
        match tokio::time::timeout(self.timeout, self.client.request(request)).await {
            Ok(answer) => answer.map_err(|error| ApiError::from_kube(ACTION, &error)),
            Err(_) => Err(ApiError::new(ACTION, ErrorKind::Transient, "the kubelet gave no answer in time")),
        }
    }
}
