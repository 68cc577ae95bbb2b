//! A process is suspended at one write, another takes over, and the first is continued.

use lab::{Namespace, Request};

use super::checker::Expectation;
use super::operation::{Operation, Storage, clear};
use super::place::{Place, kind_of_write, succeeded};
use super::run::Run;
use crate::support::*;

const RESUME: &str = "resume db -y";

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Takeover {
    lands: Lands,
    other: Other,
}

/// When the write at which the first process is suspended reaches the server.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
enum Lands {
    Before,
    After,
}

/// What the second process does. It dies after its first write to the workload.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
enum Other {
    Finishes,
    Aborts,
    Dies,
    DiesAndLosesItsLease,
}

/// What a process printed, and its writes.
struct Trace {
    output: Output,
    writes: Vec<Request>,
}

impl Takeover {
    /// The three cases of a run's write with this index. The variations take turns, which halves the cases.
    pub fn at(index: usize) -> [Self; 3] {
        let turn = |count: usize| [Lands::Before, Lands::After][count % 2];
        [
            Self { lands: turn(index), other: Other::Finishes },
            Self { lands: turn(index + 1), other: Other::Aborts },
            Self { lands: turn(index), other: [Other::Dies, Other::DiesAndLosesItsLease][index / 2 % 2] },
        ]
    }

    /// Returns whether the run made that write.
    pub fn run(self, operation: Operation, storage: Storage, place: &Place) -> bool {
        let (ns, before) = operation.prepare_on(storage);
        let mut story = format!("{operation:?}, {storage:?}, {self:?}, {place:?}");
        let own_line = operation.line_in(&ns);
        let mut first = Run::start(&ns, &own_line);
        let write = first.until(place.finder());
        let is_met = write.is_some();
        // A create has no precondition, so a late one brings back a journal whose work may be done.
        let may_revive_journal = self.lands == Lands::After
            && write.as_ref().is_some_and(|write| kind_of_write(&write.request) == "POST configmaps");
        if let Some(write) = write {
            let in_flight = match self.lands {
                Lands::Before => {
                    let _answer = write.land();
                    first.suspend();
                    None
                }
                Lands::After => {
                    first.suspend();
                    Some(write)
                }
            };
            let had_lease = holds_lease(&first.writes());
            let second = self.other.take_over(&ns, operation, &story);
            drop(in_flight.map(|write| write.land()));
            let sent = first.writes().len();
            first.signal("CONT");
            let first = Trace { output: first.finish(), writes: first.writes() };

            story += &format!("\n=== first\n{}\n=== second\n{}", first.output, second.output);
            let broken = if had_lease {
                broken_when_taken_over(&first, sent, &second)
            } else {
                broken_without_lease(&first)
            };
            assert_eq!(broken, [""; 0], "{story}");
        } else {
            first.finish().exits(0);
        }

        for (line, expectation) in [(RESUME, Expectation::InService), (&own_line, Expectation::Finished)] {
            let output = volume(&ns, line);
            story += &format!("\n=== {line}\n{output}");
            let is_outdated = may_revive_journal && line == RESUME && output.code == Some(1);
            assert!(output.code == Some(0) || is_outdated, "{story}");
            assert_eq!(before.violations(&ns, expectation), [""; 0], "{story}");
        }
        clear(&ns);
        is_met
    }
}

impl Other {
    fn take_over(self, ns: &Namespace, operation: Operation, story: &str) -> Trace {
        let line = match self {
            Self::Aborts => "resume db --abort -y",
            _ if has_journal(ns) => RESUME,
            _ => &operation.line_in(ns),
        };
        let mut run = Run::start(ns, line);
        let dies = matches!(self, Self::Dies | Self::DiesAndLosesItsLease);
        let last = run.until(|request| dies && changes_workload(request));
        let is_killed = last.is_some();
        if let Some(write) = last {
            let _answer = write.land();
            run.suspend();
            run.signal("KILL");
        }
        let output = run.finish();
        assert_eq!(output.code, (!is_killed).then_some(0), "{story}\n=== second\n{output}");
        if is_killed && self == Self::DiesAndLosesItsLease {
            ns.delete("lease", "kubectl-volume-statefulset-db");
        }
        Trace { output, writes: run.writes() }
    }
}

/// The first process had made `sent` of its writes when it was continued.
fn broken_when_taken_over(first: &Trace, sent: usize, second: &Trace) -> Vec<String> {
    let (earlier, later) = first.writes.split_at(sent);
    // A renewal that the server refuses is how a process finds out.
    let forbidden = later.iter().filter(|write| is_step(write) || succeeded(write));
    let mut broken: Vec<_> = forbidden.map(|write| format!("the first process sent {write}")).collect();
    if !second.writes.iter().any(|write| is_about_lease(write) && succeeded(write)) {
        broken.push("the second process left the first one's lease alone".into());
    }
    let says_so = first.output.code == Some(4) && first.output.stderr.contains("has taken over");
    let was_done = first.output.code == Some(0) && did(earlier, "DELETE configmaps");
    // Suspended before it heard that the lease was its own, it has not begun.
    let never_began = first.output.code == Some(3) && first.writes.iter().all(is_about_lease);
    if !says_so && !was_done && !never_began {
        broken.push("the first process does not say that it was taken over".into());
    }
    broken
}

/// It had yet to get its lease, or had given it back, so nothing was taken from it.
fn broken_without_lease(first: &Trace) -> Vec<String> {
    match first.output.code {
        Some(0) => Vec::new(),
        Some(3) => {
            let forbidden = first.writes.iter().filter(|write| !is_about_lease(write));
            forbidden.map(|write| format!("the first process refused, but sent {write}")).collect()
        }
        _ => vec!["the first process neither refused nor finished".into()],
    }
}

fn holds_lease(writes: &[Request]) -> bool {
    did(writes, "POST leases") && !did(writes, "DELETE leases")
}

fn did(writes: &[Request], kind: &str) -> bool {
    writes.iter().any(|write| succeeded(write) && kind_of_write(write) == kind)
}

fn is_about_lease(write: &Request) -> bool {
    kind_of_write(write).ends_with(" leases")
}

fn changes_workload(write: &Request) -> bool {
    ![" leases", " configmaps", " events"].iter().any(|kind| kind_of_write(write).ends_with(kind))
}

#[test]
fn a_renewal_that_outlives_its_process_does_not_keep_the_next_process_out() {
    let ns = running("late-renewal", db(1, "standard"));
    killed_after(&ns, "resize db 2Gi -y", deletes_set);
    let (place, first) = (ns.clone(), FirstTime::default());

    let (output, _) = disturbed(&ns, RESUME, move |request, _| {
        if request.path.ends_with("/leases") && request.method == "GET" && first.is_now() {
            let renewal = serde_json::json!({"spec": {"renewTime": "2030-01-01T00:00:00.000000Z"}});
            place.patch("lease", "kubectl-volume-statefulset-db", renewal);
        }
        lab::Verdict::Forward
    });

    output.exits(0);
    assert_resized(&ns, "db", "2Gi");
}
