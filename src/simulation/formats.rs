//! What earlier releases wrote into clusters must keep opening, and be finished.

use serde_json::{Value, json};

use super::recordings::{CLAIM, JOBS, LATER_JOBS, lines, steps, steps_in, store_of};
use super::store::Store;
use super::{Simulation, simulate};
use crate::engine::resume::ResumeRequest;
use crate::jobs::migrate::mover_args::MoverArgs;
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
    let later = JOBS.into_iter().chain(LATER_JOBS).flat_map(|job| steps_in(2, job));
    for (_, store) in JOBS.into_iter().flat_map(states).chain(later) {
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

fn has_leftovers(store: &Store) -> bool {
    let marks = [marks::OPERATION, marks::HOLD, marks::WAKE, marks::POLICY, "kubectl-volume-"];
    // The StatefulSet controller copies a set's annotations to each revision that it creates.
    store.kinds_and_objects().filter(|(kind, _)| ![Kind::Event, Kind::ControllerRevision].contains(kind)).any(
        |(_, object)| {
            let meta = ["annotations", "finalizers", "name"]
                .map(|field| object["metadata"][field].to_string())
                .concat();
            marks.iter().any(|mark| meta.contains(&format!("\"{mark}")))
        },
    )
}

/// The same as [`faults`], for the jobs that format 2 has added. `had` is the volume that holds the data at the start.
fn later_faults(job: &str, store: &Store, had: &str, is_finished: bool) -> Vec<&'static str> {
    let now = store.cluster();
    let (Some(set), Some(claim)) = (now.sets.get("db"), now.claims.get(CLAIM)) else {
        return vec!["the set or the claim is missing"];
    };
    // An abort may leave the claim as deleted as it was found, under its running pod.
    if job == "undelete" && !is_finished && claim.meta.terminating {
        let is_safe =
            store.erased.is_empty() && now.pods["db-0"].ready && store.all(Kind::ConfigMap).count() == 0;
        return Vec::from_iter((!is_safe).then_some("the deleted claim's volume or pod is not safe"));
    }
    let has_left = claim.volume.as_deref() != Some(had);
    let is_parked =
        now.volumes.get(had).is_some_and(|it| Parked::on(it).is_some_and(|mark| mark.is_still_parked(it)));
    let is_done = match job {
        "undelete" => !has_left && !claim.meta.terminating,
        "reconnect" => has_left,
        "apply" => now.pods.get("db-0").is_some_and(|pod| pod.names("wal-db-0")),
        "migrate" => has_left && [claim.capacity, set.templates[0].size] == [Size::MI.times(512); 2],
        _ => now.snapshots.len() == 1 && [claim.capacity, set.templates[0].size] == [Size::gi(2); 2],
    };
    let checks = [
        // Only a copy that was given up may go.
        (store.erased.iter().all(|erased| job == "migrate" && erased != had), "a disk was erased"),
        (!has_leftovers(store), "a journal, a Lease or a mark is left"),
        (now.claims.len() == set.templates.len() || job == "apply", "a temporary claim is left"),
        (now.volume_of(claim).is_some_and(|volume| volume.is_bound_to(claim)), "the claim is not bound"),
        (!has_left || (is_parked && matches!(job, "reconnect" | "migrate")), "the old volume is not parked"),
        (now.pods.len() == 1 && now.pods["db-0"].ready, "the pod is not Ready, or a mover is left"),
        (is_done || !is_finished, "the job is not done"),
    ];
    checks.into_iter().filter(|(holds, _)| !holds).map(|(_, fault)| fault).collect()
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
        (!has_leftovers(store), "a journal, a Lease or a mark is left"),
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

/// Finishes or aborts the journal as `resume sts/db --image IMAGE` does.
#[track_caller]
fn conclude(store: Store, intent: Intent) -> Simulation {
    let simulation = Simulation::new(store);
    let ending = simulate(async {
        let mut plans = [simulation.plan(ResumeRequest { intent, ..ResumeRequest::finish(true) }).await];
        MoverArgs { image: Some("mover:2".into()), max_downtime: None }.apply_to_resumed(&mut plans);
        simulation.run(&plans[0]).await.ending
    });
    assert!(ending == Ending::Done || (ending == Ending::Aborted && intent == Intent::Abort), "{ending:?}");
    simulation
}

const INTENTS: [Intent; 2] = [Intent::Finish, Intent::Abort];

#[test]
fn a_journal_of_format_1_is_finished_or_aborted_from_every_step() {
    for job in JOBS {
        // The release of format 2 still wrote these jobs in format 1.
        for (index, (write, store)) in states(job).into_iter().chain(steps_in(2, job)).enumerate() {
            for intent in INTENTS {
                println!("{intent:?} {job} at step {index}, after {write}");
                let simulation = conclude(store.clone(), intent);
                assert_eq!(faults(job, &simulation.store(), intent == Intent::Finish), [""; 0]);
            }
        }
    }
}

#[test]
fn a_journal_of_format_2_is_finished_or_aborted_from_every_step() {
    for job in LATER_JOBS {
        let states = steps_in(2, job);
        let had = states[0].1.cluster().claims[CLAIM].volume.clone().unwrap();
        for (index, (write, store)) in states.into_iter().enumerate() {
            for intent in INTENTS {
                println!("{intent:?} {job} at step {index}, after {write}");
                let simulation = conclude(store.clone(), intent);
                assert_eq!(later_faults(job, &simulation.store(), &had, intent == Intent::Finish), [""; 0]);
            }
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
