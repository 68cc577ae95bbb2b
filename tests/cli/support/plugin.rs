//! Running the plugin, plainly or with a hand on its requests.

use std::fmt;
use std::path::Path;
use std::process::{Command, Stdio};
use std::sync::{Arc, OnceLock};

use lab::{Namespace, Request, Verdict};
use serde_json::Value;

pub const BINARY: &str = env!("CARGO_BIN_EXE_kubectl-volume");

pub struct Output {
    /// `None` if a signal ended it.
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

/// The plugin with these words, which are split as a shell would.
pub fn command(ns: &Namespace, line: &str) -> Command {
    let mut command = ns.command(BINARY);
    command
        .args(shlex::split(line).unwrap())
        .env("KUBECTL_VOLUME_IMAGE", ns.lab().mover_image())
        .stdin(Stdio::null())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped());
    command
}

pub fn volume(ns: &Namespace, line: &str) -> Output {
    command(ns, line).output().unwrap().into()
}

/// As another user, or through a proxy.
pub fn volume_via(ns: &Namespace, kubeconfig: &Path, line: &str) -> Output {
    command(ns, line).env("KUBECONFIG", kubeconfig).output().unwrap().into()
}

/// The plugin's process, for a proxy's rule to signal.
#[derive(Clone, Default)]
pub struct Process(Arc<OnceLock<u32>>);

impl Process {
    pub fn of(child: &std::process::Child) -> Self {
        Self(Arc::new(OnceLock::from(child.id())))
    }

    /// `signal` is a name such as `INT` or `KILL`.
    pub fn signal(&self, signal: &str) {
        // The shell's `kill` is there even where procps is not. It fails if the process has ended.
        Command::new("sh").arg("-c").arg(format!("kill -s {signal} {}", self.0.wait())).output().unwrap();
    }
}

/// Runs it through a proxy with this rule, and returns its requests too.
pub fn disturbed(
    ns: &Namespace,
    line: &str,
    rule: impl Fn(&Request, &Process) -> Verdict + Send + Sync + 'static,
) -> (Output, Vec<Request>) {
    let process = Process::default();
    let handle = process.clone();
    let proxy = ns.proxy(move |request| rule(request, &handle));
    let child = command(ns, line).env("KUBECONFIG", proxy.kubeconfig()).spawn().unwrap();
    process.0.set(child.id()).unwrap();
    let output = Output::from(child.wait_with_output().unwrap());
    if output.code.is_none() {
        proxy.await_renewals();
    }
    (output, proxy.requests())
}

/// Runs it, and returns the requests that would change the cluster.
pub fn recorded(ns: &Namespace, line: &str) -> (Output, Vec<Request>) {
    let (output, requests) = disturbed(ns, line, |_, _| Verdict::Forward);
    (output, requests.into_iter().filter(Request::is_write).collect())
}

/// Kills it once the server has carried out the first write that `is_last` picks.
#[track_caller]
pub fn killed_after(ns: &Namespace, line: &str, is_last: impl Fn(&Request) -> bool + Send + Sync + 'static) {
    let (output, _) = disturbed(ns, &format!("{line} --lease-seconds=1"), move |request, process| {
        let process = process.clone();
        if request.is_write() && is_last(request) {
            Verdict::forward_then(move || process.signal("KILL"))
        } else {
            Verdict::Forward
        }
    });
    assert_eq!(output.code, None, "it never made that write:\n{output}");
}

/// A rule's memory for doing something only once.
#[derive(Default)]
pub struct FirstTime(OnceLock<()>);

impl FirstTime {
    pub fn is_now(&self) -> bool {
        self.0.set(()).is_ok()
    }
}

impl Output {
    #[track_caller]
    pub fn exits(self, code: i32) -> Self {
        assert_eq!(self.code, Some(code), "{self}");
        self
    }

    /// On either stream.
    #[track_caller]
    pub fn says(self, text: &str) -> Self {
        assert!(
            self.stdout.contains(text) || self.stderr.contains(text),
            "{text:?} is missing from:\n{self}"
        );
        self
    }

    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.stdout).unwrap_or_else(|error| panic!("{error}:\n{self}"))
    }

    /// The first suggested command that starts so, as words for [`volume`].
    #[track_caller]
    pub fn suggestion(&self, start: &str) -> String {
        let lines = self.stderr.lines().chain(self.stdout.lines());
        let found =
            lines.filter_map(|line| line.strip_prefix("    kubectl volume ")).find(|c| c.starts_with(start));
        found.unwrap_or_else(|| panic!("no `{start}` is suggested in:\n{self}")).to_owned()
    }

    /// Everything that it printed, without the namespace's random name.
    pub fn snapshot(&self, ns: &Namespace) -> String {
        let text = self.to_string().replace(ns.name(), "shop");
        let id = ["Plan ID: ", "\"planId\": \"", "planId: "]
            .iter()
            .find_map(|before| text.split_once(before)?.1.get(..16));
        id.map_or_else(|| text.clone(), |id| text.replace(id, "ID"))
    }
}

impl From<std::process::Output> for Output {
    fn from(output: std::process::Output) -> Self {
        let [stdout, stderr] = [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
        Self { code: output.status.code(), stdout, stderr }
    }
}

impl fmt::Display for Output {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let code = self.code.map_or("killed".into(), |code| code.to_string());
        write!(f, "exit: {code}\n--- stdout\n{}--- stderr\n{}", self.stdout, self.stderr)
    }
}
