//! Reads the kubelets' volume metrics from Prometheus, which needs no right on the nodes.

use std::cmp::max_by_key;
use std::collections::BTreeMap;
use std::fmt;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::str::FromStr;

use anyhow::{Context, anyhow};
use http::header::CONTENT_TYPE;
use k8s_openapi::jiff::{SignedDuration, Timestamp};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::usage::space::{Space, Usages};
use crate::usage::space_history::{LAG, ResizeTime, Sample, Samples};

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
struct RangeResult {
    /// The time and the value of each sample.
    values: Vec<(f64, String)>,
}

#[derive(Deserialize)]
struct InstantResult {
    metric: Series,
    /// The time of the query, by the server's clock, and the value.
    value: (f64, String),
}

/// One source of figures for one claim. It is the same for each of the five metrics.
#[derive(Deserialize, PartialEq, Eq, PartialOrd, Ord)]
#[serde(from = "BTreeMap<String, String>")]
struct Series {
    claim: (String, String),
    /// A hash, because thousands of series with all their labels would take many megabytes.
    other_labels: u64,
}

impl From<BTreeMap<String, String>> for Series {
    fn from(mut labels: BTreeMap<String, String>) -> Self {
        let [_, namespace, name] = ["__name__", "namespace", "persistentvolumeclaim"]
            .map(|label| labels.remove(label).unwrap_or_default());
        let mut hasher = DefaultHasher::new();
        labels.hash(&mut hasher);
        Self { claim: (namespace, name), other_labels: hasher.finish() }
    }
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

    /// Reads a claim's samples from around its resize.
    pub(crate) async fn samples(
        &self,
        (namespace, claim): &(String, String),
        resize: ResizeTime,
    ) -> anyhow::Result<Samples> {
        let client = self.client()?;
        let range = format!("{{namespace={namespace:?},persistentvolumeclaim={claim:?}}}[{HISTORY}]");
        let (capacity, used) = (format!("{CAPACITY}{range}"), format!("{USED}{range}"));
        let capacity_bytes = samples_until(&client, &capacity, Some(resize.began.as_second() + 1)).await?;
        let mut used_bytes =
            samples_until(&client, &used, Some(resize.ended.as_second() + LAG.as_secs())).await?;
        if used_bytes.is_empty() {
            // Prometheus has dropped those samples, so a later change must show that the kubelet still measures.
            used_bytes.extend(samples_until(&client, &used, None).await?.into_iter().min());
        }
        Ok(Samples { capacity_bytes, used_bytes })
    }

    fn client(&self) -> kube::Result<kube::Client> {
        kube::Client::try_from(kube::Config::new(self.0.clone()))
    }
}

async fn usages_of(client: &kube::Client, selector: &str) -> anyhow::Result<Usages> {
    let mut figures = BTreeMap::<Series, [Option<u64>; METRICS.len()]>::new();
    for (index, (metric, _)) in METRICS.iter().enumerate() {
        for (series, _, value) in ask(client, &format!("{metric}{selector}")).await? {
            figures.entry(series).or_default()[index] = Some(value as u64);
        }
    }
    let space = |(series, now, sampled): (Series, f64, f64)| {
        let summary = METRICS.iter().zip(figures.get(&series)?).map(|((_, field), figure)| (*field, *figure));
        let measured_at =
            Timestamp::from_second(sampled as i64).ok().filter(|_| now - sampled <= OLDEST.as_secs_f64())?;
        let space = Space::of(&Value::from_iter(summary))?;
        Some((series.claim, Space { measured_at: Some(measured_at), is_scraped: true, ..space }))
    };
    let mut usages = Usages::new();
    for (claim, space) in ask(client, &format!("timestamp({USED}{selector})")).await?.filter_map(space) {
        let best = usages.entry(claim).or_insert(space);
        *best = newer(*best, space);
    }
    Ok(usages)
}

/// A claim has several series when it has moved between nodes, or is scraped twice. Targets are scraped at different
/// moments, so within one interval the larger filesystem is the newer one.
fn newer(one: Space, other: Space) -> Space {
    const SCRAPE_INTERVAL: SignedDuration = SignedDuration::from_mins(1);
    let gap = one.measured_at.zip(other.measured_at).map(|(one, other)| one.duration_since(other).abs());
    let are_close = gap.is_some_and(|gap| gap <= SCRAPE_INTERVAL);
    max_by_key(one, other, |it| {
        (are_close.then_some(it.capacity_bytes), it.measured_at, it.fullest_percent())
    })
}

/// Returns each series, with the time of the query and its value.
async fn ask(
    client: &kube::Client,
    query: &str,
) -> anyhow::Result<impl Iterator<Item = (Series, f64, f64)> + use<>> {
    let results = post(client, &[("query", query)]).await?.into_iter();
    Ok(results
        .filter_map(|InstantResult { metric, value: (now, value) }| Some((metric, now, number(&value)?))))
}

/// Returns the samples of a range that ends at this second, or else now.
async fn samples_until(client: &kube::Client, query: &str, end: Option<i64>) -> anyhow::Result<Vec<Sample>> {
    let end = end.map(|second| second.to_string());
    let form = Vec::from_iter([("query", query)].into_iter().chain(end.as_deref().map(|end| ("time", end))));
    let values = post(client, &form).await?.into_iter().flat_map(|RangeResult { values }| values);
    Ok(values.filter_map(|(time, value)| Some((time as i64, number(&value)? as u64))).collect())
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn of_two_series_the_larger_counts_unless_it_is_no_longer_scraped() {
        let space = |(second, capacity_bytes, percent)| Space {
            measured_at: Timestamp::from_second(second).ok(),
            capacity_bytes,
            percent,
            ..Space::default()
        };
        for pair in [
            [(100, 20, 50), (130, 10, 99)],
            [(200, 10, 50), (100, 20, 99)],
            [(130, 10, 50), (100, 10, 99)],
            [(100, 10, 99), (100, 10, 50)],
        ] {
            let [counts, other] = pair.map(space);
            assert_eq!([newer(counts, other), newer(other, counts)], [counts; 2], "{pair:?}");
        }
    }
}
