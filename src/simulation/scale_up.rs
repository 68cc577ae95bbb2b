//! A replica that is scaled up while its claim is being created again.

use std::time::Duration;

use serde_json::json;
use tokio::time::Instant;

use super::formats::faults;
use super::recordings::{CLAIM, JOURNAL, started};
use super::{Simulation, simulate, steps};
use crate::engine::resume::ResumeRequest;
use crate::fixtures::{reasons, shown};
use crate::jobs::prune;
use crate::k8s::json::Json;
use crate::k8s::kind::Kind::{self, PersistentVolume, PersistentVolumeClaim, StatefulSet};
use crate::k8s::parked::{Parked, Usage};
use crate::plan::job::Intent;
use crate::plan::outcome::Ending;
use crate::plan::reason::Reason;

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
                prune::planner::plan(
                    &cluster,
                    &cluster.volumes[&empty],
                    prune::planner::Choice::ByName,
                    Default::default(),
                )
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
