//! Each replica's downtime in an offline resize and in a rebind, beside a plain restart of the same pod.
//!
//! A run is one StatefulSet, which goes through all three.

use std::{thread, time::Duration};

use anyhow::{Result, ensure};
use lab::{Driver, GI, MI, Namespace, StatefulSet, eventually};
use serde_json::{Value, json};

use super::{
    outage::Outages,
    rig::Rig,
    table::{Row, time},
};

const ROUNDS: usize = 4;
/// The runs of one round happen at once. A command that stops pods works on up to eight sets.
const SETS: usize = 5;
/// The first replica shows that the driver works only offline, and the second is stopped knowing that.
const REPLICAS: u32 = 2;
/// A kubelet syncs a pod once more after it has started.
const SETTLING: Duration = Duration::from_secs(2);
const GOAL: Duration = Duration::from_secs(3);

/// How long each replica was down, in the same order in each list.
#[derive(Default)]
struct Downtimes {
    restart: Vec<Duration>,
    offline: Vec<Duration>,
    rebind: Vec<Duration>,
}

struct Replica {
    ordinal: u32,
    pod: String,
    claim: String,
    disk: lab::Disk,
}

pub fn measure(rig: &Rig) -> Result<[Row; 2]> {
    let (mut all, rounds) = (Downtimes::default(), rig.scale.pick(ROUNDS, 1));
    for round in 1..=rounds {
        eprintln!("Round {round} of {rounds}...");
        rig.in_namespace("downtime", |rig| {
            let replicas = start(&rig.ns, rig.scale.pick(SETS, 2));
            all.restart.extend(restart(&rig.ns, &replicas)?);
            all.offline.extend(resize_offline(rig, &replicas)?);
            all.rebind.extend(rebind(rig, &replicas)?);
            Ok(())
        })?;
    }
    Ok([
        row("Downtime in an offline resize", &all.offline, &all.restart),
        row("Downtime in a rebind", &all.rebind, &all.restart),
    ])
}

fn start(ns: &Namespace, sets: usize) -> Vec<Replica> {
    let names: Vec<_> = (0..sets).map(|index| format!("db{index}")).collect();
    for name in &names {
        // With a class of its own, no run learns from another that the driver works only offline.
        let class = ns.class(Driver::Cloud, &[("offline", "true"), ("maxSize", "100Gi")]);
        StatefulSet::new(name).replicas(REPLICAS).parallel().template("data", "1Gi", &class).create(ns);
    }
    for name in &names {
        ns.await_ready(name);
    }
    let replica = |name: &str, ordinal| {
        let (pod, claim) = (format!("{name}-{ordinal}"), format!("data-{name}-{ordinal}"));
        Replica { ordinal, pod, disk: ns.disk(&claim), claim }
    };
    (0..REPLICAS).flat_map(|ordinal| names.iter().map(move |name| replica(name, ordinal))).collect()
}

/// One replica of every set is down at a time, as it is under the plugin.
fn restart(ns: &Namespace, replicas: &[Replica]) -> Result<Vec<Duration>> {
    thread::sleep(SETTLING);
    eprintln!("  Plain restarts:");
    let (outages, mut downtimes) = (Outages::watch(ns), Vec::new());
    for together in replicas.chunk_by(|one, other| one.ordinal == other.ordinal) {
        for replica in together {
            ns.delete("pod", &replica.pod);
        }
        for replica in together {
            downtimes.push(outages.of(&replica.pod)?);
        }
    }
    Ok(downtimes)
}

fn resize_offline(rig: &Rig, replicas: &[Replica]) -> Result<Vec<Duration>> {
    run(rig, replicas, "resize -A 2Gi --allow-restart --yes")
}

fn rebind(rig: &Rig, replicas: &[Replica]) -> Result<Vec<Duration>> {
    let ns = &rig.ns;
    let too_large = json!({"spec": {"resources": {"requests": {"storage": "1000Gi"}}}});
    let mut failing = Vec::new();
    for replica in replicas {
        // Otherwise the driver would object to the attachment, and not to the size.
        replica.disk.set_parameter("offline", "false");
        failing.push(ns.patch("pvc", &replica.claim, too_large.clone())["metadata"]["uid"].take());
    }
    eventually("every expansion has failed", || {
        let is_refusal =
            |event: &Value| event["message"].as_str().is_some_and(|it| it.contains("OutOfRange"));
        let events: Vec<_> = ns.list("events").into_iter().filter(is_refusal).collect();
        failing.iter().all(|uid| events.iter().any(|event| event["involvedObject"]["uid"] == *uid))
    });

    let downtimes = run(rig, replicas, "recover --to current --allow-restart --yes")?;
    let is_replaced = |claim: &Value| !failing.contains(&claim["metadata"]["uid"]);
    ensure!(ns.list("pvc").iter().all(is_replaced), "a claim was not rebound");
    Ok(downtimes)
}

/// Both commands must leave each replica on its first disk, with 2Gi.
fn run(rig: &Rig, replicas: &[Replica], line: &str) -> Result<Vec<Duration>> {
    thread::sleep(SETTLING);
    let (ns, outages) = (&rig.ns, Outages::watch(&rig.ns));
    rig.plugin(line)?;
    let downtimes = replicas.iter().map(|replica| outages.of(&replica.pod)).collect();
    for Replica { pod, claim, disk, .. } in replicas {
        ensure!(ns.disk(claim).id() == disk.id(), "{claim} has another disk");
        let request = ns.get("pvc", claim)["spec"]["resources"]["requests"]["storage"].take();
        ensure!(request == "2Gi", "{claim} asks for {request}");
        let space = ns.pod(pod).df("/data");
        ensure!(space.size > 2 * GI - 100 * MI, "df in {pod} shows {space:?}");
    }
    downtimes
}

fn row(work: &str, ours: &[Duration], restarts: &[Duration]) -> Row {
    let more: Vec<_> = ours.iter().zip(restarts).map(|(ours, plain)| ours.saturating_sub(*plain)).collect();
    Row {
        work: work.into(),
        plugin: spread(ours),
        baseline: spread(restarts),
        result: format!("{} more", spread(&more)),
        goal: format!("At worst {} s more", GOAL.as_secs()),
        is_met: Some(more.iter().all(|more| *more <= GOAL)),
    }
}

/// The median and the worst.
fn spread(times: &[Duration]) -> String {
    let mut times = times.to_vec();
    times.sort();
    format!("{} (at worst {})", time(times[times.len() / 2]), time(times[times.len() - 1]))
}
