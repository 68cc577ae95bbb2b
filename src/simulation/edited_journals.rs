//! For any single edit of a stored journal, `resume` and `--abort` lose no volume, start no replica on an
//! empty one, and touch nothing that their plan does not show.

use std::collections::BTreeSet;
use std::time::Duration;

use proptest::sample::Index;
use proptest::test_runner::{Config, RngSeed, TestRunner};
use serde_json::{Value, json};

use super::recordings::{CLAIM, JOBS, started, steps};
use super::store::Store;
use super::{Simulation, Write, simulate};
use crate::engine::resume::ResumeRequest;
use crate::fixtures::shown;
use crate::k8s::json::Json;
use crate::k8s::kind::Kind;
use crate::k8s::marks;
use crate::k8s::meta::Meta;
use crate::plan::job::Intent;

use proptest::prelude::*;

/// `EDITED_JOURNALS` sets another number, for a longer search.
const CASES: u32 = 600;
const BYSTANDER: &str = "data-other-0";

/// Another claim with its pod, and a Released volume, for an edit to point at.
fn add_bystanders(store: &mut Store) {
    let spec = json!({"storageClassName": "standard", "resources": {"requests": {"storage": "1Gi"}}});
    store
        .create(Kind::PersistentVolumeClaim, json!({"metadata": {"name": BYSTANDER}, "spec": spec}))
        .unwrap();
    let volumes = json!([{"name": "data", "persistentVolumeClaim": {"claimName": BYSTANDER}}]);
    store.create(Kind::Pod, json!({"metadata": {"name": "other-0"}, "spec": {"volumes": volumes}})).unwrap();
    let reference = json!({"namespace": store.namespace, "name": CLAIM, "uid": "long-gone"});
    let spec = json!({"capacity": {"storage": "1Gi"}, "persistentVolumeReclaimPolicy": "Retain", "claimRef": reference});
    store.create(Kind::PersistentVolume, json!({"metadata": {"name": "released"}, "spec": spec})).unwrap();
}

/// The job after each write of format 1's release, and after each write of this one.
fn states(job: &'static str) -> Vec<(&'static str, Store)> {
    let mut stores: Vec<Store> = steps(job).into_iter().map(|(_, store)| store).collect();
    simulate(async {
        let simulation = started(job);
        simulation.change(|store| {
            let mut journal = store.journal();
            if job == "rollback" {
                journal["goal"]["podsVersion"] = json!("1");
            }
            store.set_journal(&journal);
        });
        let mut run = Box::pin(simulation.resume());
        while simulation
            .suspend_after(&mut run, |writes| writes.iter().any(|write| write.kind != Kind::Lease))
            .await
        {
            simulation.take_writes();
            stores.push(simulation.store().clone());
        }
    });
    stores.retain(|store| store.all(Kind::ConfigMap).next().is_some());
    let populate = |store| {
        let simulation = Simulation::new(store);
        simulation.change(add_bystanders);
        (job, simulation.store().clone())
    };
    stores.into_iter().map(populate).collect()
}

/// The JSON pointer of every value. `managedFields` counts as one, since it has hundreds that do nothing.
fn pointers(value: &Value, at: String, found: &mut Vec<String>) {
    let children: Vec<(String, &Value)> = match value {
        _ if at.ends_with("managedFields") => Vec::new(),
        Value::Object(fields) => fields.iter().map(|(key, child)| (key.replace('/', "~1"), child)).collect(),
        Value::Array(items) => {
            items.iter().enumerate().map(|(index, child)| (index.to_string(), child)).collect()
        }
        _ => Vec::new(),
    };
    for (key, child) in children {
        pointers(child, format!("{at}/{key}"), found);
    }
    found.push(at);
}

/// Values of the same type, which the journal's reader accepts, and above all the names of other objects.
fn replacements(store: &Store, pointer: &str, old: &Value) -> Vec<Value> {
    let metas = || store.kinds_and_objects().map(|(_, object)| Meta::of(object));
    let dangling = json!([{"apiVersion": "v1", "kind": "ConfigMap", "name": "gone", "uid": "gone"}]);
    let mut values = match old {
        Value::Bool(flag) => vec![json!(!flag)],
        Value::Number(number) => vec![json!(0), json!(number.as_u64().unwrap_or(0) + 1)],
        Value::String(text) if text.ends_with("Gi") => ["1Mi", "3Gi", "90Gi", "5Ti"].map(Value::from).into(),
        Value::String(_) if pointer.to_lowercase().ends_with("uid") => {
            metas().map(|meta| json!(meta.uid)).collect()
        }
        Value::String(_) => {
            let words = [
                "Delete", "Retain", "unused", "replace", "keep", "grow", "lower", "resize", "recover",
                "inPlace", "Pod",
            ];
            metas().map(|meta| json!(meta.name)).chain(words.map(Value::from)).collect()
        }
        Value::Array(items) => vec![json!([]), json!([items.clone(), items.clone()].concat())],
        Value::Object(_) if pointer.ends_with("/metadata") => {
            let mut owned = old.clone();
            owned["ownerReferences"] = dangling;
            vec![owned]
        }
        Value::Object(_) | Value::Null => vec![json!({})],
    };
    values.push(Value::Null);
    values
}

/// What went wrong when the journal was taken up, if anything did.
fn harm(job: &str, store: Store, intent: Intent) -> Option<String> {
    let (before, start) = (store.cluster(), store.changes.len());
    let simulation = Simulation::new(store);
    let page = simulate(async {
        let plan = simulation.plan(ResumeRequest { intent, ..ResumeRequest::finish(true) }).await;
        if plan.blockers.is_empty() && plan.has_work() {
            // A run whose claim can never be Bound goes on until it is killed.
            let _ =
                tokio::time::timeout(Simulation::TIMEOUT + Duration::from_secs(90), simulation.run(&plan))
                    .await;
        }
        shown(&plan)
    });
    let writes = simulation.take_writes();
    let (store, mut harms) = (simulation.store(), Vec::new());
    let after = store.cluster();
    harms.extend(store.erased.iter().map(|volume| format!("pv/{volume} was erased")));
    harms.extend(
        before
            .volumes
            .keys()
            .filter(|name| !after.volumes.contains_key(*name))
            .map(|name| format!("pv/{name} is gone")),
    );
    let is_doomed = |name: &&String| {
        after.claims[*name].meta.terminating
            && before.claims.get(*name).is_none_or(|old| !old.meta.terminating)
    };
    let doomed =
        after.claims.keys().filter(is_doomed).filter_map(|name| after.volume_of(&after.claims[name]));
    harms.extend(
        doomed
            .filter(|pv| pv.meta.annotation(marks::POLICY).is_none())
            .map(|pv| format!("pv/{} goes with its pod", pv.meta.name)),
    );

    let words: BTreeSet<&str> = page.split(|c: char| !c.is_alphanumeric() && c != '-').collect();
    // A rollback's plan cannot name the volumes that it is going to provision.
    let is_new =
        |write: &Write| write.kind == Kind::PersistentVolume && !before.volumes.contains_key(&write.name);
    let hidden = writes
        .iter()
        .filter(|write| !write.is_bookkeeping() && !words.contains(write.name.as_str()) && !is_new(write));
    harms.extend(hidden.map(|write| format!("the plan did not show {}/{}", write.kind, write.name)));

    let claims = store.changes[start..]
        .iter()
        .filter(|(kind, _)| *kind == Kind::PersistentVolumeClaim)
        .map(|(_, it)| &it["object"]);
    let volumes =
        claims.filter(|claim| claim.at("/metadata/name") == CLAIM && claim.at("/status/phase") == "Bound");
    let strange = volumes
        .filter_map(|claim| claim.text("/spec/volumeName"))
        .filter(|name| job != "rollback" && *name != store.first_volume());
    harms.extend(strange.map(|name| format!("the replica was given pv/{name}")));
    (!harms.is_empty()).then(|| format!("{harms:#?}\n{page}"))
}

#[test]
fn no_single_edit_of_a_journal_does_harm() {
    let states: Vec<_> = JOBS.into_iter().flat_map(states).collect();
    let cases = std::env::var("EDITED_JOURNALS").map_or(CASES, |count| count.parse().unwrap());
    let config = Config {
        cases,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        max_shrink_iters: 0,
        ..Config::default()
    };
    let outcome = TestRunner::new(config).run(
        &any::<(Index, Index, Index, bool)>(),
        |(state, place, value, is_abort)| {
            let (job, mut store) = state.get(&states).clone();
            let (mut journal, mut places) = (store.journal(), Vec::new());
            pointers(&journal, String::new(), &mut places);
            // Every edit of a pod template meets the same check, and those would be most of the cases.
            places.retain(|place| !place.contains("/spec/template/spec/"));
            let place = place.get(&places);
            let value = value.get(&replacements(&store, place, journal.pointer(place).unwrap())).clone();
            *journal.pointer_mut(place).unwrap() = value.clone();
            store.set_journal(&journal);
            let intent = if is_abort { Intent::Abort } else { Intent::Finish };
            let harm = harm(job, store, intent);
            prop_assert!(
                harm.is_none(),
                "{intent:?} {job} with {place} = {value}: {}",
                harm.unwrap_or_default()
            );
            Ok(())
        },
    );
    outcome.unwrap_or_else(|failure| panic!("{failure}"));
}

/// Edits that would do harm if they were believed, at every step of their job.
#[test]
fn the_known_dangerous_edits_do_no_harm() {
    let dangling = json!([{"apiVersion": "v1", "kind": "ConfigMap", "name": "gone", "uid": "gone"}]);
    let (set, rebind) = ("/progress/swap/blueprint/set", "/progress/outage/rebinds/0");
    for (job, place, patch) in [
        ("resize", set, json!({"spec": {"replicas": 0}})),
        ("resize", set, json!({"spec": {"ordinals": {"start": 1}}})),
        ("resize", set, json!({"metadata": {"ownerReferences": dangling}})),
        ("rebind", rebind, json!({"saved": {"metadata": {"ownerReferences": dangling}}})),
        ("rebind", rebind, json!({"saved": null})),
        ("rebind", rebind, json!({"volume": "released"})),
        ("rollback", "/goal/rollback/options", json!({"deleteUnused": true})),
    ] {
        for (_, mut store) in states(job) {
            let mut journal = store.journal();
            let Some(value) = journal.pointer_mut(place) else { continue };
            json_patch::merge(value, &patch);
            store.set_journal(&journal);
            for intent in [Intent::Finish, Intent::Abort] {
                assert_eq!(harm(job, store.clone(), intent), None, "{intent:?} with {patch}");
            }
        }
    }
}

#[test]
fn a_rebind_that_is_pointed_at_another_live_claim_gives_no_released_volume_its_policy_back() {
    for (job, mut store) in states("rebind") {
        // The other claim looks like one of the set's, so that only the cluster can tell.
        let other = Meta::of(store.get(Kind::PersistentVolumeClaim, BYSTANDER).unwrap());
        let mut twin = store.get(Kind::PersistentVolumeClaim, BYSTANDER).unwrap().clone();
        twin["metadata"] = json!({"name": "data-db-7", "uid": other.uid, "annotations": other.annotations});
        store.put(Kind::PersistentVolumeClaim, twin);
        let mut journal: Value =
            serde_json::from_str(&store.journal().to_string().replace(CLAIM, "data-db-7")).unwrap();
        let Some(rebind) = journal.pointer_mut("/progress/outage/rebinds/0") else { continue };
        json_patch::merge(rebind, &json!({"uid": other.uid, "saved": null}));
        journal["progress"]["outage"]["pod"] = Value::Null;
        store.set_journal(&journal);
        assert_eq!(harm(job, store, Intent::Abort), None);
    }
}
