//! A run of the plugin that the test steps through, one write at a time.

use std::fs;
use std::process::Child;
use std::sync::mpsc::{self, Receiver, Sender};
use std::time::{Duration, Instant};

use lab::{Namespace, Proxy, Request, Verdict};
use tempfile::NamedTempFile;

use crate::support::*;

/// Only a failing test waits this long.
pub const PATIENCE: Duration = Duration::from_secs(150);
const BETWEEN_LOOKS: Duration = Duration::from_millis(20);

/// Dropping it kills the process, so that a failing test leaves none suspended.
pub struct Run {
    child: Child,
    proxy: Proxy,
    writes: Receiver<Write>,
    /// Files, because nobody would empty a pipe while the test steps.
    streams: [NamedTempFile; 2],
}

pub enum Next {
    Write(Write),
    Exit,
    Silence,
}

/// A write that waits in the proxy. Dropping it lets it through.
pub struct Write {
    pub request: Box<Request>,
    verdict: Sender<Verdict>,
}

/// The server's answer, which the process hears once this is dropped.
pub struct Answer {
    _gate: Sender<()>,
}

impl Write {
    pub fn decide(self, verdict: Verdict) {
        self.verdict.send(verdict).unwrap();
    }

    /// Returns once the server has answered.
    pub fn land(self) -> Answer {
        let ((landed, has_landed), (gate, is_open)) = (mpsc::channel(), mpsc::channel());
        self.decide(Verdict::forward_then(move || {
            let _ = landed.send(());
            let _ = is_open.recv();
        }));
        has_landed.recv_timeout(PATIENCE).expect("the server did not answer");
        Answer { _gate: gate }
    }
}

impl Run {
    /// Its lease lasts a second, so that the next run need not wait long for it.
    pub fn start(ns: &Namespace, line: &str) -> Self {
        let (arrivals, writes) = mpsc::channel();
        let proxy = ns.proxy(move |request| {
            if !is_step(request) {
                return Verdict::Forward;
            }
            let (verdict, decision) = mpsc::channel();
            drop(arrivals.send(Write { request: Box::new(request.clone()), verdict }));
            decision.recv().unwrap_or(Verdict::Forward)
        });
        let streams = [(); 2].map(|()| NamedTempFile::new_in(ns.home()).unwrap());
        let child = command(ns, &format!("{line} --lease-seconds=1"))
            .env("KUBECONFIG", proxy.kubeconfig())
            .stdout(streams[0].reopen().unwrap())
            .stderr(streams[1].reopen().unwrap())
            .spawn()
            .unwrap();
        Self { child, proxy, writes, streams }
    }

    pub fn next(&mut self, patience: Duration) -> Next {
        let start = Instant::now();
        while start.elapsed() < patience {
            if let Ok(write) = self.writes.recv_timeout(BETWEEN_LOOKS) {
                return Next::Write(write);
            }
            if self.has_ended() {
                return Next::Exit;
            }
        }
        Next::Silence
    }

    /// Lets writes through until `is_it` picks one, or the process ends.
    pub fn until(&mut self, mut is_it: impl FnMut(&Request) -> bool) -> Option<Write> {
        let deadline = Instant::now() + PATIENCE;
        loop {
            match self.next(deadline.saturating_duration_since(Instant::now())) {
                Next::Write(write) if is_it(&write.request) => return Some(write),
                Next::Write(_) => {}
                Next::Exit => return None,
                Next::Silence => panic!("the run does not end:\n{}", self.output(None)),
            }
        }
    }

    /// Lets the remaining writes through.
    pub fn finish(&mut self) -> Output {
        self.until(|_| false);
        let code = self.child.wait().unwrap().code();
        self.output(code)
    }

    pub fn signal(&mut self, signal: &str) {
        // The ID of a process that has been waited for may be another's by now.
        if !self.has_ended() {
            Process::of(&self.child).signal(signal);
        }
    }

    /// Returns once its lease is at rest, since a late renewal would make it look alive.
    pub fn suspend(&mut self) {
        self.signal("STOP");
        lab::eventually("every thread has stopped", || self.has_ended() || self.is_stopped());
        self.proxy.await_renewals();
    }

    /// Every write so far, renewals included, in order of arrival.
    pub fn writes(&self) -> Vec<Request> {
        self.proxy.writes()
    }

    fn has_ended(&mut self) -> bool {
        self.child.try_wait().unwrap().is_some()
    }

    /// The other threads go on until the thread that was given the signal gets its turn on a processor.
    fn is_stopped(&self) -> bool {
        let threads = fs::read_dir(format!("/proc/{}/task", self.child.id())).unwrap().flatten();
        let mut states = threads.filter_map(|thread| fs::read_to_string(thread.path().join("status")).ok());
        states.all(|state| state.contains("State:\tT"))
    }

    fn output(&self, code: Option<i32>) -> Output {
        let [stdout, stderr] = self.streams.each_ref().map(|file| fs::read_to_string(file).unwrap());
        Output { code, stdout, stderr }
    }
}

impl Drop for Run {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}
