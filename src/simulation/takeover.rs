//! Who may write, when another process takes over or a request arrives late.

use serde_json::json;

use super::formats::faults;
use super::recordings::{JOBS, JOURNAL, started};
use super::{Write, assert_ends, server, simulate, steps};
use crate::engine::resume::ResumeRequest;
use crate::k8s::kind::Kind::{self, PersistentVolumeClaim};
use crate::plan::job::Intent;
use crate::plan::outcome::Ending;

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
