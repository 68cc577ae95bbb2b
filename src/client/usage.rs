//! Reads how full volumes are, from the kubelets or from Prometheus.

use std::collections::BTreeSet;
use std::time::Duration;

use futures::{StreamExt, stream};
use serde_json::Value;

use super::CONCURRENCY;
use super::error::{ApiError, ErrorKind};
use super::prometheus::Prometheus;
use crate::connect::Connection;
use crate::k8s::space::{Space, Usages};
use crate::text::name::is_valid_name;
use crate::text::note::listing;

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
            return match tokio::time::timeout(self.timeout, prometheus.usages(namespace, claims)).await {
                Ok(Ok(usages)) => UsageReading { usages, not_read: None },
                failed => {
                    let why = failed
                        .ok()
                        .and_then(Result::err)
                        .map_or("it gave no answer in time".into(), |error| format!("{error:#}"));
                    UsageReading {
                        not_read: Some(format!(
                            "used space (Prometheus at {prometheus} cannot be read: {why})"
                        )),
                        ..UsageReading::default()
                    }
                }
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
