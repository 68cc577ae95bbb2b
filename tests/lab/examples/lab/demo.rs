//! Shows the plugin at work on a throwaway cluster. To add a scenario, add a variant and its function.

use std::{env, fs, os::unix::fs::symlink, path::PathBuf};

use anyhow::{Context, Result, ensure};
use clap::ValueEnum;
use lab::{Lab, Namespace, StatefulSet, Version, eventually};

use crate::cargo;

#[derive(clap::Args)]
pub struct Args {
    /// What to show [default: everything]
    scenarios: Vec<Scenario>,
    /// Keep the cluster up afterwards, until Ctrl-C
    #[arg(long)]
    stay: bool,
}

#[derive(Clone, Copy, ValueEnum)]
enum Scenario {
    /// Grow the volumes of a three-replica StatefulSet
    Resize,
    /// Get a claim out of an expansion that its backend rejects
    Recover,
    /// Free a pod whose volumes were half provisioned
    Rollback,
    /// Shrink the volumes of a StatefulSet, by copying them
    Migrate,
}

pub fn run(args: &Args) -> Result<()> {
    // Naming this example too keeps the features that the dependencies were built with.
    let plugin = cargo::build(&["build", "--bin=kubectl-volume", "--example=lab"], "bin", "kubectl-volume")?;
    let version = Version::from_env()?;
    println!("Starting Kubernetes {version} with stand-in nodes...");
    let lab = Lab::start(version)?;
    let bin = lab.dir().join("bin");
    fs::create_dir(&bin)?;
    symlink(plugin, bin.join("kubectl-volume"))?;
    symlink(lab.kubectl_path(), bin.join("kubectl"))?;

    let mut last = None;
    for scenario in if args.scenarios.is_empty() { Scenario::value_variants() } else { &args.scenarios } {
        let name = scenario.to_possible_value().context("the scenario has no name")?;
        let stage = Stage { ns: lab.namespace(name.get_name()), bin: bin.clone() };
        match scenario {
            Scenario::Resize => resize(&stage)?,
            Scenario::Recover => recover(&stage)?,
            Scenario::Rollback => rollback(&stage)?,
            Scenario::Migrate => migrate(&stage)?,
        }
        last = Some(stage);
    }
    if let Some(stage) = last.filter(|_| args.stay) {
        println!(
            "\nThe cluster stays up until you press Ctrl-C. To use it, paste this into another terminal:\n"
        );
        println!(
            "  export KUBECONFIG='{}' PATH='{}':\"$PATH\"",
            stage.ns.kubeconfig().display(),
            bin.display()
        );
        loop {
            std::thread::park();
        }
    }
    Ok(())
}

/// One scenario's namespace, and a directory with kubectl and the plugin.
struct Stage {
    ns: Namespace,
    bin: PathBuf,
}

impl Stage {
    fn await_event(&self, reason: &str) {
        let is_from_driver = |message: &str| message.contains("rpc error");
        eventually(reason, || {
            let events = self.ns.list("events");
            events.iter().any(|event| {
                event["reason"] == reason && event["message"].as_str().is_some_and(is_from_driver)
            })
        });
    }

    /// Prints a kubectl command line, and runs it.
    fn kubectl(&self, line: &str) -> Result<()> {
        println!("\n$ kubectl {line}");
        let mut kubectl = self.ns.command(self.bin.join("kubectl"));
        kubectl.env("PATH", &self.bin).args(line.split(' '));
        kubectl.envs(
            ["TERM", "NO_COLOR", "LANG"].into_iter().filter_map(|name| Some((name, env::var_os(name)?))),
        );
        let status = kubectl.status()?;
        ensure!(status.success(), "kubectl {line} failed ({status})");
        Ok(())
    }
}

fn resize(stage: &Stage) -> Result<()> {
    println!("Creating the StatefulSet db, with three replicas of 10Gi...");
    StatefulSet::new("db").replicas(3).template("data", "10Gi", "standard").start(&stage.ns);
    stage.kubectl("get pods,pvc")?;
    stage.kubectl("volume resize sts/db 20Gi --yes")?;
    stage.kubectl("get pods,pvc")
}

fn recover(stage: &Stage) -> Result<()> {
    println!("\nCreating the StatefulSet db, of 10Gi, on a backend that allows 100Gi at most...");
    StatefulSet::new("db").template("data", "10Gi", "standard").start(&stage.ns);
    stage.kubectl(r#"patch pvc/data-db-0 -p {"spec":{"resources":{"requests":{"storage":"1000Gi"}}}}"#)?;
    stage.await_event("VolumeResizeFailed");
    stage.kubectl("volume recover --to 100Gi --allow-restart --yes")?;
    stage.kubectl("get pods,pvc")
}

fn rollback(stage: &Stage) -> Result<()> {
    println!("\nCreating the StatefulSet db, which prefers a node with room for only one of its volumes...");
    let set = StatefulSet::new("db").template("data", "10Gi", "standard").template("wal", "1Gi", "scarce");
    set.prefer_node("node-a").create(&stage.ns);
    stage.await_event("ProvisioningFailed");
    stage.ns.wait_for("pvc", "data-db-0", "is Bound", |claim| claim["status"]["phase"] == "Bound");
    stage.kubectl("get pods,pvc")?;
    stage.kubectl("volume rollback --yes")?;
    stage.ns.await_ready("db");
    stage.kubectl("get pods -o wide")?;
    stage.kubectl("volume prune --yes")
}

fn migrate(stage: &Stage) -> Result<()> {
    println!("\nCreating the StatefulSet db, with two replicas of 100Gi where 10Gi was meant...");
    println!(
        "Stand-in nodes have no files, so they only act out the copy. `cargo real-nodes` runs the mover."
    );
    StatefulSet::new("db").replicas(2).template("data", "100Gi", "standard").start(&stage.ns);
    stage.kubectl("get pods,pvc")?;
    let image = stage.ns.lab().mover_image();
    stage.kubectl(&format!("volume migrate sts/db 10Gi --image {image} --allow-restart --yes"))?;
    stage.kubectl("get pods,pvc")
}
