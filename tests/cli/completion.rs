//! Tab completion, through the real kubectl and a real shell.

use std::net::TcpListener;
use std::path::{Path, PathBuf};
use std::process::Command;

use lab::{Lab, Namespace};

use crate::support::*;

fn folder() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("completions")
}

/// The candidates and the directive that kubectl hands to a shell, if Tab is pressed after `line`.
fn tab(ns: &Namespace, line: &str) -> Vec<String> {
    let path = std::env::join_paths([&folder(), Path::new(BINARY).parent().unwrap()]).unwrap();
    let mut kubectl = ns.command(ns.lab().kubectl_path());
    // The machine may be too busy for the three seconds that a prompt gets.
    kubectl.env("PATH", path).args(["__complete", "volume", "--request-timeout=2m"]).args(line.split(' '));
    let output = Output::from(kubectl.output().unwrap()).exits(0);
    output.stdout.lines().map(|line| line.split('\t').next().unwrap().to_owned()).collect()
}

#[test]
fn kubectl_completes_commands_flags_and_names_from_the_cluster() {
    let [ns, other] = ["tab", "tab-other"].map(|hint| Lab::shared().namespace(hint));
    db(0, "standard").template("wal", "1Gi", "standard").create(&ns);
    ns.create(claim("spare", "standard"));
    other.create(claim("elsewhere", "standard"));

    for (line, expected) in [
        ("res", "resize restore resume :4"),
        ("resize --allow-r", "--allow-restart :4"),
        ("status -o ", "wide json yaml name :4"),
        ("resize --dry-run=c", "client :4"),
        ("completion z", "zsh :4"),
        ("status ", "db sts/ pvc/ pod/ :4"),
        ("status pv", "pvc/ :6"),
        ("recover pvc/", "pvc/spare :4"),
        ("resume statefulsets.apps/d", "statefulsets.apps/db :4"),
        ("status pvc ", "spare :4"),
        (&format!("status -n {} pvc/", other.name()), "pvc/elsewhere :4"),
        (&format!("status --namespace={}", other.name()), &format!("{} :4", other.name())),
        ("resize sts/db ", "data= wal= :4"),
        ("resize db data=2Gi ", "wal= :6"),
        ("rollback --to-node node-a", "node-a :4"),
        ("rollback --abandon ", "spare :4"),
        ("status --context ", "lab :4"),
        ("resize -f ", ":0"),
        ("prune ", ":4"),
        ("status --context=missing pvc/", ":4"),
    ] {
        assert_eq!(tab(&ns, line).join(" "), expected, "{line}");
    }
}

#[test]
fn a_server_that_never_answers_gives_a_silent_empty_answer() {
    let mute = TcpListener::bind("127.0.0.1:0").unwrap();
    let server = format!("--server=http://{}", mute.local_addr().unwrap());
    let mut complete = Command::new(BINARY);
    complete.env_clear().env("KUBECONFIG", "/dev/null");
    complete.args(["__complete", "status", &server, "--request-timeout=100ms", "-v=9", "-n", ""]);
    let output = Output::from(complete.output().unwrap()).exits(0);
    assert_eq!((output.stdout.as_str(), output.stderr.as_str()), (":4\n", ""));
}

#[test]
fn the_bash_script_completes_a_commands_flags() {
    let script = r#"source "$0"; COMP_WORDS=(kubectl-volume status --pro); COMP_CWORD=2
        complete=$(complete -p kubectl-volume); complete=${complete#*-F }
        ${complete%% *} kubectl-volume --pro status; echo "${COMPREPLY[0]}""#;
    let output = Command::new("bash").args(["-c", script]).arg(folder().join("kubectl-volume.bash")).output();
    assert_eq!(Output::from(output.unwrap()).exits(0).stdout, "--problems\n");
}

#[test]
fn the_generated_files_are_current() {
    for (shell, name) in [
        ("kubectl", "kubectl_complete-volume"),
        ("bash", "kubectl-volume.bash"),
        ("zsh", "_kubectl-volume"),
        ("fish", "kubectl-volume.fish"),
        ("powershell", "kubectl-volume.ps1"),
    ] {
        let output = Command::new(BINARY).args(["completion", shell]).output().unwrap();
        assert_generated(&format!("completions/{name}"), &Output::from(output).exits(0).stdout);
    }
}
