//! A small HTTP/1 server, for probes, metrics and admission. It runs on its caller's task.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use futures::StreamExt;
use futures::stream::FuturesUnordered;
use http::{Request, Response, StatusCode};
use http_body_util::{BodyExt, LengthLimitError, Limited};
use hyper::body::{Bytes, Incoming};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::{TokioIo, TokioTimer};
use rustls::ServerConfig;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpListener, TcpStream};
use tokio::time::timeout;
use tokio_rustls::TlsAcceptor;
use tracing::warn;

/// An AdmissionReview holds two objects, and the API server takes up to 3 MiB for each.
const LARGEST_BODY: usize = 7 << 20;
/// For each of the handshake, the headers and the body. No caller of ours waits longer.
const PATIENCE: Duration = Duration::from_secs(10);
/// Ends a connection whose client does not read the answer.
const LONGEST_CONNECTION: Duration = Duration::from_secs(60);
/// Further ones wait in the listener's queue, which leaves file descriptors for the API client.
const MOST_CONNECTIONS: usize = 256;
/// Out of file descriptors, `accept` fails at once and would spin.
const ACCEPT_PAUSE: Duration = Duration::from_millis(250);

/// Answers requests until it is dropped.
pub async fn serve(
    listener: TcpListener,
    tls: Option<Arc<ServerConfig>>,
    answer: impl AsyncFn(Request<Bytes>) -> Response<String>,
) -> Infallible {
    let tls = tls.map(TlsAcceptor::from);
    let mut connections = FuturesUnordered::new();
    loop {
        tokio::select! {
            accepted = listener.accept(), if connections.len() < MOST_CONNECTIONS => match accepted {
                Ok((stream, _)) => {
                    connections.push(timeout(LONGEST_CONNECTION, attend(stream, tls.as_ref(), &answer)));
                }
                Err(error) => {
                    warn!(%error, "Cannot accept a connection");
                    let _ = timeout(ACCEPT_PAUSE, async {
                        while connections.next().await.is_some() {}
                        std::future::pending::<()>().await;
                    })
                    .await;
                }
            },
            Some(_) = connections.next() => {}
        }
    }
}

async fn attend(
    stream: TcpStream,
    tls: Option<&TlsAcceptor>,
    answer: &impl AsyncFn(Request<Bytes>) -> Response<String>,
) {
    let _ = stream.set_nodelay(true);
    let Some(tls) = tls else { return exchange(stream, answer).await };
    match timeout(PATIENCE, tls.accept(stream)).await {
        Ok(Ok(stream)) => exchange(stream, answer).await,
        // The API server fails open, so this is the only sign here that it distrusts the certificate.
        Ok(Err(error)) if error.kind() == std::io::ErrorKind::InvalidData => {
            warn!(%error, "A TLS handshake failed");
        }
        _ => {}
    }
}

/// One request for each connection: the API server does not repeat a POST that meets the closing
/// of an idle one.
async fn exchange(
    stream: impl AsyncRead + AsyncWrite + Unpin,
    answer: &impl AsyncFn(Request<Bytes>) -> Response<String>,
) {
    let service = service_fn(|request| async move {
        Ok::<_, Infallible>(match read(request).await {
            Ok(request) => answer(request).await,
            Err(status) => {
                let mut refusal = Response::new(format!("{status}\n"));
                *refusal.status_mut() = status;
                refusal
            }
        })
    });
    let mut server = http1::Builder::new();
    server.keep_alive(false).timer(TokioTimer::new()).header_read_timeout(PATIENCE);
    // What goes wrong here is the client's to report.
    let _ = server.serve_connection(TokioIo::new(stream), service).await;
}

async fn read(request: Request<Incoming>) -> Result<Request<Bytes>, StatusCode> {
    let (head, body) = request.into_parts();
    match timeout(PATIENCE, Limited::new(body, LARGEST_BODY).collect()).await {
        Ok(Ok(body)) => Ok(Request::from_parts(head, body.to_bytes())),
        Ok(Err(error)) if error.is::<LengthLimitError>() => Err(StatusCode::PAYLOAD_TOO_LARGE),
        Ok(Err(_)) => Err(StatusCode::BAD_REQUEST),
        Err(_) => Err(StatusCode::REQUEST_TIMEOUT),
    }
}

#[cfg(test)]
mod tests {
    use std::net::SocketAddr;

    use tokio::io::{AsyncReadExt, AsyncWriteExt};
    use tokio::sync::Barrier;

    use super::*;

    async fn with_server(
        answer: impl AsyncFn(Request<Bytes>) -> Response<String>,
        client: impl AsyncFnOnce(SocketAddr),
    ) {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let address = listener.local_addr().unwrap();
        tokio::select! {
            never = serve(listener, None, answer) => match never {},
            () = client(address) => {}
        }
    }

    async fn post(address: SocketAddr, length: usize) -> String {
        let mut stream = TcpStream::connect(address).await.unwrap();
        let request = format!("POST / HTTP/1.1\r\ncontent-length: {length}\r\n\r\n{}", "x".repeat(length));
        stream.write_all(request.as_bytes()).await.unwrap();
        let mut response = String::new();
        stream.read_to_string(&mut response).await.unwrap();
        response
    }

    #[tokio::test]
    async fn neither_a_silent_client_nor_a_slow_answer_holds_up_another() {
        let both = Barrier::new(2);
        let answer = async |request: Request<Bytes>| {
            both.wait().await;
            Response::new(format!("{} bytes", request.body().len()))
        };
        with_server(answer, async |address| {
            let _silent = TcpStream::connect(address).await.unwrap();
            let (first, second) = tokio::join!(post(address, 1), post(address, LARGEST_BODY));
            assert!(first.ends_with("\r\n1 bytes"), "{first}");
            assert!(second.ends_with(&format!("\r\n{LARGEST_BODY} bytes")), "{second}");
        })
        .await;
    }

    #[tokio::test]
    async fn a_body_over_the_limit_is_refused() {
        with_server(
            async |_| Response::new(String::new()),
            async |address| {
                let response = post(address, LARGEST_BODY + 1).await;
                assert!(response.starts_with("HTTP/1.1 413"), "{response}");
            },
        )
        .await;
    }
}
