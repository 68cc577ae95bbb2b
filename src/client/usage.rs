//! Reads how full volumes are: from the kubelets or from Prometheus, and from the logs of crashed pods.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use futures::{StreamExt, stream};
use k8s_openapi::jiff::Timestamp;
use serde_json::Value;

use super::CONCURRENCY;
use super::api::Api;
use super::error::{ApiError, ErrorKind};
use super::prometheus::{Client, Mounted, Mounts};
use crate::connect::Connection;
use crate::k8s::claim::Claim;
use crate::k8s::cluster_state::ClusterState;
use crate::k8s::pod::Crash;
use crate::text::name::is_valid_name;
use crate::text::note::listing;
use crate::usage::crash_log::{CrashKey, CrashLog, CrashLogs, crash_key};
use crate::usage::prometheus::Prometheus;
use crate::usage::space::{Space, Usages};

#[derive(Clone)]
pub(crate) struct UsageSource {
    client: kube::Client,
    api: Api,
    timeout: Duration,
    prometheus: Option<Prometheus>,
}

/// The figures that could be read, and a phrase for those that could not.
#[derive(Default)]
pub(crate) struct UsageReading {
    pub usages: Usages,
    pub not_read: Option<String>,
}

/// What to read about some claims.
#[derive(Default)]
pub(crate) struct UsageQuery {
    pub mounts: Mounts,
    pub crashes: Crashes,
}

impl UsageQuery {
    pub(crate) fn of<'a>(claims: impl IntoIterator<Item = (&'a ClusterState, &'a Claim)>) -> Self {
        let mut query = Self::default();
        for (cluster, claim) in claims {
            let pods = cluster.live_users(claim.name());
            let nodes: BTreeSet<String> = pods.filter_map(|pod| pod.node.clone()).collect();
            if !nodes.is_empty() {
                let mounted = Mounted { nodes, volume: claim.volume.clone(), grown_at: claim.grown_at };
                query.mounts.insert((cluster.namespace.clone(), claim.meta.name.clone()), mounted);
            }
            query.crashes.add(cluster, claim);
        }
        query
    }
}

/// The recent crashes of containers that write to some claims, each with its pod's namespace and name.
#[derive(Default)]
pub(crate) struct Crashes(BTreeMap<CrashKey, (String, String, Crash)>);

impl Crashes {
    pub(crate) fn add(&mut self, cluster: &ClusterState, claim: &Claim) {
        for pod in cluster.users(claim.name()) {
            if let Some(crash) = pod.crash_on(claim.name())
                && crash.is_recent(Timestamp::now())
            {
                self.0.insert(
                    crash_key(pod),
                    (cluster.namespace.clone(), pod.meta.name.clone(), crash.clone()),
                );
            }
        }
    }

    pub(crate) async fn read_logs(self, api: &Api) -> CrashLogs {
        /// An outage can make thousands of pods crash, and each log is a request to a kubelet.
        const MOST_LOGS: usize = 50;
        let mut crashes = Vec::from_iter(self.0);
        crashes.sort_by_key(|(_, (_, _, crash))| !crash.is_down());
        let left_out = crashes.split_off(crashes.len().min(MOST_LOGS));
        let read = async |(key, (namespace, pod, crash)): (CrashKey, (String, String, Crash))| {
            (key, read_log(&api.within(&namespace), &pod, &crash).await)
        };
        let mut logs: CrashLogs =
            stream::iter(crashes).map(read).buffer_unordered(CONCURRENCY).collect().await;
        logs.extend(left_out.into_iter().map(|(key, _)| (key, CrashLog::Unreadable)));
        logs
    }
}

async fn read_log(api: &Api, pod: &str, crash: &Crash) -> CrashLog {
    let text = api.log_tail(pod, Some(&crash.container), crash.is_in_previous_log()).await;
    let log = CrashLog::of(text.as_deref());
    if log != CrashLog::Unreadable && text.as_deref() != Some("") {
        return log;
    }
    // A pod's status lags. The container may have started again, and then its log is empty. Or it may have ended
    // again, and then the kubelet has removed the container before it.
    let other = api.log_tail(pod, Some(&crash.container), !crash.is_in_previous_log()).await;
    match CrashLog::of(other.as_deref()) {
        no_space @ CrashLog::NoSpace(_) => no_space,
        CrashLog::OtherCause | CrashLog::Unreadable => log,
    }
}

impl UsageSource {
    pub(crate) fn new(connection: &Connection, prometheus: Option<Prometheus>) -> Self {
        Self {
            client: connection.client.clone(),
            api: Api::of(connection),
            timeout: connection.request_timeout.unwrap_or(Duration::from_secs(600)),
            prometheus,
        }
    }

    /// A source that does not answer is no error.
    pub(crate) async fn read(&self, query: UsageQuery) -> UsageReading {
        let (mut reading, logs) =
            tokio::join!(self.figures(&query.mounts), query.crashes.read_logs(&self.api));
        reading.usages.logs = logs;
        reading
    }

    pub(crate) async fn figures(&self, mounts: &Mounts) -> UsageReading {
        match &self.prometheus {
            _ if mounts.is_empty() => UsageReading::default(),
            Some(prometheus) => self.ask_prometheus(prometheus, mounts).await,
            None => self.ask_kubelets(mounts.values().flat_map(|it| it.nodes.clone()).collect()).await,
        }
    }

    async fn ask_prometheus(&self, prometheus: &Prometheus, mounts: &Mounts) -> UsageReading {
        let query = async { Client::new(prometheus)?.figures(mounts).await };
        let answer = tokio::time::timeout(self.timeout, query).await;
        let mut reading = UsageReading::default();
        let figures = match answer.unwrap_or_else(|_| Err(anyhow::anyhow!("it gave no answer in time"))) {
            Ok(figures) => figures,
            Err(why) => {
                reading.not_read =
                    Some(format!("used space (Prometheus at {prometheus} cannot be read: {why:#})"));
                return reading;
            }
        };
        let mut doubts = Vec::new();
        for (claim, figure) in figures {
            match figure {
                Ok(space) => drop(reading.usages.spaces.insert(claim, space)),
                Err(why) => doubts.push((claim, why)),
            }
        }
        if let Some((((namespace, name), why), others)) = doubts.split_first() {
            let more =
                if others.is_empty() { String::new() } else { format!(", and of {} more", others.len()) };
            reading.not_read = Some(format!("used space of pvc/{name} in {namespace} ({why}){more}"));
        }
        reading
    }

    async fn ask_kubelets(&self, nodes: BTreeSet<String>) -> UsageReading {
        let ask = async |node: String| {
            let usages =
                self.summary(&node).await.map(|summary| Space::in_summary(&summary).collect::<Vec<_>>());
            (node, usages)
        };
        let mut answers = stream::iter(nodes).map(ask).buffered(CONCURRENCY);
        let (mut usages, mut silent, mut why) = (Usages::new(), Vec::new(), None);
        while let Some((node, answer)) = answers.next().await {
            match answer {
                Ok(found) => usages.spaces.extend(found),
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
        let request = match request {
            Ok(request) if is_valid_name(node) => request,
            _ => return Err(ApiError::new(ACTION, ErrorKind::Invalid, "that is not a node's name")),
        };
        match tokio::time::timeout(self.timeout, self.client.request(request)).await {
            Ok(answer) => answer.map_err(|error| ApiError::from_kube(ACTION, &error)),
            Err(_) => Err(ApiError::new(ACTION, ErrorKind::Transient, "the kubelet gave no answer in time")),
        }
    }
}
