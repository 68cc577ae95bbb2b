//! When a run ends, and what it does when its writes do not last.

use std::time::Duration;

use serde_json::{Value, json};
use tokio::time::Instant;

use super::formats::faults;
use super::recordings::{CLAIM, JOURNAL, started};
use super::store::Store;
use super::{Simulation, assert_ends, simulate, steps};
use crate::engine::resume::ResumeRequest;
use crate::k8s::kind::Kind::{self, PersistentVolume, PersistentVolumeClaim, StatefulSet};
use crate::k8s::marks;
use crate::plan::job::Intent;
use crate::plan::outcome::Ending;

#[test]
fn a_step_that_is_undone_backs_off_and_then_fails() {
    let simulation = started("lower");
    simulation.admit(|write, _| {
        if write.kind == PersistentVolumeClaim {
            write.body["spec"] = json!({});
        }
        Ok(())
    });
    let (outcome, elapsed) = simulate(async {
        let start = Instant::now();
        (simulation.resume().await, start.elapsed())
    });
    assert_ends(&outcome, "failed", "keeps undoing this step");
    assert_eq!(
        simulation.take_writes().iter().filter(|write| write.kind == PersistentVolumeClaim).count(),
        6
    );
    assert!(elapsed > Duration::from_secs(1), "{elapsed:?}");
}

#[test]
fn a_write_that_keeps_failing_ends_at_the_timeout_and_keeps_the_journal() {
    let simulation = started("resize");
    simulation.admit(
        |write, _| if write.kind == PersistentVolumeClaim { Err((500, "down".into())) } else { Ok(()) },
    );
    assert_ends(&simulate(simulation.resume()), "unfinished", "Timed out");
    assert!(
        steps(&simulation.take_writes()) < 30 && simulation.store().get(Kind::ConfigMap, JOURNAL).is_some()
    );
}

#[test]
fn while_the_set_is_absent_no_signal_timeout_or_unwritable_journal_ends_the_run() {
    let simulation = started("resize");
    let outcome = simulate(async {
        simulation.resume_until(|write| write.is("DELETE", StatefulSet)).await;
        let open_at = Instant::now() + Simulation::TIMEOUT * 5;
        simulation.admit(move |write, store| {
            let is_absent = store.get(StatefulSet, "db").is_none();
            if (write.kind == StatefulSet && Instant::now() < open_at)
                || (write.kind == Kind::ConfigMap && is_absent)
            {
                Err((403, "denied".into()))
            } else {
                Ok(())
            }
        });
        let interrupt = async {
            tokio::time::sleep(Duration::from_secs(1)).await;
            simulation.interrupt.cancel();
        };
        tokio::join!(simulation.resume(), interrupt).0
    });
    assert_eq!((outcome.ending, faults("resize", &simulation.store(), true)), (Ending::Done, vec![]));
}

#[test]
fn a_namespace_that_is_being_deleted_ends_the_run_and_frees_the_held_pod() {
    for (job, kind) in [("resize", StatefulSet), ("rebind", PersistentVolumeClaim)] {
        for loses_lease in [false, true] {
            let simulation = started(job);
            let outcome = simulate(async {
                let mut run = Box::pin(simulation.resume());
                assert!(
                    simulation
                        .suspend_after(&mut run, |writes| writes.iter().any(|it| it.is("DELETE", kind)))
                        .await
                );
                simulation.state().is_terminating = true;
                simulation.change(|store| store.edit(StatefulSet, "db", json!({"spec": {"replicas": 0}})));
                if loses_lease {
                    simulation.change(|store| store.remove(Kind::Lease, JOURNAL));
                }
                run.await
            });
            assert_ends(&outcome, "failed", "is being deleted");
            let now = simulation.store().cluster();
            assert!(
                now.pods.values().all(|pod| !pod.meta.has_finalizer(marks::HOLD)) && now.volumes.len() == 1
            );
        }
    }
}

#[test]
fn a_volume_that_loses_its_marks_midway_is_marked_again_and_gets_its_claim() {
    let simulation = started("rebind");
    simulation.admit(|write, store| {
        if write.is("DELETE", PersistentVolumeClaim) {
            store.edit(
                PersistentVolume,
                &store.first_volume(),
                json!({"metadata": {"annotations": {marks::OPERATION: null}}}),
            );
        }
        Ok(())
    });
    assert_eq!(
        (simulate(simulation.resume()).ending, faults("rebind", &simulation.store(), true)),
        (Ending::Done, vec![])
    );
}

#[test]
fn a_held_pod_is_not_released_while_one_of_its_claims_is_going() {
    let simulation = started("offline-resize");
    let outcome = simulate(async {
        simulation.resume_until(|write| write.method == "EVICT").await;
        simulation.change(|store| store.remove(PersistentVolumeClaim, CLAIM));
        simulation.resume().await
    });
    assert_ends(&outcome, "failed", "would start on an empty volume");
    assert!(simulation.store().erased.is_empty() && simulation.store().cluster().pods["db-0"].ended);
}

#[test]
fn nothing_that_argo_could_prune_is_bare_while_the_set_is_absent() {
    const OPTIONS: &str = "argocd.argoproj.io/sync-options";
    const KINDS: [Kind; 3] = [Kind::Pod, PersistentVolumeClaim, Kind::ControllerRevision];
    let options = |store: &Store| -> Vec<Value> {
        KINDS
            .iter()
            .flat_map(|kind| store.all(*kind))
            .map(|object| object["metadata"]["annotations"][OPTIONS].clone())
            .collect()
    };
    for intent in [Intent::Finish, Intent::Abort] {
        let kills = (1..).take_while(|kill_after| {
            simulate(async {
                let simulation = started("resize");
                simulation.change(|store| {
                    store.edit(StatefulSet, "db", json!({"metadata": {"annotations": {"argocd.argoproj.io/tracking-id": "app:apps/StatefulSet:ns/db"}}}));
                    store.edit(Kind::Pod, "db-0", json!({"metadata": {"annotations": {OPTIONS: "Prune=true"}}}));
                    let mut journal = store.journal();
                    journal["goal"]["ignoredManagers"] = json!(["argocd"]);
                    store.set_journal(&journal);
                });
                let before = options(&simulation.store());
                simulation.admit(move |write, store| {
                    let is_shielded = |options: &Value| options.as_str().is_some_and(|options| options.starts_with("Prune=false"));
                    let is_gap = write.is("DELETE", StatefulSet) || write.is("POST", StatefulSet);
                    assert!(!is_gap || options(store).iter().all(is_shielded), "{:?}", options(store));
                    Ok(())
                });
                let is_killed = simulation.suspend_after(simulation.resume(), |writes| steps(writes) >= *kill_after).await;
                let plan = simulation.plan(ResumeRequest { intent, ..ResumeRequest::finish(true) }).await;
                if plan.has_work() {
                    simulation.run(&plan).await;
                }
                assert_eq!(options(&simulation.store()), before, "{intent:?} after {kill_after} writes");
                is_killed
            })
        });
        assert!(kills.count() > 20);
    }
}

#[test]
fn an_error_that_lasts_ends_the_run_after_three_minutes() {
    simulate(async {
        let simulation = Simulation { timeout: Simulation::TIMEOUT * 5, ..started("resize") };
        simulation.change(|store| {
            store.edit(PersistentVolumeClaim, CLAIM, json!({"spec": {"storageClassName": "broken"}}))
        });
        simulation.change(|store| {
            store.put(
                Kind::StorageClass,
                json!({"metadata": {"name": "broken"}, "allowVolumeExpansion": true}),
            );
        });
        let start = tokio::time::Instant::now();
        assert_ends(&simulation.resume().await, "failed", "rejected by the backend: Internal: no");
        assert_eq!(start.elapsed().as_secs(), 180);
    });
}
