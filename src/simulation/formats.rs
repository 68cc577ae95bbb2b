//! What earlier releases wrote into clusters must keep opening, and be finished.

use serde_json::{Value, json};

use super::recordings::{CLAIM, JOBS, lines, steps, store_of};
use super::store::Store;
use super::{Simulation, simulate};
use crate::engine::resume::ResumeRequest;
use crate::jobs::prune::planner;
use crate::journal::original::Original;
use crate::journal::record::Record;
use crate::journal::upgrade;
use crate::k8s::json::{Json, differences};
use crate::k8s::kind::Kind;
use crate::k8s::marks;
use crate::k8s::parked::Parked;
use crate::k8s::size::Size;
use crate::k8s::storage::ReclaimPolicy;
use crate::plan::job::Intent;
use crate::plan::outcome::Ending;

fn states(job: &str) -> Vec<(String, Store)> {
    let mut states = steps(job);
    assert!(states.len() >= 3, "{job} has only {} recorded steps", states.len());
    states.push(("a kill".into(), store_of(lines(&format!("1/{job}.jsonl")))));
    states
}

/// A later release may add fields, but must not lose or change one.
#[track_caller]
fn assert_read_whole(stored: &Value, read: &Value) {
    let was_stored =
        |path: &String| stored.pointer(&path.replace(['.', '['], "/").replace(']', "")).is_some();
    // Every release has ignored the stored value of this field.
    let lost = differences("", stored, read)
        .into_iter()
        .filter(|path| was_stored(path) && !path.ends_with(".isRechecked"));
    assert_eq!(lost.collect::<Vec<_>>(), [""; 0]);
}

fn values_in(value: &Value) -> Vec<&Value> {
    match value {
        Value::Null => Vec::new(),
        Value::Array(items) => items.iter().flat_map(values_in).collect(),
        Value::Object(fields) => fields.values().flat_map(values_in).collect(),
        _ => vec![value],
    }
}

#[test]
fn every_recorded_journal_and_parking_mark_is_read_whole() {
    let mut parking_marks = 0;
    for (_, store) in JOBS.into_iter().flat_map(states) {
        let record = Record::of(store.all(Kind::ConfigMap).next().unwrap());
        let (stored, mut upgraded) = (store.journal(), store.journal());
        upgrade::to_present_format(&mut upgraded);
        assert_read_whole(&upgraded, &json!(record.journal.unwrap()));
        // The upgrade may move a value, but may drop none.
        upgraded["formatVersion"] = stored["formatVersion"].clone();
        let mut left = values_in(&upgraded);
        for value in values_in(&stored) {
            let at = left.iter().position(|kept| *kept == value);
            left.swap_remove(at.unwrap_or_else(|| panic!("the upgrade has dropped {value}")));
        }
        for volume in store.cluster().volumes.values() {
            let Some(stored) = volume.meta.annotation(marks::PARKED) else { continue };
            assert_read_whole(&serde_json::from_str(stored).unwrap(), &json!(Parked::on(volume).unwrap()));
            parking_marks += 1;
        }
    }
    assert!(parking_marks > 0);
}

/// What is wrong once the job has been finished or aborted.
pub(crate) fn faults(job: &str, store: &Store, is_finished: bool) -> Vec<&'static str> {
    let (now, first) = (store.cluster(), store.first_volume());
    let (Some(set), Some(claim), Some(volume)) =
        (now.sets.get("db"), now.claims.get(CLAIM), now.volumes.get(&first))
    else {
        return vec!["the set, the claim or the volume is missing"];
    };
    let has_moved = job == "rollback" && !volume.is_bound_to(claim);
    let leftovers = store.kinds_and_objects().filter(|(kind, _)| *kind != Kind::Event).any(|(_, object)| {
        let meta = json!([
            object["metadata"]["annotations"],
            object["metadata"]["finalizers"],
            object["metadata"]["name"]
        ])
        .to_string();
        [marks::OPERATION, marks::HOLD, marks::WAKE, marks::POLICY, "kubectl-volume-"]
            .iter()
            .any(|mark| meta.contains(&format!("\"{mark}")))
    });
    let [one, two] = [Size::gi(1), Size::gi(2)];
    let sizes = [claim.request, claim.capacity, set.templates[0].size];
    let is_done = match job {
        "lower" => sizes == [two, two, one],
        "rebind" => sizes == [one; 3],
        "rollback" => has_moved,
        _ => sizes == [two; 3],
    };
    let checks = [
        (store.erased.is_empty(), "a disk was erased"),
        (!leftovers, "a journal, a Lease or a mark is left"),
        (
            set.retention()["whenDeleted"] == "Delete" && !set.updates_on_delete(),
            "the set's own settings are not back",
        ),
        (
            has_moved || (volume.is_bound_to(claim) && volume.policy == ReclaimPolicy::Delete),
            "the claim is not on its volume, as it was",
        ),
        (
            !has_moved || Parked::on(volume).is_some_and(|mark| mark.is_still_parked(volume)),
            "the old volume is not parked",
        ),
        (
            now.pods.get("db-0").is_some_and(|pod| pod.ready) || (job == "rollback" && !is_finished),
            "the pod is not Ready",
        ),
        (is_done || !is_finished, "the job is not done"),
    ];
    checks.into_iter().filter(|(holds, _)| !holds).map(|(_, fault)| fault).collect()
}

#[test]
fn a_journal_of_format_1_is_finished_or_aborted_from_every_step() {
    for (job, intent) in JOBS.into_iter().flat_map(|job| [(job, Intent::Finish), (job, Intent::Abort)]) {
        for (index, (write, store)) in states(job).into_iter().enumerate() {
            println!("{intent:?} {job} at step {index}, after {write}");
            let simulation = Simulation::new(store);
            let ending = simulate(async {
                simulation
                    .run(&simulation.plan(ResumeRequest { intent, ..ResumeRequest::finish(true) }).await)
                    .await
                    .ending
            });
            assert!(
                ending == Ending::Done || (ending == Ending::Aborted && intent == Intent::Abort),
                "{ending:?}"
            );
            assert_eq!(faults(job, &simulation.store(), intent == Intent::Finish), [""; 0]);
        }
    }
}

/// This fixture is the journal of `resize.jsonl`, in the envelope that watch mode keeps it in.
#[test]
fn a_stored_original_still_vouches_for_its_copy() {
    let config_map = |file| lines(file).into_iter().find(|object| object["kind"] == "ConfigMap").unwrap();
    let [stored, copy] = ["1/original.jsonl", "1/resize.jsonl"].map(config_map);
    let original = Original::of(&stored);
    assert_eq!(Some(Original::name(&original.workload)), stored.text("/metadata/name"));
    assert!(original.record.journal.is_ok() && original.is_copied_by(&Record::of(&copy)));
}

#[test]
fn a_stored_parking_mark_is_pruned() {
    let cluster = store_of(lines("1/prune.jsonl")).cluster();
    let plans = cluster
        .volumes
        .values()
        .map(|volume| planner::plan(&cluster, volume, planner::Choice::All, Default::default()));
    assert_eq!(plans.filter(|plan| plan.has_work()).count(), 1);
}
