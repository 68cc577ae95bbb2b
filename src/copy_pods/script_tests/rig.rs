//! Runs the mover's scripts as a pod would, with nothing but busybox and rsync on the `PATH`.

use std::fs::{self, File};
use std::net::TcpListener;
use std::os::unix::fs::{MetadataExt, PermissionsExt, symlink};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

use tempfile::TempDir;

use crate::copy_pods::role::Role;

const USER: u32 = 4321;

pub(super) struct Rig {
    pub source: PathBuf,
    pub target: PathBuf,
    pub may_overwrite: bool,
    pub is_user_guessed: bool,
    /// The user that the scripts run as, if the test is root and they are not.
    user: Option<u32>,
    sender: String,
    pods: Vec<Child>,
    dir: TempDir,
}

pub(super) fn on_path(program: &str) -> PathBuf {
    let path = std::env::var_os("PATH").unwrap();
    let found = std::env::split_paths(&path).map(|dir| dir.join(program)).find(|file| file.exists());
    found.unwrap_or_else(|| panic!("this test needs {program}: see docs/testing.md"))
}

impl Rig {
    pub(super) fn new() -> Self {
        Self::under(&std::env::temp_dir())
    }

    pub(super) fn under(parent: &Path) -> Self {
        let dir = TempDir::new_in(parent).unwrap();
        let [source, target, bin] = ["source", "target", "bin"].map(|name| dir.path().join(name));
        [&source, &target, &bin].into_iter().for_each(|dir| fs::create_dir(dir).unwrap());
        let busybox = on_path("busybox");
        let applets =
            String::from_utf8(Command::new(&busybox).arg("--list").output().unwrap().stdout).unwrap();
        applets.lines().for_each(|applet| symlink(&busybox, bin.join(applet)).unwrap());
        symlink(on_path("rsync"), bin.join("rsync")).unwrap();
        Self {
            source,
            target,
            may_overwrite: true,
            is_user_guessed: false,
            user: None,
            sender: String::new(),
            pods: Vec::new(),
            dir,
        }
    }

    /// Makes the scripts run as a user other than root, who owns what is there now.
    pub(super) fn drop_root(&mut self) {
        if self.is_root() {
            self.user = Some(USER);
            self.hand_over(self.dir.path());
        }
    }

    pub(super) fn is_root(&self) -> bool {
        self.dir.path().metadata().unwrap().uid() == 0
    }

    /// Gives files that the test has made to the scripts' user, and leaves the ctime of the others alone.
    pub(super) fn hand_over(&self, path: &Path) {
        let Some(user) = self.user else { return };
        let mut find = Command::new("find");
        find.arg(path).args(["-user", "0", "-exec", "chown", "-h", &format!("{user}:{user}"), "{}", "+"]);
        assert!(find.status().unwrap().success());
    }

    /// Replaces rsync with a script, in which `$RSYNC` is the real one. `None` removes it.
    pub(super) fn replace_rsync(&self, script: Option<&str>) {
        let path = self.file("bin/rsync");
        fs::remove_file(&path).unwrap();
        if let Some(script) = script {
            // Another thread's fork could hold a file open that this process wrote, and make it too busy to
            // run.
            let text = format!("#!/bin/sh\nRSYNC={}\n{script}\n", on_path("rsync").display());
            let mut write = Command::new("sh");
            assert!(
                write
                    .args(["-c", r#"printf %s "$1" >"$0""#])
                    .arg(&path)
                    .arg(text)
                    .status()
                    .unwrap()
                    .success()
            );
            fs::set_permissions(path, fs::Permissions::from_mode(0o755)).unwrap();
        }
    }

    fn file(&self, name: &str) -> PathBuf {
        self.dir.path().join(name)
    }

    fn spawn(&mut self, role: Role, variables: &[(&str, &str)]) {
        let work = self.file(role.name());
        fs::create_dir(&work).unwrap();
        self.hand_over(&work);
        let log = File::create(self.file("log")).unwrap();
        let mut command = Command::new(self.file("bin/sh"));
        command.args(&role.command()[1..]).env_clear().envs(variables.iter().copied());
        command.env("RSYNC_PASSWORD", "right").env("SENDER", &self.sender).env("WORK", work);
        command.env("SOURCE", &self.source).env("MAY_OVERWRITE", self.may_overwrite.to_string());
        command.env("IS_USER_GUESSED", self.is_user_guessed.to_string());
        for (variable, name) in
            [("PATH", "bin"), ("TARGET", "target"), ("REQUEST", "request"), ("REPORT", "report")]
        {
            command.env(variable, self.file(name));
        }
        if let Some(user) = self.user {
            command.uid(user).gid(user);
        }
        command
            .current_dir("/")
            .process_group(0)
            .stdin(Stdio::null())
            .stdout(log.try_clone().unwrap())
            .stderr(log);
        self.pods.push(command.spawn().unwrap());
    }

    /// Lists the source once, and returns the errors if that fails.
    pub(super) fn list(&self) -> Result<(), String> {
        fs::create_dir_all(self.file("answers")).unwrap();
        let mut list = Command::new(self.file("bin/sh"));
        list.args(["-c", include_str!("../scripts/source.sh"), "source.sh", "list"]).env_clear();
        list.env("PATH", self.file("bin")).env("WORK", self.dir.path()).env("SOURCE", &self.source);
        let output = list.output().unwrap();
        if output.status.success() { Ok(()) } else { Err(String::from_utf8_lossy(&output.stderr).into()) }
    }

    /// Returns the address, once the sender listens there.
    pub(super) fn start_sender(&mut self) -> String {
        let address = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
        self.spawn(Role::Sender, &[("ADDRESS", "127.0.0.1"), ("PORT", &address.port().to_string())]);
        lab::eventually("the sender listens", || std::net::TcpStream::connect(address).is_ok());
        self.sender = address.to_string();
        self.sender.clone()
    }

    pub(super) fn start(&mut self) {
        self.spawn(Role::Copier, &[]);
    }

    /// Waits until the pod would be Ready, or returns its termination message.
    pub(super) fn await_ready(&mut self) -> Result<(), String> {
        let ready = self.file("copier/ready");
        lab::eventually("the live pass ends", || ready.exists() || self.has_ended());
        if ready.exists() { Ok(()) } else { Err(self.report()) }
    }

    pub(super) fn request_last_pass(&self) {
        fs::write(self.file("request"), "true").unwrap();
    }

    /// Returns the termination message.
    pub(super) fn last_pass(&mut self) -> String {
        self.request_last_pass();
        lab::eventually("the last pass ends", || self.has_ended());
        self.report()
    }

    fn has_ended(&mut self) -> bool {
        self.pods.last_mut().unwrap().try_wait().unwrap().is_some()
    }

    fn report(&mut self) -> String {
        let report = fs::read_to_string(self.file("report")).unwrap_or_else(|_| self.log());
        assert_eq!(self.pods.last_mut().unwrap().wait().unwrap().success(), report == "copied\n", "{report}");
        report.trim_end().to_owned()
    }

    pub(super) fn log(&self) -> String {
        String::from_utf8_lossy(&fs::read(self.file("log")).unwrap()).into()
    }
}

impl Drop for Rig {
    fn drop(&mut self) {
        for pod in &mut self.pods {
            if pod.try_wait().is_ok_and(|status| status.is_none()) {
                let _ = Command::new(on_path("busybox"))
                    .args(["kill", "-KILL", &format!("-{}", pod.id())])
                    .status();
                let _ = pod.wait();
            }
        }
        if std::thread::panicking() {
            self.dir.disable_cleanup(true);
            return eprintln!("the files are kept in {}", self.dir.path().display());
        }
        // Only root could remove what is in a read-only directory.
        let _ = Command::new("chmod").args(["-R", "u+rwX"]).args([&self.source, &self.target]).output();
    }
}
