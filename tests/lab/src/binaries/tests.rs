//! Each route to the programs, against a local server and a scripted installer.

use std::{
    io::{BufRead, BufReader, Write},
    net::TcpListener,
    os::unix::fs::symlink,
    thread,
};

use tempfile::TempDir;

use super::*;
use crate::cluster::pki::sha256;

const KUBERNETES: Package = Package::Kubernetes(Version::CURRENT);

struct Fixture {
    dir: TempDir,
    sources: Sources,
}

impl Fixture {
    /// Serves the files under `site/` as micromamba's release.
    fn new() -> Self {
        let dir = TempDir::new().unwrap();
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let site = dir.path().join("site");
        thread::spawn(move || {
            for mut stream in listener.incoming().flatten() {
                let lines = BufReader::new(&stream).lines().map_while(Result::ok);
                let head: Vec<_> = lines.take_while(|line| !line.is_empty()).collect();
                let file = fs::read(site.join(&head[0].split(' ').nth(1).unwrap()[1..]));
                let (status, body) = file.map_or((404, vec![]), |body| (200, body));
                write!(stream, "HTTP/1.0 {status} -\r\nContent-Length: {}\r\n\r\n", body.len()).unwrap();
                stream.write_all(&body).unwrap();
            }
        });
        let micromamba_url = format!("{url}/micromamba");
        let sources =
            Sources { given: None, cache: dir.path().join("cache"), installer: None, micromamba_url };
        Self { dir, sources }
    }

    fn write(&self, path: &str, content: impl AsRef<[u8]>) {
        let path = self.dir.path().join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, content).unwrap();
    }

    /// Publishes a program that runs the installer called `working`.
    fn publish_micromamba(&mut self) {
        self.add_installer("working");
        let script = format!("#!/bin/sh\nexec {:?} \"$@\"\n", self.sources.installer.take().unwrap());
        self.write("site/micromamba.sha256", sha256(script.as_bytes()));
        self.write("site/micromamba", script);
    }

    /// Adds an installer that notes its arguments in `calls`, then does as its name says.
    fn add_installer(&mut self, name: &str) {
        let link = self.dir.path().join(name);
        symlink(concat!(env!("CARGO_MANIFEST_DIR"), "/fixtures/installer"), &link).unwrap();
        self.sources.installer = Some(link);
    }

    fn calls(&self) -> Vec<String> {
        let calls = fs::read_to_string(self.dir.path().join("calls")).unwrap_or_default();
        calls.lines().map(str::to_owned).collect()
    }

    fn content(&self, package: Package, program: &str) -> String {
        fs::read_to_string(self.sources.locate(package).unwrap().join(program)).unwrap()
    }
}

#[test]
fn a_given_directory_comes_first_and_its_version_directory_before_it() {
    let mut fixture = Fixture::new();
    fixture.add_installer("working");
    fixture.sources.given = Some(fixture.dir.path().join("given"));
    for program in KUBERNETES.programs() {
        fixture.write(&format!("given/{program}"), "plain");
        fixture.write(&format!("given/1.30.3/{program}"), "versioned");
    }
    assert_eq!(fixture.content(KUBERNETES, "kubectl"), "plain");
    assert_eq!(fixture.content(Package::Kubernetes(Version::LEGACY), "kubectl"), "versioned");
    assert_eq!(fixture.calls(), [""; 0]);
}

#[test]
fn concurrent_first_uses_install_the_pinned_version_once() {
    let mut fixture = Fixture::new();
    fixture.add_installer("working");
    thread::scope(|scope| {
        for _ in 0..6 {
            scope.spawn(|| assert_eq!(fixture.content(Package::Etcd, "etcd"), "whole\n"));
        }
    });
    let calls = fixture.calls();
    assert_eq!(calls.len(), 1, "{calls:?}");
    assert!(calls[0].contains("--channel conda-forge") && calls[0].ends_with("etcd==3.4.16"), "{calls:?}");
}

#[test]
fn what_a_killed_installation_left_is_not_used() {
    let mut fixture = Fixture::new();
    fixture.add_installer("working");
    fixture.write("cache/etcd-3.4.16/bin/etcd", "half");
    assert_eq!(fixture.content(Package::Etcd, "etcd"), "whole\n");
}

#[test]
fn a_machine_without_an_installer_downloads_one_and_checks_it() {
    let mut fixture = Fixture::new();
    fixture.publish_micromamba();
    fixture.write("site/micromamba", "damaged");
    for _ in 0..2 {
        let error = fixture.sources.locate(Package::Etcd).unwrap_err().to_string();
        assert!(error.contains("micromamba has the checksum"), "{error}");
    }

    fs::remove_file(fixture.dir.path().join("working")).unwrap();
    fixture.publish_micromamba();
    assert_eq!(fixture.content(Package::Etcd, "etcd"), "whole\n");
}

#[test]
fn when_the_installer_fails_the_error_names_the_cause_and_the_way_out() {
    let mut fixture = Fixture::new();
    fixture.add_installer("broken");
    let error = fixture.sources.locate(Package::Helm(Helm::V3)).unwrap_err().to_string();
    for part in ["cannot get helm-3.19.0", "$LAB_BINARIES/helm3", "no such package"] {
        assert!(error.contains(part), "{part:?} is missing from: {error}");
    }
}
