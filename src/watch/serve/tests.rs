use std::net::SocketAddr;

use futures::future;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::sync::Barrier;

use super::body::{OWN, SHARED};

use crate::watch::serve::*;

/// Two bodies of this size use the whole shared budget.
const LARGEST: usize = OWN + SHARED / 2;

async fn with_server(
    answer: impl AsyncFn(Request<Bytes>) -> Response<String>,
    client: impl AsyncFnOnce(SocketAddr),
) {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let address = listener.local_addr().unwrap();
    tokio::select! {
        never = serve(listener, None, LARGEST, answer) => match never {},
        () = client(address) => {}
    }
}

async fn length_of(request: Request<Bytes>) -> Response<String> {
    Response::new(format!("{} bytes", request.body().len()))
}

/// Sends a request, and returns what arrived before the connection closed. A refusal can cut the send short.
async fn send(address: SocketAddr, request: String) -> String {
    let mut stream = TcpStream::connect(address).await.unwrap();
    let ((mut reader, mut writer), mut response) = (stream.split(), Vec::new());
    let _ = tokio::join!(writer.write_all(request.as_bytes()), reader.read_to_end(&mut response));
    String::from_utf8(response).unwrap()
}

fn head(length: usize) -> String {
    format!("POST / HTTP/1.1\r\ncontent-length: {length}\r\n\r\n")
}

fn whole(length: usize) -> String {
    head(length) + &"x".repeat(length)
}

fn chunked(length: usize) -> String {
    let data = "x".repeat(length);
    format!("POST / HTTP/1.1\r\ntransfer-encoding: chunked\r\n\r\n{length:x}\r\n{data}\r\n0\r\n\r\n")
}

/// Sends only the headers, and returns once the server has reserved memory for the body.
async fn announce(address: SocketAddr, length: usize) -> TcpStream {
    let mut stream = TcpStream::connect(address).await.unwrap();
    let head = head(length).replacen("\r\n", "\r\nexpect: 100-continue\r\n", 1);
    stream.write_all(head.as_bytes()).await.unwrap();
    let mut status = [0; 12];
    stream.read_exact(&mut status).await.unwrap();
    assert_eq!(&status, b"HTTP/1.1 100");
    stream
}

async fn hang_up(mut stream: TcpStream) {
    stream.shutdown().await.unwrap();
    stream.read_to_end(&mut Vec::new()).await.unwrap();
}

#[track_caller]
fn assert_status(response: &str, status: u16) {
    assert!(response.starts_with(&format!("HTTP/1.1 {status}")), "{response:.200}");
}

#[tokio::test]
async fn neither_a_silent_client_nor_a_slow_answer_holds_up_another() {
    let both = Barrier::new(2);
    let answer = async |request| {
        both.wait().await;
        length_of(request).await
    };
    with_server(answer, async |address| {
        let _silent = TcpStream::connect(address).await.unwrap();
        let (first, second) = tokio::join!(send(address, whole(1)), send(address, chunked(LARGEST)));
        assert!(first.ends_with("\r\n1 bytes"), "{first}");
        assert!(second.ends_with(&format!("\r\n{LARGEST} bytes")), "{second}");
    })
    .await;
}

#[tokio::test]
async fn a_body_or_a_head_over_the_limit_is_refused() {
    with_server(length_of, async |address| {
        assert_status(&send(address, head(LARGEST + 1)).await, 413);
        assert_status(&send(address, chunked(LARGEST + 1)).await, 413);
        let padded = format!("GET / HTTP/1.1\r\npadding: {}\r\n\r\n", "x".repeat(2 * LARGEST_HEAD));
        assert_status(&send(address, padded).await, 431);
    })
    .await;
}

#[tokio::test]
async fn while_large_bodies_take_all_that_is_shared_only_small_ones_pass() {
    with_server(length_of, async |address| {
        let (first, _second) = tokio::join!(announce(address, LARGEST), announce(address, LARGEST));

        assert_status(&send(address, head(OWN + 1)).await, 503);
        assert_status(&send(address, chunked(OWN + 1)).await, 503);
        let small = future::join_all((0..100).map(|_| send(address, whole(OWN)))).await;
        for response in &small {
            assert_status(response, 200);
        }

        hang_up(first).await;
        assert_status(&send(address, whole(LARGEST)).await, 200);
    })
    .await;
}

#[tokio::test]
async fn an_answer_counts_as_a_body_does() {
    let answer = async |_| Response::new("x".repeat(OWN + SHARED + 1));
    with_server(answer, async |address| assert_status(&send(address, whole(0)).await, 503)).await;
}

#[tokio::test]
async fn a_connection_over_the_limit_is_closed_and_not_queued() {
    with_server(length_of, async |address| {
        let mut open = future::join_all((0..MOST_CONNECTIONS).map(|_| announce(address, 1))).await;

        assert_eq!(send(address, whole(1)).await, "");

        hang_up(open.remove(0)).await;
        assert_status(&send(address, whole(1)).await, 200);
    })
    .await;
}
