//! Kills and lost answers.

use super::assert_runs_on_b;
use crate::support::*;

#[test]
fn a_kill_after_the_delete_is_finished_by_name_only() {
    let (ns, original) = stuck_db("kill", lopsided_db());
    killed_after(&ns, "rollback -y", deletes_claim);
    volume(&ns, "prune -y").exits(0).says("has not finished");

    let resume = volume(&ns, "resume -y").exits(3).suggestion("resume");

    volume(&ns, &format!("{resume} -y")).exits(0);
    assert_runs_on_b(&ns);
    assert_parked(&ns, &original);
}

#[test]
fn an_abort_before_the_delete_gives_the_volume_back() {
    let (ns, original) = stuck_db("abort", lopsided_db());
    killed_after(&ns, "rollback db -y", |request| request.path.contains("/persistentvolumes/"));

    volume(&ns, "resume db --abort -y").exits(0);

    assert_on_volume(&ns, "data-db-0", &original);
    assert!(volume_of(&ns, "data-db-0")["metadata"]["labels"].is_null());
    assert_tidy(&ns);
}

#[test]
fn lost_answers_are_settled_by_reading() {
    let (ns, original) = stuck_db("lost", lopsided_db());
    with_answers_lost(&ns, "rollback db -y").exits(0);
    assert_runs_on_b(&ns);
    assert_parked(&ns, &original);
}
