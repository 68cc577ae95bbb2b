//! A cluster in memory, on a paused clock, in which a whole run takes milliseconds.
//!
//! It tests this tool's logic over many more states than the lab could. What Kubernetes itself does is
//! tested in the lab, never here.

mod controllers;
mod delete_unused;
mod edited_journals;
mod formats;
mod recordings;
mod run_loop;
mod scale_up;
mod server;
mod store;
mod takeover;

use std::ops::Deref;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use serde_json::Value;
use tokio::sync::watch;
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use self::store::{Refusal, Store};
use crate::client::api::Api;
use crate::client::{inventory, lease};
use crate::engine::context::RunContext;
use crate::engine::execution::execute;
use crate::engine::prepare::Planning;
use crate::engine::resume::{ResumeRequest, ResumeWorkloads};
use crate::jobs;
use crate::journal::record::record_name;
use crate::k8s::kind::Kind;
use crate::k8s::target::{Target, Workload};
use crate::plan::Plan;
use crate::plan::consents::Consents;
use crate::plan::outcome::{ClaimReport, Outcome};
use crate::plan::step::Step;
use crate::steps::observer::Observer;

/// A real write that the product sent.
#[derive(Clone, Debug)]
pub(crate) struct Write {
    /// An HTTP method, or `EVICT`.
    pub method: String,
    pub kind: Kind,
    pub name: String,
    pub body: Value,
}

impl Write {
    fn is(&self, method: &str, kind: Kind) -> bool {
        self.method == method && self.kind == kind
    }

    /// Whether it is to the journal, the Lease or an event.
    fn is_bookkeeping(&self) -> bool {
        matches!(self.kind, Kind::Lease | Kind::Event) || self.name.starts_with("kubectl-volume-")
    }
}

/// Sees each real write first, and can change it, refuse it or change the cluster.
type Admission = Box<dyn FnMut(&mut Write, &mut Store) -> Result<(), Refusal> + Send>;

#[derive(Default)]
struct State {
    store: Store,
    writes: Vec<Write>,
    admission: Option<Admission>,
    /// The namespace is being deleted.
    is_terminating: bool,
}

#[derive(Clone)]
pub(crate) struct Simulation {
    state: Arc<Mutex<State>>,
    changed: watch::Sender<()>,
    pub interrupt: CancellationToken,
    timeout: Duration,
}

struct StoreGuard<'a>(MutexGuard<'a, State>);

impl Deref for StoreGuard<'_> {
    type Target = Store;

    fn deref(&self) -> &Store {
        &self.0.store
    }
}

struct Silent;

impl Observer for Silent {
    fn did(&self, _: &Workload, _: &Step) {}
    fn waiting(&self, _: &Workload, _: &str) {}
    fn claims(&self, _: &Workload, _: &[ClaimReport]) {}
    fn ended(&self, _: &Workload) {}
}

#[track_caller]
fn assert_ends(outcome: &Outcome, word: &str, text: &str) {
    let message = outcome.ending.note().map(|note| note.message.as_str()).unwrap_or_default();
    assert!(outcome.ending.word() == word && message.contains(text), "{:?}", outcome.ending);
}

fn steps(writes: &[Write]) -> usize {
    writes.iter().filter(|write| !write.is("PATCH", Kind::Lease)).count()
}

/// Runs a test on a clock that jumps ahead whenever every task waits.
fn simulate<T>(test: impl Future<Output = T>) -> T {
    let bounded =
        async { tokio::time::timeout(Duration::from_secs(600), test).await.expect("the run never ends") };
    tokio::runtime::Builder::new_current_thread()
        .enable_time()
        .start_paused(true)
        .build()
        .unwrap()
        .block_on(bounded)
}

impl Simulation {
    const TIMEOUT: Duration = Duration::from_secs(60);

    fn new(store: Store) -> Self {
        let state = Arc::new(Mutex::new(State { store, ..State::default() }));
        let simulation = Self {
            state,
            changed: watch::Sender::new(()),
            interrupt: CancellationToken::new(),
            timeout: Self::TIMEOUT,
        };
        simulation.change(|_| {});
        simulation
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap()
    }

    fn store(&self) -> StoreGuard<'_> {
        StoreGuard(self.state())
    }

    /// Acts as someone other than the product.
    fn change(&self, change: impl FnOnce(&mut Store)) {
        let store = &mut self.state().store;
        change(store);
        controllers::settle(store);
        self.changed.send_replace(());
    }

    fn admit(&self, admission: impl FnMut(&mut Write, &mut Store) -> Result<(), Refusal> + Send + 'static) {
        self.state().admission = Some(Box::new(admission));
    }

    fn take_writes(&self) -> Vec<Write> {
        std::mem::take(&mut self.state().writes)
    }

    fn api(&self) -> Api {
        let simulation = self.clone();
        let service = tower::service_fn(move |request| server::answer(simulation.clone(), request));
        Api::new(kube::Client::new(service, "default"), None)
    }

    fn workload(&self) -> Workload {
        Workload::new(&self.store().namespace, Target::set("db"))
    }

    /// The checked plan of `resume sts/db`.
    async fn plan(&self, request: ResumeRequest) -> Plan {
        // Unoptimised, these futures are too large for a test thread's stack.
        Box::pin(self.plan_unboxed(request)).await
    }

    async fn plan_unboxed(&self, request: ResumeRequest) -> Plan {
        let (api, workload, consents) = (self.api(), self.workload(), Consents::default());
        let inventory = inventory::read(&api.within(&workload.namespace)).await.unwrap();
        let planning = Planning {
            api: &api,
            jobs: jobs::of,
            consents: &consents,
            may_dry_run: true,
            would_run: |_| true,
        };
        let mut requests = [(inventory, ResumeWorkloads { workloads: vec![workload], request })];
        let mut plans = planning.prepare(&mut requests).await.unwrap();
        planning.check_resumed(&mut plans).await.unwrap();
        plans.remove(0)
    }

    /// Takes any Lease for dead, as a process does that has watched it run out.
    async fn run(&self, plan: &Plan) -> Outcome {
        assert!(plan.blockers.is_empty(), "{}", crate::fixtures::shown(plan));
        let (api, workload) = (self.api(), self.workload());
        let lease =
            lease::find(&api.within(&workload.namespace), &record_name(&workload.target)).await.unwrap();
        let context = RunContext {
            api,
            jobs: jobs::of,
            observer: &Silent,
            interrupt: self.interrupt.clone(),
            deadline: Instant::now() + self.timeout,
            actor: "user@host".into(),
            lease_duration: Duration::from_secs(60),
            dead_leases: lease.map(|lease| (workload, lease.observed)).into_iter().collect(),
            home: None,
        };
        Box::pin(execute(std::slice::from_ref(plan), &context)).await.remove(0)
    }

    async fn resume(&self) -> Outcome {
        self.run(&self.plan(ResumeRequest::finish(true)).await).await
    }

    /// Polls `run` until it has sent a write that `is_last` picks. Returns false if it ends first.
    async fn suspend_after<T>(
        &self,
        run: impl Future<Output = T>,
        is_last: impl Fn(&[Write]) -> bool,
    ) -> bool {
        let mut changed = self.changed.subscribe();
        tokio::select! {
            biased;
            _ = changed.wait_for(|()| is_last(&self.state().writes)) => true,
            _ = run => false,
        }
    }

    /// Resumes, and dies once the server has carried out the first write that `is_last` picks.
    async fn resume_until(&self, is_last: impl Fn(&Write) -> bool) {
        let is_killed = self.suspend_after(self.resume(), |writes| writes.iter().any(&is_last)).await;
        assert!(is_killed, "the run never made that write");
        self.take_writes();
    }
}
