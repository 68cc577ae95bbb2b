//! Installing watch mode from its own manifests, and running it as a process in place of its pod.

use std::fs::{self, File};
use std::io::{Read, Write};
use std::net::TcpStream;
use std::path::{Path, PathBuf};
use std::process::Child;

use lab::{Namespace, eventually};
use serde_json::{Value, json};

use crate::support::*;

const WEBHOOKS: &str = "mutatingwebhookconfiguration";

/// Everything but the Deployment, for one namespace unless the flags have `-A`.
pub struct Installation {
    pub home: Namespace,
    /// Of every installed object.
    pub name: String,
    ns: Namespace,
    line: String,
    token: String,
}

impl Installation {
    pub fn new(ns: &Namespace, flags: &str) -> Self {
        let home = ns.lab().namespace("home");
        let line = format!("watch -n {} --home {} {flags}", ns.name(), home.name());
        let printed =
            volume(ns, &format!("{line} --print-manifests --image=example.test/volume")).exits(0).stdout;
        let mut objects: Vec<Value> =
            printed.split("---\n").map(|text| serde_saphyr::from_str(text).unwrap()).collect();
        objects.retain(|object| object["kind"] != "Deployment");
        for object in objects.iter_mut().filter(|object| object["webhooks"].is_array()) {
            // Nothing calls it before `admit` has put in the port, and labelled the namespace.
            object["webhooks"][0]["clientConfig"] = json!({"url": "https://127.0.0.1/mutate"});
            // The most allowed. It fails open, so on a busy machine a slow preflight would pass for a refusal.
            object["webhooks"][0]["timeoutSeconds"] = json!(30);
        }
        let file = home.home().join("manifests.json");
        fs::write(&file, json!({"apiVersion": "v1", "kind": "List", "items": objects}).to_string()).unwrap();
        let mut create = ns.command(ns.lab().kubectl_path());
        Output::from(create.args(["create", "--validate=false", "-f"]).arg(file).output().unwrap()).exits(0);

        let name = name(&objects[0]).to_owned();
        let request = json!({"spec": {"expirationSeconds": 3600}});
        let issued =
            home.request("POST", &format!("{}/token", home.path("serviceaccount", &name)), Some(request));
        let token = text(&issued.unwrap(), "/status/token").to_owned();
        let installation = Self { home, name, ns: ns.clone(), line, token };
        installation.await_rights(&objects);
        installation
    }

    fn await_rights(&self, objects: &[Value]) {
        let user = format!("system:serviceaccount:{}:{}", self.home.name(), self.name);
        for role in objects.iter().filter(|object| object["rules"].is_array()) {
            let rule = &role["rules"][0];
            let attributes = json!({
                "namespace": role["metadata"]["namespace"], "name": rule["resourceNames"][0],
                "group": rule["apiGroups"][0], "resource": rule["resources"][0], "verb": rule["verbs"][0],
            });
            let review = json!({"spec": {"user": user, "resourceAttributes": attributes}});
            eventually("its rights are in effect", || {
                let answer = self.ns.request(
                    "POST",
                    "/apis/authorization.k8s.io/v1/subjectaccessreviews",
                    Some(review.clone()),
                );
                answer.unwrap()["status"]["allowed"] == true
            });
        }
    }

    /// Returns once it is ready: leading with the cluster read, or standing by.
    pub fn start(&self) -> Watcher {
        self.start_via(self.ns.kubeconfig())
    }

    pub fn start_via(&self, kubeconfig: &Path) -> Watcher {
        let log = tempfile::NamedTempFile::new_in(self.home.home()).unwrap().keep().unwrap().1;
        let line =
            format!("{} --port=0 --admission-port=0 --lease-seconds=5 --token={}", self.line, self.token);
        let mut command = command(&self.ns, &line);
        let child =
            command.env("KUBECONFIG", kubeconfig).stderr(File::create(&log).unwrap()).spawn().unwrap();
        let mut watcher = Watcher { child, log, _home: self.home.clone() };
        eventually("it is ready", || {
            assert!(watcher.child.try_wait().unwrap().is_none(), "it has ended");
            watcher.port("--port").is_some() && watcher.get("/readyz").starts_with("HTTP/1.1 200")
        });
        watcher
    }

    /// Sends the namespace's updates to this process, from the moment that this returns. `db` must exist.
    pub fn admit(&self, watcher: &Watcher) {
        let url = format!("https://127.0.0.1:{}/mutate", watcher.port("--admission-port").unwrap());
        let patch = json!([{"op": "replace", "path": "/webhooks/0/clientConfig/url", "value": url}]);
        self.ns.kubectl(&["patch", WEBHOOKS, &self.name, "--type=json", "-p", &patch.to_string()]);
        let shrink = json!([{"op": "replace", "path": "/spec/volumeClaimTemplates/0/spec/resources/requests/storage", "value": "1Mi"}]);
        self.ns.patch(
            "namespace",
            self.ns.name(),
            json!({"metadata": {"labels": {"kubectl-volume.io/admission": "enabled"}}}),
        );
        eventually("admission is in effect", || {
            let mut probe = self.ns.command(self.ns.lab().kubectl_path());
            probe.args(["patch", "sts/db", "--dry-run=server", "--type=json", "-p", &shrink.to_string()]);
            probe.output().unwrap().status.success()
        });
    }
}

/// A running `kubectl volume watch`. Dropping it kills it.
pub struct Watcher {
    child: Child,
    log: PathBuf,
    /// On real nodes, a namespace is deleted with its last handle, and this one has the service account.
    _home: Namespace,
}

impl Watcher {
    /// Each line that it has logged.
    pub fn log(&self) -> Vec<Value> {
        let text = fs::read_to_string(&self.log).unwrap();
        let whole = text.split_inclusive('\n').filter(|line| line.ends_with('\n'));
        whole.map(|line| serde_json::from_str(line).unwrap_or_else(|_| json!({"raw": line}))).collect()
    }

    pub fn has_logged(&self, words: &str) -> bool {
        self.log().iter().any(|line| text(line, "/message").contains(words))
    }

    pub fn port(&self, flag: &str) -> Option<u16> {
        let line = self.log().into_iter().find(|line| line["flag"] == flag)?;
        text(&line, "/address").rsplit(':').next()?.parse().ok()
    }

    /// The whole answer, with its status line.
    pub fn get(&self, path: &str) -> String {
        let mut stream = TcpStream::connect(("127.0.0.1", self.port("--port").unwrap())).unwrap();
        write!(stream, "GET {path} HTTP/1.1\r\nHost: localhost\r\nConnection: close\r\n\r\n").unwrap();
        let mut answer = String::new();
        stream.read_to_string(&mut answer).unwrap();
        answer
    }

    #[track_caller]
    pub fn await_metric(&self, line: &str) {
        eventually(&format!("the metrics have {line}"), || {
            self.get("/metrics").lines().any(|found| found == line)
        });
    }

    /// A figure of the kernel's, such as `VmRSS`.
    #[cfg(target_os = "linux")]
    pub fn memory_in_mib(&self, figure: &str) -> u64 {
        let status = fs::read_to_string(format!("/proc/{}/status", self.child.id())).unwrap();
        let line = status.lines().find(|line| line.starts_with(figure)).unwrap();
        line.split_whitespace().nth(1).unwrap().parse::<u64>().unwrap() / 1024
    }

    pub fn process(&self) -> Process {
        Process::of(&self.child)
    }

    pub fn exit_code(&mut self) -> Option<i32> {
        eventually("it has ended", || self.child.try_wait().unwrap().is_some());
        self.child.wait().unwrap().code()
    }
}

impl Drop for Watcher {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
        if std::thread::panicking() {
            eprintln!("--- watch mode's log\n{}", fs::read_to_string(&self.log).unwrap_or_default());
        }
    }
}
