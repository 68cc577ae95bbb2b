//! A real Prometheus, and its own record of when it was asked.

use std::{
    fs::{self, File},
    net::{Ipv4Addr, SocketAddr, TcpListener},
    path::{Path, PathBuf},
    process::{Child, Command},
    time::{Duration, SystemTime},
};

use anyhow::{Context, Result};
use lab::eventually;
use serde_json::{Value, json};

/// The queries of one poll follow each other faster than this.
const BETWEEN_POLLS: Duration = Duration::from_secs(4);

/// The process, which ends when this is dropped.
pub struct Prometheus {
    child: Child,
    pub url: String,
    queries: PathBuf,
}

impl Prometheus {
    /// It scrapes the target every second, and keeps its files in `home`.
    pub fn start(home: &Path, target: SocketAddr) -> Result<Self> {
        let [config, log, queries] =
            ["prometheus.yaml", "prometheus.log", "queries.jsonl"].map(|it| home.join(it));
        let settings = json!({
            "global": {"scrape_interval": "1s", "query_log_file": queries},
            "scrape_configs": [{"job_name": "kubelet", "static_configs": [{"targets": [target]}]}],
        });
        fs::write(&config, settings.to_string())?;
        let address = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?.local_addr()?;
        let mut command = Command::new(lab::Package::Prometheus.directory().join("prometheus"));
        command.current_dir(home).arg("--config.file").arg(config).stderr(File::create(&log)?);
        command.args(["--storage.tsdb.path=data", &format!("--web.listen-address={address}")]);
        let prometheus = Self { child: command.spawn()?, url: format!("http://{address}"), queries };
        let is_ready = || fs::read_to_string(&log).is_ok_and(|log| log.contains("Server is ready"));
        eventually("Prometheus is ready", is_ready);
        Ok(prometheus)
    }

    /// When the first query of each burst was answered, oldest first.
    pub fn polls(&self) -> Result<Vec<SystemTime>> {
        let (mut polls, mut previous) = (Vec::new(), SystemTime::UNIX_EPOCH);
        // The last line may be half written.
        for line in
            fs::read_to_string(&self.queries)?.split_inclusive('\n').filter(|line| line.ends_with('\n'))
        {
            let query: Value = serde_json::from_str(line)?;
            // A query for earlier samples names its own time, so only the time of the log's line will do.
            let asked = humantime::parse_rfc3339(query["ts"].as_str().context("no time")?)?;
            if asked > previous + BETWEEN_POLLS {
                polls.push(asked);
            }
            previous = asked;
        }
        Ok(polls)
    }

    /// Returns as soon as the first query of a new poll has been answered.
    pub fn await_poll(&self) -> Result<()> {
        let before = self.polls()?.len();
        eventually("watch mode asks Prometheus", || self.polls().is_ok_and(|polls| polls.len() > before));
        Ok(())
    }
}

impl Drop for Prometheus {
    fn drop(&mut self) {
        let _ = self.child.kill().and_then(|()| self.child.wait());
    }
}
