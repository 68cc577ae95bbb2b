//! One fault at one write, and what is run afterwards.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use lab::{Verdict, eventually};

use super::checker::Expectation;
use super::operation::{Operation, Storage, clear};
use super::place::Place;
use super::takeover::Takeover;
use crate::support::*;

const SEED: u64 = 1;
const AGAIN_OR_ABORT: [&[Then]; 2] = [&[Then::Again], &[Then::Abort]];
/// The product's patience with a request, and the stall that outlasts it.
const REQUEST_TIMEOUT: u64 = 3;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Fault {
    KillBefore,
    KillAfter,
    LoseAnswer,
    Answer(u16),
    Stall,
    Takeover(Takeover),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
enum Then {
    Again,
    Abort,
}

#[derive(Clone, Debug, Hash)]
pub struct Case {
    pub operation: Operation,
    pub storage: Storage,
    pub fault: Fault,
    pub place: Place,
    /// A takeover has its own commands.
    then: &'static [Then],
}

impl Case {
    /// Finds the writes by recording a clean run, which must pass the checker too.
    pub fn all(operation: Operation, storage: Storage) -> Vec<Self> {
        let (ns, before) = operation.prepare_on(storage);
        let (output, writes) = recorded(&ns, &operation.line_in(&ns));
        output.exits(0);
        assert_eq!(before.violations(&ns, Expectation::Finished), [""; 0]);
        let killed = [Fault::KillBefore, Fault::KillAfter]
            .into_iter()
            .flat_map(|fault| AGAIN_OR_ABORT.map(|then| (fault, then)));
        // The process outlives these, so one cluster serves for both of the commands that follow.
        let survived =
            [Fault::LoseAnswer, Fault::Answer(409), Fault::Answer(429), Fault::Answer(500), Fault::Stall];
        let faults: Vec<_> =
            killed.chain(survived.map(|fault| (fault, &[Then::Abort, Then::Again][..]))).collect();
        let cases = Place::all(&writes).into_iter().enumerate().flat_map(|(index, place)| {
            // A prune has no lease to take over.
            let takeovers = Takeover::at(index).into_iter().filter(|_| operation != Operation::Prune);
            let takeovers = takeovers.map(|takeover| (Fault::Takeover(takeover), &[][..]));
            let case = move |(fault, then)| Self { operation, storage, fault, place: place.clone(), then };
            faults.iter().copied().chain(takeovers).map(case)
        });
        cases.collect()
    }

    pub fn is_takeover(&self) -> bool {
        matches!(self.fault, Fault::Takeover(_))
    }

    /// Runs `count` of them side by side, the same ones every time. At least half must meet their write.
    pub fn run_sample(mut cases: Vec<Self>, count: usize) {
        cases.sort_by_cached_key(|case| {
            let mut hasher = DefaultHasher::new();
            (SEED, case).hash(&mut hasher);
            hasher.finish()
        });
        let mut met = 0;
        // On a busy machine, the recorded run has writes that others lack, so more cases may be needed.
        for round in cases.chunks(count).take(3) {
            met += std::thread::scope(|scope| {
                let runs: Vec<_> = round.iter().map(|case| scope.spawn(|| case.run())).collect();
                runs.into_iter().map(|run| usize::from(run.join().unwrap())).sum::<usize>()
            });
            if met >= count.div_ceil(2) {
                break;
            }
        }
        assert!(met >= count.div_ceil(2), "only {met} of {count} faults met their write");
    }

    /// Returns whether the fault met its write. A run can need fewer writes than the recorded one.
    pub fn run(&self) -> bool {
        if let Fault::Takeover(takeover) = self.fault {
            return takeover.run(self.operation, self.storage, &self.place);
        }
        let (ns, before) = self.operation.prepare_on(self.storage);
        let (is_met, has_landed) = (Arc::new(AtomicBool::new(false)), Arc::new(AtomicBool::new(false)));
        let (fault, is_it, meets) = (self.fault, Mutex::new(self.place.finder()), Arc::clone(&is_met));
        let lands = Arc::clone(&has_landed);
        let timeout = if fault == Fault::Stall { REQUEST_TIMEOUT } else { 30 };
        let line = format!(
            "{} --lease-seconds=1 --request-timeout={timeout}s --timeout=2m",
            self.operation.line_in(&ns)
        );

        let (first, _) = disturbed(&ns, &line, move |request, process| {
            if !is_it.lock().unwrap()(request) {
                return Verdict::Forward;
            }
            meets.store(true, Ordering::SeqCst);
            inflict(fault, process.clone(), Arc::clone(&lands))
        });

        let is_met = is_met.load(Ordering::SeqCst);
        let is_killed = is_met && matches!(fault, Fault::KillBefore | Fault::KillAfter);
        // On a busy machine, the short timeout can also catch a read before the first write.
        let is_expected = first.code == (!is_killed).then_some(0) || (fault == Fault::Stall && !is_met);
        assert!(is_expected, "{self:?}\n{first}");
        // A create cannot be fenced, so one that outlasts the run can bring back its journal or its lease.
        eventually("the stalled write has landed", || {
            fault != Fault::Stall || !is_met || has_landed.load(Ordering::SeqCst)
        });
        for then in self.then {
            let (line, expectation) = match then {
                Then::Again => (self.operation.line_in(&ns), Expectation::Finished),
                Then::Abort => ("resume db --abort -y".to_owned(), Expectation::InService),
            };
            let output = volume(&ns, &line);
            assert_eq!(output.code, Some(0), "{self:?}\n{first}\n{output}");
            assert_eq!(before.violations(&ns, expectation), [""; 0], "{self:?}\n{first}\n{output}");
        }
        clear(&ns);
        is_met
    }
}

fn inflict(fault: Fault, process: Process, has_landed: Arc<AtomicBool>) -> Verdict {
    match fault {
        Fault::KillBefore => {
            process.signal("KILL");
            Verdict::Drop
        }
        Fault::KillAfter => Verdict::forward_then(move || process.signal("KILL")),
        Fault::LoseAnswer => Verdict::LoseAnswer,
        Fault::Answer(code) => Verdict::refuse(code, "injected"),
        Fault::Stall => {
            std::thread::sleep(Duration::from_secs(REQUEST_TIMEOUT + 1));
            Verdict::forward_then(move || has_landed.store(true, Ordering::SeqCst))
        }
        Fault::Takeover(_) => unreachable!("a takeover steps through its own run"),
    }
}
