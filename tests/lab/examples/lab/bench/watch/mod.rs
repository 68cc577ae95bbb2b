//! Watch mode on the large cluster: at rest, when a set is annotated, and when a volume fills.

mod events;
mod exporter;
mod prometheus;
mod watcher;

use std::{
    thread,
    time::{Duration, SystemTime},
};

use anyhow::{Context, Result, ensure};
use exporter::{Claim, Exporter};
use lab::{Call, eventually};
use prometheus::Prometheus;
use serde_json::json;
use watcher::Watcher;

use super::{
    large::{CROWDED, place, sets},
    rig::Rig,
    table::{Row, time},
    workload::REPLICAS,
};

/// It is a quarter of the default, so that a short case has several polls.
const INTERVAL: Duration = Duration::from_secs(15);
/// For its first look at every workload.
const SETTLING: Duration = Duration::from_secs(5);
const REST: Duration = Duration::from_secs(45);
/// These sets have opted in. Each is in another namespace, so that the writes for it can be told apart.
const FILLING: [usize; 3] = [15, 25, 35];
/// What both annotations make of 1Gi.
const GROWN: &str = "2Gi";

pub fn measure(rig: &Rig) -> Result<Vec<Row>> {
    let sets = sets(rig.scale);
    let claims = sets.iter().flat_map(|set| (0..REPLICAS).map(|ordinal| claim(*set, ordinal)));
    let exporter = Exporter::start(claims.collect())?;
    events::add(rig)?;
    for set in sets.into_iter().filter(|set| set % 10 == 5) {
        annotate(rig, set, "kubectl-volume.io/autogrow", "at=80%,by=100%,max=10Gi")?;
    }
    let prometheus = Prometheus::start(rig.ns.home(), exporter.address)?;

    eprintln!("Starting watch mode...");
    let interval = format!("--usage-interval={}s", INTERVAL.as_secs());
    let watcher = Watcher::start(rig, &["--allow=autogrow", "--prometheus", &prometheus.url, &interval])?;
    thread::sleep(SETTLING);
    let rows =
        vec![at_rest(rig, &watcher, &prometheus)?, annotated(rig)?, filled(rig, &exporter, &prometheus)?];
    // The cluster is frozen, so none of the runs has ended.
    eprintln!("  With those runs still going on, its peak is {:.0} MiB", watcher.peak_mebibytes()?);
    Ok(rows)
}

fn at_rest(rig: &Rig, watcher: &Watcher, prometheus: &Prometheus) -> Result<Row> {
    let (start, rest) = (SystemTime::now(), rig.scale.pick(REST, INTERVAL));
    thread::sleep(rest);
    let calls = rig.audit.since(start)?;
    let others = calls.iter().filter(|call| call.verb != "watch" && call.resource != "leases").count();
    ensure!(prometheus.polls()?.iter().any(|poll| *poll > start), "watch mode has not read any usage");
    let (now, peak) = (watcher.mebibytes()?, watcher.peak_mebibytes()?);
    Ok(Row {
        work: "Watch mode on 10,000 claims, at rest".into(),
        plugin: format!(
            "{now:.0} MiB ({peak:.0} at its peak), {} requests in {} s",
            calls.len(),
            rest.as_secs()
        ),
        result: format!("{others} besides watches and its lease"),
        goal: "At most 100 MiB; none".into(),
        is_met: Some(peak <= 100.0 && others == 0),
        ..Row::default()
    })
}

fn annotated(rig: &Rig) -> Result<Row> {
    let start = SystemTime::now();
    annotate(rig, CROWDED, "kubectl-volume.io/size", GROWN)?;
    let reaction = Reaction::of(rig, CROWDED, start)?;
    Ok(Row {
        work: "From annotation to first write, among 1,000 claims".into(),
        plugin: time(reaction.first_write),
        result: format!("The first claim is patched after {}", time(reaction.first_claim)),
        goal: "Under 1 s".into(),
        is_met: Some(reaction.first_write < Duration::from_secs(1)),
        ..Row::default()
    })
}

/// Each volume fills at the first scrape after a poll has begun, which is within a second of the worst moment.
fn filled(rig: &Rig, exporter: &Exporter, prometheus: &Prometheus) -> Result<Row> {
    let mut delays = Vec::new();
    for set in FILLING.into_iter().take(rig.scale.pick(FILLING.len(), 1)) {
        prometheus.await_poll()?;
        let start = exporter.fill(claim(set, 0))?;
        let delay = Reaction::of(rig, set, start)?.first_write;
        let written = start + delay;
        let poll = prometheus.polls()?.into_iter().rfind(|poll| *poll < written).context("no poll")?;
        let after_poll = written.duration_since(poll)?;
        eprintln!(
            "  The first write came {} after the report, {} after a poll",
            time(delay),
            time(after_poll)
        );
        delays.push((delay, after_poll));
    }
    let (delay, after_poll) = delays.into_iter().max().context("no volume was filled")?;
    let polls = prometheus.polls()?;
    let gaps = polls.windows(2).filter_map(|pair| pair[1].duration_since(pair[0]).ok());
    let longest_gap = gaps.max().context("there was only one poll")?;
    Ok(Row {
        work: "From a full volume to first write".into(),
        plugin: time(delay),
        result: format!("{} after the poll; polls are at most {} apart", time(after_poll), time(longest_gap)),
        goal: format!("One interval, {} s", INTERVAL.as_secs()),
        is_met: Some(delay <= INTERVAL),
        ..Row::default()
    })
}

/// How long watch mode took, by the API server's audit log.
struct Reaction {
    first_write: Duration,
    first_claim: Duration,
}

impl Reaction {
    /// The cluster is frozen, so the run gets no further than its first claim's request.
    fn of(rig: &Rig, set: usize, start: SystemTime) -> Result<Self> {
        let (namespace, name) = claim(set, 0);
        let has_grown =
            |claim: &serde_json::Value| claim["spec"]["resources"]["requests"]["storage"] == GROWN;
        let path = format!("/api/v1/namespaces/{namespace}/persistentvolumeclaims/{name}");
        eventually("the first claim asks for the new size", || {
            rig.ns.request("GET", &path, None).is_ok_and(|claim| has_grown(&claim))
        });

        let calls = rig.audit.since(start)?;
        let writes = || calls.iter().filter(|call| call.is_write() && call.namespace == namespace);
        let delay =
            |write: Option<&Call>| anyhow::Ok(write.context("no write")?.received.duration_since(start)?);
        Ok(Self {
            first_write: delay(writes().next())?,
            first_claim: delay(writes().find(|call| call.resource == "persistentvolumeclaims"))?,
        })
    }
}

fn claim(set: usize, ordinal: usize) -> Claim {
    let (namespace, name) = place(set);
    (namespace, format!("data-{name}-{ordinal}"))
}

fn annotate(rig: &Rig, set: usize, key: &str, value: &str) -> Result<()> {
    let (namespace, name) = place(set);
    let path = format!("/apis/apps/v1/namespaces/{namespace}/statefulsets/{name}");
    rig.ns.request("PATCH", &path, Some(json!({"metadata": {"annotations": {key: value}}})))?;
    Ok(())
}
