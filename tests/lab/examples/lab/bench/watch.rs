//! Watch mode on the large cluster: at rest, and when a set is annotated.

use std::{
    fs::{self, File},
    io::{self, Read, Write},
    net::{Ipv4Addr, TcpListener, TcpStream},
    process::Child,
    thread,
    time::{Duration, SystemTime},
};

use anyhow::{Context, Result, bail};
use lab::{Call, eventually};
use serde_json::json;

use super::{
    large::{CROWDED, ORDINARY, place},
    process,
    rig::Rig,
    table::{Row, time},
};

/// For its first look at every workload.
const SETTLING: Duration = Duration::from_secs(5);
const REST: Duration = Duration::from_secs(30);

pub fn measure(rig: &Rig) -> Result<[Row; 3]> {
    eprintln!("Starting watch mode...");
    let watcher = Watcher::start(rig)?;
    thread::sleep(SETTLING);
    Ok([
        at_rest(rig, &watcher)?,
        reaction(rig, ORDINARY, "Watch mode, from annotation to first write, in a namespace of 100 claims")?,
        reaction(rig, CROWDED, "The same in a namespace of 1,000 claims")?,
    ])
}

fn at_rest(rig: &Rig, watcher: &Watcher) -> Result<Row> {
    let start = SystemTime::now();
    thread::sleep(REST);
    let calls = rig.audit.since(start)?;
    let others = calls.iter().filter(|call| call.verb != "watch" && call.resource != "leases").count();
    let [now, peak] = ["VmRSS", "VmHWM"].map(|field| process::mebibytes(watcher.0.id(), field));
    let (now, peak) = (now?, peak?);
    Ok(Row {
        work: "Watch mode on 10,000 claims, at rest".into(),
        plugin: format!(
            "{now:.0} MiB ({peak:.0} at its peak), {} requests in {} s",
            calls.len(),
            REST.as_secs()
        ),
        result: format!("{others} besides watches and its lease"),
        goal: "At most 100 MiB; none".into(),
        is_met: Some(now <= 100.0 && others == 0),
        ..Row::default()
    })
}

/// The cluster is frozen, so the run gets no further than its first claim's request.
fn reaction(rig: &Rig, set: usize, work: &str) -> Result<Row> {
    let (namespace, name) = place(set);
    let annotation = json!({"metadata": {"annotations": {"kubectl-volume.io/size": "2Gi"}}});
    let start = SystemTime::now();
    let path = format!("/apis/apps/v1/namespaces/{namespace}/statefulsets/{name}");
    rig.ns.request("PATCH", &path, Some(annotation))?;
    let claim = format!("/api/v1/namespaces/{namespace}/persistentvolumeclaims/data-{name}-0");
    eventually("the first claim asks for the new size", || {
        rig.ns
            .request("GET", &claim, None)
            .is_ok_and(|claim| claim["spec"]["resources"]["requests"]["storage"] == "2Gi")
    });

    let calls = rig.audit.since(start)?;
    let writes = || calls.iter().filter(|call| call.is_write() && call.namespace == namespace);
    let delay = |write: Option<&Call>| anyhow::Ok(write.context("no write")?.received.duration_since(start)?);
    let first = delay(writes().next())?;
    let request = delay(writes().find(|call| call.resource == "persistentvolumeclaims"))?;
    Ok(Row {
        work: work.into(),
        plugin: format!("{}, {} requests", time(first), calls.len()),
        result: format!("The first claim is patched after {}", time(request)),
        goal: "Under 1 s".into(),
        is_met: Some(first < Duration::from_secs(1)),
        ..Row::default()
    })
}

/// The process, which ends when this is dropped.
struct Watcher(Child);

impl Watcher {
    fn start(rig: &Rig) -> Result<Self> {
        let port = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?.local_addr()?.port();
        let log = rig.ns.home().join("watch.log");
        let (mut command, output) = (rig.command(&rig.plugin), File::create(&log)?);
        command.args(["watch", "-A", "--home", rig.ns.name(), "--port", &port.to_string()]);
        let mut watcher = Self(command.stdout(output.try_clone()?).stderr(output).spawn()?);
        let mut has_ended = || !matches!(watcher.0.try_wait(), Ok(None));
        eventually("watch mode is ready", || has_ended() || is_ready(port).unwrap_or(false));
        if has_ended() {
            bail!("watch mode has ended:\n{}", fs::read_to_string(log)?);
        }
        Ok(watcher)
    }
}

impl Drop for Watcher {
    fn drop(&mut self) {
        let _ = self.0.kill().and_then(|()| self.0.wait());
    }
}

fn is_ready(port: u16) -> io::Result<bool> {
    let mut stream = TcpStream::connect((Ipv4Addr::LOCALHOST, port))?;
    stream.write_all(b"GET /readyz HTTP/1.1\r\nHost: localhost\r\n\r\n")?;
    let mut status = *b"HTTP/1.1 ???";
    stream.read_exact(&mut status)?;
    Ok(status.ends_with(b"200"))
}
