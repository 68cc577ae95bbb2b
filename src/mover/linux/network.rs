//! A source on another node: the sender that serves it, and the receiver's connections to that sender.

use std::io;
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::{Duration, Instant};

use rustls::{ClientConfig, ClientConnection, ServerConfig, ServerConnection, StreamOwned};
use serde::de::DeserializeOwned;
use socket2::{SockRef, TcpKeepalive};

use super::error::Result;
use super::meter::locked;
use super::path::{Name, TreePath};
use super::source::{Content, Details, Source, Top, Wanted};
use super::stat::{FileId, Stat, Time};
use super::survey::Survey;
use super::tls;
use super::wire::{self, Request};
use crate::mover::report::Failure;

/// A peer whose node is silent for this long is gone. An answer may take longer, because the kernel still
/// replies to keepalives.
const SILENCE: Duration = Duration::from_secs(15);
const RETRY: Duration = Duration::from_millis(100);

/// Answers requests for ever, with a thread for each connection.
pub(super) fn serve(listener: &TcpListener, tls: &Arc<ServerConfig>, source: &Result<impl Source>) {
    thread::scope(|scope| {
        for socket in listener.incoming() {
            // Whatever goes wrong with one connection, the receiver opens another.
            let started = socket.and_then(|socket| {
                thread::Builder::new().spawn_scoped(scope, move || converse(socket, tls, source))
            });
            if started.is_err() {
                thread::sleep(RETRY);
            }
        }
    });
}

fn converse(mut socket: TcpStream, tls: &Arc<ServerConfig>, source: &Result<impl Source>) -> io::Result<()> {
    let mut connection = ServerConnection::new(tls.clone()).map_err(io::Error::other)?;
    shake_hands(&mut connection, &mut socket)?;
    let mut stream = StreamOwned::new(connection, socket);
    loop {
        wire::answer(&mut stream, source)?;
    }
}

fn shake_hands<Side>(
    connection: &mut rustls::ConnectionCommon<Side>,
    socket: &mut TcpStream,
) -> io::Result<()> {
    let options = SockRef::from(&*socket);
    options.set_tcp_keepalive(&TcpKeepalive::new().with_time(SILENCE / 3).with_interval(SILENCE / 3))?;
    options.set_tcp_user_timeout(Some(SILENCE))?;
    socket.set_nodelay(true)?;
    socket.set_read_timeout(Some(SILENCE))?;
    while connection.is_handshaking() {
        connection.complete_io(socket)?;
    }
    socket.set_read_timeout(None)
}

type Stream = StreamOwned<ClientConnection, TcpStream>;

pub(super) struct RemoteSource {
    address: SocketAddr,
    tls: Arc<ClientConfig>,
    /// How long a request is tried again. A new NetworkPolicy can take a while to let a connection through.
    pub patience: Duration,
    idle: Mutex<Vec<Stream>>,
    has_answered: AtomicBool,
}

impl RemoteSource {
    pub(super) fn new(address: SocketAddr, tls: Arc<ClientConfig>) -> Self {
        let (idle, has_answered) = Default::default();
        Self { address, tls, patience: Duration::from_secs(60), idle, has_answered }
    }

    fn ask<T: DeserializeOwned>(&self, request: &Request) -> Result<T> {
        let mut failing_since = None;
        loop {
            let error = match self.ask_once(request) {
                Ok(answer) => return answer,
                Err(error) => error,
            };
            if failing_since.get_or_insert_with(Instant::now).elapsed() >= self.patience {
                let cause = format!("{}: {error}", self.address);
                let was_there = self.has_answered.load(Ordering::Relaxed);
                return Err(if was_there { Failure::PeerLost(cause) } else { Failure::Unreachable(cause) });
            }
            thread::sleep(RETRY);
        }
    }

    fn ask_once<T: DeserializeOwned>(&self, request: &Request) -> io::Result<Result<T>> {
        let idle = locked(&self.idle).pop();
        let mut stream = idle.map_or_else(|| self.connect(), Ok)?;
        wire::send(&mut stream, request)?;
        let answer = wire::receive(&mut stream)?;
        self.has_answered.store(true, Ordering::Relaxed);
        locked(&self.idle).push(stream);
        Ok(answer)
    }

    fn connect(&self) -> io::Result<Stream> {
        let mut socket = TcpStream::connect_timeout(&self.address, SILENCE / 3)?;
        let name = tls::SENDER.try_into().map_err(io::Error::other)?;
        let mut connection = ClientConnection::new(self.tls.clone(), name).map_err(io::Error::other)?;
        shake_hands(&mut connection, &mut socket)?;
        Ok(StreamOwned::new(connection, socket))
    }
}

impl Source for RemoteSource {
    fn top(&self) -> Result<Top> {
        self.ask(&Request::Top)
    }

    fn settle(&self) -> Result<Option<Time>> {
        self.ask(&Request::Settle)
    }

    fn survey(&self, mark: &Name) -> Result<Survey> {
        self.ask(&Request::Survey(mark.clone()))
    }

    fn stats(&self, directory: &TreePath, names: &[Name]) -> Result<Vec<Option<Stat>>> {
        self.ask(&Request::Stats(directory.clone(), names.to_vec()))
    }

    fn details(&self, path: &TreePath, id: FileId) -> Result<Option<Details>> {
        self.ask(&Request::Details(path.clone(), id))
    }

    fn read(&self, path: &TreePath, id: FileId, blocks: &[Wanted]) -> Result<Option<Vec<Content>>> {
        self.ask(&Request::Read(path.clone(), id, blocks.to_vec()))
    }
}
