//! `status -A` over the large cluster.

use anyhow::{Result, ensure};
use serde::Deserialize;
use serde_json::json;

use super::{
    large::{ALONE, place, sets},
    rig::{Rig, Run},
    table::Row,
    workload::REPLICAS,
};

const RUNS: usize = 5;

/// While the cluster has this many sets.
pub fn run(rig: &Rig, sets: usize) -> Result<Run> {
    Run::median(rig.scale.pick(RUNS, 1), || {
        let run = rig.plugin("status -A")?;
        let table = rig.output()?;
        let healthy = table.lines().filter(|line| line.ends_with(" ok")).count();
        let groups = table.lines().filter(|line| line.starts_with("statefulset/")).count();
        ensure!(
            (healthy, groups) == (sets * REPLICAS, sets),
            "status shows {healthy} claims in {groups} sets"
        );
        Ok(run)
    })
}

pub fn measure(rig: &Rig, tenth: &Run) -> Result<[Row; 3]> {
    let (healthy, pending, kubectl) =
        (run(rig, sets(rig.scale).len())?, with_pending_pod(rig)?, baseline(rig)?);
    let beside_kubectl = |work: &str, ours: &Run| {
        let (times, memory) = (kubectl.time_over(ours), ours.memory_over(&kubectl));
        Row {
            result: format!("{times:.1}× faster, {:.0}% of the memory", memory * 100.0),
            goal: "8× faster, 10%".into(),
            is_met: Some(times >= 8.0 && memory <= 0.1),
            ..Row::of(work, ours, &kubectl)
        }
    };
    let (time, memory) = (healthy.time_over(tenth), healthy.memory_over(tenth));
    let growth = Row {
        result: format!("{time:.1}× the time, {memory:.1}× the memory"),
        goal: "At most 10×".into(),
        is_met: Some(time <= 10.0 && memory <= 10.0),
        ..Row::of("`status -A`, 10,000 claims beside 1,000", &healthy, tenth)
    };
    Ok([
        beside_kubectl("`status -A`, 10,000 claims", &healthy),
        beside_kubectl("The same with a pending pod", &pending),
        growth,
    ])
}

fn with_pending_pod(rig: &Rig) -> Result<Run> {
    let claim = json!({"claimName": format!("data-{}-0", place(ALONE).1)});
    let spec = json!({
        "containers": [{"name": "app", "image": lab::IMAGE}],
        "volumes": [{"name": "data", "persistentVolumeClaim": claim}],
    });
    rig.ns.create(json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "pending"}, "spec": spec}));
    let run = run(rig, sets(rig.scale).len());
    rig.ns.delete("pod", "pending");
    run
}

fn baseline(rig: &Rig) -> Result<Run> {
    #[derive(Deserialize)]
    struct List {
        items: Vec<serde::de::IgnoredAny>,
    }
    // Once is enough for what takes half a minute.
    let run = rig.kubectl("get sts,pvc,pv,pods -A -o json")?;
    let found = serde_json::from_str::<List>(&rig.output()?)?.items.len();
    ensure!(found == sets(rig.scale).len() * (1 + 3 * REPLICAS), "kubectl shows {found} objects");
    Ok(run)
}
