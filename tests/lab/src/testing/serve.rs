//! The TLS server under proxies and webhooks, which calls back into a test.

use std::{
    net::Ipv4Addr,
    sync::{Arc, Mutex, PoisonError},
};

use anyhow::{Result, anyhow};
use http::{Response, header, request::Parts};
use http_body_util::{BodyExt, Either, Full};
use hyper::{
    body::{Bytes, Incoming},
    server::conn::http1,
    service::service_fn,
};
use hyper_util::rt::TokioIo;
use serde_json::Value;
use tokio::{
    net::TcpListener,
    task::{JoinError, JoinHandle, JoinSet},
};
use tokio_rustls::TlsAcceptor;

use super::{Namespace, OrFail};

/// A whole body, or one that streams from the API server.
pub(super) type Answer = Response<Either<Full<Bytes>, Incoming>>;

pub(super) fn json_answer(status: u16, body: &Value) -> Result<Answer> {
    let response = Response::builder().status(status).header(header::CONTENT_TYPE, "application/json");
    Ok(response.body(Either::Left(Full::from(format!("{body}\n"))))?)
}

/// Runs a test's closures where they may block, and keeps a panic in one for the test's own thread.
#[derive(Clone, Default)]
pub(super) struct Callbacks(Arc<Mutex<Option<JoinError>>>);

impl Callbacks {
    pub async fn run<T: Send + 'static>(&self, closure: impl FnOnce() -> T + Send + 'static) -> Result<T> {
        tokio::task::spawn_blocking(closure).await.map_err(|error| {
            if error.is_panic() {
                self.0.lock().unwrap_or_else(PoisonError::into_inner).get_or_insert(error);
            }
            anyhow!("the test's closure panicked")
        })
    }
}

/// Listens on loopback until it is dropped, which closes its connections too.
pub(super) struct Server {
    pub url: String,
    accepting: JoinHandle<()>,
    callbacks: Callbacks,
}

impl Server {
    /// An error from `handle` closes the connection without an answer.
    pub fn start<F>(
        ns: &Namespace,
        handle: impl Fn(Parts, Bytes, Callbacks) -> F + Send + Sync + 'static,
    ) -> Self
    where
        F: Future<Output = Result<Answer>> + Send + 'static,
    {
        let listener = ns.block_on(TcpListener::bind((Ipv4Addr::LOCALHOST, 0))).or_fail("listen");
        let url = format!("https://{}", listener.local_addr().or_fail("listen"));
        let tls = TlsAcceptor::from(ns.lab().0.plane.pki.server.clone());
        let callbacks = Callbacks::default();
        let shared = Arc::new((handle, callbacks.clone()));
        let service = service_fn(move |request: http::Request<Incoming>| {
            let shared = shared.clone();
            async move {
                let (head, body) = request.into_parts();
                let body = body.collect().await?.to_bytes();
                // A task of its own, so that a request is seen through even if its sender is killed.
                tokio::spawn(shared.0(head, body, shared.1.clone())).await?
            }
        });
        let accepting = ns.lab().0.runtime.spawn(async move {
            let mut connections = JoinSet::new();
            while let Ok((stream, _)) = listener.accept().await {
                let (tls, service) = (tls.clone(), service.clone());
                connections.spawn(async move {
                    stream.set_nodelay(true)?;
                    let stream = TokioIo::new(tls.accept(stream).await?);
                    anyhow::Ok(http1::Builder::new().serve_connection(stream, service).await?)
                });
            }
        });
        Self { url, accepting, callbacks }
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.accepting.abort();
        let panic = self.callbacks.0.lock().unwrap_or_else(PoisonError::into_inner).take();
        if let Some(panic) = panic.filter(|_| !std::thread::panicking()) {
            // The first message went to whichever test started the shared lab, so it is repeated here.
            panic!("the test's closure failed: {panic}");
        }
    }
}
