//! A process that is suspended, taken over, and continued.

use lab::{Verdict, eventually};

use crate::support::*;

#[test]
fn it_leaves_the_journal_of_a_successor_that_died_while_the_set_was_absent() {
    let ns = running("suspended", fragile_db(1, "standard"));
    let (stall, proxy) = (ns.disk("data-db-0").stall(), ns.proxy(|_| Verdict::Forward));
    let mut resize = command(&ns, "resize db 2Gi -y --lease-seconds=1");
    let first = resize.env("KUBECONFIG", proxy.kubeconfig()).spawn().unwrap();
    eventually("the claim is growing", || request(&ns, "data-db-0") == "2Gi");
    Process::of(&first).signal("STOP");
    proxy.await_renewals();
    drop(stall);
    killed_after(&ns, "resume db -y", deletes_set);
    ns.wait_gone("statefulset", "db");
    let sent = proxy.requests().len();

    Process::of(&first).signal("CONT");

    Output::from(first.wait_with_output().unwrap()).exits(4).says("has taken over");
    let late: Vec<_> = proxy.requests().into_iter().skip(sent).filter(is_step).collect();
    assert!(late.is_empty() && has_journal(&ns), "{late:?}");
    volume(&ns, "resume db -y").exits(0);
    assert_resized(&ns, "db", "2Gi");
}
