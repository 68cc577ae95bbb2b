//! Nothing outlives a run, even one that is killed. Each test starts itself again, to be the victim.

use std::{
    env,
    io::{BufRead, BufReader},
    path::Path,
    process::{Child, Command, Stdio},
};

use lab::{Version, eventually};

use crate::*;

/// Tells a test that it is the victim, and how deep.
const ROLE: &str = "LAB_TEST_ROLE";

fn myself(role: &str) -> Command {
    let test = std::thread::current().name().expect("the harness names its threads").to_owned();
    let mut command = Command::new(env::current_exe().expect("the test binary has a path"));
    command.args([&test, "--exact", "--include-ignored", "--nocapture"]).env(ROLE, role);
    command
}

/// Runs a pod on a filesystem and a raw block volume until it is killed, or until the test that started it is.
fn be_the_victim() {
    let ns = Lab::shared().namespace("victim");
    StatefulSet::new("db")
        .template("data", "1Gi", "standard")
        .block_template("raw", "1Gi", "cloud")
        .start(&ns);
    println!("\nup {} {}", ns.disk(CLAIM).id(), ns.disk("raw-db-0").id());
    std::thread::sleep(std::time::Duration::from_secs(600));
}

/// Starts the victim with `dir` for its temporary files, and returns it with its disks' names.
fn start_victim(role: &str, dir: &Path) -> (Child, Vec<String>) {
    let mut victim =
        myself(role).env("TMPDIR", dir).stdout(Stdio::piped()).spawn().expect("the victim starts");
    let mut lines =
        BufReader::new(victim.stdout.as_mut().expect("it has a pipe")).lines().map_while(Result::ok);
    let disks =
        lines.find_map(|line| Some(line.strip_prefix("up ")?.split(' ').map(str::to_owned).collect()));
    (victim, disks.expect("the victim's lab comes up"))
}

fn output(program: &str, args: &[&str]) -> String {
    String::from_utf8_lossy(&Command::new(program).args(args).output().expect(program).stdout).into()
}

/// The ID, the parent's ID and the command line of each live process. A base system has no `ps`.
fn processes() -> Vec<(String, String, String)> {
    let mut live = Vec::new();
    for entry in Path::new("/proc").read_dir().expect("the lab runs on Linux").flatten() {
        let read = |name| std::fs::read_to_string(entry.path().join(name));
        // Some entries are no processes, and a process can end meanwhile.
        let (Ok(status), Ok(line)) = (read("status"), read("cmdline")) else { continue };
        let field =
            |name| status.lines().find_map(|row| row.strip_prefix(name)).expect(name).trim().to_owned();
        if !field("State:").starts_with('Z') {
            live.push((field("Pid:"), field("PPid:"), line.replace('\0', " ")));
        }
    }
    live
}

/// Kills the victim, which must be running these programs, and waits until all that it started is gone.
fn kill_and_await_the_rest(mut victim: Child, dir: &Path, programs: &[&str]) {
    let all = processes();
    let mut family = vec![(victim.id().to_string(), String::new(), String::new())];
    while let Some(next) =
        all.iter().find(|it| !family.contains(it) && family.iter().any(|(id, ..)| *id == it.1))
    {
        family.push(next.clone());
    }
    for program in programs {
        assert!(family.iter().any(|(.., line)| line.contains(program)), "no {program} in {family:#?}");
    }
    let files = || dir.read_dir().expect("the directory stays").count();
    assert_ne!(files(), 0);

    victim.kill().and_then(|()| victim.wait()).expect("the victim dies");
    let related =
        |(id, _, line): &(String, String, String)| family.iter().any(|it| it.0 == *id && it.2 == *line);
    eventually("its processes are gone", || !processes().iter().any(related));
    assert_eq!(files(), 0);
}

#[test]
fn a_killed_test_leaves_no_process_or_file() {
    if env::var_os(ROLE).is_some() {
        return be_the_victim();
    }
    let dir = tempfile::tempdir().unwrap();
    let (victim, _) = start_victim("victim", dir.path());
    kill_and_await_the_rest(victim, dir.path(), &["etcd", "kube-apiserver", "kube-scheduler"]);
}

#[test]
#[ignore = "needs root: `cargo real-nodes` runs it"]
fn a_killed_run_on_real_nodes_leaves_no_mount_loop_device_or_cgroup() {
    match env::var(ROLE).as_deref() {
        Ok("victim") => return be_the_victim(),
        Ok(_) => panic!("{:?}", lab::on_real_nodes(Version::from_env().unwrap(), &myself("victim"))),
        Err(_) => {}
    }
    let dir = tempfile::tempdir().unwrap();
    let (victim, disks) = start_victim("sandbox", dir.path());
    let name = dir.path().read_dir().unwrap().next().unwrap().unwrap().file_name().into_string().unwrap();
    let named_in = |table: &str| disks.iter().filter(|disk| table.contains(*disk)).count();
    let attached = || named_in(&output("losetup", &["--all"]));
    let cgroups = || output("find", &["/sys/fs/cgroup", "-name", &name]);
    assert_eq!(attached(), 2);
    assert_ne!(cgroups(), "");
    let mounts = std::fs::read_to_string("/proc/self/mountinfo").unwrap();
    assert!(!mounts.contains(&name) && named_in(&mounts) == 0, "a mount has escaped:\n{mounts}");

    kill_and_await_the_rest(victim, dir.path(), &["bin/kubelet", "containerd-shim", "sleep 2147483647"]);
    assert_eq!(cgroups(), "");
    eventually("the loop devices are released", || attached() == 0);
}
