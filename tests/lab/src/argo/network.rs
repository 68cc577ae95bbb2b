//! A network namespace for Argo CD, whose controller serves its metrics on every address that it has.
//! The namespace has only a loopback device, and one port that leads to the lab's API server.

use std::{
    net::{Ipv4Addr, SocketAddr, TcpListener, TcpStream},
    process::Command,
    thread,
};

use anyhow::{Context, Result, anyhow};

use crate::{Lab, cluster::Keeper, eventually};

/// Calls `start` on a thread in a new network namespace. The processes that it starts stay there.
pub(super) fn within_private(lab: &Lab, start: impl FnOnce() -> Result<()> + Send) -> Result<()> {
    let plane = &lab.0.plane;
    let api_server: SocketAddr = plane.api.server.trim_start_matches("https://").parse()?;
    let inside = || {
        leave_network().context("a network of its own needs Linux and root")?;
        plane.keeper.run("ip", Command::new("ip").args(["link", "set", "lo", "up"]))?;
        let listener = TcpListener::bind(api_server)?;
        listener.set_nonblocking(true)?;
        // The runtime's threads are outside, so they reach the real server at the same address.
        lab.0.runtime.spawn(forward(listener, api_server));
        start()
    };
    thread::scope(|scope| scope.spawn(inside).join()).map_err(|_| anyhow!("its start has panicked"))?
}

#[cfg(target_os = "linux")]
fn leave_network() -> Result<()> {
    Ok(nix::sched::unshare(nix::sched::CloneFlags::CLONE_NEWNET)?)
}

#[cfg(not(target_os = "linux"))]
fn leave_network() -> Result<()> {
    Err(anyhow!("this system has no network namespaces"))
}

async fn forward(listener: TcpListener, to: SocketAddr) -> std::io::Result<()> {
    let listener = tokio::net::TcpListener::from_std(listener)?;
    loop {
        let (mut client, _) = listener.accept().await?;
        tokio::spawn(async move {
            let mut server = tokio::net::TcpStream::connect(to).await?;
            client.set_nodelay(true)?;
            server.set_nodelay(true)?;
            tokio::io::copy_bidirectional(&mut client, &mut server).await
        });
    }
}

/// Waits until a process that was just started listens, or has ended.
pub(super) fn await_port(keeper: &Keeper, port: u16) -> Result<()> {
    let mut health = Ok(());
    eventually(&format!("port {port} is open"), || {
        health = keeper.check();
        health.is_err() || TcpStream::connect((Ipv4Addr::LOCALHOST, port)).is_ok()
    });
    health
}
