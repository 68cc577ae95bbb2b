//! Runs the tests that are meant for real nodes too.

use std::{path::Path, process::Command};

use anyhow::{Result, ensure};
use lab::Version;

use crate::cargo;

/// These take long and meet nothing that differs between versions, so the old version runs them only by name.
const SLOW: [&str; 11] = [
    "cloud::",
    "scenarios::apply",
    "scenarios::database",
    "scenarios::kills",
    "scenarios::migrate",
    "scenarios::restore",
    "scenarios::status::a_disk_that_has_crashed",
    "scenarios::watch::pods::the_image",
    "scenarios::watch::removing",
    "scenarios::watch::the_other_replica",
    "snapshots::",
];

#[derive(clap::Args)]
pub struct Args {
    /// Run only the tests whose names contain this, whether or not they are main scenarios
    filter: Option<String>,
}

pub fn run(args: &Args) -> Result<()> {
    let version = Version::from_env()?;
    let [product, lab] =
        ["cli", "lab"].map(|name| cargo::build(&["test", "--no-run", "--test", name], "test", name));
    let (product, lab) = (product?, lab?);
    let plugin = cargo::build(&["test", "--no-run", "--test", "cli"], "bin", "kubectl-volume")?;
    let replays = match version {
        Version::CURRENT => Some("replay::current::"),
        Version::LEGACY => Some("replay::legacy::"),
        _ => None,
    };
    let suites = match &args.filter {
        Some(filter) => [(&product, vec![filter.as_str()]), (&lab, vec![filter.as_str()])],
        None => [
            (&product, vec!["scenarios::"]),
            (&lab, ["nodes::", "cloud::", "snapshots::"].into_iter().chain(replays).collect()),
        ],
    };

    let mut passed = true;
    let mut found = false;
    for (tests, filters) in suites {
        if !has_tests(tests, &filters)? {
            ensure!(args.filter.is_some(), "{} has no test in {filters:?}", tests.display());
            continue;
        }
        found = true;
        println!("\nOn real nodes, Kubernetes {version}: {}", filters.join(" "));
        let mut command = Command::new(tests);
        command.env("LAB_PLUGIN", &plugin);
        // The scenarios that only real nodes can run are ignored elsewhere.
        if filters.iter().all(|filter| filter.starts_with("scenarios::")) {
            command.arg("--include-ignored");
        }
        if args.filter.is_none() && version == Version::LEGACY {
            command.args(SLOW.map(|name| format!("--skip={name}")));
        }
        passed &= lab::on_real_nodes(version, command.args(filters))?.success();
    }
    ensure!(found, "no test has such a name");
    if args.filter.is_none() {
        // It starts a sandbox of its own, and kills it.
        passed &= Command::new(&lab).args(["--ignored", "cleanup::"]).status()?.success();
    }
    ensure!(passed, "tests failed on real nodes");
    Ok(())
}

/// The test harness calls it success when a filter matches nothing.
fn has_tests(tests: &Path, filters: &[&str]) -> Result<bool> {
    let list = Command::new(tests).arg("--list").args(filters).output()?;
    Ok(String::from_utf8_lossy(&list.stdout).lines().any(|line| line.ends_with(": test")))
}
