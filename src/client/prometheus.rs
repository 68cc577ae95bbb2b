//! Reads the kubelets' volume metrics from Prometheus, which needs no right on the nodes.

use std::collections::BTreeMap;
use std::fmt;
use std::str::FromStr;

use anyhow::{Context, anyhow};
use http::header::CONTENT_TYPE;
use k8s_openapi::jiff::{SignedDuration, Timestamp};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::k8s::space::{Space, Usages};
use crate::k8s::space_history::{LAG, Samples};

const CAPACITY: &str = "kubelet_volume_stats_capacity_bytes";
const USED: &str = "kubelet_volume_stats_used_bytes";
/// Each metric, and the field that has the same figure in a kubelet's summary.
const METRICS: [(&str, &str); 5] = [
    (CAPACITY, "capacityBytes"),
    (USED, "usedBytes"),
    ("kubelet_volume_stats_available_bytes", "availableBytes"),
    ("kubelet_volume_stats_inodes", "inodes"),
    ("kubelet_volume_stats_inodes_used", "inodesUsed"),
];
const CLAIM_LABELS: &str = "(namespace, persistentvolumeclaim)";
/// This keeps a query to some tens of kilobytes.
const CLAIMS_PER_QUERY: usize = 250;
/// Prometheus itself keeps returning a series for five minutes after its last sample, and can be set to do so
/// for longer.
const OLDEST: SignedDuration = SignedDuration::from_mins(5);
/// How far back a claim's samples are read around its resize. This bridges a gap in the scrapes.
const HISTORY: &str = "1h";

/// The server's base URL. The cluster's credentials are never sent there.
#[derive(Clone, Debug)]
pub(crate) struct Prometheus(http::Uri);

#[derive(Deserialize)]
struct Answer<T> {
    data: Data<T>,
}

#[derive(Deserialize)]
struct Data<T> {
    result: Vec<T>,
}

#[derive(Deserialize)]
struct Series {
    metric: SampleLabels,
    /// The time and the value of each sample.
    values: Vec<(f64, String)>,
}

#[derive(Deserialize)]
struct Sample {
    metric: SampleLabels,
    /// The time of the query, by the server's clock, and the value.
    value: (f64, String),
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct SampleLabels {
    #[serde(rename = "__name__")]
    name: String,
    namespace: String,
    persistentvolumeclaim: String,
}

impl FromStr for Prometheus {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let url = text
            .parse::<http::Uri>()
            .ok()
            .filter(|url| matches!(url.scheme_str(), Some("http" | "https")) && url.query().is_none());
        let url = url.ok_or("give the server's base URL, such as http://prometheus.monitoring:9090")?;
        match url.authority().is_some_and(|authority| authority.as_str().contains('@')) {
            true => Err(
                "a user name or password in the URL is not supported; use a port-forward, or a proxy that \
                 adds them",
            ),
            false => Ok(Self(url)),
        }
    }
}

impl fmt::Display for Prometheus {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl Prometheus {
    /// Reads the figures of the claims with these names, or of all claims if `claims` is empty.
    pub(crate) async fn usages(&self, namespace: &str, claims: &[String]) -> anyhow::Result<Usages> {
        let client = self.client()?;
        let place = if namespace.is_empty() { String::new() } else { format!("namespace={namespace:?},") };
        if claims.is_empty() {
            return usages_of(&client, &format!("{{{place}}}")).await;
        }
        let mut usages = Usages::new();
        for names in claims.chunks(CLAIMS_PER_QUERY) {
            let selector = format!("{{{place}persistentvolumeclaim=~{:?}}}", names.join("|"));
            usages.extend(usages_of(&client, &selector).await?);
        }
        Ok(usages)
    }

    /// Reads a claim's samples from before its resize until `LAG` after it.
    pub(crate) async fn samples(
        &self,
        (namespace, claim): &(String, String),
        resized_at: Timestamp,
    ) -> anyhow::Result<Samples> {
        let labels = format!("namespace={namespace:?},persistentvolumeclaim={claim:?}");
        let query = format!("{{__name__=~\"{CAPACITY}|{USED}\",{labels}}}[{HISTORY}]");
        let end = (resized_at.as_second() + LAG.as_secs()).to_string();
        let mut samples = Samples::default();
        for Series { metric, values } in post(&self.client()?, &[("query", &query), ("time", &end)]).await? {
            let list =
                if metric.name == CAPACITY { &mut samples.capacity_bytes } else { &mut samples.used_bytes };
            list.extend(values.iter().filter_map(|(time, value)| {
                Some((Timestamp::from_second(*time as i64).ok()?, number(value)? as u64))
            }));
        }
        Ok(samples)
    }

    fn client(&self) -> kube::Result<kube::Client> {
        kube::Client::try_from(kube::Config::new(self.0.clone()))
    }
}

/// A claim has several series when it has moved between nodes, or is scraped twice. The newest sample counts.
async fn usages_of(client: &kube::Client, selector: &str) -> anyhow::Result<Usages> {
    let newest = |metric: &str| format!("max by {CLAIM_LABELS} (timestamp({metric}{selector}))");
    let mut figures = BTreeMap::<(String, String), [Option<u64>; METRICS.len()]>::new();
    for (index, (metric, _)) in METRICS.iter().enumerate() {
        let series = format!("{metric}{selector}");
        let query = format!(
            "max by {CLAIM_LABELS} ({series} and (timestamp({series}) == on {CLAIM_LABELS} group_left \
             {}))",
            newest(metric)
        );
        for (claim, _, value) in ask(client, &query).await? {
            figures.entry(claim).or_default()[index] = Some(value as u64);
        }
    }
    let space = |(claim, now, sampled): ((String, String), f64, f64)| {
        let summary = METRICS.iter().zip(figures.get(&claim)?).map(|((_, field), figure)| (*field, *figure));
        let measured_at =
            Timestamp::from_second(sampled as i64).ok().filter(|_| now - sampled <= OLDEST.as_secs_f64())?;
        Some((
            claim,
            Space {
                measured_at: Some(measured_at),
                is_scraped: true,
                ..Space::of(&Value::from_iter(summary))?
            },
        ))
    };
    Ok(ask(client, &newest(USED)).await?.filter_map(space).collect())
}

/// Returns each claim, with the time of the query and its value.
async fn ask(
    client: &kube::Client,
    query: &str,
) -> anyhow::Result<impl Iterator<Item = ((String, String), f64, f64)> + use<>> {
    let samples = post(client, &[("query", query)]).await?;
    Ok(samples.into_iter().filter_map(|Sample { metric, value: (now, value) }| {
        Some(((metric.namespace, metric.persistentvolumeclaim), now, number(&value)?))
    }))
}

async fn post<T: DeserializeOwned>(client: &kube::Client, form: &[(&str, &str)]) -> anyhow::Result<Vec<T>> {
    let form = form_urlencoded::Serializer::new(String::new()).extend_pairs(form).finish();
    // A list of names is too long for a URL.
    let request =
        http::Request::post("/api/v1/query").header(CONTENT_TYPE, "application/x-www-form-urlencoded");
    let text = client.request_text(request.body(form.into_bytes())?).await.map_err(in_words)?;
    let answer: Answer<T> =
        serde_json::from_str(&text).context("its answer is not that of a Prometheus query")?;
    Ok(answer.data.result)
}

fn number(value: &str) -> Option<f64> {
    value.parse::<f64>().ok().filter(|value| value.is_finite())
}

/// kube's own text repeats itself, and has the whole body, which from a proxy is a page of HTML.
fn in_words(error: kube::Error) -> anyhow::Error {
    match error {
        kube::Error::Api(status) => anyhow!("it answered with the HTTP status {}", status.code),
        other => anyhow!("{}", anyhow::Error::from(other).root_cause()),
    }
}
