//! A real Prometheus, which scrapes figures that the test sets.

use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::process::{Child, Command};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};

use k8s_openapi::jiff::{SignedDuration, Timestamp};
use lab::{Namespace, Package, eventually};
use serde_json::{Value, json};

use crate::support::volume;
use crate::watch::{Installation, Watcher};

pub struct Prometheus {
    child: Child,
    pub url: String,
    namespace: String,
    page: Arc<Mutex<String>>,
    scrapes: Arc<AtomicUsize>,
}

/// What one kubelet says about one claim.
pub struct Figure<'a> {
    /// By default, the namespace for which Prometheus was started.
    pub namespace: Option<&'a str>,
    pub claim: &'a str,
    /// More labels, as in `node="node-a",`.
    pub labels: &'a str,
    pub filesystem_mib: u64,
    pub percent: u64,
    pub inodes_percent: u64,
    pub age_seconds: i64,
}

impl<'a> Figure<'a> {
    pub fn new(claim: &'a str, filesystem_mib: u64, percent: u64) -> Self {
        Self {
            namespace: None,
            claim,
            labels: "",
            filesystem_mib,
            percent,
            inodes_percent: 1,
            age_seconds: 0,
        }
    }
}

impl Prometheus {
    pub fn start(ns: &Namespace) -> Self {
        Self::start_at(ns, "127.0.0.1")
    }

    pub fn start_at(ns: &Namespace, host: &str) -> Self {
        let (page, listener) =
            (Arc::new(Mutex::new(String::new())), TcpListener::bind("127.0.0.1:0").unwrap());
        let target = json!({"job_name": "kubelet", "static_configs": [{"targets": [listener.local_addr().unwrap().to_string()]}]});
        let scrapes = Arc::new(AtomicUsize::new(0));
        let (served, counted) = (Arc::clone(&page), Arc::clone(&scrapes));
        std::thread::spawn(move || {
            for mut stream in listener.incoming().flatten() {
                BufReader::new(&stream)
                    .lines()
                    .map_while(Result::ok)
                    .take_while(|line| !line.is_empty())
                    .for_each(drop);
                counted.fetch_add(1, Ordering::SeqCst);
                let body = served.lock().unwrap().clone();
                let _ = write!(
                    stream,
                    "HTTP/1.1 200 OK\r\nContent-Type: text/plain; version=0.0.4\r\nConnection: \
                     close\r\nContent-Length: {}\r\n\r\n{body}",
                    body.len()
                );
            }
        });
        let (config, log) = (ns.home().join("prometheus.yaml"), ns.home().join("prometheus.log"));
        fs::write(
            &config,
            json!({"global": {"scrape_interval": "1s"}, "scrape_configs": [target]}).to_string(),
        )
        .unwrap();
        // Prometheus does not say which port it has chosen, and another test may take a free one first.
        for _ in 0..5 {
            let address = TcpListener::bind((host, 0)).unwrap().local_addr().unwrap();
            let mut command = Command::new(Package::Prometheus.directory().join("prometheus"));
            command.current_dir(ns.home()).arg("--config.file").arg(&config);
            command.args(["--storage.tsdb.path=data", "--query.lookback-delta=1h"]);
            command.arg(format!("--web.listen-address={address}")).stderr(fs::File::create(&log).unwrap());
            let mut it = Self {
                child: command.spawn().unwrap(),
                url: format!("http://{address}"),
                namespace: ns.name().to_owned(),
                page: Arc::clone(&page),
                scrapes: Arc::clone(&scrapes),
            };
            let is_ready = || fs::read_to_string(&log).unwrap().contains("Server is ready");
            eventually("Prometheus is ready", || is_ready() || it.child.try_wait().unwrap().is_some());
            if is_ready() {
                return it;
            }
        }
        panic!("Prometheus does not start: {}", fs::read_to_string(&log).unwrap())
    }

    pub fn start_watch_mode(&self, ns: &Namespace) -> Watcher {
        Installation::new(ns, &format!("--allow=autogrow --usage-interval=1s --prometheus={}", self.url))
            .start()
    }

    pub fn report(&self, figures: &[Figure]) {
        let mut page = String::new();
        for Figure { namespace, claim, labels, filesystem_mib, percent, inodes_percent, age_seconds } in
            figures
        {
            let (capacity, now) = (filesystem_mib << 20, Timestamp::now());
            let used = capacity * percent / 100;
            let time = if *age_seconds > 0 {
                ((now.as_second() - age_seconds) * 1000).to_string()
            } else {
                String::new()
            };
            let namespace = namespace.unwrap_or(&self.namespace);
            let labels = format!("{labels}namespace={namespace:?},persistentvolumeclaim={claim:?}");
            for (metric, value) in [
                ("capacity_bytes", capacity),
                ("used_bytes", used),
                ("available_bytes", capacity - used),
                ("inodes", 100),
                ("inodes_used", *inodes_percent),
            ] {
                page += format!("kubelet_volume_stats_{metric}{{{labels}}} {value} {time}").trim_end();
                page += "\n";
            }
        }
        *self.page.lock().unwrap() = page;
    }

    /// Prometheus begins a scrape only once it has stored the one before.
    pub fn await_scrape(&self) {
        let before = self.scrapes.load(Ordering::SeqCst);
        eventually("it has scraped", || self.scrapes.load(Ordering::SeqCst) >= before + 2);
    }

    /// Adds the series in which kube-state-metrics names a claim's volume.
    pub fn report_volume(&self, claim: &str, volume: &str) {
        let labels =
            format!("namespace={:?},persistentvolumeclaim={claim:?},volumename={volume:?}", self.namespace);
        *self.page.lock().unwrap() += &format!("kube_persistentvolumeclaim_info{{{labels}}} 1\n");
    }
}

impl Drop for Prometheus {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

/// How full each claim is, as `status` reads it.
pub fn percents(ns: &Namespace, prometheus: &Prometheus) -> Vec<Value> {
    let mut document =
        volume(ns, &format!("status --usage --prometheus {} -o json", prometheus.url)).exits(0).json();
    document["claims"]
        .as_array_mut()
        .unwrap()
        .iter_mut()
        .map(|claim| claim["usage"]["percent"].take())
        .collect()
}

pub fn report_and_await(ns: &Namespace, prometheus: &Prometheus, figure: Figure) {
    let percent = figure.percent;
    prometheus.report(&[figure]);
    eventually("it has scraped", || percents(ns, prometheus) == [percent]);
}

/// Makes the API server's record say that the claim grew so long ago that its kubelet has measured since.
pub fn backdate_growth(ns: &Namespace, claim: &str) {
    let time = Timestamp::now() - SignedDuration::from_mins(4);
    let mut meta = ns.get("pvc", claim)["metadata"].take();
    for writer in meta["managedFields"].as_array_mut().unwrap() {
        writer["time"] = format!("{time:.0}").into();
    }
    // The API server ignores a write that changes only those times.
    let meta = json!({"managedFields": meta["managedFields"], "annotations": {"lab.test/backdated": time}});
    ns.patch("pvc", claim, json!({"metadata": meta}));
}
