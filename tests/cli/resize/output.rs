//! What is printed, on which stream, and with which exit code.

use std::process::{Command, Stdio};

use insta::assert_snapshot;
use lab::Grant;

use crate::support::*;

/// Without a cluster, and without any way to find one.
fn offline(line: &str) -> Output {
    let mut command = Command::new(BINARY);
    command.env_clear().env("KUBECONFIG", "/dev/null").args(line.split_whitespace()).stdin(Stdio::null());
    command.output().unwrap().into()
}

#[test]
fn help() {
    for (name, line) in [
        ("help", "-h"),
        ("help_resize", "resize -h"),
        ("help_recover", "recover -h"),
        ("help_rollback", "rollback -h"),
        ("help_resume", "resume -h"),
        ("help_prune", "prune -h"),
    ] {
        assert_snapshot!(name, offline(line).exits(0).stdout);
    }
    assert_eq!(offline("version").exits(0).stdout, format!("kubectl volume {}\n", env!("CARGO_PKG_VERSION")));
}

#[test]
fn wrong_usage_is_explained_before_any_cluster_is_asked() {
    let lines = [
        "",
        "db 20",
        "db 100m",
        "db 20GB",
        "db 20gi",
        "db 1,5Gi",
        "deploy/web 2Gi",
        "pod/db-0 2Gi",
        "db -l a=b",
    ];
    let errors =
        lines.map(|line| format!("$ resize {line}\n{}", offline(&format!("resize {line}")).exits(2).stderr));
    assert_snapshot!(errors.concat());
}

#[test]
fn plans_and_refusals_write_nothing() {
    let ns = running("plans", db(2, "standard"));
    let objects = || {
        ["statefulsets", "pvc", "configmaps", "leases"].map(|kind| {
            ns.list(kind).iter().map(|o| (uid(o).to_owned(), o["spec"].clone())).collect::<Vec<_>>()
        })
    };
    let before = objects();
    for (name, line) in [
        ("no_terminal", "resize sts/db 2Gi"),
        ("dry_run", "resize statefulset db 2Gi --dry-run"),
        ("dry_run_json", "resize statefulsets.apps/db 2Gi --dry-run=server -o json"),
        ("shrink", "resize db 1G -y"),
        ("mistyped", "resize sts/bd 2Gi -y -o yaml"),
    ] {
        let (output, writes) = recorded(&ns, line);
        assert_snapshot!(name, output.snapshot(&ns));
        assert!(writes.is_empty(), "{line}: {writes:?}");
    }
    assert_eq!(objects(), before);
}

#[test]
fn a_read_only_user_can_see_the_plan() {
    let ns = running("viewer", db(1, "standard"));
    let proxy = ns.proxy_as(&ns.user(&[Grant::ClusterRole("view")]), |_| lab::Verdict::Forward);

    volume_via(&ns, proxy.kubeconfig(), "resize db 2Gi --dry-run=client")
        .exits(0)
        .says("Not checked: the API server's verdict");

    assert!(proxy.requests().iter().all(|request| request.method == "GET"));
    volume_via(&ns, proxy.kubeconfig(), "resize db 2Gi -y").exits(3);
}

#[test]
fn results_go_to_stdout_and_progress_to_stderr_in_plain_lines() {
    let ns = running("streams", db(1, "standard"));

    let output = volume(&ns, "resize db 2Gi -y").exits(0);

    assert_snapshot!(output.stdout.replace(ns.name(), "shop"));
    for line in [
        "pvc/data-db-0: requested 2Gi",
        "pvc/data-db-0: done",
        "statefulset/db: created with the new template",
    ] {
        assert!(output.stderr.lines().any(|printed| printed == line), "{output}");
    }
    assert!(!output.to_string().contains(['\x1b', '\r']));
    let document = volume(&ns, "resize db 3Gi -y -o json").exits(0).json();
    assert_snapshot!("finished_json", format!("{:#}", document["workloads"][0]["outcome"]));
}

#[test]
fn a_closed_pipe_does_not_stop_the_work() {
    let ns = running("pipe", db(1, "standard"));
    let mut child = command(&ns, "resize db 2Gi -y").spawn().unwrap();
    drop((child.stdout.take(), child.stderr.take()));
    assert_eq!(child.wait().unwrap().code(), Some(0));
    assert_resized(&ns, "db", "2Gi");
}
