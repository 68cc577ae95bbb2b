//! The races in which the plain orphan-delete and create lost claims or pods, many times over.

use lab::{Namespace, StatefulSet, Verdict};
use serde_json::json;

use crate::support::*;

const ROUNDS: u64 = 50;

/// The claims are grown once beforehand, so that every round is only the swap.
fn repeat(race: &str, set: StatefulSet, round: impl Fn(&Namespace, &str)) {
    let ns = running("race", set);
    volume(&ns, "resize db 100Gi --claims-only --allow-large -y").exits(0);
    let before = identities(&ns);
    for size in 2..ROUNDS + 2 {
        round(&ns, &format!("resize db {size}Gi -y"));
        assert_eq!(template(&ns, "db"), format!("{size}Gi"));
        assert_eq!(identities(&ns), before, "in round {}", size - 1);
    }
    println!("| {race} | {ROUNDS} | 0 |");
}

#[test]
#[ignore = "takes minutes: run it with `cargo sweep`"]
fn a_retention_policy_that_was_just_set_to_delete() {
    repeat("The retention policy was just set to Delete", db(3, "standard"), |ns, line| {
        let set_policy = |policy: &str| {
            let both = json!({"whenDeleted": policy, "whenScaled": policy});
            ns.patch("statefulset", "db", json!({"spec": {"persistentVolumeClaimRetentionPolicy": both}}));
        };
        set_policy("Retain");
        lab::eventually("no claim has an owner", || {
            ns.list("pvc").iter().all(|claim| owner_uids(claim).is_empty())
        });
        set_policy("Delete");
        volume(ns, line).exits(0);
    });
}

#[test]
#[ignore = "takes minutes: run it with `cargo sweep`"]
fn one_swap_right_after_another() {
    for (policy, set) in [("Delete", fragile_db(3, "standard")), ("Retain", db(3, "standard"))] {
        repeat(&format!("One swap right after another, under {policy}"), set, |ns, line| {
            drop(volume(ns, line).exits(0))
        });
    }
}

#[test]
#[ignore = "takes minutes: run it with `cargo sweep`"]
fn a_second_try_right_after_another_writer_re_created_the_set() {
    repeat(
        "Another writer re-creates the set, and the swap is tried again",
        fragile_db(3, "standard"),
        |ns, line| {
            let (lab, old) = (ns.clone(), ns.get("statefulset", "db")["spec"].take());
            let (output, _) = disturbed(ns, line, move |request, _| {
                if creates_set(request) {
                    db(3, "standard").tweak(|set| set["spec"] = old.clone()).create(&lab);
                }
                Verdict::Forward
            });
            output.exits(1);
            volume(ns, line).exits(0);
        },
    );
}
