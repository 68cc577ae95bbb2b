//! When a rollback with `--delete-unused` erases the old volume, and when it keeps that volume.

use serde_json::{Value, json};

use super::recordings::{CLAIM, started};
use super::{Simulation, simulate, steps};
use crate::engine::resume::ResumeRequest;
use crate::k8s::kind::Kind::{self, PersistentVolume};
use crate::k8s::parked::Usage;
use crate::plan::outcome::Ending;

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
