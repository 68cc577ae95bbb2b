//! Makes the runs of one command take turns at what `ops::turn` names.

use std::collections::{BTreeMap, BTreeSet};

use tokio::sync::watch;

use crate::journal::Journal;
use crate::journal::progress::Progress;
use crate::k8s::cluster_state::ClusterState;
use crate::k8s::target::Workload;
use crate::ops::turn::Turn;
use crate::plan::step::Step;

/// How the workloads of one command depend on each other.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Pace {
    /// How many workloads may have a pod stopped at one time.
    pub parallel: usize,
    /// A workload whose pod does not come back keeps no other pod from being stopped.
    pub keep_going: bool,
}

impl Default for Pace {
    fn default() -> Self {
        Self { parallel: 1, keep_going: false }
    }
}

#[derive(Default)]
pub(super) struct State {
    taken: BTreeMap<Workload, BTreeSet<Turn>>,
    /// The first workload whose run ended badly after it had stopped a pod.
    failed: Option<Workload>,
}

pub(super) struct Turns {
    pace: Pace,
    state: watch::Sender<State>,
}

pub(super) enum Refusal {
    /// The text completes "waiting for".
    NotYet(String),
    /// No more pods are stopped, because the run on this workload has not succeeded.
    Never(Workload),
}

impl Turns {
    pub(super) fn new(pace: Pace) -> Self {
        Self { pace, state: watch::Sender::default() }
    }

    pub(super) fn subscribe(&self) -> watch::Receiver<State> {
        self.state.subscribe()
    }

    /// Takes the turns that the steps need, or none of them.
    pub(super) fn take(
        &self,
        cluster: &ClusterState,
        journal: &Journal,
        steps: &[Step],
    ) -> Result<(), Refusal> {
        let mut wanted =
            BTreeSet::from_iter(steps.iter().flat_map(|step| Turn::needed_by(cluster, journal, step)));
        let state = self.state.borrow();
        wanted.retain(|turn| state.taken.get(&journal.workload).is_none_or(|own| !own.contains(turn)));
        for turn in &wanted {
            if let Some(failed) = &state.failed {
                return Err(Refusal::Never(failed.clone()));
            }
            let others = Vec::from_iter(
                state.taken.iter().filter(|(_, own)| own.contains(turn)).map(|(other, _)| other),
            );
            if others.len() >= turn.places(self.pace.parallel) {
                return Err(Refusal::NotYet(turn.behind(others[0])));
            }
        }
        drop(state);
        self.change(&journal.workload, |own| own.extend(wanted));
        Ok(())
    }

    /// Counts what a resumed journal has under way already, whatever the other runs are doing.
    pub(super) fn resume(&self, cluster: &ClusterState, journal: &Journal) {
        self.change(&journal.workload, |own| own.extend(Turn::held_by(cluster, journal)));
    }

    pub(super) fn end_pod_stop(&self, workload: &Workload) {
        self.change(workload, |own| _ = own.remove(&Turn::StopPod));
    }

    pub(super) fn end_finished(&self, workload: &Workload, progress: &Progress) {
        self.change(workload, |own| own.retain(|turn| !turn.is_over(progress)));
    }

    /// `has_failed` says that the run has stopped a pod, and has not succeeded.
    pub(super) fn end_run(&self, workload: &Workload, has_failed: bool) {
        self.state.send_modify(|state| {
            state.taken.remove(workload);
            if has_failed && !self.pace.keep_going {
                state.failed.get_or_insert(workload.clone());
            }
        });
    }

    pub(super) fn has_pod_turn(&self, workload: &Workload) -> bool {
        self.state.borrow().taken.get(workload).is_some_and(|own| own.contains(&Turn::StopPod))
    }

    fn change(&self, workload: &Workload, change: impl FnOnce(&mut BTreeSet<Turn>)) {
        self.state.send_if_modified(|state| {
            let own = state.taken.entry(workload.clone()).or_default();
            let before = own.len();
            change(own);
            own.len() < before
        });
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fixtures::{World, journal_of};
    use crate::journal::goal::{Goal, JobName};
    use crate::journal::pod_stop::{PodStop, Rebind};
    use crate::k8s::target::Target;
    use crate::plan::{Plan, Work};

    fn of(name: &str) -> Journal {
        let work = Work::Start(Box::new(Goal::new(JobName::Migrate)));
        journal_of(&Plan { work, ..Plan::new(&Workload::new("shop", Target::set(name)), "") })
    }

    #[test]
    fn only_two_copies_run_on_one_node() {
        let (cluster, turns) = (World::db(1).cluster(), Turns::new(Pace::default()));
        let rebind = Rebind { claim: "data-db-0".into(), ..Rebind::default() };
        let begin = [Step::BeginCopy(Box::new(PodStop::of(None, vec![rebind])))];
        let may_copy = |name| turns.take(&cluster, &of(name), &begin).is_ok();
        assert_eq!(["a", "b", "c", "a"].map(may_copy), [true, true, false, true]);
        turns.end_finished(&of("b").workload, &Progress::default());
        assert!(may_copy("c"));
    }

    #[test]
    fn no_pod_stops_after_a_failure_unless_the_command_keeps_going() {
        let cluster = World::db(1).cluster();
        let evict = [Step::Evict { pod: cluster.pods["db-0"].meta.object_version(), must_finish: false }];
        for keep_going in [false, true] {
            let turns = Turns::new(Pace { parallel: 1, keep_going });
            assert!(turns.take(&cluster, &of("a"), &evict).is_ok());
            assert!(matches!(turns.take(&cluster, &of("b"), &evict), Err(Refusal::NotYet(_))));
            turns.end_run(&of("a").workload, true);
            assert_eq!(turns.take(&cluster, &of("b"), &evict).is_ok(), keep_going);
        }
    }
}
