//! Reads the kubelets' volume metrics from Prometheus, which needs no right on the nodes.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::Path;
use std::rc::Rc;

use anyhow::{Context, Result, anyhow, bail};
use http::header::{AUTHORIZATION, CONTENT_TYPE};
use http::{HeaderMap, HeaderValue, StatusCode};
use http_body_util::{BodyExt, Limited};
use k8s_openapi::jiff::{SignedDuration, Timestamp};
use kube::config::Cluster;
use serde::Deserialize;
use serde_json::Value;
use serde_json::value::RawValue;

use crate::connect::{CertificateHints, Endpoint, Transport};
use crate::k8s::meta::Labels;
pub(crate) use crate::usage::prometheus::Prometheus;
use crate::usage::prometheus::{Header, header};
use crate::usage::series::{CLUSTER_LABELS, Series, own_figure, own_volume, several_clusters};
use crate::usage::space::{ClaimKey, Space};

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
/// kube-state-metrics names each claim's volume here, and the name of a provisioned volume is unique.
const CLAIM_INFO: &str = "kube_persistentvolumeclaim_info";
/// Whatever a kubelet has measured before a growth has been scraped this long after it.
const SCRAPING: SignedDuration = SignedDuration::from_mins(2);
/// This keeps a query to some tens of kilobytes.
const CLAIMS_PER_QUERY: usize = 250;
/// Prometheus itself keeps returning a series for five minutes after its last sample, and can be set to do so
/// for longer.
const OLDEST: SignedDuration = SignedDuration::from_mins(5);
const MOST_ANSWER_BYTES: usize = 128 << 20;
const NOT_PROMETHEUS: &str = "its answer is not that of a Prometheus query";
const HINTS: CertificateHints = CertificateHints {
    wrong_name: "check the address",
    unknown_authority: "give its authority with --prometheus-ca-file",
};

/// The claims to read.
pub(crate) type Mounts = BTreeMap<ClaimKey, Mounted>;

/// What a series must fit, to count as a claim's present figure.
pub(crate) struct Mounted {
    pub nodes: BTreeSet<String>,
    pub volume: Option<String>,
    pub grown_at: Option<Timestamp>,
}

/// For each claim that has a recent series: its figure, or the reason why that may be another claim's.
pub(crate) type Figures = BTreeMap<ClaimKey, Result<Space, String>>;

#[derive(Deserialize)]
struct Answer<'a> {
    #[serde(borrow)]
    data: Data<'a>,
}

/// The results stay text until each is needed, because thousands with all their labels take many megabytes.
#[derive(Deserialize)]
struct Data<'a> {
    #[serde(borrow)]
    result: Vec<&'a RawValue>,
}

#[derive(Deserialize)]
struct Sample {
    metric: Labels,
    /// The time of the query, by the server's clock, and the value.
    value: (f64, String),
}

/// What one source, such as one kubelet, has reported about one claim.
#[derive(Default)]
struct Report {
    values: [Option<u64>; METRICS.len()],
    sampled_at: Option<Timestamp>,
    /// The capacity at the claim's last growth, and the used bytes soon afterwards.
    at_growth: [Option<u64>; 2],
}

impl Report {
    fn space(&self) -> Option<Space> {
        let summary = METRICS.iter().zip(self.values).map(|((_, field), value)| (*field, value));
        let space = Space::of(&Value::from_iter(summary))?;
        let is_unchanged = self.at_growth == self.values[..2];
        Some(Space { measured_at: Some(self.sampled_at?), is_scraped: true, is_unchanged, ..space })
    }
}

#[derive(Default)]
struct Reports {
    by_claim: BTreeMap<ClaimKey, BTreeMap<Rc<Labels>, Report>>,
    /// The claims of one node share their other labels.
    sources: BTreeSet<Rc<Labels>>,
}

impl Reports {
    fn of(&mut self, mut labels: Labels) -> &mut Report {
        let claim = take_claim(&mut labels);
        let source = self.sources.get(&labels).cloned().unwrap_or_else(|| Rc::new(labels));
        self.sources.insert(Rc::clone(&source));
        self.by_claim.entry(claim).or_default().entry(source).or_default()
    }
}

/// Leaves only the labels that say where a series comes from.
fn take_claim(labels: &mut Labels) -> ClaimKey {
    let [_, namespace, name] = ["__name__", "namespace", "persistentvolumeclaim"]
        .map(|label| labels.remove(label).unwrap_or_default());
    (namespace, name)
}

pub(crate) struct Client<'a> {
    server: &'a Prometheus,
    transport: Transport,
    headers: HeaderMap,
}

impl<'a> Client<'a> {
    /// Reads the files each time, because tokens and authorities are rotated.
    pub(crate) fn new(server: &'a Prometheus) -> Result<Self> {
        let certificate_authority = server.ca_file.as_ref().map(|file| file.display().to_string());
        let trust = Cluster { certificate_authority, ..Cluster::default() };
        let transport = Endpoint::new(&server.url, &trust)?.with_hints(HINTS).transport(None);
        Ok(Self { server, transport, headers: headers(server)? })
    }

    pub(crate) async fn figures(&self, mounts: &Mounts) -> Result<Figures> {
        let picked = self.server.labels.iter().map(|(name, value)| format!("{name}={value:?},"));
        let picked: String = picked.collect();
        let mut clusters = Vec::new();
        let query = format!("count by ({}) ({CAPACITY}{{{picked}}})", CLUSTER_LABELS.join(","));
        self.ask(&query, |labels, _, _| clusters.push(labels)).await?;
        if let Some(why) = several_clusters(&clusters) {
            bail!(why);
        } else if clusters.is_empty() && !picked.is_empty() {
            bail!("it has no {CAPACITY} with {}. Check --prometheus-label", picked.trim_end_matches(','));
        }

        let (mut reports, mut volumes) = (Reports::default(), BTreeMap::<ClaimKey, Vec<String>>::new());
        for claims in Vec::from_iter(mounts.keys()).chunks(CLAIMS_PER_QUERY) {
            let namespaces = any_of(claims.iter().map(|(namespace, _)| namespace));
            let names = any_of(claims.iter().map(|(_, name)| name));
            let selector = format!("{{{picked}namespace=~{namespaces:?},persistentvolumeclaim=~{names:?}}}");
            self.add_reports(&mut reports, &selector).await?;
            self.add_past(&mut reports, &picked, claims.iter().map(|claim| (*claim, &mounts[*claim])))
                .await?;
            let note_volume = |mut labels: Labels, _, _| {
                volumes.entry(take_claim(&mut labels)).or_default().extend(labels.remove("volumename"));
            };
            self.ask(&format!("{CLAIM_INFO}{selector}"), note_volume).await?;
        }

        let mut figures = Figures::new();
        for (claim, reports) in reports.by_claim {
            let series = reports.iter().filter_map(|(source, report)| Some((&**source, report.space()?)));
            let series: Vec<Series> = series.collect();
            let Some(Mounted { nodes, volume, .. }) = mounts.get(&claim) else { continue };
            if !series.is_empty() {
                let figure = own_volume(volumes.get(&claim).map_or(&[], Vec::as_slice), volume.as_ref())
                    .and_then(|()| own_figure(&series, nodes, !picked.is_empty()));
                figures.insert(claim, figure);
            }
        }
        Ok(figures)
    }

    async fn add_reports(&self, reports: &mut Reports, selector: &str) -> Result<()> {
        // The times come first, so that a scrape in between cannot give an old value a new time.
        let note_time = |labels, now: f64, sampled: f64| {
            if now - sampled <= OLDEST.as_secs_f64() {
                reports.of(labels).sampled_at = Timestamp::from_second(sampled as i64).ok();
            }
        };
        self.ask(&format!("timestamp({USED}{selector})"), note_time).await?;
        for (index, (metric, _)) in METRICS.iter().enumerate() {
            let note_value = |labels, _, value: f64| reports.of(labels).values[index] = Some(value as u64);
            self.ask(&format!("{metric}{selector}"), note_value).await?;
        }
        Ok(())
    }

    /// Reads what the series showed when each claim last grew.
    async fn add_past(
        &self,
        reports: &mut Reports,
        picked: &str,
        claims: impl Iterator<Item = (&ClaimKey, &Mounted)>,
    ) -> Result<()> {
        let grown = Vec::from_iter(claims.filter_map(|(claim, mounted)| Some((claim, mounted.grown_at?))));
        if grown.is_empty() {
            return Ok(());
        }
        for (index, (metric, delay)) in
            [(CAPACITY, SignedDuration::ZERO), (USED, SCRAPING)].into_iter().enumerate()
        {
            let selectors = grown.iter().map(|((namespace, name), time)| {
                let second = time.as_second() + delay.as_secs();
                format!(
                    "{metric}{{{picked}namespace={namespace:?},persistentvolumeclaim={name:?}}} @ {second}"
                )
            });
            let note_value = |labels, _, value: f64| reports.of(labels).at_growth[index] = Some(value as u64);
            self.ask(&Vec::from_iter(selectors).join(" or "), note_value).await?;
        }
        Ok(())
    }

    /// Passes each series to `take`, with the time of the query and its value.
    async fn ask(&self, query: &str, mut take: impl FnMut(Labels, f64, f64)) -> Result<()> {
        let url = format!("{}/api/v1/query", self.server.to_string().trim_end_matches('/'));
        // A list of names is too long for a URL.
        let form = form_urlencoded::Serializer::new(String::new()).append_pair("query", query).finish();
        let request = http::Request::post(url).header(CONTENT_TYPE, "application/x-www-form-urlencoded");
        let mut request = request.body(form.into_bytes().into())?;
        request.headers_mut().extend(self.headers.clone());

        let (head, body) = self.transport.send(request).await?.into_parts();
        if matches!(head.status, StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN) {
            bail!(
                "it answered with the HTTP status {}. Check --prometheus-token-file and --prometheus-header",
                head.status.as_u16()
            );
        } else if !head.status.is_success() {
            bail!("it answered with the HTTP status {}", head.status.as_u16());
        }
        let body =
            Limited::new(body, MOST_ANSWER_BYTES).collect().await.map_err(anyhow::Error::from_boxed)?;
        let body = body.to_bytes();
        let answer: Answer = serde_json::from_slice(&body).context(NOT_PROMETHEUS)?;
        for result in answer.data.result {
            let Sample { metric, value: (now, value) } =
                serde_json::from_str(result.get()).context(NOT_PROMETHEUS)?;
            if let Some(value) = value.parse().ok().filter(|value: &f64| value.is_finite()) {
                take(metric, now, value);
            }
        }
        Ok(())
    }
}

fn any_of<'a>(names: impl Iterator<Item = &'a String>) -> String {
    let names: BTreeSet<&str> = names.map(String::as_str).collect();
    Vec::from_iter(names).join("|")
}

/// No error quotes a file, because the files hold credentials.
fn headers(server: &Prometheus) -> Result<HeaderMap> {
    let mut headers = HeaderMap::new();
    for source in &server.headers {
        match source {
            Header::Given(name, value) => drop(headers.append(name, value.clone())),
            Header::InFile(file) => {
                for line in read(file)?.lines().filter(|line| !line.trim().is_empty()) {
                    let (name, value) = header(line)
                        .ok_or_else(|| anyhow!("each line of {} must be NAME: VALUE", file.display()))?;
                    headers.append(name, value);
                }
            }
        }
    }
    if let Some(file) = &server.token_file {
        let token = read(file)?;
        match HeaderValue::try_from(format!("Bearer {token}")) {
            Ok(value) if !token.is_empty() => drop(headers.insert(AUTHORIZATION, value)),
            _ => bail!("{} must hold one token, on one line", file.display()),
        }
    }
    Ok(headers)
}

fn read(file: &Path) -> Result<String> {
    let text = fs::read_to_string(file).with_context(|| format!("cannot read {}", file.display()))?;
    Ok(text.trim_start_matches('\u{feff}').trim().to_owned())
}
