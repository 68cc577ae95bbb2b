use serde_json::json;

use super::planner::tests::{VOLUME, bound_on, planned, stuck};
use super::stored::RollbackState;
use crate::fixtures::{World, forward, journal_of};
use crate::jobs;
use crate::journal::Journal;
use crate::journal::progress::NodeSelection;
use crate::k8s::kind::Kind;
use crate::ops::next_step::next_step;
use crate::plan::next::{Direction, Next};

/// Applies the decisions that only change the journal, and returns the first decision that does more.
fn settle(world: &World, journal: &mut Journal) -> String {
    while let Next::Record(progress) =
        next_step(jobs::of(journal.goal.job), &world.cluster(), journal, Direction::Forward)
    {
        journal.progress = *progress;
    }
    forward(world, journal)
}

#[test]
fn nothing_is_released_until_the_failing_claim_is_bound_on_the_new_node() {
    let mut journal = journal_of(&planned(&stuck()));
    assert_eq!(settle(&stuck(), &mut journal), "pvc/wal-db-0: to be provisioned on node-b");
    assert_eq!(
        settle(&bound_on(stuck(), "wal-db-0", "node-b"), &mut journal),
        format!("pv/{VOLUME}: set to Retain")
    );
}

#[test]
fn a_node_that_keeps_refusing_gives_way_to_the_next_and_then_it_stops() {
    let mut journal = journal_of(&planned(&stuck()));
    let exhaust = |journal: &mut Journal| {
        journal.progress.selections.insert("uid-wal-db-0".into(), NodeSelection { tries: 4, failures: 0 });
        settle(&stuck(), journal)
    };
    assert_eq!(exhaust(&mut journal), "pvc/wal-db-0: to be provisioned on node-c");
    let end = exhaust(&mut journal);
    assert!(
        end.starts_with("fail: None of the nodes") && end.contains("The pod has all of its original volumes"),
        "{end}"
    );
}

#[test]
fn what_this_run_provisioned_on_an_earlier_candidate_is_parked_before_any_original() {
    let mut journal = journal_of(&planned(&stuck()));
    journal.progress.job_fields.update(|state: &mut RollbackState| state.candidate = 1);
    assert_eq!(
        settle(&bound_on(stuck(), "wal-db-0", "node-b"), &mut journal),
        "pv/pvc-uid-wal-db-0: set to Retain"
    );
}

#[test]
fn a_pod_that_gets_a_node_by_itself_keeps_its_volumes() {
    let mut journal = journal_of(&planned(&stuck()));
    let fits = bound_on(stuck(), "wal-db-0", "node-a");
    assert!(settle(&fits, &mut journal).starts_with("after 10s"), "the scheduler may be binding it");
    assert_eq!(
        settle(&fits.edit(Kind::Pod, "db-0", json!({"spec": {"nodeName": "node-a"}})), &mut journal),
        "done"
    );
}

#[test]
fn a_node_is_not_left_while_another_claim_is_still_being_provisioned_there() {
    let selected = json!({"metadata": {"annotations": {"volume.kubernetes.io/selected-node": "node-b"}}});
    let unbound = json!({"spec": {"volumeName": null}, "status": {"phase": "Pending"}});
    let mut journal = journal_of(&planned(&stuck()));
    let world = stuck().edit(Kind::PersistentVolumeClaim, "data-db-0", selected).edit(
        Kind::PersistentVolumeClaim,
        "data-db-0",
        unbound,
    );
    let tried = |tries| NodeSelection { tries, failures: 0 };
    journal
        .progress
        .selections
        .extend([("uid-wal-db-0".into(), tried(4)), ("uid-data-db-0".into(), tried(1))]);
    assert_eq!(settle(&world, &mut journal), "after 120s record");
}

#[test]
fn a_late_refusal_from_the_old_node_is_not_taken_for_the_new_ones() {
    let selected = json!({"metadata": {"annotations": {"volume.kubernetes.io/selected-node": "node-b"}}});
    let after = |codes: &[&str]| {
        let mut journal = journal_of(&planned(&stuck()));
        journal.progress.selections.insert("uid-wal-db-0".into(), NodeSelection { tries: 1, failures: 1 });
        let mut world = stuck().edit(Kind::PersistentVolumeClaim, "wal-db-0", selected.clone());
        for code in codes {
            world = world.warning(
                "wal-db-0",
                "ProvisioningFailed",
                &format!("rpc error: code = {code} desc = no"),
            );
        }
        settle(&world, &mut journal)
    };
    assert_eq!(after(&[]), "wait for pvc/wal-db-0 to be provisioned on node-b");
    assert_eq!(after(&["Internal"]), "after 120s record");
    assert_eq!(after(&["ResourceExhausted"; 3]), "after 120s record");
    assert_eq!(after(&["Internal"; 2]), "after 10s record");
}
