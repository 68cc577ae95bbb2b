//! Ctrl-C, SIGTERM and a hang-up ask to stop at the next safe point. A second Ctrl-C or SIGTERM
//! exits at once.

use tokio_util::sync::CancellationToken;

use super::exit::{Exit, Failure};
use crate::render::page::KubeContext;

pub(crate) fn listen() -> anyhow::Result<CancellationToken> {
    let mut signals = Signals::new()?;
    let interrupt = CancellationToken::new();
    let token = interrupt.clone();
    tokio::spawn(async move {
        signals.next().await;
        token.cancel();
        // A dropped connection can send several hang-ups, so a repeated hang-up does not force an exit.
        while signals.next().await == Signal::HangUp {}
        let message =
            "stopped at once, perhaps midway: run the same command again, or `kubectl volume resume`";
        std::process::exit(Failure::new(Exit::Failed, message).print(&KubeContext::default()).code().into());
    });
    Ok(interrupt)
}

#[derive(PartialEq, Eq)]
enum Signal {
    Stop,
    HangUp,
}

#[cfg(unix)]
struct Signals([tokio::signal::unix::Signal; 3]);

#[cfg(unix)]
impl Signals {
    fn new() -> std::io::Result<Self> {
        use tokio::signal::unix::{SignalKind, signal};
        Ok(Self([
            signal(SignalKind::interrupt())?,
            signal(SignalKind::terminate())?,
            signal(SignalKind::hangup())?,
        ]))
    }

    async fn next(&mut self) -> Signal {
        let [interrupt, terminate, hang_up] = &mut self.0;
        tokio::select! {
            _ = interrupt.recv() => Signal::Stop,
            _ = terminate.recv() => Signal::Stop,
            _ = hang_up.recv() => Signal::HangUp,
        }
    }
}

#[cfg(windows)]
struct Signals(tokio::signal::windows::CtrlC, tokio::signal::windows::CtrlClose);

#[cfg(windows)]
impl Signals {
    fn new() -> std::io::Result<Self> {
        Ok(Self(tokio::signal::windows::ctrl_c()?, tokio::signal::windows::ctrl_close()?))
    }

    async fn next(&mut self) -> Signal {
        tokio::select! {
            _ = self.0.recv() => Signal::Stop,
            _ = self.1.recv() => Signal::HangUp,
        }
    }
}
