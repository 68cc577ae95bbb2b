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
    /// Serves the files under `site/` as the three projects' release hosts.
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
        let [kubernetes, etcd, helm] = ["k8s", "etcd", "helm"].map(|project| format!("{url}/{project}"));
        let releases = Releases { kubernetes, etcd, helm, os: "linux", arch: "amd64" };
        let sources = Sources { given: None, cache: dir.path().join("cache"), installers: vec![], releases };
        Self { dir, sources }
    }

    fn write(&self, path: &str, content: impl AsRef<[u8]>) {
        let path = self.dir.path().join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, content).unwrap();
    }

    fn publish_kubernetes(&self) {
        for program in KUBERNETES.programs().iter().chain(&["kubelet"]) {
            let path = format!("site/k8s/v1.34.3/bin/linux/amd64/{program}");
            self.write(&path, program);
            self.write(&format!("{path}.sha256"), sha256(program.as_bytes()));
        }
    }

    /// Publishes an archive of one file, and returns its checksum.
    fn publish_archive(&self, path: &str, member: &str) -> String {
        self.write(member, member);
        let tar = Command::new("tar").args(["-czf", "-", member]).current_dir(&self.dir).output().unwrap();
        self.write(path, &tar.stdout);
        sha256(&tar.stdout)
    }

    /// Adds an installer that notes its arguments in `calls`, then does as its name says.
    fn add_installer(&mut self, name: &str) {
        let link = self.dir.path().join(name);
        symlink(concat!(env!("CARGO_MANIFEST_DIR"), "/fixtures/installer"), &link).unwrap();
        self.sources.installers.push(link);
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
fn official_releases_follow_a_failed_installer_and_are_cached() {
    let mut fixture = Fixture::new();
    fixture.add_installer("broken");
    fixture.publish_kubernetes();
    let etcd = "etcd-v3.4.16-linux-amd64";
    let sum = fixture.publish_archive(&format!("site/etcd/v3.4.16/{etcd}.tar.gz"), &format!("{etcd}/etcd"));
    fixture.write("site/etcd/v3.4.16/SHA256SUMS", format!("0000  other.zip\n{sum}  {etcd}.tar.gz\n"));
    let helm = "helm-v4.2.0-linux-amd64.tar.gz";
    let sum = fixture.publish_archive(&format!("site/helm/{helm}"), "linux-amd64/helm");
    fixture.write(&format!("site/helm/{helm}.sha256sum"), format!("{sum}  {helm}\n"));

    assert_eq!(fixture.content(KUBERNETES, "kubelet"), "kubelet");
    assert_eq!(fixture.content(Package::Etcd, "etcd"), format!("{etcd}/etcd"));
    assert_eq!(fixture.content(Package::Helm(Helm::V4), "helm"), "linux-amd64/helm");
    fs::remove_dir_all(fixture.dir.path().join("site")).unwrap();
    assert_eq!(fixture.content(KUBERNETES, "kubectl"), "kubectl");
    assert_eq!(fixture.calls().len(), 3);
}

#[test]
fn a_download_with_the_wrong_checksum_is_refused_every_time() {
    let fixture = Fixture::new();
    fixture.publish_kubernetes();
    fixture.write("site/k8s/v1.34.3/bin/linux/amd64/kubelet", "damaged");
    for _ in 0..2 {
        let error = fixture.sources.locate(KUBERNETES).unwrap_err().to_string();
        assert!(error.contains("kubelet has the checksum"), "{error}");
    }
}

#[test]
fn when_no_route_works_the_error_names_each_and_the_way_out() {
    let mut fixture = Fixture::new();
    fixture.add_installer("broken");
    let error = fixture.sources.locate(Package::Helm(Helm::V3)).unwrap_err().to_string();
    for part in ["cannot get helm-3.19.0", "$LAB_BINARIES/helm3", "no such package", "404"] {
        assert!(error.contains(part), "{part:?} is missing from: {error}");
    }
}
