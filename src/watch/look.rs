//! Taking up a task that the cache says is due: look afresh, plan, and run the plan.

use std::pin::pin;
use std::time::Duration;

use futures::future;
use k8s_openapi::jiff::Timestamp;
use tokio::time::Instant;
use tracing::info;

use super::agenda::{self, Agenda, Task};
use super::controller::{Controller, File};
use super::memory::Verdict;
use super::problem::{Own, Problem, in_a_line};
use super::report::Log;
use super::scene::Scene;
use super::status::{MOST_ATTEMPTS, State, Status};
use super::{Process, planning};
use crate::cluster::api::{Filter, Patch, Propagation};
use crate::cluster::error::ApiError;
use crate::cluster::journals::{self, Slot};
use crate::cluster::{lease, survey};
use crate::execute::outcome::Ending;
use crate::execute::{self, Setting};
use crate::model::journal::{Goal, record_name};
use crate::model::kind::Kind;
use crate::model::meta::Seen;
use crate::model::note::Note;
use crate::model::target::Target;
use crate::plan::status::{self, Concern, Part, Sight};
use crate::plan::{Plan, Work};
use crate::render::page::clean;

/// A look that takes longer gives up its turn, so that slow workloads hold up no other.
const TURN: Duration = Duration::from_secs(3);
/// As on the command line. A run that times out is resumed later.
const TIMEOUT: Duration = Duration::from_secs(10 * 60);

const LATER: Verdict = Verdict { problems: Vec::new(), may_pass: true };

pub async fn look(
    controller: &Controller<'_>,
    file: &File,
    cached: &Scene,
    task: &Task,
) -> Result<Verdict, ApiError> {
    let process = controller.process;
    let turn = controller.turns.acquire().await;
    let mut work = pin!(async {
        let Some(prepared) = process.stop.run_until_cancelled(prepare(process, cached, task)).await else {
            return Ok(LATER);
        };
        match prepared? {
            Prepared::Settled(verdict) => Ok(verdict),
            Prepared::Ready(ready) => run(controller, file, task, *ready).await,
        }
    });
    match tokio::time::timeout(TURN, &mut work).await {
        Ok(verdict) => verdict,
        Err(_) => {
            drop(turn);
            work.await
        }
    }
}

enum Prepared {
    Settled(Verdict),
    Ready(Box<Ready>),
}

struct Ready {
    scene: Scene,
    agenda: Agenda,
    plan: Plan,
    goal: Goal,
    dead_lease: Option<Seen>,
}

async fn prepare(process: &Process, cached: &Scene, task: &Task) -> Result<Prepared, ApiError> {
    let (workload, settings) = (&cached.workload, &process.settings);
    let (api, home) = (process.api.within(&workload.namespace), process.api.within(&settings.home()));
    let settled = |problems, may_pass| Ok(Prepared::Settled(Verdict { problems, may_pass }));
    if let Task::Explain { pod } = task {
        return settled(explain(process, cached, Some(pod)).await?, false);
    }
    let found = survey::if_allowed(lease::find(&api, &record_name(&workload.target)).await)?.flatten();
    if let Some(found) = &found
        && found.is_alive(&api).await?
    {
        return Ok(Prepared::Settled(LATER));
    }
    let unlock = future::OptionFuture::from(found.as_ref().map(|dead| dead.sweep(&api)));
    if *task == Task::Inspect {
        return settled(explain(process, cached, None).await?, false);
    } else if *task == Task::Unlock {
        unlock.await;
        return settled(Vec::new(), false);
    }

    let original = async {
        if settings.is_report_only { Ok(None) } else { journals::read_original(&home, workload).await }
    };
    let (survey, original) = future::try_join(survey::survey(&api), original).await?;
    let mut scene = Scene { workload: workload.clone(), survey, original };
    let agenda = agenda::agenda(&scene, settings);
    if !agenda.items.iter().any(|item| item.task == *task) {
        return Ok(Prepared::Settled(LATER));
    }
    if let Some(original) = scene.original.as_ref().filter(|original| {
        scene.survey.record_of(workload).is_none()
            && original.record.journal.as_ref().is_ok_and(|j| j.is_at_safe_point())
    }) {
        // Nothing is left to unwind, and the run that it belonged to has had its last word.
        home.delete(Kind::ConfigMap, &original.record.seen, Propagation::Background).await?;
        unlock.await;
        return settled(Vec::new(), false);
    }

    let plan = planning::plan(process, &mut scene, task).await?;
    let problems = planning::objections(&plan, task);
    let Some(goal) = plan.goal().cloned().filter(|_| problems.is_empty()) else {
        // What stands in the way, such as a quota or a full node, can go without a change that is watched.
        let may_pass = !problems.is_empty();
        return settled(problems, may_pass);
    };
    let by_hand = |reason, message: String| {
        vec![Problem::new(
            reason,
            task.key(),
            Note::new(message).suggest("To do it by hand", goal.command(workload)),
        )]
    };
    if settings.is_report_only {
        settled(by_hand(Own::DryRun, format!("Without --dry-run, watch mode would {}", plan.title)), false)
    } else if agenda.status.is_spent(&task.key()) {
        settled(
            by_hand(
                Own::GaveUp,
                format!("After {MOST_ATTEMPTS} attempts to {}, there will be no more", plan.title),
            ),
            false,
        )
    } else {
        Ok(Prepared::Ready(Box::new(Ready {
            scene,
            agenda,
            plan,
            goal,
            dead_lease: found.as_ref().map(|dead| dead.seen.clone()),
        })))
    }
}

/// What `status` says about a stuck pod or, without one, about the journal.
async fn explain(process: &Process, scene: &Scene, pod: Option<&String>) -> Result<Vec<Problem>, ApiError> {
    let (mut survey, mut sight) = (scene.survey.clone(), Sight::default());
    if pod.is_some() {
        let claims = survey.snapshot.claims.keys().cloned().collect();
        survey::add_volumes(&process.api, &mut survey, &claims).await?;
        // Nodes without volumes would make every pod look free to go anywhere.
        let nodes = survey::if_allowed(process.api.list(Kind::Node, &Filter::default()).await)?;
        let nodes =
            nodes.filter(|_| survey.unreadable.is_empty()).into_iter().flat_map(|listing| listing.items);
        nodes.for_each(|node| sight.cluster.insert(Kind::Node, node));
        sight.cluster.volumes = std::mem::take(&mut survey.snapshot.volumes);
    }
    sight.namespaces.push(Part { survey, chosen: Some([scene.workload.target.clone()].into()) });
    let findings =
        status::report(&sight, Timestamp::now()).findings.into_iter().filter(|finding| match pod {
            Some(pod) => finding.concern == Concern::PodStuck && finding.about == Target::new(Kind::Pod, pod),
            None => matches!(finding.concern, Concern::UnfinishedOperation | Concern::UnreadableJournal),
        });
    Ok(findings.map(|finding| Problem::new(finding.concern, &finding.about, finding.note)).collect())
}

async fn run(
    controller: &Controller<'_>,
    file: &File,
    task: &Task,
    ready: Ready,
) -> Result<Verdict, ApiError> {
    let Ready { scene, agenda, plan, goal, dead_lease } = ready;
    let (process, workload, namespace) = (controller.process, &scene.workload, &scene.workload.namespace);
    if let (Work::Start(_), Some(meta)) = (&plan.work, scene.meta()) {
        // Counted beforehand, so that a run which takes the process down with it counts too.
        let mut status = Status { state: State::Working, message: clean(&plan.title), ..agenda.status };
        *status.attempts.entry(task.key()).or_default() += 1;
        let patch = Patch::if_same(&meta.seen(), Status::patch(Some(&status)));
        process.api.within(namespace).patch(workload.target.kind, &meta.name, &patch).await?;
    }
    info!(namespace, %workload, "Starting to {}", clean(&plan.title));
    let original = scene.original.as_ref().map(|original| original.record.seen.clone());
    let started = Instant::now();
    let setting = Setting {
        api: process.api.clone(),
        observer: &Log::default(),
        interrupt: process.stop.child_token(),
        deadline: started + TIMEOUT,
        actor: process.actor.clone(),
        lease_duration: process.settings.lease_duration,
        dead_leases: dead_lease.map(|seen| (workload.clone(), seen)).into_iter().collect(),
        home: Some(Slot::new(process.api.within(&process.settings.home()), original)),
    };
    let withdrawal = async {
        let is_wanted =
            || agenda::still_wants(&controller.cache.borrow().scene(workload), &process.settings, &goal);
        while *task == Task::Abandon || is_wanted() {
            file.changed.notified().await;
        }
        setting.interrupt.cancel();
        future::pending().await
    };
    let outcomes = tokio::select! {
        outcomes = execute::execute(std::slice::from_ref(&plan), &setting) => outcomes,
        never = withdrawal => never,
    };

    let mut verdict = LATER;
    for outcome in outcomes {
        let (result, note) = (outcome.ending.word(), outcome.ending.note());
        process.metrics.ended(goal.job, result, started.elapsed());
        let remarks = (!outcome.remarks.is_empty()).then(|| clean(&outcome.remarks.join(". ")));
        let words = note.map_or_else(|| clean(&plan.title), |note| in_a_line(note, namespace));
        info!(namespace, %workload, result, remarks, "Ended: {words}");
        // A refusal wrote nothing, and only means that the cluster moved on after the plan.
        let is_trouble = !setting.interrupt.is_cancelled() && !matches!(outcome.ending, Ending::Refused(_));
        let problem = |note: &Note| Problem::new(Own::AttemptFailed, goal.job.noun(), note.clone());
        verdict.problems.extend(note.filter(|_| is_trouble).map(problem));
    }
    Ok(verdict)
}
