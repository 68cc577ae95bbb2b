//! A real Prometheus, which scrapes figures that the test sets.

use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::process::{Child, Command};
use std::sync::{Arc, Mutex};

use k8s_openapi::jiff::{SignedDuration, Timestamp};
use lab::{Namespace, eventually};
use serde_json::{Value, json};

use crate::support::volume;
use crate::watch::{Installation, Watcher};

pub struct Prometheus {
    child: Child,
    pub url: String,
    namespace: String,
    page: Arc<Mutex<String>>,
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
        let (page, listener) =
            (Arc::new(Mutex::new(String::new())), TcpListener::bind("127.0.0.1:0").unwrap());
        let target = json!({"job_name": "kubelet", "static_configs": [{"targets": [listener.local_addr().unwrap().to_string()]}]});
        let served = Arc::clone(&page);
        std::thread::spawn(move || {
            for mut stream in listener.incoming().flatten() {
                BufReader::new(&stream)
                    .lines()
                    .map_while(Result::ok)
                    .take_while(|line| !line.is_empty())
                    .for_each(drop);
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
        let mut command = Command::new("prometheus");
        command.current_dir(ns.home()).arg("--config.file").arg(config).args([
            "--storage.tsdb.path=data",
            "--web.listen-address=127.0.0.1:0",
            "--query.lookback-delta=1h",
        ]);
        let child =
            command.stderr(fs::File::create(&log).unwrap()).spawn().expect("prometheus is not on PATH");
        let mut it = Self { child, url: String::new(), namespace: ns.name().to_owned(), page };
        eventually("Prometheus is ready", || {
            let log = fs::read_to_string(&log).unwrap();
            let address = log
                .lines()
                .filter(|line| line.contains("Listening on"))
                .find_map(|line| line.split_once("address=")?.1.split(' ').next());
            it.url = format!("http://{}", address.unwrap_or_default());
            address.is_some() && log.contains("Server is ready")
        });
        it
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
