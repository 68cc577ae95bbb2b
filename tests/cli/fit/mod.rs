//! Resizing in clusters that have quotas, roles, charts and operators.

mod checks;
mod fleets;
pub mod managers;
mod manifests;
mod permissions;

use lab::{Lab, Namespace, StatefulSet};
use serde_json::{Value, json};

use crate::support::{BINARY, Output, recorded};

/// The set `db`, with a template `data` of 1Gi.
fn db(replicas: u32) -> StatefulSet {
    named("db", replicas)
}

fn named(name: &str, replicas: u32) -> StatefulSet {
    StatefulSet::new(name).replicas(replicas).parallel().template("data", "1Gi", "standard")
}

fn started(hint: &str, set: StatefulSet) -> Namespace {
    let ns = Lab::shared().namespace(hint);
    set.start(&ns);
    ns
}

/// It must exit with 3, having written nothing.
#[track_caller]
fn refused(ns: &Namespace, line: &str) -> Output {
    let (output, writes) = recorded(ns, line);
    assert!(writes.is_empty(), "{writes:#?}");
    output.exits(3)
}

/// The reasons of each workload's blockers.
#[track_caller]
fn reasons(output: &Output) -> Vec<Vec<String>> {
    let of = |workload: &Value| {
        let blockers = workload["plan"]["blockers"].as_array().unwrap().iter();
        blockers.map(|blocker| blocker["reason"].as_str().unwrap().to_owned()).collect()
    };
    output.json()["workloads"].as_array().unwrap().iter().map(of).collect()
}

/// Runs the suggested `kubectl patch` that contains `part`, twice, as someone might paste it.
#[track_caller]
fn paste(ns: &Namespace, output: &Output, part: &str) {
    let mut commands =
        output.stdout.lines().chain(output.stderr.lines()).filter_map(|l| l.strip_prefix("    kubectl "));
    let line = commands.find(|line| line.starts_with("patch") && line.contains(part));
    let words = shlex::split(line.unwrap_or_else(|| panic!("no patch with {part} in:\n{output}"))).unwrap();
    for _ in 0..2 {
        ns.kubectl(&Vec::from_iter(words.iter().map(String::as_str)));
    }
}

fn quota(ns: &Namespace, hard: &str, used: &str) {
    let spec = json!({"hard": {"requests.storage": hard}});
    ns.create(
        json!({"apiVersion": "v1", "kind": "ResourceQuota", "metadata": {"name": "disks"}, "spec": spec}),
    );
    ns.wait_for("resourcequota", "disks", "is counted", |quota| {
        quota["status"]["used"]["requests.storage"] == used
    });
}

/// Runs a shell line, in which `$0` is the plugin, on a terminal, and answers its question.
/// Returns what came before the question and after it, which ends with the exit code, each as one line.
fn on_terminal(ns: &Namespace, line: &str, answer: &str) -> (String, String) {
    const PATIENCE_MS: u64 = 150_000;
    let mut shell = ns.command("sh");
    shell.args(["-c", &format!("{line}; echo \"exit $?\""), BINARY]).env("NO_COLOR", "1");
    let mut terminal = rexpect::session::spawn_command(shell, Some(PATIENCE_MS)).unwrap();
    let before = terminal.exp_string("Proceed?").unwrap();
    terminal.send_line(answer).unwrap();
    let unwrapped = |text: String| Vec::from_iter(text.split_whitespace()).join(" ");
    (unwrapped(before), unwrapped(terminal.exp_eof().unwrap()))
}
