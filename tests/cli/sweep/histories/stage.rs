//! Playing a script, and then what a user would do to finish.

use std::time::{Duration, Instant};

use lab::{Namespace, Verdict};
use serde_json::json;

use super::Tally;
use super::cast::Cast;
use super::judge::Judge;
use super::scene::{Scene, Start};
use super::script::{Act, Attempt, Command, Event, Moment, What};
use crate::support::*;
use crate::sweep::place::kind_of_write;
use crate::sweep::run::{Next, Run, Write};

const RESUME: &str = "resume sts/db -y";
/// How long a scripted run may go without a write. It may rightly wait for ever for an actor.
const SILENCE: Duration = Duration::from_secs(5);
/// No operation here needs as many, whatever gets in its way.
const MOST_WRITES: usize = 300;
/// How many commands a user tries at the end.
const MOST_TRIES: usize = 5;

pub struct Stage {
    ns: Namespace,
    start: Start,
    cast: Cast,
    judge: Judge,
    tally: Tally,
    began: Instant,
    log: Vec<String>,
    /// How many runs are under way, one within another.
    depth: usize,
}

impl Stage {
    pub fn set(scene: Scene) -> Self {
        let ns = scene.create();
        let judge = Judge::watch(&ns, scene.start);
        scene.damage(&ns);
        let (cast, tally, began) = (Cast::new(&ns), Tally::default(), Instant::now());
        Self { ns, start: scene.start, cast, judge, tally, began, log: Vec::new(), depth: 0 }
    }

    /// Returns the promises that are broken at the end.
    pub fn play(&mut self, attempts: &[Attempt]) -> Vec<String> {
        for attempt in attempts {
            self.attempt(attempt);
        }
        self.end_debugging();
        if !self.settle() {
            return vec!["neither `resume` nor its suggestions finish".into()];
        }
        self.judge.verdict(&self.cast.replicas)
    }

    pub fn log(&self) -> String {
        self.log.join("\n")
    }

    /// Keeps the lab's load level. Deleting the namespace would cost several times as much.
    pub fn clear(self) -> Tally {
        let delete_all = |kind| self.ns.request("DELETE", self.ns.path(kind, "").trim_end_matches('/'), None);
        for kind in ["statefulsets", "pods", "pvc", "events", "volumesnapshots"] {
            delete_all(kind).unwrap();
        }
        for volume in self.judge.volumes() {
            // Most have gone with their claims by now.
            let _ = self.ns.try_patch(
                "pv",
                &volume,
                json!({"spec": {"persistentVolumeReclaimPolicy": "Delete"}}),
            );
        }
        self.tally
    }

    fn attempt(&mut self, attempt: &Attempt) {
        let line = match attempt.command {
            Command::Resume if has_journal(&self.ns) => RESUME.into(),
            Command::Abort if has_journal(&self.ns) => "resume sts/db --abort -y".into(),
            // No plan can know of a pod that came and went before it, so the user does not ask to delete.
            _ if self.start.is_rollback() && self.cast.has_debugged() && !has_journal(&self.ns) => {
                Start::Rollback.line(&self.ns)
            }
            _ if self.start.is_rollback() && self.cast.has_debugged() => RESUME.into(),
            _ => self.start.line(&self.ns),
        };
        let (mut run, mut count) = (self.launch(&line), 0);
        loop {
            match run.next(SILENCE) {
                Next::Write(write) => {
                    assert!(count < MOST_WRITES, "the run keeps writing");
                    self.note(format!("{count}: {}", kind_of_write(&write.request)));
                    if let Some(event) = attempt.events.iter().find(|event| event.write == count) {
                        self.disturb(&mut run, write, event);
                    }
                    count += 1;
                }
                Next::Silence if self.cast.is_debugging() => self.end_debugging(),
                Next::Silence => {
                    self.note("It is silent, and is killed");
                    run.signal("KILL");
                }
                Next::Exit => break,
            }
        }
        self.conclude(run);
        attempt.afterwards.into_iter().for_each(|act| self.act(act));
    }

    fn disturb(&mut self, run: &mut Run, write: Write, Event { moment, what, .. }: &Event) {
        self.tally.events += usize::from(!matches!(what, What::Act(_)));
        match (what, moment) {
            (What::LoseAnswer, _) => self.decide(write, Verdict::LoseAnswer, "Its answer is lost"),
            (What::Refuse(code), _) => {
                self.decide(write, Verdict::refuse(*code, "injected"), &format!("It is refused with {code}"))
            }
            (What::Kill, Moment::Before) => {
                run.signal("KILL");
                self.decide(write, Verdict::Drop, "Before it: SIGKILL");
            }
            (What::Kill, Moment::After) => self.during(write, *moment, "SIGKILL", |_| run.signal("KILL")),
            (What::Interrupt, _) => self.during(write, *moment, "SIGINT", |_| run.signal("INT")),
            (What::Suspend(other), _) => {
                self.during(write, *moment, "SIGSTOP", |stage| {
                    run.suspend();
                    stage.attempt(other);
                });
                self.note("SIGCONT");
                run.signal("CONT");
            }
            (What::SecondRun(other), _) => {
                self.during(write, *moment, "a second run", |stage| stage.attempt(other))
            }
            (What::Act(act), _) => self.during(write, *moment, "someone acts", |stage| stage.act(*act)),
        }
    }

    fn decide(&mut self, write: Write, verdict: Verdict, words: &str) {
        self.note(words);
        write.decide(verdict);
    }

    /// Holds the write or its answer for as long as `action` takes.
    fn during(&mut self, write: Write, moment: Moment, words: &str, action: impl FnOnce(&mut Self)) {
        self.note(format!("{moment:?} it: {words}"));
        if moment == Moment::Before {
            action(self);
            write.land();
        } else {
            let _answer = write.land();
            action(self);
        }
    }

    fn act(&mut self, act: Act) {
        self.tally.events += 1;
        let effect = if self.cast.act(act) { "" } else { ", to no effect so far" };
        self.note(format!("{act:?}{effect}"));
    }

    fn end_debugging(&mut self) {
        if self.cast.is_debugging() {
            self.act(Act::EndDebugging);
        }
    }

    /// Resumes, and follows the plugin's suggestions. Returns whether a command succeeded.
    fn settle(&mut self) -> bool {
        let (mut line, mut followed) = (RESUME.to_owned(), Vec::new());
        for _ in 0..MOST_TRIES {
            let run = self.launch(&format!("{line} --timeout=40s"));
            let output = self.conclude(run);
            if output.code == Some(0) {
                return true;
            }
            let lines = output.stderr.lines().chain(output.stdout.lines());
            let suggested = lines.filter_map(|line| line.strip_prefix("    kubectl volume "));
            let mut resumes =
                suggested.filter(|words| words.starts_with("resume")).map(|words| format!("{words} -y"));
            line = resumes.find(|line| !followed.contains(line)).unwrap_or_else(|| RESUME.to_owned());
            followed.push(line.clone());
        }
        false
    }

    fn launch(&mut self, line: &str) -> Run {
        self.note(format!("$ kubectl volume {line}"));
        self.tally.runs += 1;
        self.depth += 1;
        Run::start(&self.ns, line)
    }

    fn conclude(&mut self, mut run: Run) -> Output {
        let output = run.finish();
        output
            .to_string()
            .lines()
            .filter(|line| !line.is_empty())
            .for_each(|line| self.note(format!("| {line}")));
        self.depth -= 1;
        assert!(matches!(output.code, None | Some(0 | 1 | 3 | 4)), "the run crashed, or rejected its usage");
        output
    }

    fn note(&mut self, words: impl AsRef<str>) {
        let (seconds, indent) = (self.began.elapsed().as_secs_f32(), "    ".repeat(self.depth));
        self.log.push(format!("{seconds:5.1} {indent}{}", words.as_ref()));
    }
}
