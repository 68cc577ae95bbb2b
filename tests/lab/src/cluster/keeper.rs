//! Makes sure that no process or file outlives its owner, however the owner ends.
//!
//! A shared lab is never dropped and a killed test runs no code, so the cleaning is done by a shell
//! that waits for a pipe to close. The kernel closes it when this process dies.

use std::{
    fs::{self, File},
    io::{BufRead, BufReader},
    os::unix::process::CommandExt,
    path::{Path, PathBuf},
    process::{Child, Command, ExitStatus, Stdio},
    sync::{Mutex, PoisonError},
};

use anyhow::{Context, Result, ensure};

/// Also removes the cgroups that a file called `cgroups` lists. Killed processes take a moment to leave
/// those, and can still finish a write, so sweeping may take several tries.
///
/// The loop device of a raw block volume, and the one that a kubelet stacks on it, end with no process.
/// The same holds for what real nodes have mounted, and `rm` cannot remove a mount point.
const SCRIPT: &str = r#"
trap '' HUP INT TERM PIPE
dir=$(mktemp -d "${TMPDIR:-/tmp}/kubectl-volume-lab.XXXXXX") || exit
echo "$dir"
read -r _
kill -s KILL -- "-$1"
sweep() {
  findmnt -rn -o TARGET | grep -F "$dir/" | sort -r | while read -r point; do umount -l "$point"; done
  for raw in "$dir"/*.raw "$dir"/labs/*/*.raw; do
    [ ! -e "$raw" ] || for device in $(losetup -nO NAME -j "$raw"); do
      losetup -d $(losetup -nO NAME -j "$device") "$device"
    done
  done
  [ ! -e "$dir/cgroups" ] || while read -r group; do
    [ ! -d "$group" ] || find "$group" -depth -type d -exec rmdir {} + || return
  done <"$dir/cgroups" || return
  rm -rf "$dir"
}
tries=0
until sweep || [ $((tries += 1)) = 120 ]; do sleep 1; done
"#;

/// A private directory and a process group, both gone once this is dropped or its process dies.
pub(crate) struct Keeper {
    dir: PathBuf,
    shell: Child,
    /// Leads the group. The shell cannot, since it has to survive killing the group.
    leader: Child,
    members: Mutex<Vec<Member>>,
}

struct Member {
    name: String,
    command: Command,
    child: Child,
}

impl Keeper {
    pub fn start() -> Result<Self> {
        let apart = |command: &mut Command| {
            command
                .process_group(0)
                .stdin(Stdio::piped())
                .stdout(Stdio::piped())
                .stderr(Stdio::null())
                .spawn()
        };
        let leader = apart(&mut Command::new("cat")).context("cannot run cat")?;
        let mut shell =
            apart(Command::new("sh").args(["-c", SCRIPT, "lab-keeper", &leader.id().to_string()]))
                .context("cannot run sh")?;
        let mut dir = String::new();
        BufReader::new(shell.stdout.take().context("no pipe from sh")?).read_line(&mut dir)?;
        ensure!(!dir.is_empty(), "cannot make a temporary directory");
        Ok(Self { dir: dir.trim_end().into(), shell, leader, members: Mutex::default() })
    }

    pub fn dir(&self) -> &Path {
        &self.dir
    }

    /// Starts a process in the group, with its output in `NAME.log`. It keeps the command, to restart it.
    pub fn spawn(&self, name: &str, command: &mut Command) -> Result<()> {
        let child = self.adopt(name, command)?;
        let member =
            Member { name: name.to_owned(), command: std::mem::replace(command, Command::new("")), child };
        self.members.lock().unwrap_or_else(PoisonError::into_inner).push(member);
        Ok(())
    }

    /// Kills a spawned process, and returns its command.
    pub fn stop(&self, name: &str) -> Result<Command> {
        let mut members = self.members.lock().unwrap_or_else(PoisonError::into_inner);
        let index = members.iter().position(|member| member.name == name);
        let mut member = members.remove(index.with_context(|| format!("{name} is not running"))?);
        member.child.kill()?;
        member.child.wait()?;
        Ok(member.command)
    }

    /// Kills a spawned process, and starts it again with these flags added.
    pub fn restart(&self, name: &str, flags: &[&str]) -> Result<()> {
        self.spawn(name, self.stop(name)?.args(flags))
    }

    /// Runs a process in the group to its end. A failure carries the end of its output.
    pub fn run(&self, name: &str, command: &mut Command) -> Result<()> {
        let status = self.adopt(name, command)?.wait()?;
        ensure!(status.success(), "{name} failed ({status}):\n{}", self.log_tail(name));
        Ok(())
    }

    /// Runs a process in the group to its end, with its output going where this process's goes.
    pub fn run_in_view(&self, command: &mut Command) -> Result<ExitStatus> {
        Ok(command.process_group(self.leader.id() as i32).stdin(Stdio::null()).status()?)
    }

    fn adopt(&self, name: &str, command: &mut Command) -> Result<Child> {
        let log = File::create(self.log(name))?;
        command
            .process_group(self.leader.id() as i32)
            .stdin(Stdio::null())
            .stdout(log.try_clone()?)
            .stderr(log);
        command.spawn().with_context(|| format!("cannot run {}", command.get_program().display()))
    }

    /// Fails, once, for a spawned process that has ended.
    pub fn check(&self) -> Result<()> {
        let mut members = self.members.lock().unwrap_or_else(PoisonError::into_inner);
        let ended = members.iter_mut().position(|member| !matches!(member.child.try_wait(), Ok(None)));
        match ended.map(|index| members.remove(index).name) {
            Some(name) => anyhow::bail!("{name} has ended:\n{}", self.log_tail(&name)),
            None => Ok(()),
        }
    }

    fn log(&self, name: &str) -> PathBuf {
        self.dir.join(format!("{name}.log"))
    }

    pub fn log_tail(&self, name: &str) -> String {
        let log = fs::read(self.log(name)).unwrap_or_default();
        let log = String::from_utf8_lossy(&log);
        let lines: Vec<_> = log.lines().collect();
        lines[lines.len().saturating_sub(15)..].join("\n")
    }
}

impl Drop for Keeper {
    fn drop(&mut self) {
        // `wait` closes the child's stdin first, which is the shell's cue.
        let _ = self.shell.wait();
        let _ = self.leader.wait();
        for member in self.members.get_mut().unwrap_or_else(PoisonError::into_inner) {
            let _ = member.child.wait();
        }
    }
}
