//! The run loop: who may write, when it ends, and what it does when its writes do not last.

use std::time::Duration;

use serde_json::{Value, json};
use tokio::time::Instant;

use super::formats::faults;
use super::recordings::{CLAIM, JOBS, JOURNAL, started};
use super::store::Store;
use super::{Simulation, Write, server, simulate};
use crate::engine::resume::ResumeRequest;
use crate::fixtures::{reasons, shown};
use crate::jobs::prune;
use crate::k8s::json::Json;
use crate::k8s::kind::Kind::{self, PersistentVolume, PersistentVolumeClaim, StatefulSet};
use crate::k8s::marks;
use crate::k8s::parked::{Parked, Usage};
use crate::plan::job::Intent;
use crate::plan::outcome::{Ending, Outcome};
use crate::plan::reason::Reason;

#[track_caller]
fn assert_ends(outcome: &Outcome, word: &str, text: &str) {
    let message = outcome.ending.note().map(|note| note.message.as_str()).unwrap_or_default();
    assert!(outcome.ending.word() == word && message.contains(text), "{:?}", outcome.ending);
}

fn steps(writes: &[Write]) -> usize {
    writes.iter().filter(|write| !write.is("PATCH", Kind::Lease)).count()
}

#[derive(Clone, Copy, Debug)]
enum Successor {
    Finishes,
    Aborts,
    Dies,
    DiesAndLosesItsLease,
}

/// The clock stands still for the first process, as it does for a laptop that sleeps.
#[test]
fn a_process_that_was_taken_over_at_any_write_sends_no_other() {
    use Successor::*;
    for (job, successor) in
        JOBS.into_iter().flat_map(|job| [Finishes, Aborts, Dies, DiesAndLosesItsLease].map(|it| (job, it)))
    {
        let is_suspended_after = async |count: usize| {
            let simulation = started(job);
            let mut first = Box::pin(simulation.resume());
            let has_journal = || simulation.store().get(Kind::ConfigMap, JOURNAL).is_some();
            if !simulation.suspend_after(&mut first, |writes| steps(writes) >= count).await || !has_journal()
            {
                return false;
            }
            simulation.take_writes();
            match successor {
                Finishes => drop(simulation.resume().await),
                Aborts => drop(
                    simulation
                        .run(
                            &simulation
                                .plan(ResumeRequest { intent: Intent::Abort, ..ResumeRequest::finish(true) })
                                .await,
                        )
                        .await,
                ),
                Dies | DiesAndLosesItsLease => {
                    simulation.resume_until(|write| !write.is_bookkeeping() || write.method == "DELETE").await
                }
            }
            if matches!(successor, DiesAndLosesItsLease) {
                simulation.change(|store| store.remove(Kind::Lease, JOURNAL));
            }
            simulation.take_writes();

            let outcome = first.await;

            let writes = simulation.take_writes();
            assert_eq!(steps(&writes), 0, "{job}, {successor:?} after {count} writes: {writes:?}");
            assert_ends(&outcome, "unfinished", "has taken over");
            if has_journal() {
                simulation.resume().await;
            }
            simulation.change(|store| store.remove(Kind::Lease, JOURNAL));
            assert_eq!(
                faults(job, &simulation.store(), !matches!(successor, Aborts)),
                [""; 0],
                "{job}, {successor:?} after {count}"
            );
            true
        };
        let cases = (1..).take_while(|count| simulate(is_suspended_after(*count))).count();
        assert!(cases >= 3, "{job} was suspended only {cases} times");
    }
}

#[test]
fn a_write_that_arrives_after_an_abort_changes_nothing() {
    for job in JOBS {
        let is_delayed = async |count: usize| {
            let simulation = started(job);
            let mut observed = 0;
            simulation.admit(move |write, _| {
                observed += usize::from(!write.is_bookkeeping());
                if observed == count { Err((504, "delayed".into())) } else { Ok(()) }
            });
            let sent = |writes: &[Write]| writes.iter().filter(|write| !write.is_bookkeeping()).count();
            if !simulation.suspend_after(simulation.resume(), |writes| sent(writes) >= count).await {
                return false;
            }
            let late = simulation.take_writes().into_iter().rfind(|write| !write.is_bookkeeping()).unwrap();
            simulation.state().admission = None;
            simulation
                .run(
                    &simulation
                        .plan(ResumeRequest { intent: Intent::Abort, ..ResumeRequest::finish(true) })
                        .await,
                )
                .await;

            let answer = server::apply(&mut simulation.state().store, late.clone());

            assert!(answer.is_err(), "{job}: {late:?}");
            true
        };
        assert!((1..).take_while(|count| simulate(is_delayed(*count))).count() > 0);
    }
}

#[test]
fn a_journal_that_appears_after_its_work_was_done_is_closed() {
    for job in JOBS {
        let simulation = started(job);
        let late = simulation.store().get(Kind::ConfigMap, JOURNAL).unwrap().clone();
        simulate(simulation.resume());
        simulation.change(|store| drop(store.put(Kind::ConfigMap, late)));
        assert_eq!(
            (simulate(simulation.resume()).ending, faults(job, &simulation.store(), true)),
            (Ending::Done, vec![])
        );
    }
}

#[test]
fn a_journal_that_another_process_wrote_is_neither_changed_nor_closed() {
    let simulation = started("lower");
    simulation.admit(|write, store| {
        if write.is("PATCH", PersistentVolumeClaim) {
            let mut journal = store.journal();
            journal["writer"] = json!("another");
            store.set_journal(&journal);
        }
        Ok(())
    });
    assert_ends(&simulate(simulation.resume()), "unfinished", "has taken over");
    assert_eq!(simulation.store().journal()["writer"], "another");
}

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
            match (write.kind == StatefulSet && Instant::now() < open_at)
                || (write.kind == Kind::ConfigMap && is_absent)
            {
                true => Err((403, "denied".into())),
                false => Ok(()),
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

fn scale(simulation: &Simulation, replicas: u32) {
    simulation.change(|store| store.edit(StatefulSet, "db", json!({"spec": {"replicas": replicas}})));
}

/// The rebind of a scaled-down replica's claim, under a template of this size.
fn scaled_down(template: &str) -> Simulation {
    let simulation = started("rebind");
    simulation.change(|store| {
        let mut set = store.get(StatefulSet, "db").unwrap().clone();
        set["spec"]["replicas"] = json!(0);
        set["spec"]["volumeClaimTemplates"][0]["spec"]["resources"]["requests"]["storage"] = json!(template);
        store.put(StatefulSet, set);
        store.remove(Kind::Pod, "db-0");
        let mut journal = store.journal();
        journal["goal"]["allowRestart"] = json!(false);
        store.set_journal(&journal);
        store.edit(PersistentVolumeClaim, CLAIM, json!({"metadata": {"labels": {"tier": "gold"}}}));
    });
    simulation
}

#[test]
fn a_replica_that_is_scaled_up_at_any_write_of_a_rebind_starts_on_its_own_volume() {
    let is_killed_after = async |count: usize| {
        let simulation = scaled_down("1Gi");
        let has_journal = || simulation.store().get(Kind::ConfigMap, JOURNAL).is_some();
        if !simulation.suspend_after(simulation.resume(), |writes| steps(writes) >= count).await
            || !has_journal()
        {
            return false;
        }
        scale(&simulation, 1);
        simulation.resume().await;
        let store = simulation.store();
        assert_eq!(
            (store.all(PersistentVolume).count(), faults("rebind", &store, false)),
            (1, vec![]),
            "after {count} writes"
        );
        assert_eq!(store.get(PersistentVolumeClaim, CLAIM).unwrap().at("/metadata/labels/tier"), "gold");
        true
    };
    assert!((1..).take_while(|count| simulate(is_killed_after(*count))).count() > 8);
}

#[test]
fn a_replica_that_got_an_empty_volume_is_put_back_with_consent_whenever_that_is_killed() {
    let consent = ResumeRequest { allow_restart: true, ..ResumeRequest::finish(true) };
    let is_killed_after = async |count: usize| {
        let simulation = scaled_down("2Gi");
        simulation.resume_until(|write| write.is("DELETE", PersistentVolumeClaim)).await;
        scale(&simulation, 1);
        let empty = simulation.store().cluster().claims[CLAIM].volume.clone().unwrap();
        assert_eq!(reasons(&simulation.plan(ResumeRequest::finish(true)).await), [Reason::NeedsRestart]);

        let plan = simulation.plan(consent).await;
        let is_killed =
            simulation.suspend_after(simulation.run(&plan), |writes| steps(writes) >= count).await;
        let plan = simulation.plan(ResumeRequest { intent: Intent::Abort, ..consent }).await;
        if plan.has_work() {
            simulation.run(&plan).await;
        }

        simulation.change(|store| store.remove(Kind::Lease, JOURNAL));
        let store = simulation.store();
        assert_eq!(faults("rebind", &store, false), [""; 0], "after {count} writes");
        let parked = Parked::on(&store.cluster().volumes[&empty]).unwrap();
        assert_eq!(parked.evidence.usage, Usage::MayHoldData);
        is_killed
    };
    assert!((1..).take_while(|count| simulate(is_killed_after(*count))).count() > 10);
}

#[test]
fn a_run_waits_a_while_for_its_parked_volume_to_be_released_but_the_pod_does_not() {
    for (lag, took) in [(5, 5), (100, 20)] {
        simulate(async {
            let simulation = scaled_down("2Gi");
            simulation.resume_until(|write| write.is("DELETE", PersistentVolumeClaim)).await;
            scale(&simulation, 1);
            let empty = simulation.store().cluster().claims[CLAIM].volume.clone().unwrap();
            simulation.change(|store| store.lagging = Some(empty.clone()));
            let plan =
                simulation.plan(ResumeRequest { allow_restart: true, ..ResumeRequest::finish(true) }).await;
            let prune = || {
                let cluster = simulation.store().cluster();
                prune::planner::plan(&cluster, &cluster.volumes[&empty], true, Default::default())
            };
            let start = Instant::now();

            let run = async { (simulation.run(&plan).await.ending, start.elapsed().as_secs()) };
            let controller = async {
                tokio::time::sleep(Duration::from_secs(1)).await;
                assert!(simulation.store().cluster().pods["db-0"].ready);
                assert!(shown(&prune()).contains("still Bound"), "{}", shown(&prune()));
                tokio::time::sleep(Duration::from_secs(lag - 1)).await;
                simulation.change(|store| store.lagging = None);
            };

            assert_eq!(tokio::join!(run, controller).0, (Ending::Done, took));
            assert!(prune().has_work());
        });
    }
}

/// The rollback with `--delete-unused`, planned now.
fn erasing() -> (Simulation, ResumeRequest) {
    let simulation = started("rollback");
    simulation.change(|store| {
        let (mut journal, version) = (store.journal(), store.version().to_string());
        json_patch::merge(
            &mut journal["goal"],
            &json!({"podsVersion": version, "rollback": {"options": {"deleteUnused": true}}}),
        );
        store.set_journal(&journal);
    });
    (simulation, ResumeRequest { delete_unused: true, ..ResumeRequest::finish(true) })
}

#[test]
fn a_pod_that_names_the_claim_at_any_moment_before_its_delete_keeps_the_disk() {
    let is_visited_after = async |count: usize| {
        let (simulation, request) = erasing();
        let plan = simulation.plan(request).await;
        let (mut run, old) =
            (Box::pin(simulation.run(&plan)), simulation.store().cluster().claims[CLAIM].meta.uid.clone());
        simulation.suspend_after(&mut run, |writes| steps(writes) >= count).await;
        let is_standing =
            simulation.store().cluster().claims.get(CLAIM).is_some_and(|claim| claim.meta.uid == old);
        if is_standing {
            let spec =
                json!({"nodeName": "node-a", "volumes": [{"persistentVolumeClaim": {"claimName": CLAIM}}]});
            simulation.change(|store| {
                drop(store.create(Kind::Pod, json!({"metadata": {"name": "debug"}, "spec": spec})))
            });
            simulation.change(|store| store.remove(Kind::Pod, "debug"));
        }
        let outcome = run.await;
        assert_eq!(simulation.store().erased.is_empty(), is_standing, "after {count} writes: {outcome:?}");
        is_standing
    };
    assert!((0..).take_while(|count| simulate(is_visited_after(*count))).count() > 5);
}

#[test]
fn a_history_of_pods_that_is_missing_keeps_the_disk_and_says_why() {
    let (simulation, request) = erasing();
    simulation.change(|store| {
        let mut journal = store.journal();
        journal["goal"]["podsVersion"] = Value::Null;
        store.set_journal(&journal);
    });
    let outcome = simulate(async { simulation.run(&simulation.plan(request).await).await });
    assert_eq!((&outcome.ending, outcome.parked[0].usage), (&Ending::Done, Usage::ProbablyUnused));
    assert!(outcome.remarks[0].contains("no longer knows every pod"), "{:?}", outcome.remarks);
}

#[test]
fn a_resumed_rollback_erases_once_the_volume_shows_the_consent() {
    let (simulation, request) = erasing();
    simulate(async {
        let plan = simulation.plan(request).await;
        assert!(
            simulation
                .suspend_after(simulation.run(&plan), |writes| writes
                    .iter()
                    .any(|it| it.kind == PersistentVolume))
                .await
        );
        simulation.resume().await
    });
    assert_eq!(simulation.store().erased.len(), 1);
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
