//! The real krew, and the servers that it installs from. It never reaches the internet.

use std::fs::{self, File};
use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::thread;

use serde_json::Value;

use super::succeed;
use crate::support::{Output, text};

/// A new user's krew, whose default index is empty.
pub struct Krew {
    home: tempfile::TempDir,
    variables: Vec<(&'static str, String)>,
}

impl Krew {
    pub fn new() -> Self {
        let home = tempfile::tempdir().unwrap();
        let default = Index::create(home.path().join("default-index"));
        let krew = Self { home, variables: vec![("KREW_DEFAULT_INDEX_URI", default.url())] };
        krew.run(&["update"]).exits(0);
        krew
    }

    /// krew picks the archive as it would on the system of this entry of a manifest's `platforms`.
    pub fn on(platform: &Value) -> Self {
        let mut krew = Self::new();
        for (variable, label) in [("KREW_OS", "os"), ("KREW_ARCH", "arch")] {
            krew.variables.push((variable, text(platform, &format!("/selector/matchLabels/{label}")).into()));
        }
        krew
    }

    pub fn run(&self, args: &[&str]) -> Output {
        let mut krew = isolated("kubectl-krew", self.home.path());
        krew.env("KREW_NO_UPGRADE_CHECK", "1").envs(self.variables.clone());
        krew.args(args).output().unwrap().into()
    }

    /// The folder that a user adds to `PATH`.
    pub fn bin(&self) -> PathBuf {
        self.home.path().join(".krew/bin")
    }

    /// The folder into which krew has unpacked that version's archive.
    pub fn store(&self, version: &str) -> PathBuf {
        self.home.path().join(".krew/store/volume").join(version)
    }
}

/// A git repository of manifests.
pub struct Index(PathBuf);

impl Index {
    pub fn create(folder: PathBuf) -> Self {
        fs::create_dir_all(folder.join("plugins")).unwrap();
        File::create(folder.join("plugins/.keep")).unwrap();
        let index = Self(folder);
        index.git(&["init"]);
        index.commit();
        index
    }

    pub fn publish(&self, manifest: &Path) {
        fs::copy(manifest, self.0.join("plugins").join(manifest.file_name().unwrap())).unwrap();
        self.commit();
    }

    pub fn url(&self) -> String {
        format!("file://{}", self.0.display())
    }

    fn commit(&self) {
        self.git(&["add", "."]);
        self.git(&["-c", "user.name=Test", "-c", "user.email=test@example.com", "commit", "-m", "Publish"]);
    }

    fn git(&self, args: &[&str]) {
        succeed(isolated("git", &self.0).current_dir(&self.0).args(args));
    }
}

/// It sees none of the developer's settings, proxies or plugins.
fn isolated(program: &str, home: &Path) -> Command {
    let mut command = Command::new(program);
    command.env_clear().env("HOME", home).env("PATH", lab::Package::Krew.path());
    command
}

/// Serves the folder's files until the test process ends, and returns their base URL.
pub fn serve(folder: PathBuf) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    thread::spawn(move || {
        for mut stream in listener.incoming().flatten() {
            let lines = BufReader::new(&stream).lines().map_while(Result::ok);
            let head: String = lines.take_while(|line| !line.is_empty()).collect();
            let name = head.split([' ', '/']).nth(2).unwrap_or_default();
            let (status, body) = fs::read(folder.join(name)).map_or((404, vec![]), |body| (200, body));
            let head = format!("HTTP/1.0 {status} -\r\nContent-Length: {}\r\n\r\n", body.len());
            // krew reports a download that breaks off.
            let _ = stream.write_all(&[head.into_bytes(), body].concat());
        }
    });
    url
}
